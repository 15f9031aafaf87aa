"""In an input pipeline, Python state that no tensor can hold, such as a list of dicts, is held as positions in it."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import tensorflow as tf

from tfrewrite.lift import effects
from tfrewrite.lift.arrays.masked import static_shape
from tfrewrite.lift.context import on_host
from tfrewrite.lift.model.array import Array
from tfrewrite.lift.model.state import Cell
from tfrewrite.lift.model.value import NUMBERS, Value, handles
from tfrewrite.report.errors import Decline

_origins: weakref.WeakKeyDictionary[Any, tuple[Among, tf.Tensor]] = weakref.WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Among:
    """Takes the place of a `Kind`, for a column whose rows are positions among these values."""

    values: Sequence[Any]

    def at(self, position: tf.Tensor) -> Any:
        return self.marked(item_at(self, position), position)

    def marked(self, item: Any, position: tf.Tensor) -> Any:
        """Remembers where the item is from, so that a list can hold it."""
        if isinstance(item, Value | Array) and not any(item is value for value in self.values):
            _origins[item] = self, position
        return item

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Among) or len(self.values) != len(other.values):
            return False
        return all(a is b for a, b in zip(self.values, other.values))

    def __lt__(self, other: object) -> bool:
        if self != other:
            raise Decline("a list mixes the records of one list or dict with other items")
        return False

    __gt__ = __lt__


@functools.singledispatch
def item_at(among: object, position: tf.Tensor) -> Any:
    """`records` adds the implementation, which needs all the kinds of value."""
    raise NotImplementedError


def positions(values: Sequence[Any]) -> tuple[tf.Tensor, Among] | None:
    """None where a tensor can hold the values themselves, or they are not Python state."""
    if not on_host():
        return None
    if all(isinstance(value, Value | Array) and value in _origins for value in values):
        sources, found = zip(*(_origins[value] for value in values))
        if all(source == sources[0] for source in sources[1:]):
            return tf.stack([tf.cast(position, tf.int32) for position in found]), sources[0]
    return (tf.range(len(values)), Among(values)) if are_records(values) else None


def are_records(values: Sequence[Any]) -> bool:
    return on_host() and all(map(_is_state, values)) and _common_layout(values) is None


@functools.singledispatch
def _is_state(value: object) -> bool:
    """Whether the callback can't change it, and it is data."""
    return hasattr(value, "__dict__") and not (isinstance(value, Value) or callable(value) or effects.is_opaque(value))


_is_state.register(tuple, lambda items: all(map(_is_state, items)))
handles(Cell, Array, dispatcher=_is_state)(lambda value: value.frozen is not None and value not in _origins)
handles(*NUMBERS, str, bytes, PurePath, type(None), dispatcher=_is_state)(lambda value: True)


def _common_layout(values: Sequence[Any]) -> Hashable:
    layouts = set(map(_layout, values))
    return layouts.pop() if len(layouts) == 1 else None


@functools.singledispatch
def _layout(value: Any) -> Hashable:
    """Equal for values that can be stacked. None for one that is not a dense array."""
    return None


@_layout.register(tuple)
def _layout_of_items(items: tuple[Any, ...]) -> Hashable:
    inner: Any = _common_layout(items)
    return inner and (inner[0], (len(items), *inner[1]))


handles(*NUMBERS, dispatcher=_layout)(lambda number: (False, ()))
handles(str, bytes, dispatcher=_layout)(lambda text: (True, ()))
_layout.register(Array, lambda array: (array.dtype == tf.string, static_shape(array.read())))
_layout.register(Cell, lambda cell: _layout(cell.get()) if isinstance(cell.get(), tuple) else None)
