"""Spellings that the TFLite converter doesn't simplify into something else."""

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Capabilities, Node, Sample, emit
from tfrewrite_rules._samples import integers, normal
from tfrewrite_rules._shapes import constant
from tfrewrite_rules.ops.math._opaque import at_run_time, opaque

_FUSING = """
    Add AddV2 BiasAdd Sub Mul RealDiv Div TruncateDiv Cast MatMul BatchMatMulV2 Conv2D DepthwiseConv2dNative
""".split()  # noqa: SIM905
_FUSED_WRONGLY = ("Tile", "Sqrt", "Rsqrt", "Pow", "OneHot", "SpaceToBatchND")
_PASSED_OVER = ("Identity", "StopGradient", "Neg", "Reciprocal")
_ROWS, _TABLE, _IDS = normal(3, 4), normal(5, 3), integers(-1, 6, 8)


def _would_fuse(node: Node | None) -> bool:
    while node is not None and node.type in _PASSED_OVER:
        node = node.inputs[0].node
    return node is not None and node.type in _FUSED_WRONGLY


@tfrewrite.rule(
    _FUSING,
    targets="tflite",
    samples=[
        Sample(lambda x: tf.tile(x, [2, 1]) + 1, _ROWS, shapes=[[None, 4]]),
        Sample(lambda x: tf.math.l2_normalize(x), _ROWS),
        Sample(lambda i: tf.cast(tf.one_hot(i, 5, 1, -1), tf.float32), _IDS),
    ],
)
def keep_from_fusing(*inputs: tf.Tensor, node: Node, target: Capabilities) -> list[tf.Tensor]:
    """Passes an operand through a maximum that changes nothing, so the converter doesn't fuse the op that made it."""
    fused = [_would_fuse(value.node) and not x.dtype.is_bool for x, value in zip(inputs, node.inputs)]
    if not any(fused):
        raise tfrewrite.Decline("it is for an op that the converter would fuse with the one before")
    return emit(node, [opaque(x, target) if apart else x for x, apart in zip(inputs, fused)])


@tfrewrite.rule(
    ["Relu", "Relu6", "Maximum", "Minimum"],
    targets="tflite",
    samples=[
        Sample(lambda x, y: tf.nn.relu(x @ y), _TABLE, _ROWS),
        Sample(lambda x, y: tf.clip_by_value(tf.reshape(x @ y, [2, 10]), -1, 1), _TABLE, _ROWS),
    ],
)
def activation_apart_from_product(*inputs: tf.Tensor, node: Node, target: Capabilities) -> list[tf.Tensor]:
    """Passes a matrix product through a maximum that changes nothing, so the converter keeps its activation."""
    products = [_is_product(value.node) for value in node.inputs]
    if not any(products):
        raise tfrewrite.Decline("it is for the activation of a matrix product")
    return emit(node, [opaque(x, target) if apart else x for x, apart in zip(inputs, products)])


def _is_product(node: Node | None) -> bool:
    while node is not None and node.type in ("Identity", "StopGradient", "Reshape", "Squeeze", "ExpandDims"):
        node = node.inputs[0].node
    return node is not None and "MatMul" in node.type


@tfrewrite.rule("Mul", targets="tflite", samples=[Sample(lambda x: x * 0 + 1, _ROWS, shapes=[[None, 4]])])
def multiply_by_computed_factor(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    """Computes a constant factor at run time, because the converter can't fold a zero to a dynamic shape."""
    factor, dynamic = (x, y) if x.shape.is_fully_defined() else (y, x)
    if not factor.shape.is_fully_defined() or dynamic.shape.is_fully_defined():
        raise tfrewrite.Decline("it is for a constant times a tensor of dynamic shape")
    return dynamic * at_run_time(factor, dynamic)


def _one_hot(indices: tf.Tensor, depth: tf.Tensor) -> tf.Tensor:
    return tf.raw_ops.OneHot(indices=indices, depth=depth, on_value=1, off_value=0)


@tfrewrite.rule(
    pattern=lambda indices, depth, table: tf.raw_ops.MatMul(a=_one_hot(indices, depth), b=table),
    targets="tflite",
    samples=[Sample(lambda i: tf.one_hot(i, 5) @ _TABLE, _IDS, shapes=[[None]])],
)
def lookup_with_a_row_of_zeros(
    indices: tf.Tensor, depth: tf.Tensor, table: tf.Tensor, *, target: Capabilities
) -> tf.Tensor:
    """Sends each index that is out of range to a new row of zeros, so the product can still become a lookup."""
    if not target.lookups:
        raise tfrewrite.Decline("the target has no lookup")
    rows = int(constant(depth, "depth"))
    if indices.dtype != tf.int32 or table.dtype != tf.float32 or table.shape.rank != 2:
        raise tfrewrite.Decline("the converter makes no lookup of it")
    inside = tf.math.floormod(tf.clip_by_value(indices, -1, rows), rows + 1)
    return tf.matmul(tf.one_hot(inside, rows + 1), tf.concat([table, tf.zeros_like(table[:1])], 0))


@tfrewrite.rule(
    pattern=lambda indices, depth, table: tf.raw_ops.BatchMatMulV2(x=_one_hot(indices, depth), y=table),
    targets="tflite",
    samples=[Sample(lambda i: tf.one_hot(i, 5) @ _TABLE, _IDS.reshape(2, 4))],
)
def batched_lookup_with_a_row_of_zeros(
    indices: tf.Tensor, depth: tf.Tensor, table: tf.Tensor, *, target: Capabilities
) -> tf.Tensor:
    """The same, for indices of higher rank."""
    return lookup_with_a_row_of_zeros(indices, depth, table, target=target)


@tfrewrite.rule("StridedSlice", targets="tflite", samples=[Sample(lambda i: i[1:20], _IDS, shapes=[[None]])])
def slice_with_open_ends(
    x: tf.Tensor, begin: tf.Tensor, end: tf.Tensor, strides: tf.Tensor, *, node: Node
) -> tf.Tensor:
    """Takes x[:end][begin:], which the converter doesn't turn into a slice of a fixed size."""
    starts, stops = constant(begin, "begin"), constant(end, "end")
    masked = any(value for name, value in node.attrs.items() if name.endswith("_mask"))
    if masked or np.any(starts < 0) or np.any(constant(strides, "strides") != 1):
        raise tfrewrite.Decline("it is for a plain range along each axis")
    head = x[tuple(slice(None, min(int(stop), tf.int32.max)) for stop in stops)]
    return head[tuple(slice(int(start), None) for start in starts)] if starts.any() else head
