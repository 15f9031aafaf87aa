"""Generators, `map`, `zip` and their like. They are computed in full where they are made, and can be used once."""

from __future__ import annotations

import enum
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tfrewrite.engine.rule import note
from tfrewrite.lift.values import containers, operators, subscripts
from tfrewrite.lift.values.kinds import Array, List, Variable
from tfrewrite.lift.values.state import Cell, run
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
    value: Any
    used: Variable
    #: What it was computed from: cells, and what they held then.
    inputs: list[tuple[Cell, Any]]
    #: How many items `next` has taken.
    position: Variable


def made(code: Callable[[], Any], *, watched: bool = True) -> Any:
    """Runs code that Python would run only as the items are asked for."""
    state = run()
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


def is_iterator(value: Any) -> bool:
    return id(value) in run().iterators


def call(function: Any, args: Sequence[Any], code: Callable[..., Any], *, takes_items: bool) -> Any:
    """A call that the user wrote. `takes_items` is false for the user's functions, whose code says what they take."""
    among = lambda functions: any(function is other for other in functions)
    if takes_items and not among(_LOOKING):
        args = [taken(arg, whole=not among(_STOPPING_EARLY)) for arg in args]
    return made(lambda: code(*args), watched=not among(_LIVE)) if among(_MAKERS) else code(*args)


def taken(value: Any, *, whole: bool = True) -> Any:
    """What is left of an iterator, of which all or some is then gone. Any other value is returned as it is."""
    iterator = run().iterators.get(id(value))
    if iterator is None:
        return value
    used, position = iterator.used.get(), iterator.position.get()
    left = value if isinstance(used, int) and isinstance(position, int) and not used and not position else rest(value)
    watch(value)
    iterator.used.set(int(_Use.ALL if whole or used else _Use.PART))
    return left


def rest(value: Any) -> List:
    """The items that an iterator has left."""
    iterator = run().iterators[id(value)]
    used, position = iterator.used.get(), iterator.position.get()
    if isinstance(used, Array) or used == _Use.PART:
        raise Decline("it goes on with an iterator that it has already taken items from; make a list of it first")
    watch(value)
    items = List(() if used else containers.entries(value))
    return items if isinstance(position, int) and not position else subscripts.get(items, slice(position, None))


def advance(value: Any) -> None:
    position = run().iterators[id(value)].position
    position.set(operators.binary(position.get(), 1, name="Add"))


def generated(items: List, code: Callable[[], Any]) -> Any:
    """Runs a generator function's body, which adds to `items`."""
    state = run()
    yielded = state.yields.setdefault(items, [])
    made(lambda: (code(), items)[1])
    # What takes the items one by one sees each as it was then, and what collects them sees the last state.
    if any(state.store.get(cell, held) is not held for cell, held in yielded):
        note_early()
    return items


def yielding(items: List, value: Any) -> None:
    for part in value if isinstance(value, tuple) else [value]:
        cells = part.buffers if isinstance(part, Array) else [part] if isinstance(part, Cell) else []
        run().yields[items] += [(cell, run().store[cell]) for cell in cells if cell in run().store]


def exhausted(value: Any) -> None:
    if is_iterator(value):
        run().iterators[id(value)].used.set(int(_Use.ALL))


def watch(value: Any) -> None:
    iterator, state = run().iterators.get(id(value)), run()
    if iterator is not None and any(state.store.get(cell, held) is not held for cell, held in iterator.inputs):
        note_early()


def note_early() -> None:
    note(
        "the items of a generator, a map or a filter are computed where it is made, and miss what changes later",
        matters=True,
    )
