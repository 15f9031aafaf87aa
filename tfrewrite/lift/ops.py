"""Translates the callback ops, and the ops that a tape adds to differentiate them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tfrewrite import _tf
from tfrewrite.engine.capabilities import Capabilities
from tfrewrite.engine.graph import Graph, Node
from tfrewrite.engine.reading import is_differentiable, trace
from tfrewrite.engine.replay import Replay
from tfrewrite.lift import hosting
from tfrewrite.lift.callback import lift
from tfrewrite.lift.eager import EagerCall
from tfrewrite.lift.python_state import following
from tfrewrite.report.errors import Decline


def forward_callback(node: Node, graph: Graph) -> list[Node]:
    """The `py_function` that this op is the gradient of, if it is one."""
    callback = _tf.find_callback(node.attrs["token"])
    token = callback and callback.gradient_of
    return [other for other in graph.nodes if token and other.type == node.type and other.attrs["token"] == token][:1]


def lift_callback(
    node: Node, inputs: Sequence[tf.Tensor], earlier: Sequence[tf.Tensor], target: Capabilities
) -> list[tf.Tensor]:
    """The outputs of a callback op. For a gradient's op, `earlier` are the inputs of its `forward_callback`."""
    callback = _callback(node.attrs["token"])
    dtypes = [value.dtype for value in node.outputs]
    if callback.gradient_of is None:
        hosting.entering(node.attrs["token"], inputs)
        return _translated(callback, inputs, dtypes, target)
    if len(earlier) != len(dtypes):
        raise Decline(
            "it is the gradient of a py_function inside a branch or a loop; fix that function on its own first"
        )
    # The op takes only the upstream gradients, so a second derivative reaches nothing else.
    earlier = [tf.stop_gradient(x) for x in earlier]
    outputs = _translated(_callback(callback.gradient_of), earlier, [dy.dtype for dy in inputs], target)
    pairs = [(y, tf.broadcast_to(dy, tf.shape(y))) for y, dy in zip(outputs, inputs) if is_differentiable(y.dtype)]
    gradients = (
        tf.gradients([y for y, _ in pairs], earlier, [dy for _, dy in pairs]) if pairs else [None] * len(earlier)
    )
    # Where there is no gradient, TensorFlow's op gives a scalar zero.
    return [tf.zeros([], x.dtype) if g is None else tf.convert_to_tensor(g) for g, x in zip(gradients, earlier)]


def _callback(token: str) -> _tf.Callback:
    callback = _tf.find_callback(token)
    if callback is None:
        raise Decline(
            "its Python function was lost when the graph was saved, since a SavedModel keeps only the callback's "
            "name; call fix on the model before saving it"
        )
    return callback


def _translated(
    callback: _tf.Callback, inputs: Sequence[tf.Tensor], dtypes: Sequence[tf.DType], target: Capabilities
) -> list[tf.Tensor]:
    function = callback.function
    if isinstance(function, EagerCall):
        return function.translated(inputs)

    def translated(*tensors: tf.Tensor) -> list[tf.Tensor]:
        return lift(function, *tensors, eager=callback.eager, dtypes=dtypes, target=target)

    graph = following.translated(lambda: trace(lambda: translated(*inputs)), target)
    hosting.translated(graph)
    return _Unwatched().run(graph, graph.enclosed)


class _Unwatched(Replay):
    """No gradient reaches the variables that a callback reads, since they are not among its inputs."""

    def plain(self, node: Node, inputs: list[Any]) -> Sequence[Any]:
        outputs = super().plain(node, inputs)
        reads = any(value.dtype == tf.resource for value in node.inputs)
        return [tf.stop_gradient(x) if reads and is_differentiable(x.dtype) else x for x in outputs]
