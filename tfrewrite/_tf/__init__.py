"""Every use of TensorFlow's private API, so that a new TensorFlow release has one place to break."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import tensorflow as tf
from tensorflow.compiler.tf2xla.ops import gen_xla_ops
from tensorflow.core.framework import attr_value_pb2
from tensorflow.core.function.polymorphism import function_type
from tensorflow.core.protobuf import meta_graph_pb2 as meta_graph_pb2
from tensorflow.core.protobuf import saved_model_pb2 as saved_model_pb2
from tensorflow.python import pywrap_tfe
from tensorflow.python.autograph.core import ag_ctx
from tensorflow.python.eager import record
from tensorflow.python.eager.polymorphic_function import autograph_util
from tensorflow.python.eager.wrap_function import function_from_graph_def as function_from_graph_def
from tensorflow.python.framework import config, func_graph, kernels, op_def_library, op_def_registry, ops
from tensorflow.python.framework.function_def_to_graph import function_def_to_graph
from tensorflow.python.ops import (
    control_flow_ops,
    control_flow_util,
    handle_data_util,
    resource_variable_ops,
    script_ops,
)
from tensorflow.python.saved_model import signature_serialization
from tensorflow.python.trackable import base as trackable
from tensorflow.python.trackable import data_structures
from tensorflow.python.util import nest

from tfrewrite._tf import distribute
from tfrewrite._tf.distribute import in_tpu_program as in_tpu_program
from tfrewrite._tf.folding import fold_constant as fold_constant
from tfrewrite.overlap import shared

AttrValue = attr_value_pb2.AttrValue
EagerTensor: TypeAlias = ops.EagerTensor
FuncGraph: TypeAlias = func_graph.FuncGraph
TrackableReference = trackable.TrackableReference
TRACKING_WRAPPERS = (data_structures.ListWrapper, data_structures._DictWrapper, data_structures._TupleWrapper)
flatten_with_paths = nest.flatten_with_tuple_paths

# Graphs


def trace_graph(function: Callable[..., Any], specs: Sequence[tf.TensorSpec], name: str) -> FuncGraph:
    """Traces without AutoGraph and without registering a function. It must create no variables."""
    return func_graph.func_graph_from_py_func(name, function, None, None, signature=list(specs))


@contextlib.contextmanager
def xla_context() -> Iterator[None]:
    """Makes control flow traced inside take the form that it has under `jit_compile=True`."""
    context = control_flow_ops.XLAControlFlowContext()
    context.Enter()
    try:
        yield
    finally:
        context.Exit()


def in_xla_program() -> bool:
    """Whether what is traced here will be compiled, by `jit_compile=True` or for a TPU."""
    return bool(control_flow_util.GraphOrParentsInXlaContext(ops.get_default_graph()))


def calls_hide_constants() -> bool:
    """Whether a call that is traced here must be inlined: under `jit_compile=True`, but not in a TPU program.

    The gradient of a call gets its axes and sizes as results of that call. To know those, XLA takes all that leads up
    to it as constant, weights and batch included, and so compiles again at every step.
    """
    return not tf.executing_eagerly() and in_xla_program() and not in_tpu_program()


@contextlib.contextmanager
def outside_traces() -> Iterator[None]:
    """`tf.init_scope`, except that tapes opened inside it record, and outer traces see none of its variables."""
    graph, watched = ops.get_default_graph(), []
    while isinstance(graph, func_graph.FuncGraph):
        watched.append((graph, graph._watched_variables))
        graph._watched_variables, graph = type(graph._watched_variables)(), graph.outer_graph
    with tf.init_scope(), distribute.outside_tpu_program():
        paused = pywrap_tfe.TFE_Py_TapeSetIsStopped()
        pywrap_tfe.TFE_Py_TapeSetRestartOnThread()
        try:
            yield
        finally:
            if paused:
                pywrap_tfe.TFE_Py_TapeSetStopOnThread()
            for graph, variables in watched:
                graph._watched_variables = variables


@shared
def deterministic_ops() -> Iterator[None]:
    before = config.is_op_determinism_enabled()
    config.enable_op_determinism()
    try:
        yield
    finally:
        if not before:
            config.disable_op_determinism()


def current_graph() -> Any:
    return ops.get_default_graph()


def last_op_id(graph: Any) -> int:
    """Ids count up from 2, after the graph's hidden source and sink."""
    return int(graph.num_operations()) + 1


