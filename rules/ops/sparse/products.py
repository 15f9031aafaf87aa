"""Products, sums and rearrangements of sparse tensors. None builds a dense tensor that the op doesn't return."""

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Node
from tfrewrite_rules._samples import normal
from tfrewrite_rules._shapes import constant, dims, unstacked
from tfrewrite_rules.ops.math._real import with_gradient_of
from tfrewrite_rules.ops.reductions._segments import extremes, product, sizes_of
from tfrewrite_rules.ops.sparse._positions import flat_places, row_major_order, sizes_in, sparse_sample


@tfrewrite.rule("SparseTensorDenseMatMul", samples=sparse_sample(tf.sparse.sparse_dense_matmul, normal(4, 2)))
def sparse_matmul_via_segments(
    indices: tf.Tensor, values: tf.Tensor, shape: tf.Tensor, dense: tf.Tensor, *, adjoint_a: bool, adjoint_b: bool
) -> tf.Tensor:
    """Scales a row of the dense matrix by each entry, and sums those by the entry's row."""
    rows, columns = unstacked(tf.cast(indices, tf.int32), 2, 1)
    if adjoint_a:
        rows, columns, values = columns, rows, tf.math.conj(values)
    terms = tf.gather(tf.transpose(dense, [1, 0], conjugate=True) if adjoint_b else dense, columns) * values[:, None]
    wide = tf.cast(terms, tf.float32) if terms.dtype.is_floating and terms.dtype.size < 4 else terms
    count = sizes_in(tf.ensure_shape(shape, [2]))[adjoint_a]
    return tf.cast(tf.math.unsorted_segment_sum(wide, rows, count), terms.dtype)


@tfrewrite.rule("SparseTensorDenseAdd", samples=sparse_sample(tf.sparse.add, normal(3, 4)))
def sparse_add_via_scatter(indices: tf.Tensor, values: tf.Tensor, shape: tf.Tensor, dense: tf.Tensor) -> tf.Tensor:
    """Scatters the entries into the dense tensor."""
    return tf.tensor_scatter_nd_add(dense, tf.ensure_shape(indices, [None, len(dims(dense))]), values)


@tfrewrite.rule(
    ("SparseDenseCwiseMul", "SparseDenseCwiseDiv", "SparseDenseCwiseAdd"),
    samples=sparse_sample(lambda a, b: a * b, normal(3, 1)),
)
def sparse_elementwise_via_gather(
    indices: tf.Tensor, values: tf.Tensor, shape: tf.Tensor, dense: tf.Tensor, *, node: Node
) -> tf.Tensor:
    """Gathers the dense value at each entry."""
    sizes = dims(dense)
    sizes = [1] * (len(sizes_in(shape)) - len(sizes)) + sizes
    places = flat_places(tf.minimum(tf.cast(indices, tf.int32), tf.stack(sizes) - 1), sizes)
    other = tf.gather(tf.reshape(dense, [-1]), places)
    if node.type.endswith("Div"):
        return tf.truncatediv(values, other) if values.dtype.is_integer else values / other
    return values * other if node.type.endswith("Mul") else values + other


@tfrewrite.rule(("SparseReduceSum", "SparseReduceMax"), samples=sparse_sample(lambda a: tf.sparse.reduce_max(a, 1)))
def sparse_reduce_via_segments(
    indices: tf.Tensor, values: tf.Tensor, shape: tf.Tensor, axes: tf.Tensor, *, keep_dims: bool, node: Node
) -> tf.Tensor:
    """Reduces by each entry's position in the result."""
    sizes = sizes_in(shape)
    reduced = np.ravel(constant(axes, "axis")) % len(sizes)
    kept = [axis for axis in range(len(sizes)) if axis not in reduced]
    ids, count = flat_places(indices, sizes, kept), product([sizes[axis] for axis in kept])
    is_sum = node.type.endswith("Sum")
    result = tf.math.unsorted_segment_sum(values, ids, count) if is_sum else extremes(values, ids, count, True)
    return tf.reshape(result, [size if i in kept else 1 for i, size in enumerate(sizes) if keep_dims or i in kept])


