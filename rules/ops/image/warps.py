"""Projective warps, which Keras's random rotation, zoom, shear and translation layers use."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Sample
from tfrewrite_rules._pixels import clamped, entries, floats, product, quotient, rounded, settled, with_rank
from tfrewrite_rules._samples import normal
from tfrewrite_rules._shapes import dims, unstacked

_IMAGES = normal(2, 5, 6, 3)
_TRANSFORMS = np.array([[0.9, -0.4, 1.3, 0.4, 0.9, -2.2, 0.01, 0.02], [1.3, 0, -1.7, 0.1, 0.6, 0.4, 0, 0]], "float32")


def _warp(interpolation: str, fill_mode: str) -> Any:
    return lambda x, t: tf.raw_ops.ImageProjectiveTransformV3(
        images=x, transforms=t, output_shape=[6, 5], fill_value=0.5, interpolation=interpolation, fill_mode=fill_mode
    )


@tfrewrite.rule(
    ["ImageProjectiveTransformV2", "ImageProjectiveTransformV3"],
    samples=[
        Sample(_warp("NEAREST", "REFLECT"), _IMAGES, _TRANSFORMS, targets="tflite"),
    ],
)
def warp_via_gather(
    images: tf.Tensor,
    transforms: tf.Tensor,
    output_shape: tf.Tensor,
    fill_value: Any = 0.0,
    *,
    interpolation: str,
    fill_mode: str,
) -> tf.Tensor:
    """Gathers the pixels that each new one falls between, in any fill mode."""
    images, transforms = with_rank(images, 4), with_rank(transforms, 2)
    size, options = entries(output_shape, 2), (interpolation, fill_mode)
    if not images.dtype.is_floating:
        return _warped(images, transforms, size, fill_value, *options)

    # TensorFlow's gradient is the inverse warp, which is not the derivative. A model must train as it did.
    @tf.custom_gradient
    def warp(x: tf.Tensor, t: tf.Tensor, fill: tf.Tensor) -> tuple[tf.Tensor, Callable[..., Any]]:
        def gradient(dy: tf.Tensor) -> tuple[tf.Tensor, None, None]:
            return _warped(tf.convert_to_tensor(dy), _inverted(t), dims(x)[1:3], 0.0, *options), None, None

        return _warped(x, t, size, fill, *options), gradient

    return warp(images, transforms, floats(fill_value))


def _warped(
    images: tf.Tensor, transforms: tf.Tensor, size: list[Any], fill: Any, interpolation: str, fill_mode: str
) -> tf.Tensor:
    dtype, (batch, height, width, channels) = images.dtype, dims(images)
    y, x = _coordinates(transforms, size, floats(height), floats(width), fill_mode)
    if interpolation != "NEAREST" or dtype.size < 4:
        images = floats(images)
    # Everything outside the image reads a frame of the fill value, one pixel wide.
    fill = tf.cast(tf.cast(fill, dtype), images.dtype)
    framed = tf.pad(images, [[0, 0], [1, 1], [1, 1], [0, 0]], constant_values=fill)
    pixels = tf.reshape(framed, [-1, channels])

    def row(y: tf.Tensor) -> tf.Tensor:
        return (tf.range(batch)[:, None, None] * (height + 2) + _framed(y, height)) * (width + 2)

    if interpolation == "NEAREST":
        return tf.cast(tf.gather(pixels, row(rounded(y)) + _framed(rounded(x), width)), dtype)

    # Integers are truncated, so for them the last bit of each blend counts too.
    times = tf.multiply if dtype.is_floating else product

    def blend(at: tf.Tensor, before: tf.Tensor, after: tf.Tensor) -> tf.Tensor:
        at = tf.expand_dims(at, 3)
        below = tf.floor(at)
        return times(below + 1 - at, before) + times(at - below, after)

    rows = [row(tf.floor(y) + step) for step in (0, 1)]
    columns = [_framed(tf.floor(x) + step, width) for step in (0, 1)]
    return tf.cast(blend(y, *(blend(x, *(tf.gather(pixels, r + c) for c in columns)) for r in rows)), dtype)


def _framed(coordinate: tf.Tensor, length: Any) -> tf.Tensor:
    return tf.cast(clamped(coordinate + 1, 0.0, floats(length + 1)), tf.int32)


def _coordinates(
    transforms: tf.Tensor, size: list[Any], height: tf.Tensor, width: tf.Tensor, fill_mode: str
) -> tuple[tf.Tensor, tf.Tensor]:
    """Where in the old image each new pixel lies."""
    rows, columns = floats(tf.range(size[0]))[:, None], floats(tf.range(size[1]))
    t = tf.split(tf.expand_dims(transforms, 2), 8, axis=1)
    x, y, depth = (settled(product(a, columns) + product(b, rows)) + c for a, b, c in (t[:3], t[3:6], (*t[6:], 1.0)))
    at_infinity = tf.equal(depth, 0)
    depth += floats(at_infinity)
    y, x = (_folded(quotient(c, depth), length, fill_mode) for c, length in ((y, height), (x, width)))
    return tf.where(at_infinity, -2.0, y), x


def _folded(at: tf.Tensor, length: tf.Tensor, fill_mode: str) -> tf.Tensor:
    if fill_mode == "CONSTANT":
        return at
    distance, before = tf.abs(at), floats(at < 0)
    if fill_mode == "REFLECT":
        phase = distance - 2 * length * tf.floor(quotient(distance, 2 * length))
        at = tf.minimum(phase - before, 2 * length - phase - (1 - before))
    elif fill_mode == "WRAP":
        turns = tf.floor(quotient(distance, tf.maximum(length - 1, 1.0)))
        at += length * (before * (turns + 1) - floats(at > length - 1) * turns)
    return clamped(at, 0.0, length - 1)


def _inverted(transforms: tf.Tensor) -> tf.Tensor:
    """By pivoted elimination, with each step rounded as `tf.linalg.inv` rounds it on the CPU."""
    matrices = tf.reshape(tf.pad(transforms, [[0, 0], [0, 1]], constant_values=1.0), [-1, 3, 3])
    rows = unstacked(tf.concat([matrices, tf.zeros_like(matrices) + tf.eye(3)], 2), 3, 1)
    for k in range(2):
        for j in range(k + 1, 3):
            swap = tf.abs(rows[j][:, k, None]) > tf.abs(rows[k][:, k, None])
            rows[k], rows[j] = tf.where(swap, rows[j], rows[k]), tf.where(swap, rows[k], rows[j])
        for j in range(k + 1, 3):
            rows[j] -= product(rows[j][:, k, None] / rows[k][:, k, None], rows[k])
    solved = [row[:, 3:] for row in rows]
    for k in (2, 1, 0):
        for j in range(k + 1, 3):
            solved[k] -= product(rows[k][:, j, None], solved[j])
        solved[k] = product(solved[k], 1 / rows[k][:, k, None])
    flat = tf.concat(solved, 1)
    return quotient(flat[:, :8], flat[:, 8:])
