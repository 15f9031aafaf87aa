"""The everyday part of `scipy.linalg`, `integrate`, `interpolate` and `spatial`, and what `special` derives."""

from typing import Any

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend import note
from tfrewrite.extend.arrays import asarray
from tfrewrite_rules.calls._in_numpy import in_numpy, require
from tfrewrite_rules.calls.numpy._common import floating


@in_numpy("scipy.linalg.inv")
def linalg_inv(a: Any) -> Any:
    return np.linalg.inv(a)


@in_numpy("scipy.linalg.det")
def linalg_det(a: Any) -> Any:
    return np.linalg.det(a)


@in_numpy("scipy.linalg.solve")
def linalg_solve(a: Any, b: Any) -> Any:
    return np.linalg.solve(a, b)


@in_numpy("scipy.linalg.norm")
def linalg_norm(a: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    return np.linalg.norm(a, ord, axis, keepdims)


@in_numpy("scipy.linalg.cholesky")
def linalg_cholesky(a: Any, lower: bool = False) -> Any:
    return np.linalg.cholesky(a) if lower else np.linalg.cholesky(np.transpose(a)).T


@tfrewrite.translates("scipy.linalg.expm")
def linalg_expm(A: Any) -> tf.Tensor:
    return tf.linalg.expm(floating(A))


@tfrewrite.translates("scipy.linalg.sqrtm")
def linalg_sqrtm(A: Any, disp: bool = True) -> Any:
    """For a matrix with a real root."""
    a = floating(asarray(A))
    root = tf.linalg.sqrtm(a)
    note("scipy.linalg.sqrtm gives NaN for a matrix that has only a complex root")
    return root if disp else (root, tf.reduce_sum(tf.square(root @ root - a)) / tf.norm(a))


@in_numpy("scipy.integrate.trapezoid")
def integrate_trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    return integrate_cumulative_trapezoid.function(np.moveaxis(y, axis, -1), x, dx, initial=0)[..., -1]


@in_numpy("scipy.integrate.cumulative_trapezoid")
def integrate_cumulative_trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1, initial: Any = None) -> Any:
    require(initial in (None, 0) and (x is None or np.ndim(x) == 1), "a vector `x`, and an `initial` of None or 0")
    y = np.moveaxis(y, axis, -1)
    sums = np.cumsum((dx if x is None else np.diff(x)) * (y[..., 1:] + y[..., :-1]) / 2.0, -1)
    if initial is not None:
        sums = np.concatenate([np.zeros((*y.shape[:-1], 1), sums.dtype), sums], -1)
    return np.moveaxis(sums, -1, axis)


class _Polyline:
    def __init__(self, x: Any, y: Any, strict: bool, outside: Any) -> None:
        order = np.argsort(x, kind="stable")
        self.x, self.y, self.strict, self.outside = x[order], y[order], strict, outside

    def __call__(self, points: Any) -> Any:
        x, y, points = self.x, self.y, np.asarray(points)
        below, above = points < x[0], points > x[-1]
        if self.strict and np.any(below | above):
            raise ValueError("a point is outside the range")
        if not isinstance(self.outside, str):
            ends = self.outside if isinstance(self.outside, tuple) else (self.outside, self.outside)
            return np.where(below, ends[0], np.where(above, ends[1], np.interp(points, x, y)))
        upper = np.clip(np.searchsorted(x, points), 1, len(x) - 1)
        return (y[upper] - y[upper - 1]) / (x[upper] - x[upper - 1]) * (points - x[upper - 1]) + y[upper - 1]


@in_numpy("scipy.interpolate.interp1d")
def interpolate_interp1d(
    x: Any, y: Any, kind: str = "linear", *, bounds_error: Any = None, fill_value: Any = np.nan
) -> _Polyline:
    require(kind == "linear" and np.ndim(y) == 1, "linear interpolation of a vector")
    strict = not isinstance(fill_value, str) if bounds_error is None else bounds_error
    return _Polyline(np.asarray(x), np.asarray(y), strict, fill_value)


class _Points:
    def __init__(self, data: Any) -> None:
        self.data = np.asarray(data, float)

    def query(self, x: Any, k: int = 1) -> tuple[Any, Any]:
        from scipy.spatial.distance import cdist

        require(np.ndim(x) == 2, "a matrix of points")
        distances = cdist(x, self.data)
        if k == 1:
            return distances.min(1), distances.argmin(1)
        require(k <= len(self.data), "as many neighbours as there are points")
        nearest = np.argsort(distances, 1, kind="stable")[:, :k]
        return np.take_along_axis(distances, nearest, 1), nearest


@in_numpy("scipy.spatial.cKDTree", "scipy.spatial.KDTree")
def spatial_tree(data: Any) -> _Points:
    """Its `query` compares all pairs."""
    return _Points(data)


@in_numpy("scipy.spatial.distance_matrix")
def spatial_distance_matrix(x: Any, y: Any, p: float = 2) -> Any:
    from scipy.spatial.distance import cdist

    return cdist(x, y, "minkowski", p=p)


@in_numpy("scipy.special.beta")
def special_beta(a: Any, b: Any) -> Any:
    from scipy.special import betaln

    require(np.all(a > 0) and np.all(b > 0), "positive arguments")
    return np.exp(betaln(a, b))


@in_numpy("scipy.special.factorial")
def special_factorial(n: Any) -> Any:
    from scipy.special import gamma

    n = np.asarray(n, float)
    return np.where(n < 0, 0.0, gamma(n + 1))


@in_numpy("scipy.special.comb")
def special_comb(N: Any, k: Any) -> Any:
    from scipy.special import betaln

    n, k = np.asarray(N, float), np.asarray(k, float)
    ways = np.exp(-betaln(n - k + 1, k + 1)) / (n + 1)
    whole = (n == np.round(n)) & (k == np.round(k))
    return np.where((k > n) | (k < 0), 0.0, np.where(whole, np.round(ways), ways))
