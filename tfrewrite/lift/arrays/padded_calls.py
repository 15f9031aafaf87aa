"""Library calls on arrays with several sizes that depend on the data. Each is made on the whole padded array."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.lift.arrays import bounds, indexing, padded
from tfrewrite.lift.arrays.masked import Masked, Padded, asarray, dims
from tfrewrite.lift.interpreter import calls
from tfrewrite.lift.values import containers, subscripts
from tfrewrite.lift.values.kinds import Array, List, data_of, is_numeric, rebuilt, settled, wrap
from tfrewrite.report.errors import Decline

Handler = Callable[..., Any]


def is_needed(name: str, args: Sequence[Any]) -> bool:
    """Whether no translation can take the call."""
    if name in ("numpy.zeros", "numpy.ones", "numpy.empty", "numpy.full") and args and isinstance(args[0], tuple):
        return any(_room(size) is not None for size in args[0][1:])
    return any(isinstance(arg, Array) and isinstance(arg.read(), Padded) for arg in args)


def handler(name: str, function: Any) -> Handler | None:
    if isinstance(function, np.ufunc) and function.signature is None:
        return _elementwise
    return _HANDLERS.get(name.removeprefix("numpy."))


def _data(value: Any) -> Padded:
    return Padded.of(data_of(value if is_numeric(value) else calls.call(np.asarray, value)))


def _result(value: Any, sizes: Sequence[Any]) -> Any:
    if isinstance(value, tuple):
        return rebuilt(value, (_result(item, sizes) for item in value))
    return wrap(Padded.simplest(asarray(data_of(value)), sizes))


def _room(size: Any) -> Any:
    """The most that a size can be, if it depends on the data."""
    size = settled(size)
    count = tf.cast(size.read(), tf.int32) if isinstance(size, Array) else size
    room = bounds.capacity(count)
    return None if room is count else room


def _elementwise(function: Any, *args: Any, **kwargs: Any) -> Any:
    if function is np.where and len(args) == 1:
        return _on_true_values(function, *args)
    places = [i for i, arg in enumerate(args) if isinstance(arg, Array) and arg.rank]
    if not places or any(isinstance(value, Array | List) for value in kwargs.values()):
        raise Decline("it can't take these arguments")
    tensors, sizes = padded.broadcast([args[i].read() for i in places])
    whole = dict(zip(places, map(Array, tensors)))
    return _result(calls.call(function, *(whole.get(i, arg) for i, arg in enumerate(args)), **kwargs), sizes)


def _converted(function: Any, given: Any, dtype: Any = None) -> Any:
    """`np.array`, also of rows whose common length depends on the data."""
    if isinstance(given, Array):
        return _elementwise(function, given, dtype)
    tensors, sizes = padded.broadcast(list(map(_data, containers.unpacked(given))))
    return _result(calls.call(np.array, List(map(Array, tensors)), dtype), [None, *sizes])


def _filled(function: Any, shape: Any, *args: Any, **kwargs: Any) -> Any:
    rooms = list(map(_room, shape))
    whole = tuple(
        n if room is None else room if isinstance(room, int) else Array(room) for n, room in zip(shape, rooms)
    )
    sizes = [None if room is None else tf.cast(size.read(), tf.int32) for size, room in zip(shape, rooms)]
    return _result(calls.call(function, whole, *args, **kwargs), sizes)


def _axes(axis: Any, rank: int) -> list[int]:
    axis = calls.to_python(axis)
    return list(range(rank)) if axis is None else [int(each) % rank for each in np.ravel(axis)]


def _left(array: Padded, axes: list[int], keepdims: bool) -> list[Any]:
    return [None if i in axes else size for i, size in enumerate(array.sizes) if keepdims or i not in axes]


def _reduced(function: Any, a: Any, axis: Any = None, *, keepdims: bool = False, **options: Any) -> Any:
    array = _data(a)
    axes = _axes(axis, len(array.sizes))
    values = Array(array.values)
    if function is np.count_nonzero:
        function, values = np.sum, calls.call(np.not_equal, values, 0)
    if "where" in options:
        raise Decline("it can't take `where`")
    inside = Array(array.inside(axes))
    found = calls.call(function, values, axis, keepdims=keepdims, where=inside, **options)
    return _result(found, _left(array, axes, keepdims))


def _position(function: Any, a: Any, axis: Any = None) -> Any:
    """The padding repeats the last value, which can't come first."""
    array = _data(a)
    if axis is None:
        return _flattened(function, a)
    (axis,) = _axes(axis, len(array.sizes))
    places = indexing.clipped(tf.range(dims(array.values)[axis]), array.shape[axis])
    found = calls.call(function, Array(tf.gather(array.values, places, axis=axis)), axis)
    return _result(found, _left(array, [axis], False))


