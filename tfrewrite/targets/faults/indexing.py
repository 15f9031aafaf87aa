"""Scatters, segments and searches that hold only for some values or sizes."""

import tensorflow as tf

from tfrewrite.engine.graph import Node

# Up to these sizes, comparing every value with a whole row is about as fast as a search.
_SHORT_ROW, _FEW_PAIRS = 64, 1 << 20


def _quadratic_search(node: Node) -> str | None:
    rows, values = (value.shape for value in node.inputs)
    length, count = rows[1] if rows.rank else None, values.num_elements()
    cheap = length is not None and (length <= _SHORT_ROW or (count is not None and length * count <= _FEW_PAIRS))
    return None if cheap else "compares every value with its whole row, which can take all the memory"


def _size_pinned_by_limits(node: Node) -> str | None:
    cap = node.inputs[1].node
    floor = cap.inputs[1].node if cap is not None and cap.type == "Minimum" else None
    if cap is None or floor is None or floor.type != "Maximum":
        return None
    most, least = (tf.get_static_value(limit.inputs[0].tensor) for limit in (cap, floor))
    pinned = most is not None and least is not None and most <= least
    return "is compiled again for each new input, though its size is fixed" if pinned else None


TFLITE = {
    "TensorScatterUpdate": "gives NaN where it overwrites an infinity, and adds up the updates of a repeated index",
    "TensorScatterAdd": "counts the tensor's own value wrongly at a repeated index, and gives NaN for an infinity",
    "SegmentSum": "fails unless the ids start at 0 and skip no number",
}

XLA = {
    **dict.fromkeys(("LowerBound", "UpperBound"), _quadratic_search),
    **dict.fromkeys(("Bincount", "DenseBincount"), _size_pinned_by_limits),
}
