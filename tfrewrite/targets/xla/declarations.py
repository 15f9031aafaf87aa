"""`tf.ensure_shape`, whose result XLA takes for zeros when it works out a size, as that of a `boolean_mask`."""

from __future__ import annotations

from tfrewrite.engine.graph import Graph, Node, Value
from tfrewrite.engine.outcome import Rejection
from tfrewrite.targets.xla.constants import READS_ONLY_SHAPES, SIZED_BY_DATA, size_inputs

_REASON = "it compiles, but under XLA a size that is computed from its result is wrong"


def rejections(graph: Graph) -> dict[Node, Rejection]:
    """A rewrite avoids it even where no size follows, since the caller's own code may compute one."""
    declared = [node for node in graph.walk() if declares_a_size(node)]
    deciding = _deciding_a_size(graph) if declared else ()
    return {node: Rejection(_REASON, only_in_rewrites=node.outputs[0] not in deciding) for node in declared}


def declares_a_size(node: Node) -> bool:
    return node.type == "EnsureShape" and node.outputs[0].used and any(node.attrs["shape"] or ())


def _deciding_a_size(graph: Graph) -> set[Value]:
    """Through a loop or a conditional, every output is taken to depend on every input."""
    nodes = [node for node in graph.walk() if node.type not in READS_ONLY_SHAPES][::-1]
    found = {value for node in nodes for value in (node.inputs if node.type in SIZED_BY_DATA else size_inputs(node))}
    count = None
    while count != len(found):
        count = len(found)
        for node in nodes:
            if not found.isdisjoint([*node.outputs, *(value for body in node.bodies for value in body.inputs)]):
                found.update(node.inputs, *(body.outputs for body in node.bodies))
    return found
