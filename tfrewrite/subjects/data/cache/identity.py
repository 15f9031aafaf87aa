"""A digest of a function, its helpers and the values that they read. It is the same in another process."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import inspect
import os
import pickle
import sys
import types
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.engine.origin import is_users_file
from tfrewrite.report.errors import ForeignError, foreign_code

_PLAIN = (bool, int, float, complex, str, bytes, type(None), range, slice, np.generic, np.dtype, os.PathLike)


class Identity:
    def __init__(self, function: Any) -> None:
        #: The attributes that the code names. The others can't matter to it, and may differ from run to run.
        self.names: set[str] = set()
        while True:
            known = len(self.names)
            self._hash, self._seen = hashlib.sha256(), dict[int, Any]()
            #: Whether it reads an object whose state can't be seen, such as an open file.
            self.is_partial = False
            #: The text and the library objects among what it reads.
            self.constants: list[Any] = []
            self._add(function)
            if len(self.names) == known:
                break
        self.digest = self._hash.hexdigest()[:32]

    def _add(self, root: Any) -> None:
        pending = [root]
        while pending:
            thing = pending.pop()
            if isinstance(thing, _PLAIN):
                self._hash.update(repr(thing).encode(errors="backslashreplace"))
                self.constants += [thing] if isinstance(thing, str | bytes | os.PathLike) else []
            elif id(thing) not in self._seen:
                self._seen[id(thing)] = thing
                pending += [type(thing).__name__, *self._parts(thing)]

    def _parts(self, thing: Any) -> Iterator[Any]:
        if isinstance(thing, list | tuple | set | frozenset | dict):
            items = [x for pair in thing.items() for x in pair] if isinstance(thing, dict) else thing
            yield len(thing)
            yield from sorted(items, key=repr) if isinstance(thing, set | frozenset) else items
        elif isinstance(thing, np.ndarray | tf.Tensor | tf.Variable):
            array = np.asarray(thing)
            yield array.dtype, array.shape
            yield (
                array.tolist()
                if array.dtype.hasobject
                else hashlib.sha256(np.ascontiguousarray(array).view(np.uint8).data).digest()
            )
        elif isinstance(thing, types.CodeType):
            self.names.update(thing.co_names, (text for text in thing.co_consts if isinstance(text, str)))
            yield thing.co_code, thing.co_consts, thing.co_names
        elif isinstance(thing, types.MethodType):
            yield thing.__func__, thing.__self__
        elif isinstance(thing, functools.partial):
            yield thing.func, thing.args, thing.keywords
        elif isinstance(thing, property | staticmethod | classmethod):
            yield thing.fget if isinstance(thing, property) else thing.__func__
        elif isinstance(thing, types.FunctionType) and is_users_file(thing.__code__.co_filename):
            yield from self._of_function(thing)
        elif isinstance(thing, types.ModuleType | type) and _is_users(thing):
            yield self._named(vars(thing)), getattr(thing, "__bases__", ())
        elif isinstance(thing, types.ModuleType | type | np.ufunc) or inspect.isroutine(thing):
            yield from _of_library(thing)
            yield getattr(thing, "__self__", None), getattr(thing, "__wrapped__", None), list(_closed_over(thing))
        elif type(thing).__module__.startswith("tfrewrite."):
            yield vars(thing)
        elif hasattr(thing, "__dict__") and (_is_users(type(thing)) or hasattr(thing, "__wrapped__")):
            yield type(thing), self._named(vars(thing))
        else:
            yield type(thing), self._state(thing)

    def _of_function(self, function: types.FunctionType) -> Iterator[Any]:
        yield function.__code__, function.__defaults__, function.__kwdefaults__
        yield from _closed_over(function)
        yield {name: function.__globals__[name] for name in _names(function.__code__) if name in function.__globals__}

    def _named(self, attributes: Any) -> dict[str, Any]:
        is_called = lambda name: name.startswith("__") and callable(attributes[name])
        return {name: attributes[name] for name in sorted(attributes) if name in self.names or is_called(name)}

    def _state(self, thing: Any) -> bytes | None:
        self.constants.append(thing)
        try:
            with foreign_code():
                return hashlib.sha256(pickle.dumps(thing)).digest()
        except ForeignError:
            self.is_partial = True
            return None


def _closed_over(function: Any) -> Iterator[Any]:
    for cell in function.__closure__ or () if isinstance(function, types.FunctionType) else ():
        with contextlib.suppress(ValueError):  # An empty cell.
            yield cell.cell_contents


def _names(code: types.CodeType) -> list[str]:
    inner = (name for const in code.co_consts if isinstance(const, types.CodeType) for name in _names(const))
    return sorted({*code.co_names, *inner})


def _is_users(thing: types.ModuleType | type) -> bool:
    module = thing if isinstance(thing, types.ModuleType) else sys.modules.get(thing.__module__)
    if module is None or module.__name__ == "__main__":
        return True
    return is_users_file(getattr(module, "__file__", None) or sys.prefix + "/site-packages/")


def _of_library(thing: Any) -> Iterator[Any]:
    module = thing.__name__ if isinstance(thing, types.ModuleType) else getattr(thing, "__module__", None) or ""
    yield module, getattr(thing, "__qualname__", None) or thing.__name__
    yield str(getattr(sys.modules.get(module.partition(".")[0]), "__version__", ""))
