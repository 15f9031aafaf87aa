"""The gradient ops of activations, which a tape leaves in a training step."""

from typing import Any

import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Sample
from tfrewrite_rules._samples import normal


def _samples(op: str, second: str = "features") -> list[Sample]:
    def function(dy: tf.Tensor, x: tf.Tensor) -> Any:
        return getattr(tf.raw_ops, op)(gradients=dy, **{second: x})

    return [Sample(function, normal(8, 9), 4 * normal(8, 9, seed=1), targets="tflite")]


@tfrewrite.rule("ReluGrad", samples=_samples("ReluGrad"))
def relu_gradient_via_mask(gradients: tf.Tensor, features: tf.Tensor) -> tf.Tensor:
    """Keeps the gradient where the input was positive."""
    return gradients * tf.cast(features > 0, gradients.dtype)


@tfrewrite.rule("Relu6Grad", samples=_samples("Relu6Grad"))
def relu6_gradient_via_mask(gradients: tf.Tensor, features: tf.Tensor) -> tf.Tensor:
    """Keeps the gradient where the input was between 0 and 6."""
    return gradients * tf.cast((features > 0) & (features < 6), gradients.dtype)


@tfrewrite.rule("LeakyReluGrad", samples=_samples("LeakyReluGrad"))
def leaky_relu_gradient_via_select(gradients: tf.Tensor, features: tf.Tensor, *, alpha: float) -> tf.Tensor:
    """Scales the gradient where the input was not positive."""
    return tf.where(features > 0, gradients, gradients * alpha)


@tfrewrite.rule("EluGrad", samples=_samples("EluGrad", "outputs"))
def elu_gradient_via_select(gradients: tf.Tensor, outputs: tf.Tensor) -> tf.Tensor:
    """Scales the gradient by the output plus one, where that output is negative."""
    return tf.where(outputs < 0, gradients * (outputs + 1), gradients)


@tfrewrite.rule("SoftplusGrad", samples=_samples("SoftplusGrad"))
def softplus_gradient_via_exp(gradients: tf.Tensor, features: tf.Tensor) -> tf.Tensor:
    """Scales the gradient by the sigmoid of the input."""
    return gradients / (tf.exp(-features) + 1)


@tfrewrite.rule("SoftsignGrad", samples=_samples("SoftsignGrad"))
def softsign_gradient_via_abs(gradients: tf.Tensor, features: tf.Tensor) -> tf.Tensor:
    """Divides the gradient by (1 + |x|)²."""
    return gradients / tf.square(tf.abs(features) + 1)


@tfrewrite.rule(
    ["ReciprocalGrad", "InvGrad"],
    samples=[
        Sample(
            lambda y, dy: tf.raw_ops.ReciprocalGrad(y=y, dy=dy), normal(8, 9), normal(8, 9, seed=1), targets="tflite"
        )
    ],
)
def reciprocal_gradient_via_square(y: tf.Tensor, dy: tf.Tensor) -> tf.Tensor:
    """Scales the gradient by minus the square of the output."""
    y = tf.math.conj(y)
    return -dy * (y * y)
