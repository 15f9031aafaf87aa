"""What the translations of NumPy share."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite import Decline
from tfrewrite.extend.arrays import Masked, asarray, capacity, on_host
from tfrewrite_rules._shapes import dims

Function = Callable[..., Any]


def numpy(*names: str, **declared: Any) -> Callable[[Function], Any]:
    return tfrewrite.translates(*(f"numpy.{name}" for name in names), **declared)


def define(module: dict[str, Any], calls: str | Sequence[str], function: Function, **declared: Any) -> None:
    """Adds a translation to a module, under the name of its first call."""
    calls = [calls] if isinstance(calls, str) else calls
    named = functools.wraps(function)(lambda *args, **kwargs: function(*args, **kwargs))
    named.__name__ = calls[0].replace(".", "_")
    module[named.__name__] = tfrewrite.translates(*calls, **declared)(named)


def values_of(x: Any) -> tf.Tensor:
    return x.values if isinstance(x, Masked) else x


def rowwise(function: Function, x: Any) -> Any:
    """Applies a function that keeps axis 0 as it is."""
    return Masked(function(x.values), x.mask) if isinstance(x, Masked) else function(x)


def plain(x: Any) -> tf.Tensor:
    x = asarray(x)
    if isinstance(x, Masked) and not on_host():
        raise Decline("with these arguments it can't take an array whose length depends on the data")
    return tf.boolean_mask(x.values, x.mask) if isinstance(x, Masked) else x


def flat(x: Any) -> Any:
    x = asarray(x)
    if not isinstance(x, Masked):
        return x if x.shape.rank == 1 else tf.reshape(x, [-1])
    if x.values.shape.rank == 1:
        return x
    return Masked(tf.reshape(x.values, [-1]), tf.reshape(tf.broadcast_to(x.broadcast_mask(), dims(x.values)), [-1]))


def leading(x: Any) -> tuple[tf.Tensor, Any]:
    """A tensor that starts with the array, and the array's length."""
    x = asarray(x)
    return (x.compacted().values, x.count()) if isinstance(x, Masked) else (x, dims(x)[0])


def is_python(value: Any) -> bool:
    return type(value) in (bool, int, float, complex)


def promoted(*values: Any) -> list[Any]:
    """In their common dtype, to which Python's numbers add only their kind."""
    values = tuple(x if is_python(x) else asarray(x) for x in values)
    if any(not is_python(x) and x.dtype == tf.string for x in values):
        return list(values)
    dtype = np.result_type(*(x if is_python(x) else x.dtype.as_numpy_dtype for x in values))
    return [asarray(x, dtype) for x in values]


def floating(x: Any) -> Any:
    """As floats, which for integers and bools are float64."""
    x = asarray(x)
    return x if x.dtype.is_floating or x.dtype.is_complex else asarray(x, tf.float64)


def widened(dtype: tf.DType) -> tf.DType:
    """A dtype with kernels everywhere, whose results wrap to the narrow dtype's own."""
    if dtype == tf.bool or (dtype.is_integer and dtype.size < 4):
        return tf.int32
    return tf.int64 if dtype.is_unsigned else tf.float32 if dtype == tf.float16 else dtype


def is_inf(x: tf.Tensor) -> tf.Tensor:
    return tf.zeros_like(x, tf.bool) if x.dtype.is_integer else tf.abs(x) == np.inf


def is_nan(x: tf.Tensor) -> tf.Tensor:
    return tf.not_equal(x, x) if x.dtype.is_floating or x.dtype.is_complex else tf.zeros_like(x, tf.bool)


def number(value: Any, like: Any) -> tf.Tensor:
    return asarray(value, like.dtype)


def known(value: Any, name: str) -> Any:
    """The Python value of an argument that must not depend on the data."""
    if isinstance(value, list | tuple):
        return [known(item, name) for item in value]
    found = tf.get_static_value(value) if isinstance(value, tf.Tensor) else value
    if (found is None and value is not None) or isinstance(value, Masked):
        raise Decline(f"its `{name}` must not depend on the data or on an open dimension")
    return found.tolist() if isinstance(found, np.ndarray | np.generic) else found


def only(value: Any, name: str, *choices: Any) -> None:
    if isinstance(value, tf.Tensor | Masked) or value not in choices:
        raise Decline(f"of `{name}`, only {' and '.join(map(repr, choices))} can be translated")


def axis_of(axis: Any, rank: int) -> int:
    axis = known(axis, "axis")
    if not -rank <= axis < rank:
        raise Decline(f"axis {axis} is out of bounds for an array of rank {rank}")
    return int(axis % rank)


def axes_of(axis: Any, rank: int) -> list[int]:
    axis = known(axis, "axis")
    return (
        list(range(rank)) if axis is None else [axis_of(a, rank) for a in (axis if isinstance(axis, list) else [axis])]
    )


def rank_of(x: Any) -> int:
    return len(dims(values_of(x)))


def moved(x: tf.Tensor, source: int, destination: int) -> tf.Tensor:
    order = list(range(rank_of(x)))
    order.insert(destination % len(order), order.pop(source))
    return x if order == sorted(order) else tf.transpose(x, order)


def size(value: Any) -> Any:
    """An int, or an int32 scalar."""
    if not isinstance(value, tf.Tensor):
        return int(value)
    found = tf.get_static_value(value)
    return tf.cast(value, tf.int32) if found is None else int(found)


def sizes(shape: Any) -> list[Any]:
    if isinstance(shape, tf.Tensor) and shape.shape.rank:
        return [size(shape[i]) for i in range(shape.shape[0])]
    return [size(n) for n in (shape if isinstance(shape, list | tuple | range) else [shape])]


