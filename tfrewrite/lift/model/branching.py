"""Control flow on data. Both sides of a branch are translated, and what they leave behind is merged by selects."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.engine.rule import note
from tfrewrite.lift.arrays import bounds
from tfrewrite.lift.context import collected_raises
from tfrewrite.lift.model.state import (
    Path,
    PathEnded,
    Test,
    all_of,
    as_fact,
    current,
    folded,
    is_caught,
    on_this_path,
    throw,
)
from tfrewrite.lift.model.value import Choice, select
from tfrewrite.report.errors import Decline

Thunk = Callable[[], Any]


def branch(test: Test, yes: Thunk, no: Thunk = lambda: None) -> Any:
    test = on_this_path(test)
    if isinstance(test, bool):
        return yes() if test else no()
    state, (tensor, holds) = current(), as_fact(test)
    start, paths = state.path(), []
    for value, side in ((holds, yes), (not holds, no)):
        state.resume(start)
        state.facts += ((tensor, value),)
        paths += paths_through(side)
    return join(paths)


def paths_through(code: Thunk) -> list[Path]:
    """The path on which the code runs to its end, if there is one."""
    try:
        return [current().path(code())]
    except PathEnded:
        return []


def join(paths: Sequence[Path]) -> Any:
    """Goes on from all these paths at once, which exclude each other. Returns their value."""
    if not paths:
        raise PathEnded
    state = current()
    state.resume(paths[-1])
    value = paths[-1].value
    for path in reversed(paths[:-1]):
        same = itertools.takewhile(lambda f: f[0][0] is f[1][0] and f[0][1] == f[1][1], zip(path.facts, state.facts))
        shared = len(list(same))
        own, other = path.facts[shared:], state.facts[shared:]
        test = all_of(own)
        opposite = len(own) == len(other) == 1 and own[0][0] is other[0][0]
        state.facts = path.facts[:shared] + (() if opposite else ((tf.logical_or(test, all_of(other)), True),))
        # A cell that one path lacks was made on the other, and only that path's values lead to it.
        changed = [cell for cell, held in path.store.items() if state.store.setdefault(cell, held) is not held]
        for cell in sorted(changed, key=lambda cell: cell.order):
            state.store[cell] = cell.merged_contents(test, path.store[cell], state.store[cell])
        value = select(test, path.value, value)
    return value


def catching(exit: str, code: Thunk) -> Any:
    """Runs the code, and joins to its end the paths that leave it by `exit`."""
    state = current()
    since, facts = len(state.exits), state.facts
    try:
        value = code()
        if len(state.exits) == since:
            return value
        ended = [state.path(value)]
    except PathEnded:
        ended = []
    value = join(state.pop_exits(since, exit) + ended)
    if len(state.exits) == since:
        state.facts = facts
    return value


def raise_where(test: Test, error: BaseException, *, rare: bool = False) -> None:
    """Raises `error` in the callback where the test is true. One that is `rare` is noted only if no NaN can show it."""
    state, test, declines = current(), folded(test), isinstance(error, Decline)
    if test is False:
        return
    if test is True and declines:
        raise error
    if not declines and (is_caught(type(error)) or (test is True and not (rare and state.facts))):
        return branch(test, lambda: throw(error))
    if rare or (not declines and bounds.is_about_emptiness(test)):
        state.rare_failures.append(str(error) if declines else f"it raises {type(error).__name__}")
    elif declines:
        note(f"where {error}, the float results are NaN and the others are meaningless", matters=True)
    else:
        state.failures.append(type(error).__name__)
    state.failed.set(select(tf.convert_to_tensor(test), True, state.failed.get()))


def build_ops(code: Thunk) -> Any:
    """Runs TensorFlow code, and raises in the callback what that says the library `raises`."""
    current().operation()
    with collected_raises() as found:
        try:
            result = code()
        except Exception:  # Anyone's translation may go wrong after it has said that the call always raises.
            if not any(test is True for test, _, _ in found):
                raise
            result = None
    for test, exception, message in found:
        raise_where(test, exception(message))
    return result


def natively(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Calls a function without effects. What it raises, the callback raises."""
    try:
        with np.errstate(all="ignore"):
            return function(*args, **kwargs)
    except Decline:
        raise
    except Exception as error:  # The callback may catch anything that a library raises.
        throw(error)


def for_each_choice(function: Callable[..., Any]) -> Callable[..., Any]:
    """Lets a function of values take a `Choice` for any of its positional arguments."""

    @functools.wraps(function)
    def forking(*args: object, **kwargs: object) -> Any:
        for i, arg in enumerate(args):
            if isinstance(arg, Choice):
                sides = (functools.partial(forking, *args[:i], x, *args[i + 1 :], **kwargs) for x in (arg.yes, arg.no))
                return branch(arg.test, *sides)
        return function(*args, **kwargs)

    return forking
