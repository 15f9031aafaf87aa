"""Summaries of samples and histograms from `scipy.stats`."""

import math
from typing import Any

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend.arrays import Masked
from tfrewrite_rules._shapes import dims
from tfrewrite_rules.calls._arguments import (
    double,
    float_dtype,
    invalid,
    known,
    nan_where,
    one_of,
    rejected,
    rows,
    tensor,
)
from tfrewrite_rules.calls._ties import Ties
from tfrewrite_rules.calls.scipy import _special
from tfrewrite_rules.calls.scipy._special import where


class _Moments:
    """Deviations from the mean along an axis. Reductions keep that axis."""

    def __init__(self, a: Any, axis: Any, nan_policy: str) -> None:
        one_of(nan_policy, "nan_policy", ("propagate", "omit", "raise"))
        x = tensor(a.filled(0) if isinstance(a, Masked) else a)
        self.axis, self.dtype, x = known(axis, "axis"), float_dtype(x), double(x)
        self.counted = tf.equal(x, x) if nan_policy == "omit" else tf.ones_like(x, tf.bool)
        if isinstance(a, Masked):
            self.counted &= a.broadcast_mask()
        if nan_policy == "raise":
            invalid(tf.not_equal(x, x), "The input contains nan values")
        self.count = tf.reduce_sum(double(self.counted), self.axis, keepdims=True)
        centre = self.mean(x)
        self.deviations = x - centre
        self.variance = self.mean(tf.square(self.deviations))
        #: Where the spread is only rounding.
        self.flat = self.variance <= tf.square(float(np.finfo(self.dtype.as_numpy_dtype).eps) * centre)

    def mean(self, x: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(where(~self.counted, 0, x), self.axis, keepdims=True) / self.count

    def result(self, value: tf.Tensor) -> tf.Tensor:
        value = tf.cast(nan_where(self.flat, value), self.dtype)
        return tf.reshape(value, []) if self.axis is None else tf.squeeze(value, self.axis)


@tfrewrite.translates("scipy.stats.zscore", masked=True)
def zscore(a: Any, axis: Any = 0, ddof: Any = 0, nan_policy: str = "propagate") -> Any:
    """A constant input gives NaN."""
    moments = _Moments(a, axis, nan_policy)
    spread = tf.sqrt(moments.variance * moments.count / (moments.count - double(ddof)))
    scores = tf.cast(nan_where(moments.flat, moments.deviations / spread), moments.dtype)
    return Masked(scores, a.mask) if isinstance(a, Masked) else scores


@tfrewrite.translates("scipy.stats.skew")
def skew(a: Any, axis: Any = 0, bias: bool = True, nan_policy: str = "propagate") -> tf.Tensor:
    """The third standardized moment."""
    moments = _Moments(a, axis, nan_policy)
    value, n = moments.mean(moments.deviations**3) / moments.variance**1.5, moments.count
    return moments.result(
        value if known(bias, "bias") else tf.where(n > 2, tf.sqrt((n - 1) * n) / (n - 2) * value, value)
    )


@tfrewrite.translates("scipy.stats.kurtosis")
def kurtosis(a: Any, axis: Any = 0, fisher: bool = True, bias: bool = True, nan_policy: str = "propagate") -> tf.Tensor:
    """The fourth standardized moment."""
    moments = _Moments(a, axis, nan_policy)
    value, n = moments.mean(moments.deviations**4) / moments.variance**2, moments.count
    if not known(bias, "bias"):
        value = tf.where(n > 3, ((n * n - 1) * value - 3 * (n - 1) ** 2) / ((n - 2) * (n - 3)) + 3, value)
    return moments.result(value - 3 if known(fisher, "fisher") else value)


@tfrewrite.translates("scipy.stats.entropy", masked=True)
def entropy(pk: Any, qk: Any = None, base: Any = None, axis: Any = 0) -> tf.Tensor:
    """Shannon's, or with `qk` the Kullback-Leibler divergence."""
    axis, arrays = known(axis, "axis"), [pk] if qk is None else [pk, qk]
    if any(isinstance(x, Masked) for x in arrays):
        arrays, keep = rows(*arrays)
        if any(x.shape.rank != 1 for x in arrays):
            raise tfrewrite.Decline("where the length depends on the data, it covers only vectors")
        arrays = [Masked(x, keep).filled(0) for x in arrays]
    arrays = [tensor(x) for x in arrays]
    shares = [double(x) + sum(tf.zeros_like(double(other)) for other in arrays) for x in arrays]
    shares = [x / tf.reduce_sum(x, axis, keepdims=True) for x in shares]
    total = tf.reduce_sum(_special.entr(*shares) if qk is None else _special.rel_entr(*shares), axis)
    if base is not None:
        if known(base, "base") <= 0:
            rejected("`base` must be positive")
        total /= math.log(known(base, "base"))
    return tf.cast(total, float_dtype(*arrays))


def _distribution(values: Any, weights: Any) -> tuple[tf.Tensor, tf.Tensor]:
    arrays, keep = rows(values, *([] if weights is None else [weights]))
    if any(len(dims(x)) != 1 for x in arrays):
        rejected("it needs vectors")
    mass = tf.ones_like(double(arrays[0])) if weights is None else double(arrays[1])
    mass = mass if keep is None else mass * double(keep)
    invalid(mass < 0, "All weights must be non-negative")
    invalid(~((tf.reduce_sum(mass) > 0) & (tf.reduce_sum(mass) < math.inf)), "The weights must have a positive sum")
    return double(arrays[0]), mass / tf.reduce_sum(mass)


@tfrewrite.translates("scipy.stats.wasserstein_distance", masked=True)
def wasserstein_distance(u_values: Any, v_values: Any, u_weights: Any = None, v_weights: Any = None) -> tf.Tensor:
    """The area between two distribution functions, from one sort."""
    (u, u_mass), (v, v_mass) = _distribution(u_values, u_weights), _distribution(v_values, v_weights)
    both = tf.concat([u, v], 0)
    ties = Ties(both[None])
    places, surplus = ties.sorted(both)[0], tf.cumsum(ties.sorted(tf.concat([u_mass, -v_mass], 0))[0])
    return tf.reduce_sum(tf.abs(surplus[:-1]) * (places[1:] - places[:-1]))
