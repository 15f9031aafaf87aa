"""Complex tensors as pairs of real ones, and their arithmetic."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite_rules import _matrices as mx


class Pair(tf.experimental.ExtensionType):
    """Both parts have the same shape."""

    __name__ = "tfrewrite.Pair"
    re: tf.Tensor
    im: tf.Tensor

    def each(self, function: Callable[[tf.Tensor], tf.Tensor]) -> Pair:
        return Pair(function(self.re), function(self.im))


def split(z: Any) -> Pair:
    return z if isinstance(z, Pair) else Pair(tf.math.real(z), tf.math.imag(z))


def joined(z: Pair, dtype: tf.DType) -> tf.Tensor:
    """TFLite has no `Complex`, but a complex number is its two parts side by side in memory."""
    parts = tf.stack([tf.reshape(tf.cast(part, tf.float32), [-1]) for part in (z.re, z.im)], 1)
    # The converter takes this bitcast only where it can't know the size, so this zero is made from the data.
    zero = tf.minimum(tf.cast(tf.reduce_any(parts[:1] > 0), tf.int32), 0)
    whole = tf.reshape(tf.bitcast(parts[zero:], tf.complex64), tf.shape(z.re))
    whole.set_shape(z.re.shape)
    return tf.cast(whole, dtype)


def of_real(x: tf.Tensor) -> Pair:
    return Pair(x, tf.zeros_like(x))


def of_parts(re: tf.Tensor, im: tf.Tensor) -> Pair:
    """The parts may broadcast."""
    if re.shape.is_fully_defined() and re.shape == im.shape:
        return Pair(re, im)
    shape = tf.broadcast_dynamic_shape(tf.shape(re), tf.shape(im))
    return Pair(tf.broadcast_to(re, shape), tf.broadcast_to(im, shape))


def select(condition: tf.Tensor, a: Pair, b: Pair) -> Pair:
    return Pair(tf.where(condition, a.re, b.re), tf.where(condition, a.im, b.im))


def conjugate(z: Pair) -> Pair:
    return Pair(z.re, -z.im)


def product(a: Pair, b: Pair, times: Callable[[tf.Tensor, tf.Tensor], tf.Tensor] = tf.multiply) -> Pair:
    """`times` is any product that is linear in each factor."""
    return Pair(times(a.re, b.re) - times(a.im, b.im), times(a.re, b.im) + times(a.im, b.re))


def quotient(a: Pair, b: Pair) -> Pair:
    size = _size(b)
    unit = b.each(lambda part: part / size)
    divisor = unit.re * unit.re + unit.im * unit.im
    return product(a.each(lambda part: part / size), conjugate(unit)).each(lambda part: part / divisor)


def is_zero(z: Pair) -> tf.Tensor:
    return tf.equal(z.re, 0) & tf.equal(z.im, 0)


def equal(a: Pair, b: Pair) -> tf.Tensor:
    return tf.equal(a.re, b.re) & tf.equal(a.im, b.im)


def magnitude(z: Pair) -> tf.Tensor:
    size = _size(z)
    return size * tf.sqrt(tf.square(z.re / size) + tf.square(z.im / size))


def angle(z: Pair) -> tf.Tensor:
    return tf.atan2(z.im, z.re)


def polar(radius: tf.Tensor, phase: tf.Tensor) -> Pair:
    return Pair(radius * tf.cos(phase), radius * tf.sin(phase))


def sign(z: Pair) -> Pair:
    size = mx.nonzero(magnitude(z))
    return z.each(lambda part: part / size)


def exp(z: Pair) -> Pair:
    result = polar(tf.exp(z.re), z.im)
    return Pair(result.re, tf.where(tf.equal(z.im, 0), z.im, result.im))


def log(z: Pair) -> Pair:
    return Pair(tf.math.log(magnitude(z)), angle(z))


def log1p(z: Pair) -> Pair:
    far = log(Pair(1 + z.re, z.im))
    near = 0.5 * tf.math.log1p(z.re * (2 + z.re) + z.im * z.im)
    return Pair(tf.where(_size(z) < 0.5, near, far.re), far.im)


def expm1(z: Pair) -> Pair:
    return Pair(tf.math.expm1(z.re) * tf.cos(z.im) - 2 * tf.square(tf.sin(0.5 * z.im)), exp(z).im)


def power(a: Pair, b: Pair) -> Pair:
    at_zero = of_real(mx.mask(is_zero(b), b.re.dtype))
    return select(is_zero(a), at_zero, exp(product(b, log(a))))


def sqrt(z: Pair) -> Pair:
    """The larger part comes first, without cancellation, and the other from it."""
    # TFLite's square root is wrong above 8e37.
    large = 4 * tf.sqrt(magnitude(z) / 32 + tf.abs(z.re) / 32)
    small = 0.5 * z.im / mx.nonzero(large)
    # The reciprocal tells the side of the cut from the sign of a zero.
    below = (z.im < 0) | (1 / z.im < 0)
    return select(z.re >= 0, Pair(large, small), Pair(tf.abs(small), tf.where(below, -large, large)))


def cosh(z: Pair) -> Pair:
    return Pair(tf.cosh(z.re) * tf.cos(z.im), tf.sinh(z.re) * tf.sin(z.im))


def sinh(z: Pair) -> Pair:
    return Pair(tf.sinh(z.re) * tf.cos(z.im), tf.cosh(z.re) * tf.sin(z.im))


def tanh(z: Pair) -> Pair:
    # Beyond 40 the result is 1 to every digit, and the squares would overflow.
    x = tf.clip_by_value(z.re, -40, 40)
    odd, cosine = tf.sinh(x), tf.cos(z.im)
    divisor = odd * odd + cosine * cosine
    return Pair(odd * tf.cosh(x) / divisor, tf.sin(z.im) * cosine / divisor)


def sigmoid(z: Pair) -> Pair:
    falling = z.re < 0
    small = exp(select(falling, z, z.each(tf.negative)))
    return quotient(select(falling, small, of_real(tf.ones_like(z.re))), Pair(1 + small.re, small.im))


def swapped(z: Pair) -> Pair:
    """i times the conjugate. It turns the hyperbolic functions into the circular ones, and an FFT into its inverse."""
    return Pair(z.im, z.re)


def _size(z: Pair) -> tf.Tensor:
    """What to divide by so that squares neither overflow nor vanish. Its reciprocal is a normal number too."""
    tiny = np.finfo(np.float32).tiny
    return tf.stop_gradient(tf.clip_by_value(tf.maximum(tf.abs(z.re), tf.abs(z.im)), tiny, 1 / tiny))
