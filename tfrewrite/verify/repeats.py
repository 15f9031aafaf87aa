"""Finds a callback that has been checked before. Each trace gives it a new token, so its rewrite is never shared."""

from __future__ import annotations

import contextlib
import types
from typing import Any

from tfrewrite import _tf
from tfrewrite.engine.equality import same_values
from tfrewrite.engine.outcome import Rewrite


class Repeats:
    def __init__(self) -> None:
        # The parts are kept, so that their ids stay theirs.
        self._seen: dict[Any, list[tuple[Rewrite, list[Any]]]] = {}

    def earlier(self, rewrite: Rewrite) -> list[Rewrite]:
        """Those that put the same ops in the place of the same Python, at the same shapes. Remembers this one."""
        site = rewrite.isolated.site
        token = site.root.attrs.get("token") if len(site.nodes) == 1 else None
        callback = _tf.find_callback(token) if token else None
        if callback is None or callback.gradient_of:
            return []
        parts = _parts(callback.function)
        key = (rewrite.rule, rewrite.differentiated, site.root.type, rewrite.isolated.key[1:], *map(id, parts))
        seen = self._seen.setdefault(key, [])
        found = [other for other, _ in seen if same_values(other.graph, rewrite.graph)]
        seen.append((rewrite, parts))
        return found


def _parts(function: Any) -> list[Any]:
    """The objects that make a callable what it is. A method or an inner function is a new object each time."""
    if isinstance(function, types.MethodType):
        return [function.__func__, function.__self__]
    if isinstance(function, types.FunctionType) and not function.__kwdefaults__:
        with contextlib.suppress(ValueError):  # An empty cell.
            cells = [cell.cell_contents for cell in function.__closure__ or ()]
            cells = [x for x in cells if type(x).__name__ != "FunctionScope"]  # AutoGraph's, and new at each call.
            return [function.__code__, function.__globals__, *(function.__defaults__ or ()), *cells]
    return [function]
