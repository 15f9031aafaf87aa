"""`x[key]` and `x[key] = value`, for every kind of value."""

from __future__ import annotations

import functools
import itertools
import operator
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.lift.arrays import indexing, padded
from tfrewrite.lift.arrays.masked import Masked, Padded, asarray
from tfrewrite.lift.interpreter import calls, translated
from tfrewrite.lift.values import attributes, containers, keys, mixed, operators, tables
from tfrewrite.lift.values.branching import branch, checked, fail, for_each_choice, natively, select, throw
from tfrewrite.lift.values.kinds import (
    PLAIN,
    Array,
    Block,
    Column,
    Data,
    Dict,
    Items,
    Kind,
    List,
    Placed,
    Shape,
    StandIn,
    Tuple,
    View,
    attached,
    data_of,
    detached,
    is_constant,
    is_numeric,
    settled,
    static_shape,
    wrap,
)
from tfrewrite.lift.values.state import Limit, run
from tfrewrite.report.errors import Decline

#: Up to this many numbers of several types, the one that is picked keeps its own type.
_MAX_PICKED_BY_TYPE = 8


def is_array(value: Any) -> bool:
    return isinstance(value, Array)


@for_each_choice
def get(container: Any, key: Any) -> Any:
    if isinstance(container, np.generic) and not isinstance(container, str | bytes):
        container = Array(np.asarray(container))
    if isinstance(container, Array):
        if container.rank == 0 and container.dtype == tf.string:
            return calls.call(str.__getitem__, container, key)
        return _of_array(container, _key(key))
    if isinstance(container, Dict):
        return look_up(container, key)
    if isinstance(container, List | tuple | Items | range | str | bytes):
        return _of_sequence(container, key)
    if container is np.r_ or container is np.c_:
        parts = [_spanned(part) for part in (key if isinstance(key, tuple) else (key,))]
        if container is np.c_:
            return calls.call(np.column_stack, List(parts))
        return calls.call(np.concatenate, List([calls.call(np.atleast_1d, part) for part in parts]))
    if container is np.mgrid or container is np.ogrid:
        axes = [_spanned(part) for part in (key if isinstance(key, tuple) else (key,))]
        grids = calls.call(np.meshgrid, *axes, indexing="ij", sparse=container is np.ogrid)
        return (
            axes[0] if not isinstance(key, tuple) else grids if container is np.ogrid else calls.call(np.stack, grids)
        )
    if container is np.s_:
        return key
    if isinstance(container, PLAIN):
        throw(TypeError(f"a {type(container).__name__} can't be indexed"))
    try:
        return calls.call(attributes.get(container, "__getitem__"), key)
    except Decline:
        if not isinstance(container, StandIn) or not hasattr(container.value, "as_array"):
            raise
        return get(translated.as_array(container), key)


@for_each_choice
def put(container: Any, key: Any, value: Any) -> None:
    if isinstance(container, Array) and container.kind == Kind.NUMPY:
        container.write(_assigned(container.read(), _key(key), _contents(value)))
    elif isinstance(container, Dict):
        _put_in_dict(container, settled(key), value)
    elif isinstance(container, List):
        _put_in_list(container, _settled_slice(key), value)
    elif isinstance(container, (*PLAIN, Array, tuple)):
        throw(TypeError("this object does not support item assignment"))
    else:
        raise Decline("it changes Python state that outlives the call")


def replace(container: Any, value: Any) -> None:
    """`container[:] = value`."""
    if isinstance(container, List):
        container.set(tuple(containers.entries(value)))
    else:
        calls.overwrite(container, value)


def row(array: Array, position: Any) -> Any:
    """`array[position]`, for a position that is known to be valid."""
    if isinstance(position, int) or isinstance(array.read(), Padded):
        return _of_array(array, (position,))
    run().operation()
    if array.kind == Kind.TENSOR or array.rank == 1:
        return Array(tf.gather(attached(array), position), array.kind)
    write = lambda new: array.write(indexing.put_row(asarray(array.read()), position, asarray(new)))
    return View([array], lambda: tf.gather(asarray(array.read()), position), write, contiguous=array.contiguous)


