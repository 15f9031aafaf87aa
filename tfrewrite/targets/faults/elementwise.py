"""Elementwise ops that lose part of their range."""

import numpy as np
import tensorflow as tf

from tfrewrite.engine.graph import Node


def _infinite_constant(node: Node) -> str | None:
    constants = [
        v.node.attrs["value"] for v in node.inputs if v.dtype.is_floating and v.node and v.node.type == "Const"
    ]
    if len(constants) == 1 and np.isinf(tf.make_ndarray(constants[0])).any():
        return "compares with the largest float instead of infinity"
    return None


def _broadcasts_open_shapes(node: Node) -> str | None:
    x, y = (value.shape for value in node.inputs)
    risky = x != y and not (x.is_fully_defined() and y.is_fully_defined()) and node.inputs[0].dtype.is_floating
    return "can fail to broadcast open dimensions" if risky else None


TFLITE = {
    **dict.fromkeys(("DivNoNan", "MulNoNan", "Xdivy", "Xlogy"), _broadcasts_open_shapes),
    "IsInf": "is false for infinity",
    "Softplus": "overflows above 88",
    "Log1p": "loses values near zero",
    "Xlog1py": "loses values near zero",
    "Expm1": "loses values near zero",
    **dict.fromkeys(("Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual"), _infinite_constant),
}

XLA = {"Ndtri": "loses the digits of a small probability, and is infinite below 3e-8"}
