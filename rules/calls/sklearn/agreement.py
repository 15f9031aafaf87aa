"""How well two labellings agree: accuracy, the confusion matrix, and the scores made from its margins."""

from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite_rules.calls._arguments import double, known, one_of, ratio
from tfrewrite_rules.calls.sklearn._common import Batch, discrete, indicators, vector
from tfrewrite_rules.calls.sklearn._confusion import Confusion


def _matches(batch: Batch) -> tf.Tensor:
    """A table of which labels are right, with a row for each sample."""
    if batch.are_tables():
        return tf.equal(*indicators(batch))
    return tf.equal(discrete(vector(batch.truth)), discrete(vector(batch.other)))[:, None]


@tfrewrite.translates("sklearn.metrics.accuracy_score", masked=True)
def accuracy_score(y_true: Any, y_pred: Any, *, normalize: bool = True, sample_weight: Any = None) -> tf.Tensor:
    """The share of samples whose labels are all right."""
    batch = Batch(y_true, y_pred, sample_weight)
    return batch.mean(tf.reduce_all(_matches(batch), 1), known(normalize, "normalize"))


@tfrewrite.translates("sklearn.metrics.zero_one_loss", masked=True)
def zero_one_loss(y_true: Any, y_pred: Any, *, normalize: bool = True, sample_weight: Any = None) -> tf.Tensor:
    """The share of samples with a wrong label."""
    batch = Batch(y_true, y_pred, sample_weight)
    return batch.mean(~tf.reduce_all(_matches(batch), 1), known(normalize, "normalize"))


@tfrewrite.translates("sklearn.metrics.hamming_loss", masked=True)
def hamming_loss(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> tf.Tensor:
    """The share of labels that are wrong."""
    batch = Batch(y_true, y_pred, sample_weight)
    return tf.reduce_mean(batch.mean(~_matches(batch)))


@tfrewrite.translates("sklearn.metrics.balanced_accuracy_score", masked=True)
def balanced_accuracy_score(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, adjusted: bool = False
) -> tf.Tensor:
    """The mean recall of the classes in y_true."""
    pairs = Confusion.of(Batch(y_true, y_pred, sample_weight))
    true = pairs.margins()[0]
    classes = tf.reduce_sum(double(tf.not_equal(true, 0)))
    recalls = tf.reduce_sum(ratio(tf.math.unsorted_segment_sum(pairs.hits, pairs.row, pairs.side), true, 0))
    return (recalls - 1) / (classes - 1) if known(adjusted, "adjusted") else recalls / classes


@tfrewrite.translates("sklearn.metrics.matthews_corrcoef", masked=True)
def matthews_corrcoef(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> tf.Tensor:
    """For any number of classes."""
    pairs = Confusion.of(Batch(y_true, y_pred, sample_weight))
    true, predicted = pairs.margins()
    covariance = tf.reduce_sum(pairs.hits) * tf.reduce_sum(true) - tf.reduce_sum(true * predicted)
    spreads = [tf.sqrt(tf.reduce_sum(margin * (tf.reduce_sum(margin) - margin))) for margin in (true, predicted)]
    return ratio(covariance, spreads[0] * spreads[1], 0)


@tfrewrite.translates("sklearn.metrics.cohen_kappa_score", masked=True)
def cohen_kappa_score(
    y1: Any,
    y2: Any,
    *,
    labels: Any = None,
    weights: str | None = None,
    sample_weight: Any = None,
    replace_undefined_by: Any = np.nan,
) -> tf.Tensor:
    """Unweighted, linear and quadratic; distances count the classes present, as scikit-learn's do."""
    one_of(weights, "weights", (None, "linear", "quadratic"))
    pairs = Confusion.of(Batch(y1, y2, sample_weight), labels)
    first, second = pairs.margins()
    total = tf.reduce_sum(second)
    apart = double(tf.abs(pairs.row - pairs.column))
    if weights is None:
        apart, by_chance = tf.minimum(apart, 1), tf.reduce_sum(first * (total - second))
    else:
        # The distance of two classes is the number of gaps between them, and its square counts pairs of such gaps.
        below = [tf.cumsum(margin) for margin in (first, second)]
        above = [tf.cumsum(margin, exclusive=True, reverse=True) for margin in (first, second)]
        if weights == "quadratic":
            apart, below = apart * apart, [2 * tf.cumsum(sums) - sums for sums in below]
        by_chance = tf.reduce_sum(below[0] * above[1] + below[1] * above[0])
    return ratio(by_chance - total * tf.reduce_sum(pairs.weight * apart), by_chance, replace_undefined_by)


@tfrewrite.translates("sklearn.metrics.confusion_matrix", masked=True)
def confusion_matrix(
    y_true: Any, y_pred: Any, *, labels: Any = None, sample_weight: Any = None, normalize: str | None = None
) -> Any:
    """Without `labels`, its shape depends on the data."""
    one_of(normalize, "normalize", (None, "true", "pred", "all"))
    batch = Batch(y_true, y_pred, sample_weight)
    matrix = Confusion.of(batch, labels)
    if normalize is not None:
        true, predicted = matrix.margins()
        totals = {"true": tf.gather(true, matrix.row), "pred": tf.gather(predicted, matrix.column)}
        matrix = replace(matrix, weight=ratio(matrix.weight, totals.get(normalize, tf.reduce_sum(true)), 0))
    elif batch.sample_weight is None or not batch.sample_weight.dtype.is_floating:
        matrix = replace(matrix, dtype=np.dtype("int64"))
    return matrix if labels is None else tf.reshape(matrix.cells(matrix.side**2), [matrix.side, matrix.side])
