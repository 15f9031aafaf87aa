"""Keeps the compilers' logs away from the user."""

import contextlib
import logging
import os
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterator

# File descriptor 2 belongs to the process, so two threads must not swap it at once.
_STDERR = threading.RLock()


@contextlib.contextmanager
def captured_stderr() -> Iterator[Callable[[], str]]:
    """Diverts file descriptor 2, where C++ code logs. Yields a function that returns the text so far."""
    with _STDERR, tempfile.TemporaryFile() as file:

        def text() -> str:
            file.seek(0)
            return file.read().decode(errors="replace")

        sys.stderr.flush()
        saved = os.dup(2)
        os.dup2(file.fileno(), 2)
        try:
            yield text
        finally:
            sys.stderr.flush()
            os.dup2(saved, 2)
            os.close(saved)


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Hides the Python warnings and logs that tracing and trying odd values bring."""
    loggers = [logging.getLogger(name) for name in ("tensorflow", "absl")]

    def drop(record: logging.LogRecord) -> bool:
        return False

    for logger in loggers:
        logger.addFilter(drop)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        for logger in loggers:
            logger.removeFilter(drop)
