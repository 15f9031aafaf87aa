"""The converter moves a transposition past arithmetic with a constant, and then has the constant on the right."""

from tfrewrite.engine.graph import Node, Value
from tfrewrite.targets.tflite.faults._surroundings import DEPTH, is_constant

_ARITHMETIC = ("Add", "AddV2", "Sub", "Mul", "RealDiv", "Div", "TruncateDiv")
# The converter moves the transposition past these too.
_PASSED = (*_ARITHMETIC, "Identity", "Neg", "Tanh", "Sigmoid", "Relu", "Relu6", "LeakyRelu", "Elu", "Exp", "BiasAdd")
_SWAPS = "swaps its operands, where the first is a constant and the second was transposed"


def _is_transposed(value: Value, depth: int = DEPTH) -> bool:
    node = value.node
    if node is None or not depth:
        return False
    if node.type in _PASSED:
        varying = [other for other in node.inputs if not is_constant(other)]
        return bool(varying) and all(_is_transposed(other, depth - 1) for other in varying)
    if "MatMul" in node.type:  # With constants on the left, it becomes a dense layer between transpositions.
        return is_constant(node.inputs[0]) and not is_constant(node.inputs[1])
    return node.type in ("Transpose", "Einsum") and not is_constant(value)


def _constant_first(node: Node) -> str | None:
    *first, second = node.inputs
    return _SWAPS if _is_transposed(second) and all(map(is_constant, first)) else None


def _becomes_a_subtraction(node: Node) -> str | None:
    sums = [op for op in node.outputs[0].tensor.consumers() if op.type in ("Add", "AddV2")]
    with_constant = any(x.op.type in ("Const", "ReadVariableOp") for op in sums for x in op.inputs)
    return f"becomes a subtraction that {_SWAPS}" if with_constant and _is_transposed(node.inputs[0]) else None


FAULTS = {
    **dict.fromkeys(("Sub", "RealDiv", "Div", "TruncateDiv", "Reciprocal"), _constant_first),
    "Neg": _becomes_a_subtraction,
}
