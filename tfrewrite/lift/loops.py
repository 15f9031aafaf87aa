"""Chooses between unrolling a loop and making it a graph loop."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfrewrite.errors import Decline
from tfrewrite.lift import containers
from tfrewrite.lift.branching import branch, catching, for_each_choice, leave
from tfrewrite.lift.graph_loop import GraphLoop, Liveness
from tfrewrite.lift.state import Limit, run
from tfrewrite.lift.values import Items

__all__ = ["Liveness", "for_each", "repeat"]

#: A loop with no more passes than this is unrolled.
MAX_UNROLLED = 4
#: So is a loop up to this long, if a graph loop can't express it.
MAX_UNROLLED_AT_NEED = 256


@for_each_choice
def for_each(
    iterable: Any, body: Callable[[Any], None], liveness: Liveness, otherwise: Callable[[], None] = lambda: None
) -> None:
    items = containers.items(iterable)

    def one_pass(position: Any) -> None:
        catching("continue", lambda: body(items.at(position)))

    def whole() -> None:
        if isinstance(items.length, int):
            _counted(items, one_pass, liveness)
        else:
            GraphLoop(one_pass, liveness, 0, items.length).run()
        otherwise()

    catching("break", whole)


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
