"""Follows values through a graph to the inputs that XLA must know while it compiles: sizes, axes and paddings."""

from __future__ import annotations

import enum
import functools
from collections.abc import Iterator

import tensorflow as tf

from tfrewrite import _tf
from tfrewrite.engine.control_flow import source
from tfrewrite.engine.graph import Graph, Node, Value
from tfrewrite.engine.outcome import Rejection
from tfrewrite.engine.reading import CALLS, LOOPS

_CONSTANT_INPUTS = {
    op: tuple(names.split())
    for names, ops in {
        "axis": "ConcatV2 Cumprod Cumsum CumulativeLogsumexp GatherV2 ReverseV2 Roll UniqueV2",
        "begin end strides": "StridedSlice TensorStridedSliceUpdate ResourceStridedSliceAssign",
        "begin size": "Slice",
        "block_shape crops": "BatchToSpaceND",
        "block_shape paddings": "SpaceToBatchND",
        "depth": "OneHot",
        "dim": "ExpandDims",
        "dimension": "ArgMax ArgMin",
        "dims": "Fill",
        "element_shape max_num_elements": "EmptyTensorList",
        "element_shape num_elements": "TensorListReserve",
        "fft_length": "RFFT RFFT2D RFFT3D IRFFT IRFFT2D IRFFT3D",
        "filter_sizes": "Conv2DBackpropFilter Conv3DBackpropFilterV2 DepthwiseConv2dNativeBackpropFilter",
        "indices": "DynamicStitch ParallelDynamicStitch",
        "input_sizes": "Conv2DBackpropInput Conv3DBackpropInputV2 DepthwiseConv2dNativeBackpropInput",
        "k": "TopKV2 MatrixDiagV3 MatrixDiagPartV3 MatrixSetDiagV3",
        "ksize strides": "MaxPoolV2",
        "max_output_size": "NonMaxSuppressionV3 NonMaxSuppressionV4",
        "multiples": "Tile",
        "num": "LinSpace",
        "num_samples": "Multinomial StatelessMultinomial",
        "num_segments": "UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentProd UnsortedSegmentSum "
        "SegmentMaxV2 SegmentMinV2 SegmentProdV2 SegmentSumV2",
        "output_shape": "SparseToDense",
        "paddings": "MirrorPad Pad PadV2",
        "perm": "ConjugateTranspose Transpose",
        "reduction_indices": "All Any Max Mean Min Prod Sum",
        "shape": "BroadcastTo Empty Reshape ScatterNd RandomStandardNormal RandomUniform RandomUniformInt "
        "TruncatedNormal StatelessRandomNormalV2 StatelessRandomUniformV2 StatelessRandomUniformIntV2 "
        "StatelessTruncatedNormalV2",
        "size": "Bincount DenseBincount ResizeBilinear ResizeNearestNeighbor",
        "size_splits split_dim": "SplitV",
        "split_dim": "Split",
        "start limit delta": "Range",
        "x y": "ListDiff",
    }.items()
    for op in ops.split()
}
# These take a constant where they can get one, and otherwise give a result that is padded to its largest size.
_TOLERANT = frozenset({"Slice", "StridedSlice", "TensorStridedSliceUpdate", "ResourceStridedSliceAssign", "TopKV2"})
SIZED_BY_DATA = frozenset({"Where", "Unique", "UniqueV2", "DynamicPartition", "NonMaxSuppressionV3"})
_SIZED_AS_THEIR_INPUT = frozenset({"Roll", "TensorStridedSliceUpdate"})
READS_ONLY_SHAPES = frozenset(
    "Shape ShapeN Size Rank VariableShape TensorListLength TensorListElementShape ZerosLike OnesLike".split()
)
# After these XLA may know a bound on a value, or only a part of it that is constant. The compiler decides.
_MAY_BOUND = frozenset({"Minimum", "ClipByValue", "XlaSetBound", "Select", "SelectV2"})
_PICKS = frozenset({"StridedSlice", "Slice", "GatherV2", "Unpack", "Split", "SplitV"})
_JOINS = frozenset({"Pack", "ConcatV2"})

KEEP_SIZES_FIXED = "keep the size fixed and mask what is unused, or do this step in the tf.data pipeline"


class Known(enum.IntEnum):
    """When a value is known."""

    #: From constants and shapes.
    ALWAYS = 0
    #: From the values of the arguments or variables, which XLA then compiles into the program.
    PER_CALL = 1
    #: Only while running, though XLA may know an upper bound.
    BOUNDED = 2
    #: Only while running: it is random, or changes within a loop.
    NEVER = 3


