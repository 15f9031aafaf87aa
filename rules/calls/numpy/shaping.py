"""NumPy's functions that reshape, reorder, join, split and pad arrays."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite import Decline
from tfrewrite.extend.arrays import Masked, asarray, capacity, elementwise, raises
from tfrewrite_rules._shapes import dims
from tfrewrite_rules.calls import _padded
from tfrewrite_rules.calls.numpy._common import (
    Function,
    axes_of,
    axis_of,
    clamped,
    define,
    flat,
    known,
    leading,
    moved,
    numpy,
    only,
    plain,
    promoted,
    rank_of,
    rowwise,
    search,
    size,
    sized,
    sizes,
    values_of,
)


def _in_order_or(otherwise: str | None) -> Function:
    """Reshaping gives a view for certain only if it reads a contiguous array row by row."""
    return lambda rank, contiguous, *args, **kwargs: (
        "reshaped" if contiguous and "F" not in (*args, *kwargs.values()) else otherwise
    )


def _transposition(rank: int, contiguous: bool, *args: Any, **kwargs: Any) -> str:
    return "same" if rank == 1 else "strided"


@numpy("reshape", masked=True, view=_in_order_or("unknown"))
def numpy_reshape(a: Any, shape: Any = None, order: str = "C", *, newshape: Any = None) -> Any:
    only(order, "order", "C", "F")
    a, wanted = asarray(a), sizes(newshape if shape is None else shape)
    if order == "F":
        return tf.transpose(tf.reshape(tf.transpose(plain(a)), wanted[::-1]))
    if not isinstance(a, Masked):
        return _with_sizes_kept(tf.reshape(a, wanted), a, wanted)
    if not wanted:
        return flat(a).compacted().values[0]
    row = a.values.shape[1:].num_elements()
    open_first = not isinstance(wanted[0], int) or wanted[0] == -1
    if open_first and all(isinstance(n, int) for n in wanted[1:]):
        if math.prod(wanted[1:]) == row or -1 in wanted[1:]:
            return Masked(tf.reshape(a.values, [dims(a.mask)[0], *wanted[1:]]), a.mask)
        if math.prod(wanted[1:]) == 1:
            return rowwise(lambda x: tf.reshape(x, [-1, *wanted[1:]]), flat(a))
    if all(isinstance(n, int) and n >= 0 for n in wanted):
        raises(flat(a).count() != math.prod(wanted), ValueError, "cannot reshape the array")
        return tf.reshape(flat(a).compacted(math.prod(wanted)).values, wanted)
    return tf.reshape(plain(a), wanted)


def _with_sizes_kept(result: tf.Tensor, x: tf.Tensor, wanted: list[Any]) -> tf.Tensor:
    """Shape inference loses the -1 of `x.reshape(len(x), -1)` when the batch is open."""
    source = wanted[0] if wanted else None
    while isinstance(source, tf.Tensor) and source.op.type == "Cast":
        source = source.op.inputs[0]
    if isinstance(source, tf.Tensor) and source.op.type == "StridedSlice" and x.shape.rank:
        shape, index = source.op.inputs[0].op, tf.get_static_value(source.op.inputs[1])
        row, rest = x.shape[1:].num_elements(), wanted[1:]
        if shape.type == "Shape" and shape.inputs[0] is x and index == 0 and row and all(type(n) is int for n in rest):
            result.set_shape([None, *(row // -math.prod(rest) if n == -1 else n for n in rest)])
    return result


@numpy("ravel", masked=True, view=_in_order_or(None), padded=_padded.flattened(1))
def numpy_ravel(a: Any, order: str = "C") -> Any:
    only(order, "order", "C", "F")
    return flat(a if order == "C" else tf.transpose(plain(a)))


@numpy("resize")
def numpy_resize(a: Any, new_shape: Any) -> tf.Tensor:
    x, wanted = flat(a), sizes(new_shape)
    return tf.reshape(tf.gather(x, tf.range(math.prod(wanted)) % dims(x)[0]), wanted)


@numpy("squeeze", masked=True, view="reshaped")
def numpy_squeeze(a: Any, axis: Any = None) -> Any:
    a = asarray(a)
    shape = values_of(a).shape
    if shape.rank is None:
        return tf.squeeze(a, known(axis, "axis"))
    # An open size is taken not to be 1, so that the rank is known.
    axes = [i for i, n in enumerate(shape) if n == 1] if axis is None else axes_of(axis, shape.rank)
    if isinstance(a, Masked) and 0 in axes and axis is not None:
        a = a.compacted(1).values
    axes = [i for i in axes if i or not isinstance(a, Masked)]
    return rowwise(lambda x: tf.squeeze(x, axes) if axes else x, a)


@numpy("expand_dims", masked=True, view="reshaped", padded=_padded.expanded)
def numpy_expand_dims(a: Any, axis: Any) -> Any:
    a, axis = asarray(a), known(axis, "axis")
    if isinstance(axis, int) and not isinstance(a, Masked):
        return tf.expand_dims(a, axis)
    axes = sorted(axes_of(axis, rank_of(a) + np.size(axis)))
    return rowwise(lambda x: functools.reduce(tf.expand_dims, axes, x), plain(a) if 0 in axes else a)


def _at_least(rank: int, a: Any) -> Any:
    a = asarray(a)
    if rank_of(a) >= rank:
        return a
    return numpy_expand_dims(a, {(1, 3): (0, 2), (2, 3): 2}.get((rank_of(a), rank), tuple(range(rank - rank_of(a)))))


for _rank in (1, 2, 3):
    define(globals(), f"numpy.atleast_{_rank}d", functools.partial(_at_least, _rank), masked=True, view="reshaped")


@numpy("transpose", masked=True, view=_transposition, padded=_padded.transposed)
def numpy_transpose(a: Any, axes: Any = None) -> Any:
    a = asarray(a)
    order = axes_of(axes, rank_of(a))[:: -1 if axes is None else 1]
    return rowwise(lambda x: x if order == sorted(order) else tf.transpose(x, order), plain(a) if any(order[:1]) else a)


@numpy("swapaxes", view=_transposition)
def numpy_swapaxes(a: Any, axis1: int, axis2: int) -> tf.Tensor:
    rank = rank_of(asarray(a))
    one, other = axis_of(axis1, rank), axis_of(axis2, rank)
    return numpy_transpose(a, [{one: other, other: one}.get(i, i) for i in range(rank)])


@numpy("moveaxis", view=_transposition)
def numpy_moveaxis(a: Any, source: Any, destination: Any) -> tf.Tensor:
    rank = rank_of(asarray(a))
    sources = axes_of(source, rank)
    order = [i for i in range(rank) if i not in sources]
    for place, axis in sorted(zip(axes_of(destination, rank), sources)):
        order.insert(place, axis)
    return numpy_transpose(a, order)


@numpy("rollaxis", view=_transposition)
def numpy_rollaxis(a: tf.Tensor, axis: int, start: int = 0) -> tf.Tensor:
    axis, start = axis_of(axis, rank_of(a)), start + rank_of(a) * (start < 0)
    return moved(a, axis, start - (axis < start))


@numpy("flip", masked=True, view="strided")
def numpy_flip(m: Any, axis: Any = None) -> Any:
    m = asarray(m)
    axes = axes_of(axis, rank_of(m))
    result = functools.reduce(lambda x, i: tf.reverse(x, [i]), axes, values_of(m))
    return Masked(result, tf.reverse(m.mask, [0]) if 0 in axes else m.mask) if isinstance(m, Masked) else result


define(globals(), "numpy.flipud", lambda m: numpy_flip(m, 0), masked=True, view="strided")
define(globals(), "numpy.fliplr", lambda m: numpy_flip(m, 1), masked=True, view="strided")


@numpy("rot90", view="strided")
def numpy_rot90(m: Any, k: Any = 1, axes: Any = (0, 1)) -> tf.Tensor:
    m, k = asarray(m), known(k, "k") % 4
    one, other = axes_of(axes, rank_of(m))
    m = numpy_flip(m, [[], [other], [one, other], [one]][k])
    return numpy_swapaxes(m, one, other) if k % 2 else m


@numpy("roll", masked=True)
def numpy_roll(a: Any, shift: Any, axis: Any = None) -> Any:
    a = asarray(a)
    if isinstance(a, Masked) and rank_of(a) == 1:
        x, length = leading(a)
        return Masked.prefix(tf.gather(x, (tf.range(dims(x)[0]) - sum(sizes(shift))) % tf.maximum(length, 1)), length)
    x = flat(plain(a)) if axis is None else plain(a)
    shifts, axes = sizes(shift), axes_of(axis, rank_of(x))
    for step, i in zip(shifts * (len(axes) if len(shifts) == 1 else 1), axes * (len(shifts) if len(axes) == 1 else 1)):
        x = tf.gather(x, (tf.range(dims(x)[i]) - step) % dims(x)[i], axis=i)
    return tf.reshape(x, dims(a)) if axis is None else x


@numpy("broadcast_to", view="strided")
def numpy_broadcast_to(array: Any, shape: Any) -> Any:
    return sized(shape, lambda wanted: tf.broadcast_to(asarray(array), wanted))


@numpy("broadcast_arrays")
def numpy_broadcast_arrays(*args: Any) -> tuple[tf.Tensor, ...]:
    arrays = list(map(asarray, args))
    frame = functools.reduce(tf.logical_or, [tf.zeros_like(x, tf.bool) for x in arrays])
    return tuple(x if len(arrays) == 1 else tf.where(frame, x, x) for x in arrays)


def _parts(arrays: Any) -> list[Any]:
    if isinstance(arrays, tf.Tensor) and arrays.shape[0] is None or isinstance(arrays, Masked):
        raise Decline("the number of arrays to join must be known")
    return promoted(*map(asarray, tf.unstack(arrays) if isinstance(arrays, tf.Tensor) else arrays))


@numpy("concatenate", masked=True)
def numpy_concatenate(arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Any:
    if isinstance(arrays, tf.Tensor | Masked):
        return asarray(flat(arrays) if axis is None else _merged(arrays, axis_of(axis, rank_of(arrays) - 1)), dtype)
    parts = [asarray(flat(x) if axis is None else x, dtype) for x in _parts(arrays)]
    axis = axis_of(axis or 0, rank_of(parts[0]))
    if not any(isinstance(x, Masked) for x in parts):
        return tf.concat(parts, axis)
    if axis:
        return elementwise(lambda *each: tf.concat(each, axis), *parts)
    masks = [x.mask if isinstance(x, Masked) else tf.ones(dims(x)[:1], tf.bool) for x in parts]
    return Masked(tf.concat(list(map(values_of, parts)), 0), tf.concat(masks, 0))


def _merged(stack: Any, axis: int) -> Any:
    """Concatenates the rows of one tensor, which is how a list that a graph loop has built arrives."""
    x = moved(plain(stack) if axis else values_of(stack), 0, axis)
    shape = dims(x)
    x = tf.reshape(x, [*shape[:axis], shape[axis] * shape[axis + 1], *shape[axis + 2 :]])
    return (
        Masked(x, flat(tf.broadcast_to(stack.mask[:, None], shape[:2])))
        if isinstance(stack, Masked) and not axis
        else x
    )


@numpy("stack", masked=True)
def numpy_stack(arrays: Any, axis: int = 0, *, dtype: Any = None) -> Any:
    if isinstance(arrays, tf.Tensor | Masked):
        axis = axis_of(axis, rank_of(arrays))
        return asarray(moved(plain(arrays), 0, axis) if axis else arrays, dtype)
    return numpy_concatenate([numpy_expand_dims(x, axis) for x in arrays], axis, dtype=dtype)


def _stacking(prepare: Function, axis: int | None) -> Function:
    def stack(tup: Any) -> Any:
        if isinstance(tup, tf.Tensor | Masked):
            shape = dims(prepare(values_of(tup)[0]))
            return numpy_concatenate(
                rowwise(lambda x: tf.reshape(x, [dims(x)[0], *shape]), tup),
                int(len(shape) > 1) if axis is None else axis,
            )
        parts = list(map(prepare, tup))
        return numpy_concatenate(parts, int(rank_of(parts[0]) > 1) if axis is None else axis)

    return stack


def _column(x: Any) -> Any:
    x = _at_least(1, x)
    return numpy_expand_dims(x, 1) if rank_of(x) == 1 else x


define(globals(), "numpy.vstack", _stacking(functools.partial(_at_least, 2), 0), masked=True)
define(globals(), "numpy.hstack", _stacking(functools.partial(_at_least, 1), None), masked=True)
define(globals(), "numpy.dstack", _stacking(functools.partial(_at_least, 3), 2), masked=True)
define(globals(), "numpy.column_stack", _stacking(_column, 1), masked=True)


@numpy("append", masked=True)
def numpy_append(arr: Any, values: Any, axis: Any = None) -> Any:
    return numpy_concatenate([arr, values], axis)


@numpy("insert", masked=True)
def numpy_insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    a = flat(arr) if axis is None else asarray(arr)
    axis = axis_of(axis or 0, rank_of(a))
    if rank_of(asarray(obj)):
        raise Decline("only an insertion at one position can be translated")
    x, length = leading(moved(plain(a), axis, 0) if axis else a)
    new = plain(asarray(values, x.dtype))
    new = new[(None,) * (rank_of(x) - rank_of(new))] if rank_of(new) < rank_of(x) else new
    new = tf.broadcast_to(new, [dims(new)[0], *dims(x)[1:]])
    room, added, at = dims(x)[0], dims(new)[0], size(obj)
    at, places = tf.where(at < 0, at + length, at), tf.range(room + added)
    source = tf.where(places < at, places, tf.where(places < at + added, places - at + room, places - added))
    result = moved(tf.gather(tf.concat([x, new], 0), source), 0, axis)
    return Masked.prefix(result, length + added) if isinstance(a, Masked) and not axis else result


@numpy("array_split", view="parts")
def numpy_array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[tf.Tensor]:
    x, cuts = asarray(ary), known(indices_or_sections, "indices_or_sections")
    axis = axis_of(axis, rank_of(x))
    if isinstance(cuts, int):
        each, extra = dims(x)[axis] // cuts, dims(x)[axis] % cuts
        cuts = [i * each + (min if isinstance(extra, int) else tf.minimum)(i, extra) for i in range(1, cuts)]
    return [x[(*[slice(None)] * axis, slice(start, stop))] for start, stop in zip([None, *cuts], [*cuts, None])]


@numpy("split", view="parts")
def numpy_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[tf.Tensor]:
    if isinstance(indices_or_sections, int):
        raises(dims(asarray(ary))[axis] % indices_or_sections != 0, ValueError, "the split is not an equal division")
    return numpy_array_split(ary, indices_or_sections, axis)


def _splitting(axis: int) -> Function:
    return lambda ary, indices_or_sections: numpy_split(
        ary, indices_or_sections, 0 if rank_of(ary) == axis == 1 else axis
    )


for _axis, _name in enumerate(("vsplit", "hsplit", "dsplit")):
    define(globals(), f"numpy.{_name}", _splitting(_axis), view="parts")


@numpy("tile")
def numpy_tile(A: Any, reps: Any) -> tf.Tensor:
    x, times = asarray(A), sizes(reps)
    x = x[(None,) * (len(times) - rank_of(x))] if len(times) > rank_of(x) else x
    return tf.tile(x, [1] * (rank_of(x) - len(times)) + times)


@numpy("repeat", masked=True)
def numpy_repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    a = flat(a) if axis is None else asarray(a)
    axis, x = axis_of(axis or 0, rank_of(a)), values_of(a)
    if rank_of(asarray(repeats)):
        ends = tf.cumsum(tf.broadcast_to(plain(asarray(repeats, tf.int32)), [dims(x)[axis]]))
        total = int(np.broadcast_to(known(repeats, "repeats"), known(dims(x)[axis], "length")).sum())
        return tf.gather(plain(a), search(ends, tf.range(total), True), axis=axis)
    times = size(repeats)
    if capacity(times) is not times and not axis and not isinstance(a, Masked):
        return sized(
            [times * dims(x)[0]], lambda n: tf.gather(x, clamped(tf.range(n[0]) // tf.maximum(times, 1), dims(x)[0]))
        )
    source = tf.range(dims(x)[axis] * times) // times
    result = tf.gather(x, source, axis=axis)
    return Masked(result, a.mask if axis else tf.gather(a.mask, source)) if isinstance(a, Masked) else result


_PADDINGS: dict[str, Function] = {
    "edge": clamped,
    "wrap": lambda i, n: i % n,
    "reflect": lambda i, n: n - 1 - tf.abs(i % tf.maximum(2 * n - 2, 1) - (n - 1)),
    "symmetric": lambda i, n: tf.minimum(i % (2 * n), 2 * n - 1 - i % (2 * n)),
}


@numpy("pad")
def numpy_pad(array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> tf.Tensor:
    only(mode, "mode", "constant", *_PADDINGS)
    x = asarray(array)
    rank = rank_of(x)
    for axis, (widths, fills) in enumerate(zip(_pairs(pad_width, rank), _pairs(constant_values, rank))):
        (before, after), length = sizes(widths), dims(x)[axis]
        if all(isinstance(n, int) and n == 0 for n in (before, after)):
            continue
        places = tf.range(before + length + after) - before
        x = tf.gather(x, _PADDINGS.get(mode, clamped)(places, length), axis=axis)
        if mode == "constant":
            places = places[(..., *[None] * (rank - 1 - axis))]
            x = tf.where(
                places < 0, asarray(fills[0], x.dtype), tf.where(places >= length, asarray(fills[1], x.dtype), x)
            )
    return x


def _pairs(value: Any, rank: int) -> list[list[Any]]:
    """A value for before and after each axis."""
    value = known(value, "pad_width") if isinstance(value, tf.Tensor) and value.shape.rank else value
    rows = list(value) if isinstance(value, list | tuple) else [value]
    rows = rows if isinstance(rows[0], list | tuple) else [rows]
    return [list(row) * (2 // len(row)) for row in rows] * (rank // len(rows))


@numpy("lib.stride_tricks.sliding_window_view", view="strided")
def numpy_sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> tf.Tensor:
    x = asarray(x)
    for width, i in zip(sizes(window_shape), axes_of(axis, rank_of(x)), strict=True):
        x = moved(tf.gather(x, tf.range(dims(x)[i] - width + 1)[:, None] + tf.range(width), axis=i), i + 1, -1)
    return x
