"""Linear algebra that compiles, and then fails or is inexact."""

from tfrewrite.engine.graph import Node


def _pivoting(node: Node) -> str | None:
    return "fails with partial_pivoting=True" if node.attrs["partial_pivoting"] else None


def _einsum(node: Node) -> str | None:
    terms, result = node.attrs["equation"].replace("...", "").split("->")
    first, *second = map(set, terms.split(","))
    if not second:
        return "gives wrong values for a sum over one operand" if first - set(result) else None
    is_open = not all(value.shape.is_fully_defined() for value in node.inputs)
    return (
        "has the wrong shape for a dot product of open size" if is_open and first == second[0] > set(result) else None
    )


TFLITE = {"Einsum": _einsum}
XLA = {
    "Svd": "stops too early for small entries, such as 1e-4, and loses digits",
    "MatrixDeterminant": "is not zero for a singular matrix",
    "LogMatrixDeterminant": "is finite, with a sign, for a singular matrix",
    "TridiagonalSolve": _pivoting,
}
