"""How large a count can be, whatever the data, read from the ops that make it."""

import functools

import numpy as np
import tensorflow as tf

_KEEPS_BOUND = frozenset(
    "BroadcastTo Cast Ceil ExpandDims Floor GatherV2 Identity Max Min Relu Reshape Round Slice Squeeze StridedSlice "
    "Tile".split()
)


def source(x: tf.Tensor, *ops: str) -> tf.Tensor | None:
    """Goes back through the first inputs of these ops. None if the graph has others."""
    for op in ops:
        x = _before_identities(x)
        if x.op.type != op:
            return None
        x = x.op.inputs[0]
    return _before_identities(x)


def upper_bound(x: tf.Tensor) -> tf.Tensor | None:
    """An int32 scalar, never negative, that depends on constants and shapes alone. None if nothing limits `x`."""
    if x.dtype == tf.bool:
        return tf.constant(1)
    if _is_fixed(x):
        largest = tf.reduce_max(tf.pad(tf.reshape(x, [-1]), [[0, 1]]))
        return tf.cast(tf.math.ceil(largest) if x.dtype.is_floating else largest, tf.int32)
    kind, inputs = x.op.type, list(x.op.inputs)
    if kind in _KEEPS_BOUND:
        return upper_bound(inputs[0])
    if kind == "Sub" and (lengths := _lengths_behind(*inputs)) is not None:
        return upper_bound(lengths)
    if kind == "Sum" and (term := upper_bound(inputs[0])) is not None:
        return term * (tf.size(inputs[0]) // tf.maximum(tf.size(x), 1))
    if kind == "Mul" and any(map(_is_flag, inputs)):
        return upper_bound(inputs[_is_flag(inputs[0])])
    if kind in ("Minimum", "Maximum"):
        bounds = [bound for bound in map(upper_bound, inputs) if bound is not None]
        if len(bounds) == 2 or (bounds and kind == "Minimum"):
            return functools.reduce(tf.minimum if kind == "Minimum" else tf.maximum, bounds)
    return None


def _before_identities(x: tf.Tensor) -> tf.Tensor:
    while x.op.type == "Identity":
        x = x.op.inputs[0]
    return x


def _is_fixed(x: tf.Tensor) -> bool:
    if x.op.type in ("Const", "Shape", "Size"):
        return True
    return x.dtype.is_integer and bool(x.op.inputs) and "Random" not in x.op.type and all(map(_is_fixed, x.op.inputs))


def _is_flag(x: tf.Tensor) -> bool:
    return x.op.type == "Cast" and x.op.inputs[0].dtype == tf.bool


def _lengths_behind(ends: tf.Tensor, starts: tf.Tensor) -> tf.Tensor | None:
    """For `splits[1:] - splits[:-1]`, the lengths of which a ragged tensor made these row splits."""
    splits = source(ends, "StridedSlice")
    if splits is None or splits.op.type != "ConcatV2" or id(splits) != id(source(starts, "StridedSlice")):
        return None
    cuts = [[tf.get_static_value(bound) for bound in x.op.inputs[1:]] for x in (ends, starts)]
    first, sums, *axis = splits.op.inputs
    if cuts != [[[1], [0], [1]], [[0], [-1], [1]]] or len(axis) > 1:
        return None
    if not np.array_equal(tf.get_static_value(first), [0]):
        return None
    return source(sums, "Cumsum")
