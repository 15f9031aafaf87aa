"""Evaluates the expressions of a callback's source."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import gast
import numpy as np

from tfrewrite.lift.interpreter import source
from tfrewrite.lift.interpreter.frames import Closure, Frame
from tfrewrite.lift.loops import unrolling
from tfrewrite.lift.loops.graph_loop import Liveness
from tfrewrite.lift.model.array import Kind, NoAxes, boolean, data_of, kind_of
from tfrewrite.lift.model.branching import Thunk, branch, raise_where
from tfrewrite.lift.model.operations import (
    attribute,
    binary,
    call,
    compare,
    contains,
    entries_of,
    get_item,
    set_attribute,
    set_item,
    truth,
    unary,
    unpacked,
)
from tfrewrite.lift.model.state import Kwargs, Test, current, negated, throw
from tfrewrite.lift.model.value import UNBOUND, of
from tfrewrite.lift.values import arithmetic, float_errors, lazy, mixed, numbers, text
from tfrewrite.lift.values.dicts import Table, constant_key
from tfrewrite.lift.values.lists import List
from tfrewrite.lift.values.objects import Super
from tfrewrite.lift.values.sets import in_own_order, to_set
from tfrewrite.report.errors import Decline

# These want a float, so an int of any size will do.
_OF_FLOATS = (float, math.sqrt, math.log, math.log2, math.log10, np.float32, np.float64)
_MAKING_ARRAYS = (np.array, np.asarray, np.zeros, np.ones, np.empty, np.full, np.zeros_like, np.ones_like)
_IGNORING_ORDER = (sorted, len, sum, min, max, any, all, set, frozenset, bool, isinstance, type)


class Expressions(Frame):
    """A scope in which expressions can be evaluated, and assigned to."""

    def evaluate(self, node: gast.expr) -> Any:
        return numbers.exact(self.operand(node))

    def operand(self, node: gast.expr) -> Any:
        """An expression's value, which may be a `Big` int."""
        current().step()
        match node:
            case gast.Constant(value=value):
                return value
            case gast.Name(id=name):
                return self._name(name)
            case gast.Attribute():
                return attribute(self.evaluate(node.value), node.attr, label=source.text(node))
            case gast.Subscript():
                return get_item(self.evaluate(node.value), self.evaluate(node.slice))
            case gast.Call():
                return self._call(node)
            case gast.BinOp():
                return binary(self.operand(node.left), self.operand(node.right), name=type(node.op).__name__)
            case gast.UnaryOp():
                return unary(self.operand(node.operand), name=type(node.op).__name__)
            case gast.Compare():
                return self._compare(node, self.operand(node.left))
            case gast.BoolOp():
                return _short_circuit(node, self.evaluate)
            case gast.IfExp():
                return branch(self.condition(node.test), *self.sides(node, self.evaluate))
            case gast.Slice():
                return slice(*(part and self.evaluate(part) for part in (node.lower, node.upper, node.step)))
            case gast.Tuple():
                return tuple(self._entries(node.elts))
            case gast.List():
                return List(self._entries(node.elts, entries_of))
            case gast.Set():
                return to_set(List(self._entries(node.elts)))
            case gast.Dict():
                return self._dict(node)
            case gast.ListComp():
                return self._listed(node)
            case gast.SetComp():
                return to_set(self._listed(node))
            case gast.DictComp():
                table = Table({})
                self._generate(node, lambda own: set_item(table, own.evaluate(node.key), own.evaluate(node.value)))
                return table
            case gast.GeneratorExp():
                return lazy.made(functools.partial(self._listed, node, self.all_items(node.generators[0].iter)))
            case gast.Lambda():
                return self.closure(node)
            case gast.NamedExpr():
                self.assign(node.target, value := self.evaluate(node.value))
                return value
            case gast.Yield() | gast.YieldFrom() if self.yielded is not None:
                lazy.yielding(self.yielded, value := node.value and self.evaluate(node.value))
                return self.yielded.extend(lazy.consume(value) if isinstance(node, gast.YieldFrom) else (value,))
            case gast.JoinedStr():
                return text.joined([self.evaluate(part) for part in node.values])
            case gast.FormattedValue():
                spec = "" if node.format_spec is None else self.evaluate(node.format_spec)
                return text.formatted(self.evaluate(node.value), spec, node.conversion)
        raise Decline(f"`{source.text(node)}` is a kind of expression that can't be translated")

    def condition(self, node: gast.expr) -> Test:
        """An expression's truth. `and`, `or` and `not` work on truths here, whatever their operands are."""
        match node:
            case gast.UnaryOp(op=gast.Not()):
                return negated(self.condition(node.operand))
            case gast.BoolOp():
                return truth(_short_circuit(node, lambda part: boolean(self.condition(part))))
        return truth(self.evaluate(node))

    def assign(self, target: gast.expr, value: object) -> None:
        match target:
            case gast.Name(id=name):
                self.store(name, value)
                if bound := self.visible[name].bound:
                    bound.set(value is not UNBOUND)
            case gast.Subscript():
                set_item(self.evaluate(target.value), self.evaluate(target.slice), value)
            case gast.Attribute():
                set_attribute(self.evaluate(target.value), target.attr, value, label=source.text(target))
            case gast.Starred():
                self.assign(target.value, value)
            case _:
                self._unpack(target.elts, in_own_order(lazy.consume(value)))

    def closure(self, node: gast.FunctionDef | gast.Lambda) -> Closure:
        named = zip(node.args.kwonlyargs, node.args.kw_defaults)
        keyword_defaults = {name.id: self.evaluate(default) for name, default in named if default is not None}
        return Closure(node, self, self.file, list(map(self.evaluate, node.args.defaults)), keyword_defaults)

    def all_items(self, node: gast.expr) -> Any:
        """The value of an expression, all of whose items are then taken in order."""
        return in_own_order(lazy.consume(self.evaluate(node)))

    def stream(
        self, node: gast.GeneratorExp, body: Callable[[Any], None], liveness: Liveness, otherwise: Thunk
    ) -> None:
        """A loop over a generator expression with one `for`. As in Python, it makes each item just before its pass."""
        (part,), inner = node.generators, self._inner(node)
        one = functools.partial(inner._with_item, part, lambda: body(inner.evaluate(node.elt)))
        own = Liveness(liveness.dead | set(inner.variables.values()), liveness.later)
        unrolling.for_each(self.all_items(part.iter), one, own, otherwise)

    def _name(self, name: str) -> Any:
        value = self.load(name)
        if name in self.visible and (bound := self.visible[name].bound) is not None:
            raise_where(negated(truth(bound.get())), UnboundLocalError(f"`{name}` has no value yet"), rare=True)
        return value

    def _compare(self, node: gast.Compare, left: object, position: int = 0) -> Any:
        right, name = self.operand(node.comparators[position]), type(node.ops[position]).__name__
        if name in ("In", "NotIn"):
            left, right = numbers.exact(left), lazy.consume(right, whole=False)
            result = contains(right, left)
        else:
            result = arithmetic.identical(left, right) if name in ("Is", "IsNot") else compare(left, right, name=name)
        result = unary(result, name="Not") if name in ("NotIn", "IsNot") else result
        if position == len(node.ops) - 1:
            return result
        return branch(truth(result), lambda: self._compare(node, right, position + 1), lambda: result)

    def _entries(self, nodes: Sequence[gast.expr], spread: Callable[[Any], Sequence[Any]] = unpacked) -> list[Any]:
        items: list[Any] = []
        for node in nodes:
            items += spread(self.all_items(node.value)) if isinstance(node, gast.Starred) else [self.evaluate(node)]
        return items

    def _unpack(self, targets: Sequence[gast.expr], value: object) -> None:
        star = next((i for i, part in enumerate(targets) if isinstance(part, gast.Starred)), None)
        items = list(unpacked(value, len(targets) if star is None else None))
        if star is not None and len(items) >= len(targets) - 1:
            end = len(items) - (len(targets) - star - 1)
            items[star:end] = [List(items[star:end])]
        if len(items) != len(targets):
            throw(ValueError(f"{len(items)} values can't be unpacked into {len(targets)}"))
        for target, item in zip(targets, items):
            self.assign(target, item)

    def _call(self, node: gast.Call) -> Any:
        function = self.evaluate(node.func)
        if function is super and not node.args:
            return Super(self.load("__class__"), self.load(source.parameters(self.node)[0]))
        if float_errors.only_reports(function):
            return None
        among = lambda functions: any(function is other for other in functions)
        if among(_OF_FLOATS) and len(node.args) == 1 and not isinstance(node.args[0], gast.Starred):
            args = [numbers.inexact(self.operand(node.args[0]))]
        else:
            args = self._entries(node.args)
        kwargs: Kwargs = {}
        for keyword in node.keywords:
            value = self.evaluate(keyword.value)
            kwargs.update(value.get() if keyword.arg is None else {keyword.arg: value})
        library = of(function).is_library_call()
        if library and callable(function) and not among(_IGNORING_ORDER):
            args = list(map(in_own_order, args))
        with self.located(node):
            result = lazy.user_call(
                function, args, lambda *given: call(function, *given, **kwargs), takes_items=library
            )
        if among(_MAKING_ARRAYS) and mixed.is_number(result) and kind_of(result) == Kind.NUMPY:
            same = function is np.asarray and isinstance(args[0], NoAxes) and not node.args[1:]
            return args[0] if same else NoAxes(data_of(result))
        return result

    def _dict(self, node: gast.Dict) -> Table:
        found = {}
        for key, value in zip(node.keys, node.values):
            if key is None:
                found.update(self.evaluate(value).get())
            else:
                found[constant_key(self.evaluate(key))] = self.evaluate(value)
        return Table(found)

    def _listed(self, node: gast.expr, first: object = None) -> List:
        result = List()
        self._generate(node, lambda inner: result.append(inner.evaluate(node.elt)), first)
        return result

    def _generate(self, node: gast.expr, add: Callable[[Expressions], None], first: object = None) -> None:
        """Runs a comprehension's loops. `first` is what the outermost runs over, if that is evaluated already."""
        inner = self._inner(node)

        def generate(position: int) -> None:
            if position == len(node.generators):
                return add(inner)
            part = node.generators[position]
            own = {inner.variables[name.id] for p in node.generators[position:] for name in source.names_in(p.target)}
            iterable = (inner if position else self).all_items(part.iter) if position or first is None else first
            body = functools.partial(inner._with_item, part, lambda: generate(position + 1))
            unrolling.for_each(iterable, body, Liveness(dead=own))

        generate(0)

    def _inner(self, node: gast.expr) -> Expressions:
        targets = {name.id for part in node.generators for name in source.names_in(part.target)}
        return Expressions(targets, self, self.node, self.file)

    def _with_item(self, part: gast.comprehension, then: Thunk, item: object) -> None:
        self.assign(part.target, item)
        filtered = lambda tests: branch(self.condition(tests[0]), lambda: filtered(tests[1:])) if tests else then()
        filtered(part.ifs)


def _short_circuit(node: gast.BoolOp, value_of: Callable[[Any], Any], position: int = 0) -> Any:
    value = value_of(node.values[position])
    if position == len(node.values) - 1:
        return value
    sides = (lambda: _short_circuit(node, value_of, position + 1), lambda: value)
    return branch(truth(value), *(sides if isinstance(node.op, gast.And) else sides[::-1]))
