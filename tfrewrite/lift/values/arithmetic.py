"""Operators on numbers and arrays: by NumPy's rules for arrays, TensorFlow's for tensors, and Python's for its own."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.lift.arrays.masked import asarray, elementwise, unmasked
from tfrewrite.lift.model.array import Array, Kind, attached, data_of, is_numeric, kind_of
from tfrewrite.lift.model.branching import build_ops, for_each_choice, raise_where
from tfrewrite.lift.model.operations import OPERATORS, binary, call, describe, is_key, wrap
from tfrewrite.lift.model.state import throw
from tfrewrite.lift.model.value import PLAIN, Items
from tfrewrite.lift.values import float_errors, mixed, numbers
from tfrewrite.lift.values.lists import List
from tfrewrite.lift.values.stand_ins import StandIn, returned
from tfrewrite.report.errors import Decline

_KEEPING_BOUNDS = ("Add", "Sub", "Mult", "FloorDiv", "Mod")


def compute(name: str, *operands: object) -> Any:
    operands = tuple(mixed.absorbed(operands))
    result = _for_one_side(*operands, name=name)
    whole = lambda x: all(dtype in (tf.int32, tf.int64) for dtype, _ in mixed.sides_of(x))
    if isinstance(result, mixed.Mixed) and name in _KEEPING_BOUNDS and all(map(whole, (*operands, result))):
        # As an index or a size it is read as one tensor, whose bounds can be found only if it is computed as one.
        with float_errors.muted():
            wide = (x if is_key(x) else Array(asarray(data_of(x), tf.int64)) for x in operands)
            return mixed.Mixed(result.sides, data_of(call(OPERATORS[name][1], *wide)))
    return result


@for_each_choice
@mixed.for_each_side
def identical(left: object, right: object) -> Any:
    """`left is right`."""
    for one, other in ((left, right), (right, left)):
        if isinstance(one, Array) and one is not other and is_numeric(other):
            if one.either is not None and not is_key(other):
                return identical(one.either, other)
            if one.dtype == tf.bool and one.rank == 0:
                singletons = one.kind == kind_of(other) != Kind.TENSOR and mixed.type_of(other)[0] == tf.bool
                return singletons and call(bool, binary(one, other, name="Eq"))
    return left is right


@mixed.for_each_side
def _for_one_side(*operands: Any, name: str) -> Any:
    method, function = OPERATORS[name]
    python = getattr(operator, f"__{method}__")
    if not any(isinstance(value, Array | StandIn | List | Items) for value in operands):
        if not all(isinstance(value, (*PLAIN, tuple)) for value in operands) and name not in ("Eq", "NotEq"):
            raise Decline(f"an operator on a {' and a '.join(map(describe, operands))} can't be translated")
        numbers_only = all(type(value) in (bool, int, float) for value in operands)
        if numbers_only and name in numbers.DIVISIONS and operands[1] == 0:
            # Most often this is the side of a `Mixed` number that a test before has ruled out.
            raise_where(True, ZeroDivisionError("division by zero"), rare=True)
            return python(operands[0], 1)
        return returned(float_errors.on_constants(python, *operands))
    if any(value is None for value in operands):
        throw(TypeError("an operand is None"))
    python_only = all(is_numeric(value) and kind_of(value) == Kind.PYTHON for value in operands)
    if python_only and all(map(mixed.is_number, operands)):
        return numbers.apply(name, function, *operands)
    floats = any(mixed.type_of(value)[0].is_floating for value in operands if is_numeric(value))
    operands = tuple(map(numbers.inexact if floats else numbers.exact, operands))
    if any(kind_of(value) == Kind.TENSOR for value in operands):
        return _on_tensors(python, operands)
    result = call(function, *operands)
    return wrap(data_of(result), Kind.PYTHON) if python_only else result


def _on_tensors(python: Callable[..., Any], operands: Sequence[Any]) -> Array:
    dtype = next(value.dtype for value in operands if kind_of(value) == Kind.TENSOR)

    def operand(value: object) -> Any:
        if isinstance(value, PLAIN) and kind_of(value) == Kind.PYTHON:
            return value
        data = attached(value if is_numeric(value) else call(np.asarray, value))
        return data if kind_of(value) == Kind.TENSOR else asarray(data, dtype)

    given = list(map(operand, operands))
    if python is operator.matmul:
        given = [unmasked(value, "it multiplies") for value in given]
    return Array(build_ops(lambda: elementwise(python, *given)), Kind.TENSOR)
