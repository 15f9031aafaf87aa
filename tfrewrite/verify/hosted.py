"""Checks a result that leaves nodes on the host. Its callbacks may have effects, so no check calls one."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite import _tf
from tfrewrite.engine.cutting import Cut
from tfrewrite.engine.graph import Graph, Node
from tfrewrite.engine.replay import Replay
from tfrewrite.engine.sandbox import Arrays, Harmless, Result, Runner, Sandbox
from tfrewrite.targets.base import Target
from tfrewrite.targets.host import CALLBACKS
from tfrewrite.targets.xla.target import compiler_error, runs_on_cpu

Place = tuple[str, str]
#: Where a callback's result has no declared rank, it is taken to be like the first argument, and then to be a number.
GUESSES = (True, False)


def with_stand_ins(graph: Graph, places: set[Place], like_input: bool) -> Graph:
    """The graph with a pure function in place of the Python of each callback at these places."""
    left = {node for node in graph.walk() if node.type in CALLBACKS and node.origin.place in places}
    return _StandIns(graph, left, like_input).retrace(graph, xla=True) if left else graph


def cutting(target: Target, rejected: Callable[[Graph], dict[Node, Any]]) -> Target:
    """The same target, with a runtime that leaves on the host whatever it rejects."""

    def runner(graph: Graph) -> Runner | None:
        if not runs_on_cpu():
            return None
        cut = Sandbox(graph).runner(_HarmlessCut(rejected(graph)))

        def run(sample: Arrays) -> Result:
            try:
                return cut(sample)
            except (tf.errors.OpError, ValueError) as error:
                raise compiler_error(error) from None

        return run

    changed = copy.copy(target)
    vars(changed).update(runner=runner, remarks=lambda *_: [])
    return changed


class _HarmlessCut(Cut, Harmless):
    pass


class _StandIns(Replay):
    def __init__(self, graph: Graph, left: set[Node], like_input: bool) -> None:
        super().__init__()
        self._left, self._like_input = left, like_input
        self._by_token = {node.attrs["token"]: node for node in graph.walk() if node.type in CALLBACKS}
        self._declared = {n.inputs[0]: n.outputs[0].shape for n in graph.walk() if n.type == "EnsureShape"}

    def plain(self, node: Node, inputs: list[Any]) -> Sequence[Any]:
        if node not in self._left:
            return super().plain(node, inputs)
        callback = _tf.find_callback(node.attrs["token"])
        forward = self._by_token.get(callback and callback.gradient_of)
        # A gradient has the shape of the forward call's argument.
        models = [self.values.get(value) for value in forward.inputs] if forward else []
        shapes = [self._shape(self._declared.get(value, value.shape), inputs) for value in node.outputs]
        shapes = [shape if model is None else tf.shape(model) for shape, model in zip(shapes, models)] or shapes
        dtypes = [value.dtype for value in node.outputs]

        def stand_in(*arguments: Any) -> list[tf.Tensor]:
            floats = [tf.cast(x, tf.float32) for x in map(tf.convert_to_tensor, arguments) if x.dtype.is_floating]
            level = sum(tf.reduce_sum(tf.tanh(x)) / (1 + tf.size(x, tf.float32)) for x in floats) / (1 + len(floats))
            return [_filled(shape, dtype, level) for shape, dtype in zip(arguments[len(inputs) :], dtypes)]

        call = tf.py_function if node.type == "EagerPyFunc" else tf.numpy_function
        return call(stand_in, [*inputs, *shapes], dtypes) if dtypes else []

    def _shape(self, declared: tf.TensorShape, inputs: list[tf.Tensor]) -> tf.Tensor:
        first = tf.shape(inputs[0]) if inputs else tf.zeros([0], tf.int32)
        if declared.rank is None:
            return first if self._like_input else first[:0]
        padded = tf.concat([first, tf.ones([declared.rank], tf.int32)], 0)
        return tf.convert_to_tensor([padded[i] if size is None else size for i, size in enumerate(declared)], tf.int32)


def _filled(shape: Any, dtype: tf.DType, level: tf.Tensor) -> tf.Tensor:
    """Floats follow the arguments, so that a fault before the callback still shows. Zeros are valid as indices."""
    if not dtype.is_floating:
        return tf.zeros(shape, dtype)
    uneven = np.random.default_rng(0).uniform(0.3, 0.7, np.asarray(shape)).astype(np.float32)
    return tf.cast(uneven * (1 + 0.25 * level), dtype)
