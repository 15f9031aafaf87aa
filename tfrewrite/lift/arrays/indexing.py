"""NumPy's indexing, on tensors. Keys hold ints, slices, None, Ellipsis, tensors and `Masked` arrays."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.lift.arrays import journals
from tfrewrite.lift.arrays.keys import (
    ALL,
    Key,
    adjacent,
    is_all,
    is_basic,
    is_constant_key,
    is_mask,
    position_of,
    span_of,
    spelled_out,
)
from tfrewrite.lift.arrays.masked import (
    Data,
    Masked,
    aligned,
    asarray,
    clipped,
    compacted,
    dims,
    elementwise,
    flags_of,
    on_values,
    rows_and_mask,
    unmasked,
    with_mask,
)
from tfrewrite.lift.context import dynamic_shapes, on_host, raises
from tfrewrite.report.errors import Decline


def get(x: Data, key: Key) -> Data:
    key = spelled_out(key, len(dims(rows_and_mask(x)[0])))
    if key and is_mask(key[0]) and is_basic(key[1:]):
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


def put(x: Data, key: Key, value: Data) -> Data:
    """The array after `x[key] = value`."""
    value = asarray(value, x.dtype)
    rows, mask = rows_and_mask(x)
    key = spelled_out(key, len(dims(rows)))
    if mask is None:
        if is_basic(key):
            return _put_basic(x, key, value)
        if key and is_mask(key[0]) and not isinstance(key[0], Masked) and all(map(is_all, key[1:])):
            return _put_where(x, key[0], value)
    return put_at(x, get(positions(x), key), value)


def positions(x: Data) -> Data:
    """An array like `x` that holds each value's position in memory."""
    return on_values(lambda values: tf.reshape(tf.range(math.prod(dims(values))), dims(values)), x)


def put_at(x: Data, places: Data, value: Data) -> Data:
    """Writes to positions in memory. Where one repeats the last value wins, which a scatter doesn't promise."""
    x, mask = rows_and_mask(x)
    size = math.prod(dims(x))
    if isinstance(places, Masked):
        places, value = elementwise(lambda p, v: (p, tf.broadcast_to(v, tf.shape(p))), places, value)
        places, value = places.filled(size), value.values
    else:
        value = tf.broadcast_to(_trimmed(_leading(value), len(dims(places))), tf.shape(places))
    places, value = tf.reshape(places, [-1]), tf.reshape(value, [-1])
    if value.shape[0] == 0:
        return with_mask(x, mask)
    last = tf.reshape(tf.math.unsorted_segment_max(tf.range(tf.size(places)), places, size + 1)[:size], dims(x))
    return with_mask(_like(x, tf.where(last >= 0, tf.gather(_never_empty(value, 0), tf.maximum(last, 0)), x)), mask)


def put_row(x: tf.Tensor, row: Any, value: tf.Tensor) -> tf.Tensor:
    sizes = dims(x)
    if on_host() and len(sizes) > 2:
        selected = lambda: _row_selected(x, row, value)
        return journals.recorded(x, tf.cast(row, tf.int32), tf.broadcast_to(value, sizes[1:]), selected)
    if dynamic_shapes() or x.dtype == tf.bool:  # TFLite's scatter multiplies, and so spreads NaN.
        return _row_selected(x, row, value)
    value = (
        value if value.shape == x.shape[1:] and value.shape.is_fully_defined() else tf.broadcast_to(value, sizes[1:])
    )
    return tf.tensor_scatter_nd_update(x, tf.reshape(row, [1, 1]), value[None])


def _row_selected(x: tf.Tensor, row: Any, value: tf.Tensor) -> tf.Tensor:
    sizes = dims(x)
    return _like(x, tf.where(tf.reshape(tf.range(sizes[0]) == row, [-1] + [1] * (len(sizes) - 1)), value, x))


def _get(x: tf.Tensor, key: Key, rows: tf.Tensor | None) -> Data:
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
        is_slice = isinstance(item, slice)
        if is_slice and (short or not is_constant_key((item,))):
            span = span_of(item, size, sizes[axis])
            varies = span.room is not span.count
            exact = varies and (kept > len(indices) or fancy or (dynamic_shapes() and not short))
            if exact and not dynamic_shapes():
                raise Decline("a slice whose length depends on the data must be on the first axis; use a mask instead")
            steps = tf.range(span.count if exact else span.room)
            x = tf.gather(x, clipped(span.start + span.step * steps, sizes[axis]), axis=axis)
            length, item = span.count if varies and not exact else length, ALL
        elif item is not None and not is_slice:
            item = position_of(item, size, sizes[axis])
            if fancy or not isinstance(item, int):
                indices[kept], item = item, ALL
        plain.append(item)
        kept += not isinstance(item, int)
    flipped = [axis for axis, item in enumerate(plain) if item == slice(None, None, -1)]
    if on_host() and len(flipped) == 1 and sum(map(is_all, plain)) == len(plain) - 1:
        x = tf.reverse(x, flipped)  # Many times faster than a slice that runs backwards.
    elif not all(map(is_all, plain)):
        x = x[tuple(plain)]
    if fancy:
        return _gathered(x, indices, adjacent(key))
    for axis in sorted(indices, reverse=True):
        x = tf.gather(_readable(x, axis), indices[axis], axis=axis)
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
        return tf.gather(_readable(x, first), total, axis=first)

    return elementwise(flat, *indices.values())


