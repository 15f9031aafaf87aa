"""Tests for infinity, and comparisons and limits that a target lacks."""

from typing import Any

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Node, Sample, emit
from tfrewrite_rules.ops.math._real import infinity, is_infinite, on_range, with_gradient_of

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
    return emit(node, _with_computed_infinities([x, y]))


@tfrewrite.rule(
    ("Select", "SelectV2", "PadV2", "Add", "AddV2", "Sub", "Mul", "Maximum", "Minimum", "ConcatV2", "Fill"),
    targets="tflite",
    samples=[Sample(lambda x: tf.where(x > 1, x, -np.inf), _EXTREMES[:2])],
)
def use_computed_infinity(*inputs: Any, node: Node) -> list[tf.Tensor]:
    """The same, where the check finds that the largest float shows in the result."""
    return emit(node, _with_computed_infinities(tf.nest.flatten(inputs)))


def _with_computed_infinities(inputs: list[tf.Tensor]) -> list[tf.Tensor]:
    values = [tf.get_static_value(x) for x in inputs]
    infinite = [x.dtype.is_floating and v is not None and np.isinf(v).any() for x, v in zip(inputs, values)]
    varying = [x for x, value in zip(inputs, values) if value is None]
    if not any(infinite) or not varying:
        raise tfrewrite.Decline("it has no infinite constant beside a tensor")

    def computed(x: tf.Tensor, value: np.ndarray) -> tf.Tensor:
        huge = infinity(tf.cast(tf.reduce_any(tf.cast(varying[0], tf.float32) > 0), x.dtype))
        return tf.where(np.isposinf(value), huge, tf.where(np.isneginf(value), -huge, np.nan_to_num(value, nan=np.nan)))

    return [computed(x, value) if changed else x for x, value, changed in zip(inputs, values, infinite)]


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
