"""The converter moves a transposition past arithmetic with a constant, and then has the constant on the right."""

import numpy as np
import tensorflow as tf

from tfrewrite.engine.graph import Node, Value

_DEPTH = 8
_ARITHMETIC = ("Add", "AddV2", "Sub", "Mul", "RealDiv", "Div", "TruncateDiv")
# The converter moves the transposition past these too.
_PASSED = (*_ARITHMETIC, "Identity", "Neg", "Tanh", "Sigmoid", "Relu", "Relu6", "LeakyRelu", "Elu", "Exp", "BiasAdd")
_SWAPS = "swaps its operands, where the first is a constant and the second was transposed"


def _is_constant(value: Value, depth: int = _DEPTH) -> bool:
    """Once variables are frozen and constants folded."""
    node = value.node
    if node is None or not depth:
        return False
    if node.type in ("Const", "ReadVariableOp") or (node.type == "Mul" and any(map(_is_zero, node.inputs))):
        return True
    if node.type in ("Shape", "ZerosLike", "OnesLike"):
        return bool(node.inputs[0].shape.is_fully_defined())
    return not node.stateful and all(_is_constant(other, depth - 1) for other in node.inputs)


def _is_zero(value: Value) -> bool:
    return value.node is not None and value.node.type == "Const" and not np.any(tf.get_static_value(value.tensor))


def _is_transposed(value: Value, depth: int = _DEPTH) -> bool:
    node = value.node
    if node is None or not depth:
        return False
    if node.type in _PASSED:
        varying = [other for other in node.inputs if not _is_constant(other)]
        return bool(varying) and all(_is_transposed(other, depth - 1) for other in varying)
    if "MatMul" in node.type:  # With constants on the left, it becomes a dense layer between transpositions.
        return _is_constant(node.inputs[0]) and not _is_constant(node.inputs[1])
    return node.type in ("Transpose", "Einsum") and not _is_constant(value)


def _constant_first(node: Node) -> str | None:
    *first, second = node.inputs
    return _SWAPS if _is_transposed(second) and all(map(_is_constant, first)) else None


def _becomes_a_subtraction(node: Node) -> str | None:
    sums = [op for op in node.outputs[0].tensor.consumers() if op.type in ("Add", "AddV2")]
    with_constant = any(x.op.type in ("Const", "ReadVariableOp") for op in sums for x in op.inputs)
    return f"becomes a subtraction that {_SWAPS}" if with_constant and _is_transposed(node.inputs[0]) else None


TFLITE = {
    **dict.fromkeys(("Sub", "RealDiv", "Div", "TruncateDiv", "Reciprocal"), _constant_first),
    "Neg": _becomes_a_subtraction,
}
