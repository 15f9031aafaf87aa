"""How a value travels through a graph loop: which tensors stand for it, from one pass to the next."""

from __future__ import annotations

import abc
import dataclasses
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tfrewrite.lift.arrays.masked import Data, Masked, Padded, asarray, dims, is_constant, rows_and_mask, static_shape
from tfrewrite.lift.model.array import Kind, common_dtype, data_of, is_numeric, kind_of
from tfrewrite.lift.model.operations import describe, is_key, wrap
from tfrewrite.lift.model.value import UNBOUND, Choice, Lost, of, rebuilt
from tfrewrite.lift.values.lists import List
from tfrewrite.lift.values.sets import Set
from tfrewrite.report.errors import Decline

Tensors = Iterator[tf.Tensor]
#: Gives the value after one pass outside the loop, for the open sizes of what has no value before the first.
Example = Callable[[], Any] | None


class Form(abc.ABC):
    #: Of two forms that differ, the one with the higher precedence finds the form for both.
    precedence = 0
    #: Why the loop can't carry the value, if it can't.
    why_lost = property(lambda self: "")

    @abc.abstractmethod
    def specs(self) -> list[tf.TensorShape]: ...

    @abc.abstractmethod
    def unpacked(self, tensors: Tensors) -> Any: ...

    @abc.abstractmethod
    def _tensors(self, value: Any, old: list[tf.Tensor] | None, example: Example) -> list[tf.Tensor]: ...

    @abc.abstractmethod
    def joined(self, before: Any, after: Any) -> Form:
        """It is one of the two."""

    def required(self) -> Form:
        """The form where the value is not None."""
        return self

    def or_none(self) -> Form:
        return Optional(self)

    def packed(self, value: object, before: Tensors | None, example: Example = None) -> list[tf.Tensor]:
        """The tensors for a value. `before` gives those before this pass, unless it is the first."""
        old = [next(before) for _ in self.specs()] if before else None
        return self._either(value, old, example)

    def _either(self, value: object, old: list[tf.Tensor] | None, example: Example) -> list[tf.Tensor]:
        if isinstance(value, Choice):
            sides = (self._either(side, old, example) for side in (value.yes, value.no))
            return [tf.where(value.test, a, b) for a, b in zip(*sides)]
        return old if value is UNBOUND and old else self._tensors(value, old, example)


@dataclass(frozen=True, eq=False)
class Fixed(Form):
    """A value that the loop leaves as it is."""

    value: Any
    precedence = 3

    def __eq__(self, other: Any) -> bool:
        if type(other) is not type(self):
            return False
        return self.value is other.value or (is_key(self.value) and of(self.value).is_like(other.value))

    def specs(self) -> list[tf.TensorShape]:
        return []

    def unpacked(self, tensors: Tensors) -> Any:
        return self.value

    def _tensors(self, value: object, old: list[tf.Tensor] | None, example: Example) -> list[tf.Tensor]:
        return []

    def joined(self, before: Form, after: Form) -> Form:
        new = after.value if isinstance(after, Fixed) else self.value
        return dropped(f"it becomes a new {describe(new)} in each pass")


class Dropped(Fixed):
    """What the loop can't carry. Its value is `Lost`."""

    precedence = 5
    why_lost = property(lambda self: self.value.reason)

    def joined(self, before: Form, after: Form) -> Form:
        return self

    def or_none(self) -> Form:
        return self


@dataclass(frozen=True)
class Optional(Form):
    """None, or a value of this form."""

    form: Form
    precedence = 4

    def specs(self) -> list[tf.TensorShape]:
        return [tf.TensorShape([]), *self.form.specs()]

    def unpacked(self, tensors: Tensors) -> Any:
        return Choice(next(tensors), self.form.unpacked(tensors), None)

    def _tensors(self, value: object, old: list[tf.Tensor] | None, example: Example) -> list[tf.Tensor]:
        present, value = _present(value)
        return [present, *self.form._either(value, old and old[1:], example and (lambda: _present(example())[1]))]

    _either = _tensors

    def joined(self, before: Form, after: Form) -> Form:
        return joined(before.required(), after.required()).or_none()

    def required(self) -> Form:
        return self.form


class _AlwaysNone(Fixed):
    precedence = Optional.precedence

    def joined(self, before: Form, after: Form) -> Form:
        return joined(before.required(), after.required()).or_none()

    def required(self) -> Form:
        return Fixed(UNBOUND)


@dataclass(frozen=True)
class Parts(Form):
    """A tuple, which may be a named one."""

    parts: tuple[Form, ...]
    precedence = 2

    def specs(self) -> list[tf.TensorShape]:
        return [spec for part in self.parts for spec in part.specs()]

    def unpacked(self, tensors: Tensors) -> Any:
        return rebuilt(self.parts, [part.unpacked(tensors) for part in self.parts])

    def _tensors(self, value: Any, old: list[tf.Tensor] | None, example: Example) -> list[tf.Tensor]:
        values, before = [UNBOUND] * len(self.parts) if value is UNBOUND else value, iter(old) if old else None
        examples = [example and functools.partial(lambda i: example()[i], i) for i in range(len(self.parts))]
        return [x for part, item, own in zip(self.parts, values, examples) for x in part.packed(item, before, own)]

    def joined(self, before: Any, after: Any) -> Form:
        if type(before) is not type(after) or len(before.parts) != len(after.parts):
            return dropped("it becomes a new tuple in each pass")
        parts = list(map(joined, before.parts, after.parts))
        return next((part for part in parts if part.why_lost), Parts(rebuilt(after.parts, parts)))


