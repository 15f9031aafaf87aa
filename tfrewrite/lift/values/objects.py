"""Objects, classes and modules: those that the callback makes, and those that it finds outside."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import pathlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any

import tensorflow as tf

from tfrewrite.lift import effects
from tfrewrite.lift.model.array import integer
from tfrewrite.lift.model.branching import natively
from tfrewrite.lift.model.operations import (
    OPERATORS,
    Native,
    attribute,
    binary,
    call,
    call_method,
    describe,
    is_key,
    set_attribute,
    unary,
)
from tfrewrite.lift.model.state import Args, Kwargs, throw
from tfrewrite.lift.model.value import UNBOUND, Adapter, Items, Value, handles, of
from tfrewrite.lift.packages import is_installed
from tfrewrite.lift.python_state.guards import MISSING, Place
from tfrewrite.lift.values import outside
from tfrewrite.lift.values.constants import Constant
from tfrewrite.lift.values.dicts import Dict
from tfrewrite.lift.values.stand_ins import HasOperators, HasSpecialMethods
from tfrewrite.report.errors import Decline


class _Object(HasSpecialMethods):
    """Follows Python's own look-up of attributes, but translates the user's properties where Python would run them."""

    @property
    def instance(self) -> Any:
        """What a method gets as `self`."""
        return self.raw

    @property
    def classes(self) -> tuple[type, ...]:
        """Those in which attributes are looked for."""
        return self.python_type.__mro__

    def own_attributes(self) -> Mapping[str, Any]:
        return {}

    def read_own(self, name: str, label: str) -> Any:
        return self.own_attributes()[name]

    def attribute(self, name: str, label: str) -> Any:
        found = next((vars(base)[name] for base in self.classes if name in vars(base)), UNBOUND)
        if isinstance(found, property):
            if not effects.is_opaque(found.fget):
                return call(found.fget, self.instance)
        elif name in self.own_attributes():
            return self.read_own(name, label)
        if isinstance(found, functools.cached_property):
            return call(found.func, self.instance)
        if isinstance(found, staticmethod | classmethod) and not effects.is_opaque(found.__func__):
            kind = _class_of(self.instance)
            return found.__func__ if isinstance(found, staticmethod) else Native.partial(found.__func__, kind)
        return self.inherited(found, name, label)

    def inherited(self, found: Any, name: str, label: str) -> Any:
        """`found` is what its classes hold under the name."""
        if found is object.__init__:
            return Native(lambda: None)
        if found is UNBOUND or isinstance(found, MemberDescriptorType):
            throw(AttributeError(f"{describe(self.instance)} has no attribute {name!r}"))
        if isinstance(found, FunctionType):
            return Native.partial(found, self.instance)
        return outside.read(found, Place.attribute(next(b for b in self.classes if name in vars(b)), name, label))


@dataclass(frozen=True, eq=False)
class Instance(_Object, HasOperators):
    """An object of the user's class, made during the call."""

    kind: type
    attributes: Dict
    python_type = property(lambda self: self.kind)

    @classmethod
    def made(cls, kind: Any, args: Args, kwargs: Kwargs) -> Instance:
        if any(effects.is_opaque(base) and base.__name__ not in ("object", "ABC", "Generic") for base in kind.__mro__):
            raise Decline(effects.why_not(kind))
        instance = cls(kind, Dict({}))
        if dataclasses.is_dataclass(kind):
            bound = natively(inspect.signature(kind).bind, *args, **kwargs)  # type: ignore[arg-type]
            for field in dataclasses.fields(kind):
                make = field.default_factory
                default = outside.copied(field.default, field.name) if make is dataclasses.MISSING else call(make)
                set_attribute(instance, field.name, bound.arguments.get(field.name, default))
            if hasattr(kind, "__post_init__"):
                call(kind.__post_init__, instance)
        elif kind.__init__ is not object.__init__:
            call(kind.__init__, instance, *args, **kwargs)
        return instance

    def own_attributes(self) -> Mapping[str, Any]:
        return self.attributes.get()

    def inherited(self, found: Any, name: str, label: str) -> Any:
        if found is UNBOUND and self.defines("__getattr__"):
            return call_method(self, "__getattr__", name)
        return super().inherited(found, name, label)

    def items(self) -> Items:
        if self.defines("__iter__"):
            return of(call_method(self, "__iter__")).items()
        if not self.defines("item_in_loop"):  # Ours say so where a loop takes just the items below their length.
            return super().items()
        count = of(call_method(self, "__len__")).folded()
        at = lambda i: call_method(self, "item_in_loop", integer(i))
        return Items(count if is_key(count) else tf.cast(count.read(), tf.int32), at)

    def as_array(self) -> Any:
        return call_method(self, "__array__") if self.defines("__array__") else None

    def as_index(self) -> Any:
        return super().as_index() if (array := self.as_array()) is None else of(array).as_index()

    def as_data(self, dtype: tf.DType | None = None) -> Any:
        return None if (array := self.as_array()) is None else of(array).as_data(dtype)

    def to_python(self, array: Callable[[Any], Any]) -> Any:
        return self if (own := self.as_array()) is None else of(own).to_python(array)

    def set_attribute(self, name: str, value: object, label: str) -> None:
        self.attributes.set({**self.attributes.get(), name: value})

    def call(self, args: Args, kwargs: Kwargs) -> Any:
        return call(attribute(self, "__call__"), *args, **kwargs)

    def operate(self, name: str, left: Any, right: Any) -> Any:
        result = super().operate(name, left, right)
        if result is NotImplemented and name == "NotEq" and self.defines("__eq__"):
            return unary(binary(left, right, name="Eq"), name="Not")
        return result

    def operate_alone(self, name: str) -> Any:
        method = f"__{OPERATORS[name][0]}__"
        return call_method(self, method) if self.defines(method) else NotImplemented

    def operate_in_place(self, name: str, other: object) -> Any:
        method = f"__i{OPERATORS[name][0]}__"
        return call_method(self, method, other) if self.defines(method) else NotImplemented

    def copied(self, part: Callable[[Any], Any]) -> Instance:
        if any(hasattr(self.kind, name) for name in ("__copy__", "__deepcopy__", "__setstate__")):
            raise Decline("a class's own way to copy itself can't be translated")
        return Instance(self.kind, self.attributes.copied(part))


