"""An original and what is to stand in for it, run side by side."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.engine.graph import Graph
from tfrewrite.engine.sandbox import Arrays, Result, Runner, Sandbox, draws_random_numbers, on_cpu, read_variable
from tfrewrite.report.errors import NoGradient, gist, own_work
from tfrewrite.verify import bounded, compare, derived, samples
from tfrewrite.verify.compare import Disagreement, Tolerance
from tfrewrite.verify.samples import MadeUp

DRAWS = 40
# Where all of an output is rounding noise around zero, nothing in it gives a scale.
_NOISE = 1e-3
# How a graph that is run says no. TensorFlow can't decode a message that quotes binary data.
_FAILURES = (tf.errors.OpError, UnicodeDecodeError)
# A made-up sample may take this many times the steps of one that is known to end.
_LEEWAY = 10
_MOST_STEPS = 400 * bounded.STEPS

#: What an original has given, by the id of the sample.
Known = dict[int, tuple[Arrays, Result | Exception]]


class Pair:
    def __init__(
        self, original: Graph, new: Graph, tolerance: Tolerance, *, gradients: bool = False, known: Known | None = None
    ) -> None:
        """Pairs with the same original may share `known`."""
        self.original = original
        self.new = new
        self.tolerance = tolerance
        #: Lets each value be judged on its own, not against the size of those around it.
        self.elementwise = False
        self.compares_state = True
        self._gradients = gradients
        self._random = draws_random_numbers(original)
        self._expected: Known = {} if known is None else known
        self._runners: dict[Any, Runner] = {}
        #: What the latest run has spent.
        self.budget = bounded.Budget()
        self._bounded: dict[Graph, bounded.Form | None] = {}
        self._limits: dict[Graph, float] = {}

    def expected(self, sample: Arrays) -> Result | Exception:
        """The original's result, or what it raised: then the sample is not a valid input."""
        if id(sample) not in self._expected:
            self._expected[id(sample)] = sample, self._run(self.original, sample, isinstance(sample, MadeUp))
            if isinstance(sample, MadeUp) and _breaks_its_shapes(self.original, self._expected[id(sample)][1]):
                self._expected[id(sample)] = sample, ValueError("it gives another shape than it declares")
        return self._expected[id(sample)][1]

    def attempt(self, sample: Arrays) -> Result | Exception:
        """The new graph's result or what it raised, within the budget."""
        return self._run(self.new, sample, True)

    def valid(self, candidates: Iterable[Arrays]) -> list[Arrays]:
        return [sample for sample in candidates if isinstance(self.expected(sample), Result)]

    def seeded_samples(self) -> list[Arrays]:
        """Those on which the original runs; of these, if there are any, the ones that give no NaN."""
        valid = next(filter(None, map(self.valid, samples.from_signature(self.original.specs))), [])
        return [sample for sample in valid if not self._gives_nan(sample)] or valid

    def on_cpu(self, sample: Arrays) -> float:
        result = self._run(self.new, sample, isinstance(sample, MadeUp) and bounded.calls_python(self.original))
        if isinstance(result, Exception):
            raise Disagreement(f"it fails where the original runs: {gist(result)}")
        return self.error(result, sample)

    def same_distribution(self, sample: Arrays, on_target: Runner | None = None) -> None:
        """For a replacement that draws other random numbers than the original."""
        old, new = Sandbox(self.original).runner(), on_target or Sandbox(self.new).runner()
        try:
            draws = [(new(sample).outputs, old(sample).outputs) for _ in range(DRAWS)]
        except _FAILURES as error:
            raise Disagreement(f"it fails on some draws: {gist(error)}") from None
        for i in range(len(self.original.outputs)):
            news, olds = [a[i] for a, _ in draws], [b[i] for _, b in draws]
            shapes = {x.shape for x in olds}
            if len(shapes) == 1 and {x.shape for x in news} > shapes:  # The original may be as rarely another size.
                shapes |= {old(sample).outputs[i].shape for _ in range(20 * DRAWS)}
            if len(shapes) == 1:
                for x in news:
                    compare.same_form(x, olds[0])
            compare.same_distribution(news, olds)

    def error(self, result: Result, sample: Arrays, *, with_state: bool = True) -> float:
        """The largest relative error of a result for this sample. Raises `Disagreement`."""
        expected = self.expected(sample)
        assert isinstance(expected, Result)
        if len(result.outputs) != len(expected.outputs):
            raise Disagreement(f"it gives {len(result.outputs)} outputs, not {len(expected.outputs)}")
        keys = sorted({*result.state, *expected.state}) if with_state and self.compares_state else []
        new, old = self._arrays(result, keys), self._arrays(expected, keys)
        try:
            return self._largest_error(new, old, [None] * len(old), sample)
        except Disagreement as disagreement:
            exact = self._exact(sample) if disagreement.position is not None else None
            if exact is None:
                raise
            return self._largest_error(new, old, list(self._arrays(exact, keys)), sample)

    @functools.cached_property
    def of_gradients(self) -> Pair | None:
        """None where the original has no gradient. Raises `Disagreement` where only the replacement has none."""
        handles = derived.trainable_handles(self.original)
        with on_cpu():
            try:
                original = derived.gradient(self.original, handles)
            except NoGradient:
                return None
            try:
                new = original if self.new is self.original else derived.gradient(self.new, handles)
            except NoGradient as error:
                raise Disagreement(f"it can't be differentiated: {gist(error)}") from None
        pair = Pair(original, new, self.tolerance, gradients=True)
        pair.elementwise = self.elementwise
        return pair if original.outputs else None

    def _gives_nan(self, sample: Arrays) -> bool:
        expected = self.expected(sample)
        return isinstance(expected, Result) and any(
            compare.is_inexact(y) and np.isnan(y).any() for y in expected.outputs
        )

    def _largest_error(
        self, new: list[np.ndarray], old: list[np.ndarray], exact: Sequence[np.ndarray | None], sample: Arrays
    ) -> float:
        errors = [0.0]
        levels = () if self._gradients else self.tolerance.levels
        for a, b, c, level in zip(new, old, exact, (*levels, *[0] * len(old))):
            if self._gradients:
                a, b, c = _comparable_gradients(a, b, c)
            try:
                scale = self._scale(b, old, sample)
                errors.append(compare.error(a, b, self.tolerance, scale, c, self.elementwise, level))
            except Disagreement as disagreement:
                inputs = [x.flat[disagreement.position or 0] for x in sample if self.elementwise and x.shape == b.shape]
                at = f"at {', '.join(map(str, inputs))} " if inputs and disagreement.position is not None else ""
                raise Disagreement(f"{at}{disagreement}", disagreement.position) from None
        return max(errors)

    def _scale(self, output: np.ndarray, outputs: list[np.ndarray], sample: Arrays) -> float | np.ndarray:
        floats = [x for x in sample if compare.is_inexact(x)]
        if self.elementwise and floats and all(x.shape in (output.shape, ()) for x in floats):
            # Beside a zero crossing the error is absolute, but a tiny input must still give its tiny output.
            size = functools.reduce(np.minimum, (np.abs(compare.widened(x)) for x in floats), np.float64(1))
            return 1e-2 * (1.0 if self._gradients else np.nan_to_num(size))
        if self._gradients:
            # A gradient is a sum of terms that largely cancel, often to nothing.
            return max(compare.largest_size(output), 0.1 * max(map(compare.largest_size, outputs)), 1e-2 * _NOISE)
        return compare.typical_size(output) + _NOISE * min([1.0, *(compare.largest_size(x) or 1.0 for x in floats)])

    def _arrays(self, result: Result, keys: list[int]) -> list[np.ndarray]:
        handles = {id(handle): handle for graph in (self.original, self.new) for _, handle in graph.captures}
        with on_cpu():
            state = [result.state[k] if k in result.state else np.asarray(read_variable(handles[k])) for k in keys]
        return result.outputs + state

    def _exact(self, sample: Arrays) -> Result | None:
        # Not every op takes the wider tensors that it is then given. Without this run, nothing excuses a difference.
        with own_work("A run in float64"), contextlib.suppress(*_FAILURES, TypeError, ValueError):
            return self._runner(self.original, derived.InDouble)(sample)
        return None

    def _run(self, graph: Graph, sample: Arrays, within_budget: bool) -> Result | Exception:
        # Gradients are taken only on samples that have been seen to end.
        limited = None if self._gradients else self._bounded_form(graph)
        self.budget = limited.budget if limited else self.budget
        self.budget.start(self._limits.get(graph, bounded.STEPS) if within_budget else math.inf)
        if misfit := _misfit(graph, sample):
            return ValueError(misfit)
        if limited is None or not (within_budget or limited.only_callbacks):
            return _outcome(self._runner(graph), sample)
        run = lambda given: _outcome(limited.runner(afresh=self._random), given)
        result = run(sample)
        if self.budget.out_of_steps and graph not in self._limits:
            # It may simply be long. Then so is a run on a sample that is known to end.
            known = next((given for given, old in self._expected.values() if isinstance(old, Result)), None)
            self.budget.start(_MOST_STEPS)
            if known is not None:
                run(known)
            self._limits[graph] = (
                _MOST_STEPS / _LEEWAY if known is None else bounded.STEPS + _LEEWAY * self.budget.steps
            )
            self.budget.start(self._limits[graph])
            result = run(sample)
        return TimeoutError("it runs too long or grows too large") if self.budget.exceeded else result

    def _bounded_form(self, graph: Graph) -> bounded.Form | None:
        if graph not in self._bounded:
            self._bounded[graph] = bounded.form_of(graph)
        return self._bounded[graph]

    def _runner(self, graph: Graph, replay: Any = None) -> Runner:
        # A seeded random op moves on with each run, so two graphs draw the same numbers only when both start afresh.
        if self._random or (graph, replay) not in self._runners:
            self._runners[graph, replay] = Sandbox(graph).runner(replay and replay())
        return self._runners[graph, replay]