@tfrewrite.rule("SparseReshape", samples=sparse_sample(lambda a: tf.sparse.reshape(a, [-1, 2, 3])))
def sparse_reshape_via_division(indices: tf.Tensor, shape: tf.Tensor, new_shape: tf.Tensor) -> list[tf.Tensor]:
    """Flattens each index, and divides it by the new sizes."""
    old, new = (tf.unstack(sizes, len(sizes_in(sizes))) for sizes in (shape, new_shape))
    rest = product(old) // tf.maximum(tf.abs(product(new)), 1)
    new = [tf.where(size < 0, rest, size) for size in new]
    places = tf.reduce_sum(indices * tf.stack([tf.cast(product(old[i + 1 :]), tf.int64) for i in range(len(old))]), 1)
    return [tf.transpose(tf.unravel_index(places, tf.maximum(tf.stack(new), 1))), tf.stack(new)]


@tfrewrite.rule("SparseReorder", samples=sparse_sample(tf.sparse.transpose))
def sparse_reorder_via_sort(indices: tf.Tensor, values: tf.Tensor, shape: tf.Tensor) -> list[tf.Tensor]:
    """Sorts the entries by one axis after another."""
    order = row_major_order(indices, len(sizes_in(shape)))
    return [tf.gather(indices, order), tf.gather(values, order)]


@tfrewrite.rule("SparseSoftmax", samples=sparse_sample(tf.sparse.softmax))
def sparse_softmax_via_segments(indices: tf.Tensor, values: tf.Tensor, shape: tf.Tensor) -> tf.Tensor:
    """Takes each row's largest value and sum by segment. As in the op, the result is in row-major order."""
    sizes = sizes_in(shape)
    order, count = row_major_order(indices, len(sizes)), product(sizes[:-1])
    ids = tf.gather(flat_places(indices, sizes, range(len(sizes) - 1)), order)

    def softmax(values: tf.Tensor) -> tf.Tensor:
        values = tf.gather(values, order)
        powers = tf.exp(values - tf.gather(tf.math.unsorted_segment_max(values, ids, count), ids))
        return powers / tf.gather(tf.math.unsorted_segment_sum(powers, ids, count), ids)

    return with_gradient_of(
        lambda values: tf.raw_ops.SparseSoftmax(sp_indices=indices, sp_values=values, sp_shape=shape), softmax, values
    )


@tfrewrite.rule(
    "SparseFillEmptyRows", samples=sparse_sample(lambda a: tf.sparse.fill_empty_rows(a, 7.0), targets="tflite")
)
def fill_empty_rows_via_sort(
    indices: tf.Tensor, values: tf.Tensor, shape: tf.Tensor, default: tf.Tensor
) -> list[tf.Tensor]:
    """Adds an entry for every row, sorts by row, and drops those that were not needed."""
    sizes = sizes_in(shape)
    rows, every = tf.cast(indices[:, 0], tf.int32), tf.range(sizes[0])
    empty, given = tf.equal(sizes_of(rows, sizes[0]), 0), tf.size(rows)
    keys = tf.concat([rows, tf.where(empty, every, sizes[0])], 0)
    keys, order = tf.math.top_k(-keys, tf.size(keys))
    moved = tf.math.unsorted_segment_sum(tf.range(tf.size(order)), order, tf.size(order))
    order = tf.gather(order, tf.where(keys > -sizes[0])[:, 0])
    added = tf.pad(tf.cast(every, tf.int64)[:, None], [[0, 0], [0, len(sizes) - 1]])
    return [
        tf.gather(tf.concat([indices, added], 0), order),
        tf.gather(tf.concat([values, tf.fill([sizes[0]], default)], 0), order),
        empty,
        tf.cast(moved[:given], tf.int64),
    ]
