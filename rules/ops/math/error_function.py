"""The error function, its complement and their inverses. The polynomials are fits to Python's own functions."""

import math
import statistics

import tensorflow as tf

import tfrewrite
from tfrewrite_rules.ops.math._real import (
    fitted,
    infinity,
    nan_where,
    number,
    on_range,
    real_function,
    require_single_precision,
)


def _atanh_of_erf_over_x(square: float) -> float:
    x = math.sqrt(square)
    return 0.5 * math.log1p(2 * math.erf(x) / math.erfc(x)) / x


def _effect_on_erf(square: float) -> float:
    """The relative change in erf for a change in that ratio. It has a floor, so that the fit can't stray far out."""
    x = math.sqrt(square)
    return x * max(math.erfc(x), 1e-6) * (1 + math.erf(x)) / math.erf(x)


@tfrewrite.rule("Erf", samples=on_range(tf.math.erf, (-4, 4)))
@real_function(tf.math.erf)
def erf_via_tanh(x: tf.Tensor) -> tf.Tensor:
    """Takes tanh of an odd polynomial. An Erf that the converter fuses into GELU is left alone."""
    require_single_precision(x)
    near = tf.clip_by_value(x, -4, 4)
    return tf.tanh(x * fitted(tf.square(near), _atanh_of_erf_over_x, 0, 16, weight=_effect_on_erf))


def _scaled_erfc(t: float) -> float:
    x = 2 / t - 2
    return math.erfc(x) * math.exp(x * x) / t


@tfrewrite.rule("Erfc", samples=on_range(tf.math.erfc, (-4, 9)))
@real_function(tf.math.erfc)
def erfc_via_exp(x: tf.Tensor) -> tf.Tensor:
    """Multiplies exp(-x^2) by a polynomial in 2 / (2 + |x|), which keeps the digits of the far tail."""
    require_single_precision(x)
    t = 2 / (2 + tf.abs(x))
    tail = tf.exp(-tf.square(x)) * (t * fitted(t, _scaled_erfc, 1 / 7, 1))
    return tf.where(x < 0, 2 - tail, tail)


def _scaled_inverse(v: float) -> float:
    """erfinv(x) / (x sqrt(w + 2)), where w = -log(1 - x^2) and v = log(w + 2)."""
    w = math.exp(v) - 2
    x = math.sqrt(-math.expm1(-w))
    return -statistics.NormalDist().inv_cdf(math.exp(-w) / (2 + 2 * x)) / (x * math.sqrt(2 * (w + 2)))


def _erfinv(x: tf.Tensor, one_less_square: tf.Tensor) -> tf.Tensor:
    """Takes 1 - x^2 apart from x, because in the tails it has digits that x has lost."""
    shifted = 2 - tf.math.log(one_less_square)
    v, split, top = tf.math.log(shifted), 2.25, 6.57 if x.dtype == tf.float64 else 4.5
    ratio = tf.where(v < split, fitted(v, _scaled_inverse, math.log(2), split), fitted(v, _scaled_inverse, split, top))
    return nan_where(one_less_square < 0, x * tf.where(one_less_square > 0, ratio * tf.sqrt(shifted), infinity(x)))


@tfrewrite.rule("Erfinv", samples=on_range(tf.math.erfinv, (-1, 1)))
@real_function(tf.math.erfinv)
def erfinv_via_polynomials(x: tf.Tensor) -> tf.Tensor:
    """Evaluates polynomials in the logarithm of -log(1 - x^2)."""
    return _erfinv(x, (1 - x) * (1 + x))


@tfrewrite.rule("Ndtri", samples=on_range(tf.math.ndtri, (0, 1), targets=("tflite", "xla")))
@real_function(tf.math.ndtri)
def ndtri_via_polynomials(p: tf.Tensor) -> tf.Tensor:
    """Evaluates polynomials in the logarithm of -log(4 p (1 - p)), which keeps the digits of a tiny p."""
    return number(math.sqrt(2), p) * _erfinv(2 * p - 1, (4 * p) * (1 - p))
