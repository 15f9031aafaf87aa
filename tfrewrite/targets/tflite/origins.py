"""Finds the nodes that an op of a converted model was made from."""

from __future__ import annotations

import re

import tensorflow as tf

from tfrewrite._tf.tflite_model import Model, Op
from tfrewrite.engine.graph import Graph, Node
from tfrewrite.targets.tflite.log import nodes_named

_NO_OPS = frozenset("Const Identity IdentityN StopGradient PreventGradient Snapshot EnsureShape ReadVariableOp".split())
# The converter drops these, or moves other ops past them, where they change nothing but the shape.
_MAY_VANISH = frozenset(
    "Reshape Squeeze ExpandDims Cast Slice StridedSlice Tile BroadcastTo Pad Transpose Pack Unpack ConcatV2 "
    "Sum Mean Max Min Prod".split()
)
_RENAMED = {"CONV_3D_TRANSPOSE": "Conv3DBackpropInputV2", "LOCAL_RESPONSE_NORMALIZATION": "LRN"}
_NEUTRAL = {"Mul": 1, "RealDiv": 1, "Pow": 1, "AddV2": 0, "Add": 0, "Sub": 0}


class Origins:
    """For a model that was converted from a `Labelled` replay of the graph."""

    def __init__(self, graph: Graph, model: Model) -> None:
        self._nodes = list(graph.walk())
        # The model's outputs are renamed.
        self._returned = {tensor: value.node for tensor, value in zip(model.outputs, graph.outputs) if value.node}
        self._users = {tensor: op for op in model.ops for tensor in op.inputs}

    def of(self, op: Op) -> list[Node]:
        named = [node for tensor in op.outputs for node in nodes_named(tensor.name, self._nodes)]
        named += [self._returned[tensor] for tensor in op.outputs if tensor in self._returned]
        if not named:
            return next((self.of(self._users[tensor]) for tensor in op.outputs if tensor in self._users), [])
        named = list(dict.fromkeys(named))
        if op.name == "GELU":
            return _nearest(named, ("Erf", "Erfc", "Tanh"))  # By these the converter knows the formula.
        if op.name in _RENAMED:
            return _nearest(named, (_RENAMED[op.name],))
        alike = [node for node in named if is_like(op, node)]
        return alike or [node for node in named if not _may_vanish(node)][:1] or _behind(op, named) or named[:1]


def is_like(op: Op, node: Node) -> bool:
    """Whether the two have one name, but for spelling."""
    ours, theirs = (re.sub(r"_|v\d$|^real|^reduce", "", name.lower()) for name in (op.name, node.type))
    return ours.replace("_", "") == theirs or _RENAMED.get(op.name) == node.type


def _nearest(last: list[Node], types: tuple[str, ...]) -> list[Node]:
    queue = list(last)
    for node in queue:
        if node.type in types:
            return [node]
        queue += [value.node for value in node.inputs if value.node and value.node not in queue]
    return last[:1]


def _behind(op: Op, start: list[Node]) -> list[Node]:
    """The nearest node that can't have vanished, unless one on the way there can have become the op."""
    queue, reshaping = list(start), op.name in ("SLICE", "STRIDED_SLICE", "BROADCAST_TO", "RESHAPE", "PACK")
    for node in queue:
        if is_like(op, node) or not _may_vanish(node) or (reshaping and node.type in ("Slice", "StridedSlice")):
            return [node]
        queue += [value.node for value in node.inputs if value.node and value.node not in queue][:1]
    return [node for node in queue if node.type not in _NO_OPS][:1]


def _may_vanish(node: Node) -> bool:
    if node.type in _NO_OPS:
        return True
    if node.type not in _MAY_VANISH and node.type not in _NEUTRAL:
        return False
    before, after = node.inputs[0], node.outputs[0]
    if (before.dtype, before.shape.num_elements()) != (after.dtype, after.shape.num_elements()):
        return False
    if node.type == "Transpose":
        return [size for size in before.shape if size != 1] == [size for size in after.shape if size != 1]
    if node.type in _NEUTRAL:
        operand = tf.get_static_value(node.inputs[1].tensor)
        return operand is not None and bool((operand == _NEUTRAL[node.type]).all())
    return True
