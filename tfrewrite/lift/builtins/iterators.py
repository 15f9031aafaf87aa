"""The builtins that make or consume sequences."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.lift.arrays import bounds
from tfrewrite.lift.arrays.masked import asarray
from tfrewrite.lift.interpreter import calls, lazy, loops
from tfrewrite.lift.values import attributes, containers, mixed, numbers, operators, subscripts
from tfrewrite.lift.values.branching import branch, fail, natively, select
from tfrewrite.lift.values.kinds import (
    UNBOUND,
    Array,
    Items,
    Kind,
    List,
    Maybe,
    Native,
    Variable,
    data_of,
    integer,
    is_numeric,
    kind_of,
    settled,
    static_shape,
    wrap,
)
from tfrewrite.lift.values.state import is_caught
from tfrewrite.report.errors import Decline

_MAX_ONE_BY_ONE = 8


def counted(*given: Any) -> Any:
    """`range`."""
    ends = [settled(calls.call(int, number)) for number in given]
    if all(isinstance(number, int) for number in ends):
        return natively(range, *ends)
    start, stop, step = (0, *ends, 1) if len(ends) == 1 else (*ends, 1)[:3]
    dtype = tf.int32 if sum(map(numbers.magnitude, ends)) <= 2**31 else tf.int64
    start, stop, step = (n if isinstance(n, int) else tf.cast(n.read(), dtype) for n in (start, stop, step))
    fail(step == 0, ValueError("the step of a range must not be zero"), rare=True)
    unit = isinstance(step, int) and step == 1
    zero = isinstance(start, int) and start == 0
    distance = stop if zero else stop - start
    if isinstance(step, int):
        count = distance if unit else ((distance if step > 0 else -distance) + abs(step) - 1) // abs(step)
    else:
        count = -(-distance // tf.where(step == 0, tf.ones_like(step), step))
    count = tf.maximum(count, 0)
    if dtype == tf.int64:
        fail(count > tf.int32.max, Decline("a range has more than 2**31 items"), rare=True)
    at = lambda i: integer(i if unit and zero else start + (i if isinstance(i, int) else tf.cast(i, dtype)) * step)
    return Items(tf.cast(count, tf.int32), at)


def enumerated(iterable: Any, start: Any = 0) -> Items:
    items = containers.items(iterable)
    number = lambda i: (
        integer(i) if isinstance(start, int) and not start else operators.binary(integer(i), start, name="Add")
    )
    return Items(items.length, lambda i: (number(i), items.at(i)), items.indexable, items.lists)


def zipped(*iterables: Any, strict: bool = False) -> Items:
    parts = list(map(containers.items, iterables))
    lengths = [part.length for part in parts]
    if all(isinstance(n, int) for n in lengths):
        length = min(lengths, default=0)
    else:
        length = functools.reduce(tf.minimum, lengths)
        # Beside a list that only Python can index, an open length is taken to be long enough, and that is checked.
        if known := [part.length for part in parts if not part.indexable]:
            fail(length < min(known), Decline("an array is shorter than the list that it is zipped with"))
            length = min(known)
    for other in lengths if strict else ():
        fail(other != length, ValueError("zip() has arguments of different lengths"))
    lists = tuple(held for part in parts for held in part.lists)
    return Items(length, lambda i: tuple(part.at(i) for part in parts), all(part.indexable for part in parts), lists)


def backwards(sequence: Any) -> Items:
    items = containers.items(sequence)
    return Items(items.length, lambda i: items.at(items.length - 1 - i), items.indexable)


def product(*iterables: Any, repeat: int = 1) -> Items:
    parts = list(map(containers.items, iterables)) * repeat
    sizes = [part.length for part in parts]
    at = lambda i: tuple(part.at(i // math.prod(sizes[k + 1 :]) % sizes[k]) for k, part in enumerate(parts))
    return Items(math.prod(sizes), at, all(part.indexable for part in parts))


def arranged(function: Any, iterable: Any, r: int | None = None) -> List:
    """`itertools.combinations` and `permutations`."""
    return List(function(containers.unpacked(iterable), r))


def mapped(function: Any, *iterables: Any) -> List:
    return calls.mapped(lambda items: calls.call(function, *items), zipped(*iterables))


def filtered(function: Any, iterable: Any) -> List:
    result = List()

    def keep(item: Any) -> None:
        branch(operators.truth(item if function is None else calls.call(function, item)), lambda: result.extend([item]))

    loops.for_each(iterable, keep, loops.Liveness())
    return result


def runs(iterable: Any, key: Any = None) -> Items:
    """`itertools.groupby`."""
    values = List(containers.entries(iterable))
    keys = values if key is None else mapped(key, values)
    array, count = Array(_stacked(keys).read()), containers.length(values)
    changes = calls.call(np.not_equal, array, calls.call(np.roll, array, 1))
    is_first = calls.call(np.equal, calls.call(np.arange, count), 0)
    starts = calls.call(np.flatnonzero, calls.call(np.logical_or, changes, is_first))
    edges = containers.items(calls.call(np.append, starts, count))

    def at(i: Any) -> tuple[Any, List]:
        return subscripts.get(keys, edges.at(i)), subscripts.get(values, slice(edges.at(i), edges.at(i + 1)))

    return Items(containers.items(starts).length, at)


def accumulated(iterable: Any, func: Any = operator.add) -> List:
    values = List(containers.entries(iterable))
    result = List([subscripts.get(values, 0)])

    def step(total: Any, item: Any) -> Any:
        total = numbers.exact(calls.call(func, total, item))
        result.extend([total])
        return total

    reduced(Native(step), values)
    return result


def first(iterable: Any, default: Any = UNBOUND) -> Any:
    """`next`."""
    if not lazy.is_iterator(iterable):
        raise Decline("next() can take items only from a generator, map, zip or the like that the callback makes")
    rest = lazy.rest(iterable)
    empty = operators.truth(operators.unary(List(rest.get()), name="Not"))
    if default is UNBOUND:
        fail(empty, StopIteration())
    item = branch(empty is True or default is not UNBOUND and empty, lambda: default, lambda: subscripts.get(rest, 0))
    lazy.advance(iterable)
    return item


def reduced(function: Any, iterable: Any, initial: Any = UNBOUND) -> Any:
    if initial is UNBOUND:
        values = List(containers.entries(iterable))
        initial, iterable = subscripts.get(values, 0), subscripts.get(values, slice(1, None))
    result = Variable("result", initial)
    loops.for_each(iterable, lambda item: result.set(calls.call(function, result.get(), item)), loops.Liveness())
    return result.get()


def total(iterable: Any, start: Any = 0) -> Any:
    """`sum`."""
    values = List(containers.entries(iterable))
    if _one_by_one(values) or not is_numeric(start):
        for value in containers.unpacked(values):
            start = operators.binary(start, value, name="Add")
        return start
    if values.sparse and containers.changes_types(values.get()):
        return reduced(operator.add, values, start)
    containers.note_promotion(values.get())
    array = _stacked(values)
    if array.kind == Kind.TENSOR:
        rows = array.read() if isinstance(array.read(), tf.Tensor) else array.read().filled(0)
        return operators.binary(start, Array(tf.reduce_sum(rows, 0), Kind.TENSOR), name="Add")
    # Unlike np.sum, it adds in the items' own dtype.
    dtype = array.dtype.as_numpy_dtype if array.dtype.is_integer and type(start) is int else None
    found = calls.call(np.sum, Array(array.read()), axis=0, dtype=dtype)
    found = wrap(data_of(found), array.kind if array.rank == 1 else Kind.NUMPY)
    if mixed.type_of(found) == (tf.int64, Kind.PYTHON) and bounds.magnitude(found.read()) >= numbers.INT64:
        near = calls.call(np.sum, Array(array.read()), dtype=np.float64)
        found = numbers.Big(found.read(), near.read(), 4 * numbers.INT64)
    if array.kind == Kind.NUMPY and array.rank == 1 and is_caught(ZeroDivisionError):
        # The sum of nothing is a Python number.
        return branch(operators.truth(values), lambda: operators.binary(start, found, name="Add"), lambda: start)
    return operators.binary(start, found, name="Add")


def truths(function: Any, iterable: Any) -> Any:
    """`all` and `any`."""
    values = List(containers.entries(iterable))
    if values.static or values.sparse:
        values = List(_each(functools.partial(calls.call, bool), entry) for entry in values.get())
    return calls.call(bool, calls.call(function, values))


def extreme(better: str, *given: Any, key: Any = None, default: Any = UNBOUND) -> Any:
    """`max` and `min`."""
    values = List(containers.entries(given[0]) if len(given) == 1 else given)
    empty = operators.truth(operators.unary(values, name="Not"))
    if default is not UNBOUND:
        return branch(empty, lambda: default, lambda: extreme(better, values, key=key))
    fail(empty, ValueError("max() or min() of an empty sequence"))
    if values.sparse and not all(mixed.is_number(x) for x in tf.nest.flatten(_present(values))):
        return _extreme_by_loop(better, values, key)
    keys = values if key is None else mapped(key, values)
    if calls.is_constant_value(keys):
        plain = calls.to_python(keys)
        return values.get()[natively(max if better == "Gt" else min, range(len(plain)), key=plain.__getitem__)]
    if _one_by_one(keys):
        best, best_key = values.get()[0], keys.get()[0]
        for value, other in zip(values.get()[1:], keys.get()[1:]):
            whole = key is None and all(map(_is_whole, (value, best)))
            # Spelled this way, the result's bounds can be read from the graph.
            pair = whole and calls.call(np.maximum if better == "Gt" else np.minimum, *map(_as_int64, (best, value)))
            if whole and len({*mixed.sides_of(best), *mixed.sides_of(value)}) == 1:
                dtype, kind = mixed.type_of(best)
                best = best_key = wrap(asarray(data_of(pair), dtype), kind)
                continue
            test = operators.truth(operators.compare(other, best_key, name=better))
            if key is None:
                best = best_key = branch(test, lambda new=value: new, lambda old=best: old)  # type: ignore[misc]
            else:
                best, best_key = branch(test, lambda new=(value, other): new, lambda old=(best, best_key): old)  # type: ignore[misc]
            if whole and isinstance(best, mixed.Mixed):
                best = best_key = mixed.Mixed(best.sides, data_of(pair))
        return best
    array = Array(_stacked(keys).read())
    if array.rank != 1:
        if any(size != 1 for size in (static_shape(array.read()) or ())[1:]):
            raise Decline("it compares tuples or arrays; give a `key` that returns one number")
        array = calls.call(np.ravel, array)
    # Nothing beats a NaN in first place, and a later NaN beats nothing.
    worst = -np.inf if better == "Gt" else np.inf
    nan = calls.call(np.isnan, array)
    ranked = calls.call(np.where, nan, worst, array) if array.dtype.is_floating else array
    position = calls.call(np.argmax if better == "Gt" else np.argmin, ranked)
    stuck = operators.truth(subscripts.get(nan, 0))
    return subscripts.get(
        values, select(stuck, 0, position) if isinstance(stuck, tf.Tensor) else 0 if stuck else position
    )


def _extreme_by_loop(better: str, values: List, key: Any) -> Any:
    """For items that no tensor holds, such as the keys of a dict."""
    best, best_key, found = Variable("best"), Variable("key"), Variable("found", False)

    def consider(value: Any) -> None:
        own = value if key is None else calls.call(key, value)
        beats = lambda: calls.call(bool, operators.compare(own, best_key.get(), name=better))
        wins = operators.truth(branch(operators.truth(found.get()), beats, lambda: True))

        def take() -> None:
            best.set(value)
            best_key.set(own)

        branch(wins, take)
        found.set(True)

    loops.for_each(values, consider, loops.Liveness())
    return best.get()


def in_order(iterable: Any, *, key: Any = None, reverse: Any = False) -> List:
    """`sorted`."""
    if isinstance(reverse, Array):
        sides = (functools.partial(in_order, iterable, key=key, reverse=side) for side in (True, False))
        return branch(operators.truth(reverse), *sides)
    values = List(containers.entries(iterable))
    if key is None and (values.static or values.sparse) and (names := _names(_present(values))) is not None:
        return List(
            values.get()[i] for i in natively(sorted, range(len(names)), key=names.__getitem__, reverse=reverse)
        )
    keys = values if key is None else mapped(key, values)
    if calls.is_constant_value(keys):
        plain = calls.to_python(keys)
        return List(
            values.get()[i] for i in natively(sorted, range(len(plain)), key=plain.__getitem__, reverse=reverse)
        )
    # Reversing before and after keeps equal keys in their order, as Python does.
    step = slice(None, None, -1 if reverse else 1)
    array = subscripts.get(Array(_stacked(keys).read()), step)
    if array.rank == 1:
        order = calls.call(np.argsort, array, kind="stable")
    else:
        columns = range(attributes.shape(array)[1])[::-1]
        order = calls.call(np.lexsort, tuple(subscripts.get(array, (slice(None), i)) for i in columns))
    return subscripts.taken(subscripts.get(values, step), subscripts.get(order, step))


def along_axis(func1d: Any, axis: int, arr: Any, *args: Any, **kwargs: Any) -> Any:
    moved = calls.call(np.moveaxis, calls.call(np.asarray, arr), axis, -1)
    *outer, inner = attributes.shape(moved)
    rows = calls.call(np.reshape, moved, (calls.call(math.prod, tuple(outer)), inner))
    results = calls.call(np.array, calls.mapped(lambda row: calls.call(func1d, row, *args, **kwargs), rows))
    added = attributes.shape(results)[1:]
    results = calls.call(np.reshape, results, (*outer, *added))
    start = axis % (len(outer) + 1)
    ends = tuple(range(len(outer), len(outer) + len(added)))
    return calls.call(np.moveaxis, results, ends, tuple(range(start, start + len(added)))) if added else results


def vectorized(pyfunc: Any, otypes: Any = None) -> Native:
    def apply(*args: Any) -> Any:
        arrays = containers.unpacked(calls.call(np.broadcast_arrays, *args))
        flat = [calls.call(attributes.get(calls.call(np.ravel, array), "tolist")) for array in arrays]
        dtype = None if otypes is None else subscripts.get(otypes, 0)
        return calls.call(
            np.reshape, calls.call(np.array, mapped(pyfunc, *flat), dtype), calls.call(np.shape, arrays[0])
        )

    return Native(apply)


def _present(values: List) -> list[Any]:
    return [entry.value if isinstance(entry, Maybe) else entry for entry in values.get()]


def _each(function: Any, entry: Any) -> Any:
    return Maybe(entry.present, function(entry.value)) if isinstance(entry, Maybe) else function(entry)


def _names(items: list[Any]) -> list[Any] | None:
    """Constants that decide the items' order: the items themselves, or as for a dict's items, their first parts."""
    if all(map(containers.is_key, items)):
        return items
    if not all(isinstance(item, tuple) and len(item) == 2 and containers.is_key(item[0]) for item in items):
        return None
    values = dict(items)
    return [name for name, _ in items] if all(values[name] is value for name, value in items) else None


def _is_whole(value: Any) -> bool:
    plain = mixed.is_number(value) and kind_of(value) != Kind.TENSOR and not isinstance(value, numbers.Big)
    return plain and all(dtype.is_integer and dtype != tf.uint64 for dtype, _ in mixed.sides_of(value))


def _as_int64(number: Any) -> Array:
    return Array(asarray(data_of(number), tf.int64))


def _one_by_one(values: List) -> bool:
    few = len(values.get()) <= _MAX_ONE_BY_ONE
    return values.static and (few or calls.is_constant_value(values) or containers.changes_types(values.get()))


def _stacked(values: List) -> Array:
    columns = tf.nest.flatten(containers.to_block(values.get()).columns)
    return Array(containers.to_array(values), max(column.kind for column in columns))
