"""The sequences that can't be changed: tuples, shapes, ranges, and what `zip` and its like give."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any

import tensorflow as tf

from tfrewrite.lift.model.array import Array, Kind, integer
from tfrewrite.lift.model.branching import natively
from tfrewrite.lift.model.operations import Native, call, is_key, length, to_python, truth
from tfrewrite.lift.model.state import Test
from tfrewrite.lift.model.value import Adapter, Items, handles, rebuilt, select
from tfrewrite.lift.values.constants import Constant
from tfrewrite.lift.values.entries import are_static, to_block
from tfrewrite.lift.values.lists import Indexable, List, ListLike, method_of
from tfrewrite.report.errors import Decline


class OpenTuple(List):
    """A tuple whose length is not known."""

    python_type = family = tuple

    def operate_in_place(self, name: str, other: object) -> Any:
        return NotImplemented


@handles(tuple)
class TupleValue(Adapter, ListLike):
    family: type | None = tuple
    methods = frozenset({"index", "count"})
    is_key = property(lambda self: all(map(is_key, self.value)))

    def entries(self) -> tuple[Any, ...]:
        return self.value

    def like(self, entries: Iterable[object]) -> Any:
        entries = tuple(entries)
        return entries if are_static(entries) else OpenTuple(entries)

    def attribute(self, name: str, label: str) -> Any:
        return method_of(self, name) if name in self.methods else natively(getattr, self.value, name)

    def is_like(self, other: Any) -> bool:
        return type(self.value) is type(other) and len(self.value) == len(other)

    def merged(self, test: tf.Tensor, other: Any) -> Any:
        if not self.is_like(other):
            return NotImplemented
        return rebuilt(self.value, (select(test, a, b) for a, b in zip(self.value, other)))

    def copied(self, part: Callable[[Any], Any]) -> tuple[Any, ...]:
        return rebuilt(self.value, map(part, self.value))

    def to_python(self, array: Callable[[Array], Any]) -> tuple[Any, ...]:
        return rebuilt(self.value, (to_python(item, array) for item in self.value))


class Shape(tuple):
    """The shape of an eager tensor."""


@handles(Shape)
class ShapeValue(TupleValue):
    precedence, python_type, family = 2, tuple, None

    def like(self, entries: Iterable[object]) -> Any:
        entries = tuple(entries)
        return Shape(entries) if are_static(entries) else OpenTuple(entries)

    def attribute(self, name: str, label: str) -> Any:
        if name in ("rank", "ndims"):
            return len(self.value)
        if name in ("as_list", "num_elements"):
            return Native(lambda: List(self.value) if name == "as_list" else call(math.prod, self.value))
        if name not in self.methods:
            raise Decline(f"`.{name}` of a tensor's shape has no translation")
        return method_of(self, name)

    def copied(self, part: Callable[[Any], Any]) -> Shape:
        return self.value


@handles(range)
class RangeValue(Constant, Indexable):
    def entries(self) -> range:
        return self.value

    def items(self) -> Items:
        steps = self.value
        dtype = tf.int32 if max(abs(steps.start), abs(steps.stop)) < 2**30 else tf.int64
        at = lambda i: integer(steps.start + tf.cast(i, dtype) * steps.step) if tf.is_tensor(i) else steps[i]
        return Items(len(steps), at)


@handles(Items)
class ItemsValue(Adapter):
    as_index = Indexable.as_index

    def items(self) -> Items:
        return self.value

    def truth(self) -> Test:
        return truth(length(self))

    def get_item(self, key: object) -> Any:
        return List(self.entries()).get_item(key)

    def contains(self, item: object) -> Any:
        return List(self.entries()).contains(item)

    def to_python(self, array: Callable[[Array], Any]) -> Any:
        entries = self.entries()
        whole = to_block(entries).as_array() if entries else Array(tf.zeros([0], tf.float64))
        return array(Array(whole.read(), max(whole.kind, Kind.NUMPY)))
