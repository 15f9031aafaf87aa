"""Copies a Keras object's structure while sharing its variables.

Keras's own cloning makes new variables, loses subclasses, and adds nodes to the layers that it reuses. So the layers,
and the nodes and symbolic tensors that wire them, are copied attribute by attribute. Each keeps its class.
Once a twin is finished it is linked to its original, and the two then have one set of attributes.
"""

from __future__ import annotations

import collections
import copy
import functools
import re
import threading
import types
import weakref
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfrewrite import _tf
from tfrewrite._keras import bookkeeping as keras_bookkeeping
from tfrewrite._keras.library import keras_class_names
from tfrewrite.subjects import linking
from tfrewrite.subjects.keras.part import Part
from tfrewrite.subjects.python_state import leaves

_COPIED = frozenset({"Operation", "Layer", "Loss", "Metric", "Node", "KerasTensor", "SymbolicArguments", "Tracker"})
_TRACED_FUNCTIONS = ("train_function", "test_function", "predict_function", "train_tf_function", "eager_function")
# Keras indexes tensors, nodes and layers by `id`: as a number, as text, or at the start of a key.
_ID_IN_TEXT = re.compile(r"\d{8,}(?=$|_ib-)")


class Twins:
    """Makes twins. An object met twice, such as a shared layer, gets one twin."""

    def __init__(self) -> None:
        self._twins: dict[int, Any] = {}
        self._originals: list[Any] = []
        self._containers: dict[int, tuple[Any, Any]] = {}

    @property
    def all(self) -> list[Any]:
        return [self._twins[id(original)] for original in self._originals]

    def of(self, root: Any) -> Any:
        """The twin of a Keras object, or of a nest of them."""
        first_new = len(self._originals)
        self._discover(root)
        for original in self._originals[first_new:]:
            twin = self._twins[id(original)]
            # `__new__` wraps some methods around the instance, so those must stay the twin's own.
            own = {name: value for name, value in vars(twin).items() if isinstance(value, _FUNCTIONS)}
            attributes = {name: self._copy(value) for name, value in linking.unlinked_attributes(original).items()}
            own = {name: value for name, value in own.items() if not isinstance(attributes.get(name), Part)}
            vars(twin).clear()
            vars(twin).update({**attributes, **own}, **{name: None for name in _TRACED_FUNCTIONS if name in attributes})
        return self._copy(root)

    def link(self) -> None:
        """From now on, what is changed on a layer, loss or metric is changed on both it and its twin."""
        originals = {id(self._twins[id(original)]): original for original in self._originals}
        for_copy, for_original = (functools.partial(_exchanged, pairs) for pairs in (self._twins, originals))
        for original, twin in zip(self._originals, self.all):
            if keras_class_names(twin) & keras_bookkeeping.WITH_SETTINGS:
                own, inventories = keras_bookkeeping.own_attributes(twin), keras_bookkeeping.inventories(twin)
                own |= {name for name, value in vars(twin).items() if _is_bound_to_its_holder(value)}
                terms = linking.Terms(own, inventories, keras_bookkeeping.reindex, for_copy, for_original)
                _settle_differences(twin, linking.link(twin, original, terms), for_copy)

    def _discover(self, root: Any) -> None:
        # Not recursive: the nodes of a deep model form a chain longer than Python's stack.
        pending, seen = [root], {}
        while pending:
            value = pending.pop()
            if id(value) in seen or id(value) in self._twins:
                continue
            seen[id(value)] = value
            if isinstance(value, dict):
                pending += [*value.values()]
            elif isinstance(value, list | tuple | set):
                pending.extend(value)
            elif isinstance(value, Part) or _COPIED & keras_class_names(value):
                self._twins[id(value)] = _empty(value.__class__)
                self._originals.append(value)
                pending += reversed(vars(value).values())

    def _copy(self, value: Any) -> Any:
        if id(value) in self._twins:
            return self._twins[id(value)]
        if type(value) is int:
            return id(self._twins[value]) if value in self._twins else value
        if type(value) is str:
            found = _ID_IN_TEXT.match(value)
            return f"{self._copy(int(found[0]))}{value[found.end() :]}" if found else value
        if isinstance(value, types.MethodType) and id(value.__self__) in self._twins:
            return types.MethodType(value.__func__, self._twins[id(value.__self__)])
        if id(value) not in self._containers:
            self._containers[id(value)] = value, self._copy_container(value)
        return self._containers[id(value)][1]

    def _copy_container(self, value: Any) -> Any:
        if isinstance(value, _tf.TrackableReference):
            return type(value)(value.name, self._copy(value.ref))
        if type(value) in _tf.TRACKING_WRAPPERS:
            plain = list(value) if isinstance(value, list) else value.__wrapped__
            return type(value)(self._copy(plain))
        if isinstance(value, tuple):
            items = [self._copy(item) for item in value]
            return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
        if isinstance(value, list | set | dict):
            return self._copy_mutable(value)
        if isinstance(value, weakref.WeakKeyDictionary):
            return self._copy_weak(value)
        if isinstance(value, threading.local):
            return threading.local()
        if type(value).__name__ == "ObjectIdentityDictionary":
            counts = type(value)()
            counts.update((self._copy(key), item) for key, item in value.items())
            return counts
        return value

    def _copy_weak(self, value: Any) -> Any:
        """tf-keras caches a cell's dropout masks in a subclass that is made from a method of the cell."""
        if hasattr(value, "default_factory"):
            return type(value)(self._copy(value.default_factory))
        return type(value)({self._copy(key): item for key, item in value.items()})

    def _copy_mutable(self, value: Any) -> Any:
        """Fills the copy through the base class, so that a tracking subclass doesn't track its items again."""
        base: Any = next(b for b in (collections.OrderedDict, dict, list, set) if isinstance(value, b))
        new: Any = copy.copy(value) if type(value) is collections.defaultdict else base.__new__(type(value))
        base.clear(new)
        if base is list:
            list.extend(new, map(self._copy, value))
        elif base is set:
            set.update(new, map(self._copy, value))
        else:
            for key, item in value.items():
                base.__setitem__(new, self._copy(key), self._copy(item))
        for name, attribute in getattr(value, "__dict__", {}).items():
            vars(new)[name] = self._copy(attribute)
        return new


