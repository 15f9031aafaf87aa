"""Ops that convert on a dtype that their TFLite kernel can't handle, or takes for quantized numbers."""

import tensorflow as tf

from tfrewrite.engine.graph import Node
from tfrewrite.targets.known_faults import Fault
from tfrewrite.targets.tflite.faults._surroundings import is_constant


def _on(dtype: tf.DType, text: str) -> Fault:
    def fault(node: Node) -> str | None:
        return f"{text} on {dtype.name}" if node.inputs[0].dtype == dtype else None

    return fault


def _float16_along_computed_axes(node: Node) -> str | None:
    fails = node.inputs[0].dtype == tf.float16 and not is_constant(node.inputs[1])
    return "fails to run on float16 unless its axes are constant" if fails else None


FAULTS = {
    **dict.fromkeys(["Equal", "NotEqual"], _on(tf.uint8, "aborts the process")),
    "Mean": (_on(tf.uint8, "gives wrong values"), _float16_along_computed_axes),
    **dict.fromkeys(["Sum", "Max"], _float16_along_computed_axes),
    **dict.fromkeys(["MatMul", "BatchMatMulV2"], _on(tf.float16, "fails to run")),
}
