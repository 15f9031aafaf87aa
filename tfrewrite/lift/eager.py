"""Code that calls NumPy on tensors outside any callback, and so runs only eagerly.

It becomes a `py_function` that takes its variables' values and returns their new ones. From there on it is mended and
checked like any other callback.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import inspect
import os
import random
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from types import CodeType, FunctionType
from typing import Any, TypeVar

import gast
import numpy as np
import tensorflow as tf

from tfrewrite import _tf
from tfrewrite._tf import distribute
from tfrewrite.engine.capabilities import Capabilities
from tfrewrite.engine.graph import Graph
from tfrewrite.engine.reading import is_differentiable, trace
from tfrewrite.engine.replay import Replay
from tfrewrite.engine.rule import collected_notes, note
from tfrewrite.engine.runtime import draws
from tfrewrite.engine.sandbox import read_variable
from tfrewrite.lift.callback import capabilities_of, translate
from tfrewrite.lift.context import setting
from tfrewrite.lift.interpreter import source
from tfrewrite.lift.model.array import Kind
from tfrewrite.lift.model.state import InvalidInputs
from tfrewrite.lift.packages import package_of
from tfrewrite.lift.python_state import following
from tfrewrite.lift.values.variables import MoreVariables
from tfrewrite.report.errors import Decline, Error, gist

T = TypeVar("T")
_NEEDS_VALUES = re.compile(
    r"[sS]ymbolic ?(`?tf\.)?Tensor|numpy\(\) is only|attribute 'numpy'|'NoneType' object cannot be interpreted"
    r"|is out of scope|cannot be accessed from here"
)
_BROAD = frozenset({"BaseException", "Exception", "AttributeError", "TypeError", "NotImplementedError", "RuntimeError"})
_TENSOR_PACKAGES = ("tensorflow", "keras", "tf_keras", "builtins")


class EagerOnly(Error):
    """Code that runs only eagerly, and can't be translated. It has no graph, so tracing can't go on."""

    def __init__(self, reason: str, location: str) -> None:
        super().__init__(f"{location} runs only eagerly, and can't be translated: {reason}")
        self.reason, self.location = reason, location


class _Retrace(BaseException):
    """A function failed after it had added ops with effects, which must not happen twice."""


@dataclass
class _Tracing:
    target: Capabilities
    ran_eagerly: bool
    eager_only: list[Any] = field(default_factory=list)


_tracing: contextvars.ContextVar[_Tracing | None] = contextvars.ContextVar("tfrewrite_tracing", default=None)


def tracing(make: Callable[[], T], target: Capabilities, *, ran_eagerly: bool) -> T:
    """Calls `make`, which traces `traceable` functions. `ran_eagerly` says that the user never traced them."""
    with setting(_tracing, _Tracing(target, ran_eagerly)):
        while True:
            with contextlib.suppress(_Retrace):
                return make()


def traceable(function: Callable[..., Any], written: Any = None, *, autograph: bool = True) -> Callable[..., Any]:
    """The user's function, loss or layer `call`, ready to be called inside a trace.

    `written` is the user's own method, where `function` is Keras's wrapper around it.
    """
    converted, written = _tf.with_autograph(function) if autograph else function, written or function

    def call(*args: Any, **kwargs: Any) -> Any:
        context, graph = _tracing.get(), _tf.current_graph()
        if tf.executing_eagerly():
            return function(*args, **kwargs)
        if (context and written in context.eager_only) or _would_hide_failure(written):
            return EagerCall(written, args, kwargs).emitted()
        before, draws = _tf.last_op_id(graph), context and context.ran_eagerly and _random_states()
        try:
            result = converted(*args, **kwargs)
            if not draws or not _has_drawn(draws):
                return result
        except Error:
            raise
        except Exception as error:  # The user's code runs here, and TensorFlow has no class for this error.
            if not _NEEDS_VALUES.search(gist(error, 1000)):
                raise
        if context and any(map(_tf.is_stateful, _tf.ops_since(graph, before))):
            context.eager_only.append(written)
            raise _Retrace
        return EagerCall(written, args, kwargs).emitted()

    call.autograph_info__ = None  # type: ignore[attr-defined]
    return call


class EagerCall:
    """A call that runs only eagerly, as the function of a callback op."""

    def __init__(self, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        self._function, self._arguments = function, (tuple(args), kwargs)
        self._tensors = [x for x in tf.nest.flatten(self._arguments) if isinstance(x, tf.Tensor)]
        self._handles: list[tf.Tensor] = []
        self._variables: list[tf.Variable] = []
        self._code = getattr(_underlying(function), "__code__", _underlying.__code__)
        with distribute.outside_tpu_program():
            self._graph, self._notes = self._translation()
        self._traced_handles, first = self._handles, distribute.first_copies(self._variables)
        self._handles = [first.get(id(handle), handle) for handle in self._handles]
        #: The positions, among the handles, of the variables that it writes.
        self._written = list(self._graph.structure[1])

    def emitted(self) -> Any:
        """Adds the op to the trace, with the reads and writes of the variables around it."""
        _tf.watch(self._variables)
        replicated = distribute.handles_in_tpu_program(self._variables)
        handles = [replicated.get(id(handle), handle) for handle in self._traced_handles]
        inputs = [*self._tensors, *map(read_variable, handles)]
        dtypes = [value.dtype for value in self._graph.outputs]
        outputs = with_source_location(self._code)(tf.py_function, self, inputs, dtypes) or []
        for output, value in zip(outputs, self._graph.outputs):
            output.set_shape(value.shape)
        result, written = self._graph.pack(outputs)
        for i, value in written.items():
            tf.raw_ops.AssignVariableOp(resource=handles[i], value=value)
        return result

    def translated(self, inputs: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        note("it ran only eagerly, and is now translated like the body of a callback")
        for text in self._notes:
            note(text)
        return Replay().run(self._graph, [*inputs, *self._graph.enclosed])

    def __call__(self, *inputs: tf.Tensor) -> Any:
        """The original, on these values of its variables. They get their own values back."""
        own = list(map(read_variable, self._handles))
        try:
            self._assign(inputs[len(self._tensors) :])
            return tf.custom_gradient(self._recorded)(*inputs) if self._graph.outputs else []
        finally:
            self._assign(own)

    def _recorded(self, *inputs: tf.Tensor) -> tuple[list[tf.Tensor], Callable[..., Any]]:
        """Gives each variable's gradient to the input that stands for it."""
        sources = [*inputs[: len(self._tensors)], *self._handles]
        floats = {i: source for i, source in enumerate(sources) if is_differentiable(inputs[i].dtype)}
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(list(floats.values()))
            args, kwargs = self._filled(inputs)
            found = _like(self._graph.structure[0], self._function(*args, **kwargs))
        written = [read_variable(self._handles[i]) for i in self._written]

        def gradient(*upstream: tf.Tensor, variables: Any = None) -> Any:
            pairs = [(y, dy) for y, dy in zip(found, upstream) if is_differentiable(y.dtype)]
            known = tape.gradient([y for y, _ in pairs], floats, [dy for _, dy in pairs]) if pairs and floats else {}
            each = [tf.zeros_like(x) if known.get(i) is None else tf.identity(known[i]) for i, x in enumerate(inputs)]
            return each if variables is None else (each, [None] * len(variables))

        return [*found, *written], gradient

    def _assign(self, values: Sequence[tf.Tensor]) -> None:
        for handle, value in zip(self._handles, values):
            tf.raw_ops.AssignVariableOp(resource=handle, value=value)

    def _filled(self, tensors: Sequence[tf.Tensor]) -> Any:
        remaining = iter(tensors)
        return tf.nest.map_structure(lambda x: next(remaining) if isinstance(x, tf.Tensor) else x, self._arguments)

    def _translation(self) -> tuple[Graph, list[str]]:
        context = _tracing.get()
        target = context.target if context else capabilities_of("xla")

        def translated(*inputs: tf.Tensor) -> Any:
            values = dict(zip(map(id, self._handles), inputs[len(self._tensors) :]))
            before = dict(values)
            args, kwargs = self._filled(inputs)
            result = translate(self._function, args, kwargs, Kind.TENSOR, target, variables=values)
            return result, {i: value for i, (key, value) in enumerate(values.items()) if value is not before[key]}

        while True:
            specs = [tf.TensorSpec(x.shape, x.dtype) for x in (*self._tensors, *map(read_variable, self._handles))]
            try:
                with collected_notes() as notes, draws.introduced(for_a_file=target.runs_files):
                    return following.translated(functools.partial(trace, translated, specs), target), notes
            except MoreVariables as more:
                self._handles += more.handles
                self._variables += more.variables
            except InvalidInputs as error:
                raise ValueError(str(error)) from error
            except Decline as error:
                location = f"{os.path.basename(self._code.co_filename)}:{self._code.co_firstlineno}"
                raise EagerOnly(str(error), location) from error