def _flattened(function: Any, a: Any, *args: Any, **kwargs: Any) -> Any:
    if kwargs.get("axis") is not None or len(args) > ("ile" in function.__name__ or function is np.ravel):
        raise Decline("it can't work along one axis")
    array = _data(a)
    flat = Masked(tf.reshape(array.values, [-1]), tf.reshape(array.inside(), [-1]))
    return calls.call(function, Array(flat), *args, **kwargs)


def _on_true_values(function: Any, a: Any) -> Any:
    array = _data(a)
    return calls.call(function, Array(asarray(array.values, tf.bool) & array.inside()))


def _transposed(function: Any, a: Any, axes: Any = None) -> Any:
    array = _data(a)
    order = _axes(axes, len(array.sizes))[:: -1 if axes is None else 1]
    return wrap(Padded.simplest(tf.transpose(array.values, order), [array.sizes[i] for i in order]))


def _expanded(function: Any, a: Any, axis: int) -> Any:
    array = _data(a)
    return wrap(padded.get(array, (*[indexing.ALL] * (axis % (len(array.sizes) + 1)), None)))


def _diagonal(function: Any, a: Any) -> Any:
    array = _data(a)
    if len(array.sizes) != 2:
        raise Decline("it takes only a matrix")
    steps = Masked.prefix(tf.range(tf.reduce_min(dims(array.values))), tf.reduce_min(array.shape))
    found = wrap(padded.get(array, (steps, steps)))
    return calls.call(np.sum, found) if function is np.trace else found


def _product(function: Any, a: Any, b: Any) -> Any:
    if function is np.outer:
        a, b = (calls.call(np.ravel, x) for x in (a, b))
        return calls.call(np.multiply, subscripts.get(a, (indexing.ALL, None)), subscripts.get(b, None))
    left, right = _data(a), _data(b)
    if not {len(left.sizes), len(right.sizes)} <= {1, 2}:
        raise Decline("it takes only vectors and matrices")
    inner = tf.range(dims(left.values)[-1])
    matched = Padded(tf.gather(right.values, indexing.clipped(inner, dims(right.values)[0])), right.sizes)
    factors = [Array(tf.where(x.inside(), x.values, tf.zeros([], x.dtype))) for x in (left, matched)]
    return _result(calls.call(function, *factors), [*left.sizes[:-1], *right.sizes[1:]])


def _between_rows(function: Any, a: Any, b: Any, *args: Any, **kwargs: Any) -> Any:
    left, right = _data(a), _data(b)
    if {"seuclidean", "mahalanobis"} & {x for x in (*args, *kwargs.values()) if isinstance(x, str)}:
        raise Decline("this metric depends on all the rows")
    if any(size is not None for x in (left, right) for size in x.sizes[1:]):
        raise Decline("the number of columns must not depend on the data")
    found = calls.call(function, Array(left.values), Array(right.values), *args, **kwargs)
    return _result(found, [left.sizes[0], right.sizes[0]])


def _assignment(function: Any, cost_matrix: Any, maximize: bool = False) -> Any:
    """On a square in which the spare rows, or the spare columns, take what is left over at no cost."""
    array = _data(cost_matrix)
    (height, width), rooms = array.shape, dims(array.values)
    steps = tf.range(max(rooms) if all(isinstance(n, int) for n in rooms) else tf.reduce_max(rooms))
    cost = tf.cast(array.values, tf.float64) * (-1 if maximize else 1)
    cost = tf.gather(tf.gather(cost, indexing.clipped(steps, rooms[0])), indexing.clipped(steps, rooms[1]), axis=1)
    row, column = steps[:, None] < height, steps < width
    barred = tf.where(tf.less_equal(height, width), row, column) & ~(row & column)
    cost = tf.where(row & column, cost, tf.where(barred, np.float64(np.inf), 0))
    rows, columns = (asarray(data_of(part)) for part in calls.call(function, Array(cost)))
    real = (rows < tf.cast(height, tf.int64)) & (columns < tf.cast(width, tf.int64))
    return wrap(Masked(rows, real)), wrap(Masked(columns, real))


def _checked(function: Handler) -> Handler:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            inspect.signature(function).bind(*args, **kwargs)
        except TypeError as error:
            raise Decline(f"it can't take these arguments ({error})") from None
        return function(*args, **kwargs)

    return call


_CALLS: dict[Handler, str] = {
    _elementwise: "where clip round around nan_to_num isclose copy zeros_like ones_like full_like",
    _converted: "array asarray",
    _filled: "zeros ones empty full",
    _reduced: "sum prod mean var std max min amax amin any all count_nonzero nansum nanmean nanstd nanmax nanmin",
    _position: "argmax argmin",
    _flattened: "ravel median percentile quantile ptp unique",
    _on_true_values: "nonzero argwhere",
    _transposed: "transpose",
    _expanded: "expand_dims",
    _diagonal: "diag diagonal trace",
    _product: "dot matmul outer",
    _between_rows: "scipy.spatial.distance.cdist",
    _assignment: "scipy.optimize.linear_sum_assignment",
}
_HANDLERS = {name: _checked(function) for function, names in _CALLS.items() for name in names.split()}
