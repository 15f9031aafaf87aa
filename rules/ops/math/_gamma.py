"""Pieces of the gamma function for positive arguments, and Poisson's density, which is made of them."""

import functools
import math
from fractions import Fraction

import tensorflow as tf

from tfrewrite_rules.ops.math._elementary import log_near_one
from tfrewrite_rules.ops.math._real import absolute, fitted, number, series

_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
#: Stirling's formula holds from here on.
STIRLING = 3


@functools.cache
def bernoulli(n: int) -> Fraction:
    if n == 0:
        return Fraction(1)
    return -sum((math.comb(n + 1, k) * bernoulli(k) for k in range(n)), Fraction(0)) / (n + 1)


def _lgamma_over_its_zeros(a: float) -> float:
    return math.lgamma(1 + a) / (a * (a - 1))


def lgamma_of_one_plus(a: tf.Tensor) -> tf.Tensor:
    """For a from 0 to 3."""
    return (a * (a - 1)) * fitted(a, _lgamma_over_its_zeros, 0, STIRLING)


def _scaled_stirling_error(inverse_square: float) -> float:
    x = inverse_square**-0.5
    if x > 10:
        return sum(float(bernoulli(2 * k)) / (2 * k * (2 * k - 1)) * inverse_square ** (k - 1) for k in range(1, 9))
    return x * (math.lgamma(x) - (x - 0.5) * math.log(x) + x - _LOG_ROOT_TWO_PI)


def _stirling_error(x: tf.Tensor) -> tf.Tensor:
    inverse = 1 / x
    return inverse * fitted(tf.square(inverse), _scaled_stirling_error, 0, STIRLING**-2, weight=absolute)


def lgamma(x: tf.Tensor) -> tf.Tensor:
    below_one = tf.minimum(x, 1)
    near = lgamma_of_one_plus(x - tf.floor(below_one)) - log_near_one(below_one)
    far = (x - 0.5) * (tf.math.log(x) - 1) + (_stirling_error(x) + number(_LOG_ROOT_TWO_PI - 0.5, x))
    return tf.where(x < STIRLING, near, far)


def deviance(a: tf.Tensor, mean: tf.Tensor, excess: tf.Tensor) -> tf.Tensor:
    """mean - a - a log(mean / a). The caller gives mean - a as `excess`, with the digits that it can keep."""
    ratio = excess / (2 * a + excess)
    square = tf.square(ratio)
    near = ratio * (excess - (a * square) * series(square, lambda k: 2 / (2 * k + 3), 0.25))
    return tf.where(square < 0.25, near, excess - a * tf.math.log(mean / a))


def log_poisson(a: tf.Tensor, mean: tf.Tensor, excess: tf.Tensor) -> tf.Tensor:
    """log(mean^a exp(-mean) / a!), without the large terms that would cancel."""
    near = a * tf.math.log(mean) - mean - lgamma_of_one_plus(a)
    far = deviance(a, mean, excess) + 0.5 * tf.math.log(a) + (_stirling_error(a) + number(_LOG_ROOT_TWO_PI, a))
    return tf.where(a < STIRLING, near, -far)
