"""NumPy's indexing, on tensors. Keys hold ints, slices, None, Ellipsis, tensors and `Masked` arrays."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.lift.arrays import bounds
from tfrewrite.lift.arrays.masked import Masked, Padded, aligned, asarray, dims, elementwise
from tfrewrite.lift.context import raises
from tfrewrite.lift.values.kinds import Data, on_values, static_shape, unmasked
from tfrewrite.lift.values.state import run
from tfrewrite.report.errors import Decline

ALL = slice(None)


@dataclass
class Span:
    """The positions `start + step * k` of a slice, for k below `count`."""

    start: Any
    step: int
    count: Any
    #: The largest that `count` can be. It is `count` itself if that doesn't depend on the data.
    room: Any


def is_basic(key: tuple[Any, ...]) -> bool:
    """Whether NumPy gives a view."""
    return not any(map(_is_array, key))


def get(x: Data, key: tuple[Any, ...]) -> Data:
    key = spelled_out(key, len(dims(x.values if isinstance(x, Masked) else x)))
    if key and _is_mask(key[0]) and is_basic(key[1:]):
        picked = _picked(x, key[0])
        return Masked(unmasked(get(picked.values, (ALL, *key[1:])), "it slices a later axis of"), picked.mask)
    if isinstance(x, Masked):
        if key[0] is None or (is_all(key[0]) and not adjacent(key)):
            return get(unmasked(x, "it puts another axis before that of"), key)
        if is_all(key[0]):
            return Masked(unmasked(get(x.values, key), "it slices a later axis of"), x.mask)
        x = x.compacted()
        return _get(x.values, _without_masks(key), x.count())
    return _get(x, _without_masks(key), None)


def put(x: Data, key: tuple[Any, ...], value: Data) -> Data:
    """The array after `x[key] = value`."""
    value = asarray(value, x.dtype)
    sizes = dims(x.values if isinstance(x, Masked) else x)
    key = spelled_out(key, len(sizes))
    if not isinstance(x, Masked):
        if is_basic(key):
            return _put_basic(x, key, value)
        if key and _is_mask(key[0]) and not isinstance(key[0], Masked) and all(map(is_all, key[1:])):
            return _put_where(x, key[0], value)
    return put_at(x, get(positions(x), key), value)


def positions(x: Data) -> Data:
    """An array like `x` that holds each value's position in memory."""
    return on_values(lambda values: tf.reshape(tf.range(math.prod(dims(values))), dims(values)), x)


def put_at(x: Data, places: Data, value: Data) -> Data:
    """Writes to positions in memory. Where one repeats the last value wins, which a scatter doesn't promise."""
    if isinstance(x, Masked):
        return Masked(put_at(x.values, places, value), x.mask)
    size = math.prod(dims(x))
    if isinstance(places, Masked):
        places, value = elementwise(lambda p, v: (p, tf.broadcast_to(v, tf.shape(p))), places, value)
        places, value = places.filled(size), value.values
    else:
        value = tf.broadcast_to(_trimmed(_leading(value), len(dims(places))), tf.shape(places))
    places, value = tf.reshape(places, [-1]), tf.reshape(value, [-1])
    if value.shape[0] == 0:
        return x
    last = tf.reshape(tf.math.unsorted_segment_max(tf.range(tf.size(places)), places, size + 1)[:size], dims(x))
    return _like(x, tf.where(last >= 0, tf.gather(_never_empty(value, 0), tf.maximum(last, 0)), x))


def put_row(x: tf.Tensor, row: Any, value: tf.Tensor) -> tf.Tensor:
    sizes = dims(x)
    if run().dynamic_shapes or x.dtype == tf.bool:  # TFLite's scatter multiplies, and so spreads NaN.
        return _like(x, tf.where(tf.reshape(tf.range(sizes[0]) == row, [-1] + [1] * (len(sizes) - 1)), value, x))
    value = (
        value if value.shape == x.shape[1:] and value.shape.is_fully_defined() else tf.broadcast_to(value, sizes[1:])
    )
    return tf.tensor_scatter_nd_update(x, tf.reshape(row, [1, 1]), value[None])


