"""Graphs made from a graph in order to check it: its gradient, its float64 form, and one that records values."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite import _tf
from tfrewrite.engine.analysis.dependence import dependents
from tfrewrite.engine.graph import Graph, Node, Value
from tfrewrite.engine.reading import is_differentiable, trace
from tfrewrite.engine.replay import emit
from tfrewrite.engine.sandbox import Arrays, Harmless, Sandbox
from tfrewrite.report.errors import differentiating, own_work

_WIDER = {tf.float16: tf.float64, tf.bfloat16: tf.float64, tf.float32: tf.float64, tf.complex64: tf.complex128}
_RECORDS_PER_NODE = 2
_SMALL_GRADIENT = 1e-2


def trainable_handles(graph: Graph) -> list[tf.Tensor]:
    dtypes = [(handle, _tf.variable_dtype(handle)) for _, handle in graph.captures]
    return [handle for handle, dtype in dtypes if dtype is not None and is_differentiable(dtype)]


def gradient(graph: Graph, handles: Sequence[tf.Tensor], *, xla: bool = False) -> Graph:
    """The gradient for each float input, then each variable; a scalar zero where none flows. Raises `NoGradient`."""

    def function(*arguments: tf.Tensor) -> list[tf.Tensor]:
        outputs = [y for y in Harmless().run(graph, arguments) if is_differentiable(y.dtype)]
        variables = [_tf.current_graph().capture(handle) for handle in handles]
        sources = [x for x in arguments if is_differentiable(x.dtype)] + variables
        weights = [_weights(y, i) for i, y in enumerate(outputs)]
        with differentiating():
            gradients = tf.gradients(outputs, sources, weights) if outputs else []
            return [tf.zeros([]) if g is None else tf.convert_to_tensor(g) for g in gradients]

    with own_work("Tracing a gradient to check it"):
        return trace(function, graph.specs, xla=xla)


def from_tape(graph: Graph) -> set[Value]:
    """What a gradient tape has computed in the graph, and all that follows from that."""
    taped = (node for node in graph.nodes if any("gradient_tape/" in op.name for op in (node.op, *node.inlined_from)))
    return dependents(graph, (value for node in taped for value in node.outputs))


def with_gradients_joined(step: Graph, positions: Collection[int]) -> Graph:
    """A train step's outputs, with those at `positions` and all that it sums across replicas in one vector.

    A gradient that cancels, as a bias's does before a normalization, is rounding noise. So each is measured against
    the largest.
    """

    def function(*arguments: tf.Tensor) -> list[tf.Tensor]:
        replay = Harmless()
        outputs = replay.run(step, arguments)
        summed = [replay.values[node.inputs[0]] for node in step.nodes if node.type == "CrossReplicaSum"]
        parts = [x for x in (*summed, *(outputs[i] for i in positions)) if x.dtype.is_floating]
        joined = tf.concat([[0.0], *(tf.reshape(tf.cast(x, tf.float32), [-1]) for x in parts)], 0)
        others = [x for i, x in enumerate(outputs) if i not in positions or not x.dtype.is_floating]
        return [*others, 1 + joined / (_SMALL_GRADIENT + tf.reduce_max(tf.abs(joined)))]

    return trace(function, step.specs, xla=True)


def _weights(output: tf.Tensor, position: int) -> tf.Tensor:
    """Uneven, because a plain sum hides a gradient that is in the wrong place, and lets XLA fold its op away."""
    index = tf.range(tf.size(output)) % 1009
    weights = tf.cast((index * (index + 7 + position)) % 31, tf.float32) / 16 + 0.25
    return tf.cast(tf.reshape(weights, tf.shape(output)), output.dtype)


class InDouble(Harmless):
    """Computes in float64 each op that has a kernel for it. Shows how much of a difference is mere rounding."""

    def node(self, node: Node, inputs: list[Any]) -> Sequence[Any]:
        wider = {} if node.bodies or node.stateful or node.backward else _wider_attrs(node)
        if wider:
            try:
                return emit(node, _cast(inputs, _declared_input_dtypes(node, wider)), **wider)
            except (ValueError, TypeError):
                pass
        if not node.bodies:
            return super().node(node, _cast(inputs, [value.dtype for value in node.inputs]))
        narrow = Harmless()
        narrow.values = self.values
        return narrow.node(node, _cast(inputs, [value.dtype for value in node.inputs]))


def _wider_attrs(node: Node) -> dict[str, tf.DType]:
    if not node.inputs or "token" in node.raw_attrs or "Random" in node.type or node.type == "Bitcast":
        return {}
    wider = {name: _WIDER[v] for name, v in node.attrs.items() if isinstance(v, tf.DType) and v in _WIDER}
    dtypes = {**node.attrs, **wider}
    for kernel in _tf.kernel_constraints(node.type, "CPU") if wider else ():
        if all(getattr(dtypes[name], "name", None) in allowed for name, allowed in kernel.items()):
            return wider
    return {}


def _declared_input_dtypes(node: Node, wider: Mapping[str, tf.DType]) -> list[tf.DType]:
    dtypes = []
    for argument in _tf.op_def(node.type).input_arg:
        if argument.type_list_attr:
            dtypes += node.attrs[argument.type_list_attr]
        else:
            dtype = {**node.attrs, **wider}[argument.type_attr] if argument.type_attr else tf.as_dtype(argument.type)
            dtypes += [dtype] * (node.attrs[argument.number_attr] if argument.number_attr else 1)
    return dtypes


def _cast(tensors: Sequence[Any], dtypes: Sequence[tf.DType]) -> list[Any]:
    return [x if x.dtype == dtype else tf.cast(x, dtype) for x, dtype in zip(tensors, dtypes)]


def values_reaching(
    graph: Graph, wanted: Mapping[Node, Sequence[Value]], samples: Sequence[Arrays]
) -> dict[Node, list[Arrays]]:
    """What the wanted values are when each node runs, in branches and loops too. A node that never ran has none."""
    seen: dict[Node, list[Arrays]] = {node: [] for node in wanted}

    class Recording(Harmless):
        def plain(self, node: Node, inputs: list[Any]) -> Sequence[Any]:
            values = wanted.get(node)
            if values is not None and all(value.dtype not in (tf.resource, tf.variant) for value in values):

                def record(*arrays: Any) -> None:
                    if len(seen[node]) < _RECORDS_PER_NODE:
                        seen[node].append([np.array(x, v.dtype.as_numpy_dtype) for x, v in zip(arrays, values)])

                tf.numpy_function(record, [self.values[value] for value in values], [])
            return super().plain(node, inputs)

    run = Sandbox(graph).runner(Recording())
    for sample in samples:
        run(sample)
    return seen
