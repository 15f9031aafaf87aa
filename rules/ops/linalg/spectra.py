"""Symmetric eigenproblems and the SVD, by Jacobi rotations of many pairs of rows at once."""

from collections.abc import Callable
from functools import partial
from typing import Any

import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Capabilities, Node, Sample, note
from tfrewrite_rules import _matrices as mx
from tfrewrite_rules._householder import Householder, with_rows
from tfrewrite_rules._samples import normal
from tfrewrite_rules._shapes import dims

# Convergence is quadratic, and takes about ten sweeps. The limit only ends a chase after rounding noise.
_MAX_SWEEPS = 30
# Enough for the small matrices that are unrolled.
_UNROLLED_SWEEPS = 8
_SQUARE, _TALL = normal(2, 4, 4), normal(2, 5, 3)
_OTHER_VECTORS = "{} may have other signs than TensorFlow's, and span the space of a repeated value in another way"


@tfrewrite.rule("SelfAdjointEigV2", samples=[Sample(tf.linalg.eigvalsh, _SQUARE, targets="tflite")])
def eigenvalues_via_jacobi(x: tf.Tensor, *, compute_v: bool, node: Node, target: Capabilities) -> mx.Tensors:
    """Two-sided Jacobi rotations, until the matrix is diagonal."""
    if node.outputs[1].used:
        raise tfrewrite.Decline("it gives no eigenvectors")
    return mx.with_own_gradient(node, [x], partial(_eigh, vectors=compute_v, target=target))


def _comparable_eigh(*outputs: tf.Tensor) -> list[tf.Tensor]:
    if len(outputs) == 1:
        return [mx.squares(outputs[0])]
    values, vectors = outputs
    return [values, _product(vectors, values, vectors), _gram(vectors)]


@tfrewrite.rule(
    "SelfAdjointEigV2",
    canonical=_comparable_eigh,
    samples=[Sample(lambda x: _comparable_eigh(*tf.linalg.eigh(x)), _SQUARE, shapes=[[None, 4, 4]], targets="tflite")],
)
def eigenvectors_via_jacobi(x: tf.Tensor, *, node: Node, target: Capabilities) -> mx.Tensors:
    """Two-sided Jacobi rotations, whose product holds the eigenvectors."""
    if not node.outputs[1].used:
        raise tfrewrite.Decline("no eigenvectors are needed")
    note(_OTHER_VECTORS.format("eigenvectors"), matters=True)
    return mx.with_own_gradient(node, [x], partial(_eigh, vectors=True, target=target))


def _comparable_svd(*outputs: tf.Tensor) -> list[tf.Tensor]:
    """Takes those of s, u and v that the graph uses."""
    if len(outputs) == 1:
        return [tf.abs(outputs[0])]
    if len(outputs) == 3:
        s, u, v = outputs
        return [s, _product(u, s, v), _gram(u), _gram(v)]
    first, second = outputs
    if first.shape.rank < second.shape.rank:
        return [first, _product(second, first, second), _gram(second)]
    ones = tf.ones([mx.smaller(dims(first)[-1], dims(second)[-1])], first.dtype)
    return [_product(first, ones, second), _gram(first), _gram(second)]


@tfrewrite.rule(
    "Svd",
    canonical=_comparable_svd,
    samples=[
        Sample(tf.linalg.pinv, _TALL, shapes=[[None, 5, 3]], targets="tflite"),
        Sample(partial(tf.linalg.svd, compute_uv=False), _TALL[0].T, targets="tflite"),
    ],
)
def svd_via_jacobi(
    x: tf.Tensor, *, compute_uv: bool, full_matrices: bool, node: Node, target: Capabilities
) -> mx.Tensors:
    """Pivoted QR, then one-sided Jacobi rotations until the rows of R are orthogonal."""
    if node.outputs[1].used or node.outputs[2].used:
        note(_OTHER_VECTORS.format("singular vectors"), matters=True)

    def compute(x: tf.Tensor) -> list[Any]:
        stack, (rows, columns) = mx.stacked(x), dims(x)[-2:]
        wide = isinstance(rows, int) and (not isinstance(columns, int) or columns > rows)
        s, *vectors = _svd(mx.adjoint_of(stack) if wide else stack, compute_uv, full_matrices, target)
        results = [mx.unstacked(y, x) for y in (s, *(vectors[::-1] if wide else vectors))]
        return results if compute_uv else [*results, None, None]

    return mx.with_own_gradient(node, [x], compute)


