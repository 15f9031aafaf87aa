"""Copies that the TFLite converter doesn't see through, and so can't fuse or fold."""

import tensorflow as tf

from tfrewrite.extend import Capabilities


def opaque(x: tf.Tensor, target: Capabilities) -> tf.Tensor:
    """A maximum that changes nothing. The GPU delegate takes no tensor twice."""
    return tf.maximum(x, x if target.repeated_operands else x.dtype.min)


def at_run_time(constant: tf.Tensor, beside: tf.Tensor) -> tf.Tensor:
    """The constant, broadcast with a tensor that is none. Where that tensor is NaN, the result may be too."""
    return tf.minimum(constant, tf.maximum(constant, beside))