def _get(x: tf.Tensor, key: tuple[Any, ...], rows: tf.Tensor | None) -> Data:
    """`rows` is the length of axis 0, where that is less than the tensor's."""
    fancy = not is_basic(key)
    plain: list[Any] = []
    indices: dict[int, Any] = {}
    length, axis, kept = None, -1, 0
    sizes = dims(x)
    for item in key:
        axis += item is not None
        short = rows is not None and axis == 0 and item is not None
        size = rows if short else sizes[axis] if item is not None else None
        if isinstance(item, slice) and (short or any(isinstance(v, tf.Tensor) for v in _parts(item))):
            span = span_of(item, size, sizes[axis])
            varies = span.room is not span.count
            exact = varies and (kept > len(indices) or fancy or (run().dynamic_shapes and not short))
            if exact and not run().dynamic_shapes:
                raise Decline("a slice whose length depends on the data must be on the first axis; use a mask instead")
            steps = tf.range(span.count if exact else span.room)
            x = tf.gather(x, clipped(span.start + span.step * steps, sizes[axis]), axis=axis)
            length, item = span.count if varies and not exact else length, ALL
        elif item is not None and not isinstance(item, slice):
            item = position_of(item, size, sizes[axis])
            if fancy or not isinstance(item, int):
                indices[kept], item = item, ALL
        plain.append(item)
        kept += not isinstance(item, int)
    x = x if all(map(is_all, plain)) else x[tuple(plain)]
    if fancy:
        return _gathered(x, indices, adjacent(key))
    for axis in sorted(indices, reverse=True):
        x = tf.gather(x, indices[axis], axis=axis)
    return x if length is None else Masked.prefix(x, length)


def _gathered(x: tf.Tensor, indices: dict[int, Any], together: bool) -> Data:
    axes, sizes = list(indices), dims(x)
    first = axes[0] if together else 0
    if first:
        indices = {axis: unmasked(index, "it indexes a later axis with") for axis, index in indices.items()}
    if len(axes) > 1:
        others = [axis for axis in range(len(sizes)) if axis not in axes]
        x = x if together else tf.transpose(x, axes + others)
        kept = [sizes[axis] for axis in others]
        x = tf.reshape(x, [*kept[:first], math.prod(sizes[axis] for axis in axes), *kept[first:]])

    def flat(*parts: Any) -> tf.Tensor:
        total = parts[0]
        for axis, part in zip(axes[1:], parts[1:]):
            total = total * sizes[axis] + part
        return tf.gather(x, total, axis=first)

    return elementwise(flat, *indices.values())


def _put_basic(x: tf.Tensor, key: tuple[Any, ...], value: Data) -> tf.Tensor:
    sizes = dims(x)
    value = _trimmed(_leading(value), sum(item is None or isinstance(item, slice) for item in key))
    # Give the value one axis for each of the array's.
    spread = tuple(0 if item is None else ALL if isinstance(item, slice) else None for item in key)
    key = tuple(item for item in key if item is not None)
    if key and not isinstance(key[0], slice) and all(map(is_all, key[1:])) and 0 not in spread:
        return put_row(x, position_of(key[0], sizes[0], sizes[0]), value)
    if value.shape.rank:
        value = value[(None,) * (sum(item is not None for item in spread) - value.shape.rank)][spread]
    inside = None
    for axis, item in enumerate(key):
        if is_all(item):
            continue
        places = tf.range(sizes[axis])
        if isinstance(item, slice):
            span = span_of(item, sizes[axis], sizes[axis])
            offset = places - span.start
            steps = offset if span.step == 1 else offset // span.step
            hit = (steps >= 0) & (steps < span.count)
            hit = hit if abs(span.step) == 1 else hit & (offset % span.step == 0)
            if value.shape.rank and value.shape[axis] not in (0, 1):
                value = tf.gather(_never_empty(value, axis), clipped(steps, dims(value)[axis]), axis=axis)
        else:
            hit = places == position_of(item, sizes[axis], sizes[axis])
        hit = tf.reshape(hit, [-1] + [1] * (len(sizes) - axis - 1))
        inside = hit if inside is None else inside & hit
    if 0 in value.shape:
        return x
    return _like(x, tf.broadcast_to(value, sizes) if inside is None else tf.where(inside, value, x))


