"""Finds the syntax tree of a function, and answers questions about the names in it."""

from __future__ import annotations

import ast
import collections
import functools
import linecache
from collections.abc import Iterable, Iterator, Sequence
from types import CodeType
from typing import Any

import gast

from tfrewrite._tf.callbacks import before_autograph

FUNCTIONS = (gast.FunctionDef, gast.Lambda)
_SCOPES = (*FUNCTIONS, gast.ClassDef)
_COMPREHENSIONS = (gast.ListComp, gast.SetComp, gast.DictComp, gast.GeneratorExp)


def definition(code: CodeType, namespace: dict[str, Any]) -> tuple[gast.AST, str] | None:
    """The `def` or `lambda` that the user wrote for this code, and its file. None if there is no source."""
    node = _node_of(code, namespace)
    if node is not None and not hasattr(node, "local_names"):
        _mangle_private_names(node, code)
    original = before_autograph(code.co_filename) if "__autograph_generated_file" in code.co_filename else None
    if node is None or original is None:
        return node and (node, code.co_filename)
    # AutoGraph has also converted the functions that are defined inside the one that it was given.
    outer = _node_of(original, namespace)
    return outer and (_counterpart(node, outer, code), original.co_filename)


def _mangle_private_names(node: gast.AST, code: CodeType) -> None:
    """In a class, `self.__load` means `self._Class__load`. The compiled code has the full names."""
    for inner in only(gast.Attribute, gast.walk(node)):
        if inner.attr.startswith("__") and not inner.attr.endswith("__"):
            inner.attr = next((name for name in _names_used(code) if name.endswith(inner.attr)), inner.attr)


