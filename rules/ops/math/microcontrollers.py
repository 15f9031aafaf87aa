"""Ops that TFLite has, and TFLite Micro hasn't."""

import math

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Capabilities, Node, Sample, emit
from tfrewrite_rules._samples import integers, normal
from tfrewrite_rules.ops.math._opaque import opaque
from tfrewrite_rules.ops.math._real import nan_where
from tfrewrite_rules.ops.math.trigonometric import atan_via_polynomial

MICRO = "tflite-micro"
_MOST_FACTORS, _MOST_PARTS = 16, 10
_X = normal(3, 4)


@tfrewrite.rule("Tanh", targets=MICRO, samples=[Sample(lambda x: tf.nn.gelu(x, approximate=True), _X)])
def tanh_apart_from_gelu(x: tf.Tensor, *, target: Capabilities) -> tf.Tensor:
    """Passes the argument through a maximum that changes nothing, so the converter makes no GELU of the formula."""
    return tf.tanh(opaque(x, target))


@tfrewrite.rule(
    ["Maximum", "Minimum", "Relu"], targets=MICRO, samples=[Sample(lambda x: tf.clip_by_value(x, -1, 1), _X)]
)
def clip_in_two_steps(*inputs: tf.Tensor, node: Node) -> list[tf.Tensor]:
    """Negates twice between the two bounds of a clip, so the converter doesn't make one op of them."""
    if not inputs[0].dtype.is_floating:
        raise tfrewrite.Decline("the converter fuses only the clips of floats")
    return emit(node, [x if tf.get_static_value(x) is not None else -(x * -1) for x in inputs])


@tfrewrite.rule("Sign", targets=MICRO, samples=[Sample(tf.sign, _X), Sample(tf.sign, integers(-2, 3, 6))])
def sign_via_comparisons(x: tf.Tensor) -> tf.Tensor:
    """Selects 1 or -1, and else the value itself: a zero, or NaN."""
    return tf.where(x > 0, tf.ones_like(x), tf.where(x < 0, -tf.ones_like(x), x))


@tfrewrite.rule(
    "Pow",
    targets=MICRO,
    samples=[Sample(lambda x: x**3, _X), Sample(lambda x: tf.abs(x) ** 1.3, _X), Sample(lambda x: 10.0**x, _X)],
)
def power_via_exp(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    """Multiplies out a small whole exponent, and takes any other through the logarithm."""
    known = tf.get_static_value(y)
    if known is not None and np.ndim(known) == 0 and known == int(known) and 0 < abs(known) <= _MOST_FACTORS:
        base = x if known > 0 else 1 / x
        return math.prod([base] * (abs(int(known)) - 1), start=base)
    if not x.dtype.is_floating:
        raise tfrewrite.Decline("it is for floats, or a small whole exponent")
    is_one = tf.equal(y, 0) | tf.equal(tf.abs(x), 1)
    size = tf.where(is_one, 1.0, tf.exp(y * tf.math.log(tf.abs(x))))
    whole, odd = tf.equal(tf.floor(y), y), tf.equal(y - 2 * tf.floor(y * 0.5), 1)
    return nan_where((x < 0) & (x >= x.dtype.min) & ~whole, tf.where(_is_negative(x) & odd, -size, size))


@tfrewrite.rule("Atan2", targets=MICRO, samples=[Sample(tf.atan2, _X, normal(3, 4, seed=1))])
def atan2_via_atan(y: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    """Takes the arctangent of the smaller size over the larger, and mirrors it into its octant."""
    up, across = tf.abs(y), tf.abs(x)
    ratio = tf.where(up > across, across, up) / tf.where(up > across, up, across)
    angle = atan_via_polynomial(tf.where(tf.equal(up, across), tf.cast(up > 0, x.dtype), ratio))
    angle = tf.where(up > across, math.pi / 2 - angle, angle)
    angle = tf.where(_is_negative(x), math.pi - angle, angle)
    return tf.where(_is_negative(y), -angle, angle)


@tfrewrite.rule(
    ["Select", "SelectV2"],
    targets=MICRO,
    samples=[
        Sample(lambda i: tf.where(i < 0, i + 5, i), integers(-2, 3, 6)),
        Sample(lambda x: tf.where(x > 0, x > 1, x < -1), _X),
    ],
)
def select_via_arithmetic(condition: tf.Tensor, a: tf.Tensor, b: tf.Tensor, *, node: Node) -> tf.Tensor:
    """Selects integers by multiplying with the condition, and booleans by logic."""
    if node.type == "Select" and condition.shape != a.shape:
        raise tfrewrite.Decline("its condition picks whole rows")
    if a.dtype == tf.bool:
        return (condition & a) | (~condition & b)
    if a.dtype != tf.int32:
        raise tfrewrite.Decline("it is for int32 and booleans")
    chosen = tf.cast(condition, a.dtype)
    return chosen * a + (1 - chosen) * b


@tfrewrite.rule("Any", targets=MICRO, samples=[Sample(lambda x: tf.reduce_any(x > 1, 1), _X)])
def any_via_max(x: tf.Tensor, axes: tf.Tensor, *, keep_dims: bool) -> tf.Tensor:
    """Takes the largest of the booleans as floats."""
    return tf.reduce_max(tf.cast(x, tf.float32), axes, keep_dims) > 0.5


@tfrewrite.rule("ConcatV2", targets=MICRO, samples=[Sample(lambda x: tf.concat([x * k for k in range(2, 25)], 1), _X)])
def concat_in_groups(parts: list[tf.Tensor], axis: tf.Tensor) -> tf.Tensor:
    """Joins ten tensors at a time, which is the most that the kernel takes."""
    if len(parts) <= _MOST_PARTS:
        raise tfrewrite.Decline("the number of its parts is not the obstacle")
    while len(parts) > 1:
        parts = [tf.concat(parts[start : start + _MOST_PARTS], axis) for start in range(0, len(parts), _MOST_PARTS)]
    return parts[0]


def _is_negative(x: tf.Tensor) -> tf.Tensor:
    """True of -0 too."""
    return (x < 0) | (1 / x < 0)
