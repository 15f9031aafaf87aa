"""Ranks, and the correlations of Pearson, Spearman and Kendall with their p-values."""

import contextlib
import functools
import math
import warnings
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend.arrays import Masked, raises
from tfrewrite_rules._shapes import dims
from tfrewrite_rules.calls._arguments import (
    axis_number,
    double,
    float_dtype,
    invalid,
    known,
    library,
    nan_where,
    one_of,
    ratio,
    rejected,
    rows,
    same_size,
    tensor,
)
from tfrewrite_rules.calls._ties import Ties
from tfrewrite_rules.calls.scipy import _special
from tfrewrite_rules.calls.scipy._special import where

_SIDES = ("two-sided", "less", "greater")
# Up to this many samples without ties, SciPy gives Kendall's exact p-value.
_EXACT_KENDALL = 33
# Kendall's pairs are compared for this many samples at a time.
_BLOCK = 256


class _Result(NamedTuple):
    statistic: tf.Tensor
    pvalue: tf.Tensor

    @property
    def correlation(self) -> tf.Tensor:
        return self.statistic


class _Line(NamedTuple):
    slope: tf.Tensor
    intercept: tf.Tensor
    rvalue: tf.Tensor
    pvalue: tf.Tensor
    stderr: tf.Tensor


def _samples(arrays: list[Any], axis: Any) -> tuple[list[tf.Tensor], tf.Tensor]:
    """The arrays with their samples along the last axis, and a weight of 1 or 0 for each sample."""
    keep = None
    if any(isinstance(x, Masked) for x in arrays):
        arrays, keep = rows(*arrays)
        if any(x.shape.rank > 1 and (axis is None or axis_number(axis, x.shape.rank)) for x in arrays):
            raise tfrewrite.Decline("for a table whose length depends on the data, it covers only axis=0")
    arrays = [tf.reshape(tensor(x), [-1]) if axis is None else tensor(x) for x in arrays]
    for i, x in enumerate(arrays):
        last = 0 if axis is None else axis_number(axis, len(dims(x)))
        arrays[i] = tf.transpose(x, [*range(last), *range(last + 1, x.shape.rank), last])
        same_size(dims(arrays[0])[-1], dims(arrays[i])[-1], "the arrays must have the same length")
    return arrays, tf.ones(dims(arrays[0])[-1:], tf.float64) if keep is None else double(keep)


def _missing(x: tf.Tensor, nan_policy: str) -> tf.Tensor:
    one_of(nan_policy, "nan_policy", ("propagate", "omit", "raise"))
    missing = tf.not_equal(x, x)
    if nan_policy == "raise":
        invalid(missing, "The input contains nan values")
    return missing


def _ranks(matrix: tf.Tensor, weight: tf.Tensor, method: str = "average") -> tf.Tensor:
    """In each row, among the elements of weight 1."""
    ties = Ties(matrix)
    if method == "ordinal":
        return ties.unsorted(tf.cumsum(ties.sorted(weight), axis=1))
    sizes = ties.totals(weight)
    sizes = tf.minimum(sizes, 1) if method == "dense" else sizes
    return ties.spread(tf.cumsum(sizes, axis=1) - (sizes - 1) * {"average": 0.5, "min": 1}.get(method, 0))


