"""Tests for infinity, and comparisons and limits that a target lacks."""

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Node, Sample, emit
from tfrewrite_rules.ops._real import infinity, is_infinite, on_range, with_gradient_of

_EXTREMES = np.array([0, 1.5, 3e38, np.inf, -np.inf], "float32")


@tfrewrite.rule("IsInf", samples=[Sample(lambda x: tf.math.is_inf(x), _EXTREMES, targets="tflite")])
def is_inf_via_largest_float(x: tf.Tensor) -> tf.Tensor:
    """Asks whether |x| exceeds the largest float."""
    return is_infinite(x)


@tfrewrite.rule(
    ("Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual"),
    targets="tflite",
    samples=[Sample(lambda x: (tf.equal(x, -np.inf), x < np.inf), _EXTREMES)],
)
def compare_with_computed_infinity(x: tf.Tensor, y: tf.Tensor, *, node: Node) -> list[tf.Tensor]:
    """Computes an infinite constant at run time, because the converter would make it the largest float."""
    sides = [x, y]
    for i, side in enumerate(sides):
        value = tf.get_static_value(side) if side.dtype.is_floating else None
        if value is not None and np.isinf(value).any():
            finite = np.where(np.isinf(value), 0, value).astype(value.dtype)
            sides[i] = tf.where(np.isinf(value), np.sign(value) * infinity(sides[1 - i]), finite)
            return emit(node, sides)
    raise tfrewrite.Decline("it compares with no infinite constant")


@tfrewrite.rule(
    "ApproximateEqual",
    samples=on_range(lambda x, y: tf.raw_ops.ApproximateEqual(x=x, y=y, tolerance=0.3), (0, 1), (0, 1)),
)
def approximate_equal_via_abs(x: tf.Tensor, y: tf.Tensor, *, tolerance: float) -> tf.Tensor:
    """Compares |x - y| with the tolerance."""
    return tf.abs(x - y) <= tolerance


def _clip_by_value(t: tf.Tensor, low: tf.Tensor, high: tf.Tensor) -> tf.Tensor:
    return tf.raw_ops.ClipByValue(t=t, clip_value_min=low, clip_value_max=high)


@tfrewrite.rule("ClipByValue", samples=on_range(lambda x: _clip_by_value(x, -1.0, 2.0), (-3, 3)))
def clip_via_select(t: tf.Tensor, low: tf.Tensor, high: tf.Tensor) -> tf.Tensor:
    """Selects a limit wherever the value is past it."""

    def clipped(t: tf.Tensor, low: tf.Tensor, high: tf.Tensor) -> tf.Tensor:
        capped = tf.where(t > high, high, t)
        return tf.where(capped < low, low, capped)

    return with_gradient_of(_clip_by_value, clipped, t, low, high)
