"""Scatters and segments that hold only for some values."""

FAULTS = {
    "TensorScatterUpdate": "gives NaN where it overwrites an infinity, and adds up the updates of a repeated index",
    "TensorScatterAdd": "counts the tensor's own value wrongly at a repeated index, and gives NaN for an infinity",
    "SegmentSum": "fails unless the ids start at 0 and skip no number",
}
