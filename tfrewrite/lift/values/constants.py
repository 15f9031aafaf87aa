"""Python's immutable values, other than numbers and sequences."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.lift.model.array import Array
from tfrewrite.lift.model.branching import natively
from tfrewrite.lift.model.operations import are_constant, call, to_python, unpacked
from tfrewrite.lift.model.value import Adapter, handles, of
from tfrewrite.report.errors import Decline


@handles(type(None), type(...), np.dtype, tf.DType)
class Constant(Adapter):
    """Python itself computes with it while translating."""

    is_key = True

    def attribute(self, name: str, label: str) -> Any:
        return natively(getattr, self.value, name)

    def truth(self) -> bool:
        return bool(self.value)

    def is_like(self, other: object) -> bool:
        return self.value is other or (type(self.value) is type(other) and bool(self.value == other))


@handles(np.finfo, np.iinfo)
class Limits(Constant):
    is_key = False


@handles(slice)
class SliceValue(Adapter):
    attribute = Constant.attribute

    def is_constant(self) -> bool:
        return are_constant(self.value.start, self.value.stop, self.value.step)

    def folded(self) -> slice:
        return map_slice(lambda end: of(end).folded(), self.value)

    def as_index(self) -> slice:
        return map_slice(lambda end: of(end).as_index(), self.value)

    def to_python(self, array: Callable[[Array], Any]) -> slice:
        return map_slice(lambda end: to_python(end, array), self.folded())


@handles(type(np.s_))
class IndexExpression(Adapter):
    def get_item(self, key: object) -> object:
        return self.value[key]


@handles(type(np.r_), type(np.c_), type(np.mgrid), type(np.ogrid))
class Grid(Adapter):
    """NumPy's objects that are indexed in place of being called."""

    def get_item(self, key: object) -> Any:
        several = isinstance(key, tuple)
        parts = tuple(map(_spanned, unpacked(key) if several else (key,)))
        if self.value is np.c_:
            return call(np.column_stack, call(list, parts))
        if self.value is np.r_:
            return call(np.concatenate, call(list, tuple(call(np.atleast_1d, part) for part in parts)))
        grids = call(np.meshgrid, *parts, indexing="ij", sparse=self.value is np.ogrid)
        return parts[0] if not several else grids if self.value is np.ogrid else call(np.stack, grids)


def map_slice(function: Callable[[Any], Any], given: slice) -> slice:
    return slice(*map(function, (given.start, given.stop, given.step)))


def _spanned(part: object) -> Any:
    """What a slice means to `np.r_` and `np.mgrid`."""
    if isinstance(part, str):
        raise Decline("the string directives of np.r_ can't be translated")
    if not isinstance(part, slice):
        return part
    start = 0 if part.start is None else part.start
    if isinstance(part.step, complex):
        return call(np.linspace, start, part.stop, int(abs(part.step)))
    return call(np.arange, start, part.stop, 1 if part.step is None else part.step)
