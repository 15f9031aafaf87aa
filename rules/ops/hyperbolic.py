"""Hyperbolic functions."""

import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Sample
from tfrewrite_rules._samples import uniform


@tfrewrite.rule("Cosh", samples=[Sample(tf.cosh, uniform(-8, 8, 12), shapes=[[None]], targets="tflite")])
def cosh_via_exp(x: tf.Tensor) -> tf.Tensor:
    """Squares exp(x / 2), because exp(x) overflows before cosh(x) does."""
    if not x.dtype.is_floating:
        raise tfrewrite.Decline(f"it covers real numbers, not {x.dtype.name}")
    root = tf.exp(0.5 * tf.abs(x))
    # TFLite's arithmetic turns NaN into an infinity.
    return tf.where(tf.equal(x, x), (0.5 * root) * root + 0.5 * tf.exp(-tf.abs(x)), x)