def ops_since(graph: Any, last_id: int) -> list[tf.Operation]:
    return [graph.operations[i] for i in range(last_id - 1, graph.num_operations())]


def op_id(op: tf.Operation) -> int:
    return int(op._id)


def is_stateful(op: tf.Operation) -> bool:
    return bool(op._is_stateful)


def op_def(op_type: str) -> Any:
    return op_def_registry.get(op_type)


def function_graph(op: tf.Operation, name: str) -> FuncGraph:
    """The body of a function that `op` names in an attribute."""
    graph = op.graph
    while graph is not None:
        function = graph._get_function(name)
        if function is not None:
            return function.graph if hasattr(function, "graph") else _graph_of_old_function(function, op, graph)
        graph = getattr(graph, "outer_graph", None)
    raise KeyError(f"{op.name} calls the function {name}, which its graph lacks")


def _graph_of_old_function(function: Any, op: tf.Operation, owner: Any) -> FuncGraph:
    """For a `Defun`, as in `tf.nn.ctc_loss`. It declares no shapes, so it is given the ranks of the op's inputs."""
    if "_tfrewrite_graph" not in vars(function):
        given = op.inputs[len(op.inputs) - len(function.definition.signature.input_arg) :]
        shapes = [tf.TensorShape(x.shape.rank and [None] * x.shape.rank or x.shape) for x in given]
        with owner.as_default():
            function._tfrewrite_graph = function_def_to_graph(function.definition, input_shapes=shapes)
    return function._tfrewrite_graph


def calls_by_type(op: tf.Operation) -> bool:
    """Whether the op's type is the name of a function, which is how a `Defun` is called."""
    return bool(op.graph._is_function(op.type))


def function_attrs(op: tf.Operation, name: str) -> Mapping[str, Any]:
    function = op.graph._get_function(name)
    return getattr(function, "attributes", {})


def captures(graph: FuncGraph) -> list[tuple[tf.Tensor, tf.Tensor]]:
    """(outer tensor, placeholder) for all that `graph` takes from outside."""
    deferred = zip(graph.deferred_external_captures, graph.deferred_internal_captures)
    found = list(graph.captures)
    for resolve, inner in deferred:
        found += zip(tf.nest.flatten(resolve(), True), tf.nest.flatten(inner, True))
    inputs = set(map(id, graph.inputs))
    return [(outer, inner) for outer, inner in found if id(inner) in inputs]


def create_op(
    model: tf.Operation, inputs: Sequence[tf.Tensor], attrs: Mapping[str, Any], dtypes: Sequence[tf.DType] | None
) -> tf.Operation:
    """An op of `model`'s type and name in the current graph. Open tapes record it, like any other."""
    graph = current_graph()
    for value in attrs.values():
        for function in (value.func, *value.list.func):
            if function.name and not graph._is_function(function.name):
                graph._add_function_recursive(model.graph._get_function(function.name))
    if "token" in attrs and (callback := script_ops._py_funcs.get(attrs["token"].s.decode())) is not None:
        # The registry of callbacks is weak: each graph keeps its own alive.
        graph._py_funcs_used_in_graph = [*getattr(graph, "_py_funcs_used_in_graph", ()), callback]
    op = graph._create_op_internal(model.type, list(inputs), dtypes, name=model.name, attrs=dict(attrs))
    if tape_is_open() and op.inputs and op.outputs:
        record.record_operation(op.type, op.outputs, list(op.inputs), functools.partial(_backward, op))
    return op


