"""Makes a `tf.while_loop` of a loop's body. What it must carry is found by translating the body until that settles."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import tensorflow as tf

from tfrewrite.engine.rule import note
from tfrewrite.lift.arrays import bounds, indexing, journals
from tfrewrite.lift.arrays.masked import Size, dims
from tfrewrite.lift.context import on_host
from tfrewrite.lift.loops import forms, number_forms  # noqa: F401 (it adds the form of numbers)
from tfrewrite.lift.model.array import Array, Buffer, Kind, data_of, unwrapped
from tfrewrite.lift.model.branching import branch, join, paths_through, raise_where
from tfrewrite.lift.model.state import Cell, Limit, all_of, current, leave
from tfrewrite.lift.model.value import UNBOUND, Variable
from tfrewrite.lift.values import keys
from tfrewrite.lift.values.dicts import Dict
from tfrewrite.lift.values.entries import Block, Column, as_entry, to_block
from tfrewrite.lift.values.lists import List
from tfrewrite.lift.values.sets import Set
from tfrewrite.report.errors import Decline

_MAX_TRIES = 15
#: How many passes of a `while` loop can append to a list.
MAX_APPENDING_PASSES = 4096
_TEMPORARY = forms.dropped("it is made anew in each pass")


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
    def __init__(self, one_pass: Callable[[Any], None], liveness: Liveness, start: int = 0, stop: Size = None) -> None:
        self._pass, self._liveness, self._start, self._stop = one_pass, liveness, start, stop
        self._room = MAX_APPENDING_PASSES if stop is None else bounds.capacity(stop)
        #: On the host a list grows with each pass, where no number of passes is known to make room for.
        self._grows = on_host() and (stop is None or self._room is None)
        # 0 while the loop goes on, and otherwise one more than the position of its way out in `_exits`.
        self._status, self._result = Variable("status", 0), Variable("result")
        self._exits: list[tuple[str, Any]] = []
        self._forms: dict[Cell, forms.Form] = {}
        self._growth: dict[List, _Growth] = {}
        #: How the loop differs from the unrolled one, if it does.
        self._difference: str | None = None
        self._entry = current().path()
        #: The places of the carried arrays that the body only writes to, and whether it appends to each.
        self._journals: dict[int, bool] = {}

    def run(self, exact: bool = False) -> None:
        """With `exact`, it declines rather than lose a variable that is read later."""
        state = current()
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
        if exact and any(form.why_lost and cell in self._liveness.later for cell, form in self._forms.items()):
            raise Decline("a variable is lost")
        if self._difference and exact:
            raise Decline(self._difference)
        if self._difference:
            note(self._difference, matters=True)
        self._install(iter(tensors[2:]), finished=True)
        if self._growth and self._stop is None and not self._grows:
            limit = f"a `while` loop that appends to a list makes more than {MAX_APPENDING_PASSES - 1:,} passes"
            raise_where(tensors[0] > MAX_APPENDING_PASSES, Decline(limit))
        self._leave()

    def _leave(self) -> None:
        status, result = self._status.get(), self._result.get()
        for code, (exit, error) in enumerate(self._exits, 1):
            last = self._stop is None and code == len(self._exits)
            test = last or unwrapped(status) == code
            branch(test, functools.partial(leave, exit, result if exit == "return" else error))

    def _build(self) -> list[tf.Tensor]:
        initial = [tf.constant(self._start), all_of(self._entry.facts)]
        shapes = [tf.TensorShape([])] * 2
        for cell, form in self._forms.items():
            example = lambda cell=cell: cell.carried(self._example[cell])
            initial += form.packed(cell.carried(self._entry.store[cell]), None, example)
            shapes += form.specs()
        for cell, growth in self._growth.items():
            buffers = self._buffers(cell, growth)
            initial += buffers
            grown = [tf.TensorShape([None, *slot.shape[1:]]) for slot in tf.nest.flatten(growth.slots)]
            shapes += grown if self._grows else [buffer.shape for buffer in buffers]

        def goes_on(position: tf.Tensor, going: tf.Tensor, *_: tf.Tensor) -> tf.Tensor:
            return going if self._stop is None else going & (position < self._stop)

        # XLA needs the limit to differentiate the loop.
        limit = None if self._stop is None or self._room is None else self._passes
        kept, carried, invariants = self._journals, list(initial), list(shapes)
        for i, appends in kept.items():
            carried[i], invariants[i] = journals.started(initial[i], appends=appends), tf.TensorShape([])
        body = functools.partial(self._journalled_body, initial, shapes) if on_host() else self._body
        results = list(tf.while_loop(goes_on, body, carried, invariants, maximum_iterations=limit))
        for i, appends in kept.items():
            results[i] = tf.ensure_shape(journals.finished(results[i], initial[i], appends=appends), shapes[i])
        return results

    def _journalled_body(
        self, initial: list[tf.Tensor], shapes: list[tf.TensorShape], *carried: tf.Tensor
    ) -> list[tf.Tensor]:
        """The body sees such an array's first value, of which it uses at most the shape."""
        kept, self._journals = self._journals, {}
        first = lambda i: tf.raw_ops.PlaceholderWithDefault(input=initial[i], shape=shapes[i])
        given = [first(i) if i in kept else x for i, x in enumerate(carried)]
        outputs = self._body(*given)
        each = (journals.writes_between(old, new, outputs) for old, new in zip(given, outputs))
        writes = {i: found for i, found in enumerate(each) if found}
        self._journals = {i: found[0].row is None for i, found in writes.items()}
        if self._journals != kept:
            raise _Unsettled
        for i, found in writes.items():
            outputs[i] = functools.reduce(lambda items, write: write.applied(items), found, carried[i])
        return outputs

    @functools.cached_property
    def _passes(self) -> Size:
        if self._room is None:
            raise Decline("it appends to a list, and nothing limits how many passes the loop makes")
        passes = self._room - self._start
        return max(passes, 1) if isinstance(passes, int) else tf.maximum(tf.cast(passes, tf.int32), 1)

    @functools.cached_property
    def _example(self) -> dict[Cell, Any]:
        """The cells after one pass outside the loop, for the open sizes of what the loop makes."""
        state = current()
        try:
            return self._one_pass(tf.minimum(self._start, self._start + 1))
        finally:
            state.resume(self._entry)

    def _buffers(self, cell: List, growth: _Growth) -> list[tf.Tensor]:
        slots = tf.nest.flatten(growth.slots)
        shapes = [list(slot.shape) for slot in slots]
        if any(None in shape for shape in shapes):
            items = _added(self._example[cell], cell.get())
            if on_host():  # An item that is a list has its contents only in that pass.
                current().resume(dataclasses.replace(self._entry, store=self._example))
            added = to_block(items)
            current().resume(self._entry)
            shapes = [dims(column.rows) for column in added.flat]
        if self._grows:
            return [tf.zeros([0, *shape[1:]], slot.dtype) for shape, slot in zip(shapes, slots)]
        rows = [tf.zeros([self._passes, *shape], slot.dtype) for shape, slot in zip(shapes, slots)]
        return [*rows, tf.zeros([self._passes, shapes[0][0]], tf.int32)]

    def _body(self, position: tf.Tensor, _: tf.Tensor, *tensors: tf.Tensor) -> list[tf.Tensor]:
        state = current()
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
            outputs += form.packed(cell.carried(after[cell]), old)
        for cell, growth in self._growth.items():
            slots = tf.nest.flatten(growth.slots)
            rows = [tf.cast(c.rows, slot.dtype) for c, slot in zip(added[cell].flat, slots)]
            if self._grows:
                outputs += [_grown(next(old), tf.boolean_mask(new, added[cell].full_mask), growth) for new in rows]
                continue
            row = position - self._start if self._stop is not None else tf.minimum(position, self._room - 1)
            outputs += [
                indexing.put_row(next(old), row, new) for new in (*rows, tf.cast(added[cell].full_mask, tf.int32))
            ]
        return outputs

    def _one_pass(self, position: tf.Tensor) -> dict[Cell, Any]:
        state = current()
        since = len(state.exits)
        try:
            paths = paths_through(lambda: self._pass(position))
        finally:
            leaving = state.pop_exits(since, "break", "done", "return", "raise")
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
                added[cell] = to_block(items)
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

    def _make_room(self, cell: Dict, new: keys.Contents) -> None:
        """Starts the loop with a place for each key that a pass may add."""
        initial = self._entry.store[cell]
        if list(new)[: len(initial)] != list(initial) or not keys.open_keys(new):
            raise Decline("it adds or removes keys of a dict, which a graph loop can't do")
        certain = len(new) - len(keys.open_keys(new))
        if certain > len(initial):
            raise Decline("it adds keys to a dict, which a graph loop can't do")
        self._entry.store[cell] = {**dict.fromkeys(new, keys.ABSENT), **keys.placed(initial, certain)}
        self._forms.pop(cell, None)

    def _lost_sharing(self, before: dict[Cell, Any], after: dict[Cell, Any]) -> str | None:
        """The loop carries and collects copies, which is wrong for an array that is changed under another name."""
        written = {cell for cell in before if isinstance(cell, Buffer) and after[cell] is not before[cell]}
        carried = [cell for cell, form in self._forms.items() if isinstance(cell, Variable) and form != _TEMPORARY]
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

    def _form(self, cell: Cell, initial: object, new: object) -> forms.Form:
        if cell in self._liveness.dead:
            return _TEMPORARY
        if initial is UNBOUND and cell is not self._result and cell not in self._liveness.later:
            return _TEMPORARY
        known = self._forms[cell] if cell in self._forms else forms.form_of(cell.carried(initial))
        form = forms.joined(known, forms.form_of(cell.carried(new)))
        if form.why_lost and (cell is self._result or not isinstance(cell, Variable)):
            raise Decline(f"a graph loop can't carry what it changes or returns: {form.why_lost}")
        if isinstance(cell, Set) or cell in self._growth:
            raise Decline("it removes or replaces items of a set, or of a list that it also appends to")
        return form

    def _grows_by(self, cell: List, block: Block, *, in_front: bool) -> bool:
        """Whether the loop was built for this."""
        slot = lambda column: forms.Slot(column.rows.dtype, tuple(column.rows.shape), column.kind)
        growth = _Growth(tf.nest.map_structure(slot, block.columns), block.mask is not None, in_front)
        if (known := self._growth.get(cell)) is not None:
            old, new = tf.nest.flatten(known.slots), tf.nest.flatten(growth.slots)
            slots = list(map(forms.joined, old, new))
            if len(old) != len(new) or any(part.why_lost or part.masked for part in slots):  # type: ignore[attr-defined]
                raise Decline("the shape of what it appends to a list changes from pass to pass")
            growth.slots = tf.nest.pack_sequence_as(growth.slots, slots)
            growth.conditional |= known.conditional
        self._growth[cell] = growth
        return growth == known

    def _install(self, tensors: Iterator[tf.Tensor], *, finished: bool) -> None:
        for cell, form in self._forms.items():
            cell.set_carried(form.unpacked(tensors))
        full = finished and not self._exits and self._room is self._stop
        for cell, growth in self._growth.items():
            if self._grows:
                block = Block(tf.nest.map_structure(lambda slot: Column(next(tensors), slot.kind), growth.slots))
                cell.set((block, *cell.get()) if growth.in_front else (*cell.get(), block))
                continue
            rows = lambda growth=growth: _rows(tf.reverse(next(tensors), [0]) if growth.in_front else next(tensors))
            columns = tf.nest.map_structure(lambda slot, rows=rows: Column(rows(), slot.kind), growth.slots)
            block = Block(columns, rows() > 0)
            if full and not growth.conditional:
                # The buffers have room for one pass even if there is none.
                passes = tf.cast(self._stop, tf.int32) - self._start if tf.is_tensor(self._stop) else None
                block = block.map(functools.partial(_unless_none_ran, passes))
            cell.set((block, *cell.get()) if growth.in_front else (*cell.get(), block))


