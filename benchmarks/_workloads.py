"""Ops at the sizes that models use them at. Each workload's `inputs(k)` has k times as much work."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

M, L, S, N = tf.math, tf.linalg, tf.signal, tf.nn


@dataclass(frozen=True)
class Workload:
    name: str
    #: The size at k = 1, in words.
    size: str
    function: Callable[..., Any]
    inputs: Callable[[int], list[np.ndarray]]
    #: Whether XLA is also timed on the gradient.
    trains: bool = False


def uniform(low: float, high: float, *shape: int) -> np.ndarray:
    return np.random.default_rng(sum(shape)).random(shape, "float32") * np.float32(high - low) + np.float32(low)


def normal(*shape: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal(shape, "float32")


def integers(high: int, *shape: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).integers(0, high, shape, "int32")


def boxes(*shape: int) -> np.ndarray:
    corners = uniform(0, 0.7, *shape, 2)
    return np.concatenate([corners, corners + 0.05 + 0.1 * np.abs(normal(*shape, 2))], -1)


def positive_definite(count: int, n: int) -> np.ndarray:
    a = normal(count, n, n)
    return a @ a.transpose(0, 2, 1) / n + np.eye(n, dtype="float32")


def _each(name: str, function: Any, *ranges: tuple[float, float], trains: bool = False) -> Workload:
    def inputs(k: int) -> list[np.ndarray]:
        return [np.roll(uniform(*span, k * 100, 1000), i, 0) for i, span in enumerate(ranges)]

    return Workload(name, "100,000 values", function, inputs, trains)


def _batched(name: str, function: Any, batch: int, *shape: int, trains: bool = False) -> Workload:
    size = "×".join(map(str, (batch, *shape)))
    return Workload(name, size, function, lambda k: [uniform(0, 1, k * batch, *shape)], trains)


def _matrices(name: str, function: Any, trains: bool = False) -> list[Workload]:
    """Many small ones, as in geometry; and one large one, whose side grows by the cube root of the work."""
    return [
        Workload(f"{name}_3x3", "1,000 matrices", function, lambda k: [positive_definite(1000 * k, 3)], trains),
        Workload(f"{name}_64x64", "one matrix", function, lambda k: [positive_definite(1, round(64 * k ** (1 / 3)))]),
    ]


def _warp(x: tf.Tensor, turn: tf.Tensor) -> tf.Tensor:
    rows = tf.constant([0.96, -0.25, 30, 0.25, 0.96, -20, 0, 0]) + 0.1 * turn * [1, 1, 1, 1, 1, 1, 0, 0]
    return tf.raw_ops.ImageProjectiveTransformV3(
        images=x,
        transforms=rows,
        output_shape=[224, 224],
        fill_value=0.0,
        interpolation="BILINEAR",
        fill_mode="REFLECT",
    )


def _ctc_loss(logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    count, length = labels.shape
    places = np.argwhere(np.ones((count, length)))
    sparse = tf.SparseTensor(places, tf.reshape(labels, [-1]), [count, length])
    return tf.compat.v1.nn.ctc_loss(sparse, logits, np.full(count, logits.shape[0], "int32"))


def _graph_convolution(x: tf.Tensor, edges: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    return tf.sparse.sparse_dense_matmul(tf.SparseTensor(tf.cast(edges, tf.int64), weights, [x.shape[0]] * 2), x)


def _segments(k: int) -> list[np.ndarray]:
    return [normal(100_000 * k, 8), np.sort(np.arange(100_000 * k, dtype="int32") * 7 % (10_000 * k))]


def _scattered(k: int) -> list[np.ndarray]:
    return [normal(10_000 * k, 32), np.arange(0, 10_000 * k, 5, "int32")[::-1, None], normal(2000 * k, 32, seed=1)]


def _parts(z: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    return M.real(z), M.imag(z)


_ELEMENTWISE = [
    *(_each(f.__name__, f, (-8, 8)) for f in (M.cosh, M.asinh, M.atan, M.tan, M.erf, M.erfc, M.expm1, M.softplus)),
    *(_each(f.__name__, f, (-0.95, 0.95)) for f in (M.asin, M.atanh, M.erfinv, M.log1p)),
    *(_each(f.__name__, f, (0.2, 20)) for f in (M.lgamma, M.digamma)),
    *(_each(name, getattr(M.special, name), (0.2, 20)) for name in ("bessel_i0", "bessel_j1", "bessel_k0", "dawsn")),
    _each("selu", N.selu, (-8, 8)),
    _each("xlogy", M.xlogy, (0, 2), (0.1, 9)),
    _each("igamma", M.igamma, (0.2, 9), (0.2, 9)),
    Workload(
        "bitwise_and",
        "100,000 values",
        tf.bitwise.bitwise_and,
        lambda k: [integers(2**31, 100_000 * k, seed=i) for i in range(2)],
    ),
]
_INDEXING = [
    _batched("cumprod", lambda x: M.cumprod(0.99 + 0.02 * x, 1), 100, 1000),
    _batched("cumulative_logsumexp", lambda x: M.cumulative_logsumexp(x, 1), 100, 1000),
    _batched("euclidean_norm", lambda x: M.reduce_euclidean_norm(x, 1), 1000, 512),
    _batched("histogram", lambda x: tf.histogram_fixed_width(x, [0.0, 1.0], 256), 100, 1000),
    _batched("nth_element", lambda x: tf.raw_ops.NthElement(input=x, n=500), 100, 1000),
    _batched("roll", lambda x: tf.roll(x, [-3, -3], [1, 2]), 2, 56, 56, 96),
    Workload(
        "bincount",
        "100,000 values",
        lambda x: M.bincount(x, minlength=1000, maxlength=1000),
        lambda k: [integers(1000, 100_000 * k)],
    ),
    Workload(
        "searchsorted",
        "10,000 values in 10,000",
        tf.searchsorted,
        lambda k: [np.sort(normal(10_000 * k)), normal(10_000 * k, seed=1)],
    ),
    Workload("segment_mean", "100,000×8 into 10,000", M.segment_mean, _segments),
    Workload("segment_max", "100,000×8 into 10,000", M.segment_max, _segments),
    Workload("scatter_update", "2,000 rows into 10,000×32", tf.tensor_scatter_nd_update, _scattered),
    Workload("scatter_add", "2,000 rows into 10,000×32", tf.tensor_scatter_nd_add, _scattered),
    Workload("scatter_max", "2,000 rows into 10,000×32", tf.tensor_scatter_nd_max, _scattered),
    Workload(
        "sparse_dense_matmul",
        "2,708 nodes, 10,000 edges, 64 features",
        _graph_convolution,
        lambda k: [normal(2708 * k, 64), integers(2708 * k, 10_000 * k, 2), normal(10_000 * k)],
        trains=True,
    ),
    Workload(
        "ctc_loss",
        "16 lines, 50 steps, 30 classes",
        _ctc_loss,
        lambda k: [normal(50, 16 * k, 30), integers(29, 16 * k, 10)],
        trains=True,
    ),
]
_IMAGES = [
    _batched("upsample_nearest", lambda x: tf.image.resize(x, [128, 128], "nearest"), 1, 64, 64, 32, trains=True),
    _batched("resize_bicubic", lambda x: tf.image.resize(x, [224, 224], "bicubic"), 1, 512, 512, 3, trains=True),
    _batched("resize_antialias", lambda x: tf.image.resize(x, [224, 224], antialias=True), 1, 512, 512, 3),
    _batched("resize_area", lambda x: tf.image.resize(x, [224, 224], "area"), 1, 512, 512, 3),
    _batched("rgb_to_hsv", tf.image.rgb_to_hsv, 1, 224, 224, 3),
    _batched("adjust_hue", lambda x: tf.image.adjust_hue(x, 0.2), 1, 224, 224, 3),
    _batched("adjust_contrast", lambda x: tf.image.adjust_contrast(x, 1.4), 1, 224, 224, 3),
    _batched("max_pool3d", lambda x: N.max_pool3d(x, 2, 2, "VALID"), 1, 32, 32, 32, 16),
    _batched("avg_pool3d", lambda x: N.avg_pool3d(x, 3, 2, "SAME"), 1, 32, 32, 32, 16),
    _batched("max_pool_with_argmax", lambda x: N.max_pool_with_argmax(x, 2, 2, "SAME"), 1, 112, 112, 32),
    _batched(
        "extract_patches",
        lambda x: tf.image.extract_patches(x, [1, 16, 16, 1], [1, 16, 16, 1], [1] * 4, "VALID"),
        *(4, 224, 224, 3),
    ),
    _batched(
        "dilation2d",
        lambda x: N.dilation2d(x, normal(3, 3, 8), [1] * 4, "SAME", "NHWC", [1] * 4),
        *(1, 128, 128, 8),
        trains=True,
    ),
    Workload("projective_warp", "1×224×224×3", _warp, lambda k: [uniform(0, 1, k, 224, 224, 3), normal(k, 8)]),
    Workload(
        "crop_and_resize",
        "100 boxes of 7×7×256",
        lambda x, b: tf.image.crop_and_resize(x, b, tf.zeros(b.shape[:1], tf.int32), [7, 7]),
        lambda k: [normal(1, 50, 50, 256), boxes(100 * k)],
        trains=True,
    ),
    Workload(
        "combined_nms",
        "1,917 boxes, 20 classes",
        lambda b, s: tf.image.combined_non_max_suppression(b, s, 100, 100, 0.5, 0.05),
        lambda k: [boxes(k, 1917, 1), uniform(0, 1, k, 1917, 20) ** 40],
    ),
]
_SIGNALS = [
    _batched("rfft_400", lambda x: tf.abs(S.rfft(x)), 100, 400),
    _batched("rfft_prime_1009", lambda x: tf.abs(S.rfft(x)), 50, 1009),
    _batched("dct", lambda x: S.dct(x, norm="ortho"), 1000, 40),
    _batched("stft_round_trip", lambda x: S.inverse_stft(S.stft(x, 512, 128), 512, 128), 1, 16000),
    _batched("spectral_filter_2d", lambda x: S.irfft2d(S.rfft2d(x) * 0.5j), 16, 64, 64),
    Workload(
        "fft_long",
        "65,536 points",
        lambda a, b: _parts(S.fft(tf.complex(a, b))),
        lambda k: [normal(65_536 * k, seed=i) for i in range(2)],
    ),
    Workload(
        "audio_spectrogram",
        "16,000 samples",
        lambda x: tf.raw_ops.AudioSpectrogram(input=x, window_size=480, stride=160),
        lambda k: [normal(16_000 * k, 1)],
    ),
]
_LINEAR_ALGEBRA = [
    *_matrices("inverse", L.inv),
    *_matrices("determinant", L.slogdet, trains=True),
    *_matrices("cholesky", L.cholesky),
    *_matrices("qr", L.qr),
    *_matrices("eigenvalues", L.eigvalsh),
    *_matrices("singular_values", lambda a: L.svd(a, compute_uv=False)),
    _batched("band_part", lambda x: L.band_part(x, -1, 0), 8, 256, 256),
    Workload(
        "tridiagonal_solve",
        "10 systems of 1,000",
        L.tridiagonal_solve,
        lambda k: [normal(10 * k, 3, 1000) + np.float32([[0], [6], [0]]), normal(10 * k, 1000)],
    ),
]
_DTYPES_AND_LOOPS = [
    _batched("transpose_7d", lambda x: tf.transpose(x, [0, 1, 3, 5, 2, 4, 6]), 2, 4, 2, 8, 7, 8, 32),
    _batched("slice_6d", lambda x: x[:, 1:, :, ::2, :, 1:], 2, 300, 8, 4, 4, 8),
    _batched("matmul_double", lambda x: tf.cast(tf.cast(x, tf.float64) @ np.tri(256), tf.float32), 256, 256),
    Workload(
        "map_fn",
        "100 rows of 256",
        lambda x: tf.map_fn(lambda row: row * tf.reduce_sum(row), x),
        lambda k: [normal(100 * k, 256)],
    ),
]

FAMILIES = {
    "elementwise": _ELEMENTWISE,
    "indexing": _INDEXING,
    "images": _IMAGES,
    "signals": _SIGNALS,
    "linalg": _LINEAR_ALGEBRA,
    "dtypes": _DTYPES_AND_LOOPS,
}
