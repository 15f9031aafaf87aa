"""Reads a generator function that loops over a list, an array or a data frame as a Sequence.

What comes before and after its loop is what happens between epochs, and the loop's body makes one batch:

    def generator():
        ...                     # once
        while True:             # optional
            ...                 # between epochs
            for item in items:
                ...
                yield batch
            ...                 # between epochs
"""

from __future__ import annotations

import ast
import inspect
import itertools
import linecache
import os
import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from types import CodeType
from typing import Any

from tfrewrite.lift.pipelines.overlay import nth
from tfrewrite.report.errors import Decline, ForeignError, foreign_code

_DRAWS = ("permutation", "sample", "shuffle", "choice")
_STATE = "_state"
_BATCHES_IN_ENDLESS_EPOCH = 64
_numbers = itertools.count()


@dataclass(frozen=True)
class Loop:
    #: Its attributes are the generator's variables, and its items the batches.
    sequence: Any
    between_epochs: list[Callable[[Any], Any]]
    #: What the loop runs over, given `sequence`.
    iterable: Callable[[Any], Any]
    endless: bool


def of(generator: Any, arguments: Sequence[Any] = ()) -> Loop:
    """Runs the statements before the loop. Raises `Decline`."""
    code, scope, variables = _frame(generator, arguments)
    definition, lines = _definition(code, scope)
    once, statements, endless = [], definition.body, _is_endless(definition.body[-1])
    if endless:
        once, statements = definition.body[:-1], definition.body[-1].body  # type: ignore[attr-defined]
        statements = [_as_loop(statements)] if _is_yield(statements[-1]) else statements
    loops = [node for node in statements if _has(node, ast.Yield, ast.YieldFrom)]
    if len(loops) != 1 or any(_has(node, ast.Yield, ast.YieldFrom) for node in once) or not _is_plain(loops[0]):
        raise Decline("only a generator whose one loop ends in its one `yield` is translated")
    if _has(definition, ast.Global, ast.Nonlocal):
        raise Decline("it changes a variable that is not its own")
    loop: Any = loops[0]
    position = statements.index(loop)
    before, after = [*statements[:position], *_hoisted_draws(loop)], statements[position + 1 :]
    if any(map(_leaves, [*once, *before, *after])):
        raise Decline("it may end elsewhere than at the end of its loop")
    names = sorted({*variables, *_names([*once, *before, *after], ast.Store)})
    if carried := _carried(loop, names):
        raise Decline(f"`{carried}` carries over from one batch to the next")
    writer = _Writer(code, scope, names)
    sequence = type(code.co_name, (), {"__getitem__": writer.batch(loop, lines), "_nth": staticmethod(nth)})()
    vars(sequence).update(variables)
    try:
        with foreign_code():
            writer.update([*once, *before])(sequence)
    except ForeignError as failed:
        raise Decline(f"it fails before its loop: {failed}") from failed.error
    # A new pass over a generator that ends starts from its first line, with the arguments that it was given.
    between = [writer.update(after), writer.update(before, {} if endless else variables)]
    return Loop(sequence, between, writer.value(loop.iter), endless)


class _Writer:
    """Makes functions of the generator's statements. Each takes the object whose attributes are its variables."""

    def __init__(self, code: CodeType, scope: dict[str, Any], names: list[str]) -> None:
        self._code, self._scope, self._names = code, scope, names

    def batch(self, loop: ast.For, lines: list[str]) -> Callable[..., Any]:
        """Its lines keep their numbers, so that a refusal names the user's own."""
        first, last = loop.body[0], loop.body[-1]
        result = ast.unparse(last.value.value)  # type: ignore[attr-defined]
        is_inline = bool(lines[first.lineno - 1][: first.col_offset].strip())
        indent = " " if is_inline else lines[first.lineno - 1][: first.col_offset]
        item = f"{ast.unparse(loop.target)} = {_STATE}._nth(({ast.unparse(loop.iter)}), _index)"
        head = [f"def batch({_STATE}, _index):", f"{indent}{self._loads([loop.iter, *loop.body])}; {item}"]
        body = (
            [f" {ast.unparse(node)}" for node in loop.body[:-1]]
            if is_inline
            else lines[first.lineno - 1 : last.lineno - 1]
        )
        return self._defined("batch", first.lineno - 3, [*head, *body, f"{indent}return {result}"])

    def update(self, statements: list[ast.stmt], restored: dict[str, Any] | None = None) -> Callable[[Any], None]:
        loads = [f"if hasattr({_STATE}, {name!r}): {name} = {_STATE}.{name}" for name in self._used(statements)]
        body = "\n".join([*loads, *map(ast.unparse, statements), "return locals()"])
        run = self._defined("update", 0, [f"def update({_STATE}):", *textwrap.indent(body, " ").splitlines()])
        rebound = {name: value for name, value in (restored or {}).items() if name in _names(statements, ast.Store)}
        names = self._names

        def update(state: Any) -> None:
            vars(state).update(rebound)
            vars(state).update({name: value for name, value in run(state).items() if name in names})

        return update

    def value(self, expression: ast.expr) -> Callable[[Any], Any]:
        body = f" {self._loads([expression])}; return {ast.unparse(expression)}"
        return self._defined("value", expression.lineno - 2, [f"def value({_STATE}):", body])

    def _used(self, nodes: Iterable[ast.AST]) -> list[str]:
        return sorted(_names(nodes, ast.Load).intersection(self._names))

    def _loads(self, nodes: Iterable[ast.AST]) -> str:
        return "; ".join(f"{name} = {_STATE}.{name}" for name in self._used(nodes)) or "pass"

    def _defined(self, name: str, blank_lines: int, lines: list[str]) -> Callable[..., Any]:
        folder, file = os.path.split(self._code.co_filename)
        path = os.path.join(folder, f"<{self._code.co_name} {next(_numbers)}>", file)
        text = "\n" * max(blank_lines, 0) + "\n".join(lines) + "\n"
        linecache.cache[path] = len(text), None, text.splitlines(keepends=True), path
        defined: dict[str, Callable[..., Any]] = {}
        exec(compile(text, path, "exec"), self._scope, defined)
        return defined[name]


