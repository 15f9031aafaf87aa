"""Sizes that are Python numbers where the graph knows them, and tensors where it doesn't."""

from typing import Any

import tensorflow as tf

from tfrewrite import Decline


def dims(x: tf.Tensor) -> list[Any]:
    if x.shape.rank is None:
        raise Decline("the rank of its input is unknown; declare it with tf.ensure_shape")
    return [tf.shape(x)[axis] if size is None else size for axis, size in enumerate(x.shape)]


def unstacked(x: tf.Tensor, count: int, axis: int = 0) -> list[tf.Tensor]:
    """`tf.unstack` for a tensor that may turn out to be empty, which TFLite's UNPACK refuses."""
    if x.shape.is_fully_defined() and x.shape.num_elements():
        return tf.unstack(x, count, axis)
    return [tf.gather(x, i, axis=axis) for i in range(count)]


def constant(tensor: tf.Tensor, name: str) -> Any:
    """The value of an input that the rule needs while tracing."""
    value = tf.get_static_value(tensor)
    if value is None:
        raise Decline(f"its `{name}` is computed at run time; make it a constant")
    return value
