"""The Python state that a translation has read: where to read it again, and whether it has changed."""

from __future__ import annotations

import collections
import enum
import functools
import numbers
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import BuiltinMethodType, MethodType
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.engine.runtime.followed import Followed
from tfrewrite.report.errors import Error

#: Of a larger array, only every so many values are compared at each call.
MAX_COMPARED = 1 << 22
MISSING = object()
SEQUENCES = (list, tuple, collections.deque)
_COMPARED_BY_VALUE = (str, bytes, numbers.Number, np.generic, range, frozenset, MethodType, BuiltinMethodType)
#: Tells whether a value is the same as an earlier one was.
Snapshot = Callable[[Any], bool]


@dataclass(frozen=True)
class Place:
    """Where a value was found: in a global, a closure, an attribute, or an item of one of those."""

    name: str
    #: Equal for two reads of one place.
    key: Hashable
    getter: Callable[[], Any]
    #: Whether the user is likely to change it. A library's constant is guarded too, but neither followed nor noted.
    is_own: bool = True

    @classmethod
    def attribute(cls, owner: Any, attribute: str, name: str, *, is_own: bool = True) -> Place:
        return cls(name, (id(owner), attribute), lambda: getattr(owner, attribute), is_own)

    @classmethod
    def entry(cls, mapping: Mapping[str, Any], name: str, *, is_own: bool = True) -> Place:
        return cls(name, (id(mapping), name), lambda: mapping[name], is_own)

    def item(self, key: Any, name: str | None = None) -> Place:
        def getter() -> Any:
            container = self.getter()
            # Indexing a `defaultdict` would add the key.
            return container.get(key, MISSING) if isinstance(container, dict) else container[key]

        return replace(self, name=name or self.name, key=(self.key, key), getter=getter)

    def aspect(self, what: Hashable, of: Callable[[Any], Any]) -> Place:
        """Something that follows from the value, such as its length."""
        return replace(self, key=(self.key, of.__name__, what), getter=lambda: of(self.getter()))

    def read(self) -> Any:
        try:
            return self.getter()
        except (AttributeError, LookupError, TypeError, ValueError):
            return MISSING


class Form(enum.Enum):
    """How a number or an array is given to the graph."""

    #: As a tensor of its present dtype.
    TENSOR = enum.auto()
    #: As a float, and whether it is an int. A weight that starts at 0 is often raised to 0.1.
    INT_OR_FLOAT = enum.auto()


@dataclass
class Reads:
    """What one translation is to follow, and what it has read."""

    forms: Mapping[str, Form] = field(default_factory=dict)
    #: The places whose values are part of the graph, each with a snapshot of its value.
    pinned: dict[Hashable, tuple[Place, Snapshot]] = field(default_factory=dict)
    #: The names of the numbers and arrays that were read, each with the most general form that it could take.
    followable: dict[str, Form] = field(default_factory=dict)
    #: The names that the report gives.
    noted: dict[str, None] = field(default_factory=dict)
    #: The names that it gives only for a file, which can't raise at a change: the user's own functions, the places that
    #: hold a library's under another name, keys and attributes that are missing, and dicts whose keys count.
    noted_in_files: dict[str, None] = field(default_factory=dict)
    #: The names of arrays with more than `MAX_COMPARED` values.
    large: dict[str, None] = field(default_factory=dict)

    def pin(self, place: Place) -> None:
        if place.key not in self.pinned:
            is_same = snapshot(place.read())
            if is_same(place.read()):  # A property that makes a new object each time can't be guarded.
                self.pinned[place.key] = place, is_same


class Guard(Followed):
    def __init__(self, pinned: Sequence[tuple[Place, Snapshot]], noted: Sequence[str]) -> None:
        super().__init__(noted, None)
        self._pinned = pinned

    def value(self) -> None:
        for place, is_same in self._pinned:
            if not is_same(place.read()):
                raise _changed(place, "its value is part of the graph")