def _frame(generator: Any, arguments: Sequence[Any]) -> tuple[CodeType, dict[str, Any], dict[str, Any]]:
    """Making a generator runs none of its code, and binds its arguments and what it closes over."""
    started = generator(*arguments) if callable(generator) else generator
    if inspect.getgeneratorstate(started) != inspect.GEN_CREATED:
        raise Decline("it has been started; pass the generator's function, or a new generator")
    return started.gi_code, started.gi_frame.f_globals, dict(started.gi_frame.f_locals)


def _definition(code: CodeType, scope: dict[str, Any]) -> tuple[ast.FunctionDef, list[str]]:
    text = "".join(linecache.getlines(code.co_filename, scope))
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            if code.co_firstlineno in (node.lineno, *(decorator.lineno for decorator in node.decorator_list)):
                return node, text.split("\n")
    raise Decline("it has no `def` whose source can be found")


def _is_endless(node: ast.stmt) -> bool:
    return isinstance(node, ast.While) and isinstance(node.test, ast.Constant) and bool(node.test.value)


def _is_yield(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Yield) and node.value.value is not None


def _as_loop(statements: list[ast.stmt]) -> ast.stmt:
    """The body of a `while True` that makes one batch, as a loop over the batches of an arbitrary epoch."""
    loop: Any = ast.parse(f"for _batch in range({_BATCHES_IN_ENDLESS_EPOCH}): pass").body[0]
    loop.body = statements
    return loop  # type: ignore[no-any-return]


def _is_plain(loop: ast.stmt) -> bool:
    if not isinstance(loop, ast.For) or loop.orelse:
        return False
    *others, last = loop.body
    return _is_yield(last) and not any(_has(node, ast.Yield, ast.YieldFrom) or _leaves(node) for node in others)


def _leaves(node: ast.AST, *, in_loop: bool = False) -> bool:
    """Whether it can skip a batch, or end the epoch early."""
    if isinstance(node, ast.FunctionDef | ast.Lambda):
        return False
    if isinstance(node, ast.Return) or (isinstance(node, ast.Break | ast.Continue) and not in_loop):
        return True
    in_loop = in_loop or isinstance(node, ast.For | ast.While)
    return any(_leaves(child, in_loop=in_loop) for child in ast.iter_child_nodes(node))


def _hoisted_draws(loop: ast.For) -> list[ast.stmt]:
    """In `for i in np.random.permutation(n)` the draw belongs to the epoch, not to each batch."""
    hoisted: list[ast.stmt] = []

    class Hoisting(ast.NodeTransformer):
        def visit_Call(self, node: ast.Call) -> ast.AST:
            if getattr(node.func, "attr", getattr(node.func, "id", "")) not in _DRAWS:
                return self.generic_visit(node)
            name = f"drawn_{len(hoisted)}"
            hoisted.append(ast.parse(f"{name} = {ast.unparse(node)}").body[0])
            return ast.copy_location(ast.Name(name, ast.Load()), node)

    loop.iter = Hoisting().visit(loop.iter)
    return hoisted


def _carried(loop: ast.For, names: list[str]) -> str | None:
    """A variable that the body assigns, and may have read before."""
    assigned, fresh = _names(loop.body, ast.Store).intersection(names), _names([loop.target], ast.Store)
    for node in loop.body:
        read = _names([node], ast.Load) | _names(
            [n.target for n in ast.walk(node) if isinstance(n, ast.AugAssign)], ast.Store
        )
        if stale := (read & assigned) - fresh:
            return min(stale)
        fresh |= _names([node], ast.Store) if isinstance(node, ast.Assign) else set()
    return min(assigned & _names([loop.iter], ast.Load), default=None)


def _has(node: ast.AST, *kinds: type) -> bool:
    return any(isinstance(inner, kinds) for inner in ast.walk(node))


def _names(nodes: Iterable[ast.AST], use: type) -> set[str]:
    every = [inner for node in nodes for inner in ast.walk(node)]
    names = {node.id for node in every if isinstance(node, ast.Name) and isinstance(node.ctx, use)}
    if use is ast.Store:
        names |= {node.name for node in every if isinstance(node, ast.FunctionDef)}
        names |= {node.asname or node.name.partition(".")[0] for node in every if isinstance(node, ast.alias)}
    return names
