"""Ops that XLA compiles, and then crashes on or gets wrong for some values."""

import tensorflow as tf

from tfrewrite.engine.graph import Node
from tfrewrite.targets.known_faults import OF_COMPILERS, KnownFaults

# Up to these sizes, comparing every value with a whole row is about as fast as a search.
_SHORT_ROW, _FEW_PAIRS = 64, 1 << 20


def _spreads_nan(node: Node) -> str | None:
    return "turns a whole patch into NaN for one infinite pixel" if node.inputs[0].dtype.is_floating else None


def _explicitly_padded(node: Node) -> str | None:
    return "fails on explicit padding" if node.attrs["padding"] == "EXPLICIT" else None


def _size_pinned_by_limits(node: Node) -> str | None:
    cap = node.inputs[1].node
    floor = cap.inputs[1].node if cap is not None and cap.type == "Minimum" else None
    if cap is None or floor is None or floor.type != "Maximum":
        return None
    most, least = (tf.get_static_value(limit.inputs[0].tensor) for limit in (cap, floor))
    pinned = most is not None and least is not None and most <= least
    return "is compiled again for each new input, though its size is fixed" if pinned else None


def _quadratic_search(node: Node) -> str | None:
    rows, values = (value.shape for value in node.inputs)
    length, count = rows[1] if rows.rank else None, values.num_elements()
    cheap = length is not None and (length <= _SHORT_ROW or (count is not None and length * count <= _FEW_PAIRS))
    return None if cheap else "compares every value with its whole row, which can take all the memory"


def _of_constant_zeros(node: Node) -> str | None:
    known = (tf.get_static_value(value.tensor) for value in node.inputs)
    is_safe = any(x is not None and x.all() for x in known)
    return None if is_safe else "is NaN at the origin wherever the compiler knows both zeros, as in padding"


def _pivoting(node: Node) -> str | None:
    return "fails with partial_pivoting=True" if node.attrs["partial_pivoting"] else None


FAULTS = {
    "AdjustHue": "turns a pixel grey if all its channels are negative",
    "Atan2": _of_constant_zeros,
    "ExtractImagePatches": _spreads_nan,
    "MaxPool": _explicitly_padded,
    "MaxPoolGrad": _explicitly_padded,
    "NonMaxSuppressionV3": "takes boxes with equal scores in another order, and fails on fewer boxes than its limit",
    "NonMaxSuppressionV4": "takes boxes with equal scores in another order, and pads with indices that are not zero",
    **dict.fromkeys(("LowerBound", "UpperBound"), _quadratic_search),
    **dict.fromkeys(("Bincount", "DenseBincount"), _size_pinned_by_limits),
    "Svd": "stops too early for small entries, such as 1e-4, and loses digits",
    "MatrixDeterminant": "is not zero for a singular matrix",
    "LogMatrixDeterminant": "is finite, with a sign, for a singular matrix",
    "TridiagonalSolve": _pivoting,
    "Ndtri": "loses the digits of a small probability, and is infinite below 3e-8",
}
known_fault = KnownFaults("it compiles, but under XLA it", OF_COMPILERS, FAULTS)
