"""The interpreter: decides how each call is translated. Nothing unknown is ever run."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite import _tf
from tfrewrite.lift import effects, random_layers
from tfrewrite.lift.builtins import natives
from tfrewrite.lift.interpreter import source, sourceless
from tfrewrite.lift.interpreter.frames import Closure
from tfrewrite.lift.interpreter.library_calls import LibraryCall
from tfrewrite.lift.interpreter.statements import Statements
from tfrewrite.lift.library import Library
from tfrewrite.lift.loops import unrolling
from tfrewrite.lift.loops.graph_loop import Liveness
from tfrewrite.lift.model.array import Kind, kind_of
from tfrewrite.lift.model.branching import build_ops, natively
from tfrewrite.lift.model.operations import are_constant, call, to_python, to_tensorflow
from tfrewrite.lift.model.state import MAX_CALL_DEPTH, Args, Kwargs, Limit, PathEnded, Refusal, State, current
from tfrewrite.lift.packages import is_from_library
from tfrewrite.lift.pipelines import deferred, overlay
from tfrewrite.lift.python_state.guards import Place, Reads
from tfrewrite.lift.values import arithmetic, float_errors, outside, records  # noqa: F401 (it adds `item_at`)
from tfrewrite.lift.values.dicts import Dict
from tfrewrite.lift.values.lists import List
from tfrewrite.lift.values.objects import Instance
from tfrewrite.lift.values.stand_ins import returned
from tfrewrite.lift.values.variables import call_with_variables, is_traced_as_it_is
from tfrewrite.report.errors import Decline, cause_of_bug
from tfrewrite.report.log import log

_HARMLESS_STATEFUL = "Read Random Resource Assert Multinomial Truncated If While Lookup Stateful".split()


class Interpreter(State):
    """Translates one call of a callback. While it is `active`, values reach it through `current`."""

    def __init__(self, library: Library, reads: Reads) -> None:
        super().__init__(reads)
        self.library = library
        self._in_foreign_call = False

    def call_function(self, function: Any, args: Args, kwargs: Kwargs) -> Any:
        if float_errors.only_reports(function):
            return None
        if (native := natives.find(function)) is not None:
            return native.call(args, kwargs)
        if (form := overlay.form_of(function)) is not None:
            return call(form, *args, **kwargs)
        if self._in_foreign_call or self.in_library or not is_from_library(function):
            return self._translated(function, args, kwargs)
        return self._library_call(function, args, kwargs)

    def stand_in_for(self, thing: object) -> Any:
        for translation in self.library.for_instances(type(thing)):
            made, before = translation.function(thing), set(self.store)
            found = call(made.func, *(outside.copied(argument, "the table") for argument in made.args))
            for cell in self.store.keys() - before:  # It is kept for all paths, though made in one branch or loop.
                cell.initial = self.store[cell]
            return found
        return thing

    def _library_call(self, function: Any, args: Args, kwargs: Kwargs) -> Any:
        """A call that the user wrote. What stops its translation deep inside the library would mean nothing to them."""
        defers = deferred.can_defer(function)
        if defers and deferred.is_among(*args, *kwargs.values()):
            return deferred.recorded(function, args, kwargs)
        by_source = not (self.library.find(function).translations or effects.is_opaque(function))
        undo, self._in_foreign_call = self.checkpoint(), by_source
        try:
            return self._translated(function, args, kwargs)
        except (Refusal, Limit):
            raise
        except PathEnded:
            if self.caught or not by_source:
                raise
        except Decline as error:
            if cause_of_bug(error) or not (defers or by_source):
                raise
            log.debug("%s has no translation from its source", function, exc_info=error)
        finally:
            self._in_foreign_call = False
        undo()
        if defers:
            return deferred.recorded(function, args, kwargs)
        raise Decline(effects.why_not(function))

    def _translated(self, function: Any, args: Args, kwargs: Kwargs) -> Any:
        known = self.library.find(function)
        library_call = LibraryCall(function, known, args, kwargs)
        if are_constant(*args, *kwargs.values()) and effects.is_pure(function):
            if (result := library_call.on_constants()) is not None:
                return result
        return library_call.translated() if known.translations else _call_unknown(function, args, kwargs)

    def is_library_call(self, function: Any) -> bool:
        return natives.find(function) is not None or bool(self.library.find(function).translations)

    def call_closure(self, closure: Closure, args: Args, kwargs: Kwargs) -> Any:
        if self.depth >= MAX_CALL_DEPTH:
            raise Limit(f"calls are nested more than {MAX_CALL_DEPTH} deep, which is the limit; write a loop instead")
        frame = Statements(source.local_names(closure.node), closure.outer, closure.node, closure.file)
        arguments = closure.bound(args, kwargs)
        self.depth += 1
        try:
            return frame.run(arguments)
        finally:
            self.depth -= 1

    def call_back(self, function: object, /, *args: object, **kwargs: object) -> Any:
        since = len(self.exits)
        result = call(function, *returned(args, Kind.TENSOR), **returned(kwargs, Kind.TENSOR).get())
        if len(self.exits) > since:
            raise Decline("a function that it hands to TensorFlow may raise")
        return to_python(result, to_tensorflow)

    def compute(self, name: str, *operands: object) -> Any:
        return arithmetic.compute(name, *operands)

    def for_each(self, iterable: object, body: Callable[[Any], Any]) -> None:
        unrolling.for_each(iterable, body, Liveness())

    def mapped(self, function: Callable[[Any], Any], iterable: object) -> List:
        result = List()
        self.for_each(iterable, lambda item: result.append(function(item)))
        return result


@functools.singledispatch
def _call_unknown(function: Any, args: Args, kwargs: Kwargs) -> Any:
    """Calls what has no translation: through a wrapper, as TensorFlow code, or from its source."""
    if hasattr(function, "cache_clear") and hasattr(function, "__wrapped__"):
        return call(function.__wrapped__, *args, **kwargs)
    if current().variables is not None and is_traced_as_it_is(function):
        return call_with_variables(function, args, kwargs)
    if effects.is_tensor_code(function):
        return _call_tensorflow(function, args, kwargs)
    if effects.is_own_layer(function):
        taken = inspect.signature(function.call).parameters
        kwargs = {name: value for name, value in kwargs.items() if name != "training" or name in taken}
        return call(type(function).call, function, *map(_as_tensor, args), **kwargs)
    return _call_source(function, args, kwargs)


@_call_unknown.register(functools.partial)
def _call_partial(function: functools.partial[Any], args: Args, kwargs: Kwargs) -> Any:
    given = {name: outside.read(x, Place.entry(function.keywords, name)) for name, x in function.keywords.items()}
    first = Place.attribute(function, "args", "args")
    bound = [outside.read(value, first.item(i, f"args[{i}]")) for i, value in enumerate(function.args)]
    return call(function.func, *bound, *args, **{**given, **kwargs})


@_call_unknown.register(np.vectorize)
def _call_vectorized(function: np.vectorize, args: Args, kwargs: Kwargs) -> Any:
    return call(call(np.vectorize, function.pyfunc, otypes=function.otypes), *args, **kwargs)


@_call_unknown.register(tf.types.experimental.PolymorphicFunction)
def _call_tf_function(function: Any, args: Args, kwargs: Kwargs) -> Any:
    return call(function.python_function, *map(_as_tensor, args), **kwargs)


@functools.singledispatch
def _call_source(function: Any, args: Args, kwargs: Kwargs) -> Any:
    method = type(function).__call__
    if inspect.isroutine(function) or effects.is_opaque(function) or not isinstance(method, FunctionType):
        raise Decline(effects.why_not(function))
    return call(method, function, *args, **kwargs)


@_call_source.register(type)
def _call_class(kind: type, args: Args, kwargs: Kwargs) -> Any:
    if issubclass(kind, tuple) and hasattr(kind, "_make"):
        return natively(kind, *args, **kwargs)
    return kind.__new__(kind) if issubclass(kind, BaseException) else Instance.made(kind, args, kwargs)


@_call_source.register(MethodType)
def _call_method(method: MethodType, args: Args, kwargs: Kwargs) -> Any:
    if effects.is_opaque(method.__func__):
        raise Decline(effects.why_not(method))
    return call(method.__func__, method.__self__, *args, **kwargs)


@_call_source.register(FunctionType)
def _call_function(function: FunctionType, args: Args, kwargs: Kwargs) -> Any:
    file, opaque = function.__code__.co_filename, effects.is_opaque(function)
    if "autograph" in file and (opaque or file.startswith(tf.__path__[0])):
        cells = inspect.getclosurevars(function).nonlocals
        if (wrapped := cells.get("func", cells.get("f"))) is not None:
            return call(wrapped, *args, **kwargs)
    if opaque:
        raise Decline(effects.why_not(function))
    found = source.definition(function.__code__, function.__globals__)
    if found is None:
        return sourceless.call_on_proxies(function, args, kwargs)
    return Closure(found[0], function, found[1], *outside.defaults(function)).call(args, kwargs)


def _call_tensorflow(function: Any, args: Args, kwargs: Kwargs) -> Any:
    state, graph = current(), _tf.current_graph()
    before, store = _tf.last_op_id(graph), dict(state.store)
    dtype = kwargs.get("dtype", (*args, None, None)[1]) if function in (tf.convert_to_tensor, tf.constant) else None
    if dtype is not None and args and kind_of(args[0]) == Kind.NUMPY and tf.as_dtype(dtype).is_floating:
        args = (call(tf.cast, args[0], dtype), *args[1:])  # It converts an array to any float, but not a tensor.
    with random_layers.seeded_by_the_graph(function):
        result = build_ops(lambda: function(*to_python(args, to_tensorflow), **to_python(Dict(kwargs), to_tensorflow)))
    if any(state.store[cell] is not contents for cell, contents in store.items()):
        raise Decline("a function that it hands to TensorFlow changes the callback's variables")
    for op in _tf.ops_since(graph, before):
        reads = any(word in op.type for word in _HARMLESS_STATEFUL) and op.outputs
        if _tf.is_stateful(op) and not reads and "Assert" not in op.type:
            raise Decline(f"its {op.type} changes state; move that out of the callback")
    return result if isinstance(function, type) else returned(result, Kind.TENSOR)


def _as_tensor(value: object) -> Any:
    return call(tf.convert_to_tensor, value) if kind_of(value) == Kind.NUMPY else value
