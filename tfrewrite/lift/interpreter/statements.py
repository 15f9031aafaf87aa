"""Runs the statements of a callback's source."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import importlib
import inspect
import os
from collections.abc import Callable, Iterator, Sequence
from types import FunctionType
from typing import Any

import gast
import tensorflow as tf

from tfrewrite.engine.rule import note
from tfrewrite.lift.arrays import float_errors
from tfrewrite.lift.interpreter import calls, coverage, expressions, lazy, loops, source
from tfrewrite.lift.interpreter.frames import Closure, Frame
from tfrewrite.lift.packages import is_installed
from tfrewrite.lift.values import attributes, containers, numbers, operators, subscripts
from tfrewrite.lift.values.branching import branch, catching, fail, followed, join, leave, natively, taken, throw
from tfrewrite.lift.values.kinds import UNBOUND, Dict, List, StandIn, Variable
from tfrewrite.lift.values.state import MAX_CALL_DEPTH, Limit, Refusal, run
from tfrewrite.report.errors import Bug, Decline, as_bug, gist, is_bug


class _LocatedLimit(Refusal, Limit):
    pass


@contextlib.contextmanager
def located(node: Any, frame: Frame) -> Iterator[None]:
    """Puts the user's innermost line, and the code there, into what is declined."""
    try:
        yield
    except (Refusal, Bug):
        raise
    except Exception as error:
        if run().in_library or (is_installed(frame.file) and run().depth > 1):
            raise
        if isinstance(error, RecursionError):
            error = Limit("its calls and branches are nested too deep")
        reason = str(error) if isinstance(error, Decline) else f"it can't be traced: {gist(error)}"
        if is_bug(error):
            reason = f"translating it {as_bug(error, 'tfrewrite')}"
        message = f"{os.path.basename(frame.file)}:{node.lineno}: in `{source.text(node)}`, {reason}"
        raise (_LocatedLimit if isinstance(error, Limit) else Refusal)(message) from error


