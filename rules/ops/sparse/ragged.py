"""Ragged tensors, and other results whose size the data decides."""

import math
from typing import Any

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Capabilities, Node, Sample, lowering, note
from tfrewrite_rules._samples import normal
from tfrewrite_rules._shapes import constant, dims
from tfrewrite_rules.ops._bounds import source, upper_bound
from tfrewrite_rules.ops.reductions._segments import size_from_data, sizes_of

_VALUES = normal(3, 4)
_ELEMENTWISE = frozenset(
    "Abs Add AddV2 Cast DivNoNan Exp Identity Log Maximum Minimum Mul Neg Pow RealDiv Relu Sigmoid Softplus Sqrt "
    "Square SquaredDifference Sub Tanh".split()
)


def _counts_repeats(node: Node) -> bool:
    return node.type == "Range" and _is_longest(node.inputs[1].tensor)


@lowering(
    when=_counts_repeats,
    targets="xla",
    samples=[Sample(lambda x: tf.reduce_mean(tf.ragged.boolean_mask(x, x > -0.6), 1), _VALUES, targets="xla")],
)
def repeat_within_bound(node: Node, inputs: list[tf.Tensor]) -> list[tf.Tensor] | None:
    """Does `tf.repeat`, on which ragged reductions rest, at the largest size that the graph allows its counts."""
    found = _repeat_arguments(*inputs[:2]) if node.type == "GatherV2" else None
    if found is None:
        return None
    data, counts = found
    most = upper_bound(counts)
    if most is None:
        raise tfrewrite.Decline("nothing limits the counts of tf.repeat; give it tf.minimum(counts, a_constant)")
    rows, room = tf.size(counts), tf.size(counts) * most
    ends = tf.cumsum(tf.maximum(tf.cast(tf.reshape(counts, [-1]), tf.int32), 0))
    # Where every count is at its bound, the last end is past the room.
    sources = tf.cumsum(tf.math.unsorted_segment_sum(tf.ones_like(ends), ends, room + 1)[:room])
    data = tf.reshape(data, [rows, *dims(data)[counts.shape.rank :]])
    return [tf.gather(data, tf.boolean_mask(sources, sources < rows))]


def _is_longest(limit: tf.Tensor) -> bool:
    return limit.op.type == "Maximum" and limit.op.inputs[1].op.type == "Max"


def _repeat_arguments(copies: tf.Tensor, places: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor] | None:
    """`tf.repeat` tiles each row as often as the largest count says, and ends by gathering the copies that it wants."""
    data = source(copies, "Reshape", "Tile", "ExpandDims")
    mask = source(places, "Squeeze", "Where", "Reshape")
    if data is None or mask is None or mask.op.type != "Less":
        return None
    steps, lengths = mask.op.inputs
    counts = source(lengths, "Cast", "ExpandDims")
    if counts is None or steps.op.type != "Range" or not _is_longest(steps.op.inputs[1]):
        return None
    return data, counts


def _fixed_weights(x: tf.Tensor) -> tf.Tensor:
    return tf.convert_to_tensor(tf.gradients(tf.sin(tf.boolean_mask(x, x > 0) * [0.5, 2.0]), x)[0])


def _restores_masked_shape(node: Node) -> bool:
    """The gradient of arithmetic ends in a reshape to the shape of its operand."""
    x = source(node.inputs[1].tensor, "Shape") if node.type == "Reshape" else None
    while x is not None and x.op.type != "GatherV2":
        x = next((operand for operand in x.op.inputs if _is_masked_like(operand, x)), None)
    return x is not None and _size_behind(x.op.inputs[1]) is not None


@lowering(
    when=_restores_masked_shape,
    targets="xla",
    samples=[Sample(_fixed_weights, np.array([0.4, -1.3, 0.8, -0.2], "float32"), targets="xla")],
)
def mask_at_implied_size(node: Node, inputs: list[tf.Tensor]) -> list[tf.Tensor] | None:
    """Gives `tf.boolean_mask` a fixed size where its result is combined with a tensor of that size."""
    if node.type == "Where" and (size := _implied_size(node.outputs[0].tensor)):
        kept = tf.cast(inputs[0], tf.int32)
        slots = tf.minimum(tf.cumsum(kept, exclusive=True), size - 1)
        places = tf.math.unsorted_segment_sum(kept * tf.range(tf.size(kept)), slots, size)
        return [tf.cast(tf.where(tf.equal(tf.reduce_sum(kept), size), places, -1), tf.int64)[:, None]]
    if node.type == "GatherV2" and (size := _size_behind(node.inputs[1].tensor)):
        note(f"the mask must keep exactly {size} rows, as many as they are combined with; any other count gives NaN")
        values, places, axis = inputs
        factor = tf.where(places[0] < 0, math.nan, 1.0)
        return [tf.gather(values, tf.maximum(places, 0), axis=axis) * tf.cast(factor, values.dtype)]
    return None


