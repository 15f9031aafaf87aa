"""Python's operators: by NumPy's rules for arrays, TensorFlow's for tensors, and Python's for its own numbers."""

from __future__ import annotations

import operator
import pathlib
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.lift.arrays import float_errors
from tfrewrite.lift.arrays.masked import Masked, Padded, asarray, elementwise
from tfrewrite.lift.builtins import text
from tfrewrite.lift.interpreter import calls, lazy
from tfrewrite.lift.values import attributes, containers, mixed, numbers, tables
from tfrewrite.lift.values.branching import checked, fail, for_each_choice, natively, throw
from tfrewrite.lift.values.kinds import (
    PLAIN,
    Array,
    Dict,
    Instance,
    Items,
    Kind,
    List,
    NoAxes,
    Set,
    Shape,
    StandIn,
    Tuple,
    attached,
    data_of,
    describe,
    is_constant,
    is_numeric,
    kind_of,
    settled,
    static_shape,
    unmasked,
    wrap,
)
from tfrewrite.lift.values.state import known
from tfrewrite.report.errors import Decline

# By the name of the syntax tree's node: the name in `operator`, and NumPy's function.
OPERATORS = {
    "Add": ("add", np.add),
    "Sub": ("sub", np.subtract),
    "Mult": ("mul", np.multiply),
    "Div": ("truediv", np.divide),
    "FloorDiv": ("floordiv", np.floor_divide),
    "Mod": ("mod", np.remainder),
    "Pow": ("pow", np.power),
    "MatMult": ("matmul", np.matmul),
    "BitAnd": ("and", np.bitwise_and),
    "BitOr": ("or", np.bitwise_or),
    "BitXor": ("xor", np.bitwise_xor),
    "LShift": ("lshift", np.left_shift),
    "RShift": ("rshift", np.right_shift),
    "Eq": ("eq", np.equal),
    "NotEq": ("ne", np.not_equal),
    "Lt": ("lt", np.less),
    "LtE": ("le", np.less_equal),
    "Gt": ("gt", np.greater),
    "GtE": ("ge", np.greater_equal),
    "USub": ("neg", np.negative),
    "UAdd": ("pos", np.positive),
    "Invert": ("invert", np.invert),
}
_KEEPING_BOUNDS = ("Add", "Sub", "Mult", "FloorDiv", "Mod")
_SET_METHODS = {"BitAnd": "intersection", "BitOr": "union", "Sub": "difference", "BitXor": "symmetric_difference"}


def truth(value: Any) -> bool | tf.Tensor:
    value = _truth(value)
    if not isinstance(value, Array):
        return value
    test = value.read()
    static = tf.get_static_value(test)
    return bool(static) if static is not None else test if known(test) is None else known(test)


def boolean(test: bool | tf.Tensor) -> Any:
    return Array(test, Kind.PYTHON) if isinstance(test, tf.Tensor) else test


@for_each_choice
def binary(left: Any, right: Any, *, name: str) -> Any:
    method = OPERATORS[name][0]
    for own, other, dunder in ((left, right, f"__{method}__"), (right, left, f"__r{method}__")):
        kind = type(own.value) if isinstance(own, StandIn) else own.of if isinstance(own, Instance) else None
        if kind is not None and getattr(kind, dunder, None) not in (None, getattr(object, dunder, None)):
            return calls.call(attributes.get(own, dunder), other)
    if name == "NotEq" and any(isinstance(x, Instance) and _defines(x, "__eq__") for x in (left, right)):
        return unary(binary(left, right, name="Eq"), name="Not")
    if name in ("Eq", "NotEq") and any(isinstance(value, Dict | Set) for value in (left, right)):
        same = containers.same_members(left, right)
        return same if name == "Eq" else unary(same, name="Not")
    if name == "Div" and any(isinstance(value, pathlib.PurePath) for value in (left, right)):
        return calls.call(pathlib.Path, left, right)
    if name in ("BitAnd", "BitOr", "Add", "Sub") and all(getattr(x, "missing", None) == 0 for x in (left, right)):
        return tables.combined(left, right, name)
    if isinstance(left, Set) and name in _SET_METHODS:
        return calls.call(attributes.get(left, _SET_METHODS[name]), right)
    if isinstance(left, str) and name == "Mod":
        return text.interpolated(left, right)
    sequences = [value for value in (left, right) if isinstance(value, List | tuple)]
    if sequences and not any(kind_of(value) > Kind.PYTHON and static_shape(data_of(value)) for value in (left, right)):
        return _of_sequences(left, right, name)
    return _apply(name, left, right)


