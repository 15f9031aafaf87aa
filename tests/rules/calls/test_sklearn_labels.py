"""Metrics of predicted labels against scikit-learn."""

import numpy as np
import pytest
import tensorflow as tf
from library_calls import agree_under_xla, agrees, agrees_masked, assert_same, expected, traced, translation
from sklearn import metrics

import tfrewrite

M = "sklearn.metrics."
ALL_FOUR, KAPPA, CONFUSION = M + "precision_recall_fscore_support", M + "cohen_kappa_score", M + "confusion_matrix"
CLASSES = ([0, 1], [3], [0, 1, 2, 5], [-4, 2, 1000, 10**12])


def labellings(rng, classes, *shape):
    """The predictions miss the first class, where there are several others."""
    y = rng.choice(classes, shape)
    guess = np.where(rng.random(shape) < 0.5, y, rng.choice(classes, shape))
    return y, np.where(guess == classes[0], classes[-1], guess) if len(classes) > 2 else guess


def weights(rng, n):
    return rng.random(n) * (rng.random(n) < 0.8)


def scores_only(*args, **kwargs):
    """scikit-learn gives the support as floats where no prediction is right."""
    *scores, support = metrics.precision_recall_fscore_support(*args, **kwargs)
    return *scores, support if support is None or "sample_weight" in kwargs else support.astype("int64")


@pytest.mark.parametrize("average", [None, "binary", "micro", "macro", "weighted"])
def test_every_average_and_zero_division(average):
    rng = np.random.default_rng(0)
    for classes in CLASSES:
        for zero_division in ("warn", 1, np.nan):
            n = rng.choice([1, 4, 25])
            y, guess = labellings(rng, classes, n)
            options = {"average": average, "zero_division": zero_division}
            agrees(ALL_FOUR, y, guess, beta=0.5, library=scores_only, **options)
            agrees(ALL_FOUR, y, guess, labels=[9, classes[0], 1], sample_weight=weights(rng, n), **options)
            agrees_masked(M + "f1_score", rng.random(n) < 0.7, y, guess, sample_weight=weights(rng, n), **options)
        agrees(M + "jaccard_score", y, guess, average=average, labels=[9, 1], zero_division=1)
        agrees(M + "jaccard_score", y, guess, average=average)


@pytest.mark.parametrize("average", [None, "micro", "macro", "weighted", "samples"])
def test_multilabel(average):
    rng = np.random.default_rng(1)
    y, guess = labellings(rng, [0, 1], 12, 4)
    y[:, 2] = y[3] = guess[3] = guess[5] = 0
    for zero_division in (0, 1, np.nan):
        options = {"average": average, "zero_division": zero_division}
        assert agrees(ALL_FOUR, y.astype("float32"), guess > 0, **options)
        assert agrees(ALL_FOUR, y, guess, labels=[2, 0], sample_weight=weights(rng, 12), **options)
    agrees_masked(M + "jaccard_score", rng.random(12) < 0.7, y, guess, average=average, zero_division=1)
    assert not agrees(ALL_FOUR, y, guess, labels=[4], average=average)


@pytest.mark.parametrize("name", ["precision_score", "recall_score", "f1_score", "jaccard_score"])
def test_binary(name):
    y, guess = labellings(np.random.default_rng(2), [0, 1], 20, 1)
    assert agrees(M + name, y.astype("float32"), guess > 0)
    assert agrees(M + name, y[:, 0], guess, pos_label=0)
    assert agrees(M + name, 0 * y, 0 * guess)
    assert not agrees(M + name, y + 2, guess + 2)
    assert not agrees(M + name, y, guess + 1)
    assert not agrees(M + name, y, guess / 2)
    assert not agrees(M + name, y, guess * np.nan)
    agrees_masked(M + name, np.zeros(20, bool), y, guess)


