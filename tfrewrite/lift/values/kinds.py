"""What a variable of the callback can hold, besides Python's own immutable values."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfrewrite.lift.arrays.masked import Masked, Padded, asarray, dims
from tfrewrite.lift.values.state import Cell, all_of, run
from tfrewrite.report.errors import Decline

#: The contents of an array. A NumPy array here is a constant, and is never written to.
Data = Any
NUMBERS = (bool, int, float, complex, np.number, np.bool_)
PLAIN = (*NUMBERS, str, bytes, type(None), type(...), range, np.dtype, type, tf.DType)
UNBOUND = object()


class Kind(enum.IntEnum):
    """Whose rules a value follows. Where two meet, the later one's hold."""

    PYTHON = 0
    NUMPY = 1
    TENSOR = 2


class Buffer(Cell):
    order = 0


class Variable(Cell):
    def __init__(self, name: str, initial: Any = UNBOUND) -> None:
        super().__init__(initial)
        self.name = name
        #: For a name that some path may read before it has a value: whether it has one.
        self.bound: Variable | None = None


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
    def dtype(self) -> tf.DType:
        dtype = self.read().dtype
        return tf.string if isinstance(dtype, np.dtype) and dtype.kind in "OSU" else tf.as_dtype(dtype)

    @property
    def rank(self) -> int | None:
        shape = static_shape(self.read())
        return None if shape is None else len(shape)


class NoAxes(Array):
    """An array of rank 0. Unlike a scalar, it can be changed in place."""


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


@dataclass(frozen=True, eq=False)
class Maybe:
    """An item that is in its list only where `present` is true."""

    present: tf.Tensor
    value: Any


@dataclass(frozen=True, eq=False)
class Column:
    rows: tf.Tensor
    kind: Kind


@dataclass(frozen=True, eq=False)
class Block:
    """A run of a list's items as one tensor, or for items that are tuples, as a tuple of them."""

    columns: Any
    mask: tf.Tensor | None = None

    @property
    def size(self) -> Any:
        return dims(tf.nest.flatten(self.columns)[0].rows)[0]

    def map(self, function: Callable[[tf.Tensor], tf.Tensor], mask: tf.Tensor | None = None) -> Block:
        return Block(tf.nest.map_structure(lambda c: Column(function(c.rows), c.kind), self.columns), mask)


class List(Cell):
    """Holds a tuple of entries: plain items, `Maybe`s and `Block`s."""

    order = 1

    def __init__(self, entries: Iterable[Any] = (), frozen: str | None = None) -> None:
        super().__init__(tuple(entries), frozen)

    @property
    def static(self) -> bool:
        """Whether its items are known one by one."""
        return not any(isinstance(entry, Maybe | Block) for entry in self.get())

    @property
    def sparse(self) -> bool:
        """Whether its items are known one by one, though not which of them are there."""
        return not self.static and not any(isinstance(entry, Block) for entry in self.get())

    def extend(self, entries: Iterable[Any]) -> None:
        self.set((*self.get(), *entries))


class Set(List):
    """A list without repeats."""


class Tuple(List):
    """A tuple whose length is not known."""


class Placed(NamedTuple):
    """What a dict holds for a key that only some paths have, or have at this position."""

    present: Any
    position: Any
    value: Any


class Dict(Cell):
    """Holds a dict that is never changed, with keys that are known while translating."""

    order = 1
    #: What makes the value of a missing key, for a `defaultdict`.
    factory: Any = None

    def contents(self) -> dict[Any, Any]:
        """With a `Placed` for some keys, which the module `keys` understands."""
        return super().get()

    def get(self) -> Any:
        contents = self.contents()
        if self.frozen:  # Each entry that is read of Python state costs a guard.
            return contents
        placed = {key: entry for key, entry in contents.items() if isinstance(entry, Placed)}
        if any(entry.present is not True for entry in placed.values()):
            raise Decline("which keys a dict has depends on the data; give it all its keys first")
        return {**contents, **{key: entry.value for key, entry in placed.items()}} if placed else contents

    def put(self, key: Any, value: Any) -> None:
        self.set({**self.get(), key: value})


@dataclass(frozen=True, eq=False)
class Instance:
    """An object of the user's class, made during the call."""

    of: type
    attributes: Dict


@dataclass(frozen=True, eq=False)
class Choice:
    """One of two values that no one tensor can stand for. What uses it is translated once for each."""

    test: tf.Tensor
    yes: Any
    no: Any


@dataclass(frozen=True, eq=False)
class Lost:
    """What a variable holds after a graph loop that could not carry it."""

    reason: str


@dataclass(frozen=True, eq=False)
class StandIn:
    """An object that a translation returned."""

    value: Any


@dataclass(frozen=True, eq=False)
class Native:
    """A function of the translator's own, which takes and returns the values of this module."""

    function: Callable[..., Any]
    name: str = "function"
    #: Whether it only hands its arguments to a function of the user's.
    passes_on: bool = False


