"""`cv2.resize`, with OpenCV's own coordinates and fixed point."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tfrewrite.extend.arrays import inexact
from tfrewrite_rules._shapes import dims

NEAREST, LINEAR, CUBIC, AREA, LANCZOS4 = METHODS = range(5)
_ONE = 2048  # The fixed point of the weights for 8-bit images.
_CUBIC_SLOPE = -0.75

#: For each output position, the input positions that it reads and their weights.
Taps = tuple[tf.Tensor, tf.Tensor]


@dataclass(frozen=True)
class Axis:
    old: Any
    new: Any
    #: float64, output pixels for each input pixel.
    factor: tf.Tensor

    @property
    def step(self) -> tf.Tensor:
        return 1 / self.factor

    @property
    def positions(self) -> tf.Tensor:
        return tf.cast(tf.range(self.new), tf.float64)

    def inside(self, index: tf.Tensor) -> tf.Tensor:
        return tf.clip_by_value(tf.cast(index, tf.int32), 0, self.old - 1)


def resize(pixels: tf.Tensor, rows: Axis, columns: Axis, method: int) -> tf.Tensor:
    """`pixels` is [height, width, channels]."""
    if method == NEAREST:
        picked = tf.gather(pixels, rows.inside(tf.floor(rows.positions * rows.step)))
        return tf.gather(picked, columns.inside(tf.floor(columns.positions * columns.step)), axis=1)
    if method == LINEAR:
        return _linear(pixels, _centred(rows), _centred(columns), rows, columns)
    if pixels.dtype.is_integer:
        inexact(1, "cv2.resize with INTER_AREA, INTER_CUBIC or INTER_LANCZOS4")
    if method != AREA:
        return _filtered(pixels, *(_windowed(axis, method) for axis in (rows, columns)))
    shrunk = lambda: _filtered(
        pixels, _covered(rows), _covered(columns), half_up=(rows.step == 2) & (columns.step == 2)
    )
    grown = lambda: _linear(pixels, _straddled(rows), _straddled(columns), rows, columns)
    return tf.cond((rows.step >= 1) & (columns.step >= 1), shrunk, grown)


def _centred(axis: Axis) -> tuple[tf.Tensor, tf.Tensor]:
    """The input pixel before each output pixel's centre, and how far beyond it that lies."""
    centres = tf.cast((axis.positions + 0.5) * axis.step - 0.5, tf.float32)
    return tf.floor(centres), centres - tf.floor(centres)


def _straddled(axis: Axis) -> tuple[tf.Tensor, tf.Tensor]:
    first = tf.floor(axis.positions * axis.step)
    beyond = tf.cast(axis.positions + 1 - (first + 1) * axis.factor, tf.float32)
    return tf.cast(first, tf.float32), tf.where(beyond <= 0, 0.0, beyond - tf.floor(beyond))


def _two_taps(axis: Axis, first: tf.Tensor, beyond: tf.Tensor) -> Taps:
    return axis.inside(first[:, None] + [0.0, 1.0]), tf.stack([1 - beyond, beyond], 1)


def _linear(pixels: tf.Tensor, down: Any, across: Any, rows: Axis, columns: Axis) -> tf.Tensor:
    at_edge = (across[0] < 0) | (across[0] >= tf.cast(columns.old - 1, tf.float32))
    row_taps, row_weights = _two_taps(rows, down[0], down[1])
    column_taps, column_weights = _two_taps(columns, across[0], tf.where(at_edge, 0.0, across[1]))
    if pixels.dtype != tf.uint8:
        if pixels.dtype.is_integer:
            inexact(1, "cv2.resize of 16-bit images")
        return _filtered(pixels, (row_taps, row_weights), (column_taps, column_weights))
    row_weights, column_weights = (tf.cast(tf.round(w * _ONE), tf.int32) for w in (row_weights, column_weights))

    # Gathering along the first axis copies whole lines, which is much the faster. So the image is turned for that.
    (_, width, count), height = dims(pixels), rows.new
    lines = tf.reshape(tf.gather(pixels, tf.reshape(tf.transpose(row_taps), [-1])), [2 * height, width * count])
    lines = tf.reshape(tf.transpose(lines), [width, count * 2 * height])
    left, right = (tf.cast(tf.gather(lines, column_taps[:, j]), tf.int32) * column_weights[:, j, None] for j in (0, 1))
    pairs = tf.reshape(_shifted(left + right, 4), [columns.new * count, 2 * height])
    terms = _shifted(pairs * tf.reshape(tf.transpose(row_weights), [-1]), 16)
    result = tf.cast(_shifted(terms[:, :height] + terms[:, height:] + 2, 2), tf.uint8)
    return tf.reshape(tf.transpose(result), [height, columns.new, count])


def _shifted(x: tf.Tensor, bits: int) -> tf.Tensor:
    return tf.bitwise.right_shift(x, bits)


def _windowed(axis: Axis, method: int) -> Taps:
    first, beyond = _centred(axis)
    reach = 2 if method == CUBIC else 4
    offsets = tf.range(1.0 - reach, 1.0 + reach)
    return axis.inside(first[:, None] + offsets), window(tf.abs(offsets - beyond[:, None]), method)


def window(x: tf.Tensor, method: int) -> tf.Tensor:
    """The cubic or Lanczos weights of the pixels at these distances, along the last axis."""
    if method == CUBIC:
        a = _CUBIC_SLOPE
        weights = tf.where(x <= 1, ((a + 2) * x - (a + 3)) * x * x + 1, a * (((x - 5) * x + 8) * x - 4))
    else:
        angle = math.pi * tf.maximum(x, 1e-6)
        weights = tf.sin(angle) * tf.sin(angle / 4) / angle**2
    return weights / tf.reduce_sum(weights, -1, keepdims=True)


def _covered(axis: Axis) -> Taps:
    """Each input pixel counts by how much of it the output pixel covers."""
    start = axis.positions[:, None] * axis.step
    end = tf.minimum(start + axis.step, tf.cast(axis.old, tf.float64))
    taps = tf.floor(start) + tf.range(tf.math.ceil(axis.step) + 1, dtype=tf.float64)
    overlap = tf.minimum(taps + 1, end) - tf.maximum(taps, start)
    return axis.inside(taps), tf.where(overlap > 1e-3, overlap, tf.zeros_like(overlap)) / (end - start)


def _filtered(pixels: tf.Tensor, down: Taps, across: Taps, half_up: Any = False) -> tf.Tensor:
    dtype = tf.float64 if pixels.dtype == tf.float64 else tf.float32
    values = tf.cast(pixels, dtype)
    for taps, weights in (down, across):
        length, *rest = dims(values)
        lines = tf.gather(tf.reshape(values, [length, -1]), taps) * tf.cast(weights, dtype)[..., None]
        values = tf.transpose(tf.reshape(tf.reduce_sum(lines, 1), [dims(taps)[0], *rest]), [1, 0, 2])
    if pixels.dtype.is_floating:
        return values
    return tf.saturate_cast(tf.where(half_up, tf.floor(values + 0.5), tf.round(values)), pixels.dtype)
