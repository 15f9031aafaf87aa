"""Python's builtins, and the library functions that take other functions or only look at shapes."""

from __future__ import annotations

import collections
import contextlib
import copy
import functools
import inspect
import itertools
import math
import operator
import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.lift.arrays import float_errors
from tfrewrite.lift.builtins import iterators, text
from tfrewrite.lift.context import raises
from tfrewrite.lift.interpreter import calls, statements
from tfrewrite.lift.values import attributes, containers, mixed, numbers, operators, subscripts, tables
from tfrewrite.lift.values.branching import catching, fail, for_each_choice, natively, throw
from tfrewrite.lift.values.kinds import (
    NUMBERS,
    Array,
    Dict,
    Instance,
    Kind,
    List,
    Maybe,
    Native,
    NoAxes,
    Set,
    Shape,
    StandIn,
    Tuple,
    data_of,
    is_numeric,
    rebuilt,
    wrap,
)
from tfrewrite.lift.values.state import run
from tfrewrite.report.errors import Decline


def find(function: Any) -> Native | None:
    found = table().get(id(function))
    if found is None and isinstance(function, type) and issubclass(function, np.number | np.bool_):
        number = numbers.inexact if issubclass(function, np.inexact) else numbers.exact
        return Native(mixed.for_each_side(lambda value=0: calls.call(np.array, number(value), function)))
    if found is None and getattr(function, "__name__", "") in _OF_GENERATORS and _is_generator(function):
        return Native(functools.partial(_OF_GENERATORS[function.__name__], function.__self__), function.__name__)
    return found and Native(found[1], getattr(function, "__name__", "it"))


