"""Trigonometric functions and their inverses."""

import math
from collections.abc import Callable

import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Capabilities, Sample
from tfrewrite_rules._samples import normal
from tfrewrite_rules.ops.math._elementary import sin_cos
from tfrewrite_rules.ops.math._real import broadcast, fitted, is_infinite, nan_where, number, on_range, real_function


@tfrewrite.rule("Tan", samples=on_range(tf.tan, (-8, 8)))
@real_function(tf.tan)
def tan_via_sin_and_cos(x: tf.Tensor, *, target: Capabilities) -> tf.Tensor:
    """Divides the sine by the cosine, after an exact reduction of the angle."""
    sine, cosine = sin_cos(x, target)
    return nan_where(is_infinite(x), sine / cosine)


def _over_argument(square: float, function: Callable[[float], float]) -> float:
    return function(math.sqrt(square)) / math.sqrt(square)


@tfrewrite.rule("Atan", samples=on_range(tf.atan, (-8, 8)))
@real_function(tf.atan)
def atan_via_polynomial(x: tf.Tensor) -> tf.Tensor:
    """Takes a polynomial of x up to 1, and of 1 / x beyond."""
    size, clipped = tf.abs(x), tf.clip_by_value(x, -1, 1)
    reduced = clipped / tf.maximum(size, 1)
    angle = reduced * fitted(tf.square(reduced), _over_argument, 0, 1, math.atan)
    return tf.where(size > 1, clipped * number(math.pi / 2, x) - angle, angle)


def _arc(x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """For |x| <= 1/2, asin x. For the rest, the sign of x, and acos |x| by the half-angle formula."""
    square = tf.minimum(tf.square(x), 0.5 - 0.5 * tf.minimum(tf.abs(x), 1))
    factor = fitted(square, _over_argument, 0, 0.25, math.asin)
    return x * factor, tf.clip_by_value(2 * x, -1, 1), 2 * tf.sqrt(square) * factor


@tfrewrite.rule("Asin", samples=on_range(tf.asin, (-1, 1)))
@real_function(tf.asin)
def asin_via_polynomial(x: tf.Tensor) -> tf.Tensor:
    """Takes a polynomial of x up to 1/2, and of the half angle's sine beyond."""
    inner, sign, outer = _arc(x)
    return nan_where(tf.abs(x) > 1, tf.where(tf.abs(x) > 0.5, sign * (number(math.pi / 2, x) - outer), inner))


@tfrewrite.rule("Acos", samples=on_range(tf.acos, (-1, 1)))
@real_function(tf.acos)
def acos_via_polynomial(x: tf.Tensor) -> tf.Tensor:
    """Takes the same polynomial as for the arcsine."""
    (inner, sign, outer), quarter = _arc(x), number(math.pi / 2, x)
    return nan_where(tf.abs(x) > 1, tf.where(tf.abs(x) > 0.5, (1 - sign) * quarter + sign * outer, quarter - inner))


def _padded_angles(y: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    return tf.atan2(tf.pad(y, [[1, 0]]), tf.pad(x, [[1, 0]]))


@tfrewrite.rule("Atan2", targets="xla", samples=on_range(_padded_angles, (-2, 2), (-2, 2), targets="xla"))
@real_function(tf.atan2)
def atan2_via_atan(y: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    """Takes the arctangent of the slope, and turns it by the signs."""
    size, width = tf.abs(y), tf.abs(x)
    angle = tf.atan(tf.where(tf.equal(size, width), tf.sign(size), size / width))
    angle = tf.where(_has_minus_sign(x), number(math.pi, x) - angle, angle)
    return tf.where(_has_minus_sign(y), -angle, angle)


def _has_minus_sign(x: tf.Tensor) -> tf.Tensor:
    return tf.bitcast(x, tf.int64 if x.dtype == tf.float64 else tf.int32) < 0


@tfrewrite.rule(
    "Atan2",
    targets="tflite",
    samples=[
        Sample(lambda y, x: tf.atan2(y, x), normal(1, 4), normal(3, 4, seed=1), shapes=[[None, 4], [None, 4]]),
        Sample(lambda y: tf.atan2(y, -1.0), normal(3, 4)),
    ],
)
def atan2_of_equal_shapes(y: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    """Broadcasts the operands first."""
    if y.shape.is_fully_defined() and y.shape == x.shape:
        raise tfrewrite.Decline("its operands have one shape already")
    if x.dtype == tf.float64:  # TFLite can't broadcast it, so its bits travel as integers.
        return tf.atan2(*(tf.bitcast(bits, x.dtype) for bits in broadcast(*(tf.bitcast(v, tf.int64) for v in (y, x)))))
    if x.dtype != tf.float32 or (y.shape.is_fully_defined() and x.shape.is_fully_defined()):
        return tf.atan2(*broadcast(y, x))
    # After a BROADCAST_TO of a computed shape, the interpreter would have to plan its memory at each call.
    either = y < x
    return tf.atan2(tf.where(either, y, y), tf.where(either, x, x))
