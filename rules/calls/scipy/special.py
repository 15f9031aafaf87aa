"""`scipy.special`. Like SciPy, it computes in float64 and rounds once."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend.arrays import elementwise
from tfrewrite_rules.calls._arguments import double, float_dtype, known, library, nan_where, tensor
from tfrewrite_rules.calls.scipy import _special
from tfrewrite_rules.calls.scipy._special import where


def _ufunc(name: str, formula: Callable[..., tf.Tensor], summary: str) -> Any:
    def apply(*operands: Any) -> tf.Tensor:
        # Which dtype comes out differs by function and by release, so SciPy is asked. Python's numbers are weak.
        ones = [x if type(x) in (int, float) else np.ones(1, tensor(x).dtype.as_numpy_dtype) for x in operands]
        dtype = getattr(library("scipy.special"), name)(*ones).dtype
        return tf.cast(formula(*map(double, operands)), dtype)

    def translation(*operands: Any) -> Any:
        if len(operands) != getattr(getattr(library("scipy.special"), name), "nin", 1):
            raise tfrewrite.Decline("it takes the function's operands and no more; `out` is not covered")
        return elementwise(apply, *operands)

    translation.__name__, translation.__doc__ = name, summary
    return tfrewrite.translates(f"scipy.special.{name}", masked=True)(translation)


def _logit(p: tf.Tensor) -> tf.Tensor:
    return tf.where(p > 0.25, tf.math.log1p((2 * p - 1) / (1 - p)), tf.math.log(p / (1 - p)))


def _digamma(x: tf.Tensor) -> tf.Tensor:
    return tf.where(tf.equal(x, 0), -1 / x, nan_where((x < 0) & tf.equal(x, tf.floor(x)), tf.math.digamma(x)))


def _gammaln(x: tf.Tensor) -> tf.Tensor:
    return tf.where(tf.abs(x) < math.inf, tf.math.lgamma(x), x)


def _kl_div(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    value = _special.rel_entr(x, y)
    return tf.where((x >= 0) & (y >= 0), value - x + y, value)


def _huber(delta: tf.Tensor, r: tf.Tensor) -> tf.Tensor:
    return where(delta < 0, math.inf, tf.where(tf.abs(r) <= delta, 0.5 * r * r, delta * (tf.abs(r) - 0.5 * delta)))


def _pseudo_huber(delta: tf.Tensor, r: tf.Tensor) -> tf.Tensor:
    value = r * r / (tf.sqrt(1 + tf.square(r / delta)) + 1)
    value = where(tf.equal(delta, 0) | tf.equal(r, 0), 0, where(tf.math.is_inf(r), math.inf, value))
    return where(delta < 0, math.inf, value)


def _powered(log: tf.Tensor, power: tf.Tensor) -> tf.Tensor:
    return tf.where(tf.abs(power) < 1e-19, log, tf.math.expm1(power * log) / power)


def _unpowered(y: tf.Tensor, power: tf.Tensor) -> tf.Tensor:
    return tf.where(tf.equal(power, 0), y, tf.math.log1p(power * y) / power)


def _grown(scaled: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    return (scaled * tf.exp(0.5 * tf.abs(x))) * tf.exp(0.5 * tf.abs(x))


def _exprel(x: tf.Tensor) -> tf.Tensor:
    return where(x > 717, math.inf, where(tf.abs(x) < 1e-16, 1, tf.math.expm1(x) / x))


def _gammainc(a: tf.Tensor, x: tf.Tensor, upper: bool = False) -> tf.Tensor:
    value = (tf.math.igammac if upper else tf.math.igamma)(a, x)
    value = where(tf.equal(x, math.inf) | (tf.equal(a, 0) & (x > 0)), 0 if upper else 1, value)
    return nan_where(~((a >= 0) & (x >= 0) & (a + x > 0)), value)


expit = _ufunc("expit", lambda x: 1 / (1 + tf.exp(-x)), "The logistic function.")
log_expit = _ufunc("log_expit", lambda x: -_special.softplus(-x), "Minus the softplus of -x.")
softplus = _ufunc("softplus", _special.softplus, "log(1 + exp(x)), without overflow.")
logit = _ufunc("logit", _logit, "The log of the odds.")
log1p = _ufunc("log1p", tf.math.log1p, "TensorFlow's own.")
expm1 = _ufunc("expm1", tf.math.expm1, "TensorFlow's own.")
exprel = _ufunc("exprel", _exprel, "expm1(x) / x.")
erf = _ufunc("erf", lambda x: tf.where(tf.abs(x) > 6, tf.sign(x), tf.math.erf(x)), "TensorFlow's own, until it is ±1.")
erfc = _ufunc("erfc", tf.math.erfc, "TensorFlow's own.")
erfcx = _ufunc("erfcx", _special.erfcx, "By a continued fraction where erfc underflows.")
erfinv = _ufunc(
    "erfinv",
    lambda x: tf.where(tf.abs(x) < 1e-4, 0.5 * math.sqrt(math.pi) * x * (1 + math.pi / 12 * x * x), tf.math.erfinv(x)),
    "TensorFlow's own, and a series near zero.",
)
erfcinv = _ufunc("erfcinv", lambda x: -_special.ROOT_HALF * _special.ndtri(0.5 * x), "Through `ndtri`.")
ndtr = _ufunc("ndtr", _special.ndtr, "Through erfc, which keeps the lower tail.")
log_ndtr = _ufunc("log_ndtr", _special.log_ndtr, "Through erfcx, so that the lower tail never underflows.")
ndtri = _ufunc("ndtri", _special.ndtri, "Through erfinv, and Newton's method in the tails.")
gamma = _ufunc("gamma", _special.gamma, "Through the log of its size.")
gammaln = _ufunc("gammaln", _gammaln, "TensorFlow's lgamma.")
digamma = _ufunc("digamma", _digamma, "TensorFlow's own. It is also `psi`.")
gammainc = _ufunc("gammainc", _gammainc, "TensorFlow's igamma.")
gammaincc = _ufunc("gammaincc", lambda a, x: _gammainc(a, x, upper=True), "TensorFlow's igammac.")
betaln = _ufunc("betaln", _special.betaln, "Through lgamma.")
betainc = _ufunc("betainc", _special.betainc, "TensorFlow's own.")
i0e = _ufunc("i0e", tf.math.bessel_i0e, "TensorFlow's own.")
i1e = _ufunc("i1e", tf.math.bessel_i1e, "TensorFlow's own.")
i0 = _ufunc("i0", lambda x: _grown(tf.math.bessel_i0e(x), x), "Through i0e.")
i1 = _ufunc("i1", lambda x: _grown(tf.math.bessel_i1e(x), x), "Through i1e.")
xlogy = _ufunc("xlogy", _special.xlogy, "x log(y), and 0 where x is 0.")
xlog1py = _ufunc("xlog1py", _special.xlog1py, "x log(1 + y), and 0 where x is 0.")
entr = _ufunc("entr", _special.entr, "-x log(x).")
rel_entr = _ufunc("rel_entr", _special.rel_entr, "x log(x / y).")
kl_div = _ufunc("kl_div", _kl_div, "x log(x / y) - x + y.")
huber = _ufunc("huber", _huber, "Quadratic, then linear.")
pseudo_huber = _ufunc("pseudo_huber", _pseudo_huber, "In a form that doesn't cancel near zero.")
boxcox = _ufunc("boxcox", lambda x, power: _powered(tf.math.log(x), power), "Through expm1.")
boxcox1p = _ufunc("boxcox1p", lambda x, power: _powered(tf.math.log1p(x), power), "Through expm1 and log1p.")
inv_boxcox = _ufunc("inv_boxcox", lambda y, power: tf.exp(_unpowered(y, power)), "Through log1p.")
inv_boxcox1p = _ufunc("inv_boxcox1p", lambda y, power: tf.math.expm1(_unpowered(y, power)), "Through log1p and expm1.")


@tfrewrite.translates("scipy.special.logsumexp")
def logsumexp(a: Any, axis: Any = None, b: Any = None, keepdims: bool = False, return_sign: bool = False) -> Any:
    """With scales and the sign."""
    dtype = float_dtype(tensor(a), *([] if b is None or type(b) in (int, float) else [tensor(b)]))
    axis = known(axis, "axis")
    value, sign = _special.logsumexp(double(a), axis, None if b is None else double(b))
    signed = known(return_sign, "return_sign")
    results = (value, sign) if signed else (nan_where(sign < 0, value),)
    if not known(keepdims, "keepdims"):
        results = tuple(tf.reshape(x, []) if axis is None else tf.squeeze(x, axis) for x in results)
    return tuple(tf.cast(x, dtype) for x in results) if signed else tf.cast(results[0], dtype)


@tfrewrite.translates("scipy.special.softmax")
def softmax(x: Any, axis: Any = None) -> tf.Tensor:
    """Over any axes; by default over all."""
    axis, values = known(axis, "axis"), double(x)
    powers = tf.exp(values - tf.reduce_max(values, axis, keepdims=True))
    return tf.cast(powers / tf.reduce_sum(powers, axis, keepdims=True), float_dtype(tensor(x)))


@tfrewrite.translates("scipy.special.log_softmax")
def log_softmax(x: Any, axis: Any = None) -> tf.Tensor:
    """Over any axes; by default over all."""
    return tf.cast(double(x) - _special.logsumexp(double(x), known(axis, "axis"))[0], float_dtype(tensor(x)))
