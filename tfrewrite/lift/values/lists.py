"""Lists, whose items and length may depend on the data, and what they share with Python's other sequences."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.lift import hosting
from tfrewrite.lift.arrays import indexing, keys
from tfrewrite.lift.arrays.masked import Data, Size, asarray, rows_and_mask, static_shape, with_mask
from tfrewrite.lift.model.array import Array, Kind, boolean, data_of, is_numeric, kind_of
from tfrewrite.lift.model.branching import build_ops, natively, raise_where
from tfrewrite.lift.model.operations import (
    Native,
    are_constant,
    binary,
    call,
    call_method,
    compare,
    contents,
    describe,
    entries_of,
    get_item,
    index_key,
    is_key,
    length,
    to_python,
    truth,
    unary,
    unpacked,
    wrap,
)
from tfrewrite.lift.model.state import Cell, Test, current, negated
from tfrewrite.lift.model.value import Items, Value, of, select
from tfrewrite.lift.values import among, mixed
from tfrewrite.lift.values.entries import (
    Block,
    Column,
    are_static,
    as_entry,
    changes_types,
    item_of,
    merged_entries,
    note_promotion,
    to_block,
)
from tfrewrite.report.errors import Decline

#: Up to this many numbers of several types, the one that is picked keeps its own type.
_MAX_PICKED_BY_TYPE = 8


class Indexable(Value):
    """A sequence that has its `entries` at hand."""

    #: Whether its items are known one by one.
    static = property(lambda self: True)

    def like(self, entries: Iterable[object]) -> Any:
        """A sequence of its own kind."""
        return List(entries)

    def sliced(self, part: Any) -> Any:
        """The value for what Python has sliced from its entries."""
        return part

    def length(self) -> Size:
        if self.static:
            return len(self.entries())
        return sum(sorted((as_entry(entry).count for entry in self.entries()), key=tf.is_tensor))

    def truth(self) -> Test:
        return truth(length(self))

    def items(self) -> Items:
        entries = tuple(self.entries())
        if not self.static:
            found = to_block(entries).items()
            return Items(found.length, lambda i: (note_promotion(entries), found.at(i))[1])  # type: ignore[func-returns-value]
        at = lambda i: to_block(entries).items(shared=True).at(i) if tf.is_tensor(i) else entries[i]
        # A list inside would become a copy, unless it is Python state, which can't be changed.
        copyable = lambda x: isinstance(x, tuple) or (isinstance(x, List) and (x.frozen or len(entries) > 32))
        return Items(
            len(entries), at, all(is_numeric(x) or copyable(x) for x in entries) and not changes_types(entries)
        )

    def get_item(self, key: object) -> Any:
        key, entries = of(key).folded(), self.entries()
        is_slice = isinstance(key, slice)
        if self.static and not _depends_on_data(key):
            found = natively(operator.getitem, entries, key)
            return self.sliced(found) if is_slice else found
        if is_slice:
            return self.like(List(entries).gathered(key).get())
        if self.static:
            return picked(entries, build_ops(lambda: indexing.get(tf.range(len(entries)), index_key(key))))
        return List(entries).gathered(key, many=False)

    def contains(self, item: object) -> Any:
        held = List(self.entries())
        if is_key(item) and held.is_listed and all(map(is_key, held.values())):
            hits = [entry.present for entry in map(as_entry, held.get()) if entry.value is item or entry.value == item]
            return any(hit is True for hit in hits) or (bool(hits) and boolean(tf.reduce_any(tf.stack(hits))))
        if not held.get():
            return False
        if isinstance(item, tuple):
            same = call(np.all, call(np.equal, held, List(item)), axis=-1)
        else:
            same = call(np.equal, wrap(held.as_data()), item)
        return call(bool, call(np.any, same))

    def as_index(self) -> Data:
        found = contents(self.raw)
        return asarray(found, tf.int32) if static_shape(found) == (0,) else found


class ListLike(Indexable):
    """A list or a tuple."""

    precedence = 1
    #: Sequences of different families are never equal.
    family: type | None = list

    def sliced(self, part: Iterable[object]) -> Any:
        return self.like(part)

    def operate(self, name: str, left: Any, right: Any) -> Any:
        if any(kind_of(side) > Kind.PYTHON and static_shape(data_of(side)) for side in (left, right)):
            return NotImplemented
        other = of(right if self.raw is left else left)
        if name in ("Eq", "NotEq"):
            same = isinstance(other, ListLike) and self._equals(other)
            return same if name == "Eq" else unary(same, name="Not")
        if isinstance(other, ListLike):
            if name == "Add":
                return self.like((*entries_of(left), *entries_of(right)))
            if self.is_key and other.is_key:
                return NotImplemented
        elif name == "Mult" and (repeated := self._repeated(other.folded())) is not None:
            return repeated
        elif kind_of(other.raw) == Kind.NUMPY:
            return NotImplemented
        raise Decline(f"this operator on a {describe(left)} and a {describe(right)} can't be translated")

    def as_data(self, dtype: tf.DType | None = None) -> Data:
        return asarray(to_block(self.entries()).as_data() if self.entries() else tf.zeros([0], tf.float64), dtype)

    def is_constant(self) -> bool:
        return are_constant(*self.entries())

    def index(self, item: object) -> Any:
        matches = self._matches(item)
        raise_where(negated(truth(call(np.any, matches))), ValueError("not in the list"))
        return call(int, call(np.argmax, matches))

    def count(self, item: object) -> Any:
        return call(int, call(np.sum, self._matches(item)))

    def _matches(self, item: object) -> Any:
        if are_constant(self.raw, item):
            return List(bool(other == item) for other in to_python(self.raw))
        return call(np.equal, self.raw, item)

    def _repeated(self, times: object) -> Any:
        if isinstance(times, int):
            return self.like(tuple(self.entries()) * times)
        if len(items := unpacked(self.raw)) != 1 or not is_numeric(items[0]):
            return None
        shape = (times, *unpacked(call(np.shape, items[0])))
        filled = call(np.full, shape, items[0])
        return call_method(filled, "tolist") if len(shape) == 1 else call(list, filled)

    def _equals(self, other: ListLike) -> Any:
        if self.family and other.family and self.family is not other.family:
            return False
        if not any(tf.is_tensor(side.length()) for side in (self, other)):
            a, b = unpacked(self.raw), unpacked(other.raw)
            return len(a) == len(b) and call(all, List(compare(x, y, name="Eq") for x, y in zip(a, b)))
        if self.entries() and other.entries():
            return call(np.array_equal, self.raw, other.raw)
        return unary(self.raw if self.entries() else other.raw, name="Not")


class List(Cell, ListLike):
    """Holds a tuple of entries: plain items, `Maybe`s and `Block`s."""

    order = 1
    python_type: type = list
    #: The names of the methods below that a callback can call.
    methods = frozenset("append clear copy count extend index insert pop remove reverse sort".split())

    def __init__(self, entries: Iterable[object] = (), frozen: str | None = None) -> None:
        super().__init__(tuple(entries), frozen)

    static = property(lambda self: are_static(self.get()))

    @property
    def is_listed(self) -> bool:
        """Whether its items are known one by one, though perhaps not which of them are there."""
        return not any(isinstance(entry, Block) for entry in self.get())

    @property
    def sparse(self) -> bool:
        return self.is_listed and not self.static

    def entries(self) -> tuple[Any, ...]:
        return self.get()

    def values(self) -> list[Any]:
        """Of one that `is_listed`, all the items that it may have."""
        return [as_entry(entry).value for entry in self.get()]

    def mapped(self, function: Callable[[Any], Any]) -> List:
        """Of one that `is_listed`."""
        return List(entry.holding(function(entry.value)) for entry in map(as_entry, self.get()))

    def like(self, entries: Iterable[object]) -> Any:
        return type(self)(entries)

    def attribute(self, name: str, label: str) -> Native:
        return method_of(self, name)

    def items(self) -> Items:
        held, found = self.get(), super().items()
        # A loop sees what its body has put into the list.
        at = lambda i: (found if self.get() is held else Indexable.items(self)).at(i)
        return Items(found.length, at, found.indexable, (self,))

    def gathered(self, key: object, many: bool = True) -> Any:
        """Indexes it as if it were an array. With `many`, the result is a list again."""
        block = to_block(self.get())
        note_promotion(self.get())
        found = build_ops(lambda: [indexing.get(with_mask(c.rows, block.mask), index_key(key)) for c in block.flat])
        if not many:
            return tf.nest.pack_sequence_as(block.columns, [item_of(x, c.kind) for x, c in zip(found, block.flat)])
        columns = [Column(rows_and_mask(data)[0], column.kind) for data, column in zip(found, block.flat)]
        return List([Block(tf.nest.pack_sequence_as(block.columns, columns), rows_and_mask(found[0])[1])])

    def set_item(self, key: object, value: object) -> None:
        key = of(key).folded()
        is_slice = isinstance(key, slice)
        if self.static and keys.is_constant_key(index_key(key)):
            entries = list(self.get())
            natively(operator.setitem, entries, key, unpacked(value) if is_slice else value)
            return self.set(tuple(entries))
        if is_slice:
            raise Decline("it assigns to a slice of a list whose length depends on the data")
        # With the value as its last item, the list has a dtype that holds them all.
        both = to_block([*self.get(), value])
        mask = None if both.mask is None else both.mask[:-1]
        assigned = lambda rows: rows_and_mask(indexing.put(with_mask(rows[:-1], mask), index_key(key), rows[-1]))[0]
        self.set((build_ops(lambda: both.map(assigned, mask)),))

    def overwrite(self, value: object) -> None:
        self.set(tuple(entries_of(value)))

    def operate_in_place(self, name: str, other: object) -> Any:
        self.set((*self.get(), *entries_of(other)) if name == "Add" else binary(self, other, name=name).get())
        return self

    def merged_contents(self, test: tf.Tensor, yes: Sequence[object], no: Sequence[object]) -> tuple[Any, ...]:
        return merged_entries(test, yes, no)

    def carried(self, contents: Sequence[object]) -> List:
        return List(contents)

    def set_carried(self, value: List) -> None:
        self.set(value.get())

    def copied(self, part: Callable[[Any], Any] = lambda item: item) -> List:
        return self.like(map(part, self.get()))

    def to_python(self, array: Callable[[Array], Any]) -> Any:
        if self.static:
            return [to_python(item, array) for item in self.get()]
        whole = to_block(self.get()).as_array()
        return array(Array(whole.read(), max(whole.kind, Kind.NUMPY)))

    def append(self, item: object) -> None:
        self.set((*self.get(), item))

    def extend(self, other: object) -> None:
        self.set((*self.get(), *entries_of(other)))

    def clear(self) -> None:
        self.set(())

    def copy(self) -> List:
        return self.copied()

    def insert(self, position: object, item: object) -> None:
        if isinstance(position, int) and position == 0:
            return self.set((item, *self.get()))
        before, after = (get_item(self, part).get() for part in (slice(position), slice(position, None)))
        self.set((*before, item, *after))

    def pop(self, position: object = -1) -> Any:
        position = of(position).folded()
        if self.static and not _depends_on_data(position):
            entries = list(self.get())
            item = natively(entries.pop, position)
            self.set(tuple(entries))
            return item
        item = get_item(self, position)
        if position in (0, -1):
            self.overwrite(get_item(self, slice(1, None) if position == 0 else slice(-1)))
        else:
            self.overwrite(call(list, call(np.delete, self, position, 0)))
        return item

    def remove(self, item: object) -> None:
        self.pop(self.index(item))

    def reverse(self) -> None:
        self.overwrite(get_item(self, slice(None, None, -1)))

    def sort(self, **options: object) -> None:
        self.overwrite(call(sorted, self, **options))


class ObjectArray(List):
    """An array of Python objects, with one axis."""

    python_type = family = np.ndarray
    methods = frozenset({"copy", "tolist"})

    def attribute(self, name: str, label: str) -> Any:
        return (length(self),) if name == "shape" else super().attribute(name, label)

    def get_item(self, key: object) -> Any:
        is_many = isinstance(key, List) or (isinstance(key, Array) and key.rank)
        return self.like(self.gathered(key).get()) if is_many else super().get_item(key)

    def operate(self, name: str, *operands: object) -> Any:
        raise Decline("operators on an array of Python objects have no translation")

    def operate_in_place(self, name: str, other: object) -> Any:
        return self.operate(name)

    def tolist(self) -> List:
        return List(self.get())


def method_of(owner: Any, name: str) -> Native:
    """A method of a container, whose class lists its `methods`."""
    if name not in owner.methods:
        raise Decline(f"the method `.{name}` of a {owner.description} has no translation")
    return Native(getattr(owner, name), f"{owner.description}.{name}")


def picked(values: Sequence[Any], position: tf.Tensor) -> Any:
    """`values[position]`, for a valid position that depends on the data."""
    scalars = all(is_numeric(value) and static_shape(data_of(value)) == () for value in values)
    if scalars and mixed.differ(kind for value in values for kind in as_entry(value).number_types()):
        scalars = len(values) > _MAX_PICKED_BY_TYPE and not changes_types(values)
    texts = all(isinstance(value, str | bytes) for value in values)
    frozen = all(isinstance(value, List | Array) and value.frozen is not None for value in values)
    # A graph loop can't carry a choice between values, and a cache would store each one's call apart.
    as_one = len(values) > 8 or hosting.defers() or tf.compat.v1.get_default_graph() is not current().graph
    records = not (scalars or texts) and among.are_records(values)
    if scalars or (as_one and (texts or frozen)) or (records and len(values) > 8):
        return to_block(values).items(shared=True).at(position)
    result = values[-1]
    for i in reversed(range(len(values) - 1)):
        current().operation()
        result = select(tf.equal(position, i), values[i], result)
    return among.Among(values).marked(result, position) if records else result


def _depends_on_data(key: Any) -> bool:
    return any(
        isinstance(part, Array) for part in (key, *(getattr(key, end, None) for end in ("start", "stop", "step")))
    )