def call_closure(function: Closure, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    state, node = run(), function.node
    if state.depth >= MAX_CALL_DEPTH:
        raise Limit(f"calls are nested more than {MAX_CALL_DEPTH} deep, which is the limit; write a loop instead")
    frame = Frame(source.local_names(node), function.outer, node, function.file)
    for name, value in _bound(function, args, kwargs).items():
        frame.store(name, value)
    for name in sorted(source.maybe_unbound(node)):
        frame.variables[name].bound = Variable(f"{name} is bound", False)
    if any(isinstance(part, gast.Yield | gast.YieldFrom) for part in source.own_nodes(source.body_of(node))):
        frame.yielded = List()
    state.depth += 1
    try:
        if isinstance(node, gast.Lambda):
            with located(node, frame):
                return expressions.evaluate(node.body, frame)
        body = lambda: catching("return", lambda: block(node.body, frame))
        return body() if frame.yielded is None else lazy.generated(frame.yielded, body)
    finally:
        state.depth -= 1


def block(nodes: Sequence[Any], frame: Frame) -> None:
    for node in nodes:
        with located(node, frame):
            run().step()
            if type(node) not in _RULES:
                raise Decline("this kind of statement can't be translated")
            _RULES[type(node)](node, frame)


def assign(target: Any, value: Any, frame: Frame) -> None:
    if isinstance(target, gast.Name):
        frame.store(target.id, value)
        if bound := getattr(frame.variable(target.id), "bound", None):
            bound.set(value is not UNBOUND)
    elif isinstance(target, gast.Subscript):
        subscripts.put(expressions.evaluate(target.value, frame), expressions.evaluate(target.slice, frame), value)
    elif isinstance(target, gast.Attribute):
        attributes.put(expressions.evaluate(target.value, frame), target.attr, value, label=source.text(target))
    else:
        star = next((i for i, part in enumerate(target.elts) if isinstance(part, gast.Starred)), None)
        value = containers.in_own_order(lazy.taken(value))
        items = list(containers.unpacked(value, len(target.elts) if star is None else None))
        if star is not None and len(items) >= len(target.elts) - 1:
            end = len(items) - (len(target.elts) - star - 1)
            items[star:end] = [List(items[star:end])]
        if len(items) != len(target.elts):
            throw(ValueError(f"{len(items)} values can't be unpacked into {len(target.elts)}"))
        for part, item in zip(target.elts, items):
            assign(part.value if isinstance(part, gast.Starred) else part, item, frame)


def _bound(function: Closure, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    given, kinds = function.node.args, inspect.Parameter
    positional = [*given.posonlyargs, *given.args]
    defaults = dict(zip((name.id for name in reversed(positional)), reversed(function.defaults)))
    defaults.update(function.keyword_defaults)
    groups = (given.posonlyargs, given.args, [given.vararg], given.kwonlyargs, [given.kwarg])
    order = (
        kinds.POSITIONAL_ONLY,
        kinds.POSITIONAL_OR_KEYWORD,
        kinds.VAR_POSITIONAL,
        kinds.KEYWORD_ONLY,
        kinds.VAR_KEYWORD,
    )
    parameters = [
        kinds(name.id, kind, default=defaults.get(name.id, kinds.empty))
        for names, kind in zip(groups, order)
        for name in filter(None, names)
    ]
    bound = natively(inspect.Signature(parameters).bind, *args, **kwargs)
    bound.apply_defaults()
    return {name: Dict(value) if isinstance(value, dict) else value for name, value in bound.arguments.items()}


def _assign(node: Any, frame: Frame) -> None:
    if node.value is not None:
        targets = node.targets if isinstance(node, gast.Assign) else [node.target]
        # Only a variable can hold a `Big` int.
        parts = node.value.elts if isinstance(node.value, gast.Tuple) else None
        if (
            parts
            and all(_are_names(getattr(target, "elts", [None])) for target in targets)
            and gast.Starred not in map(type, parts)
        ):
            value = tuple(expressions.operand(part, frame) for part in parts)
        else:
            value = (expressions.operand if _are_names(targets) else expressions.evaluate)(node.value, frame)
        for target in targets:
            assign(target, value, frame)


def _are_names(nodes: Sequence[Any]) -> bool:
    return all(isinstance(node, gast.Name) for node in nodes)


def _augmented(node: Any, frame: Frame) -> None:
    target, name = node.target, type(node.op).__name__
    if isinstance(target, gast.Subscript):
        container, key = expressions.evaluate(target.value, frame), expressions.evaluate(target.slice, frame)
        update = operators.binary if subscripts.is_array(container) else operators.in_place
        old = subscripts.get(container, key)
        subscripts.put(container, key, numbers.exact(update(old, expressions.operand(node.value, frame), name=name)))
    else:
        old = expressions.operand(target, frame)
        assign(target, operators.in_place(old, lazy.taken(expressions.operand(node.value, frame)), name=name), frame)


def _liveness(node: Any, frame: Frame) -> loops.Liveness:
    later = source.read_after(node, frame.node)
    dead = source.set_before_use(node) - later
    own = frame.variables.items()
    return loops.Liveness({v for name, v in own if name in dead}, {v for name, v in own if name in later})


def _for(node: Any, frame: Frame) -> None:
    def body(item: Any) -> None:
        assign(node.target, item, frame)
        block(node.body, frame)

    each = coverage.marked(body, node, node.body, frame, "the body of this loop")
    liveness, otherwise = _liveness(node, frame), lambda: block(node.orelse, frame)
    if isinstance(node.iter, gast.GeneratorExp) and len(node.iter.generators) == 1:
        return expressions.stream(node.iter, frame, each, liveness, otherwise)
    iterable = containers.in_own_order(lazy.taken(expressions.evaluate(node.iter, frame), whole=False))
    loops.for_each(iterable, each, liveness, otherwise)


def _while(node: Any, frame: Frame) -> None:
    test = functools.partial(expressions.condition, node.test, frame)
    body = coverage.marked(lambda: block(node.body, frame), node, node.body, frame, "the body of this loop")
    loops.repeat(test, body, _liveness(node, frame), lambda: block(node.orelse, frame))


def _try(node: Any, frame: Frame) -> None:
    state = run()
    since = len(state.exits)
    kinds = [BaseException if h.type is None else expressions.evaluate(h.type, frame) for h in node.handlers]
    _note_outside_settings(node, kinds)
    # A `finally` that leaves in its own way drops the exception.
    swallows = any(
        isinstance(part, gast.Return | gast.Break | gast.Continue) for part in source.own_nodes(node.finalbody)
    )
    paths = _guarded([*kinds, *[BaseException] * swallows], lambda: block(node.body, frame))
    raised = taken(since, "raise")
    ends = []
    for path in paths:
        state.resume(path)
        ends += followed(lambda: block(node.orelse, frame))
    for handler, kind in zip(node.handlers, kinds):
        caught = [path for path in raised if isinstance(path.value, kind)]
        raised = [path for path in raised if not isinstance(path.value, kind)]
        # A handler that can look at the exception, or raise it again, is translated for each class.
        looks = handler.name is not None or any(isinstance(part, gast.Raise) for part in source.own_nodes(handler.body))
        groups: dict[Any, list[Any]] = {}
        for path in caught:
            groups.setdefault(looks and type(path.value), []).append(path)
        for group in groups.values():
            ends += followed(functools.partial(_handle, handler, group, frame))
    state.exits += raised
    leaving = taken(since, "return", "break", "continue", "raise") if node.finalbody else []
    for path in leaving:
        state.resume(path)
        followed(functools.partial(_finally, node, frame, path))
    join(ends)
    block(node.finalbody, frame)


def _note_outside_settings(node: Any, kinds: list[Any]) -> None:
    classes = [kind for kind in tf.nest.flatten(kinds) if isinstance(kind, type)]
    settings = {part.attr for part in source.own_nodes(node.body) if isinstance(part, gast.Attribute)}
    own = (
        run().float_errors
        or run().filters
        or settings & {"errstate", "simplefilter", "filterwarnings", "catch_warnings"}
    )
    if not own and any(issubclass(kind, FloatingPointError | Warning) for kind in classes):
        note("np.seterr and warning filters from outside the callback don't make anything in it raise", matters=True)


def _finally(node: Any, frame: Frame, path: Any) -> None:
    block(node.finalbody, frame)
    leave(path.exit, path.value)


def _guarded(kinds: list[Any], code: Callable[[], None]) -> list[Any]:
    state, before = run(), list(run().caught)
    state.caught += kinds
    try:
        return followed(code)
    finally:
        state.caught = before


def _handle(handler: Any, caught: list[Any], frame: Frame) -> None:
    error = caught[0].value
    join([dataclasses.replace(path, value=None) for path in caught])
    if handler.name is not None:
        assign(handler.name, error, frame)
    frame.handling.append(error)
    try:
        coverage.marked(lambda: block(handler.body, frame), handler, handler.body, frame, "this `except` handler")()
    finally:
        frame.handling.pop()


def _raise(node: Any, frame: Frame) -> None:
    if node.exc is None:
        throw(frame.handling[-1])
    # The message is of no use in a graph, and often formats values that aren't known yet.
    error = expressions.evaluate(node.exc.func if isinstance(node.exc, gast.Call) else node.exc, frame)
    if isinstance(node.exc, gast.Call) and isinstance(error, Closure | FunctionType):
        error = expressions.evaluate(node.exc, frame)
    if isinstance(error, type) and issubclass(error, BaseException):
        error = error.__new__(error, f"at line {node.lineno}")
    throw(error if isinstance(error, BaseException) else Exception(f"at line {node.lineno}"))


def _assert(node: Any, frame: Frame) -> None:
    test = expressions.condition(node.test, frame)
    fail(tf.logical_not(test) if isinstance(test, tf.Tensor) else not test, AssertionError(f"at line {node.lineno}"))


def _with(node: Any, frame: Frame) -> None:
    with contextlib.ExitStack() as stack:
        for item in node.items:
            manager = expressions.evaluate(item.context_expr, frame)
            if isinstance(manager, StandIn):
                value = calls.call(attributes.get(manager, "__enter__"))
            elif isinstance(manager, float_errors.Context):
                value = stack.enter_context(float_errors.entered(manager))
            else:
                raise Decline("this context manager can't be translated")
            if item.optional_vars is not None:
                assign(item.optional_vars, value, frame)
        block(node.body, frame)


def _import(node: Any, frame: Frame) -> None:
    for alias in node.names:
        if isinstance(node, gast.Import):
            module = natively(importlib.import_module, alias.name)
            top = alias.name.partition(".")[0]
            frame.store(alias.asname or top, module if alias.asname else importlib.import_module(top))
        else:
            scope = frame.function.__globals__
            module = natively(__import__, node.module or "", scope, None, [alias.name], node.level)
            frame.store(alias.asname or alias.name, attributes.get(module, alias.name))


def _define(node: Any, frame: Frame) -> None:
    function: Any = expressions.closure(node, frame)
    for decorator in reversed(node.decorator_list):
        function = calls.call(expressions.evaluate(decorator, frame), function)
    frame.store(node.name, function)


def _delete(node: Any, frame: Frame) -> None:
    for target in node.targets:
        if isinstance(target, gast.Name):
            assign(target, UNBOUND, frame)
        elif isinstance(target, gast.Subscript):
            container = expressions.evaluate(target.value, frame)
            calls.call(attributes.get(container, "pop"), expressions.evaluate(target.slice, frame))
        else:
            raise Decline("this kind of statement can't be translated")


_RULES: dict[type, Callable[[Any, Frame], Any]] = {
    gast.Expr: lambda node, frame: expressions.evaluate(node.value, frame),
    gast.Assign: _assign,
    gast.AnnAssign: _assign,
    gast.AugAssign: _augmented,
    gast.Return: lambda node, frame: leave("return", node.value and expressions.evaluate(node.value, frame)),
    gast.If: lambda node, frame: branch(
        expressions.condition(node.test, frame),
        *coverage.sides(node, frame, lambda: block(node.body, frame), lambda: block(node.orelse, frame)),
    ),
    gast.For: _for,
    gast.While: _while,
    gast.Break: lambda node, frame: leave("break"),
    gast.Continue: lambda node, frame: leave("continue"),
    gast.Try: _try,
    gast.Raise: _raise,
    gast.Assert: _assert,
    gast.With: _with,
    gast.Import: _import,
    gast.ImportFrom: _import,
    gast.FunctionDef: _define,
    gast.Delete: _delete,
    **dict.fromkeys((gast.Pass, gast.Global, gast.Nonlocal), lambda node, frame: None),
}
