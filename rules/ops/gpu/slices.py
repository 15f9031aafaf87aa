"""Slicing, padding, joining and reordering in the forms that TFLite's GPU delegates run."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Node
from tfrewrite_rules._samples import integers, normal
from tfrewrite_rules._shapes import constant
from tfrewrite_rules.ops.gpu._blocks import STATIC, binary, expanded, joined, picked, sample, shaped, sizes


@tfrewrite.rule("Slice", targets=STATIC, samples=sample(lambda x: tf.slice(x, [1, 1], [2, -1]), normal(4, 4)))
def gpu_slice(x: tf.Tensor, begin: tf.Tensor, size: tf.Tensor, *, node: Node) -> tf.Tensor:
    """Slices on four axes; from a start that is computed, it gathers."""
    starts, lengths = tf.get_static_value(begin), sizes(node.outputs[0])
    if starts is not None:
        return _ranges_of(x, [range(start, start + length) for start, length in zip(starts.tolist(), lengths)])
    for axis, length in enumerate(lengths):
        if length != sizes(x)[axis]:
            x = picked(x, axis, binary(tf.add, _item(begin, axis), np.arange(length, dtype="int32")))
    return x


@tfrewrite.rule(
    "StridedSlice",
    targets=STATIC,
    samples=sample(lambda x, i: x[None, ..., ::-2] + x[i[0], 0], normal(3, 4), integers(-3, 0, 1)),
)
def gpu_strided_slice(x: tf.Tensor, begin: tf.Tensor, end: tf.Tensor, strides: tf.Tensor, *, node: Node) -> tf.Tensor:
    """Slices on four axes and then reshapes; backwards, or at an index that is computed, it gathers."""
    shape, result = sizes(x), sizes(node.outputs[0])
    starts, steps = tf.get_static_value(begin), constant(strides, "strides").tolist()
    ranges = list(map(range, shape))
    for i, axis, place in _sliced_axes(node, len(steps), len(shape)):
        open_start = _marked(node, "begin", i) and place is not None
        length = 1 if place is None else result[place]
        if open_start or starts is not None:
            start = None if open_start else int(starts[i])
            whole = range(shape[axis])[start :: 1 if place is None else steps[i]]
            ranges[axis] = whole[:length]
        else:
            first = _start(begin, i, shape[axis])
            x = picked(x, axis, binary(tf.add, first, np.arange(length, dtype="int32") * steps[i]))
            ranges[axis] = range(length)
    return shaped(_ranges_of(x, ranges), result)


@tfrewrite.rule(
    ["Pad", "PadV2"],
    targets=STATIC,
    samples=sample(lambda x: tf.pad(x, [[1, 0], [2, 1]], constant_values=3.0), normal(2, 3)),
)
def gpu_pad(x: tf.Tensor, paddings: tf.Tensor, value: tf.Tensor | None = None) -> tf.Tensor:
    """Joins the padding on, one axis at a time."""
    value = tf.zeros([], x.dtype) if value is None else value
    for axis, widths in enumerate(constant(paddings, "paddings").tolist()):
        shape = sizes(x)
        before, after = ([expanded(value, [*shape[:axis], n, *shape[axis + 1 :]])] if n else [] for n in widths)
        x = joined([*before, x, *after], axis) if any(widths) else x
    return x


@tfrewrite.rule(
    "MirrorPad", targets=STATIC, samples=sample(lambda x: tf.pad(x, [[1, 0], [2, 1]], "SYMMETRIC"), normal(2, 3))
)
def gpu_mirror_pad(x: tf.Tensor, paddings: tf.Tensor, *, mode: str) -> tf.Tensor:
    """Gathers the mirrored positions."""
    for axis, widths in enumerate(constant(paddings, "paddings").tolist()):
        if any(widths):
            x = picked(x, axis, np.pad(np.arange(sizes(x)[axis]), widths, mode.lower()))  # type: ignore[call-overload]
    return x


@tfrewrite.rule("ReverseV2", targets=STATIC, samples=sample(lambda x: tf.reverse(x, [0, -1]), normal(2, 6)))
def gpu_reverse(x: tf.Tensor, axes: tf.Tensor) -> tf.Tensor:
    """Gathers from the end."""
    for axis in constant(axes, "axis") % len(sizes(x)):
        x = picked(x, axis, range(sizes(x)[axis])[::-1])
    return x


@tfrewrite.rule(
    "Roll", targets=STATIC, samples=sample(lambda x, n: tf.roll(x, n, [1]), normal(2, 6), integers(1, 9, 1))
)
def gpu_roll(x: tf.Tensor, shift: tf.Tensor, axes: tf.Tensor) -> tf.Tensor:
    """Gathers the shifted positions."""
    shifts = tf.get_static_value(shift)
    for i, axis in enumerate(np.ravel(constant(axes, "axis")) % len(sizes(x))):
        steps = np.arange(sizes(x)[axis], dtype="int32")
        moved = steps - np.ravel(shifts)[i] if shifts is not None else binary(tf.subtract, steps, _item(shift, i))
        x = picked(x, axis, moved % len(steps))
    return x


@tfrewrite.rule("Tile", targets=STATIC, samples=sample(lambda x: tf.tile(x, [1, 2, 1, 1, 3]), normal(2, 2, 1, 2, 2)))
def gpu_tile(x: tf.Tensor, multiples: tf.Tensor) -> tf.Tensor:
    """Gathers the repeated positions, one axis at a time."""
    for axis, times in enumerate(constant(multiples, "multiples").tolist()):
        x = x if times == 1 else picked(x, axis, np.tile(np.arange(sizes(x)[axis]), times))
    return x


@tfrewrite.rule("ConcatV2", targets=STATIC, samples=sample(lambda x: tf.concat([x, -x], 2), normal(2, 2, 1, 2, 2)))
def gpu_concat(parts: list[tf.Tensor], axis: tf.Tensor) -> tf.Tensor:
    """Joins on four axes."""
    return joined(parts, int(constant(axis, "axis")) % len(sizes(parts[0])))


@tfrewrite.rule("Pack", targets=STATIC, samples=sample(lambda x: tf.stack([x, -x], -1), normal(2, 2, 3, 2)))
def gpu_stack(parts: list[tf.Tensor], *, axis: int) -> tf.Tensor:
    """Reshapes, and joins on four axes."""
    shape = sizes(parts[0])
    axis %= len(shape) + 1
    return joined([shaped(part, [*shape[:axis], 1, *shape[axis:]]) for part in parts], axis)


@tfrewrite.rule(["Unpack", "Split", "SplitV"], targets=STATIC, samples=sample(tf.unstack, normal(2, 2, 1, 2, 2)))
def gpu_split(*inputs: tf.Tensor, node: Node) -> list[tf.Tensor]:
    """Takes each part as a slice."""
    x = inputs[node.type == "Split"]
    axis = node.attrs["axis"] if node.type == "Unpack" else constant(inputs[-(node.type == "SplitV")], "axis")
    axis, parts, start = int(axis) % len(sizes(x)), [], 0
    for output in node.outputs:
        length = 1 if node.type == "Unpack" else sizes(output)[axis]
        parts.append(shaped(picked(x, axis, range(start, start + length)), sizes(output)))
        start += length
    return parts


@tfrewrite.rule("Transpose", targets=STATIC, samples=sample(tf.transpose, normal(2, 3, 2, 3, 2)))
def gpu_transpose(x: tf.Tensor, perm: tf.Tensor) -> tf.Tensor:
    """Moves one run of axes at a time into its place, by a transpose of four axes."""
    return _transposed(x, [int(axis) % len(sizes(x)) for axis in constant(perm, "perm")])


@tfrewrite.rule(
    "SpaceToBatchND",
    targets=STATIC,
    samples=sample(lambda x: tf.space_to_batch(x, [2, 2], [[1, 0], [0, 0]]), normal(2, 3, 4, 2)),
)
def gpu_space_to_batch(x: tf.Tensor, block_shape: tf.Tensor, paddings: tf.Tensor, *, node: Node) -> tf.Tensor:
    """Pads, reshapes and transposes."""
    blocks = constant(block_shape, "block_shape").tolist()
    x = gpu_pad(x, tf.constant([[0, 0], *constant(paddings, "paddings").tolist()]))
    batch, *rest = sizes(x)
    split = [size for length, block in zip(rest, blocks) for size in (length // block, block)]
    x = shaped(x, [batch, *split, math.prod(rest[len(blocks) :])])
    order = [*range(2, len(split) + 1, 2), 0, *range(1, len(split) + 2, 2)]
    return shaped(_transposed(x, order), sizes(node.outputs[0]))


@tfrewrite.rule(
    "BatchToSpaceND",
    targets=STATIC,
    samples=sample(lambda x: tf.batch_to_space(x, [2, 2], [[1, 0], [0, 0]]), normal(8, 2, 2, 3)),
)
def gpu_batch_to_space(x: tf.Tensor, block_shape: tf.Tensor, crops: tf.Tensor) -> tf.Tensor:
    """Reshapes, transposes and slices."""
    blocks, (batch, *rest) = constant(block_shape, "block_shape").tolist(), sizes(x)
    count, batch = len(blocks), batch // math.prod(blocks)
    x = shaped(x, [*blocks, batch, *rest[:count], math.prod(rest[count:])])
    x = _transposed(x, [count, *(axis for i in range(count) for axis in (count + 1 + i, i)), 2 * count + 1])
    x = shaped(x, [batch, *(length * block for length, block in zip(rest, blocks)), *rest[count:]])
    for axis, (before, after) in enumerate(constant(crops, "crops").tolist(), 1):
        x = picked(x, axis, range(before, sizes(x)[axis] - after))
    return x


def _transposed(x: tf.Tensor, wanted: list[int]) -> tf.Tensor:
    shape = sizes(x)
    order, goal = ([axis for axis in axes if shape[axis] != 1] for axes in (range(len(shape)), wanted))
    done = 0
    while done < len(goal):
        start = stop = order.index(goal[done])
        while stop < len(order) and order[stop] == goal[done + stop - start]:
            stop += 1
        parts = [order[:done], order[done:start], order[start:stop], order[stop:]]
        if parts[1]:
            x = tf.transpose(shaped(x, [math.prod(shape[axis] for axis in part) for part in parts]), [0, 2, 1, 3])
        order, done = parts[0] + parts[2] + parts[1] + parts[3], done + stop - start
    return shaped(x, [shape[axis] for axis in wanted])


def _ranges_of(x: tf.Tensor, ranges: list[range]) -> tf.Tensor:
    if len(ranges) <= 3 and x.dtype != tf.bool and all(each.step > 0 for each in ranges):
        index = [slice(each.start, each.stop, each.step) for each in [range(1)] * (4 - len(ranges)) + ranges]
        return shaped(shaped(x, [1] * (4 - len(ranges)) + sizes(x))[tuple(index)], list(map(len, ranges)))
    for axis, each in enumerate(ranges):
        x = picked(x, axis, each)
    return x


def _item(vector: tf.Tensor, i: int) -> tf.Tensor:
    """One of some computed integers, with the shape [1]."""
    return picked(shaped(tf.cast(vector, tf.int32), [math.prod(sizes(vector))]), 0, range(i, i + 1))


def _start(begin: tf.Tensor, i: int, length: int) -> tf.Tensor:
    """Where a slice starts, as Python reads a negative start or one past the end."""
    start = _item(begin, i)
    return tf.clip_by_value(tf.where(start < 0, start + length, start), 0, length - 1)


def _marked(node: Node, mask: str, i: int) -> bool:
    return bool(node.attrs[f"{mask}_mask"] >> i & 1)


def _sliced_axes(node: Node, count: int, rank: int) -> Iterator[tuple[int, int, Any]]:
    """For each index that slices: its position, the input's axis, and the result's axis or None if it is dropped."""
    skipped = rank - sum(not _marked(node, "ellipsis", i) and not _marked(node, "new_axis", i) for i in range(count))
    axis = place = 0
    for i in range(count):
        if _marked(node, "ellipsis", i):
            axis, place = axis + skipped, place + skipped
        elif _marked(node, "new_axis", i):
            place += 1
        else:
            kept = not _marked(node, "shrink_axis", i)
            yield i, axis, place if kept else None
            axis, place = axis + 1, place + kept
