"""NumPy's functions that follow from its others."""

from typing import Any

import numpy as np

from tfrewrite import Decline
from tfrewrite.extend.arrays import raises
from tfrewrite_rules.calls._in_numpy import in_numpy, require

_MAX_BINS = 256


@in_numpy("numpy.trim_zeros")
def numpy_trim_zeros(filt: Any, trim: str = "fb") -> Any:
    filt = np.asarray(filt)
    require(filt.ndim == 1, "vectors")
    before = np.cumsum(filt != 0)
    started, unfinished = before > 0, (before < np.count_nonzero(filt)) | (filt != 0)
    return filt[(started | ("f" not in trim.lower())) & (unfinished | ("b" not in trim.lower()))]


@in_numpy("numpy.piecewise")
def numpy_piecewise(x: Any, condlist: Any, funclist: Any) -> Any:
    x = np.asarray(x)
    conditions, result = list(condlist), np.zeros_like(x)
    if len(funclist) > len(conditions):
        conditions.append(~np.any(condlist, axis=0))
    for i, part in enumerate(funclist):
        result[conditions[i]] = part(x[conditions[i]]) if callable(part) else part
    return result


@in_numpy("numpy.block")
def numpy_block(arrays: Any) -> Any:
    require(isinstance(arrays, list), "lists and lists of lists")
    if not isinstance(arrays[0], list):
        return np.concatenate([np.atleast_1d(part) for part in arrays], -1)
    require(not isinstance(arrays[0][0], list), "lists and lists of lists")
    return np.concatenate([np.concatenate([np.atleast_2d(part) for part in row], -1) for row in arrays], -2)


@in_numpy("numpy.diag_indices")
def numpy_diag_indices(n: Any, ndim: int = 2) -> Any:
    return (np.arange(n),) * ndim


@in_numpy("numpy.diag_indices_from")
def numpy_diag_indices_from(arr: Any) -> Any:
    return (np.arange(len(arr)),) * arr.ndim


@in_numpy("numpy.ix_")
def numpy_ix(rows: Any, columns: Any) -> Any:
    first, second = [np.flatnonzero(x) if np.asarray(x).dtype == bool else np.asarray(x) for x in (rows, columns)]
    return first[:, None], second[None]


@in_numpy("numpy.diagflat")
def numpy_diagflat(v: Any, k: int = 0) -> Any:
    return np.diag(np.ravel(v), k)


@in_numpy("numpy.setxor1d")
def numpy_setxor1d(ar1: Any, ar2: Any) -> Any:
    return np.setdiff1d(np.union1d(ar1, ar2), np.intersect1d(ar1, ar2))


def _equal_bins(a: Any, count: Any) -> tuple[Any, Any, Any]:
    """Each value's bin, the edges, and the count with a bound."""
    require(np.ndim(count) == 0, "a number of bins")
    raises(count > _MAX_BINS, Decline, f"a number of bins that depends on the data is over {_MAX_BINS}")
    a, count = np.ravel(a), min(count, _MAX_BINS)
    low, high = a.min() * 1.0, a.max() * 1.0
    edges = np.linspace(low - 0.5 * (low == high), high + 0.5 * (low == high), count + 1)
    edges = edges.astype((a * 1.0).dtype)
    return np.minimum(np.searchsorted(edges, a, "right") - 1, count - 1), edges, count


@in_numpy("numpy.histogram")
def numpy_histogram_of_varying_length(a: Any, bins: Any) -> Any:
    """For a number of bins that depends on the data."""
    places, edges, count = _equal_bins(a, bins)
    return np.bincount(places, minlength=_MAX_BINS)[:count], edges


@in_numpy("numpy.histogram2d")
def numpy_histogram2d_of_varying_size(x: Any, y: Any, bins: Any) -> Any:
    """For numbers of bins that depend on the data."""
    wanted = bins if isinstance(bins, (tuple, list)) else (bins, bins)
    rows, row_edges, height = _equal_bins(x, wanted[0])
    columns, column_edges, width = _equal_bins(y, wanted[1])
    cells = np.bincount(rows * _MAX_BINS + columns, minlength=_MAX_BINS**2).astype(float)
    return cells.reshape(_MAX_BINS, _MAX_BINS)[:height, :width], row_edges, column_edges
