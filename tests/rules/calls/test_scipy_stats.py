"""Ranks, correlations, summaries and distances against SciPy."""

import numpy as np
import pytest
import tensorflow as tf
from library_calls import agree_under_xla, agrees, agrees_masked, assert_same, traced, translation
from scipy import stats
from scipy.spatial import distance

import tfrewrite
from tfrewrite.extend.arrays import Masked
from tfrewrite_rules.calls.scipy.distances import _METRICS

S, D = "scipy.stats.", "scipy.spatial.distance."


def pair(*shape, decimals=8, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=shape)
    return np.round(x, decimals), np.round(rng.normal(size=shape) - 0.5 * x, decimals)


def holed(x):
    return np.where(np.arange(x.size).reshape(x.shape) == 2, np.nan, x)


@pytest.mark.parametrize("method", ["average", "min", "max", "dense", "ordinal"])
def test_rankdata(method):
    x, y = pair(4, 3, 5, decimals=0)
    x[0, 0, :2] = np.inf, -np.inf
    for axis in (None, 0, 1, -1):
        assert agrees(S + "rankdata", x, method, axis=axis)
    for dtype in ("int64", "uint8", "uint64", bool):
        assert agrees(S + "rankdata", y.astype("int64").astype(dtype), method)
    agrees_masked(S + "rankdata", y.ravel() > 0, x.ravel(), method)


def test_ranks_of_nan():
    x = holed(pair(3, 4)[0])
    for nan_policy in ("propagate", "omit", "raise"):
        agrees(S + "rankdata", x, axis=1, nan_policy=nan_policy)
    whole_ranks = stats.rankdata([0.0], "min").dtype.kind == "i"
    assert bool(traced(translation(S + "rankdata"), tf.constant(x), "min")[1]) == whole_ranks


@pytest.mark.parametrize("name", ["pearsonr", "spearmanr", "kendalltau", "linregress"])
def test_correlation(name):
    for n, alternative in [
        (3, "less"),
        (8, "greater"),
        (8, "less"),
        (33, "two-sided"),
        (34, "greater"),
        (300, "two-sided"),
    ]:
        for decimals in (0, 8):
            x, y = pair(n, decimals=decimals, seed=n)
            agrees(S + name, x, y, alternative=alternative, atol=1e-7 if n == 3 else 1e-15)
    agrees_masked(S + name, y > 0, np.round(x), y)
    for short in (1, 2):
        agrees(S + name, x[:short], y[:short])
        agrees_masked(S + name, np.arange(n) < short - 1, x, y)
    agrees(S + name, 0 * x + 0.5, y)
    agrees(S + name, x, 0 * y + 0.5)
    assert agrees(S + name, holed(x), y)
    assert agrees(S + name, (3 * x).astype("int32"), y)


def test_correlation_options():
    x, y = pair(12, 2, decimals=1)
    for name in ("spearmanr", "kendalltau"):
        assert agrees(S + name, x[:, :1].astype("float32"), y[:, :1])
        assert agrees(S + name, holed(x[:, 0]), y[:, 0], nan_policy="omit")
        assert not agrees(S + name, holed(x[:, 0]), y[:, 0], nan_policy="raise")
    for axis in (0, 1, None):
        assert agrees(S + "pearsonr", x.astype("float32"), y.astype("float32"), axis=axis, rtol=1e-4)
    assert agrees(S + "spearmanr", x)
    assert agrees(S + "spearmanr", x, y, axis=None)
    assert agrees(S + "spearmanr", x.T, holed(y.T), axis=1)
    assert agrees(S + "kendalltau", x, y, variant="c")
    assert agrees(S + "kendalltau", *pair(9), method="asymptotic")
    ordered = np.arange(40)
    for nearly in (ordered, np.r_[1, 0, ordered[2:]]):
        assert agrees(S + "kendalltau", ordered, -nearly, atol=0)
    with pytest.raises(tfrewrite.Decline, match="`method`"):
        translation(S + "kendalltau")(tf.zeros(3), tf.zeros(3), method="exact")


