"""Bitwise ops and remainders, from xor, right shifts and arithmetic that wraps around."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Node, Sample
from tfrewrite_rules._samples import integers
from tfrewrite_rules._shapes import unstacked
from tfrewrite_rules.ops.dtypes._bits import both, restored, signed, words
from tfrewrite_rules.ops.math._real import broadcast, on_range, real_function

_VALUES, _SHIFTS = integers(-(2**31), 2**31, 6), integers(0, 32, 6)


def _sample(function: Callable[..., tf.Tensor], *inputs: np.ndarray) -> list[Sample]:
    return [Sample(lambda *x: function(*x), *inputs, shapes=[[None]] * len(inputs), targets="tflite")]


@tfrewrite.rule(
    ("BitwiseAnd", "BitwiseOr", "BitwiseXor"), samples=_sample(tf.bitwise.bitwise_or, _VALUES, _VALUES[::-1])
)
def bitwise_via_xor(x: tf.Tensor, y: tf.Tensor, *, node: Node) -> tf.Tensor:
    """Gets the bits that are set in both from the difference between a sum and an xor, one word at a time."""
    a, b = words(x), words(y)
    if node.type == "BitwiseAnd":
        return restored(both(a, b), x.dtype)
    either = tf.bitwise.bitwise_xor(a, b)
    return restored(either + both(a, b) if node.type == "BitwiseOr" else either, x.dtype)


@tfrewrite.rule("Invert", samples=_sample(tf.bitwise.invert, _VALUES.astype("uint8")))
def invert_via_subtraction(x: tf.Tensor) -> tf.Tensor:
    """Subtracts from -1."""
    return restored(-1 - signed(x), x.dtype)


def _places(shift: tf.Tensor) -> tf.Tensor:
    """TensorFlow's CPU kernels clamp a shift to the width of the dtype."""
    last, wide = 8 * shift.dtype.size - 1, signed(shift)
    below = tf.constant(last if shift.dtype.is_unsigned else 0, wide.dtype)
    return tf.cast(tf.where(wide < 0, below, tf.minimum(wide, last)), tf.int32)


def _power_of_two(exponent: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    return tf.gather(np.left_shift(1, np.arange(8 * dtype.size)).astype(dtype.as_numpy_dtype), exponent)


@tfrewrite.rule("LeftShift", samples=_sample(tf.bitwise.left_shift, _VALUES, _SHIFTS))
def left_shift_via_product(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    """Multiplies by a power of two from a table."""
    wide = signed(x)
    return restored(wide * _power_of_two(_places(y), wide.dtype), x.dtype)


@tfrewrite.rule(
    "RightShift", samples=_sample(tf.bitwise.right_shift, _VALUES.astype("int64") << 29, 2 * _SHIFTS.astype("int64"))
)
def right_shift_via_words(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    """Shifts the two words of a 64-bit integer apart."""
    if x.dtype.size != 8:
        raise tfrewrite.Decline(f"it covers 64-bit integers, not {x.dtype.name}")

    def shifted(word: tf.Tensor, places: tf.Tensor, is_unsigned: bool) -> tf.Tensor:
        result = tf.cast(tf.bitwise.right_shift(word, places), tf.int64)
        return result + tf.cast(word < 0, tf.int64) * _power_of_two(32 - places, tf.int64) if is_unsigned else result

    places, (low, high) = _places(y), unstacked(words(x), 2, -1)
    within = tf.minimum(places, 32)
    upper = shifted(high, places - within, x.dtype.is_unsigned) * _power_of_two(32 - within, tf.int64)
    return restored(upper + shifted(low, tf.minimum(places, 31), True) * tf.cast(places < 32, tf.int64), x.dtype)


@tfrewrite.rule("PopulationCount", samples=_sample(lambda x: tf.raw_ops.PopulationCount(x=x), _VALUES))
def population_count_via_table(x: tf.Tensor) -> tf.Tensor:
    """Looks each byte up in a table."""
    table = np.array([byte.bit_count() for byte in range(256)], np.int32)
    counts = tf.gather(table, tf.cast(x if x.dtype == tf.uint8 else tf.bitcast(x, tf.uint8), tf.int32))
    return tf.cast(counts if x.dtype.size == 1 else tf.reduce_sum(counts, -1), tf.uint8)


@tfrewrite.rule(("Mod", "TruncateMod"), samples=_sample(tf.truncatemod, _VALUES, _SHIFTS - 40))
def truncated_remainder_via_floormod(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    """Gives the floored remainder the sign of the dividend."""
    if x.dtype.is_floating:
        rest = tf.math.floormod(tf.abs(x), tf.abs(y))
        return tf.where(x < 0, -rest, rest)
    rest = tf.math.floormod(x, y)
    return tf.where(((rest < 0) & (x > 0)) | ((rest > 0) & (x < 0)), rest - y, rest)


@tfrewrite.rule("NextAfter", samples=on_range(tf.math.nextafter, (-2, 2), (-2, 2)))
@real_function(tf.math.nextafter)
def next_after_via_bits(x: tf.Tensor, toward: tf.Tensor, *, node: Node) -> tf.Tensor:
    """Adds 1 to the float's bits, or takes 1 away."""
    if node.outputs[0].dtype != tf.float32:
        raise tfrewrite.Decline("it covers only float32")
    x, toward = broadcast(x, toward)
    outward = tf.where(x > 0, toward > x, toward < x)
    from_zero = tf.where(toward < 0, 1 - 2**31, 1)
    bits = tf.where(tf.equal(x, 0), from_zero, tf.bitcast(x, tf.int32) + (2 * tf.cast(outward, tf.int32) - 1))
    return tf.where(tf.equal(x, toward), toward, tf.bitcast(bits, tf.float32))