def _eigh(x: tf.Tensor, *, vectors: bool, target: Capabilities) -> list[Any]:
    stack, n = mx.stacked(x), dims(x)[-1]
    # As in TensorFlow, only the lower triangle counts.
    a, scale, finite = mx.normalized(tf.where(mx.offsets(n, n) <= 0, stack, mx.adjoint_of(stack)))
    rows = tf.range(n)

    def entries(a: tf.Tensor, partners: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        across = tf.gather(tf.reshape(a, [-1, n * n]), rows * n + partners, axis=1)
        # The mean, because rounding leaves an unsymmetric part that no rotation removes.
        return tf.math.real(mx.diagonal(a)), 0.5 * (across + tf.math.conj(tf.gather(across, partners, axis=1)))

    # Not by a transpose: one inside a loop can make the TFLite converter fail.
    a, *basis = _sweeps(a, entries, lambda a, turn: turn(turn(a), axis=2), mx.epsilon(a) ** 2, vectors, target)
    values = tf.math.real(mx.diagonal(a))
    order = mx.descending(-values)
    results = [tf.cast(mx.reordered(values, order) * scale[:, 0], a.dtype)]
    results += [mx.adjoint_of(mx.reordered(y, order)) for y in basis]
    return [mx.unstacked(mx.nan_unless(finite, y), x) for y in results] + ([] if vectors else [None])


def _svd(stack: tf.Tensor, vectors: bool, full: bool, target: Capabilities) -> list[tf.Tensor]:
    a, scale, finite = mx.normalized(stack)
    first = Householder(a, pivoted=True)

    def entries(r: tf.Tensor, partners: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return tf.reduce_sum(mx.squares(r), 2), tf.reduce_sum(r * tf.math.conj(tf.gather(r, partners, axis=1)), 2)

    r, *basis = _sweeps(first.r, entries, lambda r, turn: turn(r), mx.epsilon(a) ** 3, vectors, target)
    lengths = tf.sqrt(tf.reduce_sum(mx.squares(r), 2))
    order = mx.descending(lengths)
    results = [tf.cast(mx.reordered(lengths, order) * scale[:, 0], a.dtype)]
    if vectors:
        (_, height, width), count = dims(a), dims(r)[1]
        left = mx.adjoint_of(mx.reordered(basis[0], order))
        if full:
            left = mx.transposed(with_rows(mx.transposed(with_rows(left, height)), height))
            left += mx.identity(height, height, a) * mx.mask(tf.range(height) >= count, a.dtype)
        # A row of zeros has no direction. QR gives it one, at right angles to the others.
        second = Householder(mx.adjoint_of(mx.reordered(r, order)))
        signs = 1 - 2 * mx.mask(tf.expand_dims(tf.math.real(mx.diagonal(second.r)) < 0, 2), a.dtype)
        wanted = width if full else count
        signs = mx.nonzero(with_rows(signs, wanted))
        right = second.times(signs * mx.identity(wanted, wanted, a))
        results += [first.times(left), mx.reordered(right, mx.inverted(first.order))]
    return [mx.nan_unless(finite, y) for y in results]


def _sweeps(
    stack: tf.Tensor,
    entries: Callable[..., Any],
    apply: Callable[..., tf.Tensor],
    noise: float,
    keep: bool,
    target: Capabilities,
) -> list[tf.Tensor]:
    """Rotates until a whole sweep finds nothing to do. With `keep`, also gives the product of the rotations.

    `entries(stack, partners)` gives the diagonal of the matrix to make diagonal, and each row's entry at its partner.
    """
    n = dims(stack)[1]
    sweeps = _UNROLLED_SWEEPS if mx.unrolls(target, n) else _MAX_SWEEPS
    rows, tolerance = tf.range(n), 16 * mx.epsilon(stack)

    def step(k: tf.Tensor, idle: tf.Tensor, a: tf.Tensor, *basis: tf.Tensor) -> mx.Tensors:
        partners = (k + n - rows) % n
        own, across = entries(a, partners)
        other = tf.gather(own, partners, axis=1)
        across *= mx.mask(tf.not_equal(rows, partners), a.dtype)
        size, gap = tf.abs(across), own - other
        busy = tf.reduce_any(size > tolerance * tf.sqrt(tf.abs(own * other)) + noise)
        # Two equal diagonal entries must still turn in opposite directions.
        direction = tf.sign(tf.sign(gap) + mx.mask(rows < partners, gap.dtype) - 0.5)
        unit = tf.maximum(tf.maximum(tf.abs(gap), size), noise)
        half, size = 0.5 * tf.abs(gap) / unit, size / unit
        tangent = mx.scaled(across, direction / (unit * tf.maximum(half + tf.sqrt(half * half + size * size), 0.5)))
        secant = tf.sqrt(1 + mx.squares(tangent))
        sine = tangent / tf.cast(secant, a.dtype)
        # One minus the cosine. The cosine itself rounds the same way each time, which would add up.
        versine = mx.squares(tangent) / (secant * (1 + secant))

        def turn(x: tf.Tensor, axis: int = 1) -> tf.Tensor:
            share, loss = (tf.expand_dims(y, 3 - axis) for y in (sine if axis == 1 else tf.math.conj(sine), versine))
            return x + (share * tf.gather(x, partners, axis=axis) - mx.scaled(x, loss))

        return [(idle + 1) * mx.mask(~busy, tf.int32), apply(a, turn), *map(turn, basis)]

    basis = [mx.identity(n, n, stack)] if keep else []
    return mx.iterate(lambda k, idle, *_: (idle < n) & (k < sweeps * n), step, 0, stack, *basis)[1:]


def _product(u: tf.Tensor, s: tf.Tensor, v: tf.Tensor) -> tf.Tensor:
    """Shifted by its size, so that rounding noise in an entry that should be zero is judged against that."""
    count = dims(s)[-1]
    size = tf.cast(tf.stop_gradient(tf.reduce_max(tf.abs(s))), s.dtype)
    return tf.matmul(u[..., :count] * tf.expand_dims(s, -2), v[..., :count], adjoint_b=True) + 2 * size


def _gram(vectors: tf.Tensor) -> tf.Tensor:
    return tf.stop_gradient(tf.matmul(vectors, vectors, adjoint_a=True) + 1)
