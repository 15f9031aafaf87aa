"""Ops that XLA refuses or gets wrong on a padded axis: one whose true size is known only while running.

A size that comes from the data is held so, and so is a batch of open size under a TPUStrategy.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping

import tensorflow as tf

from tfrewrite.engine.graph import Graph, Node, Value
from tfrewrite.engine.outcome import Rejection
from tfrewrite.targets.xla.constants import Constants

Test = Callable[[Node, Constants], bool]


def rejections(graph: Graph, sizes: Constants, *, only_in_rewrites: bool = False) -> dict[Node, Rejection]:
    """The faults that a rule can steer around."""
    found = {}
    for faults, gradient in ((_OF_GRADIENTS, True), (_MENDABLE, False)):
        reason = f"XLA refuses {'its gradient' if gradient else 'it'}, or gets it wrong, on a padded axis"
        for node in _faulty(graph, sizes, faults):
            found[node] = Rejection(reason, gradient, only_in_rewrites=only_in_rewrites)
    return found


def faulty(graph: Graph, sizes: Constants) -> list[Node]:
    """All the nodes that can't take their padding."""
    return [*_faulty(graph, sizes, _MENDABLE), *_faulty(graph, sizes, _OTHERS)]


def _faulty(graph: Graph, sizes: Constants, faults: Mapping[str, Test]) -> Iterator[Node]:
    return (node for node in graph.walk() if node.type in faults and faults[node.type](node, sizes))


def _on_padded_input(node: Node, sizes: Constants) -> bool:
    return any(map(sizes.is_padded, node.inputs))


def _sized_late(*positions: int) -> Test:
    return lambda node, sizes: any(sizes.is_late(node.inputs[i]) for i in positions)


def _along(position: int, of: int = 0) -> Test:
    """For an op whose input at `position` names its axes."""

    def test(node: Node, sizes: Constants) -> bool:
        axes = tf.get_static_value(node.inputs[position].tensor)
        return any(_is_padded(node.inputs[of], axis, sizes) for axis in ([None] if axes is None else axes.flat))

    return test


def _on_last(count: int) -> Test:
    return lambda node, sizes: any(_is_padded(node.inputs[0], -1 - i, sizes) for i in range(count))


def _is_padded(value: Value, axis: int | None, sizes: Constants) -> bool:
    return sizes.is_padded(value) and (axis is None or value.shape.rank is None or value.shape[int(axis)] is None)


def _is_odd_slice(node: Node, shape: tf.TensorShape, bounds: list[Value], *, gradient: bool) -> bool:
    """XLA counts a negative start from the end of the padding, and takes no stride."""
    begin, end, strides = (tf.get_static_value(value.tensor) for value in bounds)
    if begin is None or (end is None and gradient) or strides is None or shape.rank is None:
        return True
    marked = lambda mask, i: bool(node.attrs[f"{mask}_mask"] >> i & 1)
    named = [i for i in range(len(begin)) if not marked("new_axis", i) and not marked("ellipsis", i)]
    dots = next((i for i in range(len(begin)) if marked("ellipsis", i)), len(begin))
    for place, i in enumerate(named):
        is_open = shape[place if i < dots else place - len(named)] is None
        if is_open and (strides[i] != 1 or (begin[i] < 0 and not marked("begin", i))):
            return True
    return False


def _slice(node: Node, sizes: Constants, *, gradient: bool = False) -> bool:
    x, *bounds = node.inputs
    return sizes.is_padded(x) and _is_odd_slice(node, x.shape, bounds, gradient=gradient)


def _slice_gradient(node: Node, sizes: Constants) -> bool:
    return sizes.is_late(node.inputs[0]) and _is_odd_slice(node, node.outputs[0].shape, node.inputs[1:4], gradient=True)


def _range(node: Node, sizes: Constants) -> bool:
    start, limit, delta = node.inputs
    step = tf.get_static_value(delta.tensor)
    return sizes.is_late(start) or sizes.is_late(delta) or (sizes.is_late(limit) and step is not None and step < 0)


