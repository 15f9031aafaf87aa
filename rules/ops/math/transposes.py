"""Arithmetic after a transposition, whose operands the TFLite converter can swap."""

import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Capabilities, Node, Sample, emit
from tfrewrite_rules._samples import normal
from tfrewrite_rules.ops.math._opaque import opaque

_DEPTH = 8


def _follows_a_transposition(node: Node | None, depth: int = _DEPTH) -> bool:
    if node is None or not depth or node.type == "Maximum":
        return False
    transposes = node.type in ("Transpose", "Einsum") or "MatMul" in node.type
    return transposes or any(_follows_a_transposition(value.node, depth - 1) for value in node.inputs[:2])


@tfrewrite.rule(
    ("Sub", "RealDiv", "Div", "TruncateDiv", "Reciprocal", "Neg"),
    targets="tflite",
    samples=[Sample(lambda x: (1 - tf.transpose(x), 2 / tf.transpose(x * 3)), normal(2, 3))],
)
def keep_operands_in_order(*inputs: tf.Tensor, node: Node, target: Capabilities) -> list[tf.Tensor]:
    """Passes the transposed operand through a maximum that changes nothing, so the converter leaves it in its place."""
    *first, second = inputs
    if second.dtype not in (tf.float32, tf.int32, tf.int64) or not _follows_a_transposition(node.inputs[-1].node):
        raise tfrewrite.Decline("it is for arithmetic after a transposition")
    return emit(node, [*first, opaque(second, target)])
