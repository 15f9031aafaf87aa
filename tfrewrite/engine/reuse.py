"""Lets the checks of one `fix` share what is costly to make from a graph: a compiled function, a converted file."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Callable, Hashable, Iterator
from typing import Any, TypeVar

from tfrewrite.engine.graph import Graph

T = TypeVar("T")
# Each may hold a whole model.
_MOST_KEPT = 12
_kept: contextvars.ContextVar[dict[Hashable, tuple[Graph, Any]] | None] = contextvars.ContextVar(
    "tfrewrite_reuse", default=None
)


@contextlib.contextmanager
def scope() -> Iterator[None]:
    """Nothing is kept past its end, after which the user may change the weights."""
    token = _kept.set({})
    try:
        yield
    finally:
        _kept.reset(token)


def made_once(key: Hashable, graph: Graph, make: Callable[[], T]) -> T:
    """The graph is kept too, so that the ids in a key that comes from it stay its own."""
    kept = _kept.get()
    if kept is None:
        return make()
    kept[key] = entry = kept.pop(key, None) or (graph, make())
    if len(kept) > _MOST_KEPT:
        del kept[next(iter(kept))]
    return entry[1]
