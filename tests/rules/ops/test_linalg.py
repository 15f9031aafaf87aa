"""The linear algebra rules in the real runtimes, against TensorFlow's kernels and NumPy in double precision."""

import numpy as np
import pytest
import scipy.linalg
import tensorflow as tf
from helpers import assert_close, convert, interpret, normal, under_xla, with_gradient

import tfrewrite

L = tf.linalg
EPS = np.finfo("float32").eps


def in_tflite_fixed(function, *shapes, dtype="float32"):
    """One converted model for all inputs of these shapes. It gives the outputs as a flat list."""
    specs = [tf.TensorSpec(shape, dtype, f"input_{i}") for i, shape in enumerate(shapes)]
    flat = tf.function(lambda *a: tf.nest.flatten(function(*a)), input_signature=specs, autograph=False)
    content = convert(tfrewrite.fix(flat, "tflite", verify=False), *specs)
    return lambda *args: interpret(content, *(np.asarray(x, dtype) for x in args))


def on_tpu_fixed(function, *args):
    return tfrewrite.fix(function, "tpu", inputs=args, verify=False)


def conditioned(rows, columns, condition, seed=0):
    """Not symmetric, with singular values that fall evenly from 1 to 1 / condition."""
    count = min(rows, columns)
    u, v = (np.linalg.qr(normal(n, count, seed=seed + i).astype("d"))[0] for i, n in enumerate((rows, columns)))
    return (u * np.geomspace(1, 1 / condition, count) @ v.T).astype("float32")


def transposed(x):
    return np.swapaxes(x, -1, -2).conj()


def assert_small(residual, scale, units=20):
    """Within some units of rounding, for each matrix by its own scale."""
    assert np.all(np.abs(residual).max((-1, -2)) <= units * EPS * scale), np.abs(residual).max((-1, -2)) / (EPS * scale)


def size(x):
    return np.linalg.norm(np.asarray(x, np.result_type(x, "d")), 2, (-1, -2))


def test_solves_are_backward_stable():
    run = in_tflite_fixed(lambda a, b: (L.solve(a, b), L.inv(a, adjoint=True), L.lu(a)), [None] * 3, [None] * 3)
    for n in (1, 2, 24):
        needs_pivoting = np.eye(n)[::-1] + 1e-9 * np.eye(n)
        a = [conditioned(n, n, 1e6), needs_pivoting, 1e25 * normal(n, n), 1e-25 * normal(n, n)]
        a, b = np.float32(a).astype("d"), normal(4, n, 2)
        x, inverse, lu, order = run(a, b)
        assert_small(a @ x - b, size(a) * size(x))
        assert_small(transposed(a) @ inverse - np.eye(n), size(a) * size(inverse))
        assert_small((np.tril(lu, -1) + np.eye(n)) @ np.triu(lu) - np.take_along_axis(a, order[..., None], 1), size(a))
        np.testing.assert_array_equal(order[1:], L.lu(a[1:])[1])
    singular_and_nan = run([np.ones((2, 2)), [[1, np.nan], [0, 1]]], normal(2, 2, 1))[0]
    assert not np.isfinite(singular_and_nan[0]).any() and np.isnan(singular_and_nan[1]).all()


def test_determinants_cover_singular_matrices_and_the_whole_range():
    def both(a):
        return L.det(a), *L.slogdet(a)

    a = [normal(4, 4), np.ones((4, 4)), np.eye(4)[[1, 0, 2, 3]], np.diag([1e30, 1e30, 1e-30, -1e-25]), np.zeros((4, 4))]
    a = np.float32(a)
    wanted = [np.linalg.det(a.astype("d")), *np.linalg.slogdet(a.astype("d"))]
    assert_close(in_tflite_fixed(both, [None, 4, 4])(a), wanted, rtol=2e-5, atol=0)
    assert_close(under_xla(on_tpu_fixed(both, a), a), wanted, rtol=2e-5, atol=0)