def _centred(x: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
    # After the shift, a constant gives exactly zero.
    x -= tf.gather(x, tf.argmax(weight)[None], axis=-1)
    return (x - tf.reduce_sum(x * weight, -1, keepdims=True) / tf.reduce_sum(weight)) * weight


def _unit(x: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
    x = _centred(x, weight)
    x = ratio(x, tf.reduce_max(tf.abs(x), -1, keepdims=True))
    return x / tf.sqrt(tf.reduce_sum(x * x, -1, keepdims=True))


def _clipped(r: tf.Tensor) -> tf.Tensor:
    return tf.where(tf.abs(r) > 1, tf.sign(r), r)


def _sided(tail: tf.Tensor, statistic: tf.Tensor, alternative: str) -> tf.Tensor:
    """The p-value, from the smaller tail of a symmetric distribution."""
    one_of(alternative, "alternative", _SIDES)
    if alternative == "two-sided":
        return 2 * tail
    return tf.where(statistic > 0 if alternative == "greater" else statistic < 0, tail, 1 - tail)


def _significance(r: tf.Tensor, count: tf.Tensor, alternative: str) -> tf.Tensor:
    return _sided(_special.betainc(count / 2 - 1, count / 2 - 1, (1 - tf.abs(r)) / 2), r, alternative)


@tfrewrite.translates("scipy.stats.rankdata", masked=True)
def rankdata(a: Any, method: str = "average", *, axis: Any = None, nan_policy: str = "propagate") -> Any:
    """Every method, from one sort."""
    one_of(method, "method", ("average", "min", "max", "dense", "ordinal"))
    (x,), weight = _samples([a], axis)
    missing = _missing(x, nan_policy)
    matrix, present = (tf.reshape(v, [math.prod(dims(x)[:-1]), dims(x)[-1]]) for v in (x, weight * double(~missing)))
    ranks = tf.reshape(_ranks(matrix, present, method), dims(x))
    spoiled = missing if nan_policy == "omit" else tf.reduce_any(missing, -1, keepdims=True)
    if library("scipy.stats").rankdata([0.0], method).dtype.kind == "f":
        ranks = nan_where(spoiled, ranks)
    else:
        # SciPy would give floats here, and a graph's dtypes can't depend on the data.
        raises(tf.reduce_any(missing), FloatingPointError, "integer ranks can't hold NaN; use method='average'")
        ranks = tf.cast(ranks, tf.int64)
    if axis is not None:
        ranks = tf.transpose(
            ranks, np.insert(range(x.shape.rank - 1), axis_number(axis, x.shape.rank), x.shape.rank - 1)
        )
    return Masked(ranks, a.mask) if isinstance(a, Masked) else ranks


@tfrewrite.translates("scipy.stats.pearsonr", masked=True)
def pearsonr(x: Any, y: Any, *, alternative: str = "two-sided", axis: Any = 0) -> _Result:
    """Along any axis. A constant input gives NaN."""
    (x, y), weight = _samples([x, y], axis)
    if x.shape.rank != y.shape.rank:
        raise tfrewrite.Decline("its arrays have different numbers of dimensions; flatten or reshape them")
    count = tf.reduce_sum(weight)
    invalid(count < 2, "`x` and `y` must have length at least 2")
    r = _clipped(tf.reduce_sum(_unit(double(x), weight) * _unit(double(y), weight), -1))
    pvalue = where(tf.equal(count, 2) & tf.equal(r, r), 1, _significance(r, count, alternative))
    dtype = float_dtype(x, y) if x.dtype.is_floating and y.dtype.is_floating else tf.float64
    return _Result(tf.cast(r, dtype), tf.cast(pvalue, dtype))


@tfrewrite.translates("scipy.stats.spearmanr", masked=True)
def spearmanr(
    a: Any, b: Any = None, axis: Any = 0, nan_policy: str = "propagate", alternative: str = "two-sided"
) -> Any:
    """Of two variables, or the matrix of several."""
    given = [a] if b is None else [a, b]
    if known(axis, "axis") == 1:
        given = [tensor(x)[None] if len(dims(tensor(x))) == 1 else x for x in given]
    arrays, weight = _samples(given, axis)
    table = tf.concat([double(x[None] if x.shape.rank == 1 else x) for x in arrays], 0)
    if table.shape[0] is None:
        raise tfrewrite.Decline("the number of its variables is unknown; declare it with tf.ensure_shape")
    if table.shape.rank != 2 or table.shape[0] < 2:
        rejected("it needs at least two variables, in arrays of one or two dimensions")
    missing = _missing(table, nan_policy)
    if nan_policy == "omit":
        if table.shape[0] > 2:
            raise tfrewrite.Decline("nan_policy='omit' is covered for two variables only")
        weight, missing = weight * double(~tf.reduce_any(missing, 0)), tf.zeros_like(missing)
    units = nan_where(tf.reduce_any(missing, 1, keepdims=True), _unit(_ranks(table, weight), weight))
    r = _clipped(tf.reduce_sum(units[0] * units[1]) if table.shape[0] == 2 else tf.matmul(units, units, False, True))
    return _Result(r, _significance(r, tf.reduce_sum(weight), alternative))


def _concordance(ranks: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
    """Concordant less discordant pairs."""
    size = dims(weight)[0]

    def add(start: tf.Tensor, total: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        block = start + tf.range(min(size, _BLOCK) if isinstance(size, int) else _BLOCK)
        inside = tf.minimum(block, size - 1)
        x, y = (tf.sign(tf.gather(row, inside)[:, None] - row) for row in tf.unstack(ranks))
        counted = tf.gather(weight, inside) * double(block < size)
        return start + _BLOCK, total + tf.reduce_sum(tf.reduce_sum(x * y * weight, 1) * counted)

    return 0.5 * tf.while_loop(lambda start, _: start < size, add, (0, double(0)))[1]


@functools.cache
def _inversion_tails() -> np.ndarray:
    """[n, k + 1]: the chance that a random order of n things has at most k inversions."""
    tails = np.ones((_EXACT_KENDALL + 1, math.comb(_EXACT_KENDALL, 2) // 2 + 2))
    tails[:, 0] = 0
    for n in range(2, _EXACT_KENDALL + 1):
        tails[n] = np.convolve(tails[n - 1], np.full(n, 1 / n))[: tails.shape[1]]
    return tails


def _exact_kendall(count: tf.Tensor, score: tf.Tensor, alternative: str) -> tf.Tensor:
    """For few samples, or for at most one pair out of step."""
    tails = _inversion_tails()
    fewer = (count * (count - 1) / 2 - tf.abs(score)) / 2
    row = tf.gather(tails, tf.cast(tf.minimum(count, _EXACT_KENDALL), tf.int32))
    places = tf.clip_by_value(tf.cast(fewer, tf.int32) + [0, 1], 0, tails.shape[1] - 1)
    extreme = tf.exp(-tf.math.lgamma(count + 1)) * tf.stack([fewer, 1 + fewer * (count - 1)])
    beyond, tail = tf.unstack(tf.where(count > _EXACT_KENDALL, extreme, tf.gather(row, places)), 2)
    if alternative == "two-sided":
        return tf.minimum(2 * tail, 1)
    return tf.where(score >= 0 if alternative == "greater" else score <= 0, tail, 1 - beyond)


@tfrewrite.translates("scipy.stats.kendalltau", masked=True)
def kendalltau(
    x: Any,
    y: Any,
    *,
    nan_policy: str = "propagate",
    method: str = "auto",
    variant: str = "b",
    alternative: str = "two-sided",
) -> _Result:
    """Tau-b and tau-c. It compares all pairs, so its time is quadratic and its memory linear."""
    one_of(method, "method", ("auto", "asymptotic"))
    one_of(variant, "variant", ("b", "c"))
    arrays, weight = _samples([x, y], None)
    table = tf.stack([double(array) for array in arrays])
    missing = tf.reduce_any(_missing(table, nan_policy), 0)
    weight *= double(~missing)
    ties, n = Ties(table), tf.reduce_sum(weight)
    sizes = ties.totals(weight)
    score = _concordance(double(ties.unsorted(ties.groups)), weight)
    ordered, tied = n * (n - 1), tf.reduce_sum(sizes * (sizes - 1), 1)
    if variant == "b":
        tau = 2 * score / tf.sqrt(ordered - tied[0]) / tf.sqrt(ordered - tied[1])
    else:
        levels = tf.reduce_min(tf.reduce_sum(tf.minimum(sizes, 1), 1))
        tau = 2 * score * levels / (n * n * (levels - 1))
    triples = tf.reduce_sum(sizes * (sizes - 1) * (sizes - 2), 1)
    variance = (ordered * (2 * n + 5) - tf.reduce_sum(sizes * (sizes - 1) * (2 * sizes + 5))) / 18
    variance += tied[0] * tied[1] / (2 * ordered) + ratio(triples[0] * triples[1], 9 * ordered * (n - 2), 0)
    pvalue = _sided(_special.ndtr(-tf.abs(score) / tf.sqrt(variance)), score, alternative)
    if method == "auto":
        exact = tf.equal(tied[0] + tied[1], 0) & ((n <= _EXACT_KENDALL) | (ordered / 2 - tf.abs(score) <= 2))
        pvalue = tf.where(exact, _exact_kendall(n, score, alternative), pvalue)
    undefined = tf.reduce_any(tf.equal(tied, ordered)) | (tf.reduce_any(missing) & (nan_policy != "omit"))
    return _Result(nan_where(undefined, _clipped(tau)), nan_where(undefined, pvalue))


@tfrewrite.translates("scipy.stats.linregress", masked=True)
def linregress(x: Any, y: Any, alternative: str = "two-sided") -> _Line:
    """The least-squares line through two vectors, without `intercept_stderr`."""
    arrays, weight = _samples([x, y], 0)
    if any(array.shape.rank != 1 for array in arrays):
        raise tfrewrite.Decline("it covers two vectors; flatten them")
    (x, y), count = map(double, arrays), tf.reduce_sum(weight)
    dx, dy = _centred(x, weight), _centred(y, weight)
    xx, xy, yy = (tf.reduce_sum(product) for product in (dx * dx, dx * dy, dy * dy))
    upright, flat, pair = map(_fitted_by_scipy, ([1, 1, 1], [0, 1, 2], [0, 1]), ([0, 1, 2], [1, 1, 1], [0, 1]))
    if upright is None:
        invalid(tf.equal(xx, 0) & (count > 1), "Cannot calculate a linear regression if all x values are identical")
    slope, r = ratio(xy, xx), _clipped(ratio(xy, tf.sqrt(xx) * tf.sqrt(yy)))
    if flat.rvalue == 0:
        invalid(tf.equal(count, 0), "Inputs must not be empty")
        r = where(tf.equal(xx * yy, 0), 0, r)
    two = tf.equal(count, 2) & tf.equal(slope, slope)
    pvalue = tf.where(two, double(tf.equal(yy, 0)), _significance(r, count, alternative))
    stderr = where(two, 0, tf.sqrt((1 - r * r) * yy / xx / (count - 2)))
    if np.isnan(pair.stderr):
        pvalue, stderr = nan_where(two, pvalue), nan_where(two, stderr)
    return _Line(slope, tf.reduce_sum((y - slope * x) * weight) / count, r, pvalue, stderr)


def _fitted_by_scipy(x: list[int], y: list[int]) -> Any:
    """None if it raises. SciPy's releases differ on upright and flat lines, and on two points."""
    with warnings.catch_warnings(), np.errstate(all="ignore"), contextlib.suppress(ValueError):
        warnings.simplefilter("ignore")
        return library("scipy.stats").linregress(x, y)
    return None
