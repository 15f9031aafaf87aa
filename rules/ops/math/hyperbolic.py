"""Hyperbolic functions and their inverses."""

import math

import tensorflow as tf

import tfrewrite
from tfrewrite_rules.ops.math._elementary import log1p, log_of_large, times_exp
from tfrewrite_rules.ops.math._real import nan_where, number, on_range, real_function


def _cosh(x: tf.Tensor) -> tf.Tensor:
    return times_exp(number(0.5, x), tf.abs(x)) + 0.5 * tf.exp(-tf.abs(x))


def _is_moderate(x: tf.Tensor) -> tf.Tensor:
    """Past this, asinh(x) and acosh(x) are log(2 x) to the last digit. In int8, a large constant compares wrongly."""
    return x * number(2.0**-28 if x.dtype == tf.float64 else 2.0**-12, x) < 1


def _log_of_twice(x: tf.Tensor) -> tf.Tensor:
    # Small values never select this, but a log(0) among them would crash the converter's int8 calibration.
    return log_of_large(tf.maximum(x, 2)) + number(math.log(2), x)


@tfrewrite.rule("Cosh", samples=on_range(tf.cosh, (-8, 8)))
@real_function(tf.cosh)
def cosh_via_exp(x: tf.Tensor) -> tf.Tensor:
    """Squares exp(x / 2), because exp(x) overflows before cosh(x) does."""
    return _cosh(x)


@tfrewrite.rule("Sinh", samples=on_range(tf.sinh, (-8, 8)))
@real_function(tf.sinh)
def sinh_via_tanh(x: tf.Tensor) -> tf.Tensor:
    """Multiplies tanh by cosh, which cancels nothing near zero."""
    return tf.tanh(x) * _cosh(x)


@tfrewrite.rule("Asinh", samples=on_range(tf.asinh, (-8, 8)))
@real_function(tf.asinh)
def asinh_via_log(x: tf.Tensor) -> tf.Tensor:
    """Takes the logarithm of |x| + sqrt(1 + x^2), without forming the 1 or a square that overflows."""
    size, square = tf.abs(x), tf.square(x)
    moderate = log1p(size + square / (1 + tf.sqrt(1 + square)))
    return tf.sign(x) * tf.where(_is_moderate(size), moderate, _log_of_twice(size))


@tfrewrite.rule("Acosh", samples=on_range(tf.acosh, (1, 50)))
@real_function(tf.acosh)
def acosh_via_log(x: tf.Tensor) -> tf.Tensor:
    """Takes the logarithm of x + sqrt(x^2 - 1), in terms of x - 1."""
    excess = x - 1
    return nan_where(x < 1, tf.where(_is_moderate(x), log1p(excess + tf.sqrt(excess * (x + 1))), _log_of_twice(x)))


@tfrewrite.rule("Atanh", samples=on_range(tf.atanh, (-1, 1)))
@real_function(tf.atanh)
def atanh_via_log(x: tf.Tensor) -> tf.Tensor:
    """Halves log1p(2 |x| / (1 - |x|))."""
    size = tf.abs(x)
    return nan_where(size > 1, (0.5 * tf.sign(x)) * log1p(2 * size / (1 - size)))
