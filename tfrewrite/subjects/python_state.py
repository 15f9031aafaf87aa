"""The Python values that an object holds, which a trace would fix as constants."""

from __future__ import annotations

import types
import zlib
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite._keras.bookkeeping import WITH_SETTINGS, hidden_attributes
from tfrewrite._keras.library import keras_class_names

_PLAIN = (bool, int, float, complex, str, bytes, type(None), np.generic)


def leaves(value: Any) -> list[Any]:
    """The keys and items of nested containers, in any order that is stable. Unlike `tf.nest`, it takes any key."""
    found, pending, seen = [], [value], set()
    while pending:
        item = pending.pop()
        if not isinstance(item, dict | list | tuple | set):
            found.append(item)
        elif id(item) not in seen:
            seen.add(id(item))
            pending.extend([*item, *item.values()] if isinstance(item, dict) else item)
    return found


def fingerprint(thing: Any) -> list[Any]:
    """Equal for as long as its attributes, and those of the objects that it holds, keep their values."""
    found: list[Any] = []
    pending, seen = [thing], set()
    while pending:
        for leaf in leaves(pending.pop()):
            found.append(_value(leaf))
            if id(leaf) not in seen and _holds_settings(leaf):
                seen.add(id(leaf))
                pending.append(_settings(leaf))
    return found


def _value(leaf: Any) -> Any:
    if isinstance(leaf, _PLAIN):
        return repr(leaf)
    if isinstance(leaf, np.ndarray) and not leaf.dtype.hasobject:
        return leaf.shape, leaf.dtype.str, zlib.crc32(leaf.tobytes())
    return "a traced tensor" if tf.is_symbolic_tensor(leaf) else _Same(leaf)


def _holds_settings(leaf: Any) -> bool:
    if isinstance(leaf, type | types.ModuleType | types.FunctionType) or tf.is_tensor(leaf):
        return False
    package = type(leaf).__module__.partition(".")[0]
    is_internal = package in ("tensorflow", "keras", "tf_keras", "tfrewrite", "logging", "threading")
    return hasattr(leaf, "__dict__") and (
        not is_internal or isinstance(leaf, tf.Module) or bool(keras_class_names(leaf) & WITH_SETTINGS)
    )


def _settings(thing: Any) -> dict[str, Any]:
    hidden = hidden_attributes(type(thing))
    return {k: v for k, v in vars(thing).items() if k not in hidden and not k.startswith(("_self_", "_tfrewrite_"))}


class _Same:
    """Compares by identity, and keeps its object alive so that no other gets its `id`."""

    def __init__(self, thing: Any) -> None:
        self._thing = thing

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other._thing is self._thing