def _put_basic(x: tf.Tensor, key: Key, value: Data) -> tf.Tensor:
    sizes = dims(x)
    # Give the value one axis for each of the array's.
    spread = tuple(0 if item is None else ALL if isinstance(item, slice) else None for item in key)
    value = _trimmed(_leading(value), len(spread) - spread.count(None))
    key = tuple(item for item in key if item is not None)
    if key and spread[0] is None and all(map(is_all, key[1:])) and 0 not in spread:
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
    own_mask = rows_and_mask(value)[1]
    if own_mask is picked.mask:
        value = tf.reshape(tf.broadcast_to(value.values, dims(picked.values)), sizes)
    elif own_mask is not None or (len(dims(value)) > trailing and value.shape[0] != 1):
        value = _leading(value)
        rows = clipped(tf.cumsum(tf.cast(picked.mask, tf.int32), exclusive=True), dims(value)[0])
        value = tf.reshape(tf.broadcast_to(tf.gather(_never_empty(value, 0), rows), dims(picked.values)), sizes)
    return _like(x, tf.where(mask[(..., *[None] * trailing)] if trailing else mask, value, x))


def _picked(x: Data, mask: Data) -> Masked:
    cut = [isinstance(part, Masked) for part in (x, mask)]
    if any(cut):
        x, mask = aligned([x, mask])
        if not all(cut):
            x, mask = compacted(x), compacted(mask)
            rows = (x if cut[0] else mask).mask
            fit = lambda part: Masked(tf.gather(part, clipped(tf.range(dims(rows)[0]), dims(part)[0])), rows)
            x, mask = (x, fit(mask)) if cut[0] else (fit(x), mask)
        x, mask = x.values, _remembered(mask.values, "within", lambda: mask.values & mask.broadcast_mask())
    rank = len(dims(mask))
    if not x.shape[:rank].is_compatible_with(mask.shape):
        raises(True, IndexError, "boolean index did not match indexed array")
    if rank == 1:
        return Masked(x, mask)
    sizes = dims(x)
    flat = _remembered(mask, "flat", lambda: tf.reshape(mask, [-1]))
    return Masked(tf.reshape(x, [math.prod(sizes[:rank]), *sizes[rank:]]), flat)


def _remembered(mask: tf.Tensor, name: str, make: Callable[[], tf.Tensor]) -> tf.Tensor:
    """One tensor for each use of a mask, so that the arrays that it picks are seen to line up."""
    memory = vars(mask).setdefault("tfrewrite_derived", {})
    key = name, id(tf.compat.v1.get_default_graph())
    if key not in memory:
        memory[key] = make()
    return memory[key]


def _without_masks(key: Key) -> Key:
    """Boolean arrays become the positions at which they are true."""
    items: list[Any] = []
    for item in key:
        if not is_mask(item):
            items.append(item)
            continue
        values = flags_of(compacted(item))
        flat, sizes = tf.reshape(values, [-1]), dims(values)
        places = tf.range(dims(flat)[0])
        items += [Masked(places // math.prod(sizes[i + 1 :]) % size, flat) for i, size in enumerate(sizes)]
    return tuple(items)


def _never_empty(value: tf.Tensor, axis: int) -> tf.Tensor:
    """With a spare slice at the end of a dynamic axis, since a gather fails on an empty one."""
    sizes = dims(value)
    if isinstance(sizes[axis], int):
        return value
    return tf.concat([value, tf.zeros([*sizes[:axis], 1, *sizes[axis + 1 :]], value.dtype)], axis)


def _readable(x: tf.Tensor, axis: int) -> tf.Tensor:
    """A branch that isn't taken may read an empty array, and would stop a pipeline. Padding by 0 copies nothing."""
    size = dims(x)[axis]
    if isinstance(size, int) or not on_host():
        return x
    place = np.zeros((x.shape.rank, 2), np.int32)
    place[axis, 1] = 1
    return _like(x, tf.pad(x, tf.cast(size == 0, tf.int32) * place, constant_values=tf.zeros([], x.dtype)))


def _leading(value: Data) -> tf.Tensor:
    return rows_and_mask(compacted(value))[0]


def _trimmed(value: tf.Tensor, rank: int) -> tf.Tensor:
    """Without the leading axes of size 1 that an assignment ignores."""
    sizes = dims(value)
    return value if len(sizes) <= rank else tf.reshape(value, sizes[len(sizes) - rank :])


def _like(x: tf.Tensor, new: tf.Tensor) -> tf.Tensor:
    new.set_shape(x.shape)
    return new
