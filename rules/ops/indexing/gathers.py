"""Ops that move values about, as gathers."""

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Capabilities, Node, Sample
from tfrewrite_rules._pixels import entries
from tfrewrite_rules._samples import integers, normal
from tfrewrite_rules._shapes import constant, dims
from tfrewrite_rules.ops.reductions._segments import as_rows, count_of, overwritten

_ROWS, _ORDER = normal(4, 3), np.array([2, 0, 3, 1], "int32")


@tfrewrite.rule(
    "Roll",
    samples=[Sample(lambda x, n: tf.roll(x, n, -1), _ROWS, np.int32(-4), shapes=[[None, None], []], targets="tflite")],
)
def roll_via_gather(x: tf.Tensor, shift: tf.Tensor, axis: tf.Tensor) -> tf.Tensor:
    """Gathers along each axis from shifted positions."""
    sizes, shifts = dims(x), tf.reshape(shift, [-1])
    for i, along in enumerate(np.ravel(constant(axis, "axis")) % len(sizes)):
        length = tf.maximum(sizes[along], 1)
        start = tf.cast(shifts[i] % tf.cast(length, shift.dtype), tf.int32)
        x = tf.gather(x, (tf.range(sizes[along]) - start) % length, axis=int(along))
    return x


@tfrewrite.rule(
    "InvertPermutation",
    samples=[Sample(lambda p: tf.math.invert_permutation(p), _ORDER, shapes=[[None]], targets="tflite")],
)
def invert_permutation_via_scatter(order: tf.Tensor) -> tf.Tensor:
    """Scatters each position to the place that it names."""
    count = tf.size(order)
    return tf.cast(tf.math.unsorted_segment_sum(tf.range(count), tf.cast(order, tf.int32), count), order.dtype)


@tfrewrite.rule(
    "UnravelIndex", samples=[Sample(lambda i: tf.unravel_index(i, [3, 4]), integers(0, 12, 5), targets="tpu")]
)
def unravel_index_via_division(indices: tf.Tensor, shape: tf.Tensor) -> tf.Tensor:
    """Divides by one size after another."""
    if not shape.shape.is_fully_defined():
        raise tfrewrite.Decline("the length of its `dims` is unknown; declare it with tf.ensure_shape")
    coordinates = []
    for size in entries(shape, shape.shape[0])[:0:-1]:
        coordinates.append(indices % size)
        indices //= size
    return tf.stack([indices, *coordinates[::-1]])


@tfrewrite.rule(
    "DynamicPartition",
    samples=[Sample(lambda x, p: tf.dynamic_partition(x, p, 3), _ROWS, _ORDER % 2, targets="tflite")],
)
def partition_via_gather(data: tf.Tensor, partitions: tf.Tensor, *, num_partitions: int) -> list[tf.Tensor]:
    """Gathers the rows of each partition."""
    leading = len(dims(partitions))
    rows, ids = tf.reshape(data, [tf.size(partitions), *dims(data)[leading:]]), tf.reshape(partitions, [-1])
    return [tf.gather(rows, tf.where(tf.equal(ids, i))[:, 0]) for i in range(num_partitions)]


@tfrewrite.rule(
    ("DynamicStitch", "ParallelDynamicStitch"),
    samples=[Sample(lambda x, i: tf.dynamic_stitch([i, 1], [x, x[0]]), _ROWS, _ORDER, targets="tflite")],
)
def stitch_via_gather(
    indices: list[tf.Tensor], data: list[tf.Tensor], *, node: Node, target: Capabilities
) -> tf.Tensor:
    """Gathers each row from the last piece that names it."""
    ids = tf.concat([tf.reshape(own, [-1]) for own in indices], 0)
    rows = tf.concat([as_rows(x, len(dims(own))) for own, x in zip(indices, data)], 0)
    count = node.outputs[0].shape[0] if node.outputs[0].shape.rank else None
    count = count_of(ids, target, "use tf.scatter_nd with a constant shape") if count is None else count
    stitched = overwritten(tf.zeros([count, dims(rows)[1]], rows.dtype), ids, rows)
    return tf.reshape(stitched, [count, *dims(data[0])[indices[0].shape.rank :]])


@tfrewrite.rule(
    ("InplaceUpdate", "InplaceAdd", "InplaceSub"),
    samples=[Sample(lambda x, v: tf.raw_ops.InplaceAdd(x=x + 1, i=[2], v=v), _ROWS, normal(1, 3), targets="xla")],
)
def rows_in_place_via_scatter(x: tf.Tensor, rows: tf.Tensor, values: tf.Tensor, *, node: Node) -> tf.Tensor:
    """Scatters into a copy. Other readers of the input no longer see the change."""
    scatter = getattr(tf, "tensor_scatter_nd_" + node.type.removeprefix("Inplace").lower())
    return scatter(x, (rows % dims(x)[0])[:, None], values)


def _with_slice_replaced(x: tf.Tensor) -> tf.Tensor:
    return tf.raw_ops.TensorStridedSliceUpdate(input=x, begin=[3], end=[0], strides=[-2], value=x[:2])


@tfrewrite.rule("TensorStridedSliceUpdate", samples=[Sample(_with_slice_replaced, _ROWS, targets="tflite")])
def slice_update_via_gather(
    x: tf.Tensor, begin: tf.Tensor, end: tf.Tensor, strides: tf.Tensor, value: tf.Tensor, *, node: Node
) -> tf.Tensor:
    """Takes the same slice of the positions, and overwrites those."""
    masks = {name: mask for name, mask in node.attrs.items() if name.endswith("_mask")}
    places = tf.strided_slice(tf.reshape(tf.range(tf.size(x)), tf.shape(x)), begin, end, strides, **masks)
    updates = tf.reshape(tf.broadcast_to(value, tf.shape(places)), [-1])
    return tf.reshape(overwritten(tf.reshape(x, [-1]), tf.reshape(places, [-1]), updates), tf.shape(x))
