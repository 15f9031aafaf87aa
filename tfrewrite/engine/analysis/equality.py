"""Tells whether two traces compute the same thing, so that what is known of one holds for the other."""

from __future__ import annotations

from typing import Any

from tfrewrite.engine.graph import Graph, Value


def same_values(first: Graph, second: Graph) -> bool:
    """True if they differ only in names and identity ops. False, to be safe, with effects or control flow."""
    numbers: dict[Any, int] = {}
    outputs = _numbered_outputs(first, numbers)
    return outputs is not None and first.specs == second.specs and outputs == _numbered_outputs(second, numbers)


def _numbered_outputs(graph: Graph, numbers: dict[Any, int]) -> list[int] | None:
    """Values that the same ops make from the same inputs get the same number."""

    def number(*key: Any) -> int:
        return numbers.setdefault(key, len(numbers))

    of: dict[Value, int] = {value: number("input", i) for i, value in enumerate(graph.inputs)}
    of.update({value: number("capture", id(tensor)) for value, tensor in graph.captures})
    for node in graph.nodes:
        if node.bodies or (node.stateful and node.type not in ("ReadVariableOp", "ResourceGather")):
            return None
        inputs = [of[value] for value in node.inputs]
        if node.type == "Identity" and node.outputs[0].shape == node.inputs[0].shape:
            of[node.outputs[0]] = inputs[0]
        else:
            made = number(node.kind, *inputs)
            of.update({value: number(made, i, str(value.shape)) for i, value in enumerate(node.outputs)})
    return [of[value] for value in graph.outputs]
