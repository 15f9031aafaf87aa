"""Looks for inputs that take the branches of a translated callback which the samples don't take."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Sequence

import tensorflow as tf

from tfrewrite.engine.branches import Branch, collected_branches
from tfrewrite.engine.capabilities import Capabilities
from tfrewrite.engine.outcome import Rewrite
from tfrewrite.engine.sandbox import Arrays, Sandbox
from tfrewrite.verify import bounded, variations
from tfrewrite.verify.pair import DRAWS
from tfrewrite.verify.wider import Comparison

_MAX_GUESSES = 200
# Each costs a whole budget.
_MAX_ENDLESS = 3


def unreached(
    rewrite: Rewrite, target: Capabilities, checked: Sequence[Arrays], comparison: Comparison
) -> list[Branch]:
    """Adds to the comparison each further input that takes a new branch, and returns the branches that are left."""
    if not rewrite.branches:
        return []
    probe = _Probe(rewrite, target)
    left = set(rewrite.branches)
    # Random draws are compared on the first sample alone.
    for sample in [checked[0]] * DRAWS if comparison.random else (*checked, *comparison.compared):
        left -= probe.taken(sample) if left else left
    for guess in itertools.islice(variations.towards_branches(checked[0], rewrite.graph), _MAX_GUESSES):
        if not left or comparison.random or probe.endless >= _MAX_ENDLESS:
            break
        if new := left & probe.taken(guess.sample):
            comparison.add(guess)
            left -= new if any(sample is guess.sample for sample in comparison.compared) else set()
    return [branch for branch in rewrite.branches if branch in left]


class _Probe:
    """The rule traced once more, with an op in each branch that tells when it is taken."""

    def __init__(self, rewrite: Rewrite, target: Capabilities) -> None:
        def outputs(inputs: list[tf.Tensor]) -> list[tf.Tensor | None]:
            return rewrite.isolated.site.rewritten(rewrite.rule, inputs, target)

        with collected_branches(probing=True) as self._branches:
            graph = rewrite.isolated.trace(outputs)
        self._budget = bounded.Budget()
        self._run = Sandbox(graph).runner(bounded.Bounded(graph, self._budget))
        self._limit = 4 * bounded.STEPS
        self.endless = 0

    def taken(self, sample: Arrays) -> set[Branch]:
        self._branches.taken.clear()
        self._budget.start(self._limit)
        with contextlib.suppress(tf.errors.OpError):
            self._run(sample)
            return set(self._branches.taken)
        self.endless += self._budget.exceeded
        return set()
