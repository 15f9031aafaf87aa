"""Linear algebra that compiles, and then fails or is inexact."""

from tfrewrite.engine.graph import Node


def _einsum(node: Node) -> str | None:
    terms, result = node.attrs["equation"].replace("...", "").split("->")
    first, *second = map(set, terms.split(","))
    if not second:
        return "gives wrong values for a sum over one operand" if first - set(result) else None
    is_open = not all(value.shape.is_fully_defined() for value in node.inputs)
    return (
        "has the wrong shape for a dot product of open size" if is_open and first == second[0] > set(result) else None
    )


FAULTS = {"Einsum": _einsum}
