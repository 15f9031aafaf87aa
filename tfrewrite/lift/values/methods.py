"""The methods of lists, sets, dicts and tuples."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from tfrewrite.lift.interpreter import calls
from tfrewrite.lift.values import containers, keys, operators, subscripts, tables
from tfrewrite.lift.values.branching import branch, fail, natively, throw
from tfrewrite.lift.values.kinds import Dict, List, Native, Set, describe, settled
from tfrewrite.report.errors import Decline

OF_TUPLES = ("index", "count")


def find(owner: Any, name: str) -> Native:
    table = _OF_DICTS if isinstance(owner, Dict) else _OF_SETS if isinstance(owner, Set) else _OF_LISTS
    if name not in table:
        raise Decline(f"the method `.{name}` of a {describe(owner)} has no translation")
    return Native(functools.partial(table[name], owner), f"{describe(owner)}.{name}")


def _matches(sequence: Any, item: Any) -> Any:
    if calls.is_constant_value((sequence, item)):
        return List(bool(other == item) for other in calls.to_python(sequence))
    return calls.call(np.equal, sequence, item)


def _index(sequence: Any, item: Any) -> Any:
    matches = _matches(sequence, item)
    fail(operators.truth(operators.unary(calls.call(np.any, matches), name="Not")), ValueError("not in the list"))
    return calls.call(int, calls.call(np.argmax, matches))


def _pop(target: List, position: Any = -1) -> Any:
    position = settled(position)
    if target.static and isinstance(position, int):
        contents = list(target.get())
        item = natively(contents.pop, position)
        target.set(tuple(contents))
        return item
    item = subscripts.get(target, position)
    if position in (0, -1):
        rest = subscripts.get(target, slice(1, None) if position == 0 else slice(-1))
    else:
        rest = calls.call(list, calls.call(np.delete, target, position, 0))
    target.set(rest.get())
    return item


def _insert(target: List, position: Any, item: Any) -> None:
    if isinstance(position, int) and position == 0:
        return target.set((item, *target.get()))
    before, after = (subscripts.get(target, part).get() for part in (slice(position), slice(position, None)))
    target.set((*before, item, *after))


def _remove(target: List, item: Any) -> None:
    _pop(target, _index(target, item))


def _add(target: Set, item: Any) -> None:
    if calls.is_constant_value((target, item)):
        return target.set(_union(target, (item,)).get())
    branch(operators.truth(containers.contains(target, item)), lambda: None, lambda: target.extend([item]))


def _filtered(target: Set, other: Any, *, invert: bool) -> Set:
    if calls.is_constant_value((target, other)):
        others = set(containers.unpacked(other))
        return Set(item for item in target.get() if (item in others) != invert)
    values = calls.call(np.asarray, List(target.get()))
    inside = calls.call(np.isin, values, List(containers.entries(other)), invert=invert)
    return Set(containers.entries(subscripts.get(values, inside)))


def _union(target: Set, *others: Any) -> Set:
    return containers.to_set(List(entry for part in (target, *others) for entry in containers.entries(part)))


def _setdefault(mapping: Dict, key: Any, default: Any = None) -> Any:
    key = containers.key(key)
    return keys.get(mapping, key, lambda: keys.put_default(mapping, key, default))


def _pop_key(mapping: Dict, key: Any, *default: Any) -> Any:
    key = containers.key(key)
    value = keys.get(mapping, key, lambda: default[0] if default else throw(KeyError(key)))
    branch(keys.has(mapping, key), lambda: keys.remove(mapping, key))
    return value


_OF_LISTS: dict[str, Any] = {
    "append": lambda target, item: target.extend([item]),
    "clear": lambda target: target.set(()),
    "copy": lambda target: type(target)(target.get()),
    "count": lambda target, item: calls.call(int, calls.call(np.sum, _matches(target, item))),
    "extend": lambda target, other: target.extend(containers.entries(other)),
    "index": _index,
    "insert": _insert,
    "pop": _pop,
    "remove": _remove,
    "reverse": lambda target: target.set(subscripts.get(target, slice(None, None, -1)).get()),
    "sort": lambda target, **options: target.set(calls.call(sorted, target, **options).get()),
}
_OF_SETS: dict[str, Any] = {
    "add": _add,
    "copy": _OF_LISTS["copy"],
    "difference": functools.partial(_filtered, invert=True),
    "intersection": functools.partial(_filtered, invert=False),
    "issubset": lambda target, other: operators.unary(_filtered(target, other, invert=True), name="Not"),
    "isdisjoint": lambda target, other: operators.unary(_filtered(target, other, invert=False), name="Not"),
    "remove": _remove,
    "symmetric_difference": lambda a, b: _filtered(_union(a, b), _filtered(a, b, invert=False), invert=True),
    "union": _union,
    "update": lambda target, *others: target.set(_union(target, *others).get()),
}
_OF_DICTS: dict[str, Any] = {
    "copy": lambda mapping: tables.copied(mapping),
    "get": lambda mapping, key, default=None: subscripts.look_up(mapping, key, default),
    "items": lambda mapping: tables.pairs(mapping),
    "keys": lambda mapping: tables.part(mapping, 0),
    "most_common": lambda mapping, n=None: tables.most_common(mapping, n),
    "pop": _pop_key,
    "setdefault": _setdefault,
    "update": lambda mapping, /, *args, **more: tables.update(mapping, *args, **more),
    "values": lambda mapping: tables.part(mapping, 1),
}
