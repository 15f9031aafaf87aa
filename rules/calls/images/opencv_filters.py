"""OpenCV's blurs, histograms and arithmetic on pixels."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite import Decline
from tfrewrite.extend.arrays import asarray, inexact, raises
from tfrewrite_rules.calls.images import _blurs, _borders, _colours, _histograms
from tfrewrite_rules.calls.images._borders import REFLECT_101
from tfrewrite_rules.calls.images._opencv_arrays import layered, with_known_channels
from tfrewrite_rules.calls.numpy._common import known, only, sizes


def _border(border: Any) -> int:
    only(known(border, "borderType"), "borderType", *(kind for kind in _borders.BORDERS if kind != _borders.WRAP))
    return known(border, "borderType")


def _kernel_sizes(ksize: Any, least: int) -> list[Any]:
    given = sizes(ksize)
    raises(tf.reduce_min(given) < least, sys.modules["cv2"].error, "the kernel is empty")
    return [max(n, least) if isinstance(n, int) else tf.maximum(n, least) for n in given]


@tfrewrite.translates("cv2.GaussianBlur")
def cv2_gaussian_blur(
    src: Any, ksize: Any, sigmaX: Any, dst: None = None, sigmaY: Any = 0, borderType: Any = REFLECT_101
) -> tf.Tensor:
    only(dst, "dst", None)
    (pixels, restored), given = layered(src), _kernel_sizes((0, 0) if ksize is None else ksize, 0)
    if tf.is_tensor(sigmaY):
        sigmas = [sigmaX, tf.where(sigmaY > 0, asarray(sigmaY, np.float64), asarray(sigmaX, np.float64))]
    else:
        sigmas = [sigmaX, sigmaY if sigmaY > 0 else sigmaX]
    for n, sigma in zip(given, sigmas):
        invalid = tf.equal(n % 2, 0) & (tf.greater(n, 0) | (asarray(sigma, np.float64) <= 0))
        raises(invalid, sys.modules["cv2"].error, "the kernel's size is not odd")
    if pixels.dtype in (tf.uint16, tf.int16):
        inexact(1, "cv2.GaussianBlur of 16-bit images")
    return restored(_blurs.gaussian(pixels, given, sigmas, _border(borderType)))


@tfrewrite.translates("cv2.blur")
def cv2_blur(src: Any, ksize: Any, *, borderType: Any = REFLECT_101) -> tf.Tensor:
    (pixels, restored), (width, height) = layered(src), _kernel_sizes(ksize, 1)
    if pixels.dtype.is_integer and not all(isinstance(n, int) and n % 2 for n in (width, height)):
        inexact(1, "cv2.blur with a kernel of even size")
    return restored(_blurs.box(pixels, width, height, _border(borderType)))


@tfrewrite.translates("cv2.medianBlur")
def cv2_median_blur(src: Any, ksize: Any) -> tf.Tensor:
    (pixels, restored), side = layered(src), known(ksize, "ksize")
    raises(side % 2 == 0, sys.modules["cv2"].error, "the kernel's size is not odd")
    return restored(_blurs.median(pixels, side | 1))


@tfrewrite.translates("cv2.filter2D")
def cv2_filter_2d(src: Any, ddepth: Any, kernel: Any, *, borderType: Any = REFLECT_101) -> tf.Tensor:
    only(known(ddepth, "ddepth"), "ddepth", -1)
    (pixels, restored), kernel = layered(src), asarray(kernel)
    values = _blurs.correlated(pixels, kernel[:, None] if kernel.shape.rank == 1 else kernel, _border(borderType))
    return restored(_rounded(values, pixels.dtype, "cv2.filter2D"))


@tfrewrite.translates("cv2.sepFilter2D")
def cv2_sep_filter_2d(src: Any, ddepth: Any, kernelX: Any, kernelY: Any, *, borderType: Any = REFLECT_101) -> tf.Tensor:
    only(known(ddepth, "ddepth"), "ddepth", -1)
    pixels, restored = layered(src)
    values = _blurs.separable(pixels, tf.reshape(kernelX, [-1]), tf.reshape(kernelY, [-1]), _border(borderType))
    return restored(_rounded(values, pixels.dtype, "cv2.sepFilter2D"))


def _rounded(values: tf.Tensor, dtype: tf.DType, call: str) -> tf.Tensor:
    if dtype.is_integer:
        inexact(1, call)
    return _borders.rounded(values, dtype)


@tfrewrite.translates("cv2.addWeighted")
def cv2_add_weighted(src1: Any, alpha: Any, src2: Any, beta: Any, gamma: Any) -> tf.Tensor:
    (first, restored), (second, _) = layered(src1), layered(src2)
    differ = tf.reduce_any(tf.shape(first) != tf.shape(second)) | (first.dtype != second.dtype)
    raises(differ, sys.modules["cv2"].error, "the images differ in size or dtype")
    dtype = np.float32 if first.dtype in (tf.uint8, tf.float32) else np.float64
    x, a, y, b, c = (asarray(value, dtype) for value in (first, alpha, second, beta, gamma))
    return restored(_rounded(x * a + (y * b + c), first.dtype, "cv2.addWeighted"))


@tfrewrite.translates("cv2.convertScaleAbs")
def cv2_convert_scale_abs(src: Any, *, alpha: Any = 1, beta: Any = 0) -> tf.Tensor:
    pixels, restored = layered(src)
    x, a, b = (asarray(asarray(value, np.float32), np.float64) for value in (pixels, alpha, beta))
    return restored(_rounded(tf.abs(tf.cast(x * a + b, tf.float32)), tf.uint8, "cv2.convertScaleAbs"))


@tfrewrite.translates("cv2.LUT")
def cv2_lut(src: Any, lut: Any) -> tf.Tensor:
    pixels, restored = layered(src)
    if pixels.dtype != tf.uint8 or lut.shape.num_elements() != 256:
        raise Decline("only an image of uint8 with one table of 256 values is translated")
    return restored(_colours.looked_up(tf.reshape(lut, [256]), pixels))


@tfrewrite.translates("cv2.split")
def cv2_split(m: Any) -> tuple[tf.Tensor, ...]:
    return tuple(tf.unstack(layered(with_known_channels(m))[0], axis=2))


@tfrewrite.translates("cv2.merge")
def cv2_merge(mv: Any) -> tf.Tensor:
    if not isinstance(mv, list | tuple):
        raise Decline("it takes only a list or a tuple of images")
    pixels, restored = layered(tf.concat([layered(part)[0] for part in mv], 2))
    return restored(pixels)


def _grey_bytes(src: Any) -> tf.Tensor:
    pixels, _ = layered(with_known_channels(src))
    if pixels.dtype != tf.uint8 or pixels.shape[2] != 1:
        raise Decline("it takes only one channel of uint8")
    return pixels[..., 0]


@tfrewrite.translates("cv2.equalizeHist")
def cv2_equalize_hist(src: Any) -> tf.Tensor:
    return _histograms.equalized(_grey_bytes(src))


@dataclass(frozen=True)
class _Clahe:
    _limit: Any
    _tiles: list[int]

    def apply(self, src: Any) -> tf.Tensor:
        return _histograms.clahe(_grey_bytes(src), asarray(self._limit, np.float64), *self._tiles)


@tfrewrite.translates("cv2.createCLAHE")
def cv2_create_clahe(clipLimit: Any = 40.0, tileGridSize: Any = (8, 8)) -> _Clahe:
    """With its `apply`, where the callback itself makes it."""
    return _Clahe(clipLimit, known(tileGridSize, "tileGridSize"))
