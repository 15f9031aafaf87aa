"""Checks one rewrite against the ops that it replaces: on real values, on edge cases, and on the target."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.engine.graph import Graph
from tfrewrite.engine.outcome import Rewrite
from tfrewrite.engine.reading import trace
from tfrewrite.engine.runtime import draws
from tfrewrite.engine.sandbox import Arrays, Harmless, Result, Runner, Sandbox, draws_random_numbers, why_not_runnable
from tfrewrite.report.notes import Caution, located
from tfrewrite.targets.base import Target, TargetError
from tfrewrite.verify import bounded, coverage, samples, variations, wider
from tfrewrite.verify.compare import Disagreement, Tolerance, is_inexact
from tfrewrite.verify.pair import Pair, with_nans_of

_FACTORS = (-1.0, 1e-3, 100.0)
# The user's own code may size an array by its values, so it is never given larger ones unguarded.
_CALLBACK_FACTORS = (0.5,)


@dataclass(frozen=True)
class Measurement:
    #: None where values can't be compared, as between two random streams.
    error: float | None
    tolerance: float
    #: What other kinds of input have shown of `graph`, short of failing the check.
    differences: tuple[wider.Difference, ...] = ()
    graph: Graph | None = None
    notes: tuple[str, ...] = ()


class FailsOnTarget(Disagreement):
    """The graph is right on the CPU, and fails or differs in the target's runtime."""

    def __init__(self, message: str, graph: Graph, sample: Arrays, refusal: TargetError | None = None) -> None:
        super().__init__(message)
        self.graph, self.sample = graph, sample
        #: None if it ran, and gave other numbers.
        self.refusal = refusal


def check(
    rewrite: Rewrite, real: Sequence[Arrays], target: Target, rtol: float | None, atol: float | None
) -> Measurement | None:
    """None if no check could run. Raises `Disagreement`."""
    original, new = rewrite.original, rewrite.graph
    if why_not_runnable(original) or why_not_runnable(new):
        return None
    if rewrite.rule.canonical is not None:
        original, new = (_canonical(graph, rewrite.rule.canonical) for graph in (original, new))
        target = _without_canonical(target, new, rewrite.graph, rewrite.rule.canonical)
    pair = Pair(original, new, Tolerance.of([original, new], rtol, atol, target.pixel_levels(original)))
    chosen = pair.valid(real) or pair.seeded_samples()
    if not chosen:
        return None
    if draws_random_numbers(new):
        pair.same_distribution(chosen[0])
        if draws.has_introduced_ops(new):
            _same_distribution_on_target(pair, chosen[0], target)
        return Measurement(None, pair.tolerance.rtol, **_wider(rewrite, pair, chosen, target))
    ordinary = list(chosen)
    chosen += pair.valid(_edge_cases(pair, chosen[0]))
    errors = [pair.on_cpu(sample) for sample in chosen]
    if rewrite.differentiated:
        errors += gradient_errors(pair, chosen)
    if new.inputs and new.outputs:
        pair.elementwise &= target.runs_edge_cases
        errors += errors_on_target(pair, chosen if target.runs_edge_cases else ordinary, target) or []
    tolerance = max([pair.tolerance.rtol, *(levels / 255 for levels in pair.tolerance.levels)])
    return Measurement(max(errors), tolerance, **_wider(rewrite, pair, chosen, target))


def _same_distribution_on_target(pair: Pair, sample: Arrays, target: Target) -> None:
    try:
        if (run := target.runner(pair.new)) is not None:
            pair.same_distribution(sample, run)
    except TargetError as error:
        raise FailsOnTarget(f"it fails in {target.runtime}: {error}", pair.new, sample, error) from None
    except Disagreement as disagreement:
        raise Disagreement(f"in {target.runtime}, {disagreement}") from None


def gradient_errors(pair: Pair, chosen: Sequence[Arrays]) -> list[float]:
    try:
        gradients = pair.of_gradients
        return [gradients.on_cpu(sample) for sample in gradients.valid(chosen)] if gradients else []
    except Disagreement as disagreement:
        raise Disagreement(f"its gradient differs: {disagreement}") from None


def errors_on_target(
    pair: Pair,
    chosen: Sequence[Arrays],
    target: Target,
    *,
    graph: Graph | None = None,
    values: bool = True,
    examples: Sequence[Arrays] = (),
) -> list[float] | None:
    """Runs the pair's new graph, or `graph`, on the target. None where no runtime is here. Raises `FailsOnTarget`.

    A target that loses NaN in plain arithmetic is held to NaN only on the user's own `examples`.
    """
    graph = graph or pair.new
    sample = chosen[0]
    try:
        run = target.runner(graph)
        if run is None:
            return None
        errors = []
        # The first sample runs again at the end, to show state that one call leaves for the next.
        for sample in (*chosen, chosen[0]):
            result = run(sample)
            if not target.keeps_nan and all(sample is not example for example in examples):
                result = with_nans_of(pair.expected(sample), result)
            if values:
                errors.append(pair.error(result, sample, with_state=bool(result.state)))
        return errors
    except TargetError as error:
        raise FailsOnTarget(f"it fails in {target.runtime}: {error}", graph, sample, error) from None
    except Disagreement as disagreement:
        raise FailsOnTarget(f"in {target.runtime}, {disagreement}", graph, sample) from None