def with_nans_of(expected: Result | Exception, result: Result) -> Result:
    assert isinstance(expected, Result)
    outputs = [
        np.where(np.isnan(old), old, new)
        if compare.is_inexact(old) and (old.shape, old.dtype) == (new.shape, new.dtype)
        else new
        for new, old in zip(result.outputs, expected.outputs)
    ]
    return Result(outputs + result.outputs[len(outputs) :], result.state)


def _outcome(run: Runner, sample: Arrays) -> Result | Exception:
    with own_work("Running a check"):
        try:
            return run(sample)
        except _FAILURES as error:
            return error


def _breaks_its_shapes(graph: Graph, result: Result | Exception) -> bool:
    """oneDNN's convolution does on an empty batch."""
    outputs = result.outputs if isinstance(result, Result) else []
    return not all(value.shape.is_compatible_with(y.shape) for value, y in zip(graph.outputs, outputs))


def _misfit(graph: Graph, sample: Arrays) -> str | None:
    if len(sample) != len(graph.inputs):
        return f"it takes {len(graph.inputs)} inputs, not {len(sample)}"
    for i, (value, x) in enumerate(zip(graph.inputs, sample)):
        if not value.shape.is_compatible_with(np.shape(x)):
            return f"input {i} has the shape {np.shape(x)}, not {value.shape}"
        if np.asarray(x).dtype.kind == "f" and not (value.dtype.is_floating or value.dtype.is_complex):
            return f"input {i} is of floats, not {value.dtype.name}"
    return None


def _comparable_gradients(
    new: np.ndarray, old: np.ndarray, exact: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """No gradient is the same as zeros, and where the original's is not finite there is nothing to match."""
    if old.shape == () and old == 0:
        old, exact = np.zeros_like(new), None
    elif new.shape == () and new == 0:
        new = np.zeros_like(old)
    if new.shape == old.shape and new.dtype == old.dtype:
        new = np.asarray(np.where(np.isfinite(old), new, old), old.dtype)
    return new, old, exact
