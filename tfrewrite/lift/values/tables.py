"""Dicts whose keys depend on the data. Each keeps a log of its writes, in which a key's last one counts."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from tfrewrite.lift.builtins import iterators
from tfrewrite.lift.interpreter import calls, loops
from tfrewrite.lift.values import attributes, containers, keys, operators, subscripts
from tfrewrite.lift.values.branching import branch, fail, throw
from tfrewrite.lift.values.kinds import Array, Dict, List, Maybe, Native, is_numeric, settled
from tfrewrite.report.errors import Decline

_BACKWARDS = slice(None, None, -1)


class Table(Dict):
    """A dict that the callback has made. It is a plain one until it gets a key that depends on the data."""

    #: For a `Counter`, what a missing key gives.
    missing: Any = KeyError

    def __init__(self, contents: dict[Any, Any], log: Any = ()) -> None:
        super().__init__(contents)
        self.log = List(log)

    def contents(self) -> dict[Any, Any]:
        if self.log.get():
            raise Decline("it uses a dict whose keys depend on the data in a way that has no translation")
        return super().contents()


def is_logged(value: Any) -> bool:
    return isinstance(value, Table) and bool(value.log.get())


def takes_log(mapping: Dict, key: Any) -> bool:
    """Whether this key makes it a log. One that has all its keys already is cheaper as it is."""
    if not isinstance(mapping, Table) or mapping.log.get():
        return isinstance(mapping, Table)
    grows = not mapping.contents() or mapping.factory is not None or mapping.missing is not KeyError
    return isinstance(settled(key), Array) and grows


def of_pairs(pairs: Any) -> Table:
    entries = containers.entries(pairs)
    if List(entries).static:
        known = [tuple(containers.unpacked(pair, 2)) for pair in entries]
        if all(containers.is_key(settled(key)) for key, _ in known):
            return Table({settled(key): value for key, value in known})
    if List(entries).sparse and all(
        containers.is_key(containers.unpacked(getattr(x, "value", x), 2)[0]) for x in entries
    ):
        table = Table({})
        calls.mapped(lambda pair: keys.put(table, *containers.unpacked(pair, 2)), List(entries))
        return table
    return Table({}, entries)


def copied(mapping: Dict) -> Table:
    copy = Table(Dict.contents(mapping), mapping.log.get() if isinstance(mapping, Table) else ())
    copy.factory, copy.missing = mapping.factory, getattr(mapping, "missing", KeyError)
    return copy


def overwrite(table: Table, other: Table) -> None:
    table.set(Dict.contents(other))
    table.log.set(other.log.get())


def update(mapping: Dict, *given: Any, **more: Any) -> None:
    """A `Counter` adds, where a dict replaces."""
    counts = getattr(mapping, "missing", None) == 0
    new = calls.call(dict, *(map(counter, given) if counts else given), **more)

    def one(pair: Any) -> None:
        key, value = pair
        subscripts.put(
            mapping, key, operators.binary(subscripts.get(mapping, key), value, name="Add") if counts else value
        )

    loops.for_each(pairs(new), one, loops.Liveness())


def counter(given: Any = ()) -> Table:
    items = List(containers.entries(given))
    if isinstance(given, Dict):
        table = of_pairs(pairs(given))
    elif calls.is_constant_value(items):
        table = Table({item: items.get().count(item) for item in items.get()})
    else:
        _, inverse, counts = calls.call(np.unique, items, return_inverse=True, return_counts=True)
        each = calls.call(attributes.get(subscripts.get(counts, inverse), "tolist"))
        table = of_pairs(iterators.zipped(items, each))
    table.missing = 0
    return table


def put(table: Table, key: Any, value: Any) -> None:
    if not all(is_numeric(part) or isinstance(part, tuple | str | bytes) for part in (key, value)):
        raise Decline("a dict whose keys depend on the data can hold only numbers and arrays")
    table.log.extend([(key, value)])


def look_up(table: Table, key: Any, missing: Any = KeyError) -> Any:
    adds = missing is KeyError and table.factory is not None
    missing = calls.call(table.factory) if adds else table.missing if missing is KeyError else missing
    value, log = missing, _writes(table)
    if log.get():
        log = subscripts.get(log, _BACKWARDS)
        hits = _matches(log, key)
        found = operators.truth(calls.call(np.any, hits))
        # Without a hit this picks the first row, whose value is then not used.
        latest = lambda: subscripts.get(log, calls.call(np.argmax, hits))[1]
        if missing is KeyError:
            fail(operators.truth(operators.unary(operators.boolean(found), name="Not")), KeyError("a key"))
        value = latest() if missing is KeyError else branch(found, latest, lambda: missing)
    elif missing is KeyError:
        throw(KeyError("a key of an empty dict"))
    if adds:
        put(table, key, value)
    return value


def contains(table: Table, key: Any) -> Any:
    return calls.call(bool, calls.call(np.any, _matches(_writes(table), key)))


def pairs(mapping: Dict) -> List:
    """The items, in the order in which their keys came."""
    if not is_logged(mapping):
        return keys.pairs(mapping)
    log = _writes(mapping)
    names = _column(log, 0)
    if names.rank != 1:
        raise Decline("it loops over a dict whose keys are tuples that depend on the data")
    first, last = (calls.call(np.unique, x, return_index=True)[1] for x in (names, subscripts.get(names, _BACKWARDS)))
    return subscripts.taken(subscripts.get(log, _BACKWARDS), subscripts.get(last, calls.call(np.argsort, first)))


def part(mapping: Dict, position: int) -> List:
    """The keys or the values."""
    items = pairs(mapping)
    if items.static or items.sparse:
        return List(Maybe(x.present, x.value[position]) if isinstance(x, Maybe) else x[position] for x in items.get())
    block = containers.to_block(items.get())
    return List([type(block)(block.columns[position], block.mask)])


def most_common(table: Table, n: Any = None) -> List:
    return subscripts.get(iterators.in_order(pairs(table), key=Native(lambda pair: pair[1]), reverse=True), slice(n))


def combined(left: Table, right: Table, name: str) -> Table:
    """An operator on two `Counter`s."""
    function = {"BitAnd": min, "BitOr": max}.get(name) or Native(functools.partial(operators.binary, name=name))
    names = List((*part(left, 0).get(), *part(right, 0).get()))
    count = lambda key: calls.call(function, *(subscripts.look_up(side, key) for side in (left, right)))
    positive = Native(lambda pair: operators.compare(pair[1], 0, name="Gt"))
    table = of_pairs(iterators.filtered(positive, calls.mapped(lambda key: (key, count(key)), names)))
    table.missing = 0
    return table


def _writes(table: Any) -> List:
    return List((*keys.pairs(Dict(Dict.contents(table))).get(), *table.log.get()))


def _column(log: List, position: int) -> Array:
    block = containers.to_block(log.get())
    return Array(containers.to_array(List([type(block)(block.columns[position], block.mask)])))


def _matches(log: List, key: Any) -> Any:
    same = calls.call(np.equal, _column(log, 0), List(key) if isinstance(key, tuple) else key)
    return calls.call(np.all, same, axis=-1) if isinstance(key, tuple) else same