@for_each_choice
def unary(value: Any, *, name: str) -> Any:
    if name == "Not":
        test = truth(value)
        return boolean(tf.logical_not(test) if isinstance(test, tf.Tensor) else not test)
    return _apply(name, value)


@for_each_choice
def compare(left: Any, right: Any, *, name: str) -> Any:
    if name in ("Is", "IsNot"):
        same = _identical(left, right)
        return same if name == "Is" else unary(same, name="Not")
    if name in ("In", "NotIn"):
        found = containers.contains(right, left)
        return found if name == "In" else unary(found, name="Not")
    if name in ("Eq", "NotEq") and (left is None or right is None):
        return (left is right) == (name == "Eq")
    return binary(left, right, name=name)


@for_each_choice
def in_place(left: Any, right: Any, *, name: str) -> Any:
    if type(left) is List and name == "Add":
        left.extend(containers.entries(right))
        return left
    if isinstance(left, Instance) and _defines(left, method := f"__i{OPERATORS[name][0]}__"):
        return calls.call(attributes.get(left, method), right)
    result = binary(left, right, name=name)
    if isinstance(left, List) and not isinstance(left, Tuple):
        left.set(result.get())
        return left
    if isinstance(left, tables.Table):
        tables.overwrite(left, result)
        return left
    if not isinstance(left, Array) or left.kind != Kind.NUMPY or not (left.rank or isinstance(left, NoAxes)):
        return result
    result = result if isinstance(result, Array) else Array(data_of(result))
    if (
        not np.can_cast(result.dtype.as_numpy_dtype, left.dtype.as_numpy_dtype, "same_kind")
        and result.kind != Kind.TENSOR
    ):
        throw(TypeError(f"the {result.dtype.name} result can't be stored in an array of {left.dtype.name}"))
    calls.overwrite(left, result)
    return left


@for_each_choice
@mixed.for_each_side
def _identical(left: Any, right: Any) -> Any:
    for one, other in ((left, right), (right, left)):
        if isinstance(one, Array) and one is not other:
            if one.either is not None and isinstance(other, Array):
                return _identical(one.either, other)
            if one.dtype == tf.bool and one.rank == 0 and isinstance(other, bool | np.bool_ | Array):
                singletons = one.kind == kind_of(other) != Kind.TENSOR and mixed.type_of(other)[0] == tf.bool
                return singletons and calls.call(bool, binary(one, other, name="Eq"))
    return left is right


def _defines(value: Any, method: str) -> bool:
    kind = value.of if isinstance(value, Instance) else type(value.value if isinstance(value, StandIn) else value)
    return getattr(kind, method, None) not in (None, getattr(object, method, None))


@for_each_choice
def _truth(value: Any) -> Any:
    if lazy.is_iterator(value):
        return True
    if isinstance(value, List | Items | Dict):
        return _truth(containers.length(value))
    if isinstance(value, (*PLAIN, tuple)):
        return bool(value)
    if not isinstance(value, Array):
        method = next((name for name in ("__bool__", "__len__") if _defines(value, name)), None)
        return method is None or _truth(calls.call(attributes.get(value, method)))
    data = value.read()
    if is_constant(data):
        return natively(bool, data)
    ambiguous = ValueError("the truth value of an array of more or less than one element is ambiguous")
    if value.rank != 0:
        sizes = (static_shape(data) or ())[isinstance(data, Masked) :]
        fail(not isinstance(data, Padded) and any(size not in (1, None) for size in sizes), ambiguous)
        fail(truth(compare(attributes.size(value), 1, name="NotEq")), ambiguous)
        if value.dtype != tf.string:
            return calls.call(bool, calls.call(np.any, Array(data)))
        data = tf.reshape(data, [])
    return Array(data != "" if data.dtype == tf.string else asarray(data, tf.bool), Kind.PYTHON)


def _apply(name: str, *operands: Any) -> Any:
    operands = tuple(mixed.absorbed(operands))
    result = _apply_to_each(*operands, name=name)
    whole = lambda x: all(dtype in (tf.int32, tf.int64) for dtype, _ in mixed.sides_of(x))
    if isinstance(result, mixed.Mixed) and name in _KEEPING_BOUNDS and all(map(whole, (*operands, result))):
        # As an index or a size it is read as one tensor, whose bounds can be found only if it is computed as one.
        with float_errors.muted():
            wide = (Array(asarray(data_of(x), tf.int64)) if isinstance(x, Array) else x for x in operands)
            return mixed.Mixed(result.sides, data_of(calls.call(OPERATORS[name][1], *wide)))
    return result


