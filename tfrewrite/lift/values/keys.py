"""A dict's contents, whose keys are known while translating, though which are there, and in what order, is not.

The keys that every path has in the same order come first, and hold their values. Each later key holds a `Placed`.
"""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

import tensorflow as tf

from tfrewrite.engine.rule import note
from tfrewrite.lift.arrays.masked import Size
from tfrewrite.lift.model.array import integer, unwrapped
from tfrewrite.lift.model.operations import is_key
from tfrewrite.lift.model.state import Test, on_this_path
from tfrewrite.lift.model.value import UNBOUND, select
from tfrewrite.lift.values.entries import Maybe
from tfrewrite.lift.values.lists import List

#: Up to this many keys of open order, a list of the items has an entry for each key in each place.
_MAX_IN_ANY_ORDER = 6
Contents = dict[Any, Any]


class Placed(NamedTuple):
    """What a dict holds for a key that only some paths have, or have at this position."""

    present: Any
    position: Any
    value: Any

    @classmethod
    def of(cls, entry: object, position: int | None = None) -> Placed:
        return entry if isinstance(entry, Placed) else cls(True, position, entry)

    @property
    def test(self) -> Test:
        """Whether the key is there."""
        return on_this_path(unwrapped(self.present))


ABSENT = Placed(False, 0, UNBOUND)


def open_keys(contents: Contents) -> dict[Any, Placed]:
    return {key: entry for key, entry in contents.items() if isinstance(entry, Placed)}


def entry(contents: Contents, key: object) -> Placed:
    """Its position is None for a key that every path has."""
    return Placed.of(contents.get(key, ABSENT))


def placed(contents: Contents, start: int) -> Contents:
    """The same contents, with a `Placed` for each key from this position on."""
    return {key: value if i < start else Placed.of(value, i) for i, (key, value) in enumerate(contents.items())}


def merged(test: tf.Tensor, yes: Contents, no: Contents) -> Contents:
    """A dict's contents after a branch."""
    later = {**open_keys(yes), **open_keys(no)}
    shared = len(list(itertools.takewhile(lambda pair: pair[0] == pair[1] and pair[0] not in later, zip(yes, no))))
    yes, no = placed(yes, shared), placed(no, shared)
    held = lambda own, other, key: own[key] if key in own else other[key]._replace(present=False)
    return {key: select(test, held(yes, no, key), held(no, yes, key)) for key in {**yes, **no}}


def with_key(contents: Contents, key: object, value: object) -> Contents:
    old = entry(contents, key)
    if old.position is not None and open_keys(contents):
        there = old.test
        end = None if there is True else integer(count(contents, but=key))
        position = old.position if there is True else end if there is False else select(there, old.position, end)
        value = Placed(True, position, value)
    return {**contents, key: value}


def without_key(contents: Contents, key: object) -> Contents:
    """Of a key that is there."""
    gone = unwrapped(placed(contents, 0)[key].position)
    contents = {other: value for other, value in contents.items() if other != key}
    for other, later in open_keys(contents).items():
        own = unwrapped(later.position)
        shift = tf.cast(own > gone, tf.int64) if tf.is_tensor(own > gone) else int(own > gone)
        contents[other] = later._replace(position=integer(own - shift))
    return contents


def count(contents: Contents, but: object = UNBOUND) -> Size:
    tests = [later.test for key, later in open_keys(contents).items() if key != but]
    certain = len(contents) - len(open_keys(contents)) + sum(test is True for test in tests)
    return sum((tf.cast(test, tf.int32) for test in tests if tf.is_tensor(test)), certain)


def pairs(contents: Contents) -> List:
    opened = open_keys(contents)
    later = {key: entry for key, entry in opened.items() if entry.test is not False}
    entries = [pair for pair in contents.items() if pair[0] not in opened]
    item = lambda key, there: (key, later[key].value) if there is True else Maybe(there, (key, later[key].value))
    if all(is_key(entry.position) for entry in later.values()):
        later = dict(sorted(later.items(), key=lambda pair: pair[1].position))
    elif 1 < len(later) <= _MAX_IN_ANY_ORDER:
        places = range(len(entries), len(entries) + len(later))
        at = lambda entry, i: tf.logical_and(entry.test, tf.equal(unwrapped(entry.position), i))
        return List([*entries, *(item(key, at(entry, i)) for i in places for key, entry in later.items())])
    elif len(later) > 1:
        note("the order of a dict's keys depends on the data, and is taken to be that of the code", matters=True)
    return List([*entries, *(item(key, entry.test) for key, entry in later.items())])
