"""A census of TensorFlow's numeric API: one small call per function.

CASES maps a name to a builder that returns (function, example inputs).
Names that end in `_grad` return the gradient with respect to the first input.
"""

import numpy as np
import tensorflow as tf

CASES = {}


def rng():
    return np.random.default_rng(7)


def uniform(low, high, *shape):
    return lambda r: r.uniform(low, high, shape or (4, 6)).astype("float32")


def normal(*shape):
    return lambda r: r.normal(size=shape or (4, 6)).astype("float32")


def ints(low, high, *shape):
    return lambda r: r.integers(low, high, shape or (4, 6)).astype("int32")


def fixed(values, dtype="int32"):
    return lambda r: np.array(values, dtype)


def spd(n):
    def make(r):
        a = r.normal(size=(2, n, n))
        return (a @ a.transpose(0, 2, 1) + n * np.eye(n)).astype("float32")

    return make


def boxes(*shape):
    def make(r):
        corner = r.uniform(0, 0.6, (*shape, 2))
        return np.concatenate([corner, corner + r.uniform(0.15, 0.4, (*shape, 2))], -1).astype("float32")

    return make


def add(name, fn, *makers, grad=False):
    def inputs():
        r = rng()
        return tuple(make(r) for make in makers)

    def gradient(x, *rest):
        with tf.GradientTape() as tape:
            tape.watch(x)
            loss = tf.reduce_sum(tf.square(fn(x, *rest)))
        return tf.convert_to_tensor(tape.gradient(loss, x))

    CASES[name] = lambda: (fn, inputs())
    if grad:
        CASES[name + "_grad"] = lambda: (gradient, inputs())


def unary(fn):
    return lambda x: fn(x)


def binary(fn):
    return lambda a, b: fn(a, b)


def parts(z):
    return tf.stack([tf.math.real(z), tf.math.imag(z)])


M, L, S, IM, N = tf.math, tf.linalg, tf.signal, tf.image, tf.nn
image, volume = uniform(0, 1, 2, 9, 12, 3), normal(1, 6, 6, 6, 2)
wide, unit, positive = uniform(-8, 8), uniform(-0.95, 0.95), uniform(0.2, 9)

# Elementwise
for name in "cosh sinh tan atan asinh erf erfc expm1 softplus softsign rint sign log_sigmoid reciprocal_no_nan".split():
    add(name, unary(getattr(M, name)), wide)
for name in "asin acos atanh erfinv log1p".split():
    add(name, unary(getattr(M, name)), unit)
for name in "lgamma digamma reciprocal".split():
    add(name, unary(getattr(M, name)), positive)
for name in "i0 i0e i1 i1e j0 j1 k0 k0e k1 k1e y0 y1".split():
    add("bessel_" + name, unary(getattr(M.special, "bessel_" + name)), positive)
for name in "dawsn expint fresnel_cos fresnel_sin spence".split():
    add(name, unary(getattr(M.special, name)), positive)
for name in "is_nan is_inf is_finite".split():
    add(name, unary(getattr(M, name)), fixed([0, 1, np.nan, np.inf, -np.inf], "float32"))
for name in "igamma igammac xlogy xlog1py xdivy divide_no_nan multiply_no_nan atan2".split():
    add(name, binary(getattr(M, name)), positive, positive)
add("acosh", unary(M.acosh), uniform(1.05, 50))
add("ndtri", unary(M.ndtri), uniform(0.02, 0.98))
add("zeta", binary(M.zeta), uniform(1.5, 5), positive)
add("polygamma", lambda x: M.polygamma(tf.ones_like(x), x), positive)
add("betainc", lambda a, b, x: M.betainc(a, b, x), positive, positive, uniform(0.05, 0.95))
add("lbeta", unary(M.lbeta), positive)
add("selu", unary(N.selu), wide)
add("gelu_by_erf", lambda x: 0.5 * x * (1 + M.erf(x * 0.70710678)), wide)
add("truncatediv", binary(tf.truncatediv), ints(-50, 50), ints(1, 9))
add("truncatemod", binary(tf.truncatemod), ints(-50, 50), ints(1, 9))
for name in "bitwise_and bitwise_or bitwise_xor left_shift right_shift".split():
    add(name, binary(getattr(tf.bitwise, name)), ints(-999, 999), ints(0, 12))
