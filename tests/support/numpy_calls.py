"""Calls of NumPy, one a line.

a, b: float32 [6, 5] with ties. n: like a, with NaN and an infinity. u, v: float32 [12]. p: positive [6, 5]. i, j: int64
[12] from 0 to 4. s: float64 [4, 4], positive definite.
"""

_UNARY = (
    "negative positive absolute abs fabs sign square sqrt cbrt reciprocal conjugate conj exp exp2 expm1 log log2 log10 "
    "log1p sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh deg2rad radians rad2deg degrees "
    "floor ceil trunc rint signbit isnan isinf isfinite logical_not nan_to_num fix real imag isposinf isneginf modf "
    "round around"
)
_BINARY = (
    "add subtract multiply divide true_divide floor_divide remainder mod fmod power float_power logaddexp logaddexp2 "
    "arctan2 hypot maximum minimum fmax fmin copysign heaviside equal not_equal less less_equal greater greater_equal "
    "logical_and logical_or logical_xor isclose allclose array_equal divmod"
)
_REDUCING = "all any sum prod mean var std max min amax amin argmax argmin cumsum cumprod count_nonzero ptp median"
_SKIPPING = "sum prod mean var std max min argmax argmin cumsum cumprod median"

CALLS = {
    "unary": [f"np.{name}(n)" for name in _UNARY.split()],
    "binary": [f"np.{name}(n, b)" for name in _BINARY.split()],
    "reductions": [f"np.{name}(n, axis=0), np.{name}(a), np.{name}(i)" for name in _REDUCING.split()],
    "skipping": [f"np.nan{name}(n, axis=1), np.nan{name}(n[:, :3])" for name in _SKIPPING.split()],
    "masked": [f"np.{name}(a[a > 0]), a" for name in "sum prod mean var std max min argmax ptp median any all".split()],
}
_LINES = {
    "integers": """
        np.bitwise_and(i, j), np.bitwise_or(i, j), np.bitwise_xor(i, j), np.invert(i), i << j, np.right_shift(-i, j)
        (i - 2) // (j + 1), (i - 2) % (j + 1), i ** j, i / (j + 1), np.left_shift(i, 2), np.fmod(i - 2, 3)
        np.sqrt(i), np.mean(i > j), np.sum(i > j), np.abs(i - j), np.sign(i - j), np.round(i * 15, -1)
        np.sinc(a), np.angle(a + 1j * b), np.i0(a)
        np.where(a > 0, a, 0), np.where(i > 1, u, j), np.clip(a, -0.5, b.max()), np.clip(i, 1, None)
        np.select([a > 1, a > 0], [a, b], -1.0)
        np.average(a, axis=0, weights=p), np.var(a, ddof=1), np.sum(a, axis=(0, 1), keepdims=True)
        np.add.reduce(a), np.maximum.accumulate(u), np.subtract.outer(u, v), np.multiply.accumulate(p)
    """,
    "creation": """
        np.array([u, v]), np.asarray(a, np.int32), np.asanyarray(a), np.ascontiguousarray(a.T), np.copy(a)
        np.astype(a, bool), np.full((2, 3), u[0]), np.full_like(a, 2), np.zeros(len(a)), np.ones((len(a), 2), int)
        np.zeros_like(i), np.ones_like(a), np.empty(len(a)).shape[0], np.empty_like(a).size
        np.arange(len(a)), np.linspace(u[0], u[1], 7), np.logspace(u[0], 1, 4), np.geomspace(p[0, 0], 9, 4)
        np.eye(len(a))[0], np.identity(len(a)), np.tri(len(a)), np.indices((len(a), 2)), np.vander(u, 3)
        np.meshgrid(u, v[:3]), np.hanning(len(u)), np.hamming(len(u)), np.blackman(len(u))
    """,
    "indexing": """
        np.nonzero(a > 0)[1].sum(), np.flatnonzero(a > 0)[0], np.argwhere(a > 0).sum(0)
        np.extract(a > 0, b).sum(), np.compress(i > 1, u).sum(), np.take(a, i, axis=1), np.take(u, i - 2)
        np.take_along_axis(a, np.argsort(b, 1, kind="stable"), 1), np.choose(i % 2, [u, v])
        np.unravel_index(np.argmax(a), a.shape), np.ravel_multi_index((i, j), (5, 5))
        np.delete(a, 1, axis=1), np.triu(a, 1), np.tril(a), np.diagonal(a, 1), np.diag(u), np.diag(s), np.trace(a)
        s[np.triu_indices(4, 1)], s[np.tril_indices(4)], s[np.triu_indices_from(s)], s[np.tril_indices_from(s, -1)]
        np.roll(a, 2), np.roll(a, i[0], axis=0), a[i, j], a[::-1, 1::2], a[..., None][:, j], a[i[0] : i[0] + 2]
        changed(np.put, u, [0, 3], v[:2]), changed(np.putmask, a, a > 0, b), changed(np.copyto, a, b)
        changed(np.fill_diagonal, s, 0), changed(np.add.at, u, i, v), changed(np.place, a, a > 0, v[:2])
        changed(np.put_along_axis, a, np.argmax(b, 1)[:, None], 9, 1)
    """,
    "shaping": """
        np.reshape(a, (-1, 1, 5)), np.ravel(a), np.resize(u, (2, 7)), np.squeeze(a[:, :1], 1), np.expand_dims(a, 1)
        np.atleast_1d(u[0]), np.atleast_2d(u), np.atleast_3d(a), np.transpose(a), np.swapaxes(a, 0, 1)
        np.moveaxis(a[None], 0, 2), np.rollaxis(a[None], 2), np.flip(a), np.flipud(a), np.fliplr(a), np.rot90(a)
        np.broadcast_to(a[0], (3, 5)), np.broadcast_arrays(a, b[0]), np.stack([a, b], -1), np.concatenate([u, i])
        np.vstack([a, b[0]]), np.hstack([a, b]), np.dstack([a, b]), np.column_stack([u, v]), np.append(u, 1)
        np.insert(u, 0, 2), np.array_split(a, 2, 1), np.split(a, [1, 3], 1), np.vsplit(s, 2), np.hsplit(s, 2)
        np.dsplit(np.dstack([a, b]), 2), np.tile(a, (2, 1)), np.repeat(a, 2, axis=1)
        np.pad(a, 1), np.pad(a, ((0, 2), (3, 1)), "reflect"), np.pad(u, 2, "edge"), np.pad(u, 3, mode="wrap")
        np.lib.stride_tricks.sliding_window_view(u, 3)
    """,
    "sorting": """
        np.sort(n, axis=0), np.argsort(n, axis=0, kind="stable"), np.lexsort((i, j))
        np.partition(u, 3)[3], u[np.argpartition(u, 3)[3]]
        np.quantile(a, [0.1, 0.75], axis=0), np.percentile(u, 30), np.percentile(u, 30, method="nearest")
        np.nanquantile(n[:, :3], 0.4), np.nanpercentile(n[:, :3], [20, 90], axis=1), np.percentile(a[a > 0], 95)
        np.searchsorted(np.sort(u), v), np.searchsorted(np.sort(i), j, side="right"), np.digitize(u, [-1, 0, 1])
        len(np.unique(i)), np.unique(i, return_counts=True)[1].max(), np.unique(i, return_inverse=True)[1]
        np.isin(i, j[:3]), len(np.intersect1d(i, j[:3])), np.setdiff1d(i, j[:2]).sum(), np.union1d(i[:2], j[:2]).sum()
        np.bincount(i, minlength=5)[:5], np.bincount(i, u, minlength=5)[:5]
        np.histogram(a, 4), np.histogram(u, [-1, 0, 0.5, 2], weights=v), np.histogram_bin_edges(u, 3)
        np.histogram(u, 4, (-1, 1), density=True), np.histogram2d(u, v, 3)
    """,
    "numeric": """
        np.matmul(a, b.T), np.dot(u, v), np.dot(i, j), np.tensordot(a, b, (0, 0)), np.einsum("ij,kj->ik", a, b)
        np.einsum("ii", s), np.kron(s, s[:2]), np.inner(a, b), np.outer(u, v), np.vdot(a, b)
        np.cross(a[:, :3], b[:, :3]), np.diff(a, 2, axis=0), np.diff(u, prepend=0), np.ediff1d(a)
        np.trapezoid(u, v), np.trapezoid(a, dx=0.5), np.gradient(u), np.gradient(a), np.unwrap(4 * u)
        np.interp(u, np.sort(v), u), np.convolve(u, v[:3], "same"), np.correlate(u, v, "full")
        np.cov(a), np.cov(u, v), np.corrcoef(u, v), np.polyval(u[:3], v), np.polyfit(np.float64(u), v, 2)
    """,
    "linalg": """
        np.linalg.norm(a), np.linalg.norm(a, 1, axis=0), np.linalg.norm(u, np.inf), np.linalg.norm(s, 2)
        np.linalg.solve(s, s[0] + 1), np.linalg.cholesky(s), np.linalg.inv(s), np.linalg.det(s), np.linalg.slogdet(s)
        np.linalg.svd(s, compute_uv=False), np.linalg.eigh(s)[0], np.linalg.eigvalsh(s), np.abs(np.linalg.qr(s)[1])
        np.linalg.pinv(s[:3]), np.linalg.matrix_rank(s), np.linalg.lstsq(s[:, :2], s[0], rcond=None)[0]
        np.linalg.matrix_power(s, 3), np.linalg.cond(s), np.linalg.multi_dot([s, s, s[0]])
    """,
    "fft": """
        np.fft.fft(u), np.fft.ifft(u, 7), np.fft.rfft(a, axis=0), np.fft.irfft(u, norm="ortho")
        np.fft.fft2(a), np.fft.ifft2(a), np.fft.rfft2(a), np.fft.irfft2(a)
        np.fft.fftn(a), np.fft.ifftn(a), np.fft.rfftn(a), np.fft.irfftn(a)
        np.fft.fftshift(a), np.fft.ifftshift(a, 1), np.fft.fftfreq(len(u), p[0, 0]), np.fft.rfftfreq(len(u))
    """,
}
CALLS |= {group: [line.strip() for line in text.strip().splitlines()] for group, text in _LINES.items()}

