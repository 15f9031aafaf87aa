"""The Python state that a translation has read: where to read it again, and whether it has changed."""

from __future__ import annotations

import collections
import enum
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
_SEQUENCES = (list, tuple, collections.deque)
_COMPARED_BY_VALUE = (str, bytes, numbers.Number, np.generic, range, set, frozenset, MethodType, BuiltinMethodType)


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
    #: The places whose values are part of the graph, each with a copy of its value.
    pinned: dict[Hashable, tuple[Place, Any]] = field(default_factory=dict)
    #: The names of the numbers and arrays that were read, each with the most general form that it could take.
    followable: dict[str, Form] = field(default_factory=dict)
    #: The names that the report gives.
    noted: dict[str, None] = field(default_factory=dict)
    #: The names of the user's own functions, and of the places that hold a library's under another name.
    functions: dict[str, None] = field(default_factory=dict)
    #: The names of arrays with more than `MAX_COMPARED` values.
    large: dict[str, None] = field(default_factory=dict)

    def pin(self, place: Place) -> None:
        if place.key not in self.pinned:
            copy = snapshot(place.read())
            if same(place.read(), copy):  # A property that makes a new object each time can't be guarded.
                self.pinned[place.key] = place, copy


class Guard(Followed):
    def __init__(self, pinned: Sequence[tuple[Place, Any]], noted: Sequence[str]) -> None:
        super().__init__(noted, None)
        self._pinned = pinned

    def value(self) -> None:
        for place, copy in self._pinned:
            if not same(place.read(), copy):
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
        if not same(now, self._seen):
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


def snapshot(value: Any) -> Any:
    """A copy of all that can change in place, for `same`."""
    if isinstance(value, np.ndarray):
        return _Copied(value.shape, np.array(_compared_part(value)))
    if isinstance(value, dict):
        return {key: snapshot(item) for key, item in value.items()}
    if isinstance(value, _SEQUENCES):
        return [snapshot(item) for item in value]
    return set(value) if isinstance(value, set) else value


def same(value: Any, copy: Any) -> bool:
    if value is copy:
        return True
    if isinstance(copy, _Copied):
        if not isinstance(value, np.ndarray) or (value.shape, value.dtype) != (copy.shape, copy.values.dtype):
            return False
        return same(value.tolist(), copy.values.tolist()) if value.dtype == object else copy.equals(value)
    if type(copy) is dict:
        return isinstance(value, dict) and list(value) == list(copy) and all(map(same, value.values(), copy.values()))
    if type(copy) is list:
        return isinstance(value, _SEQUENCES) and len(value) == len(copy) and all(map(same, value, copy))
    by_value = isinstance(copy, _COMPARED_BY_VALUE) or hasattr(copy, "__fspath__")
    return by_value and type(value) is type(copy) and bool(value == copy or (value != value and copy != copy))


@dataclass(frozen=True, eq=False)
class _Copied:
    shape: tuple[int, ...]
    values: np.ndarray

    def equals(self, array: np.ndarray) -> bool:
        return _compared_part(array).tobytes() == self.values.tobytes()


def _compared_part(array: np.ndarray) -> np.ndarray:
    return array if array.size <= MAX_COMPARED or array.dtype == object else array.flat[:: array.size // 65_521]


def _changed(place: Place, why: str) -> Error:
    return Error(
        f"`{place.name}` has changed since a callback that reads it was translated, and {why}. "
        "Call tfrewrite.fix again, or keep what changes in a tf.Variable."
    )