add("invert", unary(tf.bitwise.invert), ints(-999, 999))
add("population_count", lambda x: tf.raw_ops.PopulationCount(x=x), ints(0, 9999))
add("check_numerics", lambda x: tf.debugging.check_numerics(x, "x") * 2, wide)

# Scans, counts, sets and segments
segments = fixed([0, 0, 1, 2])
add("cumprod", lambda x: M.cumprod(x, 1), normal())
add("cumulative_logsumexp", lambda x: M.cumulative_logsumexp(x, 1), wide)
add("euclidean_norm", lambda x: M.reduce_euclidean_norm(x, 1), wide)
add("l2_loss", unary(N.l2_loss), wide)
add("bincount", lambda x: M.bincount(x, minlength=8, maxlength=8), ints(0, 8, 30))
add("dense_bincount", lambda x: M.bincount(x, minlength=8, maxlength=8, axis=-1), ints(0, 8))
add("histogram", lambda x: tf.histogram_fixed_width(x, [-8.0, 8.0], 5), wide)
add("confusion_matrix", lambda a, b: M.confusion_matrix(a, b, 4), ints(0, 4, 30), ints(0, 4, 30))
add("searchsorted_left", lambda x: tf.searchsorted(tf.range(-8.0, 8.0), x), uniform(-9, 9, 10))
add("searchsorted_right", lambda x: tf.searchsorted(tf.range(-8.0, 8.0), x, "right"), uniform(-9, 9, 10))
add("in_top_k", lambda p, t: M.in_top_k(t, p, 2), normal(), ints(0, 6, 4))
add("nth_element", lambda x: tf.raw_ops.NthElement(input=x, n=2), normal())
add("invert_permutation", unary(M.invert_permutation), fixed([2, 0, 3, 1]))
add("unique_with_counts", lambda x: tf.reduce_max(tf.unique_with_counts(x).count), ints(0, 5, 20))
for name in "sum mean max min prod".split():
    add("segment_" + name, binary(getattr(M, "segment_" + name)), normal(), segments)
add(
    "sparse_segment_mean",
    lambda x, i, s: tf.sparse.segment_mean(x, i, s, num_segments=3),
    normal(),
    ints(0, 4, 4),
    segments,
    grad=True,
)
add(
    "sparse_dense_matmul",
    lambda x, v: tf.sparse.sparse_dense_matmul(tf.SparseTensor([[0, 0], [1, 2], [2, 3]], v, [3, 4]), x),
    normal(),
    normal(3),
    grad=True,
)
add("isotonic_regression", lambda x: N.isotonic_regression(x)[0], normal())

# Indexing
rows = fixed([[2], [0]])
for name in "update add sub max min".split():
    add(
        "scatter_nd_" + name,
        lambda x, i, u, name=name: getattr(tf, "tensor_scatter_nd_" + name)(x, i, u),
        normal(),
        rows,
        normal(2, 6),
    )
add("roll", lambda x: tf.roll(x, [1, -2], [0, 1]), normal())
add("roll_by_tensor", lambda x, s: tf.roll(x, s, 1), normal(), fixed(2))
add("dynamic_stitch", lambda a, b: tf.dynamic_stitch([[0, 2], [3, 1]], [a, b]), normal(2, 3), normal(2, 3))
add(
    "dynamic_partition",
    lambda x, p: tf.stack([tf.reduce_sum(t) for t in tf.dynamic_partition(x, p, 3)]),
    normal(),
    segments,
)
add("unravel_index", lambda i: tf.unravel_index(i, [3, 4]), ints(0, 12, 5))
add("repeat", lambda x: tf.repeat(x, [1, 2, 0, 3], 0), normal())
add("map_fn", lambda x: tf.map_fn(lambda row: row * tf.reduce_sum(row), x), normal())
add("scan", lambda x: tf.scan(lambda a, row: a * 0.5 + row, x), normal())
add("transpose_7d", lambda x: tf.transpose(x, [6, 4, 2, 0, 1, 3, 5]), normal(2, 3, 2, 3, 2, 3, 2))
add("slice_6d", lambda x: x[:, 1:, :, ::2, :, 1:], normal(2, 3, 2, 3, 2, 3))