def _names_used(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in only(CodeType, code.co_consts):
        yield from _names_used(inner)


def text(node: gast.AST) -> str:
    line = ast.unparse(gast.gast_to_ast(node)).splitlines()[0]
    return line if len(line) <= 70 else line[:69] + "…"


def parameters(node: gast.AST) -> list[str]:
    given = node.args
    return [n.id for n in (*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg) if n]


def body_of(node: gast.AST) -> list[gast.AST]:
    return node.body if isinstance(node.body, list) else [node.body]


def local_names(node: gast.AST) -> set[str]:
    if not hasattr(node, "local_names"):
        names, outer = set(parameters(node)), set()
        for child in own_nodes(body_of(node)):
            match child:
                case gast.Name(ctx=gast.Store() | gast.Del() | gast.Param()):
                    names.add(child.id)
                case gast.FunctionDef() | gast.ClassDef():
                    names.add(child.name)
                case gast.alias():
                    names.add(child.asname or child.name.partition(".")[0])
                case gast.Global() | gast.Nonlocal():
                    outer.update(child.names)
        node.local_names = names - outer
    return node.local_names


def own_nodes(roots: Sequence[gast.AST]) -> Iterator[gast.AST]:
    """The nodes that run in this scope. A comprehension's targets are its own."""
    for node in roots:
        yield node
        if isinstance(node, gast.comprehension):
            yield from own_nodes([node.iter, *node.ifs])
        elif not isinstance(node, _SCOPES):
            yield from own_nodes(list(gast.iter_child_nodes(node)))


def only(kinds: Any, nodes: Iterable[gast.AST]) -> list[gast.AST]:
    return [node for node in nodes if isinstance(node, kinds)]


def has(roots: Sequence[gast.AST], *kinds: type) -> bool:
    """Whether a node of one of these kinds runs in this scope."""
    return bool(only(kinds, own_nodes(roots)))


def names_in(node: gast.AST) -> list[gast.Name]:
    return only(gast.Name, gast.walk(node))


def maybe_unbound(function: gast.AST) -> set[str]:
    """The variables that some path may read before it has assigned them."""
    if not hasattr(function, "maybe_unbound"):
        found: set[str] = set()
        _assigned(only(gast.stmt, body_of(function)), set(parameters(function)), found)
        others = only((gast.FunctionDef, gast.alias), own_nodes(body_of(function)))
        otherwise_bound = {getattr(node, "asname", None) or node.name.partition(".")[0] for node in others}
        function.maybe_unbound = (found & local_names(function)) - otherwise_bound - set(parameters(function))
    return function.maybe_unbound


def _assigned(statements: Sequence[gast.AST], sure: set[str], unsure: set[str]) -> set[str] | None:
    """The names that surely have values after the statements, or None if those never reach their end."""
    for node in statements:
        body, orelse, handlers, final = (
            getattr(node, part, []) for part in ("body", "orelse", "handlers", "finalbody")
        )
        head = [child for child in gast.iter_child_nodes(node) if child not in (*body, *orelse, *handlers, *final)]
        names = only(gast.Name, own_nodes(head))
        read, within = filter(_is_read, names), sure | {name.id for name in names if isinstance(name.ctx, gast.Store)}
        ways = [(body, within)]
        match node:
            case gast.FunctionDef() | gast.ClassDef():
                continue
            case gast.Return() | gast.Raise() | gast.Break() | gast.Continue():
                ways = []
            case gast.AugAssign():
                read = filter(None, names)
            case gast.If():
                ways.append((orelse, within))
            case gast.For() | gast.While():
                ways.append((orelse, sure))
            case gast.Try():
                ways = [(body + orelse, within), *(([handler], sure) for handler in handlers)]
        unsure |= {name.id for name in read} - sure
        reached = [end for way, start in ways if (end := _assigned(way, start, unsure)) is not None]
        if not reached:
            return None
        sure = set.intersection(*reached) | (_assigned(final, sure, unsure) or set())
    return sure


def read_after(loop: gast.For | gast.While, function: gast.AST) -> set[str]:
    """The variables whose first mention after the loop reads them."""
    first: dict[str, bool] = {}
    for statement in only(gast.AugAssign, gast.walk(function)):
        statement.target.is_read = True
    later = [name for name in names_in(function) if (getattr(name, "lineno", None) or 0) > loop.end_lineno]
    for name in sorted(later, key=lambda name: (name.lineno, not _is_read(name))):
        first.setdefault(name.id, _is_read(name))
    inside = _bound_by_comprehensions(function, loop.end_lineno)
    return {name for name, read in first.items() if read and name not in inside}


def set_before_use(loop: gast.For | gast.While) -> set[str]:
    """The variables that each pass of the loop assigns before it reads them."""
    is_for = isinstance(loop, gast.For)
    head = {name.id for name in names_in(loop.target if is_for else loop.test)}
    fresh, seen = (head, set()) if is_for else (set(), head)
    for statement in loop.body:
        names = names_in(statement)
        if isinstance(statement, gast.Assign):
            fresh |= {n.id for n in names if not _is_read(n)} - {n.id for n in names if _is_read(n)} - seen
        seen |= {name.id for name in names}
    return fresh


def _is_read(name: gast.Name) -> bool:
    return isinstance(name.ctx, gast.Load) or hasattr(name, "is_read")


def _bound_by_comprehensions(function: gast.AST, after: int) -> set[str]:
    """The later names that only comprehensions mention, as their own targets."""
    later = [node for node in gast.walk(function) if (getattr(node, "lineno", None) or 0) > after]
    own = set()
    for node in only(_COMPREHENSIONS, later):
        targets = {name.id for part in node.generators for name in names_in(part.target)}
        own |= {name for name in names_in(node) if name.id in targets}
    return {name.id for name in own} - {node.id for node in only(gast.Name, later) if node not in own}


@functools.lru_cache(maxsize=64)
def _functions_in(source: str) -> list[gast.AST]:
    try:
        return only(FUNCTIONS, gast.walk(gast.parse(source)))
    except SyntaxError:
        return []


def _node_of(code: CodeType, namespace: dict[str, Any]) -> Any:
    # A made-up name such as "<string>" would be answered with the source of the namespace's module.
    lines = linecache.getlines(code.co_filename, None if code.co_filename.startswith("<") else namespace)
    found = [
        node
        for node in _functions_in("".join(lines))
        if getattr(node, "name", "<lambda>") == code.co_name
        and min(part.lineno for part in (node, *getattr(node, "decorator_list", ()))) == code.co_firstlineno
        and set(parameters(node)) == set(code.co_varnames[: len(parameters(node))])
    ]
    if len(found) > 1 and not hasattr(code, "co_positions"):
        return None
    if len(found) > 1:
        spans = [((p[0], p[2]), (p[1], p[3])) for p in code.co_positions() if p[2] or p[3]]
        found = [node for node in found if all(_covers(node.body, *span) for span in spans[-2:-1] or spans)]
        found = sorted(found, key=lambda node: -node.col_offset)[:1]
    return found[0] if found and _still_matches(found[0], code) else None


def _covers(node: gast.AST, start: Any, end: Any) -> bool:
    return (node.lineno, node.col_offset) <= start and end <= (node.end_lineno, node.end_col_offset)


def _still_matches(node: gast.AST, code: CodeType) -> bool:
    """Whether the file has not plainly been edited since the function was compiled."""
    words = _words(node)
    compiled = (name for name in code.co_names if name.isidentifier() and not name.startswith("_"))
    has_asserts = bool(only((gast.Assert, gast.Import, gast.ImportFrom), gast.walk(node)))
    return has_asserts or all(name in words for name in compiled)


def _words(node: gast.AST) -> collections.Counter[Any]:
    found = (getattr(n, field, None) for n in gast.walk(node) for field in ("id", "attr", "value", "arg"))
    return collections.Counter(word for word in found if isinstance(word, str | int | float))


def _counterpart(converted: gast.AST, outer: gast.AST, code: CodeType) -> gast.AST:
    def named_alike(nodes: Iterable[gast.AST]) -> list[gast.AST]:
        name = getattr(converted, "name", None)
        alike = [n for n in nodes if getattr(n, "name", None) == name and parameters(n) == parameters(converted)]
        return sorted(alike, key=lambda node: (node.lineno, node.col_offset))

    candidates = named_alike(only(FUNCTIONS, gast.walk(outer))) or [outer]
    twins = named_alike(_functions_in("".join(linecache.getlines(code.co_filename))))
    in_order = candidates[twins.index(converted)] if len(twins) == len(candidates) else None
    words = _words(converted)

    def likeness(node: gast.AST) -> tuple[int, int, bool]:
        own = _words(node)
        return -len(own.keys() - words.keys()), len(own), node is in_order

    return max(candidates, key=likeness)
