"""NumPy's functions that find, take and put values by position. Those that write return the array's new value."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite import Decline
from tfrewrite.extend.arrays import Masked, asarray, elementwise, raises
from tfrewrite_rules._shapes import dims
from tfrewrite_rules.calls import _padded
from tfrewrite_rules.calls.numpy._common import (
    axis_of,
    clamped,
    flat,
    known,
    leading,
    moved,
    numpy,
    only,
    pick,
    plain,
    promoted,
    rank_of,
    rowwise,
    sizes,
    values_of,
    widened,
)


def _valid(indices: Any, length: Any, mode: str = "raise") -> Any:
    """As int32 positions from the front."""
    only(mode, "mode", "raise", "wrap", "clip")
    indices = asarray(indices, tf.int32)
    if mode == "raise":
        outside = rowwise(lambda i: (i < -length) | (i >= length), indices)
        raises(
            tf.reduce_any(outside.filled(False) if isinstance(outside, Masked) else outside),
            IndexError,
            "out of bounds",
        )
    return rowwise(lambda i: clamped(i, length) if mode == "clip" else i % tf.maximum(length, 1), indices)


def nonzero(a: Any) -> tuple[Masked, ...]:
    a = asarray(a, tf.bool)
    x = a.compacted().filled(False) if isinstance(a, Masked) else a
    shape, mask = dims(x), flat(x)
    places = tf.range(dims(mask)[0])
    parts = [places // math.prod(shape[i + 1 :]) % n for i, n in enumerate(shape)] if len(shape) > 1 else [places]
    return tuple(Masked(tf.cast(part, tf.int64), mask) for part in parts)


@numpy("nonzero", masked=True, padded=_padded.of_true_values)
def numpy_nonzero(a: Any) -> Any:
    return nonzero(a)


@numpy("flatnonzero", masked=True)
def numpy_flatnonzero(a: Any) -> Masked:
    return nonzero(flat(a))[0]


@numpy("argwhere", masked=True, padded=_padded.of_true_values)
def numpy_argwhere(a: Any) -> Masked:
    parts = nonzero(a)
    return Masked(tf.stack([part.values for part in parts], 1), parts[0].mask)


@numpy("extract")
def numpy_extract(condition: Any, arr: Any) -> Masked:
    return Masked(flat(arr), flat(asarray(condition, tf.bool)))


@numpy("compress")
def numpy_compress(condition: Any, a: Any, axis: Any = None) -> Masked:
    only(axis, "axis", None, 0)
    condition = asarray(condition, tf.bool)
    return Masked((flat(a) if axis is None else asarray(a))[: dims(condition)[0]], condition)


@numpy("take", masked=True)
def numpy_take(a: Any, indices: Any, axis: Any = None, *, mode: str = "raise") -> Any:
    a = flat(a) if axis is None else asarray(a)
    axis = axis_of(axis or 0, rank_of(a))
    if axis:
        return rowwise(lambda x: tf.gather(x, _valid(plain(indices), dims(x)[axis], mode), axis=axis), a)
    x, length = leading(a)
    return rowwise(lambda i: tf.gather(x, i), _valid(indices, length, mode))


@numpy("take_along_axis")
def numpy_take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> tf.Tensor:
    x = flat(arr) if axis is None else asarray(arr)
    axis = axis_of(axis or 0, rank_of(x))
    return moved(pick(moved(x, axis, -1), moved(_valid(indices, dims(x)[axis]), axis, -1)), -1, axis)


@numpy("choose")
def numpy_choose(a: Any, choices: Any, *, mode: str = "raise") -> tf.Tensor:
    options = promoted(*(tf.unstack(choices) if isinstance(choices, tf.Tensor) else choices))
    index, result = _valid(a, len(options), mode), options[0]
    for i, option in enumerate(options):
        result = tf.where(index == i, option, result)
    return result


@numpy("unravel_index", masked=True)
def numpy_unravel_index(indices: Any, shape: Any) -> tuple[Any, ...]:
    shape, index = sizes(shape), asarray(indices, tf.int32)
    part = lambda i: rowwise(lambda x: tf.cast(x // math.prod(shape[i + 1 :]) % shape[i], tf.int64), index)
    return tuple(map(part, range(len(shape))))


@numpy("ravel_multi_index")
def numpy_ravel_multi_index(multi_index: Any, dims: Any) -> tf.Tensor:
    shape = sizes(dims)
    return tf.cast(sum(_valid(multi_index[i], n) * math.prod(shape[i + 1 :]) for i, n in enumerate(shape)), tf.int64)


@numpy("delete", masked=True)
def numpy_delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    a = flat(arr) if axis is None else asarray(arr)
    axis = axis_of(axis or 0, rank_of(a))
    x, length = leading(a) if axis == 0 else (plain(a), dims(values_of(a))[axis])
    places = tf.range(dims(x)[axis])
    if isinstance(obj, slice):
        obj = places[obj]
    obj = asarray(obj)
    if values_of(obj).shape.rank == 0 and not isinstance(a, Masked):
        return tf.gather(x, places[:-1] + tf.cast(places[:-1] >= _valid(obj, length), tf.int32), axis=axis)
    if isinstance(length, int) and not isinstance(obj, Masked) and tf.get_static_value(obj) is not None:
        return tf.gather(x, np.delete(np.arange(length), tf.get_static_value(obj)), axis=axis)
    if axis:
        raise Decline("what it deletes from a later axis must not depend on the data")
    if obj.dtype == tf.bool:
        return Masked(x, ~plain(obj) & (places < length))
    gone = flat(_valid(obj, length))
    gone = gone.filled(-1) if isinstance(gone, Masked) else gone
    return Masked(x, ~tf.reduce_any(places[:, None] == gone, 1) & (places < length))


def _written(x: tf.Tensor, places: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    """Writes at flat positions. Where one repeats, the last value wins."""
    last = tf.math.unsorted_segment_max(tf.range(tf.size(places)), flat(places), math.prod(dims(x)))
    last, values = tf.reshape(last, dims(x)), flat(asarray(values, x.dtype))
    return tf.where(last >= 0, tf.gather(values, tf.maximum(last, 0) % dims(values)[0]), x)


def _positions(x: tf.Tensor) -> tf.Tensor:
    return tf.reshape(tf.range(math.prod(dims(x))), dims(x))


@numpy("put", in_place=True)
def numpy_put(a: tf.Tensor, ind: Any, v: Any, mode: str = "raise") -> tf.Tensor:
    return _written(a, _valid(ind, math.prod(dims(a)), mode), v)


@numpy("put_along_axis", in_place=True)
def numpy_put_along_axis(arr: tf.Tensor, indices: Any, values: Any, axis: Any) -> tf.Tensor:
    places = numpy_take_along_axis(_positions(arr), indices, axis)
    return _written(arr, places, tf.broadcast_to(asarray(values), tf.shape(places)))


@numpy("putmask", in_place=True)
def numpy_putmask(a: tf.Tensor, mask: Any, values: Any) -> tf.Tensor:
    values = flat(asarray(values, a.dtype))
    return tf.where(asarray(mask, tf.bool), tf.gather(values, _positions(a) % dims(values)[0]), a)


@numpy("place", in_place=True)
def numpy_place(arr: tf.Tensor, mask: Any, vals: Any) -> tf.Tensor:
    mask, vals = tf.reshape(asarray(mask, tf.bool), dims(arr)), flat(asarray(vals, arr.dtype))
    before = tf.reshape(tf.cumsum(tf.cast(flat(mask), tf.int32), exclusive=True), dims(arr))
    return tf.where(mask, tf.gather(vals, before % dims(vals)[0]), arr)


@numpy("copyto", in_place=True)
def numpy_copyto(dst: tf.Tensor, src: Any, *, where: Any = True) -> tf.Tensor:
    return tf.where(asarray(where, tf.bool), asarray(src, dst.dtype), dst)


@numpy("fill_diagonal", in_place=True)
def numpy_fill_diagonal(a: tf.Tensor, val: Any) -> tf.Tensor:
    only(rank_of(a), "a.ndim", 2)
    rows, columns = (tf.range(n) for n in dims(a))
    values = flat(asarray(val, a.dtype))
    return tf.where(rows[:, None] == columns, tf.gather(values, columns % dims(values)[0]), a)


@numpy("add.at", masked=True)
def numpy_add_at(a: Any, indices: Any, b: Any) -> tf.Tensor:
    a = plain(a)
    shape, parts = dims(a), indices if isinstance(indices, tuple) else (indices,)
    if any(isinstance(part, slice) or asarray(part).dtype == tf.bool for part in parts):
        raise Decline("only integer indices can be translated")
    rows, rest = math.prod(shape[: len(parts)]), shape[len(parts) :]
    flattened = lambda *each: sum(part * math.prod(shape[i + 1 : len(parts)]) for i, part in enumerate(each))
    places = elementwise(flattened, *(_valid(part, n) for part, n in zip(parts, shape)))
    amounts = asarray(b, widened(a.dtype))
    if isinstance(places, Masked):
        places, amounts = elementwise(lambda *both: both, places, amounts) if not rest else (places, plain(amounts))
        places, amounts = places.filled(rows), values_of(amounts)
    amounts = tf.reshape(tf.broadcast_to(plain(amounts), dims(places) + rest), [-1, *rest])
    totals = tf.math.unsorted_segment_sum(amounts, flat(places), rows + 1)[:rows]
    return tf.cast(tf.cast(a, totals.dtype) + tf.reshape(totals, shape), a.dtype)


def _triangle(n: Any, m: Any, k: Any, upper: bool) -> tf.Tensor:
    rows, columns = (tf.range(size) for size in sizes([n, n if m is None else m]))
    offset = columns - rows[:, None]
    return offset >= sizes(k)[0] if upper else offset <= sizes(k)[0]


@numpy("triu")
def numpy_triu(m: Any, k: Any = 0) -> tf.Tensor:
    m = asarray(m)
    return tf.where(_triangle((dims(m) * 2)[-2], dims(m)[-1], k, True), m, tf.zeros([], m.dtype))


@numpy("tril")
def numpy_tril(m: Any, k: Any = 0) -> tf.Tensor:
    m = asarray(m)
    return tf.where(_triangle((dims(m) * 2)[-2], dims(m)[-1], k, False), m, tf.zeros([], m.dtype))


@numpy("triu_indices")
def numpy_triu_indices(n: Any, k: Any = 0, m: Any = None) -> Any:
    return nonzero(_triangle(n, m, k, True))


@numpy("tril_indices")
def numpy_tril_indices(n: Any, k: Any = 0, m: Any = None) -> Any:
    return nonzero(_triangle(n, m, k, False))


@numpy("triu_indices_from")
def numpy_triu_indices_from(arr: Any, k: Any = 0) -> Any:
    return nonzero(_triangle(dims(arr)[0], dims(arr)[1], k, True))


@numpy("tril_indices_from")
def numpy_tril_indices_from(arr: Any, k: Any = 0) -> Any:
    return nonzero(_triangle(dims(arr)[0], dims(arr)[1], k, False))


@numpy("diagonal", view="strided", padded=_padded.diagonal)
def numpy_diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> tf.Tensor:
    a, offset = asarray(a), known(offset, "offset")
    pair = [axis_of(axis, rank_of(a)) for axis in (axis1, axis2)]
    a = tf.transpose(a, [i for i in range(rank_of(a)) if i not in pair] + pair)
    *outer, rows, columns = dims(a)
    down, right = max(-offset, 0), max(offset, 0)
    fixed = isinstance(rows, int) and isinstance(columns, int)
    length = (
        max(min(rows - down, columns - right), 0) if fixed else tf.maximum(tf.minimum(rows - down, columns - right), 0)
    )
    places = down * columns + right + tf.range(length) * (columns + 1)
    return tf.gather(tf.reshape(a, [*outer, rows * columns]), places, axis=-1)


@numpy("diag", view=lambda rank, *_, **__: "strided" if rank == 2 else None, padded=_padded.diagonal)
def numpy_diag(v: Any, k: int = 0) -> tf.Tensor:
    v, k = asarray(v), known(k, "k")
    if rank_of(v) != 1:
        return numpy_diagonal(v, k)
    places = tf.range(dims(v)[0] + abs(k))
    values = tf.gather(v, clamped(places - max(k, 0), dims(v)[0]))
    return tf.where(places - places[:, None] == k, values, tf.zeros([], v.dtype))


@numpy("trace", padded=_padded.trace)
def numpy_trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> tf.Tensor:
    x = numpy_diagonal(a, offset, axis1, axis2)
    return tf.reduce_sum(x if x.dtype.is_floating or x.dtype.is_complex else tf.cast(x, tf.int64), -1)
