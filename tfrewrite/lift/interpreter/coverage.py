"""Marks the branches, handlers and loop bodies of a callback, for the check to tell which no sample took."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any

import gast

from tfrewrite import _tf
from tfrewrite.engine.branches import Branch, entered
from tfrewrite.lift.interpreter import source
from tfrewrite.lift.interpreter.frames import Frame
from tfrewrite.lift.packages import is_installed
from tfrewrite.lift.values.state import all_of, run


def sides(node: Any, frame: Frame, yes: Callable[[], Any], no: Callable[[], Any]) -> list[Callable[[], Any]]:
    """The two sides of an `if` statement or expression, marked."""
    test = f"`{source.text(node.test)}`"
    return [
        marked(yes, node, node.body, frame, f"the branch where {test} is true"),
        marked(no, node, node.orelse, frame, f"the branch where {test} is false"),
    ]


def marked(code: Callable[..., Any], node: Any, body: Any, frame: Frame, description: str) -> Callable[..., Any]:
    """`code` translates `body`, a part of `node`."""
    parts: Sequence[Any] = body if isinstance(body, list) else [body]
    # An input that reaches a `raise` is not valid, so there is nothing to compare there.
    if run().in_library or is_installed(frame.file) or (parts and isinstance(parts[-1], gast.Raise)):
        return code
    branch = Branch(f"{os.path.basename(frame.file)}:{node.lineno}", description)
    outside = _tf.current_graph()

    def marked_code(*args: Any) -> Any:
        facts = run().facts
        entered(branch, lambda: all_of(facts), conditional=bool(facts) or _tf.current_graph() is not outside)
        return code(*args)

    return marked_code
