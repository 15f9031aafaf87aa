"""Writes to a part of a variable, which TFLite can only read and assign whole."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Node, Sample
from tfrewrite_rules._samples import normal
from tfrewrite_rules._shapes import dims

_SCATTERS = {
    "Update": tf.tensor_scatter_nd_update,
    "Add": tf.tensor_scatter_nd_add,
    "Sub": tf.tensor_scatter_nd_sub,
    "Max": tf.tensor_scatter_nd_max,
    "Min": tf.tensor_scatter_nd_min,
}


def _sample(write: Callable[..., Any], *inputs: np.ndarray) -> Sample:
    variables: list[tf.Variable] = []

    def function(*tensors: tf.Tensor) -> tf.Tensor:
        if not variables:
            with tf.init_scope():
                variables.append(tf.Variable(normal(4, 3)))
        write(variables[0], *tensors)
        return variables[0] * 2

    return Sample(function, *inputs)


def _update(handle: tf.Tensor, dtype: tf.DType, change: Callable[[tf.Tensor], tf.Tensor]) -> None:
    tf.raw_ops.AssignVariableOp(resource=handle, value=change(tf.raw_ops.ReadVariableOp(resource=handle, dtype=dtype)))


@tfrewrite.rule(
    [f"ResourceScatter{form}{kind}" for form in ("", "Nd") for kind in _SCATTERS],
    targets="tflite",
    samples=[
        _sample(lambda v, i, u: v.scatter_add(tf.IndexedSlices(u, i)), np.array([2, 0, 2], "int32"), normal(3, 3)),
        _sample(lambda v, i, u: v.scatter_nd_update(i, u), np.array([[2, 1], [0, 0]], "int32"), normal(2)),
    ],
)
def variable_scatter_as_whole(handle: tf.Tensor, indices: tf.Tensor, updates: tf.Tensor, *, node: Node) -> None:
    """Reads the variable, scatters into its value and assigns that."""
    kind = node.type.removeprefix("ResourceScatter")

    def scattered(value: tf.Tensor) -> tf.Tensor:
        if kind.startswith("Nd"):
            return _SCATTERS[kind[2:]](value, indices, updates)
        rows = tf.broadcast_to(updates, [*dims(indices), *dims(value)[1:]]) if updates.shape.rank == 0 else updates
        return _SCATTERS[kind](value, tf.reshape(indices, [-1, 1]), tf.reshape(rows, [-1, *dims(value)[1:]]))

    _update(handle, updates.dtype, scattered)


@tfrewrite.rule(
    "ResourceStridedSliceAssign",
    targets="tflite",
    samples=[_sample(lambda v, i, u: v[i, 1:].assign(u), np.array(2, "int32"), normal(2))],
)
def variable_slice_as_whole(
    handle: tf.Tensor, begin: tf.Tensor, end: tf.Tensor, strides: tf.Tensor, part: tf.Tensor, *, node: Node
) -> None:
    """Takes the same slice of the elements' positions, and scatters the new values there."""
    masks = {name: value for name, value in node.attrs.items() if name.endswith("_mask")}

    def replaced(value: tf.Tensor) -> tf.Tensor:
        positions = tf.strided_slice(tf.reshape(tf.range(tf.size(value)), dims(value)), begin, end, strides, **masks)
        new = part if part.shape.is_compatible_with(positions.shape) else tf.broadcast_to(part, tf.shape(positions))
        flat = tf.tensor_scatter_nd_update(
            tf.reshape(value, [-1]), tf.reshape(positions, [-1, 1]), tf.reshape(new, [-1])
        )
        return tf.reshape(flat, dims(value))

    _update(handle, part.dtype, replaced)