@for_each_choice
def look_up(mapping: Dict, key: Any, missing: Any = KeyError) -> Any:
    """The value for a key, or `missing`; a `KeyError` by default."""
    if isinstance(mapping, tables.Table):
        if tables.takes_log(mapping, key):
            return tables.look_up(mapping, key, missing)
        missing = mapping.missing if missing is KeyError else missing
    key = settled(key)
    if not isinstance(key, Array):
        key = containers.key(key)
        if missing is not KeyError:
            return keys.get(mapping, key, lambda: missing)
        if mapping.factory is not None:
            return keys.get(mapping, key, lambda: keys.put_default(mapping, key, calls.call(mapping.factory)))
        there = keys.has(mapping, key)
        fail(tf.logical_not(there) if isinstance(there, tf.Tensor) else not there, KeyError(key))
        entry = mapping.contents()[key]
        return entry.value if isinstance(entry, Placed) else entry
    contents = mapping.get()
    names = [k for k in contents if isinstance(k, str | bytes) == (key.dtype == tf.string)]
    if not names:
        return throw(KeyError("no key is of that type")) if missing is KeyError else missing
    hits = asarray(data_of(calls.call(np.equal, List(names), key)))
    found = _picked([contents[k] for k in names], tf.argmax(tf.cast(hits, tf.int32), output_type=tf.int32))
    if missing is not KeyError:
        return select(tf.reduce_any(hits), found, missing)
    fail(~tf.reduce_any(hits), KeyError("a key that depends on the data"))
    return found


def _of_array(array: Array, key: tuple[Any, ...]) -> Any:
    if array.kind == Kind.TENSOR:
        return Array(_indexed(attached(array), key), Kind.TENSOR)
    data = _indexed(array.read(), key)
    if static_shape(data) == () or not indexing.is_basic(key):
        return wrap(data)
    write = lambda new: array.write(_assigned(array.read(), key, new))
    whole = array.contiguous and _keeps_contiguous(key)
    return View([array], lambda: _indexed(array.read(), key), write, contiguous=whole, data=data)


def _keeps_contiguous(key: tuple[Any, ...]) -> bool:
    """Whether a basic key picks one run of memory: positions, then one plain slice, then whole axes."""
    parts = list(
        itertools.dropwhile(lambda k: k is not ... and not isinstance(k, slice), (k for k in key if k is not None))
    )
    step = getattr(parts[0], "step", None) if parts else None
    return (step is None or (isinstance(step, int) and step == 1)) and all(
        k is ... or indexing.is_all(k) for k in parts[1:]
    )


def _indexed(data: Data, key: tuple[Any, ...]) -> Data:
    if is_constant(data) and _is_constant_key(key):
        return natively(operator.getitem, data, key)
    return _either_way(indexing.get, padded.get, asarray(data), key)


def _assigned(data: Data, key: tuple[Any, ...], value: Data) -> Data:
    if is_constant(data) and is_constant(value) and _is_constant_key(key):
        copy = data.copy()
        natively(operator.setitem, copy, key, value)
        return copy
    return _either_way(indexing.put, padded.put, asarray(data), key, value)


def _either_way(plain: Any, with_padding: Any, data: Data, key: tuple[Any, ...], *value: Data) -> Data:
    if not any(isinstance(part, Padded) for part in (data, *key, *value)):
        try:
            return checked(lambda: plain(data, key, *value))
        except Decline as declined:
            if run().dynamic_shapes or isinstance(declined, Limit):
                raise
    return checked(lambda: with_padding(data, key, *value))


def _contents(value: Any) -> Data:
    if not is_numeric(value):
        value = calls.call(np.asarray, value)
    return data_of(value) if is_constant(data_of(value)) else detached(value)


def _key(key: Any) -> tuple[Any, ...]:
    def item(value: Any) -> Any:
        value = settled(value)
        if isinstance(value, slice):
            return slice(*map(item, (value.start, value.stop, value.step)))
        if isinstance(value, List | tuple | range | Items):
            found = _contents(value)
            return asarray(found, tf.int32) if static_shape(found) == (0,) else found
        return _contents(value) if isinstance(value, Array) else value

    return tuple(map(item, key if isinstance(key, tuple) else (key,)))


def _is_constant_key(key: tuple[Any, ...]) -> bool:
    parts = (part for k in key for part in ((k.start, k.stop, k.step) if isinstance(k, slice) else (k,)))
    return all(map(is_constant, parts))


def _settled_slice(key: Any) -> Any:
    return slice(*map(settled, (key.start, key.stop, key.step))) if isinstance(key, slice) else settled(key)


