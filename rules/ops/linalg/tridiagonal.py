"""Tridiagonal systems and products."""

from typing import Any

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Node, Sample, note
from tfrewrite_rules import _matrices as mx
from tfrewrite_rules._samples import normal
from tfrewrite_rules._shapes import dims

_DIAGONALS, _RHS = normal(2, 3, 5), normal(2, 5, 2, seed=1)


@tfrewrite.rule("TridiagonalMatMul", samples=[Sample(tf.linalg.tridiagonal_matmul, _DIAGONALS, _RHS, targets="tflite")])
def tridiagonal_product_via_shifts(above: tf.Tensor, main: tf.Tensor, below: tf.Tensor, rhs: tf.Tensor) -> tf.Tensor:
    """Adds three shifted products."""
    above, main, below = (mx.transposed(mx.stacked(d)) for d in (above, main, below))
    return mx.unstacked(_product(above, main, below, mx.stacked(rhs)), rhs)


def _product(above: tf.Tensor, main: tf.Tensor, below: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    from_above = tf.pad(above[:, :-1] * x[:, 1:], [[0, 0], [0, 1], [0, 0]])
    from_below = tf.pad(below[:, 1:] * x[:, :-1], [[0, 0], [1, 0], [0, 0]])
    return main * x + from_above + from_below


@tfrewrite.rule(
    "TridiagonalSolve",
    samples=[
        Sample(
            tf.linalg.tridiagonal_solve, _DIAGONALS, _RHS, shapes=[[None, 3, None], [None, None, 2]], targets="tflite"
        )
    ],
)
def tridiagonal_solve_via_reduction(
    diagonals: tf.Tensor, rhs: tf.Tensor, *, perturb_singular: bool, node: Node
) -> mx.Tensors:
    """Cyclic reduction by rotations, which is as stable as pivoting and takes log n steps."""
    if perturb_singular:
        raise tfrewrite.Decline("it can't perturb the pivots that TensorFlow would; pass perturb_singular=False")
    note("a singular tridiagonal system may give huge or infinite values, where TensorFlow gives NaN")

    def compute(diagonals: tf.Tensor, rhs: tf.Tensor) -> mx.Tensors:
        return [mx.unstacked(_refined(mx.stacked(diagonals), mx.stacked(rhs)), rhs)]

    return mx.with_own_gradient(node, [diagonals, rhs], compute)


def _refined(diagonals: tf.Tensor, rhs: tf.Tensor) -> tf.Tensor:
    """Solves again for what is left over: equal rows all round the same way, which adds up in a long system."""
    columns = tf.split(mx.transposed(diagonals), 3, 2)

    def step(_: tf.Tensor, x: tf.Tensor, residual: tf.Tensor) -> mx.Tensors:
        x += _solved(diagonals, residual)
        return x, rhs - _product(columns[0], columns[1], columns[2], x)

    return mx.repeat(2, step, tf.zeros_like(rhs), rhs)[0]


def _solved(diagonals: tf.Tensor, rhs: tf.Tensor) -> tf.Tensor:
    """Equations 2i and 2i + 1 link the pair of unknowns y[i] = (x[2i - 1], x[2i]) to the pair y[i + 1].

    Each step joins two such links and removes the pair between them. On a ring of 2**k pairs, k steps link each pair
    to itself. An equation is a tensor [four coefficients and the right-hand sides, i, batch].
    """
    n = dims(rhs)[1]
    steps, count = _ring(n)
    first, second = _equations(diagonals, rhs, count)
    places = tf.range(count)

    def step(_: tf.Tensor, reach: tf.Tensor, first: tf.Tensor, second: tf.Tensor) -> mx.Tensors:
        # The columns are now: the pair between, the near pair, the far pair, the right-hand sides.
        zeros = tf.zeros_like(first[:2])
        rows = [tf.concat([row[2:4], row[:2], zeros, row[4:]], 0) for row in (first, second)]
        ahead = [tf.gather(row, (places + reach) % count, axis=1) for row in (first, second)]
        rows += [tf.concat([row[:2], zeros, row[2:]], 0) for row in ahead]
        return 2 * reach, *_without_first_unknown(_without_first_unknown(rows))

    _, *rows = mx.repeat(steps, step, 1, first, second)
    pivot, last = _rotated(*(tf.concat([row[:2] + row[2:4], row[4:]], 0) for row in rows))
    even = last[2:] / last[1:2]
    odd = (pivot[2:] - pivot[1:2] * even) / pivot[:1]
    x = tf.reshape(tf.stack([even, tf.gather(odd, (places + 1) % count, axis=1)], 2), [dims(rhs)[2], 2 * count, -1])
    return tf.transpose(x[:, :n], [2, 1, 0])


def _ring(n: Any) -> tuple[Any, Any]:
    """The least k with n <= 2 * 2**k, and 2**k."""
    if isinstance(n, int):
        steps = max((n - 1).bit_length() - 1, 0)
        return steps, 2**steps
    powers = 2 ** np.arange(30, dtype=np.int32)
    counted = tf.reduce_sum(mx.mask(2 * powers < n, tf.int32))
    return counted, tf.gather(powers, counted)


def _equations(diagonals: tf.Tensor, rhs: tf.Tensor, count: Any) -> tuple[tf.Tensor, tf.Tensor]:
    """The even and the odd ones, each scaled to size 1. Those that fill up the ring say x = 0."""
    n = dims(rhs)[1]
    rows = tf.range(n)
    inside = tf.expand_dims(tf.stack([rows > 0, rows >= 0, rows < n - 1]), 2)
    bands = mx.only(inside, tf.transpose(diagonals[:, ::-1], [1, 2, 0]))
    size = tf.cast(tf.reduce_max(tf.abs(bands), 0, keepdims=True), bands.dtype)
    table = tf.pad(tf.concat([bands, tf.transpose(rhs, [2, 1, 0])], 0) / size, [[0, 0], [0, 2 * count - n], [0, 0]])
    main = table[1:2] + mx.mask(tf.reshape(tf.range(2 * count) >= n, [1, -1, 1]), table.dtype)
    bands, zero = [table[:1], main, table[2:3]], tf.zeros_like(main)
    return tf.concat([*bands, zero, table[3:]], 0)[:, ::2], tf.concat([zero, *bands, table[3:]], 0)[:, 1::2]


def _without_first_unknown(rows: mx.Tensors) -> list[tf.Tensor]:
    pivot, rest = rows[0], []
    for row in rows[1:]:
        pivot, cleared = _rotated(pivot, row)
        rest.append(cleared[1:])
    return rest


def _rotated(upper: tf.Tensor, lower: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """A Givens rotation that makes the lower equation's first coefficient zero."""
    size = tf.maximum(tf.abs(upper[:1]), tf.abs(lower[:1]))
    idle = mx.mask(size < np.finfo(size.dtype.as_numpy_dtype).tiny, size.dtype)
    a, b = (mx.scaled(row[:1], 1 / (size + idle)) for row in (upper, lower))
    a += tf.cast(idle, a.dtype)
    factor = tf.math.rsqrt(mx.squares(a) + mx.squares(b))
    cosine, sine = mx.scaled(a, factor), mx.scaled(b, factor)
    return tf.math.conj(cosine) * upper + tf.math.conj(sine) * lower, cosine * lower - sine * upper
