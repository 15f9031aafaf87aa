"""Gaussian elimination with partial pivoting, and substitution."""

import tensorflow as tf

from tfrewrite_rules import _matrices as mx
from tfrewrite_rules._shapes import dims


def eliminated(stack: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Reduces square matrices, which may have more columns appended. Also gives the rows' order and its sign.

    U is on and above the diagonal. Below it is L, with each column still multiplied by its pivot.
    """
    _, n, width = dims(stack)
    rows, columns = tf.expand_dims(tf.range(n), 1), tf.range(width)

    def step(k: tf.Tensor, a: tf.Tensor, order: tf.Tensor, swaps: tf.Tensor) -> mx.Tensors:
        swap = mx.pivoting(k, tf.abs(tf.gather(a, k, axis=2)))
        a = mx.reordered(a, swap)
        column = mx.line(a, k, 2)
        factors = mx.only(rows > k, column) / mx.nonzero(mx.line(column, k, 1))
        swaps += mx.mask(tf.not_equal(tf.gather(swap, k, axis=1), k), tf.int32)
        return a - factors * mx.only(columns > k, mx.line(a, k, 1)), mx.reordered(order, swap), swaps

    reduced, order, swaps = mx.repeat(n - 1, step, stack, mx.first_order(stack), tf.zeros(dims(stack)[:1], tf.int32))
    return reduced, order, tf.cast(tf.cast(1 - 2 * (swaps % 2), stack.dtype.real_dtype), stack.dtype)


def substituted(triangle: tf.Tensor, rhs: tf.Tensor, *, lower: bool) -> tf.Tensor:
    """Solves triangular systems. It never reads the other triangle, and one matrix may serve the whole batch."""
    n = dims(triangle)[1]
    side = mx.offsets(n, n)
    columns = mx.only(side > 0 if lower else side < 0, mx.transposed(triangle))
    pivots = tf.expand_dims(mx.diagonal(triangle), 2)

    def step(i: tf.Tensor, x: tf.Tensor) -> mx.Tensors:
        k = i if lower else n - 1 - i
        return [x - tf.expand_dims(tf.gather(columns, k, axis=1), 2) * (mx.line(x, k, 1) / mx.line(pivots, k, 1))]

    return mx.repeat(n - 1, step, rhs)[0] / pivots


def solved(stack: tf.Tensor, rhs: tf.Tensor) -> tf.Tensor:
    n = dims(stack)[1]
    reduced = eliminated(tf.concat([stack, rhs], 2))[0]
    upper, rest = reduced[:, :, :n], reduced[:, :, n:]
    upper.set_shape(stack.shape)
    rest.set_shape(rhs.shape)
    return substituted(upper, rest, lower=False)


def inverse(stack: tf.Tensor) -> tf.Tensor:
    n = dims(stack)[1]
    return solved(stack, mx.identity(n, n, stack))
