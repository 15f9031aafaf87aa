"""Bin counts, histograms and distinct values, as sums by segment."""

from typing import Any

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Capabilities, Node, Sample, note
from tfrewrite_rules._pixels import quotient
from tfrewrite_rules._samples import integers, normal
from tfrewrite_rules._shapes import dims
from tfrewrite_rules.ops._loops import insertion_points
from tfrewrite_rules.ops.reductions._segments import as_rows, sizes_of

_LABELS = integers(0, 6, 2, 7)


def _bins(size: tf.Tensor) -> Any:
    known = tf.get_static_value(size)
    return tf.cast(size, tf.int32) if known is None else int(known)


def _counted(values: tf.Tensor, weights: tf.Tensor, bins: Any, rows: Any, row_ids: Any, binary: bool) -> tf.Tensor:
    """The bins of all rows in one vector. Values past the last bin are left out."""
    inside = (values >= 0) & (values < tf.cast(bins, values.dtype))
    ids = tf.reshape(tf.where(inside, row_ids * bins + tf.cast(values, tf.int32), -1), [-1])
    if not binary and weights.shape.num_elements() != 0:
        return tf.math.unsorted_segment_sum(tf.reshape(weights, [-1]), ids, rows * bins)
    counts = sizes_of(ids, rows * bins)
    return tf.cast(tf.minimum(counts, 1) if binary else counts, weights.dtype)


@tfrewrite.rule(
    ("Bincount", "DenseBincount"),
    samples=[
        Sample(lambda x: tf.math.bincount(x, axis=-1), _LABELS, shapes=[[None, None]], targets="tflite"),
        Sample(lambda x: tf.math.bincount(x, minlength=5, maxlength=5), _LABELS, targets="xla"),
    ],
)
def bincount_via_segments(
    values: tf.Tensor, size: tf.Tensor, weights: tf.Tensor, *, binary_output: bool = False, node: Node
) -> tf.Tensor:
    """Sums ones or weights by bin. Equal `minlength` and `maxlength` give a size that is fixed."""
    bins = _bins(size)
    if node.type == "Bincount" or len(dims(values)) < 2:
        return _counted(values, weights, bins, 1, 0, binary_output)
    rows = dims(values)[0]
    return tf.reshape(_counted(values, weights, bins, rows, tf.range(rows)[:, None], binary_output), [rows, bins])


def _sparse_counts(values: tf.Tensor) -> tf.Tensor:
    return tf.math.bincount(tf.SparseTensor([[0, 1], [0, 2], [2, 0]], values, [3, 3]), None, 6, 6, axis=-1)


@tfrewrite.rule("SparseBincount", samples=[Sample(_sparse_counts, _LABELS[0, :3], targets="xla")])
def sparse_bincount_via_segments(
    indices: tf.Tensor,
    values: tf.Tensor,
    shape: tf.Tensor,
    size: tf.Tensor,
    weights: tf.Tensor,
    *,
    binary_output: bool,
) -> tf.Tensor:
    """Sums ones or weights by row and bin."""
    bins, rows = _bins(size), tf.cast(shape[0], tf.int32)
    if shape.shape[0] is None:
        raise tfrewrite.Decline("the rank of its input is unknown; declare it with tf.ensure_shape")
    if shape.shape[0] == 1:
        return _counted(values, weights, bins, 1, 0, binary_output)
    row_ids = tf.cast(indices[:, 0], tf.int32)
    return tf.reshape(_counted(values, weights, bins, rows, row_ids, binary_output), [rows, bins])


def _ragged_counts(values: tf.Tensor) -> tf.Tensor:
    return tf.math.bincount(tf.RaggedTensor.from_row_splits(values, [0, 3, 3, 7], validate=False), None, 6, 6, axis=-1)


@tfrewrite.rule("RaggedBincount", samples=[Sample(_ragged_counts, _LABELS[0], targets="xla")])
def ragged_bincount_via_segments(
    splits: tf.Tensor, values: tf.Tensor, size: tf.Tensor, weights: tf.Tensor, *, binary_output: bool
) -> tf.Tensor:
    """Finds each value's row from the splits, and sums ones or weights by row and bin."""
    bins, rows, values = _bins(size), dims(splits)[0] - 1, tf.reshape(values, [-1])
    row_ids = tf.cumsum(sizes_of(tf.cast(splits[1:], tf.int32), dims(values)[0] + 1))[:-1]
    return tf.reshape(_counted(values, weights, bins, rows, row_ids, binary_output), [rows, bins])


def _edges(limits: np.ndarray, bins: int) -> np.ndarray:
    """The smallest value in each bin but the first. Rounding decides that, so the kernel itself is asked."""
    low, high = (np.full(bins - 1, limit) for limit in limits)
    while True:
        middle = low // 2 + high // 2 + (low & high & 1) if limits.dtype.kind == "i" else low / 2 + high / 2
        if ((middle == low) | (middle == high)).all():
            return high
        with tf.init_scope():
            counts = np.asarray(tf.histogram_fixed_width(middle, limits, bins))
        reached = np.repeat(np.arange(bins), counts) > np.arange(bins - 1)
        low, high = np.where(reached, low, middle), np.where(reached, middle, high)


