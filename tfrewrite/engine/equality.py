"""Tells whether two traces compute the same thing, so that what is known of one holds for the other."""

from __future__ import annotations

import hashlib
import weakref
from dataclasses import dataclass

from tfrewrite.engine.graph import Graph, Node, Value
from tfrewrite.engine.reading import CALLS

_REPEATABLE = ("ReadVariableOp", "ResourceGather", "Assert")


@dataclass(frozen=True)
class Structure:
    """Digests of a graph, in which a captured tensor counts by its id. They hold only while the graph lives."""

    #: Equal for graphs that differ only in names, in identity ops and in the order of their nodes.
    values: bytes
    #: Equal for graphs that differ only in names.
    nodes: bytes


_known: weakref.WeakKeyDictionary[Graph, Structure | None] = weakref.WeakKeyDictionary()


def same_values(first: Graph, second: Graph) -> bool:
    """False, to be safe, for graphs with effects."""
    one, other = structure_of(first), structure_of(second)
    return one is not None and other is not None and one.values == other.values


def structure_of(graph: Graph) -> Structure | None:
    """None for a graph with effects, or with a call that means more than its body."""
    if graph not in _known:
        _known[graph] = _structure(graph)
    return _known[graph]


def _structure(graph: Graph) -> Structure | None:
    of = {value: _digest("input", i, *_form(value)) for i, value in enumerate(graph.inputs)}
    inputs, nodes, assertions = list(of.values()), [], []
    of.update({value: _digest("capture", id(tensor)) for value, tensor in graph.captures})
    for node in graph.nodes:
        bodies = [body for body in map(_structure, node.bodies) if body is not None]
        has_effects = node.stateful and not node.bodies and node.type not in _REPEATABLE
        if has_effects or node.type in CALLS or len(bodies) < len(node.bodies):
            return None
        made = _digest(*_operation(node), *(body.values for body in bodies), *(of[value] for value in node.inputs))
        nodes += [made, *(body.nodes for body in bodies)]
        assertions += [made] if node.stateful and (node.bodies or node.type == "Assert") else []
        if node.type == "Identity" and node.outputs[0].shape == node.inputs[0].shape:
            of[node.outputs[0]] = of[node.inputs[0]]
        else:
            of.update({value: _digest(made, i, *_form(value)) for i, value in enumerate(node.outputs)})
    values = _digest(*inputs, "gives", *(of[value] for value in graph.outputs), "asserts", *assertions)
    return Structure(values, _digest(values, *nodes))


def _operation(node: Node) -> list[str | bytes]:
    """The attributes of a branch or a loop only name its functions, which each trace numbers anew."""
    return [node.type, *(part for attr in (() if node.bodies else node.kind[1]) for part in attr)]


def _form(value: Value) -> tuple[str, str]:
    return value.dtype.name, str(value.shape)


def _digest(*parts: str | bytes | int) -> bytes:
    total = hashlib.sha256()
    for part in parts:
        data = part if isinstance(part, bytes) else str(part).encode()
        total.update(len(data).to_bytes(8, "little"))
        total.update(data)
    return total.digest()
