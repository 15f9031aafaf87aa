"""Finds the source of batches behind the callable that `Dataset.from_generator` was given."""

from __future__ import annotations

import ast
import functools
import inspect
import re
import textwrap
from collections.abc import Callable, Sequence
from typing import Any

# Bodies that hand on what one source gives, with spaces and brackets removed.
_SOURCE = r"(?P<source>[\w.]+)"
_FORWARDING = [
    re.compile(pattern)
    for pattern in (
        rf"(whileTrue:\n)?yieldfrom{_SOURCE}",
        rf"(whileTrue:\n)?for(?P<names>[\w,]+)in{_SOURCE}:\nyield(?P=names)",
        rf"whileTrue:\nyieldnext{_SOURCE}",
        rf"whileTrue:\nyield{_SOURCE}\.(next|__next__)",
        rf"whileTrue:\n(?P<names>[\w,]+)=next{_SOURCE}\nyield(?P=names)",
        rf"whileTrue:\n(?P<names>[\w,]+)={_SOURCE}\.(next|__next__)\nyield(?P=names)",
    )
]


def source_behind(function: Callable[..., Any], arguments: Sequence[Any], known: Callable[[Any], bool]) -> Any:
    """The `known` source whose batches the callable gives unchanged; else the callable itself."""
    found = None
    if inspect.isgeneratorfunction(function):
        found = None if arguments else _forwarded(function)
    elif any(map(known, _used_by(function))) or _names_a_flow(function):
        # Any other callable is left uncalled, because it may use up or change something.
        found = function(*arguments)
    return found if known(found) else function


def _used_by(function: Any) -> list[Any]:
    if isinstance(function, functools.partial):
        return [*_used_by(function.func), *function.args]
    if inspect.ismethod(function):
        return [function.__self__]
    if not inspect.isfunction(function):
        return []
    values = list(_variables(function).values())
    names = function.__code__.co_names
    return values + [inspect.getattr_static(value, name, None) for value in values for name in names]


def _names_a_flow(function: Any) -> bool:
    names = getattr(getattr(function, "__code__", None), "co_names", ())
    return bool({"flow", "flow_from_directory", "flow_from_dataframe"} & set(names))


def _variables(function: Any) -> dict[str, Any]:
    closure = inspect.getclosurevars(function)
    defaults = {name: parameter.default for name, parameter in inspect.signature(function).parameters.items()}
    return {**closure.globals, **closure.nonlocals, **defaults}


def _forwarded(function: Any) -> Any:
    try:
        definition = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    except (OSError, TypeError, SyntaxError):
        return None
    if not isinstance(definition, ast.FunctionDef) or definition.decorator_list or not inspect.isfunction(function):
        return None
    statements = definition.body[ast.get_docstring(definition) is not None :]
    body = re.sub(r"[ ()]", "", "\n".join(map(ast.unparse, statements)))
    match = next(filter(None, (pattern.fullmatch(body) for pattern in _FORWARDING)), None)
    if match is None:
        return None
    name, *attributes = match["source"].split(".")
    return functools.reduce(lambda value, part: getattr(value, part, None), attributes, _variables(function).get(name))