@mixed.for_each_side
def _apply_to_each(*operands: Any, name: str) -> Any:
    method, function = OPERATORS[name]
    python = getattr(operator, f"__{method}__")
    if not any(isinstance(value, Array | StandIn | List | Items) for value in operands):
        if not all(isinstance(value, (*PLAIN, tuple)) for value in operands) and name not in ("Eq", "NotEq"):
            raise Decline(f"an operator on a {' and a '.join(map(describe, operands))} can't be translated")
        numbers_only = all(type(value) in (bool, int, float) for value in operands)
        if numbers_only and name in numbers.DIVISIONS and operands[1] == 0:
            # Most often this is the side of a `Mixed` number that a test before has ruled out.
            fail(True, ZeroDivisionError("division by zero"), rare=True)
            return python(operands[0], 1)
        return calls.lifted(float_errors.on_constants(python, *operands))
    if any(value is None for value in operands):
        throw(TypeError("an operand is None"))
    if all(is_numeric(value) and kind_of(value) == Kind.PYTHON and mixed.is_number(value) for value in operands):
        return numbers.apply(name, function, *operands)
    floats = any(mixed.type_of(value)[0].is_floating for value in operands if is_numeric(value))
    operands = tuple(map(numbers.inexact if floats else numbers.exact, operands))
    if any(kind_of(value) == Kind.TENSOR for value in operands):
        return _on_tensors(python, operands)
    result = calls.call(function, *operands)
    python_only = all(is_numeric(value) and kind_of(value) == Kind.PYTHON for value in operands)
    return wrap(data_of(result), Kind.PYTHON) if python_only else result


def _on_tensors(python: Any, operands: tuple[Any, ...]) -> Array:
    dtype = next(value.dtype for value in operands if kind_of(value) == Kind.TENSOR)

    def operand(value: Any) -> Any:
        if isinstance(value, PLAIN) and not isinstance(value, np.generic):
            return value
        data = attached(value if is_numeric(value) else calls.call(np.asarray, value))
        return data if kind_of(value) == Kind.TENSOR else asarray(data, dtype)

    given = list(map(operand, operands))
    if python is operator.matmul:
        given = [unmasked(value, "it multiplies") for value in given]
    return Array(checked(lambda: elementwise(python, *given)), Kind.TENSOR)


def _of_sequences(left: Any, right: Any, name: str) -> Any:
    both = isinstance(left, List | tuple) and isinstance(right, List | tuple)
    if name == "Add" and both:
        if isinstance(left, Shape) or isinstance(right, Shape):
            return Shape((*containers.unpacked(left), *containers.unpacked(right)))
        return left + right if isinstance(left, tuple) else type(left)((*left.get(), *containers.entries(right)))
    if name == "Mult" and not both:
        sequence, times = (left, settled(right)) if isinstance(left, List | tuple) else (right, settled(left))
        if isinstance(times, int):
            return sequence * times if isinstance(sequence, tuple) else List(sequence.get() * times)
        if len(items := containers.unpacked(sequence)) == 1 and is_numeric(items[0]):
            shape = (times, *containers.unpacked(calls.call(np.shape, items[0])))
            filled = calls.call(np.full, shape, items[0])
            return calls.call(attributes.get(filled, "tolist")) if len(shape) == 1 else calls.call(list, filled)
    if name in ("Eq", "NotEq"):
        kinds = {isinstance(value, tuple | Tuple) for value in (left, right) if not isinstance(value, Shape)}
        same = both and len(kinds) < 2 and _equal_sequences(left, right)
        return same if name == "Eq" else unary(same, name="Not")
    if both and all(isinstance(value, tuple) and containers.is_key(value) for value in (left, right)):
        return _apply(name, left, right)
    if not both and Kind.NUMPY in (kind_of(left), kind_of(right)):
        return _apply(name, left, right)
    raise Decline(f"this operator on a {describe(left)} and a {describe(right)} can't be translated")


def _equal_sequences(left: Any, right: Any) -> Any:
    if not all(isinstance(containers.length(value), int) for value in (left, right)):
        empty = [value for value in (left, right) if containers.length(value) == 0]
        other = right if empty and empty[0] is left else left
        return unary(other, name="Not") if empty else calls.call(np.array_equal, left, right)
    a, b = containers.unpacked(left), containers.unpacked(right)
    return len(a) == len(b) and calls.call(all, List(compare(x, y, name="Eq") for x, y in zip(a, b)))
