"""Chooses between unrolling a loop and making it a graph loop."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfrewrite.lift.interpreter import lazy
from tfrewrite.lift.interpreter.graph_loop import GraphLoop, Liveness
from tfrewrite.lift.values import containers, operators, subscripts, tables
from tfrewrite.lift.values.branching import branch, catching, fail, for_each_choice, leave
from tfrewrite.lift.values.kinds import Dict, Items, List, Maybe, Variable, is_numeric
from tfrewrite.lift.values.state import Limit, run
from tfrewrite.report.errors import Decline

__all__ = ["Liveness", "for_each", "repeat"]

#: A loop with no more passes than this is unrolled.
MAX_UNROLLED = 4
#: So is a loop up to this long, if a graph loop can't express it.
MAX_UNROLLED_AT_NEED = 256


class _Resized(BaseException):
    """The body of a loop changes the length of the list that the loop runs over."""


@for_each_choice
def for_each(
    iterable: Any, body: Callable[[Any], None], liveness: Liveness, otherwise: Callable[[], None] = lambda: None
) -> None:
    state = run()
    start, since = state.path(), len(state.exits)
    listed = tables.part(iterable, 0) if isinstance(iterable, Dict) else iterable
    one_by_one = _one_by_one(listed)
    items = Items(len(listed.get()), listed.get().__getitem__, False) if one_by_one else containers.items(listed)
    lists = {held: held.get() for held in ((listed,) if one_by_one else items.lists)}

    def with_item(item: Any) -> None:
        if isinstance(item, Maybe):
            return branch(item.present, lambda: body(item.value))
        return body(item)

    def one_pass(position: Any) -> None:
        catching("continue", lambda: with_item(items.at(position)))
        lazy.watch(iterable)
        for held in (held for held, entries in lists.items() if held.get() is not entries):
            same = operators.truth(operators.compare(*map(containers.length, (held, List(lists[held]))), name="Eq"))
            if same is not True and held is iterable:
                raise _Resized(iterable)
            fail(~same if isinstance(same, tf.Tensor) else not same, Decline("a loop resizes its own list"), rare=True)

    def whole() -> None:
        if isinstance(items.length, int):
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
        state.resume(start)
        del state.exits[since:]
        _by_position(iterable, body, liveness, otherwise)


def _one_by_one(values: Any) -> bool:
    """Whether it is a list in which some items may be missing, and which no tensor should hold."""
    if not isinstance(values, List) or not values.sparse:
        return False
    leaves = tf.nest.flatten([entry.value if isinstance(entry, Maybe) else entry for entry in values.get()])
    return not all(map(is_numeric, leaves)) or containers.changes_types(values.get())


def _by_position(values: List, body: Callable[[Any], None], liveness: Liveness, otherwise: Callable[[], None]) -> None:
    """As Python does it: for as long as the list has an item at the next position."""
    position = Variable("position", 0)

    def one_pass() -> None:
        item = subscripts.get(values, position.get())
        position.set(operators.binary(position.get(), 1, name="Add"))
        body(item)

    more = lambda: operators.truth(operators.compare(position.get(), containers.length(values), name="Lt"))
    repeat(more, one_pass, liveness, otherwise)


def repeat(
    test: Callable[[], bool | tf.Tensor], body: Callable[[], None], liveness: Liveness, otherwise: Callable[[], None]
) -> None:
    def one_pass(_: Any = None) -> None:
        branch(test(), lambda: catching("continue", body), lambda: leave("done"))

    def passes() -> None:
        state = run()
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
    state, rollable = run(), items.indexable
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


def _tried(code: Callable[[], None]) -> bool:
    state = run()
    start, since = state.path(), len(state.exits)
    try:
        code()
        return True
    except Limit:
        raise
    except Decline:
        state.resume(start)
        del state.exits[since:]
        return False
