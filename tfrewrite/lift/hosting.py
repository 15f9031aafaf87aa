"""What a translation has only on the host: a look at the example files, and errors that can name a file."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite import _tf
from tfrewrite.engine.analysis.dependence import SHAPE_READERS, dependents
from tfrewrite.engine.graph import Graph
from tfrewrite.engine.runtime import generators
from tfrewrite.lift.context import raises, setting
from tfrewrite.lift.model.state import all_of, current, is_caught
from tfrewrite.lift.python_state.guards import Place
from tfrewrite.report.errors import Decline

Examples = Sequence[Sequence[np.ndarray]]


@dataclass
class Evidence:
    """What the translations of one pipeline step are shown, and what they tell."""

    #: The arguments that the callback with this token gets from the pipeline's first elements.
    examples: Callable[[str], Examples]
    #: Whether a call that has no translation may stay a call, because its results will be cached.
    defers: bool = False
    #: Whether a branch that has no translation, and that no example takes, may stop the pipeline instead.
    gives_up_branches: bool = False
    #: By how many levels of 255 the pixels may differ, and why.
    inexact: dict[str, int] = field(default_factory=dict)
    #: The same for each output of a callback, by its token.
    levels: dict[str, list[int]] = field(default_factory=dict)
    #: Each reason that the current callback's translations have given, and the ops of the translations that gave it.
    sources: dict[str, set[tf.Operation]] = field(default_factory=dict)
    said: list[str] = field(default_factory=list)
    arguments: Sequence[tf.Tensor] = ()
    token: str = ""
    #: Says what is wrong with a translation's own comparisons, if anything. None where nothing is to be checked.
    judge: Callable[[Callable[[], Any]], str | None] | None = None
    verdicts: dict[Any, str | None] = field(default_factory=dict)


_evidence: contextvars.ContextVar[Evidence | None] = contextvars.ContextVar("tfrewrite_evidence", default=None)


def shown(evidence: Evidence) -> contextlib.AbstractContextManager[object]:
    return setting(_evidence, evidence)


def entering(token: str, arguments: Sequence[tf.Tensor]) -> None:
    """Says which callback is translated next, and from which tensors."""
    if evidence := _evidence.get():
        evidence.token, evidence.arguments, evidence.sources = token, arguments, {}


@contextlib.contextmanager
def translating() -> Iterator[None]:
    """Goes around one translation. If that says it is `inexact`, so are the tensors that it has made."""
    evidence = _evidence.get()
    if evidence is None:
        yield
        return
    graph, said = _tf.current_graph(), len(evidence.said)
    before = _tf.last_op_id(graph)
    yield
    for what in evidence.said[said:]:
        evidence.sources.setdefault(what, set()).update(_tf.ops_since(graph, before))


def translated(graph: Graph) -> None:
    """Records which outputs of the callback, whose graph this is, come from inexact translations."""
    if evidence := _evidence.get():
        levels = evidence.levels[evidence.token] = [0] * len(graph.outputs)
        for what, ops in evidence.sources.items():
            made = (node for node in graph.walk() if node.op in ops and node.type not in SHAPE_READERS)
            derived = dependents(graph, (value for node in made for value in node.outputs))
            for i, output in enumerate(graph.outputs):
                levels[i] += evidence.inexact[what] * (output in derived)


def example_values(tensor: tf.Tensor) -> list[Any]:
    """The tensor's value for each example that gives one. It is a guess at the others: `assert_on_host` it."""
    return [value for (value,) in example_rows([tensor])]


def example_rows(tensors: Sequence[tf.Tensor]) -> list[tuple[Any, ...]]:
    """The values of several tensors, for each example that gives them all."""
    evidence = _evidence.get()
    if evidence is None:
        return []
    given = [dict(zip(map(id, evidence.arguments), example)) for example in evidence.examples(evidence.token)]
    rows = zip(*(_evaluated(tensor, given) for tensor in tensors))
    return [row for row in rows if all(value is not None for value in row)]


def can_give_up_branch() -> bool:
    """Whether no example comes here, and no draw could bring one. A `try` would hide that the pipeline has to stop."""
    evidence, state = _evidence.get(), current()
    if evidence is None or not evidence.gives_up_branches or not state.facts or state.caught:
        return False
    comes = all_of(state.facts)
    if comes.graph is not state.graph or any("Random" in op.type for op in _ancestors(comes)):
        return False
    taken = example_values(comes)
    return bool(taken) and not any(taken)