def test_beta():
    y, guess = labellings(np.random.default_rng(3), CLASSES[2], 20)
    for beta in (0, 2, np.inf):
        assert agrees(M + "fbeta_score", y, guess, beta=beta, average=None, zero_division=1)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("accuracy_score", {}),
        ("zero_one_loss", {}),
        ("hamming_loss", {}),
        ("balanced_accuracy_score", {}),
        ("balanced_accuracy_score", {"adjusted": True}),
        ("matthews_corrcoef", {}),
        ("cohen_kappa_score", {"replace_undefined_by": 0.25}),
        ("cohen_kappa_score", {"weights": "linear"}),
        ("cohen_kappa_score", {"weights": "quadratic"}),
        ("cohen_kappa_score", {"weights": "quadratic", "labels": [5, 0, 7, 3, 2]}),
        ("confusion_matrix", {"labels": [5, 0, 7, 3, 2]}),
        *(("confusion_matrix", {"labels": [1, 0, 2], "normalize": way}) for way in ("true", "pred", "all")),
    ],
)
def test_agreement(name, options):
    rng = np.random.default_rng(4)
    for classes in CLASSES:
        y, guess = labellings(rng, classes, 24)
        agrees(M + name, y, guess[:, None], **options)
        agrees_masked(M + name, rng.random(24) < 0.6, y, guess, sample_weight=rng.integers(0, 9, 24) / 8, **options)


@pytest.mark.parametrize("normalize", [None, "true"])
def test_confusion_matrix_of_the_classes_present(normalize):
    def views(cm):
        picked = cm[0, -1], cm[-1], cm[:, 0], cm[0, :], cm.T[0], cm.astype("float32").sum(axis=0)
        return *picked, cm.ravel(), cm.sum(), cm.sum(1), cm.diagonal(), cm.trace(), cm.shape[1]

    rng = np.random.default_rng(7)
    for classes in CLASSES:
        y, guess = labellings(rng, classes, 20)
        matrix = translation(CONFUSION)(tf.constant(y), tf.constant(guess), normalize=normalize)
        assert_same(traced(views, matrix), views(expected(metrics.confusion_matrix, y, guess, normalize=normalize)))
    assert traced(matrix.__getitem__, (0, len(classes)))[1]
    assert traced(translation(CONFUSION)(tf.range(33), tf.range(33)).ravel)[1]
    with pytest.raises(tfrewrite.Decline, match="whole array"):
        np.asarray(matrix)


def test_multilabel_agreement_and_tables():
    rng = np.random.default_rng(5)
    y, guess = labellings(rng, [0, 1], 12, 3)
    for name in ("accuracy_score", "zero_one_loss", "hamming_loss", "multilabel_confusion_matrix"):
        assert agrees(M + name, y, guess)
        assert agrees(M + name, y, guess, sample_weight=weights(rng, 12))
    assert agrees(M + "accuracy_score", y, guess, normalize=False)
    assert agrees(M + "multilabel_confusion_matrix", y, guess, samplewise=True, labels=[0, 2])
    assert agrees(M + "multilabel_confusion_matrix", *labellings(rng, CLASSES[2], 20))


@pytest.mark.parametrize(
    ("shape", "kwargs", "why"),
    [
        ([8, 3], {}, "multilabel"),
        ([8], {"average": "samples"}, "only for multilabel"),
        ([8], {"pos_label": "cat"}, "real numbers"),
        ([8], {"zero_division": 2}, "zero_division"),
    ],
)
def test_declines(shape, kwargs, why):
    with pytest.raises(tfrewrite.Decline, match=why):
        translation(M + "f1_score")(tf.zeros(shape), tf.zeros(shape), **kwargs)


def test_under_xla():
    rng = np.random.default_rng(6)
    near, far = labellings(rng, CLASSES[2], 40), labellings(rng, CLASSES[3], 40)
    agree_under_xla(
        [
            (M + "f1_score", labellings(rng, [0, 1], 40, 1), {}),
            (M + "f1_score", near, {"average": "macro"}),
            (ALL_FOUR, far, {}),
            (M + "jaccard_score", labellings(rng, [0, 1], 40, 3), {"average": "samples"}),
            (KAPPA, near, {"weights": "quadratic"}),
            (CONFUSION, near, {"labels": [0, 1, 2]}),
            *((M + name, far, {}) for name in ("accuracy_score", "balanced_accuracy_score", "matthews_corrcoef")),
        ]
    )
