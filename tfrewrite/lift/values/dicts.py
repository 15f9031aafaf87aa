"""Dicts. Those that the callback makes may get keys that depend on the data."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.lift.arrays.masked import Size, asarray
from tfrewrite.lift.model.array import Array, boolean, data_of, is_numeric
from tfrewrite.lift.model.branching import branch, for_each_choice, raise_where
from tfrewrite.lift.model.operations import (
    Native,
    are_constant,
    binary,
    call,
    call_method,
    compare,
    entries_of,
    get_item,
    is_key,
    length,
    set_item,
    to_python,
    truth,
    unpacked,
)
from tfrewrite.lift.model.state import Cell, Test, current, negated, throw
from tfrewrite.lift.model.value import Items, Value, of, select
from tfrewrite.lift.values import keys
from tfrewrite.lift.values.entries import Block, to_block
from tfrewrite.lift.values.lists import List, method_of, picked
from tfrewrite.lift.values.sets import same_members
from tfrewrite.report.errors import Decline

_BACKWARDS = slice(None, None, -1)


class Dict(Cell, Value):
    """Holds `keys.Contents`, which are replaced and never changed."""

    order, precedence, python_type = 1, 3, dict
    methods = frozenset("copy get items keys most_common pop setdefault update values".split())
    #: What makes the value of a missing key, for a `defaultdict`; and what such a key gives, for a `Counter`.
    factory: Any = None
    missing: Any = KeyError

    def contents(self) -> keys.Contents:
        return super().get()

    def get(self) -> keys.Contents:
        """The plain dict, if it is known which keys it has."""
        contents = self.contents()
        # Each entry that is read of Python state costs a guard.
        later = {} if self.frozen else keys.open_keys(contents)
        if any(entry.present is not True for entry in later.values()):
            raise Decline("which keys a dict has depends on the data; give it all its keys first")
        return {**contents, **{key: entry.value for key, entry in later.items()}} if later else contents

    def pairs(self) -> List:
        """The items, in the order in which their keys came."""
        return keys.pairs(self.contents())

    def part(self, position: int) -> List:
        """The keys or the values."""
        return _part(self.pairs(), position)

    def attribute(self, name: str, label: str) -> Native:
        # These names have other meanings in this class.
        renamed = {
            "copy": lambda: self.copied(),
            "get": lambda key, default=None: self.look_up(key, default),
            "items": self.pairs,
            "keys": lambda: self.part(0),
            "values": lambda: self.part(1),
        }
        return Native(renamed[name], f"dict.{name}") if name in renamed else method_of(self, name)  # type: ignore[arg-type]

    def items(self) -> Items:
        return self.part(0).items()

    def entries(self) -> Sequence[Any]:
        return self.part(0).get()

    def length(self) -> Size:
        return len(self.get()) if self.frozen else keys.count(self.contents())

    def truth(self) -> Test:
        return truth(length(self))

    def contains(self, item: object) -> Any:
        return boolean(keys.entry(self.contents(), item).test) if is_key(item) else self.part(0).contains(item)

    def get_item(self, key: object) -> Any:
        return self.look_up(key)

    @for_each_choice
    def look_up(self, key: object, missing: object = KeyError) -> Any:
        """The value for a key, or `missing`; a `KeyError` by default."""
        key, missing = of(key).folded(), self.missing if missing is KeyError else missing
        if isinstance(key, Array):
            return self._look_up_data(key, missing)
        key = constant_key(key)
        if missing is not KeyError:
            return self._value_or(key, lambda: missing)
        if self.factory is not None:
            return self._value_or(key, lambda: self._put_default(key, call(self.factory)))
        raise_where(negated(keys.entry(self.contents(), key).test), KeyError(key))
        return keys.entry(self.contents(), key).value

    def set_item(self, key: object, value: object) -> None:
        key = of(key).folded()
        if not isinstance(key, Array) or not self.get():
            return self.put(constant_key(key), value)
        raise_where(negated(truth(self.contains(key))), Decline("it gives a dict a new key that depends on the data"))
        for known in self.get():
            branch(truth(compare(key, known, name="Eq")), functools.partial(self.put, known, value))

    def put(self, key: object, value: object) -> None:
        """For a constant key."""
        self.set(keys.with_key(self.contents(), key, value))

    def operate(self, name: str, left: Any, right: Any) -> Any:
        agrees = lambda key: call(bool, compare(left.look_up(key), right.look_up(key, None), name="Eq"))
        return same_members(name, left, right, agrees) if name in ("Eq", "NotEq") else NotImplemented

    def merged_contents(self, test: tf.Tensor, yes: keys.Contents, no: keys.Contents) -> keys.Contents:
        return keys.merged(test, yes, no)

    def carried(self, contents: keys.Contents) -> tuple[Any, ...]:
        return tuple(contents.values())

    def set_carried(self, value: tuple[Any, ...]) -> None:
        self.set(dict(zip(current().store[self], value)))

    def copied(self, part: Callable[[Any], Any] | None = None) -> Table:
        contents = Dict.contents(self)
        copy = self._like({key: part(item) for key, item in contents.items()} if part else contents)
        copy.factory = self.factory
        return copy

    def is_constant(self) -> bool:
        return are_constant(*self.get().values())

    def to_python(self, array: Callable[[Array], Any]) -> dict[Any, Any]:
        return {key: to_python(item, array) for key, item in self.get().items()}

    def setdefault(self, key: object, default: object = None) -> Any:
        return self._value_or(constant_key(key), lambda: self._put_default(constant_key(key), default))

    def pop(self, key: object, *default: object) -> Any:
        key = constant_key(key)
        value = self._value_or(key, lambda: default[0] if default else throw(KeyError(key)))
        branch(keys.entry(self.contents(), key).test, lambda: self.set(keys.without_key(self.contents(), key)))
        return value

    def update(self, /, *given: object, **more: object) -> None:
        current().for_each(call(dict, *given, **more).pairs(), lambda pair: set_item(self, pair[0], pair[1]))

    def most_common(self, n: object = None) -> List:
        return get_item(call(sorted, self.pairs(), key=Native(lambda pair: pair[1]), reverse=True), slice(n))

    def _like(self, contents: keys.Contents) -> Table:
        return Table(contents)

    def _value_or(self, key: object, missing: Callable[[], Any]) -> Any:
        entry = keys.entry(self.contents(), key)
        return branch(entry.test, lambda: entry.value, missing)

    def _put_default(self, key: object, default: Any) -> Any:
        """`self[key] = default`, where the key is missing. Returns the value."""
        other = keys.entry(self.contents(), key).value
        if type(default) is List and type(other) is List and not other.frozen:
            # The list that other paths have serves here too, so that the paths needn't be told apart later.
            other.set(default.get())
            default = other
        self.put(key, default)
        return default

    def _look_up_data(self, key: Array, missing: object) -> Any:
        contents = self.get()
        names = [name for name in contents if isinstance(name, str | bytes) == (key.dtype == tf.string)]
        if not names:
            return throw(KeyError("no key is of that type")) if missing is KeyError else missing
        hits = asarray(data_of(call(np.equal, List(names), key)))
        found = picked([contents[name] for name in names], tf.argmax(tf.cast(hits, tf.int32), output_type=tf.int32))
        if missing is not KeyError:
            return select(tf.reduce_any(hits), found, missing)
        raise_where(~tf.reduce_any(hits), KeyError("a key that depends on the data"))
        return found


class Table(Dict):
    """A dict that the callback has made. From its first key that depends on the data, it keeps a log of its writes.

    In that, a key's last write counts.
    """

    def __init__(self, contents: keys.Contents, log: Iterable[object] = ()) -> None:
        super().__init__(contents)
        self.log = List(log)

    @classmethod
    def of_pairs(cls, pairs: object) -> Table:
        entries = List(entries_of(pairs))
        if entries.static:
            known = [(of(key).folded(), value) for key, value in (unpacked(pair, 2) for pair in entries.get())]
            if all(is_key(key) for key, _ in known):
                return cls(dict(known))
        if entries.sparse and all(is_key(unpacked(pair, 2)[0]) for pair in entries.values()):
            table = cls({})
            current().mapped(lambda pair: table.put(*unpacked(pair, 2)), entries)
            return table
        return cls({}, entries.get())

    def contents(self) -> keys.Contents:
        if self.log.get():
            raise Decline("it uses a dict whose keys depend on the data in a way that has no translation")
        return super().contents()

    def pairs(self) -> List:
        if not self.log.get():
            return super().pairs()
        log = self._writes()
        names = Array(_part(log, 0).as_data())
        if names.rank != 1:
            raise Decline("it loops over a dict whose keys are tuples that depend on the data")
        first, last = (call(np.unique, x, return_index=True)[1] for x in (names, get_item(names, _BACKWARDS)))
        return get_item(log, _BACKWARDS).gathered(get_item(last, call(np.argsort, first)))

    def length(self) -> Size:
        return self.items().length if self.log.get() else super().length()

    def contains(self, item: object) -> Any:
        return call(bool, call(np.any, _matches(self._writes(), item))) if self.log.get() else super().contains(item)

    @for_each_choice
    def look_up(self, key: object, missing: object = KeyError) -> Any:
        if not self._takes_log(key):
            return super().look_up(key, missing)
        adds = missing is KeyError and self.factory is not None
        missing = call(self.factory) if adds else self.missing if missing is KeyError else missing
        value, log = missing, self._writes()
        if log.get():
            log = get_item(log, _BACKWARDS)
            hits = _matches(log, key)
            found = truth(call(np.any, hits))
            # Without a hit this picks the first row, whose value is then not used.
            latest = lambda: get_item(log, call(np.argmax, hits))[1]
            if missing is KeyError:
                raise_where(negated(found), KeyError("a key"))
            value = latest() if missing is KeyError else branch(found, latest, lambda: missing)
        elif missing is KeyError:
            throw(KeyError("a key of an empty dict"))
        if adds:
            self._log(key, value)
        return value

    def set_item(self, key: object, value: object) -> None:
        return self._log(of(key).folded(), value) if self._takes_log(key) else super().set_item(key, value)

    def operate_in_place(self, name: str, other: object) -> Table:
        result = binary(self, other, name=name)
        self.set(Dict.contents(result))
        self.log.set(result.log.get())
        return self

    def is_constant(self) -> bool:
        return not self.log.get() and super().is_constant()

    def _like(self, contents: keys.Contents) -> Table:
        return type(self)(contents, self.log.get())

    def _takes_log(self, key: object) -> bool:
        """Whether it is a log, or this key makes it one. One that has all its keys already is cheaper as it is."""
        if self.log.get():
            return True
        grows = not self.contents() or self.factory is not None or self.missing is not KeyError
        return grows and isinstance(of(key).folded(), Array)

    def _log(self, key: object, value: object) -> None:
        if not all(is_numeric(part) or isinstance(part, tuple | str | bytes) for part in (key, value)):
            raise Decline("a dict whose keys depend on the data can hold only numbers and arrays")
        self.log.append((key, value))

    def _writes(self) -> List:
        return List((*keys.pairs(Dict.contents(self)).get(), *self.log.get()))


class Counter(Table):
    missing = 0

    @classmethod
    def counting(cls, given: object = ()) -> Table:
        if isinstance(given, Dict):
            return cls.of_pairs(given.pairs())
        items = List(entries_of(given))
        if items.is_constant():
            return cls({item: items.get().count(item) for item in items.get()})
        _, inverse, counts = call(np.unique, items, return_inverse=True, return_counts=True)
        return cls.of_pairs(call(zip, items, call_method(get_item(counts, inverse), "tolist")))

    def update(self, /, *given: object, **more: object) -> None:
        add = lambda pair: set_item(self, pair[0], binary(get_item(self, pair[0]), pair[1], name="Add"))
        current().for_each(call(dict, *map(self.counting, given), **more).pairs(), add)

    def operate(self, name: str, left: Any, right: Any) -> Any:
        combine = {"BitAnd": min, "BitOr": max, "Add": operator.add, "Sub": operator.sub}.get(name)
        if combine is None or type(left) is not type(right):
            return super().operate(name, left, right)
        names = List((*left.entries(), *right.entries()))
        pairs = current().mapped(lambda key: (key, call(combine, left.look_up(key), right.look_up(key))), names)
        return self.of_pairs(call(filter, Native(lambda pair: compare(pair[1], 0, name="Gt")), pairs))


def constant_key(key: object) -> object:
    key = of(key).folded()
    if not is_key(key):
        raise Decline("it makes a dict whose keys depend on the data; use an array, or np.bincount to count")
    return key


def _part(pairs: List, position: int) -> List:
    if pairs.is_listed:
        return pairs.mapped(lambda pair: pair[position])
    block = to_block(pairs.get())
    return List([Block(block.columns[position], block.mask)])


def _matches(log: List, key: object) -> Any:
    names = Array(_part(log, 0).as_data())
    if isinstance(key, str | bytes) and names.dtype != tf.string:
        raise Decline("a dict whose keys depend on the data can't mix strings and numbers")
    return (
        call(np.all, call(np.equal, names, List(key)), axis=-1)
        if isinstance(key, tuple)
        else call(np.equal, names, key)
    )
