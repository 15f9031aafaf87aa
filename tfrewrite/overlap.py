"""Lets calls on several threads share one change to the process's state.

Making them take turns could deadlock: a check runs the user's code, which may wait for a thread that is tracing.
"""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import TypeVar

T = TypeVar("T")


def shared(change: Callable[[], Iterator[T]]) -> Callable[[], contextlib.AbstractContextManager[T]]:
    """`contextlib.contextmanager`, for blocks that overlap: the first to start enters, and the last to end leaves."""
    lock, undo = threading.RLock(), contextlib.ExitStack()
    values: list[T] = []

    @contextlib.contextmanager
    @functools.wraps(change)
    def block() -> Iterator[T]:
        with lock:
            value = values[0] if values else undo.enter_context(contextlib.contextmanager(change)())
            values.append(value)
        try:
            yield value
        finally:
            with lock:
                values.pop()
                if not values:
                    undo.close()

    return block
