"""OpenCV's colour spaces, to and from RGB, in its own fixed point. Images are [height, width, 3]."""

from __future__ import annotations

import functools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite import Decline
from tfrewrite_rules._shapes import dims

LUMA_15_BITS, LUMA_14_BITS = (9798, 19235, 3735), (4899, 9617, 1868)
_LUMA = (0.299, 0.587, 0.114)
_LEVELS = np.arange(256)
_EPSILON = float(np.finfo(np.float32).eps)
_TO_XYZ = np.array([[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]])
_FROM_XYZ = np.array(
    [[3.240479, -1.53715, -0.498535], [-0.969256, 1.875991, 0.041556], [0.055648, -0.204043, 1.057311]]
)
_WHITE = np.array([0.950456, 1, 1.088754])
# In 14 bits: the weights of R - Y and B - Y; and back, those of the two in red, green, green and blue.
_CHROMA = {
    "YCrCb": ((11682, 9241), (22987, -11698, -5636, 29049)),
    "YUV": ((14369, 8061), (18678, -9519, -6472, 33292)),
}


def planes(pixels: tf.Tensor, dtype: tf.DType = tf.int32) -> list[tf.Tensor]:
    return [tf.cast(pixels[..., i], dtype) for i in range(3)]


def merged(channels: Sequence[tf.Tensor]) -> tf.Tensor:
    """`tf.stack(channels, 2)`, which would copy the values one at a time."""
    return tf.transpose(tf.stack(channels), [1, 2, 0])


def looked_up(table: Any, index: tf.Tensor) -> tf.Tensor:
    if isinstance(table, np.ndarray) and table.dtype == np.float64:
        table = np.rint(table).astype(np.int32)
    return tf.gather(table, tf.cast(index, tf.int32))


def _descaled(x: tf.Tensor, bits: int) -> tf.Tensor:
    return tf.bitwise.right_shift(x + (1 << bits - 1), bits)


def _dot(weights: Any, values: Sequence[tf.Tensor]) -> tf.Tensor:
    return tf.add_n([value * round(weight) for weight, value in zip(weights, values)])


def _in_bytes(channels: Sequence[tf.Tensor]) -> tf.Tensor:
    return merged([tf.saturate_cast(channel, tf.uint8) for channel in channels])


def _require_bytes(pixels: tf.Tensor, space: str) -> None:
    if pixels.dtype != tf.uint8:
        raise Decline(f"{space} is translated only for images of uint8")


def luma(
    pixels: tf.Tensor, order: Sequence[int] = (0, 1, 2), fixed: Any = LUMA_15_BITS, half: Any = 1 << 14
) -> tf.Tensor:
    """`order` gives the places of red, green and blue, and `fixed` their weights in 15 bits."""
    if pixels.dtype.is_floating:
        return tf.add_n([pixels[..., place] * weight for place, weight in zip(order, _LUMA)])
    values = planes(pixels)
    total = tf.add_n([values[place] * fixed[i] for i, place in enumerate(order)])
    return tf.cast(tf.bitwise.right_shift(total + half, 15), pixels.dtype)


def hsv_planes(pixels: tf.Tensor) -> list[tf.Tensor]:
    """As float32: for bytes, whole numbers with hue below 180; for floats, hue in degrees."""
    red, green, blue = planes(pixels, tf.float32)
    value = tf.maximum(tf.maximum(red, green), blue)
    span = value - tf.minimum(tf.minimum(red, green), blue)
    others = tf.where(value == green, blue - red + 2 * span, red - green + 4 * span)
    sixths = tf.where(value == red, green - blue, others)
    if pixels.dtype.is_floating:
        hue = sixths * (60 / (span + _EPSILON))
        return [tf.where(hue < 0, hue + 360, hue), span / (tf.abs(value) + _EPSILON), value]

    def ratio(x: tf.Tensor, top: int, divisor: tf.Tensor) -> tf.Tensor:
        """With the reciprocal in 12 bits. No product needs more than float32's 24."""
        return tf.floor(x * tf.math.rint(top * 4096.0 / tf.maximum(divisor, 1.0)) * (1 / 4096) + 0.5)

    hue = ratio(sixths, 30, span)
    return [tf.where(hue < 0, hue + 180, hue), ratio(span, 255, value), value]


