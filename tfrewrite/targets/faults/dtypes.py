"""Ops that convert on a dtype that their TFLite kernel can't handle, or takes for quantized numbers."""

import tensorflow as tf

from tfrewrite.engine.graph import Node
from tfrewrite.targets.faults import Fault


def _on(dtype: tf.DType, text: str) -> Fault:
    def fault(node: Node) -> str | None:
        return f"{text} on {dtype.name}" if node.inputs[0].dtype == dtype else None

    return fault


TFLITE = {
    **dict.fromkeys(["Equal", "NotEqual"], _on(tf.uint8, "aborts the process")),
    "Mean": _on(tf.uint8, "gives wrong values"),
    **dict.fromkeys(["MatMul", "BatchMatMulV2"], _on(tf.float16, "fails to run")),
}
