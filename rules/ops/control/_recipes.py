"""The part of a loop's body, or of a branch, that a gradient runs again."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from tfrewrite import Decline
from tfrewrite.extend import Graph, Node

Run = Callable[[Graph, Sequence[Any]], list[Any]]
READS = frozenset({"ReadVariableOp", "ResourceGather", "ResourceGatherNd", "VariableShape"})


def recipe_for(body: Graph, wanted: list[Any], unsaved: Collection[Any]) -> Graph:
    """The part of the body that makes the wanted values from values that can be saved."""
    needed, nodes, inputs = {value.node for value in wanted}, [], dict[Any, None]()
    for node in (node for node in reversed(body.nodes) if node in needed):
        require_repeatable(node)
        nodes.append(node)
        for value in node.needs:
            if value.node and (value in unsaved or value.node.type == "Const"):
                needed.add(value.node)
            elif value.node is not node and (value.node or value in body.inputs):
                inputs[value] = None
    inputs.update({value: None for value in wanted if value.node is None})
    return Graph(list(inputs), wanted, nodes[::-1])


def require_repeatable(node: Node) -> None:
    for inner in (node, *(inner for body in node.bodies for inner in body.walk())):
        if inner.stateful and not inner.bodies and inner.type not in (*READS, "Assert"):
            raise Decline(f"the gradient would have to run its {inner.type} again, which draws or changes state")
