"""Pillow's `Image.resize`, with its own coordinates and rounding, which `tf.image.resize` doesn't share."""

from __future__ import annotations

import functools
import math
import random
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

_ONE = 1 << 22  # The fixed point in which Pillow filters 8-bit images.


def quotient(x: tf.Tensor, divisor: Any) -> tf.Tensor:
    """Where the last bit decides a tie. Grappler turns `x / constant` into a product, which rounds otherwise."""
    return tf.math.divide_no_nan(x, divisor)


def _sinc(x: tf.Tensor) -> tf.Tensor:
    return tf.where(x == 0, tf.ones_like(x), tf.sin(math.pi * x) / (math.pi * x))


def _bicubic(x: tf.Tensor) -> tf.Tensor:
    x = tf.abs(x)
    return tf.where(x < 1, (1.5 * x - 2.5) * x * x + 1, (((x - 5) * x + 8) * x - 4) * -0.5)


#: How far each filter reaches, and its shape within that reach.
_FILTERS: dict[str, tuple[float, Callable[[tf.Tensor], tf.Tensor]]] = {
    "box": (0.5, tf.ones_like),
    "bilinear": (1.0, lambda x: 1 - tf.abs(x)),
    "hamming": (1.0, lambda x: _sinc(x) * (0.5400000214576721 + 0.46000000834465027 * tf.cos(math.pi * x))),
    "bicubic": (2.0, _bicubic),
    "lanczos": (3.0, lambda x: _sinc(x) * _sinc(x / 3)),
}
METHODS = ("nearest", *_FILTERS)


def resize(pixels: tf.Tensor, height: Any, width: Any, method: str, box: Sequence[Any] | None = None) -> tf.Tensor:
    """`pixels` is uint8 or uint16, [height, width, channels]. `box` is the part to use: left, top, right, bottom."""
    size = tf.shape(pixels)
    left, top, right, bottom = (tf.cast(edge, tf.float64) for edge in box or (0, 0, size[1], size[0]))

    def picked() -> tf.Tensor:
        rows, columns = (_nearest(*axis, pixels.dtype) for axis in ((top, bottom, height), (left, right, width)))
        return tf.gather(tf.gather(pixels, rows), columns, axis=1)

    def across(values: tf.Tensor) -> tf.Tensor:
        return tf.transpose(_filter_first_axis(tf.transpose(values, [1, 0, 2]), left, right, width, method), [1, 0, 2])

    def down(values: tf.Tensor) -> tf.Tensor:
        return _filter_first_axis(values, top, bottom, height, method)

    def filtered(values: tf.Tensor) -> tf.Tensor:
        # Each pass rounds and clips, so their order shows in the result.
        first = _goes_down_first(size[0], size[1], height, width)
        return tf.cond(first, lambda: across(down(values)), lambda: down(across(values)))

    def changed() -> tf.Tensor:
        return picked() if method == "nearest" else premultiplied(filtered, pixels)

    same = (size[0] == height) & (size[1] == width) & (right - left == tf.cast(width, tf.float64))
    result = tf.cond(same & (bottom - top == tf.cast(height, tf.float64)), lambda: pixels, changed)
    return tf.ensure_shape(result, [tf.get_static_value(height), tf.get_static_value(width), pixels.shape[2]])


