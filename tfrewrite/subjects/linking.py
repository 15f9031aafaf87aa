"""Keeps the attributes of a copy and of its original the same, whichever of the two the user changes.

The original is never given a hook. The copy looks at the original whenever an attribute is read, and writes to both.
"""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable
from typing import Any

from tfrewrite import _tf
from tfrewrite.subjects.python_state import leaves

_LINK = "_tfrewrite_link"
_MISSING: Any = object()
# Whoever reads these is about to list the attributes without reading each.
_LISTINGS = ("__dict__", *_tf.CHECKPOINT_RECORDS)


@dataclasses.dataclass(frozen=True)
class Terms:
    """How one copy relates to its original."""

    #: The attributes that each of the two has for itself.
    own: frozenset[str]
    #: The lists in which a library records an object's layers and variables. They are only ever changed in place.
    inventories: frozenset[str] = frozenset()
    after_inventory_change: Callable[[Any], None] = lambda holder: None
    #: A value of the original's as the copy must hold it, and the reverse. Most values are held as they are.
    for_copy: Callable[[Any], Any] = lambda value: value
    for_original: Callable[[Any], Any] = lambda value: value


class Link:
    def __init__(self, copy: Any, original: Any, terms: Terms) -> None:
        self.original = original
        self._copy, self._terms = copy, terms
        self._ours, self._theirs = _attributes(copy), _attributes(original)
        self._earlier = link_of(original)
        #: The original's values when the two last agreed.
        self._seen = {name: value for name, value in self._theirs.items() if self.shares(name)}
        #: What those held then, where the copy has a container of its own.
        self._contents: dict[str, list[Any]] = {}
        #: Attributes that reach the original when one of the methods in `_used_through` is first looked up.
        self._held_back: list[str] = []
        self._used_through: tuple[str, ...] = ()
        for name in self._seen:
            self._agree(name)
        self._ours[_LINK] = self

    def __deepcopy__(self, memo: dict[int, Any]) -> None:
        return None

    def shares(self, name: str) -> bool:
        return name in self._terms.inventories or not (
            name in self._terms.own or name.startswith(("_self_", "_tfrewrite_"))
        )

    def hold_back(self, names: list[str], until: tuple[str, ...]) -> None:
        """For what the copy gained inside `fix`, which must not change the original."""
        self._held_back, self._used_through = names, until

    def before_read(self, name: str) -> None:
        if name in self._used_through:
            self._release()
        if name in _LISTINGS:
            for each in [*vars(self.original), *self._seen]:
                self._update(each)
        else:
            self._update(name)

    def after_write(self, name: str) -> None:
        if self.shares(name) and (name in self._ours or name in self._seen):
            self._publish_inventories()
            self._publish(name)

    def adopt(self, name: str) -> None:
        """Gives the copy the original's value."""
        self._put(self._copy, name, self._theirs.get(name, _MISSING), self._terms.for_copy)

    def _update(self, name: str) -> None:
        if self._earlier is not None:
            self._earlier._update(name)
        if self._has_changed(name) and self.shares(name):
            for inventory in filter(self._has_changed, self._terms.inventories):
                self.adopt(inventory)
            self.adopt(name)

    def _has_changed(self, name: str) -> bool:
        value = self._theirs.get(name, _MISSING)
        return value is not self._seen.get(name, _MISSING) or (
            name in self._contents and not _same(leaves(value), self._contents[name])
        )

    def _release(self) -> None:
        names, self._held_back, self._used_through = self._held_back, [], ()
        # If the original has been built meanwhile, its own variables count.
        names = [name for name in names if not self._has_changed(name)]
        for name in sorted(names, key=lambda name: name not in self._terms.inventories):
            self._publish(name)

    def _publish(self, name: str) -> None:
        self._put(self.original, name, self._ours.get(name, _MISSING), self._terms.for_original)
        if self._earlier is not None:
            self._earlier.after_write(name)

    def _publish_inventories(self) -> None:
        for name in self._terms.inventories.intersection(self._seen).difference(self._held_back):
            if len(self._ours[name]) != len(self._theirs[name]) and not self._has_changed(name):
                self._publish(name)

    def _put(self, holder: Any, name: str, value: Any, convert: Callable[[Any], Any]) -> None:
        attributes = _attributes(holder)
        if value is _MISSING:
            attributes.pop(name, None)
        elif name in self._terms.inventories and name in attributes:
            attributes[name][:] = [convert(item) for item in value]
            self._terms.after_inventory_change(holder)
        else:
            attributes[name] = convert(value)
        self._agree(name)
        if name not in self._terms.inventories:
            _tf.set_checkpoint_dependency(attributes, name)

    def _agree(self, name: str) -> None:
        value = self._seen[name] = self._theirs.get(name, _MISSING)
        self._contents.pop(name, None)
        if isinstance(value, list | dict | set | tuple) and self._ours.get(name) is not value:
            self._contents[name] = leaves(value)


def link(copy: Any, original: Any, terms: Terms) -> Link:
    if not getattr(type(copy), "_tfrewrite_linked", False):
        set_class(copy, _linked_class(copy.__class__))
    return Link(copy, original, terms)


def link_of(thing: Any) -> Link | None:
    return _attributes(thing).get(_LINK)


def first_original(thing: Any) -> Any:
    """What the user made, however many copies of copies lie between."""
    found = link_of(thing)
    return thing if found is None else first_original(found.original)


def unlinked_attributes(thing: Any) -> dict[str, Any]:
    return {name: value for name, value in vars(thing).items() if name != _LINK}


def set_class(thing: Any, cls: type) -> None:
    vars(object)["__class__"].__set__(thing, cls)


@functools.cache
def _linked_class(base: Any) -> type:
    """A subclass that passes for `base`, so that Keras saves and clones the copy as it would the original."""

    def read(self: Any, name: str) -> Any:
        if link := link_of(self):
            link.before_read(name)
        return base.__getattribute__(self, name)

    def write(self: Any, name: str, value: Any) -> None:
        base.__setattr__(self, name, value)
        if link := link_of(self):
            link.after_write(name)

    def delete(self: Any, name: str) -> None:
        if link := link_of(self):
            link.before_read(name)
        base.__delattr__(self, name)
        if link:
            link.after_write(name)

    def reduce(self: Any, protocol: int) -> Any:
        """What `copy` and `pickle` make of it stands alone."""
        alone = object.__new__(self.__class__)
        _attributes(alone).update(unlinked_attributes(self))
        return base.__reduce_ex__(alone, protocol)

    members = {
        "__getattribute__": read,
        "__setattr__": write,
        "__delattr__": delete,
        "__reduce_ex__": reduce,
        "__class__": property(lambda self: base if type(self) is linked else type(self), set_class),
        "_tfrewrite_linked": True,
        **{name: getattr(base, name) for name in ("__module__", "__qualname__", "__doc__")},
    }
    linked: type = type(base)(base.__name__, (base,), members)
    return linked


def _attributes(thing: Any) -> dict[str, Any]:
    """`vars`, without a look at the original."""
    return object.__getattribute__(thing, "__dict__")


def _same(first: list[Any], second: list[Any]) -> bool:
    return len(first) == len(second) and all(map(operator.is_, first, second))
