"""The `padded` forms of library calls, for arrays with several sizes that depend on the data.

Each takes `call`, which makes the library's call on whole tensors, and then the call's own arguments.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite import Decline
from tfrewrite.extend.arrays import Masked, Padded, asarray
from tfrewrite_rules._shapes import dims
from tfrewrite_rules.calls.numpy._common import axes_of, clamped, flat

Call = Callable[..., Any]


def stacked(call: Call, given: Any, dtype: Any = None) -> Any:
    """`np.array`, also of rows whose common length depends on the data."""
    if not isinstance(given, list | tuple):
        return Padded.elementwise(call, given, dtype)
    tensors, sizes = Padded.broadcast(list(map(_padded, given)))
    return Padded.simplest(call(tensors, dtype), [None, *sizes])


def where(call: Call, condition: Any, *choices: Any) -> Any:
    return Padded.elementwise(call, condition, *choices) if choices else of_true_values(call, condition)


def reduced(call: Call, a: Any, axis: Any = None, *, keepdims: bool = False, **options: Any) -> Any:
    if "where" in options:
        raise Decline("it can't take `where`")
    array = _padded(a)
    axes = axes_of(axis, len(array.sizes))
    found = call(array.values, axis, keepdims=keepdims, where=array.inside(axes), **options)
    return Padded.simplest(
        found, [None if i in axes else n for i, n in enumerate(array.sizes) if keepdims or i not in axes]
    )


def counted(call: Call, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    count = lambda x, axis, keepdims, where: call(asarray(x, tf.bool) & where, axis, keepdims=keepdims)
    return reduced(count, a, axis, keepdims=keepdims)


def position(call: Call, a: Any, axis: Any = None) -> Any:
    """The padding repeats the last value, which can't come first."""
    if axis is None:
        return call(_flat(a))
    array = _padded(a)
    (axis,) = axes_of(axis, len(array.sizes))
    places = clamped(tf.range(dims(array.values)[axis]), array.shape[axis])
    found = call(tf.gather(array.values, places, axis=axis), axis)
    return Padded.simplest(found, array.sizes[:axis] + array.sizes[axis + 1 :])


def flattened(max_args: int = 0) -> Call:
    """For a call on all the values. `max_args` of its arguments come between the array and `axis`."""

    def form(call: Call, a: Any, *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("axis") is not None or len(args) > max_args:
            raise Decline("it can't work along one axis")
        return call(_flat(a), *args, **kwargs)

    return form


def of_true_values(call: Call, a: Any) -> Any:
    array = _padded(a)
    return call(asarray(array.values, tf.bool) & array.inside())


def transposed(call: Call, a: Any, axes: Any = None) -> Any:
    array = _padded(a)
    order = axes_of(axes, len(array.sizes))[:: -1 if axes is None else 1]
    return Padded.simplest(tf.transpose(array.values, order), [array.sizes[i] for i in order])


def expanded(call: Call, a: Any, axis: int) -> Any:
    array = _padded(a)
    axis %= len(array.sizes) + 1
    return Padded.simplest(tf.expand_dims(array.values, axis), [*array.sizes[:axis], None, *array.sizes[axis:]])


def diagonal(call: Call, a: Any) -> Masked:
    array = _padded(a)
    if len(array.sizes) != 2:
        raise Decline("it takes only a matrix")
    return Masked.prefix(call(array.values), tf.reduce_min(array.shape))


def trace(call: Call, a: Any) -> Any:
    return call(_zero_padded(_padded(a)))


def outer(call: Call, a: Any, b: Any) -> Any:
    left, right = (Padded.of(_flat(x) if isinstance(x, Padded) else flat(x)) for x in (a, b))
    return Padded.simplest(call(left.values, right.values), left.sizes + right.sizes)


def product(call: Call, a: Any, b: Any) -> Any:
    left, right = _padded(a), _padded(b)
    if not {len(left.sizes), len(right.sizes)} <= {1, 2}:
        raise Decline("it takes only vectors and matrices")
    inner = clamped(tf.range(dims(left.values)[-1]), dims(right.values)[0])
    matched = Padded(tf.gather(right.values, inner), right.sizes)
    return Padded.simplest(call(_zero_padded(left), _zero_padded(matched)), [*left.sizes[:-1], *right.sizes[1:]])


def between_rows(call: Call, a: Any, b: Any, *args: Any, **kwargs: Any) -> Any:
    left, right = _padded(a), _padded(b)
    if {"seuclidean", "mahalanobis"} & {x for x in (*args, *kwargs.values()) if isinstance(x, str)}:
        raise Decline("this metric depends on all the rows")
    if any(size is not None for x in (left, right) for size in x.sizes[1:]):
        raise Decline("the number of columns must not depend on the data")
    return Padded.simplest(call(left.values, right.values, *args, **kwargs), [left.sizes[0], right.sizes[0]])


def assignment(call: Call, cost_matrix: Any, maximize: bool = False) -> tuple[Masked, Masked]:
    """On a square in which the spare rows, or the spare columns, take what is left over at no cost."""
    array = _padded(cost_matrix)
    (height, width), rooms = array.shape, dims(array.values)
    steps = tf.range(max(rooms) if all(isinstance(n, int) for n in rooms) else tf.reduce_max(rooms))
    cost = tf.cast(array.values, tf.float64) * (-1 if maximize else 1)
    cost = tf.gather(tf.gather(cost, clamped(steps, rooms[0])), clamped(steps, rooms[1]), axis=1)
    row, column = steps[:, None] < height, steps < width
    barred = tf.where(tf.less_equal(height, width), row, column) & ~(row & column)
    rows, columns = call(tf.where(row & column, cost, tf.where(barred, np.float64(np.inf), 0)))
    real = (rows < tf.cast(height, tf.int64)) & (columns < tf.cast(width, tf.int64))
    return Masked(rows, real), Masked(columns, real)


def _padded(value: Any) -> Padded:
    has_masked = isinstance(value, list | tuple) and any(isinstance(x, Masked) for x in tf.nest.flatten(value))
    return Padded.of(stacked(asarray, value) if has_masked else value)


def _flat(a: Any) -> Masked:
    array = _padded(a)
    return Masked(tf.reshape(array.values, [-1]), tf.reshape(array.inside(), [-1]))


def _zero_padded(array: Padded) -> tf.Tensor:
    return tf.where(array.inside(), array.values, tf.zeros([], array.dtype))