def _backward(op: tf.Operation, *upstream: Any) -> list[Any]:
    function = gradient_function(op)
    if function is None:
        return [None] * len(op.inputs)
    with tf.name_scope(f"gradient_tape/{op.name}/"):
        gradients = function(op, *upstream)
    return list(gradients) if isinstance(gradients, list | tuple) else [gradients]


def attr_value(kind: str, value: Any) -> Any:
    """An attribute's proto, from the attribute's declared type and a Python value."""
    return op_def_library.value_to_attr_value(value, kind, "attribute")


def set_attr(op: tf.Operation, name: str, number: int) -> None:
    op._set_attr(name, AttrValue(i=number))


def copy_handle_data(source: tf.Tensor, copy: tf.Tensor) -> None:
    """Passes on the dtype and shape of what a resource or variant tensor holds, unless `copy` knows them."""
    known = resource_variable_ops.get_eager_safe_handle_data(copy) if copy.dtype == tf.resource else None
    if known is None or not known.is_set:
        handle_data_util.copy_handle_data(source, copy)


def watch(variables: Sequence[tf.Variable]) -> None:
    """Tells the function being traced, and open tapes, that these variables are in use."""
    for variable in variables:
        resource_variable_ops.variable_accessed(variable)


def with_true_length(padded: tf.Tensor, length: tf.Tensor) -> tf.Tensor:
    """Tells XLA how many of the rows are not padding, as a TPUStrategy does."""
    cut = gen_xla_ops.xla_set_dynamic_dimension_size(padded, 0, length)
    cut.set_shape([None, *padded.shape[1:]])
    return cut


def with_padding(x: tf.Tensor) -> tf.Tensor:
    """Under XLA, the tensor at its largest size."""
    for axis in range(x.shape.rank or 0):
        x = gen_xla_ops.xla_remove_dynamic_dimension_size(x, axis)
    return x


# Gradients


def tape_is_open() -> bool:
    return bool(record.could_possibly_record())


def forward_op(op: tf.Operation) -> tf.Operation | None:
    """The op whose gradient `tf.gradients` made this one for."""
    return op._original_op


def gradient_function(op: tf.Operation) -> Callable[..., Any] | None:
    """None for an op that stops gradients. Raises LookupError for one that has none defined."""
    return ops.get_gradient_function(op)


def register_gradient(function: Callable[..., Any]) -> str:
    """Registers a gradient as `tf.custom_gradient` does, and returns its name."""
    name = f"CustomGradient-{ops.uid()}"
    tf.RegisterGradient(name)(function)
    return name


# Variables


def variable_dtype(handle: tf.Tensor) -> tf.DType | None:
    """The dtype of the variable behind a handle, or None for any other tensor."""
    if handle.dtype != tf.resource:
        return None
    data = resource_variable_ops.get_eager_safe_handle_data(handle)
    if data is None or not data.is_set or not data.shape_and_type:
        return None
    return tf.as_dtype(data.shape_and_type[0].dtype)


#: The attributes in which a trackable lists what a checkpoint saves of it: in order, and by name.
CHECKPOINT_RECORDS = ("_self_unconditional_checkpoint_dependencies", "_self_unconditional_dependency_names")


def set_checkpoint_dependency(attributes: dict[str, Any], name: str) -> None:
    """Records an attribute that was put straight into a trackable's `vars`, without waking Keras 3's tracking."""
    value = attributes.get(name)
    if CHECKPOINT_RECORDS[0] in attributes and isinstance(value, tf.__internal__.tracking.Trackable):
        ordered, by_name = (attributes[record] for record in CHECKPOINT_RECORDS)
        position = next((i for i, known in enumerate(ordered) if known.name == name), len(ordered))
        list.__setitem__(ordered, slice(position, position + 1), [TrackableReference(name, value)])
        dict.__setitem__(by_name, name, value)


def variable_shape(handle: tf.Tensor) -> tf.TensorShape | None:
    """The shape that the variable behind a handle was declared with, if that is open. Else its value's shape is it."""
    shape = tf.TensorShape(resource_variable_ops.get_eager_safe_handle_data(handle).shape_and_type[0].shape)
    return None if shape.is_fully_defined() else shape


