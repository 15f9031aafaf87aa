"""Indexing for `Padded` arrays, whose sizes on later axes depend on the data."""

from __future__ import annotations

import math

import tensorflow as tf

from tfrewrite.lift.arrays import indexing, keys
from tfrewrite.lift.arrays.masked import Data, Masked, Padded, Size, asarray, clipped, compacted, dims, flags_of
from tfrewrite.report.errors import Decline


def get(data: Data, key: keys.Key) -> Data:
    array = Padded.of(data)
    key = keys.spelled_out(key, len(array.sizes))
    if len(key) == 1 and len(array.sizes) > 1 or isinstance(key[0], Padded):
        return _where_true(array, key)
    x, sizes, picks = array.values, list[Size](), {}
    lengths = iter(zip(array.shape, array.sizes))
    for item in key:
        axis = len(sizes)
        if item is None:
            x, sizes = tf.expand_dims(x, axis), [*sizes, None]
            continue
        (length, size), room = next(lengths), dims(x)[axis]
        if isinstance(item, slice):
            if not keys.is_all(item):
                span = keys.span_of(item, length, room)
                x = tf.gather(x, clipped(span.start + span.step * tf.range(span.room), room), axis=axis)
                size = None if span.room is span.count else span.count
            sizes.append(size)
        elif keys.is_basic((item,)):
            x = tf.gather(x, keys.position_of(item, length, room), axis=axis)
        else:
            picks[axis] = keys.position_of(_as_positions(item), length, room)
            sizes.append(size)
    if picks and not keys.adjacent(key):
        raise Decline("it indexes axes that are apart, in an array whose sizes depend on the data")
    return _gathered(x, sizes, picks) if picks else Padded.simplest(x, sizes)


def put(data: Data, key: keys.Key, value: Data) -> Data:
    array = Padded.of(data)
    rooms = dims(array.values)
    places = get(Padded(indexing.positions(array.values), array.sizes), key)
    (tensor, new), sizes = Padded.broadcast([places, asarray(value, array.dtype)])
    inside = Padded(tensor, tuple(sizes[len(sizes) - len(dims(tensor)) :])).inside()
    written = indexing.put_at(array.values, tf.where(inside, tensor, math.prod(rooms)), new)
    return Padded.simplest(written, array.sizes)


def _where_true(array: Padded, key: keys.Key) -> Masked:
    mask = Padded.of(key[0])
    if mask.dtype != tf.bool or len(mask.sizes) != len(array.sizes):
        raise Decline("it indexes with an array whose sizes on several axes depend on the data")
    flags = mask.values
    for axis, (room, length) in enumerate(zip(dims(array.values), mask.shape)):
        flags = tf.gather(flags, clipped(tf.range(room), length), axis=axis)
    return Masked(tf.reshape(array.values, [-1]), tf.reshape(flags & array.inside(), [-1]))


def _as_positions(index: Data) -> Data:
    if index.dtype != tf.bool:
        return index
    flags = flags_of(compacted(index))
    if len(dims(flags)) != 1:
        raise Decline("it indexes with a mask of several axes, in an array whose sizes depend on the data")
    return Masked(tf.range(dims(flags)[0]), flags)


def _gathered(x: tf.Tensor, sizes: list[Size], picks: dict[int, Data]) -> Data:
    """`picks` holds an array of positions for each of some neighbouring axes."""
    first, last, rooms = min(picks), max(picks), dims(x)
    indices, picked = Padded.broadcast(list(picks.values()))
    flat = sum(
        clipped(index, rooms[axis]) * math.prod(rooms[axis + 1 : last + 1]) for axis, index in zip(picks, indices)
    )
    x = tf.reshape(x, [*rooms[:first], math.prod(rooms[first : last + 1]), *rooms[last + 1 :]])
    return Padded.simplest(tf.gather(x, flat, axis=first), [*sizes[:first], *picked, *sizes[last + 1 :]])
