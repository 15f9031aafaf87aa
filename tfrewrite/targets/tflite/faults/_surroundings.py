"""What the TFLite converter will know of an operand, once it has frozen the variables and folded the constants."""

import contextlib
import contextvars
from collections.abc import Collection, Iterator

import numpy as np
import tensorflow as tf

from tfrewrite.engine.graph import Node, Value
from tfrewrite.engine.site import known_value

#: How many ops back a fault looks.
DEPTH = 8
_KEEP_ZEROS = ("Identity", "Reshape", "ExpandDims", "Squeeze", "Cast", "Neg", "BroadcastTo", "Tile", "StopGradient")
_kept: contextvars.ContextVar[Collection[int]] = contextvars.ContextVar("tfrewrite_kept_variables", default=())


@contextlib.contextmanager
def keeping_variables(handles: Collection[int]) -> Iterator[None]:
    """The variables with these ids of handles are written somewhere, and so are not frozen."""
    token = _kept.set(handles)
    try:
        yield
    finally:
        _kept.reset(token)


def producer(value: Value, *types: str, through: tuple[str, ...] = ()) -> Node | None:
    """The op that makes the value, if it has one of these types. Copies and the ops in `through` are passed over."""
    node = value.node
    while node is not None and node.type in ("Identity", "StopGradient", *through):
        node = node.inputs[0].node
    return node if node is not None and node.type in types else None


def static_value(value: Value) -> np.ndarray | None:
    known = tf.get_static_value(value.tensor)
    return None if known is None else np.asarray(known)


def is_constant(value: Value, depth: int = DEPTH) -> bool:
    node = value.node
    if node is None or not depth:
        return False
    if node.type == "ReadVariableOp":
        return _is_frozen(node)
    if node.type == "Const" or (node.type == "Mul" and any(map(_is_literal_zero, node.inputs))):
        return True
    if node.type in ("Shape", "ZerosLike", "OnesLike"):
        return bool(node.inputs[0].shape.is_fully_defined())
    return not node.stateful and all(is_constant(other, depth - 1) for other in node.inputs)


def is_zero(value: Value, depth: int = DEPTH) -> bool:
    """Whether it is a constant, or a variable, that holds only zeros."""
    node = value.node
    if not depth or not value.shape.is_fully_defined():
        return False
    if node is not None and node.type == "ReadVariableOp":
        return _is_frozen(node) and _holds_zeros(node)
    if node is not None and node.type in (*_KEEP_ZEROS, "Mul"):
        return any(is_zero(factor, depth - 1) for factor in node.inputs[: 2 if node.type == "Mul" else 1])
    if node is not None and node.type == "ZerosLike":
        return True
    known = static_value(value)
    if known is None and (node is None or is_constant(value)):
        known = known_value(value.tensor)
    return known is not None and not np.any(known)


def _is_frozen(read: Node) -> bool:
    return not _kept.get() or id(known_value(read.inputs[0].tensor)) not in _kept.get()


def _is_literal_zero(value: Value) -> bool:
    return value.node is not None and value.node.type == "Const" and not np.any(static_value(value))


def _holds_zeros(read: Node) -> bool:
    handle = known_value(read.inputs[0].tensor)
    if handle is None:
        return False
    try:
        with tf.init_scope():
            return not np.any(tf.raw_ops.ReadVariableOp(resource=handle, dtype=read.outputs[0].dtype))
    except tf.errors.OpError:  # It has no value yet, or lives where it can't be read eagerly.
        return False
