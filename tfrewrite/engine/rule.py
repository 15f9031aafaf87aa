"""The things that a plugin defines: rules, lowerings, translations and pipelines."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from tfrewrite.engine.capabilities import target_names
from tfrewrite.report.errors import Error
from tfrewrite.report.notes import Caution

if TYPE_CHECKING:
    from tfrewrite.engine.graph import Graph, Node

Function = Callable[..., Any]
VIEWS = ("same", "reshaped", "strided", "parts", "unknown")


@dataclass(frozen=True, eq=False)
class Definition:
    """A decorated function. Calling it calls the function, so one rule can build on another."""

    function: Function
    samples: Sequence[Any] = ()
    #: The targets that it serves; all, if empty. "tflite" includes "tflite-gpu", and "xla" includes "tpu".
    targets: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.function.__name__

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)


@dataclass(frozen=True, eq=False)
class Rule(Definition):
    ops: tuple[str, ...] = ()
    pattern: Function | None = None
    canonical: Function | None = None
    companions: Callable[[Node, Graph], Sequence[Node]] | None = None


@dataclass(frozen=True, eq=False)
class Lowering(Definition):
    when: Callable[[Node], bool] = field(default=lambda node: True)
    restore: Function | None = None
    enter: Function | None = None
    inline: Function | None = None
    reseeds: bool = False


@dataclass(frozen=True, eq=False)
class Translation(Definition):
    calls: tuple[str, ...] = ()
    #: Whether it accepts arrays picked by a boolean mask, whose length depends on the data.
    masked: bool = False
    #: Whether it is written in NumPy, and so is translated in turn.
    numpy: bool = False
    view: str | Function | None = None
    in_place: bool = False
    padded: Function | None = None
    instances: bool = False


@dataclass(frozen=True, eq=False)
class Pipeline(Definition):
    accepts: Callable[[Any], bool] = field(default=lambda source: False)


class Sample:
    """A small function that needs a rule, and arguments for it.

    `shapes` opens dimensions, one shape an argument. `targets` names those on which the rule must fire, where
    they are fewer than the rule serves.
    """

    def __init__(
        self, function: Function, *inputs: Any, shapes: Sequence[Any] | None = None, targets: str | Sequence[str] = ()
    ) -> None:
        self.function = function
        self.inputs = inputs
        self.shapes = shapes
        self.targets = target_names(targets)


def rule(
    op: str | Sequence[str] = (),
    *,
    pattern: Function | None = None,
    samples: Sequence[Any] = (),
    targets: str | Sequence[str] = (),
    canonical: Function | None = None,
    companions: Callable[[Node, Graph], Sequence[Node]] | None = None,
) -> Callable[[Function], Rule]:
    """Makes a plain TensorFlow function the replacement for an op, or for a `pattern` of several ops.

    The function takes the op's tensors by position, and by keyword those of its attributes that it names. It may
    also name `node`, and `target` for its `Capabilities`. It returns the op's outputs, with None for any that it
    can't give, or raises `Decline`. Inputs that are known while tracing arrive as constants, for `tf.get_static_value`.

    `canonical` maps the op's outputs to a form that can be compared, for ops with several right answers.
    `companions` finds earlier nodes that the op shares hidden state with; their inputs arrive as `earlier`.
    """
    if callable(op) or bool(op) == (pattern is not None):
        raise Error('A rule needs either an op or a pattern: @tfrewrite.rule("Cosh") or @tfrewrite.rule(pattern=...).')
    return lambda function: Rule(function, samples, target_names(targets), _names(op), pattern, canonical, companions)


def lowering(
    *,
    when: Callable[[Node], bool],
    restore: Function | None = None,
    enter: Function | None = None,
    inline: Function | None = None,
    reseeds: bool = False,
    samples: Sequence[Any] = (),
    targets: str | Sequence[str] = (),
) -> Callable[[Function], Lowering]:
    """Makes a function a pass over a whole graph, for values that the target can't hold at all.

    The pass runs if `when` is true of a node that the target rejects. The function is called as `(node, inputs)`
    for every plain op, in order, and returns a list of outputs, or None to copy the op. An output may be of
    another dtype, or any composite tensor; it arrives as it is in the inputs of later ops. `restore(value, dtype)`
    turns such a stand-in into a tensor where the graph returns it. `enter(node, inputs)` gives the inputs for a
    loop, a conditional or a call, before its bodies are replayed. `inline(node, inputs, run)` gives the outputs of
    such a node in its place, where `run(body, arguments)` puts one pass through a body into the graph; or None, to
    rebuild it. It may also name `rejection`, for the node's `Rejection` or None. `reseeds` says that the pass replaces
    the state of random generators, which then isn't compared.
    """
    return lambda function: Lowering(function, samples, target_names(targets), when, restore, enter, inline, reseeds)


def translates(
    *calls: str,
    samples: Sequence[Any] = (),
    masked: bool = False,
    numpy: bool = False,
    view: str | Function | None = None,
    in_place: bool = False,
    padded: Function | None = None,
    instances: bool = False,
) -> Callable[[Function], Translation]:
    """Makes a TensorFlow function the in-graph form of Python library calls, given by their dotted names.

    With `numpy`, the function is written in NumPy instead, and is translated like the body of a callback.

    The other arguments say what the library's call does, and so hold for its other translations too. With `in_place`
    it changes its first argument, whose new value the function returns. `view` says how its result shares the memory
    of that argument: "same", "reshaped", "strided", "parts" or "unknown"; or it is a function
    `(rank, contiguous, *other_arguments)` that gives one of those, or None for a copy. `padded(call, *arguments)` is
    the form for `Padded` arrays, where `call` makes the library's call on whole tensors.

    With `instances`, the names are of classes. The function is given an object of one that the callback reads, and
    returns a `functools.partial` of NumPy code that makes what stands in for it.
    """
    if not calls or not all(isinstance(call, str) and "." in call for call in calls):
        raise Error('A translation needs the dotted name of a call: @tfrewrite.translates("scipy.special.expit").')
    if not callable(view) and view not in (None, *VIEWS):
        raise Error(f"`view` must be a function or one of {', '.join(map(repr, VIEWS))}, not {view!r}.")
    return lambda function: Translation(function, samples, (), calls, masked, numpy, view, in_place, padded, instances)


def pipeline(accepts: Callable[[Any], bool], *, samples: Sequence[Any] = ()) -> Callable[[Function], Pipeline]:
    """Makes a function the way to turn a Python source of batches, of a kind that it `accepts`, into a dataset."""
    return lambda function: Pipeline(function, samples, (), accepts)


_notes: contextvars.ContextVar[list[str] | None] = contextvars.ContextVar("tfrewrite_notes", default=None)


def note(text: str, *, matters: bool = False) -> None:
    """Called in a rule or a translation: tells the user of a change of meaning.

    With `matters`, `fix` also warns of it. That is for a result that may differ from the original's, by more than
    rounding and with no error, on input that the original accepts.
    """
    notes = _notes.get()
    if notes is not None and text not in notes:
        notes.append(text)
    if notes is not None and matters:
        notes[notes.index(text)] = Caution(text)


@contextlib.contextmanager
def collected_notes() -> Iterator[list[str]]:
    notes: list[str] = []
    token = _notes.set(notes)
    try:
        yield notes
    finally:
        _notes.reset(token)


def _names(names: str | Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)
