"""What can be done to a value, and the dispatcher that finds the class which does it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

import numpy as np
import tensorflow as tf

from tfrewrite.lift.arrays.masked import Data, Size
from tfrewrite.lift.model.state import Args, Cell, Kwargs, Test, current, on_this_path, throw
from tfrewrite.report.errors import Decline

T = TypeVar("T")
NUMBERS = (bool, int, float, complex, np.number, np.bool_)
PLAIN = (*NUMBERS, str, bytes, type(None), type(...), range, np.dtype, type, tf.DType)
#: What a variable holds before it is assigned.
UNBOUND = object()
_MAX_SPELLED_OUT = 256


class Value:
    """The behaviour of one kind of value. The defaults are those of an object that supports nothing.

    No argument is a `Choice`: the functions of `operations` split those, and then call these methods.
    """

    #: Of two operands, the one with the higher precedence is asked first.
    precedence = 0

    @property
    def is_key(self) -> bool:
        """Whether it is an immutable Python value, which can be a dict's key."""
        return False

    @property
    def raw(self) -> Any:
        """What a variable holds."""
        return self

    @property
    def python_type(self) -> type:
        return type(self.raw)

    @property
    def description(self) -> str:
        return self.python_type.__name__

    def attribute(self, name: str, label: str) -> Any:
        """`label` is how the user's code spells it."""
        throw(AttributeError(f"a {self.description} has no attribute {name!r}"))

    def set_attribute(self, name: str, value: object, label: str) -> None:
        raise Decline(f"it changes `{label}`, which is Python state that outlives the call")

    def call(self, args: Args, kwargs: Kwargs) -> Any:
        throw(TypeError(f"a {self.description} can't be called"))

    def is_library_call(self) -> bool:
        return False

    def get_item(self, key: Any) -> Any:
        throw(TypeError(f"a {self.description} can't be indexed"))

    def set_item(self, key: Any, value: Any) -> None:
        throw(TypeError("this object does not support item assignment"))

    def overwrite(self, value: Any) -> None:
        """`self[:] = value`, for a value of the same shape."""
        self.set_item(slice(None), value)

    def truth(self) -> Test:
        return True

    def to_number(self, kind: type) -> Any:
        """`int(value)` or `float(value)`."""
        throw(TypeError(f"{kind.__name__}() needs a number"))

    def items(self) -> Items:
        if hasattr(self.python_type, "__iter__") or hasattr(self.python_type, "__getitem__"):
            self.refuse_loop()
        throw(TypeError(f"a {self.description} can't be looped over"))

    def refuse_loop(self) -> NoReturn:
        raise Decline(f"a loop over a {self.description} can't be translated")

    def length(self) -> Size:
        return self.items().length

    def entries(self) -> Sequence[Any]:
        """The entries of `list(value)`."""
        items = self.items()
        if items.count is not None and items.count <= _MAX_SPELLED_OUT:
            return [items.at(i) for i in range(items.count)]
        return current().mapped(lambda item: item, items).get()

    def contains(self, item: Any) -> Any:
        return current().mapped(lambda each: each, self.items()).contains(item)

    def operate(self, name: str, left: Any, right: Any) -> Any:
        """A binary operator, of whose operands it is one. `name` is that of the syntax tree's node."""
        return NotImplemented

    def operate_alone(self, name: str) -> Any:
        return NotImplemented

    def operate_in_place(self, name: str, other: Any) -> Any:
        return NotImplemented

    def enter(self, stack: Any) -> Any:
        """Starts a `with` block, which the `ExitStack` ends."""
        raise Decline("this context manager can't be translated")

    def is_like(self, other: Any) -> bool:
        """Whether one value, without a `Choice` at its top, can stand for both."""
        return self.raw is other

    def merged(self, test: tf.Tensor, other: Any) -> Any:
        """The value that is this one where the test is true, and the other elsewhere."""
        return self.raw if self.is_like(other) else NotImplemented

    def copied(self, part: Callable[[Any], Any]) -> Any:
        """`copy.copy`, with `part` applied to what it holds."""
        return self.raw

    def is_constant(self) -> bool:
        """Whether all that it holds is known while translating."""
        return self.is_key

    def folded(self) -> Any:
        """A Python value, if it is a whole number or a bool that turns out to be known while translating."""
        return self.raw

    def as_index(self) -> Any:
        """As part of a key for `arrays.indexing`."""
        return self.folded()

    def as_data(self, dtype: tf.DType | None = None) -> Data:
        """As a tensor's contents. None if it is not an array, a number, a string or a sequence of those."""
        return None

    def to_python(self, array: Callable[[Any], Any]) -> Any:
        """The real Python object. `array` converts each array in it."""
        return self.raw


