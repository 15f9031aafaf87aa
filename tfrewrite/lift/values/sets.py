"""Sets, whose members may depend on the data."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tfrewrite.engine.rule import note
from tfrewrite.lift.model.array import Array
from tfrewrite.lift.model.branching import branch
from tfrewrite.lift.model.operations import (
    are_constant,
    call,
    call_method,
    compare,
    contains,
    describe,
    entries_of,
    get_item,
    is_key,
    length,
    truth,
    unary,
    unpacked,
)
from tfrewrite.lift.model.state import current
from tfrewrite.lift.model.value import of
from tfrewrite.lift.values.entries import to_block
from tfrewrite.lift.values.lists import List
from tfrewrite.report.errors import Decline

_OPERATORS = {"BitAnd": "intersection", "BitOr": "union", "Sub": "difference", "BitXor": "symmetric_difference"}


class Set(List):
    """A list without repeats."""

    precedence, python_type = 3, set
    methods = frozenset([*_OPERATORS.values(), *"add copy issubset isdisjoint remove update".split()])

    def operate(self, name: str, left: Any, right: Any) -> Any:
        if name in ("Eq", "NotEq"):
            return same_members(name, left, right, lambda member: contains(right, member))
        if self is left and name in _OPERATORS:
            return call_method(self, _OPERATORS[name], right)
        return super().operate(name, left, right)

    def to_python(self, array: Callable[[Array], Any]) -> Any:
        return set(super().to_python(array)) if self.is_constant() else super().to_python(array)

    def add(self, item: object) -> None:
        if are_constant(self, item):
            return self.update((item,))
        branch(truth(contains(self, item)), lambda: None, lambda: self.append(item))

    def update(self, *others: object) -> None:
        self.overwrite(self.union(*others))

    def union(self, *others: object) -> Set:
        return to_set(List(entry for part in (self, *others) for entry in entries_of(part)))

    def intersection(self, other: object) -> Set:
        return self._filtered(other, invert=False)

    def difference(self, other: object) -> Set:
        return self._filtered(other, invert=True)

    def symmetric_difference(self, other: object) -> Set:
        return self.union(other).difference(self.intersection(other))

    def issubset(self, other: object) -> Any:
        return unary(self.difference(other), name="Not")

    def isdisjoint(self, other: object) -> Any:
        return unary(self.intersection(other), name="Not")

    def _filtered(self, other: object, *, invert: bool) -> Set:
        if are_constant(self, other):
            others = set(unpacked(other))
            return Set(item for item in self.get() if (item in others) != invert)
        values = call(np.asarray, List(self.get()))
        return Set(entries_of(get_item(values, call(np.isin, values, List(entries_of(other)), invert=invert))))


def to_set(value: object = ()) -> Set:
    members = List(entries_of(value))
    if all(map(is_key, members.get())):
        return Set(set(members.get()))
    if to_block(members.get()).single:
        return Set(entries_of(call(np.unique, members)))
    rows = Array(members.as_data())
    same = call(np.equal, get_item(rows, (slice(None), None)), get_item(rows, None))
    first = call(np.argmax, call(np.all, same, axis=-1), axis=1)
    return Set(members.gathered(call(np.unique, first)).get())


def in_own_order(value: object) -> Any:
    """The value, where the order of its items can matter."""
    if isinstance(value, Set) and not all(map(is_key, value.get())):
        note("the items of a set come in another order than Python's, which Python leaves open")
    return value


def same_members(name: str, left: object, right: object, agrees: Callable[[Any], Any]) -> Any:
    """`==` or `!=`, where one side is a set or a dict. `agrees` says whether the right has a member of the left."""
    types = {of(side).python_type for side in (left, right)}
    if len(types) == 1:
        same_size = compare(length(left), length(right), name="Eq")
        same = call(all, List([same_size, *current().mapped(agrees, List(entries_of(left))).get()]))
    elif set in types or any(id(side) in current().iterators or isinstance(side, Array) for side in (left, right)):
        raise Decline(f"`==` on a {describe(left)} and a {describe(right)} can't be translated")
    else:
        same = False
    return same if name == "Eq" else unary(same, name="Not")
