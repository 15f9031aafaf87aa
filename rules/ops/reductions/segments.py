"""Reductions over sorted segments, plain and sparse, and their gradient ops."""

from typing import Any

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Capabilities, Node, Sample
from tfrewrite_rules._samples import integers, normal
from tfrewrite_rules._shapes import dims
from tfrewrite_rules.ops._loops import scanned
from tfrewrite_rules.ops.reductions._segments import as_rows, count_of, extremes, per_row, sizes_of

_DATA, _IDS, _PICKS = normal(5, 3), np.array([1, 1, 1, 3, 4], "int32"), np.array([4, 0, 4, 2, 1], "int32")
_WIDE = integers(-9, 9, 5, 3).astype("int64") << 40


def _scale(ids: tf.Tensor, count: Any, op: str, like: tf.Tensor) -> tf.Tensor:
    """What a mean, or a sum over the root of the size, divides each segment by."""
    sizes = tf.cast(tf.maximum(sizes_of(ids, count), 1), like.dtype)
    return per_row(tf.sqrt(sizes) if "SqrtN" in op else sizes, like)


def _summed(data: tf.Tensor, ids: tf.Tensor, count: Any, op: str) -> tf.Tensor:
    """Half precision is summed in float32."""
    wide = tf.cast(data, tf.float32) if data.dtype.is_floating and data.dtype.size < 4 else data
    sums = tf.math.unsorted_segment_sum(wide, ids, count)
    if "Sum" not in op:
        divide = tf.truncatediv if data.dtype.is_integer else tf.divide
        sums = divide(sums, _scale(ids, count, op, sums))
    return tf.cast(sums, data.dtype)


@tfrewrite.rule(
    ("SegmentSum", "SegmentMean", "SegmentProd", "SegmentMax", "SegmentMin"),
    samples=[
        Sample(lambda x, i: tf.math.segment_sum(x, i), _DATA, _IDS, shapes=[[None, 3], [None]], targets="tflite"),
        Sample(lambda x: tf.math.segment_max(x, _IDS), _DATA, targets="tpu"),
    ],
)
def segments_via_unsorted(data: tf.Tensor, ids: tf.Tensor, *, node: Node, target: Capabilities) -> tf.Tensor:
    """Uses the unsorted reduction, with the sorted one's values for empty segments."""
    kind = node.type.removeprefix("Segment").lower()
    count = count_of(ids, target, f"use tf.math.unsorted_segment_{kind} with a constant num_segments")
    if kind in ("max", "min"):
        return extremes(data, ids, count, kind == "max")
    return tf.math.unsorted_segment_prod(data, ids, count) if kind == "prod" else _summed(data, ids, count, node.type)


@tfrewrite.rule(
    [f"SparseSegment{kind}{count}" for kind in ("Sum", "Mean", "SqrtN") for count in ("", "WithNumSegments")],
    samples=[
        Sample(lambda x, p, i: tf.sparse.segment_mean(x, p, i, 6), _DATA, _PICKS, _IDS, targets="tpu"),
        Sample(lambda x, p, i: tf.sparse.segment_sqrt_n(x, p, i), _DATA, _PICKS, _IDS, targets="tflite"),
    ],
)
def sparse_segments_via_gather(
    data: tf.Tensor, indices: tf.Tensor, ids: tf.Tensor, count: Any = None, *, node: Node, target: Capabilities
) -> tf.Tensor:
    """Gathers the rows and sums them by segment."""
    count = count_of(ids, target, "pass a constant num_segments") if count is None else tf.cast(count, tf.int32)
    return _summed(tf.gather(data, indices), ids, count, node.type)


def _mean_gradient(dy: tf.Tensor, picks: tf.Tensor, ids: tf.Tensor) -> tf.Tensor:
    return tf.raw_ops.SparseSegmentMeanGrad(grad=dy, indices=picks, segment_ids=ids, output_dim0=6)


@tfrewrite.rule(
    [f"SparseSegment{kind}Grad{version}" for kind in ("Sum", "Mean", "SqrtN") for version in ("", "V2")],
    samples=[Sample(_mean_gradient, _DATA, _PICKS, _IDS, targets="tpu")],
)
def sparse_segment_gradient_via_gather(
    grad: tf.Tensor, indices: tf.Tensor, ids: tf.Tensor, rows: tf.Tensor, *, node: Node
) -> Any:
    """Hands each segment's gradient to the rows that it was made of."""
    if "Sum" not in node.type:
        grad = grad / _scale(ids, dims(grad)[0], node.type, grad)
    dense = tf.math.unsorted_segment_sum(tf.gather(grad, ids), indices, rows)
    if not node.type.endswith("V2"):
        return dense
    used = tf.cast(tf.where(sizes_of(indices, rows) > 0)[:, 0], indices.dtype)
    return tf.gather(dense, used), used


@tfrewrite.rule(
    ("UnsortedSegmentSum", "UnsortedSegmentProd", "UnsortedSegmentMax", "UnsortedSegmentMin"),
    targets="tflite",
    samples=[
        Sample(lambda x, i: (tf.math.unsorted_segment_sum(x, i, 6), tf.math.unsorted_segment_max(x, i, 6)), _WIDE, _IDS)
    ],
)
def int64_segments_via_scatter(data: tf.Tensor, ids: tf.Tensor, count: tf.Tensor, *, node: Node) -> tf.Tensor:
    """Reduces int64 without narrowing it: a sum by a scatter, the others by a sort and a scan."""
    if data.dtype != tf.int64:
        raise tfrewrite.Decline(f"it covers int64, not {data.dtype.name}")
    count, leading = tf.cast(count, tf.int32), len(dims(ids))
    rows, ids = as_rows(data, leading), tf.reshape(tf.cast(ids, tf.int32), [-1])
    ids = tf.where(ids < 0, count, ids)  # An extra row takes what is to be dropped.
    if node.type.endswith("Sum"):
        reduced = tf.scatter_nd(ids[:, None], rows, [count + 1, dims(rows)[1]])[:count]
    else:
        reduced = _reduced_in_order(rows, ids, count, node.type.removeprefix("UnsortedSegment"))
    return tf.reshape(reduced, [count, *dims(data)[leading:]])


def _reduced_in_order(rows: tf.Tensor, ids: tf.Tensor, count: tf.Tensor, kind: str) -> tf.Tensor:
    reduce, identity = {
        "Prod": (tf.multiply, 1),
        "Max": (tf.maximum, tf.int64.min),
        "Min": (tf.minimum, tf.int64.max),
    }[kind]
    # Each segment gets one row of the identity, so that none is empty.
    ids = tf.concat([ids, tf.range(count)], 0)
    rows = tf.concat([rows, tf.fill([count, dims(rows)[1]], tf.constant(identity, tf.int64))], 0)
    ids, order = tf.math.top_k(ids, dims(ids)[0])

    def combine(earlier: tf.Tensor, later: tf.Tensor) -> tf.Tensor:
        same = tf.equal(earlier[..., :1], later[..., :1])
        return tf.concat([later[..., :1], tf.where(same, reduce(earlier, later), later)[..., 1:]], 2)

    running = scanned(combine, tf.concat([tf.cast(ids, tf.int64)[:, None], tf.gather(rows, order)], 1)[None])
    last = tf.math.unsorted_segment_max(tf.range(dims(ids)[0]), ids, count + 1)[:count]
    return tf.gather(running[0, :, 1:], last)
