"""Pillow's `Image.rotate`, with its own coordinates and rounding. Images are uint8, [height, width, channels]."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.extend.arrays import asarray
from tfrewrite_rules._shapes import dims
from tfrewrite_rules.calls.images import _borders, _warps
from tfrewrite_rules.calls.images._opencv_resize import NEAREST
from tfrewrite_rules.pipelines import _resample

_ONE = 1 << 16  # The fixed point in which Pillow finds the nearest pixel.


def rotate(
    pixels: tf.Tensor, angle: Any, method: str, expand: bool, center: Any, translate: Any, fill: tf.Tensor
) -> tf.Tensor:
    height, width, count = dims(pixels)
    size, degrees = asarray([width, height], np.float64), asarray(angle, np.float64) % 360
    cos, sin = (tf.math.rint(f(degrees * (-math.pi / 180)) * 1e15) / 1e15 for f in (tf.cos, tf.sin))
    turn = tf.stack([[cos, sin], [-sin, cos]])
    turned = lambda points: tf.reduce_sum(turn * points[..., None, :], -1)
    middle = size / 2 if center is None else asarray(center, np.float64)
    offset = turned(-middle - asarray(translate or (0, 0), np.float64)) + middle
    if expand:
        corners = turned(size * [[0, 0], [1, 0], [1, 1], [0, 1]]) + offset
        grown = tf.math.ceil(tf.reduce_max(corners, 0)) - tf.floor(tf.reduce_min(corners, 0))
        if center is None and translate is None:  # At a right angle, Pillow transposes.
            grown = tf.where(degrees % 180 == 90, size[::-1], grown)
        offset += turned((size - grown) / 2)
        width, height = tf.unstack(tf.cast(grown, tf.int32))
    # From an output pixel's index to the place of its centre in the input.
    matrix = tf.concat([turn, (offset + tf.reduce_sum(turn, 1) / 2)[:, None]], 1)
    if method == "nearest":
        x, y = (tf.floor(_warps.plane(tf.floor(matrix[i] * _ONE + 0.5), height, width) / _ONE) for i in range(2))
        result = _warps.picked(pixels, x, y, _warps.Sampling(NEAREST, _borders.CONSTANT, fill))
    else:
        x, y = (_warps.plane(matrix[i], height, width) for i in range(2))
        inside = ((x >= 0) & (x < size[0]) & (y >= 0) & (y < size[1]))[..., None]
        filtered = lambda values: tf.where(inside, _filtered(values, x - 0.5, y - 0.5, method, fill), fill)
        result = _resample.premultiplied(filtered, pixels)
    return _borders.shaped(result, [height, width, count])


def _filtered(pixels: tf.Tensor, x: tf.Tensor, y: tf.Tensor, method: str, fill: tf.Tensor) -> tf.Tensor:
    cubic = lambda d: tf.where(d <= 1, (d - 2) * d * d + 1, -(((d - 5) * d + 8) * d - 4))
    reach, weigh = (2, cubic) if method == "bicubic" else (1, lambda d: 1 - d)
    values = _warps.interpolated(pixels, x, y, _warps.Sampling(NEAREST, _borders.REPLICATE, fill), reach, weigh)
    return tf.saturate_cast(values, tf.uint8)
