"""The memory of arrays, tensors and numbers that depend on the data. `values.ndarrays` has their behaviour."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.lift.arrays.masked import Data, Size, asarray, on_values, select_data, static_shape
from tfrewrite.lift.model.state import Cell, Test, all_of, current
from tfrewrite.lift.model.value import NUMBERS
from tfrewrite.report.errors import Decline


class Kind(enum.IntEnum):
    """Whose rules a value follows. Where two meet, the later one's hold."""

    PYTHON = 0
    NUMPY = 1
    TENSOR = 2


class Buffer(Cell):
    order = 0

    def merged_contents(self, test: tf.Tensor, yes: Data, no: Data) -> Data:
        return select_data(test, yes, no)

    def carried(self, contents: Data) -> Array:
        return Array(contents)

    def set_carried(self, value: Array) -> None:
        self.set(value.read())


class Array:
    """A NumPy array or scalar, an eager tensor, or a Python number or string that depends on the data."""

    contiguous = True
    #: If it stands for one of two arrays, the `Choice` between those.
    either: Any = None

    def __init__(self, data: Data, kind: Kind = Kind.NUMPY, frozen: str | None = None) -> None:
        self.kind = kind
        self.buffers: tuple[Buffer, ...] = (Buffer(data, frozen),)

    def read(self) -> Data:
        return self.buffers[0].get()

    def write(self, data: Data) -> None:
        self.buffers[0].set(data)

    @property
    def frozen(self) -> str | None:
        return self.buffers[0].frozen

    @property
    def dtype(self) -> tf.DType:
        dtype = self.read().dtype
        return tf.string if isinstance(dtype, np.dtype) and dtype.kind in "OSU" else tf.as_dtype(dtype)

    @property
    def rank(self) -> int | None:
        shape = static_shape(self.read())
        return None if shape is None else len(shape)

    @property
    def is_scalar(self) -> bool:
        return self.rank == 0


class NoAxes(Array):
    """An array of rank 0. Unlike a scalar, it can be changed in place."""

    is_scalar = False


class View(Array):
    """An array that shares the memory of others: it follows their changes, and writes through to them."""

    def __init__(
        self,
        bases: Sequence[Array],
        compute: Callable[[], Data],
        write: Callable[[Data], None],
        *,
        contiguous: bool = False,
        data: Data = None,
    ) -> None:
        self.kind = max(base.kind for base in bases)
        self.buffers = tuple(dict.fromkeys(buffer for base in bases for buffer in base.buffers))
        self.contiguous = contiguous
        self._compute, self._write = compute, write
        self._graph = tf.compat.v1.get_default_graph()
        self._seen = [buffer.get() for buffer in self.buffers]
        self._data = compute() if data is None else data

    def read(self) -> Data:
        now = [buffer.get() for buffer in self.buffers]
        if all(new is old for new, old in zip(now, self._seen)):
            return self._data
        data = self._compute()
        if tf.compat.v1.get_default_graph() is self._graph:  # A tensor of a loop's body is of no use after it.
            self._seen, self._data = now, data
        return data

    def write(self, data: Data) -> None:
        self._write(data)


def is_numeric(value: object) -> bool:
    return isinstance(value, (Array, *NUMBERS))


def kind_of(value: object) -> Kind:
    return value.kind if isinstance(value, Array) else Kind.NUMPY if isinstance(value, np.generic) else Kind.PYTHON


def data_of(value: object) -> Data:
    return value.read() if isinstance(value, Array) else np.asarray(value)


def unwrapped(value: object) -> Any:
    """An array's contents, or any other value as it is."""
    return value.read() if isinstance(value, Array) else value


def integer(size: Size) -> Any:
    """A Python int, from a size or a position."""
    return Array(tf.cast(size, tf.int64), Kind.PYTHON) if isinstance(size, tf.Tensor) else size


def boolean(test: Test) -> Any:
    return Array(test, Kind.PYTHON) if isinstance(test, tf.Tensor) else test


def detached(value: object) -> Data:
    """A number's or an array's contents as NumPy sees them: no gradient passes."""
    data = asarray(data_of(value))
    if kind_of(value) != Kind.TENSOR or not (data.dtype.is_floating or data.dtype.is_complex):
        return data
    return on_values(tf.stop_gradient, data)


def attached(value: object) -> Data:
    """The contents for a TensorFlow op. A gradient passes only if this path is taken, or its NaN would spread."""
    data = asarray(data_of(value))
    if kind_of(value) != Kind.TENSOR or not data.dtype.is_floating or not current().facts:
        return data
    return on_values(lambda x: tf.where(all_of(current().facts), x, tf.stop_gradient(x)), data)


def common_dtype(values: Sequence[tuple[tf.DType, Kind]]) -> tf.DType:
    """NumPy 2's promotion, in which a Python number takes the precision of the array beside it."""
    if len({dtype for dtype, _ in values}) == 1:
        return values[0][0]
    if any(dtype == tf.string for dtype, _ in values):
        raise Decline("it mixes strings and numbers")
    examples = [np.zeros((), dtype.as_numpy_dtype) for dtype, _ in values]
    return tf.as_dtype(np.result_type(*(x.item() if k == Kind.PYTHON else x for x, (_, k) in zip(examples, values))))
