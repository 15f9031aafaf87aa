"""The values that stand for the Python state which a callback reads. They can be read and not changed."""

from __future__ import annotations

import builtins
import collections
import dataclasses
import functools
import sys
from collections.abc import Iterable, Iterator, Mapping
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.engine.runtime import generators
from tfrewrite.lift.context import on_host
from tfrewrite.lift.model.array import Array, Kind
from tfrewrite.lift.model.operations import is_key
from tfrewrite.lift.model.state import current, throw
from tfrewrite.lift.model.value import NUMBERS, PLAIN, Choice, handles, rebuilt
from tfrewrite.lift.packages import is_installed
from tfrewrite.lift.python_state import guards
from tfrewrite.lift.python_state.guards import SEQUENCES, Form, Place
from tfrewrite.lift.values.dicts import Dict
from tfrewrite.lift.values.lists import List, ObjectArray
from tfrewrite.lift.values.sets import Set
from tfrewrite.lift.values.variables import Stored
from tfrewrite.report.errors import Decline

#: The numbers in a longer list or dict are guarded together, and not followed one by one.
MAX_FOLLOWED_ITEMS = 32
_NOTED = (*PLAIN, *SEQUENCES, set, frozenset, np.ndarray, tf.Tensor)


def load(function: FunctionType, name: str) -> Any:
    """A name that the function doesn't bind itself."""
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or ()))
    if name in cells and str(function.__module__).startswith("tfrewrite."):
        return copied(cells[name].cell_contents, name)
    if name in cells:
        return read(cells[name].cell_contents, Place.attribute(cells[name], "cell_contents", name))
    if name in function.__globals__:
        value = function.__globals__[name]
        return read(value, Place.entry(function.__globals__, name, is_own=not _is_imported_constant(name, value)))
    if not hasattr(builtins, name):
        throw(NameError(f"name {name!r} is not defined"))
    return getattr(builtins, name)


def defaults(function: FunctionType) -> tuple[list[Any], dict[str, Any]]:
    """A number among them is as good as part of the code. An array or a list may be changed in place."""

    def default(holder: str, key: int | str, name: str) -> Any:
        value = getattr(function, holder)[key]
        return read(
            value, Place.attribute(function, holder, name, is_own=not isinstance(value, (*PLAIN, tuple))).item(key)
        )

    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    given = range(-len(function.__defaults__ or ()), 0)
    keywords = {name: default("__kwdefaults__", name, name) for name in function.__kwdefaults__ or ()}
    return [default("__defaults__", i, names[i]) for i in given], keywords


def read(value: object, place: Place) -> Any:
    """What stands for the value that was found at this place. From now on the place is followed, or guarded."""
    state = current()
    if state.in_library or isinstance(value, ModuleType):
        return copied(value, place.name)
    reads = state.reads
    if place.is_own and isinstance(value, _NOTED) and not callable(value):
        reads.noted[place.name] = None
    if place.is_own and callable(value) and _may_be_swapped(value, place.name):
        reads.noted_in_files[place.name] = None
    if isinstance(value, np.ndarray) and value.size > guards.MAX_COMPARED:
        reads.large[place.name] = None
    if place.key not in state.copies:
        state.copies[place.key] = place, _first_read(value, place)
    return state.copies[place.key][1]


def absent(place: Place) -> None:
    """Guards that there is still no such attribute or key."""
    if not current().in_library:
        _pin_unnoted(place)


def _pin_unnoted(place: Place) -> None:
    reads = current().reads
    reads.pin(place)
    if place.is_own:
        reads.noted_in_files[place.name] = None


def copied(value: object, name: str) -> Any:
    """What stands for a value as it is now, with no guard."""
    state = current()
    if isinstance(value, tf.Variable) or (hasattr(type(value), "assign_add") and hasattr(value, "__tf_tensor__")):
        return Stored(value) if state.variables is not None else Array(tf.convert_to_tensor(value), Kind.TENSOR, name)
    return state.copies[id(value)][1] if id(value) in state.copies else _copy(value, name)


@functools.singledispatch
def _copy(value: object, name: str) -> Any:
    found = current().stand_in_for(value)
    return value if found is value else _kept(value, found)


@_copy.register(np.ndarray)
def _of_array(array: np.ndarray, name: str) -> Array | List:
    if type(array) not in (np.ndarray, np.memmap):
        raise Decline(f"`{name}` is a {type(array).__name__}, whose rules differ from an array's")
    if on_host() and array.dtype == object and array.ndim == 1 and not all(isinstance(x, str | bytes) for x in array):
        return _kept(array, ObjectArray((copied(x, name) for x in array), name))
    return _kept(array, Array(np.asarray(array), frozen=name))


