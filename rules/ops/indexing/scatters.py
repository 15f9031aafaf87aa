"""Scatters into a tensor or a variable, as reductions by segment over its rows."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Node, Sample
from tfrewrite_rules._samples import normal
from tfrewrite_rules._shapes import dims
from tfrewrite_rules.ops.math._real import with_gradient_of
from tfrewrite_rules.ops.reductions._segments import as_rows, extremes, overwritten, product, sizes_of

_INDICES = np.array([[2], [0], [2]], "int32")


def _sample(scatter: Callable[..., tf.Tensor]) -> list[Sample]:
    shapes = [[None, 3], [None, 1], [None, 3]]
    inputs = normal(4, 3), _INDICES, normal(3, 3, seed=1)
    return [Sample(lambda *x: scatter(*x), *inputs, shapes=shapes, targets="tflite")]


def _scattered(
    combine: Callable[..., tf.Tensor], node: Node, tensor: tf.Tensor, indices: tf.Tensor, updates: tf.Tensor
) -> tf.Tensor:
    """`combine` takes the tensor's rows, a row number for each update, and the updates as rows."""
    if indices.shape.rank == 1:
        indices = indices[:, None]
    depth, sizes = dims(indices)[-1], dims(tensor)
    if not isinstance(depth, int):
        raise tfrewrite.Decline("the last dimension of its indices is unknown; declare it with tf.ensure_shape")
    coordinates = tf.cast(as_rows(indices, indices.shape.rank - 1), tf.int32)
    strides = [product(sizes[axis + 1 : depth]) for axis in range(depth)]
    ids = tf.reduce_sum(coordinates * tf.stack(strides), 1)
    if node.attrs.get("bad_indices_policy") == "IGNORE":
        ids = tf.where(tf.reduce_all((coordinates >= 0) & (coordinates < tf.stack(sizes[:depth])), 1), ids, -1)
    flat_updates = tf.reshape(updates, [dims(ids)[0], product(sizes[depth:])])
    return tf.reshape(combine(as_rows(tensor, depth), ids, flat_updates), sizes)


@tfrewrite.rule("TensorScatterUpdate", samples=_sample(tf.tensor_scatter_nd_update))
def scatter_update_via_gather(tensor: tf.Tensor, indices: tf.Tensor, updates: tf.Tensor, *, node: Node) -> tf.Tensor:
    """Gathers each row from the last update that names it, or else from the tensor."""
    return with_gradient_of(
        lambda tensor, updates: tf.tensor_scatter_nd_update(tensor, indices, updates),
        lambda tensor, updates: _scattered(overwritten, node, tensor, indices, updates),
        tensor,
        updates,
    )


@tfrewrite.rule(("TensorScatterAdd", "TensorScatterSub"), samples=_sample(tf.tensor_scatter_nd_add))
def scatter_add_via_segments(tensor: tf.Tensor, indices: tf.Tensor, updates: tf.Tensor, *, node: Node) -> tf.Tensor:
    """Adds or subtracts the sum of each row's updates."""

    def combine(rows: tf.Tensor, ids: tf.Tensor, updates: tf.Tensor) -> tf.Tensor:
        sums = tf.math.unsorted_segment_sum(updates, ids, dims(rows)[0])
        return rows + sums if node.type.endswith("Add") else rows - sums

    return _scattered(combine, node, tensor, indices, updates)


@tfrewrite.rule(("TensorScatterMax", "TensorScatterMin"), samples=_sample(tf.tensor_scatter_nd_max))
def scatter_extreme_via_segments(tensor: tf.Tensor, indices: tf.Tensor, updates: tf.Tensor, *, node: Node) -> tf.Tensor:
    """Compares each row with the largest or smallest of its updates."""
    largest = node.type.endswith("Max")
    original = tf.tensor_scatter_nd_max if largest else tf.tensor_scatter_nd_min

    def combine(rows: tf.Tensor, ids: tf.Tensor, updates: tf.Tensor) -> tf.Tensor:
        count, few = dims(rows)[0], dims(updates)[0]
        beats = tf.greater if largest else tf.less
        if not (isinstance(count, int) and isinstance(few, int) and 0 < few < count):
            best = extremes(updates, ids, count, largest)
            return tf.where((sizes_of(ids, count)[:, None] > 0) & beats(best, rows), best, rows)
        # Only the named rows are compared. The last update of each stands for it.
        named = tf.maximum(ids, 0)
        last = tf.where(ids < 0, ids, tf.gather(tf.math.unsorted_segment_max(tf.range(few), ids, count), named))
        best, old = extremes(updates, last, few, largest), tf.gather(rows, named)
        return overwritten(rows, ids, tf.where(beats(best, old), best, old))

    return with_gradient_of(
        lambda tensor, updates: original(tensor, indices, updates),
        lambda tensor, updates: _scattered(combine, node, tensor, indices, updates),
        tensor,
        updates,
    )


def _on_a_variable(function: Callable[..., tf.Tensor]) -> Callable[..., tf.Tensor]:
    variables: list[tf.Variable] = []

    def sample(*inputs: tf.Tensor) -> tf.Tensor:
        if not variables:
            with tf.init_scope():
                variables.append(tf.Variable(normal(4, 3)))
        return function(variables[0], *inputs)

    return sample


@tfrewrite.rule(
    ("ResourceScatterNdMax", "ResourceScatterNdMin"),
    targets="xla",
    samples=[Sample(_on_a_variable(lambda v, i, u: v.scatter_nd_max(i, u) + 0), _INDICES, normal(3, 3), targets="xla")],
)
def variable_scatter_via_assign(handle: tf.Tensor, indices: tf.Tensor, updates: tf.Tensor, *, node: Node) -> None:
    """Reads the variable, scatters into its value and assigns that."""
    scatter = tf.tensor_scatter_nd_max if node.type.endswith("Max") else tf.tensor_scatter_nd_min
    value = tf.raw_ops.ReadVariableOp(resource=handle, dtype=updates.dtype)
    tf.raw_ops.AssignVariableOp(resource=handle, value=scatter(value, indices, updates))


@tfrewrite.rule(
    "ResourceGatherNd", samples=[Sample(_on_a_variable(lambda v, i: tf.gather_nd(v, i)), _INDICES, targets="xla")]
)
def variable_gather_via_read(handle: tf.Tensor, indices: tf.Tensor, *, dtype: tf.DType) -> tf.Tensor:
    """Reads the variable and gathers from its value."""
    return tf.gather_nd(tf.raw_ops.ReadVariableOp(resource=handle, dtype=dtype), indices)


def _gathered_in_a_loop(variable: tf.Variable, indices: tf.Tensor) -> tf.Tensor:
    step = lambda i, total: (i + 1, total + tf.gather(variable, indices[i]))
    return tf.while_loop(lambda i, _: i < 2, step, [1, tf.gather(variable, indices[0])])[1]


@tfrewrite.rule("ResourceGather", samples=[Sample(_on_a_variable(_gathered_in_a_loop), _INDICES, targets="tflite")])
def gather_from_value(resource: tf.Tensor, indices: tf.Tensor, *, dtype: tf.DType, batch_dims: int) -> tf.Tensor:
    """Reads the variable, and gathers from its value: for an embedding inside a decoder's loop."""
    return tf.gather(tf.raw_ops.ReadVariableOp(resource=resource, dtype=dtype), indices, batch_dims=batch_dims)
