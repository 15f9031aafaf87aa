"""ROC and precision-recall metrics against scikit-learn."""

import numpy as np
import pytest
import tensorflow as tf
from library_calls import agree_under_xla, agrees, agrees_masked, assert_same, expected, traced, translation
from sklearn import metrics

import tfrewrite
from tfrewrite.extend.arrays import Masked

AUC, AP = "sklearn.metrics.roc_auc_score", "sklearn.metrics.average_precision_score"
CURVES = ["sklearn.metrics.roc_curve", "sklearn.metrics.precision_recall_curve"]
TOP_K = "sklearn.metrics.top_k_accuracy_score"


def binary(rng, *shape):
    """Labels, and scores that tie."""
    y = rng.random(shape) < rng.uniform(0.2, 0.8)
    return y.astype("float32"), np.round(0.3 * y + rng.normal(size=shape), 1).astype("float32")


def multiclass(rng, n, classes):
    y = rng.permutation(np.resize(classes, n))
    scores = rng.integers(1, 4, (n, len(classes))).astype("float64")
    return y, scores / scores.sum(1, keepdims=True)


def weights(rng, n):
    """Some are zero, but not all: scikit-learn has no single answer to that where there is one class."""
    return rng.integers(0 if n > 3 else 1, 5, n) / 4


@pytest.mark.parametrize("name", [AUC, AP, *CURVES])
def test_binary(name):
    rng = np.random.default_rng(0)
    for n in (1, 2, 3, 9, 40, 40):
        y, scores = binary(rng, n)
        agrees(name, y, scores)
        agrees(name, y[:, None].astype(bool), scores[:, None].astype("float64"), sample_weight=weights(rng, n))
        agrees(name, (2 * y - 1).astype("int32"), (3 * scores).astype("int64"))
        agrees_masked(name, rng.random(n) < 0.6, y, scores, sample_weight=weights(rng, n))
    for labels in (0 * y, 0 * y + 1, y + 1, y + 2, y / 2, np.arange(n) % 3):
        agrees(name, labels, scores)
    for odd in (np.nan, np.inf, -0.0):
        agrees(name, y, np.where(np.arange(n) % 3, scores, odd))
    agrees(name, y, 0 * scores)
    if name != AP:  # There, scikit-learn fails with an IndexError.
        assert not agrees(name, y, scores, sample_weight=np.zeros(n))
    agrees_masked(name, np.zeros(n, bool), y, scores)


@pytest.mark.parametrize("name", CURVES)
def test_curve_options_and_area(name):
    rng = np.random.default_rng(1)
    for n in (2, 5, 30, 30):
        y, scores = binary(rng, n)
        for drop in (False, True):
            assert agrees(name, y + 4, scores, pos_label=4, drop_intermediate=drop)
        order = slice(0, 2) if "roc" in name else slice(1, None, -1)
        curve = translation(name)(tf.constant(y), tf.constant(scores))[order]
        want = expected(
            lambda y, scores, order=order: metrics.auc(*getattr(metrics, name[16:])(y, scores)[order]), y, scores
        )
        assert_same(traced(translation("sklearn.metrics.auc"), *curve), want)


def test_auc_of_plain_points():
    y = np.array([1.0, 4, 2, 0])
    for x in ([0, 1, 1, 5], [5, 2, 2, 0], [0, 2, 1, 3]):
        agrees("sklearn.metrics.auc", np.array(x), y)
        agrees_masked("sklearn.metrics.auc", np.array([True, False, True, True]), np.array(x), y)
    assert not agrees("sklearn.metrics.auc", y[:1], y[:1])


def test_partial_auc():
    rng = np.random.default_rng(2)
    for max_fpr in (0.05, 0.25, 0.5, 0.99, 1):
        assert agrees(AUC, *binary(rng, 40), max_fpr=max_fpr, sample_weight=weights(rng, 40))
    assert agrees(AUC, *binary(rng, 40, 3), max_fpr=0.3)


