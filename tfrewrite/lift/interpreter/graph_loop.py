"""Makes a `tf.while_loop` of a loop's body. What it must carry is found by translating the body until that settles."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import tensorflow as tf

from tfrewrite.engine.rule import note
from tfrewrite.lift.arrays import bounds, indexing
from tfrewrite.lift.arrays.masked import dims
from tfrewrite.lift.interpreter import forms
from tfrewrite.lift.values import containers, keys
from tfrewrite.lift.values.branching import branch, fail, followed, full_mask, join, leave, taken
from tfrewrite.lift.values.kinds import (
    UNBOUND,
    Array,
    Block,
    Buffer,
    Column,
    Dict,
    Kind,
    List,
    Lost,
    Maybe,
    Placed,
    Set,
    Variable,
    data_of,
)
from tfrewrite.lift.values.state import Cell, Limit, all_of, run
from tfrewrite.report.errors import Decline

_MAX_TRIES = 14
#: How many passes of a `while` loop can append to a list.
MAX_APPENDING_PASSES = 4096
_TEMPORARY = Lost("it is made anew in each pass")


@dataclass
class Liveness:
    #: The variables that no pass reads before it sets them, and that are not read after the loop.
    dead: set[Variable] = field(default_factory=set)
    #: The variables that are read after the loop.
    later: set[Variable] = field(default_factory=set)


@dataclass
class _Growth:
    """What one pass appends to a list: a `Slot` for each column, whose first size is the number of items."""

    slots: Any
    conditional: bool
    #: Whether the items go to the front.
    in_front: bool = False


class _Unsettled(BaseException):
    """The body changes more than the loop was built to carry."""


class GraphLoop:
    def __init__(self, one_pass: Callable[[Any], None], liveness: Liveness, start: int = 0, stop: Any = None) -> None:
        self._pass, self._liveness, self._start, self._stop = one_pass, liveness, start, stop
        self._room = MAX_APPENDING_PASSES if stop is None else bounds.capacity(stop)
        # 0 while the loop goes on, and otherwise one more than the position of its way out in `_exits`.
        self._status, self._result = Variable("status", 0), Variable("result")
        self._exits: list[tuple[str, Any]] = []
        self._forms: dict[Cell, Any] = {}
        self._growth: dict[List, _Growth] = {}
        #: How the loop differs from the unrolled one, if it does.
        self._difference: str | None = None
        self._entry = run().path()

    def run(self, exact: bool = False) -> None:
        """With `exact`, it declines rather than lose a variable that is read later."""
        state = run()
        for _ in range(_MAX_TRIES):
            try:
                tensors = self._build()
                break
            except _Unsettled:
                pass
            finally:
                state.resume(self._entry)
        else:
            raise Decline("the shapes or dtypes of its variables change from pass to pass")
        if self._stop is None and not self._exits:
            raise Limit("the loop never ends")
        if exact and any(isinstance(form, Lost) and cell in self._liveness.later for cell, form in self._forms.items()):
            raise Decline("a variable is lost")
        if self._difference and exact:
            raise Decline(self._difference)
        if self._difference:
            note(self._difference, matters=True)
        self._install(iter(tensors[2:]), finished=True)
        if self._growth and self._stop is None:
            limit = f"a `while` loop that appends to a list makes more than {MAX_APPENDING_PASSES - 1:,} passes"
            fail(tensors[0] > MAX_APPENDING_PASSES, Decline(limit))
        self._leave()

    def _leave(self) -> None:
        status, result = self._status.get(), self._result.get()
        for code, (exit, error) in enumerate(self._exits, 1):
            last = self._stop is None and code == len(self._exits)
            test = last or (data_of(status) == code if isinstance(status, Array) else status == code)
            branch(test, functools.partial(leave, exit, result if exit == "return" else error))

    def _build(self) -> list[tf.Tensor]:
        initial = [tf.constant(self._start), all_of(self._entry.facts)]
        shapes = [tf.TensorShape([])] * 2
        for cell, form in self._forms.items():
            example = lambda cell=cell: _value(cell, self._example[cell])
            initial += forms.packed(_value(cell, self._entry.store[cell]), form, None, example)
            shapes += forms.specs(form)
        for cell, growth in self._growth.items():
            buffers = self._buffers(cell, growth)
            initial += buffers
            shapes += [buffer.shape for buffer in buffers]

        def goes_on(position: tf.Tensor, going: tf.Tensor, *_: tf.Tensor) -> tf.Tensor:
            return going if self._stop is None else going & (position < self._stop)

        # XLA needs the limit to differentiate the loop.
        limit = None if self._stop is None or self._room is None else self._passes
        return list(tf.while_loop(goes_on, self._body, initial, shapes, maximum_iterations=limit))

    @functools.cached_property
    def _passes(self) -> Any:
        if self._room is None:
            raise Decline("it appends to a list, and nothing limits how many passes the loop makes")
        passes = self._room - self._start
        return max(passes, 1) if isinstance(passes, int) else tf.maximum(tf.cast(passes, tf.int32), 1)

    @functools.cached_property
    def _example(self) -> dict[Cell, Any]:
        """The cells after one pass outside the loop, for the open sizes of what the loop makes."""
        state = run()
        try:
            return self._one_pass(tf.minimum(self._start, self._start + 1))
        finally:
            state.resume(self._entry)

    def _buffers(self, cell: List, growth: _Growth) -> list[tf.Tensor]:
        slots = tf.nest.flatten(growth.slots)
        shapes = [list(slot.shape) for slot in slots]
        if any(None in shape for shape in shapes):
            added = containers.to_block(_added(self._example[cell], cell.get()))
            shapes = [dims(column.rows) for column in tf.nest.flatten(added.columns)]
        rows = [tf.zeros([self._passes, *shape], slot.dtype) for shape, slot in zip(shapes, slots)]
        return [*rows, tf.zeros([self._passes, shapes[0][0]], tf.int32)]

    def _body(self, position: tf.Tensor, _: tf.Tensor, *tensors: tf.Tensor) -> list[tf.Tensor]:
        state = run()
        state.resume(self._entry)
        state.facts = ()
        self._install(iter(tensors), finished=False)
        before = dict(state.store)
        high = None if self._stop is None or self._room is None else self._room - 1
        after = self._one_pass(bounds.declare(position, self._start, high))
        added = self._survey(before, after)
        self._difference = self._lost_sharing(before, after)
        status = after[self._status]
        outputs = [position + 1, tf.equal(data_of(status), 0)]
        old = iter(tensors)
        for cell, form in self._forms.items():
            outputs += forms.packed(_value(cell, after[cell]), form, old)
        for cell, growth in self._growth.items():
            slots = tf.nest.flatten(growth.slots)
            rows = [tf.cast(c.rows, slot.dtype) for c, slot in zip(tf.nest.flatten(added[cell].columns), slots)]
            row = position - self._start if self._stop is not None else tf.minimum(position, self._room - 1)
            outputs += [
                indexing.put_row(next(old), row, new) for new in (*rows, tf.cast(full_mask(added[cell]), tf.int32))
            ]
        return outputs

    def _one_pass(self, position: tf.Tensor) -> dict[Cell, Any]:
        state = run()
        since = len(state.exits)
        try:
            paths = followed(lambda: self._pass(position))
        finally:
            leaving = taken(since, "break", "done", "return", "raise")
        for path in leaving:
            error = path.value if path.exit == "raise" else None
            ways = [(exit, type(other)) for exit, other in self._exits]
            if (path.exit, type(error)) not in ways:
                self._exits.append((path.exit, error))
                ways.append((path.exit, type(error)))
            path.store[self._status] = ways.index((path.exit, type(error))) + 1
            if path.exit == "return":
                path.store[self._result] = path.value
        join([dataclasses.replace(path, value=None) for path in leaving + paths])
        return state.store

    def _survey(self, before: dict[Cell, Any], after: dict[Cell, Any]) -> dict[List, Block]:
        """Widens the forms to fit what the pass has done, and returns what it has appended to each list."""
        settled, added = True, {}
        for cell, initial in self._entry.store.items():
            old, new = before[cell], after[cell]
            if new is old:
                if cell in self._growth:
                    raise Decline("what it appends to a list changes from pass to pass")
                continue
            if isinstance(cell, List) and cell not in self._forms and (items := _added(new, old)):
                added[cell] = containers.to_block(items)
                settled &= self._grows_by(cell, added[cell], in_front=not _extends(new, old))
                continue
            if isinstance(cell, Dict) and _layout(initial) != _layout(new):
                self._make_room(cell, new)
                settled = False
                continue
            form = self._form(cell, initial, new)
            # Nothing is built for a temporary, so finding one needs no new try.
            settled &= form == self._forms.get(cell) or cell in self._liveness.dead
            self._forms[cell] = form
        if not settled:
            raise _Unsettled
        return added

    def _make_room(self, cell: Dict, new: dict[Any, Any]) -> None:
        """Starts the loop with a place for each key that a pass may add."""
        initial = self._entry.store[cell]
        if list(new)[: len(initial)] != list(initial) or not any(isinstance(entry, Placed) for entry in new.values()):
            raise Decline("it adds or removes keys of a dict, which a graph loop can't do")
        certain = sum(not isinstance(entry, Placed) for entry in new.values())
        if certain > len(initial):
            raise Decline("it adds keys to a dict, which a graph loop can't do")
        self._entry.store[cell] = {**dict.fromkeys(new, keys.ABSENT), **keys.placed(initial, certain)}
        self._forms.pop(cell, None)

    def _lost_sharing(self, before: dict[Cell, Any], after: dict[Cell, Any]) -> str | None:
        """The loop carries and collects copies, which is wrong for an array that is changed under another name."""
        written = {cell for cell in before if isinstance(cell, Buffer) and after[cell] is not before[cell]}
        carried = [cell for cell, form in self._forms.items() if isinstance(cell, Variable) and form is not _TEMPORARY]
        kept = [item for cell in self._growth for item in _added(after[cell], before[cell])]
        if any(_memory(item) & written for item in kept):
            return "a loop collects an array that it also changes in place; each item keeps the values that it had"
        for cell in carried:
            others = set().union(*(_memory(after[other]) for other in carried if other is not cell))
            shared = _memory(after[cell]) & (others | self._entry.store.keys())
            if shared & written or (shared and _memory(before[cell]) & written):
                return (
                    f"a loop changes an array in place that `{cell.name}` shares with another name, which keeps a copy"
                )
        return None

    def _form(self, cell: Cell, initial: Any, new: Any) -> Any:
        if cell in self._liveness.dead:
            return _TEMPORARY
        if initial is UNBOUND and cell is not self._result and cell not in self._liveness.later:
            return _TEMPORARY
        known = self._forms[cell] if cell in self._forms else forms.form_of(_value(cell, initial))
        form = forms.joined(known, forms.form_of(_value(cell, new)))
        if isinstance(form, Lost) and (cell is self._result or not isinstance(cell, Variable)):
            raise Decline(f"a graph loop can't carry what it changes or returns: {form.reason}")
        if isinstance(cell, Set) or cell in self._growth:
            raise Decline("it removes or replaces items of a set, or of a list that it also appends to")
        return form

    def _grows_by(self, cell: List, block: Block, *, in_front: bool) -> bool:
        """Whether the loop was built for this."""
        slot = lambda column: forms.Slot(column.rows.dtype, tuple(column.rows.shape), column.kind)
        growth, known = (
            _Growth(tf.nest.map_structure(slot, block.columns), block.mask is not None, in_front),
            self._growth.get(cell),
        )
        if known is not None:
            growth = _Growth(forms.joined(known.slots, growth.slots), known.conditional or growth.conditional, in_front)
            if any(isinstance(part, Lost) or part.masked for part in tf.nest.flatten(growth.slots)):
                raise Decline("the shape of what it appends to a list changes from pass to pass")
        self._growth[cell] = growth
        return growth == known

    def _install(self, tensors: Iterator[tf.Tensor], *, finished: bool) -> None:
        for cell, form in self._forms.items():
            cell.set(_contents(cell, forms.unpacked(tensors, form)))
        full = finished and not self._exits and self._room is self._stop
        for cell, growth in self._growth.items():
            rows = lambda growth=growth: _rows(tf.reverse(next(tensors), [0]) if growth.in_front else next(tensors))
            columns = tf.nest.map_structure(lambda slot, rows=rows: Column(rows(), slot.kind), growth.slots)
            block = Block(columns, rows() > 0)
            if full and not growth.conditional:
                # The buffers have room for one pass even if there is none.
                passes = None if isinstance(self._stop, int) else tf.cast(self._stop, tf.int32) - self._start
                block = block.map(functools.partial(_unless_none_ran, passes))
            cell.set((block, *cell.get()) if growth.in_front else (*cell.get(), block))


def _layout(contents: dict[Any, Any]) -> list[tuple[Any, bool]]:
    return [(key, isinstance(entry, Placed)) for key, entry in contents.items()]


def _memory(value: Any) -> set[Cell]:
    if isinstance(value, Maybe | tuple):
        return set().union(*map(_memory, [value.value] if isinstance(value, Maybe) else value))
    return set(value.buffers) if isinstance(value, Array) and value.kind == Kind.NUMPY else set()


def _rows(buffer: tf.Tensor) -> tf.Tensor:
    passes, each, *rest = dims(buffer)
    return tf.reshape(buffer, [passes * each, *rest])


def _unless_none_ran(passes: Any, rows: tf.Tensor) -> tf.Tensor:
    return rows if passes is None else rows[: dims(rows)[0] * tf.minimum(passes, 1)]


def _extends(new: tuple[Any, ...], old: tuple[Any, ...]) -> bool:
    return len(new) > len(old) and all(a is b for a, b in zip(new, old))


def _added(new: tuple[Any, ...], old: tuple[Any, ...]) -> tuple[Any, ...]:
    """What a list has gained at one end, if that is all that has changed."""
    if _extends(new, old):
        return new[len(old) :]
    return new[: len(new) - len(old)] if _extends(new[::-1], old[::-1]) else ()


def _value(cell: Cell, contents: Any) -> Any:
    """A cell's contents, as a value that has a form."""
    if isinstance(cell, Dict):
        return tuple(contents.values())
    return Array(contents) if isinstance(cell, Buffer) else List(contents) if isinstance(cell, List) else contents


def _contents(cell: Cell, value: Any) -> Any:
    if isinstance(cell, Dict):
        return dict(zip(run().store[cell], value))
    return value.read() if isinstance(cell, Buffer) else value.get() if isinstance(cell, List) else value
