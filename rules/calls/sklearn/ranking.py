"""Metrics of scores: ROC and precision-recall curves, and the areas under them."""

from typing import Any

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend.arrays import Masked
from tfrewrite_rules._shapes import dims
from tfrewrite_rules.calls._arguments import (
    double,
    filled,
    invalid,
    known,
    one_of,
    ratio,
    rejected,
    rows,
    same_size,
    tensor,
)
from tfrewrite_rules.calls._ties import Ties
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

_AVERAGES = (None, "micro", "macro", "weighted", "samples")


class _Thresholds:
    """For binary problems, one a row: the weight of positives and negatives at, and down to, each distinct score."""

    def __init__(self, positive: tf.Tensor, scores: tf.Tensor, weight: tf.Tensor) -> None:
        self.ties = Ties(scores, descending=True)
        positive_weight = tf.cast(positive, tf.float64) * weight
        self.hits, self.misses = self.ties.totals(positive_weight), self.ties.totals(weight - positive_weight)
        self.tps, self.fps = tf.cumsum(self.hits, axis=1), tf.cumsum(self.misses, axis=1)


def _roc_areas(positive: tf.Tensor, scores: tf.Tensor, weight: tf.Tensor, max_fpr: float = 1) -> tf.Tensor:
    at = _Thresholds(positive, scores, weight)
    all_positive, all_negative = at.tps[:, -1], at.fps[:, -1]
    if release() < (1, 6):
        invalid(tf.equal(all_positive * all_negative, 0), "Only one class present in y_true")
    if max_fpr == 1:
        return ratio(tf.reduce_sum(at.misses * (at.tps - 0.5 * at.hits), 1), all_positive * all_negative)
    # Each tie is a straight piece of the curve, cut off at max_fpr.
    run = tf.minimum(at.misses, tf.maximum(max_fpr * all_negative[:, None] - (at.fps - at.misses), 0))
    height = at.tps - at.hits + 0.5 * at.hits * ratio(run, at.misses, 0)
    area = ratio(tf.reduce_sum(run * height, 1), all_positive * all_negative)
    least = 0.5 * max_fpr**2
    return 0.5 * (1 + (area - least) / (max_fpr - least))


