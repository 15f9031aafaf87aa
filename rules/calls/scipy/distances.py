"""`scipy.spatial.distance`."""

import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend import note
from tfrewrite.extend.arrays import Masked
from tfrewrite_rules._shapes import dims
from tfrewrite_rules.calls import _padded
from tfrewrite_rules.calls._arguments import double, known, library, nan_where, ratio, rejected, same_size, tensor
from tfrewrite_rules.calls.numpy._common import plain
from tfrewrite_rules.calls.scipy._special import rel_entr, where

# The formulas compare vectors along the last axis, and broadcast over the others.


def _sum(x: tf.Tensor, w: Any = None) -> tf.Tensor:
    return tf.reduce_sum(double(x) if w is None else double(x) * double(w), -1)


def _sqeuclidean(u: tf.Tensor, v: tf.Tensor, w: Any = None) -> tf.Tensor:
    return _sum(tf.square(u - v), w)


def _chebyshev(u: tf.Tensor, v: tf.Tensor) -> tf.Tensor:
    """`cdist` passes over a NaN here."""
    return tf.reduce_max(where(tf.math.is_nan(u - v), 0, tf.abs(u - v)), -1)


def _minkowski(u: tf.Tensor, v: tf.Tensor, p: Any = 2, w: Any = None) -> tf.Tensor:
    p = known(p, "p")
    if p <= 0:
        rejected("`p` must be greater than 0")
    if p == math.inf:
        return _chebyshev(*(x if w is None else where(double(w) <= 0, 0, x) for x in (u, v)))
    return _sum(tf.abs(u - v) ** p, w) ** (1 / p)


def _cosine(u: tf.Tensor, v: tf.Tensor, w: Any = None) -> tf.Tensor:
    distance = 1 - ratio(_sum(u * v, w), tf.sqrt(_sum(u * u, w)) * tf.sqrt(_sum(v * v, w)))
    return where(distance < 0, 0, where(distance > 2, 2, distance))


def _correlation(u: tf.Tensor, v: tf.Tensor, w: Any = None) -> tf.Tensor:
    u, v = (x - (_sum(x, w) / _sum(tf.ones_like(x), w))[..., None] for x in (u, v))
    return _cosine(u, v, w)


def _jaccard(u: tf.Tensor, v: tf.Tensor, w: Any = None) -> tf.Tensor:
    either = tf.not_equal(u, 0) | tf.not_equal(v, 0)
    # Older releases also count two different non-zero values as a difference.
    by_value = library("scipy.spatial.distance").jaccard([1], [2]) > 0
    differ = tf.not_equal(u, v) if by_value else tf.not_equal(tf.equal(u, 0), tf.equal(v, 0))
    return ratio(_sum(differ, w), _sum(either, w), 0)


def _dice(u: tf.Tensor, v: tf.Tensor, w: Any = None) -> tf.Tensor:
    return ratio(_sum(u + v - 2 * u * v, w), _sum(u + v, w))


def _jensenshannon(u: tf.Tensor, v: tf.Tensor) -> tf.Tensor:
    p, q = (x / _sum(x)[..., None] for x in (u, v))
    divergence = 0.5 * _sum(rel_entr(p, (p + q) / 2) + rel_entr(q, (p + q) / 2))
    return tf.sqrt(where(divergence < 0, 0, divergence))


def _mahalanobis(u: tf.Tensor, v: tf.Tensor, VI: Any) -> tf.Tensor:
    return tf.sqrt(_sum(tf.tensordot(u - v, double(VI), 1) * (u - v)))


_METRICS: dict[str, Callable[..., tf.Tensor]] = {
    "euclidean": lambda u, v, w=None: tf.sqrt(_sqeuclidean(u, v, w)),
    "sqeuclidean": _sqeuclidean,
    "cityblock": lambda u, v, w=None: _sum(tf.abs(u - v), w),
    "chebyshev": _chebyshev,
    "minkowski": _minkowski,
    "cosine": _cosine,
    "correlation": _correlation,
    "hamming": lambda u, v, w=None: _sum(tf.not_equal(u, v), w) / _sum(tf.ones_like(u), w),
    "jaccard": _jaccard,
    "dice": _dice,
    "canberra": lambda u, v, w=None: _sum(ratio(tf.abs(u - v), tf.abs(u) + tf.abs(v), 0), w),
    "braycurtis": lambda u, v, w=None: _sum(tf.abs(u - v), w) / _sum(tf.abs(u + v), w),
    "seuclidean": lambda u, v, V: tf.sqrt(_sqeuclidean(u, v, 1 / double(V))),
    "mahalanobis": _mahalanobis,
    "jensenshannon": _jensenshannon,
}


def _measured(metric: Any, u: tf.Tensor, v: tf.Tensor, *args: Any, **kwargs: Any) -> tf.Tensor:
    if not isinstance(metric, str) or metric.lower() not in _METRICS:
        raise tfrewrite.Decline(f"`metric` must be the name of one of {', '.join(_METRICS)}")
    formula = _METRICS[metric.lower()]
    try:
        inspect.signature(formula).bind(u, v, *args, **kwargs)
    except TypeError as error:
        raise tfrewrite.Decline(f"these arguments of the {metric} distance are not covered: {error}") from None
    same_size(dims(u)[-1], dims(v)[-1], "the vectors must have the same length")
    return formula(u, v, *args, **kwargs)


def _points(x: Any) -> tf.Tensor:
    x = double(x)
    if len(dims(x)) != 2:
        rejected("it needs 2-dimensional arrays")
    return x


