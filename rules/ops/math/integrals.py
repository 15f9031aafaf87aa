"""Functions that are defined by an integral: Dawson's, the exponential integral, Fresnel's and Spence's."""

import math

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite_rules.ops.math._elementary import log_near_one, times_exp
from tfrewrite_rules.ops.math._quadrature import EULER, gaussian_mean
from tfrewrite_rules.ops.math._real import fitted, is_infinite, nan_where, number, on_range, real_function, series

special = tf.math.special
# From here on an asymptotic series gives every digit of a double.
_ASYMPTOTIC = 40


def _sum_over_factorials(x: float, first: int, step: int, offset: int) -> float:
    """The sum of x^k / (k! (step k + offset)), from k = `first`."""
    return math.fsum(x**k / math.factorial(k) / (step * k + offset) for k in range(first, 150))


def _asymptotic_sum(inverse: float, start: float) -> float:
    return 1 + float(np.cumprod((start + np.arange(_ASYMPTOTIC)) * inverse).sum())


def _dawson_over_x(square: float) -> float:
    if square > _ASYMPTOTIC:
        return _asymptotic_sum(1 / square, 0.5) / (2 * square)
    return math.exp(-square) * _sum_over_factorials(square, 0, 2, 1)


def _scaled_dawson(t: float, scale: float) -> float:
    """F(x) (x / scale + 1 / x), where t = scale / (scale + x^2)."""
    return _dawson_over_x(scale / t - scale) / t


def _without_far_tail(y: tf.Tensor) -> tf.Tensor:
    """Below -1e9 TensorFlow's kernel has the wrong sign, and so a gradient of 2 where the right one is 0."""
    return tf.where(tf.abs(y) < 1e-9, tf.zeros_like(y), y)


@tfrewrite.rule("Dawsn", canonical=_without_far_tail, samples=on_range(special.dawsn, (-9, 9), targets="xla"))
@real_function(special.dawsn)
def dawson_via_polynomials(x: tf.Tensor) -> tf.Tensor:
    """Evaluates polynomials in 8 / (8 + x^2)."""
    t = 8 / (8 + tf.square(x))
    ratio = tf.where(t < 0.4, fitted(t, _scaled_dawson, 0, 0.4, 8), fitted(t, _scaled_dawson, 0.4, 1, 8))
    return ratio / (0.125 * x + 1 / x)


def _scaled_expint(inverse: float) -> float:
    """x exp(-x) Ei(x)."""
    x = 1 / inverse
    if x > _ASYMPTOTIC:
        return _asymptotic_sum(inverse, 1)
    return x * math.exp(-x) * (EULER + math.log(x) + _sum_over_factorials(x, 1, 1, 0))


@tfrewrite.rule("Expint", samples=on_range(special.expint, (0, 20), targets="xla"))
@real_function(special.expint)
def expint_via_series(x: tf.Tensor) -> tf.Tensor:
    """Uses the series up to 6, and from there exp(x) / x times a polynomial in 1 / x."""
    total = x * series(x, lambda k: 1 / ((k + 1) * math.factorial(k + 1)), 6)
    near = (tf.math.log(x) + number(EULER, x)) + total
    capped = tf.minimum(x, 1000)
    far = times_exp(fitted(1 / capped, _scaled_expint, 0, 1 / 6) / capped, capped)
    return nan_where((x < 0) | is_infinite(x), tf.where(x > 6, far, near))


def _auxiliary(inverse: float, power: int) -> float:
    """x f(x), or for a `power` of 1, x^3 g(x): Fresnel's auxiliary functions, where `inverse` is 1 / x^2."""
    z = 2 * inverse / math.pi
    return gaussian_mean(lambda u: (2 * u / math.pi) ** power / (1 + (z * u) ** 2)) / math.pi


def _half_square_angle(x: tf.Tensor) -> tf.Tensor:
    """pi x^2 / 2, less whole turns. With x = whole + part, the product of the two is exact."""
    whole = tf.round(x)
    part = x - whole
    cross = whole * part
    half_turns = (0.5 * whole - tf.floor(0.5 * whole)) + (cross - 2 * tf.round(0.5 * cross)) + 0.5 * tf.square(part)
    return number(math.pi, x) * half_turns


def _fresnel(x: tf.Tensor, odd: int) -> tf.Tensor:
    """The sine integral if `odd` is 1, and else the cosine integral."""

    def coefficient(k: int) -> float:
        power = 2 * k + odd
        return (-1) ** k * (math.pi / 2) ** power / (math.factorial(power) * (2 * power + 1))

    square = tf.square(x)
    near = (x * square if odd else x) * series(tf.square(square), coefficient, 1.5**4)
    size = tf.minimum(tf.abs(x), 2.0**30)
    angle, inverse = _half_square_angle(size), 1 / square
    f, g = fitted(inverse, _auxiliary, 0, 1 / 2.25, 0), inverse * fitted(inverse, _auxiliary, 0, 1 / 2.25, 1)
    ripple = f * tf.cos(angle) + g * tf.sin(angle) if odd else g * tf.cos(angle) - f * tf.sin(angle)
    if x.dtype == tf.float64:
        ripple *= tf.cast(size <= 36974, x.dtype)  # Past this, TensorFlow's kernel gives exactly a half.
    return tf.where(size > 1.5, tf.sign(x) * (0.5 - ripple / size), near)


@tfrewrite.rule("FresnelCos", samples=on_range(special.fresnel_cos, (-9, 9), targets="xla"))
@real_function(special.fresnel_cos)
def fresnel_cos_via_series(x: tf.Tensor) -> tf.Tensor:
    """Uses the series up to 1.5, and from there the auxiliary functions, with an exactly reduced angle."""
    return _fresnel(x, 0)


@tfrewrite.rule("FresnelSin", samples=on_range(special.fresnel_sin, (-9, 9), targets="xla"))
@real_function(special.fresnel_sin)
def fresnel_sin_via_series(x: tf.Tensor) -> tf.Tensor:
    """Uses the series up to 1.5, and from there the auxiliary functions, with an exactly reduced angle."""
    return _fresnel(x, 1)


def _debye_mean(w: float) -> float:
    """The mean of s / (exp(s) - 1) from 0 to w."""
    nodes, weights = np.polynomial.legendre.leggauss(16)
    s = w * (nodes + 1) / 2
    return float(np.average(s / np.expm1(s), weights=weights))


@tfrewrite.rule("Spence", samples=on_range(special.spence, (0, 20), targets="xla"))
@real_function(special.spence)
def spence_via_debye(x: tf.Tensor) -> tf.Tensor:
    """Integrates s / (exp(s) - 1) up to |log x|: by a polynomial up to 3, and by the series of the rest from there."""
    w, y = tf.minimum(tf.abs(log_near_one(x)), 1000), tf.minimum(x, 1 / x)
    first, second = series(y, lambda k: 1 / (k + 1), 0.05), series(y, lambda k: 1 / (k + 1) ** 2, 0.05)
    area = tf.where(w > 3, number(math.pi**2 / 6, x) - y * (w * first + second), w * fitted(w, _debye_mean, 0, 3))
    value = tf.where(x > 1, -0.5 * tf.square(w) - area, area)
    return nan_where((x < 0) | is_infinite(x), value)
