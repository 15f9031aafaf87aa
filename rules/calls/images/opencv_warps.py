"""OpenCV's warps and borders."""

from __future__ import annotations

import math
import sys
from typing import Any

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend import note
from tfrewrite.extend.arrays import asarray, inexact, raises
from tfrewrite_rules._shapes import dims
from tfrewrite_rules.calls.images import _borders, _warps
from tfrewrite_rules.calls.images._opencv_arrays import layered, with_known_channels
from tfrewrite_rules.calls.images._opencv_resize import LINEAR, NEAREST
from tfrewrite_rules.calls.numpy._common import known, only, size, sizes

_INVERSE_MAP = 16


@tfrewrite.translates("cv2.getRotationMatrix2D")
def cv2_get_rotation_matrix_2d(center: Any, angle: Any, scale: Any) -> tf.Tensor:
    x, y = (asarray(asarray(center[i], np.float32), np.float64) for i in range(2))
    turn, scale = asarray(angle, np.float64) * (math.pi / 180), asarray(scale, np.float64)
    a, b = tf.cos(turn) * scale, tf.sin(turn) * scale
    return tf.stack([[a, b, (1 - a) * x - b * y], [-b, a, b * x + (1 - a) * y]])


@tfrewrite.translates("cv2.invertAffineTransform")
def cv2_invert_affine_transform(M: Any) -> tf.Tensor:
    return tf.cast(_warps.inverted(asarray(M, np.float64)), M.dtype)


@tfrewrite.translates("cv2.getAffineTransform")
def cv2_get_affine_transform(src: Any, dst: Any) -> tf.Tensor:
    old, new = (tf.reshape(asarray(points, np.float64), [3, 2]) for points in (src, dst))
    return tf.transpose(_solved(tf.pad(old, [[0, 0], [0, 1]], constant_values=1), new))


@tfrewrite.translates("cv2.getPerspectiveTransform")
def cv2_get_perspective_transform(src: Any, dst: Any) -> tf.Tensor:
    old, new = (tf.reshape(asarray(points, np.float64), [4, 2]) for points in (src, dst))
    whole, zeros = tf.pad(old, [[0, 0], [0, 1]], constant_values=1), tf.zeros([4, 3], tf.float64)
    rows = [tf.concat([whole, zeros, -old * new[:, :1]], 1), tf.concat([zeros, whole, -old * new[:, 1:]], 1)]
    entries = _solved(tf.concat(rows, 0), tf.reshape(tf.transpose(new), [8, 1]))
    return tf.reshape(tf.pad(entries, [[0, 1], [0, 0]], constant_values=1), [3, 3])


def _solved(matrix: tf.Tensor, sides: tf.Tensor) -> tf.Tensor:
    singular = tf.linalg.det(matrix) == 0
    raises(singular, tfrewrite.Decline, "the points or the matrix are degenerate")
    return tf.linalg.solve(tf.where(singular, tf.eye(matrix.shape[0], dtype=tf.float64), matrix), sides)


@tfrewrite.translates("cv2.warpAffine")
def cv2_warp_affine(
    src: Any, M: Any, dsize: Any, dst: None = None, flags: Any = LINEAR, borderMode: Any = 0, borderValue: Any = 0
) -> tf.Tensor:
    """With every border but the transparent one. Interpolated pixels are within one level."""
    pixels, restored, how = _prepared(src, dst, known(flags, "flags") & ~_INVERSE_MAP, borderMode, borderValue)
    matrix = tf.ensure_shape(asarray(M, np.float64), [2, 3])
    inverse = matrix if known(flags, "flags") & _INVERSE_MAP else _warps.inverted(matrix)
    height, width = _output_size(dsize, pixels)
    return restored(_warps.affine(pixels, inverse, height, width, how))


@tfrewrite.translates("cv2.warpPerspective")
def cv2_warp_perspective(
    src: Any, M: Any, dsize: Any, dst: None = None, flags: Any = LINEAR, borderMode: Any = 0, borderValue: Any = 0
) -> tf.Tensor:
    pixels, restored, how = _prepared(src, dst, known(flags, "flags") & ~_INVERSE_MAP, borderMode, borderValue)
    matrix = tf.ensure_shape(asarray(M, np.float64), [3, 3])
    inverse = matrix if known(flags, "flags") & _INVERSE_MAP else _solved(matrix, tf.eye(3, dtype=tf.float64))
    height, width = _output_size(dsize, pixels)
    return restored(_warps.perspective(pixels, inverse, height, width, how))


@tfrewrite.translates("cv2.remap")
def cv2_remap(
    src: Any, map1: Any, map2: Any, interpolation: Any, dst: None = None, borderMode: Any = 0, borderValue: Any = 0
) -> tf.Tensor:
    pixels, restored, how = _prepared(src, dst, known(interpolation, "interpolation"), borderMode, borderValue)
    only(map1.dtype.name, "map1", "float32")
    x, y = (map1[..., 0], map1[..., 1]) if map2 is None else (map1, map2)
    return restored(_warps.remap(pixels, tf.reshape(x, dims(x)[:2]), tf.reshape(y, dims(y)[:2]), how))


def _prepared(src: Any, dst: None, method: int, border: Any, value: Any) -> tuple[tf.Tensor, Any, _warps.Sampling]:
    only(dst, "dst", None)
    pixels, restored = layered(with_known_channels(src))
    if pixels.shape[2] > 4 and any(known(tf.nest.flatten(value), "borderValue")):
        raise tfrewrite.Decline("with more than four channels, only a `borderValue` of 0 is translated")
    if method == NEAREST:
        note("in a warp with INTER_NEAREST, a place halfway between two pixels may take the other one")
    else:
        inexact(1, "an interpolated warp of OpenCV")
    return pixels, restored, _warps.Sampling(method, known(border, "borderMode"), _borders.colour(value, pixels))


def _output_size(dsize: Any, pixels: tf.Tensor) -> list[Any]:
    wanted = [0, 0] if dsize is None else sizes(dsize)[::-1]
    if all(isinstance(n, int) for n in wanted):
        return wanted if min(wanted) > 0 else dims(pixels)[:2]
    return [tf.where(tf.minimum(*wanted) > 0, new, old) for new, old in zip(wanted, dims(pixels))]


@tfrewrite.translates("cv2.copyMakeBorder")
def cv2_copy_make_border(
    src: Any, top: Any, bottom: Any, left: Any, right: Any, borderType: Any, dst: None = None, value: Any = 0
) -> tf.Tensor:
    only(dst, "dst", None)
    only(known(borderType, "borderType"), "borderType", *_borders.BORDERS)
    (pixels, restored), widths = layered(src), [size(n) for n in (top, bottom, left, right)]
    raises(tf.reduce_min(widths) < 0, sys.modules["cv2"].error, "a border is negative")
    top, bottom, left, right = (max(n, 0) if isinstance(n, int) else tf.maximum(n, 0) for n in widths)
    fill = _borders.colour(value, pixels)
    return restored(_borders.padded(pixels, (top, bottom), (left, right), known(borderType, "borderType"), fill))
