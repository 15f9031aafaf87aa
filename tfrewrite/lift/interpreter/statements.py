"""Runs the statements of a callback's source."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import importlib
from collections.abc import Sequence
from types import FunctionType
from typing import Any

import gast
import tensorflow as tf

from tfrewrite.engine.rule import note
from tfrewrite.lift import hosting
from tfrewrite.lift.interpreter import source
from tfrewrite.lift.interpreter.expressions import Expressions
from tfrewrite.lift.interpreter.frames import Closure
from tfrewrite.lift.loops import unrolling
from tfrewrite.lift.loops.graph_loop import Liveness
from tfrewrite.lift.model.array import is_numeric
from tfrewrite.lift.model.branching import branch, catching, join, natively, paths_through, raise_where
from tfrewrite.lift.model.operations import attribute, binary, call, get_item, in_place, set_item
from tfrewrite.lift.model.state import Kwargs, Limit, Path, Refusal, current, leave, negated, throw
from tfrewrite.lift.model.value import UNBOUND, Variable, of
from tfrewrite.lift.values import lazy, numbers
from tfrewrite.lift.values.lists import List
from tfrewrite.lift.values.sets import in_own_order
from tfrewrite.report.errors import Decline


class Statements(Expressions):
    """The scope of one call of a function with source."""

    def run(self, arguments: Kwargs) -> Any:
        for name, value in arguments.items():
            self.store(name, value)
        for name in sorted(source.maybe_unbound(self.node)):
            self.variables[name].bound = Variable(f"{name} is bound", False)
        if source.has(source.body_of(self.node), gast.Yield, gast.YieldFrom):
            self.yielded = List()
        if isinstance(self.node, gast.Lambda):
            with self.located(self.node):
                return self.evaluate(self.node.body)
        body = lambda: catching("return", lambda: self.block(self.node.body))
        return body() if self.yielded is None else lazy.generated(self.yielded, body)

    def block(self, nodes: Sequence[gast.stmt]) -> None:
        for node in nodes:
            with self.located(node):
                current().step()
                self._execute(node)

    def _side(self, nodes: Sequence[gast.stmt]) -> None:
        undo = current().checkpoint()
        try:
            self.block(nodes)
        except Limit:
            raise
        except Refusal as refusal:
            undo()
            if not hosting.can_give_up_branch():
                raise
            note(
                f"no example takes a branch with no translation; an element that does stops the pipeline ({refusal})",
                matters=True,
            )
            throw(NotImplementedError())

    def _execute(self, node: gast.stmt) -> None:
        match node:
            case gast.Expr():
                self.evaluate(node.value)
            case gast.Pass() | gast.Global() | gast.Nonlocal() | gast.AnnAssign(value=None):
                pass
            case gast.Assign():
                self._assign(node.targets, node.value)
            case gast.AnnAssign():
                self._assign([node.target], node.value)
            case gast.AugAssign(target=gast.Subscript() as target):
                container, key = self.evaluate(target.value), self.evaluate(target.slice)
                update, old = binary if is_numeric(container) else in_place, get_item(container, key)
                new = update(old, self.operand(node.value), name=type(node.op).__name__)
                set_item(container, key, numbers.exact(new))
            case gast.AugAssign():
                old, other = self.operand(node.target), lazy.consume(self.operand(node.value))
                self.assign(node.target, in_place(old, other, name=type(node.op).__name__))
            case gast.Return():
                leave("return", node.value and self.evaluate(node.value))
            case gast.Break():
                leave("break")
            case gast.Continue():
                leave("continue")
            case gast.If():
                branch(self.condition(node.test), *self.sides(node, self._side))
            case gast.For():
                self._for(node)
            case gast.While():
                body = self.marked(lambda: self.block(node.body), node, node.body, "the body of this loop")
                test, otherwise = lambda: self.condition(node.test), lambda: self.block(node.orelse)
                unrolling.repeat(test, body, self._liveness(node), otherwise)
            case gast.Try():
                self._try(node)
            case gast.Raise():
                throw(self.handling[-1] if node.exc is None else self._exception(node.exc, f"at line {node.lineno}"))
            case gast.Assert():
                raise_where(negated(self.condition(node.test)), AssertionError(f"at line {node.lineno}"))
            case gast.With():
                self._with(node)
            case gast.Import():
                for alias in node.names:
                    module, top = natively(importlib.import_module, alias.name), alias.name.partition(".")[0]
                    self.store(alias.asname or top, module if alias.asname else importlib.import_module(top))
            case gast.ImportFrom():
                for alias in node.names:
                    scope = self.function.__globals__
                    module = natively(__import__, node.module or "", scope, None, [alias.name], node.level)
                    self.store(alias.asname or alias.name, attribute(module, alias.name))
            case gast.FunctionDef():
                function = self.closure(node)
                for decorator in reversed(node.decorator_list):
                    function = call(self.evaluate(decorator), function)
                self.store(node.name, function)
            case gast.Delete():
                for target in node.targets:
                    self._delete(target)
            case _:
                raise Decline("this kind of statement can't be translated")

    def _assign(self, targets: Sequence[gast.expr], node: gast.expr) -> None:
        # Only a variable can hold a `Big` int.
        are_names = lambda nodes: all(isinstance(part, gast.Name) for part in nodes)
        match node:
            case gast.Tuple(elts=[_, *_] as parts) if gast.Starred not in map(type, parts) and all(
                are_names(getattr(target, "elts", [None])) for target in targets
            ):
                value = tuple(map(self.operand, parts))
            case _:
                value = self.operand(node) if are_names(targets) else self.evaluate(node)
        for target in targets:
            self.assign(target, value)

    def _delete(self, target: gast.expr) -> None:
        match target:
            case gast.Name():
                self.assign(target, UNBOUND)
            case gast.Subscript():
                call(attribute(self.evaluate(target.value), "pop"), self.evaluate(target.slice))
            case _:
                raise Decline("this kind of statement can't be translated")

    def _liveness(self, node: gast.For | gast.While) -> Liveness:
        later = source.read_after(node, self.node)
        dead, own = source.set_before_use(node) - later, self.variables.items()
        return Liveness({v for name, v in own if name in dead}, {v for name, v in own if name in later})

    def _for(self, node: gast.For) -> None:
        def body(item: object) -> None:
            self.assign(node.target, item)
            self.block(node.body)

        each = self.marked(body, node, node.body, "the body of this loop")
        liveness, otherwise = self._liveness(node), lambda: self.block(node.orelse)
        match node.iter:
            case gast.GeneratorExp(generators=[_]):
                return self.stream(node.iter, each, liveness, otherwise)
        unrolling.for_each(in_own_order(lazy.consume(self.evaluate(node.iter), whole=False)), each, liveness, otherwise)

    def _with(self, node: gast.With) -> None:
        with contextlib.ExitStack() as stack:
            for item in node.items:
                value = of(self.evaluate(item.context_expr)).enter(stack)
                if item.optional_vars is not None:
                    self.assign(item.optional_vars, value)
            self.block(node.body)

    def _exception(self, node: gast.expr, where: str) -> BaseException:
        # The message is of no use in a graph, and often formats values that aren't known yet.
        is_call = isinstance(node, gast.Call)
        error = self.evaluate(node.func if is_call else node)
        if is_call and isinstance(error, Closure | FunctionType):
            error = self.evaluate(node)
        if isinstance(error, type) and issubclass(error, BaseException):
            return error.__new__(error, where)
        return error if isinstance(error, BaseException) else Exception(where)

    def _try(self, node: gast.Try) -> None:
        state = current()
        since, outer = len(state.exits), state.caught
        kinds = [BaseException if handler.type is None else self.evaluate(handler.type) for handler in node.handlers]
        _note_outside_settings(node, kinds)
        # A `finally` that leaves in its own way drops the exception.
        swallows = source.has(node.finalbody, gast.Return, gast.Break, gast.Continue)
        state.caught = [*outer, *kinds, *[BaseException] * swallows]
        try:
            paths = paths_through(lambda: self.block(node.body))
        finally:
            state.caught = outer
        raised, ends = state.pop_exits(since, "raise"), []
        for path in paths:
            state.resume(path)
            ends += paths_through(lambda: self.block(node.orelse))
        for handler, kind in zip(node.handlers, kinds):
            # A handler that can look at the exception, or raise it again, is translated for each class.
            looks = handler.name is not None or source.has(handler.body, gast.Raise)
            groups: dict[object, list[Path]] = {}
            waiting, raised = raised, []
            for path in waiting:
                caught = isinstance(path.value, kind)
                (groups.setdefault(looks and type(path.value), []) if caught else raised).append(path)
            for group in groups.values():
                ends += paths_through(functools.partial(self._handle, handler, group))
        state.exits += raised
        for path in state.pop_exits(since, "return", "break", "continue", "raise") if node.finalbody else ():
            state.resume(path)
            paths_through(functools.partial(self._finally, node, path))
        join(ends)
        self.block(node.finalbody)

    def _finally(self, node: gast.Try, path: Path) -> None:
        self.block(node.finalbody)
        leave(path.exit, path.value)

    def _handle(self, handler: gast.ExceptHandler, caught: list[Path]) -> None:
        error = caught[0].value
        join([dataclasses.replace(path, value=None) for path in caught])
        if handler.name is not None:
            self.assign(handler.name, error)
        self.handling.append(error)
        try:
            self.marked(lambda: self.block(handler.body), handler, handler.body, "this `except` handler")()
        finally:
            self.handling.pop()


def _note_outside_settings(node: gast.Try, kinds: list[object]) -> None:
    classes = [kind for kind in tf.nest.flatten(kinds) if isinstance(kind, type)]
    attributes = {getattr(part, "attr", None) for part in source.own_nodes(node.body)}
    sets = attributes & {"errstate", "simplefilter", "filterwarnings", "catch_warnings"}
    own = sets or current().float_errors or current().filters
    if not own and any(issubclass(kind, FloatingPointError | Warning) for kind in classes):
        note("np.seterr and warning filters from outside the callback don't make anything in it raise", matters=True)