def call(native: Native, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    try:
        inspect.signature(native.function).bind(*args, **kwargs)
    except TypeError as error:
        raise Decline(f"the translation of {native.name} doesn't implement these arguments ({error})") from None
    return native.function(*args, **kwargs)


def type_of(value: Any) -> type:
    if isinstance(value, Tuple):
        return tuple
    if isinstance(value, Array):
        if value.kind == Kind.TENSOR or value.rank != 0 or isinstance(value, NoAxes):
            return tf.Tensor if value.kind == Kind.TENSOR else np.ndarray
        if value.dtype == tf.string:
            return str if value.kind == Kind.PYTHON else bytes
        example = value.dtype.as_numpy_dtype(0)
        return type(example.item() if value.kind == Kind.PYTHON else example)
    if isinstance(value, List | Dict):
        return set if isinstance(value, Set) else list if isinstance(value, List) else dict
    return value.of if isinstance(value, Instance) else type(value.value if isinstance(value, StandIn) else value)


def _number(kind: type) -> Callable[..., Any]:
    @mixed.for_each_side
    def convert(value: Any = 0) -> Any:
        if calls.is_constant_value(value):
            return natively(kind, calls.to_python(value))
        if isinstance(value, List | Dict | tuple):
            throw(TypeError(f"{kind.__name__}() needs a number"))
        if not isinstance(value, Array):
            return calls.call(attributes.get(value, f"__{kind.__name__}__"))
        if isinstance(value, numbers.Big):
            return value if kind is int else numbers.inexact(value)
        single = value if value.rank == 0 else calls.call(np.reshape, value, ())
        if kind is int:
            return numbers.whole(single)
        return wrap(data_of(calls.call(np.asarray, single, np.float64)), Kind.PYTHON)

    return convert


def _like_argument(function: Any, python: Any) -> Callable[..., Any]:
    """A builtin that gives a Python number for a Python number, and an array for an array."""

    @mixed.for_each_side
    def apply(value: Any, *rest: Any) -> Any:
        if isinstance(value, NUMBERS):
            return natively(python, value, *rest)
        if isinstance(value, Instance):
            return calls.call(attributes.get(value, f"__{python.__name__}__"), *rest)
        value = calls.call(int, value) if type_of(value) is bool else value
        result = calls.call(function, value, *rest)
        return wrap(data_of(result), Kind.PYTHON) if type_of(value) in (int, float) else result

    return apply


def _abs(value: Any) -> Any:
    return calls.call(tf.abs, value) if type_of(value) is tf.Tensor else _like_argument(np.abs, abs)(value)


@mixed.for_each_side
def _round(number: Any, ndigits: Any = None) -> Any:
    if isinstance(number, Array) and type_of(number) is float and isinstance(ndigits, int) and 0 < ndigits < 12:
        return numbers.rounded(number, ndigits)
    rounded = _like_argument(np.round, round)(number, ndigits or 0)
    return calls.call(int, rounded) if ndigits is None else rounded


def _getattr(owner: Any, name: str, *default: Any) -> Any:
    state = run()
    since = len(state.exits)

    def attempt() -> Any:
        try:
            return attributes.get(owner, name)
        finally:
            for path in state.exits[since:] if default else ():
                if isinstance(path.value, AttributeError):
                    path.exit, path.value = "missing", default[0]

    return catching("missing", attempt)


def _hasattr(owner: Any, name: str) -> Any:
    if isinstance(owner, Array | List | Dict):
        return hasattr(type_of(owner), name) or (name == "numpy" and type_of(owner) is tf.Tensor)
    return _getattr(owner, name, _hasattr) is not _hasattr


def _dict(given: Any = (), **more: Any) -> Dict:
    pairs = containers.entries(tables.pairs(given) if isinstance(given, Dict) else given)
    return tables.of_pairs(List((*pairs, *more.items())))


def _defaultdict(factory: Any = None) -> Dict:
    mapping = tables.Table({})
    mapping.factory = factory
    return mapping


def _tuple(given: Any = ()) -> Any:
    known = isinstance(containers.length(given), int)
    return tuple(containers.unpacked(given)) if known else Tuple(containers.entries(given))


def _copy(value: Any, copies: dict[int, Any] | None) -> Any:
    """With `copies`, the ones made so far, a deep copy: what was shared inside the original is shared inside it."""
    if copies is not None and id(value) in copies:
        return copies[id(value)]
    part = (lambda item: item) if copies is None else (lambda item: for_each_choice(_copy)(item, copies))
    copy = value
    if isinstance(value, Array) and (value.rank != 0 or isinstance(value, NoAxes)):
        copy = (NoAxes if value.rank == 0 else Array)(value.read(), value.kind)
    elif isinstance(value, Dict):
        copy = tables.copied(value)
        copy.set({key: part(item) for key, item in Dict.contents(value).items()})
    elif isinstance(value, List):
        copy = type(value)(map(part, value.get()))
    elif isinstance(value, Maybe):
        copy = Maybe(value.present, part(value.value))
    elif isinstance(value, tuple) and not isinstance(value, Shape):
        copy = rebuilt(value, map(part, value))
    elif isinstance(value, Instance):
        if any(hasattr(value.of, name) for name in ("__copy__", "__deepcopy__", "__setstate__")):
            raise Decline("a class's own way to copy itself can't be translated")
        copy = Instance(value.of, _copy(value.attributes, copies))
    if copies is not None:
        copies[id(value)] = copy
    return copy


def _of_array(function: Callable[[Array], Any]) -> Callable[..., Any]:
    def apply(value: Any) -> Any:
        value = value if is_numeric(value) else calls.call(np.asarray, value)
        return function(value if isinstance(value, Array) else Array(np.asarray(value)))

    return apply


def _size(value: Any, axis: Any = None) -> Any:
    return _of_array(attributes.size)(value) if axis is None else _of_array(attributes.shape)(value)[axis]


def _partial(function: Any, *first: Any, **given: Any) -> Native:
    return Native(
        lambda *args, **kwargs: calls.call(function, *first, *args, **{**given, **kwargs}),
        passes_on=not calls.is_library_call(function),
    )


def _itemgetter(key: Any) -> Native:
    return Native(lambda container: subscripts.get(container, key))


@mixed.for_each_side
def _isinstance(value: Any, kinds: Any) -> bool:
    return natively(issubclass, tuple if isinstance(value, Shape) else type_of(value), kinds)


def _is_generator(function: Any) -> bool:
    return isinstance(getattr(function, "__self__", None), random.Random)


def _unseeded(make: Callable[[], Any], seed: Any = None) -> Any:
    if seed is not None:
        raise Decline("a seed fixes which numbers are drawn, and TensorFlow's generator draws others; leave it out")
    return make()


def _draw(generator: random.Random, name: str, *args: Any) -> Any:
    return calls.call(getattr(generator, name), *args)


def _choice(generator: random.Random, seq: Any) -> Any:
    return subscripts.get(seq, _draw(generator, "randrange", containers.length(seq)))


# These pick among values of any kind, which a translation, being a function of tensors, can't.
_OF_GENERATORS = {"choice": _choice}


@functools.cache
def table() -> dict[int, tuple[Any, Callable[..., Any]]]:
    """By the id of the function that each stands for."""
    found: dict[Any, Callable[..., Any]] = {
        abs: _abs,
        bool: lambda value=False: operators.boolean(operators.truth(value)),
        callable: lambda value: callable(value) or isinstance(value, Native | statements.Closure),
        dict: _dict,
        divmod: lambda a, b: (operators.binary(a, b, name="FloorDiv"), operators.binary(a, b, name="Mod")),
        float: _number(float),
        frozenset: lambda given=(): containers.to_set(given),
        getattr: _getattr,
        hasattr: _hasattr,
        int: _number(int),
        isinstance: _isinstance,
        len: lambda value: (
            calls.call(attributes.get(value, "__len__"))
            if isinstance(value, Instance | StandIn)
            else containers.length(value)
        ),
        list: lambda given=(): List(containers.entries(given)),
        pow: lambda base, exp: operators.binary(base, exp, name="Pow"),
        round: _round,
        set: lambda given=(): containers.to_set(given),
        slice: lambda *parts: slice(*parts),
        str: lambda value="", encoding=None: (
            text.formatted(value) if encoding is None else calls.call(bytes.decode, value, encoding)
        ),
        super: lambda after, instance: attributes.Super(after, instance),
        tuple: _tuple,
        type: mixed.for_each_side(type_of),
        collections.defaultdict: _defaultdict,
        collections.OrderedDict: _dict,
        collections.Counter: tables.counter,
        raises: lambda test, exception, message: fail(operators.truth(test), exception(message)),
        itertools.groupby: iterators.runs,
        itertools.accumulate: iterators.accumulated,
        np.iscomplexobj: _of_array(lambda array: array.dtype.is_complex),
        copy.copy: lambda x: _copy(x, None),
        copy.deepcopy: lambda x: _copy(x, {}),
        functools.partial: _partial,
        operator.itemgetter: _itemgetter,
        np.shape: _of_array(attributes.shape),
        np.ndim: _of_array(lambda array: attributes.get(array, "ndim")),
        np.size: _size,
        np.random.default_rng: functools.partial(_unseeded, np.random.default_rng),
        np.random.RandomState: functools.partial(_unseeded, np.random.RandomState),
        random.Random: functools.partial(_unseeded, random.Random),
        np.isscalar: lambda value: not issubclass(type_of(value), np.ndarray | tf.Tensor | list | tuple | dict),
        tf.is_tensor: lambda value: type_of(value) is tf.Tensor,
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
        itertools.chain: lambda *parts: List(entry for part in parts for entry in containers.entries(part)),
        np.ndindex: lambda *sizes: iterators.product(
            *map(iterators.counted, sizes[0] if isinstance(sizes[0], tuple) else sizes)
        ),
        np.apply_along_axis: iterators.along_axis,
        np.vectorize: iterators.vectorized,
        np.fromiter: lambda values, dtype: calls.call(np.array, List(containers.entries(values)), dtype),
    }
    for node, (name, _) in operators.OPERATORS.items():
        unary = node in ("USub", "UAdd", "Invert")
        found[getattr(operator, f"__{name}__")] = functools.partial(
            operators.unary if unary else operators.binary, name=node
        )
    return {id(function): (function, native) for function, native in found.items()}
