"""Formats strings from values that may depend on the data, as an input pipeline does to build a path."""

from __future__ import annotations

import pathlib
import re
import string
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tfrewrite.lift.interpreter import calls
from tfrewrite.lift.values.branching import for_each_choice, natively
from tfrewrite.lift.values.kinds import Array, Kind, StandIn, settled
from tfrewrite.report.errors import Decline


@for_each_choice
def formatted(value: Any, spec: str = "", conversion: int = -1) -> Any:
    value = settled(value)
    if isinstance(value, StandIn) and hasattr(value.value, "as_posix"):
        value = Array(value.value.as_posix(), Kind.PYTHON)
    if calls.is_constant_value(value) or isinstance(value, pathlib.PurePath):
        convert = {-1: lambda x: x, ord("s"): str, ord("r"): repr, ord("a"): ascii}[conversion]
        return natively(format, convert(calls.to_python(value)), spec)
    if isinstance(value, Array) and value.rank == 0 and value.kind != Kind.TENSOR and conversion in (-1, ord("s")):
        if value.dtype == tf.string and spec in ("", "s"):
            return Array(value.read(), Kind.PYTHON)
        if value.dtype.is_integer and (match := re.fullmatch(r"(0?)(\d*)d?", spec)):
            return Array(tf.strings.as_string(value.read(), width=int(match[2] or -1), fill=match[1]), Kind.PYTHON)
    raise Decline("of the values that depend on the data, only whole numbers and strings can be formatted")


def joined(parts: Sequence[Any]) -> Any:
    if all(isinstance(part, str) for part in parts):
        return "".join(parts)
    return Array(tf.strings.join([part.read() if isinstance(part, Array) else part for part in parts]), Kind.PYTHON)


def interpolated(template: str, values: Any) -> Any:
    """`template % values`."""
    if calls.is_constant_value(values):
        return natively(template.__mod__, calls.to_python(values))
    remaining = iter(values if isinstance(values, tuple) else [values])
    parts = re.split(r"%(\d*[ds])", template)
    return joined([formatted(next(remaining), part.rstrip("s")) if i % 2 else part for i, part in enumerate(parts)])


def filled(template: str, *args: Any, **kwargs: Any) -> Any:
    """`template.format(...)`."""
    parts, position = [], 0
    for literal, name, spec, conversion in string.Formatter().parse(template):
        parts.append(literal)
        if name is not None:
            value = kwargs[name] if name in kwargs else args[int(name) if name else position]
            parts.append(formatted(value, spec or "", ord(conversion) if conversion else -1))
            position += 1
    return joined(parts)