class Constants:
    def __init__(self, graph: Graph, *, pads_inputs: bool = False) -> None:
        """With `pads_inputs`, the open sizes of the graph's inputs are known only while running."""
        self._graph = graph
        self._known = dict.fromkeys([*graph.inputs, *(value for value, _ in graph.captures)], Known.PER_CALL)
        self._known.update({value: Known.ALWAYS for value, tensor in graph.captures if tensor.dtype != tf.resource})
        self._padded = {value for value in graph.inputs if pads_inputs and not value.shape.is_fully_defined()}
        self._late: set[Value] = set()
        self._follow(graph)

    def is_padded(self, value: Value) -> bool:
        """Whether XLA may hold the value's open axes at their largest size, with their true size beside them."""
        return value in self._padded

    def is_late(self, value: Value) -> bool:
        """Whether it is computed from the true size of a padded axis."""
        return value in self._late

    def is_nested(self, node: Node) -> bool:
        return node not in self._outermost

    def needs_bound(self, value: Value) -> bool:
        """Whether it is late, and XLA must work out how large it can be, to size an array by it."""
        return value in self._late and value in self._sizing

    @functools.cached_property
    def _outermost(self) -> set[Node]:
        return set(self._graph.nodes)

    @functools.cached_property
    def _sizing(self) -> set[Value]:
        found = {value for node, _, value in self._needed() if node.type not in _TOLERANT}
        for node in reversed(list(self._graph.walk())):
            if node.type not in READS_ONLY_SHAPES and not found.isdisjoint(node.outputs):
                found.update(node.inputs)
        return found

    def rejections(self) -> dict[Node, Rejection]:
        found = {}
        for node, name, value in self._needed():
            if self._known[value] is Known.NEVER and node.type not in _TOLERANT:
                reason = f"XLA needs its `{name}` as a compile-time constant, but that is random or changes in a loop"
                found[node] = Rejection(reason, remedy=KEEP_SIZES_FIXED)
            elif self._known[value] is Known.BOUNDED and node.type == "Tile" and _repeats_a_long_axis(node):
                reason = "it compiles, but under XLA it has the wrong size when `multiples` is known only while running"
                found[node] = Rejection(reason, remedy=KEEP_SIZES_FIXED)
        return found

    def notes(self) -> list[str]:
        """One for each place."""
        notes: dict[str, str] = {}
        for node, name, value in self._needed():
            if self._known[value] is Known.PER_CALL:
                notes.setdefault(
                    node.origin.location,
                    f"the `{name}` of {node.type} depends on the values of the inputs or variables. XLA builds those "
                    f"into the program, and recompiles whenever they change, which may be at every step; "
                    f"{KEEP_SIZES_FIXED}",
                )
        for node in self._graph.walk():
            if node.type in SIZED_BY_DATA and any(self._known[value] for value in node.inputs):
                notes.setdefault(
                    node.origin.location,
                    f"the size of what {node.type} gives depends on the data. XLA pads it to its largest size, which "
                    "not every op handles, and a compiled function that is later given it recompiles for each size",
                )
        return [f"{location}: {note}" for location, note in notes.items()]

    def _needed(self) -> Iterator[tuple[Node, str, Value]]:
        for node in self._graph.walk():
            yield from ((node, name, value) for name, value in constant_inputs(node))

    def _follow(self, graph: Graph) -> None:
        for node in graph.nodes:
            levels = self._through_bodies(node) if node.bodies else [self._level(node)] * len(node.outputs)
            self._known.update(zip(node.outputs, levels))
            from_sizes = self._padded if node.type in READS_ONLY_SHAPES else self._late
            if any(levels) and not node.bodies and not from_sizes.isdisjoint(node.inputs):
                self._late.update(value for value in node.outputs if value.dtype.is_integer)
            sized_late = any(self._known[value] >= Known.BOUNDED for value in size_inputs(node))
            if sized_late or node.type in SIZED_BY_DATA or self._padded.intersection(node.inputs):
                self._padded.update(value for value in node.outputs if not value.shape.is_fully_defined())

    def _level(self, node: Node) -> Known:
        if node.type in READS_ONLY_SHAPES:
            return Known.BOUNDED if self._padded.intersection(node.inputs) else Known.ALWAYS
        if node.inputs and is_random(node):
            return Known.NEVER
        level = max((self._known[value] for value in node.inputs), default=Known.ALWAYS)
        if (
            level
            and node.type in _PICKS
            and (tf.get_static_value(node.outputs[0].tensor) is not None or _is_fixed_size(node))
        ):
            return Known.ALWAYS
        picks_from_join = node.type in _PICKS and any(value.node and value.node.type in _JOINS for value in node.inputs)
        return min(level, Known.BOUNDED) if picks_from_join or node.type in _MAY_BOUND else level

    def _through_bodies(self, node: Node) -> list[Known]:
        is_branch = node.type not in (*CALLS, *LOOPS)
        arguments = node.inputs[1:] if is_branch else node.inputs
        levels = [self._known[value] for value in arguments]
        inside = levels
        if node.type in LOOPS:
            step = node.bodies[1]
            kept = [source(new) is old or old.dtype == tf.resource for new, old in zip(step.outputs, step.inputs)]
            inside = [level if same else Known.NEVER for level, same in zip(levels, kept)]
            levels = [level if same else max(level, Known.BOUNDED) for level, same in zip(levels, kept)]
        for body in node.bodies:
            self._known.update(zip(body.inputs, inside))
            self._padded.update(inner for inner, outer in zip(body.inputs, arguments) if outer in self._padded)
            self._late.update(inner for inner, outer in zip(body.inputs, arguments) if outer in self._late)
            self._follow(body)
        if node.type in LOOPS:
            return levels
        choice = min(self._known[node.inputs[0]], Known.BOUNDED) if is_branch else Known.ALWAYS
        # A branch that is never taken can't make a value unknown, and only the compiler knows which those are.
        limit = Known.BOUNDED if is_branch else Known.NEVER
        outputs = zip(*(body.outputs for body in node.bodies))
        return [min(limit, max(choice, *(self._known[value] for value in values))) for values in outputs]


