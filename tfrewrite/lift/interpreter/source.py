"""Finds the syntax tree of a function, and answers questions about the names in it."""

from __future__ import annotations

import ast
import collections
import functools
import linecache
from collections.abc import Iterator, Sequence
from types import CodeType
from typing import Any

import gast

from tfrewrite._tf.callbacks import before_autograph

FUNCTIONS = (gast.FunctionDef, gast.Lambda)
_SCOPES = (*FUNCTIONS, gast.ClassDef)
_COMPREHENSIONS = (gast.ListComp, gast.SetComp, gast.DictComp, gast.GeneratorExp)


def definition(code: CodeType, namespace: dict[str, Any]) -> tuple[Any, str] | None:
    """The `def` or `lambda` that the user wrote for this code, and its file. None if there is no source."""
    node = _node_of(code, namespace)
    original = before_autograph(code.co_filename) if "__autograph_generated_file" in code.co_filename else None
    if node is None or original is None:
        return node and (node, code.co_filename)
    # AutoGraph has also converted the functions that are defined inside the one that it was given.
    outer = _node_of(original, namespace)
    return outer and (_counterpart(node, outer, code), original.co_filename)


def text(node: Any) -> str:
    line = ast.unparse(gast.gast_to_ast(node)).splitlines()[0]
    return line if len(line) <= 70 else line[:69] + "…"


def parameters(node: Any) -> list[str]:
    given = node.args
    return [n.id for n in (*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg) if n]


def body_of(node: Any) -> list[Any]:
    return node.body if isinstance(node.body, list) else [node.body]


def local_names(node: Any) -> set[str]:
    if not hasattr(node, "local_names"):
        names, outer = set(parameters(node)), set()
        for child in own_nodes(body_of(node)):
            if isinstance(child, gast.Name) and not isinstance(child.ctx, gast.Load):
                names.add(child.id)
            elif isinstance(child, gast.FunctionDef | gast.ClassDef):
                names.add(child.name)
            elif isinstance(child, gast.alias):
                names.add(child.asname or child.name.partition(".")[0])
            elif isinstance(child, gast.Global | gast.Nonlocal):
                outer.update(child.names)
        node.local_names = names - outer
    return node.local_names


def own_nodes(roots: Sequence[Any]) -> Iterator[Any]:
    """The nodes that run in this scope. A comprehension's targets are its own."""
    for node in roots:
        yield node
        if isinstance(node, gast.comprehension):
            yield from own_nodes([node.iter, *node.ifs])
        elif not isinstance(node, _SCOPES):
            yield from own_nodes(list(gast.iter_child_nodes(node)))


def names_in(node: Any) -> list[Any]:
    return [child for child in gast.walk(node) if isinstance(child, gast.Name)]


def maybe_unbound(function: Any) -> set[str]:
    """The variables that some path may read before it has assigned them."""
    if not hasattr(function, "maybe_unbound"):
        found: set[str] = set()
        _assigned(body_of(function), set(parameters(function)), found)
        others = (node for node in own_nodes(body_of(function)) if isinstance(node, gast.FunctionDef | gast.alias))
        otherwise_bound = {getattr(node, "asname", None) or node.name.partition(".")[0] for node in others}
        function.maybe_unbound = (found & local_names(function)) - otherwise_bound - set(parameters(function))
    return function.maybe_unbound


def _assigned(statements: Sequence[Any], sure: set[str], unsure: set[str]) -> set[str] | None:
    """The names that surely have values after the statements, or None if those never reach their end."""
    for node in statements:
        blocks = {name: getattr(node, name, []) for name in ("body", "orelse", "handlers", "finalbody")}
        if isinstance(node, _SCOPES) or not isinstance(node, gast.stmt | gast.ExceptHandler):
            continue
        inner = [part for block in blocks.values() for part in block]
        head = [child for child in gast.iter_child_nodes(node) if child not in inner]
        names = [name for name in own_nodes(head) if isinstance(name, gast.Name)]
        unsure |= {name.id for name in names if _is_read(name) or isinstance(node, gast.AugAssign)} - sure
        within = sure | {name.id for name in names if isinstance(name.ctx, gast.Store)}
        ends = [_assigned(blocks["body"] + blocks["orelse"] * isinstance(node, gast.Try), within, unsure)]
        if isinstance(node, gast.If | gast.For | gast.While):
            ends.append(_assigned(blocks["orelse"], within if isinstance(node, gast.If) else sure, unsure))
        ends += [_assigned([handler], sure, unsure) for handler in blocks["handlers"]]
        reached = [end for end in ends if end is not None]
        if not reached or isinstance(node, gast.Return | gast.Raise | gast.Break | gast.Continue):
            return None
        sure = set.intersection(*reached) | (_assigned(blocks["finalbody"], sure, unsure) or set())
    return sure


