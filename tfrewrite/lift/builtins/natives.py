"""Python's builtins, and the library functions that take other functions or only look at shapes."""

from __future__ import annotations

import collections
import contextlib
import copy
import functools
import itertools
import math
import operator
import random
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.lift.builtins import iterators
from tfrewrite.lift.context import raises
from tfrewrite.lift.model.array import Array, Kind, boolean, data_of, is_numeric, kind_of
from tfrewrite.lift.model.branching import catching, for_each_choice, natively, raise_where
from tfrewrite.lift.model.operations import (
    OPERATORS,
    Function,
    Native,
    are_constant,
    attribute,
    binary,
    call,
    call_method,
    entries_of,
    get_item,
    is_key,
    length,
    to_python,
    truth,
    unary,
    unpacked,
    wrap,
)
from tfrewrite.lift.model.state import current
from tfrewrite.lift.model.value import NUMBERS, of
from tfrewrite.lift.values import float_errors, mixed, numbers, text
from tfrewrite.lift.values.dicts import Counter, Dict, Table
from tfrewrite.lift.values.lists import List
from tfrewrite.lift.values.objects import Instance, Super
from tfrewrite.lift.values.sequences import OpenTuple
from tfrewrite.lift.values.sets import to_set
from tfrewrite.report.errors import Decline


def find(function: Any) -> Native | None:
    found = table().get(id(function))
    if found is None and isinstance(function, type) and issubclass(function, np.number | np.bool_):
        number = numbers.inexact if issubclass(function, np.inexact) else numbers.exact
        return Native(mixed.for_each_side(lambda value=0: call(np.array, number(value), function)))
    if getattr(function, "__name__", "") == "choice" and isinstance(getattr(function, "__self__", None), random.Random):
        return Native(functools.partial(_choice, function.__self__), "choice")
    return found and Native(found[1], getattr(function, "__name__", "it"))


def type_of(value: object) -> type:
    return of(value).python_type


def _number(kind: type) -> Callable[..., Any]:
    convert = lambda value=0: natively(kind, to_python(value)) if are_constant(value) else of(value).to_number(kind)
    return mixed.for_each_side(convert)


def _like_argument(function: Any, python: Any) -> Callable[..., Any]:
    """A builtin that gives a Python number for a Python number, and an array for an array."""

    @mixed.for_each_side
    def apply(value: object, *rest: object) -> Any:
        if isinstance(value, NUMBERS):
            return natively(python, value, *rest)
        if isinstance(value, Instance):
            return call_method(value, f"__{python.__name__}__", *rest)
        value = call(int, value) if type_of(value) is bool else value
        result = call(function, value, *rest)
        return wrap(data_of(result), Kind.PYTHON) if type_of(value) in (int, float) else result

    return apply


def _abs(value: object) -> Any:
    return call(tf.abs, value) if type_of(value) is tf.Tensor else _like_argument(np.abs, abs)(value)


@mixed.for_each_side
def _round(number: Any, ndigits: Any = None) -> Any:
    if isinstance(number, Array) and type_of(number) is float and isinstance(ndigits, int) and 0 < ndigits < 12:
        return numbers.rounded(number, ndigits)
    rounded = _like_argument(np.round, round)(number, ndigits or 0)
    return call(int, rounded) if ndigits is None else rounded


def _getattr(owner: object, name: str, *default: object) -> Any:
    state = current()
    since = len(state.exits)

    def attempt() -> Any:
        try:
            return attribute(owner, name)
        finally:
            for path in state.exits[since:] if default else ():
                if isinstance(path.value, AttributeError):
                    path.exit, path.value = "missing", default[0]

    return catching("missing", attempt)


def _hasattr(owner: object, name: str) -> Any:
    if isinstance(owner, Array | List | Dict):
        return hasattr(type_of(owner), name) or (name == "numpy" and type_of(owner) is tf.Tensor)
    return _getattr(owner, name, _hasattr) is not _hasattr


def _dict(given: object = (), **more: object) -> Dict:
    pairs = entries_of(given.pairs() if isinstance(given, Dict) else given)
    return Table.of_pairs(List((*pairs, *more.items())))


def _defaultdict(factory: object = None) -> Dict:
    mapping = Table({})
    mapping.factory = factory
    return mapping


def _tuple(given: object = ()) -> Any:
    return unpacked(given) if is_key(length(given)) else OpenTuple(entries_of(given))


@for_each_choice
def _deepcopy(copies: dict[int, Any], value: object) -> Any:
    """What was shared inside the original is shared inside the copy."""
    if id(value) not in copies:
        copies[id(value)] = of(value).copied(functools.partial(_deepcopy, copies))
    return copies[id(value)]


def _array(value: object) -> Any:
    """The behaviour of `np.asarray(value)`."""
    value = value if is_numeric(value) else call(np.asarray, value)
    return of(Array(np.asarray(value)) if is_key(value) else value)