@dataclass(frozen=True, eq=False)
class Items:
    """What a loop runs over."""

    #: An int, or an int32 scalar.
    length: Any
    at: Callable[[Any], Any]
    #: Whether `at` accepts a tensor.
    indexable: bool = True
    #: The lists that the items come from, which a loop's body may change.
    lists: tuple[List, ...] = ()


class Shape(tuple):
    """The shape of an eager tensor."""


def static_shape(data: Data) -> tuple[int | None, ...] | None:
    """For a `Masked`, that of its values."""
    shape = (data.values if isinstance(data, Masked | Padded) else data).shape
    return shape if isinstance(shape, tuple) else None if shape.rank is None else tuple(shape)


def is_constant(data: Data) -> bool:
    return not isinstance(data, tf.Tensor | Masked | Padded)


def is_numeric(value: Any) -> bool:
    return isinstance(value, (Array, *NUMBERS))


def kind_of(value: Any) -> Kind:
    return value.kind if isinstance(value, Array) else Kind.NUMPY if isinstance(value, np.generic) else Kind.PYTHON


def data_of(value: Any) -> Data:
    return value.read() if isinstance(value, Array) else np.asarray(value)


def wrap(data: Data, kind: Kind = Kind.NUMPY) -> Any:
    """The value that holds this data. Python's kind of array is a list."""
    if isinstance(data, np.generic) or (isinstance(data, np.ndarray) and not data.ndim and kind != Kind.TENSOR):
        return data.item() if kind == Kind.PYTHON else np.asarray(data)[()]
    if kind == Kind.PYTHON and static_shape(data):
        data = asarray(data)
        rows, mask = (data.values, data.mask) if isinstance(data, Masked) else (data, None)
        return List([Block(Column(rows, kind), mask)])
    return Array(data, kind)


def integer(size: Any) -> Any:
    """A Python int, from a size or a position."""
    return size if isinstance(size, int) else Array(tf.cast(size, tf.int64), Kind.PYTHON)


def settled(value: Any) -> Any:
    """A Python value for a whole number or a bool that turns out to be known while translating."""
    if isinstance(value, Array) and value.rank == 0 and (value.dtype.is_integer or value.dtype == tf.bool):
        found = value.read() if is_constant(value.read()) else tf.get_static_value(value.read())
        return value if found is None else np.asarray(found).item()
    return value.item() if isinstance(value, np.integer | np.bool_) else value


def detached(value: Any) -> Any:
    """A number's or an array's contents as NumPy sees them: no gradient passes."""
    data = asarray(data_of(value))
    if kind_of(value) != Kind.TENSOR or not (data.dtype.is_floating or data.dtype.is_complex):
        return data
    return on_values(tf.stop_gradient, data)


def attached(value: Any) -> Any:
    """The contents for a TensorFlow op. A gradient passes only if this path is taken, or its NaN would spread."""
    data = asarray(data_of(value))
    if kind_of(value) != Kind.TENSOR or not data.dtype.is_floating or not run().facts:
        return data
    return on_values(lambda x: tf.where(all_of(run().facts), x, tf.stop_gradient(x)), data)


def on_values(function: Callable[[tf.Tensor], tf.Tensor], data: Data) -> Data:
    return replace(data, values=function(data.values)) if isinstance(data, Masked | Padded) else function(data)


def unmasked(data: Data, use: str) -> tf.Tensor:
    """A tensor whose length depends on the data, where the target can have one."""
    if not isinstance(data, Masked | Padded):
        return data
    if not run().dynamic_shapes:
        raise Decline(
            f"{use} an array whose length depends on the data, which XLA can't hold; "
            "keep the whole array, and apply the condition with np.where or as weights"
        )
    if isinstance(data, Padded):
        return data.values[tuple(map(slice, data.sizes))]
    return tf.boolean_mask(data.values, data.mask)


def common_dtype(values: Sequence[tuple[tf.DType, Kind]]) -> tf.DType:
    """NumPy 2's promotion, in which a Python number takes the precision of the array beside it."""
    if len({dtype for dtype, _ in values}) == 1:
        return values[0][0]
    if any(dtype == tf.string for dtype, _ in values):
        raise Decline("it mixes strings and numbers")
    examples = [np.zeros((), dtype.as_numpy_dtype) for dtype, _ in values]
    return tf.as_dtype(np.result_type(*(x.item() if k == Kind.PYTHON else x for x, (_, k) in zip(examples, values))))


def rebuilt(model: tuple[Any, ...], items: Iterable[Any]) -> tuple[Any, ...]:
    """A tuple of the model's own class."""
    return type(model)._make(items) if hasattr(model, "_make") else tuple(items)  # type: ignore[attr-defined]


def describe(value: Any) -> str:
    if isinstance(value, Array):
        return ("number that depends on the data", "NumPy array", "tensor")[value.kind]
    if isinstance(value, List | Dict):
        return type(value).__name__.lower()
    return (value.of if isinstance(value, Instance) else type(getattr(value, "value", value))).__name__
