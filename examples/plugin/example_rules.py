"""A tfrewrite plugin: an op rule, a subgraph pattern and a translation."""

import colorsys

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Sample

VALUES = np.linspace(-3, 3, 12, dtype="float32").reshape(4, 3)


@tfrewrite.rule("Softsign", samples=[Sample(tf.nn.softsign, VALUES, targets="tflite")])
def example_softsign(x: tf.Tensor) -> tf.Tensor:
    """Softsign from its definition."""
    if x.dtype != tf.float32:
        raise tfrewrite.Decline("it takes only float32")
    return x / (1 + tf.abs(x))


def hyperbolic_ratio(x: tf.Tensor) -> tf.Tensor:
    return tf.cosh(x) / tf.exp(x)


@tfrewrite.rule(pattern=hyperbolic_ratio, samples=[Sample(hyperbolic_ratio, VALUES, targets="tflite")])
def example_cosh_over_exp(x: tf.Tensor) -> tf.Tensor:
    """One exponential in place of three."""
    return 0.5 + 0.5 * tf.exp(-2 * x)


def luma(rgb: tf.Tensor) -> tf.Tensor:
    return tf.numpy_function(lambda x: colorsys.rgb_to_yiq(x[:, 0], x[:, 1], x[:, 2])[0], [rgb], tf.float32)


@tfrewrite.translates("colorsys.rgb_to_yiq", samples=[Sample(luma, VALUES, targets="xla")])
def example_rgb_to_yiq(r: tf.Tensor, g: tf.Tensor, b: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """The NTSC colour space."""
    y = 0.30 * r + 0.59 * g + 0.11 * b
    return y, 0.74 * (r - y) - 0.27 * (b - y), 0.48 * (r - y) + 0.41 * (b - y)
