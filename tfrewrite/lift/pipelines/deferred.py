"""With `cache=`, a library call that has no translation stays a call, whose result the pipeline stores.

The call, and all that is then done with the objects that it gives, is recorded. Where a result is an array, a number or
text, the recording becomes a callback op of its own, which takes only the tensors that went into it.
"""

from __future__ import annotations

import contextlib
import functools
import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.lift import effects, hosting
from tfrewrite.lift.arrays.masked import asarray, is_constant, unmasked
from tfrewrite.lift.library import dotted_name
from tfrewrite.lift.model.array import Array, Kind, detached
from tfrewrite.lift.model.operations import OPERATORS, to_python, truth, wrap
from tfrewrite.lift.model.state import Args, Fact, Kwargs, Test, all_of, current, throw
from tfrewrite.lift.model.value import Items, Value, of
from tfrewrite.lift.values.dicts import Dict
from tfrewrite.report.errors import Decline, ForeignError, foreign_code

#: Tells `cache=` to look for paths among the arguments of the calls that are made here.
WATCHED_BY_CACHE = True
_HAS_EFFECTS = re.compile(r"(?i)(write|save|dump|remove|delete|unlink|mkdir|makedirs|rename|send|seed|to_csv)")
_MAX_CHANNELS = 4
_EXAMPLES = 3


@dataclass(frozen=True)
class _Input:
    position: int
    #: `int`, `str`, `np.ndarray` and so on.
    kind: type


@dataclass(frozen=True)
class _Result:
    position: int


@dataclass(eq=False)
class _Step:
    function: Any
    #: With the `Array`s and `Deferred`s in them as they were then.
    arguments: tuple[Any, Any]
    facts: tuple[Fact, ...]
    #: The steps whose objects it may see or change, and that see or change its own. They share this list, in order.
    related: list[_Step] = field(default_factory=list)


class DeferredCall:
    """The function of the callback op. A step is a function, its arguments and its keywords."""

    def __init__(self, steps: list[tuple[Any, Any, Any]]) -> None:
        self.steps = steps

    def __call__(self, *inputs: Any) -> Any:
        return self.run(inputs, lambda result: np.asarray(result, _dtype(result)))

    def run(self, inputs: Sequence[Any], finish: Callable[[Any], Any]) -> Any:
        results: list[Any] = []

        filled = functools.singledispatch(lambda leaf: leaf)
        filled.register(_Input, lambda leaf: _as_python(inputs[leaf.position], leaf.kind))
        filled.register(_Result, lambda leaf: results[leaf.position])
        with contextlib.ExitStack() as stack:
            for function, args, kwargs in self.steps:
                function = stack.enter_context if function is _enter else filled(function)
                results.append(function(*_mapped(filled, args), **_mapped(filled, kwargs)))
            return finish(results[-1])


@dataclass(frozen=True, eq=False)
class Deferred(Value):
    """A library's object, which exists only while the cache is filled."""

    step: _Step
    kind: type
    precedence = 9
    python_type = property(lambda self: self.kind)

    def attribute(self, name: str, label: str) -> Any:
        if _HAS_EFFECTS.search(name):
            raise Decline(f"`.{name}` has effects, which a cache would lose")
        return recorded(getattr, (self, name))

    def set_attribute(self, name: str, value: object, label: str) -> None:
        recorded(setattr, (self, name, value))

    def call(self, args: Args, kwargs: Kwargs) -> Any:
        return recorded(self, args, kwargs)

    def get_item(self, key: Any) -> Any:
        return recorded(operator.getitem, (self, key))

    def set_item(self, key: Any, value: Any) -> None:
        recorded(operator.setitem, (self, key, value))

    def truth(self) -> Test:
        return truth(recorded(bool, (self,)))

    def to_number(self, kind: type) -> Any:
        return recorded(kind, (self,))

    def length(self) -> Any:
        return tf.cast(recorded(len, (self,)).read(), tf.int32)

    def items(self) -> Items:
        listed = recorded(list, (self,))
        return self.refuse_loop() if is_among(listed) else of(listed).items()

    def contains(self, item: Any) -> Any:
        return recorded(operator.contains, (self, item))

    def operate(self, name: str, left: Any, right: Any) -> Any:
        return recorded(getattr(operator, f"__{OPERATORS[name][0]}__"), (left, right))

    def enter(self, stack: Any) -> Any:
        return recorded(_enter, (self,))


def can_defer(function: object) -> bool:
    name, effect = dotted_name(function), effects.effect(function)
    is_reader = effect is None or effect == effects.USES_FILES
    return hosting.defers() and is_reader and not _HAS_EFFECTS.search(name) and "random" not in name.lower()


def is_among(*values: object) -> bool:
    return any(isinstance(value, Deferred) for value in values)


