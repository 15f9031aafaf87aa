"""Runs a graph on made-up inputs, far from which the user's loops and callbacks may never end, or fill the memory."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite import _tf
from tfrewrite.engine import reuse
from tfrewrite.engine.analysis.dependence import dependents
from tfrewrite.engine.graph import Graph, Node
from tfrewrite.engine.reading import LOOPS
from tfrewrite.engine.sandbox import Harmless, Runner, Sandbox

# A step is a line or a call of Python. Steps are counted, and not time, so that a check repeats on a busy machine.
STEPS = 50_000
_STEPS_OF_A_PASS = 50
_SECONDS_FOR_STEPS = 10
_MAX_GROWTH = 1 << 30
# Asking for the memory costs more than a step does, and it can't grow much in this time.
_SECONDS_BETWEEN_LOOKS = 1e-3
_MAX_ELEMENTS = 1 << 25
# The input whose values give the size of an op's result.
_SIZE_INPUT = {
    **dict.fromkeys(("Fill", "Empty", "RandomUniform", "RandomUniformInt", "RandomStandardNormal"), 0),
    **dict.fromkeys(("BroadcastTo", "Tile", "OneHot", "Bincount", "DenseBincount", "TensorListReserve"), 1),
    **dict.fromkeys(("Pad", "PadV2", "ResizeBilinear", "ResizeNearestNeighbor", "SparseToDense"), 1),
    **dict.fromkeys(("ScatterNd", *(f"UnsortedSegment{kind}" for kind in ("Sum", "Prod", "Min", "Max"))), 2),
}


class Budget:
    """What one run may spend."""

    def __init__(self) -> None:
        self.start(STEPS)

    def start(self, limit: float) -> None:
        self.limit, self.steps = limit, 0
        self.out_of_steps = self.too_large = False
        #: Whether NumPy divided by zero, overflowed or made a NaN on the way.
        self.left_the_finite = False
        self._deadline = time.monotonic() + _SECONDS_FOR_STEPS * limit / STEPS
        self._memory, self._next_look = _peak_memory() + _MAX_GROWTH, 0.0

    @property
    def exceeded(self) -> bool:
        return self.out_of_steps or self.too_large

    def spend(self, steps: int) -> bool:
        """Tells whether the run may go on."""
        self.steps += steps
        if self.steps > self.limit:
            self.out_of_steps = True
        if (now := time.monotonic()) > self._next_look:
            self._next_look = now + _SECONDS_BETWEEN_LOOKS
            self.out_of_steps |= now > self._deadline
            self.too_large |= self.limit < math.inf and _peak_memory() > self._memory
        return not (self.out_of_steps or self.too_large)

    def allows(self, elements: float) -> bool:
        self.too_large |= not elements <= _MAX_ELEMENTS
        return not self.too_large


class Bounded(Harmless):
    """Fails with an `OpError` once the budget is spent."""

    def __init__(self, graph: Graph, budget: Budget) -> None:
        super().__init__()
        self._budget = budget
        self._conditions = {node.bodies[0] for node in graph.walk() if node.type in LOOPS}
        self._sized = _sized_by_values(graph)
        # The gradient of a py_function finds its forward call by token, so neither can be given a new one.
        self._wraps = not differentiates_python(graph)

    def run(self, graph: Graph, *args: Any, **kwargs: Any) -> list[Any]:
        outputs = super().run(graph, *args, **kwargs)
        if graph not in self._conditions:
            return outputs
        with _only_if(lambda: self._budget.spend(_STEPS_OF_A_PASS)):
            return [tf.identity(output) for output in outputs]

    def plain(self, node: Node, inputs: list[Any]) -> Sequence[Any]:
        callback = _callback(node)
        if callback is not None and self._wraps:
            function, dtypes = _counted(callback.function, self._budget), [value.dtype for value in node.outputs]
            outputs = (tf.py_function if callback.eager else tf.numpy_function)(function, inputs, dtypes)
            return outputs if dtypes else []
        if node in self._sized:
            with _only_if(self._budget.allows, _elements(node, inputs)):
                return super().plain(node, inputs)
        return super().plain(node, inputs)


class Form:
    """A graph that runs on a budget."""

    def __init__(self, graph: Graph, *, only_callbacks: bool) -> None:
        self.budget = Budget()
        #: Then, with no limit, it runs as fast as the plain graph, and saves a trace of that.
        self.only_callbacks = only_callbacks
        self.sandbox = Sandbox(graph)
        self._runner: Runner | None = None

    def runner(self, *, afresh: bool) -> Runner:
        if afresh or self._runner is None:
            self._runner = self.sandbox.runner(Bounded(self.sandbox.graph, self.budget))
        return self._runner


def form_of(graph: Graph) -> Form | None:
    """None for a graph that needs no budget. The checks of one `fix` share it."""
    may_run_away = has_loops(graph) or bool(_sized_by_values(graph))
    if not (may_run_away or calls_python(graph)):
        return None
    form = reuse.made_once((Form, graph), graph, lambda: Form(graph, only_callbacks=not may_run_away))
    form.sandbox.renew_copies()
    return form


def has_loops(graph: Graph) -> bool:
    return any(node.type in LOOPS for node in graph.walk())


def calls_python(graph: Graph) -> bool:
    return any("token" in node.raw_attrs for node in graph.walk() if node.inputs or node.stateful)


def differentiates_python(graph: Graph) -> bool:
    return any(callback and callback.gradient_of for callback in map(_callback, graph.walk()))


def _callback(node: Node) -> _tf.Callback | None:
    return _tf.find_callback(node.attrs["token"]) if "PyFunc" in node.type else None


def _sized_by_values(graph: Graph) -> set[Node]:
    from_data = dependents(graph, graph.inputs)
    sizes = {node: node.inputs for node in graph.walk() if node.type == "Range"}
    sizes.update({node: [node.inputs[_SIZE_INPUT[node.type]]] for node in graph.walk() if node.type in _SIZE_INPUT})
    return {node for node, values in sizes.items() if not from_data.isdisjoint(values)}


def _elements(node: Node, inputs: list[tf.Tensor]) -> tf.Tensor:
    if node.type == "Range":
        start, limit, delta = (tf.cast(x, tf.float64) for x in inputs)
        return tf.abs((limit - start) / delta)
    elements = tf.reduce_prod(tf.maximum(tf.cast(inputs[_SIZE_INPUT[node.type]], tf.float64), 1))
    return elements * tf.cast(tf.size(inputs[0]), tf.float64) if node.type in ("Tile", "OneHot") else elements


def _only_if(test: Callable[..., bool], *arguments: tf.Tensor) -> Any:
    holds = tf.reshape(tf.numpy_function(lambda *given: np.bool_(test(*given)), list(arguments), tf.bool), [])
    return tf.control_dependencies([tf.raw_ops.Assert(condition=holds, data=["it runs too long or grows too large"])])


class _Stop(BaseException):
    """Python stops tracing when a trace function raises. Should a bare `except` swallow this, it starts again."""

    def __init__(self, resume: Callable[[FrameType | None], None]) -> None:
        self._resume = resume

    def __del__(self) -> None:
        self._resume(sys._getframe().f_back)


def _counted(function: Callable[..., Any], budget: Budget) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        if budget.limit == math.inf:
            return function(*arguments)
        running, outer, entry = True, sys.gettrace(), sys._getframe()

        def step(frame: FrameType, event: str, _: Any) -> Any:
            if event in ("line", "call") and not budget.spend(1):
                raise _Stop(resume)
            return step

        def resume(frame: FrameType | None) -> None:
            if running and frame is not entry:
                while frame is not None and frame is not entry:
                    frame.f_trace, frame = step, frame.f_back
                sys.settrace(step)

        def left_the_finite(*_: Any) -> None:
            budget.left_the_finite = True

        # What the user has set to raise must still raise.
        watched = {kind: "call" for kind, action in np.geterr().items() if kind != "under" and action != "raise"}
        with np.errstate(call=left_the_finite, **watched):  # type: ignore[arg-type]
            sys.settrace(step)
            try:
                return function(*arguments)
            except _Stop:
                running = False
                raise RuntimeError("it runs too long or grows too large") from None
            finally:
                running = False
                sys.settrace(outer)

    return call


if sys.platform == "win32":

    def _peak_memory() -> int:
        return 0

else:
    import resource

    def _peak_memory() -> int:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