def _put_where(x: tf.Tensor, mask: tf.Tensor, value: Data) -> tf.Tensor:
    picked, sizes = _picked(x, mask), dims(x)
    trailing = len(sizes) - mask.shape.rank
    if isinstance(value, Masked) and value.mask is picked.mask:
        value = tf.reshape(tf.broadcast_to(value.values, dims(picked.values)), sizes)
    elif isinstance(value, Masked) or (len(dims(value)) > trailing and value.shape[0] != 1):
        value = _leading(value)
        rows = clipped(tf.cumsum(tf.cast(picked.mask, tf.int32), exclusive=True), dims(value)[0])
        value = tf.reshape(tf.broadcast_to(tf.gather(_never_empty(value, 0), rows), dims(picked.values)), sizes)
    return _like(x, tf.where(mask[(..., *[None] * trailing)] if trailing else mask, value, x))


def _picked(x: Data, mask: Data) -> Masked:
    if isinstance(x, Masked) or isinstance(mask, Masked):
        x, mask = aligned([x, mask])
        if not isinstance(x, Masked) or not isinstance(mask, Masked):
            x, mask = (part.compacted() if isinstance(part, Masked) else part for part in (x, mask))
            rows = x.mask if isinstance(x, Masked) else mask.mask
            fit = lambda part: Masked(tf.gather(part, clipped(tf.range(dims(rows)[0]), dims(part)[0])), rows)
            x, mask = (part if isinstance(part, Masked) else fit(part) for part in (x, mask))
        x, mask = x.values, _remembered(mask.values, "within", lambda: mask.values & mask.broadcast_mask())
    rank = len(dims(mask))
    if not x.shape[:rank].is_compatible_with(mask.shape):
        raises(True, IndexError, "boolean index did not match indexed array")
    if rank == 1:
        return Masked(x, mask)
    sizes = dims(x)
    flat = _remembered(mask, "flat", lambda: tf.reshape(mask, [-1]))
    return Masked(tf.reshape(x, [math.prod(sizes[:rank]), *sizes[rank:]]), flat)


def _remembered(mask: tf.Tensor, name: str, make: Any) -> tf.Tensor:
    """One tensor for each use of a mask, so that the arrays that it picks are seen to line up."""
    memory = vars(mask).setdefault("tfrewrite_derived", {})
    key = name, id(tf.compat.v1.get_default_graph())
    if key not in memory:
        memory[key] = make()
    return memory[key]


