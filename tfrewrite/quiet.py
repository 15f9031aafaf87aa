"""Keeps the compilers' logs and the warnings of tracing away from the user, but not what the user's own threads say."""

from __future__ import annotations

import contextlib
import logging
import os
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import IO, Any, SupportsIndex, TextIO

from tfrewrite.overlap import shared

_thread = threading.local()
# Two compilers that logged at once would read each other's refusals.
_COMPILER_LOG = threading.RLock()


@contextlib.contextmanager
def captured_stderr() -> Iterator[Callable[[], str]]:
    """`dropped_stderr` for one thread at a time. Yields a function that returns the text so far."""
    with _COMPILER_LOG, _at_work(), _diverted_stderr() as file:
        start = os.fstat(file.fileno()).st_size

        def text() -> str:
            file.seek(start)
            return file.read().decode(errors="replace")

        yield text


@contextlib.contextmanager
def dropped_stderr() -> Iterator[None]:
    """Diverts file descriptor 2, where C++ code logs. It waits for no thread, so the user's code may run in it."""
    with _at_work(), _diverted_stderr():
        yield


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Hides the Python warnings and logs that tracing and trying odd values bring."""
    with _at_work(), _filtered_logs(), _filtered_warnings():
        yield


@contextlib.contextmanager
def _at_work() -> Iterator[None]:
    _thread.depth = getattr(_thread, "depth", 0) + 1
    try:
        yield
    finally:
        _thread.depth -= 1


def _is_users_thread() -> bool:
    """TensorFlow's threads count as ours: those that run callbacks, which Python didn't start, and replicas."""
    kind = type(threading.current_thread())
    tensorflows = kind.__name__ == "_DummyThread" or kind.__module__.startswith("tensorflow.")
    return not tensorflows and getattr(_thread, "depth", 0) == 0


@shared
def _diverted_stderr() -> Iterator[IO[bytes]]:
    stream = sys.stderr
    with (
        tempfile.TemporaryFile("a+b") as file,
        open(os.dup(2), "w", 1, getattr(stream, "encoding", None), "backslashreplace") as original,
    ):
        bypass = _Bypass(stream, original)
        _flush(stream)
        try:
            if stream is not None and stream is sys.__stderr__:
                sys.stderr = bypass
            os.dup2(file.fileno(), 2)
            yield file
        finally:
            _flush(stream)
            os.dup2(original.fileno(), 2)
            if sys.stderr is bypass:
                sys.stderr = stream


def _flush(stream: TextIO | None) -> None:
    with contextlib.suppress(OSError, ValueError):  # A closed stream is no reason to fail.
        if stream is not None:
            stream.flush()


class _Bypass:
    """Stands in for `sys.stderr`, and leads the user's threads to where the diverted descriptor led."""

    def __init__(self, stream: TextIO, original: TextIO) -> None:
        self._stream, self._original = stream, original

    def write(self, text: str) -> int:
        if _is_users_thread():
            with contextlib.suppress(ValueError):  # The diversion has ended.
                return self._original.write(text)
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@shared
def _filtered_logs() -> Iterator[None]:
    def keep(record: logging.LogRecord) -> bool:
        return _is_users_thread()

    with contextlib.ExitStack() as undo:
        for logger in map(logging.getLogger, ("tensorflow", "absl")):
            logger.addFilter(keep)
            undo.callback(logger.removeFilter, keep)
        yield


class _ByThread(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return not _is_users_thread()


class _OnOurThreads(Warning, metaclass=_ByThread):
    """As a filter's category, it matches every warning that is not given on one of the user's threads."""


_IGNORE = ("ignore", None, _OnOurThreads, None, 0)


class _Filters(list[Any]):
    """The warning filters for the time being. Those that the user's threads add last; those of a check don't."""

    def __init__(self, lasting: list[Any]) -> None:
        super().__init__([_IGNORE, *lasting])
        self._lasting = lasting

    def insert(self, index: SupportsIndex, item: Any) -> None:
        super().insert(int(self[:1] == [_IGNORE]), item)
        if _is_users_thread():
            self._lasting[:] = [item, *(other for other in self._lasting if other != item)]

    def append(self, item: Any) -> None:
        super().append(item)
        if _is_users_thread():
            self._lasting.append(item)


@shared
def _filtered_warnings() -> Iterator[None]:
    """`catch_warnings` on any thread swaps the list too, and may have begun or ended in the meantime."""
    lasting: Any = warnings.filters
    warnings.filters = filters = _Filters(lasting)
    try:
        yield
    finally:
        if warnings.filters is filters or _IGNORE in warnings.filters:
            warnings.filters = lasting
        filters[:] = lasting  # For a `catch_warnings` that will put this list back.