def from_hsv_planes(hue: tf.Tensor, saturation: tf.Tensor, value: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """For bytes, within one level."""
    in_bytes = dtype == tf.uint8
    sixths = hue * (np.float32(6) / np.float32(180 if in_bytes else 360))
    sixths -= 6 * tf.floor(sixths / 6)
    if in_bytes:
        saturation, value = saturation * np.float32(1 / 255), value * np.float32(1 / 255)
    # How much of the saturation each of red, green and blue loses.
    losses = (
        tf.minimum(sixths - 1, 5 - sixths),
        tf.maximum(1 - sixths, sixths - 3),
        tf.maximum(3 - sixths, sixths - 5),
    )
    # OpenCV multiplies and subtracts with one rounding. In bright pixels, that decides which byte comes out.
    wide = lambda x: tf.cast(x, tf.float64)
    shares = (1 - wide(saturation) * wide(tf.clip_by_value(loss, 0.0, 1.0)) for loss in losses)
    channels = [value * tf.cast(share, tf.float32) for share in shares]
    if not in_bytes:
        return merged(channels)
    width = dims(hue)[1]
    half = 0.5 * tf.cast(tf.range(width) >= width - width % _truncated_run(), tf.float32)
    return merged([tf.cast(channel * 255 + half, tf.uint8) for channel in channels])


@functools.cache
def _truncated_run() -> int:
    """OpenCV's vector code rounds down, and the code for the rest of each row to the nearest. This is its stride."""
    cv2 = sys.modules["cv2"]
    # The exact blue is 60.8.
    lowest = cv2.cvtColor(np.full((1, 255, 3), (0, 100, 100), np.uint8), cv2.COLOR_HSV2RGB)[0, :, 2] == 60
    return 256 - int(lowest.sum()) if lowest.any() else 1 << 30


def to_hsv(pixels: tf.Tensor) -> tf.Tensor:
    return merged([tf.cast(channel, pixels.dtype) for channel in hsv_planes(pixels)])


def from_hsv(pixels: tf.Tensor) -> tf.Tensor:
    hue, saturation, value = planes(pixels, tf.float32)
    return from_hsv_planes(hue, saturation, value, pixels.dtype)


def to_chroma(space: str, pixels: tf.Tensor) -> tf.Tensor:
    _require_bytes(pixels, space)
    red, _, blue = colours = planes(pixels)
    light = _descaled(_dot(LUMA_14_BITS, colours), 14)
    chroma = [_descaled((x - light) * weight, 14) + 128 for x, weight in zip((red, blue), _CHROMA[space][0])]
    return _in_bytes([light, *(chroma[::-1] if space == "YUV" else chroma)])


def from_chroma(space: str, pixels: tf.Tensor) -> tf.Tensor:
    _require_bytes(pixels, space)
    light, *chroma = planes(pixels)
    reddish, bluish = (x - 128 for x in (chroma[::-1] if space == "YUV" else chroma))
    a, b, c, d = _CHROMA[space][1]
    return _in_bytes([light + _descaled(x, 14) for x in (reddish * a, reddish * b + bluish * c, bluish * d)])


def to_lab(pixels: tf.Tensor) -> tf.Tensor:
    _require_bytes(pixels, "Lab")
    level = _LEVELS / 255
    linear = 2040 * np.where(level <= 0.04045, level / 12.92, ((level + 0.055) / 1.055) ** 2.4)
    light = np.arange(3072, dtype=np.float32) * (np.float32(1) / np.float32(2040))
    # OpenCV's cube root rounds down to float32. NumPy's own, in float32, differs from CPU to CPU.
    exact = np.cbrt(light.astype(np.float64))
    nearest = exact.astype(np.float32)
    root = np.where(nearest > exact, np.nextafter(nearest, np.float32(0)), nearest)
    roots = 32768 * np.where(light < 216 / 24389, light * (841 / 108) + 16 / 116, root).astype(np.float64)
    colours = [looked_up(linear, channel) for channel in planes(pixels)]
    x, y, z = (looked_up(roots, _descaled(_dot(row, colours), 12)) for row in 4096 * _TO_XYZ / _WHITE[:, None])
    lightness = _descaled(296 * y - round(0.16 * 255 * 32768), 15)
    return _in_bytes([lightness, _descaled(500 * (x - y), 15) + 128, _descaled(200 * (y - z), 15) + 128])


def from_lab(pixels: tf.Tensor) -> tf.Tensor:
    _require_bytes(pixels, "Lab")
    one, (lightness, a, b) = 1 << 14, planes(pixels)
    root = (_LEVELS * (100 / 255) + 16) / 116
    y = looked_up(one * np.where(_LEVELS <= 20, _LEVELS * 180 / (17 * 29**3), root**3), lightness)
    middle = looked_up(one * root, lightness)

    def cubed(x: tf.Tensor) -> tf.Tensor:
        straight = tf.truncatediv(x * 108, 841) - one * 16 // 116 * 108 // 841
        return tf.where(x <= 3390, straight, tf.bitwise.right_shift(tf.bitwise.right_shift(x * x, 14) * x, 14))

    x = cubed(middle + tf.bitwise.right_shift(a * (5 * 53687) + 128, 13) - 128 * one // 500)
    z = cubed(middle - (tf.bitwise.right_shift(b * 41943 + 16, 9) - 128 * one // 200 + 1))
    light = np.arange(4096) / 4096
    levels = 255 * np.where(light <= 0.0031308, light * 12.92, 1.055 * light ** (1 / 2.4) - 0.055)
    linear = (_descaled(_dot(row, (x, y, z)), 14) for row in 4096 * _FROM_XYZ * _WHITE)
    return _in_bytes([looked_up(levels, tf.clip_by_value(channel, 0, 4095)) for channel in linear])
