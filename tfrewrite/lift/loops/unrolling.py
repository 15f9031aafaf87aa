"""Chooses between unrolling a loop and making it a graph loop."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfrewrite.lift.arrays.masked import Size
from tfrewrite.lift.loops.graph_loop import GraphLoop, Liveness
from tfrewrite.lift.model.array import is_numeric
from tfrewrite.lift.model.branching import Thunk, branch, catching, for_each_choice, raise_where
from tfrewrite.lift.model.operations import binary, compare, get_item, length, truth
from tfrewrite.lift.model.state import Limit, Test, current, leave, negated
from tfrewrite.lift.model.value import Items, Variable, of
from tfrewrite.lift.values import lazy
from tfrewrite.lift.values.dicts import Dict
from tfrewrite.lift.values.entries import Maybe, as_entry, changes_types
from tfrewrite.lift.values.lists import List
from tfrewrite.report.errors import Decline

#: A loop with no more passes than this is unrolled.
MAX_UNROLLED = 4
#: So is a loop up to this long, if a graph loop can't express it.
MAX_UNROLLED_AT_NEED = 256


class _Resized(BaseException):
    """The body of a loop changes the length of the list that the loop runs over."""


@for_each_choice
def for_each(iterable: Any, body: Callable[[Any], None], liveness: Liveness, otherwise: Thunk = lambda: None) -> None:
    undo = current().checkpoint()
    listed = iterable.part(0) if isinstance(iterable, Dict) else iterable
    one_by_one = _one_by_one(listed)
    items = Items(len(listed.get()), listed.get().__getitem__, False) if one_by_one else of(listed).items()
    lists = {held: held.get() for held in ((listed,) if one_by_one else items.lists)}

    def with_entry(entry: Maybe) -> None:
        branch(entry.present, lambda: body(entry.value))

    def one_pass(position: Size) -> None:
        catching("continue", lambda: with_entry(as_entry(items.at(position))))
        lazy.watch(iterable)
        for held in (held for held, entries in lists.items() if held.get() is not entries):
            same = truth(compare(*map(length, (held, List(lists[held]))), name="Eq"))
            if same is not True and held is iterable:
                raise _Resized(iterable)
            raise_where(negated(same), Decline("a loop resizes its own list"), rare=True)

    def whole() -> None:
        if items.count is not None:
            _counted(items, one_pass, liveness)
        else:
            GraphLoop(one_pass, liveness, 0, items.length).run()
        lazy.exhausted(iterable)
        otherwise()

    try:
        catching("break", whole)
    except _Resized as resized:
        if resized.args[0] is not iterable:
            raise
        undo()
        _by_position(iterable, body, liveness, otherwise)


def _one_by_one(values: object) -> bool:
    """Whether it is a list in which some items may be missing, and which no tensor should hold."""
    if not isinstance(values, List) or not values.sparse:
        return False
    leaves = tf.nest.flatten(values.values())
    return not all(map(is_numeric, leaves)) or changes_types(values.get())


def _by_position(values: List, body: Callable[[Any], None], liveness: Liveness, otherwise: Thunk) -> None:
    """As Python does it: for as long as the list has an item at the next position."""
    position = Variable("position", 0)

    def one_pass() -> None:
        item = get_item(values, position.get())
        position.set(binary(position.get(), 1, name="Add"))
        body(item)

    more = lambda: truth(compare(position.get(), length(values), name="Lt"))
    repeat(more, one_pass, liveness, otherwise)


def repeat(test: Callable[[], Test], body: Thunk, liveness: Liveness, otherwise: Thunk) -> None:
    def one_pass(_: Size = None) -> None:
        branch(test(), lambda: catching("continue", body), lambda: leave("done"))

    def passes() -> None:
        state = current()
        costly, facts, since = 0, state.facts, len(state.exits)
        while True:
            start, before = state.path(), state.operations
            if isinstance(test(), tf.Tensor) or (len(state.exits) > since and state.facts is not facts):
                state.resume(start)
                return GraphLoop(one_pass, liveness).run()
            state.resume(start)
            if costly == MAX_UNROLLED and _tried(GraphLoop(one_pass, liveness).run):
                return
            one_pass()
            costly += state.operations > before or costly == MAX_UNROLLED

    def whole() -> None:
        catching("done", passes)
        otherwise()

    catching("break", whole)


def _counted(items: Items, one_pass: Callable[[Any], None], liveness: Liveness) -> None:
    state, rollable = current(), items.indexable
    for position in range(items.length):
        before, left = state.operations, items.length - position - 1
        one_pass(position)
        # Passes that only compute with Python's values cost the graph nothing.
        if rollable and state.operations > before and left >= MAX_UNROLLED:
            loop = GraphLoop(one_pass, liveness, position + 1, items.length)
            if left > MAX_UNROLLED_AT_NEED:
                return loop.run()
            if _tried(functools.partial(loop.run, exact=True)):
                return
            rollable = False


def _tried(code: Thunk) -> bool:
    undo = current().checkpoint()
    try:
        code()
        return True
    except Limit:
        raise
    except Decline:
        undo()
        return False
