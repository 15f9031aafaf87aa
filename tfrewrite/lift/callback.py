"""Translates one call of a Python function, from tensors to tensors."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite import _tf
from tfrewrite.engine import registry
from tfrewrite.engine.capabilities import Capabilities
from tfrewrite.engine.rule import Translation, note
from tfrewrite.engine.site import known_value
from tfrewrite.lift.arrays.masked import Masked, asarray, select_data, unmasked
from tfrewrite.lift.context import allowing_dynamic_shapes, dynamic_shapes, host, on_host
from tfrewrite.lift.interpreter.interpreter import Interpreter
from tfrewrite.lift.library import Library
from tfrewrite.lift.model.array import Array, Kind, data_of, kind_of
from tfrewrite.lift.model.branching import join, paths_through, raise_where
from tfrewrite.lift.model.operations import call, describe, entries_of, to_python
from tfrewrite.lift.model.state import Args, InvalidInputs, Kwargs, all_of, current
from tfrewrite.lift.model.value import Choice, Items, Variable, of, rebuilt
from tfrewrite.lift.python_state import following
from tfrewrite.lift.values import outside
from tfrewrite.lift.values.dicts import Dict
from tfrewrite.lift.values.lists import List
from tfrewrite.lift.values.stand_ins import StandIn, from_python
from tfrewrite.report.errors import Decline


def lift(
    function: Callable[..., Any],
    *arguments: Any,
    eager: bool = False,
    dtypes: Sequence[tf.DType] | None = None,
    target: str = "xla",
) -> Any:
    """What a Python function returns, as tensors. Raises `Decline`, and never runs the function's effects.

    It sees tensors among the arguments as NumPy arrays, or with `eager` as the tensors that `py_function` gives.
    With `dtypes` the result is a list of one tensor for each, as a callback op makes of what its function returns.
    """
    target = capabilities_of(target)
    with host() if target.is_host else contextlib.nullcontext():
        return translate(function, arguments, {}, Kind.TENSOR if eager else Kind.NUMPY, target, dtypes)


def capabilities_of(target: str) -> Capabilities:
    """`lift` also takes a target's plain name."""
    if isinstance(target, Capabilities):
        return target
    is_file, is_host = target.startswith("tflite"), target == "host"
    return Capabilities(target, dynamic_shapes=is_file or is_host, runs_files=is_file, is_host=is_host)


def translate(
    function: Callable[..., Any],
    args: Args,
    kwargs: Kwargs,
    kind: Kind,
    target: Capabilities,
    dtypes: Sequence[tf.DType] | None = None,
    variables: dict[int, tf.Tensor] | None = None,
) -> Any:
    """`variables` lets it use and change variables: their values by the id of their handle, which are updated."""
    installed = [each for each in registry.installed() if isinstance(each, Translation)]
    library = Library(registry.current().all(Translation), installed)
    first_op = _tf.last_op_id(_tf.current_graph())
    # A converter may fold the shapes that depend on the data.
    shapes = allowing_dynamic_shapes(target.dynamic_shapes or target.runs_files)
    with following.recorded(target) as reads, shapes, (state := Interpreter(library, reads)).active():
        state.failed = Variable("failed", False)
        if variables is not None:
            state.variables = {key: Array(value, Kind.TENSOR) for key, value in variables.items()}
        given, named = from_python((tuple(args), kwargs), functools.partial(_argument, kind))
        paths = paths_through(lambda: call(function, *given, **named.get()))
        raised = state.pop_exits(0, "raise")
        if not paths:
            error = raised[0].value
            what = f"{type(error).__name__}: {error}"
            raise InvalidInputs(f"with inputs of these shapes and dtypes, its translation gets no further than {what}")
        value = join(paths)
        state.facts = ()
        result = _result(value) if dtypes is None else _outputs(_without_none(value) if dtypes else value, dtypes)
        failed = [all_of(path.facts) for path in raised]
        failed += [] if state.failed.get() is False else [asarray(data_of(state.failed.get()))]
        written = {key: cell.read() for key, cell in (state.variables or {}).items()}
        written = {key: new for key, new in written.items() if variables and new is not variables[key]}
    errors = sorted({*state.failures, *(type(path.value).__name__ for path in raised)})
    if failed:
        result, written = _poisoned((result, written), tf.reduce_any(tf.stack(failed)), errors, state.rare_failures)
    if any(y.dtype == tf.uint64 for op in _tf.ops_since(_tf.current_graph(), first_op) for y in op.outputs):
        note("a uint64 above 2**63 may be compared and divided as a negative number", matters=True)
    if any(x is not None and x.shape.rank != 0 for x in tf.nest.flatten(result)):
        for text in state.notes_on_shapes:
            note(text, matters=True)
    if variables is not None:
        variables.update(written)
    return result


