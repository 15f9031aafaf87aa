"""How a single number travels through a graph loop: with each type that it can have, and how large it can get."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tfrewrite.lift.arrays import bounds
from tfrewrite.lift.arrays.masked import asarray
from tfrewrite.lift.loops.forms import Example, Form, Slot, Tensors, form_of
from tfrewrite.lift.model.array import Array, Kind, common_dtype, data_of
from tfrewrite.lift.model.operations import is_key
from tfrewrite.lift.model.value import NUMBERS, UNBOUND, handles
from tfrewrite.lift.values import mixed, numbers

# What a Python int is taken to stay below: as a counter, as any int64, as a sum of those, and at all. A pass that
# adds less than the second figure's share leaves it at its level, since no loop runs long enough to get much further.
_LEVELS = ((2.0**40, 1.01), (numbers.INT64, 1), (4 * numbers.INT64, 1.3), (math.inf, 1))


@dataclass(frozen=True)
class _Side:
    type: mixed.Type
    #: For a Python int, one of the levels.
    magnitude: float = 0
    #: The Python number that it always is, if it is one.
    constant: Any = None

    @property
    def big(self) -> bool:
        return self.magnitude > numbers.INT64


@dataclass(frozen=True)
class Number(Form):
    """Its tensors are the position of the side that it has, if there are several, and then those of each side."""

    sides: tuple[_Side, ...]

    def slot(self) -> Slot:
        """What stands for all its sides, beside an array."""
        types = [side.type for side in self.sides]
        return Slot(common_dtype(types), (), max(kind for _, kind in types))

    def specs(self) -> list[tf.TensorShape]:
        return [tf.TensorShape([])] * ((len(self.sides) > 1) + sum(1 + side.big for side in self._carried))

    @property
    def _carried(self) -> list[_Side]:
        return [side for side in self.sides if side.constant is None or len(self.sides) == 1]

    def joined(self, before: Number, after: Number) -> Number:
        sides = {side.type: side for side in before.sides}
        for side in after.sides:
            known = sides.setdefault(side.type, side)
            if known != side:
                sides[side.type] = _Side(side.type, max(known.magnitude, side.magnitude))
        both = Number(tuple(sides.values()))
        return (
            both if len(sides) == 1 or mixed.differ(sides) else Number((_Side((both.slot().dtype, both.slot().kind)),))
        )

    def _tensors(self, number: object, old: list[tf.Tensor] | None, example: Example) -> list[tf.Tensor]:
        given = {} if number is UNBOUND else mixed.sides_of(number)
        tensors = []
        if len(self.sides) > 1:
            flags = [(i, given[side.type][0]) for i, side in enumerate(self.sides) if i and side.type in given]
            tensors.append(tf.convert_to_tensor(sum(i * tf.cast(test, tf.int32) for i, test in flags)))
        elif given:
            given = {self.sides[0].type: (True, number)}
        for side in self._carried:
            value = given.get(side.type, (False, 0))[1]
            tensors += [asarray(data_of(value), side.type[0]), *([numbers.estimate(value)] if side.big else [])]
        return tensors

    def unpacked(self, tensors: Tensors) -> Any:
        if len(self.sides) == 1:
            return _value(self.sides[0], tensors)
        position = next(tensors)
        values = [_value(side, tensors) if side.constant is None else side.constant for side in self.sides]
        return mixed.Mixed({side.type: (position == i, values[i]) for i, side in enumerate(self.sides)})


@handles(Array, *NUMBERS, dispatcher=form_of)
def _of_numeric(value: object) -> Form:
    if not mixed.is_number(value):
        return Slot.of(value)
    return Number(tuple(_side(kind, side) for kind, (_, side) in mixed.sides_of(value).items()))


def _side(kind: mixed.Type, value: object) -> _Side:
    constant = value if is_key(value) and kind[1] == Kind.PYTHON and value == value else None
    if kind != (tf.int64, Kind.PYTHON):
        return _Side(kind, 0, constant)
    magnitude = numbers.magnitude(value)
    return _Side(kind, next(level for level, share in _LEVELS if magnitude <= level * share), constant)


def _value(side: _Side, tensors: Tensors) -> Array:
    data = next(tensors)
    if side.big:
        return numbers.Big(data, next(tensors), side.magnitude)
    return Array(bounds.declare_magnitude(data, side.magnitude) if side.magnitude else data, side.type[1])
