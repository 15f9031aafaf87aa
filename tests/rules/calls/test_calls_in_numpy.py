"""The translations that are written in NumPy, against their libraries. `numpy_calls` says what the letters are."""

import re

import pytest
from call_lines import compare

from tfrewrite.engine.registry import installed

_LINES = {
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
IMPORTS = """
from scipy import fft, fftpack, integrate, interpolate, linalg, ndimage, signal, spatial, special, stats
from sklearn import metrics, preprocessing
from sklearn.utils import class_weight
"""
CALLS = {group: [line.strip() for line in text.strip().splitlines()] for group, text in _LINES.items()}


@pytest.mark.parametrize("group", CALLS)
def test_values_under_xla(group):
    compare(CALLS[group], open_rows=group != "signal", imports=IMPORTS)


def test_each_is_called_here():
    called = set(re.findall(r"\.(\w+)\(", " ".join(_LINES.values())))
    assert {call.rpartition(".")[2] for d in installed() if getattr(d, "numpy", False) for call in d.calls} <= called