def _wider(rewrite: Rewrite, pair: Pair, checked: Sequence[Arrays], target: Target) -> dict[str, Any]:
    """Other kinds of input. Raises `Disagreement` for a wrong answer on the CPU, and tells of any other difference."""
    sample, callback, random = checked[0], bounded.calls_python(pair.original), draws_random_numbers(pair.new)
    if bounded.differentiates_python(pair.original):
        return {}
    tried = variations.of_sizes(sample, pair.original, pair.new, one_op=True)
    if not random:
        values = variations.of_values(sample, pair.original, pair.new, one_op=True)
        # An elementwise op's floats have had a sweep.
        tried += [v for v in values if not pair.elementwise or _changes_integers(v.sample, sample)]
    pair.elementwise = False
    comparison = wider.Comparison(pair, target, gradients=rewrite.differentiated and not random)
    for variation in tried:
        comparison.add(variation)
    unreached = coverage.unreached(rewrite, target.capabilities, checked, comparison) if callback else []
    differences = comparison.differences
    for difference in differences:
        # A rule that has said where it differs is taken at its word.
        told = any(isinstance(note, Caution) or difference.variation.resized for note in rewrite.notes)
        if difference.wrong and not difference.on_target and not told:
            raise Disagreement(str(difference))
    notes = [f"{branch.location}: no sample reached {branch.description}, so it is unchecked" for branch in unreached]
    root = rewrite.isolated.site.root
    notes += [located(note, root.origin.location) for note in target.remarks_on_rewrite(root, rewrite.graph, sample)]
    return {"differences": tuple(differences), "notes": (*notes, *comparison.unverified), "graph": pair.new}


def _changes_integers(varied: Arrays, sample: Arrays) -> bool:
    return any(not is_inexact(old) and not np.array_equal(new, old) for new, old in zip(varied, sample))


def _edge_cases(pair: Pair, sample: Arrays) -> list[Arrays]:
    if bounded.calls_python(pair.original):
        return [samples.nearby(sample), *samples.rescaled(sample, _CALLBACK_FACTORS)]
    pair.elementwise = _is_elementwise(pair, sample)
    if pair.elementwise:
        return samples.sweep(sample, pair.original.specs)
    return samples.rescaled(sample, _FACTORS)


def _is_elementwise(pair: Pair, sample: Arrays) -> bool:
    """Whether each output value depends on the inputs at its own position alone, found by trying."""
    before = pair.expected(sample)
    assert isinstance(before, Result)
    if len(before.outputs) != 1 or not sample or before.state:
        return False
    output = before.outputs[0]
    if not output.size or {x.shape for x in sample} not in ({output.shape}, {output.shape, ()}):
        return False
    # Real values may all be alike, which would make any op look elementwise.
    probe = next(samples.from_signature([tf.TensorSpec(x.shape, x.dtype) for x in sample]))[1]
    reordered, order = samples.shuffled(probe, output.size)
    all_but_first = np.arange(output.size).reshape(output.shape) > 0
    changed = [np.where(all_but_first, x / 2, x) if x.ndim and x.dtype.kind == "f" else x for x in probe]
    results = [pair.expected(inputs) for inputs in (probe, reordered, changed)]
    if not all(isinstance(result, Result) and result.outputs[0].shape == output.shape for result in results):
        return False
    plain, moved, others_changed = (result.outputs[0].ravel() for result in results)  # type: ignore[union-attr]
    return _close(moved, plain[order]) and _close(others_changed[:1], plain[:1])


def _close(a: np.ndarray, b: np.ndarray) -> bool:
    if a.dtype == object:
        return bool(np.array_equal(a, b))
    return bool(np.allclose(a.astype(np.complex128), b.astype(np.complex128), rtol=1e-3, atol=0, equal_nan=True))


def _without_canonical(target: Target, compared: Graph, own: Graph, canonical: Callable[..., object]) -> Target:
    """The target runs only the rewrite. The ops of its canonical form, which it may lack, run on the CPU."""
    specs = [tf.TensorSpec(y.shape, y.dtype) for y in own.outputs]
    finish = functools.cache(lambda: Sandbox(trace(lambda *outputs: canonical(*outputs), specs)).runner())

    def runner(of: Callable[[Graph], Runner | None], graph: Graph) -> Runner | None:
        run = of(own if graph is compared else graph)
        if run is None or graph is not compared:
            return run

        def finished(sample: Arrays) -> Result:
            result = run(sample)
            if not all(spec.shape.is_compatible_with(y.shape) for spec, y in zip(specs, result.outputs)):
                raise TargetError(f"it gives the shapes {[y.shape for y in result.outputs]}")
            return Result(finish()(result.outputs).outputs, result.state)

        return finished

    other = copy.copy(target)
    vars(other).update(
        {name: functools.partial(runner, getattr(target, name)) for name in ("runner", "guarded_runner")}
    )
    return other


def _canonical(graph: Graph, canonical: Callable[..., object]) -> Graph:
    return trace(lambda *arguments: canonical(*Harmless().run(graph, arguments)), graph.specs)
