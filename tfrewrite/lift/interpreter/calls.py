"""Calls: of the user's own functions, of translations, and of TensorFlow. Nothing unknown is ever run."""

from __future__ import annotations

import functools
import inspect
import warnings
from collections.abc import Callable, Sequence
from types import FunctionType, MethodType
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite import _tf
from tfrewrite.engine.rule import note
from tfrewrite.lift import effects
from tfrewrite.lift.arrays import float_errors
from tfrewrite.lift.arrays.masked import Masked, Padded, asarray
from tfrewrite.lift.builtins import natives
from tfrewrite.lift.interpreter import loops, source, sourceless, statements, translated
from tfrewrite.lift.interpreter.frames import Closure, narrowed
from tfrewrite.lift.python_state import outside
from tfrewrite.lift.python_state.guards import Place
from tfrewrite.lift.values import attributes, containers, mixed, tables, variables
from tfrewrite.lift.values.branching import checked, for_each_choice, natively, throw
from tfrewrite.lift.values.kinds import (
    PLAIN,
    Array,
    Choice,
    Dict,
    Instance,
    Items,
    Kind,
    List,
    Native,
    Set,
    Shape,
    StandIn,
    attached,
    data_of,
    describe,
    detached,
    is_constant,
    kind_of,
    rebuilt,
    settled,
    unmasked,
    wrap,
)
from tfrewrite.lift.values.state import run
from tfrewrite.report.errors import Decline

_HARMLESS_STATEFUL = (
    "Read",
    "Random",
    "Resource",
    "Assert",
    "Multinomial",
    "Truncated",
    "If",
    "While",
    "Lookup",
    "Stateful",
)


@for_each_choice
def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    for name, value in kwargs.items():
        if isinstance(value, Choice):
            return for_each_choice(lambda side, name=name: call(function, *args, **{**kwargs, name: side}))(value)
    run().step()
    if isinstance(function, Closure):
        return statements.call_closure(function, args, kwargs)
    if isinstance(function, Native):
        return natives.call(function, args, kwargs)
    if isinstance(function, StandIn):
        return translated.call_own(function.value, args, kwargs)
    if isinstance(function, Instance):
        return call(attributes.get(function, "__call__"), *args, **kwargs)
    if not callable(function):
        throw(TypeError(f"a {describe(function)} can't be called"))
    if only_reports(function):
        return None
    if (own := natives.find(function)) is not None:
        return natives.call(own, args, kwargs)
    translations, first = run().library.find(function)
    constant = is_constant_value((args, Dict(kwargs)))
    if constant and not translated.writes(function, kwargs) and effects.is_pure(function):
        return translated.call_on_constants(function, args, kwargs)
    if translations:
        if isinstance(function, np.ufunc) or function in (np.where, np.clip):
            return _call_ufunc(function, translations, args, kwargs)
        return translated.call(function, translations, first, args, kwargs)
    return _call_python(function, args, kwargs)


