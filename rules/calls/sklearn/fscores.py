"""Precision, recall, F-scores and the Jaccard index, with every average."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend.arrays import Masked
from tfrewrite_rules.calls._arguments import double, invalid, known, one_of, ratio, rejected, tensor
from tfrewrite_rules.calls.sklearn._common import (
    Batch,
    class_slots,
    discrete,
    indicators,
    label_list,
    release,
    two_classes,
    vector,
    width,
)


class _Counts:
    """The weight of hits, of true members and of predicted members: of each class, or else of each sample."""

    def __init__(self, batch: Batch, labels: Any, pos_label: Any, average: str | None) -> None:
        one_of(average, "average", (None, "binary", "micro", "macro", "weighted", "samples"))
        self.batch, self.average = batch, average
        #: Which entries exist, where that depends on the data.
        self.present: tf.Tensor | None = None
        counts = self._of_tables(labels) if batch.are_tables() else self._of_vectors(labels, pos_label)
        if average == "micro":
            counts, self.present = [tf.reduce_sum(count, keepdims=True) for count in counts], None
        self.hits, self.true, self.predicted = counts

    def _of_tables(self, labels: Any) -> list[tf.Tensor]:
        if self.average == "binary":
            rejected("the target is multilabel but average='binary'; choose another average")
        true, predicted = (tf.not_equal(y, 0) for y in indicators(self.batch))
        if labels is not None:
            columns = label_list(labels)
            inside = tf.clip_by_value(columns, 0, width(true) - 1)
            invalid(tf.not_equal(columns, inside), "All labels must be in [0, n labels) for multilabel targets")
            true, predicted = (tf.gather(y, inside, axis=1) for y in (true, predicted))
        if self.average != "samples":
            return self._of_columns(true, predicted)
        self.present = self.batch.keep
        return [tf.reduce_sum(double(y), 1) * self.batch.weight for y in (true & predicted, true, predicted)]

    def _of_vectors(self, labels: Any, pos_label: Any) -> list[tf.Tensor]:
        if self.average == "samples":
            rejected("average='samples' is only for multilabel targets")
        true, predicted = discrete(vector(self.batch.truth)), discrete(vector(self.batch.other))
        both = tf.concat([true, predicted], 0)
        if self.average == "binary":
            low, high = two_classes(both)
            labels = tf.cast(tensor(pos_label), tf.int64)[None]
            invalid((low < high) & tf.not_equal(labels, low) & tf.not_equal(labels, high), "pos_label is not valid")
        if labels is not None:
            labels = label_list(labels)
            return self._of_columns(tf.equal(true[:, None], labels), tf.equal(predicted[:, None], labels))
        slots, self.present = class_slots(both)
        size, weight = self.batch.size, self.batch.weight
        terms = (
            (weight * double(tf.equal(true, predicted)), slots[:size]),
            (weight, slots[:size]),
            (weight, slots[size:]),
        )
        return [tf.math.unsorted_segment_sum(values, places, 2 * size) for values, places in terms]

    def _of_columns(self, true: tf.Tensor, predicted: tf.Tensor) -> list[tf.Tensor]:
        return [self.batch.mean(y, normalize=False) for y in (true & predicted, true, predicted)]

    def each(self, values: tf.Tensor) -> Any:
        return values if self.present is None else Masked(values, self.present)

    def score(self, top: tf.Tensor, bottom: tf.Tensor, zero_division: Any) -> Any:
        """Averages top / bottom, leaving out what is NaN."""
        fallback = known(zero_division, "zero_division")
        if fallback == fallback:
            one_of(fallback, "zero_division", ("warn", 0, 1))
        scores = ratio(top, bottom, 0 if fallback == "warn" else fallback)
        if self.average is None:
            return self.each(scores)
        if self.average in ("binary", "micro"):
            return scores[0]
        counted = tf.ones_like(scores) if self.present is None else double(self.present)
        if fallback != fallback:
            scores, counted = ratio(top, bottom, 0), counted * double(tf.not_equal(bottom, 0))
        plain = ratio(tf.reduce_sum(scores * counted), tf.reduce_sum(counted))
        if self.average == "macro":
            return plain
        shares = counted * (self.true if self.average == "weighted" else self.batch.weight)
        return ratio(tf.reduce_sum(scores * shares), tf.reduce_sum(shares), plain)

    def f_score(self, beta: Any, zero_division: Any) -> Any:
        beta = known(beta, "beta")
        if beta < 0:
            rejected("`beta` must not be negative")
        if release() < (1, 4) and zero_division not in ("warn", 0):
            raise tfrewrite.Decline("before 1.4, scikit-learn applies this `zero_division` differently; upgrade it")
        if np.isposinf(beta):
            return self.score(self.hits, self.true, zero_division)
        return self.score((1 + beta**2) * self.hits, beta**2 * self.true + self.predicted, zero_division)


@tfrewrite.translates("sklearn.metrics.precision_recall_fscore_support", masked=True)
def precision_recall_fscore_support(
    y_true: Any,
    y_pred: Any,
    *,
    beta: float = 1.0,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = None,
    warn_for: Any = ("precision", "recall", "f-score"),
    sample_weight: Any = None,
    zero_division: Any = "warn",
) -> tuple[Any, ...]:
    """All four from one count. A graph gives no warnings, whatever `warn_for` says."""
    counts = _Counts(Batch(y_true, y_pred, sample_weight), labels, pos_label, average)
    support = tf.cast(counts.true, tf.int64) if sample_weight is None else counts.true
    return (
        counts.score(counts.hits, counts.predicted, zero_division),
        counts.score(counts.hits, counts.true, zero_division),
        counts.f_score(beta, zero_division),
        counts.each(support) if average is None else None,
    )


def _score(formula: Callable[[_Counts, Any], Any]) -> Any:
    """The translation of the score that has the formula's name. They all take the same arguments."""

    def score(
        y_true: Any,
        y_pred: Any,
        *,
        labels: Any = None,
        pos_label: Any = 1,
        average: str | None = "binary",
        sample_weight: Any = None,
        zero_division: Any = "warn",
    ) -> Any:
        return formula(_Counts(Batch(y_true, y_pred, sample_weight), labels, pos_label, average), zero_division)

    score.__name__, score.__doc__ = formula.__name__, formula.__doc__
    return tfrewrite.translates(f"sklearn.metrics.{formula.__name__}", masked=True)(score)