@pytest.mark.parametrize("name", ["zscore", "skew", "kurtosis"])
def test_moments(name):
    x = pair(7, 4)[0]
    x[:, 3] = 0.5
    option = {"ddof": 1} if name == "zscore" else {"bias": False}
    for axis in (0, 1, None):
        assert agrees(S + name, holed(x), axis)
        assert agrees(S + name, holed(x), axis, nan_policy="omit", **option)
    assert agrees(S + name, x.astype("float32"), atol=1e-5)


def test_entropy_and_transport():
    x, y = np.abs(pair(9, 3, decimals=0))
    assert agrees(S + "entropy", x.astype("int32"), base=2)
    assert agrees(S + "entropy", x, y + 1, axis=1)
    assert agrees(S + "entropy", x, y[:, :1])
    assert agrees(S + "wasserstein_distance", x[:, 0], y[:5, 1], x[:, 1] + 1)
    assert not agrees(S + "wasserstein_distance", x[:, 0], y[:, 1], -x[:, 1])
    for name in ("entropy", "wasserstein_distance"):
        agrees_masked(S + name, np.arange(9) % 3 > 0, x[:, 0], y[:, 1] + 1)
    agrees_masked(S + "zscore", np.arange(9) % 3 > 0, x)


@pytest.mark.parametrize("metric", _METRICS)
def test_distances(metric):
    x, y = pair(6, 5, decimals=0)
    x, y = (x > 0, y > 0) if metric == "dice" else np.abs([x, y]) if metric == "jensenshannon" else (x, y)
    options = {"minkowski": {"p": 3}, "seuclidean": {"V": np.arange(1.0, 6)}, "mahalanobis": {"VI": np.eye(5) + 0.2}}
    options = options.get(metric, {})
    assert agrees(D + "cdist", x, y[:4].astype("float32") if metric != "dice" else y, metric, atol=1e-7, **options)
    assert agrees(D + "pdist", x, metric, **options)
    assert agrees(D + metric, x[0], y[1], **options)
    assert agrees(D + metric, x[0].astype("float32"), y[1].astype("float32"), rtol=1e-5, **options)
    if metric not in ("chebyshev", "seuclidean", "mahalanobis", "jensenshannon"):
        assert agrees(D + "cdist", x, y, metric, w=np.arange(5.0), **options)
    if metric not in ("dice", "jensenshannon", "jaccard"):
        assert agrees(D + "cdist", holed(x), 0 * y, metric, **options)


def test_point_sets():
    x, y = pair(7, 2)
    assert agrees(D + "squareform", distance.pdist(x))
    assert agrees(D + "directed_hausdorff", x, y[:4])
    for first, second in [(x[:, 0] > 0, y[:, 0] > 0), (x[:, 0] > 9, y[:, 0] > 0), (x[:, 0] > 0, y[:, 0] > 9)]:
        picked = Masked(tf.constant(x), tf.constant(first)), Masked(tf.constant(y), tf.constant(second))
        want = distance.directed_hausdorff(x[first], y[second])
        # For an empty set, SciPy's indices are uninitialized memory.
        defined = 3 if first.any() and second.any() else 1
        got, raised = traced(translation(D + "directed_hausdorff"), *picked)
        assert_same((got[:defined], raised), want[:defined])
    for options, why in [({"metric": len}, "`metric`"), ({"metric": "chebyshev", "w": [1, 2]}, "not covered")]:
        with pytest.raises(tfrewrite.Decline, match=why):
            translation(D + "cdist")(tf.zeros([3, 2]), tf.zeros([3, 2]), **options)


def test_under_xla():
    x, y = pair(20, decimals=0)
    points = pair(6, 3)
    agree_under_xla(
        [
            *((S + name, (x, y), {}) for name in ("pearsonr", "spearmanr", "kendalltau", "linregress")),
            *((S + name, (x,), {}) for name in ("zscore", "skew", "kurtosis")),
            (S + "rankdata", (x,), {"method": "ordinal"}),
            (S + "entropy", (x * x,), {}),
            (S + "wasserstein_distance", (x, y), {}),
            (D + "cdist", points, {"metric": "cosine"}),
            (D + "pdist", points[:1], {}),
            (D + "squareform", (x[:10],), {}),
            (D + "directed_hausdorff", points, {}),
        ]
    )