@tfrewrite.translates("scipy.spatial.distance.cdist", masked=True, padded=_padded.between_rows)
def cdist(XA: Any, XB: Any, metric: str = "euclidean", **kwargs: Any) -> Any:
    """For 15 named metrics."""
    if isinstance(XB, Masked):
        XB = plain(XB)
    if isinstance(XA, Masked):
        return Masked(cdist(XA.values, XB, metric, **kwargs), XA.mask)
    return _measured(metric, _points(XA)[:, None], _points(XB)[None], **kwargs)


@tfrewrite.translates("scipy.spatial.distance.pdist")
def pdist(X: Any, metric: str = "euclidean", **kwargs: Any) -> tf.Tensor:
    """The upper triangle of `cdist`."""
    size = dims(_points(X))[0]
    starts = tf.cumsum(size - 1 - tf.range(size), exclusive=True)
    count = size * (size - 1) // 2
    # Row i of the matrix has i + 1 places before its part of the triangle.
    skipped = tf.cumsum(tf.math.unsorted_segment_sum(tf.range(size) + 1, starts, count + 1))[:-1]
    return tf.gather(tf.reshape(cdist(X, X, metric, **kwargs), [-1]), tf.range(count) + skipped)


@tfrewrite.translates("scipy.spatial.distance.squareform")
def squareform(X: Any) -> tf.Tensor:
    """From what `pdist` gives to the full matrix."""
    x = tensor(X)
    if len(dims(x)) != 1:
        raise tfrewrite.Decline("it covers only the way from a vector to a matrix")
    count = dims(x)[0]
    size = tf.cast(tf.sqrt(2 * double(count)), tf.int32) + 1 if tf.is_tensor(count) else math.isqrt(2 * count) + 1
    same_size(size * (size - 1) // 2, count, "the vector's length must be a binomial coefficient")
    low, high = (pick(tf.range(size)[:, None], tf.range(size)) for pick in (tf.minimum, tf.maximum))
    places = tf.where(low < high, tf.minimum(low * size - low * (low + 1) // 2 + high - low, count), 0)
    return tf.gather(tf.pad(x, [[1, 0]]), places)


@tfrewrite.translates("scipy.spatial.distance.directed_hausdorff", masked=True)
def directed_hausdorff(u: Any, v: Any) -> tuple[tf.Tensor, ...]:
    """Also for point sets whose sizes depend on the data, such as the pixels of two masks."""
    note("Where several pairs of points give the Hausdorff distance, its two indices may name another than SciPy's.")
    points = [_points(x.values if isinstance(x, Masked) else x) for x in (u, v)]
    keep = [x.mask if isinstance(x, Masked) else tf.ones(dims(p)[:1], tf.bool) for x, p in zip((u, v), points)]
    squares = where(~keep[1], math.inf, cdist(*points, "sqeuclidean"))
    nearest = where(~keep[0], -1, tf.reduce_min(squares, 1))
    i = tf.argmax(nearest)
    pair = i, tf.argmin(tf.gather(squares, i))
    places = [tf.gather(tf.cumsum(tf.cast(mask, tf.int64), exclusive=True), k) for mask, k in zip(keep, pair)]
    return tf.sqrt(tf.maximum(tf.reduce_max(nearest), 0)), *(
        k * tf.cast(tf.reduce_any(keep[0]), tf.int64) for k in places
    )


@tfrewrite.translates("scipy.spatial.distance.jensenshannon")
def jensenshannon(p: Any, q: Any, base: Any = None) -> tf.Tensor:
    """Along the first axis."""
    p, q = tensor(p), tensor(q)
    distance = _measured("jensenshannon", *(tf.transpose(double(x), np.roll(range(len(dims(x))), -1)) for x in (p, q)))
    distance = distance if base is None else distance / tf.sqrt(tf.math.log(double(base)))
    return tf.cast(distance, tf.float32) if p.dtype == q.dtype == tf.float32 else distance


def _of_two_vectors(metric: str) -> Any:
    def translation(u: Any, v: Any, *args: Any, **kwargs: Any) -> tf.Tensor:
        u, v = tensor(u), tensor(v)
        if len(dims(u)) != 1 or len(dims(v)) != 1:
            rejected("it needs two vectors")
        distance = _measured(metric, double(u), double(v), *args, **kwargs)
        if metric in ("chebyshev", "minkowski"):
            distance = nan_where(tf.reduce_any(tf.math.is_nan(double(u) - double(v))), distance)
        if not u.dtype == v.dtype == tf.float32 or any(type(x) not in (int, float) for x in (*args, *kwargs.values())):
            return distance
        # Some metrics stay in float32.
        probe = getattr(library("scipy.spatial.distance"), metric)(
            *np.array([[1, 2], [2, 1]], "float32"), *args, **kwargs
        )
        return tf.cast(distance, np.asarray(probe).dtype)

    translation.__name__, translation.__doc__ = f"{metric}_distance", "Of two vectors."
    return tfrewrite.translates(f"scipy.spatial.distance.{metric}")(translation)


euclidean, sqeuclidean, cityblock, chebyshev, minkowski, cosine, correlation, hamming, jaccard, dice = map(
    _of_two_vectors,
    "euclidean sqeuclidean cityblock chebyshev minkowski cosine correlation hamming jaccard dice".split(),
)
canberra, braycurtis, seuclidean, mahalanobis = map(
    _of_two_vectors, "canberra braycurtis seuclidean mahalanobis".split()
)
