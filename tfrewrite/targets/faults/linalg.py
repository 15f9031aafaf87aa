"""Linear algebra that compiles, and then fails or is inexact."""

from tfrewrite.engine.graph import Node


def _pivoting(node: Node) -> str | None:
    return "fails with partial_pivoting=True" if node.attrs["partial_pivoting"] else None


XLA = {
    "Svd": "stops too early for small entries, such as 1e-4, and loses digits",
    "MatrixDeterminant": "is not zero for a singular matrix",
    "LogMatrixDeterminant": "is finite, with a sign, for a singular matrix",
    "TridiagonalSolve": _pivoting,
}
