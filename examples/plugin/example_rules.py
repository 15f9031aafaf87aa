"""A tfrewrite plugin: an op rule, a subgraph pattern and a translation."""

import colorsys

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Sample

VALUES = np.linspace(-3, 3, 12, dtype="float32").reshape(4, 3)


@tfrewrite.rule("Cosh", samples=[Sample(tf.cosh, VALUES, targets="tflite")])
def example_cosh(x: tf.Tensor) -> tf.Tensor:
    """Halves inside the exponentials, so that they overflow no earlier than cosh does."""
    if x.dtype != tf.float32:
        raise tfrewrite.Decline("it takes only float32")
    return tf.exp(x - np.log(2)) + tf.exp(-x - np.log(2))


def sech(x: tf.Tensor) -> tf.Tensor:
    return 1 / tf.cosh(x)


@tfrewrite.rule(pattern=sech, samples=[Sample(sech, VALUES, targets="tflite")])
def example_sech(x: tf.Tensor) -> tf.Tensor:
    """One exponential in place of two."""
    decay = tf.exp(-tf.abs(x))
    return 2 * decay / (1 + decay * decay)


def luma(rgb: tf.Tensor) -> tf.Tensor:
    return tf.numpy_function(lambda x: colorsys.rgb_to_yiq(x[:, 0], x[:, 1], x[:, 2])[0], [rgb], tf.float32)


@tfrewrite.translates("colorsys.rgb_to_yiq", samples=[Sample(luma, VALUES, targets="xla")])
def example_rgb_to_yiq(r: tf.Tensor, g: tf.Tensor, b: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """The NTSC colour space."""
    y = 0.30 * r + 0.59 * g + 0.11 * b
    return y, 0.74 * (r - y) - 0.27 * (b - y), 0.48 * (r - y) + 0.41 * (b - y)
