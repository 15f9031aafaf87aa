"""The builtins that make or consume sequences."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.errors import Decline
from tfrewrite.lift import attributes, calls, containers, loops, operators, subscripts
from tfrewrite.lift.branching import branch, fail, natively, select
from tfrewrite.lift.values import (
    UNBOUND,
    Array,
    Items,
    Kind,
    List,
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

_MAX_ONE_BY_ONE = 8


def counted(*given: Any) -> Any:
    """`range`."""
    numbers = [settled(calls.call(int, number)) for number in given]
    if all(isinstance(number, int) for number in numbers):
        return natively(range, *numbers)
    start, stop, step = (0, *numbers, 1) if len(numbers) == 1 else (*numbers, 1)[:3]
    start, stop, step = (n if isinstance(n, int) else tf.cast(n.read(), tf.int32) for n in (start, stop, step))
    unit = isinstance(step, int) and step == 1
    zero = isinstance(start, int) and start == 0
    distance = stop if zero else stop - start
    if isinstance(step, int):
        count = distance if unit else ((distance if step > 0 else -distance) + abs(step) - 1) // abs(step)
    else:
        count = -(-distance // step)
    return Items(tf.maximum(count, 0), lambda i: integer(i if unit and zero else start + i * step))


def enumerated(iterable: Any, start: Any = 0) -> Items:
    items = containers.items(iterable)
    number = lambda i: (
        integer(i) if isinstance(start, int) and not start else operators.binary(integer(i), start, name="Add")
    )
    return Items(items.length, lambda i: (number(i), items.at(i)), items.indexable)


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
    return Items(length, lambda i: tuple(part.at(i) for part in parts), all(part.indexable for part in parts))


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
    bounds = containers.items(calls.call(np.append, starts, count))

    def at(i: Any) -> tuple[Any, List]:
        return subscripts.get(keys, bounds.at(i)), subscripts.get(values, slice(bounds.at(i), bounds.at(i + 1)))

    return Items(containers.items(starts).length, at)


def accumulated(iterable: Any, func: Any = operator.add) -> List:
    values = List(containers.entries(iterable))
    result = List([subscripts.get(values, 0)])

    def step(total: Any, item: Any) -> Any:
        total = calls.call(func, total, item)
        result.extend([total])
        return total

    reduced(Native(step), values)
    return result


def first(iterable: Any, default: Any = UNBOUND) -> Any:
    """`next`, of a generator that is used only once."""
    if not isinstance(iterable, List) or iterable.frozen or vars(iterable).get("started"):
        raise Decline("only the first item of a generator expression can be taken with next()")
    vars(iterable)["started"] = True
    empty = operators.truth(operators.unary(iterable, name="Not"))
    if default is UNBOUND:
        fail(empty, StopIteration())
        return subscripts.get(iterable, 0)
    return branch(empty, lambda: default, lambda: subscripts.get(iterable, 0))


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
    array = _stacked(values)
    if array.kind == Kind.TENSOR:
        rows = array.read() if isinstance(array.read(), tf.Tensor) else array.read().filled(0)
        return operators.binary(start, Array(tf.reduce_sum(rows, 0), Kind.TENSOR), name="Add")
    found = calls.call(np.sum, Array(array.read()), axis=0)
    return operators.binary(start, wrap(data_of(found), array.kind if array.rank == 1 else Kind.NUMPY), name="Add")


def truths(function: Any, iterable: Any) -> Any:
    """`all` and `any`."""
    values = List(containers.entries(iterable))
    if values.static:
        values = List([calls.call(bool, value) for value in values.get()])
    return calls.call(bool, calls.call(function, values))


def extreme(better: str, *given: Any, key: Any = None, default: Any = UNBOUND) -> Any:
    """`max` and `min`."""
    values = List(containers.entries(given[0]) if len(given) == 1 else given)
    empty = operators.truth(operators.unary(values, name="Not"))
    if default is not UNBOUND:
        return branch(empty, lambda: default, lambda: extreme(better, values, key=key))
    fail(empty, ValueError("max() or min() of an empty sequence"))
    keys = values if key is None else mapped(key, values)
    if calls.is_constant_value(keys):
        plain = calls.to_python(keys)
        return values.get()[natively(max if better == "Gt" else min, range(len(plain)), key=plain.__getitem__)]
    if _one_by_one(keys):
        best, best_key = values.get()[0], keys.get()[0]
        for value, other in zip(values.get()[1:], keys.get()[1:]):
            if key is None and all(_is_whole(x) for x in (value, best)):
                # Spelled this way, the result's bounds can be read from the graph.
                pair = calls.call(np.maximum if better == "Gt" else np.minimum, best, value)
                best = best_key = wrap(data_of(pair), min(max(kind_of(best), kind_of(value)), Kind.NUMPY))
                continue
            test = operators.truth(operators.compare(other, best_key, name=better))
            best, best_key = branch(test, lambda new=(value, other): new, lambda old=(best, best_key): old)  # type: ignore[misc]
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


def in_order(iterable: Any, *, key: Any = None, reverse: bool = False) -> List:
    """`sorted`."""
    values = List(containers.entries(iterable))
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


def _is_whole(value: Any) -> bool:
    return is_numeric(value) and static_shape(data_of(value)) == () and tf.as_dtype(data_of(value).dtype).is_integer


def _one_by_one(values: List) -> bool:
    return values.static and (len(values.get()) <= _MAX_ONE_BY_ONE or calls.is_constant_value(values))


def _stacked(values: List) -> Array:
    columns = tf.nest.flatten(containers.to_block(values.get()).columns)
    return Array(containers.to_array(values), max(column.kind for column in columns))
