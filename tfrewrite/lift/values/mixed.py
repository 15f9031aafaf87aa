"""Numbers whose type depends on the data, as `x[0] if x[0] > 50 else 1000` is a uint8 or a Python int."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.lift.arrays.masked import asarray, select_data, static_shape
from tfrewrite.lift.model.array import Array, Kind, common_dtype, data_of, is_numeric, kind_of
from tfrewrite.lift.model.branching import branch
from tfrewrite.lift.model.state import Test, current
from tfrewrite.lift.model.value import select

Type = tuple[tf.DType, Kind]
#: For each type, when the number has it, and its value then. Exactly one test is true.
Sides = dict[Type, tuple[Test, Any]]


class Mixed(Array):
    """Arithmetic is translated once for each side. All else reads one tensor, of a dtype that holds every side."""

    def __init__(self, sides: Sides, data: tf.Tensor | None = None) -> None:
        self.sides = sides
        dtype = holding([(kind, value) for kind, (_, value) in sides.items()])
        data = self.converted(dtype) if data is None else data
        super().__init__(asarray(data, dtype), max(kind for _, kind in sides))

    def converted(self, dtype: tf.DType) -> tf.Tensor:
        """Each side is cast on its own."""
        *others, (_, last) = self.sides.values()
        data = asarray(data_of(last), dtype)
        for test, value in others:
            data = select_data(test, asarray(data_of(value), dtype), data)
        return data


def type_of(number: object) -> Type:
    if type(number) is int:  # Also one that NumPy has no dtype for.
        return tf.int64, Kind.PYTHON
    return tf.as_dtype(data_of(number).dtype), kind_of(number)


def is_number(value: object) -> bool:
    return is_numeric(value) and static_shape(data_of(value)) == () and getattr(value, "dtype", None) is not tf.string


def sides_of(number: object) -> Sides:
    return number.sides if isinstance(number, Mixed) else {type_of(number): (True, number)}


def differ(types: Iterable[Type]) -> bool:
    """Whether one type can't stand for these. A float tensor can: TensorFlow converts the numbers beside it."""
    types = set(types)
    return len(types) > 1 and not any(kind == Kind.TENSOR and dtype.is_floating for dtype, kind in types)


def holding(numbers: Sequence[tuple[Type, Any]]) -> tf.DType:
    """NumPy's promotion, unless a Python number may not fit in that. A value that is not known may be None."""
    narrow = common_dtype([kind for kind, _ in numbers])
    if all(kind != Kind.PYTHON or _fits(value, dtype, narrow) for (dtype, kind), value in numbers):
        return narrow
    return common_dtype([(dtype, Kind.NUMPY) for (dtype, _), _ in numbers])


def selected(test: tf.Tensor, yes: object, no: object) -> Mixed:
    first, second, otherwise = sides_of(yes), sides_of(no), tf.logical_not(test)
    sides: Sides = {}
    for kind in {**first, **second}:
        tests = [_both(taken, side[kind][0]) for taken, side in ((test, first), (otherwise, second)) if kind in side]
        values = [side[kind][1] for side in (first, second) if kind in side]
        sides[kind] = functools.reduce(tf.logical_or, tests), select(test, values[0], values[-1])
    dtype = holding([(kind, value) for kind, (_, value) in sides.items()])
    exact = all(holding([(kind, value) for kind, (_, value) in side.items()]) == dtype for side in (first, second))
    if not exact and len(first) + len(second) > 2:
        return Mixed(sides)
    return Mixed(sides, select_data(test, asarray(data_of(yes), dtype), asarray(data_of(no), dtype)))


def for_each_side(function: Callable[..., Any]) -> Callable[..., Any]:
    """Gives a function of values no `Mixed` number among its positional arguments."""

    @functools.wraps(function)
    def forking(*args: object, **kwargs: object) -> Any:
        number = next((arg for arg in args if isinstance(arg, Mixed)), None)
        if number is None:
            return function(*args, **kwargs)
        state = current()
        before = state.operations

        def among(sides: Sequence[tuple[Test, Any]]) -> Any:
            (test, value), *others = sides

            def this() -> Any:
                state.operations = before  # The limit is on what the user wrote.
                return forking(*(value if arg is number else arg for arg in args), **kwargs)

            return branch(test, this, lambda: among(others)) if others else this()

        return among(list(number.sides.values()))

    return forking


def absorbed(operands: Sequence[Any]) -> Sequence[Any]:
    """The operands of a ufunc, with plain numbers for `Mixed` ones where every side would get the same dtype."""
    are_mixed = [isinstance(x, Mixed) for x in operands]
    plain = [type_of(x) for x, no in zip(operands, are_mixed) if not no and is_numeric(x) and kind_of(x) == Kind.NUMPY]
    plain = [(dtype, kind) for dtype, kind in plain if dtype != tf.string]

    def one_type(number: Mixed) -> Any:
        dtype, *others = {common_dtype([*plain, kind]) for kind in number.sides}
        if others or number.kind == Kind.TENSOR or not (dtype.is_floating or dtype == tf.int64):
            return number
        return Array(asarray(number.read(), dtype)) if number.dtype.size >= dtype.size else number

    return [one_type(x) if plain and is_mixed else x for x, is_mixed in zip(operands, are_mixed)]


def are_narrow(operands: Sequence[object]) -> bool:
    """Whether one is `Mixed`, and its side decides if they compute in a dtype that overflows early."""
    if not any(isinstance(x, Mixed) for x in operands):
        return False
    return any(dtype.size < 4 for x in operands if is_numeric(x) for dtype, _ in sides_of(x) if dtype != tf.bool)


def _fits(value: Any, own: tf.DType, dtype: tf.DType) -> bool:
    if own == tf.bool:
        return True
    if not isinstance(value, int | float):
        return bool(dtype.size >= (4 if dtype.is_floating else 8) and (own.is_floating or dtype.size >= 8))
    if dtype.is_integer:
        return bool(dtype.min <= value <= dtype.max)
    with np.errstate(all="ignore"):
        held = complex(dtype.as_numpy_dtype(value))
    return bool(np.isclose(held, value, rtol=1e-7 * own.is_floating, atol=0, equal_nan=True))


def _both(test: tf.Tensor, other: Test) -> tf.Tensor:
    return test if other is True else test & other
