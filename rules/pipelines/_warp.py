"""The generator's affine transform, which is `scipy.ndimage.affine_transform` on each channel."""

from __future__ import annotations

import math

import numpy as np
import tensorflow as tf

from tfrewrite import Decline
from tfrewrite_rules._shapes import dims
from tfrewrite_rules.pipelines._parameters import Parameters

_FILL_MODES = ("constant", "nearest", "reflect", "wrap")
# SciPy continues the edge this far before it fits a spline for the mode "nearest".
_SPLINE_MARGIN = 12


def warp(image: tf.Tensor, drawn: Parameters, fill_mode: str, cval: float, order: int, *, precise: bool) -> tf.Tensor:
    """Also flips. `image` is [height, width, channels]. Unless `precise`, it may be interpolated in float32."""
    if fill_mode not in _FILL_MODES:
        raise Decline(f"fill_mode={fill_mode!r} is not one of {', '.join(_FILL_MODES)}")
    if order not in range(6):
        raise Decline(f"interpolation_order={order!r} is not one of 0 to 5")
    height, width = image.shape[:2]
    rows, columns = _coordinates(drawn, height, width)
    if fill_mode == "wrap":
        rows, columns = _wrapped(rows, height), _wrapped(columns, width)
    elif fill_mode == "reflect":
        rows, columns = _folded(rows, height, fill_mode), _folded(columns, width, fill_mode)
    inside = (rows >= 0) & (rows <= height - 1) & (columns >= 0) & (columns <= width - 1)
    if order == 1 and image.dtype == tf.float32 and not precise and min(height, width) > 1:
        return bilinear(image, rows, columns, inside if fill_mode == "constant" else None, cval)
    warped = _like(image, _interpolated(image, rows, columns, fill_mode, order))
    if fill_mode == "constant":
        warped = tf.where(inside[..., None], warped, _like(image, tf.constant(cval, tf.float64)))
    return warped


def _matrix(drawn: Parameters, height: int, width: int) -> list[tf.Tensor]:
    """Two rows of three, from an output (column, row) to the input's.

    The generator swaps the axes last. So `tx`, drawn for the height, moves columns, and the centre of an image
    that is not square lands at (height / 2, width / 2).
    """
    zero, one = tf.constant(0, tf.float64), tf.constant(1, tf.float64)
    theta, shear = (drawn.get(name, zero) * (math.pi / 180) for name in ("theta", "shear"))
    tx, ty, zx, zy = drawn.get("tx", zero), drawn.get("ty", zero), drawn.get("zx", one), drawn.get("zy", one)
    cos, sin, cos_shear, sin_shear = tf.cos(theta), tf.sin(theta), tf.cos(shear), tf.sin(shear)
    a, b = cos * zx, (-cos * sin_shear - sin * cos_shear) * zy
    c, d = sin * zx, (cos * cos_shear - sin * sin_shear) * zy
    x, y = height / 2 - 0.5, width / 2 - 0.5
    return [a, b, (cos * tx - sin * ty + x) - (a * x + b * y), c, d, (sin * tx + cos * ty + y) - (c * x + d * y)]


def _coordinates(drawn: Parameters, height: int, width: int) -> tuple[tf.Tensor, tf.Tensor]:
    """For each output pixel, the row and the column that it comes from."""

    def axis(size: int, flip: str) -> tf.Tensor:
        steps = np.arange(size, dtype=np.float64)
        return tf.where(drawn.get(flip, False), steps[::-1], steps)

    a, b, x, c, d, y = _matrix(drawn, height, width)
    row, column = axis(height, "flip_vertical")[:, None], axis(width, "flip_horizontal")
    return (y + d * row) + c * column, (x + b * row) + a * column


def bilinear(
    image: tf.Tensor, rows: tf.Tensor, columns: tf.Tensor, inside: tf.Tensor | None = None, cval: float = 0
) -> tf.Tensor:
    """The image at these places, as float32. It crops one box of no size for each pixel.

    That is twice as fast as `ImageProjectiveTransformV3`, which works out the coordinates again for each channel,
    and whose "constant" and "wrap" are not SciPy's.
    """
    y, x = (
        tf.clip_by_value(tf.cast(position * (1 / tf.cast(tf.maximum(size - 1, 1), position.dtype)), tf.float32), 0, 1)
        for position, size in zip((rows, columns), dims(image))
    )
    if inside is not None:
        y = tf.where(inside, y, -1.0)
    # This is tf.stack([y, x, y, x], -1), which would copy the numbers one at a time.
    corner = tf.bitcast(tf.complex(y, x), tf.float64)
    boxes = tf.reshape(tf.bitcast(tf.complex(corner, corner), tf.float32), [-1, 4])
    same_image = tf.zeros(dims(boxes)[:1], tf.int32)
    pixels = tf.image.crop_and_resize(image[None], boxes, same_image, [1, 1], extrapolation_value=float(cval))
    return tf.reshape(pixels, [*dims(rows), dims(image)[2]])


