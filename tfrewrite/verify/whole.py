"""Checks a whole result against the original: values and gradients on the CPU, then in the target's runtime."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field

from tfrewrite.engine.sandbox import Arrays, draws_random_numbers, on_cpu
from tfrewrite.report.errors import Error, gist
from tfrewrite.report.notes import Unverified
from tfrewrite.targets.base import Target
from tfrewrite.verify import bounded, derived, samples, variations, wider
from tfrewrite.verify.pair import Pair
from tfrewrite.verify.rewrites import FailsOnTarget, errors_on_target, gradient_errors


@dataclass
class Passed:
    """The checks that a result has passed so far."""

    checks: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    error: float | None = None

    def add(self, check: str, errors: Sequence[float]) -> None:
        self.checks.append(check)
        if errors:
            self.error = max(self.error or 0.0, *errors)


def choose_samples(pair: Pair, examples: Sequence[Arrays]) -> list[Arrays]:
    """The user's examples and others like them; without examples, seeded samples on which the original runs."""
    for example in examples:
        failure = pair.expected(example)
        if isinstance(failure, Exception):
            raise Error(f"The original fails on the example inputs: {gist(failure)}")
    chosen = list(examples) or pair.seeded_samples()
    if not chosen:
        return []
    others = [samples.nearby(chosen[0]) if examples else None, samples.resized(chosen[0], pair.original.specs)]
    return chosen + pair.valid(sample for sample in others if sample)


def check_values(
    pair: Pair,
    chosen: Sequence[Arrays],
    target: Target,
    passed: Passed,
    examples: Sequence[Arrays],
    *,
    same_draws: bool,
) -> None:
    """Raises `Disagreement`. Without `same_draws`, the result has another random stream than the original."""
    if not same_draws:
        pair.same_distribution(chosen[0])
        passed.add("shapes and distribution on the CPU", [])
    elif pair.new is not pair.original:
        passed.add("values on the CPU", [pair.on_cpu(sample) for sample in chosen])
    random = draws_random_numbers(pair.new)
    errors = errors_on_target(pair, chosen, target, values=not random, examples=examples)
    if errors is None:
        passed.notes.append(_not_run("the result", target))
    else:
        passed.add(f"{'a run' if random else 'values'} in {target.runtime}", errors)
        if random:
            passed.notes.append(
                f"on {target.name}, random ops may draw other numbers than on a CPU, even from one seed"
            )


def only_drifts(pair: Pair, chosen: Sequence[Arrays], target: Target, examples: Sequence[Arrays]) -> bool:
    """Whether the target's error, too large for `check_values`, is still of the order of the original's rounding."""
    lenient = copy.copy(pair)
    lenient.tolerance = pair.tolerance.with_drift()
    try:
        return errors_on_target(lenient, chosen, target, examples=examples) is not None
    except FailsOnTarget:
        return False


def check_wider(pair: Pair, sample: Arrays, target: Target) -> wider.Comparison:
    """Other kinds of input. Two random streams have nothing to compare."""
    comparison, changed = wider.Comparison(pair, target), pair.new is not pair.original
    if draws_random_numbers(pair.new) or bounded.differentiates_python(pair.original):
        return comparison
    for variation in variations.of_values(sample, pair.original, pair.new, one_op=False):
        # What the target's own kernels make of NaN is as in plain TensorFlow.
        if changed or variation.finite:
            comparison.add(variation, on_target=variation.finite)
    # XLA compiles each size afresh, which is slow, and means that it has no code for dynamic sizes to get wrong.
    # But some of its ops refuse an empty batch, for which there is little to compile.
    for variation in variations.of_sizes(sample, pair.original, pair.new, one_op=False):
        if changed or variation.empty or not target.capabilities.uses_xla:
            comparison.add(variation)
    return comparison


def check_runs(pair: Pair, chosen: Sequence[Arrays], target: Target, passed: Passed, name: str) -> None:
    if errors_on_target(pair, chosen[:1], target, values=False) is not None:
        passed.add(f"a run of {name} in {target.runtime}", [])
    else:
        passed.notes.append(_not_run(name, target))


def _not_run(name: str, target: Target) -> Unverified:
    return Unverified(f"{name} is unverified in {target.runtime}, which can't run it here")


def check_gradients(pair: Pair, chosen: Sequence[Arrays], passed: Passed) -> None:
    """Raises `Disagreement`."""
    if pair.new is not pair.original and (errors := gradient_errors(pair, chosen)):
        passed.add("gradients on the CPU", errors)


def check_gradients_on_target(
    pair: Pair, chosen: Sequence[Arrays], target: Target, passed: Passed
) -> FailsOnTarget | None:
    """Returns the failure, because it is not always an error."""
    gradients = pair.of_gradients
    valid = gradients.valid(chosen[:1]) if gradients else []
    if gradients is None or not valid:
        return None
    with on_cpu():
        compiled = derived.gradient(
            pair.new, derived.trainable_handles(pair.original), xla=target.capabilities.uses_xla
        )
    random = draws_random_numbers(pair.new)
    try:
        errors = errors_on_target(gradients, valid, target, graph=compiled, values=not random)
    except FailsOnTarget as failure:
        return failure
    if errors is not None:
        passed.add(f"{'a run of the ' if random else ''}gradients in {target.runtime}", errors)
    return None
