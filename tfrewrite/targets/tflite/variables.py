"""Graphs that write variables. The converter keeps a variable only if it is given a SavedModel, and else freezes it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import tensorflow as tf

from tfrewrite import _tf
from tfrewrite.engine.graph import Graph, Node, Value
from tfrewrite.engine.replay import Replay
from tfrewrite.engine.sandbox import on_cpu, read_variable

_WRITERS = ("Assign", "ResourceApply", "ResourceScatter", "ResourceSparseApply", "ResourceStridedSliceAssign")


def is_write(node: Node) -> bool:
    return node.type.startswith(_WRITERS) and node.inputs[0].dtype == tf.resource


def written(graph: Graph) -> list[tf.Tensor]:
    """The handles of the user's variables that the graph may write."""
    values = _written_values(graph)
    return list({id(handle): handle for value, handle in graph.captures if value in values}.values())


def _written_values(graph: Graph) -> set[Value]:
    found: set[Value] = set()
    for node in reversed(graph.nodes):
        if is_write(node) or (node.type in ("Identity", "IdentityN") and found.intersection(node.outputs)):
            found.update(value for value in node.inputs if value.dtype == tf.resource)
        for body in node.bodies:
            inner = _written_values(body)
            # A conditional's first input is not passed on.
            found.update(outer for outer, own in zip(node.inputs[::-1], body.inputs[::-1]) if own in inner)
    return found


class Signatures:
    """Functions that share copies of their graphs' variables, ready to be saved."""

    def __init__(self, graphs: Iterable[Graph]) -> None:
        handles = {id(h): h for graph in graphs for _, h in graph.captures if _tf.variable_dtype(h) is not None}
        self._copies: dict[int, tf.Variable] = {}
        for number, (key, handle) in enumerate(handles.items()):
            # TFLite tells variables apart by their names.
            with on_cpu(), tf.name_scope(f"state_{number}"):
                self._copies[key] = _tf.plain_variable(read_variable(handle), _tf.variable_shape(handle))
        self.root = tf.Module()
        self.root.copies = list(self._copies.values())
        self.functions: dict[str, Any] = {}
        #: Each signature's names of inputs and of outputs, in order.
        self.names: dict[str, tuple[Sequence[str], Sequence[str]]] = {}

    def add(
        self,
        key: str,
        graph: Graph,
        replay: Replay,
        inputs: Sequence[str],
        outputs: Sequence[str],
        shown: Sequence[tf.Tensor] = (),
    ) -> None:
        """The last of `outputs` name the final values of the variables behind the handles in `shown`."""
        outputs = outputs or ["done"]  # The converter drops a signature that returns nothing.

        def signature(*arguments: tf.Tensor) -> dict[str, tf.Tensor]:
            _tf.watch(list(self._copies.values()))
            results = replay.run(graph, arguments, {key: copy.handle for key, copy in self._copies.items()})
            results += [self._copies[id(handle)].read_value() for handle in shown]
            return dict(zip(outputs, results or [tf.constant(True)]))

        specs = [tf.TensorSpec(spec.shape, spec.dtype, name) for spec, name in zip(graph.specs, inputs)]
        with on_cpu():
            self.functions[key] = tf.function(signature, autograph=False).get_concrete_function(*specs)
        self.names[key] = inputs, outputs

    @classmethod
    def showing_state(cls, graph: Graph, replay: Replay) -> Signatures:
        """The graph alone, with what it has written after its outputs, so that a check can compare that too."""
        signatures, shown = cls([graph]), written(graph)
        inputs = [f"input_{i}" for i in range(len(graph.inputs))]
        outputs = [f"output_{i}" for i in range(len(graph.outputs) + len(shown))]
        signatures.add("serving_default", graph, replay, inputs, outputs, shown)
        return signatures
