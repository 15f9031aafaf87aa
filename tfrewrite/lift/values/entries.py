"""What a list holds: plain items, items that only some paths have, and runs of items that are held as one tensor."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tfrewrite.engine.rule import note
from tfrewrite.lift.arrays.masked import (
    Data,
    Masked,
    Size,
    asarray,
    dims,
    select_data,
    static_shape,
    unmasked,
    with_mask,
)
from tfrewrite.lift.context import on_host
from tfrewrite.lift.model.array import Array, Kind, View, common_dtype, data_of, is_numeric, kind_of
from tfrewrite.lift.model.operations import describe, wrap
from tfrewrite.lift.model.state import Test, current
from tfrewrite.lift.model.value import PLAIN, Choice, Items, Value, of, rebuilt, select
from tfrewrite.lift.values import among, mixed
from tfrewrite.report.errors import Decline


@dataclass(frozen=True, eq=False)
class Maybe(Value):
    """An item that is in its list only where `present` is true."""

    present: Test
    value: Any

    @property
    def count(self) -> Size:
        return tf.cast(self.present, tf.int32)

    def holding(self, value: object) -> Any:
        """The same entry for another item."""
        return Maybe(self.present, value)

    def gated(self, test: tf.Tensor) -> Maybe:
        return Maybe(test if self.present is True else self.present & test, self.value)

    def number_types(self) -> Iterable[mixed.Type]:
        return mixed.sides_of(self.value) if mixed.is_number(self.value) else ()

    def merged(self, test: tf.Tensor, other: Any) -> Any:
        if not isinstance(other, Maybe):
            return NotImplemented
        if self.present is True and other.present is True:
            return select(test, self.value, other.value)
        return Maybe(select_data(test, self.present, other.present), select(test, self.value, other.value))

    def copied(self, part: Callable[[Any], Any]) -> Any:
        return self.holding(part(self.value))


class _Certain(Maybe):
    """A plain item, seen as an entry."""

    count = 1

    def holding(self, value: object) -> object:
        return value


@dataclass(frozen=True, eq=False)
class Column:
    rows: tf.Tensor
    #: A `Kind`, or an `Among`.
    kind: Any


@dataclass(frozen=True, eq=False)
class Block(Value):
    """A run of a list's items as one tensor, or for items that are tuples, as a tuple of them."""

    columns: Any
    mask: tf.Tensor | None = None
    #: Its items are not known one by one.
    present = value = None

    @property
    def flat(self) -> list[Column]:
        return tf.nest.flatten(self.columns)

    @property
    def size(self) -> Size:
        return dims(self.flat[0].rows)[0]

    @property
    def count(self) -> Size:
        return self.size if self.mask is None else tf.reduce_sum(tf.cast(self.mask, tf.int32))

    @property
    def full_mask(self) -> tf.Tensor:
        return tf.ones([self.size], tf.bool) if self.mask is None else self.mask

    @property
    def single(self) -> Column | None:
        """Its one column, if its items are not tuples or records."""
        return None if tf.nest.is_nested(self.columns) or self.holds_records else self.columns

    @property
    def holds_records(self) -> bool:
        return any(isinstance(column.kind, among.Among) for column in self.flat)

    def map(self, function: Callable[[tf.Tensor], tf.Tensor], mask: tf.Tensor | None = None) -> Block:
        return Block(tf.nest.map_structure(lambda c: Column(function(c.rows), c.kind), self.columns), mask)

    def gated(self, test: tf.Tensor) -> Block:
        return Block(self.columns, self.full_mask & test)

    def number_types(self) -> Iterable[mixed.Type]:
        column = self.single
        return [(column.rows.dtype, column.kind)] if column and column.rows.shape.rank == 1 else ()

    def merged(self, test: tf.Tensor, other: Any) -> Any:
        layout = lambda block: tf.nest.map_structure(lambda c: f"{c.rows.dtype}{c.rows.shape}", block.columns)
        if not isinstance(other, Block) or layout(self) != layout(other):
            return NotImplemented
        if (self.holds_records or other.holds_records) and any(x.kind != y.kind for x, y in zip(self.flat, other.flat)):
            return NotImplemented
        pick = lambda x, y: Column(select_data(test, x.rows, y.rows), max(x.kind, y.kind))
        mask = self.mask if self.mask is other.mask else select_data(test, self.full_mask, other.full_mask)
        return Block(tf.nest.map_structure(pick, self.columns, other.columns), mask)

    def items(self, *, shared: bool = False) -> Items:
        """With `shared`, a loop can be unrolled instead, where it changes an item."""
        block = self
        if self.mask is not None:
            order = Masked(tf.range(self.size), self.mask).compacted().values
            block = self.map(lambda rows: tf.gather(rows, order))

        def at(position: Size) -> Any:
            current().operation()
            return tf.nest.map_structure(lambda c: item_of(tf.gather(c.rows, position), c.kind, shared), block.columns)

        return Items(self.count, at)

    def as_data(self, dtype: tf.DType | None = None) -> Data:
        if self.holds_records:
            raise Decline("the items of a list differ in shape or are not numbers, so it can't be a tensor")
        return with_mask(_side_by_side(self.columns).rows, self.mask)

    def as_array(self) -> Array:
        return Array(self.as_data(), max(column.kind for column in self.flat))


def as_entry(entry: object) -> Any:
    """A `Maybe` or a `Block`."""
    return entry if isinstance(entry, Maybe | Block) else _Certain(True, entry)


