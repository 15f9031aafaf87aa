"""Compares a pair on inputs of other kinds than the user's, and tells a wrong answer from one that is not owed."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tfrewrite.engine.sandbox import Arrays, Result, Runner, draws_random_numbers
from tfrewrite.report.errors import gist
from tfrewrite.report.notes import Caution, Unverified
from tfrewrite.targets.base import NoRuntime, Target, TargetError
from tfrewrite.verify import bounded, compare
from tfrewrite.verify.compare import Disagreement
from tfrewrite.verify.pair import Pair, with_nans_of
from tfrewrite.verify.samples import MadeUp
from tfrewrite.verify.variations import Variation, all_finite

# A change of the inputs by this share of the tolerance is no more than the rounding of a few ops.
_ROUNDING = 1 / 25


@dataclass(frozen=True)
class Difference:
    variation: Variation
    text: str
    #: Whether it gave another answer, and didn't just fail.
    silent: bool
    #: Whether nothing excuses it: the input is ordinary, all is finite, and rounding doesn't explain it.
    wrong: bool = False
    on_target: bool = False

    def __str__(self) -> str:
        return f"on {self.variation.name}, {self.text}"

    @property
    def matters(self) -> bool:
        """Few users feed NaN or an empty batch, and one who meets an error on odd values sees it."""
        variation = self.variation
        return variation.finite and not variation.empty and (self.silent or variation.ordinary)


def notes(subject: str, differences: Iterable[Difference]) -> list[str]:
    """One for all the inputs on which the same thing happens."""
    alike: dict[str, list[Difference]] = {}
    for difference in differences:
        alike.setdefault(difference.text, []).append(difference)
    found = []
    for text, group in alike.items():
        note = f"{subject} differs on {', and on '.join(dict.fromkeys(d.variation.name for d in group))}: {text}"
        found.append(Caution(note) if any(difference.matters for difference in group) else note)
    return found


class Comparison:
    def __init__(self, pair: Pair, target: Target, *, gradients: bool = False) -> None:
        self._pair, self._target, self._gradients = pair, target, gradients
        #: Two random streams give other numbers, so all that can be asked is that the new graph runs.
        self.random = draws_random_numbers(pair.new)
        self.differences: list[Difference] = []
        #: The samples on which both ran.
        self.compared: list[Arrays] = []
        self.unverified: list[str] = []

    def add(self, variation: Variation, *, on_target: bool = True) -> None:
        pair, sample = self._pair, variation.sample
        # The new graph runs first: where it would make a huge array, so would a callback, which can't be stopped then.
        result = pair.expected(sample) if pair.new is pair.original else pair.attempt(sample)
        if pair.budget.too_large and isinstance(result, Exception):
            return
        endless = pair.budget.out_of_steps
        expected = pair.expected(sample)
        if not isinstance(expected, Result):
            return
        finite = variation.finite and all_finite(expected.outputs) and not pair.budget.left_the_finite
        if isinstance(result, Exception):
            if variation.resized and not variation.empty and _has_no_answer(expected):
                return
            text = "it takes far longer than the original" if endless else f"it fails: {gist(result, 160)}"
            self.differences.append(Difference(variation, text, silent=False))
            return
        self.compared.append(sample)
        difference = self._of_values(pair, variation, result, finite)
        if difference is None and self._gradients and variation.ordinary and finite:
            difference = self._of_gradients(variation)
        if difference is None and on_target and self._runs_on_target(variation):
            difference = self._on_target(variation, expected, finite)
        self.differences += [difference] if difference else []

    def _of_values(
        self, pair: Pair, variation: Variation, result: Result, finite: bool, prefix: str = "", on_target: bool = False
    ) -> Difference | None:
        if self.random:
            return None
        try:
            pair.error(result, variation.sample, with_state=bool(result.state))
        except Disagreement as disagreement:
            if disagreement.position is not None and _is_noise_around_zero(pair, variation, result):
                return None
            wrong = variation.ordinary and finite and all_finite(result.outputs)
            if wrong and disagreement.position is not None and _is_rounding(pair, variation.sample, result):
                text = f"{prefix}{disagreement}, where a rounding error decides the result"
                return Difference(variation, text, silent=True, on_target=on_target)
            return Difference(variation, f"{prefix}{disagreement}", silent=True, wrong=wrong, on_target=on_target)
        return None

    def _of_gradients(self, variation: Variation) -> Difference | None:
        gradients, sample = self._pair.of_gradients, variation.sample
        if gradients is None or not gradients.valid([sample]):
            return None
        result = gradients.attempt(sample)
        if isinstance(result, Exception):
            return Difference(variation, f"its gradient fails: {gist(result, 160)}", silent=False)
        return self._of_values(gradients, variation, result, True, "for the gradient, ")

    def _runs_on_target(self, variation: Variation) -> bool:
        new, target = self._pair.new, self._target
        # With NaN, a loop that has ended on the CPU need not end there.
        safe = variation.finite or (target.keeps_nan and not bounded.has_loops(new))
        return bool(safe and target.runs_edge_cases and new.inputs and new.outputs and not self.unverified)

    def _on_target(self, variation: Variation, expected: Result, finite: bool) -> Difference | None:
        runtime = self._target.runtime
        try:
            if self._runner is None:
                return None
            result = self._runner(variation.sample)
        except NoRuntime as error:
            self.unverified.append(Unverified(f"other kinds of input are unverified in {runtime}, because {error}"))
            return None
        except TargetError as error:
            return Difference(variation, f"it fails in {runtime}: {gist(error, 160)}", silent=False, on_target=True)
        result = result if self._target.keeps_nan else with_nans_of(expected, result)
        return self._of_values(self._pair, variation, result, finite, f"in {runtime}, ", on_target=True)

    @functools.cached_property
    def _runner(self) -> Runner | None:
        return self._target.guarded_runner(self._pair.new)


def _has_no_answer(expected: Result) -> bool:
    """NaN alone is the original's own way to refuse sizes that don't fit together."""
    return bool(expected.outputs) and all(
        x.dtype.kind == "f" and x.size and np.isnan(x).all() for x in expected.outputs
    )


def _is_noise_around_zero(pair: Pair, variation: Variation, result: Result) -> bool:
    """Inputs of zeros give no scale to judge by, so outputs are held to the tolerance of values of size 1."""
    expected = pair.expected(variation.sample)
    floats = [x for x in variation.sample if compare.is_inexact(x)]
    if not floats or any(x.any() for x in floats) or not isinstance(expected, Result):
        return False
    rtol = pair.tolerance.rtol
    return not expected.state and all(
        compare.is_inexact(old)
        and new.shape == old.shape
        and np.allclose(compare.widened(new), compare.widened(old), rtol, rtol)
        for new, old in zip(result.outputs, expected.outputs)
    )


def _is_rounding(pair: Pair, sample: Arrays, result: Result) -> bool:
    """Whether the original is as far from itself when its inputs move by a rounding error, or the two round apart."""
    for direction in (1.0, -1.0, None):
        moved = MadeUp(_moved(x, pair.tolerance.rtol * _ROUNDING, direction) for x in sample)
        other = pair.expected(moved)
        try:
            if isinstance(other, Result):
                pair.error(other, sample)
        except Disagreement:
            return True
    expected = pair.expected(sample)
    assert isinstance(expected, Result)
    return _rounds_floats(pair) and all(map(_are_neighbours, result.outputs, expected.outputs))


def _moved(array: np.ndarray, share: float, direction: float | None) -> np.ndarray:
    if not compare.is_inexact(array):
        return array
    signs = np.random.default_rng(4).choice([-1.0, 1.0], array.shape) if direction is None else direction
    step = max(share, float(np.spacing(np.ones((), array.real.dtype))))
    return np.asarray(compare.widened(array) * (1 + step * signs)).astype(array.dtype)


def _rounds_floats(pair: Pair) -> bool:
    """Integers that were scaled in floats and rounded back can't be moved to show it."""
    from_integers = any(value.dtype.is_integer for value in pair.new.inputs)
    casts = (node for node in pair.new.walk() if node.type == "Cast")
    return from_integers and any(
        node.inputs[0].dtype.is_floating and node.outputs[0].dtype.is_integer for node in casts
    )


def _are_neighbours(new: np.ndarray, old: np.ndarray) -> bool:
    if new.shape != old.shape or old.dtype == object:
        return bool(np.array_equal(new, old))
    new, old = compare.widened(new), compare.widened(old)
    whole = np.array_equal(old, np.round(old)) and np.array_equal(new, np.round(new))
    return bool(np.allclose(new, old, rtol=1e-4, atol=1 if whole else 0))
