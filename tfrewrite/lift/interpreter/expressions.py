"""Evaluates the expressions of a callback's source."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import gast
import numpy as np
import tensorflow as tf

from tfrewrite.lift.builtins import text
from tfrewrite.lift.interpreter import calls, coverage, lazy, loops, source, statements
from tfrewrite.lift.interpreter.frames import Closure, Frame
from tfrewrite.lift.values import attributes, containers, mixed, numbers, operators, subscripts, tables
from tfrewrite.lift.values.branching import branch, fail
from tfrewrite.lift.values.kinds import Dict, Kind, List, Native, NoAxes, data_of, kind_of
from tfrewrite.lift.values.state import run
from tfrewrite.report.errors import Decline

# These want a float, so an int of any size will do.
_OF_FLOATS = (float, math.sqrt, math.log, math.log2, math.log10, np.float32, np.float64)
_MAKING_ARRAYS = (np.array, np.asarray, np.zeros, np.ones, np.empty, np.full, np.zeros_like, np.ones_like)
_IGNORING_ORDER = (sorted, len, sum, min, max, any, all, set, frozenset, bool, isinstance, type)


def evaluate(node: Any, frame: Frame) -> Any:
    return numbers.exact(operand(node, frame))


def operand(node: Any, frame: Frame) -> Any:
    """An expression's value, which may be a `Big` int."""
    run().step()
    rule = _RULES.get(type(node))
    if rule is None:
        raise Decline(f"`{source.text(node)}` is a kind of expression that can't be translated")
    return rule(node, frame)


def condition(node: Any, frame: Frame) -> bool | tf.Tensor:
    """An expression's truth. `and`, `or` and `not` work on truths here, whatever their operands are."""
    if isinstance(node, gast.UnaryOp) and isinstance(node.op, gast.Not):
        test = condition(node.operand, frame)
        return tf.logical_not(test) if isinstance(test, tf.Tensor) else not test
    if isinstance(node, gast.BoolOp):
        return operators.truth(_short_circuit(node, lambda part: operators.boolean(condition(part, frame))))
    return operators.truth(evaluate(node, frame))


def closure(node: Any, frame: Frame) -> Closure:
    named = zip(node.args.kwonlyargs, node.args.kw_defaults)
    keyword_defaults = {name.id: evaluate(default, frame) for name, default in named if default is not None}
    return Closure(node, frame, frame.file, [evaluate(d, frame) for d in node.args.defaults], keyword_defaults)


def _short_circuit(node: Any, value_of: Callable[[Any], Any], position: int = 0) -> Any:
    value = value_of(node.values[position])
    if position == len(node.values) - 1:
        return value
    sides = (lambda: _short_circuit(node, value_of, position + 1), lambda: value)
    return branch(operators.truth(value), *(sides if isinstance(node.op, gast.And) else sides[::-1]))


def _compare(node: Any, frame: Frame) -> Any:
    def chain(left: Any, position: int) -> Any:
        right, name = operand(node.comparators[position], frame), type(node.ops[position]).__name__
        if name in ("In", "NotIn"):
            left, right = numbers.exact(left), lazy.taken(right, whole=False)
        result = operators.compare(left, right, name=name)
        if position == len(node.ops) - 1:
            return result
        return branch(operators.truth(result), lambda: chain(right, position + 1), lambda: result)

    return chain(operand(node.left, frame), 0)


def _entries(nodes: Sequence[Any], frame: Frame, spread: Callable[[Any], Any] = containers.unpacked) -> list[Any]:
    items: list[Any] = []
    for node in nodes:
        items += spread(all_items(node.value, frame)) if isinstance(node, gast.Starred) else [evaluate(node, frame)]
    return items


def all_items(node: Any, frame: Frame) -> Any:
    """The value of an expression, all of whose items are then taken in order."""
    return containers.in_own_order(lazy.taken(evaluate(node, frame)))


def _name(node: Any, frame: Frame) -> Any:
    value, variable = frame.load(node.id), frame.variable(node.id)
    if variable is not None and variable.bound is not None:
        unbound = operators.truth(operators.unary(variable.bound.get(), name="Not"))
        fail(unbound, UnboundLocalError(f"`{node.id}` has no value yet"), rare=True)
    return value


def _call(node: Any, frame: Frame) -> Any:
    function = evaluate(node.func, frame)
    if function is super and not node.args:
        return attributes.Super(frame.load("__class__"), frame.load(source.parameters(frame.node)[0]))
    if calls.only_reports(function):
        return None
    among = lambda functions: any(function is other for other in functions)
    if among(_OF_FLOATS) and len(node.args) == 1 and not isinstance(node.args[0], gast.Starred):
        args = [numbers.inexact(operand(node.args[0], frame))]
    else:
        args = _entries(node.args, frame)
    kwargs = dict[str, Any]()
    for keyword in node.keywords:
        value = evaluate(keyword.value, frame)
        kwargs.update(value.get() if keyword.arg is None else {keyword.arg: value})
    library = calls.is_library_call(function)
    if library and not isinstance(function, Native) and not among(_IGNORING_ORDER):
        args = list(map(containers.in_own_order, args))
    with statements.located(node, frame):
        result = lazy.call(function, args, lambda *given: calls.call(function, *given, **kwargs), takes_items=library)
    if among(_MAKING_ARRAYS) and mixed.is_number(result) and kind_of(result) == Kind.NUMPY:
        return (
            args[0]
            if function is np.asarray and isinstance(args[0], NoAxes) and not node.args[1:]
            else NoAxes(data_of(result))
        )
    return result