def read_after(loop: Any, function: Any) -> set[str]:
    """The variables whose first mention after the loop reads them."""
    first: dict[str, bool] = {}
    for statement in (node for node in gast.walk(function) if isinstance(node, gast.AugAssign)):
        statement.target.is_read = True
    later = [name for name in names_in(function) if (getattr(name, "lineno", None) or 0) > loop.end_lineno]
    for name in sorted(later, key=lambda name: (name.lineno, not _is_read(name))):
        first.setdefault(name.id, _is_read(name))
    inside = _bound_by_comprehensions(function, loop.end_lineno)
    return {name for name, read in first.items() if read and name not in inside}


def set_before_use(loop: Any) -> set[str]:
    """The variables that each pass of the loop assigns before it reads them."""
    fresh = {name.id for name in names_in(loop.target)} if isinstance(loop, gast.For) else set()
    seen = {name.id for name in names_in(loop.test)} if isinstance(loop, gast.While) else set()
    for statement in loop.body:
        names = names_in(statement)
        if isinstance(statement, gast.Assign):
            fresh |= {n.id for n in names if not _is_read(n)} - {n.id for n in names if _is_read(n)} - seen
        seen |= {name.id for name in names}
    return fresh


def _is_read(name: Any) -> bool:
    return isinstance(name.ctx, gast.Load) or hasattr(name, "is_read")


def _bound_by_comprehensions(function: Any, after: int) -> set[str]:
    """The later names that only comprehensions mention, as their own targets."""
    later = [node for node in gast.walk(function) if (getattr(node, "lineno", None) or 0) > after]
    own = set()
    for node in later:
        if isinstance(node, _COMPREHENSIONS):
            targets = {name.id for part in node.generators for name in names_in(part.target)}
            own |= {name for name in names_in(node) if name.id in targets}
    return {name.id for name in own} - {node.id for node in later if isinstance(node, gast.Name) and node not in own}


@functools.lru_cache(maxsize=64)
def _functions_in(source: str) -> list[Any]:
    try:
        return [node for node in gast.walk(gast.parse(source)) if isinstance(node, FUNCTIONS)]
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


def _covers(node: Any, start: Any, end: Any) -> bool:
    return (node.lineno, node.col_offset) <= start and end <= (node.end_lineno, node.end_col_offset)


def _still_matches(node: Any, code: CodeType) -> bool:
    """Whether the file has not plainly been edited since the function was compiled."""
    words = _words(node)
    compiled = (name for name in code.co_names if name.isidentifier() and not name.startswith("_"))
    has_asserts = any(isinstance(child, gast.Assert | gast.Import | gast.ImportFrom) for child in gast.walk(node))
    return has_asserts or all(name in words for name in compiled)


def _words(node: Any) -> collections.Counter[Any]:
    found = (getattr(n, field, None) for n in gast.walk(node) for field in ("id", "attr", "value", "arg"))
    return collections.Counter(word for word in found if isinstance(word, str | int | float))


def _counterpart(converted: Any, outer: Any, code: CodeType) -> Any:
    def named_alike(nodes: Any) -> list[Any]:
        name = getattr(converted, "name", None)
        alike = [n for n in nodes if getattr(n, "name", None) == name and parameters(n) == parameters(converted)]
        return sorted(alike, key=lambda node: (node.lineno, node.col_offset))

    candidates = named_alike(node for node in gast.walk(outer) if isinstance(node, FUNCTIONS)) or [outer]
    twins = named_alike(_functions_in("".join(linecache.getlines(code.co_filename))))
    in_order = candidates[twins.index(converted)] if len(twins) == len(candidates) else None
    words = _words(converted)

    def likeness(node: Any) -> tuple[int, int, bool]:
        own = _words(node)
        return -len(own.keys() - words.keys()), len(own), node is in_order

    return max(candidates, key=likeness)
