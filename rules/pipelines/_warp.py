"""The generator's affine transform, which is `scipy.ndimage.affine_transform` on each channel."""

from __future__ import annotations

import math

import numpy as np
import tensorflow as tf

from tfrewrite import Decline
from tfrewrite_rules.pipelines._parameters import Parameters

_FILL_MODES = ("constant", "nearest", "reflect", "wrap")
# SciPy continues the edge this far before it fits a spline for the mode "nearest".
_SPLINE_MARGIN = 12


def warp(image: tf.Tensor, drawn: Parameters, fill_mode: str, cval: float, order: int, *, precise: bool) -> tf.Tensor:
    """`image` is [height, width, channels]. Unless `precise`, coordinates may be computed in float32."""
    if fill_mode not in _FILL_MODES:
        raise Decline(f"fill_mode={fill_mode!r} is not one of {', '.join(_FILL_MODES)}")
    if order not in range(6):
        raise Decline(f"interpolation_order={order!r} is not one of 0 to 5")
    height, width = image.shape[:2]
    matrix = _matrix(drawn, height, width)
    if precise or order != 1 or fill_mode == "wrap" or image.dtype != tf.float32:
        warped = _like(image, _interpolated(image, *_coordinates(matrix, height, width), fill_mode, order))
    else:
        # The op's own "constant" blends the edge into the fill, and its "wrap" has another period than SciPy's.
        (warped,) = tf.unstack(
            tf.raw_ops.ImageProjectiveTransformV3(
                images=image[None],
                transforms=tf.cast([[*matrix, np.float64(0), np.float64(0)]], tf.float32),
                output_shape=[height, width],
                fill_value=0.0,
                interpolation="BILINEAR",
                fill_mode="REFLECT" if fill_mode == "reflect" else "NEAREST",
            )
        )
    if fill_mode == "constant":
        rows, columns = _coordinates(matrix, height, width)
        inside = (rows >= 0) & (rows <= height - 1) & (columns >= 0) & (columns <= width - 1)
        warped = tf.where(inside[..., None], warped, _like(image, tf.constant(cval, tf.float64)))
    return tf.ensure_shape(warped, image.shape)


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


def _coordinates(matrix: list[tf.Tensor], height: int, width: int) -> tuple[tf.Tensor, tf.Tensor]:
    a, b, x, c, d, y = matrix
    row, column = np.arange(height, dtype=np.float64)[:, None], np.arange(width, dtype=np.float64)
    return (y + d * row) + c * column, (x + b * row) + a * column


def _interpolated(image: tf.Tensor, rows: tf.Tensor, columns: tf.Tensor, mode: str, order: int) -> tf.Tensor:
    height, width, channels = image.shape
    planes = tf.cast(tf.transpose(image, [2, 0, 1]), tf.float64)
    if order > 1:
        planes = tf.einsum("ih,chw,jw->cij", _spline_fit(height, mode, order), planes, _spline_fit(width, mode, order))
    margin = (planes.shape[1] - height) // 2
    row_taps = _taps(rows + margin if margin else rows, planes.shape[1], mode, order)
    column_taps = _taps(columns + margin if margin else columns, planes.shape[2], mode, order)
    starts = [(index * planes.shape[2], weight) for index, weight in row_taps]
    taps = [(start + index, a * b) for start, a in starts for index, b in column_taps]
    # One plane at a time, because broadcasting a weight over three channels is several times slower.
    flat = tf.unstack(tf.reshape(planes, [channels, -1]))
    return tf.stack([tf.add_n([tf.gather(plane, index) * weight for index, weight in taps]) for plane in flat], -1)


def _taps(position: tf.Tensor, size: int, mode: str, order: int) -> list[tuple[tf.Tensor, tf.Tensor]]:
    """The indices along one axis that a B-spline of this order reads, each with its weight."""
    if size == 1:
        return [(tf.zeros_like(position, tf.int32), tf.ones_like(position))]
    if mode == "wrap":
        beyond = (position < 0) | (position > size - 1)
        wrapped = position % (size - 1)
        position = tf.where(beyond, tf.where((position < 0) & (wrapped == 0), size - 1 + wrapped, wrapped), position)
    elif order == 0 and mode == "reflect":
        position = _folded(position, size, mode)  # Ties round up after the fold, not before.
    first = tf.floor(position if order % 2 else position + 0.5) - order // 2
    offset, start = position - first, tf.cast(first, tf.int32)
    if order == 1:
        weights = [1 - offset, offset]
    else:
        weights = [_b_spline(offset - tap, order) for tap in range(order + 1)]
    return [(_inside(start + tap, size, mode, order), weight) for tap, weight in enumerate(weights)]


def _inside(index: tf.Tensor, size: int, mode: str, order: int) -> tf.Tensor:
    if mode == "nearest" or (order <= 1 and mode in ("constant", "wrap")):
        return tf.clip_by_value(index, 0, size - 1)
    return _folded(index, size, mode)


def _folded(position: tf.Tensor, size: int, mode: str) -> tf.Tensor:
    """Mirrored about the image's edge for "reflect", and otherwise about the centre of its last pixel."""
    edge = int(mode == "reflect")
    period = 2 * (size - 1 + edge)
    position %= period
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