class Adapter(Value):
    """The behaviour of a value that variables hold unwrapped, such as one of Python's own."""

    def __init__(self, value: Any) -> None:
        self.value = value

    @property
    def raw(self) -> Any:
        return self.value

    def call(self, args: Args, kwargs: Kwargs) -> Any:
        return current().call_function(self.value, args, kwargs) if callable(self.value) else super().call(args, kwargs)

    def is_library_call(self) -> bool:
        return callable(self.value) and current().is_library_call(self.value)


@functools.singledispatch
def of(value: Any) -> Value:
    """The behaviour of any value: a `Value` itself, or the `Adapter` that `handles` its type."""
    return value


of.register(Value, lambda value: value)


def handles(*types: type, dispatcher: Any = of) -> Callable[[T], T]:
    def register(handler: T) -> T:
        for kind in types:
            dispatcher.register(kind, handler)
        return handler

    return register


@dataclass(frozen=True, eq=False)
class Items:
    """What a loop runs over."""

    length: Size
    at: Callable[[Size], Any]
    #: Whether `at` accepts a tensor.
    indexable: bool = True
    #: The lists that the items come from, which a loop's body may change.
    lists: tuple[Any, ...] = ()

    @property
    def count(self) -> int | None:
        """The length, if it is known while translating."""
        return self.length if isinstance(self.length, int) else None


@dataclass(frozen=True, eq=False)
class Choice(Value):
    """One of two values that no one tensor can stand for. What uses it is translated once for each."""

    test: tf.Tensor
    yes: Any
    no: Any
    description = "value whose shape or type depends on the data"

    def items(self) -> Items:
        self.refuse_loop()

    def merged(self, test: tf.Tensor, other: Any) -> Any:
        if isinstance(other, Choice):
            return select(test & self.test, self.yes, select(test, self.no, other))
        return self.or_else(tf.logical_not(test), other)

    def or_else(self, test: tf.Tensor, other: object) -> Choice:
        """`other` where the test is true. One alternative is kept for each kind, or branches would double them."""
        if of(other).is_like(self.yes):
            return Choice(test | self.test, select(test, other, self.yes), self.no)
        if of(other).is_like(self.no):
            return Choice(~test & self.test, self.yes, select(test, other, self.no))
        return Choice(test, other, self)

    def to_python(self, array: Callable[[Any], Any]) -> Any:
        if narrowed(self) is self:
            raise Decline("the shape or type of a value inside its arguments depends on the data")
        return of(narrowed(self)).to_python(array)


@dataclass(frozen=True, eq=False)
class Lost(Value):
    """What a variable holds after a graph loop that could not carry it."""

    reason: str

    def merged(self, test: tf.Tensor, other: Any) -> Lost:
        return self


class Variable(Cell):
    def __init__(self, name: str, initial: object = UNBOUND) -> None:
        super().__init__(initial)
        self.name = name
        #: For a name that some path may read before it has a value: whether it has one.
        self.bound: Variable | None = None

    def merged_contents(self, test: tf.Tensor, yes: object, no: object) -> Any:
        return select(test, yes, no)


def select(test: tf.Tensor, yes: object, no: object) -> Any:
    """The value that is `yes` where the test is true, and `no` elsewhere."""
    if yes is UNBOUND or isinstance(no, Lost):
        return no
    if no is UNBOUND or yes is no:
        return yes
    if (both := of(yes).merged(test, no)) is not NotImplemented:
        return both
    return no.or_else(test, yes) if isinstance(no, Choice) else Choice(test, yes, no)


def narrowed(value: object) -> Any:
    """The side of a `Choice` that this path has decided on, if it has."""
    while isinstance(value, Choice) and (side := on_this_path(value.test)) is not value.test:
        value = value.yes if side else value.no
    return value


def rebuilt(model: Any, items: Iterable[object]) -> tuple[Any, ...]:
    """A named tuple of the model's class, or a plain tuple."""
    return type(model)._make(items) if hasattr(model, "_make") else tuple(items)
