"""Watches a callback while it fills a cache: which files it names, and whether it draws random numbers."""

from __future__ import annotations

import contextlib
import gc
import os
import pickle
import random
import stat
import sys
import types
import zlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.engine.origin import is_users_file

_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)
_MODULES_THAT_DRAW = ("tensorflow.python.ops.gen_random_ops", "keras.src.random.seed_generator")
_OBJECTS_SEARCHED = 20_000
_LONGEST_PATH = 4096


class Call:
    """One watched call. A library may open a file in C, so every path that the user's code holds or passes counts."""

    def __init__(self, constants: Iterable[Any] = ()) -> None:
        self.drew = False
        self._texts: set[str] = set()
        self.saw(constants)

    def run(self, function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        self.saw(x.numpy() if tf.is_tensor(x) and x.dtype == tf.string else x for x in arguments)
        outer = sys.getprofile()
        sys.setprofile(self._event)
        try:
            return function(*arguments)
        finally:
            sys.setprofile(outer)

    def saw(self, values: Iterable[Any]) -> None:
        for value in values:
            if isinstance(value, np.ndarray) and value.dtype.kind in "OSU" and value.size <= _LONGEST_PATH:
                self.saw(value.flat)
            elif isinstance(value, str | bytes | os.PathLike) and 1 < len(os.fspath(value)) < _LONGEST_PATH:
                self._texts.add(os.fsdecode(value))

    def files(self, cache: str) -> dict[str, list[int]]:
        """Each with its `stamp`. A folder counts only if the call names nothing in it, as with a DICOM series."""
        paths = [os.path.abspath(text) for text in self._texts if "\0" not in text and os.path.exists(text)]
        paths = [path for path in paths if is_users_file(path) and not path.startswith(("/dev/", "/proc/"))]
        named = [*paths, cache]
        leaves = [path for path in paths if not any(other.startswith(os.path.join(path, "")) for other in named)]
        return {path: stamp(path) for path in sorted(leaves)}

    def _event(self, frame: types.FrameType, event: str, result: Any) -> None:
        if event not in ("call", "return"):
            return
        module, name = frame.f_globals.get("__name__"), frame.f_code.co_name
        unseeded = module == "random" and (name == "getrandbits" or (name == "seed" and frame.f_locals["a"] is None))
        self.drew |= module in _MODULES_THAT_DRAW or (unseeded and not _called_from(frame, "tempfile"))
        if any(near is not None and _holds_arguments(near) for near in (frame, frame.f_back)):
            self.saw([*frame.f_locals.values(), result])


def stamp(path: str) -> list[int]:
    """Changes when the file does, or a file in the folder. Empty for one that is gone."""
    with contextlib.suppress(OSError):
        found = os.stat(path)
        if not stat.S_ISDIR(found.st_mode):
            return [found.st_size, found.st_mtime_ns]
        inside = sorted((entry.name, entry.stat().st_size, entry.stat().st_mtime_ns) for entry in os.scandir(path))
        return [len(inside), zlib.crc32(repr(inside).encode(errors="replace"))]
    return []


def generator_states(reachable_from: Iterable[Any]) -> Callable[[], bytes]:
    """A function whose result changes when a global generator draws, or one that these objects hold."""
    found, pending, seen = [], list(reachable_from), set[int]()
    while pending and len(seen) < _OBJECTS_SEARCHED:
        thing = pending.pop()
        if id(thing) not in seen and not isinstance(thing, str | bytes | type | types.ModuleType | types.FunctionType):
            seen.add(id(thing))
            if isinstance(thing, _GENERATORS) and not isinstance(thing, random.SystemRandom):
                found.append(thing)
            else:
                pending += gc.get_referents(thing)
    return lambda: pickle.dumps((random.getstate(), np.random.get_state(legacy=False), found))


def _holds_arguments(frame: types.FrameType) -> bool:
    return is_users_file(frame.f_code.co_filename) or frame.f_globals.get("WATCHED_BY_CACHE", False)


def _called_from(frame: types.FrameType | None, module: str) -> bool:
    while frame is not None and frame.f_globals.get("__name__") != module:
        frame = frame.f_back
    return frame is not None