@dataclass(frozen=True)
class Slot(Form):
    """An array, or a list that is held as one."""

    dtype: tf.DType
    shape: Any
    kind: Kind
    masked: bool = False
    #: For a `Padded` array, the axes that are cut.
    cut: tuple[int, ...] = ()
    precedence = 1

    @classmethod
    def of(cls, value: object) -> Slot:
        data = of(value).as_data() if not is_numeric(value) else data_of(value)
        data = asarray(data) if is_constant(data) else data
        cut = tuple(axis for axis, size in enumerate(getattr(data, "sizes", ())) if size is not None)
        return cls(data.dtype, static_shape(data), kind_of(value), rows_and_mask(data)[1] is not None, cut)

    def slot(self) -> Slot:
        return self

    def specs(self) -> list[tf.TensorShape]:
        masks = [tf.TensorShape(self.shape[:1])] if self.masked else []
        return [tf.TensorShape(self.shape), *(tf.TensorShape([]) for _ in self.cut), *masks]

    def unpacked(self, tensors: Tensors) -> Any:
        values, sizes = next(tensors), {axis: next(tensors) for axis in self.cut}
        if self.cut:
            return wrap(Padded(values, tuple(map(sizes.get, range(len(self.shape))))), self.kind)
        return wrap(Masked(values, next(tensors)) if self.masked else values, self.kind)

    def _tensors(self, value: object, old: list[tf.Tensor] | None, example: Any) -> list[tf.Tensor]:
        data = tf.zeros([], self.dtype) if value is UNBOUND else _data(value, self.dtype)
        if static_shape(data) == () and self.shape != ():
            known = self.shape is not None and None not in self.shape
            model = old[0] if old else None if known else _data(example(), self.dtype)
            data = tf.fill(self.shape if known else tf.shape(getattr(model, "values", model)), data)
        if self.cut:
            array = Padded.of(data)
            return [array.values, *(tf.convert_to_tensor(array.shape[axis]) for axis in self.cut)]
        if not self.masked:
            return [data]
        data = Masked.prefix(data, dims(data)[0]) if tf.is_tensor(data) else data
        length = dims(old[0])[0] if old else self.shape[0]
        if length is not None and (tf.is_tensor(length) or data.values.shape[0] != length):
            if data.values.shape[0] == 0:
                return [tf.zeros([length, *dims(data.values)[1:]], data.dtype), tf.zeros([length], tf.bool)]
            data = data.compacted(length)
        return [data.values, data.mask]

    def joined(self, before: Any, after: Any) -> Form:
        before, after = before.slot(), after.slot()
        dtype = common_dtype([(slot.dtype, slot.kind) for slot in (before, after)])
        masked, cut = before.masked or after.masked, {*before.cut, *after.cut}
        cut |= {0} if cut and masked else set()
        slot = Slot(dtype, before.shape, max(before.kind, after.kind), masked and not cut, tuple(sorted(cut)))
        old, new = before.shape, after.shape
        if old == new:
            return slot
        if () in (old, new) and (before if old == () else after).kind == Kind.PYTHON:
            return dataclasses.replace(slot, shape=new if old == () else old)  # As in `total = 0`, then `total += row`.
        if old is not None and new is not None and len(old) == len(new):
            if tf.TensorShape(old).is_compatible_with(new):
                return dataclasses.replace(slot, shape=tuple(a if a == b else None for a, b in zip(old, new)))
            if not cut and old[1:] == new[1:] and (new[0] or 0) < (old[0] or 0):
                return dataclasses.replace(slot, masked=True)
        return dropped(
            f"its shape changes from {old} to {new}; collect the parts in a list, and join them after the loop"
        )


def dropped(reason: str) -> Dropped:
    return Dropped(Lost(reason))


def joined(before: Form, after: Form) -> Form:
    """A form for the values both before and after a pass."""
    if before == after or after == Fixed(UNBOUND):
        return before
    if before == Fixed(UNBOUND):
        return after
    return max(before, after, key=lambda form: form.precedence).joined(before, after)


@functools.singledispatch
def form_of(value: object) -> Form:
    return Fixed(value)


form_of.register(type(None), _AlwaysNone)
form_of.register(Lost, Dropped)
form_of.register(tuple, lambda value: Parts(rebuilt(value, map(form_of, value))))
form_of.register(Choice, lambda value: joined(form_of(value.yes), form_of(value.no)))
form_of.register(Set, Fixed)


@form_of.register(List)
def _of_list(value: List) -> Form:
    try:
        return Slot.of(value) if value.get() else Fixed(value)
    except Decline:
        return Fixed(value)


def _data(value: object, dtype: tf.DType) -> Data:
    if (data := of(value).as_data(dtype) if not is_numeric(value) else asarray(data_of(value), dtype)) is None:
        raise Decline(f"a graph loop can't carry a {describe(value)} in the place of an array")
    return data


def _present(value: object) -> tuple[tf.Tensor, Any]:
    if isinstance(value, Choice) and (value.yes is None or value.no is None):
        return (value.test, value.yes) if value.no is None else (~value.test, value.no)
    return tf.constant(value is not None), UNBOUND if value is None else value
