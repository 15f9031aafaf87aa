"""NumPy's differences, integrals, interpolation, convolution, covariance and polynomials."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite import Decline
from tfrewrite.extend.arrays import Masked, asarray, elementwise
from tfrewrite_rules._shapes import dims
from tfrewrite_rules.calls.numpy._common import (
    axes_of,
    axis_of,
    clamped,
    flat,
    floating,
    is_nan,
    known,
    leading,
    moved,
    number,
    numpy,
    only,
    plain,
    promoted,
    rank_of,
    rowwise,
    search,
    values_of,
    widened,
)
from tfrewrite_rules.calls.numpy.creation import numpy_vander
from tfrewrite_rules.calls.numpy.reductions import REDUCTIONS
from tfrewrite_rules.calls.numpy.shaping import numpy_concatenate, numpy_expand_dims
from tfrewrite_rules.calls.numpy.ufuncs import apply


def _neighbours(a: Any, axis: int) -> tuple[Any, Any]:
    """`a[:-1]` and `a[1:]` along an axis."""
    cuts = [(*[slice(None)] * axis, part) for part in (slice(-1), slice(1, None))]
    if not isinstance(a, Masked) or axis:
        return rowwise(lambda x: x[cuts[0]], a), rowwise(lambda x: x[cuts[1]], a)
    x, length = leading(a)
    left = Masked.prefix(x[:-1], length - 1)
    return left, Masked(x[1:], left.mask)


@numpy("diff", masked=True)
def numpy_diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    a = asarray(a)
    axis = axis_of(axis, rank_of(a))
    edge = [1 if i == axis else size for i, size in enumerate(dims(values_of(a)))]
    parts = [asarray(part) for part in (prepend, a, append) if part is not None]
    a = numpy_concatenate([part if rank_of(part) else tf.fill(edge, part) for part in parts], axis) if parts[1:] else a
    for _ in range(known(n, "n")):
        left, right = _neighbours(a, axis)
        a = elementwise(functools.partial(apply, "not_equal" if a.dtype == tf.bool else "subtract"), right, left)
    return a


@numpy("ediff1d", masked=True)
def numpy_ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    steps = numpy_diff(flat(ary))
    return numpy_concatenate(
        [asarray(part, steps.dtype) for part in (to_begin, steps, to_end) if part is not None], None
    )


@numpy("trapezoid", "trapz", masked=True)
def numpy_trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = floating(y)
    axis = axis_of(axis, rank_of(y))
    if x is not None and rank_of(asarray(x)) == 1:
        dx = numpy_expand_dims(numpy_diff(x), tuple(range(1, rank_of(y) - axis)))
    elif x is not None:
        dx = numpy_diff(x, axis=axis)
    areas = elementwise(lambda width, a, b: apply("multiply", width, a + b) / 2, dx, *_neighbours(y, axis))
    return REDUCTIONS["sum"](areas, axis)


@numpy("gradient")
def numpy_gradient(f: Any, *varargs: Any, axis: Any = None) -> Any:
    f = floating(f)
    axes = axes_of(axis, rank_of(f))
    results = []
    for i, spacing in zip(axes, list(varargs or [1]) * (len(axes) if len(varargs) < 2 else 1), strict=True):
        x, spacing = moved(f, i, -1), asarray(spacing, f.dtype)
        steps = spacing[1:] - spacing[:-1] if rank_of(spacing) else tf.fill([dims(x)[-1] - 1], spacing)
        slopes = (x[..., 1:] - x[..., :-1]) / steps
        inner = (slopes[..., :-1] * steps[1:] + slopes[..., 1:] * steps[:-1]) / (steps[1:] + steps[:-1])
        results.append(moved(tf.concat([slopes[..., :1], inner, slopes[..., -1:]], -1), -1, i))
    return results[0] if len(results) == 1 else tuple(results)


@numpy("unwrap")
def numpy_unwrap(p: Any, *, axis: int = -1, period: float = 2 * np.pi) -> tf.Tensor:
    x = moved(floating(p), axis_of(axis, rank_of(asarray(p))), -1)
    steps, half = x[..., 1:] - x[..., :-1], period / 2
    wrapped = (steps + half) % period - half
    wrapped = tf.where((wrapped == -half) & (steps > 0), number(half, x), wrapped)
    shift = tf.cumsum(tf.where(tf.abs(steps) < half, number(0, x), wrapped - steps), -1)
    return moved(tf.concat([x[..., :1], x[..., 1:] + shift], -1), -1, axis)


@numpy("interp", masked=True)
def numpy_interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    (knots, length), (heights, _) = (leading(asarray(part, tf.float64)) for part in (xp, fp))

    def interpolated(x: tf.Tensor) -> tf.Tensor:
        after = search(knots, x, True, length)
        x0, x1, y0, y1 = (tf.gather(part, clamped(i, length)) for part in (knots, heights) for i in (after - 1, after))
        y = tf.where((x == x0) | (x1 == x0), y0, y0 + (y1 - y0) / (x1 - x0) * (x - x0))
        y = y if left is None else tf.where(after == 0, number(left, y), y)
        y = y if right is None else tf.where((after == length) & (x > x0), number(right, y), y)
        return tf.where(is_nan(x), x, y)

    return rowwise(interpolated, asarray(x, tf.float64))


def _sliding(a: tf.Tensor, v: tf.Tensor, mode: str, flipped: bool = False) -> tf.Tensor:
    """The cross-correlation of two vectors."""
    only(mode, "mode", "full", "same", "valid")
    n, m = dims(a)[0], dims(v)[0]
    low, high = (min, max) if isinstance(n, int) and isinstance(m, int) else (tf.minimum, tf.maximum)
    short, long = low(n, m), high(n, m)
    length = {"full": n + m - 1, "same": long, "valid": long - short + 1}[mode]
    # When the first is the shorter, np.correlate rounds the middle the other way.
    middle = (short - 1) // 2 + (0 if flipped else tf.cast(n < m, tf.int32) * ((short + 1) % 2))
    start = {"full": 0, "same": middle, "valid": short - 1}[mode]
    wide = widened(a.dtype)
    padded = tf.pad(tf.cast(a, wide), [[m - 1, m - 1]])
    windows = tf.gather(padded, (start + tf.range(length))[:, None] + tf.range(m))
    return asarray(tf.reduce_sum(windows * tf.cast(v, wide), 1), a.dtype)


@numpy("convolve")
def numpy_convolve(a: Any, v: Any, mode: str = "full") -> tf.Tensor:
    a, v = promoted(flat(a), flat(v))
    return _sliding(a, v[::-1], mode, flipped=True)


@numpy("correlate")
def numpy_correlate(a: Any, v: Any, mode: str = "valid") -> tf.Tensor:
    a, v = promoted(flat(a), flat(v))
    return _sliding(a, tf.math.conj(v) if v.dtype.is_complex else v, mode)


def _observations(m: Any, rowvar: bool) -> Any:
    """With a row for each observation."""
    m = asarray(m)
    if m.dtype.is_complex:
        raise Decline("only real values can be translated")
    m = asarray(m, tf.float64)
    return numpy_expand_dims(m, 1) if rank_of(m) == 1 else tf.transpose(plain(m)) if rowvar else m


@numpy("cov", masked=True)
def numpy_cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None) -> tf.Tensor:
    x = numpy_concatenate([_observations(part, rowvar) for part in (m, y) if part is not None], 1)
    centred = elementwise(tf.subtract, x, REDUCTIONS["mean"](x, 0))
    rows, length = (centred.filled(0), centred.count()) if isinstance(centred, Masked) else (centred, dims(centred)[0])
    freedom = tf.maximum(length - (int(not bias) if ddof is None else ddof), 0)
    result = tf.matmul(rows, rows, transpose_a=True) / tf.cast(freedom, tf.float64)
    return result[0, 0] if result.shape[0] == 1 else result


@numpy("corrcoef", masked=True)
def numpy_corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> tf.Tensor:
    c = numpy_cov(x, y, rowvar)
    if not rank_of(c):
        return c / c
    spread = tf.sqrt(tf.gather(flat(c), tf.range(dims(c)[0]) * (dims(c)[0] + 1)))
    r = c / spread[:, None] / spread
    return tf.where(is_nan(r), r, tf.clip_by_value(r, -1, 1))


@numpy("polyval", masked=True)
def numpy_polyval(p: Any, x: Any) -> Any:
    p, x = promoted(plain(p), asarray(x))
    if p.shape[0] is None:
        return rowwise(lambda x: tf.foldl(lambda y, c: y * x + c, p, tf.zeros_like(x)), x)
    return rowwise(lambda x: functools.reduce(lambda y, c: y * x + c, tf.unstack(p), tf.zeros_like(x)), x)


@numpy("polyfit", masked=True)
def numpy_polyfit(x: Any, y: Any, deg: int) -> tf.Tensor:
    x, y = asarray(x, tf.float64), asarray(y, tf.float64)
    basis = rowwise(lambda x: numpy_vander(x, known(deg, "deg") + 1), x)
    both = numpy_concatenate([basis, y if rank_of(y) == 2 else numpy_expand_dims(y, 1)], 1)
    both = both.filled(0) if isinstance(both, Masked) else both
    # Gram-Schmidt on the columns, which loses half as many digits as the normal equations.
    columns, rest = tf.unstack(both[:, : deg + 1], axis=1), both[:, deg + 1 :]
    triangle, heights = {}, []
    for i in range(deg + 1):
        dual = columns[i] / tf.reduce_sum(columns[i] ** 2)
        for j in range(i + 1, deg + 1):
            triangle[i, j] = tf.reduce_sum(dual * columns[j])
            columns[j] -= triangle[i, j] * columns[i]
        heights.append(tf.reduce_sum(dual[:, None] * rest, 0))
        rest -= columns[i][:, None] * heights[i]
    for i in reversed(range(deg)):
        heights[i] -= sum(triangle[i, j] * heights[j] for j in range(i + 1, deg + 1))
    return tf.stack(heights) if rank_of(y) == 2 else tf.concat(heights, 0)
