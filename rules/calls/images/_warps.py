"""Reads an image between its pixels, as `cv2.remap` and the warps do. Images are [height, width, channels]."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite import Decline
from tfrewrite_rules._shapes import dims
from tfrewrite_rules.calls.images import _borders
from tfrewrite_rules.calls.images._borders import CONSTANT, WRAP, folded
from tfrewrite_rules.calls.images._opencv_resize import AREA, CUBIC, LANCZOS4, LINEAR, METHODS, NEAREST, window
from tfrewrite_rules.pipelines._warp import bilinear

# Where OpenCV works in fixed point, it knows 32 places between two pixels, and sums coordinates in 1024ths.
_PLACES, _FINE = 32, 1024
_FAR = 2.0**22


@dataclass(frozen=True)
class Sampling:
    method: int
    border: int
    #: One pixel, for a constant border.
    fill: tf.Tensor

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise Decline(f"interpolation {self.method} is not nearest, linear, cubic, area or Lanczos")
        if self.border not in _borders.BORDERS:
            raise Decline(f"border mode {self.border} is not constant, replicate, reflect, wrap or reflect-101")


def inverted(matrix: tf.Tensor) -> tf.Tensor:
    """`cv2.invertAffineTransform`."""
    a, b, x, c, d, y = tf.unstack(tf.reshape(matrix[:2], [6]))
    scale = tf.math.reciprocal_no_nan(a * d - b * c)
    a, b, c, d = d * scale, -b * scale, -c * scale, a * scale
    return tf.reshape(tf.stack([a, b, -a * x - b * y, c, d, -c * x - d * y]), [2, 3])


def plane(row: tf.Tensor, height: Any, width: Any, each: Callable[[tf.Tensor], tf.Tensor] = tf.identity) -> tf.Tensor:
    """`row @ (x, y, 1)` for every pixel. `each` is applied to the part from x and to the rest, before their sum."""
    down, across = (tf.cast(tf.range(n), tf.float64) for n in (height, width))
    return each(row[1] * down + row[2])[:, None] + each(row[0] * across)


def affine(pixels: tf.Tensor, inverse: tf.Tensor, height: Any, width: Any, how: Sampling) -> tf.Tensor:
    """`inverse` is float64, from an output's (x, y, 1) to the input's (x, y)."""
    rounding = _rounding("warpAffine", pixels, how)
    if rounding == "fixed":
        places = 1 if how.method == NEAREST else _PLACES
        sums = (plane(inverse[i], height, width, lambda x: tf.math.rint(x * _FINE)) for i in range(2))
        x, y = (tf.floor(total * (places / _FINE) + 0.5) / places for total in sums)
    else:
        dtype = tf.float32 if _is_quick(pixels, how) else tf.float64
        x, y = (plane(inverse[i], height, width, lambda x: tf.cast(x, dtype)) for i in range(2))
    return _borders.shaped(_read(pixels, x, y, how, rounding), [height, width, pixels.shape[2]])


def perspective(pixels: tf.Tensor, inverse: tf.Tensor, height: Any, width: Any, how: Sampling) -> tf.Tensor:
    x, y, depth = (plane(inverse[i], height, width) for i in range(3))
    warped = remap(pixels, tf.math.divide_no_nan(x, depth), tf.math.divide_no_nan(y, depth), how, "warpPerspective")
    return _borders.shaped(warped, [height, width, pixels.shape[2]])


def remap(pixels: tf.Tensor, x: tf.Tensor, y: tf.Tensor, how: Sampling, call: str = "remap") -> tf.Tensor:
    rounding = _rounding(call, pixels, how)
    if rounding == "fixed" and how.method != NEAREST:
        x, y = (tf.math.rint(position * _PLACES) / _PLACES for position in (x, y))
    return _read(pixels, x, y, how, rounding)


def _rounding(call: str, pixels: tf.Tensor, how: Sampling) -> str:
    count = pixels.shape[2]
    if count is None:
        raise Decline("OpenCV's rounding depends on the number of channels; declare it with tf.ensure_shape")
    if how.method != NEAREST and pixels.dtype.name not in ("uint8", "uint16", "int16", "float32", "float64"):
        raise Decline(f"OpenCV doesn't interpolate images of {pixels.dtype.name}")
    if pixels.dtype == tf.bool:
        raise Decline("OpenCV doesn't warp images of bool")
    return _installed_rounding(call, pixels.dtype.name, min(count, 4), how.method, how.border)


@functools.cache
def _installed_rounding(call: str, dtype: str, channels: int, method: int, border: int) -> str:
    """How OpenCV rounds coordinates: "fixed", or else to the nearest pixel with ties going "up" or to the "even".

    That differs by release, build, dtype and number of channels, so the installed one is asked.
    """
    cv2 = sys.modules["cv2"]
    stripes = np.broadcast_to(np.arange(64)[:, None] % 2 * 120, (8, 64, channels)).astype(dtype)

    def shifted(by: float) -> np.ndarray:
        if call == "remap":
            x, y = np.meshgrid(np.arange(64, dtype="float32") + by, np.arange(8, dtype="float32"))
            return cv2.remap(stripes, x, y, method, borderMode=border)[4, 16:18]
        matrix = np.array([[1, 0, -by], [0, 1, 0], [0, 0, 1]])[: 2 if call == "warpAffine" else 3]
        return getattr(cv2, call)(stripes, matrix, (64, 8), flags=method, borderMode=border)[4, 16:18]

    if method != NEAREST:
        return "fixed" if np.array_equal(shifted(0.49), shifted(0.51)) else "even"
    if shifted(0.4998).flat[0]:
        return "fixed"
    return "up" if shifted(0.5).flat[0] else "even"


def _is_quick(pixels: tf.Tensor, how: Sampling) -> bool:
    return how.method in (LINEAR, AREA) and pixels.dtype in (tf.uint8, tf.float32)


def _read(pixels: tf.Tensor, x: tf.Tensor, y: tf.Tensor, how: Sampling, rounding: str) -> tf.Tensor:
    if how.method == NEAREST:
        if rounding != "up":
            return picked(pixels, tf.math.rint(x), tf.math.rint(y), how)
        # There the far edge itself is still inside.
        edges = [tf.cast(n, x.dtype) - 0.5 for n in dims(pixels)[1::-1]]
        x, y = (tf.floor(tf.where(position == edge, position, position + 0.5)) for position, edge in zip((x, y), edges))
        return picked(pixels, x, y, how)
    if how.method == CUBIC and rounding != "fixed":  # This code repeats the image only once on each side.
        sides = [tf.cast(tf.maximum(n, 16), x.dtype) for n in dims(pixels)[1::-1]]
        x, y = (tf.clip_by_value(position, -side, 2 * side) for position, side in zip((x, y), sides))
    if _is_quick(pixels, how):
        values = _linear(pixels, tf.cast(x, tf.float32), tf.cast(y, tf.float32), how)
        return tf.cast(tf.math.rint(values), tf.uint8) if pixels.dtype == tf.uint8 else values
    reach = {CUBIC: 2, LANCZOS4: 4}.get(how.method, 1)
    weigh = (lambda distance: 1 - distance) if reach == 1 else functools.partial(window, method=how.method)
    dtype = tf.float32 if pixels.dtype in (tf.uint8, tf.float32) else tf.float64
    return _borders.rounded(interpolated(pixels, tf.cast(x, dtype), tf.cast(y, dtype), how, reach, weigh), pixels.dtype)


def picked(pixels: tf.Tensor, x: tf.Tensor, y: tf.Tensor, how: Sampling) -> tf.Tensor:
    """At coordinates that are whole floats."""
    pixels, x, y = _framed(pixels, x, y, how)
    height, width, count = dims(pixels)
    rows, columns = (tf.cast(folded(_near(p), n, how.border), tf.int32) for p, n in ((y, height), (x, width)))
    return tf.gather(tf.reshape(pixels, [-1, count]), rows * width + columns)


def _near(position: tf.Tensor) -> tf.Tensor:
    """Also takes NaN away, which would be no index."""
    return tf.where(tf.abs(position) < _FAR, position, tf.constant(-_FAR, position.dtype))


def _framed(pixels: tf.Tensor, x: tf.Tensor, y: tf.Tensor, how: Sampling) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """A constant border is a frame of one pixel that is then replicated."""
    if how.border != CONSTANT:
        return pixels, x, y
    return _borders.padded(pixels, (1, 1), (1, 1), CONSTANT, how.fill), x + 1, y + 1


def _linear(pixels: tf.Tensor, x: tf.Tensor, y: tf.Tensor, how: Sampling) -> tf.Tensor:
    pixels, x, y = _framed(pixels, x, y, how)
    height, width, _ = dims(pixels)
    if how.border not in (CONSTANT, _borders.REPLICATE):  # For those, `bilinear` itself stops at the edge.
        x, y = folded(x, width, how.border), folded(y, height, how.border)
    if how.border == WRAP:
        pixels = _borders.padded(pixels, (0, 1), (0, 1), WRAP, None)
    return bilinear(pixels, y, x)


def interpolated(
    pixels: tf.Tensor, x: tf.Tensor, y: tf.Tensor, how: Sampling, reach: int, weigh: Callable[[tf.Tensor], tf.Tensor]
) -> tf.Tensor:
    """Weighs the pixels within `reach` by their distance, which has one more axis. The result has the dtype of `x`."""
    pixels, x, y = _framed(pixels, _near(x), _near(y), how)
    height, width, count = dims(pixels)
    offsets = tf.range(1 - reach, 1 + reach, dtype=x.dtype)

    def taps(position: tf.Tensor, size: Any) -> tuple[tf.Tensor, tf.Tensor]:
        places = tf.floor(position)[..., None] + offsets
        return tf.cast(folded(places, size, how.border), tf.int32), weigh(tf.abs(places - position[..., None]))

    (rows, down), (columns, across) = taps(y, height), taps(x, width)
    values = tf.cast(tf.reshape(pixels, [-1, count]), x.dtype)
    # Relative to one of the pixels, so that a flat area stays exactly flat.
    base = tf.gather(values, rows[..., reach - 1] * width + columns[..., reach - 1])
    lines = (tf.gather(values, rows[..., i, None] * width + columns) - base[..., None, :] for i in range(2 * reach))
    return base + tf.add_n([tf.reduce_sum(v * across[..., None], 2) * down[..., i, None] for i, v in enumerate(lines)])
