"""Chooses which of the numbers and arrays that a callback reads become inputs of its graph. The rest are guarded.

A caller's `tf.function` can't be made to trace again, so a value must be an input before it first changes. It stays a
constant where the translation needs one, or would be a worse graph without: for a size, an axis or a number of passes.
"""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import tensorflow as tf

from tfrewrite.engine.branches import Branches, collected_branches, kept
from tfrewrite.engine.capabilities import Capabilities
from tfrewrite.engine.graph import Graph
from tfrewrite.engine.reading import LOOPS
from tfrewrite.engine.rule import collected_notes, note
from tfrewrite.engine.runtime.followed import listed
from tfrewrite.lift.context import setting
from tfrewrite.lift.python_state.guards import MAX_COMPARED, Form, Guard, Reads
from tfrewrite.report.errors import Decline
from tfrewrite.report.notes import Caution

_MAX_TRANSLATIONS = 16
#: A dataset's callback of more ops than this is translated again only a few times.
_LARGE, _MAX_IF_LARGE = 300, 3
_reads: contextvars.ContextVar[Reads | None] = contextvars.ContextVar("tfrewrite_reads", default=None)


@dataclass
class _Attempt:
    graph: Graph
    reads: Reads
    notes: list[str]
    branches: Branches


def translated(translate: Callable[[], Graph], target: Capabilities) -> Graph:
    """The graph that follows the most. `translate` is called several times, and only that graph's notes are kept."""
    best = constant = _attempt(translate, {})
    tried: set[str] = set()
    waiting: list[dict[str, Form]] = []
    is_large = target.is_host and sum(1 for _ in constant.graph.walk()) > _LARGE
    for _ in range(0 if target.runs_files else _MAX_IF_LARGE if is_large else _MAX_TRANSLATIONS):
        # Following a value may open a branch, which reads more.
        if new := {name: form for name, form in best.reads.followable.items() if name not in tried}:
            tried.update(new)
            # In a large reader, whole numbers are sizes and switches, and each try takes seconds.
            new = {name: form for name, form in new.items() if not (is_large and form is Form.INT_OR_FLOAT)}
            waiting.append(dict(sorted(new.items(), key=lambda item: item[1] is Form.INT_OR_FLOAT)))
        waiting = list(filter(None, waiting))
        if not waiting:
            break
        forms = waiting.pop()
        with contextlib.suppress(Decline):
            attempt = _attempt(translate, {**best.reads.forms, **forms})
            if _is_as_good(attempt, constant, best, Form.INT_OR_FLOAT in forms.values()):
                best = attempt
                continue
        waiting += _narrower(forms)
    for text in best.notes:
        note(text, matters=isinstance(text, Caution))
    _note(best.reads, target)
    kept(best.branches)
    return best.graph


@contextlib.contextmanager
def recorded(target: Capabilities) -> Iterator[Reads]:
    """For one translation. Its guard is added to the graph at the end."""
    chosen = _reads.get()
    reads = chosen or Reads()
    with setting(_reads, None):
        yield reads
    if reads.pinned:
        Guard(list(reads.pinned.values()), [name for name in reads.noted if name not in reads.forms]).tensor()
    if chosen is None:
        _note(reads, target)


def _attempt(translate: Callable[[], Graph], forms: Mapping[str, Form]) -> _Attempt:
    with setting(_reads, Reads(forms)) as reads, collected_notes() as notes, collected_branches() as branches:
        return _Attempt(translate(), reads, notes, branches)


def _narrower(forms: dict[str, Form]) -> list[dict[str, Form]]:
    items = list(forms.items())
    if len(items) > 1:
        return [dict(items[len(items) // 2 :]), dict(items[: len(items) // 2])]
    return [dict.fromkeys(forms, Form.TENSOR)] if Form.INT_OR_FLOAT in forms.values() else []


def _is_as_good(attempt: _Attempt, constant: _Attempt, best: _Attempt, may_be_float: bool) -> bool:
    new, old = attempt.graph, constant.graph
    # An int that is used as an index would raise as a float, which shows as a new note.
    if any(may_be_float or isinstance(text, Caution) for text in attempt.notes if text not in best.notes):
        return False
    if [(value.dtype, str(value.shape)) for value in new.outputs] != [(v.dtype, str(v.shape)) for v in old.outputs]:
        return False
    return _dynamic_shapes(new) <= _dynamic_shapes(old) and _unbounded_loops(new) <= _unbounded_loops(old)


def _dynamic_shapes(graph: Graph) -> set[int | None]:
    """How many dynamic dimensions its tensors have."""
    shapes = [value.shape for node in graph.walk() for value in node.outputs]
    return {0, *(None if shape.rank is None else list(shape).count(None) for shape in shapes)}


def _unbounded_loops(graph: Graph) -> int:
    """Those whose limit is not a constant. XLA can't differentiate them, and a dataset runs them slowly."""
    limits = [tf.get_static_value(node.inputs[1].tensor) for node in graph.walk() if node.type in LOOPS]
    return sum(limit is None or bool(limit < 0) for limit in limits)


def _note(reads: Reads, target: Capabilities) -> None:
    following = [name for name in reads.noted if name in reads.forms]
    fixed = [name for name in reads.noted if name not in reads.forms]
    fixed += reads.noted_in_files if target.runs_files else ()
    when = "when a pass over the dataset starts" if target.is_host else "at each call"
    if following:
        note(f"the callback's Python state is read again {when}, though fixed in a file: {listed(following)}")
    if fixed:
        note(f"the callback reads Python state, whose value is now fixed: {listed(fixed)}; a change is an error {when}")
    if reads.large:
        what = f"of an array of more than {MAX_COMPARED:,} values, a change in place to only a few may go unseen"
        note(f"{what}: {listed(reads.large)}")
