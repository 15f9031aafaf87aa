"""Lists, sets and dicts whose contents may depend on the data, and what loops run over."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.engine.rule import note
from tfrewrite.lift.arrays.masked import Masked, Padded, asarray, dims
from tfrewrite.lift.interpreter import calls, lazy, translated
from tfrewrite.lift.values import keys, mixed, operators, subscripts, tables
from tfrewrite.lift.values.branching import fail, for_each_choice, full_mask, natively, throw
from tfrewrite.lift.values.kinds import (
    PLAIN,
    Array,
    Block,
    Choice,
    Column,
    Data,
    Dict,
    Instance,
    Items,
    Kind,
    List,
    Maybe,
    Set,
    StandIn,
    View,
    attached,
    common_dtype,
    describe,
    integer,
    is_constant,
    is_numeric,
    kind_of,
    rebuilt,
    settled,
    unmasked,
    wrap,
)
from tfrewrite.lift.values.state import run
from tfrewrite.report.errors import Decline

_MAX_SPELLED_OUT = 256


def items(value: Any) -> Items:
    if isinstance(value, Items):
        return value
    if isinstance(value, range):
        dtype = tf.int32 if max(abs(value.start), abs(value.stop)) < 2**30 else tf.int64
        at = lambda i: value[i] if isinstance(i, int) else integer(value.start + tf.cast(i, dtype) * value.step)
        return Items(len(value), at)
    if isinstance(value, Array):
        return _rows(value)
    if isinstance(value, Dict):
        return items(tables.part(value, 0))
    if isinstance(value, StandIn) and hasattr(value.value, "as_array"):
        return items(translated.as_array(value))
    if isinstance(value, List):
        held, found = value.get(), _list_items(value.get())
        # A loop sees what its body has put into the list.
        at = lambda i: (found if value.get() is held else _list_items(value.get())).at(i)
        return Items(found.length, at, found.indexable, (value,))
    if isinstance(value, tuple | str | bytes):
        return _list_items(tuple(value))
    kind = value.of if isinstance(value, Instance) else type(value)
    if hasattr(kind, "__iter__") or hasattr(kind, "__getitem__") or isinstance(value, StandIn | Choice | type):
        raise Decline(f"a loop over a {describe(value)} can't be translated")
    return throw(TypeError(f"a {describe(value)} can't be looped over"))


def in_own_order(value: Any) -> Any:
    """The value, where the order of its items can matter."""
    if isinstance(value, Set) and not all(map(is_key, value.get())):
        note("the items of a set come in another order than Python's, which Python leaves open")
    return value


def _list_items(parts: tuple[Any, ...]) -> Items:
    if any(isinstance(entry, Maybe | Block) for entry in parts):
        found = _block_items(to_block(parts))

        def promoted(i: Any) -> Any:
            note_promotion(parts)
            return found.at(i)

        return Items(found.length, promoted)

    def at(i: Any) -> Any:
        return parts[i] if isinstance(i, int) else _block_items(to_block(parts), shared=True).at(i)

    # A list inside would become a copy, unless it is Python state, which can't be changed.
    tensors = all(
        is_numeric(x) or isinstance(x, tuple) or (isinstance(x, List) and (x.frozen or len(parts) > 32)) for x in parts
    )
    return Items(len(parts), at, tensors and not changes_types(parts))


def changes_types(parts: Sequence[Any]) -> bool:
    """Whether some of these numbers compute otherwise, by more than rounding, once they share one tensor."""
    values = [entry.value if isinstance(entry, Maybe) else entry for entry in parts]
    types = {kind for value in values if mixed.is_number(value) for kind in mixed.sides_of(value)}
    columns = [entry.columns for entry in parts if isinstance(entry, Block) and isinstance(entry.columns, Column)]
    types |= {(column.rows.dtype, column.kind) for column in columns if column.rows.shape.rank == 1}
    return len(types) > 1 and any(dtype.size < 4 and dtype != tf.bool and kind for dtype, kind in types)


def note_promotion(parts: Sequence[Any]) -> None:
    if changes_types(parts):
        note("a list holds numbers of a narrow dtype beside others, and all take one wider dtype", matters=True)


def length(value: Any) -> Any:
    if isinstance(value, Dict) and not tables.is_logged(value):
        return len(value.get()) if value.frozen else keys.count(value.contents())
    if isinstance(value, List) and not value.static:
        sizes = [_count(entry) for entry in value.get()]
        return integer(
            sum(size for size in sizes if isinstance(size, int)) + sum(s for s in sizes if not isinstance(s, int))
        )
    if isinstance(value, Array) and value.rank == 0 and value.dtype == tf.string:
        return integer(tf.strings.length(value.read()))
    return integer(items(value).length)


def unpacked(value: Any, count: int | None = None) -> Sequence[Any]:
    """The items one by one. `count` is how many the code expects."""
    if isinstance(value, Choice):
        return for_each_choice(lambda side: tuple(unpacked(side, count)))(value)
    found = items(value)
    if not isinstance(found.length, int) and count is not None:
        fail(tf.not_equal(found.length, count), ValueError(f"there are not {count} values to unpack"))
    if not isinstance(found.length, int) and count is None:
        raise Decline(f"it needs the items of a {describe(value)} one by one, and their number is not known")
    return [found.at(i) for i in range(found.length if isinstance(found.length, int) else count or 0)]


def entries(value: Any) -> Sequence[Any]:
    """The entries of `list(value)`."""
    if isinstance(value, List):
        return value.get()
    if isinstance(value, Dict):
        return tables.part(value, 0).get()
    if isinstance(value, Array) and value.rank and isinstance(value.read(), tf.Tensor | Masked):
        data = attached(value)
        rows, mask = (data.values, data.mask) if isinstance(data, Masked) else (data, None)
        return [Block(Column(rows, value.kind), mask)]
    found = items(value)
    if isinstance(found.length, int) and (isinstance(value, range) or found.length <= _MAX_SPELLED_OUT):
        return unpacked(found)
    return calls.mapped(lambda item: item, found).get()


def to_block(parts: Sequence[Any]) -> Block:
    """A list's entries as one."""
    blocks: list[Block] = []
    waiting: list[Any] = []
    for entry in [*parts, None]:
        if waiting and (entry is None or isinstance(entry, Block)):
            blocks.append(_stacked(waiting))
            waiting = []
        if entry is not None:
            (blocks if isinstance(entry, Block) else waiting).append(entry)
    if not blocks or any(entry is None for entry in parts):
        raise Decline("a list that is empty, or holds None, can't be a tensor")
    if len(blocks) == 1:
        return blocks[0]
    mask = tf.concat(list(map(full_mask, blocks)), 0) if any(block.mask is not None for block in blocks) else None
    return Block(tf.nest.map_structure(_concatenated, *(block.columns for block in blocks), check_types=False), mask)


