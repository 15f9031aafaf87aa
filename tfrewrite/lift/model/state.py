"""The state of one translation. All that the callback can change lives in cells, so that a branch can be undone."""

from __future__ import annotations

import abc
import contextlib
import contextvars
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, TypeAlias

import tensorflow as tf

from tfrewrite.lift.context import setting
from tfrewrite.lift.python_state.guards import Reads
from tfrewrite.report.errors import Decline

MAX_STEPS = 200_000
MAX_OPERATIONS = 2_500
MAX_CALL_DEPTH = 24

#: A bool, or a boolean scalar.
Test: TypeAlias = bool | tf.Tensor
#: A boolean scalar, and the value that it has on this path.
Fact = tuple[tf.Tensor, bool]
Args = Sequence[Any]
Kwargs = dict[str, Any]


class Refusal(Decline):
    """A `Decline` that names the user's line already."""


class Limit(Decline):
    """No other way to translate the code is tried after this."""


class InvalidInputs(Refusal):
    """The code itself fails on inputs of these shapes and dtypes."""


class PathEnded(BaseException):
    """The path being followed has left by `return`, `break`, `continue` or `raise`, and is among the exits."""


@dataclass
class Path:
    """One way through the code: when it is taken, what the cells then hold, and the value that it gives."""

    facts: tuple[Fact, ...]
    store: dict[Cell, Any]
    value: Any = None
    exit: str = ""


class Cell(abc.ABC):
    """Something that the callback can change. Each path has its own contents for it, which are immutable."""

    #: Cells are merged in this order, because merging variables looks into arrays and lists.
    order = 2

    def __init__(self, initial: object, frozen: str | None = None) -> None:
        self.initial = initial
        #: The name of the Python state that this is a copy of.
        self.frozen = frozen
        if frozen is None:
            current().store[self] = initial

    def get(self) -> Any:
        state = current()
        if state.cells_read is not None:
            state.cells_read.add(self)
        return state.store.get(self, self.initial)

    def set(self, contents: object) -> None:
        if self.frozen is not None:
            raise Decline(f"it changes `{self.frozen}`, which is Python state that outlives the call")
        current().store[self] = contents

    @abc.abstractmethod
    def merged_contents(self, test: tf.Tensor, yes: Any, no: Any) -> Any:
        """What it holds after two paths have joined."""

    def carried(self, contents: Any) -> Any:
        """Its contents as a value, for a graph loop to carry."""
        return contents

    def set_carried(self, value: Any) -> None:
        self.set(value)


class State(abc.ABC):
    """What values see of the `Interpreter`: the path that it is on, and the work that only it can do."""

    def __init__(self, reads: Reads) -> None:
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

    @abc.abstractmethod
    def stand_in_for(self, thing: object) -> Any:
        """What a translation puts in the place of an object from outside; else the object."""

    @abc.abstractmethod
    def call_function(self, function: Any, args: Args, kwargs: Kwargs) -> Any:
        """Calls a real Python callable: by its translation, by its source, or as TensorFlow code."""

    @abc.abstractmethod
    def is_library_call(self, function: Any) -> bool:
        """Whether what it does with its arguments is known, and not read from the user's source."""

    @abc.abstractmethod
    def call_closure(self, closure: Any, args: Args, kwargs: Kwargs) -> Any:
        """Runs a function's source."""

    @abc.abstractmethod
    def call_back(self, function: object, /, *args: object, **kwargs: object) -> Any:
        """Calls a value with Python's objects, for `tf.cond`, `tf.map_fn` and translations."""

    @abc.abstractmethod
    def compute(self, name: str, *operands: object) -> Any:
        """An operator that no operand's class has taken, as arithmetic."""

    @abc.abstractmethod
    def for_each(self, iterable: object, body: Callable[[Any], Any]) -> None:
        """Runs a loop, unrolled or as a graph loop."""

    @abc.abstractmethod
    def mapped(self, function: Callable[[Any], Any], iterable: object) -> Any:
        """The list of what the function gives for each item."""

    def step(self) -> None:
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise Limit(f"translating it takes more than {MAX_STEPS:,} steps, which is the limit")

    def operation(self) -> None:
        self.operations += 1
        if self.operations > MAX_OPERATIONS:
            raise Limit(f"it unrolls into more than {MAX_OPERATIONS:,} array operations, which is the limit")

    def path(self, value: object = None, exit: str = "") -> Path:
        return Path(self.facts, dict(self.store), value, exit)

    def resume(self, path: Path) -> None:
        self.facts, self.store = path.facts, dict(path.store)

    def checkpoint(self) -> Callable[[], None]:
        """A function that undoes all that is translated from here on."""
        start, since = self.path(), len(self.exits)

        def undo() -> None:
            self.resume(start)
            del self.exits[since:]

        return undo

    def pop_exits(self, since: int, *exits: str) -> list[Path]:
        """Removes, and returns, the later paths that left in one of these ways."""
        recent = self.exits[since:]
        self.exits[since:] = [path for path in recent if path.exit not in exits]
        return [path for path in recent if path.exit in exits]

    def active(self) -> contextlib.AbstractContextManager[object]:
        return setting(_current, self)


_current: contextvars.ContextVar[State] = contextvars.ContextVar("tfrewrite_interpreter")


def current() -> State:
    """The interpreter that is running."""
    return _current.get()


def leave(exit: str, value: object = None) -> NoReturn:
    current().exits.append(current().path(value, exit))
    raise PathEnded


def throw(error: BaseException) -> NoReturn:
    """Raises in the callback."""
    leave("raise", error)


def is_caught(kind: type[BaseException]) -> bool:
    """Whether an enclosing `try` catches it."""
    return any(issubclass(kind, handled) for handled in current().caught)


def negated(test: Test) -> Test:
    return tf.logical_not(test) if isinstance(test, tf.Tensor) else not test


def all_of(facts: tuple[Fact, ...]) -> tf.Tensor:
    tests = [test if holds else tf.logical_not(test) for test, holds in facts]
    return functools.reduce(tf.logical_and, tests or [tf.constant(True)])


def as_fact(test: tf.Tensor) -> Fact:
    """The test without its negations, so that `p` and `not p` are seen to be about one thing."""
    holds = True
    while test.op.type == "LogicalNot":
        test, holds = test.op.inputs[0], not holds
    return test, holds


def on_this_path(test: Test) -> Test:
    """A bool, if the test is one or this path has decided it. Otherwise the test itself."""
    if not isinstance(test, tf.Tensor):
        return bool(test)
    tensor, holds = as_fact(test)
    return next((value == holds for other, value in current().facts if other is tensor), test)


def folded(test: Test) -> Test:
    """A bool, if the test is a constant."""
    static = tf.get_static_value(test) if isinstance(test, tf.Tensor) else test
    return test if static is None else bool(static)
