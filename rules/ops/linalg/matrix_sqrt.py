"""The square root of a matrix."""

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Capabilities, Sample, note
from tfrewrite_rules import _matrices as mx
from tfrewrite_rules._elimination import inverse
from tfrewrite_rules._samples import normal
from tfrewrite_rules._shapes import dims

_MAX_STEPS, _UNROLLED_STEPS = 30, 12


@tfrewrite.rule(
    "MatrixSquareRoot",
    samples=[Sample(tf.linalg.sqrtm, normal(2, 3, 3) + 4 * np.eye(3, dtype="float32"), targets=("xla", "tflite"))],
)
def matrix_sqrt_via_iteration(x: tf.Tensor, *, target: Capabilities) -> mx.Tensors:
    """The scaled Denman-Beavers iteration; NaN where it finds no principal root."""
    note("the square root of a matrix that is singular, or has a negative eigenvalue, may be NaN", matters=True)
    steps = _UNROLLED_STEPS if mx.unrolls(target, dims(x)[-1]) else _MAX_STEPS
    return mx.with_gradient([x], lambda x: [mx.unstacked(_root(mx.stacked(x), steps), x)], _gradient)


def _gradient(inputs: mx.Tensors, outputs: mx.Tensors, upstream: mx.Tensors) -> mx.Tensors:
    """The root of [[A, G], [0, A]] has the derivative in the direction G as its upper right block."""
    a, g = mx.adjoint_of(mx.stacked(inputs[0])), mx.stacked(upstream[0])
    n, factor = dims(a)[1], mx.nonzero(mx.largest(a)) / mx.nonzero(mx.largest(g))
    block = tf.concat([tf.concat([a, mx.scaled(g, factor)], 2), tf.concat([tf.zeros_like(a), a], 2)], 1)
    return [mx.unstacked(mx.scaled(_root(block)[:, :n, n:], 1 / factor), inputs[0])]


def _root(stack: tf.Tensor, steps: int = _MAX_STEPS) -> tf.Tensor:
    a, scale, finite = mx.normalized(stack)
    n, eps = dims(a)[1], mx.epsilon(a)
    # Convergence is quadratic, so the error after a step is about the square of its change.
    tolerance = eps**0.5

    def step(_: tf.Tensor, change: tf.Tensor, root: tf.Tensor, inverse_root: tf.Tensor) -> mx.Tensors:
        of_root, of_inverse_root = inverse(root), inverse(inverse_root)
        ratios = [tf.sqrt(mx.largest(y) / mx.largest(x)) for x, y in ((root, of_root), (inverse_root, of_inverse_root))]
        factor = tf.sqrt(ratios[0] * ratios[1])
        new = mx.scaled(root, 0.5 * factor) + mx.scaled(of_inverse_root, 0.5 / factor)
        new_inverse = mx.scaled(inverse_root, 0.5 * factor) + mx.scaled(of_root, 0.5 / factor)
        return mx.largest(new - root) / mx.largest(new), new, new_inverse

    def go_on(k: tf.Tensor, change: tf.Tensor, *_: tf.Tensor) -> tf.Tensor:
        return (k < steps) & tf.reduce_any(change > tolerance)

    # The shift is below rounding, except on an exact zero, which it makes invertible.
    one = mx.identity(n, n, a)
    change, root, _ = mx.iterate(go_on, step, tf.ones_like(scale), a + eps**2 * one, one)
    converged = tf.reduce_all(tf.abs(change) <= 10 * tolerance, [1, 2])
    return mx.nan_unless(finite & converged, mx.scaled(root, tf.sqrt(mx.largest(stack))))
