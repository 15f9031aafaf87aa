"""What translations take and return. An object that one returns stands in for the library's own."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.lift import hosting
from tfrewrite.lift.arrays.masked import Data, Masked, Padded, aligned, static_shape, unmasked
from tfrewrite.lift.context import dynamic_shapes
from tfrewrite.lift.model.array import Array, Kind, detached
from tfrewrite.lift.model.branching import build_ops
from tfrewrite.lift.model.operations import (
    OPERATORS,
    attribute,
    call,
    call_method,
    get_item,
    require_signature,
    to_python,
    truth,
    wrap,
)
from tfrewrite.lift.model.state import Args, Kwargs, Test
from tfrewrite.lift.model.value import PLAIN, Items, Value, handles, of, rebuilt
from tfrewrite.lift.values.dicts import Dict
from tfrewrite.lift.values.lists import List
from tfrewrite.lift.values.sequences import Shape
from tfrewrite.report.errors import Decline


class HasSpecialMethods(Value):
    """An object whose class says what Python's operations mean for it."""

    def defines(self, method: str) -> bool:
        return getattr(self.python_type, method, None) not in (None, getattr(object, method, None))

    def get_item(self, key: object) -> Any:
        return call_method(self.raw, "__getitem__", key)

    def set_item(self, key: object, value: object) -> None:
        raise Decline("it changes Python state that outlives the call")

    def truth(self) -> Test:
        method = next(filter(self.defines, ("__bool__", "__len__")), None)
        return method is None or truth(call_method(self.raw, method))

    def to_number(self, kind: type) -> Any:
        return call_method(self.raw, f"__{kind.__name__}__")

    def length(self) -> Any:
        return call_method(self.raw, "__len__") if self.defines("__len__") else super().length()

    def contains(self, item: object) -> Any:
        if self.defines("__contains__"):
            return call(bool, call_method(self.raw, "__contains__", item))
        return super().contains(item)


class HasOperators(HasSpecialMethods):
    precedence = 5

    def operate(self, name: str, left: Any, right: Any) -> Any:
        method, other = (f"__{OPERATORS[name][0]}__", right) if self is left else (f"__r{OPERATORS[name][0]}__", left)
        return call_method(self, method, other) if self.defines(method) else NotImplemented


@dataclass(frozen=True, eq=False)
class StandIn(HasOperators):
    """An object that a translation returned. The docstring of `tfrewrite.extend.arrays` says what it may define."""

    value: Any

    @property
    def python_type(self) -> type:
        return type(self.value)

    def as_array(self) -> Any:
        """The array that serves for all that it lacks. None if it has none."""
        return StandIn(self.value.as_array).call((), {}) if hasattr(self.value, "as_array") else None

    def attribute(self, name: str, label: str) -> Any:
        if hasattr(type(self.value), name) or hasattr(self.value, name):
            return returned(getattr(self.value, name))
        if (array := self.as_array()) is None:
            raise Decline(f"`.{name}` of this object has no translation")
        return attribute(array, name)

    def call(self, args: Args, kwargs: Kwargs) -> Any:
        return returned(run_translation(self.value, getattr(self.value, "__qualname__", "it"), args, kwargs))

    def get_item(self, key: object) -> Any:
        try:
            return super().get_item(key)
        except Decline:
            if (array := self.as_array()) is None:
                raise
            return get_item(array, key)

    def items(self) -> Items:
        array = call_method(self, "readlines") if hasattr(self.value, "readlines") else self.as_array()
        return self.refuse_loop() if array is None else of(array).items()

    def enter(self, stack: object) -> Any:
        return call_method(self, "__enter__")

    def merged(self, test: tf.Tensor, other: Any) -> Any:
        alike = isinstance(other, StandIn) and self.python_type is other.python_type and hasattr(self.value, "selected")
        both = self.value.selected(test, other.value) if alike else None
        return NotImplemented if both is None else StandIn(both)

    def to_python(self, array: Callable[[Array], Any]) -> Any:
        return self.value


def run_translation(
    function: Callable[..., Any], name: str, args: Args, kwargs: Kwargs, first: Args = (), takes: type | None = None
) -> Any:
    """Calls TensorFlow code with values, after the objects in `first`. It `takes` this class of `Bounded` arrays."""

    def argument(array: Array) -> Any:
        if array.kind == Kind.PYTHON and (known := of(array).folded()) is not array:
            return known
        data = detached(array)
        return data if takes and isinstance(data, takes) else unmasked(data, "it can't take")

    given = [to_python(value, argument) for value in (*args, *kwargs.values())]
    given = aligned(given) if takes is Masked else given
    positional, keywords = [*first, *given[: len(args)]], dict(zip(kwargs, given[len(args) :]))
    require_signature(function, name, positional, keywords)
    with hosting.translating():
        return build_ops(lambda: function(*positional, **keywords))


@functools.singledispatch
def from_python(thing: object, leaf: Callable[[Any], Any]) -> Any:
    """The value for Python's containers, with `leaf` applied to all else in them."""
    return leaf(thing)


from_python.register(tuple, lambda thing, leaf: rebuilt(thing, (from_python(item, leaf) for item in thing)))
from_python.register(list, lambda thing, leaf: List([from_python(item, leaf) for item in thing]))
from_python.register(dict, lambda thing, leaf: Dict({key: from_python(item, leaf) for key, item in thing.items()}))


def returned(result: object, kind: Kind = Kind.NUMPY) -> Any:
    """The value for what a translation, TensorFlow or a pure function has returned. `kind` is that of its numbers."""
    return from_python(result, lambda leaf: _returned(leaf, kind))


@functools.singledispatch
def _returned(result: object, kind: Kind) -> Any:
    return StandIn(result)


@handles(tf.Tensor, np.ndarray, Masked, dispatcher=_returned)
def _returned_array(data: Data, kind: Kind) -> Any:
    return wrap(data, kind if static_shape(data) == () else max(kind, Kind.NUMPY))


_returned.register(Padded, lambda data, kind: _returned_array(data.trimmed() if dynamic_shapes() else data, kind))
_returned.register(tf.TensorShape, lambda shape, kind: Shape(shape.as_list()))
handles(*PLAIN, slice, np.finfo, np.iinfo, dispatcher=_returned)(lambda result, kind: result)