def folded(graph: Graph) -> set[Node]:
    """The nodes that depend on constants alone. TensorFlow computes them on the CPU before XLA sees the graph."""
    found: set[Node] = set()
    for node in graph.walk():
        plain = not (node.stateful or node.bodies or node.after or "token" in node.raw_attrs)
        if plain and all(value.node in found for value in node.inputs) and all(map(_can_be_folded, node.outputs)):
            found.add(node)
    return found


def _can_be_folded(value: Value) -> bool:
    # Folding gives up on a result of 10 MiB.
    small = (value.shape.num_elements() or 0) < 1 << 20
    return small and value.dtype not in (tf.resource, tf.variant)


def constant_inputs(node: Node) -> Iterator[tuple[str, Value]]:
    names = _CONSTANT_INPUTS.get(node.type)
    position = 0
    for argument in _tf.op_def(node.type).input_arg if names else ():
        count = node.op.get_attr(argument.number_attr) if argument.number_attr else 1
        if names and argument.name in names:
            yield from ((argument.name, value) for value in node.inputs[position : position + count])
        position += count


def size_inputs(node: Node) -> list[Value]:
    """The inputs whose values decide the size of the node's result."""
    if node.type == "StridedSlice":
        whole = node.attrs["begin_mask"] & node.attrs["end_mask"]
        fixed = whole | node.attrs["shrink_axis_mask"] | node.attrs["new_axis_mask"] | node.attrs["ellipsis_mask"]
        count = node.inputs[1].shape.num_elements()
        return [] if count is not None and fixed == (1 << count) - 1 else node.inputs[1:]
    if node.type == "Slice":
        sizes = tf.get_static_value(node.inputs[2].tensor, partial=True)
        return node.inputs[2:] if sizes is not None and all(size != -1 for size in sizes) else node.inputs[1:]
    return [] if node.type in _SIZED_AS_THEIR_INPUT else [value for _, value in constant_inputs(node)]


def is_random(node: Node) -> bool:
    draws = any(word in node.type for word in ("Random", "Multinomial", "TruncatedNormal", "StatefulUniform"))
    return draws and not node.type.startswith("StatelessRandomGet")


def _is_fixed_size(pick: Node) -> bool:
    """For `tf.shape(x)[i]` and `tf.shape(x)[i:j]`, on axes that the graph knows."""
    shape = pick.inputs[0].node
    if pick.type != "StridedSlice" or shape is None or shape.type != "Shape" or shape.inputs[0].shape.rank is None:
        return False
    bounds = [tf.get_static_value(value.tensor) for value in pick.inputs[1:]]
    if any(bound is None or len(bound) != 1 for bound in bounds) or pick.attrs["new_axis_mask"]:
        return False
    (start,), (stop,), (step,) = bounds
    sizes = shape.inputs[0].shape.as_list()
    if pick.attrs["shrink_axis_mask"]:
        return sizes[start] is not None
    return (
        None not in sizes[None if pick.attrs["begin_mask"] else start : None if pick.attrs["end_mask"] else stop : step]
    )


def _repeats_a_long_axis(tile: Node) -> bool:
    """XLA takes an unknown multiple for the size of the result, which is right only on an axis of size one."""
    x, multiples = tile.inputs
    if x.shape.rank is None or multiples.node is None or multiples.node.type != "Pack":
        return False
    unknown = [tf.get_static_value(value.tensor) is None for value in multiples.node.inputs]
    sizes = [size for size, is_unknown in zip(x.shape, unknown) if is_unknown]
    return all(size not in (1, None) for size in sizes)
