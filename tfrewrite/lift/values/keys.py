"""Dicts whose keys are known while translating, though which of them are there, and in what order, is not.

The keys that every path has in the same order come first, and hold their values. Each later key holds a `Placed`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfrewrite.engine.rule import note
from tfrewrite.lift.values import branching
from tfrewrite.lift.values.kinds import UNBOUND, Array, Dict, List, Maybe, Placed, integer
from tfrewrite.lift.values.state import known

#: Up to this many keys of open order, a list of the items has an entry for each key in each place.
_MAX_IN_ANY_ORDER = 6
ABSENT = Placed(False, 0, UNBOUND)


def merged(test: tf.Tensor, yes: dict[Any, Any], no: dict[Any, Any]) -> dict[Any, Any]:
    """A dict's contents after a branch."""
    shared = 0
    for (key, value), (other_key, other) in zip(yes.items(), no.items()):
        if key != other_key or isinstance(value, Placed) or isinstance(other, Placed):
            break
        shared += 1
    yes, no = placed(yes, shared), placed(no, shared)
    return {key: branching.select(test, _of(yes, no, key), _of(no, yes, key)) for key in {**yes, **no}}


def placed(contents: dict[Any, Any], start: int) -> dict[Any, Any]:
    """The same contents, with a `Placed` for each key from this position on."""
    return {
        key: value if i < start or isinstance(value, Placed) else Placed(True, i, value)
        for i, (key, value) in enumerate(contents.items())
    }


def has(mapping: Dict, key: Any) -> bool | tf.Tensor:
    entry = mapping.contents().get(key, ABSENT)
    return _present(entry) if isinstance(entry, Placed) else True


def get(mapping: Dict, key: Any, missing: Callable[[], Any]) -> Any:
    entry = mapping.contents().get(key, ABSENT)
    return branching.branch(_present(entry), lambda: entry.value, missing) if isinstance(entry, Placed) else entry


def put(mapping: Dict, key: Any, value: Any) -> None:
    contents = mapping.contents()
    entry = contents.get(key, ABSENT)
    if isinstance(entry, Placed) and _open(contents):
        there = _present(entry)
        end = None if there is True else count(contents, but=key)
        position = branching.select(there, entry.position, end) if isinstance(there, tf.Tensor) else None
        value = Placed(True, entry.position if there is True else end if there is False else position, value)
    mapping.set({**contents, key: value})


def put_default(mapping: Dict, key: Any, default: Any) -> Any:
    """`mapping[key] = default`, where the key is missing. Returns the value."""
    entry = mapping.contents().get(key, ABSENT)
    if type(default) is List and type(entry.value) is List and not entry.value.frozen:
        # The list that other paths have serves here too, so that the paths needn't be told apart later.
        entry.value.set(default.get())
        default = entry.value
    put(mapping, key, default)
    return default


def remove(mapping: Dict, key: Any) -> None:
    """Of a key that is there."""
    contents = dict(mapping.contents())
    gone = placed(contents, 0)[key].position
    del contents[key]
    for other, entry in _open(contents).items():
        own, removed = _number(entry.position), _number(gone)
        shift = tf.cast(own > removed, tf.int64) if tf.is_tensor(own > removed) else int(own > removed)
        contents[other] = entry._replace(position=integer(own - shift))
    mapping.set(contents)


def count(contents: dict[Any, Any], but: Any = UNBOUND) -> Any:
    flags = [_present(entry) for key, entry in _open(contents).items() if key != but]
    certain = len(contents) - len(_open(contents)) + sum(flag is True for flag in flags)
    return integer(sum((tf.cast(flag, tf.int32) for flag in flags if not isinstance(flag, bool)), certain))


def pairs(mapping: Dict) -> List:
    contents = mapping.contents()
    later = {key: entry for key, entry in _open(contents).items() if _present(entry) is not False}
    entries: list[Any] = [pair for pair in contents.items() if not isinstance(pair[1], Placed)]
    item = lambda key, there: (key, later[key].value) if there is True else Maybe(there, (key, later[key].value))
    if all(isinstance(entry.position, int) for entry in later.values()):
        later = dict(sorted(later.items(), key=lambda pair: pair[1].position))
    elif 1 < len(later) <= _MAX_IN_ANY_ORDER:
        places = range(len(entries), len(entries) + len(later))
        at = lambda entry, i: tf.logical_and(_present(entry), tf.equal(_number(entry.position), i))
        return List([*entries, *(item(key, at(entry, i)) for i in places for key, entry in later.items())])
    elif len(later) > 1:
        note("the order of a dict's keys depends on the data, and is taken to be that of the code", matters=True)
    return List([*entries, *(item(key, _present(entry)) for key, entry in later.items())])


def _open(contents: dict[Any, Any]) -> dict[Any, Placed]:
    return {key: entry for key, entry in contents.items() if isinstance(entry, Placed)}


def _of(contents: dict[Any, Any], other: dict[Any, Any], key: Any) -> Any:
    return contents[key] if key in contents else other[key]._replace(present=False)


def _present(entry: Placed) -> bool | tf.Tensor:
    if not isinstance(entry.present, Array):
        return bool(entry.present)
    test = entry.present.read()
    return test if (settled := known(test)) is None else settled


def _number(position: Any) -> Any:
    return position.read() if isinstance(position, Array) else position