@_score
def precision_score(counts: _Counts, zero_division: Any) -> Any:
    """Hits over predictions, averaged over the classes present."""
    return counts.score(counts.hits, counts.predicted, zero_division)


@_score
def recall_score(counts: _Counts, zero_division: Any) -> Any:
    """Hits over true members, averaged over the classes present."""
    return counts.score(counts.hits, counts.true, zero_division)


@_score
def f1_score(counts: _Counts, zero_division: Any) -> Any:
    """Averaged over the classes present."""
    return counts.f_score(1, zero_division)


@tfrewrite.translates("sklearn.metrics.fbeta_score", masked=True)
def fbeta_score(
    y_true: Any,
    y_pred: Any,
    *,
    beta: float,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
    zero_division: Any = "warn",
) -> Any:
    """Averaged over the classes present."""
    counts = _Counts(Batch(y_true, y_pred, sample_weight), labels, pos_label, average)
    return counts.f_score(beta, zero_division)


@_score
def jaccard_score(counts: _Counts, zero_division: Any) -> Any:
    """Intersection over union, averaged over the classes present."""
    one_of(known(zero_division, "zero_division"), "zero_division", ("warn", 0, 1))
    return counts.score(counts.hits, counts.true + counts.predicted - counts.hits, zero_division)


@tfrewrite.translates("sklearn.metrics.multilabel_confusion_matrix", masked=True)
def multilabel_confusion_matrix(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, labels: Any = None, samplewise: bool = False
) -> Any:
    """A 2 by 2 table for each class, or for each sample."""
    batch = Batch(y_true, y_pred, sample_weight)
    samplewise = known(samplewise, "samplewise")
    counts = _Counts(batch, labels, 1, "samples" if samplewise else None)
    total = tf.reduce_sum(batch.weight)
    if samplewise:
        total = batch.weight * double(width(batch.truth) if labels is None else tf.size(tensor(labels)))
    alarms, missed = counts.predicted - counts.hits, counts.true - counts.hits
    tables = tf.reshape(tf.stack([total - counts.true - alarms, alarms, missed, counts.hits], 1), [-1, 2, 2])
    return counts.each(tf.cast(tables, tf.int64) if sample_weight is None else tables)
