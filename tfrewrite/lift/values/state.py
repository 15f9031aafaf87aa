"""The state of one translation. All that the callback can change lives in cells, so that a branch can be undone."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tfrewrite.engine.capabilities import Capabilities
from tfrewrite.lift.context import on_host
from tfrewrite.lift.library import Library
from tfrewrite.lift.python_state.guards import Reads
from tfrewrite.report.errors import Decline

MAX_STEPS = 200_000
MAX_OPERATIONS = 2_500
MAX_CALL_DEPTH = 24

#: A boolean scalar, and the value that it has on this path.
Fact = tuple[tf.Tensor, bool]


class Refusal(Decline):
    """A `Decline` that names the user's line already."""


class Limit(Decline):
    """No other way to translate the code is tried after this."""


class PathEnded(BaseException):
    """The path being followed has left by `return`, `break`, `continue` or `raise`, and is among the run's exits."""


@dataclass
class Path:
    """One way through the code: when it is taken, what the cells then hold, and the value that it gives."""

    facts: tuple[Fact, ...]
    store: dict[Cell, Any]
    value: Any = None
    exit: str = ""


class Cell:
    #: Cells are merged in this order, because merging variables looks into arrays and lists.
    order = 2

    def __init__(self, initial: Any, frozen: str | None = None) -> None:
        self.initial = initial
        #: The name of the Python state that this is a copy of.
        self.frozen = frozen
        if frozen is None:
            run().store[self] = initial

    def get(self) -> Any:
        state = run()
        if state.cells_read is not None:
            state.cells_read.add(self)
        return state.store.get(self, self.initial)

    def set(self, value: Any) -> None:
        if self.frozen is not None:
            raise Decline(f"it changes `{self.frozen}`, which is Python state that outlives the call")
        run().store[self] = value


class Run:
    def __init__(self, library: Library, target: Capabilities, reads: Reads) -> None:
        self.library = library
        #: Whether a tensor's shape may depend on the data, which XLA doesn't allow. A converter may fold such shapes.
        self.dynamic_shapes = on_host() or target.dynamic_shapes or target.runs_files
        self.store: dict[Cell, Any] = {}
        self.facts: tuple[Fact, ...] = ()
        self.exits: list[Path] = []
        #: The exception classes that the enclosing `try` statements catch.
        self.caught: list[Any] = []
        #: True where an exception would have left the callback, and the names of those exceptions.
        self.failed: Any = None
        self.failures: list[str] = []
        #: Causes of that which need a note only if some result is not a float.
        self.rare_failures: list[str] = []
        #: Notes that apply only if some result is not a scalar.
        self.notes_on_shapes: list[str] = []
        #: What `np.errstate` has set; the warning filters that the callback has added, and the facts at their block.
        self.float_errors: dict[str, str] = {}
        self.filters: tuple[tuple[str, str, type], ...] = ()
        self.filters_since: tuple[Fact, ...] = ()
        #: For the module `lazy`: each iterator by its id, what generators have yielded, and the cells being read.
        self.iterators: dict[int, Any] = {}
        self.yields: dict[Cell, list[tuple[Cell, Any]]] = {}
        self.cells_read: set[Cell] | None = None
        #: What stands for the Python state that was read, by its place or its id.
        self.copies: dict[Any, tuple[Any, Any]] = {}
        self.reads = reads
        self.graph = tf.compat.v1.get_default_graph()
        #: For code that runs only eagerly, the cell of each variable, by the id of its handle.
        self.variables: dict[int, Any] | None = None
        self.operations = 0
        self.depth = 0
        #: How many translations that are NumPy code it is inside. Their lines mean nothing to the user.
        self.in_library = 0
        self._steps = 0

    def step(self) -> None:
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise Limit(f"translating it takes more than {MAX_STEPS:,} steps, which is the limit")

    def operation(self) -> None:
        self.operations += 1
        if self.operations > MAX_OPERATIONS:
            raise Limit(f"it unrolls into more than {MAX_OPERATIONS:,} array operations, which is the limit")

    def path(self, value: Any = None, exit: str = "") -> Path:
        return Path(self.facts, dict(self.store), value, exit)

    def resume(self, path: Path) -> None:
        self.facts, self.store = path.facts, dict(path.store)

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        token = _run.set(self)
        try:
            yield
        finally:
            _run.reset(token)


_run: contextvars.ContextVar[Run] = contextvars.ContextVar("tfrewrite_run")


def run() -> Run:
    return _run.get()


def is_caught(kind: type[BaseException]) -> bool:
    """Whether an enclosing `try` catches it."""
    return any(issubclass(kind, handled) for handled in run().caught)


def all_of(facts: tuple[Fact, ...]) -> tf.Tensor:
    tests = [test if holds else tf.logical_not(test) for test, holds in facts] or [tf.constant(True)]
    result = tests[0]
    for test in tests[1:]:
        result = tf.logical_and(result, test)
    return result


def as_fact(test: tf.Tensor) -> Fact:
    """The test without its negations, so that `p` and `not p` are seen to be about one thing."""
    holds = True
    while test.op.type == "LogicalNot":
        test, holds = test.op.inputs[0], not holds
    return test, holds


def known(test: tf.Tensor) -> bool | None:
    """The test's value, if this path has settled it."""
    tensor, holds = as_fact(test)
    return next((value == holds for other, value in run().facts if other is tensor), None)
