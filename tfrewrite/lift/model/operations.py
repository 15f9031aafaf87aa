"""Python's operations on any value. Each splits a `Choice`, and hands the work to the class of the value's kind."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.lift.arrays.masked import Data, asarray, is_constant, static_shape, unmasked
from tfrewrite.lift.model.array import Array, Kind, attached, boolean, data_of, detached, integer, is_numeric, unwrapped
from tfrewrite.lift.model.branching import for_each_choice, raise_where
from tfrewrite.lift.model.state import Args, Kwargs, Test, current, folded, negated, on_this_path
from tfrewrite.lift.model.value import Choice, Value, of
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


@for_each_choice
def attribute(owner: object, name: str, label: str = "") -> Any:
    return of(owner).attribute(name, label or name)


@for_each_choice
def set_attribute(owner: object, name: str, value: object, label: str = "") -> None:
    of(owner).set_attribute(name, value, label)


@for_each_choice
def call(function: object, /, *args: object, **kwargs: object) -> Any:
    for name, value in kwargs.items():
        if isinstance(value, Choice):
            return for_each_choice(lambda side, name=name: call(function, *args, **{**kwargs, name: side}))(value)
    current().step()
    return of(function).call(args, kwargs)


def call_method(owner: object, name: str, *args: object) -> Any:
    return call(attribute(owner, name), *args)


@for_each_choice
def get_item(container: object, key: object) -> Any:
    return of(container).get_item(key)


@for_each_choice
def set_item(container: object, key: object, value: object) -> None:
    of(container).set_item(key, value)


@for_each_choice
def contains(container: object, item: object) -> Any:
    return of(container).contains(item)


def truth(value: object) -> Test:
    return on_this_path(folded(unwrapped(_truth(value))))


@for_each_choice
def _truth(value: object) -> Any:
    return id(value) in current().iterators or boolean(of(value).truth())


@for_each_choice
def binary(left: object, right: object, *, name: str) -> Any:
    for side in sorted((of(left), of(right)), key=lambda side: -side.precedence):
        if (result := side.operate(name, left, right)) is not NotImplemented:
            return result
    return current().compute(name, left, right)


@for_each_choice
def unary(value: object, *, name: str) -> Any:
    if name == "Not":
        return boolean(negated(truth(value)))
    result = of(value).operate_alone(name)
    return current().compute(name, value) if result is NotImplemented else result


@for_each_choice
def compare(left: object, right: object, *, name: str) -> Any:
    if name in ("Eq", "NotEq") and (left is None or right is None):
        return (left is right) == (name == "Eq")
    return binary(left, right, name=name)


@for_each_choice
def in_place(left: object, right: object, *, name: str) -> Any:
    result = of(left).operate_in_place(name, right)
    return binary(left, right, name=name) if result is NotImplemented else result


def length(value: object) -> Any:
    return integer(of(value).length())


def entries_of(value: object) -> Sequence[Any]:
    return of(value).entries()


@for_each_choice
def unpacked(value: object, count: int | None = None) -> tuple[Any, ...]:
    """The items one by one. `count` is how many the code expects."""
    items = of(value).items()
    if items.count is not None:
        count = items.count
    elif count is None:
        raise Decline(f"it needs the items of a {describe(value)} one by one, and their number is not known")
    else:
        raise_where(tf.not_equal(items.length, count), ValueError(f"there are not {count} values to unpack"))
    return tuple(items.at(i) for i in range(count))


def describe(value: object) -> str:
    return of(value).description


def is_key(value: object) -> bool:
    return of(value).is_key


def are_constant(*values: object) -> bool:
    return all(of(value).is_constant() for value in values)


def to_python(value: object, array: Callable[[Array], Any] = lambda array: np.array(array.read())) -> Any:
    """The real Python object. `array` converts each array; by default, a constant to a NumPy array of its own."""
    return of(value).to_python(array)


def to_tensorflow(array: Array) -> Any:
    """An argument for TensorFlow, which gives Python's numbers and NumPy's constants the dtype that it needs."""
    if is_constant(array.read()):
        return np.array(array.read())
    data = unmasked(attached(array), "it hands TensorFlow")
    narrow = {tf.float64: tf.float32, tf.int64: tf.int32}
    return asarray(data, narrow.get(data.dtype)) if array.kind == Kind.PYTHON else data


def wrap(data: Data, kind: Kind = Kind.NUMPY) -> Any:
    """The value that holds this data. Python's kind of array is a list."""
    if is_constant(data) and not data.ndim and (kind != Kind.TENSOR or isinstance(data, np.generic)):
        return data.item() if kind == Kind.PYTHON else np.asarray(data)[()]
    return call(list, Array(asarray(data), kind)) if kind == Kind.PYTHON and static_shape(data) else Array(data, kind)


def contents(value: object) -> Data:
    """What NumPy makes of a value that it stores in an array, or indexes one with."""
    value = value if is_numeric(value) else call(np.asarray, value)
    return data_of(value) if is_constant(data_of(value)) else detached(value)


def index_key(key: object) -> tuple[Any, ...]:
    """The key for `arrays.indexing`."""
    return tuple(of(part).as_index() for part in (key if isinstance(key, tuple) else (key,)))


def require_signature(function: Callable[..., Any], name: str, args: Args, kwargs: Kwargs) -> None:
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except ValueError:  # It has no signature to read.
        pass
    except TypeError as error:
        raise Decline(f"{name} doesn't implement these arguments ({error})") from None


class Function(Value):
    """A function that exists only while translating."""

    description = "function"

    def to_python(self, array: Callable[[Any], Any]) -> Any:
        return functools.partial(current().call_back, self)


@dataclass(frozen=True, eq=False)
class Native(Function):
    """A function of the translator's own, which takes and returns values."""

    function: Callable[..., Any]
    name: str = "function"
    #: Whether it only hands its arguments to a function of the user's.
    passes_on: bool = False

    @classmethod
    def partial(cls, function: object, /, *first: object, **given: object) -> Native:
        bound = lambda *args, **kwargs: call(function, *first, *args, **{**given, **kwargs})
        return cls(bound, passes_on=not of(function).is_library_call())

    def call(self, args: Args, kwargs: Kwargs) -> Any:
        require_signature(self.function, f"the translation of {self.name}", args, kwargs)
        return self.function(*args, **kwargs)

    def is_library_call(self) -> bool:
        return not self.passes_on