def recorded(function: Any, args: Args, kwargs: Kwargs | None = None) -> Any:
    """The value for the call's result. The examples tell of what kind that is."""
    as_now = lambda array: (
        np.array(array.read())
        if is_constant(array.read())
        else Array(unmasked(detached(array), "it caches"), array.kind)
    )
    step = _Step(function, to_python((tuple(args), Dict(kwargs or {})), as_now), current().facts)
    others = [leaf.step.related for leaf in _leaves((function, step.arguments)) if isinstance(leaf, Deferred)]
    step.related = [*dict.fromkeys(earlier for related in others for earlier in related), step]
    for earlier in step.related:
        earlier.related = step.related
    call, tensors, found = _tried(step)
    if not found:
        throw(NotImplementedError("no example came this way, so what the call gives is not known"))
    if len({type(result) for result in found}) > 1 and not all(map(_is_data, found)):
        raise Decline(f"{dotted_name(function)} gives objects of different kinds")
    if found[0] is None:
        return None
    if all(map(_is_data, found)):
        return _as_op(call, tensors, found)
    deferred = Deferred(step, type(found[0]))
    if type(found[0]) is tuple and len({len(result) for result in found}) == 1:
        return tuple(deferred.get_item(i) for i in range(len(found[0])))
    return deferred


def _tried(step: _Step) -> tuple[DeferredCall, list[tf.Tensor], list[Any]]:
    """A graph doesn't tell `str` from `bytes`, so a call that fails with the second is tried with the first."""
    call, tensors = _callback(step)
    try:
        return call, tensors, _on_examples(call, tensors)
    except Decline:
        texts = [x for x in _leaves(step.arguments) if isinstance(x, Array) and of(x).python_type is bytes]
        if not texts:
            raise
        for text in texts:
            text.kind = Kind.PYTHON
        return _tried(step)


def _enter(manager: Any) -> Any:
    return manager.__enter__()


def _callback(last: _Step) -> tuple[DeferredCall, list[tf.Tensor]]:
    """All the related steps are made again, since any of them may have changed an object."""
    steps, arrays = list[_Step](), dict[int, tuple[int, Array]]()
    for step in last.related:
        taken = len(step.facts) <= len(last.facts) and all(
            a[0] is b[0] and a[1] == b[1] for a, b in zip(step.facts, last.facts)
        )
        if not taken:
            raise Decline("it uses a library's object both inside a branch on the data, and outside it")
        steps.append(step)

    placed = functools.singledispatch(lambda leaf: leaf)
    placed.register(Deferred, lambda leaf: _Result(steps.index(leaf.step)))

    @placed.register(Array)
    def as_input(array: Array) -> _Input:
        position, _ = arrays.setdefault(id(array.read()), (len(arrays), array))
        return _Input(position, of(array).python_type)

    call = DeferredCall([(placed(step.function), *_mapped(placed, step.arguments)) for step in steps])
    return call, [asarray(array.read()) for _, array in arrays.values()]


def _on_examples(call: DeferredCall, tensors: list[tf.Tensor]) -> list[Any]:
    found, failure = list[Any](), None
    for taken, *inputs in hosting.example_rows([all_of(current().facts), *tensors]):
        try:
            with foreign_code():
                found += [call.run(inputs, lambda result: result)] if taken and len(found) < _EXAMPLES else []
        except ForeignError as failed:
            failure = failure or failed
    if failure is not None and not found:
        raise Decline(f"it fails on the examples: {failure}") from failure.error
    return found


def _as_op(call: DeferredCall, tensors: list[tf.Tensor], found: list[Any]) -> Any:
    arrays = [np.asarray(result) for result in found]
    dtypes = {tf.string if x.dtype.kind in "SUO" else tf.as_dtype(x.dtype.newbyteorder("=")) for x in arrays}
    if len(dtypes) > 1 or len({x.ndim for x in arrays}) > 1:
        raise Decline("its results differ in dtype or rank")
    (dtype,), first = dtypes, arrays[0]
    has_channels = first.ndim > 1 and first.shape[-1] <= _MAX_CHANNELS and len({x.shape[-1] for x in arrays}) == 1
    shape = [None] * (first.ndim - has_channels) + list(first.shape[-1:] if has_channels else ())
    stored = lambda: tf.ensure_shape(tf.numpy_function(call, tensors, dtype, stateful=False), shape)
    # Both sides of a branch are computed, but the call must be made only where the original makes it.
    data = (
        tf.cond(all_of(current().facts), stored, lambda: tf.zeros(first.shape, dtype)) if current().facts else stored()
    )
    in_python = not isinstance(found[0], np.ndarray | np.generic | bytes)
    return wrap(data, Kind.PYTHON if in_python else Kind.NUMPY)


def _is_data(result: Any) -> bool:
    if type(result) is list:
        return bool(result) and all(
            type(item) is type(result[0]) and type(item) in (int, float, str) for item in result
        )
    if type(result) is np.ndarray:
        return result.dtype.kind in "biufcSU"
    return isinstance(result, bool | int | float | str | bytes | np.number | np.bool_)


def _dtype(result: Any) -> Any:
    dtype = np.asarray(result).dtype
    return object if dtype.kind in "SU" else dtype.newbyteorder("=")


def _as_python(value: Any, kind: type) -> Any:
    if kind is np.ndarray:
        return np.array(value)
    item: Any = np.asarray(value, object if kind in (str, bytes) else None)[()]
    return item.decode() if kind is str else kind(item)


def _mapped(function: Callable[[Any], Any], value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_mapped(function, item) for item in value)
    if type(value) is dict:
        return {key: _mapped(function, item) for key, item in value.items()}
    if type(value) is slice:
        return slice(*(_mapped(function, part) for part in (value.start, value.stop, value.step)))
    return function(value)


def _leaves(value: Any) -> list[Any]:
    found: list[Any] = []
    _mapped(found.append, value)
    return found
