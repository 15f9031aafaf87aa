"""Regression errors and R². They are summed in float64, and given in the dtype that scikit-learn gives."""

from typing import Any

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite_rules._shapes import dims
from tfrewrite_rules.calls._arguments import (
    double,
    float_dtype,
    invalid,
    known,
    nan_where,
    one_of,
    ratio,
    rejected,
    same_size,
)
from tfrewrite_rules.calls._ties import Ties
from tfrewrite_rules.calls.sklearn._common import Batch, release, vector

_UNIFORM = "uniform_average"


class _Outputs(Batch):
    """Targets and predictions as float64 tables, with a column for each output."""

    def __init__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        super().__init__(y_true, y_pred, sample_weight)
        self.dtype = float_dtype(self.truth, self.other, *([] if sample_weight is None else [self.sample_weight]))
        self.truth, self.other = (double(y if y.shape.rank == 2 else y[:, None]) for y in (self.truth, self.other))
        same_size(dims(self.truth)[1], dims(self.other)[1], "y_true and y_pred have different numbers of outputs")
        self.error = self.truth - self.other

    def combined(self, each: tf.Tensor, multioutput: Any) -> tf.Tensor:
        if isinstance(multioutput, str):
            one_of(multioutput, "multioutput", ("raw_values", _UNIFORM))
            return tf.reduce_mean(each) if multioutput == _UNIFORM else tf.cast(each, self.dtype)
        shares = vector(double(multioutput))
        same_size(dims(shares)[0], dims(each)[0], "there must be as many custom weights as outputs")
        return tf.reduce_sum(each * shares) / tf.reduce_sum(shares)

    def variance(self, values: tf.Tensor) -> tf.Tensor:
        # After the shift, equal values give exactly zero.
        values -= tf.gather(values, tf.argmax(self.weight))
        return self.mean(tf.square(values - self.mean(values)))

    def explained(self, unexplained: tf.Tensor, multioutput: Any, force_finite: Any) -> tf.Tensor:
        variance = self.variance(self.truth)
        if known(force_finite, "force_finite"):
            each = 1 - ratio(unexplained, variance, double(tf.not_equal(unexplained, 0)))
        else:
            each = 1 - unexplained / variance
        if isinstance(multioutput, str) and multioutput == "variance_weighted":
            return ratio(tf.reduce_sum(each * variance), tf.reduce_sum(variance), tf.reduce_mean(each))
        return self.combined(each, _UNIFORM if multioutput is None else multioutput)

    def squared_log_errors(self) -> tf.Tensor:
        invalid((self.truth <= -1) | (self.other <= -1), "targets contain values less than or equal to -1")
        return self.mean(tf.square(tf.math.log1p(self.truth) - tf.math.log1p(self.other)))


@tfrewrite.translates("sklearn.metrics.mean_absolute_error", masked=True)
def mean_absolute_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = _UNIFORM
) -> tf.Tensor:
    """The weighted mean of |error|."""
    outputs = _Outputs(y_true, y_pred, sample_weight)
    return outputs.combined(outputs.mean(tf.abs(outputs.error)), multioutput)


@tfrewrite.translates("sklearn.metrics.mean_squared_error", masked=True)
def mean_squared_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = _UNIFORM, squared: bool = True
) -> tf.Tensor:
    """The weighted mean of error², or with the `squared=False` of older releases its root."""
    outputs = _Outputs(y_true, y_pred, sample_weight)
    each = outputs.mean(tf.square(outputs.error))
    return outputs.combined(each if known(squared, "squared") else tf.sqrt(each), multioutput)


@tfrewrite.translates("sklearn.metrics.root_mean_squared_error", masked=True)
def root_mean_squared_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = _UNIFORM
) -> tf.Tensor:
    """The root is taken for each output."""
    outputs = _Outputs(y_true, y_pred, sample_weight)
    return outputs.combined(tf.sqrt(outputs.mean(tf.square(outputs.error))), multioutput)


@tfrewrite.translates("sklearn.metrics.mean_squared_log_error", masked=True)
def mean_squared_log_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = _UNIFORM
) -> tf.Tensor:
    """The squared error of log(1 + y)."""
    outputs = _Outputs(y_true, y_pred, sample_weight)
    return outputs.combined(outputs.squared_log_errors(), multioutput)


@tfrewrite.translates("sklearn.metrics.root_mean_squared_log_error", masked=True)
def root_mean_squared_log_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = _UNIFORM
) -> tf.Tensor:
    """The root of the squared error of log(1 + y)."""
    outputs = _Outputs(y_true, y_pred, sample_weight)
    return outputs.combined(tf.sqrt(outputs.squared_log_errors()), multioutput)