def test_determinant_gradients_hold_for_a_singular_matrix():
    def both(a):
        return L.det(a) + 0.5 * L.slogdet(a + np.eye(3, dtype="float32"))[1]

    regular, singular = normal(2, 3, 3), np.float32([[[1, 2, 3], [2, 4, 6], [0, 1, 1]], np.eye(3, k=1)]) / 4
    compiled = tf.function(with_gradient(on_tpu_fixed(both, regular)), jit_compile=True, autograph=False)
    for a in (regular, singular):
        assert_close(compiled(a), with_gradient(both)(tf.constant(a)), rtol=1e-4, atol=1e-5)


def test_triangular_solves_broadcast_and_ignore_the_other_triangle():
    def solves(a, b):
        garbage = tf.where(np.tri(5, dtype=bool), a, np.nan)
        return [
            L.triangular_solve(garbage, b),
            L.triangular_solve(garbage[0, 0], b, adjoint=True),
            L.triangular_solve(a, b[0], lower=False),
            L.banded_triangular_solve(a[0, :, :2] + 5, b[:1], lower=False, adjoint=True),
        ]

    a, b = normal(2, 1, 5, 5) + 3 * np.eye(5, dtype="float32"), normal(3, 5, 2)
    assert_close(in_tflite_fixed(solves, [None, 1, 5, 5], [None, 5, 2])(a, b), solves(a, b), atol=1e-5)


def test_cholesky_is_stable_and_gives_nan_as_tensorflow_does():
    run = in_tflite_fixed(L.cholesky, [None] * 3)
    half = conditioned(20, 20, 300).astype("d")
    a = np.float32([half @ half.T * scale for scale in (1, 1e30, 1e-24)])
    factor = run(a + np.triu(a, 1))[0].astype("d")
    assert_small(factor @ transposed(factor) - a, size(a))
    mixed = np.float32([[[1, 2], [2, 1]], [[4, 0], [2, 2]], [[0, 0], [0, 1]]])
    # Where TensorFlow's kernel fails, it leaves whatever the memory held above the diagonal.
    assert_close(run(mixed), np.tril(L.cholesky(mixed)))


def test_qr_has_tensorflows_signs():
    def both(a):
        return L.qr(a), L.qr(a, full_matrices=True)

    run = in_tflite_fixed(both, [None] * 3)
    for rows, columns in ((7, 3), (3, 7), (5, 5), (1, 1)):
        a = np.float32([normal(rows, columns), np.triu(normal(rows, columns)), np.zeros((rows, columns))])
        assert_close(run(a), both(a), atol=3e-6)
    a = conditioned(40, 16, 1e7)[None]
    q, r, *_ = run(a)
    assert_small(q @ r - a, 1)
    assert_small(transposed(q) @ q - np.eye(16), 1)


def test_least_squares_gives_the_shortest_solution():
    def both(a, b):
        return L.lstsq(a, b, fast=False), tf.raw_ops.MatrixSolveLs(matrix=a, rhs=b, l2_regularizer=0.3)

    run = in_tflite_fixed(both, [None] * 3, [None] * 3)
    for rows, columns in ((9, 5), (5, 9)):
        deficient = np.round(3 * normal(rows, 2)) @ np.eye(2, columns)[:, ::-1]
        deficient[:, 0] = deficient[:, -1]
        a, b = np.float32([normal(rows, columns), deficient, np.zeros((rows, columns))]), normal(3, rows, 2)
        assert_close(run(a, b), both(a.astype("d"), b.astype("d")), rtol=1e-4, atol=1e-5)
    # The normal equations would lose every digit of this one.
    a, x = conditioned(30, 8, 1e4)[None], normal(1, 8, 1)
    assert_close(run(a, a.astype("d") @ x)[0], x, atol=1e4 * 20 * EPS)


def hard_matrices(rows, columns):
    graded = normal(rows, columns) * np.geomspace(1, 1e-6, columns)
    cases = [conditioned(rows, columns, 1e7), graded, np.ones((rows, columns)), np.eye(rows, columns)]
    return np.float32([*cases, 0 * graded, 1e-25 * normal(rows, columns), 1e30 * normal(rows, columns)])