def _argument(kind: Kind, value: object) -> Any:
    if not isinstance(value, tf.Tensor):
        return outside.copied(value, "an argument")
    if value.dtype == tf.bool and value.shape.rank == 0 and (switch := known_value(value)) is not None:
        return Array(tf.constant(switch), kind)  # It may turn off a branch that has no translation.
    floats = kind == Kind.NUMPY and (value.dtype.is_floating or value.dtype.is_complex)
    return Array(tf.stop_gradient(value) if floats else tf.identity(value), kind)


def _without_none(value: object, reached: Any = True) -> Any:
    """Where a callback returns None, as after `except`, TensorFlow raises."""
    if not isinstance(value, Choice):
        return value
    yes, no = _without_none(value.yes, reached & value.test), _without_none(value.no, reached & ~value.test)
    if (yes is None) == (no is None):
        return yes if yes is None else Choice(value.test, yes, no)
    raise_where(reached & (value.test if yes is None else ~value.test), TypeError("it returns None"))
    return no if yes is None else yes


def _outputs(value: object, dtypes: Sequence[tf.DType]) -> list[tf.Tensor]:
    if not dtypes:
        return []
    if isinstance(value, Choice):
        return [_either(value.test, *pair) for pair in zip(_outputs(value.yes, dtypes), _outputs(value.no, dtypes))]
    # TensorFlow takes a list as one item for each output, and drops the items that are left over.
    parts = [of(value).items().at(i) for i in range(len(dtypes))] if isinstance(value, tuple | List) else [value]
    if len(parts) < len(dtypes):
        raise Decline(f"it returns one value where {len(dtypes)} are declared")
    return [_tensor(part, dtype) for part, dtype in zip(parts, dtypes)]


@functools.singledispatch
def _result(value: object) -> Any:
    """Python's containers, with a tensor for all else in them."""
    tensor = _tensor(value, None)
    # As TensorFlow converts the Python number that a loss or a layer returns.
    narrow = current().variables is not None and kind_of(value) == Kind.PYTHON and tensor.dtype == tf.float64
    return tf.cast(tensor, tf.float32) if narrow else tensor


_result.register(type(None), lambda _: None)
_result.register(tuple, lambda items: rebuilt(items, map(_result, items)))
_result.register(List, lambda x: list(map(_result, x.get())) if x.static else _result.dispatch(object)(x))
_result.register(Dict, lambda x: {key: _result(item) for key, item in x.get().items()})
_result.register(Choice, lambda x: tf.nest.map_structure(functools.partial(_either, x.test), *_result((x.yes, x.no))))


@functools.singledispatch
def _tensor(value: object, dtype: tf.DType | None) -> tf.Tensor:
    as_tensor = isinstance(value, StandIn) and hasattr(value.value, "__tf_tensor__")
    data = asarray(to_python(value), dtype) if as_tensor else of(value).as_data(dtype)
    if data is None:
        raise Decline(f"it returns {'None' if value is None else 'a ' + describe(value)} where a tensor is declared")
    return data.trimmed() if isinstance(data, Masked) else unmasked(data, "it returns")


_tensor.register(Choice, lambda x, dtype: _either(x.test, _tensor(x.yes, dtype), _tensor(x.no, dtype)))
_tensor.register(Items, lambda items, dtype: _tensor(List(entries_of(items)), dtype))


def _either(test: tf.Tensor, yes: tf.Tensor, no: tf.Tensor) -> tf.Tensor:
    if not yes.shape.is_compatible_with(no.shape):
        if not dynamic_shapes():
            raise Decline(f"it returns the shape {yes.shape} or {no.shape} depending on the data, which XLA can't do")
        return tf.cond(test, lambda: yes, lambda: tf.cast(no, yes.dtype))
    return select_data(test, yes, tf.cast(no, yes.dtype))


def _poisoned(result: Any, failed: tf.Tensor, errors: Sequence[str], rare: Sequence[str]) -> Any:
    """An accelerator can't raise, so a result that Python would not have given is made NaN."""
    causes = list(dict.fromkeys([*([f"it raises {' or '.join(errors)}"] if errors else []), *rare]))
    if on_host():
        message = "The callback fails on this input" + (f": {', or '.join(causes)}" if causes else ".")
        with tf.control_dependencies([tf.debugging.Assert(~failed, [message])]):
            return tf.nest.map_structure(lambda x: x if x is None else tf.identity(x), result)
    if causes and any(x is not None and not x.dtype.is_floating for x in tf.nest.flatten(result)):
        note(f"a callback's results that are not floats are meaningless, with no error, where {', or '.join(causes)}")
    if errors:
        raised = " or ".join(errors)
        note(f"on inputs for which the callback raises {raised}, the graph can't raise: its float results are NaN")

    def poisoned(x: Any) -> Any:
        return tf.where(failed, tf.constant(np.nan, x.dtype), x) if x is not None and x.dtype.is_floating else x

    return tf.nest.map_structure(poisoned, result)
