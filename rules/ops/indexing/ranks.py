"""Ranks above a TFLite kernel's limit. Axes that an op treats alike are merged into one, and split again after it."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Node, Sample, emit
from tfrewrite_rules._samples import normal
from tfrewrite_rules._shapes import constant, dims

_ELEMENTWISE = """
    Add AddV2 AddN BiasAdd Sub Mul RealDiv Div FloorDiv FloorMod Pow Maximum Minimum SquaredDifference Atan2 SelectV2
    Equal NotEqual Less LessEqual Greater GreaterEqual LogicalAnd LogicalOr LogicalNot BitwiseXor RightShift
    Abs Neg Sign Square Sqrt Rsqrt Exp Log Sin Cos Tanh Sigmoid Relu Relu6 LeakyRelu Elu Floor Ceil Round Cast
""".split()  # noqa: SIM905
_MAX_BROADCAST_RANK = 4
_SEVEN = normal(2, 3, 2, 2, 3, 2, 2)
_NINE = normal(*[2] * 9)


def _sample(function: Callable[[tf.Tensor], Any], x: Any = _SEVEN) -> list[Sample]:
    return [Sample(function, x, shapes=[[None, *x.shape[1:]]])]


@tfrewrite.rule(_ELEMENTWISE, targets="tflite", samples=_sample(lambda x: x > tf.reduce_prod(x, -1, True), _NINE))
def elementwise_on_merged_axes(*inputs: Any, node: Node) -> tf.Tensor:
    """Merges neighbouring axes along which the inputs broadcast alike."""
    tensors = tf.nest.flatten(inputs)
    rank = max(len(dims(x)) for x in tensors)
    if rank <= _MAX_BROADCAST_RANK or node.attrs.get("data_format", "NHWC") != "NHWC":
        raise tfrewrite.Decline("its rank is not the obstacle")
    shapes = [[1] * (rank - x.shape.rank) + dims(x) for x in tensors]
    full = [_broadcast_size(sizes) for sizes in zip(*shapes)]
    runs = [list(run) for _, run in itertools.groupby(range(rank), lambda axis: _broadcasting(shapes, axis))]
    if len(runs) <= _MAX_BROADCAST_RANK:
        merged = [tf.reshape(x, [_product(s[a] for a in run) for run in runs]) for x, s in zip(tensors, shapes)]
    else:
        merged = [tf.reshape(_stretched(x, s, full), [-1]) for x, s in zip(tensors, shapes)]
    return tf.reshape(tf.add(*merged) if node.type == "BiasAdd" else emit(node, merged)[0], full)


@tfrewrite.rule(
    ["Sum", "Mean", "Prod", "Max", "Min", "All", "Any"],
    targets="tflite",
    samples=_sample(lambda x: tf.reduce_mean(x, [0, 3, 4])),
)
def reduce_on_merged_axes(x: tf.Tensor, axes: tf.Tensor, *, keep_dims: bool, node: Node) -> tf.Tensor:
    """Reduces each run of neighbouring axes as the middle one of three."""
    shape = _high(x)
    reduced = {int(axis) % len(shape) for axis in constant(axes, "axis").flat}
    runs = [list(run) for chosen, run in itertools.groupby(range(len(shape)), reduced.__contains__) if chosen]
    # An integer mean rounds, so it can't be taken in steps.
    in_one_division = node.type == "Mean" and x.dtype.is_integer
    count = _product(shape[axis] for axis in reduced)
    y, middle = (tf.cast(x, tf.int64) if in_one_division else x), tf.constant([1], axes.dtype)
    for run in runs:
        view = tf.reshape(y, _three(shape, run[0], run[-1] + 1))
        y = tf.reduce_sum(view, 1) if in_one_division else emit(node, [view, middle])[0]
        shape = [1 if axis in run else size for axis, size in enumerate(shape)]
    if in_one_division:
        y = tf.cast(tf.truncatediv(y, tf.cast(count, y.dtype)), x.dtype)
    return tf.reshape(y, [size for axis, size in enumerate(shape) if keep_dims or axis not in reduced])


@tfrewrite.rule("ConcatV2", targets="tflite", samples=_sample(lambda x: tf.concat([x, x], 2)))
def concat_on_three_axes(values: list[tf.Tensor], axis: tf.Tensor) -> tf.Tensor:
    """Joins along the middle one of three axes."""
    shape = _high(values[0])
    at = int(constant(axis, "axis")) % len(shape)
    return _restored(tf.concat([tf.reshape(x, _three(dims(x), at)) for x in values], 1), shape, at)


@tfrewrite.rule(["Split", "SplitV"], targets="tflite", samples=_sample(lambda x: tf.split(x, 3, 1)))
def split_on_three_axes(*inputs: tf.Tensor, num_split: int, node: Node) -> list[tf.Tensor]:
    """Splits along the middle one of three axes."""
    x, sizes, axis = inputs if node.type == "SplitV" else (inputs[1], num_split, inputs[0])
    shape = _high(x)
    at = int(constant(axis, "axis")) % len(shape)
    return [_restored(part, shape, at) for part in tf.split(tf.reshape(x, _three(shape, at)), sizes, 1, num_split)]


@tfrewrite.rule("ReverseV2", targets="tflite", samples=_sample(lambda x: tf.reverse(x, [0, 2]), normal(2, 3, 4)))
def reverse_axis_by_axis(x: tf.Tensor, axes: tf.Tensor) -> tf.Tensor:
    """Reverses one axis at a time, because TFLite's kernel takes only neighbouring ones."""
    chosen = constant(axes, "axis")
    if len(chosen) == 1:
        _high(x)
    for axis in chosen:
        x = _along(x, int(axis) % len(dims(x)), lambda view: tf.reverse(view, [1]))
    return x


