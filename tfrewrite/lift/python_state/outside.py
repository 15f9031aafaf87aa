"""The values that stand for the Python state which a callback reads. They can be read and not changed."""

from __future__ import annotations

import builtins
import collections
import dataclasses
import sys
from collections.abc import Iterator, Mapping
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.engine.runtime import generators
from tfrewrite.lift.packages import is_installed
from tfrewrite.lift.python_state import guards
from tfrewrite.lift.python_state.guards import Form, Place
from tfrewrite.lift.values.branching import throw
from tfrewrite.lift.values.kinds import NUMBERS, PLAIN, Array, Choice, Dict, Kind, List, Set, rebuilt
from tfrewrite.lift.values.state import run
from tfrewrite.lift.values.variables import Stored
from tfrewrite.report.errors import Decline

#: The numbers in a longer list or dict are guarded together, and not followed one by one.
MAX_FOLLOWED_ITEMS = 32
_SEQUENCES = (tuple, list, collections.deque)


def load(function: FunctionType, name: str) -> Any:
    """A name that the function doesn't bind itself."""
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or ()))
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


def read(value: Any, place: Place) -> Any:
    """What stands for the value that was found at this place. From now on the place is followed, or guarded."""
    state = run()
    if state.in_library or isinstance(value, ModuleType):
        return copied(value, place.name)
    reads = state.reads
    if place.is_own and isinstance(value, (*PLAIN, *_SEQUENCES, set, frozenset, np.ndarray, tf.Tensor)):
        reads.noted.update({} if isinstance(value, type) else {place.name: None})
    if place.is_own and callable(value) and _may_be_swapped(value, place.name):
        reads.functions[place.name] = None
    if isinstance(value, np.ndarray) and value.size > guards.MAX_COMPARED:
        reads.large[place.name] = None
    if place.key not in state.copies:
        state.copies[place.key] = place, _first_read(value, place)
    return state.copies[place.key][1]


def absent(place: Place) -> None:
    """Guards that there is still no such attribute."""
    if not run().in_library:
        run().reads.pin(place)


def copied(value: Any, name: str) -> Any:
    """What stands for a value as it is now, with no guard."""
    state = run()
    if is_variable(value):
        return Stored(value) if state.variables is not None else Array(tf.convert_to_tensor(value), Kind.TENSOR, name)
    if id(value) in state.copies:
        return state.copies[id(value)][1]
    part = lambda item: item if isinstance(item, PLAIN) else copied(item, name)
    copy: Any = value
    if isinstance(value, np.ndarray):
        if type(value) not in (np.ndarray, np.memmap):
            raise Decline(f"`{name}` is a {type(value).__name__}, whose rules differ from an array's")
        copy = Array(np.asarray(value), frozen=name)
    elif isinstance(value, tf.Tensor):
        if tf.is_symbolic_tensor(value):
            raise Decline(f"`{name}` is a tensor of the enclosing graph; pass it as one of the callback's inputs")
        return Array(tf.identity(value), Kind.TENSOR, name)
    elif isinstance(value, tuple):
        return value if all(isinstance(item, PLAIN) for item in value) else rebuilt(value, map(part, value))
    elif isinstance(value, list | collections.deque | set | frozenset):
        copy = (Set if isinstance(value, set | frozenset) else List)(map(part, value), name)
    elif isinstance(value, dict):
        copy = _frozen_dict({key: part(item) for key, item in value.items()}, value, name)
    if copy is not value:
        state.copies[id(value)] = value, copy
    return copy


def is_variable(value: Any) -> bool:
    return isinstance(value, tf.Variable) or (hasattr(type(value), "assign_add") and hasattr(value, "__tf_tensor__"))


def _first_read(value: Any, place: Place) -> Any:
    reads = run().reads
    if isinstance(value, dict):
        return _frozen_dict(_Entries(value, place), value, place.name)
    if isinstance(value, _SEQUENCES) and len(value) <= MAX_FOLLOWED_ITEMS:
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


def _followed(value: Any, place: Place, form: Form) -> Any:
    # Not in the body of a loop, because it may be read again after the loop.
    with run().graph.as_default():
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
        run().reads.pin(self.place if self.guarded_whole else self.place.aspect(None, list))
        run().reads.noted.update({self.place.name: None} if self.guarded_whole else {})
        return iter(self.original)

    def __len__(self) -> int:
        run().reads.pin(self.place.aspect(None, len))
        return len(self.original)


def _may_be_swapped(function: Any, name: str) -> bool:
    is_own = isinstance(function, FunctionType) and not is_installed(function.__code__.co_filename)
    return is_own or name.rpartition(".")[2] != getattr(function, "__name__", None)


def _is_imported_constant(name: str, value: Any) -> bool:
    """As after `from cv2 import COLOR_BGR2RGB`. Short names such as `n` are in some library by chance."""
    if not isinstance(value, PLAIN) or not (isinstance(value, float) or (name.isupper() and "_" in name)):
        return False
    libraries = (module for key, module in list(sys.modules.items()) if "." not in key and key != "__main__")
    return any(
        getattr(module, "__dict__", {}).get(name, guards.MISSING) is value
        and is_installed(vars(module).get("__file__"))
        for module in libraries
    )