def _precision_areas(positive: tf.Tensor, scores: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
    at = _Thresholds(positive, scores, weight)
    return ratio(tf.reduce_sum(at.hits * ratio(at.tps, at.tps + at.fps, 0), 1), at.tps[:, -1], 0)


def _over_columns(areas: Any, truth: tf.Tensor, batch: Batch, average: str | None) -> tf.Tensor:
    """Averages the areas of a table of binary problems."""
    positive, scores, weight = tf.equal(truth, 1), batch.other, batch.weight
    if average == "micro":
        weights = tf.broadcast_to(weight[:, None], tf.shape(scores))
        return areas(*(tf.reshape(x, [1, -1]) for x in (positive, scores, weights)))[0]
    if average == "samples":
        each, shares = areas(positive, scores, tf.ones([], tf.float64)), weight
    else:
        each = areas(tf.transpose(positive), tf.transpose(scores), weight)
        if average != "weighted":
            return each if average is None else tf.reduce_mean(each)
        shares = batch.mean(truth, normalize=False)
    total = tf.reduce_sum(tf.where(tf.equal(shares, 0), shares, each * shares))
    return ratio(total, tf.reduce_sum(shares), 0)


def _multilabel(batch: Batch) -> tf.Tensor:
    same_size(width(batch.truth), width(batch.other), "y_true and y_score have different numbers of columns")
    truth = discrete(batch.truth)
    positives(truth)
    return truth


def _is_multilabel(batch: Batch) -> bool:
    return not is_vector(batch.other) and width(batch.truth) > 1


def _classes(batch: Batch, labels: Any = None) -> tf.Tensor:
    if width(batch.other) == 2:
        rejected("for two classes, y_score must be the positive class's column alone")
    return class_columns(discrete(vector(batch.truth)), width(batch.other), labels, ordered=True)


def _one_against_one(columns: tf.Tensor, batch: Batch, average: str | None) -> tf.Tensor:
    member = tf.cast(columns, tf.float64) * batch.kept[:, None]
    at = _Thresholds(tf.transpose(columns), tf.transpose(batch.other), batch.kept)
    # wins[a, b] counts the pairs of an a and a b that column a puts in the right order.
    wins = tf.matmul(at.ties.spread(at.tps - 0.5 * at.hits), member)
    counts = tf.reduce_sum(member, 0)
    pairs = counts[:, None] * counts * (1 - np.eye(width(columns)))
    shares = tf.cast(pairs > 0, tf.float64) * (counts[:, None] + counts if average == "weighted" else 1)
    return ratio(tf.reduce_sum(ratio(wins, pairs, 0) * shares), tf.reduce_sum(shares))


@tfrewrite.translates("sklearn.metrics.roc_auc_score", masked=True)
def roc_auc_score(
    y_true: Any,
    y_score: Any,
    *,
    average: str | None = "macro",
    sample_weight: Any = None,
    max_fpr: float | None = None,
    multi_class: str = "raise",
    labels: Any = None,
) -> tf.Tensor:
    """The exact area, ties included, from one sort: binary, partial, multilabel, one-vs-rest and one-vs-one."""
    one_of(average, "average", _AVERAGES)
    one_of(multi_class, "multi_class", ("raise", "ovr", "ovo"))
    limit = 1 if max_fpr is None else known(max_fpr, "max_fpr")
    if not 0 < limit <= 1:
        rejected("`max_fpr` must be in (0, 1]")
    batch = Batch(y_true, y_score, sample_weight)
    if is_vector(batch.other):
        truth = discrete(vector(batch.truth))
        positive = tf.equal(truth, two_classes(truth)[1])
        return _roc_areas(positive[None], vector(batch.other)[None], batch.weight, limit)[0]
    if _is_multilabel(batch):
        return _over_columns(
            lambda y, scores, weight: _roc_areas(y, scores, weight, limit), _multilabel(batch), batch, average
        )
    columns = _classes(batch, labels)
    if multi_class == "raise" or limit != 1 or average == "samples":
        rejected("several classes need multi_class='ovr' or 'ovo', no `max_fpr`, and another average than 'samples'")
    sums = tf.reduce_sum(double(batch.other), 1)
    invalid(tf.abs(sums - 1) > 1e-8 + 1e-5 * sums, "Target scores need to be probabilities for multiclass roc_auc")
    if multi_class == "ovr":
        return _over_columns(_roc_areas, tf.cast(columns, tf.int32), batch, average)
    if sample_weight is not None or average not in ("macro", "weighted"):
        rejected("multi_class='ovo' takes no `sample_weight`, and only the averages 'macro' and 'weighted'")
    return _one_against_one(columns, batch, average)


@tfrewrite.translates("sklearn.metrics.average_precision_score", masked=True)
def average_precision_score(
    y_true: Any, y_score: Any, *, average: str | None = "macro", pos_label: Any = 1, sample_weight: Any = None
) -> tf.Tensor:
    """Binary, multilabel and multiclass, from one sort."""
    one_of(average, "average", _AVERAGES)
    batch = Batch(y_true, y_score, sample_weight)
    if is_vector(batch.other):
        truth = discrete(vector(batch.truth))
        low, high = two_classes(truth)
        positive = positives(truth, pos_label)
        invalid((low < high) & ~tf.reduce_any(positive), "pos_label is not a valid label")
        return _precision_areas(positive[None], vector(batch.other)[None], batch.weight)[0]
    if known(pos_label, "pos_label") != 1:
        rejected("`pos_label` is fixed to 1 unless the target is binary")
    truth = _multilabel(batch) if _is_multilabel(batch) else tf.cast(_classes(batch), tf.int32)
    return _over_columns(_precision_areas, truth, batch, average)


def _curve(y_true: Any, y_score: Any, pos_label: Any, sample_weight: Any) -> tuple[_Thresholds, tf.Tensor, tf.Tensor]:
    """The counts of one problem, its thresholds from the highest down, and which of those exist."""
    batch = Batch(y_true, y_score, sample_weight)
    scores = vector(batch.other)
    if sample_weight is not None:
        scores = filled(scores, tf.not_equal(batch.weight, 0))
    at = _Thresholds(positives(discrete(vector(batch.truth)), pos_label)[None], scores[None], batch.weight)
    thresholds = at.ties.largest(scores if scores.dtype == tf.float32 else double(scores))[0]
    present = at.ties.present()[0]
    return at, tf.cast(tf.where(present, thresholds, thresholds[0]), scores.dtype), present


def _following(x: tf.Tensor) -> tf.Tensor:
    return tf.concat([x[1:], tf.zeros([1], x.dtype)], 0)


def _with_ends(corners: tf.Tensor, present: tf.Tensor) -> tf.Tensor:
    return present & (corners | tf.equal(tf.range(dims(present)[0]), 0) | ~_following(present))


@tfrewrite.translates("sklearn.metrics.roc_curve", masked=True)
def roc_curve(
    y_true: Any, y_score: Any, *, pos_label: Any = None, sample_weight: Any = None, drop_intermediate: bool = True
) -> tuple[Masked, ...]:
    """Arrays whose length depends on the data, for `auc`, a reduction or an index."""
    at, thresholds, keep = _curve(y_true, y_score, pos_label, sample_weight)
    hits, misses, tps, fps = at.hits[0], at.misses[0], at.tps[0], at.fps[0]
    if known(drop_intermediate, "drop_intermediate"):
        keep = _with_ends(tf.not_equal(hits, _following(hits)) | tf.not_equal(misses, _following(misses)), keep)
    keep = tf.concat([[True], keep], 0)
    top = tf.constant([np.inf], tf.float64) if release() >= (1, 3) else double(thresholds[:1]) + 1
    fpr, tpr = (ratio(tf.pad(counts, [[1, 0]]), counts[-1]) for counts in (fps, tps))
    dtype = thresholds.dtype if release() < (1, 8) and thresholds.dtype.is_floating else tf.float64
    return Masked(fpr, keep), Masked(tpr, keep), Masked(tf.cast(tf.concat([top, double(thresholds)], 0), dtype), keep)


@tfrewrite.translates("sklearn.metrics.precision_recall_curve", masked=True)
def precision_recall_curve(
    y_true: Any, y_score: Any, *, pos_label: Any = None, sample_weight: Any = None, drop_intermediate: bool = False
) -> tuple[Masked, ...]:
    """Arrays whose length depends on the data, for `auc`, a reduction or an index."""
    at, thresholds, keep = _curve(y_true, y_score, pos_label, sample_weight)
    hits, tps, fps = at.hits[0], at.tps[0], at.fps[0]
    if known(drop_intermediate, "drop_intermediate"):
        keep = _with_ends(tf.not_equal(hits, 0) | tf.not_equal(_following(hits), 0), keep)
    precision = tf.concat([ratio(tps, tps + fps, 0)[::-1], [1]], 0)
    recall = tf.concat([ratio(tps, tps[-1], 1)[::-1], [0]], 0)
    points = tf.concat([keep[::-1], [True]], 0)
    return Masked(precision, points), Masked(recall, points), Masked(thresholds[::-1], keep[::-1])


@tfrewrite.translates("sklearn.metrics.auc", masked=True)
def auc(x: Any, y: Any) -> tf.Tensor:
    """The trapezoidal rule over a rising or a falling x."""
    arrays, keep = rows(x, y)
    x, y = (double(vector(array)) for array in arrays)
    count = dims(x)[0]
    if keep is not None:
        # Repeating the last point adds no area.
        count = tf.reduce_sum(tf.cast(keep, tf.int32))
        places = tf.minimum(tf.range(dims(x)[0]), tf.maximum(count - 1, 0))
        x, y = (tf.gather(Masked(array, keep).compacted().values, places) for array in (x, y))
    invalid(tf.less(count, 2), "At least 2 points are needed to compute area under curve")
    steps = x[1:] - x[:-1]
    falling = tf.reduce_any(steps < 0)
    invalid(falling & ~(steps <= 0), "x is neither increasing nor decreasing")
    area = 0.5 * tf.reduce_sum(steps * (y[1:] + y[:-1]))
    return tf.where(falling, -area, area)


@tfrewrite.translates("sklearn.metrics.top_k_accuracy_score", masked=True)
def top_k_accuracy_score(
    y_true: Any, y_score: Any, *, k: Any = 2, normalize: bool = True, sample_weight: Any = None, labels: Any = None
) -> tf.Tensor:
    """Counts the scores ahead of the true class's; of equal ones, the later class is ahead."""
    batch = Batch(y_true, y_score, sample_weight)
    k = tf.cast(tensor(k), tf.int32)
    if is_vector(batch.other):
        scores = double(vector(batch.other))
        higher = class_columns(discrete(vector(batch.truth)), 2, labels, ordered=True)[:, 1]
        threshold = 0.5 * double(tf.reduce_all((scores >= 0) & (scores <= 1)))
        hits = tf.equal(scores > threshold, higher) | (k > 1)
    else:
        scores, columns = double(batch.other), tf.cast(_classes(batch, labels), tf.float64)
        own = tf.reduce_sum(scores * columns, 1, keepdims=True)
        ahead = (scores > own) | (tf.equal(scores, own) & (tf.cumsum(columns, axis=1, exclusive=True) > 0))
        hits = tf.reduce_sum(tf.cast(ahead, tf.int32), 1) < k
    return batch.mean(hits, known(normalize, "normalize"))
