"""What is written between the brackets of an array: its kinds, and the positions that it names."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.lift.arrays import bounds
from tfrewrite.lift.arrays.masked import (
    Bounded,
    Size,
    clipped,
    flags_of,
    is_constant,
    rows_and_mask,
    static_shape,
    with_mask,
)
from tfrewrite.lift.context import raises
from tfrewrite.report.errors import Decline

ALL = slice(None)
Key = tuple[Any, ...]


@dataclass
class Span:
    """The positions `start + step * k` of a slice, for k below `count`."""

    start: Size
    step: int
    count: Size
    #: The largest that `count` can be. It is `count` itself if that doesn't depend on the data.
    room: Size


def is_basic(key: Key) -> bool:
    """Whether NumPy gives a view."""
    return not any(map(_is_array, key))


def spelled_out(key: Key, rank: int) -> Key:
    """With an item for each axis, and tensors for constant arrays."""
    items: list[Any] = []
    for item in key:
        if isinstance(item, np.ndarray):
            items += map(tf.constant, np.nonzero(item) if item.dtype == bool else [item.astype(np.int32)])
        elif not _is_index(item):
            raise Decline("only integers, slices, None, ... and integer or boolean arrays can be indices")
        else:
            items.append(item)
    used = sum(len(static_shape(i) or ()) if is_mask(i) else i is not None and i is not ... for i in items)
    if used > rank:
        raises(True, IndexError, "too many indices for array")
        raise IndexError
    gap = next((i for i, item in enumerate(items) if item is ...), len(items))
    return (*items[:gap], *[ALL] * (rank - used), *items[gap + 1 :])


def position_of(index: Any, size: Size, room: Size) -> Any:
    """A valid position, counted from the front."""
    static = isinstance(size, int)
    if static and isinstance(index, int):
        raises(not -size <= index < size, IndexError, f"index {index} is out of bounds for an axis of size {size}")
        return index % size
    values, mask = rows_and_mask(index)
    low, high = bounds.interval(values)
    values = tf.cast(values, tf.int32)
    if low < 0:
        values = tf.where(values < 0, values + size, values)
    if not (static and -size <= low and high < size):
        outside = flags_of(with_mask((values < 0) | (values >= size), mask))
        raises(tf.reduce_any(outside), IndexError, "index is out of bounds")
        values = clipped(values, room)
    return with_mask(values, mask)


def span_of(item: slice, size: Size, room: Size) -> Span:
    start, stop, step = _parts(item)
    step = 1 if step is None else step
    if not isinstance(step, int):
        raise Decline("the step of a slice depends on the data")
    if is_constant_key((item, size)):
        found = range(size)[item]
        return Span(found.start, step, (count := len(found)), count)
    width = None if start is None or stop is None or step < 0 else bounds.difference(stop, start)
    if (
        width is not None
        and isinstance(size, int)
        and 0 <= bounds.interval(start)[0] <= bounds.interval(stop)[1] <= size
    ):
        return Span(tf.cast(start, tf.int32), step, (count := len(range(0, width, step))), count)
    low, high = (0, size) if step > 0 else (-1, size - 1)

    def end(value: Any, default: Any) -> Any:
        if value is None:
            return default
        position = _as_int32(value)
        if bounds.interval(value)[0] < 0:
            position = tf.where(position < 0, position + size, position)
        return tf.minimum(tf.maximum(position, low), high)

    first, last = end(start, low if step > 0 else high), end(stop, high if step > 0 else low)
    distance = last - first if step > 0 else first - last
    count = tf.maximum((distance + abs(step) - 1) // abs(step) if abs(step) > 1 else distance, 0)
    if bounds.capacity(count) is count:
        return Span(first, step, count, count)
    if start is None and step > 0 and isinstance(stop, int) and stop >= 0:
        width = stop
    if width is not None and width > 0:
        room = min(room, width) if isinstance(room, int) else width
    return Span(first, step, count, room)


def _as_int32(end: Any) -> tf.Tensor:
    """The end of a slice, which may be any distance outside the array."""
    if not isinstance(end, tf.Tensor):
        return tf.constant(max(-(2**30), min(int(end), 2**30)))
    if end.dtype == tf.int64 and bounds.magnitude(end) > 2**31:
        end = tf.maximum(tf.minimum(end, tf.int32.max), -tf.int32.max)
    return tf.cast(end, tf.int32)


def is_constant_key(key: Key) -> bool:
    return all(is_constant(part) for item in key for part in (_parts(item) if isinstance(item, slice) else (item,)))


def keeps_contiguous(key: Key) -> bool:
    """Whether a basic key picks one run of memory: positions, then one plain slice, then whole axes."""
    axes = (item for item in key if item is not None)
    first = next((item for item in axes if item is ... or isinstance(item, slice)), ALL)
    step = getattr(first, "step", None)
    return (step is None or (is_constant(step) and step == 1)) and all(item is ... or is_all(item) for item in axes)


def adjacent(key: Key) -> bool:
    places = [i for i, item in enumerate(key) if item is not None and not isinstance(item, slice)]
    return is_basic(key) or places == list(range(places[0], places[-1] + 1))


def _parts(item: slice) -> tuple[Any, Any, Any]:
    return item.start, item.stop, item.step


def is_all(item: Any) -> bool:
    return isinstance(item, slice) and all(part is None for part in _parts(item))


def _is_index(item: Any) -> bool:
    if not is_constant(item):
        return bool(item.dtype.is_integer or (item.dtype == tf.bool and static_shape(item)))
    return item is None or item is ... or (isinstance(item, int | slice) and item is not True and item is not False)


def _is_array(item: Any) -> bool:
    return isinstance(item, tf.Tensor | Bounded | np.ndarray) and static_shape(item) != ()


def is_mask(item: Any) -> bool:
    return not is_constant(item) and item.dtype == tf.bool
