"""Determinants."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Node, Sample, gradient_of
from tfrewrite_rules import _matrices as mx
from tfrewrite_rules._elimination import eliminated, inverse
from tfrewrite_rules._samples import normal
from tfrewrite_rules._shapes import dims

_A = normal(2, 4, 4)


@tfrewrite.rule("MatrixDeterminant", samples=[Sample(tf.linalg.det, _A, targets=("tpu", "tflite"))])
def determinant_via_elimination(x: tf.Tensor, *, node: Node) -> mx.Tensors:
    """The product of the pivots of Gaussian elimination."""

    def compute(x: tf.Tensor) -> mx.Tensors:
        stack = mx.stacked(x)
        pivots, swaps = _pivots(stack)
        product = tf.reduce_prod(pivots, 1) * swaps
        sign, logarithm = _sign_and_log(pivots, swaps)
        # The product is exact for whole numbers, but may leave the range of floats on its way.
        in_range = (tf.abs(product) > 0) & mx.is_finite(product)
        result = tf.where(in_range, product, mx.scaled(sign, tf.exp(logarithm)))
        return [mx.unstacked(mx.nan_unless(mx.has_no_nan(stack), result), x)]

    return mx.with_gradient([x], compute, partial(_gradient, node))


@tfrewrite.rule(
    "LogMatrixDeterminant", samples=[Sample(tf.linalg.slogdet, _A, shapes=[[None, 4, 4]], targets="tflite")]
)
def log_determinant_via_elimination(x: tf.Tensor, *, node: Node) -> mx.Tensors:
    """The signs and logarithms of the pivots of Gaussian elimination."""

    def compute(x: tf.Tensor) -> mx.Tensors:
        stack = mx.stacked(x)
        fine = mx.has_no_nan(stack)
        results = _sign_and_log(*_pivots(stack))
        return [mx.unstacked(mx.nan_unless(fine, tf.cast(result, stack.dtype)), x) for result in results]

    return mx.with_gradient([x], compute, partial(_gradient, node))


def _pivots(stack: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    reduced, _, sign = eliminated(stack)
    return mx.diagonal(reduced), sign


def _sign_and_log(pivots: tf.Tensor, sign: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    return tf.reduce_prod(tf.sign(pivots), 1) * sign, tf.reduce_sum(tf.math.log(tf.abs(pivots)), 1)


def _gradient(node: Node, inputs: mx.Tensors, outputs: mx.Tensors, upstream: Sequence[Any]) -> mx.Tensors:
    """From the inverse where that is well-conditioned; else by the op's own formula, which needs an SVD."""
    (x,) = inputs
    stack = mx.stacked(x)
    unit, scale, _ = mx.normalized(stack)
    inverted = inverse(unit)
    condition = tf.sqrt(tf.reduce_sum(mx.squares(unit), [1, 2]) * tf.reduce_sum(mx.squares(inverted), [1, 2]))
    regular = condition * tf.cast(dims(stack)[1], condition.dtype) * mx.epsilon(stack) < 1
    weight = upstream[-1]
    if node.type == "MatrixDeterminant":
        size = tf.reshape(tf.abs(outputs[0]), [-1])
        regular &= (size > 0) & mx.is_finite(size)
        weight *= tf.math.conj(outputs[0])
    weight = tf.cast(tf.reshape(weight, [-1, 1, 1]), stack.dtype) / tf.cast(scale, stack.dtype)
    quick = mx.unstacked(weight * mx.adjoint_of(inverted), x)
    return [tf.cond(tf.reduce_all(regular), lambda: quick, lambda: gradient_of(node, inputs, outputs, upstream)[0])]
