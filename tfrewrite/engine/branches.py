"""Lets a rule say which branches of the user's code its rewrite holds, so that a check can tell which were taken."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import tensorflow as tf


@dataclass(frozen=True)
class Branch:
    #: The user's file and line.
    location: str
    #: Such as "the `else` of `if x.sum() > 0`".
    description: str


@dataclass
class Branches:
    #: Whether the graph that is being traced is to fill `taken` as it runs.
    probing: bool = False
    #: Those that some inputs take and others may not.
    conditional: dict[Branch, None] = field(default_factory=dict)
    taken: set[Branch] = field(default_factory=set)


_branches: contextvars.ContextVar[Branches | None] = contextvars.ContextVar("tfrewrite_branches", default=None)


@contextlib.contextmanager
def collected_branches(*, probing: bool = False) -> Iterator[Branches]:
    """Inside another collection, it probes if that does; its branches count there only if they are `kept`."""
    outer = _branches.get()
    branches = Branches(outer.probing, {}, outer.taken) if outer else Branches(probing)
    token = _branches.set(branches)
    try:
        yield branches
    finally:
        _branches.reset(token)


def kept(inner: Branches) -> None:
    if outer := _branches.get():
        outer.conditional.update(inner.conditional)


def entered(branch: Branch, condition: Callable[[], tf.Tensor], *, conditional: bool) -> None:
    """Says that the code runs the branch where the condition, a boolean scalar, is true."""
    branches = _branches.get()
    if branches is None:
        return
    if conditional:
        branches.conditional[branch] = None
    if branches.probing:
        taken = branches.taken
        tf.numpy_function(lambda holds: taken.add(branch) if holds else None, [condition()], [])
