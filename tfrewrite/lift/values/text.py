"""Strings, and formatting them from values that may depend on the data, as an input pipeline does to build a path."""

from __future__ import annotations

import operator
import pathlib
import re
import string
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tfrewrite.lift.arrays.masked import Data, asarray
from tfrewrite.lift.model.array import Array, Kind, unwrapped
from tfrewrite.lift.model.branching import for_each_choice, natively
from tfrewrite.lift.model.operations import Native, are_constant, call, is_key, to_python
from tfrewrite.lift.model.value import Value, handles, of
from tfrewrite.lift.values.constants import Constant
from tfrewrite.lift.values.lists import Indexable
from tfrewrite.lift.values.stand_ins import StandIn
from tfrewrite.report.errors import Decline


@handles(str, bytes)
class TextValue(Constant, Indexable):
    precedence = 4
    as_index = Value.as_index

    def entries(self) -> Sequence[Any]:
        return self.value

    def attribute(self, name: str, label: str) -> Any:
        method = natively(getattr, type(self.value), name)
        return Native(self._filled) if method is str.format else Native.partial(method, self.value)

    def contains(self, item: object) -> Any:
        return (
            natively(operator.contains, self.value, item) if is_key(item) else call(str.__contains__, self.value, item)
        )

    def operate(self, name: str, left: Any, right: Any) -> Any:
        if name != "Mod" or self.value is not left or not isinstance(left, str):
            return NotImplemented
        if are_constant(right):
            return natively(left.__mod__, to_python(right))
        remaining = iter(right if isinstance(right, tuple) else [right])
        parts = re.split(r"%(\d*[ds])", left)
        return joined([formatted(next(remaining), part.rstrip("s")) if i % 2 else part for i, part in enumerate(parts)])

    def as_data(self, dtype: tf.DType | None = None) -> Data:
        return asarray(self.value, dtype)

    def _filled(self, /, *args: object, **kwargs: object) -> Any:
        parts, position = [], 0
        for literal, name, spec, conversion in string.Formatter().parse(self.value):
            parts.append(literal)
            if name is not None:
                value = kwargs[name] if name in kwargs else args[int(name) if name else position]
                parts.append(formatted(value, spec or "", ord(conversion) if conversion else -1))
                position += 1
        return joined(parts)


@for_each_choice
def formatted(value: Any, spec: str = "", conversion: int = -1) -> Any:
    value = of(value).folded()
    if isinstance(value, StandIn) and hasattr(value.value, "as_posix"):
        value = Array(value.value.as_posix(), Kind.PYTHON)
    if are_constant(value) or isinstance(value, pathlib.PurePath):
        convert = {-1: lambda x: x, ord("s"): str, ord("r"): repr, ord("a"): ascii}[conversion]
        return natively(format, convert(to_python(value)), spec)
    if isinstance(value, Array) and value.rank == 0 and value.kind != Kind.TENSOR and conversion in (-1, ord("s")):
        if value.dtype == tf.string and spec in ("", "s"):
            return Array(value.read(), Kind.PYTHON)
        if value.dtype.is_integer and (match := re.fullmatch(r"(0?)(\d*)d?", spec)):
            return Array(tf.strings.as_string(value.read(), width=int(match[2] or -1), fill=match[1]), Kind.PYTHON)
    raise Decline("of the values that depend on the data, only whole numbers and strings can be formatted")


def joined(parts: Sequence[Any]) -> Any:
    return "".join(parts) if are_constant(*parts) else Array(tf.strings.join(list(map(unwrapped, parts))), Kind.PYTHON)
