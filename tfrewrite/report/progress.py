"""One line that says what is going on, in a terminal or a notebook, once a call has taken a few seconds."""

from __future__ import annotations

import contextlib
import contextvars
import os
import sys
import threading
import time
from collections.abc import Iterator
from typing import TextIO

DELAY_SECONDS, _TICK_SECONDS, _WIDTH = 3.0, 0.5, 78
_stage: contextvars.ContextVar[list[str] | None] = contextvars.ContextVar("tfrewrite_stage", default=None)


def stage(text: str) -> None:
    if (current := _stage.get()) is not None:
        current[0] = text


@contextlib.contextmanager
def shown() -> Iterator[None]:
    """The line is wiped at the end. A log gets nothing."""
    with contextlib.ExitStack() as undo:
        if _stage.get() is None and (stream := _screen(undo)) is not None:
            current, done = ["tracing"], threading.Event()
            undo.callback(_stage.reset, _stage.set(current))
            ticker = threading.Thread(target=_tick, args=(stream, current, done), daemon=True)
            ticker.start()
            undo.callback(ticker.join)
            undo.callback(done.set)
        yield


def _screen(undo: contextlib.ExitStack) -> TextIO | None:
    if type(sys.stderr).__module__.startswith("ipykernel"):
        return sys.stdout  # A notebook shows standard error as a fault.
    try:
        # A descriptor of its own, because the process's is diverted while a compiler runs.
        return undo.enter_context(open(os.dup(sys.stderr.fileno()), "w")) if sys.stderr.isatty() else None
    except (AttributeError, OSError, ValueError):
        return None


def _tick(stream: TextIO, current: list[str], done: threading.Event) -> None:
    start = time.monotonic()
    if done.wait(DELAY_SECONDS):
        return
    with contextlib.suppress(OSError, ValueError):
        while not done.is_set():
            line = ascii(f"tfrewrite, {time.monotonic() - start:.0f} s: {current[0]}")[1:-1]
            print(f"\r{line[:_WIDTH]:{_WIDTH}}", end="", file=stream, flush=True)
            done.wait(_TICK_SECONDS)
        print(f"\r{'':{_WIDTH}}\r", end="", file=stream, flush=True)
