"""The logarithm of the gamma function, its derivatives, and Hurwitz's zeta function."""

import math

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite_rules._shapes import unstacked
from tfrewrite_rules.ops.math._elementary import log_of_large
from tfrewrite_rules.ops.math._gamma import bernoulli, lgamma
from tfrewrite_rules.ops.math._real import (
    absolute,
    broadcast,
    fitted,
    infinity,
    is_infinite,
    nan_where,
    number,
    on_range,
    real_function,
)


def _is_whole(x: tf.Tensor) -> tf.Tensor:
    return tf.equal(x, tf.floor(x))


def _angle_from_whole(x: tf.Tensor) -> tf.Tensor:
    return number(math.pi, x) * (x - tf.round(x))


@tfrewrite.rule("Lgamma", samples=on_range(tf.math.lgamma, (-5, 9)))
@real_function(tf.math.lgamma)
def lgamma_via_stirling(x: tf.Tensor) -> tf.Tensor:
    """Uses a polynomial up to 3 and Stirling's formula from there, and reflects a negative argument."""
    size = tf.abs(x)
    positive = lgamma(size)
    finite = tf.clip_by_value(x, -(2.0**60), 0)
    sine = tf.abs(tf.sin(_angle_from_whole(finite))) * number(1 / math.pi, x)
    reflected = -(tf.math.log(sine) + tf.math.log(-finite) + tf.minimum(positive, 1e30))
    return tf.where(x < 0, reflected, positive)


def _digamma_remainder(inverse_square: float) -> float:
    """(log x - 1 / (2 x) - digamma(x)) x^2, by the asymptotic series at x + 12."""
    x = inverse_square**-0.5
    far = x + 12
    tail = sum(float(bernoulli(2 * k)) / (2 * k * far ** (2 * k)) for k in range(1, 9))
    return (math.fsum([0.5 / far, 0.5 / x, -math.log1p(12 / x), *(1 / (x + k) for k in range(1, 12))]) + tail) * x * x


def _digamma(x: tf.Tensor) -> tf.Tensor:
    size = tf.abs(x)
    inverse = 1 / (size + 2)
    square = tf.square(inverse)
    remainder = inverse * (0.5 + inverse * fitted(square, _digamma_remainder, 0, 0.25, weight=absolute))
    of_one_plus = log_of_large(size + 2) - (remainder + 1 / (size + 1))
    angle = _angle_from_whole(x)
    pole = tf.where(x >= 0, 1 / x, number(math.pi, x) * tf.cos(angle) / tf.sin(angle))
    return nan_where((x < 0) & _is_whole(x), of_one_plus - pole)


@tfrewrite.rule("Digamma", samples=on_range(tf.math.digamma, (-5, 9)))
@real_function(tf.math.digamma)
def digamma_via_asymptote(x: tf.Tensor) -> tf.Tensor:
    """Steps down from the asymptotic form at |x| + 2, and reflects a negative argument."""
    return _digamma(x)


def _zeta_of_positive(s: tf.Tensor, q: tf.Tensor) -> tf.Tensor:
    terms = 9 if s.dtype == tf.float64 else 4
    start = q + terms
    inverse = 1 / start
    # Where this cap acts, the rest is nothing beside the first term.
    ratio = tf.minimum(s * inverse, 100)
    tail = number(float(bernoulli(2 * terms)) / math.factorial(2 * terms), s)
    for k in range(terms - 1, 0, -1):
        growth = (ratio + (2 * k - 1) * inverse) * (ratio + 2 * k * inverse)
        tail = tail * growth + number(float(bernoulli(2 * k)) / math.factorial(2 * k), s)
    total = tf.pow(start, 1 - s) * (1 / (s - 1) + inverse * (0.5 + ratio * tail))
    for k in range(terms - 1, -1, -1):
        total += tf.pow(q + k, -s)
    return total


def _zeta(s: tf.Tensor, q: tf.Tensor) -> tf.Tensor:
    even = _is_whole(0.5 * s)

    def any_sign() -> tf.Tensor:
        # The terms below zero are those from 1 - part up to -q, mirrored.
        part, sign = q - tf.floor(q), 2 * tf.cast(even, s.dtype) - 1
        starts = broadcast(tf.where(q > 0, q, part), tf.math.ceil(q) - q, 1 - q, s)[:3]
        above, mirrored, beyond = unstacked(_zeta_of_positive(s, tf.stack(starts)), 3)
        return tf.where(q > 0, above, (above + sign * mirrored) - sign * beyond)

    value = tf.cond(tf.reduce_any(q < 0), any_sign, lambda: _zeta_of_positive(s, q))
    value = tf.where(is_infinite(s) & (q > 1), number(0, s), value)
    pole = (q <= 0) & _is_whole(q)
    undefined = (s < 1) | ((s > 1) & ((pole & ~even) | ((q <= 0) & ~_is_whole(s))))
    return nan_where(undefined, tf.where(pole | tf.equal(s, 1), infinity(s + q), value))


@tfrewrite.rule("Zeta", samples=on_range(tf.math.zeta, (1.5, 5), (0.2, 9)))
def zeta_via_euler_maclaurin(s: tf.Tensor, q: tf.Tensor) -> tf.Tensor:
    """Adds a few terms, and sums the rest by Euler and Maclaurin's formula."""
    return tf.where(tf.equal(s, 1), tf.stop_gradient(infinity(s + q)), real_function(tf.math.zeta)(_zeta)(s, q))


@tfrewrite.rule("Polygamma", samples=on_range(lambda x: tf.math.polygamma(2.0, x), (-3, 9)))
@real_function(tf.math.polygamma)
def polygamma_via_zeta(n: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    """Multiplies zeta(n + 1, x) by n!, or for an order of 0 takes digamma."""
    known = tf.get_static_value(n)
    if known is not None and np.all(known >= 1) and np.all(known <= 30) and np.all(known % 1 == 0):
        factorial = np.vectorize(math.gamma)(known + 1.0)
        return tf.constant(np.where(known % 2, factorial, -factorial), x.dtype) * _zeta(n + 1, x)
    factorial = tf.exp(lgamma(n + 1))
    value = tf.where(_is_whole(0.5 * n) & ~is_infinite(n), -factorial, factorial) * _zeta(n + 1, x)
    undefined = (n < 0) | ~_is_whole(n) | (tf.equal(n, 0) & tf.equal(x, 0))
    return nan_where(undefined, tf.where(tf.equal(n, 0), _digamma(x), value))
