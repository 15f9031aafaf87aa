"""NumPy's products, `numpy.linalg` and `numpy.fft`."""

from __future__ import annotations

import collections
import functools
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite import Decline
from tfrewrite.extend import note
from tfrewrite.extend.arrays import Masked, asarray, elementwise, raises
from tfrewrite_rules._shapes import dims
from tfrewrite_rules.calls import _padded
from tfrewrite_rules.calls.numpy._common import (
    Function,
    along,
    axes_of,
    axis_of,
    define,
    flat,
    floating,
    is_nan,
    kept,
    known,
    moved,
    numpy,
    only,
    plain,
    promoted,
    rank_of,
    rowwise,
    size,
    widened,
)
from tfrewrite_rules.calls.numpy.reductions import REDUCTIONS
from tfrewrite_rules.calls.numpy.shaping import numpy_roll
from tfrewrite_rules.calls.numpy.ufuncs import apply

SlogdetResult = collections.namedtuple("SlogdetResult", "sign logabsdet")
EighResult = collections.namedtuple("EighResult", "eigenvalues eigenvectors")
SVDResult = collections.namedtuple("SVDResult", "U S Vh")
QRResult = collections.namedtuple("QRResult", "Q R")
_SIGNS = "the signs of the vectors from np.linalg's factorizations may differ from LAPACK's"


def _product(function: Function, *operands: Any) -> tf.Tensor:
    operands = tuple(promoted(*map(plain, operands)))
    dtype = operands[0].dtype
    return asarray(function(*(tf.cast(x, widened(dtype)) for x in operands)), dtype)