def _interpolated(image: tf.Tensor, rows: tf.Tensor, columns: tf.Tensor, mode: str, order: int) -> tf.Tensor:
    """In float64, as one product with a sparse matrix."""
    height, width, channels = image.shape
    values = tf.cast(image, tf.float64)
    if order > 1:
        values = tf.einsum("ih,hwc,jw->ijc", _spline_fit(height, mode, order), values, _spline_fit(width, mode, order))
    margin = (values.shape[0] - height) // 2
    row_taps = _taps(rows + margin if margin else rows, values.shape[0], mode, order)
    column_taps = _taps(columns + margin if margin else columns, values.shape[1], mode, order)
    # Each place in the matrix is two int32 numbers, the output pixel and the input pixel, built as one int64.
    outputs = np.arange(height * width, dtype=np.int64).reshape(height, width)
    starts = [(tf.cast(index, tf.int64) * (values.shape[1] << 32) + outputs, weight) for index, weight in row_taps]
    steps = [(tf.cast(index, tf.int64) * (1 << 32), weight) for index, weight in column_taps]
    product = tf.raw_ops.SparseTensorDenseMatMul(
        a_indices=tf.bitcast(tf.reshape([start + step for start, _ in starts for step, _ in steps], [-1]), tf.int32),
        a_values=tf.reshape([a * b for _, a in starts for _, b in steps], [-1]),
        a_shape=[height * width, values.shape[0] * values.shape[1]],
        b=tf.reshape(values, [-1, channels]),
    )
    return tf.reshape(product, image.shape)


def _taps(position: tf.Tensor, size: int, mode: str, order: int) -> list[tuple[tf.Tensor, tf.Tensor]]:
    """The indices along one axis that a B-spline of this order reads, each with its weight."""
    if size == 1:
        return [(tf.zeros_like(position, tf.int32), tf.ones_like(position))]
    first = tf.floor(position if order % 2 else position + 0.5) - order // 2
    offset, start = position - first, tf.cast(first, tf.int32)
    if order == 1:
        weights = [1 - offset, offset]
    else:
        weights = [_b_spline(offset - tap, order) for tap in range(order + 1)]
    return [(_inside(start + tap, size, mode, order), weight) for tap, weight in enumerate(weights)]


def _inside(index: tf.Tensor, size: int, mode: str, order: int) -> tf.Tensor:
    return tf.clip_by_value(index, 0, size - 1) if mode == "nearest" or order <= 1 else _folded(index, size, mode)


def _wrapped(position: tf.Tensor, size: int) -> tf.Tensor:
    """SciPy's period is one less than the size: the first pixel and the last overlap."""
    period = max(size - 1, 1)
    turns = tf.where(position < 0, tf.floor(-position / period) + 1, -tf.floor(position / period))
    return tf.where((position < 0) | (position > period), position + turns * period, position)


def _folded(position: tf.Tensor, size: int, mode: str) -> tf.Tensor:
    """Mirrored about the image's edge for "reflect", and otherwise about the centre of its last pixel."""
    edge = int(mode == "reflect")
    period = 2 * (size - 1 + edge)
    position -= position // period * period
    return tf.minimum(position, period - edge - position)


def _b_spline(x: tf.Tensor, order: int) -> tf.Tensor:
    if order == 0:
        return tf.ones_like(x)
    pieces = [
        (-1) ** k * math.comb(order + 1, k) * tf.nn.relu((order + 1) / 2 - k - tf.abs(x)) ** order
        for k in range(order // 2 + 1)
    ]
    return tf.add_n(pieces) / math.factorial(order)


def _spline_fit(size: int, mode: str, order: int) -> np.ndarray:
    """The matrix that turns a line of pixels into spline coefficients."""
    from scipy import ndimage  # The generator itself can't warp without it.

    margin = _SPLINE_MARGIN if mode == "nearest" else 0
    return ndimage.spline_filter1d(np.pad(np.eye(size), [(margin, margin), (0, 0)], "edge"), order, 0, mode=mode)


def _like(image: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    if image.dtype.is_integer:
        return tf.saturate_cast(tf.sign(values) * tf.floor(tf.abs(values) + 0.5), image.dtype)
    return tf.cast(values, image.dtype)
