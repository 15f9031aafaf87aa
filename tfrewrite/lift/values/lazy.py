"""Generators, `map`, `zip` and their like. They are computed in full where they are made, and can be used once."""

from __future__ import annotations

import enum
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tfrewrite.engine.rule import note
from tfrewrite.lift.model.array import Array
from tfrewrite.lift.model.operations import binary, entries_of, get_item
from tfrewrite.lift.model.state import Cell, current
from tfrewrite.lift.model.value import Variable
from tfrewrite.lift.values.lists import List
from tfrewrite.report.errors import Decline

_MAKERS = (
    *(zip, map, filter, enumerate, reversed),
    *(getattr(itertools, name) for name in "chain product accumulate combinations permutations groupby".split()),
)
# These read each item only when it is asked for.
_LIVE = (zip, enumerate, reversed)
_LOOKING = (isinstance, type, bool, hasattr, callable, next)
_STOPPING_EARLY = (any, all, zip, map, filter, enumerate, itertools.chain, itertools.accumulate, itertools.groupby)


class _Use(enum.IntEnum):
    NONE = 0
    PART = 1
    ALL = 2


class _Used(Variable):
    """How much of an iterator is gone."""


@dataclass
class _Iterator:
    #: Kept alive, since it is found by its id.
    value: object
    used: Variable
    #: What it was computed from: cells, and what they held then.
    inputs: list[tuple[Cell, Any]]
    #: How many items `next` has taken.
    position: Variable


def made(code: Callable[[], Any], *, watched: bool = True) -> Any:
    """Runs code that Python would run only as the items are asked for."""
    state = current()
    before, outer = dict(state.store), state.cells_read
    state.cells_read = reads = set[Cell]()
    try:
        value = code()
    finally:
        state.cells_read = outer if outer is None else outer | reads
    inputs = [
        (cell, before[cell]) for cell in reads if watched and cell in before and state.store.get(cell) is before[cell]
    ]
    inputs = [(cell, held) for cell, held in inputs if cell is not state.failed and not isinstance(cell, _Used)]
    state.iterators[id(value)] = _Iterator(value, _Used("used", int(_Use.NONE)), inputs, _Used("position", 0))
    return value


def is_iterator(value: object) -> bool:
    return id(value) in current().iterators


def user_call(function: object, args: Sequence[Any], code: Callable[..., Any], *, takes_items: bool) -> Any:
    """A call that the user wrote. `takes_items` is false for the user's functions, whose code says what they take."""
    among = lambda functions: any(function is other for other in functions)
    if takes_items and not among(_LOOKING):
        args = [consume(arg, whole=not among(_STOPPING_EARLY)) for arg in args]
    return made(lambda: code(*args), watched=not among(_LIVE)) if among(_MAKERS) else code(*args)


def consume(value: object, *, whole: bool = True) -> Any:
    """What is left of an iterator, of which all or some is then gone. Any other value is returned as it is."""
    iterator = current().iterators.get(id(value))
    if iterator is None:
        return value
    used = iterator.used.get()
    left = value if used == 0 and iterator.position.get() == 0 else rest(value)
    watch(value)
    iterator.used.set(int(_Use.ALL if whole or used else _Use.PART))
    return left


def rest(value: object) -> List:
    """The items that an iterator has left."""
    iterator = current().iterators[id(value)]
    used, position = iterator.used.get(), iterator.position.get()
    if used not in (_Use.NONE, _Use.ALL):
        raise Decline("it goes on with an iterator that it has already taken items from; make a list of it first")
    watch(value)
    items = List(() if used else entries_of(value))
    return items if position == 0 else get_item(items, slice(position, None))


def advance(value: object) -> None:
    position = current().iterators[id(value)].position
    position.set(binary(position.get(), 1, name="Add"))


def generated(items: List, code: Callable[[], Any]) -> Any:
    """Runs a generator function's body, which adds to `items`."""
    state = current()
    yielded = state.yields.setdefault(items, [])
    made(lambda: (code(), items)[1])
    # What takes the items one by one sees each as it was then, and what collects them sees the last state.
    if any(state.store.get(cell, held) is not held for cell, held in yielded):
        note_early()
    return items


def yielding(items: List, value: object) -> None:
    for part in tf.nest.flatten(value):
        cells = part.buffers if isinstance(part, Array) else [part] if isinstance(part, Cell) else []
        current().yields[items] += [(cell, current().store[cell]) for cell in cells if cell in current().store]


def exhausted(value: object) -> None:
    if is_iterator(value):
        current().iterators[id(value)].used.set(int(_Use.ALL))


def watch(value: object) -> None:
    iterator, state = current().iterators.get(id(value)), current()
    if iterator is not None and any(state.store.get(cell, held) is not held for cell, held in iterator.inputs):
        note_early()


def note_early() -> None:
    note(
        "the items of a generator, a map or a filter are computed where it is made, and miss what changes later",
        matters=True,
    )
