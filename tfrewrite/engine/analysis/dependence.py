"""Which values of a graph are computed from which others, through branches and loops."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from tfrewrite.engine.graph import Graph, Node, Value
from tfrewrite.engine.reading import CALLS, LOOPS

#: These read nothing of a tensor but its shape.
SHAPE_READERS = frozenset({"Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike"})


def dependents(graph: Graph, sources: Iterable[Value], follows: Callable[[Value], bool] = lambda _: True) -> set[Value]:
    """The sources, and all that is computed from their contents by way of values that it `follows`."""
    found = set(sources)
    _spread(graph, found, follows)
    return found


def _spread(graph: Graph, found: set[Value], follows: Callable[[Value], bool]) -> None:
    for node in graph.nodes:
        if node.bodies:
            _through_bodies(node, found, follows)
        elif node.type not in SHAPE_READERS and not found.isdisjoint(node.inputs):
            found.update(filter(follows, node.outputs))


def _through_bodies(node: Node, found: set[Value], follows: Callable[[Value], bool]) -> None:
    loop = node.type in LOOPS
    arguments = node.inputs if loop or node.type in CALLS else node.inputs[1:]
    results = node.bodies[1:] if loop else node.bodies
    deciding = node.bodies[0].outputs if loop else node.inputs[: len(node.inputs) - len(arguments)]
    before = -1
    while before < len(found):
        before = len(found)
        for body in node.bodies:
            for given in (arguments, results[0].outputs) if loop else (arguments,):
                found.update(inner for inner, outer in zip(body.inputs, given) if outer in found)
            _spread(body, found, follows)
        if not loop:
            break
    for body in results:
        found.update(outer for outer, inner in zip(node.outputs, body.outputs) if inner in found)
    if not found.isdisjoint(deciding):
        found.update(filter(follows, node.outputs))
