"""A rough measure of the time that a graph takes in an interpreter, where each op is one pass over its tensors."""

from __future__ import annotations

import math

from tfrewrite.engine.analysis.dependence import dependents
from tfrewrite.engine.graph import Graph, Node, Value
from tfrewrite.engine.reading import LOOPS

# In the time that an elementwise op takes for one value.
_START_OF_AN_OP = 200
_PRODUCTS_IN_ONE_STEP = 8
# Guesses for what is not known while tracing.
_OPEN_SIZE, _OPEN_RANK, _TURNS = 16, 2, 8
_FREE = frozenset({"Identity", "IdentityN", "StopGradient", "EnsureShape"})
# These take no longer for a larger input.
_PICKING = ("Gather", "Slice", "Shape", "Size")


def cost(graph: Graph) -> float:
    """What comes from constants alone is folded, and costs nothing."""
    return _cost(graph, dependents(graph, [*graph.inputs, *(value for value, _ in graph.captures)]))


def _cost(graph: Graph, varying: set[Value]) -> float:
    total = 0.0
    for node in graph.nodes:
        if node.bodies:
            bodies = [_cost(body, varying) for body in node.bodies]
            total += _START_OF_AN_OP + (_TURNS * sum(bodies) if node.type in LOOPS else max(bodies))
        elif node.type not in _FREE and (node.stateful or not varying.isdisjoint(node.inputs)):
            total += _START_OF_AN_OP + _work(node)
    return total


def _work(node: Node) -> float:
    written = sum(math.prod(_sizes(value)) for value in node.outputs)
    if "MatMul" in node.type:
        transposed = node.attrs.get("transpose_a") or node.attrs.get("adj_x")
        return written * (1 + _sizes(node.inputs[0])[-2 if transposed else -1] / _PRODUCTS_IN_ONE_STEP)
    if node.type in ("Conv2D", "Conv3D"):
        return written * (1 + math.prod(_sizes(node.inputs[1])[:-1]) / _PRODUCTS_IN_ONE_STEP)
    if any(word in node.type for word in _PICKING):
        return written
    return max([written, *(math.prod(_sizes(value)) for value in node.inputs)])


def _sizes(value: Value) -> list[int]:
    sizes = [None] * _OPEN_RANK if value.shape.rank is None else value.shape
    return [_OPEN_SIZE if size is None else size for size in sizes]