class Input(Followed):
    """A number or an array that is read again for each call."""

    def __init__(self, place: Place, value: Any, form: Form) -> None:
        self._place, self._form, self._is_array = place, form, isinstance(value, np.ndarray | tf.Tensor)
        self._dtype = np.dtype(np.float64) if form is Form.INT_OR_FLOAT else np.asarray(value).dtype
        self._seen, self._array = snapshot(value), self._converted(value)
        super().__init__([place.name], tf.TensorSpec(self._array.shape, self._dtype))

    def value(self) -> np.ndarray:
        now = self._place.read()
        if not self._seen(now):
            if not self._fits(now):
                shape = f" of shape {self._array.shape}" if self._is_array else " number"
                raise _changed(self._place, f"the graph takes only {self._dtype}{shape}")
            self._seen, self._array = snapshot(now), self._converted(now)
        return self._array

    def _fits(self, value: Any) -> bool:
        if widest_form(value) is None:
            return False
        array = np.asarray(value)
        if self._is_array:
            return array.shape == self._array.shape and array.dtype == self._dtype
        if array.ndim or not np.can_cast(array.dtype, self._dtype, "same_kind"):
            return False
        return array.dtype.kind not in "iu" or array.astype(self._dtype).item() == array.item()

    def _converted(self, value: Any) -> np.ndarray:
        if self._form is Form.INT_OR_FLOAT:
            return np.array([value, isinstance(value, numbers.Integral)], np.float64)
        return np.array(value, self._dtype)


def widest_form(value: Any) -> Form | None:
    """None for what can only be guarded."""
    if type(value) is int:
        return Form.INT_OR_FLOAT if abs(value) < 2**53 else Form.TENSOR if abs(value) < 2**63 else None
    if isinstance(value, tf.Tensor):
        return (
            None if tf.is_symbolic_tensor(value) or not (value.dtype.is_numeric or value.dtype.is_bool) else Form.TENSOR
        )
    numeric = type(value) in (np.ndarray, np.memmap) or isinstance(value, np.generic)
    return Form.TENSOR if type(value) in (float, bool) or (numeric and value.dtype.kind in "biufc") else None


@functools.singledispatch
def snapshot(value: Any) -> Snapshot:
    """Copies all that can change in place."""
    by_value = isinstance(value, _COMPARED_BY_VALUE) or hasattr(value, "__fspath__")
    equal = lambda now: type(now) is type(value) and bool(now == value or (now != now and value != value))
    return lambda now: now is value or (by_value and equal(now))


@snapshot.register(set)
def _of_set(value: set[object]) -> Snapshot:
    copy = set(value)
    return lambda now: type(now) is set and now == copy


@snapshot.register(dict)
def _of_dict(value: dict[object, object]) -> Snapshot:
    keys, values = list(value), snapshot(list(value.values()))
    return lambda now: isinstance(now, dict) and list(now) == keys and values(list(now.values()))


@snapshot.register(list)
@snapshot.register(tuple)
@snapshot.register(collections.deque)
def _of_sequence(value: Sequence[object]) -> Snapshot:
    items = list(map(snapshot, value))
    return lambda now: isinstance(now, SEQUENCES) and len(now) == len(items) and all(f(x) for f, x in zip(items, now))


@snapshot.register(np.ndarray)
def _of_array(value: np.ndarray) -> Snapshot:
    layout, copy = (value.shape, value.dtype), snapshot(_compared(value))
    return lambda now: isinstance(now, np.ndarray) and (now.shape, now.dtype) == layout and copy(_compared(now))


def _compared(array: np.ndarray) -> object:
    if array.dtype == object:
        return array.tolist()
    return np.asarray(array if array.size <= MAX_COMPARED else array.flat[:: array.size // 65_521]).tobytes()


def _changed(place: Place, why: str) -> Error:
    return Error(
        f"`{place.name}` has changed since a callback that reads it was translated, and {why}. "
        "Call tfrewrite.fix again, or keep what changes in a tf.Variable."
    )
