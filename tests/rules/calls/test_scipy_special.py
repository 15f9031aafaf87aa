"""Special functions and distributions against SciPy, over the whole range."""

import numpy as np
import pytest
import tensorflow as tf
from library_calls import agree_under_xla, agrees, agrees_masked, assert_same, expected, traced, translation
from scipy import special, stats

import tfrewrite
from tfrewrite_rules.calls.scipy import special as scipy_special

S = "scipy.special."
UFUNCS = [
    name for name, x in vars(scipy_special).items() if hasattr(x, "calls") and hasattr(getattr(special, name), "nin")
]
SIZES = np.array(
    [1e-30, 1e-9, 1e-4, 0.002, 0.3, 0.5, 0.9995, 1, 1.5, 2, 4.9, 5.1, 7.5, 12, 30.25, 200.5, 1e6 + 0.5, 1e30]
)
WHOLE_RANGE = np.concatenate([SIZES, -SIZES, [0, np.inf, -np.inf, np.nan]])
FEW = np.array([-2.5, 0, 1e-3, 0.4, 1, 1.2, 7, 40, np.nan])


def operands(name):
    count = getattr(special, name).nin
    if name in ("betaln", "betainc"):
        return np.meshgrid(FEW[2:], FEW[2:], *[FEW] * (count - 2))
    return [WHOLE_RANGE] if count == 1 else np.meshgrid(FEW, FEW)


@pytest.mark.parametrize("name", UFUNCS)
def test_ufunc(name):
    assert agrees(S + name, *operands(name), rtol=1e-7, atol=1e-300 if name not in ("gammaln", "betaln") else 1e-14)
    single, function = np.float32([0.25, 0.75]), getattr(special, name)

    def rounded_once(*xs):
        """SciPy's own float32 loops can be several digits off."""
        return function(*(x.astype("float64") for x in xs)).astype(function(*xs).dtype)

    assert agrees(S + name, *[single] * function.nin, library=rounded_once)


def test_ufuncs_under_xla():
    agree_under_xla([(S + name, operands(name), {}) for name in UFUNCS], rtol=1e-6, atol=1e-13)
    agree_under_xla([(S + name, [WHOLE_RANGE], {}) for name in ("ndtr", "log_ndtr", "ndtri")], rtol=1e-7, atol=1e-300)


def test_promotion_masks_and_out():
    assert agrees(S + "xlogy", np.float32([1, 2]), 2.0)
    assert agrees(S + "expit", np.int16([1, 2]))
    assert agrees(S + "softplus", WHOLE_RANGE)
    agrees_masked(S + "xlogy", FEW > 0.5, FEW, FEW + 1)
    with pytest.raises(tfrewrite.Decline, match="`out`"):
        translation(S + "erf")(tf.zeros(2), tf.zeros(2))


@pytest.mark.parametrize("axis", [None, 0, -1, (0, 2)])
def test_softmax_and_logsumexp(axis):
    x = np.random.default_rng(0).normal(size=(2, 3, 4)) * 30
    x[0, 0] = -np.inf
    for name in ("softmax", "log_softmax", "logsumexp"):
        assert agrees(S + name, x.astype("float32"), axis=axis, rtol=1e-5, atol=1e-6)
    assert agrees(S + "logsumexp", x, axis, np.array([1, -2, 0, 3.0]), keepdims=True)
    assert agrees(S + "logsumexp", x[1:], axis, np.array([1, -2, 0, 3.0]), return_sign=True)


SHAPES = {"t": [3.5], "lognorm": [0.7], "gamma": [2.5], "chi2": [3], "beta": [0.5, 2]}
QUANTILES = ["norm", "logistic", "laplace", "uniform", "expon", "lognorm"]


def method(name):
    return translation(f"scipy.stats.rv_continuous.{name}")


@pytest.mark.parametrize("name", sorted({*SHAPES, *QUANTILES}))
def test_distribution(name):
    family, shapes = getattr(stats, name), SHAPES.get(name, [])
    x, scale = np.array([-30, -1, 0, 1e-12, 0.3, 0.5, 0.9, 1, 2.5, 40, -np.inf, np.nan]), np.array([[1], [2.0], [-1]])
    extras = ["ppf"] * (name in QUANTILES) + ["logcdf", "logsf", "isf"] * (name in ("norm", "logistic"))
    for called in ["pdf", "logpdf", "cdf", "sf", *extras]:
        want = expected(getattr(family, called), x, *shapes, 0.5, scale=scale)
        assert_same(
            traced(method(called), family, tf.constant(x), *shapes, 0.5, scale=tf.constant(scale)), want, called
        )
    assert_same(traced(method("cdf"), family(*shapes, scale=2), tf.constant(x)), family.cdf(x, *shapes, scale=2))


def test_other_distributions_are_declined():
    with pytest.raises(tfrewrite.Decline, match="not weibull_min"):
        method("cdf")(stats.weibull_min, tf.zeros(2), 1.5)
    with pytest.raises(tfrewrite.Decline, match="for gamma it covers"):
        method("ppf")(stats.gamma, tf.zeros(2), 1.5)


def test_kernel_density():
    rng = np.random.default_rng(1)
    line = stats.gaussian_kde(rng.normal(size=30).astype("float32"))
    plane = stats.gaussian_kde(rng.normal(size=(2, 20)) + 50, 0.4, rng.random(20))
    for kde, points in [
        (line, FEW[:-1]),
        (line, FEW[3]),
        (plane, rng.normal(50, 3, (2, 5))),
        (plane, np.array([49, 51])),
    ]:
        for name in ("evaluate", "pdf", "logpdf"):
            got = traced(translation(f"scipy.stats.gaussian_kde.{name}"), kde, tf.constant(points))
            assert_same(got, getattr(kde, name)(points))
    with pytest.raises(tfrewrite.Decline, match="shape"):
        translation("scipy.stats.gaussian_kde.evaluate")(plane, tf.zeros(3))
