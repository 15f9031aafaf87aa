"""Resizing by interpolation or by a filter: a few weighted rows, and then a few weighted columns."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Capabilities, Sample, note
from tfrewrite_rules._pixels import clamped, early, entries, floats, product, quotient, resize_scale, with_rank
from tfrewrite_rules._products import exact_einsum
from tfrewrite_rules._samples import integers, normal
from tfrewrite_rules._shapes import dims
from tfrewrite_rules._taps import Taps, resampled, resampled_back

_IMAGES = normal(2, 5, 6, 3)
_GRADS = normal(2, 7, 4, 3)
# TensorFlow reads bicubic weights from a table with this many steps between two pixels.
_BICUBIC_STEPS = 1024


def _resize(method: str, antialias: bool = False) -> Any:
    return lambda x: tf.image.resize(x, [7, 4], method, antialias=antialias)


@tfrewrite.rule("ResizeBilinear", samples=[Sample(_resize("bilinear"), integers(0, 255, 1, 5, 6, 3), targets="tflite")])
def bilinear_via_taps(
    images: tf.Tensor, size: tf.Tensor, *, align_corners: bool, half_pixel_centers: bool
) -> tf.Tensor:
    """Resizes other dtypes as float32, and float32 by blending two rows and two columns."""
    if images.dtype == tf.float32:
        return _resized(images, size, _bilinear_taps, align_corners, half_pixel_centers)
    return tf.raw_ops.ResizeBilinear(
        images=floats(images), size=size, align_corners=align_corners, half_pixel_centers=half_pixel_centers
    )


@tfrewrite.rule(
    "ResizeBicubic",
    samples=[
        Sample(_resize("bicubic"), _IMAGES, targets="xla"),
    ],
)
def bicubic_via_taps(images: tf.Tensor, size: tf.Tensor, *, align_corners: bool, half_pixel_centers: bool) -> tf.Tensor:
    """Blends four rows and four columns."""
    if images.dtype not in (tf.float32, tf.float64):
        images = tf.stop_gradient(images)  # The op has no gradient for these.
    return _resized(images, size, _bicubic_taps, align_corners, half_pixel_centers)


@tfrewrite.rule("ResizeArea", samples=[Sample(_resize("area"), _IMAGES, targets="tflite")])
def area_via_taps(images: tf.Tensor, size: tf.Tensor, *, align_corners: bool) -> tf.Tensor:
    """Weighs each row and column by how much of it a new pixel covers."""
    return _resized(images, size, _area_taps, align_corners)


@tfrewrite.rule(
    ["ResizeBilinearGrad", "ResizeBicubicGrad"],
    samples=[
        Sample(lambda dy, x: tf.raw_ops.ResizeBicubicGrad(grads=dy, original_image=x), _GRADS, _IMAGES, targets="xla")
    ],
)
def resize_gradient_via_taps(
    grads: tf.Tensor, original_image: tf.Tensor, *, align_corners: bool, half_pixel_centers: bool, node: Any
) -> tf.Tensor:
    """Hands each row's and column's gradient back to those that it was blended from."""
    taps_of = _bilinear_taps if node.type == "ResizeBilinearGrad" else _bicubic_taps
    grads, shape = with_rank(grads, 4), dims(with_rank(original_image, 4))
    for axis in (2, 1):
        taps = early(taps_of, shape[axis], dims(grads)[axis], align_corners, half_pixel_centers)
        grads = resampled_back(grads, taps, shape[axis], axis)
    return tf.stop_gradient(tf.cast(grads, original_image.dtype))


@tfrewrite.rule(
    "ScaleAndTranslate",
    samples=[
        Sample(_resize("lanczos3", antialias=True), _IMAGES, shapes=[[None, 5, 6, 3]], targets="tflite"),
    ],
)
def filter_via_taps(
    images: tf.Tensor,
    size: tf.Tensor,
    scale: tf.Tensor,
    translation: tf.Tensor,
    *,
    kernel_type: str,
    antialias: bool,
    target: Capabilities,
) -> tf.Tensor:
    """Sums the rows and columns under a Lanczos, Gaussian, cubic, triangle or box filter, with antialiasing."""
    images = floats(with_rank(images, 4))
    scale, translation = _fixed(scale), _fixed(translation)
    for axis, new, zoom, shift in zip((1, 2), entries(size, 2), entries(scale, 2), entries(translation, 2)):
        old = dims(images)[axis]
        dense = antialias and _is_dense(old, new, zoom, target)
        taps = early(_filter_taps, old, new, zoom, shift, kernel_type, antialias, dense)
        images = _times(taps.weights, images, axis, target) if dense else resampled(images, taps, axis)
    return images


def _zoom_gradient(dy: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    return tf.raw_ops.ScaleAndTranslateGrad(grads=dy, original_image=x, scale=[1.4, 0.7], translation=[0.0, 0.0])


@tfrewrite.rule("ScaleAndTranslateGrad", samples=[Sample(_zoom_gradient, _GRADS, _IMAGES, targets="xla")])
def filter_gradient_via_taps(
    grads: tf.Tensor,
    original_image: tf.Tensor,
    scale: tf.Tensor,
    translation: tf.Tensor,
    *,
    kernel_type: str,
    antialias: bool,
    target: Capabilities,
) -> tf.Tensor:
    """Hands each row's and column's gradient back to those under its filter."""
    grads, shape = with_rank(grads, 4), dims(with_rank(original_image, 4))
    for axis, zoom, shift in zip((1, 2), entries(scale, 2), entries(translation, 2)):
        old, new = shape[axis], dims(grads)[axis]
        dense = antialias and _is_dense(old, new, zoom, target)
        taps = early(_filter_taps, old, new, zoom, shift, kernel_type, antialias, dense)
        if dense:
            grads = _times(tf.transpose(taps.weights), grads, axis, target)
        else:
            grads = resampled_back(grads, taps, old, axis)
    return grads


def _resized(images: tf.Tensor, size: tf.Tensor, taps_of: Callable[..., Taps], *options: bool) -> tf.Tensor:
    images = floats(with_rank(images, 4))
    for axis, new in zip((1, 2), entries(size, 2)):
        images = resampled(images, early(taps_of, dims(images)[axis], new, *options), axis)
    return images


def _fixed(x: tf.Tensor) -> tf.Tensor:
    """The op gives no gradient for its scale and translation."""
    return tf.stop_gradient(x) if tf.get_static_value(x) is None else x


def _is_dense(old: Any, new: Any, scale: Any, target: Capabilities) -> bool:
    """An antialiasing filter's width follows the scale, and XLA can't let a size depend on the data."""
    return target.uses_xla and tf.is_tensor(scale) and not (tf.is_tensor(old) or tf.is_tensor(new))


def _times(matrix: tf.Tensor, images: tf.Tensor, axis: int, target: Capabilities) -> tf.Tensor:
    note("with a scale computed at run time, one NaN or infinite pixel makes the whole resized image NaN")
    return exact_einsum("ij,bjwc->biwc" if axis == 1 else "ij,bhjc->bhic", matrix, images, target)


def _column(count: Any) -> tf.Tensor:
    return floats(tf.range(count))[:, None]


def _taps(sources: tf.Tensor, weights: tf.Tensor, old: Any) -> Taps:
    return Taps(tf.cast(clamped(sources, 0.0, floats(old) - 1), tf.int32), weights)


def _normalized(weights: tf.Tensor) -> tf.Tensor:
    total = tf.reduce_sum(weights, 1, keepdims=True)
    return weights / tf.where(tf.abs(total) > 1e-35, total, 1.0)


def _centres(old: Any, new: Any, align_corners: bool, half_pixel_centers: bool) -> tf.Tensor:
    half = 0.5 if half_pixel_centers else 0.0
    return product(_column(new) + half, resize_scale(old, new, align_corners)) - half


def _bilinear_taps(old: Any, new: Any, align_corners: bool, half_pixel_centers: bool) -> Taps:
    centres = _centres(old, new, align_corners, half_pixel_centers)
    below = tf.floor(centres)
    part = centres - below
    return _taps(tf.concat([below, tf.math.ceil(centres)], 1), tf.concat([1 - part, part], 1), old)


def _bicubic_taps(old: Any, new: Any, align_corners: bool, half_pixel_centers: bool) -> Taps:
    centres = _centres(old, new, align_corners, half_pixel_centers)
    below, offsets = tf.floor(centres), tf.constant([-1.0, 0.0, 1.0, 2.0])
    distances = tf.abs(offsets - tf.round((centres - below) * _BICUBIC_STEPS) / _BICUBIC_STEPS)
    sources = below + offsets
    if not half_pixel_centers:
        return _taps(sources, _keys(distances, -0.75), old)
    inside = floats((sources >= 0) & (sources < floats(old)))
    return _taps(sources, _normalized(_keys(distances) * inside), old)


def _area_taps(old: Any, new: Any, align_corners: bool) -> Taps:
    scale = resize_scale(old, new, align_corners)
    start, end = product(_column(new), scale), product(_column(new) + 1, scale)
    first, last = tf.floor(start), tf.math.ceil(end) - 1
    sources = first + floats(tf.range(tf.cast(tf.reduce_max(last - first), tf.int32) + 1))
    covered = tf.maximum(tf.minimum(sources + 1, end) - tf.maximum(sources, start), 0.0)
    covered = tf.where((sources < start) & (sources + 1 > end), scale, covered)
    return _taps(tf.minimum(sources, last), covered / scale, old)


def _filter_taps(
    old: Any, new: Any, scale: Any, translation: Any, kernel_type: str, antialias: bool, dense: bool
) -> Taps:
    if kernel_type.lower() not in _FILTERS:
        raise tfrewrite.Decline(f"it doesn't know the filter {kernel_type!r}")
    radius, weigh = _FILTERS[kernel_type.lower()]
    step, length = 1 / floats(scale), floats(old)
    centres = product(_column(new) + 0.5, step) - product(step, translation)
    width = tf.maximum(step, 1.0) if antialias else 1.0
    reach = product(radius, width)
    first = clamped(tf.math.ceil(centres - reach - 0.5), 0.0, length - 1)
    last = clamped(tf.floor(centres + reach - 0.5), 0.0, length - 1)
    if dense:
        sources = floats(tf.range(old))[None]
    elif antialias:
        sources = first + floats(tf.range(tf.cast(tf.minimum(2 * tf.math.ceil(reach) + 1, length), tf.int32)))
    else:
        sources = first + np.arange(2 * math.ceil(radius) + 1, dtype="float32")
    used = floats((sources >= first) & (sources <= last)) * floats((centres >= 0) & (centres <= length))
    return _taps(sources, _normalized(used * weigh(tf.abs((sources + 0.5 - centres) * (1 / width)))), old)


def _lanczos(radius: float, x: tf.Tensor) -> tf.Tensor:
    angle = math.pi * tf.maximum(x, 1e-3)
    value = radius * tf.sin(angle) * tf.sin(quotient(angle, radius)) / (angle * angle)
    return tf.where(x <= 1e-3, 1.0, value * floats(x <= radius))


def _cubic(x: tf.Tensor, near: list[float], far: list[float]) -> tf.Tensor:
    x = tf.minimum(x, 2.0)
    return tf.where(x < 1, tf.math.polyval(near, x), tf.math.polyval(far, x) * floats(x < 2))


def _keys(x: tf.Tensor, a: float = -0.5) -> tf.Tensor:
    return _cubic(x, [a + 2, -(a + 3), 0.0, 1.0], [a, -5 * a, 8 * a, -4 * a])


#: The radius of each filter, and its weight at a distance.
_FILTERS: dict[str, tuple[float, Callable[[tf.Tensor], tf.Tensor]]] = {
    **{f"lanczos{n}": (float(n), functools.partial(_lanczos, float(n))) for n in (1, 3, 5)},
    "gaussian": (1.5, lambda x: tf.exp(-2 * x * x) * floats(x < 1.5)),
    "box": (1.0, lambda x: (floats(x < 0.5) + floats(x <= 0.5)) / 2),
    "triangle": (1.0, lambda x: tf.maximum(1 - x, 0.0)),
    "keyscubic": (2.0, _keys),
    "mitchellcubic": (2.0, lambda x: _cubic(x, [7 / 6, -2.0, 0.0, 8 / 9], [-7 / 18, 2.0, -10 / 3, 16 / 9])),
}
