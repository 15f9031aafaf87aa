"""Ops that convert to TFLite without an error, and then give wrong answers for some values."""

from tfrewrite.engine.graph import Node
from tfrewrite.engine.outcome import Rejection

_WRONG = {
    "IsInf": "is false for infinity",
    "Softplus": "overflows above 88",
    "Log1p": "loses values near zero",
    "Expm1": "loses values near zero",
    "TensorScatterUpdate": "gives NaN where it overwrites an infinity",
}


def known_fault(node: Node) -> Rejection | None:
    fault = _WRONG.get(node.type)
    return Rejection(f"it converts, but in TFLite it {fault}") if fault else None
