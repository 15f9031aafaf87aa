"""QR by Householder reflections, with the signs that TensorFlow's kernel gives."""

from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite_rules import _matrices as mx
from tfrewrite_rules._shapes import dims


class Householder:
    """A[:, order] = Q R. Q is kept as its reflections, so a tall matrix never needs a square of its height."""

    def __init__(self, stack: tf.Tensor, *, pivoted: bool = False) -> None:
        _, self._height, width = dims(stack)
        self._count = mx.smaller(self._height, width)
        positions, numbers = tf.range(self._height), tf.expand_dims(tf.range(width), 1)

        def step(k: tf.Tensor, columns: tf.Tensor, order: tf.Tensor) -> mx.Tensors:
            if pivoted:
                remaining = mx.squares(columns) * mx.mask(positions >= k, stack.dtype.real_dtype)
                swap = mx.pivoting(k, tf.reduce_sum(remaining, 2))
                columns, order = mx.reordered(columns, swap), mx.reordered(order, swap)
            vector, weight, _ = reflection(mx.line(columns, k, 1), positions - k)
            return reflected(columns, vector, weight * mx.mask(numbers > k, stack.dtype)), order

        # A column is left as it was when its turn came, so its reflection can be read from it afterwards.
        columns = mx.transposed(stack)
        columns, self.order = mx.repeat(self._count, step, columns, mx.first_order(columns))
        self._vectors, self._weights, heads = reflection(
            columns[:, : self._count], mx.offsets(self._count, self._height)
        )
        side = mx.offsets(self._count, width)
        above = mx.only(side > 0, mx.transposed(columns[:, :, : self._count]))
        #: As many rows as the shorter side.
        self.r = above + heads * mx.mask(tf.equal(side, 0), stack.dtype)

    def q(self, width: Any) -> tf.Tensor:
        return self.times(mx.identity(self._height, width, self.r))

    def times(self, x: tf.Tensor, *, adjoint: bool = False) -> tf.Tensor:
        """Q x, where rows that `x` lacks are zero; or the adjoint of Q times x."""
        weights = self._weights if adjoint else tf.math.conj(self._weights)

        def step(i: tf.Tensor, columns: tf.Tensor) -> mx.Tensors:
            k = i if adjoint else self._count - 1 - i
            return [reflected(columns, mx.line(self._vectors, k, 1), mx.line(weights, k, 1))]

        return mx.transposed(mx.repeat(self._count, step, mx.transposed(with_rows(x, self._height)))[0])


def with_rows(stack: tf.Tensor, count: Any) -> tf.Tensor:
    """Filled up with rows of zeros."""
    missing = count - dims(stack)[1]
    return stack if isinstance(missing, int) and not missing else tf.pad(stack, [[0, 0], [0, missing], [0, 0]])


def reflection(x: tf.Tensor, side: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """For each row of `x`: v, w and h such that I - w v v* puts h where `side` is 0, and zeros where it is positive."""
    at_head = mx.mask(tf.equal(side, 0), x.dtype)
    head, tail = tf.reduce_sum(x * at_head, 2, keepdims=True), x * mx.mask(side > 0, x.dtype)
    real = tf.math.real(head)
    rest = tf.reduce_sum(mx.squares(tail), 2, keepdims=True)
    if x.dtype.is_complex:
        rest += tf.square(tf.math.imag(head))
    norm = tf.sqrt(real * real + rest)
    needed = rest > np.finfo(real.dtype.as_numpy_dtype).tiny
    new_head = tf.cast(tf.where(needed, tf.where(real >= 0, -norm, norm), real), x.dtype)
    gap = head - new_head
    return at_head + tail / (gap + mx.mask(~needed, x.dtype)), tf.math.conj(-gap / mx.nonzero(new_head)), new_head


def reflected(rows: tf.Tensor, vector: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
    return rows - (weight * tf.reduce_sum(rows * tf.math.conj(vector), 2, keepdims=True)) * vector
