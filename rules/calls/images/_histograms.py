"""OpenCV's histogram equalisation, whole and by tiles, on one plane of bytes."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from tfrewrite_rules._shapes import dims
from tfrewrite_rules.calls.images import _borders


def histogram(index: tf.Tensor, bins: Any = 256) -> tf.Tensor:
    counts = tf.raw_ops.Bincount(arr=tf.cast(index, tf.int32), size=bins, weights=tf.zeros([0], tf.int32))
    return _borders.shaped(counts, [bins])


def equalized(plane: tf.Tensor) -> tf.Tensor:
    counts, levels = histogram(plane), tf.cast(plane, tf.int32)
    darkest = counts[tf.argmax(counts > 0)]
    others = tf.cast(tf.size(plane) - darkest, tf.float32)
    table = tf.cast(tf.cumsum(counts) - darkest, tf.float32) * (255 / tf.maximum(others, 1))
    return tf.gather(_borders.rounded(tf.where(others > 0, table, tf.range(256.0)), tf.uint8), levels)


def clahe(plane: tf.Tensor, limit: tf.Tensor, across: int, down: int) -> tf.Tensor:
    """`limit` is float64. `across` and `down` count the tiles."""
    height, width = dims(plane)
    # If either side doesn't divide, OpenCV extends both.
    uneven = tf.cast(tf.not_equal(height % down + width % across, 0), tf.int32)
    tall, wide = height // down + uneven, width // across + uneven
    more = (0, tall * down - height), (0, wide * across - width)
    extended = _borders.padded(plane[..., None], *more, _borders.REFLECT_101, None)[..., 0]
    tile = (tf.range(tall * down) // tall * across)[:, None] + tf.range(wide * across) // wide
    counts = tf.reshape(histogram(tile * 256 + tf.cast(extended, tf.int32), down * across * 256), [-1, 256])
    area = tall * wide
    top = tf.where(limit > 0, tf.maximum(tf.cast(limit * tf.cast(area, tf.float64) / 256, tf.int32), 1), area)
    excess = tf.reduce_sum(tf.maximum(counts - top, 0), 1, keepdims=True)
    # What doesn't divide among all bins goes to evenly spaced ones.
    left, bins = excess % 256, tf.range(256)
    step = 256 // tf.maximum(left, 1)
    counts = tf.minimum(counts, top) + excess // 256 + tf.cast((bins % step == 0) & (bins // step < left), tf.int32)
    tables = tf.math.rint(tf.cast(tf.cumsum(counts, 1), tf.float32) * (255 / tf.cast(area, tf.float32)))
    tables, levels = tf.reshape(tf.minimum(tables, 255), [-1]), tf.cast(plane, tf.int32)
    (upper, lower, y), (before, after, x) = _neighbours(height, tall, down), _neighbours(width, wide, across)

    def blended(row: tf.Tensor) -> tf.Tensor:
        start = levels + row[:, None] * (across * 256)
        return tf.gather(tables, start + before * 256) * (1 - x) + tf.gather(tables, start + after * 256) * x

    return _borders.rounded(blended(upper) * (1 - y)[:, None] + blended(lower) * y[:, None], tf.uint8)


def _neighbours(size: Any, side: tf.Tensor, tiles: int) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """For each pixel, the tiles whose centres it lies between, and how far along."""
    position = tf.cast(tf.range(size), tf.float32) * (1 / tf.cast(side, tf.float32)) - 0.5
    first = tf.cast(tf.floor(position), tf.int32)
    return tf.maximum(first, 0), tf.minimum(first + 1, tiles - 1), position - tf.floor(position)
