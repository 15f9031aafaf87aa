"""Translates one call of a Python function, from tensors to tensors."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite import _tf
from tfrewrite.engine import registry
from tfrewrite.engine.capabilities import Capabilities
from tfrewrite.engine.rule import Translation, note
from tfrewrite.lift.arrays.masked import Masked, Padded, asarray
from tfrewrite.lift.context import host, on_host
from tfrewrite.lift.interpreter import calls
from tfrewrite.lift.library import Library
from tfrewrite.lift.python_state import following, outside
from tfrewrite.lift.values import containers, mixed
from tfrewrite.lift.values.branching import followed, join, select_data, taken
from tfrewrite.lift.values.kinds import (
    Array,
    Choice,
    Dict,
    Items,
    Kind,
    List,
    StandIn,
    Variable,
    data_of,
    describe,
    is_numeric,
    kind_of,
    rebuilt,
    unmasked,
)
from tfrewrite.lift.values.state import Run, all_of, run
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
    args: Sequence[Any],
    kwargs: dict[str, Any],
    kind: Kind,
    target: Capabilities,
    dtypes: Sequence[tf.DType] | None = None,
    variables: dict[int, tf.Tensor] | None = None,
) -> Any:
    """`variables` lets it use and change variables: their values by the id of their handle, which are updated."""
    library = Library(registry.current().all(Translation))
    first_op = _tf.last_op_id(_tf.current_graph())
    with following.recorded(target) as reads, Run(library, target, reads).active():
        state = run()
        state.failed = Variable("failed", False)
        if variables is not None:
            state.variables = {key: Array(value, Kind.TENSOR) for key, value in variables.items()}
        given = _argument(tuple(args), kind), _argument(kwargs, kind).get()
        paths = followed(lambda: calls.call(function, *given[0], **given[1]))
        raised = taken(0, "raise")
        if not paths:
            error = raised[0].value
            raise Decline(f"with inputs of these shapes and dtypes it always raises {type(error).__name__}: {error}")
        value = join(paths)
        failed = [all_of(path.facts) for path in raised]
        failed += [] if state.failed.get() is False else [asarray(data_of(state.failed.get()))]
        state.facts = ()
        result = _result(value) if dtypes is None else _outputs(value, dtypes)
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


def _argument(value: Any, kind: Kind) -> Any:
    if isinstance(value, tf.Tensor):
        floats = kind == Kind.NUMPY and (value.dtype.is_floating or value.dtype.is_complex)
        return Array(tf.stop_gradient(value) if floats else tf.identity(value), kind)
    if isinstance(value, tuple):
        return rebuilt(value, (_argument(item, kind) for item in value))
    if isinstance(value, list):
        return List([_argument(item, kind) for item in value])
    if isinstance(value, dict):
        return Dict({key: _argument(item, kind) for key, item in value.items()})
    return outside.copied(value, "an argument")


def _outputs(value: Any, dtypes: Sequence[tf.DType]) -> list[tf.Tensor]:
    if not dtypes:
        return []
    if isinstance(value, Choice):
        return [_either(value.test, *pair) for pair in zip(_outputs(value.yes, dtypes), _outputs(value.no, dtypes))]
    # TensorFlow takes a list as one item for each output, and drops the items that are left over.
    parts = [containers.items(value).at(i) for i in range(len(dtypes))] if isinstance(value, tuple | List) else [value]
    if len(parts) < len(dtypes):
        raise Decline(f"it returns one value where {len(dtypes)} are declared")
    return [_tensor(part, dtype) for part, dtype in zip(parts, dtypes)]


def _result(value: Any) -> Any:
    if isinstance(value, Choice):
        return tf.nest.map_structure(lambda a, b: _either(value.test, a, b), _result(value.yes), _result(value.no))
    if isinstance(value, tuple):
        return rebuilt(value, map(_result, value))
    if isinstance(value, List) and value.static:
        return list(map(_result, value.get()))
    if isinstance(value, Dict):
        return {key: _result(item) for key, item in value.get().items()}
    if value is None:
        return None
    tensor = _tensor(value, None)
    # As TensorFlow converts the Python number that a loss or a layer returns.
    narrow = run().variables is not None and kind_of(value) == Kind.PYTHON and tensor.dtype == tf.float64
    return tf.cast(tensor, tf.float32) if narrow else tensor


def _tensor(value: Any, dtype: tf.DType | None) -> tf.Tensor:
    if isinstance(value, Choice):
        return _either(value.test, _tensor(value.yes, dtype), _tensor(value.no, dtype))
    if isinstance(value, mixed.Mixed) and dtype is not None:
        data = value.converted(dtype)
    elif isinstance(value, List | tuple | Items):
        data = containers.to_array(List(containers.entries(value)))
    elif isinstance(value, StandIn) and hasattr(value.value, "__tf_tensor__"):
        data = value.value
    elif is_numeric(value) or isinstance(value, str | bytes):
        data = data_of(value)
    else:
        raise Decline(f"it returns {'None' if value is None else 'a ' + describe(value)} where a tensor is declared")
    data = asarray(data, dtype)
    if isinstance(data, Padded):
        return unmasked(data, "it returns")
    return tf.boolean_mask(data.values, data.mask) if isinstance(data, Masked) else data


def _either(test: tf.Tensor, yes: tf.Tensor, no: tf.Tensor) -> tf.Tensor:
    if not yes.shape.is_compatible_with(no.shape):
        if not run().dynamic_shapes:
            raise Decline(f"it returns the shape {yes.shape} or {no.shape} depending on the data, which XLA can't do")
        return tf.cond(test, lambda: yes, lambda: tf.cast(no, yes.dtype))
    return select_data(test, yes, tf.cast(no, yes.dtype))


def _poisoned(result: Any, failed: tf.Tensor, errors: Sequence[str], rare: Sequence[str]) -> Any:
    """An accelerator can't raise, so a result that Python would not have given is made NaN."""
    causes = list(dict.fromkeys([*([f"it raises {' or '.join(errors)}"] if errors else []), *rare]))
    if on_host():
        message = (
            f"The callback fails on this input: {', or '.join(causes)}"
            if causes
            else "The callback fails on this input."
        )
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