_FUNCTIONS = (types.FunctionType, types.MethodType)


def _exchanged(counterparts: dict[int, Any], value: Any) -> Any:
    """The value with each object in it exchanged for its counterpart. If none has one, the value itself."""
    if not any(
        id(leaf.__self__ if isinstance(leaf, types.MethodType) else leaf) in counterparts for leaf in leaves(value)
    ):
        return value
    copier = Twins()
    copier._twins = counterparts
    return copier._copy(value)


def _is_bound_to_its_holder(value: Any) -> bool:
    return isinstance(value, Part | weakref.WeakKeyDictionary | threading.local)


def _settle_differences(twin: Any, link: linking.Link, for_copy: Callable[[Any], Any]) -> None:
    """Undoes what tracing did to the twin's settings, unless that built it: then the original is built with it."""
    ours, theirs = vars(twin), vars(link.original)
    shared = [name for name in ours if link.shares(name)]
    gained = [
        name for name in shared if _is_state(name, ours[name]) and _differ(ours[name], for_copy(theirs.get(name)))
    ]
    if gained:
        differing = [name for name in shared if name not in theirs or _differ(ours[name], for_copy(theirs[name]))]
        link.hold_back(differing, until=("call", "update_state"))
        shared = [name for name in shared if name not in differing]
    bookkeeping = keras_bookkeeping.bookkeeping(type(twin))
    for name in shared:
        if name in theirs and name not in bookkeeping:
            link.adopt(name)


def _is_state(name: str, value: Any) -> bool:
    variables = (isinstance(x, tf.Variable) or "Variable" in keras_class_names(x) for x in leaves(value))
    return (name == "built" and value) or any(variables)


def _differ(first: Any, second: Any) -> bool:
    return list(map(id, leaves(first))) != list(map(id, leaves(second)))


def _empty(cls: Any) -> Any:
    try:
        return cls.__new__(cls)
    except TypeError:  # A subclass whose `__new__` takes arguments.
        return object.__new__(cls)