def _size_behind(indices: tf.Tensor) -> int | None:
    places = source(indices, "Squeeze")
    return _implied_size(places) if places is not None and places.op.type == "Where" else None


def _implied_size(places: tf.Tensor) -> int | None:
    """The first size of a tensor that the rows at these places meet in arithmetic."""
    squeezed = [op.outputs[0] for op in places.consumers() if op.type == "Squeeze"]
    pending = [op.outputs[0] for x in squeezed for op in x.consumers() if op.type == "GatherV2"]
    if not all(x.dtype.is_floating and x.shape.rank and x.shape[0] is None for x in pending):
        return None
    while pending:
        x = pending.pop()
        for y in (op.outputs[0] for op in x.consumers() if op.type in _ELEMENTWISE):
            if _is_masked_like(y, x):
                pending.append(y)
            elif y.shape.rank == x.shape.rank:
                return y.shape[0]
    return None


def _is_masked_like(x: tf.Tensor, other: tf.Tensor) -> bool:
    return bool(x.shape.rank) and x.shape.rank == other.shape.rank and x.shape[0] is None


def _padded_rows(x: tf.Tensor, splits: tf.Tensor) -> tf.Tensor:
    return tf.RaggedTensor.from_row_splits(x, splits, validate=False).to_tensor(-1.0, shape=[3, 2, 4])


@tfrewrite.rule(
    "RaggedTensorToTensor",
    samples=[Sample(_padded_rows, _VALUES, np.array([0, 0, 3], "int32"), targets=["tpu", "tflite"])],
)
def dense_via_gather(
    shape: tf.Tensor,
    values: tf.Tensor,
    default_value: tf.Tensor,
    partitions: list[tf.Tensor],
    *,
    row_partition_types: list[str],
    target: Capabilities,
) -> tf.Tensor:
    """Reads each place of the dense tensor from the flat values, or fills it with the default."""
    levels = _row_splits(partitions, row_partition_types)
    count, *inner = dims(values)
    sizes = np.broadcast_to(constant(shape, "shape"), len(levels) + 1 + len(inner)).tolist()
    if any(wanted not in (-1, size) for wanted, size in zip(sizes[len(levels) + 1 :], values.shape[1:])):
        raise tfrewrite.Decline("it also pads or cuts an axis that is not ragged; do that with tf.pad or a slice")
    rows = dims(levels[0])[0] - 1
    places = tf.range(rows if sizes[0] < 0 else sizes[0])
    real = places < rows
    for splits, width in zip(levels, sizes[1:]):
        if width < 0:
            size_from_data(target, "the width of the dense tensor", "pass `shape` to `to_tensor`")
            width = tf.reduce_max(tf.pad(splits[1:] - splits[:-1], [[0, 1]]))
        start, end = (tf.gather(splits, (places + step) * tf.cast(real, tf.int32))[..., None] for step in (0, 1))
        places = start + tf.range(width)
        real = places < end
    padded = tf.pad(values, [[0, 1]] + [[0, 0]] * len(inner))
    real_shape = dims(real) + [1] * len(inner)
    return tf.where(tf.reshape(real, real_shape), tf.gather(padded, tf.minimum(places, count)), default_value)


def _row_splits(partitions: list[tf.Tensor], kinds: list[str]) -> list[tf.Tensor]:
    levels: list[tf.Tensor] = []
    rows: Any = None
    for partition, kind in zip((tf.cast(x, tf.int32) for x in partitions), kinds):
        if kind == "FIRST_DIM_SIZE":
            rows = partition
        elif kind == "ROW_SPLITS":
            levels.append(partition)
            rows = partition[-1]
        else:
            levels.append(tf.pad(tf.cumsum(sizes_of(partition, rows)), [[1, 0]]))
            rows = dims(partition)[0]
    return levels