def _without_masks(key: tuple[Any, ...]) -> tuple[Any, ...]:
    """Boolean arrays become the positions at which they are true."""
    items: list[Any] = []
    for item in key:
        if not _is_mask(item):
            items.append(item)
            continue
        values = item.compacted().filled(False) if isinstance(item, Masked) else item
        flat, sizes = tf.reshape(values, [-1]), dims(values)
        places = tf.range(dims(flat)[0])
        items += [Masked(places // math.prod(sizes[i + 1 :]) % size, flat) for i, size in enumerate(sizes)]
    return tuple(items)


def spelled_out(key: tuple[Any, ...], rank: int) -> tuple[Any, ...]:
    """With an item for each axis, and tensors for constant arrays."""
    items: list[Any] = []
    for item in key:
        if isinstance(item, np.ndarray):
            items += map(tf.constant, np.nonzero(item) if item.dtype == bool else [item.astype(np.int32)])
        elif isinstance(item, bool | float | str) or not _is_index(item):
            raise Decline("only integers, slices, None, ... and integer or boolean arrays can be indices")
        else:
            items.append(item)
    used = sum(len(static_shape(i) or ()) if _is_mask(i) else i is not None and i is not ... for i in items)
    if used > rank:
        raises(True, IndexError, "too many indices for array")
        raise IndexError
    gap = next((i for i, item in enumerate(items) if item is ...), len(items))
    return (*items[:gap], *[ALL] * (rank - used), *items[gap + 1 :])


def position_of(index: Any, size: Any, room: Any) -> Any:
    """A valid position, counted from the front."""
    if isinstance(index, int) and isinstance(size, int):
        raises(not -size <= index < size, IndexError, f"index {index} is out of bounds for an axis of size {size}")
        return index % size
    values = index.values if isinstance(index, Masked) else index
    low, high = bounds.interval(values)
    values = tf.cast(values, tf.int32)
    if low < 0:
        values = tf.where(values < 0, values + size, values)
    if not (isinstance(size, int) and -size <= low and high < size):
        outside = (values < 0) | (values >= size)
        outside = Masked(outside, index.mask).filled(False) if isinstance(index, Masked) else outside
        raises(tf.reduce_any(outside), IndexError, "index is out of bounds")
        values = clipped(values, room)
    return Masked(values, index.mask) if isinstance(index, Masked) else values


def span_of(item: slice, size: Any, room: Any) -> Span:
    start, stop, step = _parts(item)
    step = 1 if step is None else step
    if not isinstance(step, int):
        raise Decline("the step of a slice depends on the data")
    if not any(isinstance(value, tf.Tensor) for value in (start, stop, size)):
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


def _never_empty(value: tf.Tensor, axis: int) -> tf.Tensor:
    """With a spare slice at the end of a dynamic axis, since a gather fails on an empty one."""
    sizes = dims(value)
    if isinstance(sizes[axis], int):
        return value
    return tf.concat([value, tf.zeros([*sizes[:axis], 1, *sizes[axis + 1 :]], value.dtype)], axis)


def _leading(value: Data) -> tf.Tensor:
    return value.compacted().values if isinstance(value, Masked) else value


def _trimmed(value: tf.Tensor, rank: int) -> tf.Tensor:
    """Without the leading axes of size 1 that an assignment ignores."""
    sizes = dims(value)
    return value if len(sizes) <= rank else tf.reshape(value, sizes[len(sizes) - rank :])


def _like(x: tf.Tensor, new: tf.Tensor) -> tf.Tensor:
    new.set_shape(x.shape)
    return new


def clipped(index: tf.Tensor, size: Any) -> tf.Tensor:
    return tf.maximum(tf.minimum(index, size - 1), 0)


def adjacent(key: tuple[Any, ...]) -> bool:
    places = [i for i, item in enumerate(key) if item is not None and not isinstance(item, slice)]
    return is_basic(key) or places == list(range(places[0], places[-1] + 1))


def _parts(item: slice) -> tuple[Any, Any, Any]:
    return item.start, item.stop, item.step


def is_all(item: Any) -> bool:
    return isinstance(item, slice) and all(part is None for part in _parts(item))


def _is_index(item: Any) -> bool:
    if isinstance(item, tf.Tensor | Masked | Padded):
        return bool(item.dtype.is_integer or (item.dtype == tf.bool and static_shape(item)))
    return item is None or item is ... or isinstance(item, int | slice)


def _is_array(item: Any) -> bool:
    return isinstance(item, tf.Tensor | Masked | Padded | np.ndarray) and static_shape(item) != ()


def _is_mask(item: Any) -> bool:
    return isinstance(item, tf.Tensor | Masked | Padded) and item.dtype == tf.bool