def _layout(contents: keys.Contents) -> list[tuple[Any, bool]]:
    later = keys.open_keys(contents)
    return [(key, key in later) for key in contents]


def _memory(value: object) -> set[Cell]:
    parts = tf.nest.flatten(as_entry(value).value)
    return {buffer for part in parts if isinstance(part, Array) and part.kind == Kind.NUMPY for buffer in part.buffers}


def _grown(old: tf.Tensor, new: tf.Tensor, growth: _Growth) -> tf.Tensor:
    """Where there are no items, the other sizes mean nothing."""
    joined = lambda: tf.concat([new, old] if growth.in_front else [old, new], 0)
    with_new = lambda: tf.cond(tf.shape(old)[0] > 0, joined, lambda: new)
    grown = lambda: tf.ensure_shape(tf.cond(tf.shape(new)[0] > 0, with_new, lambda: old), old.shape)
    return grown() if growth.in_front else journals.recorded(old, None, new, grown)


def _rows(buffer: tf.Tensor) -> tf.Tensor:
    passes, each, *rest = dims(buffer)
    return tf.reshape(buffer, [passes * each, *rest])


def _unless_none_ran(passes: Size, rows: tf.Tensor) -> tf.Tensor:
    return rows if passes is None else rows[: dims(rows)[0] * tf.minimum(passes, 1)]


def _extends(new: tuple[Any, ...], old: tuple[Any, ...]) -> bool:
    return len(new) > len(old) and all(a is b for a, b in zip(new, old))


def _added(new: tuple[Any, ...], old: tuple[Any, ...]) -> tuple[Any, ...]:
    """What a list has gained at one end, if that is all that has changed."""
    if _extends(new, old):
        return new[len(old) :]
    return new[: len(new) - len(old)] if _extends(new[::-1], old[::-1]) else ()