def _like(model: Any, result: Any) -> list[tf.Tensor]:
    """The leaves of the original's result, where the translation has tensors and in their dtypes."""
    if isinstance(model, tf.Tensor):
        return [tf.cast(result if tf.is_tensor(result) else np.asarray(result), model.dtype)]
    keys = sorted(model) if isinstance(model, dict) else range(len(model or ()))
    return [leaf for key in keys for leaf in _like(model[key], result[key])]


def with_source_location(code: CodeType) -> Callable[..., Any]:
    """Calls from a made-up frame, so that the op records the user's file and line."""
    caller = lambda function, *args: function(*args)
    return FunctionType(caller.__code__.replace(co_filename=code.co_filename, co_firstlineno=code.co_firstlineno), {})


def _underlying(function: Any) -> Any:
    function = inspect.unwrap(getattr(function, "func", function))
    return getattr(function, "__func__", function) if inspect.isroutine(function) else type(function).__call__


def _random_states() -> tuple[Any, Any]:
    return np.random.get_state(), random.getstate()


def _has_drawn(before: tuple[Any, Any]) -> bool:
    """A trace would freeze what Python drew. The draws are undone, or each caller would seem to have drawn too."""
    ours, python = _random_states()
    np.random.set_state(before[0])
    random.setstate(before[1])
    return python != before[1] or not all(map(np.array_equal, ours, before[0]))