def to_array(value: Any) -> Data:
    """The contents of `np.array(value)`, for a list."""
    if isinstance(value, List) and not value.get():
        return tf.zeros([0], tf.float64)
    block = to_block(entries(value))
    rows = _side_by_side(block.columns).rows
    return rows if block.mask is None else Masked(rows, block.mask)


def to_set(value: Any) -> Set:
    found = entries(value)
    if all(is_key(entry) for entry in found):
        return Set(set(found))
    if any(isinstance(entry.value if isinstance(entry, Maybe) else entry, tuple) for entry in found) or any(
        isinstance(entry, Block) and isinstance(entry.columns, tuple) for entry in found
    ):
        return _distinct_tuples(List(found))
    distinct = calls.call(np.unique, List(found))
    return Set(entries(distinct))


def _distinct_tuples(tuples: List) -> Set:
    rows = Array(to_array(tuples))
    same = calls.call(np.equal, subscripts.get(rows, (slice(None), None)), subscripts.get(rows, None))
    first = calls.call(np.argmax, calls.call(np.all, same, axis=-1), axis=1)
    return Set(subscripts.taken(tuples, calls.call(np.unique, first)).get())


def same_members(left: Any, right: Any) -> Any:
    """`==`, where one of them is a set or a dict."""
    if not (isinstance(left, Set) and isinstance(right, Set) or isinstance(left, Dict) and isinstance(right, Dict)):
        if any(lazy.is_iterator(x) or isinstance(x, Array) for x in (left, right)) or Set in map(type, (left, right)):
            raise Decline(f"`==` on a {describe(left)} and a {describe(right)} can't be translated")
        return False

    def in_both(member: Any) -> Any:
        if isinstance(left, Set):
            return contains(right, member)
        theirs = subscripts.look_up(right, member, None)
        return calls.call(bool, operators.compare(subscripts.look_up(left, member), theirs, name="Eq"))

    same_size = operators.compare(length(left), length(right), name="Eq")
    return calls.call(all, List([same_size, *calls.mapped(in_both, List(entries(left))).get()]))


def is_key(value: Any) -> bool:
    return all(map(is_key, value)) if isinstance(value, tuple) else isinstance(value, PLAIN)


def key(value: Any) -> Any:
    value = settled(value)
    if not is_key(value):
        raise Decline("it makes a dict whose keys depend on the data; use an array, or np.bincount to count")
    return value


