"""Trigonometric functions and their inverses."""

import tensorflow as tf

import tfrewrite
from tfrewrite_rules.ops._elementary import sin_cos
from tfrewrite_rules.ops._real import is_infinite, nan_where, on_range, real_function


def _other_side(x: tf.Tensor) -> tf.Tensor:
    return tf.sqrt((1 - x) * (1 + x))


@tfrewrite.rule("Tan", samples=on_range(tf.tan, (-8, 8)))
@real_function(tf.tan)
def tan_via_sin_and_cos(x: tf.Tensor, *, target: str) -> tf.Tensor:
    """Divides the sine by the cosine, after an exact reduction of the angle."""
    sine, cosine = sin_cos(x, target)
    return nan_where(is_infinite(x), sine / cosine)


@tfrewrite.rule("Atan", samples=on_range(tf.atan, (-8, 8)))
@real_function(tf.atan)
def atan_via_atan2(x: tf.Tensor) -> tf.Tensor:
    """Takes the angle of the point (1, x)."""
    return tf.atan2(x, tf.ones_like(x))


@tfrewrite.rule("Asin", samples=on_range(tf.asin, (-1, 1)))
@real_function(tf.asin)
def asin_via_atan2(x: tf.Tensor) -> tf.Tensor:
    """Takes the angle of the point (sqrt(1 - x^2), x)."""
    return nan_where(tf.abs(x) > 1, tf.atan2(x, _other_side(x)))


@tfrewrite.rule("Acos", samples=on_range(tf.acos, (-1, 1)))
@real_function(tf.acos)
def acos_via_atan2(x: tf.Tensor) -> tf.Tensor:
    """Takes the angle of the point (x, sqrt(1 - x^2))."""
    return nan_where(tf.abs(x) > 1, tf.atan2(_other_side(x), x))
