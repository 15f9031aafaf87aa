"""Special functions that TensorFlow lacks, or has only with poor tails. They hold in float32 as well as in float64."""

import math

import tensorflow as tf

from tfrewrite_rules.calls._arguments import nan_where

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
ROOT_HALF = math.sqrt(0.5)


def where(condition: tf.Tensor, value: float, otherwise: tf.Tensor) -> tf.Tensor:
    return tf.where(condition, tf.constant(value, otherwise.dtype), otherwise)


def softplus(x: tf.Tensor) -> tf.Tensor:
    return where(x < 0, 0, x) + tf.math.log1p(tf.exp(-tf.abs(x)))


def xlogy(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    return where(tf.equal(x, 0) & tf.equal(y, y), 0, x * tf.math.log(y))


def xlog1py(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    return where(tf.equal(x, 0) & tf.equal(y, y), 0, x * tf.math.log1p(y))


def entr(x: tf.Tensor) -> tf.Tensor:
    return where(x < 0, -math.inf, -xlogy(x, x))


def rel_entr(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    quotient = x / y
    near = (quotient > 0.5) & (quotient < 2)
    value = x * tf.where(near, tf.math.log1p((x - y) / y), tf.math.log(x) - tf.math.log(y))
    value = where(tf.equal(x, 0) & (y >= 0), 0, where((x <= 0) | (y <= 0), math.inf, value))
    return nan_where(tf.not_equal(x, x) | tf.not_equal(y, y), value)


def erfcx(x: tf.Tensor) -> tf.Tensor:
    """exp(x²) erfc(x); from 5 on, by Laplace's continued fraction."""
    fraction = far = tf.maximum(x, 5)
    for k in range(14, 0, -1):
        fraction = far + (k / 2) / fraction
    return tf.where(x > 5, (1 / math.sqrt(math.pi)) / fraction, tf.exp(x * x) * tf.math.erfc(x))


def ndtr(x: tf.Tensor) -> tf.Tensor:
    return 0.5 * tf.math.erfc(x * -ROOT_HALF)


def log_ndtr(x: tf.Tensor) -> tf.Tensor:
    return tf.where(x < -1, tf.math.log(0.5 * erfcx(x * -ROOT_HALF)) - (0.5 * x) * x, tf.math.log1p(-ndtr(-x)))


def ndtri(p: tf.Tensor) -> tf.Tensor:
    """XLA's own goes through 2p - 1, which loses the tail. There, Newton's method refines the asymptote."""
    tail = tf.minimum(p, 1 - p)
    target = tf.math.log(tail)
    z = tf.sqrt(-2 * target - tf.math.log(-2 * target) - 2 * LOG_ROOT_TWO_PI)
    for _ in range(3):
        mills = math.sqrt(math.pi / 2) * erfcx(z * ROOT_HALF)
        z += mills * (tf.math.log(mills) - 0.5 * z * z - LOG_ROOT_TWO_PI - target)
    z = where(tf.equal(tail, 0), math.inf, z)
    value = tf.where(tail < 1e-3, tf.where(p < 0.5, -z, z), tf.math.erfinv(2 * p - 1) / ROOT_HALF)
    return nan_where(~(tail >= 0), value)


def gamma(x: tf.Tensor) -> tf.Tensor:
    size, whole = tf.exp(tf.math.lgamma(x)), tf.equal(x, tf.floor(x))
    # Factorials are exact.
    size = tf.where(whole, tf.round(size), size)
    negative = ((x < 0) & tf.equal(tf.floor(x) % 2, 1)) | (tf.equal(x, 0) & (1 / x < 0))
    return nan_where(whole & (x < 0), tf.where(negative, -size, size))


def betaln(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    return tf.math.lgamma(a) + tf.math.lgamma(b) - tf.math.lgamma(a + b)


def betainc(a: tf.Tensor, b: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    shape = tf.shape(a + b + x)
    value = tf.math.betainc(*(tf.broadcast_to(operand, shape) for operand in (a, b, x)))
    return nan_where(~((a > 0) & (b > 0) & (x >= 0) & (x <= 1)), value)


def student_cdf(t: tf.Tensor, df: tf.Tensor) -> tf.Tensor:
    tail = 0.5 * betainc(0.5 * df, tf.constant(0.5, t.dtype), df / (df + t * t))
    return tf.where(t > 0, 1 - tail, tail)


def logsumexp(x: tf.Tensor, axis: object, scale: tf.Tensor | None = None) -> tuple[tf.Tensor, tf.Tensor]:
    """The log of |sum(scale * exp(x))|, and the sum's sign, keeping the dimensions."""
    x = x if scale is None else where(tf.equal(scale, 0), -math.inf, x)
    top = tf.reduce_max(x, axis, keepdims=True)
    top = where(~tf.math.is_finite(top), 0, top)
    total = tf.reduce_sum(tf.exp(x - top) * (1 if scale is None else scale), axis, keepdims=True)
    return top + tf.math.log(tf.abs(total)), tf.sign(total)