# Linear algebra
add("band_part", lambda x: L.band_part(x, 1, 0), normal(2, 4, 4))
add("diag_part", unary(L.diag_part), normal(2, 4, 4))
add("trace", unary(L.trace), normal(2, 4, 4))
add("tensor_diag", unary(L.tensor_diag), normal(4))
add("cross", binary(L.cross), normal(4, 3), normal(4, 3))
add("einsum_diagonal", lambda x: tf.einsum("bii->bi", x), normal(2, 4, 4))
add("inv", unary(L.inv), spd(4))
add("det", unary(L.det), spd(4), grad=True)
add("slogdet", lambda x: L.slogdet(x)[1], spd(4), grad=True)
add("logdet", unary(L.logdet), spd(4))
add("cholesky", unary(L.cholesky), spd(4))
add("solve", binary(L.solve), spd(4), normal(2, 4, 2))
add("triangular_solve", binary(L.triangular_solve), spd(4), normal(2, 4, 2))
add("lstsq", lambda a, b: L.lstsq(a, b, fast=False), normal(6, 3), normal(6, 1))
add("lu_solve", lambda a, b: L.lu_solve(*L.lu(a), b), spd(4), normal(2, 4, 2))
add("qr", lambda x: tf.abs(L.qr(x)[1]), normal(5, 3))
add("eigvalsh", unary(L.eigvalsh), spd(4))
add("singular_values", lambda x: L.svd(x, compute_uv=False), normal(5, 3))
add("pinv", unary(L.pinv), normal(5, 3))
add("expm", unary(L.expm), uniform(-1, 1, 3, 3))
add("sqrtm", unary(L.sqrtm), spd(3))
add("tridiagonal_solve", lambda d, b: L.tridiagonal_solve(d + [[0.0], [4.0], [0.0]], b), uniform(0, 1, 3, 5), normal(5))

# Signals
add("fft", lambda a, b: parts(S.fft(tf.complex(a, b))), normal(2, 16), normal(2, 16))
add("ifft", lambda a, b: parts(S.ifft(tf.complex(a, b))), normal(2, 16), normal(2, 16))
add("fft2d", lambda a, b: parts(S.fft2d(tf.complex(a, b))), normal(2, 8, 8), normal(2, 8, 8))
add("rfft_400", lambda x: tf.abs(S.rfft(x)), normal(2, 400))
add("irfft", lambda a, b: S.irfft(tf.complex(a, b)), normal(2, 9), normal(2, 9))
add("spectral_filter_2d", lambda x, g: S.irfft2d(S.rfft2d(x) * tf.complex(g, 0.0)), normal(2, 8, 8), normal(8, 5))
add("stft_phase", lambda x: tf.cos(M.angle(S.stft(x, 64, 32))), normal(256))
add("stft_round_trip", lambda x: S.inverse_stft(S.stft(x, 64, 16), 64, 16), normal(256))
add("dct", lambda x: S.dct(x, norm="ortho"), normal(2, 16))
add("mfcc", unary(S.mfccs_from_log_mel_spectrograms), normal(5, 40))
add("fftshift", unary(S.fftshift), normal())

# Images
for method in "nearest bilinear bicubic area lanczos3 lanczos5 gaussian mitchellcubic".split():
    add("resize_" + method, lambda x, m=method: IM.resize(x, [14, 7], m), image, grad=method != "area")
