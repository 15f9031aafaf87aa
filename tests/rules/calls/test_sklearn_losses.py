"""Regression errors, losses of probabilities and pairwise distances against scikit-learn."""

import numpy as np
import pytest
from library_calls import agree_under_xla, agrees, agrees_masked

M = "sklearn.metrics."
ERRORS = [
    "mean_absolute_error",
    "mean_squared_error",
    "root_mean_squared_error",
    "mean_squared_log_error",
    "root_mean_squared_log_error",
    "mean_absolute_percentage_error",
    "mean_pinball_loss",
    "median_absolute_error",
    "explained_variance_score",
    "r2_score",
]
PAIRWISE = [
    "pairwise.cosine_similarity",
    "pairwise.cosine_distances",
    "pairwise.euclidean_distances",
    "pairwise.manhattan_distances",
    "pairwise.rbf_kernel",
    "pairwise_distances",
]
# scikit-learn sums float32 in float32.
SINGLE = {"rtol": 1e-5, "atol": 1e-6}


def targets(rng, *shape):
    y = rng.integers(0, 9, shape) / 2
    return y, y + rng.random(shape) - 0.4


@pytest.mark.parametrize("name", ERRORS)
def test_errors(name):
    rng = np.random.default_rng(0)
    for n in (1, 2, 15):
        y, guess = targets(rng, n, 3)
        assert agrees(M + name, y[:, 0].astype("int32"), guess[:, :1])
        assert agrees(M + name, y, guess, multioutput=[1, 0, 3.5], sample_weight=rng.integers(1, 4, n) / 2)
        agrees_masked(M + name, rng.random(n) < 0.7, y, guess)
    assert agrees(M + name, y.astype("float32"), guess.astype("float32"), multioutput="raw_values", **SINGLE)
    assert not agrees(M + name, y, guess * np.nan)
    agrees(M + name, y - 3, guess)
    agrees_masked(M + name, np.zeros(n, bool), y, guess)


@pytest.mark.parametrize("name", ["r2_score", "explained_variance_score"])
def test_constant_targets(name):
    y, guess = targets(np.random.default_rng(1), 8, 3)
    y[:, :2] = guess[:, 0] = 2
    for force_finite in (True, False):
        for multioutput in ("raw_values", "variance_weighted"):
            assert agrees(M + name, y, guess, multioutput=multioutput, force_finite=force_finite)
    assert agrees(M + name, y[:, :2], guess[:, :2], multioutput="variance_weighted")


def test_deviances_and_extremes():
    y, guess = targets(np.random.default_rng(2), 30)
    for power in (-1, 0, 1, 1.5, 2, 3):
        agrees(M + "mean_tweedie_deviance", y, guess + 1, power=power)
        assert agrees(M + "mean_tweedie_deviance", y + 1, guess + 1, power=power, sample_weight=y)
    assert agrees(M + "mean_poisson_deviance", y, guess + 1)
    assert agrees(M + "mean_gamma_deviance", y + 1, guess + 1)
    assert agrees(M + "mean_pinball_loss", y, guess, alpha=0.9)
    agrees_masked(M + "max_error", y > 2, y, guess)


@pytest.mark.parametrize("name", ["log_loss", "brier_score_loss"])
def test_probabilities(name):
    rng = np.random.default_rng(3)
    y, given = np.arange(12) % 3, rng.dirichlet([1, 1, 1], 12)
    given[0] = 0, 1, 0
    for dtype in ("float32", "float64"):
        p = given.astype(dtype)
        assert agrees(M + name, 5 * y, p, **SINGLE)
        assert agrees(M + name, np.eye(3)[y], p, sample_weight=rng.random(12), **SINGLE)
        assert agrees(M + name, y % 2, p, labels=[2, 0, 1], **SINGLE)
        assert not agrees(M + name, y % 2, p)
        assert not agrees(M + name, y, 2 * p)
        for labels in (y % 2, y % 2 + 3, -(y % 2), 0 * y, 0 * y + 1, 0 * y + 4, y):
            agrees(M + name, labels[:, None], p[:, 1:2], **SINGLE)
    agrees_masked(M + name, rng.random(12) < 0.7, y % 2, given[:, 0])


def test_under_xla():
    rng = np.random.default_rng(4)
    y, guess = targets(rng, 20, 2)
    classes, given = np.arange(20) % 3, rng.dirichlet([1, 1, 1], 20)
    agree_under_xla(
        [
            *((M + name, (y, guess), {}) for name in ERRORS + PAIRWISE),
            (M + "mean_poisson_deviance", (y[:, 0], guess[:, 0] + 1), {}),
            (M + "log_loss", (classes, given), {}),
            (M + "brier_score_loss", (classes % 2, given[:, 0]), {}),
        ]
    )


@pytest.mark.parametrize("name", PAIRWISE)
def test_pairwise(name):
    x, y = targets(np.random.default_rng(5), 6, 4)
    x[2] = 0
    assert agrees(M + name, x.astype("float32"), **SINGLE)
    assert agrees(M + name, x.astype("int32"), y[:3])
    assert not agrees(M + name, x, y * np.nan)