def _of_sequence(sequence: Any, key: Any) -> Any:
    key = _settled_slice(key)
    parts = (key.start, key.stop, key.step) if isinstance(key, slice) else (key,)
    if isinstance(sequence, Items):
        sequence = List(containers.entries(sequence))
    known = sequence.get() if isinstance(sequence, List) else sequence
    if not isinstance(sequence, List) or sequence.static:
        if not any(isinstance(part, Array) for part in parts):
            found = natively(operator.getitem, known, key)
            sliced = isinstance(key, slice) and isinstance(sequence, List | Shape)
            return type(sequence)(found) if sliced else found
        if not isinstance(key, slice):
            position = checked(lambda: indexing.get(tf.range(len(known)), _key(key)))
            return _picked(list(known), position)
    found = taken(List(known), key, many=isinstance(key, slice))
    return Tuple(found.get()) if isinstance(key, slice) and isinstance(sequence, tuple | Tuple) else found


def taken(sequence: List, key: Any, many: bool = True) -> Any:
    """Indexes a list as if it were an array. With `many`, the result is a list again."""
    block = containers.to_block(sequence.get())
    containers.note_promotion(sequence.get())

    def part(column: Column) -> Data:
        return indexing.get(column.rows if block.mask is None else Masked(column.rows, block.mask), _key(key))

    found = checked(lambda: [part(column) for column in tf.nest.flatten(block.columns)])
    kinds = [column.kind for column in tf.nest.flatten(block.columns)]
    if not many:
        return tf.nest.pack_sequence_as(block.columns, list(map(containers.item_of, found, kinds)))
    columns = [Column(data.values if isinstance(data, Masked) else data, kind) for data, kind in zip(found, kinds)]
    return List([Block(tf.nest.pack_sequence_as(block.columns, columns), getattr(found[0], "mask", None))])


def _picked(values: list[Any], position: tf.Tensor) -> Any:
    """`values[position]`, for a valid position that depends on the data."""
    scalars = all(is_numeric(value) and static_shape(data_of(value)) == () for value in values)
    texts = all(isinstance(value, str | bytes) for value in values) and len(values) > 8
    constants = all(isinstance(value, List | Array) and _is_frozen(value) for value in values) and len(values) > 8
    if scalars and mixed.differ(kind for value in values if mixed.is_number(value) for kind in mixed.sides_of(value)):
        scalars = len(values) > _MAX_PICKED_BY_TYPE and not containers.changes_types(values)
    if scalars or texts or constants:
        return containers.items(tuple(values)).at(position)
    result = values[-1]
    for i in reversed(range(len(values) - 1)):
        run().operation()
        result = select(tf.equal(position, i), values[i], result)
    return result


def _is_frozen(value: List | Array) -> bool:
    return (value if isinstance(value, List) else value.buffers[0]).frozen is not None


def _put_in_dict(mapping: Dict, key: Any, value: Any) -> None:
    if isinstance(mapping, tables.Table) and tables.takes_log(mapping, key):
        return tables.put(mapping, key, value)
    if not isinstance(key, Array) or not mapping.get():
        return keys.put(mapping, containers.key(key), value)
    absent = operators.truth(operators.unary(containers.contains(mapping, key), name="Not"))
    fail(absent, Decline("it gives a dict a new key that depends on the data"))
    for known in mapping.get():
        branch(
            operators.truth(operators.compare(key, known, name="Eq")),
            functools.partial(keys.put, mapping, known, value),
        )


def _put_in_list(target: List, key: Any, value: Any) -> None:
    if target.static and _is_constant_key(_key(key)):
        contents = list(target.get())
        natively(operator.setitem, contents, key, containers.unpacked(value) if isinstance(key, slice) else value)
        return target.set(tuple(contents))
    if isinstance(key, slice):
        raise Decline("it assigns to a slice of a list whose length depends on the data")
    # With the value as its last item, the list has a dtype that holds them all.
    both = containers.to_block([*target.get(), value])
    mask = None if both.mask is None else both.mask[:-1]

    def assigned(rows: tf.Tensor) -> tf.Tensor:
        new = indexing.put(rows[:-1] if mask is None else Masked(rows[:-1], mask), _key(key), rows[-1])
        return new if mask is None else new.values

    target.set((checked(lambda: both.map(assigned, mask)),))


def _spanned(part: Any) -> Any:
    """What a slice means to `np.r_` and `np.mgrid`."""
    if isinstance(part, str):
        raise Decline("the string directives of np.r_ can't be translated")
    if not isinstance(part, slice):
        return part
    start = 0 if part.start is None else part.start
    if isinstance(part.step, complex):
        return calls.call(np.linspace, start, part.stop, int(abs(part.step)))
    return calls.call(np.arange, start, part.stop, 1 if part.step is None else part.step)
