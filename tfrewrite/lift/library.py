"""Finds the translation of a library call by the identity of what is called."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from tfrewrite.engine.rule import Translation

_MISSING = object()


@dataclass(frozen=True)
class Known:
    """What the translations of one callable say of it."""

    #: Those to try in order, and the object to pass first if the callable is one of its methods.
    translations: Sequence[Translation]
    first: tuple[object, ...]
    #: As in `translates`.
    view: str | Callable[..., str | None] | None
    in_place: bool
    padded: Callable[..., Any] | None


class Library:
    """Resolves dotted names only in modules that are imported already: the callback can't be using the others."""

    def __init__(self, translations: Sequence[Translation], others: Iterable[Translation]) -> None:
        """The `others` are not tried. What they declare of their calls is true all the same."""
        self._enabled = set(translations)
        self._names = [(name, each) for each in dict.fromkeys([*translations, *others]) for name in each.calls]
        self._of_instances = [(name, each) for name, each in self._names if each.instances and each in self._enabled]
        self._names = [(name, each) for name, each in self._names if not each.instances]
        self._modules = 0
        self._functions: dict[Any, list[Translation]] = {}
        self._methods: dict[int, list[tuple[type, Translation]]] = {}
        self._alive: list[Any] = []

    def find(self, function: Any) -> Known:
        if self._modules != len(sys.modules):
            self._resolve()
        owner, name = (function.__self__, function.__name__) if _is_bound(function) else (function, "__call__")
        method = getattr(function, "__func__", None) or inspect.getattr_static(type(owner), name, None)
        direct = self._functions.get(_key(function), [])
        inherited = [found for kind, found in self._methods.get(id(method), ()) if isinstance(owner, kind)]
        own, others = ([each for each in group if each in self._enabled] for group in (direct, inherited))
        declared = lambda fact: next(filter(None, (getattr(each, fact) for each in direct + inherited)), None)
        in_place = bool(declared("in_place")) or method is np.ufunc.at
        return Known(own or others, () if own else (owner,), declared("view"), in_place, declared("padded"))

    def for_instances(self, kind: type) -> list[Translation]:
        return [each for name, each in self._of_instances if _resolved(name)[1] is kind]

    def _resolve(self) -> None:
        self._modules = len(sys.modules)
        self._functions, self._methods, self._alive = {}, {}, []
        for name, translation in self._names:
            parent, found = _resolved(name)
            if found is _MISSING:
                continue
            self._alive.append(found)
            self._functions.setdefault(_key(found), []).append(translation)
            if isinstance(parent, type):
                self._methods.setdefault(id(found), []).append((parent, translation))


def dotted_name(function: Any) -> str:
    """A name by which a translation could be given for this callable."""
    if _is_bound(function):
        return f"{dotted_name(type(function.__self__))}.{function.__name__}"
    name = getattr(function, "__qualname__", None) or getattr(function, "__name__", None)
    if name is None:
        return f"{dotted_name(type(function))}.__call__"
    parts = (getattr(function, "__module__", None) or "").split(".")
    for end in range(1, len(parts) + 1):
        candidate = ".".join([*parts[:end], name])
        if _resolved(candidate)[1] is function:
            return candidate
    homes = [home for home in ("numpy", "scipy.special", "cv2") if _resolved(f"{home}.{name}")[1] is function]
    return ".".join(filter(None, [*(homes[:1] or parts), name]))


def _resolved(name: str) -> tuple[Any, Any]:
    parts = name.split(".")
    end = next((end for end in range(len(parts) - 1, 0, -1) if ".".join(parts[:end]) in sys.modules), 0)
    parent, found = None, sys.modules[".".join(parts[:end])] if end else _MISSING
    for part in parts[end:]:
        if found is _MISSING:
            break
        # A module's `__getattr__` would import its lazy submodules.
        lookup = vars(found).get(part, _MISSING) if isinstance(found, ModuleType) else getattr(found, part, _MISSING)
        parent, found = found, lookup
    return parent, found


def _is_bound(function: Any) -> bool:
    owner = getattr(function, "__self__", None) if inspect.isroutine(function) else None
    return owner is not None and not isinstance(owner, ModuleType)


def _key(function: Any) -> Any:
    return (id(function.__self__), function.__name__) if _is_bound(function) else id(function)
