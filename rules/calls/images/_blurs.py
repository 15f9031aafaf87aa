"""OpenCV's linear filters and its median. Images are [height, width, channels]."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from tfrewrite import Decline
from tfrewrite.extend.arrays import on_host
from tfrewrite_rules._shapes import dims
from tfrewrite_rules.calls.images import _borders
from tfrewrite_rules.calls.images._borders import CONSTANT, REFLECT_101, REPLICATE
from tfrewrite_rules.pipelines._resample import weighted_lines

# In 256ths: the Gaussians that OpenCV takes from a table where no sigma is given.
_SMALL_GAUSSIANS = ([256], [64, 128, 64], [16, 64, 96, 64, 16], [8, 28, 56, 72, 56, 28, 8])
_NINE_TAPS = [4, 13, 30, 51, 60, 51, 30, 13, 4]
# A dense matrix is the faster while a line is at most this many times as long as the kernel.
_DENSE_UP_TO = 40


def separable(
    pixels: tf.Tensor, across: tf.Tensor, down: tf.Tensor, border: int = REFLECT_101, finite: bool = False
) -> tf.Tensor:
    """The correlation with two vectors, as floats. It can be faster if all values are known to be `finite`."""
    (height, width, count), finite = dims(pixels), finite or pixels.dtype.is_integer
    values = _along_first_axis(tf.reshape(_floats(pixels), [height, width * count]), down, border, finite)
    values = _along_first_axis(tf.reshape(tf.transpose(values), [width, count * height]), across, border, finite)
    return tf.reshape(tf.transpose(tf.reshape(values, [width * count, height])), [height, width, count])


def _floats(pixels: tf.Tensor) -> tf.Tensor:
    if pixels.dtype.name not in ("uint8", "uint16", "int16", "float32", "float64"):
        raise Decline(f"images of {pixels.dtype.name} can't be filtered")
    return tf.cast(pixels, tf.float32 if pixels.dtype in (tf.uint8, tf.float32) else tf.float64)


def _along_first_axis(lines: tf.Tensor, kernel: tf.Tensor, border: int, finite: bool) -> tf.Tensor:
    size, count = dims(lines)[0], dims(kernel)[0]
    places = tf.range(size)[:, None] + (tf.range(count) - count // 2)
    taps = _borders.folded(places, size, border)
    weights = tf.broadcast_to(tf.cast(kernel, lines.dtype), [size, count])
    if border == CONSTANT:
        weights = tf.where(taps == places, weights, tf.zeros_like(weights))

    def dense() -> tf.Tensor:
        matrix = tf.math.unsorted_segment_sum(weights, taps + size * tf.range(size)[:, None], size * size)
        return tf.reshape(matrix, [size, size]) @ lines

    sparse = lambda: weighted_lines(lines, taps, weights)
    is_dense = finite and on_host() and size <= _DENSE_UP_TO * count
    return tf.cond(is_dense, dense, sparse) if tf.is_tensor(is_dense) else dense() if is_dense else sparse()


def box(pixels: tf.Tensor, width: Any, height: Any, border: int = REFLECT_101) -> tf.Tensor:
    sums = separable(pixels, tf.ones([width]), tf.ones([height]), border)
    return _borders.rounded(sums / tf.cast(width * height, sums.dtype), pixels.dtype)


def gaussian(pixels: tf.Tensor, sizes: Any, sigmas: Any, border: int = REFLECT_101, finite: bool = False) -> tf.Tensor:
    """`cv2.GaussianBlur`. Both pairs are (across, down), and a size of 0 follows from its sigma."""
    in_bytes = pixels.dtype == tf.uint8
    kernels = [_gaussian_kernel(size, sigma, 3 if in_bytes else 4) for size, sigma in zip(sizes, sigmas)]
    if not in_bytes:
        return _borders.rounded(separable(pixels, kernels[0], kernels[1], border, finite), pixels.dtype)
    return tf.cast(separable(pixels, _in_256ths(kernels[0]), _in_256ths(kernels[1]), border) + 0.5, tf.uint8)


def _gaussian_kernel(size: Any, sigma: Any, reach: int) -> tf.Tensor:
    if isinstance(size, int) and not tf.is_tensor(sigma):
        size = size or round(sigma * reach * 2 + 1) | 1
    elif not isinstance(size, int) or size == 0:
        fitting = tf.cast(tf.math.rint(tf.cast(sigma, tf.float64) * reach * 2 + 1), tf.int32) // 2 * 2 + 1
        size = tf.where(tf.equal(size, 0), fitting, size)
    sigma = tf.convert_to_tensor(sigma if tf.is_tensor(sigma) else float(sigma), dtype_hint=tf.float64)
    sigma, half = tf.cast(sigma, tf.float64), (tf.cast(size, tf.float64) - 1) / 2
    spread = tf.where(sigma > 0, sigma, 0.3 * (half - 1) + 0.8)
    weights = tf.exp(-0.5 * ((tf.cast(tf.range(size), tf.float64) - half) / spread) ** 2)
    rows = [*_SMALL_GAUSSIANS, _NINE_TAPS]
    table = tf.constant([row + [0] * (9 - len(row)) for row in rows], tf.float64)
    listed = tf.gather(tf.gather(table, tf.minimum(size // 2, 4)), tf.minimum(tf.range(size), 8))
    weights = tf.where((sigma <= 0) & (half <= 4), listed, weights)
    return _borders.shaped(weights / tf.reduce_sum(weights), [size])


def _in_256ths(kernel: tf.Tensor) -> tf.Tensor:
    """Each weight's rounding error goes to the next towards the middle, and the middle one takes what is left."""
    sums = tf.concat([tf.zeros([1], tf.float64), tf.math.rint(tf.cumsum(kernel[: dims(kernel)[0] // 2]) * 256)], 0)
    side = sums[1:] - sums[:-1]
    return tf.ensure_shape(tf.concat([side, 256 - 2 * sums[-1:], side[::-1]], 0) / 256, kernel.shape)


def correlated(pixels: tf.Tensor, kernel: tf.Tensor, border: int = REFLECT_101) -> tf.Tensor:
    """The correlation with a matrix, as floats."""
    rows, columns = ((n // 2, n - 1 - n // 2) for n in dims(kernel))
    values = _floats(_borders.padded(pixels, rows, columns, border, _borders.colour(0, pixels)))
    filters = tf.tile(tf.cast(kernel, values.dtype)[:, :, None, None], [1, 1, dims(pixels)[2], 1])
    result = tf.raw_ops.DepthwiseConv2dNative(input=values[None], filter=filters, strides=[1] * 4, padding="VALID")
    return tf.ensure_shape(result[0], pixels.shape)


def median(pixels: tf.Tensor, size: int) -> tf.Tensor:
    (height, width, _), ends = dims(pixels), (size // 2, size // 2)
    planes = tf.transpose(_borders.padded(pixels, ends, ends, REPLICATE, None), [2, 0, 1])
    windows = tf.stack([planes[:, i : i + height, j : j + width] for i in range(size) for j in range(size)], 3)
    middle = tf.raw_ops.NthElement(input=windows, n=size * size // 2)
    return tf.ensure_shape(tf.transpose(middle, [1, 2, 0]), pixels.shape)