def are_static(entries: Iterable[object]) -> bool:
    return all(as_entry(entry).present is True for entry in entries)


def merged_entries(test: tf.Tensor, yes: Sequence[object], no: Sequence[object]) -> tuple[Any, ...]:
    merged = []
    yes, no = _like_block(yes, no), _like_block(no, yes)
    for a, b in zip(yes, no):
        both = a if a is b else as_entry(a).merged(test, as_entry(b))
        if both is NotImplemented:
            break
        merged.append(both)
    only_yes = [as_entry(entry).gated(test) for entry in yes[len(merged) :]]
    return (*merged, *only_yes, *(as_entry(entry).gated(tf.logical_not(test)) for entry in no[len(merged) :]))


def changes_types(entries: Iterable[object]) -> bool:
    """Whether some of these numbers compute otherwise, by more than rounding, once they share one tensor."""
    types = {kind for entry in entries for kind in as_entry(entry).number_types()}
    return len(types) > 1 and any(dtype.size < 4 and dtype != tf.bool and kind for dtype, kind in types)


def note_promotion(entries: Iterable[object]) -> None:
    if changes_types(entries):
        note("a list holds numbers of a narrow dtype beside others, and all take one wider dtype", matters=True)


def to_block(entries: Sequence[object]) -> Block:
    """A list's entries as one."""
    if not entries or (any(entry is None for entry in entries) and not on_host()):
        raise Decline("a list that is empty, or holds None, can't be a tensor")
    blocks: list[Block] = []
    for are_blocks, run in itertools.groupby(map(as_entry, entries), lambda entry: isinstance(entry, Block)):
        neighbours = list(run)
        blocks += neighbours if are_blocks else [_stacked(neighbours)]
    if len(blocks) == 1:
        return blocks[0]
    mask = tf.concat([block.full_mask for block in blocks], 0) if any(b.mask is not None for b in blocks) else None
    return Block(tf.nest.map_structure(_concatenated, *(block.columns for block in blocks), check_types=False), mask)


def item_of(data: Data, kind: Kind | among.Among, shared: bool = False) -> Any:
    """An item that is picked from a list's tensor, and so is a copy."""
    if isinstance(kind, among.Among):
        return kind.at(data)
    item = wrap(data, kind)
    if kind != Kind.NUMPY or static_shape(data) == ():
        return item

    def write(new: Data) -> None:
        what = "it changes in place an item of a list that is held as one tensor"
        if shared:
            raise Decline(what)
        note(f"{what}, so the list keeps the old values", matters=True)
        item.write(new)

    return View([item], item.read, write, contiguous=True)


def _like_block(entries: Sequence[object], other: Sequence[object]) -> Sequence[object]:
    """Numbers as one block, if the other list is one of their length, as after `other[i] = x`."""
    column = other[0].single if len(other) == 1 and isinstance(other[0], Block) else None
    if column is None or column.rows.shape != [len(entries)]:
        return entries
    if not all(is_numeric(item) and static_shape(data_of(item)) == () for item in entries):
        return entries
    rows = asarray(list(map(data_of, entries)))
    dtype = common_dtype([(x.dtype, Kind.NUMPY) for x in (rows, column.rows)])
    return (Block(Column(asarray(rows, dtype), column.kind)),) if dtype == column.rows.dtype else entries


def _stacked(entries: Sequence[Maybe]) -> Block:
    mask = None if are_static(entries) else tf.stack([entry.present for entry in entries])
    return Block(_columns([entry.value for entry in entries]), mask)


def _columns(values: Sequence[Any]) -> Any:
    if all(isinstance(value, tuple) and len(value) == len(values[0]) for value in values):
        return rebuilt(values[0], map(_columns, zip(*values)))
    if found := among.positions(values):
        return Column(*found)
    if all(isinstance(value, PLAIN) and value is not None for value in values):
        return Column(asarray(list(values)), max(map(kind_of, values)))
    columns = []
    for value in values:
        if isinstance(value, Choice) and on_host():
            columns.append(_either(value))
            continue
        if (data := of(value).as_data()) is None:
            raise Decline(f"a list that holds a {describe(value)} can't be a tensor")
        columns.append(Column(unmasked(data, "it stacks or collects")[None], kind_of(value)))
    return _concatenated(*columns)


def _either(choice: Choice) -> Column:
    sides = [_columns([side]) for side in (choice.yes, choice.no)]
    if not all(Block(side).single and side.rows.shape.is_fully_defined() for side in sides):
        raise Decline(f"a list that holds a {describe(choice)} can't be a tensor")
    both = _concatenated(*sides)
    return Column(tf.where(choice.test, both.rows[:1], both.rows[1:]), both.kind)


def _concatenated(*columns: Column, axis: int = 0) -> Column:
    # A Python float in a list is a float64, unless tensors are there to say otherwise.
    kind = max(column.kind for column in columns)
    dtype = common_dtype([(c.rows.dtype, c.kind if kind == Kind.TENSOR else Kind.NUMPY) for c in columns])
    if not all(column.rows.shape[1:].is_compatible_with(columns[0].rows.shape[1:]) for column in columns):
        raise Decline("the items of a list differ in shape, so it can't be a tensor")
    return Column(tf.concat([asarray(column.rows, dtype) for column in columns], axis), kind)


def _side_by_side(columns: Any) -> Column:
    if not tf.nest.is_nested(columns):
        return columns
    return _concatenated(*(Column(c.rows[:, None], c.kind) for c in map(_side_by_side, columns)), axis=1)
