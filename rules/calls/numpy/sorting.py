"""NumPy's sorting, order statistics, sets and counting."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite import Decline
from tfrewrite.extend import note
from tfrewrite.extend.arrays import Masked, asarray, capacity, elementwise, raises
from tfrewrite_rules._shapes import dims
from tfrewrite_rules.calls import _padded
from tfrewrite_rules.calls.numpy._common import (
    Function,
    along,
    axis_of,
    clamped,
    count,
    define,
    flat,
    floating,
    is_nan,
    is_python,
    kept,
    known,
    leading,
    moved,
    number,
    numpy,
    only,
    pick,
    plain,
    promoted,
    rank_of,
    rowwise,
    search,
    size,
    sort_order,
    values_of,
    widened,
    without_nan,
)
from tfrewrite_rules.calls.numpy.creation import numpy_linspace
from tfrewrite_rules.calls.numpy.reductions import REDUCTIONS
from tfrewrite_rules.calls.numpy.shaping import numpy_concatenate

#: How many bins `bincount` has room for when nothing says how many it needs.
MAX_BINS = 4096


def _ordered(a: Any, axis: Any, finish: Function) -> Any:
    a = flat(a) if axis is None else asarray(a)
    axis = axis_of(axis or 0, rank_of(a))
    if not isinstance(a, Masked) or axis:
        return rowwise(lambda x: moved(finish(y := moved(x, axis, -1), sort_order(y)), -1, axis), a)
    a = a.compacted()
    x = moved(a.values, 0, -1)
    return Masked.prefix(moved(finish(x, sort_order(x, a.mask)), -1, 0), a.count())


@numpy("sort", masked=True)
def numpy_sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    return _ordered(a, axis, pick)


@numpy("argsort", masked=True)
def numpy_argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    if kind not in ("stable", "mergesort") and not stable:
        note("np.argsort keeps equal values in their order, which NumPy's default sort leaves open")
    return _ordered(a, axis, lambda x, order: tf.cast(order, tf.int64))


@numpy("partition", masked=True)
def numpy_partition(a: Any, kth: Any, axis: Any = -1) -> Any:
    note("np.partition sorts fully, which is one of the orders that NumPy leaves open")
    return numpy_sort(a, axis)


@numpy("argpartition", masked=True)
def numpy_argpartition(a: Any, kth: Any, axis: Any = -1) -> Any:
    note("np.argpartition sorts fully, which is one of the orders that NumPy leaves open")
    return numpy_argsort(a, axis, "stable")


@numpy("lexsort", masked=True)
def numpy_lexsort(keys: Any) -> Any:
    keys = [asarray(key) for key in (tf.unstack(keys) if isinstance(keys, tf.Tensor) else keys)]
    keys = [key.compacted() if isinstance(key, Masked) else key for key in keys]
    order = sort_order(values_of(keys[0]), getattr(keys[0], "mask", None))
    for key in keys[1:]:
        order = pick(order, sort_order(pick(values_of(key), order), getattr(key, "mask", None)))
    return rowwise(lambda _: tf.cast(order, tf.int64), keys[0])


_ROUNDINGS: dict[str, Function] = {
    "linear": tf.identity,
    "lower": tf.floor,
    "higher": tf.math.ceil,
    "nearest": tf.round,
    "midpoint": lambda place: (tf.floor(place) + tf.math.ceil(place)) / 2,
}


def _quantile(
    a: Any, q: Any, axis: Any, method: str, keepdims: bool, scale: int, skip_nan: bool, needs_values: bool = False
) -> Any:
    only(method, "method", *_ROUNDINGS)
    a, levels = asarray(a), plain(asarray(q, tf.float64)) / scale
    if method in ("linear", "midpoint"):
        a = floating(a) if is_python(q) else promoted(floating(a), asarray(q))[0]

    def core(x: tf.Tensor, keep: Any) -> tf.Tensor:
        numbers = without_nan(x, keep)
        length = count(x, numbers)[..., None]
        if needs_values and (keep is not None or not x.shape[-1]):
            raises(tf.reduce_any(length == 0), IndexError, "index -1 is out of bounds for axis 0 with size 0")
        place = _ROUNDINGS[method](tf.cast(length - 1, tf.float64) * flat(levels))
        ranked, below = pick(x, sort_order(x, numbers)), tf.cast(tf.floor(place), tf.int32)
        result, high = (pick(ranked, clamped(i, length)) for i in (below, below + 1))
        if x.dtype.is_floating:
            part = tf.cast(place - tf.floor(place), x.dtype)
            between = tf.where(part < 0.5, result + (high - result) * part, high - (high - result) * (1 - part))
            missing = length == 0 if skip_nan else (length == 0) | (length < count(x, keep)[..., None])
            result = tf.where(missing, number(np.nan, x), tf.where(part == 0, result, between))
        return tf.reshape(moved(result, -1, 0), dims(levels) + dims(x)[:-1])

    return along(a, axis, keepdims, core, extra=rank_of(levels))


def _quantiles(scale: int, skip_nan: bool) -> Function:
    return lambda a, q, axis=None, *, method="linear", keepdims=False: _quantile(
        a, q, axis, method, keepdims, scale, skip_nan, needs_values=not skip_nan
    )


def _median(skip_nan: bool) -> Function:
    return lambda a, axis=None, *, keepdims=False: _quantile(a, 0.5, axis, "linear", keepdims, 1, skip_nan)


for _prefix, _skip in (("", False), ("nan", True)):
    define(globals(), f"numpy.{_prefix}quantile", _quantiles(1, _skip), masked=True, padded=_padded.flattened(1))
    define(globals(), f"numpy.{_prefix}percentile", _quantiles(100, _skip), masked=True, padded=_padded.flattened(1))
    define(globals(), f"numpy.{_prefix}median", _median(_skip), masked=True, padded=_padded.flattened())
define(globals(), "statistics.median", lambda data: _median(False)(data), masked=True)


@numpy("searchsorted", masked=True)
def numpy_searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    only(side, "side", "left", "right")
    a, v = promoted(asarray(a), asarray(v))
    table, length = leading(a)
    return rowwise(lambda x: tf.cast(search(table, x, side == "right", length), tf.int64), v)


@numpy("digitize", masked=True)
def numpy_digitize(x: Any, bins: Any, right: bool = False) -> Any:
    bins, side = plain(bins), "left" if right else "right"
    falling = bins[0] > bins[-1]
    found = numpy_searchsorted(tf.where(falling, bins[::-1], bins), x, side)
    return rowwise(lambda place: tf.where(falling, tf.cast(dims(bins)[0], tf.int64) - place, place), found)


@numpy("unique", masked=True, padded=_padded.flattened())
def numpy_unique(ar: Any, return_index: bool = False, return_inverse: bool = False, return_counts: bool = False) -> Any:
    a = flat(ar)
    a = a.compacted() if isinstance(a, Masked) else a
    x, keep = values_of(a), getattr(a, "mask", None)
    order, places = sort_order(x, keep), tf.range(dims(x)[0])
    ranked = tf.gather(x, order)
    wide = tf.cast(ranked, widened(x.dtype))
    before = tf.gather(wide, tf.maximum(places - 1, 0))
    first = kept((places == 0) | ((wide != before) & ~(is_nan(wide) & is_nan(before))), keep, False)
    group = tf.maximum(tf.cumsum(tf.cast(first, tf.int32)) - 1, 0)
    results: list[Any] = [Masked(ranked, first)]
    if return_index:
        results.append(Masked(tf.cast(order, tf.int64), first))
    if return_inverse:
        inverse = tf.cast(tf.scatter_nd(order[:, None], group, dims(x)), tf.int64)
        results.append(Masked(inverse, keep) if keep is not None else tf.reshape(inverse, dims(asarray(ar))))
    if return_counts:
        counts = tf.math.unsorted_segment_sum(kept(tf.ones_like(group), keep, 0), group, dims(x)[0])
        results.append(Masked(tf.cast(tf.gather(counts, group), tf.int64), first))
    return results[0] if len(results) == 1 else tuple(results)


@numpy("isin", "in1d", masked=True)
def numpy_isin(element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False) -> Any:
    a, others = promoted(
        asarray(element), flat(list(test_elements) if isinstance(test_elements, set) else test_elements)
    )
    if a.dtype != tf.string:
        a, others = (asarray(part, widened(a.dtype)) for part in (a, others))

    def inside(x: tf.Tensor) -> tf.Tensor:
        table, keep = values_of(others), getattr(others, "mask", None)
        if x.dtype == tf.string or (table.shape[0] is not None and table.shape[0] <= 64):
            found = tf.reduce_any(kept(x[..., None] == table, keep, False), -1)
        else:
            table, length = tf.gather(table, sort_order(table, keep)), count(table, keep)
            place = search(table, x, False, length)
            found = (place < length) & (tf.gather(table, clamped(place, length)) == x)
        return ~found if invert else found

    return rowwise(inside, a)


def _among(ar1: Any, ar2: Any, invert: bool) -> Masked:
    distinct = numpy_unique(ar1)
    return Masked(distinct.values, distinct.mask & numpy_isin(distinct.values, ar2, invert=invert))


@numpy("intersect1d", masked=True)
def numpy_intersect1d(ar1: Any, ar2: Any) -> Masked:
    first, second = promoted(asarray(ar1), asarray(ar2))
    return _among(first, second, False)


define(globals(), "numpy.setdiff1d", lambda ar1, ar2: _among(ar1, ar2, True), masked=True)
define(globals(), "numpy.union1d", lambda ar1, ar2: numpy_unique(numpy_concatenate([ar1, ar2], None)), masked=True)


def _tally(bins: Any, weights: Any, length: Any) -> tf.Tensor:
    """The weight in each bin. Bins outside [0, length) are dropped."""
    bins, amounts = elementwise(lambda b, w: (b, w + tf.zeros_like(b, w.dtype)), bins, asarray(weights))
    bins = bins.filled(-1) if isinstance(bins, Masked) else bins
    bins = tf.where((bins < 0) | (bins >= length), length, bins)
    return tf.math.unsorted_segment_sum(values_of(amounts), bins, length + 1)[:length]


@numpy("bincount", masked=True)
def numpy_bincount(x: Any, weights: Any = None, minlength: Any = 0) -> Any:
    x, least = asarray(x, tf.int32), size(minlength)
    values = x.filled(0) if isinstance(x, Masked) else x
    raises(tf.reduce_any(values < 0), ValueError, "the values must not be negative")
    needed = tf.reduce_max(values) + 1
    fixed = not isinstance(least, int) or least > 0
    room = least if fixed else capacity(needed)
    room = MAX_BINS if room is None else room
    limit = "`minlength`" if fixed else f"{room:,}" if isinstance(room, int) else "the array's length"
    raises(needed > room, Decline, f"np.bincount meets a value of {limit} or more")
    counts = (
        tf.cast(_tally(x, np.int32(1), room), tf.int64)
        if weights is None
        else _tally(x, asarray(weights, tf.float64), room)
    )
    return (
        counts
        if fixed
        else Masked.prefix(counts, tf.where(x.count() > 0, needed, 0) if isinstance(x, Masked) else needed)
    )


@numpy("histogram_bin_edges", masked=True)
def numpy_histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None) -> tf.Tensor:
    if isinstance(bins, str):
        raise Decline("the number of bins must not depend on the data")
    if rank_of(asarray(bins)):
        return plain(bins)
    a = floating(a)
    low, high = (REDUCTIONS["min"](a), REDUCTIONS["max"](a)) if range is None else (range[0], range[1])
    low, high = map(floating, promoted(low, high))
    margin = tf.where(low == high, number(0.5, low), 0)
    return asarray(numpy_linspace(low - margin, high + margin, known(bins, "bins") + 1), a.dtype)


def _bins(a: Any, edges: tf.Tensor) -> Any:
    """Each value's bin, or -1. The last bin includes its upper edge."""
    a, edges = promoted(flat(a), edges)
    last = dims(edges)[0] - 2
    return rowwise(lambda x: tf.where(x <= edges[-1], tf.minimum(search(edges, x, True) - 1, last), -1), a)