def defers() -> bool:
    evidence = _evidence.get()
    return evidence is not None and evidence.defers


def assert_on_host(condition: Any, value: Any, message: Any) -> Any:
    """The value. If the callback comes here and the condition is false, the pipeline stops with the message."""
    holds = tf.logical_or(condition, tf.logical_not(all_of(current().facts)))
    with tf.control_dependencies([tf.raw_ops.Assert(condition=holds, data=[message])]):
        return tf.nest.map_structure(tf.identity, value)


def raises_on_host(condition: tf.Tensor, exception: type[BaseException], value: Any, message: Any) -> Any:
    """Like `raises`, but with a message that may be a tensor, for when no `try` catches it. Returns the value."""
    if not is_caught(exception):
        return assert_on_host(tf.logical_not(condition), value, message)
    raises(condition, exception, "")
    return value


def is_certain() -> bool:
    """Whether every call comes here, outside any `try`, so that an op may simply fail."""
    return not current().facts and not current().caught


def inexact(levels: int, what: str) -> None:
    """Says that 8-bit pixels may differ from the library's by this much, which the check allows in its results."""
    if evidence := _evidence.get():
        evidence.inexact[what] = levels
        evidence.said.append(what)


def check_with(key: Any, comparisons: Callable[[], Any]) -> None:
    """Declines unless the `extend.data.Comparison`s that the function gives hold. One step checks each key once."""
    evidence = _evidence.get()
    if evidence and evidence.judge:
        if key not in evidence.verdicts:
            evidence.verdicts[key] = evidence.judge(comparisons)
        if objection := evidence.verdicts[key]:
            raise Decline(objection)


def depends_on(owner: Any, *attributes: str) -> None:
    """Says that the ops follow from these attributes of a user's object, so that a later change is an error.

    A random generator among them may change, and is put back as it was after the checks.
    """
    for name in attributes:
        if not generators.found(getattr(owner, name)):
            current().reads.pin(Place.attribute(owner, name, f"{type(owner).__name__}.{name}"))


def _evaluated(tensor: tf.Tensor, given: list[dict[int, Any]]) -> list[Any]:
    """Runs the part of the unfinished graph that leads to the tensor. None for an example on which that fails."""
    if not tf.is_symbolic_tensor(tensor):
        return [tensor.numpy()] * len(given)
    if not given or id(tensor) in given[0]:
        return [example[id(tensor)] for example in given]
    outer = {id(inner): outer for outer, inner in getattr(tensor.graph, "captures", ())}
    feeds = {}
    for leaf in _placeholders(tensor):
        if leaf.dtype in (tf.resource, tf.variant):
            return [None] * len(given)
        if id(leaf) in outer or id(leaf) in given[0]:
            feeds[leaf.name] = _evaluated(outer.get(id(leaf), leaf), given)
        else:  # A variable of a loop. Zero is its counter's first value.
            feeds[leaf.name] = [np.zeros([n or 0 for n in leaf.shape or ()], leaf.dtype.as_numpy_dtype)] * len(given)
    values: list[Any] = [None] * len(given)
    config = tf.compat.v1.ConfigProto(device_count={"GPU": 0})
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.Graph().as_default(), tf.compat.v1.Session(config=config) as session:
        tf.import_graph_def(tensor.graph.as_graph_def(), name="")
        for i in range(len(given)):
            if all(column[i] is not None for column in feeds.values()):
                with contextlib.suppress(tf.errors.OpError, TypeError, ValueError):
                    values[i] = session.run(tensor.name, {name: column[i] for name, column in feeds.items()})
    return values


def _placeholders(tensor: tf.Tensor) -> list[tf.Tensor]:
    return [op.outputs[0] for op in _ancestors(tensor) if op.type == "Placeholder"]


def _ancestors(tensor: tf.Tensor) -> set[tf.Operation]:
    seen, waiting = {tensor.op}, [tensor.op]
    while waiting:
        op = waiting.pop()
        new = {*(x.op for x in op.inputs), *op.control_inputs} - seen
        seen |= new
        waiting += new
    return seen