def central_box(pixels: tf.Tensor, height: Any, width: Any) -> tuple[tf.Tensor, ...]:
    """The largest part with the wanted proportions, as (left, top, right, bottom)."""
    full_height, full_width = tf.shape(pixels)[0], tf.shape(pixels)[1]
    box_height = tf.minimum(full_height, full_width * height // width)
    box_width = tf.minimum(full_width, full_height * width // height)
    left, top = (full_width - box_width) // 2, (full_height - box_height) // 2
    return left, top, left + box_width, top + box_height


def _goes_down_first(old_height: tf.Tensor, old_width: tf.Tensor, height: Any, width: Any) -> tf.Tensor:
    """Pillow's releases differ in this, so the installed one is followed."""
    shrinks = height < old_height
    if _pillow_goes_down_first(40, 9):
        return shrinks & (old_height - height > 2 * (old_width - width))
    return shrinks & (old_height > 100 * old_width) & _pillow_goes_down_first(1000, 9)


@functools.cache
def _pillow_goes_down_first(height: int, width: int) -> bool:
    from PIL import Image  # The code that is being replaced uses it.

    image = Image.frombytes("L", (width, height), random.Random(0).randbytes(height * width))
    size = width - 2, height // 3
    return image.resize(size).tobytes() != image.resize((size[0], height)).resize(size).tobytes()


def _nearest(start: tf.Tensor, stop: tf.Tensor, count: Any, dtype: tf.DType) -> tf.Tensor:
    step = quotient(stop - start, tf.cast(count, tf.float64))
    if dtype == tf.uint16:
        return tf.cast(step * (tf.cast(tf.range(count), tf.float64) + 0.5) + start, tf.int32)
    # Pillow adds the step again and again, and that rounding decides which pixel a tie takes.
    return tf.cast(tf.cumsum(tf.concat([[start + step * 0.5], tf.fill([count - 1], step)], 0)), tf.int32)


def _filter_first_axis(pixels: tf.Tensor, start: tf.Tensor, stop: tf.Tensor, count: Any, method: str) -> tf.Tensor:
    shape = tf.shape(pixels)
    taps, weights = _weights(shape[0], start, stop, count, method)
    lines = tf.reshape(pixels, [shape[0], -1])
    if pixels.dtype == tf.uint8:
        fixed = tf.cast(weights * _ONE + 0.5 * tf.sign(weights), tf.int32)
        sums = tf.bitwise.right_shift(weighted_lines(tf.cast(lines, tf.int32), taps, fixed) + _ONE // 2, 22)
    else:
        sums = tf.floor(weighted_lines(tf.cast(lines, tf.float64), taps, weights) + 0.5)
    return tf.reshape(tf.saturate_cast(sums, pixels.dtype), [count, shape[1], shape[2]])


def weighted_lines(lines: tf.Tensor, taps: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """Row i of the result is the sum over k of `weights[i, k] * lines[taps[i, k]]`."""
    count, per_row = tf.shape(taps)[0], tf.shape(taps)[1]
    places = tf.stack([tf.range(count * per_row) // per_row, tf.reshape(taps, [-1])], 1)
    shape = tf.cast(tf.stack([count, tf.shape(lines)[0]]), tf.int64)
    return tf.raw_ops.SparseTensorDenseMatMul(
        a_indices=places, a_values=tf.reshape(weights, [-1]), a_shape=shape, b=lines
    )


def _weights(
    size: tf.Tensor, start: tf.Tensor, stop: tf.Tensor, count: Any, method: str
) -> tuple[tf.Tensor, tf.Tensor]:
    reach, shape = _FILTERS[method]
    step = quotient(stop - start, tf.cast(count, tf.float64))
    stretch = tf.maximum(step, 1.0)
    centres = start + (tf.cast(tf.range(count), tf.float64)[:, None] + 0.5) * step
    first = tf.maximum(tf.floor(centres - reach * stretch + 0.5), 0.0)
    end = tf.minimum(tf.floor(centres + reach * stretch + 0.5), tf.cast(size, tf.float64))
    taps = first + tf.range(tf.reduce_max(end - first), dtype=tf.float64)
    distance = (taps - centres + 0.5) * (1 / stretch)
    weights = tf.where((taps < end) & (distance > -reach) & (distance <= reach), shape(distance), tf.zeros_like(taps))
    weights = tf.math.divide_no_nan(weights, tf.reduce_sum(weights, 1, keepdims=True))
    return tf.minimum(tf.cast(taps, tf.int32), size - 1), weights


def premultiplied(filtered: Callable[[tf.Tensor], tf.Tensor], pixels: tf.Tensor) -> tf.Tensor:
    """Pillow filters an image that has alpha with its colours weighted by that."""
    if pixels.shape[2] in (1, 3):
        return filtered(pixels)
    alpha = tf.shape(pixels)[2] % 2 == 0
    result = filtered(tf.cond(alpha, lambda: _weighted_by_alpha(pixels), lambda: pixels))
    return tf.cond(alpha, lambda: _unweighted(result), lambda: result)


def _weighted_by_alpha(pixels: tf.Tensor) -> tf.Tensor:
    values = tf.cast(pixels, tf.int32)
    product = values[..., :-1] * values[..., -1:] + 128
    return tf.concat([tf.cast((product // 256 + product) // 256, tf.uint8), pixels[..., -1:]], 2)


def _unweighted(pixels: tf.Tensor) -> tf.Tensor:
    values = tf.cast(pixels, tf.int32)
    colour = 255 * values[..., :-1] // tf.where(values[..., -1:] == 0, 255, values[..., -1:])
    return tf.concat([tf.saturate_cast(colour, tf.uint8), pixels[..., -1:]], 2)
