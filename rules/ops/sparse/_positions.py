"""Sparse tensors as flat positions, and as rows of sequences."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite import Decline
from tfrewrite.extend import Sample
from tfrewrite_rules._pixels import entries
from tfrewrite_rules._samples import normal
from tfrewrite_rules._shapes import dims, unstacked
from tfrewrite_rules.ops.reductions._segments import product, sizes_of

_INDICES = np.array([[0, 1], [0, 3], [2, 0], [2, 1]])


def sparse_sample(function: Callable[..., Any], *others: np.ndarray, targets: str = "xla") -> list[Sample]:
    def call(indices: tf.Tensor, values: tf.Tensor, *others: tf.Tensor) -> Any:
        return tf.nest.flatten(function(tf.SparseTensor(indices, values, [3, 4]), *others), expand_composites=True)

    return [Sample(call, _INDICES, normal(4), *others, targets=targets)]


def sizes_in(shape: tf.Tensor) -> list[Any]:
    """A dense shape as Python numbers, or as int32 scalars."""
    if not shape.shape.is_fully_defined():
        raise Decline("the rank of its sparse input is unknown; declare it with tf.ensure_shape")
    known = tf.get_static_value(shape)
    return entries(tf.cast(shape, tf.int32), shape.shape[0]) if known is None else known.tolist()


def flat_places(indices: tf.Tensor, sizes: list[Any], axes: Any = None) -> tf.Tensor:
    """Each entry's position in the dense tensor of these `axes`, all by default."""
    axes = range(len(sizes)) if axes is None else axes
    if all(isinstance(sizes[axis], int) for axis in axes) and product([sizes[axis] for axis in axes]) >= 2**31:
        raise Decline("its dense shape has more than 2**31 values")
    strides = [product([sizes[j] for j in axes if j > i]) if i in axes else 0 for i in range(len(sizes))]
    return tf.reduce_sum(tf.cast(indices, tf.int32) * tf.stack(strides), 1)


def packed(rows: tf.Tensor, values: tf.Tensor, count: Any, width: Any) -> tuple[tf.Tensor, tf.Tensor]:
    """[count, width]: the values of each row, with no gaps and cut at `width`; and how many each row has.

    The rows come in order. A value whose row is negative is left out.
    """
    lengths, kept = sizes_of(rows, count), rows >= 0
    starts = tf.gather(tf.cumsum(lengths, exclusive=True), tf.maximum(rows, 0))
    columns = tf.cumsum(tf.cast(kept, tf.int32), exclusive=True) - starts
    places = tf.where(kept & (columns < width), rows * width + columns, -1)
    return tf.reshape(tf.math.unsorted_segment_sum(values, places, count * width), [count, width]), lengths


def as_sparse(values: tf.Tensor, kept: tf.Tensor) -> list[tf.Tensor]:
    """The indices, values and dense shape of a matrix's kept values, each row without gaps."""
    flags, where = tf.cast(kept, tf.int32), tf.where(kept)
    columns = tf.gather_nd(tf.cumsum(flags, 1, exclusive=True), where)
    shape = tf.stack([tf.shape(kept)[0], tf.maximum(tf.reduce_max(tf.reduce_sum(flags, 1)), 0)])
    indices = tf.stack([where[:, 0], tf.cast(columns, tf.int64)], 1)
    return [indices, tf.cast(tf.gather_nd(values, where), tf.int64), tf.cast(shape, tf.int64)]


def row_major_order(indices: tf.Tensor, rank: int) -> tf.Tensor:
    """A stable sort for each axis, because a flat position may not fit into int32."""
    columns, count = unstacked(tf.cast(indices, tf.int32), rank, 1), dims(indices)[0]
    order = tf.math.top_k(-columns[-1], count).indices
    for column in columns[-2::-1]:
        order = tf.gather(order, tf.math.top_k(-tf.gather(column, order), count).indices)
    return order