def _dict(node: Any, frame: Frame) -> Dict:
    found = {}
    for key, value in zip(node.keys, node.values):
        if key is None:
            found.update(evaluate(value, frame).get())
        else:
            found[containers.key(evaluate(key, frame))] = evaluate(value, frame)
    return tables.Table(found)


def stream(node: Any, frame: Frame, body: Callable[[Any], None], liveness: loops.Liveness, otherwise: Any) -> None:
    """A loop over a generator expression with one `for`. As in Python, it makes each item just before its pass."""
    (part,) = node.generators
    inner = Frame({name.id for name in source.names_in(part.target)}, frame, frame.node, frame.file)

    def one(item: Any) -> None:
        statements.assign(part.target, item, inner)
        _filtered(part.ifs, inner, lambda: body(evaluate(node.elt, inner)))

    own = loops.Liveness(liveness.dead | set(inner.variables.values()), liveness.later)
    loops.for_each(all_items(part.iter, frame), one, own, otherwise)


def _filtered(tests: Sequence[Any], frame: Frame, then: Callable[[], None]) -> None:
    if tests:
        branch(condition(tests[0], frame), lambda: _filtered(tests[1:], frame, then))
    else:
        then()


def _generator(node: Any, frame: Frame) -> Any:
    first = all_items(node.generators[0].iter, frame)
    return lazy.made(lambda: _comprehension(node, frame, first))


def _comprehension(node: Any, frame: Frame, first: Any = None) -> Any:
    targets = {name.id for part in node.generators for name in source.names_in(part.target)}
    inner = Frame(targets, frame, frame.node, frame.file)
    result: Any = tables.Table({}) if isinstance(node, gast.DictComp) else List()

    def add() -> None:
        if isinstance(result, Dict):
            subscripts.put(result, evaluate(node.key, inner), evaluate(node.value, inner))
        else:
            result.extend([evaluate(node.elt, inner)])

    def generate(position: int) -> None:
        if position == len(node.generators):
            return add()
        part = node.generators[position]

        def body(item: Any) -> None:
            statements.assign(part.target, item, inner)
            _filtered(part.ifs, inner, functools.partial(generate, position + 1))

        own = {inner.variables[name.id] for p in node.generators[position:] for name in source.names_in(p.target)}
        iterable = all_items(part.iter, inner if position else frame) if position or first is None else first
        loops.for_each(iterable, body, loops.Liveness(dead=own))

    generate(0)
    return containers.to_set(result) if isinstance(node, gast.SetComp) else result


def _named(node: Any, frame: Frame) -> Any:
    value = evaluate(node.value, frame)
    statements.assign(node.target, value, frame)
    return value


def _yield(node: Any, frame: Frame) -> None:
    assert frame.yielded is not None
    value = None if node.value is None else evaluate(node.value, frame)
    lazy.yielding(frame.yielded, value)
    frame.yielded.extend(containers.entries(lazy.taken(value)) if isinstance(node, gast.YieldFrom) else [value])


def _formatted(node: Any, frame: Frame) -> Any:
    spec = "" if node.format_spec is None else evaluate(node.format_spec, frame)
    return text.formatted(evaluate(node.value, frame), spec, node.conversion)


def _slice(node: Any, frame: Frame) -> slice:
    return slice(*(None if part is None else evaluate(part, frame) for part in (node.lower, node.upper, node.step)))


_RULES: dict[type, Callable[[Any, Frame], Any]] = {
    gast.Constant: lambda node, frame: node.value,
    gast.Name: _name,
    gast.Attribute: lambda node, frame: attributes.get(evaluate(node.value, frame), node.attr, label=source.text(node)),
    gast.Subscript: lambda node, frame: subscripts.get(evaluate(node.value, frame), evaluate(node.slice, frame)),
    gast.Slice: _slice,
    gast.BinOp: lambda node, frame: operators.binary(
        operand(node.left, frame), operand(node.right, frame), name=type(node.op).__name__
    ),
    gast.UnaryOp: lambda node, frame: operators.unary(operand(node.operand, frame), name=type(node.op).__name__),
    gast.BoolOp: lambda node, frame: _short_circuit(node, lambda part: evaluate(part, frame)),
    gast.Compare: _compare,
    gast.IfExp: lambda node, frame: branch(
        condition(node.test, frame),
        *coverage.sides(node, frame, lambda: evaluate(node.body, frame), lambda: evaluate(node.orelse, frame)),
    ),
    gast.Call: _call,
    gast.Lambda: closure,
    gast.Tuple: lambda node, frame: tuple(_entries(node.elts, frame)),
    gast.List: lambda node, frame: List(_entries(node.elts, frame, containers.entries)),
    gast.Set: lambda node, frame: containers.to_set(List(_entries(node.elts, frame))),
    gast.Dict: _dict,
    gast.ListComp: _comprehension,
    gast.SetComp: _comprehension,
    gast.DictComp: _comprehension,
    gast.GeneratorExp: _generator,
    gast.NamedExpr: _named,
    gast.Yield: _yield,
    gast.YieldFrom: _yield,
    gast.JoinedStr: lambda node, frame: text.joined([evaluate(part, frame) for part in node.values]),
    gast.FormattedValue: _formatted,
}
