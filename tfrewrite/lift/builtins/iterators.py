"""The builtins that make or consume sequences."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.lift.arrays import bounds
from tfrewrite.lift.arrays.masked import asarray, static_shape
from tfrewrite.lift.model.array import Array, Kind, data_of, integer, is_numeric, kind_of, unwrapped
from tfrewrite.lift.model.branching import branch, natively, raise_where
from tfrewrite.lift.model.operations import (
    Native,
    are_constant,
    attribute,
    binary,
    call,
    call_method,
    compare,
    entries_of,
    get_item,
    is_key,
    length,
    to_python,
    truth,
    unpacked,
    wrap,
)
from tfrewrite.lift.model.state import current, negated
from tfrewrite.lift.model.value import UNBOUND, Items, Variable, of
from tfrewrite.lift.values import lazy, mixed, numbers
from tfrewrite.lift.values.entries import changes_types, note_promotion, to_block
from tfrewrite.lift.values.lists import List
from tfrewrite.report.errors import Decline

_MAX_ONE_BY_ONE = 8


def counted(*given: object) -> Any:
    """`range`."""
    ends = [of(call(int, number)).folded() for number in given]
    if are_constant(*ends):
        return natively(range, *ends)
    start, stop, step = [0, *ends, 1] if len(ends) == 1 else [*ends, 1][:3]
    dtype = tf.int32 if sum(map(numbers.magnitude, ends)) <= 2**31 else tf.int64
    start, stop, step = (n if is_key(n) else tf.cast(unwrapped(n), dtype) for n in (start, stop, step))
    raise_where(step == 0, ValueError("the step of a range must not be zero"), rare=True)
    known_step = isinstance(step, int)
    unit, zero = known_step and step == 1, isinstance(start, int) and start == 0
    distance = stop if zero else stop - start
    if known_step:
        count = distance if unit else ((distance if step > 0 else -distance) + abs(step) - 1) // abs(step)
    else:
        count = -(-distance // tf.where(step == 0, tf.ones_like(step), step))
    count = tf.maximum(count, 0)
    if dtype == tf.int64:
        raise_where(count > tf.int32.max, Decline("a range has more than 2**31 items"), rare=True)
    at = lambda i: integer(i if unit and zero else start + (tf.cast(i, dtype) if tf.is_tensor(i) else i) * step)
    return Items(tf.cast(count, tf.int32), at)


def enumerated(iterable: object, start: object = 0) -> Items:
    items = of(iterable).items()
    number = lambda i: integer(i) if isinstance(start, int) and not start else binary(integer(i), start, name="Add")
    return Items(items.length, lambda i: (number(i), items.at(i)), items.indexable, items.lists)


def zipped(*iterables: object, strict: bool = False) -> Items:
    parts = [of(iterable).items() for iterable in iterables]
    lengths = [part.length for part in parts]
    if all(part.count is not None for part in parts):
        length = min(lengths, default=0)
    else:
        length = functools.reduce(tf.minimum, lengths)
        # Beside a list that only Python can index, an open length is taken to be long enough, and that is checked.
        if known := [part.length for part in parts if not part.indexable]:
            raise_where(length < min(known), Decline("an array is shorter than the list that it is zipped with"))
            length = min(known)
    for other in lengths if strict else ():
        raise_where(other != length, ValueError("zip() has arguments of different lengths"))
    lists = tuple(held for part in parts for held in part.lists)
    return Items(length, lambda i: tuple(part.at(i) for part in parts), all(part.indexable for part in parts), lists)


def backwards(sequence: object) -> Items:
    items = of(sequence).items()
    return Items(items.length, lambda i: items.at(items.length - 1 - i), items.indexable)


def product(*iterables: object, repeat: int = 1) -> Items:
    parts = [of(iterable).items() for iterable in iterables] * repeat
    sizes = [part.length for part in parts]
    at = lambda i: tuple(part.at(i // math.prod(sizes[k + 1 :]) % sizes[k]) for k, part in enumerate(parts))
    return Items(math.prod(sizes), at, all(part.indexable for part in parts))


def arranged(function: Any, iterable: object, r: int | None = None) -> List:
    """`itertools.combinations` and `permutations`."""
    return List(function(unpacked(iterable), r))


def mapped(function: Any, *iterables: object) -> List:
    return current().mapped(lambda items: call(function, *items), zipped(*iterables))


def filtered(function: Any, iterable: object) -> List:
    result = List()

    def keep(item: object) -> None:
        branch(truth(item if function is None else call(function, item)), lambda: result.append(item))

    current().for_each(iterable, keep)
    return result


def runs(iterable: object, key: object = None) -> Items:
    """`itertools.groupby`."""
    values = List(entries_of(iterable))
    keys = values if key is None else mapped(key, values)
    array, count = Array(keys.as_data()), length(values)
    changes = call(np.not_equal, array, call(np.roll, array, 1))
    is_first = call(np.equal, call(np.arange, count), 0)
    starts = call(np.flatnonzero, call(np.logical_or, changes, is_first))
    edges = of(call(np.append, starts, count)).items()

    def at(i: Any) -> tuple[Any, List]:
        return get_item(keys, edges.at(i)), get_item(values, slice(edges.at(i), edges.at(i + 1)))

    return Items(of(starts).items().length, at)


def accumulated(iterable: object, func: object = operator.add) -> List:
    values = List(entries_of(iterable))
    result = List([get_item(values, 0)])

    def step(total: Any, item: object) -> Any:
        total = numbers.exact(call(func, total, item))
        result.append(total)
        return total

    reduced(Native(step), values)
    return result


def first(iterable: object, default: object = UNBOUND) -> Any:
    """`next`."""
    if not lazy.is_iterator(iterable):
        raise Decline("next() can take items only from a generator, map, zip or the like that the callback makes")
    rest = lazy.rest(iterable)
    empty = negated(truth(List(rest.get())))
    if default is UNBOUND:
        raise_where(empty, StopIteration())
    item = branch(empty is True or default is not UNBOUND and empty, lambda: default, lambda: get_item(rest, 0))
    lazy.advance(iterable)
    return item


def reduced(function: Any, iterable: object, initial: object = UNBOUND) -> Any:
    if initial is UNBOUND:
        values = List(entries_of(iterable))
        initial, iterable = get_item(values, 0), get_item(values, slice(1, None))
    result = Variable("result", initial)
    current().for_each(iterable, lambda item: result.set(call(function, result.get(), item)))
    return result.get()


def total(iterable: object, start: object = 0) -> Any:
    """`sum`."""
    values = List(entries_of(iterable))
    if _one_by_one(values) or not is_numeric(start):
        for value in unpacked(values):
            start = binary(start, value, name="Add")
        return start
    if values.sparse and changes_types(values.get()):
        return reduced(operator.add, values, start)
    note_promotion(values.get())
    array = to_block(values.get()).as_array()
    if array.kind == Kind.TENSOR:
        rows = array.read() if tf.is_tensor(array.read()) else array.read().filled(0)
        return binary(start, Array(tf.reduce_sum(rows, 0), Kind.TENSOR), name="Add")
    # Unlike np.sum, it adds in the items' own dtype.
    dtype = array.dtype.as_numpy_dtype if array.dtype.is_integer and type(start) is int else None
    found = call(np.sum, Array(array.read()), axis=0, dtype=dtype)
    found = wrap(data_of(found), array.kind if array.rank == 1 else Kind.NUMPY)
    if mixed.type_of(found) == (tf.int64, Kind.PYTHON) and bounds.magnitude(found.read()) >= numbers.INT64:
        near = call(np.sum, Array(array.read()), dtype=np.float64)
        found = numbers.Big(found.read(), near.read(), 4 * numbers.INT64)
    if array.kind == Kind.NUMPY and array.rank == 1 and not current().in_library:
        # The sum of nothing is a Python number.
        return branch(truth(values), lambda: binary(start, found, name="Add"), lambda: start)
    return binary(start, found, name="Add")


def truths(function: Any, iterable: object) -> Any:
    """`all` and `any`."""
    values = List(entries_of(iterable))
    if values.is_listed:
        values = values.mapped(functools.partial(call, bool))
    return call(bool, call(function, values))


def extreme(better: str, *given: object, key: object = None, default: object = UNBOUND) -> Any:
    """`max` and `min`."""
    values = List(entries_of(given[0]) if len(given) == 1 else given)
    empty = negated(truth(values))
    if default is not UNBOUND:
        return branch(empty, lambda: default, lambda: extreme(better, values, key=key))
    raise_where(empty, ValueError("max() or min() of an empty sequence"))
    if values.sparse and not all(mixed.is_number(x) for x in tf.nest.flatten(values.values())):
        return _extreme_by_loop(better, values, key)
    keys = values if key is None else mapped(key, values)
    if are_constant(keys):
        plain = to_python(keys)
        return values.get()[natively(max if better == "Gt" else min, range(len(plain)), key=plain.__getitem__)]
    if _one_by_one(keys):
        best, best_key = values.get()[0], keys.get()[0]
        for value, other in zip(values.get()[1:], keys.get()[1:]):
            whole = key is None and all(map(_is_whole, (value, best)))
            # Spelled this way, the result's bounds can be read from the graph.
            pair = whole and call(np.maximum if better == "Gt" else np.minimum, *map(_as_int64, (best, value)))
            if whole and len({*mixed.sides_of(best), *mixed.sides_of(value)}) == 1:
                dtype, kind = mixed.type_of(best)
                best = best_key = wrap(asarray(data_of(pair), dtype), kind)
                continue
            test = truth(compare(other, best_key, name=better))
            if key is None:
                best = best_key = branch(test, lambda new=value: new, lambda old=best: old)  # type: ignore[misc]
            else:
                best, best_key = branch(test, lambda new=(value, other): new, lambda old=(best, best_key): old)  # type: ignore[misc]
            if whole and isinstance(best, mixed.Mixed):
                best = best_key = mixed.Mixed(best.sides, data_of(pair))
        return best
    array = Array(keys.as_data())
    if array.rank != 1:
        if any(size != 1 for size in (static_shape(array.read()) or ())[1:]):
            raise Decline("it compares tuples or arrays; give a `key` that returns one number")
        array = call(np.ravel, array)
    # Nothing beats a NaN in first place, and a later NaN beats nothing.
    worst = -np.inf if better == "Gt" else np.inf
    nan = call(np.isnan, array)
    ranked = call(np.where, nan, worst, array) if array.dtype.is_floating else array
    position = call(np.argmax if better == "Gt" else np.argmin, ranked)
    stuck = truth(get_item(nan, 0))
    return get_item(values, branch(stuck, lambda: 0, lambda: position))


def _extreme_by_loop(better: str, values: List, key: object) -> Any:
    """For items that no tensor holds, such as the keys of a dict."""
    best, best_key, found = Variable("best"), Variable("key"), Variable("found", False)

    def consider(value: Any) -> None:
        own = value if key is None else call(key, value)
        beats = lambda: call(bool, compare(own, best_key.get(), name=better))
        wins = truth(branch(truth(found.get()), beats, lambda: True))

        def take() -> None:
            best.set(value)
            best_key.set(own)

        branch(wins, take)
        found.set(True)

    current().for_each(values, consider)
    return best.get()


def in_order(iterable: object, *, key: object = None, reverse: Any = False) -> List:
    """`sorted`."""
    if isinstance(reverse, Array):
        sides = (functools.partial(in_order, iterable, key=key, reverse=side) for side in (True, False))
        return branch(truth(reverse), *sides)
    values = List(entries_of(iterable))
    names = _names(values.values()) if key is None and values.is_listed else None
    keys = values if key is None else mapped(key, values)
    if names is not None or are_constant(keys):
        plain = to_python(keys) if names is None else names
        order = natively(sorted, range(len(plain)), key=plain.__getitem__, reverse=reverse)
        return List(values.get()[i] for i in order)
    # Reversing before and after keeps equal keys in their order, as Python does.
    step = slice(None, None, -1 if reverse else 1)
    array = get_item(Array(keys.as_data()), step)
    if array.rank == 1:
        order = call(np.argsort, array, kind="stable")
    else:
        columns = range(attribute(array, "shape")[1])[::-1]
        order = call(np.lexsort, tuple(get_item(array, (slice(None), i)) for i in columns))
    return get_item(values, step).gathered(get_item(order, step))


def along_axis(func1d: object, axis: int, arr: object, *args: object, **kwargs: object) -> Any:
    moved = call(np.moveaxis, call(np.asarray, arr), axis, -1)
    *outer, inner = attribute(moved, "shape")
    rows = call(np.reshape, moved, (call(math.prod, tuple(outer)), inner))
    results = call(np.array, current().mapped(lambda row: call(func1d, row, *args, **kwargs), rows))
    added = attribute(results, "shape")[1:]
    results = call(np.reshape, results, (*outer, *added))
    start = axis % (len(outer) + 1)
    ends = tuple(range(len(outer), len(outer) + len(added)))
    return call(np.moveaxis, results, ends, tuple(range(start, start + len(added)))) if added else results


def vectorized(pyfunc: object, otypes: object = None) -> Native:
    def apply(*args: object) -> Any:
        arrays = unpacked(call(np.broadcast_arrays, *args))
        flat = [call_method(call(np.ravel, array), "tolist") for array in arrays]
        dtype = None if otypes is None else get_item(otypes, 0)
        return call(np.reshape, call(np.array, mapped(pyfunc, *flat), dtype), call(np.shape, arrays[0]))

    return Native(apply)


def _names(items: list[Any]) -> list[Any] | None:
    """Constants that decide the items' order: the items themselves, or as for a dict's items, their first parts."""
    if all(map(is_key, items)):
        return items
    if not all(isinstance(item, tuple) and len(item) == 2 and is_key(item[0]) for item in items):
        return None
    values = dict(items)
    return [name for name, _ in items] if all(values[name] is value for name, value in items) else None


def _is_whole(value: Any) -> bool:
    plain = mixed.is_number(value) and kind_of(value) != Kind.TENSOR and not isinstance(value, numbers.Big)
    return plain and all(dtype.is_integer and dtype != tf.uint64 for dtype, _ in mixed.sides_of(value))


def _as_int64(number: object) -> Array:
    return Array(asarray(data_of(number), tf.int64))


def _one_by_one(values: List) -> bool:
    few = len(values.get()) <= _MAX_ONE_BY_ONE
    return values.static and (few or are_constant(values) or changes_types(values.get()))