def _weighed(bins: Any, weights: Any, length: Any) -> tf.Tensor:
    return (
        tf.cast(_tally(bins, np.int32(1), length), tf.int64) if weights is None else _tally(bins, flat(weights), length)
    )


@numpy("histogram", masked=True)
def numpy_histogram(a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    edges = numpy_histogram_bin_edges(a, bins, range)
    counts = _weighed(_bins(a, edges), weights, dims(edges)[0] - 1)
    if density:
        counts = tf.cast(counts, tf.float64)
        counts = counts / tf.cast(edges[1:] - edges[:-1], tf.float64) / tf.reduce_sum(counts)
    return counts, edges


@numpy("histogram2d", masked=True)
def numpy_histogram2d(x: Any, y: Any, bins: Any = 10, range: Any = None, *, weights: Any = None) -> Any:
    each = bins if isinstance(bins, list | tuple) and len(bins) == 2 else (bins, bins)
    spans = [None, None] if range is None else [range[0], range[1]]
    wide = lambda a, span: a if span is None else asarray(a, tf.float64)
    edges = [numpy_histogram_bin_edges(wide(a, span), n, span) for a, n, span in zip((x, y), each, spans)]
    rows, columns = (dims(edge)[0] - 1 for edge in edges)
    cell = elementwise(lambda i, j: tf.where((i < 0) | (j < 0), -1, i * columns + j), *map(_bins, (x, y), edges))
    return tf.reshape(tf.cast(_weighed(cell, weights, rows * columns), tf.float64), [rows, columns]), *edges