def _would_hide_failure(function: Any, depth: int = 3) -> bool:
    """Whether a `try` in it, or in a helper, would catch the error of a trace and make a constant of its fallback."""
    plain = _underlying(function)
    own = isinstance(plain, FunctionType) and package_of(plain) not in _TENSOR_PACKAGES
    found = source.definition(plain.__code__, plain.__globals__) if own and depth else None
    if found is None:
        return False
    scope = dict(plain.__globals__)
    for name, cell in zip(plain.__code__.co_freevars, plain.__closure__ or ()):
        with contextlib.suppress(ValueError):  # An empty cell.
            scope[name] = cell.cell_contents
    if inspect.ismethod(function) and source.parameters(found[0]):
        scope[source.parameters(found[0])[0]] = function.__self__

    def called(nodes: Sequence[gast.AST]) -> list[Any]:
        return [_resolved(node.func, scope) for node in source.only(gast.Call, source.own_nodes(nodes))]

    body = source.body_of(found[0])
    for node in source.only(gast.Try, source.own_nodes(body)):
        if any(map(_is_broad, node.handlers)):
            numpy = any(getattr(part, "attr", None) == "numpy" for part in source.own_nodes(node.body))
            if numpy or any(package_of(callee) in ("numpy", "scipy", "sklearn") for callee in called(node.body)):
                return True
    return any(_would_hide_failure(callee, depth - 1) for callee in called(body) if inspect.isroutine(callee))


def _is_broad(handler: gast.ExceptHandler) -> bool:
    return handler.type is None or any(name.id in _BROAD for name in source.names_in(handler.type))


def _resolved(node: gast.AST, scope: dict[str, Any]) -> Any:
    if not isinstance(node, gast.Attribute):
        return scope.get(getattr(node, "id", ""))
    owner = _resolved(node.value, scope)
    found = inspect.getattr_static(owner, node.attr, None)
    return getattr(owner, node.attr) if isinstance(found, FunctionType) else found
