"""`tf.map_fn` over the rows of a ragged tensor, or with rows of different lengths as its results."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfrewrite import Decline
from tfrewrite.extend import Node, Sample, lowering
from tfrewrite_rules._samples import normal

_ONE_AXIS = "it covers ragged tensors with one ragged axis, whose rows are dense"


class _Rows(NamedTuple):
    """Stands for the encoded rows of a ragged tensor, and for the list of them."""

    values: tf.Tensor
    splits: tf.Tensor


class _Filled(NamedTuple):
    """Stands for the stack of a list's encoded rows."""

    handle: tf.Tensor


def _holds_rows(node: Node) -> bool:
    return node.type in ("RaggedTensorToVariant", "RaggedTensorFromVariant") or (
        node.attrs.get("element_dtype") == tf.variant
    )


def _is_beside_rows(node: Node) -> bool:
    """The converter may name any one of a loop's lists."""
    others = node.op.graph.get_operations() if "TensorList" in node.type else ()
    return _holds_rows(node) or any(op.type == "RaggedTensorToVariant" for op in others)


def _decoder(tensor: tf.Tensor) -> tf.Operation:
    """The op that makes a ragged tensor of this list in the end. Only that knows the dtype of its rows."""
    for op in tensor.consumers():
        if op.type == "RaggedTensorFromVariant":
            return op
        if op.type in ("Identity", "While", "StatelessWhile", "TensorListStack"):
            return _decoder(op.outputs[[x is tensor for x in op.inputs].index(True)])
    raise Decline("it covers the lists that tf.map_fn makes of ragged rows")


def _positive(x: tf.Tensor) -> list[tf.Tensor]:
    rows = tf.map_fn(lambda row: row[row > 0], x, fn_output_signature=tf.RaggedTensorSpec([None], ragged_rank=0))
    return [rows.values, rows.row_splits]


def _sums(x: tf.Tensor, splits: tf.Tensor) -> tf.Tensor:
    rows = tf.RaggedTensor.from_row_splits(x, splits, validate=False)
    return tf.map_fn(tf.reduce_sum, rows, fn_output_signature=tf.float32)


@lowering(
    when=_is_beside_rows,
    targets="tflite",
    samples=[Sample(_positive, normal(3, 4)), Sample(_sums, normal(5), np.array([0, 2, 2, 5]))],
)
def ragged_rows_in_plain_lists(node: Node, inputs: list[Any]) -> list[Any] | None:
    """Keeps each row of a ragged tensor as a dense one, in place of its encoding as a variant."""
    if node.type == "RaggedTensorToVariant":
        *splits, values = inputs
        if len(splits) != node.attrs["batched_input"]:
            raise Decline(_ONE_AXIS)
        return [_Rows(values, tf.cast(splits[0], tf.int32)) if splits else values]
    if node.type == "RaggedTensorFromVariant":
        return _decoded(node, inputs[0])
    if node.type == "Identity" and node.inputs[0].dtype == tf.variant:
        return inputs
    if inputs and isinstance(inputs[0], _Rows):
        return [_of_rows(node, *inputs)]
    if not _holds_rows(node):
        return None
    if node.type == "TensorListReserve":
        dtype = _decoder(node.outputs[0].tensor).get_attr("Tvalues")
        return [tf.raw_ops.TensorListReserve(element_shape=-1, num_elements=inputs[1], element_dtype=dtype)]
    if node.type == "TensorListSetItem":
        return [tf.raw_ops.TensorListSetItem(input_handle=inputs[0], index=inputs[1], item=inputs[2])]
    if node.type == "TensorListStack":
        return [_Filled(inputs[0])]
    raise Decline(f"it doesn't cover {node.type} on a list of ragged rows")


def _of_rows(node: Node, rows: _Rows, *others: tf.Tensor) -> Any:
    if node.type == "TensorListFromTensor":
        return rows
    if node.type == "TensorListGetItem":
        return rows.values[rows.splits[others[0]] : rows.splits[others[0] + 1]]
    if node.type == "Shape":
        return tf.shape(rows.splits, node.attrs["out_type"]) - 1
    raise Decline(f"it doesn't cover {node.type} on the encoded rows of a ragged tensor")


def _decoded(node: Node, encoded: Any) -> list[tf.Tensor]:
    if node.attrs["output_ragged_rank"] != isinstance(encoded, _Filled):
        raise Decline(_ONE_AXIS)
    if not isinstance(encoded, _Filled):
        return [encoded]
    shape = node.outputs[-1].shape
    values, lengths = tf.raw_ops.TensorListConcatV2(
        input_handle=encoded.handle,
        element_shape=-1 if shape.rank is None else [-1 if size is None else size for size in [None, *shape[1:]]],
        leading_dims=tf.zeros([0], tf.int64),
        element_dtype=node.attrs["Tvalues"],
    )
    return [tf.cast(tf.cumsum(tf.pad(tf.cast(lengths, tf.int32), [[1, 0]])), node.attrs["Tsplits"]), values]
