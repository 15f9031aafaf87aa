"""The values of tensors that are known while tracing."""

from __future__ import annotations

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import tensor_util


def fold_constant(tensor: tf.Tensor) -> np.ndarray | None:
    value = tensor_util.constant_value(tensor)
    value = _pinned_by_limits(tensor) if value is None else value
    value = _of_known_sizes(tensor) if value is None else value
    return tensor_util.try_evaluate_constant(tensor) if value is None else value


def _of_known_sizes(tensor: tf.Tensor) -> np.ndarray | None:
    """A ratio of sizes, such as the scale of a resize, which TensorFlow can't fold while the batch size is open."""
    op = tensor.op
    if op.type == "StridedSlice" and op.inputs[0].op.type == "Shape" and tensor.shape.rank == 1:
        sizes = tensor_util.constant_value_as_shape(tensor)
        return np.array(sizes.as_list(), tensor.dtype.as_numpy_dtype) if sizes.is_fully_defined() else None
    if op.type not in ("Cast", "RealDiv"):
        return tensor_util.constant_value(tensor)
    parts = [part for part in map(_of_known_sizes, op.inputs) if part is not None]
    if len(parts) < len(op.inputs) or not tensor.dtype.is_floating:
        return None
    return np.asarray(parts[0] if op.type == "Cast" else parts[0] / parts[1], tensor.dtype.as_numpy_dtype)


def _pinned_by_limits(tensor: tf.Tensor) -> np.ndarray | None:
    """`minimum(a, maximum(b, x))` with a <= b, as `bincount` makes of equal `minlength` and `maxlength`."""
    if tensor.op.type != "Minimum" or tensor.op.inputs[1].op.type != "Maximum" or tensor.shape.rank != 0:
        return None
    most, least = (tensor_util.constant_value(x.op.inputs[0]) for x in (tensor, tensor.op.inputs[1]))
    return most if tensor.dtype.is_integer and most is not None and least is not None and most <= least else None