@_copy.register(tf.Tensor)
def _of_tensor(tensor: tf.Tensor, name: str) -> Array:
    if tf.is_symbolic_tensor(tensor):
        raise Decline(f"`{name}` is a tensor of the enclosing graph; pass it as one of the callback's inputs")
    return Array(tf.identity(tensor), Kind.TENSOR, name)


@_copy.register(tuple)
def _of_tuple(items: tuple[object, ...], name: str) -> tuple[Any, ...]:
    return items if is_key(items) else rebuilt(items, (copied(item, name) for item in items))


@handles(list, collections.deque, set, frozenset, dispatcher=_copy)
def _of_collection(items: Iterable[object], name: str) -> List:
    return _kept(items, (Set if isinstance(items, set | frozenset) else List)((copied(x, name) for x in items), name))


@_copy.register(dict)
def _of_dict(entries: dict[object, object], name: str) -> Dict:
    return _kept(entries, _frozen_dict({key: copied(item, name) for key, item in entries.items()}, entries, name))


def _kept(original: object, copy: Any) -> Any:
    """One copy serves for all the names of something that can change."""
    current().copies[id(original)] = original, copy
    return copy


@functools.singledispatch
def _first_read(value: Any, place: Place) -> Any:
    reads = current().reads
    # A struct sequence, such as `sys.float_info`, can't be rebuilt with its names.
    if isinstance(value, SEQUENCES) and len(value) <= MAX_FOLLOWED_ITEMS and not hasattr(value, "n_fields"):
        reads.pin(place.aspect(None, len))
        items = [read(item, place.item(i)) for i, item in enumerate(value)]
        return rebuilt(value, items) if isinstance(value, tuple) else List(items, place.name)
    widest = guards.widest_form(value) if place.is_own else None
    if widest is not None:
        if reads.followable.get(place.name) is not Form.INT_OR_FLOAT:
            reads.followable[place.name] = widest
        if place.name in reads.forms:
            return _followed(value, place, widest if reads.forms[place.name] is widest else Form.TENSOR)
    reads.pin(place)
    generators.found(value)
    return copied(value, place.name)


_first_read.register(dict, lambda value, place: _frozen_dict(_Entries(value, place), value, place.name))


def _followed(value: object, place: Place, form: Form) -> Any:
    # Not in the body of a loop, because it may be read again after the loop.
    with current().graph.as_default():
        tensor = guards.Input(place, value, form).tensor()
        if form is Form.INT_OR_FLOAT:
            number, is_int = tf.unstack(tensor)
            sides = (Array(side, Kind.PYTHON, place.name) for side in (tf.cast(number, tf.int64), number))
            return Choice(is_int > 0, *sides)
    kind = Kind.PYTHON if type(value) in NUMBERS else Kind.TENSOR if isinstance(value, tf.Tensor) else Kind.NUMPY
    return Array(tensor, kind, place.name)


def _frozen_dict(entries: Mapping[Any, Any], original: dict[Any, Any], name: str) -> Dict:
    copy = Dict(entries, name)
    copy.factory = getattr(original, "default_factory", None)
    return copy


@dataclasses.dataclass(eq=False)
class _Entries(Mapping[Any, Any]):
    """A dict's entries, of which only those that are used are guarded: the others may be a log that keeps growing."""

    original: dict[Any, Any]
    place: Place
    guarded_whole: bool = False

    def __getitem__(self, key: Any) -> Any:
        place = self.place.item(key, f"{self.place.name}[{key!r}]")
        if key not in self.original:
            absent(place)
            raise KeyError(key)
        return copied(self.original[key], place.name) if self.guarded_whole else read(self.original[key], place)

    def __iter__(self) -> Iterator[Any]:
        self.guarded_whole = len(self.original) > MAX_FOLLOWED_ITEMS
        _pin_unnoted(self.place if self.guarded_whole else self.place.aspect(None, list))
        current().reads.noted.update({self.place.name: None} if self.guarded_whole else {})
        return iter(self.original)

    def __len__(self) -> int:
        _pin_unnoted(self.place.aspect(None, len))
        return len(self.original)


def _may_be_swapped(function: object, name: str) -> bool:
    is_own = isinstance(function, FunctionType) and not is_installed(function.__code__.co_filename)
    return is_own or name.rpartition(".")[2] != getattr(function, "__name__", None)


def _is_imported_constant(name: str, value: object) -> bool:
    """As after `from cv2 import COLOR_BGR2RGB`. Short names such as `n` are in some library by chance."""
    if not isinstance(value, PLAIN) or not (isinstance(value, float) or (name.isupper() and "_" in name)):
        return False
    libraries = (module for key, module in list(sys.modules.items()) if "." not in key and key != "__main__")
    return any(
        getattr(module, "__dict__", {}).get(name, guards.MISSING) is value
        and is_installed(vars(module).get("__file__"))
        for module in libraries
    )