def assert_svd(a, s, u, v):
    count = s.shape[-1]
    assert_small((s - np.linalg.svd(a.astype(np.result_type(a, "d")), compute_uv=False))[:, None], size(a))
    assert_small((u[..., :count] * s[:, None].astype("d")) @ transposed(v[..., :count]) - a, size(a))
    for vectors in (u, v):
        assert_small(transposed(vectors) @ vectors - np.eye(vectors.shape[-1]), 1, units=40)


@pytest.mark.parametrize("full", [False, True])
def test_svd_of_any_shape_and_rank(full):
    run = in_tflite_fixed(lambda a: L.svd(a, full_matrices=full), [None] * 3)
    for shape in ((9, 4), (4, 9), (33, 33), (1, 1), (3, 1)):
        a = hard_matrices(*shape)
        results = run(a)
        assert [y.shape for y in results] == [y.shape for y in L.svd(a, full_matrices=full)]
        assert_svd(a, *results)
    assert np.isnan(run([[[1, np.nan], [0, 1]]])[0]).all()


def test_svd_under_xla_is_right_for_small_entries_and_trains():
    a = hard_matrices(4, 6)
    assert_svd(a, *map(np.asarray, under_xla(on_tpu_fixed(L.svd, a), a)))
    x = 1e-4 * normal(2, 5, 3)

    def inverse(x):
        return 1e-4 * L.pinv(x)

    wanted = with_gradient(inverse)(tf.constant(x))
    assert_close(under_xla(with_gradient(on_tpu_fixed(inverse, x)), x), wanted, rtol=1e-3, atol=1e-5)


def test_symmetric_eigenproblems_read_the_lower_triangle():
    run = in_tflite_fixed(L.eigh, [None] * 3)
    for n in (1, 2, 7, 32):
        given = np.concatenate([hard_matrices(n, n), np.float32([np.eye(n)[::-1]])])
        a = np.tril(given).astype("d") + transposed(np.tril(given, -1))
        values, vectors = run(given)
        assert_small((values - np.linalg.eigvalsh(a))[:, None], size(a))
        assert_small(a @ vectors - vectors * values[:, None], size(a))
        assert_small(transposed(vectors) @ vectors - np.eye(n), 1, units=40)


def test_square_root_and_exponential():
    run = in_tflite_fixed(L.sqrtm, [None, 6, 6])
    half, basis = conditioned(6, 6, 100).astype("d"), np.eye(6) + 0.3 * normal(6, 6)
    rotation = scipy.linalg.block_diag(*[[[-1, -1], [1, -1]]] * 3)
    skewed = basis * np.geomspace(1, 1e-3, 6) @ np.linalg.inv(basis)
    a = np.float32(
        [half @ half.T, 1e30 * skewed, 1e-25 * skewed, rotation, np.eye(6) + np.eye(6, k=1), np.zeros((6, 6))]
    )
    wanted = np.array([scipy.linalg.sqrtm(x.astype("d")) if x.any() else x for x in a])
    assert_small(run(a)[0] - wanted, size(wanted), units=100)
    assert np.isnan(run(np.diag([1, 2, 3, 4, 5, -2])[None])[0]).all()
    x = normal(2, 4, 4) * np.float32([[[0.1]], [[3]]])
    assert_close(in_tflite_fixed(L.expm, [None, 4, 4])(x), L.expm(x), rtol=1e-4, atol=1e-4)


def test_tridiagonal_systems_that_need_pivoting():
    run = in_tflite_fixed(L.tridiagonal_solve, [None, 3, None], [None, None, 2])
    for n in (1, 2, 3, 8, 50, 1026):
        diagonals, b = normal(3, 3, n), normal(3, n, 2, seed=1)
        diagonals[1] = np.float32([[1], [n % 2], [-1]])
        diagonals[2] = 1e20 * np.float32([[-1], [2], [-1]])
        wanted = L.tridiagonal_solve(tf.constant(diagonals, "float64"), tf.constant(b, "float64")).numpy()
        own = np.abs(L.tridiagonal_solve(tf.constant(diagonals), tf.constant(b)) - wanted).max((1, 2))
        assert_small(run(diagonals, b)[0] - wanted, np.abs(wanted).max((1, 2)) * n + own / EPS, units=10)


