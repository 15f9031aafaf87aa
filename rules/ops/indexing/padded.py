"""Ops that XLA can't take on a padded axis, as the gathers, ranges and segment sums that it can."""

from typing import Any

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Node, emit
from tfrewrite_rules._pixels import entries
from tfrewrite_rules._samples import on_picked_rows
from tfrewrite_rules._shapes import constant, dims
from tfrewrite_rules._slices import cuts, positions
from tfrewrite_rules.ops.reductions._segments import product


@tfrewrite.rule("StridedSlice", targets="xla", samples=on_picked_rows(lambda x: x[::-2, None, -1]))
def slice_via_gather(x: tf.Tensor, begin: tf.Tensor, end: tf.Tensor, strides: tf.Tensor, *, node: Node) -> tf.Tensor:
    """Gathers along one axis after another."""
    axis = 0
    for cut in cuts(dims(x), begin, end, strides, node.attrs):
        if cut is None:
            x = tf.expand_dims(x, axis)
        elif not cut.is_whole:
            x = tf.gather(x, positions(cut), axis=axis)
        axis += cut is None or cut.count is not None
    return x


@tfrewrite.rule(
    "Slice", targets="xla", samples=on_picked_rows(lambda x: tf.slice(x, [tf.shape(x)[0] // 2, 0], [-1, 2]))
)
def block_via_gather(x: tf.Tensor, begin: tf.Tensor, size: tf.Tensor, *, node: Node) -> tf.Tensor:
    """Gathers a run of positions along each axis."""
    sizes = dims(x)
    starts, counts = (entries(tf.cast(vector, tf.int32), len(sizes)) for vector in (begin, size))
    for axis, (length, start, count, known) in enumerate(zip(sizes, starts, counts, node.outputs[0].shape)):
        if known is None or known != x.shape[axis]:
            steps = tf.range(length)[: tf.where(count < 0, length - start, count)] if known is None else tf.range(known)
            x = tf.gather(x, start + steps, axis=axis)
    return x


@tfrewrite.rule("ConcatV2", targets="xla", samples=on_picked_rows(lambda x: tf.concat([x, tf.sin(x)], 0)))
def concat_with_gathered_gradient(values: list[tf.Tensor], axis: tf.Tensor) -> tf.Tensor:
    """Keeps the op, and gathers each part's gradient."""
    along = int(constant(axis, "axis"))

    @tf.custom_gradient
    def joined(*parts: tf.Tensor) -> Any:
        def gradient(dy: tf.Tensor) -> list[tf.Tensor]:
            counts = [dims(part)[along] for part in parts]
            return [tf.gather(dy, sum(counts[:i]) + tf.range(count), axis=along) for i, count in enumerate(counts)]

        return tf.concat(parts, along), gradient

    return joined(*values)


@tfrewrite.rule("TopKV2", targets="xla", samples=on_picked_rows(lambda x: tf.math.top_k(x, 2).values))
def top_k_with_gathered_values(x: tf.Tensor, k: tf.Tensor, *, sorted: bool, index_type: Any = tf.int32) -> Any:
    """Takes only the indices from the op, so that the gradient is a gather's, and ranks both zeros as one."""
    keys = tf.stop_gradient(x)
    keys = tf.where(tf.equal(keys, 0), tf.zeros([], x.dtype), keys) if x.dtype.is_floating else keys
    indices = tf.math.top_k(keys, k, sorted, index_type).indices
    return tf.gather(x, indices, batch_dims=len(dims(x)) - 1), indices


def _flat_positions(indices: tf.Tensor, sizes: list[Any]) -> tuple[tf.Tensor, int]:
    """For indices into the leading axes: the positions once those are merged, and how many they are."""
    depth = dims(indices)[-1]
    if not isinstance(depth, int):
        raise tfrewrite.Decline("the last dimension of its indices is unknown; declare it with tf.ensure_shape")
    strides = tf.stack([product(sizes[axis + 1 : depth]) for axis in range(depth)])
    return tf.reduce_sum(tf.cast(indices, tf.int32) * strides, -1), depth


@tfrewrite.rule("GatherNd", targets="xla", samples=on_picked_rows(lambda x: tf.gather_nd(x, [[0, 1], [0, 3]])))
def gather_nd_via_gather(x: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    """Merges the indexed axes, and gathers from them."""
    sizes = dims(x)
    places, depth = _flat_positions(indices, sizes)
    return tf.gather(tf.reshape(x, [product(sizes[:depth]), *sizes[depth:]]), places)


@tfrewrite.rule(
    "ScatterNd",
    targets="xla",
    samples=on_picked_rows(lambda x: tf.scatter_nd([[0]], tf.reduce_sum(x, 0, True), tf.shape(x))),
)
def scatter_nd_via_segments(indices: tf.Tensor, updates: tf.Tensor, shape: tf.Tensor, *, node: Node) -> tf.Tensor:
    """Sums the updates by their place in the merged axes."""
    declared = node.outputs[0].shape
    if declared.rank is None:
        raise tfrewrite.Decline("the rank of its result is unknown; declare it with tf.ensure_shape")
    sizes = [tf.cast(shape[axis], tf.int32) if size is None else size for axis, size in enumerate(declared)]
    places, depth = _flat_positions(indices if len(dims(indices)) > 1 else indices[:, None], sizes)
    return tf.reshape(tf.math.unsorted_segment_sum(updates, places, product(sizes[:depth])), sizes)


@tfrewrite.rule("MirrorPad", targets="xla", samples=on_picked_rows(lambda x: tf.pad(x, [[0, 0], [2, 1]], "REFLECT")))
def mirror_via_gather(x: tf.Tensor, paddings: tf.Tensor, *, mode: str) -> tf.Tensor:
    """Gathers from mirrored positions."""
    edge = int(mode == "SYMMETRIC")
    for axis, (before, after) in enumerate(constant(paddings, "paddings").tolist()):
        if before or after:
            length = dims(x)[axis]
            places = tf.range(length + before + after) - before
            places = tf.where(places < 0, -edge - places, tf.minimum(places, 2 * length - 2 + edge - places))
            x = tf.gather(x, places, axis=axis)
    return x


@tfrewrite.rule("OnesLike", targets="xla", samples=on_picked_rows(lambda x: tf.raw_ops.OnesLike(x=x)))
def ones_via_fill(x: tf.Tensor) -> tf.Tensor:
    """Fills the true shape."""
    return tf.fill(tf.shape(x) if x.shape.rank is None else dims(x), tf.ones([], x.dtype))


@tfrewrite.rule("OneHot", targets="xla", samples=on_picked_rows(lambda x: tf.one_hot([0, 1], tf.shape(x)[0])))
def one_hot_via_range(indices: tf.Tensor, depth: tf.Tensor, on: tf.Tensor, off: tf.Tensor, *, axis: int) -> tf.Tensor:
    """Compares each index with a range."""
    rank = len(dims(indices))
    classes = tf.cast(tf.range(depth), tf.int64)[(..., *[None] * (rank - axis % (rank + 1)))]
    return tf.where(tf.equal(tf.expand_dims(tf.cast(indices, tf.int64), axis), classes), on, off)


@tfrewrite.rule(
    pattern=lambda start, count, step: tf.raw_ops.Range(start=start, limit=count * step, delta=step),
    targets="xla",
    samples=on_picked_rows(lambda x: tf.gradients(tf.sort(x[:, 0]) ** 2, x)[0]),
)
def multiples_via_range(start: tf.Tensor, count: tf.Tensor, step: tf.Tensor) -> tf.Tensor:
    """Scales a plain range, as for the row offsets in the gradient of `top_k`."""
    if constant(start, "start") != 0 or not step.dtype.is_integer:
        raise tfrewrite.Decline("it is for whole numbers from zero")
    return tf.range(count) * step


@tfrewrite.rule("Range", targets="xla", samples=on_picked_rows(lambda x: tf.range(tf.shape(x)[0] - 1, -1, -1)))
def range_from_zero(start: tf.Tensor, limit: tf.Tensor, delta: tf.Tensor) -> tf.Tensor:
    """Shifts and scales a range that counts up from zero."""
    step = constant(delta, "delta").item()
    if not start.dtype.is_integer or (step > 0 and tf.get_static_value(start) is not None):
        raise tfrewrite.Decline("it is for whole numbers that count down, or from a start that is no constant")
    sign = 1 if step > 0 else -1
    span = limit - start if step > 0 else start - limit
    return start + sign * tf.range(tf.zeros([], span.dtype), tf.maximum(span, 0), abs(step))


@tfrewrite.rule("FloorDiv", targets="xla", samples=on_picked_rows(lambda x: tf.range(tf.shape(x)[0] // 2)))
def floor_division_with_a_bound(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    """Divides the positive and the negative part apart, so that XLA can tell how large the result may be."""
    divisor = constant(y, "y")
    if not x.dtype.is_integer or x.dtype.is_unsigned or np.any(divisor <= 0):
        raise tfrewrite.Decline("it is for whole numbers and a positive divisor")
    negative = tf.minimum(x, 0)
    below = tf.maximum(negative, -1)
    return tf.truncatediv(tf.maximum(x, 0), y) + tf.truncatediv(negative - below, y) + below


@tfrewrite.rule(
    ("Reshape", "BroadcastTo", "UnsortedSegmentSum", "UnsortedSegmentMax", "UnsortedSegmentMin"),
    targets="xla",
    samples=on_picked_rows(lambda x: tf.reshape(x, tf.stack([tf.shape(x, tf.int64)[0], 2, 2]))),
)
def sized_in_int32(*inputs: tf.Tensor, node: Node) -> list[tf.Tensor]:
    """Gives the op its size as int32."""
    if inputs[-1].dtype != tf.int64:
        raise tfrewrite.Decline("its size is not an int64")
    attribute = node.op.op_def.input_arg[-1].type_attr
    return emit(node, [*inputs[:-1], tf.cast(inputs[-1], tf.int32)], **{attribute: tf.int32})
