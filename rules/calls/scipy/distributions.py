"""Continuous distributions of `scipy.stats`, frozen or not, and kernel density estimates."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend.arrays import Masked, elementwise
from tfrewrite_rules._shapes import dims
from tfrewrite_rules.calls._arguments import double, library, nan_where, rejected
from tfrewrite_rules.calls.scipy import _special as special
from tfrewrite_rules.calls.scipy._special import LOG_ROOT_TWO_PI, where

Formula = Callable[..., tf.Tensor]


class _Family(NamedTuple):
    """Formulas of the standard variable and the shape parameters, inside the support."""

    support: tuple[float, float]
    formulas: dict[str, Formula]


def _symmetric(logpdf: Formula, cdf: Formula, **others: Formula) -> _Family:
    """The upper tail's formulas follow from the lower one's."""
    formulas = {"logpdf": logpdf, "cdf": cdf, "sf": lambda z, *shapes: cdf(-z, *shapes), **others}
    if "logcdf" in others:
        formulas["logsf"] = lambda z: others["logcdf"](-z)
    if "ppf" in others:
        formulas["isf"] = lambda q: -others["ppf"](q)
    return _Family((-math.inf, math.inf), formulas)


def _gamma_logpdf(z: tf.Tensor, a: tf.Tensor) -> tf.Tensor:
    return special.xlogy(a - 1, z) - z - tf.math.lgamma(a)


def _student_logpdf(z: tf.Tensor, df: tf.Tensor) -> tf.Tensor:
    return -special.betaln(0.5 * df, double(0.5)) - 0.5 * tf.math.log(df) - 0.5 * (df + 1) * tf.math.log1p(z * z / df)


def _lognormal_logpdf(z: tf.Tensor, s: tf.Tensor) -> tf.Tensor:
    return where(tf.equal(z, 0), -math.inf, -0.5 * tf.square(tf.math.log(z) / s) - tf.math.log(s * z) - LOG_ROOT_TWO_PI)


_POSITIVE = (0, math.inf)
_FAMILIES = {
    "norm": _symmetric(
        lambda z: -0.5 * z * z - LOG_ROOT_TWO_PI, special.ndtr, logcdf=special.log_ndtr, ppf=special.ndtri
    ),
    "logistic": _symmetric(
        lambda z: -tf.abs(z) - 2 * special.softplus(-tf.abs(z)),
        lambda z: 1 / (1 + tf.exp(-z)),
        logcdf=lambda z: -special.softplus(-z),
        ppf=lambda q: tf.math.log(q / (1 - q)),
    ),
    "laplace": _symmetric(
        lambda z: -tf.abs(z) - math.log(2),
        lambda z: tf.where(z > 0, 1 - 0.5 * tf.exp(-z), 0.5 * tf.exp(z)),
        ppf=lambda q: tf.where(q > 0.5, -tf.math.log(2 * (1 - q)), tf.math.log(2 * q)),
    ),
    "t": _symmetric(_student_logpdf, special.student_cdf),
    "uniform": _Family(
        (0, 1), {"logpdf": tf.zeros_like, "cdf": lambda z: z, "sf": lambda z: 1 - z, "ppf": lambda q: q}
    ),
    "expon": _Family(
        _POSITIVE,
        {
            "logpdf": lambda z: -z,
            "cdf": lambda z: -tf.math.expm1(-z),
            "sf": lambda z: tf.exp(-z),
            "ppf": lambda q: -tf.math.log1p(-q),
        },
    ),
    "lognorm": _Family(
        _POSITIVE,
        {
            "logpdf": _lognormal_logpdf,
            "cdf": lambda z, s: special.ndtr(tf.math.log(z) / s),
            "sf": lambda z, s: special.ndtr(-tf.math.log(z) / s),
            "ppf": lambda q, s: tf.exp(s * special.ndtri(q)),
        },
    ),
    "gamma": _Family(
        _POSITIVE,
        {"logpdf": _gamma_logpdf, "cdf": lambda z, a: tf.math.igamma(a, z), "sf": lambda z, a: tf.math.igammac(a, z)},
    ),
    "chi2": _Family(
        _POSITIVE,
        {
            "logpdf": lambda z, df: _gamma_logpdf(z / 2, df / 2) - math.log(2),
            "cdf": lambda z, df: tf.math.igamma(df / 2, z / 2),
            "sf": lambda z, df: tf.math.igammac(df / 2, z / 2),
        },
    ),
    "beta": _Family(
        (0, 1),
        {
            "logpdf": lambda z, a, b: special.xlogy(a - 1, z) + special.xlog1py(b - 1, -z) - special.betaln(a, b),
            "cdf": lambda z, a, b: special.betainc(a, b, z),
            "sf": lambda z, a, b: special.betainc(b, a, 1 - z),
        },
    ),
}
# The values at and beyond each end of the support.
_ENDS = {"cdf": (0, 1), "sf": (1, 0), "logcdf": (-math.inf, 0), "logsf": (0, -math.inf)}


def _parameters(distribution: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    """The shape parameters, `loc` and `scale`."""
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    shapes = [inspect.Parameter(name, kind) for name in (distribution.shapes or "").replace(",", " ").split()]
    placing = [inspect.Parameter("loc", kind, default=0), inspect.Parameter("scale", kind, default=1)]
    try:
        bound = inspect.Signature(shapes + placing).bind(*args, **kwargs)
    except TypeError as error:
        rejected(str(error))
    bound.apply_defaults()
    return list(bound.args)


def _evaluated(method: str, distribution: Any, x: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if hasattr(distribution, "dist"):
        distribution, args, kwargs = distribution.dist, distribution.args, distribution.kwds
    name = distribution.name
    if name not in _FAMILIES or type(distribution) is not type(getattr(library("scipy.stats"), name)):
        raise tfrewrite.Decline(f"it covers the distributions {', '.join(_FAMILIES)}, not {name}")
    (low, high), formulas = _FAMILIES[name]
    formula = formulas.get("logpdf" if method == "pdf" else method)
    if formula is None:
        raise tfrewrite.Decline(f"for {name} it covers pdf, {', '.join(formulas)}")

    def apply(*operands: Any) -> tf.Tensor:
        x, *shapes, loc, scale = map(double, operands)
        valid = (scale > 0) & tf.equal(loc, loc)
        for shape in shapes:
            valid &= shape > 0
        if method in ("ppf", "isf"):
            return nan_where(~(valid & (x >= 0) & (x <= 1)), formula(x, *shapes) * scale + loc)
        z = (x - loc) / scale
        value = formula(z, *shapes)
        if method in _ENDS:
            value = where(z <= low, _ENDS[method][0], where(z >= high, _ENDS[method][1], value))
        else:
            value = where((z < low) | (z > high), -math.inf, value) - tf.math.log(scale)
        return nan_where(~(valid & tf.equal(z, z)), tf.exp(value) if method == "pdf" else value)

    return elementwise(apply, x, *_parameters(distribution, args, kwargs))


def _method(method: str, covered: str) -> Any:
    def translation(distribution: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
        return _evaluated(method, distribution, x, args, kwargs)

    translation.__name__, translation.__doc__ = f"distribution_{method}", f"Of {covered}, frozen or not."
    frozen = f"scipy.stats._distn_infrastructure.rv_continuous_frozen.{method}"
    return tfrewrite.translates(f"scipy.stats.rv_continuous.{method}", frozen, masked=True)(translation)


pdf, logpdf, cdf, sf = (_method(method, ", ".join(_FAMILIES)) for method in ("pdf", "logpdf", "cdf", "sf"))
logcdf, logsf, ppf, isf = (
    _method(method, ", ".join(name for name, family in _FAMILIES.items() if method in family.formulas))
    for method in ("logcdf", "logsf", "ppf", "isf")
)


@dataclass(frozen=True)
class _Frozen:
    """A distribution that was given its parameters inside the callback."""

    dist: Any
    args: tuple[Any, ...]
    kwds: dict[str, Any]

    def __getattr__(self, method: str) -> Callable[[Any], Any]:
        if method not in ("pdf", "logpdf", "ppf", "isf", *_ENDS):
            raise AttributeError(f"a frozen distribution's `{method}` has no translation")
        return lambda x: _evaluated(method, self, x, (), {})


@tfrewrite.translates("scipy.stats.rv_continuous.__call__")
def frozen_distribution(distribution: Any, *args: Any, **kwargs: Any) -> _Frozen:
    """`norm(loc, scale)` and the like, for their densities, tails and quantiles."""
    return _Frozen(distribution, args, kwargs)


@tfrewrite.translates("scipy.stats.gaussian_kde.logpdf", masked=True)
def kde_logpdf(kde: Any, x: Any) -> Any:
    """Of an estimate that was made outside the callback. Its data become constants."""
    if isinstance(x, Masked) and x.values.shape.rank == 1 and kde.d == 1:
        return Masked(kde_logpdf(kde, x.values), x.mask)
    points = double(x)
    shape = [1, 1, *dims(points)][-2:]
    if points.shape.rank > 2 or (shape[0] != kde.d if isinstance(shape[0], int) else False) and shape != [1, kde.d]:
        rejected(f"the points must have shape ({kde.d}, number of points)")
    root = np.linalg.cholesky(kde.covariance.astype("float64"))
    centre, whiten = kde.dataset.mean(1, keepdims=True), np.linalg.inv(root)
    points, data = tf.matmul(whiten, tf.reshape(points, [kde.d, -1]) - centre), whiten @ (kde.dataset - centre)
    squares = sum(tf.square(points[axis, :, None] - data[axis]) for axis in range(kde.d))
    total = special.logsumexp(-0.5 * squares, 1, double(kde.weights))[0][:, 0]
    return total - (kde.d * LOG_ROOT_TWO_PI + np.log(np.diag(root)).sum())


@tfrewrite.translates("scipy.stats.gaussian_kde.evaluate", masked=True)
def kde_evaluate(kde: Any, points: Any) -> Any:
    """Of an estimate that was made outside the callback. Calling the estimate is the same."""
    return elementwise(tf.exp, kde_logpdf(kde, points))


@tfrewrite.translates("scipy.stats.gaussian_kde.pdf", masked=True)
def kde_pdf(kde: Any, x: Any) -> Any:
    """The same as `evaluate`."""
    return kde_evaluate(kde, x)
