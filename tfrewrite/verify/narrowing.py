"""Finds the place at which a graph starts to fail on the target, where no op fails there on its own."""

from __future__ import annotations

import bisect

import tensorflow as tf

from tfrewrite.engine.graph import Graph, Node
from tfrewrite.engine.sandbox import draws_random_numbers
from tfrewrite.targets.base import Target
from tfrewrite.verify.compare import Tolerance
from tfrewrite.verify.pair import Pair
from tfrewrite.verify.rewrites import FailsOnTarget, errors_on_target

_NOT_ARRAYS = (tf.resource, tf.variant)


def first_failing(failure: FailsOnTarget, target: Target, tolerance: Tolerance) -> Node | None:
    """Bisects over the graph's first nodes, so it runs the target about log2(nodes) times."""
    graph = failure.graph
    ends = [node for node in graph.nodes if node.inputs and node.type != "Identity"]
    compares = failure.refusal is None and not draws_random_numbers(graph)

    def fails(last: Node) -> bool:
        start = _up_to(graph, last)
        pair = Pair(start, start, tolerance)
        try:
            if start.outputs and pair.valid([failure.sample]):
                errors_on_target(pair, [failure.sample], target, values=compares)
        except FailsOnTarget as error:
            return (error.refusal is None) == (failure.refusal is None)
        return False

    position = bisect.bisect_left(ends, True, key=fails)
    return ends[position] if position < len(ends) else None


def _up_to(graph: Graph, last: Node) -> Graph:
    """Its outputs are the values that the rest of the graph takes from these nodes."""
    count = graph.nodes.index(last) + 1
    later = {*graph.outputs, *(value for node in graph.nodes[count:] for value in node.needs)}
    made = [value for node in graph.nodes[:count] if node.inputs for value in node.outputs]
    return graph.only([value for value in made if value in later and value.dtype not in _NOT_ARRAYS])
