"""Scopes, and the functions that close over them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

from tfrewrite.lift.python_state import outside
from tfrewrite.lift.values.branching import throw
from tfrewrite.lift.values.kinds import UNBOUND, Choice, List, Lost, Variable
from tfrewrite.lift.values.state import known
from tfrewrite.report.errors import Decline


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
            return outside.load(self.function, name)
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