def _matmul(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    if rank_of(b) == 1:
        return tf.reduce_sum(a * b, -1)
    return tf.reduce_sum(a[:, None] * b, -2) if rank_of(a) == 1 else tf.matmul(a, b)


@numpy("matmul", masked=True, padded=_padded.product)
def numpy_matmul(a: Any, b: Any) -> Any:
    a, b = asarray(a), asarray(b)
    if rank_of(a) == 1 and rank_of(b) < 3 and (isinstance(a, Masked) or isinstance(b, Masked)):
        a = a if rank_of(b) == 1 else rowwise(lambda x: x[:, None], a)
        return REDUCTIONS["sum"](elementwise(functools.partial(apply, "multiply"), a, b), 0)
    return rowwise(lambda x: _product(_matmul, x, b), a)


@numpy("dot", masked=True, padded=_padded.product)
def numpy_dot(a: Any, b: Any) -> Any:
    a, b = asarray(a), asarray(b)
    if not rank_of(a) or not rank_of(b):
        return elementwise(functools.partial(apply, "multiply"), a, b)
    return numpy_matmul(a, b) if rank_of(b) < 3 else numpy_tensordot(a, b, ([-1], [-2]))


@numpy("tensordot")
def numpy_tensordot(a: Any, b: Any, axes: Any = 2) -> tf.Tensor:
    return _product(lambda x, y: tf.tensordot(x, y, known(axes, "axes")), a, b)


@numpy("einsum")
def numpy_einsum(subscripts: str, *operands: Any, optimize: Any = False) -> tf.Tensor:
    if not isinstance(subscripts, str):
        raise Decline("only subscripts given as a string can be translated")
    return _product(functools.partial(tf.einsum, subscripts.replace(" ", "")), *operands)


@numpy("kron")
def numpy_kron(a: Any, b: Any) -> tf.Tensor:
    a, b = asarray(a), asarray(b)
    rank = max(rank_of(a), rank_of(b))
    left, right = ([1] * (rank - rank_of(x)) + dims(x) for x in (a, b))
    a, b = tf.reshape(a, [k for n in left for k in (n, 1)]), tf.reshape(b, [k for n in right for k in (1, n)])
    return tf.reshape(apply("multiply", a, b), [n * m for n, m in zip(left, right)])


def _cross(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    part = lambda i, j: a[..., i] * b[..., j] - a[..., j] * b[..., i]
    if (a.shape[-1], b.shape[-1]) not in ((2, 2), (3, 3)):
        raise Decline("both vectors must have 3 components, or both 2")
    return part(0, 1) if a.shape[-1] == 2 else tf.stack([part(1, 2), part(2, 0), part(0, 1)], -1)


def _inner(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    return tf.tensordot(a, b, [[-1], [-1]]) if rank_of(a) and rank_of(b) else a * b


@numpy("linalg.norm", masked=True)
def numpy_norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x, order = floating(x), known(ord, "ord")
    sizes = rowwise(tf.abs, x)
    axes = None if axis is None and order is None else axes_of(axis, rank_of(x))
    if order is None or order == "fro" or (order == 2 and len(axes or ()) == 1):
        return along(sizes, axes, keepdims, lambda y, keep: tf.sqrt(tf.reduce_sum(kept(y * y, keep, 0), -1)))
    assert axes is not None
    if len(axes) == 2:
        if order in (2, -2, "nuc"):
            only(axes, "axis", [rank_of(x) - 2, rank_of(x) - 1])
            values = tf.linalg.svd(plain(x), compute_uv=False)[..., None]
            return REDUCTIONS[{2: "max", -2: "min", "nuc": "sum"}[order]](values, axes, keepdims=keepdims)
        sums = REDUCTIONS["sum"](sizes, axes[0] if abs(order) == 1 else axes[1], keepdims=True)
        return REDUCTIONS["max" if order > 0 else "min"](sums, axes, keepdims=keepdims)
    if order in (np.inf, -np.inf):
        return REDUCTIONS["max" if order > 0 else "min"](sizes, axes, keepdims=keepdims)
    powers = rowwise(lambda y: y**order if order else tf.cast(y != 0, y.dtype), sizes)
    return rowwise(lambda y: y ** (1 / (order or 1)), REDUCTIONS["sum"](powers, axes, keepdims=keepdims))


def _invertible(a: tf.Tensor) -> tf.Tensor:
    """The matrices, with the identity for those on which NumPy raises."""
    singular = tf.linalg.slogdet(a)[1]
    singular = tf.math.real(singular) == -np.inf
    raises(tf.reduce_any(singular), np.linalg.LinAlgError, "Singular matrix")
    return tf.where(singular[..., None, None], tf.eye(dims(a)[-1], dtype=a.dtype), a)


@numpy("linalg.solve")
def numpy_solve(a: Any, b: Any) -> tf.Tensor:
    a, b = promoted(floating(a), floating(b))
    columns = b[:, None] if rank_of(b) == 1 else b
    x = tf.linalg.solve(
        _invertible(a),
        tf.broadcast_to(columns, dims(a)[:-2] + dims(columns)[-2:]) if rank_of(a) > rank_of(columns) else columns,
    )
    return x[..., 0] if rank_of(b) == 1 else x


@numpy("linalg.cholesky")
def numpy_cholesky(a: Any) -> tf.Tensor:
    factor = tf.linalg.cholesky(floating(a))
    raises(tf.reduce_any(is_nan(factor)), np.linalg.LinAlgError, "Matrix is not positive definite")
    return factor


@numpy("linalg.svd")
def numpy_svd(a: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    if not compute_uv:
        return tf.linalg.svd(floating(a), compute_uv=False)
    note(_SIGNS, matters=True)
    s, u, v = tf.linalg.svd(floating(a), full_matrices)
    return SVDResult(u, s, tf.linalg.adjoint(v))


@numpy("linalg.eigh")
def numpy_eigh(a: Any) -> EighResult:
    note(_SIGNS, matters=True)
    values, vectors = tf.linalg.eigh(floating(a))
    return EighResult(tf.math.real(values), vectors)


@numpy("linalg.qr")
def numpy_qr(a: Any, mode: str = "reduced") -> QRResult:
    only(mode, "mode", "reduced", "complete")
    note(_SIGNS, matters=True)
    return QRResult(*tf.linalg.qr(floating(a), mode == "complete"))


@numpy("linalg.pinv")
def numpy_pinv(a: Any, rcond: float = 1e-15) -> tf.Tensor:
    s, u, v = tf.linalg.svd(floating(a))
    inverse = tf.where(s > rcond * s[..., :1], 1 / s, tf.zeros_like(s))
    return tf.matmul(v * tf.cast(inverse, v.dtype)[..., None, :], u, adjoint_b=True)


@numpy("linalg.matrix_rank")
def numpy_matrix_rank(A: Any, tol: Any = None) -> tf.Tensor:
    a = floating(A)
    s = tf.linalg.svd(a, compute_uv=False)
    least = s[..., :1] * tf.cast(tf.maximum(*dims(a)[-2:]), s.dtype) * np.finfo(s.dtype.as_numpy_dtype).eps
    return REDUCTIONS["sum"](s > (least if tol is None else asarray(tol, s.dtype)), -1)


@numpy("linalg.lstsq")
def numpy_lstsq(a: Any, b: Any, rcond: Any = None) -> tuple[Any, ...]:
    a, b = promoted(floating(a), floating(b))
    rows, columns = dims(a)
    eps = np.finfo(a.dtype.as_numpy_dtype).eps
    cutoff = tf.cast(tf.maximum(rows, columns), a.dtype) * eps if rcond is None else eps if rcond < 0 else rcond
    x, s = _matmul(numpy_pinv(a, cutoff), b), tf.linalg.svd(a, compute_uv=False)
    rank = tf.reduce_sum(tf.cast(s > cutoff * s[0], tf.int32))
    residuals = flat(tf.reduce_sum((b - _matmul(a, x)) ** 2, 0))
    return x, Masked(residuals, tf.fill(dims(residuals), (rank == columns) & (rows > columns))), rank, s


@numpy("linalg.matrix_power")
def numpy_matrix_power(a: tf.Tensor, n: int) -> tf.Tensor:
    n = known(n, "n")
    if n < 0:
        return numpy_matrix_power(tf.linalg.inv(_invertible(floating(a))), -n)
    if n < 2:
        return a if n else tf.eye(dims(a)[-1], batch_shape=dims(a)[:-2], dtype=a.dtype)
    half = numpy_matrix_power(numpy_matmul(a, a), n // 2)
    return numpy_matmul(half, a) if n % 2 else half


def _resized(x: tf.Tensor, n: Any) -> tf.Tensor:
    """Cut, or padded with zeros, on the last axis."""
    if n is None:
        return x
    *outer, length = dims(x)
    missing = max(n - length, 0) if isinstance(n, int) and isinstance(length, int) else tf.maximum(n - length, 0)
    return tf.pad(x, [[0, 0]] * len(outer) + [[0, missing]])[..., :n]


def _transform(kind: str, a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> tf.Tensor:
    only(norm, "norm", None, "backward", "ortho", "forward")
    x = floating(a)
    axis, n = axis_of(axis, rank_of(x)), None if n is None else size(n)
    x = moved(tf.cast(x, widened(x.dtype)), axis, -1)
    spectrum = tf.complex128 if x.dtype.real_dtype == tf.float64 else tf.complex64
    length = n if n is not None else 2 * (dims(x)[-1] - 1) if kind == "irfft" else dims(x)[-1]
    if kind == "rfft":
        y = tf.signal.rfft(_resized(tf.math.real(x), n), [length])
    elif kind == "irfft":
        y = tf.signal.irfft(_resized(tf.cast(x, spectrum), length // 2 + 1), [length])
    else:
        y = getattr(tf.signal, kind)(_resized(tf.cast(x, spectrum), n))
    if norm in ("ortho", "forward"):
        power = (0.5 if norm == "ortho" else 1.0) * (1 if kind.startswith("i") else -1)
        y *= tf.cast(tf.cast(length, spectrum.real_dtype) ** power, y.dtype)
    return moved(y, -1, axis)


def _transforms(kind: str, default_axes: Any) -> Function:
    def transform(a: Any, s: Any = None, axes: Any = default_axes, norm: Any = None) -> tf.Tensor:
        x = asarray(a)
        chosen = axes_of(list(range(-len(s), 0)) if axes is None and s is not None else axes, rank_of(x))
        steps = [(kind.replace("r", ""), n, axis) for n, axis in zip(s or [None] * len(chosen), chosen)]
        steps[-1] = (kind, *steps[-1][1:])
        for step, n, axis in steps if kind == "irfft" else steps[::-1]:
            x = _transform(step, x, n, axis, norm)
        return x

    return transform


def _shift(sign: int) -> Function:
    def shift(x: Any, axes: Any = None) -> tf.Tensor:
        x = asarray(x)
        chosen = axes_of(axes, rank_of(x))
        return numpy_roll(x, [sign * (dims(x)[axis] // 2) for axis in chosen], chosen)

    return shift


def _frequencies(real: bool) -> Function:
    def frequencies(n: Any, d: Any = 1.0) -> tf.Tensor:
        n = size(n)
        steps = tf.range(n // 2 + 1) if real else (tf.range(n) + n // 2) % n - n // 2
        return tf.cast(steps, tf.float64) / (tf.cast(n, tf.float64) * asarray(d, tf.float64))

    return frequencies


for _kind in ("fft", "ifft", "rfft", "irfft"):
    define(globals(), f"numpy.fft.{_kind}", functools.partial(_transform, _kind))
    define(globals(), f"numpy.fft.{_kind}2", _transforms(_kind, (-2, -1)))
    define(globals(), f"numpy.fft.{_kind}n", _transforms(_kind, None))
_OTHERS: dict[str, Function] = {
    "fft.fftshift": _shift(1),
    "fft.ifftshift": _shift(-1),
    "fft.fftfreq": _frequencies(False),
    "fft.rfftfreq": _frequencies(True),
    "inner": lambda a, b: _product(_inner, a, b),
    "outer": lambda a, b: apply("multiply", flat(a)[:, None], flat(b)),
    "vdot": lambda a, b: _product(lambda x, y: tf.reduce_sum(tf.math.conj(x) * y), flat(a), flat(b)),
    "cross": lambda a, b: _product(_cross, a, b),
    "linalg.inv": lambda a: tf.linalg.inv(_invertible(floating(a))),
    "linalg.det": lambda a: tf.linalg.det(floating(a)),
    "linalg.slogdet": lambda a: SlogdetResult(*tf.linalg.slogdet(floating(a))),
    "linalg.eigvalsh": lambda a: tf.math.real(tf.linalg.eigvalsh(floating(a))),
    "linalg.cond": lambda x: numpy_norm(x, 2, (-2, -1)) / numpy_norm(x, -2, (-2, -1)),
    "linalg.multi_dot": lambda arrays: functools.reduce(numpy_dot, arrays),
}
for _name, _function in _OTHERS.items():
    define(globals(), f"numpy.{_name}", _function, padded=_padded.outer if _name == "outer" else None)
