"""Cholesky, QR and least squares."""

from functools import partial

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Node, Sample
from tfrewrite_rules import _matrices as mx
from tfrewrite_rules._elimination import substituted
from tfrewrite_rules._householder import Householder, with_rows
from tfrewrite_rules._samples import normal
from tfrewrite_rules._shapes import dims

_TALL, _RHS = normal(2, 5, 3), normal(2, 5, 2, seed=1)


@tfrewrite.rule(
    "Cholesky",
    # Where the op fails, it leaves whatever the memory held above the diagonal.
    canonical=lambda factor: tf.linalg.band_part(factor, -1, 0),
    samples=[Sample(tf.linalg.cholesky, _TALL.transpose(0, 2, 1) @ _TALL, targets="tflite")],
)
def cholesky_via_elimination(x: tf.Tensor, *, node: Node) -> mx.Tensors:
    """Symmetric elimination in a loop; NaN for a matrix that is not positive definite."""
    return mx.with_own_gradient(node, [x], lambda x: [mx.unstacked(_cholesky(mx.stacked(x)), x)])


def _cholesky(stack: tf.Tensor) -> tf.Tensor:
    n = dims(stack)[1]
    rows, lower = tf.range(n), mx.offsets(n, n) <= 0

    def step(k: tf.Tensor, a: tf.Tensor) -> mx.Tensors:
        column = tf.gather(a, k, axis=2)
        below = mx.only(rows > k, column)
        factors = below / tf.cast(tf.math.real(mx.line(column, k, 1)), a.dtype)
        return [a - tf.expand_dims(factors, 2) * tf.expand_dims(tf.math.conj(below), 1)]

    given = mx.only(lower, stack)
    (reduced,) = mx.repeat(n - 1, step, given)
    pivots = tf.math.real(mx.diagonal(reduced))
    factor = reduced / tf.cast(tf.expand_dims(tf.sqrt(pivots), 1), stack.dtype)
    return mx.only(lower, mx.nan_unless(tf.reduce_all(pivots > 0, 1) & mx.has_no_nan(given), factor))


@tfrewrite.rule("Qr", samples=[Sample(tf.linalg.qr, _TALL, shapes=[[None, 5, 3]], targets="tflite")])
def qr_via_reflections(x: tf.Tensor, *, full_matrices: bool, node: Node) -> mx.Tensors:
    """Householder reflections in a loop, with TensorFlow's signs."""

    def compute(x: tf.Tensor) -> mx.Tensors:
        stack = mx.stacked(x)
        factors, fine = Householder(stack), mx.has_no_nan(stack)
        inner = dims(stack if full_matrices else factors.r)[1]
        return [mx.unstacked(mx.nan_unless(fine, y), x) for y in (factors.q(inner), with_rows(factors.r, inner))]

    return mx.with_own_gradient(node, [x], compute)


@tfrewrite.rule(
    "MatrixSolveLs",
    samples=[
        Sample(partial(tf.linalg.lstsq, fast=False), _TALL, _RHS, targets="tflite"),
        Sample(lambda a, b: tf.raw_ops.MatrixSolveLs(matrix=a, rhs=b, l2_regularizer=0.5), _TALL, _RHS, targets="xla"),
    ],
)
def least_squares_via_factors(matrix: tf.Tensor, rhs: tf.Tensor, l2_regularizer: tf.Tensor, *, fast: bool) -> tf.Tensor:
    """The shortest solution, from two QR factorizations; with `fast`, from the normal equations."""
    a, b = mx.stacked(matrix), mx.stacked(rhs)
    return mx.unstacked(_by_normal_equations(a, b, l2_regularizer) if fast else _shortest_solution(a, b), rhs)


def _by_normal_equations(a: tf.Tensor, b: tf.Tensor, l2_regularizer: tf.Tensor) -> tf.Tensor:
    known = tf.get_static_value(l2_regularizer)
    weight = tf.cast(l2_regularizer, a.dtype) if known is None else tf.constant(np.asarray(known, a.dtype.name))

    def solve(gram: tf.Tensor, rhs: tf.Tensor) -> tf.Tensor:
        n = dims(gram)[1]
        return tf.linalg.cholesky_solve(tf.linalg.cholesky(gram + weight * mx.identity(n, n, gram)), rhs)

    def tall() -> tf.Tensor:
        return solve(tf.matmul(a, a, adjoint_a=True), tf.matmul(a, b, adjoint_a=True))

    def wide() -> tf.Tensor:
        return tf.matmul(a, solve(tf.matmul(a, a, adjoint_b=True), b), adjoint_a=True)

    is_tall = dims(a)[1] >= dims(a)[2]
    return (tall if is_tall else wide)() if isinstance(is_tall, bool) else tf.cond(is_tall, tall, wide)


def _shortest_solution(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """A complete orthogonal decomposition: pivoted QR finds the rank, and QR of R's rows the shortest solution."""
    a, scale, finite = mx.normalized(a)
    first = Householder(a, pivoted=True)
    count = dims(first.r)[1]
    pivots = tf.expand_dims(tf.abs(mx.diagonal(first.r)), 2)
    kept = mx.mask(pivots > mx.largest(pivots) * tf.cast(count, pivots.dtype) * mx.epsilon(a), a.dtype)
    second = Householder(mx.adjoint_of(first.r * kept))
    triangle = mx.adjoint_of(second.r) + (1 - kept) * mx.identity(count, count, a)
    x = second.times(substituted(triangle, first.times(b, adjoint=True)[:, :count] * kept, lower=True))
    return mx.nan_unless(finite, mx.reordered(x, mx.inverted(first.order)) / tf.cast(scale, a.dtype))