def test_tridiagonal_solve_trains_under_xla():
    diagonals, b = normal(2, 3, 6), normal(2, 6, 2, seed=1)
    fixed = on_tpu_fixed(L.tridiagonal_solve, diagonals, b)
    wanted = with_gradient(L.tridiagonal_solve)(tf.constant(diagonals), tf.constant(b))
    assert_close(under_xla(with_gradient(fixed), diagonals, b), wanted, rtol=1e-3, atol=1e-4)


def test_complex_matrices():
    def everything(a):
        hermitian = a @ L.adjoint(a) + np.eye(4, dtype="complex64")
        s, u, v = L.svd(a[:, :3])
        values, vectors = L.eigh(hermitian)
        rebuilt = [u * tf.cast(s[:, None], a.dtype) @ L.adjoint(v), vectors * values[:, None] @ L.adjoint(vectors)]
        return [L.solve(a, hermitian, adjoint=True), L.det(a), *L.qr(a), L.cholesky(hermitian), s, values, *rebuilt]

    a = (normal(2, 4, 4) + 1j * normal(2, 4, 4, seed=1)).astype("complex64")
    assert_close(in_tflite_fixed(everything, a.shape, dtype="complex64")(a), everything(a), rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize("shape", [(2, 4, 6), (None, None, None)])
def test_diagonals_in_every_packing(shape):
    def everything(x):
        results = [L.band_part(x, 1, -1), L.set_diag(x, x[:, 0, :3], k=-1), L.diag(x[0], k=2, num_cols=9)]
        results += [L.diag_part(x, k=k) for k in (0, 3, -2, tf.cast(x[0, 0, 0] > -9, tf.int32))]
        for align, k in (("RIGHT_LEFT", (-2, 3)), ("LEFT_RIGHT", (-3, 4)), ("RIGHT_RIGHT", (1, 4))):
            packed = L.diag_part(x, k=k, padding_value=7, align=align)
            results += [packed, L.diag(packed, k=k, align=align)]
            if None not in shape:  # TensorFlow can't trace it with open sizes.
                results.append(L.set_diag(-x, packed, k=k, align=align))
        return [*results, tf.raw_ops.MatrixDiagPartV2(input=x, k=(-2, 3), padding_value=0.0), L.diag(x[0] > 0)]

    x = normal(2, 4, 6)
    x[1, 3, 0], x[1, 0, 5] = np.inf, np.nan
    for got, wanted in zip(in_tflite_fixed(everything, shape)(x), everything(tf.constant(x)), strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


def test_einsum_forms():
    def everything(x):
        pairs = ["bii,bik->bk", "bij,cjk->", "bij,bij->b", "bij,ckl->jbl", "...ij,...jk->ki...", "aij,bji->ab"]
        results = [tf.raw_ops.Einsum(inputs=[x, x], equation=equation) for equation in pairs]
        results += [tf.raw_ops.Einsum(inputs=[x], equation=equation) for equation in ("bii->", "iii->i", "bij->ibi")]
        whole = tf.cast(x * 9, tf.int32)
        broadcast = tf.einsum("...ij,...j->...i", x[:, None], x[0])
        return [*results, broadcast, tf.einsum("bij,bkj->ik", whole, whole)]

    x = normal(3, 3, 3)
    assert_close(in_tflite_fixed(everything, [None] * 3)(x), everything(tf.constant(x)), atol=1e-5)


def test_the_graph_does_not_grow_with_the_matrix():
    def nodes(n):
        spec = tf.TensorSpec([n, n])
        fixed = tfrewrite.fix(tf.function(lambda a: L.lu(a), input_signature=[spec]), "tpu", verify=False)
        return fixed.get_concrete_function().graph.as_graph_def().ByteSize()

    assert nodes(900) < 1.1 * nodes(40)