add("resize_antialias", lambda x: IM.resize(x, [4, 5], antialias=True), image, grad=True)
add("upsample_nearest", lambda x: IM.resize(x, [18, 24], "nearest"), image, grad=True)
add("crop_and_resize", lambda x, b: IM.crop_and_resize(x, b, [0, 1, 1], [4, 4]), image, boxes(3), grad=True)
add("extract_patches", lambda x: IM.extract_patches(x, [1, 3, 3, 1], [1, 2, 2, 1], [1] * 4, "SAME"), image, grad=True)
add("volume_patches", lambda x: tf.extract_volume_patches(x, [1, 2, 2, 2, 1], [1, 2, 2, 2, 1], "VALID"), volume)
add("extract_glimpse", lambda x, o: IM.extract_glimpse(x, [3, 3], o, noise="zero"), image, uniform(-0.4, 0.4, 2, 2))
for fill in "CONSTANT NEAREST REFLECT WRAP".split():
    add(
        "projective_" + fill.lower(),
        lambda x, t, fill=fill: tf.raw_ops.ImageProjectiveTransformV3(
            images=x,
            transforms=t * [1, 1, 9, 1, 1, 9, 0.01, 0.01] + [1, 0, 0, 0, 1, 0, 0, 0],
            output_shape=[9, 12],
            fill_value=0.5,
            interpolation="BILINEAR",
            fill_mode=fill,
        ),
        image,
        uniform(-0.3, 0.3, 2, 8),
        grad=fill == "CONSTANT",
    )
add("rgb_to_hsv", unary(IM.rgb_to_hsv), image)
add("hsv_to_rgb", unary(IM.hsv_to_rgb), image)
add("adjust_hue", lambda x: IM.adjust_hue(x, 0.2), image)
add("adjust_saturation", lambda x: IM.adjust_saturation(x, 1.4), image)
add("adjust_contrast", lambda x: IM.adjust_contrast(x, 1.4), image)
add("ssim", lambda a, b: IM.ssim(a, b, 1.0, filter_size=3), image, image)
add("nms", lambda b, s: IM.non_max_suppression(b, s, 3, 0.3), boxes(20), uniform(0, 1, 20))
add(
    "combined_nms",
    lambda b, s: tuple(IM.combined_non_max_suppression(b, s, 3, 6, 0.3, 0.2)),
    boxes(2, 20, 1),
    uniform(0, 1, 2, 20, 3),
)

# Layers' kernels
add("max_pool3d", lambda x: N.max_pool3d(x, 2, 2, "VALID"), volume)
add("avg_pool3d", lambda x: N.avg_pool3d(x, 3, 2, "SAME"), volume)
add("max_pool_with_argmax", lambda x: tuple(N.max_pool_with_argmax(x, 2, 2, "SAME")), image)
add("fractional_max_pool", lambda x: N.fractional_max_pool(x, [1, 1.5, 1.5, 1], seed=1)[0], image)
add("dilation2d", lambda x, k: N.dilation2d(x, k, [1] * 4, "SAME", "NHWC", [1] * 4), image, normal(3, 3, 3), grad=True)
add("erosion2d", lambda x, k: N.erosion2d(x, k, [1] * 4, "SAME", "NHWC", [1] * 4), image, normal(3, 3, 3))
add(
    "conv2d_half",
    lambda x, k: tf.cast(N.conv2d(tf.cast(x, "float16"), tf.cast(k, "float16"), 1, "SAME"), "float32"),
    image,
    normal(3, 3, 3, 4),
)
add(
    "matmul_double",
    lambda a, b: tf.cast(tf.cast(a, "float64") @ tf.cast(b, "float64"), "float32"),
    normal(),
    normal(6, 3),
)
add("batch_norm_training", lambda x: tf.compat.v1.nn.fused_batch_norm(x, tf.ones(3), tf.zeros(3))[0], image)
add("softmax_cross_entropy", lambda y, x: N.softmax_cross_entropy_with_logits(N.softmax(y), x), normal(), normal())
add(
    "sparse_softmax_cross_entropy",
    lambda y, x: N.sparse_softmax_cross_entropy_with_logits(y, x),
    ints(0, 6, 4),
    normal(),
)
add(
    "ctc_loss",
    lambda x, y: tf.compat.v1.nn.ctc_loss(tf.sparse.from_dense(y), x, [8, 8]),
    normal(8, 2, 6),
    ints(1, 5, 2, 3),
    grad=True,
)
add("ctc_greedy_decode", lambda x: tf.reduce_sum(N.ctc_greedy_decoder(x, [8, 8])[0][0].values), normal(8, 2, 6))
add(
    "edit_distance",
    lambda a, b: tf.edit_distance(tf.sparse.from_dense(a), tf.sparse.from_dense(b)),
    ints(1, 4, 2, 5),
    ints(1, 4, 2, 6),
)
