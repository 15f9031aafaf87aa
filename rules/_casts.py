"""Keeps the TFLite converter from undoing a cast."""

from typing import Any

import tensorflow as tf


def gather_as_cast(params: tf.Tensor, indices: tf.Tensor, axis: Any, batch_dims: int) -> tf.Tensor:
    """`tf.gather`. The converter would move a cast just before it to after it, back to a dtype that it lacks."""
    known = tf.get_static_value(axis)
    if known is None or params.shape.rank is None:
        return tf.gather(params, indices, axis=axis, batch_dims=batch_dims)
    picked = tf.gather(tf.expand_dims(params, -1), indices, axis=int(known) % params.shape.rank, batch_dims=batch_dims)
    return tf.squeeze(picked, -1)