def _scan(node: Node, sizes: Constants) -> bool:
    """Inside a loop or a branch, a long one aborts the process."""
    exclusive = node.attrs["exclusive"] and sizes.is_padded(node.inputs[0])
    return exclusive or (sizes.is_nested(node) and _along(1)(node, sizes))


def _has_no_bound(node: Node, sizes: Constants) -> bool:
    return sizes.needs_bound(node.outputs[0])


def _sized_in_int64(node: Node, sizes: Constants) -> bool:
    return node.inputs[-1].dtype == tf.int64 and sizes.is_late(node.inputs[-1])


def _pads_in_front_late(node: Node, sizes: Constants) -> bool:
    table = node.inputs[1].node
    rows = table.inputs if table is not None and table.type == "Pack" else []
    return any(row.node and row.node.type == "Pack" and sizes.is_late(row.node.inputs[0]) for row in rows)


def _ones(node: Node, sizes: Constants) -> bool:
    return sizes.is_padded(node.inputs[0]) and node.inputs[0].dtype != tf.variant


def _joins_after_padding(node: Node, sizes: Constants) -> bool:
    axis = tf.get_static_value(node.inputs[-1].tensor)
    return any(_is_padded(value, axis, sizes) for value in node.inputs[:-2])


_MENDABLE: dict[str, Test] = {
    "StridedSlice": _slice,
    "StridedSliceGrad": _slice_gradient,
    "Slice": lambda node, sizes: sizes.is_padded(node.inputs[0]) and sizes.is_late(node.inputs[1]),
    "ConcatOffset": lambda node, sizes: any(map(sizes.is_late, node.inputs[1:-1])),
    **dict.fromkeys(("Cumsum", "Cumprod", "CumulativeLogsumexp"), _scan),
    "FloorDiv": _has_no_bound,
    **dict.fromkeys(("Reshape", "BroadcastTo"), _sized_in_int64),
    **dict.fromkeys(("UnsortedSegmentSum", "UnsortedSegmentMax", "UnsortedSegmentMin"), _sized_in_int64),
    "Roll": _along(2),
    "Range": _range,
    "OnesLike": _ones,
    "OneHot": _sized_late(1),
    "ScatterNd": _sized_late(2),
    "MatrixDiagV3": _on_last(1),
    **dict.fromkeys(("MatrixDiagPartV3", "MatrixSetDiagV3"), _on_last(2)),
    **dict.fromkeys(("InvertPermutation", "MirrorPad", "SpaceToBatchND", "BatchToSpaceND"), _on_padded_input),
    "ResizeBilinearGrad": _on_padded_input,
}
_OF_GRADIENTS: dict[str, Test] = {
    "StridedSlice": functools.partial(_slice, gradient=True),
    "ConcatV2": _joins_after_padding,
    **dict.fromkeys(("TopKV2", "GatherNd"), lambda node, sizes: sizes.is_padded(node.inputs[0])),
}
_FOURIER = [f"{way}{kind}FFT{rank}" for way in ("", "I") for kind in ("", "R") for rank in ("", "2D", "3D")]
_FACTORIZATIONS = "Cholesky MatrixInverse MatrixSolve MatrixTriangularSolve Qr SelfAdjointEigV2 Svd".split()
_DRAWS = (
    "RandomUniformInt StatelessRandomNormal StatelessRandomUniform StatelessRandomUniformFullIntV2 "
    "StatelessRandomUniformInt StatelessRandomUniformIntV2 StatelessTruncatedNormal StatelessTruncatedNormalV2"
).split()
_OTHERS: dict[str, Test] = {
    **dict.fromkeys((*_FOURIER, *_FACTORIZATIONS, "Unique", "UniqueV2", "MirrorPadGrad"), _on_padded_input),
    **dict.fromkeys(("FloorMod", "Select", "SelectV2"), _has_no_bound),
    **dict.fromkeys(_DRAWS, _sized_late(0)),
    **dict.fromkeys(("Pad", "PadV2"), _pads_in_front_late),
    "Split": _along(0, of=1),
    "SplitV": _along(2),
    **dict.fromkeys(("Bincount", "DenseBincount"), _sized_late(1)),
}