def _call_ufunc(function: Any, translations: Sequence[Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    apply = lambda *operands: translated.call(function, translations, (), operands, dict(kwargs))
    return mixed.for_each_side(apply)(*mixed.absorbed(args)) if mixed.are_narrow(args) else apply(*args)


def is_library_call(function: Any) -> bool:
    """Whether what it does with its arguments is known, and not read from the user's source."""
    if isinstance(function, Native):
        return not function.passes_on
    return natives.find(function) is not None or bool(callable(function) and run().library.find(function)[0])


def only_reports(function: Any) -> bool:
    if function is warnings.warn and float_errors.are_warnings_errors():
        return False
    if callable(function) and effects.only_reports(function):
        note("what the callback prints, logs or warns of is dropped")
        return True
    return False


def mapped(function: Callable[[Any], Any], iterable: Any) -> List:
    result = List()
    loops.for_each(iterable, lambda item: result.extend([function(item)]), loops.Liveness())
    return result


def overwrite(array: Array, value: Any) -> None:
    """`array[...] = value`, for a value of the same shape."""
    data = data_of(value)
    array.write(data.astype(array.dtype.as_numpy_dtype) if is_constant(data) else asarray(detached(value), array.dtype))


def is_constant_value(value: Any) -> bool:
    if isinstance(value, Array):
        return is_constant(value.read())
    if tables.is_logged(value):
        return False
    if isinstance(value, List | Dict):
        return all(map(is_constant_value, value.get().values() if isinstance(value, Dict) else value.get()))
    if isinstance(value, slice):
        value = value.start, value.stop, value.step
    return all(map(is_constant_value, value)) if isinstance(value, tuple) else isinstance(value, PLAIN)


def to_python(value: Any, array: Callable[[Array], Any] | None = None) -> Any:
    """The real Python object. `array` converts each array; by default, a constant to a NumPy array of its own."""
    value = narrowed(value)
    convert = functools.partial(to_python, array=array)
    if isinstance(value, Array):
        return array(value) if array else np.array(value.read())
    if isinstance(value, Items) or (isinstance(value, List) and not value.static):
        parts = containers.entries(value)
        kind = (
            max(column.kind for column in tf.nest.flatten(containers.to_block(parts).columns)) if parts else Kind.NUMPY
        )
        return convert(Array(containers.to_array(List(parts)), max(kind, Kind.NUMPY)))
    if isinstance(value, List):
        return (set if isinstance(value, Set) and is_constant_value(value) else list)(map(convert, value.get()))
    if isinstance(value, Dict):
        return {key: convert(item) for key, item in value.get().items()}
    if isinstance(value, tuple):
        return rebuilt(value, map(convert, value))
    if isinstance(value, slice):
        return slice(*(convert(settled(part)) for part in (value.start, value.stop, value.step)))
    if isinstance(value, Closure | Native):
        return functools.partial(_called_back, value)
    if isinstance(value, Choice):
        raise Decline("the shape or type of a value inside its arguments depends on the data")
    return value.value if isinstance(value, StandIn) else value


def lifted(result: Any, kind: Kind = Kind.NUMPY) -> Any:
    """The value for what a translation, TensorFlow or a pure function has returned. `kind` is that of its numbers."""
    if isinstance(result, Padded) and run().dynamic_shapes:
        result = unmasked(result, "it makes")
    if isinstance(result, tf.Tensor | Masked | Padded | np.ndarray):
        scalar = not isinstance(result, Masked | Padded) and result.shape == ()
        return wrap(result, kind if scalar or kind != Kind.PYTHON else Kind.NUMPY)
    if isinstance(result, tf.TensorShape):
        return Shape(result.as_list())
    if isinstance(result, tuple):
        return rebuilt(result, (lifted(item, kind) for item in result))
    if isinstance(result, list):
        return List([lifted(item, kind) for item in result])
    if isinstance(result, dict):
        return Dict({key: lifted(item, kind) for key, item in result.items()})
    return result if isinstance(result, (*PLAIN, slice, np.finfo, np.iinfo)) else StandIn(result)


def call_with_variables(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Calls a layer, or a method of a metric or a variable, from code that runs only eagerly."""
    tensor = lambda array: tf.convert_to_tensor(_tensor(array))
    given = to_python(tuple(args), tensor), to_python(Dict(kwargs), tensor)
    return lifted(variables.threaded(lambda: _without_ops(function(*given[0], **given[1]))), Kind.TENSOR)


def _without_ops(result: Any) -> Any:
    return tf.nest.map_structure(lambda x: None if isinstance(x, tf.Operation) else x, result)


def _call_python(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if isinstance(function, functools.partial):
        given = {name: outside.read(x, Place.entry(function.keywords, name)) for name, x in function.keywords.items()}
        first = Place.attribute(function, "args", "args")
        bound = [outside.read(value, first.item(i, f"args[{i}]")) for i, value in enumerate(function.args)]
        return call(function.func, *bound, *args, **{**given, **kwargs})
    if isinstance(function, np.vectorize):
        return call(call(np.vectorize, function.pyfunc, otypes=function.otypes), *args, **kwargs)
    if isinstance(function, tf.types.experimental.PolymorphicFunction):
        return call(function.python_function, *map(_as_tensor, args), **kwargs)
    if hasattr(function, "cache_clear") and hasattr(function, "__wrapped__"):
        return call(function.__wrapped__, *args, **kwargs)
    if isinstance(function, type) and issubclass(function, tuple) and hasattr(function, "_make"):
        return natively(function, *args, **kwargs)
    if isinstance(function, type) and issubclass(function, BaseException):
        return function.__new__(function)
    if run().variables is not None and variables.is_traced_as_it_is(function):
        return call_with_variables(function, args, kwargs)
    if effects.is_tensor_code(function):
        return _call_tensorflow(function, args, kwargs)
    if effects.is_own_layer(function):
        taken = inspect.signature(function.call).parameters
        kwargs = {name: value for name, value in kwargs.items() if name != "training" or name in taken}
        return call(type(function).call, function, *map(_as_tensor, args), **kwargs)
    if isinstance(function, MethodType) and not effects.is_opaque(function.__func__):
        return call(function.__func__, function.__self__, *args, **kwargs)
    if isinstance(function, FunctionType) and not effects.is_opaque(function):
        return _call_function(function, args, kwargs)
    if isinstance(function, FunctionType) and (inner := _inside_wrapper(function)) is not None:
        return call(inner, *args, **kwargs)
    if not inspect.isroutine(function) and not effects.is_opaque(function):
        if isinstance(function, type):
            return attributes.instantiate(function, args, kwargs)
        if isinstance(type(function).__call__, FunctionType):
            return call(type(function).__call__, function, *args, **kwargs)
    raise Decline(effects.why_not(function))


def _call_function(function: FunctionType, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if function.__code__.co_filename.startswith(tf.__path__[0]) and (inner := _inside_wrapper(function)) is not None:
        return call(inner, *args, **kwargs)
    found = source.definition(function.__code__, function.__globals__)
    if found is None:
        return sourceless.call(function, args, kwargs)
    return statements.call_closure(Closure(found[0], function, found[1], *outside.defaults(function)), args, kwargs)


def _inside_wrapper(function: FunctionType) -> Any:
    """The function that AutoGraph has wrapped, if that is what this is."""
    if "autograph" not in function.__code__.co_filename:
        return None
    cells = inspect.getclosurevars(function).nonlocals
    return cells.get("func", cells.get("f"))


def _call_tensorflow(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    state, graph = run(), _tf.current_graph()
    before, store = _tf.last_op_id(graph), dict(state.store)
    result = checked(lambda: function(*to_python(args, _tensor), **to_python(Dict(kwargs), _tensor)))
    if any(state.store[cell] is not contents for cell, contents in store.items()):
        raise Decline("a function that it hands to TensorFlow changes the callback's variables")
    for op in _tf.ops_since(graph, before):
        reads = any(word in op.type for word in _HARMLESS_STATEFUL) and op.outputs
        if _tf.is_stateful(op) and not reads and "Assert" not in op.type:
            raise Decline(f"its {op.type} changes state; move that out of the callback")
    return result if isinstance(function, type) else lifted(result, Kind.TENSOR)


def _tensor(array: Array) -> Any:
    """An argument for TensorFlow, which gives Python's numbers and NumPy's constants the dtype that it needs."""
    if is_constant(array.read()):
        return np.array(array.read())
    data = unmasked(attached(array), "it hands TensorFlow")
    narrow = {tf.float64: tf.float32, tf.int64: tf.int32}
    return asarray(data, narrow.get(data.dtype)) if array.kind == Kind.PYTHON else data


def _called_back(function: Any, *args: Any, **kwargs: Any) -> Any:
    """For `tf.cond`, `tf.map_fn` and translations, which call what they are given."""
    state = run()
    since = len(state.exits)
    result = call(function, *lifted(args, Kind.TENSOR), **lifted(kwargs, Kind.TENSOR).get())
    if len(state.exits) > since:
        raise Decline("a function that it hands to TensorFlow may raise")
    return to_python(result, _tensor)


def _as_tensor(value: Any) -> Any:
    return call(tf.convert_to_tensor, value) if kind_of(value) == Kind.NUMPY else value
