"""Sums, joins and slices of sparse tensors, whose number of entries depends on the data."""

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite_rules.ops.sparse._positions import row_major_order, sizes_in, sparse_sample


def _in_order(indices: list[tf.Tensor], values: list[tf.Tensor], rank: int) -> tuple[tf.Tensor, tf.Tensor]:
    places = tf.concat(indices, 0)
    order = row_major_order(places, rank)
    return tf.gather(places, order), tf.gather(tf.concat(values, 0), order)


def _plus_another(a: tf.SparseTensor) -> tf.SparseTensor:
    return tf.sparse.add(a, tf.SparseTensor([[0, 3], [1, 1]], np.array([2, 3], "float32"), [3, 4]))


@tfrewrite.rule("SparseAdd", samples=sparse_sample(_plus_another, targets="tflite"))
def sparse_sum_via_sort(*inputs: tf.Tensor) -> list[tf.Tensor]:
    """Sorts the entries of both together, and adds neighbours that are in one place."""
    a_indices, a_values, shape, b_indices, b_values, _, threshold = inputs
    places, values = _in_order([a_indices, b_indices], [a_values, b_values], len(sizes_in(shape)))
    paired = tf.reduce_all(tf.equal(places, tf.pad(places, [[0, 1], [0, 0]], constant_values=-1)[1:]), 1)
    second = tf.pad(tf.cast(paired, tf.int32), [[1, 0]])[:-1] > 0
    sums = tf.where(paired, values + tf.pad(values, [[0, 1]])[1:], values)
    kept = tf.where(~second & (~paired | (tf.abs(sums) >= threshold)))[:, 0]
    return [tf.gather(places, kept), tf.gather(sums, kept), tf.identity(shape)]


@tfrewrite.rule("SparseConcat", samples=sparse_sample(lambda a: tf.sparse.concat(1, [a, a * 2.0])))
def sparse_concat_via_sort(
    indices: list[tf.Tensor], values: list[tf.Tensor], shapes: list[tf.Tensor], *, concat_dim: int
) -> list[tf.Tensor]:
    """Shifts each part's indices, and sorts."""
    rank = len(sizes_in(shapes[0]))
    along = tf.constant(np.arange(rank) == concat_dim % rank, tf.int64)
    offsets = tf.cumsum(tf.stack(shapes) * along, exclusive=True)
    places, joined = _in_order([part + offsets[i] for i, part in enumerate(indices)], values, rank)
    return [places, tf.stop_gradient(joined), shapes[-1] + offsets[-1]]


@tfrewrite.rule("SparseSlice", samples=sparse_sample(lambda a: tf.sparse.slice(a, [0, 1], [3, 9]), targets="tflite"))
def sparse_slice_via_mask(
    indices: tf.Tensor, values: tf.Tensor, shape: tf.Tensor, start: tf.Tensor, size: tf.Tensor
) -> list[tf.Tensor]:
    """Keeps the entries that are inside."""
    kept = tf.where(tf.reduce_all((indices >= start) & (indices < start + size), 1))[:, 0]
    return [tf.gather(indices, kept) - start, tf.gather(values, kept), tf.maximum(tf.minimum(size, shape - start), 0)]
