"""Broadcasting and indexing for `Padded` arrays, whose sizes on later axes depend on the data."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tfrewrite.lift.arrays import indexing
from tfrewrite.lift.arrays.masked import Masked, Padded, asarray, dims
from tfrewrite.lift.values.kinds import Data
from tfrewrite.report.errors import Decline


def broadcast(operands: Sequence[Data]) -> tuple[list[tf.Tensor], list[Any]]:
    """Tensors that broadcast as the operands do, and the sizes of the result."""
    parts = list(map(Padded.of, operands))
    rank = max(len(part.sizes) for part in parts)
    tensors, sizes = [part.values for part in parts], list[Any]()
    for axis in range(-rank, 0):
        long = [i for i, part in enumerate(parts) if len(part.sizes) >= -axis and not _is_one(part, axis)]
        varying = {id(size): size for i in long if (size := parts[i].sizes[axis]) is not None}
        if not varying:
            sizes.append(None)
            continue
        lengths = [parts[i].shape[axis] for i in long]
        if len(long) > 1:
            rooms = [dims(tensors[i])[axis] for i in long]
            room = max(rooms) if all(isinstance(n, int) for n in rooms) else tf.reduce_max(tf.stack(rooms))
            for i, length in zip(long, lengths):
                tensors[i] = tf.gather(tensors[i], indexing.clipped(tf.range(room), length), axis=axis)
        sizes.append(functools.reduce(lambda a, b: a if a is b else tf.where(tf.equal(a, 1), b, a), lengths))
    return tensors, sizes


def get(data: Data, key: tuple[Any, ...]) -> Data:
    array = Padded.of(data)
    key = indexing.spelled_out(key, len(array.sizes))
    if len(key) == 1 and len(array.sizes) > 1 or isinstance(key[0], Padded):
        return _where_true(array, key)
    x, sizes, picks = array.values, list[Any](), {}
    lengths = iter(zip(array.shape, array.sizes))
    for item in key:
        axis = len(sizes)
        if item is None:
            x, sizes = tf.expand_dims(x, axis), [*sizes, None]
            continue
        (length, size), room = next(lengths), dims(x)[axis]
        if isinstance(item, slice):
            if not indexing.is_all(item):
                span = indexing.span_of(item, length, room)
                x = tf.gather(x, indexing.clipped(span.start + span.step * tf.range(span.room), room), axis=axis)
                size = None if span.room is span.count else span.count
            sizes.append(size)
        elif indexing.is_basic((item,)):
            x = tf.gather(x, indexing.position_of(item, length, room), axis=axis)
        else:
            picks[axis] = indexing.position_of(_as_positions(item), length, room)
            sizes.append(size)
    if picks and not indexing.adjacent(key):
        raise Decline("it indexes axes that are apart, in an array whose sizes depend on the data")
    return _gathered(x, sizes, picks) if picks else Padded.simplest(x, sizes)


def put(data: Data, key: tuple[Any, ...], value: Data) -> Data:
    array = Padded.of(data)
    rooms = dims(array.values)
    places = get(Padded(indexing.positions(array.values), array.sizes), key)
    (tensor, new), sizes = broadcast([places, asarray(value, array.dtype)])
    inside = Padded(tensor, tuple(sizes[len(sizes) - len(dims(tensor)) :])).inside()
    written = indexing.put_at(array.values, tf.where(inside, tensor, math.prod(rooms)), new)
    return Padded.simplest(written, array.sizes)


def _is_one(part: Padded, axis: int) -> bool:
    return part.sizes[axis] is None and part.values.shape[axis] == 1


def _where_true(array: Padded, key: tuple[Any, ...]) -> Masked:
    mask = Padded.of(key[0])
    if mask.dtype != tf.bool or len(mask.sizes) != len(array.sizes):
        raise Decline("it indexes with an array whose sizes on several axes depend on the data")
    flags = mask.values
    for axis, (room, length) in enumerate(zip(dims(array.values), mask.shape)):
        flags = tf.gather(flags, indexing.clipped(tf.range(room), length), axis=axis)
    return Masked(tf.reshape(array.values, [-1]), tf.reshape(flags & array.inside(), [-1]))


def _as_positions(index: Data) -> Data:
    if index.dtype != tf.bool:
        return index
    flags = index.compacted().filled(False) if isinstance(index, Masked) else index
    if len(dims(flags)) != 1:
        raise Decline("it indexes with a mask of several axes, in an array whose sizes depend on the data")
    return Masked(tf.range(dims(flags)[0]), flags)


def _gathered(x: tf.Tensor, sizes: list[Any], picks: dict[int, Data]) -> Data:
    """`picks` holds an array of positions for each of some neighbouring axes."""
    first, last, rooms = min(picks), max(picks), dims(x)
    indices, picked = broadcast(list(picks.values()))
    flat = sum(
        indexing.clipped(index, rooms[axis]) * math.prod(rooms[axis + 1 : last + 1])
        for axis, index in zip(picks, indices)
    )
    x = tf.reshape(x, [*rooms[:first], math.prod(rooms[first : last + 1]), *rooms[last + 1 :]])
    return Padded.simplest(tf.gather(x, flat, axis=first), [*sizes[:first], *picked, *sizes[last + 1 :]])