@for_each_choice
def contains(container: Any, item: Any) -> Any:
    if isinstance(container, str | bytes) or (isinstance(container, Array) and container.rank == 0):
        if not isinstance(container, Array) and isinstance(item, PLAIN):
            return natively(operator.contains, container, item)
        return calls.call(str.__contains__, container, item)
    if isinstance(container, Array):
        return calls.call(bool, calls.call(np.any, operators.compare(container, item, name="Eq")))
    if tables.is_logged(container):
        return tables.contains(container, item)
    if isinstance(container, Dict) and is_key(item):
        return operators.boolean(keys.has(container, item))
    if isinstance(container, Instance) and hasattr(container.of, "__contains__"):
        return calls.call(bool, calls.call(container.of.__contains__, container, item))
    found = entries(container)
    if is_key(item) and any(isinstance(entry, Maybe) for entry in found):
        if all(is_key(entry.value if isinstance(entry, Maybe) else entry) for entry in found):
            hits = [entry.present for entry in found if isinstance(entry, Maybe) and entry.value == item]
            return item in found or operators.boolean(tf.reduce_any(tf.stack([False, *hits])))
    if is_key(item) and all(map(is_key, found)):
        return item in found
    if not found:
        return False
    if isinstance(item, tuple):
        same = calls.call(np.all, calls.call(np.equal, List(found), List(item)), axis=-1)
    else:
        same = calls.call(np.equal, wrap(to_array(List(found))), item)
    return calls.call(bool, calls.call(np.any, same))


def _rows(array: Array) -> Items:
    data = array.read()
    if array.rank == 0:
        throw(TypeError("a single number has no length, and can't be looped over"))
    if isinstance(data, Masked):
        return _block_items(to_block(entries(array)))
    size = len(data) if is_constant(data) else data.shape[0] if isinstance(data, Padded) else dims(data)[0]
    return Items(size, lambda i: subscripts.row(array, i))


def _block_items(block: Block, *, shared: bool = False) -> Items:
    """With `shared`, a loop can be unrolled instead, where it changes an item."""
    size = block.size
    if block.mask is not None:
        mask = block.mask
        order = Masked(tf.range(size), mask).compacted().values
        block, size = block.map(lambda rows: tf.gather(rows, order)), tf.reduce_sum(tf.cast(mask, tf.int32))

    def at(position: Any) -> Any:
        run().operation()
        return tf.nest.map_structure(lambda c: item_of(tf.gather(c.rows, position), c.kind, shared), block.columns)

    return Items(size, at)


def item_of(data: Data, kind: Kind, shared: bool = False) -> Any:
    """An item that is picked from a list's tensor, and so is a copy."""
    item = wrap(data, kind)
    if not isinstance(item, Array) or kind != Kind.NUMPY or item.rank == 0:
        return item

    def write(new: Data) -> None:
        what = "it changes in place an item of a list that is held as one tensor"
        if shared:
            raise Decline(what)
        note(f"{what}, so the list keeps the old values", matters=True)
        item.write(new)

    return View([item], item.read, write, contiguous=True)


def _count(entry: Any) -> Any:
    if isinstance(entry, Block):
        return entry.size if entry.mask is None else tf.reduce_sum(tf.cast(entry.mask, tf.int32))
    return tf.cast(entry.present, tf.int32) if isinstance(entry, Maybe) else 1


def _stacked(parts: Sequence[Any]) -> Block:
    mask = None
    if any(isinstance(entry, Maybe) for entry in parts):
        mask = tf.stack([entry.present if isinstance(entry, Maybe) else True for entry in parts])
    return Block(_columns([entry.value if isinstance(entry, Maybe) else entry for entry in parts]), mask)


def _columns(values: Sequence[Any]) -> Any:
    if all(isinstance(value, tuple) and len(value) == len(values[0]) for value in values):
        return rebuilt(values[0], map(_columns, zip(*values)))
    if all(isinstance(value, PLAIN) and value is not None for value in values):
        return Column(asarray(list(values)), max(map(kind_of, values)))
    parts = []
    for value in values:
        if not is_numeric(value) and not isinstance(value, List | tuple | str | bytes):
            what = "value whose shape or type depends on the data" if isinstance(value, Choice) else describe(value)
            raise Decline(f"a list that holds a {what} can't be a tensor")
        data = to_array(value) if isinstance(value, List | tuple) else attached(value)
        parts.append(Column(unmasked(data, "it stacks or collects")[None], kind_of(value)))
    return _concatenated(*parts)


def _concatenated(*columns: Column, axis: int = 0) -> Column:
    # A Python float in a list is a float64, unless tensors are there to say otherwise.
    kind = max(column.kind for column in columns)
    dtype = common_dtype([(c.rows.dtype, c.kind if kind == Kind.TENSOR else Kind.NUMPY) for c in columns])
    if not all(column.rows.shape[1:].is_compatible_with(columns[0].rows.shape[1:]) for column in columns):
        raise Decline("the items of a list differ in shape, so it can't be a tensor")
    return Column(tf.concat([asarray(column.rows, dtype) for column in columns], axis), kind)


def _side_by_side(columns: Any) -> Column:
    if isinstance(columns, Column):
        return columns
    return _concatenated(*(Column(c.rows[:, None], c.kind) for c in map(_side_by_side, columns)), axis=1)
