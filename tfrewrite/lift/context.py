"""What a translation can ask of, and tell, the translator that is calling it."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Iterator
from typing import Any

Raised = tuple[Any, type[BaseException], str]

_host = contextvars.ContextVar("tfrewrite_host", default=False)
_raised: contextvars.ContextVar[list[Raised] | None] = contextvars.ContextVar("tfrewrite_raised", default=None)


@contextlib.contextmanager
def host() -> Iterator[None]:
    """Marks what is translated inside as part of an input pipeline, which runs on the host."""
    token = _host.set(True)
    try:
        yield
    finally:
        _host.reset(token)


def on_host() -> bool:
    """Whether strings, reading files and shapes that depend on the data are allowed."""
    return _host.get()


def raises(condition: Any, exception: type[BaseException], message: str) -> None:
    """Says that the library raises where `condition`, a bool or a scalar tensor, is true. Then carry on.

    A `try` in the callback catches it. If none does, the callback's float results are NaN there.
    With `tfrewrite.Decline` as the exception, it says that the translation doesn't cover such data.
    Call it outside `tf.cond` and `tf.while_loop`.
    """
    found = _raised.get()
    if found is not None and condition is not False:
        found.append((condition, exception, message))


@contextlib.contextmanager
def collected_raises() -> Iterator[list[Raised]]:
    found: list[Raised] = []
    token = _raised.set(found)
    try:
        yield found
    finally:
        _raised.reset(token)