@dataclass(frozen=True)
class Super(_Object):
    """What `super()` gives."""

    after: type
    receiver: Any
    instance = property(lambda self: self.receiver)

    @property
    def classes(self) -> tuple[type, ...]:
        every = _class_of(self.receiver).__mro__
        return every[every.index(self.after) + 1 :]


@handles(object)
class OutsideObject(Adapter, _Object):
    """Any other Python object. It was there before the call, so what is read of it is guarded."""

    def own_attributes(self) -> Mapping[str, Any]:
        return getattr(self.value, "__dict__", {})

    def read_own(self, name: str, label: str) -> Any:
        return outside.read(self.own_attributes()[name], Place.attribute(self.value, name, label))

    def inherited(self, found: Any, name: str, label: str) -> Any:
        kind = self.classes[0]
        fallback = getattr(kind, "__getattr__", None)
        if found is UNBOUND and fallback is not None and not effects.is_opaque(fallback):
            return call(fallback, self.value, name)
        is_own = not effects.is_opaque(kind) or name in self.own_attributes()
        place = Place.attribute(self.value, name, label, is_own=is_own)
        if found is UNBOUND and place.read() is MISSING:
            outside.absent(place)
        return outside.read(natively(getattr, self.value, name), place)


@handles(type)
class ClassValue(OutsideObject):
    is_key = True
    classes = property(lambda self: self.value.__mro__)
    get_item, set_item, truth, items = Value.get_item, Value.set_item, Constant.truth, Value.refuse_loop
    length, contains = Value.length, Value.contains

    def own_attributes(self) -> Mapping[str, Any]:
        return {}

    def attribute(self, name: str, label: str) -> Any:
        return natively(getattr, self.value, name) if effects.is_opaque(self.value) else super().attribute(name, label)


@handles(ModuleType)
class ModuleValue(OutsideObject):
    def attribute(self, name: str, label: str) -> Any:
        found, own = natively(getattr, self.value, name), not is_installed(getattr(self.value, "__file__", None))
        if callable(found) and not own:
            return found
        return outside.read(found, Place.attribute(self.value, name, label, is_own=own))


@handles(BaseException)
class ExceptionValue(OutsideObject):
    def attribute(self, name: str, label: str) -> Any:
        if name != "__class__":
            raise Decline("an exception's message and attributes can't be used")
        return self.python_type


@handles(pathlib.PurePath)
class PathValue(OutsideObject):
    precedence = 4

    def operate(self, name: str, left: Any, right: Any) -> Any:
        return call(pathlib.Path, left, right) if name == "Div" else NotImplemented


def _class_of(value: object) -> type:
    return value if isinstance(value, type) else of(value).python_type
