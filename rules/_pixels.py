"""Pixel coordinates that round as TensorFlow's kernels do. The last bit decides which pixel is read."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

_LARGEST = 3.4e38


def settled(x: tf.Tensor) -> tf.Tensor:
    """`x`, rounded before anything is added to it. Compilers would fuse the two steps, or add in another order."""
    return tf.minimum(x, _LARGEST)


def product(a: Any, b: Any) -> tf.Tensor:
    return settled(a * b)


def quotient(a: tf.Tensor, b: Any) -> tf.Tensor:
    """`a / b`. Given a constant or broadcast `b`, XLA and TFLite would multiply by its rounded reciprocal."""
    return a / tf.where(a > _LARGEST, 1.0, b)


def rounded(x: tf.Tensor) -> tf.Tensor:
    """To the nearest whole number, with halves away from zero."""
    size = tf.abs(x)
    whole = tf.floor(size)
    whole += tf.cast(size - whole >= 0.5, x.dtype)
    return tf.where(x < 0, -whole, whole)


def floats(x: Any) -> tf.Tensor:
    return tf.cast(x, tf.float32)


def clamped(x: tf.Tensor, low: Any, high: Any) -> tf.Tensor:
    return tf.minimum(tf.maximum(x, low), high)


def resize_scale(old: Any, new: Any, align_corners: bool) -> tf.Tensor:
    """The distance between two new pixels, in old ones."""
    old, new = floats(old), floats(new)
    corner = floats(new > 1) * floats(old > 1) if align_corners else 0.0
    return quotient(old - corner, new - corner)


def with_rank(x: tf.Tensor, rank: int) -> tf.Tensor:
    """For an input whose rank the op fixes, though the graph may not know it."""
    return tf.ensure_shape(x, [None] * rank) if x.shape.rank is None else x


def entries(vector: tf.Tensor, length: int) -> list[Any]:
    """Python numbers where the graph knows them, and scalar tensors where it doesn't."""
    known = tf.get_static_value(vector)
    return [vector[i] for i in range(length)] if known is None else list(known.tolist())


def early(function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls the function; while tracing, to give NumPy arrays, if none of the arguments is a tensor."""
    if any(tf.is_tensor(argument) for argument in arguments):
        return function(*arguments)
    with tf.init_scope():
        return tf.nest.map_structure(lambda tensor: tensor.numpy(), function(*arguments))
