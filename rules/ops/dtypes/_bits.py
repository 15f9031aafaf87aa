"""Integers as 32-bit words, the widest that TFLite can shift or xor."""

from typing import Any

import tensorflow as tf


def signed(x: tf.Tensor) -> tf.Tensor:
    """The same bits as an int32 or an int64. A narrow integer keeps its value."""
    if x.dtype.size < 4:
        return tf.cast(x, tf.int32)
    return tf.bitcast(x, tf.int32 if x.dtype.size == 4 else tf.int64) if x.dtype.is_unsigned else x


def restored(x: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """Undoes `signed`."""
    if dtype.size < 4:
        return tf.cast(x, dtype)
    return x if x.dtype == dtype else tf.bitcast(x, dtype)


def words(x: tf.Tensor) -> tf.Tensor:
    """int32. A 64-bit integer gets a last axis, for its low and its high word."""
    return tf.bitcast(x, tf.int32) if x.dtype.size == 8 else signed(x)


def unsigned_value(word: tf.Tensor) -> tf.Tensor:
    """An int32's bits as an int64 that is not negative."""
    return tf.cast(word, tf.int64) + tf.cast(word < 0, tf.int64) * 2**32


def both(a: Any, b: Any) -> tf.Tensor:
    """Bitwise and of int32. A sum is the xor plus twice this; the last bit is taken apart, so that none is lost."""
    half_a, half_b = tf.bitwise.right_shift(a, 1), tf.bitwise.right_shift(b, 1)
    return (half_a + half_b - tf.bitwise.bitwise_xor(half_a, half_b)) + (a - 2 * half_a) * (b - 2 * half_b)
