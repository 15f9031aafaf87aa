"""Elementary functions that hold over the whole float range on kernels that don't. They take no care of NaN.

In TFLite's default delegate, log and sqrt are wrong for the largest floats, and sin and cos for large angles.
"""

import functools
import math

import numpy as np
import tensorflow as tf

from tfrewrite.extend import Capabilities
from tfrewrite_rules.ops.math._real import number, series

_LARGE = 2.0**64
_PI_BITS = 320


def log_of_large(x: tf.Tensor) -> tf.Tensor:
    """For x >= 1. On a CPU without AVX-512, TFLite's log of infinity is 88.4, so there this subtracts log(0).

    Selecting x would add its range to that of a quantised result, and dividing by zero is an error in int8.
    """
    quarter = 0.25 * x
    return (tf.math.log(quarter) + number(math.log(4), x)) - tf.math.log(tf.cast(quarter < x, x.dtype))


def log(x: tf.Tensor) -> tf.Tensor:
    return tf.where(x > _LARGE, log_of_large(x), tf.math.log(x))


def sqrt(x: tf.Tensor) -> tf.Tensor:
    return tf.where(x > _LARGE, tf.sqrt(x * 0.0625) * 4, tf.sqrt(x))


def log1p_near_zero(x: tf.Tensor) -> tf.Tensor:
    """For |x| <= 1/4, by the series of 2 atanh(x / (2 + x))."""
    ratio = x / (2 + x)
    return ratio * series(tf.square(ratio), lambda k: 2 / (2 * k + 1), 1 / 49)


def log_near_one(x: tf.Tensor) -> tf.Tensor:
    """TFLite's log has an absolute error, which is all that there is of the result beside 1."""
    return tf.where(tf.abs(x - 1) < 0.25, log1p_near_zero(x - 1), log(x))


def log1p(x: tf.Tensor) -> tf.Tensor:
    return tf.where(tf.abs(x) < 0.25, log1p_near_zero(x), log(1 + x))


def log1p_of_exp(x: tf.Tensor) -> tf.Tensor:
    """For x <= 0."""
    small = tf.exp(x)
    return tf.where(small < 0.25, log1p_near_zero(small), tf.math.log(1 + small))


def expm1(x: tf.Tensor) -> tf.Tensor:
    return tf.tanh(0.5 * x) * (tf.square(tf.exp(0.5 * x)) + 1)  # TFLite's exp overflows early.


def times_exp(factor: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    """Squares exp(x / 2), because exp(x) overflows before its product with a small factor does."""
    root = tf.exp(0.5 * x)
    return (factor * root) * root


def sin_cos_of_quarter_turns(whole: tf.Tensor, part: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Of the angle (whole + part) * pi / 2, for a whole number and |part| <= 1/2."""
    square, quarter = tf.square(part), math.pi / 2
    sine = part * series(square, lambda k: (-1) ** k * quarter ** (2 * k + 1) / math.factorial(2 * k + 1), 0.25)
    cosine = series(square, lambda k: (-1) ** k * quarter ** (2 * k) / math.factorial(2 * k), 0.25)
    half_turns = tf.floor(0.5 * whole)
    odd = whole > 2 * half_turns
    sign = 1 - 2 * (half_turns - 2 * tf.floor(0.5 * half_turns))
    return sign * tf.where(odd, cosine, sine), sign * tf.where(odd, -sine, cosine)


def sin_cos_pi(x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Of the angle pi * x, with exact zeros."""
    quarters = 2 * (x - 2 * tf.round(0.5 * x))
    whole = tf.round(quarters)
    return sin_cos_of_quarter_turns(whole, quarters - whole)


def sin_cos(x: tf.Tensor, target: Capabilities) -> tuple[tf.Tensor, tf.Tensor]:
    """Of any finite angle."""
    if target.large_angles or x.dtype != tf.float32:
        return tf.sin(x), tf.cos(x)
    sine, cosine = sin_cos_of_quarter_turns(*_quarter_turns(tf.abs(x)))
    return tf.sign(x) * sine, cosine


def _quarter_turns(angle: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Payne and Hanek's reduction: the mantissa times those bits of 1 / (2 pi) that matter at this exponent.

    A turn is 2**64 in fixed point, so whole turns drop out as the product wraps around.
    """
    bits = tf.bitcast(angle, tf.int32)
    exponent = tf.clip_by_value(tf.bitwise.right_shift(bits, 23), 0, 255)
    mantissa = bits - (exponent - 1) * 2**23
    high, low = (tf.gather(table, exponent) for table in _turns_by_exponent())
    turn = tf.cast(mantissa, tf.int64) * high
    whole = tf.round(tf.cast(turn, tf.float32) * 2.0**-62)
    rest = turn - tf.cast(whole, tf.int64) * 2**62
    part = (tf.cast(rest, tf.float32) + tf.cast(mantissa, tf.float32) * low) * 2.0**-62
    small = angle < math.pi / 4
    return tf.where(small, 0.0, whole), tf.where(small, angle * (2 / math.pi), part)


@functools.cache
def _turns_by_exponent() -> tuple[np.ndarray, np.ndarray]:
    """The turns in one unit of a float32's mantissa, times 2**64: the integer part, wrapped, and the fraction."""

    def arctan_of_inverse(n: int) -> int:
        return sum((-1) ** k * ((1 << _PI_BITS) // ((2 * k + 1) * n ** (2 * k + 1))) for k in range(_PI_BITS // 4))

    two_pi = 32 * arctan_of_inverse(5) - 8 * arctan_of_inverse(239)  # Machin's formula
    turns = [(1 << (_PI_BITS + exponent - 150 + 96)) // two_pi for exponent in range(256)]
    high = np.array([(turn >> 32) % 2**64 for turn in turns], np.uint64).view(np.int64)
    return high, np.array([turn % 2**32 / 2**32 for turn in turns], np.float32)
