"""NumPy's ways to make an array."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.extend.arrays import Padded, asarray, on_host, raises
from tfrewrite_rules._shapes import dims
from tfrewrite_rules.calls import _padded
from tfrewrite_rules.calls.numpy._common import (
    Function,
    define,
    flat,
    floating,
    numpy,
    only,
    plain,
    promoted,
    rank_of,
    rowwise,
    size,
    sized,
    sizes,
)


@numpy("array", masked=True, padded=_padded.stacked)
def numpy_array(object: Any, dtype: Any = None, *, copy: bool = True, ndmin: int = 0) -> Any:
    only(copy, "copy", True)
    x = asarray(object, dtype)
    return plain(x)[(None,) * (ndmin - rank_of(x))] if ndmin and ndmin > rank_of(x) else x


def _as_array(a: Any, dtype: Any = None) -> Any:
    return asarray(a, dtype)


define(globals(), "numpy.asarray", _as_array, masked=True, view="same", padded=_padded.stacked)
define(globals(), "numpy.asanyarray", _as_array, masked=True, view="same")
define(
    globals(),
    "numpy.ascontiguousarray",
    _as_array,
    masked=True,
    view=lambda rank, contiguous, *_, **__: "same" if contiguous else None,
)
define(globals(), "numpy.copy", lambda a: asarray(a), masked=True, padded=Padded.elementwise)
define(globals(), "numpy.astype", lambda x, dtype: asarray(x, dtype), masked=True)


@numpy("full")
def numpy_full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    value = asarray(fill_value, dtype)
    fill = lambda wanted: tf.broadcast_to(value, wanted) if value.shape.rank else tf.fill(wanted, value)
    wanted = sizes(shape)
    for i, n in enumerate(wanted) if on_host() else ():
        if tf.is_tensor(n):  # In a branch that is not taken, a size may be negative.
            raises(n < 0, ValueError, "negative dimensions are not allowed")
            wanted = [*wanted[:i], tf.maximum(n, 0), *wanted[i + 1 :]]
    rooms = list(map(Padded.room, wanted))
    if all(room is None for room in rooms[1:]):
        return sized(wanted, lambda wanted: fill(wanted) if wanted else value)
    values = fill([n if room is None else room for n, room in zip(wanted, rooms)])
    return Padded(values, tuple(None if room is None else n for n, room in zip(wanted, rooms)))


@numpy("full_like", masked=True, padded=Padded.elementwise)
def numpy_full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    a = asarray(a)
    value = asarray(fill_value, a.dtype if dtype is None else dtype)
    if shape is not None:
        return numpy_full(shape, value)
    return rowwise(lambda x: tf.ensure_shape(tf.broadcast_to(value, tf.shape(x)), x.shape), a)


def _filled(value: int) -> Function:
    return lambda shape, dtype=None: numpy_full(shape, value, np.float64 if dtype is None else dtype)


def _filled_like(value: int) -> Function:
    return lambda a, dtype=None, *, shape=None: numpy_full_like(a, value, dtype, shape=shape)


for _name, _value in {"zeros": 0, "ones": 1, "empty": 0}.items():
    define(globals(), f"numpy.{_name}", _filled(_value))
    define(globals(), f"numpy.{_name}_like", _filled_like(_value), masked=True, padded=Padded.elementwise)


@numpy("arange")
def numpy_arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    unit = isinstance(step, int) and step == 1
    start, stop, step = promoted(*((0, start, step) if stop is None else (start, stop, step)), np.int64(0))[:3]
    if start.dtype.is_floating:
        length = tf.math.ceil((stop - start) / step)
    else:
        length = stop - start if unit else -((start - stop) // step)
    make = lambda shape: asarray(start + tf.cast(tf.range(shape[0]), start.dtype) * step, dtype)
    return sized([tf.maximum(tf.cast(length, tf.int32), 0)], make)


@numpy("linspace")
def numpy_linspace(start: Any, stop: Any, num: Any = 50, endpoint: bool = True, *, dtype: Any = None) -> Any:
    start, stop = map(floating, promoted(start, stop))
    num = size(num)
    parts = tf.cast(tf.maximum(num - int(endpoint), 1), start.dtype)

    def make(shape: list[Any]) -> tf.Tensor:
        steps = tf.range(shape[0])[(..., *[None] * max(rank_of(start), rank_of(stop)))]
        values = tf.cast(steps, start.dtype) * ((stop - start) / parts) + start
        values = tf.where((steps == num - 1) & (steps > 0), stop, values) if endpoint else values
        return asarray(tf.floor(values) if dtype is not None and np.dtype(dtype).kind in "iu" else values, dtype)

    return sized([num], make)


@numpy("logspace")
def numpy_logspace(start: Any, stop: Any, num: Any = 50, endpoint: bool = True, base: Any = 10.0) -> Any:
    return rowwise(lambda x: tf.pow(asarray(base, x.dtype), x), numpy_linspace(start, stop, num, endpoint))


@numpy("geomspace")
def numpy_geomspace(start: Any, stop: Any, num: Any = 50, endpoint: bool = True) -> Any:
    start, stop = map(floating, promoted(asarray(start), asarray(stop)))
    logs = numpy_linspace(tf.math.log(tf.abs(start)), tf.math.log(tf.abs(stop)), num, endpoint)
    return rowwise(lambda x: tf.sign(start) * tf.exp(x), logs)


@numpy("eye")
def numpy_eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> tf.Tensor:
    return asarray(tf.range(size(N if M is None else M)) - tf.range(size(N))[:, None] == size(k), dtype)


@numpy("identity")
def numpy_identity(n: Any, dtype: Any = float) -> tf.Tensor:
    return numpy_eye(n, dtype=dtype)


@numpy("tri")
def numpy_tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> tf.Tensor:
    return asarray(tf.range(size(N if M is None else M)) - tf.range(size(N))[:, None] <= size(k), dtype)


@numpy("meshgrid")
def numpy_meshgrid(*xi: Any, sparse: bool = False, indexing: str = "xy") -> tuple[tf.Tensor, ...]:
    only(indexing, "indexing", "xy", "ij")
    vectors, axes = list(map(flat, xi)), list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    shape = [dims(vectors[axis])[0] for axis in axes]
    grids = [x[tuple(slice(None) if i == axis else None for i in range(len(xi)))] for x, axis in zip(vectors, axes)]
    return tuple(grid if sparse else tf.broadcast_to(grid, shape) for grid in grids)


@numpy("indices")
def numpy_indices(dimensions: Any, dtype: Any = int) -> tf.Tensor:
    return asarray(tf.stack(numpy_meshgrid(*map(tf.range, sizes(dimensions)), indexing="ij")), dtype)


@numpy("vander")
def numpy_vander(x: Any, N: int, increasing: bool = False) -> tf.Tensor:
    x = promoted(asarray(x), np.int64(0))[0]
    powers = [tf.ones_like(x)]
    for _ in range(N - 1):
        powers.append(powers[-1] * x)
    return tf.stack(powers if increasing else powers[::-1], 1)


def _window(*weights: float) -> Function:
    def window(M: Any) -> tf.Tensor:
        angle = numpy_linspace(0.0, 2 * np.pi, M)
        return tf.where(tf.equal(size(M), 1), np.float64(1), sum(w * tf.cos(i * angle) for i, w in enumerate(weights)))

    return window


for _name, _weights in {"hanning": (0.5, -0.5), "hamming": (0.54, -0.46), "blackman": (0.42, -0.5, 0.08)}.items():
    define(globals(), f"numpy.{_name}", _window(*_weights))