@tfrewrite.translates("sklearn.metrics.mean_absolute_percentage_error", masked=True)
def mean_absolute_percentage_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = _UNIFORM
) -> tf.Tensor:
    """A target of zero counts as float64's epsilon."""
    outputs = _Outputs(y_true, y_pred, sample_weight)
    relative = tf.abs(outputs.error) / tf.maximum(tf.abs(outputs.truth), np.finfo("float64").eps)
    return outputs.combined(outputs.mean(relative), multioutput)


@tfrewrite.translates("sklearn.metrics.mean_pinball_loss", masked=True)
def mean_pinball_loss(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = _UNIFORM, alpha: Any = 0.5
) -> tf.Tensor:
    """The loss of a predicted quantile."""
    outputs = _Outputs(y_true, y_pred, sample_weight)
    alpha = double(alpha)
    invalid((alpha < 0) | (alpha > 1), "alpha must be in [0, 1]")
    return outputs.combined(outputs.mean(tf.where(outputs.error >= 0, alpha, alpha - 1) * outputs.error), multioutput)


@tfrewrite.translates("sklearn.metrics.median_absolute_error", masked=True)
def median_absolute_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = _UNIFORM
) -> tf.Tensor:
    """From one sort; with weights, the mean of the lower and the upper weighted median."""
    outputs = _Outputs(y_true, y_pred, sample_weight)
    if sample_weight is not None and release() < (1, 8):
        raise tfrewrite.Decline("before 1.8, scikit-learn defines the weighted median differently; upgrade it")
    errors = tf.transpose(tf.abs(outputs.error))
    ties = Ties(errors)
    errors, reached = ties.sorted(errors), tf.cumsum(ties.sorted(outputs.weight), axis=1)
    half, most = 0.5 * reached[:, -1:], tf.reduce_max(errors)
    lower, upper = (tf.reduce_min(tf.where(past, errors, most), 1) for past in (reached >= half, reached > half))
    return outputs.combined(0.5 * (lower + upper), multioutput)


@tfrewrite.translates("sklearn.metrics.explained_variance_score", masked=True)
def explained_variance_score(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = _UNIFORM, force_finite: bool = True
) -> tf.Tensor:
    """Like R², but blind to a constant offset."""
    outputs = _Outputs(y_true, y_pred, sample_weight)
    return outputs.explained(outputs.variance(outputs.error), multioutput, force_finite)


@tfrewrite.translates("sklearn.metrics.r2_score", masked=True)
def r2_score(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = _UNIFORM, force_finite: bool = True
) -> tf.Tensor:
    """NaN for fewer than two samples."""
    outputs = _Outputs(y_true, y_pred, sample_weight)
    score = outputs.explained(outputs.mean(tf.square(outputs.error)), multioutput, force_finite)
    return nan_where(tf.reduce_sum(outputs.kept) < 2, score)


@tfrewrite.translates("sklearn.metrics.max_error", masked=True)
def max_error(y_true: Any, y_pred: Any) -> tf.Tensor:
    """The largest |error|."""
    return tf.reduce_max(tf.abs(vector(_Outputs(y_true, y_pred).error)))


@tfrewrite.translates("sklearn.metrics.mean_tweedie_deviance", masked=True)
def mean_tweedie_deviance(y_true: Any, y_pred: Any, *, sample_weight: Any = None, power: float = 0) -> tf.Tensor:
    """For a constant power."""
    outputs = _Outputs(y_true, y_pred, sample_weight)
    y, mean, p = vector(outputs.truth), vector(outputs.other), known(power, "power")
    if 0 < p < 1:
        rejected("`power` must not be between 0 and 1")
    if p == 0:
        return outputs.mean(tf.square(y - mean))
    invalid(mean <= 0, "y_pred must be strictly positive")
    if p >= 1:
        invalid(y <= 0 if p >= 2 else y < 0, "y_true is outside the distribution's support")
    if p == 1:
        half = y * tf.math.log(tf.where(y > 0, y, mean) / mean) - y + mean
    elif p == 2:
        half = tf.math.log(mean / y) + y / mean - 1
    else:
        half = tf.maximum(y, 0) ** (2 - p) / ((1 - p) * (2 - p)) - y * mean ** (1 - p) / (1 - p)
        half += mean ** (2 - p) / (2 - p)
    return 2 * outputs.mean(half)


@tfrewrite.translates("sklearn.metrics.mean_poisson_deviance", masked=True)
def mean_poisson_deviance(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> tf.Tensor:
    """The Tweedie deviance of power 1."""
    return mean_tweedie_deviance(y_true, y_pred, sample_weight=sample_weight, power=1)


@tfrewrite.translates("sklearn.metrics.mean_gamma_deviance", masked=True)
def mean_gamma_deviance(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> tf.Tensor:
    """The Tweedie deviance of power 2."""
    return mean_tweedie_deviance(y_true, y_pred, sample_weight=sample_weight, power=2)
