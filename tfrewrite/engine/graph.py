"""A read-only view of a traced function, with plain calls inlined and dead ops left out."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import tensorflow as tf

from tfrewrite import _tf
from tfrewrite.engine.origin import Origin


@dataclass(eq=False, slots=True)
class Value:
    """A tensor in a `Graph`. One tensor of a function that is called twice gives two values."""

    tensor: tf.Tensor
    node: Node | None = None
    used: bool = False

    @property
    def dtype(self) -> tf.DType:
        return self.tensor.dtype

    @property
    def shape(self) -> tf.TensorShape:
        return self.tensor.shape


@dataclass(eq=False)
class Backward:
    """An op's gradient function, traced. Its inputs are a gradient for each of `outputs`, then `saved`."""

    graph: Graph
    outputs: list[int]
    saved: list[Value]


class Node:
    def __init__(self, op: tf.Operation, inputs: list[Value], after: list[Node], origin: Origin) -> None:
        self.op = op
        self.type: str = op.type
        self.inputs = inputs
        self.outputs = [Value(tensor, self) for tensor in op.outputs]
        #: Control dependencies.
        self.after = after
        self.origin = origin
        #: The calls that were inlined to get to it, from the outermost. It runs where they were placed.
        self.inlined_from: tuple[tf.Operation, ...] = ()
        #: The branches of a conditional, the condition and body of a loop, or a call that is not inlined.
        self.bodies: list[Graph] = []
        #: A custom gradient; or what it raised when traced, to raise again if the gradient is ever taken.
        self.backward: Backward | Exception | None = None

    @functools.cached_property
    def raw_attrs(self) -> dict[str, Any]:
        attrs = dict(self.op.node_def.attr)
        if "token" in attrs and not _tf.owns_callback(self.op, attrs["token"].s.decode()):
            attrs["token"] = _tf.AttrValue(s=b"lost")
        return attrs

    @functools.cached_property
    def attrs(self) -> dict[str, Any]:
        """The op's declared attributes as Python values, with text as `str`."""
        attrs = {a.name: _decoded(self.op.get_attr(a.name)) for a in _tf.op_def(self.type).attr}
        return {**attrs, "token": self.raw_attrs["token"].s.decode()} if "token" in attrs else attrs

    @functools.cached_property
    def kind(self) -> tuple[Any, ...]:
        """Equal for nodes that differ only in their inputs' sizes and values."""
        attrs = sorted((k, v.SerializeToString()) for k, v in self.raw_attrs.items() if not k.startswith("_"))
        return self.type, tuple(attrs), tuple((value.dtype, value.shape.rank) for value in self.inputs)

    @property
    def stateful(self) -> bool:
        return _tf.is_stateful(self.op)

    @property
    def needs(self) -> list[Value]:
        return self.inputs + self.backward.saved if isinstance(self.backward, Backward) else self.inputs

    def __repr__(self) -> str:
        return f"<{self.type} {self.op.name}>"


@dataclass(eq=False)
class Graph:
    inputs: list[Value]
    outputs: list[Value]
    #: In an order in which they can run.
    nodes: list[Node]
    #: The variables' handles and other eager tensors that the function closes over.
    captures: list[tuple[Value, tf.Tensor]] = field(default_factory=list)
    #: Tensors of an enclosing trace that it closes over. They stand for the last of `inputs`.
    enclosed: list[tf.Tensor] = field(default_factory=list)
    variables: Sequence[tf.Variable] = ()
    #: What the Python function returned; see `pack`.
    structure: Any = None
    #: The concrete function that it was read from, if there is one. A changed copy has none.
    concrete: Any = field(default=None, init=False)

    def walk(self) -> Iterator[Node]:
        """Every node, those in branches and loops included."""
        for node in self.nodes:
            yield node
            for body in node.bodies:
                yield from body.walk()

    def graphs(self) -> Iterator[Graph]:
        yield self
        for node in self.nodes:
            for body in node.bodies:
                yield from body.graphs()

    @property
    def specs(self) -> list[tf.TensorSpec]:
        return [tf.TensorSpec(value.shape, value.dtype) for value in self.inputs]

    def pack(self, outputs: Sequence[tf.Tensor]) -> Any:
        """Puts flat outputs into the structure that the Python function returned."""
        remaining = iter(outputs)
        leaves = tf.nest.flatten(self.structure, expand_composites=True)
        leaves = [next(remaining) if isinstance(leaf, tf.Tensor) else leaf for leaf in leaves]
        return tf.nest.pack_sequence_as(self.structure, leaves, expand_composites=True)

    def only(self, outputs: list[Value]) -> Graph:
        """The part that computes `outputs`."""
        return dataclasses.replace(self, outputs=outputs, nodes=live_nodes(self.nodes, outputs, []), structure=None)


def live_nodes(nodes: list[Node], outputs: list[Value], effects: list[Node]) -> list[Node]:
    live = {*effects, *(value.node for value in outputs)}
    for value in outputs:
        value.used = True
    for node in reversed(nodes):
        if node in live:
            live.update(node.after)
            for value in node.needs:
                value.used = True
                live.add(value.node)
    return [node for node in nodes if node in live]


def _decoded(value: Any) -> Any:
    if isinstance(value, list):
        return [_decoded(item) for item in value]
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    if type(value).__name__ == "TensorShapeProto":
        return tf.TensorShape(value)
    return value
