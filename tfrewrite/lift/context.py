"""What a translation can ask of, and tell, the translator that is calling it."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Iterator
from typing import Any, TypeVar

T = TypeVar("T")
Raised = tuple[Any, type[BaseException], str]

_host = contextvars.ContextVar("tfrewrite_host", default=False)
_dynamic_shapes = contextvars.ContextVar("tfrewrite_dynamic_shapes", default=False)
_raised: contextvars.ContextVar[list[Raised] | None] = contextvars.ContextVar("tfrewrite_raised", default=None)


@contextlib.contextmanager
def setting(variable: contextvars.ContextVar[Any], value: T) -> Iterator[T]:
    token = variable.set(value)
    try:
        yield value
    finally:
        variable.reset(token)


def host() -> contextlib.AbstractContextManager[object]:
    """Marks what is translated inside as part of an input pipeline, which runs on the host."""
    return setting(_host, True)


def allowing_dynamic_shapes(allowed: bool) -> contextlib.AbstractContextManager[object]:
    return setting(_dynamic_shapes, allowed or on_host())


def dynamic_shapes() -> bool:
    """Whether a tensor's shape may depend on the data, which XLA doesn't allow."""
    return _dynamic_shapes.get()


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


def collected_raises() -> contextlib.AbstractContextManager[list[Raised]]:
    return setting(_raised, [])
