"""Checks the plain arguments of the public functions, before any work is done."""

from __future__ import annotations

import numbers
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.files import paths
from tfrewrite.report.errors import Error


def flag(name: str, value: Any) -> bool:
    """Any text counts as true in Python, "no" too."""
    if value is None or (isinstance(value, numbers.Real | np.bool_) and value in (0, 1)):
        return bool(value)
    raise Error(f"`{name}` must be True or False, not {value!r}.")


def tolerance(name: str, value: Any) -> float | None:
    if value is None:
        return None
    if not (isinstance(value, numbers.Real) and 0 <= np.asarray(value).item() <= sys.float_info.max):
        raise Error(f"`{name}` must be a finite number that is not negative, not {value!r}.")
    return float(value)


def fallback(value: Any) -> str | None:
    if value is None or (isinstance(value, str) and value == "host"):
        return value
    raise Error(f'`fallback` must be "host" or None, not {value!r}.')


def recurrent(value: Any) -> str | None:
    if value is None or (isinstance(value, str) and value in ("fused", "unrolled", "loop")):
        return value
    raise Error(f'`recurrent` must be "fused", "unrolled", "loop" or None, not {_short(value)}.')


def batch_size(value: Any) -> int | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or value < 1:
        raise Error(f"`batch_size` must be a whole number above 0, not {_short(value)}.")
    return int(value)


def signatures(value: Any) -> list[str] | None:
    keys = [value] if isinstance(value, str) else value
    if keys is None:
        return None
    if not (isinstance(keys, list | tuple) and keys and all(isinstance(key, str) for key in keys)):
        raise Error(f'`signatures` must be a list of names such as ["serving_default"], not {_short(value)}.')
    return list(dict.fromkeys(keys))


def folder(value: Any, name: str = "folder") -> str:
    """An absolute path, or the address of a folder on another file system."""
    if not isinstance(value, str | os.PathLike):
        raise Error(f"`{name}` must be a path, not a {type(value).__name__}.")
    path = os.fsdecode(value)
    if "://" in path:
        return path
    if not path:
        raise Error(f"`{name}` is an empty path.")
    if path.encode(errors="replace").decode() != path:
        raise Error(f"{path!r}: TensorFlow can't use a path that is not UTF-8.")
    if paths.is_there(Path(path)) and not os.path.isdir(path):
        raise Error(f"Can't write the batches to {path}, or read them: it is a file, not a folder.")
    return os.path.abspath(path)


def converter_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are set. The converter ignores some wrong values, and blames the model for others."""
    given = {
        name: value
        for name, value in options.items()
        if not (value is None or value is False or (isinstance(value, list | tuple | set) and not value))
    }
    for name, value in given.items():
        is_valid, expected = _CONVERTER_OPTIONS[name]
        if not is_valid(value):
            raise Error(f"`{name}` must be {expected}, not {_short(value)}.")
    return given


def _short(value: Any) -> str:
    return repr(value) if len(repr(value)) <= 60 else f"a {type(value).__name__}"


def _are_optimizations(value: Any) -> bool:
    known = [*tf.lite.Optimize, *(option.value for option in tf.lite.Optimize)]
    is_known = lambda item: isinstance(item, tf.lite.Optimize | str) and item in known
    return isinstance(value, list | tuple | set | frozenset) and all(map(is_known, value))


def _is_dtype(value: Any) -> bool:
    try:
        tf.as_dtype(value)
    except (TypeError, ValueError):
        return False
    return True


_CONVERTER_OPTIONS: dict[str, tuple[Callable[[Any], bool], str]] = {
    "optimizations": (_are_optimizations, "a list such as [tf.lite.Optimize.DEFAULT]"),
    "representative_dataset": (
        lambda value: callable(getattr(value, "input_gen", value)),
        "a function that yields lists of input arrays",
    ),
    "inference_input_type": (_is_dtype, "a dtype such as tf.int8"),
    "inference_output_type": (_is_dtype, "a dtype such as tf.int8"),
}
