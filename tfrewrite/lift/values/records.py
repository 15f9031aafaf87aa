"""Picks a sample, by a position that depends on the data, from dicts, objects, paths, or lists of several lengths."""

from __future__ import annotations

import functools
import pathlib
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.lift.arrays.masked import asarray, is_constant, static_shape
from tfrewrite.lift.model.array import Array
from tfrewrite.lift.model.operations import call
from tfrewrite.lift.model.state import current
from tfrewrite.lift.model.value import NUMBERS, handles, rebuilt, select
from tfrewrite.lift.python_state.guards import Place
from tfrewrite.lift.values import outside
from tfrewrite.lift.values.among import Among, item_at
from tfrewrite.lift.values.dicts import Dict
from tfrewrite.lift.values.entries import to_block
from tfrewrite.lift.values.lists import List, picked
from tfrewrite.lift.values.objects import Instance
from tfrewrite.lift.values.sequences import OpenTuple
from tfrewrite.report.errors import Decline

#: Lists of one length up to this are picked item by item, so that each item may be of another type.
_MAX_FIELDS = 32


@item_at.register(Among)
def _item_at(among: Among, position: tf.Tensor) -> Any:
    current().operation()
    groups: dict[Hashable, list[int]] = {}
    for i, value in enumerate(among.values):
        groups.setdefault(_group(value), []).append(i)
    if len(groups) == 1:
        return _among_alike(among.values, position)
    result = None
    for number, members in enumerate(groups.values()):
        places = np.full(len(among.values), -1, np.int32)
        places[members] = range(len(members))
        place = tf.gather(places, position)
        item = _among_alike([among.values[i] for i in members], tf.maximum(place, 0))
        result = select(place >= 0, item, result) if number else item
    return result


@functools.singledispatch
def _group(value: Any) -> Any:
    """Equal for values that one can stand for."""
    return type(value), tuple(vars(value))


_group.register(Array, lambda array: (array.kind, array.dtype, array.rank))
_group.register(Dict, lambda entries: (tuple(entries.get()), entries.factory))
handles(*NUMBERS, str, bytes, tuple, List, pathlib.PurePath, type(None), dispatcher=_group)(lambda value: type(value))


def _among_alike(values: Sequence[Any], position: tf.Tensor) -> Any:
    first = values[0]
    return first if first is None or len(values) == 1 else _picked(first, values, position)


@functools.singledispatch
def _picked(first: Any, values: Sequence[Any], position: tf.Tensor) -> Any:
    fields = _Fields(list(vars(first)), lambda name: _attributes(values, name), position)
    return Instance(type(first), Dict(fields, type(first).__name__))


handles(*NUMBERS, str, bytes, dispatcher=_picked)(lambda first, values, position: picked(values, position))
handles(tuple, List, dispatcher=_picked)(lambda first, values, position: _sequence(values, position))


@_picked.register(pathlib.PurePath)
def _picked_path(first: Any, values: Sequence[Any], position: tf.Tensor) -> Any:
    return call(pathlib.Path, to_block(list(map(str, values))).items().at(position))


@_picked.register(Array)
def _picked_array(first: Array, values: Sequence[Array], position: tf.Tensor) -> Array:
    return Array(_array([value.read() for value in values], position), first.kind, first.frozen)


@_picked.register(Dict)
def _picked_dict(first: Dict, values: Sequence[Dict], position: tf.Tensor) -> Dict:
    if first.factory is not None:
        raise Decline(f"`{first.frozen}` holds dicts with default values")
    return Dict(_Fields(list(first.get()), lambda key: [one.get()[key] for one in values], position), first.frozen)


def _array(arrays: list[Any], position: tf.Tensor) -> tf.Tensor:
    shapes = np.array(list(map(static_shape, arrays)), np.int64).reshape(len(arrays), -1)
    if all(map(is_constant, arrays)):
        flat = asarray(np.concatenate([array.ravel() for array in arrays]))
    else:
        flat = tf.concat([tf.reshape(asarray(array), [-1]) for array in arrays], 0)
    array = tf.reshape(flat[_span(shapes.prod(1), position)], tf.gather(shapes, position))
    return tf.ensure_shape(array, [sizes[0] if len(set(sizes)) == 1 else None for sizes in shapes.T.tolist()])


def _sequence(values: Sequence[Any], position: tf.Tensor) -> Any:
    first = values[0]
    rows = [value if isinstance(value, tuple) else value.get() for value in values]
    if len(set(map(len, rows))) == 1 and len(rows[0]) <= _MAX_FIELDS:
        entries = [picked(column, position) for column in zip(*rows)]
        return rebuilt(first, entries) if isinstance(first, tuple) else type(first)(entries, first.frozen)
    span = _span(list(map(len, rows)), position)
    block = to_block([item for row in rows for item in row]).map(lambda column: column[span])
    return OpenTuple([block], "a tuple") if isinstance(first, tuple) else type(first)([block], first.frozen)


def _span(sizes: Any, position: tf.Tensor) -> slice:
    starts = np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)
    return slice(tf.gather(starts, position), tf.gather(starts, position + 1))


def _attributes(objects: Sequence[Any], name: str) -> list[Any]:
    """They are guarded together."""
    label = f"{type(objects[0]).__name__}.{name}"
    place = Place(label, (name, *map(id, objects)), lambda: [vars(one)[name] for one in objects])
    current().reads.pin(place)
    return [outside.copied(value, label) for value in place.read()]


@dataclass(eq=False)
class _Fields(Mapping[Any, Any]):
    """Only a field that is read becomes part of the graph."""

    names: list[Any]
    column: Callable[[Any], list[Any]]
    position: tf.Tensor
    #: By name and by graph, because a tensor of a loop's body is of no use after it.
    made: dict[Any, Any] = field(default_factory=dict)

    def __getitem__(self, name: Any) -> Any:
        if name not in self.names:
            raise KeyError(name)
        if (key := (name, tf.compat.v1.get_default_graph())) not in self.made:
            self.made[key] = picked(self.column(name), self.position)
        return self.made[key]

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def __iter__(self) -> Iterator[Any]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)
