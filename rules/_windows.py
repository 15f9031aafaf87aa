"""The sliding windows of pooling, convolution and patches, one axis at a time."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from tfrewrite import Decline
from tfrewrite.extend import Node
from tfrewrite_rules._pixels import clamped, early, entries
from tfrewrite_rules._shapes import dims


class Window(NamedTuple):
    axis: int
    size: int
    stride: int
    rate: int
    # These are Python numbers where the graph knows them, and tensors where it doesn't.
    length: Any
    before: Any
    after: Any

    @property
    def reach(self) -> int:
        """From its first row to its last."""
        return (self.size - 1) * self.rate

    def rows(self) -> Any:
        """[windows, size]: the rows under each window. Those of the padding are outside `range(length)`."""

        def grid(first: Any, end: Any) -> tf.Tensor:
            return tf.range(first, end, self.stride)[:, None] + tf.range(self.size) * self.rate

        return early(grid, -self.before, self.length + self.after - self.reach)

    def real_rows(self) -> Any:
        """As `rows`, with the nearest real row in the place of padding."""
        return early(clamped, self.rows(), 0, self.length - 1)

    def slices(self, padded: tf.Tensor) -> list[tf.Tensor]:
        """For each place in the window, the rows that are there in all the windows."""
        starts = range(0, self.reach + 1, self.rate)
        return [padded[(*[slice(None)] * self.axis, slice(i, i - self.reach or None, self.stride))] for i in starts]


def windows(
    shape: Sequence[Any],
    sizes: Sequence[int],
    strides: Sequence[int],
    padding: str,
    explicit_paddings: Sequence[int] = (),
    rates: Sequence[int] = (),
) -> list[Window]:
    """From an op's attributes, which have an entry for every axis. Axes on which nothing happens are left out."""
    found = []
    for axis, (length, size, stride) in enumerate(zip(shape, map(int, sizes), map(int, strides))):
        rate = rates[axis] if rates else 1
        reach = (size - 1) * rate
        before, after = explicit_paddings[2 * axis : 2 * axis + 2] if padding == "EXPLICIT" else (0, 0)
        if padding == "SAME" and reach:
            total = reach if stride == 1 else reach - (length - 1) % stride
            total = tf.maximum(total, 0) if tf.is_tensor(total) else max(total, 0)
            before, after = total // 2, total - total // 2
        if reach or stride > 1 or before or after:
            found.append(Window(axis, size, stride, rate, length, before, after))
    return found


def padded(x: tf.Tensor, over: Sequence[Window], fill: Any = 0) -> tf.Tensor:
    amounts: list[list[Any]] = [[0, 0] for _ in x.shape]
    for window in over:
        amounts[window.axis] = [window.before, window.after]
    if not any(tf.is_tensor(amount) or amount for pair in amounts for amount in pair):
        return x
    shape = [None if any(map(tf.is_tensor, (n, a, b))) else n + a + b for n, (a, b) in zip(dims(x), amounts)]
    result = tf.pad(x, amounts, constant_values=tf.cast(fill, x.dtype) if fill else 0)
    result.set_shape(shape)
    return result


def patches(x: tf.Tensor, over: Sequence[Window], fill: Any = 0) -> tf.Tensor:
    """Lays each window out along the last axis, in row-major order."""
    x = padded(x, over, fill)
    for window in reversed(over):
        x = tf.concat(window.slices(x), x.shape.rank - 1)
    return x


def maxima(x: tf.Tensor, rows: dict[int, Any], *, across_batch: bool = True) -> tuple[tf.Tensor, tf.Tensor]:
    """The first largest value of each window and its flat position, given for some axes the rows [windows, size]."""
    shape = dims(x)
    place = None
    for axis in sorted(rows, reverse=True):
        best = best_place = None
        for k in range(rows[axis].shape[1]):
            row = rows[axis][:, k]
            value, here = tf.gather(x, row, axis=axis), _offsets(row, shape, axis)
            if place is not None:
                here += tf.gather(place, row, axis=axis)
            if best is None:
                best, best_place = value, tf.zeros_like(value, tf.int32) + here
            else:
                better = value > best
                best, best_place = tf.where(better, value, best), tf.where(better, here, best_place)
        x, place = best, best_place
    others = [axis for axis in range(0 if across_batch else 1, len(shape)) if axis not in rows]
    rest = sum(_offsets(tf.range(shape[axis]), shape, axis) for axis in others)
    return x, (tf.zeros_like(x, tf.int32) if place is None else place) + rest


def _offsets(rows: Any, shape: Sequence[Any], axis: int) -> tf.Tensor:
    return tf.reshape(rows * math.prod(shape[axis + 1 :]), [-1 if i == axis else 1 for i in range(len(shape))])


def summed_at(values: tf.Tensor, places: tf.Tensor, shape: Sequence[Any]) -> tf.Tensor:
    """Adds each value to its flat position in a tensor of zeros."""
    sums = tf.scatter_nd(tf.reshape(places, [-1, 1]), tf.reshape(values, [-1]), [math.prod(shape)])
    return tf.reshape(sums, shape)


def spread(x: tf.Tensor, first: Any, step: int, length: Any, axis: int) -> tf.Tensor:
    """Puts the rows of `x` at `first`, `first + step` and so on among `length` rows of zeros."""

    def sources(first: Any, length: Any, count: Any) -> tf.Tensor:
        distance = tf.range(length) - first
        row = distance // step
        return tf.where(tf.equal(row * step, distance) & (row >= 0) & (row < count), row, count)

    with_zeros = tf.pad(x, [[0, int(i == axis)] for i in range(x.shape.rank)])
    return tf.gather(with_zeros, early(sources, first, length, dims(x)[axis]), axis=axis)


def result_shape(node: Node, sizes: tf.Tensor) -> list[Any]:
    """For a gradient op that is told its result's shape. The graph may know some sizes though it doesn't know all."""
    known = node.outputs[0].shape
    rank = sizes.shape[0] if known.rank is None else known.rank
    if rank is None:
        raise Decline("the rank of its result is unknown; declare it with tf.ensure_shape")
    given = entries(tf.cast(sizes, tf.int32), rank)
    return [size if known.rank is None or known[i] is None else known[i] for i, size in enumerate(given)]