#: Calls of NumPy, SciPy and scikit-learn whose translations are written in NumPy.
_COMPOSED = {
    "numpy": """
        np.trim_zeros(i - i[0]).sum(), len(np.trim_zeros(i * j, "f")), len(np.trim_zeros(i * j, "b"))
        np.piecewise(u, [u < 0, u > 1], [lambda x: -x, 7, np.square]), np.block([[a, b], [b, a]]), np.block([u, 1])
        s[np.diag_indices(4)], s[np.diag_indices_from(s)], a[np.ix_(i[:2], j[:3])], np.diagflat(s[0], 1)
        np.setxor1d(i[:3], j[:3]).sum(), np.histogram(u, len(set(i)))[0].max()
        np.histogram2d(i, j, (i.max() + 1, j.max() + 2))[0].max(0).sum()
    """,
    "stats": """
        stats.iqr(a, 0), stats.median_abs_deviation(u, scale="normal"), stats.trim_mean(a, 0.2), stats.sem(a, None)
        stats.gmean(p), stats.hmean(p, 1), stats.variation(p), stats.mode(i), stats.mode(a.round(), 1, keepdims=True)
        stats.ks_2samp(u, v[v > -1]).statistic, stats.mannwhitneyu(i, j[:5])[0]
        stats.multivariate_normal.pdf(a[:, :4], s[0], s), stats.multivariate_normal.logpdf(u[:4], s[0], s)
    """,
    "signal": """
        signal.convolve(u, v[:4], "same"), signal.convolve2d(a, s[:2, :3]), signal.convolve2d(a, s, "same")
        signal.correlate(a, s[:3, :2], "valid"), signal.fftconvolve(u, v), signal.hilbert(u), fft.dct(a, norm="ortho")
        signal.lfilter([1, 0.5], [2, -0.9, 0.1], a, 0), signal.filtfilt(*signal.butter(2, 0.3), u), fftpack.dct(u)
        fft.fft(u), fft.ifft(u, 5), fft.rfft(a, axis=0), fft.irfft(u), fft.fft2(a), fft.ifft2(a), fft.rfft2(a)
        fft.irfft2(a), fft.fftn(a), fft.ifftn(a, axes=[0])
    """,
    "numeric": """
        linalg.inv(s), linalg.det(s), linalg.solve(s, s[0] + 1), linalg.norm(a, axis=1), linalg.cholesky(s)
        linalg.expm(s / 9), linalg.sqrtm(s), integrate.trapezoid(a, axis=0), integrate.cumulative_trapezoid(u, v)
        interpolate.interp1d(u, v, bounds_error=False)(v), interpolate.interp1d(u, v, fill_value="extrapolate")(v)
        spatial.cKDTree(u.reshape(-1, 2)).query(b[:, :2]), spatial.KDTree(s).query(a[:, :4], 2)
        spatial.distance_matrix(a, b, 1), special.beta(p, 2.0), special.factorial(i - 1), special.comb(i + 1, j)
    """,
    "ndimage": """
        ndimage.sum(u, i, [1, 4, 7]), ndimage.sum_labels(u, i), ndimage.mean(u, i, range(3))
        ndimage.grey_dilation(a, (3, 3)), ndimage.grey_erosion(a, 2)
        ndimage.gaussian_gradient_magnitude(a, 1), ndimage.gaussian_laplace(a, 0.7)
    """,
    "sklearn": """
        metrics.mutual_info_score(i, j), metrics.normalized_mutual_info_score(i, j), metrics.v_measure_score(i * 0, j)
        metrics.adjusted_rand_score(i, j), metrics.adjusted_rand_score(i, i), metrics.silhouette_score(u[:, None], i)
        metrics.label_ranking_average_precision_score(b > 0.5, a), metrics.dcg_score(p, b.round())
        metrics.ndcg_score(p, b.round(), k=3), preprocessing.label_binarize(i, classes=[0, 1, 2, 3, 4])
        metrics.classification_report(i, j, output_dict=True, zero_division=0)["weighted avg"]["f1-score"]
        preprocessing.normalize(a), preprocessing.normalize(a, "l1", axis=0)
        class_weight.compute_sample_weight("balanced", i)
    """,
}
COMPOSED = {group: [line.strip() for line in text.strip().splitlines()] for group, text in _COMPOSED.items()}