@tfrewrite.rule(["Pad", "PadV2", "MirrorPad"], targets="tflite", samples=_sample(lambda x: tf.pad(x[0], [[1, 0]] * 6)))
def pad_axis_by_axis(x: tf.Tensor, paddings: tf.Tensor, *value: tf.Tensor, node: Node) -> tf.Tensor:
    """Pads one axis at a time."""

    def padded(widths: tf.Tensor, view: tf.Tensor) -> tf.Tensor:
        return emit(node, [view, widths, *value])[0]

    for axis, (before, after) in enumerate(zip(*[iter(_items(tf.reshape(paddings, [-1]), 2 * len(_high(x))))] * 2)):
        if not (_is(before, 0) and _is(after, 0)):
            widths = tf.convert_to_tensor([[0, 0], [before, after], [0, 0]], paddings.dtype)
            x = _along(x, axis, functools.partial(padded, widths))
    return x


@tfrewrite.rule("Slice", targets="tflite", samples=_sample(lambda x: tf.slice(x, [1] * 7, [-1, 2, 1, 1, 1, 1, 1])))
def slice_axis_by_axis(x: tf.Tensor, begin: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """Slices one axis at a time."""
    rank = len(_high(x))
    for axis, (start, count) in enumerate(zip(_items(begin, rank), _items(size, rank))):
        if not (_is(start, 0) and (_is(count, -1) or _is(count, x.shape[axis]))):
            starts, counts = (tf.convert_to_tensor(v, begin.dtype) for v in ([0, start, 0], [-1, count, -1]))
            x = _along(x, axis, functools.partial(tf.slice, begin=starts, size=counts))
    return x


@tfrewrite.rule("StridedSlice", targets="tflite", samples=_sample(lambda x: x[1:, None, -1, ..., ::-2, :1]))
def strided_slice_axis_by_axis(
    x: tf.Tensor, begin: tf.Tensor, end: tf.Tensor, strides: tf.Tensor, *, node: Node
) -> tf.Tensor:
    """Slices one axis at a time, then adds and drops the axes that the index asks for."""
    rank, count = len(dims(x)), begin.shape[0]
    if count is None or (rank <= 3 and not node.attrs["new_axis_mask"] | node.attrs["ellipsis_mask"]):
        raise tfrewrite.Decline("its rank is not the obstacle")

    def marked(mask: str, i: int) -> bool:
        return bool(node.attrs[f"{mask}_mask"] >> i & 1)

    indexed = sum(not marked("ellipsis", i) and not marked("new_axis", i) for i in range(count))
    axis, kept = 0, list[int | None]()
    for i, bounds in enumerate(zip(*(_items(vector, count) for vector in (begin, end, strides)))):
        if marked("ellipsis", i):
            kept += range(axis, axis + rank - indexed)
            axis += rank - indexed
        elif marked("new_axis", i):
            kept.append(None)
        else:
            masks = {f"{mask}_mask": 2 * marked(mask, i) for mask in ("begin", "end", "shrink_axis")}
            if masks["shrink_axis_mask"] or not (masks["begin_mask"] and masks["end_mask"] and _is(bounds[2], 1)):
                x = _along(x, axis, functools.partial(_strided_middle, bounds=bounds, dtype=begin.dtype, **masks))
            kept += [] if masks["shrink_axis_mask"] else [axis]
            axis += 1
    shape = dims(x)
    return tf.reshape(x, [1 if axis is None else shape[axis] for axis in kept] + shape[axis:])


@tfrewrite.rule("Transpose", targets="tflite", samples=_sample(tf.transpose, _NINE))
def transpose_in_steps(x: tf.Tensor, perm: tf.Tensor) -> tf.Tensor:
    """Moves one run of axes at a time into its place, by a transpose of four axes."""
    sizes, wanted = _high(x), [int(axis) % len(x.shape) for axis in constant(perm, "perm")]
    order, done = list(range(len(sizes))), 0
    while done < len(order):
        start = stop = order.index(wanted[done])
        while stop < len(order) and order[stop] == wanted[done + stop - start]:
            stop += 1
        parts = [order[:done], order[done:start], order[start:stop], order[stop:]]
        if parts[1]:
            x = tf.transpose(tf.reshape(x, [_product(sizes[axis] for axis in part) for part in parts]), [0, 2, 1, 3])
        order, done = parts[0] + parts[2] + parts[1] + parts[3], done + stop - start
    return tf.reshape(x, [sizes[axis] for axis in wanted])


@tfrewrite.rule("BroadcastTo", targets="tflite", samples=_sample(lambda x: tf.broadcast_to(x, [2] * 9), normal(2, 2)))
def broadcast_axis_by_axis(x: tf.Tensor, shape: tf.Tensor) -> tf.Tensor:
    """Repeats one axis at a time."""
    rank = shape.shape[0]
    if rank is None or rank <= _MAX_BROADCAST_RANK:
        raise tfrewrite.Decline("its rank is not the obstacle")
    return _stretched(x, [1] * (rank - len(dims(x))) + dims(x), _items(tf.cast(shape, tf.int32), rank))


@tfrewrite.rule(
    ["BatchMatMul", "BatchMatMulV2", "BatchMatMulV3"],
    targets="tflite",
    samples=_sample(lambda x: tf.matmul(x, x[0, 0], transpose_b=True)),
)
def matmul_on_one_batch_axis(a: tf.Tensor, b: tf.Tensor, *, node: Node) -> tf.Tensor:
    """Broadcasts the batch axes and merges them into one."""
    rank = len(_high(max(a, b, key=lambda x: len(dims(x)))))
    shapes = [[1] * (rank - x.shape.rank) + dims(x) for x in (a, b)]
    batch = [_broadcast_size(sizes) for sizes in zip(*(shape[:-2] for shape in shapes))]

    def stacked(x: tf.Tensor, shape: list[Any]) -> tf.Tensor:
        if all(_is(size, 1) for size in shape[:-2]):
            return tf.reshape(x, [1, *shape[-2:]])
        return tf.reshape(_stretched(x, shape, batch + shape[-2:]), [_product(batch), *shape[-2:]])

    (product,) = emit(node, [stacked(a, shapes[0]), stacked(b, shapes[1])])
    return tf.reshape(product, batch + dims(product)[1:])


def _high(x: tf.Tensor) -> list[Any]:
    """The sizes of a tensor that has axes to merge."""
    shape = dims(x)
    if len(shape) <= 3:
        raise tfrewrite.Decline("its rank is not the obstacle")
    return shape


def _is(size: Any, number: int | None) -> bool:
    return isinstance(size, int) and size == number


def _product(sizes: Any) -> Any:
    sizes = list(sizes)
    known = math.prod(size for size in sizes if isinstance(size, int))
    return functools.reduce(tf.multiply, [size for size in sizes if not isinstance(size, int)], known)


def _items(vector: tf.Tensor, count: int) -> list[Any]:
    """Python numbers where the graph knows them."""
    known = tf.get_static_value(vector)
    return tf.unstack(vector, count) if known is None else known.tolist()


def _three(shape: Sequence[Any], start: int, stop: int | None = None) -> list[Any]:
    stop = start + 1 if stop is None else stop
    return [_product(shape[:start]), _product(shape[start:stop]), _product(shape[stop:])]


def _restored(view: tf.Tensor, shape: Sequence[Any], axis: int) -> tf.Tensor:
    return tf.reshape(view, [*shape[:axis], dims(view)[1], *shape[axis + 1 :]])


def _along(x: tf.Tensor, axis: int, function: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
    """Applies a function to a view of three axes, of which `axis` is the middle one."""
    shape = dims(x)
    return _restored(function(tf.reshape(x, _three(shape, axis))), shape, axis)


def _strided_middle(view: tf.Tensor, bounds: Sequence[Any], dtype: tf.DType, **masks: int) -> tf.Tensor:
    begin, end, strides = (tf.convert_to_tensor([first, b], dtype) for first, b in zip((0, 0, 1), bounds))
    masks.update(begin_mask=masks["begin_mask"] | 1, end_mask=masks["end_mask"] | 1)
    part = tf.strided_slice(view, begin, end, strides, **masks)
    return tf.expand_dims(part, 1) if masks["shrink_axis_mask"] else part


def _broadcast_size(sizes: Sequence[Any]) -> Any:
    others = [size for size in sizes if not _is(size, 1)]
    known = [size for size in others if isinstance(size, int)]
    if known or not others:
        return known[0] if known else 1
    return functools.reduce(lambda a, b: tf.where(tf.equal(a, 1), b, a), others)


def _broadcasting(shapes: Sequence[Sequence[Any]], axis: int) -> Any:
    """Equal for axes that can be merged. An open size that meets another may turn out to be 1, so it stays alone."""
    others = [shape[axis] for shape in shapes if not _is(shape[axis], 1)]
    if len(others) > 1 and not all(isinstance(size, int) for size in others):
        return axis
    return [_is(shape[axis], 1) for shape in shapes]


def _stretched(x: tf.Tensor, shape: Sequence[Any], full: Sequence[Any]) -> tf.Tensor:
    shape = list(shape)
    for axis, size in enumerate(full):
        own = shape[axis]
        if own is not size and not (isinstance(own, int) and (own != 1 or _is(size, 1))):
            before, _, after = view = _three(shape, axis)
            x = tf.broadcast_to(tf.reshape(x, view), [before, size, after])
            shape[axis] = size
    return tf.reshape(x, shape)
