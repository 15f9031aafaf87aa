"""For the code that turns a Sequence into a callback: functions whose translation is not their own source."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable, Iterable, Mapping
from types import FunctionType
from typing import Any, TypeVar

from tfrewrite.lift.model.operations import Native, call, is_key
from tfrewrite.lift.model.value import of
from tfrewrite.lift.values.objects import OutsideObject
from tfrewrite.lift.values.stand_ins import HasSpecialMethods
from tfrewrite.report.errors import Decline

F = TypeVar("F", bound=Callable[..., Any])
_FORM = "tfrewrite_form"


def translated_as(form: Callable[..., Any] | Native) -> Callable[[F], F]:
    """The translator takes `form` in the function's place. The checks still run the function itself."""

    def mark(function: F) -> F:
        setattr(function, _FORM, form)
        return function

    return mark


def form_of(function: object) -> Any:
    return getattr(function, "__dict__", {}).get(_FORM)


class Overlay(OutsideObject):
    """An object from outside, with other values for some of its attributes."""

    raw = property(lambda self: self)
    python_type = property(lambda self: type(self.value))
    get_item, length = HasSpecialMethods.get_item, HasSpecialMethods.length

    def __init__(self, value: object, replaced: Mapping[str, Any]) -> None:
        super().__init__(value)
        self._replaced = _with_inner(value, replaced, Overlay)

    def read_own(self, name: str, label: str) -> Any:
        return self._replaced[name] if name in self._replaced else super().read_own(name, label)

    def inherited(self, found: Any, name: str, label: str) -> Any:
        return Native.partial(found, self) if isinstance(found, FunctionType) else super().inherited(found, name, label)

    def own_attributes(self) -> Mapping[str, Any]:
        return {**super().own_attributes(), **self._replaced}


@translated_as(Native(lambda thing, attributes: Overlay(thing, attributes.get())))
def with_attributes(thing: Any, attributes: dict[str, Any]) -> Any:
    """A name with dots is that of an inner object's attribute."""
    twin = copy.copy(thing)
    vars(twin).update(_with_inner(thing, attributes, with_attributes))
    return twin


def _with_inner(thing: Any, attributes: Mapping[str, Any], replace: Callable[[Any, Any], Any]) -> dict[str, Any]:
    inner: dict[str, dict[str, Any]] = {}
    for name in filter(lambda name: "." in name, attributes):
        owner, _, rest = name.partition(".")
        inner.setdefault(owner, {})[rest] = attributes[name]
    own = {name: value for name, value in attributes.items() if "." not in name}
    return {**own, **{owner: replace(vars(thing)[owner], its) for owner, its in inner.items()}}


def _nth(iterable: object, position: object) -> Any:
    items = of(iterable).items()
    position = of(position).folded()
    return items.at(position if is_key(position) else call(int, position).read())


@translated_as(Native(_nth))
def nth(iterable: Iterable[Any], position: int) -> Any:
    return next(itertools.islice(iterable, position, None))


def _count(iterable: object) -> int:
    if (count := of(iterable).items().count) is None:
        raise Decline("the length of its loop is not known before it runs")
    return count


@translated_as(Native(_count))
def count_of(iterable: Iterable[Any]) -> int:
    return sum(1 for _ in iterable)