def plain_variable(value: tf.Tensor, shape: tf.TensorShape | None = None) -> tf.Variable:
    """A variable that no distribution strategy mirrors. It shares `value`'s memory until it is written."""
    return resource_variable_ops.ResourceVariable(value, trainable=False, shape=shape)


# Kernels


def kernel_constraints(op_type: str, device: str) -> list[dict[str, list[str]]]:
    """For each kernel of the op on a device, the dtypes that it allows for each type attribute."""
    return [
        {c.name: sorted(_dtype_names(c.allowed_values.list.type)) for c in kernel.constraint}
        for kernel in kernels.get_registered_kernels_for_op(op_type).kernel
        if kernel.device_type == device
    ]


def ops_with_kernels(device: str) -> list[str]:
    return sorted({kernel.op for kernel in kernels.get_all_registered_kernels().kernel if kernel.device_type == device})


def _dtype_names(enums: Sequence[int]) -> Iterator[str]:
    for enum in enums:
        with contextlib.suppress(TypeError):  # The C++ side knows some dtypes that Python doesn't.
            yield tf.as_dtype(enum).name


# Functions and callbacks


def function_options(function: Any) -> tuple[bool | None, bool]:
    """A `tf.function`'s `jit_compile` and `autograph`."""
    return function._jit_compile, function._autograph


def with_autograph(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function as `tf.function` runs it."""
    converted = autograph_util.py_func_from_autograph(function)

    def call(*args: Any, **kwargs: Any) -> Any:
        with ag_ctx.ControlStatusCtx(status=ag_ctx.Status.ENABLED):
            return converted(*args, **kwargs)

    return call


def parameter_name(name: str) -> str:
    """The Python name that `tf.function` gives to an input of a signature."""
    return str(function_type.sanitize_arg_name(name))


def signature_map(signatures: Mapping[str, Any]) -> Any:
    """What a loaded SavedModel has as `signatures`."""
    return signature_serialization.create_signature_map(signature_serialization.canonicalize_signatures(signatures)[0])


def keyword_order(signature: Any) -> list[str]:
    """The names of a loaded signature's arguments, in the order of its graph's inputs."""
    return list(signature._arg_keywords)


def must_compile(concrete: Any) -> bool:
    attribute = concrete.function_def.attr.get("_XlaMustCompile")
    return bool(attribute and attribute.b)


@dataclass(frozen=True)
class Callback:
    """The Python side of a `py_function` or `numpy_function` op."""

    function: Callable[..., Any]
    #: Whether it is given eager tensors, as by `py_function`, and not NumPy arrays.
    eager: bool
    #: For the callback that a tape adds to differentiate a `py_function`, the token of that function.
    gradient_of: str | None = None


def owns_callback(op: tf.Operation, token: str) -> bool:
    """Tokens are only numbered, so one from a loaded model may name an unrelated function of this process."""
    callback, graph = script_ops._py_funcs.get(token), op.graph
    while callback is not None and graph is not None:
        for owner in (graph, *(getattr(function, "_cached_graph", None) for function in graph._functions.values())):
            if any(used is callback for used in getattr(owner, "_py_funcs_used_in_graph", ())):
                return True
        graph = graph.outer_graph if isinstance(graph, func_graph.FuncGraph) else None
    return False


def find_callback(token: str) -> Callback | None:
    """None where the callback is not in this process, as after loading a SavedModel."""
    registered = script_ops._py_funcs.get(token)
    if registered is None:
        return None
    if not isinstance(registered, script_ops.EagerFunc):
        return Callback(_unconverted(registered), eager=False)
    function = _unconverted(registered._func)
    forward = inspect.getclosurevars(function).nonlocals["token"].decode() if registered._is_grad_func else None
    return Callback(function, eager=True, gradient_of=forward)


def _unconverted(wrapper: Callable[..., Any]) -> Callable[..., Any]:
    """The function inside the `do_not_convert` wrapper that TensorFlow puts around every callback."""
    return inspect.getclosurevars(wrapper).nonlocals.get("func", wrapper)
