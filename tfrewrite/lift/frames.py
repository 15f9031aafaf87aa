"""Scopes, and the copies that stand for the Python state which a callback reads."""

from __future__ import annotations

import builtins
import collections
import os
import sys
import sysconfig
from collections.abc import Iterable
from dataclasses import dataclass, field
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.errors import Decline
from tfrewrite.lift.branching import throw
from tfrewrite.lift.state import known, run
from tfrewrite.lift.values import PLAIN, UNBOUND, Array, Choice, Dict, Kind, List, Lost, Set, Variable, rebuilt
from tfrewrite.lift.variables import Stored

_STANDARD_LIBRARY = sysconfig.get_paths()["stdlib"]


class Frame:
    def __init__(self, names: Iterable[str], outer: Frame | FunctionType, node: Any, file: str) -> None:
        self.variables = {name: Variable(name) for name in sorted(names)}
        #: The enclosing scope, or at the top the real function, for its closure and globals.
        self.outer = outer
        self.node = node
        self.file = file
        #: What a generator has yielded, and the exceptions being handled.
        self.yielded: List | None = None
        self.handling: list[BaseException] = []

    @property
    def function(self) -> Any:
        return self.outer.function if isinstance(self.outer, Frame) else self.outer

    def variable(self, name: str) -> Variable | None:
        return self.variables.get(name) or (self.outer.variable(name) if isinstance(self.outer, Frame) else None)

    def load(self, name: str) -> Any:
        variable = self.variable(name)
        if variable is None:
            return outside(self.function, name)
        value = narrowed(variable.get())
        if value is UNBOUND:
            throw(NameError(f"`{name}` has no value yet"))
        if isinstance(value, Lost):
            raise Decline(f"`{name}` can't be carried through a graph loop: {value.reason}")
        return value

    def store(self, name: str, value: Any) -> None:
        variable = self.variable(name)
        if variable is None:
            raise Decline(f"it changes `{name}`, which is Python state that outlives the call")
        variable.set(value)


@dataclass(eq=False)
class Closure:
    """A function with source: one of the user's, or one that the callback defines."""

    node: Any
    outer: Frame | FunctionType
    file: str
    defaults: list[Any] = field(default_factory=list)
    keyword_defaults: dict[str, Any] = field(default_factory=dict)


def narrowed(value: Any) -> Any:
    """The side of a `Choice` that this path has settled on, if it has."""
    while isinstance(value, Choice) and (side := known(value.test)) is not None:
        value = value.yes if side else value.no
    return value


def outside(function: FunctionType, name: str) -> Any:
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or ()))
    if name in cells:
        return captured(cells[name].cell_contents, name)
    if name in function.__globals__:
        return captured(function.__globals__[name], name)
    if not hasattr(builtins, name):
        throw(NameError(f"name {name!r} is not defined"))
    return getattr(builtins, name)


def captured(value: Any, name: str, *, noted: bool = True) -> Any:
    """What stands for Python state. It can be read and not changed."""
    state = run()
    if is_variable(value) and state.variables is not None:
        return Stored(value)
    if is_variable(value):
        return Array(tf.convert_to_tensor(value), Kind.TENSOR, name)
    if noted and not callable(value) and not isinstance(value, ModuleType) and not _has_attributes(value):
        state.fixed.append(name)
    if id(value) in state.copies:
        return state.copies[id(value)][1]
    part = lambda item: item if isinstance(item, PLAIN) else captured(item, name, noted=False)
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
        copy = Dict({key: part(item) for key, item in value.items()}, name)
        copy.factory = getattr(value, "default_factory", None)
    if copy is not value:
        state.copies[id(value)] = value, copy
    return copy


def is_variable(value: Any) -> bool:
    return isinstance(value, tf.Variable) or (hasattr(type(value), "assign_add") and hasattr(value, "__tf_tensor__"))


def is_installed(file: str | None) -> bool:
    """Whether a file belongs to a library, and not to the user."""
    if file is None or file.startswith("<frozen"):
        return True
    return file.startswith(_STANDARD_LIBRARY) or any(f"{os.sep}{s}-packages{os.sep}" in file for s in ("site", "dist"))


def package_of(value: Any) -> str:
    """The top-level package that defines a function, a class, or an object's class."""
    if isinstance(value, FunctionType):
        return str(value.__module__).partition(".")[0]  # One that `exec` made may have no module.
    module = getattr(value, "__module__", None) or type(getattr(value, "__self__", value)).__module__
    return str(module).partition(".")[0]


def is_standard(package: str) -> bool:
    module = sys.modules.get(package)
    return package in sys.stdlib_module_names and is_installed(getattr(module, "__file__", None))


def _has_attributes(value: Any) -> bool:
    """Of such an object, what is noted is the attributes that are read."""
    return not isinstance(value, (*PLAIN, tuple, list, dict, set, frozenset, np.ndarray, tf.Tensor))
