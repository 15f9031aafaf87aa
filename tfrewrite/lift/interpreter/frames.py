"""Scopes, and the functions that close over them."""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import gast

from tfrewrite import _tf
from tfrewrite.engine.branches import Branch, entered
from tfrewrite.lift.interpreter import source
from tfrewrite.lift.model.branching import natively
from tfrewrite.lift.model.operations import Function
from tfrewrite.lift.model.state import Args, InvalidInputs, Kwargs, Limit, Refusal, all_of, current, throw
from tfrewrite.lift.model.value import UNBOUND, Lost, Variable, narrowed
from tfrewrite.lift.packages import is_installed
from tfrewrite.lift.values import outside
from tfrewrite.lift.values.dicts import Dict
from tfrewrite.lift.values.lists import List
from tfrewrite.report.errors import Bug, Decline, as_bug, gist, is_bug


class _LocatedLimit(Refusal, Limit):
    pass


class Frame:
    def __init__(self, names: Iterable[str], outer: Frame | FunctionType, node: gast.AST, file: str) -> None:
        self.variables = {name: Variable(name) for name in sorted(names)}
        nested = isinstance(outer, Frame)
        #: The variables of this scope and of those around it; and the real function, for its closure and globals.
        self.visible: dict[str, Variable] = {**(outer.visible if nested else {}), **self.variables}  # type: ignore[union-attr]
        self.function: Any = outer.function if nested else outer  # type: ignore[union-attr]
        self.node = node
        self.file = file
        #: What a generator has yielded, and the exceptions being handled.
        self.yielded: List | None = None
        self.handling: list[BaseException] = []

    def load(self, name: str) -> Any:
        if name not in self.visible:
            return outside.load(self.function, name)
        value = narrowed(self.visible[name].get())
        if value is UNBOUND:
            throw(NameError(f"`{name}` has no value yet"))
        if isinstance(value, Lost):
            raise Decline(f"`{name}` can't be carried through a graph loop: {value.reason}")
        return value

    def store(self, name: str, value: object) -> None:
        if name not in self.visible:
            raise Decline(f"it changes `{name}`, which is Python state that outlives the call")
        self.visible[name].set(value)

    @contextlib.contextmanager
    def located(self, node: gast.AST) -> Iterator[None]:
        """Puts the user's innermost line, and the code there, into what is declined."""
        try:
            yield
        except (Refusal, Bug):
            raise
        except Exception as error:  # TensorFlow and translations run in here.
            if current().in_library or (is_installed(self.file) and current().depth > 1):
                raise
            kind, reason = _refusal(error)
            raise kind(f"{os.path.basename(self.file)}:{node.lineno}: in `{source.text(node)}`, {reason}") from error

    def sides(self, node: gast.If | gast.IfExp, run: Callable[[Any], Any]) -> list[Callable[[], Any]]:
        """The two sides of an `if` statement or expression, marked."""
        where = f"the branch where `{source.text(node.test)}` is"
        pairs = (node.body, f"{where} true"), (node.orelse, f"{where} false")
        return [self.marked(functools.partial(run, body), node, body, description) for body, description in pairs]

    def marked(self, code: Callable[..., Any], node: gast.AST, body: Any, description: str) -> Callable[..., Any]:
        """`code` translates `body`, a part of `node`. The mark lets the check tell if no sample took it."""
        match body:
            case [*_, gast.Raise()]:  # An input that reaches a `raise` is not valid, so there is nothing to compare.
                return code
        if current().in_library or is_installed(self.file):
            return code
        mark, graph = Branch(f"{os.path.basename(self.file)}:{node.lineno}", description), _tf.current_graph()

        def marked_code(*args: object) -> Any:
            facts = current().facts
            entered(mark, lambda: all_of(facts), conditional=bool(facts) or _tf.current_graph() is not graph)
            return code(*args)

        return marked_code


@dataclass(eq=False)
class Closure(Function):
    """A function with source: one of the user's, or one that the callback defines."""

    node: gast.FunctionDef | gast.Lambda
    outer: Frame | FunctionType
    file: str
    defaults: list[Any]
    keyword_defaults: Kwargs

    def call(self, args: Args, kwargs: Kwargs) -> Any:
        return current().call_closure(self, args, kwargs)

    def bound(self, args: Args, kwargs: Kwargs) -> Kwargs:
        """The value of each parameter."""
        given, kinds = self.node.args, inspect.Parameter
        positional = [name.id for name in (*given.posonlyargs, *given.args)]
        defaults = {**dict(zip(reversed(positional), reversed(self.defaults))), **self.keyword_defaults}
        groups = {
            kinds.POSITIONAL_ONLY: given.posonlyargs,
            kinds.POSITIONAL_OR_KEYWORD: given.args,
            kinds.VAR_POSITIONAL: [given.vararg],
            kinds.KEYWORD_ONLY: given.kwonlyargs,
            kinds.VAR_KEYWORD: [given.kwarg],
        }
        named = [(name.id, kind) for kind, names in groups.items() for name in filter(None, names)]
        signature = inspect.Signature([kinds(n, kind, default=defaults.get(n, kinds.empty)) for n, kind in named])
        bound = natively(signature.bind, *args, **kwargs)
        bound.apply_defaults()
        return bound.arguments | ({given.kwarg.id: Dict(bound.arguments[given.kwarg.id])} if given.kwarg else {})


def _refusal(error: Exception) -> tuple[type[Refusal], str]:
    if isinstance(error, Limit | RecursionError):
        return _LocatedLimit, str(error) if isinstance(error, Limit) else "its calls and branches are nested too deep"
    if is_bug(error):
        return Refusal, f"translating it {as_bug(error, 'tfrewrite')}"
    return (
        (Refusal, str(error)) if isinstance(error, Decline) else (InvalidInputs, f"it can't be traced: {gist(error)}")
    )