def sized(shape: Any, make: Callable[[list[Any]], tf.Tensor]) -> Any:
    """`make(shape)`. If the first size depends on the data, the start of the longest array that it can be."""
    wanted = sizes(shape)
    room = capacity(wanted[0]) if wanted and not on_host() else None
    return make(wanted) if room is None or room is wanted[0] else Masked.prefix(make([room, *wanted[1:]]), wanted[0])


def clamped(index: tf.Tensor, length: Any) -> tf.Tensor:
    return tf.maximum(tf.minimum(index, length - 1), 0)


def pick(x: tf.Tensor, index: tf.Tensor) -> tf.Tensor:
    """`np.take_along_axis` on the last axis, for int32 positions that are valid."""
    *outer, length = dims(x)
    if not outer:
        return tf.gather(x, index)
    starts = tf.reshape(tf.range(math.prod(outer)) * length, [*outer, 1])
    return tf.gather(tf.reshape(x, [-1]), starts + index)


def sort_order(x: tf.Tensor, keep: tf.Tensor | None = None) -> tf.Tensor:
    """A stable int32 `argsort` of the last axis, with NaN late, and what is not kept last."""
    if x.dtype.is_complex or x.dtype == tf.string:
        raise Decline(f"it can't sort values of {x.dtype.name}")
    x, length = tf.cast(x, widened(x.dtype)), dims(x)[-1]
    if x.shape[-1] == 0:
        return tf.zeros_like(x, tf.int32)
    nan = is_nan(x)
    # Zero has two signs, and some sorts tell them apart.
    key = tf.where(nan | (x == 0), number(0, x), -x) if x.dtype.is_floating else -1 - x
    order = tf.math.top_k(key, length).indices
    if keep is None and not x.dtype.is_floating:
        return order
    late = tf.cast(nan, tf.float32) if keep is None else tf.where(keep, tf.cast(nan, tf.float32), 2.0)
    return pick(order, tf.math.top_k(2 - pick(late, order), length).indices)


def search(table: tf.Tensor, x: tf.Tensor, right: bool, length: Any = None) -> tf.Tensor:
    """An int32 `searchsorted` by bisection, since XLA's own compares every pair."""
    room = dims(table)[0]
    length = room if length is None else length
    if table.shape[0] == 0:
        return tf.zeros_like(x, tf.int32)
    table, x = (tf.cast(part, widened(part.dtype)) for part in (table, x))

    def advance(position: tf.Tensor, step: Any) -> tf.Tensor:
        entry = tf.gather(table, tf.minimum(position + step, room) - 1)
        before = (entry <= x) | is_nan(x) if right else (entry < x) | (is_nan(x) & ~is_nan(entry))
        return tf.where(before & (position + step <= length), position + step, position)

    position = tf.zeros_like(x, tf.int32)
    if isinstance(room, int) and room < 32:
        return functools.reduce(advance, [1 << bit for bit in reversed(range(room.bit_length()))], position)
    # An empty table has no entry to gather, so the loop makes no pass.
    top = 1 << room.bit_length() - 1 if isinstance(room, int) else tf.where(room > 0, 1 << 29, 0)
    return tf.while_loop(lambda _, step: step > 0, lambda p, step: (advance(p, step), step // 2), [position, top])[0]


def along(a: Any, axis: Any, keepdims: bool, core: Function, where: Any = True, extra: int = 0) -> Any:
    """Reduces with `core(x, keep)`, which works on the last axis. `keep` is None, or says which values count.

    The core may put `extra` axes of its own in front.
    """
    a = asarray(a)
    x, keep = values_of(a), None
    if where is not True:
        keep = tf.broadcast_to(asarray(plain(where), tf.bool), tf.shape(x))
    if x.shape.rank is None and axis is None and not keepdims:
        return core(flat(x), None if keep is None else flat(keep))
    shape = dims(x)
    axes = axes_of(axis, len(shape))
    if isinstance(a, Masked) and 0 in axes:
        rows = tf.broadcast_to(a.broadcast_mask(), shape)
        keep = rows if keep is None else keep & rows
    others = [i for i in range(len(shape)) if i not in axes]

    def arranged(part: tf.Tensor) -> tf.Tensor:
        part = part if others + axes == sorted(others + axes) else tf.transpose(part, others + axes)
        last = math.prod(shape[i] for i in axes)
        return part if len(axes) == 1 else tf.reshape(part, [*(shape[i] for i in others), last])

    result = core(arranged(x), None if keep is None else arranged(keep))
    if keepdims:
        result = tf.reshape(result, dims(result)[:extra] + [1 if i in axes else n for i, n in enumerate(shape)])
    if isinstance(a, Masked) and 0 not in axes:
        return Masked(result, a.mask) if not extra else plain(a)
    return result


def kept(x: tf.Tensor, keep: tf.Tensor | None, filler: Any) -> tf.Tensor:
    return x if keep is None else tf.where(keep, x, number(filler, x))


def count(x: tf.Tensor, keep: tf.Tensor | None) -> tf.Tensor:
    """How many values of the last axis count, as int32."""
    return tf.convert_to_tensor(dims(x)[-1]) if keep is None else tf.reduce_sum(tf.cast(keep, tf.int32), -1)


def without_nan(x: tf.Tensor, keep: tf.Tensor | None) -> tf.Tensor | None:
    return keep if not x.dtype.is_floating else ~is_nan(x) if keep is None else keep & ~is_nan(x)
