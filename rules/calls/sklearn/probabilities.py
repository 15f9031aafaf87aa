"""Losses of predicted probabilities."""

from typing import Any

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite_rules.calls._arguments import double, float_dtype, invalid, known, one_of, rejected
from tfrewrite_rules.calls.sklearn._common import (
    Batch,
    class_columns,
    discrete,
    is_vector,
    positives,
    release,
    two_classes,
    vector,
    width,
)


def _probabilities(batch: Batch) -> tf.Tensor:
    """A column for each class."""
    given = tf.cast(batch.other, float_dtype(batch.other))
    invalid((given < 0) | (given > 1), "y_prob contains values outside [0, 1]")
    return tf.stack([1 - vector(given), vector(given)], 1) if is_vector(given) else given


def _outcomes(batch: Batch, count: int, labels: Any) -> tf.Tensor:
    if width(batch.truth) == 1:
        return double(class_columns(discrete(vector(batch.truth)), count, labels))
    if width(batch.truth) != count:
        rejected("y_true and y_prob contain different numbers of classes")
    if labels is not None:
        raise tfrewrite.Decline("`labels` is not covered for a one-hot y_true; leave it out")
    two_classes(discrete(batch.truth))
    return double(tf.not_equal(discrete(batch.truth), 0))


@tfrewrite.translates("sklearn.metrics.log_loss", masked=True)
def log_loss(
    y_true: Any,
    y_proba: Any = None,
    *,
    normalize: bool = True,
    sample_weight: Any = None,
    labels: Any = None,
    y_pred: Any = None,
) -> tf.Tensor:
    """For class labels and for one-hot targets."""
    if (y_proba is None) == (y_pred is None):
        rejected("it takes either `y_proba` or `y_pred`")
    if release() < (1, 5):
        raise tfrewrite.Decline("before 1.5, scikit-learn clips and rescales the probabilities differently; upgrade it")
    batch = Batch(y_true, y_pred if y_proba is None else y_proba, sample_weight)
    given = _probabilities(batch)
    tiny = float(np.finfo(given.dtype.as_numpy_dtype).eps)
    logs = tf.math.log(tf.clip_by_value(double(given), tiny, 1 - tiny))
    return batch.mean(-tf.reduce_sum(_outcomes(batch, width(given), labels) * logs, 1), known(normalize, "normalize"))


@tfrewrite.translates("sklearn.metrics.brier_score_loss", masked=True)
def brier_score_loss(
    y_true: Any,
    y_proba: Any,
    *,
    sample_weight: Any = None,
    pos_label: Any = None,
    labels: Any = None,
    scale_by_half: Any = "auto",
) -> tf.Tensor:
    """Binary and multiclass."""
    one_of(scale_by_half, "scale_by_half", ("auto", True, False))
    batch = Batch(y_true, y_proba, sample_weight)
    given = double(_probabilities(batch))
    if is_vector(batch.other):
        truth = discrete(vector(batch.truth))
        low, high = two_classes(truth)
        if pos_label is None:
            pos_label = tf.where(tf.equal(low, high) & (tf.abs(high) <= 1), tf.ones_like(high), high)
        positive = positives(truth, pos_label)
        outcomes = double(tf.stack([~positive, positive], 1))
    else:
        outcomes = _outcomes(batch, width(given), labels)
    halved = width(given) < 3 if scale_by_half == "auto" else scale_by_half
    return batch.mean(tf.reduce_sum(tf.square(outcomes - given), 1)) * (0.5 if halved else 1)
