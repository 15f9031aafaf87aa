"""LU, inverses and square linear systems."""

from functools import partial

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Node, Sample, note
from tfrewrite_rules import _matrices as mx
from tfrewrite_rules._elimination import eliminated, inverse, solved, substituted
from tfrewrite_rules._samples import normal
from tfrewrite_rules._shapes import dims
from tfrewrite_rules.ops.linalg.diagonals import diagonal_matrix_via_select

_SINGULAR = "a singular matrix raises no error, as it may in TensorFlow; the result is then not finite"
_A, _B = normal(2, 4, 4), normal(2, 4, 3, seed=1)


@tfrewrite.rule("Lu", samples=[Sample(tf.linalg.lu, _A, shapes=[[None, 4, 4]], targets=("tpu", "tflite"))])
def lu_via_elimination(x: tf.Tensor, *, output_idx_type: tf.DType) -> mx.Tensors:
    """Gaussian elimination with partial pivoting, in a loop."""
    note("the LU factors of a singular matrix have a zero on the diagonal, where TensorFlow raises an error")
    stack, n = mx.stacked(x), dims(x)[-1]
    reduced, order, _ = eliminated(stack)
    factors = tf.where(mx.offsets(n, n) < 0, reduced / tf.expand_dims(mx.nonzero(mx.diagonal(reduced)), 1), reduced)
    return mx.unstacked(factors, x), tf.cast(mx.unstacked(order, x), output_idx_type)


@tfrewrite.rule("MatrixInverse", samples=[Sample(tf.linalg.inv, _A, shapes=[[None, 4, 4]], targets="tflite")])
def inverse_via_elimination(x: tf.Tensor, *, adjoint: bool, node: Node) -> mx.Tensors:
    """Solves for the identity, with partial pivoting."""
    note(_SINGULAR)

    def compute(x: tf.Tensor) -> mx.Tensors:
        stack = mx.adjoint_of(mx.stacked(x)) if adjoint else mx.stacked(x)
        return [mx.unstacked(mx.nan_unless(mx.has_no_nan(stack), inverse(stack)), x)]

    return mx.with_own_gradient(node, [x], compute)


@tfrewrite.rule("MatrixSolve", samples=[Sample(partial(tf.linalg.solve, adjoint=True), _A, _B, targets="tflite")])
def solve_via_elimination(matrix: tf.Tensor, rhs: tf.Tensor, *, adjoint: bool, node: Node) -> mx.Tensors:
    """Gaussian elimination with partial pivoting, then back substitution."""
    note(_SINGULAR)

    def compute(matrix: tf.Tensor, rhs: tf.Tensor) -> mx.Tensors:
        stack = mx.adjoint_of(mx.stacked(matrix)) if adjoint else mx.stacked(matrix)
        return [mx.unstacked(mx.nan_unless(mx.has_no_nan(stack), solved(stack, mx.stacked(rhs))), rhs)]

    return mx.with_own_gradient(node, [matrix, rhs], compute)


@tfrewrite.rule("MatrixTriangularSolve", samples=[Sample(tf.linalg.triangular_solve, _A[0], _B, targets="tflite")])
def triangular_solve_via_substitution(
    matrix: tf.Tensor, rhs: tf.Tensor, *, lower: bool, adjoint: bool, node: Node
) -> mx.Tensors:
    """Forward or back substitution, in a loop."""
    note(_SINGULAR)

    def compute(matrix: tf.Tensor, rhs: tf.Tensor) -> mx.Tensors:
        matrix, rhs = _broadcast(matrix, rhs)
        stack = mx.adjoint_of(mx.stacked(matrix)) if adjoint else mx.stacked(matrix)
        return [mx.unstacked(substituted(stack, mx.stacked(rhs), lower=lower != adjoint), rhs)]

    return mx.with_own_gradient(node, [matrix, rhs], compute)


_MAX_BANDED = 2048


@tfrewrite.rule(
    "BandedTriangularSolve",
    samples=[Sample(tf.linalg.banded_triangular_solve, _A[:, :2] + np.float32(3), _B, targets="tpu")],
)
def banded_solve_via_dense(bands: tf.Tensor, rhs: tf.Tensor, *, lower: bool, adjoint: bool) -> tf.Tensor:
    """Writes the bands out as a triangular matrix, of up to 2,048 rows."""
    *_, count, n = dims(bands)
    if not isinstance(count, int) or not isinstance(n, int) or n > _MAX_BANDED:
        raise tfrewrite.Decline(f"it needs the whole matrix, so its size must be fixed, at up to {_MAX_BANDED:,} rows")
    span = (1 - count, 0) if lower else (0, count - 1)
    matrix = diagonal_matrix_via_select(bands[..., 0, :] if count == 1 else bands, span, align="LEFT_RIGHT")
    return tf.linalg.triangular_solve(matrix, rhs, lower=lower, adjoint=adjoint)


def _broadcast(matrix: tf.Tensor, rhs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """With equal batch axes, unless one matrix serves all."""
    batch = matrix.shape[:-2]
    if len(dims(matrix)) == 2 or (batch.is_fully_defined() and batch == rhs.shape[:-2]):
        return matrix, rhs
    rank = max(len(dims(matrix)), len(dims(rhs)))
    shapes = [[1] * (rank - x.shape.rank) + dims(x) for x in (matrix, rhs)]
    common = [mx.larger(a, b) for a, b in zip(shapes[0][:-2], shapes[1][:-2])]
    return tf.broadcast_to(matrix, common + shapes[0][-2:]), tf.broadcast_to(rhs, common + shapes[1][-2:])
