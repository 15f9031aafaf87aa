"""Random integers for TFLite, which draws only floats."""

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Sample, note

# A random float32 has 23 random bits.
_BITS = 21


@tfrewrite.rule(
    "RandomUniformInt",
    targets="tflite",
    samples=[
        Sample(lambda x: x + tf.random.uniform(tf.shape(x), -3, 4, tf.int32), np.zeros(40, "int32"), shapes=[[None]]),
        Sample(lambda x: x + tf.random.uniform([40], 0, 2**50, tf.int64), np.zeros(40, "int64")),
    ],
)
def random_integers_via_floats(shape: tf.Tensor, low: tf.Tensor, high: tf.Tensor) -> tf.Tensor:
    """Joins the bits of three random floats into an int64, and takes its remainder as TensorFlow does."""
    least, limit = tf.get_static_value(low), tf.get_static_value(high)
    if least is not None and limit is not None and int(limit) - int(least) > tf.int64.max:
        raise tfrewrite.Decline("its range is wider than 2**63")
    note("its numbers have the same distribution, and come from another random stream")
    shape = tf.cast(shape, tf.int32)
    parts = tf.cast(tf.random.uniform([3, tf.reduce_prod(shape)]) * 2**_BITS, tf.int64)
    bits = (parts[0] * 2**_BITS + parts[1]) * 2**_BITS + parts[2]
    start = tf.cast(low, tf.int64)
    return tf.reshape(tf.cast(start + bits % (tf.cast(high, tf.int64) - start), low.dtype), shape)