@pytest.mark.parametrize("name", [AUC, AP])
@pytest.mark.parametrize("average", [None, "micro", "macro", "weighted", "samples"])
def test_multilabel(name, average):
    rng = np.random.default_rng(3)
    y, scores = binary(rng, 12, 5)
    y[:, 0], y[:, 1] = np.arange(12) % 2, 1 - np.arange(12) % 2
    assert agrees(name, y, scores, average=average)
    agrees_masked(name, rng.random(12) < 0.7, y, scores, average=average, sample_weight=weights(rng, 12))
    y[:, 3] = 0
    agrees(name, y, scores, average=average)


@pytest.mark.parametrize("average", [None, "micro", "macro", "weighted"])
def test_multiclass(average):
    rng = np.random.default_rng(4)
    for classes in ([0, 1, 2], [-7, 3, 500, 10**12]):
        y, scores = multiclass(rng, 21, classes)
        absent = np.where(y == classes[1], classes[0], y)
        assert agrees(AP, y, scores, average=average)
        assert agrees(AUC, y, scores, multi_class="ovr", average=average, sample_weight=weights(rng, 21))
        for kind in ["ovr", "ovo"] if average in ("macro", "weighted") else ["ovr"]:
            agrees_masked(AUC, rng.random(21) < 0.8, y, scores, multi_class=kind, average=average)
            agrees(AUC, absent, scores, multi_class=kind, average=average, labels=classes)
            assert not agrees(AUC, absent, scores, multi_class=kind, average=average)
            assert not agrees(AUC, y, 2 * scores, multi_class=kind, average=average)


def test_top_k_accuracy():
    rng = np.random.default_rng(5)
    y, scores = multiclass(rng, 30, [1, 2, 5, 6])
    for k in (1, 2, 3):
        assert agrees(TOP_K, y, scores, k=k, sample_weight=weights(rng, 30), normalize=k > 1)
        assert agrees(TOP_K, np.minimum(y, 5), scores, k=k, labels=[1, 2, 5, 6])
        assert agrees(TOP_K, *binary(rng, 30), k=k)
    assert agrees(TOP_K, y % 2, scores[:, 0] * 2, k=1)


def test_arrays_picked_by_different_masks_are_lined_up():
    rng = np.random.default_rng(6)
    y, scores = binary(rng, 20)
    first = np.arange(20) % 2 == 0
    picked = Masked(tf.constant(y), tf.constant(first))
    want = metrics.roc_auc_score(y[first], scores[~first])
    assert_same(traced(translation(AUC), picked, Masked(tf.constant(scores), tf.constant(~first))), want)
    assert_same(traced(translation(AUC), picked, tf.constant(scores[~first])), want)
    assert_same(traced(translation(AUC), picked, tf.constant(scores)), ValueError())


@pytest.mark.parametrize(
    ("shapes", "kwargs", "why"),
    [
        ([[8], [7]], {}, "inconsistent numbers"),
        ([[8], [8, 2]], {}, "positive class's column"),
        ([[8], [8, 3]], {}, "multi_class"),
        ([[8], [8]], {"average": "median"}, "`average` must be"),
        ([[8, 2, 2], [8, 2, 2]], {}, "one or two dimensions"),
    ],
)
def test_calls_that_scikit_learn_rejects_are_declined(shapes, kwargs, why):
    with pytest.raises(tfrewrite.Decline, match=why):
        translation(AUC)(*map(tf.zeros, shapes), **kwargs)


def test_under_xla():
    rng = np.random.default_rng(7)
    y, scores = binary(rng, 50, 1)
    agree_under_xla(
        [
            *((name, (y, scores), {}) for name in [AUC, AP, *CURVES]),
            (AUC, binary(rng, 50, 3), {"average": "weighted", "max_fpr": 0.5}),
            (AUC, multiclass(rng, 50, [0, 9, 900]), {"multi_class": "ovo"}),
            (TOP_K, multiclass(rng, 50, [0, 1, 2]), {}),
            ("sklearn.metrics.auc", (np.sort(scores, 0), y), {}),
        ]
    )


def test_a_million_scores_under_xla():
    rng = np.random.default_rng(8)
    y = rng.random(1_000_000) < 0.01
    agree_under_xla([(AUC, (y, (y + rng.normal(size=y.shape)).astype("float32")), {})], rtol=1e-9)