def _bin_of_each(values: tf.Tensor, limits: np.ndarray, bins: int) -> tf.Tensor:
    edges = _edges(limits, bins)
    with np.errstate(all="ignore"):
        low, scale = np.float32(limits[0]), np.float32(bins / (float(limits[1]) - float(limits[0])))
        # Where float32 places each edge well, it finds the edge next to a value. Only the side is left to decide.
        well_placed = np.abs((edges.astype("float32") - low) * scale - np.arange(1, bins)) < 0.25
        resolved = np.spacing(np.abs(limits.astype("float32")).max()) * scale < 0.1
    if bins < 2 or not (well_placed.all() and resolved):
        return insertion_points(tf.constant(edges[None]), values[None], after_equals=True)[0]
    places = tf.clip_by_value((tf.cast(values, tf.float32) - low) * scale - 0.5, 0, bins - 2)
    nearest = tf.clip_by_value(tf.cast(places, tf.int32), 0, bins - 2)  # The cast of NaN is arbitrary.
    return nearest + tf.cast(values >= tf.gather(edges, nearest), tf.int32)


@tfrewrite.rule(
    "HistogramFixedWidth",
    samples=[Sample(lambda x: tf.histogram_fixed_width(x, [-1.0, 1.0], 5), normal(9), shapes=[[None]], targets="xla")],
)
def histogram_via_segments(
    values: tf.Tensor, value_range: tf.Tensor, nbins: tf.Tensor, *, dtype: tf.DType, target: Capabilities
) -> tf.Tensor:
    """Finds bins by a comparison with the nearest edge, or by division if the range is computed, and counts them."""
    values, limits, bins = tf.reshape(values, [-1]), tf.get_static_value(value_range), tf.get_static_value(nbins)
    if limits is not None and bins is not None:
        return tf.cast(sizes_of(_bin_of_each(values, limits, int(bins)), nbins), dtype)
    real = tf.float64 if target.float64 else tf.float32
    if real == tf.float32:
        note("bins are computed in float32, so a value within rounding of an edge may be counted on its other side")
    low, high = tf.unstack(value_range, 2)
    count, offsets = tf.cast(nbins, real), tf.cast(tf.maximum(values, low) - low, real)
    width = tf.cast(high - low, real)
    places = quotient(offsets, quotient(width, count)) if real == tf.float64 else quotient(offsets * count, width)
    return tf.cast(sizes_of(tf.cast(tf.minimum(places, count - 1), tf.int32), nbins), dtype)


@tfrewrite.rule(
    ("UniqueWithCounts", "UniqueWithCountsV2"),
    samples=[Sample(lambda x: tuple(tf.unique_with_counts(x)), _LABELS[0], targets=("xla", "tflite"))],
)
def unique_counts_via_segments(x: tf.Tensor, axis: Any = None, *, out_idx: tf.DType) -> list[tf.Tensor]:
    """Counts the indices that `tf.unique` gives."""
    along = _axis(axis, x)
    distinct, ids = tf.unique(x) if along is None else tf.raw_ops.UniqueV2(x=x, axis=[along])
    counts = tf.slice(sizes_of(ids, tf.size(ids)), [0], [tf.shape(distinct)[along or 0]])
    return [distinct, tf.cast(ids, out_idx), tf.cast(counts, out_idx)]


def _axis(axis: Any, x: tf.Tensor) -> int | None:
    """None for a vector."""
    if axis is None or x.shape.rank == 1 or axis.shape.num_elements() == 0:
        return None
    known = tf.get_static_value(axis)
    if known is None:
        raise tfrewrite.Decline("its `axis` is computed at run time; make it a constant")
    return int(known[0]) % len(dims(x))


@tfrewrite.rule(
    "UniqueV2", samples=[Sample(lambda x: tuple(tf.raw_ops.UniqueV2(x=x, axis=[1])), _LABELS % 2, targets="tflite")]
)
def unique_slices_via_columns(x: tf.Tensor, axis: tf.Tensor, *, out_idx: tf.DType) -> list[tf.Tensor]:
    """Numbers the distinct slices by refining their classes with one column after another."""
    along = _axis(axis, x)
    if along is None:
        return list(tf.unique(x, out_idx))
    rows = as_rows(tf.transpose(x, [along, *(i for i in range(x.shape.rank) if i != along)]), 1)
    count, columns = dims(rows)

    def refined(i: tf.Tensor, ids: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        pairs = ids * tf.cast(count, tf.int64) + tf.unique(tf.gather(rows, i, axis=1), tf.int64).idx
        return i + 1, tf.reshape(tf.unique(pairs, tf.int64).idx, [count])

    ids = tf.cast(tf.while_loop(lambda i, _: i < columns, refined, (0, tf.zeros([count], tf.int64)))[1], tf.int32)
    firsts = tf.math.unsorted_segment_min(tf.range(count), ids, tf.maximum(tf.reduce_max(ids) + 1, 0))
    return [tf.gather(x, firsts, axis=along), tf.cast(ids, out_idx)]
