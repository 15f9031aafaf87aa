"""OpenCV's ways to continue an image beyond its edge. Images are [height, width, channels]."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite_rules._shapes import dims
from tfrewrite_rules.pipelines._resample import quotient

CONSTANT, REPLICATE, REFLECT, WRAP, REFLECT_101 = BORDERS = range(5)


def folded(position: tf.Tensor, size: Any, border: int) -> tf.Tensor:
    """The place in the image that a place beyond it repeats. For CONSTANT, the nearest."""
    size = tf.cast(size, position.dtype)
    if border == WRAP:
        return _remainder(position, size)
    if border in (REFLECT, REFLECT_101):
        edge = int(border == REFLECT)
        period = tf.maximum(2 * (size - 1 + edge), 1)
        position = _remainder(position, period)
        position = tf.minimum(position, period - edge - position)
    return tf.maximum(tf.minimum(position, size - 1), 0)


def _remainder(x: tf.Tensor, period: tf.Tensor) -> tf.Tensor:
    """TensorFlow's own is many times slower on floats."""
    return x - tf.floor(quotient(x, period)) * period if x.dtype.is_floating else x % period


def rounded(values: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """OpenCV's `saturate_cast`."""
    return tf.saturate_cast(tf.math.rint(values), dtype) if dtype.is_integer else tf.cast(values, dtype)


def colour(value: Any, pixels: tf.Tensor) -> tf.Tensor:
    """OpenCV's `Scalar` as one pixel. The channels that it lacks are zero, so a number fills only the first."""
    count = dims(pixels)[2]
    if any(map(tf.is_tensor, tf.nest.flatten(value))):
        given = tf.concat([tf.reshape(tf.cast(x, tf.float64), [-1]) for x in tf.nest.flatten(value)], 0)
    else:
        given = tf.constant(np.ravel(0 if value is None else value), tf.float64)
    return rounded(tf.pad(given, [[0, count]])[:count], pixels.dtype)


def padded(pixels: tf.Tensor, rows: tuple[Any, Any], columns: tuple[Any, Any], border: int, fill: Any) -> tf.Tensor:
    """`rows` and `columns` say how many to add before and after. `fill` is a `colour`."""
    shape = dims(pixels)
    for axis, (before, after) in enumerate((rows, columns)):
        if border == CONSTANT:
            ends = [tf.broadcast_to(fill, [*shape[:axis], n, *shape[axis + 1 :]]) for n in (before, after)]
            pixels = tf.concat([ends[0], pixels, ends[1]], axis)
        else:
            pixels = tf.gather(pixels, folded(tf.range(-before, shape[axis] + after), shape[axis], border), axis=axis)
        shape[axis] += before + after
    return shaped(pixels, shape)


def shaped(x: tf.Tensor, shape: Any) -> tf.Tensor:
    """Declares those of the sizes that are Python's numbers."""
    return tf.ensure_shape(x, [n if isinstance(n, int) else None for n in shape])
