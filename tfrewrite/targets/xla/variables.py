"""XLA gives each variable a buffer of one size, which a compiled program can't change."""

from __future__ import annotations

from tfrewrite.engine.graph import Graph, Node, Value
from tfrewrite.engine.outcome import Rejection

USE_A_FIXED_BUFFER = (
    "use a buffer of fixed size, with a second variable that counts what is filled, and write to it with "
    "scatter_nd_update; or collect the values outside the step"
)
_KEEP_THE_SIZE = frozenset({"Identity", "Cast", "EnsureShape", "StopGradient", "Reshape", "ExpandDims", "Squeeze"})


def rejections(graph: Graph) -> dict[Node, Rejection]:
    """Each assignment that appends to its own variable. Other changes of size show when the result is run."""
    rejection = Rejection("it makes a variable grow, and XLA can't change a variable's size", remedy=USE_A_FIXED_BUFFER)
    return {node: rejection for node in graph.walk() if node.type == "AssignVariableOp" and _appends(*node.inputs)}


def _appends(handle: Value, value: Value) -> bool:
    joined = _maker(value)
    if joined is None or joined.type != "ConcatV2":
        return False
    reads = [node for node in map(_maker, joined.inputs) if node is not None and node.type == "ReadVariableOp"]
    return any(read.inputs[0] is handle for read in reads)


def _maker(value: Value) -> Node | None:
    while value.node is not None and value.node.type in _KEEP_THE_SIZE:
        value = value.node.inputs[0]
    return value.node
