"""Elementwise ops that lose part of their range, round otherwise, or fail to broadcast."""

import numpy as np
import tensorflow as tf

from tfrewrite.engine.graph import Node, Value
from tfrewrite.targets.tflite.faults._surroundings import is_constant, producer, static_value

_KEEP_SHAPE = ("Real", "Imag", "Cast", "Neg", "Abs", "Sin", "Cos", "Tanh", "Sqrt", "Square")
_BOUNDED = ("Tanh", "Sigmoid", "Relu6", "Softmax", "Softsign", "Sin", "Cos")
# Up to this whole divisor, a float32 quotient rounds up to a whole number only where it is larger than 16,000.
_LARGEST_SAFE_DIVISOR = 1024


def _infinite_constant(node: Node) -> str | None:
    constants = [
        v.node.attrs["value"] for v in node.inputs if v.dtype.is_floating and v.node and v.node.type == "Const"
    ]
    if len(constants) == 1 and np.isinf(tf.make_ndarray(constants[0])).any():
        return "compares with the largest float instead of infinity"
    return None


def _broadcasts_open_shapes(node: Node) -> str | None:
    x, y = (value.shape for value in node.inputs)
    if not node.inputs[0].dtype.is_floating or (x.is_fully_defined() and y.is_fully_defined()):
        return None
    # Above rank 4 the converter broadcasts for the select in these two, even where the shapes are alike.
    broadcasts = x != y or (node.type.endswith("NoNan") and (x.rank or 0) > 4)
    return "can fail to broadcast open dimensions" if broadcasts else None


def _never_broadcasts(node: Node) -> str | None:
    y, x = node.inputs
    alike = (y.shape.is_fully_defined() and y.shape == x.shape) or _shape_source(y) is _shape_source(x)
    return None if alike else "doesn't broadcast: it reads past the smaller operand, or gives the first one's shape"


def _keeps_shape(node: Node) -> bool:
    same_width = node.type == "Bitcast" and node.inputs[0].dtype.size == node.outputs[0].dtype.size
    return same_width or node.type in ("Identity", *_KEEP_SHAPE)


def _shape_source(value: Value) -> Value:
    """Values with one source have one shape at run time."""
    while value.node is not None and _keeps_shape(value.node):
        value = value.node.inputs[0]
    select = producer(value, "SelectV2")
    if select and select.inputs[1] is select.inputs[2]:
        comparison = producer(select.inputs[0], "Less")
        return select.inputs[0] if comparison and select.inputs[1] in comparison.inputs else value
    broadcast = producer(value, "BroadcastTo")
    return broadcast.inputs[1] if broadcast else value


def _divides_in_float64(node: Node) -> str | None:
    if node.outputs[0].dtype != tf.float32 or is_constant(node.outputs[0]):
        return None
    divisor = static_value(node.inputs[1])
    if divisor is not None:
        whole = (divisor == np.round(divisor)) & (divisor != 0) & (np.abs(divisor) <= _LARGEST_SAFE_DIVISOR)
        if np.all(whole | (np.abs(np.frexp(divisor)[0]) == 0.5)):
            return None
    return "divides in float64, so that 0.5 // 0.1 is 4 and not 5, and fails on a divisor of zero"


def _saturates(node: Node) -> str | None:
    """A computed exponent is left: to mend that takes a loop."""
    exponent = static_value(node.inputs[1]) if node.outputs[0].dtype == tf.int32 else None
    overflows = exponent is not None and not exponent.ndim and exponent > 1 and not is_constant(node.inputs[0])
    return "gives the least int32 where the power should wrap around" if overflows else None


def _overflows(node: Node) -> str | None:
    """Mish, x * tanh(softplus(x)), is x either way, and a bounded argument never gets that far."""
    tanhs = _consumers(node.outputs[0].tensor)
    products = [op for tanh in tanhs if tanh.type == "Tanh" for op in _consumers(tanh.outputs[0])]
    gated = all(op.type == "Mul" and any(x is node.op.inputs[0] for x in op.inputs) for op in products)
    is_mish = bool(products) and gated and all(op.type == "Tanh" for op in tanhs)
    return None if is_mish or producer(node.inputs[0], *_BOUNDED) else "overflows above 88"


def _consumers(tensor: tf.Tensor) -> list[tf.Operation]:
    """Copies are passed over, but for one that nothing reads: the function returns that."""
    further = [(op, _consumers(op.outputs[0]) if op.type == "Identity" else []) for op in tensor.consumers()]
    return [user for op, later in further for user in later or [op]]


FAULTS = {
    **dict.fromkeys(("DivNoNan", "MulNoNan", "Xdivy", "Xlogy"), _broadcasts_open_shapes),
    "Atan2": _never_broadcasts,
    "FloorDiv": _divides_in_float64,
    "Pow": _saturates,
    "IsInf": "is false for infinity",
    "Softplus": _overflows,
    "Log1p": "loses values near zero",
    "Xlog1py": "loses values near zero",
    "Expm1": "loses values near zero",
    **dict.fromkeys(("Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual"), _infinite_constant),
}