def _as_text(value: object) -> Any:
    return call(bytes.decode, value) if type_of(value) is bytes else text.formatted(value)


def _unseeded(make: Callable[[], Any], seed: object = None) -> Any:
    if seed is not None:
        raise Decline("a seed fixes which numbers are drawn, and TensorFlow's generator draws others; leave it out")
    return make()


def _choice(generator: random.Random, seq: object) -> Any:
    """It picks among values of any kind, which a translation, being a function of tensors, can't."""
    return get_item(seq, call(generator.randrange, length(seq)))


@functools.cache
def table() -> dict[int, tuple[Any, Callable[..., Any]]]:
    """By the id of the function that each stands for."""
    found: dict[Any, Callable[..., Any]] = {
        abs: _abs,
        bool: lambda value=False: boolean(truth(value)),
        callable: lambda value: callable(value) or isinstance(value, Function),
        dict: _dict,
        divmod: lambda a, b: (binary(a, b, name="FloorDiv"), binary(a, b, name="Mod")),
        float: _number(float),
        frozenset: to_set,
        getattr: _getattr,
        hasattr: _hasattr,
        int: _number(int),
        isinstance: mixed.for_each_side(lambda value, kinds: natively(issubclass, type_of(value), kinds)),
        len: length,
        list: lambda given=(): List(entries_of(given)),
        pow: lambda base, exp: binary(base, exp, name="Pow"),
        round: _round,
        set: to_set,
        slice: lambda *parts: slice(*parts),
        str: lambda value="", encoding=None: (
            text.formatted(value) if encoding is None else call(bytes.decode, value, encoding)
        ),
        super: Super,
        tuple: _tuple,
        type: mixed.for_each_side(type_of),
        collections.defaultdict: _defaultdict,
        collections.OrderedDict: _dict,
        collections.Counter: Counter.counting,
        raises: lambda test, exception, message: raise_where(truth(test), exception(message)),
        itertools.groupby: iterators.runs,
        itertools.accumulate: iterators.accumulated,
        np.iscomplexobj: lambda x: _array(x).dtype.is_complex,
        copy.copy: lambda x: of(x).copied(lambda part: part),
        copy.deepcopy: lambda x: _deepcopy({}, x),
        functools.partial: Native.partial,
        operator.itemgetter: lambda key: Native(lambda container: get_item(container, key)),
        np.shape: lambda a: _array(a).shape(),
        np.ndim: lambda a: _array(a).ndim(),
        np.size: lambda a, axis=None: _array(a).size() if axis is None else _array(a).shape()[axis],
        np.random.default_rng: functools.partial(_unseeded, np.random.default_rng),
        np.random.RandomState: functools.partial(_unseeded, np.random.RandomState),
        random.Random: functools.partial(_unseeded, random.Random),
        np.isscalar: lambda value: not issubclass(type_of(value), np.ndarray | tf.Tensor | list | tuple | dict),
        tf.is_tensor: lambda value: type_of(value) is tf.Tensor,
        tf.get_static_value: lambda x: call_method(x, "numpy") if kind_of(x) == Kind.TENSOR else x,
        **dict.fromkeys((tf.compat.as_str, tf.compat.as_text, tf.compat.as_str_any), _as_text),
        tf.executing_eagerly: lambda: True,
        **dict.fromkeys((contextlib.nullcontext, tf.device, tf.name_scope), lambda *_, **__: float_errors.Context()),
        **float_errors.NATIVES,
        all: functools.partial(iterators.truths, np.all),
        any: functools.partial(iterators.truths, np.any),
        enumerate: iterators.enumerated,
        filter: iterators.filtered,
        map: iterators.mapped,
        max: functools.partial(iterators.extreme, "Gt"),
        min: functools.partial(iterators.extreme, "Lt"),
        next: iterators.first,
        range: iterators.counted,
        reversed: iterators.backwards,
        sorted: iterators.in_order,
        sum: iterators.total,
        zip: iterators.zipped,
        math.prod: lambda values, start=1: iterators.reduced(operator.mul, values, start),
        functools.reduce: iterators.reduced,
        itertools.product: iterators.product,
        itertools.combinations: functools.partial(iterators.arranged, itertools.combinations),
        itertools.permutations: functools.partial(iterators.arranged, itertools.permutations),
        itertools.chain: lambda *parts: List(entry for part in parts for entry in entries_of(part)),
        np.ndindex: lambda *sizes: iterators.product(
            *map(iterators.counted, sizes[0] if isinstance(sizes[0], tuple) else sizes)
        ),
        np.apply_along_axis: iterators.along_axis,
        np.vectorize: iterators.vectorized,
        np.fromiter: lambda values, dtype: call(np.array, List(entries_of(values)), dtype),
    }
    for node, (name, _) in OPERATORS.items():
        apply = unary if node in ("USub", "UAdd", "Invert") else binary
        found[getattr(operator, f"__{name}__")] = functools.partial(apply, name=node)
    return {id(function): (function, native) for function, native in found.items()}
