"""The private API behind `tf.distribute`: the variables of a TPUStrategy, replicas' contexts, and where an op runs."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python.distribute import mirrored_run, tpu_util, values
from tensorflow.python.distribute.packed_distributed_variable import PackedDistributedVariable
from tensorflow.python.eager import record, tape
from tensorflow.python.framework import ops
from tensorflow.python.tpu import tpu_replication
from tensorflow.python.tpu.ops import tpu_ops
from tensorflow.python.util.object_identity import ObjectIdentityWeakSet

#: The attribute that names the TPU program that an op is in.
CLUSTER = "_tpu_replicate"
#: The attributes of an op in a TPU program that the host runs.
ON_HOST = ("_xla_outside_compilation", "_xla_map_outside_compilation")

_first_devices: dict[str, str] = {}

# Variables


def is_packed(handle: tf.Tensor) -> bool:
    """A TPUStrategy's variable has one handle for all its copies, which an eager op can't take."""
    return bool(getattr(handle, "is_packed", False))


def read_packed(handle: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """The first replica's value. Only a function can read it, on a device that has a copy."""
    if handle.device in _first_devices:
        return _reader(_first_devices[handle.device], dtype)(handle)
    # The handle doesn't say where its copies are.
    for device in sorted(tf.config.list_logical_devices(), key=lambda device: device.device_type != "TPU"):
        try:
            with tf.init_scope():
                _reader(device.name, dtype)(handle)
        except tf.errors.OpError as error:
            failure = error
        else:
            _first_devices[handle.device] = device.name
            return read_packed(handle, dtype)
    raise failure


@functools.cache
def _reader(device: str, dtype: tf.DType) -> Callable[[tf.Tensor], tf.Tensor]:
    def read(handle: tf.Tensor) -> tf.Tensor:
        with tf.device(device):
            return tf.raw_ops.ReadVariableOp(resource=handle, dtype=dtype)

    function = tf.function(read, autograph=False)
    return lambda handle: (function if tf.executing_eagerly() else read)(handle)


def first_copies(variables: Sequence[tf.Variable]) -> dict[int, tf.Tensor]:
    """By the id of each packed handle among these variables', the handle that eager code uses."""
    packed = [variable for variable in variables if isinstance(variable, PackedDistributedVariable)]
    return {id(variable.packed_handle): variable._distributed_variables[0].handle for variable in packed}


def handles_in_tpu_program(variables: Sequence[tf.Variable]) -> dict[int, tf.Tensor]:
    """For variables that a trace met outside the TPU program: by the id of that handle, the one to use inside it."""
    found = {}
    for handle, variable in _distributed(variables) if variables and in_tpu_program() else ():
        if variable.trainable:
            tape.variable_accessed(variable)
        found[id(handle)] = variable.handle
    return found


def replicated_inputs(variables: Sequence[tf.Variable]) -> dict[int, Callable[[], tf.Tensor]]:
    """The same for a TPU program that is being replayed: by the id of each handle, what makes its input op."""

    def make(variable: Any) -> tf.Tensor:
        packed = variable._packed_variable
        handles = [packed.packed_handle] if packed is not None else [copy.handle for copy in variable.values]
        return tpu_ops.tpu_replicated_input(
            handles, is_mirrored_variable=variable._is_mirrored(), is_packed=packed is not None
        )

    return {id(handle): functools.partial(make, variable) for handle, variable in _distributed(variables)}


def _distributed(variables: Sequence[Any]) -> Iterator[tuple[tf.Tensor, Any]]:
    """For each that is a copy of a distributed variable, or all its copies packed: its handle, and that variable."""
    for variable in variables:
        packed = isinstance(variable, PackedDistributedVariable)
        if packed or not isinstance(variable, values.DistributedVariable):
            copy = variable._distributed_variables[0] if packed else variable
            if (container := getattr(copy.handle, "_distributed_container", None)) and container() is not None:
                yield variable.packed_handle if packed else variable.handle, container()


def strategies_watched(callback: Callable[[Any], object]) -> contextlib.AbstractContextManager[None]:
    """Calls back with the strategy of each distributed variable that the current trace is about to use."""
    return _watched(lambda used: [callback(variable.distribute_strategy) for _, variable in _distributed([used])])


def packed_gradients() -> contextlib.AbstractContextManager[None]:
    """Outside a TPU program, a trace reads a variable by its packed handle, and a tape looks for its first copy's."""

    def connect(variable: Any) -> None:
        if isinstance(variable, PackedDistributedVariable) and variable.trainable:
            first = variable._distributed_variables[0]
            tape.variable_accessed(first)
            record.record_operation("captured_value", [variable.packed_handle], [first.handle], lambda dy: [dy])

    return _watched(connect)


@contextlib.contextmanager
def _watched(callback: Callable[[Any], Any]) -> Iterator[None]:
    class Watched(ObjectIdentityWeakSet):
        def add(self, variable: Any) -> None:
            callback(variable)
            super().add(variable)

    graph = ops.get_default_graph()
    unwatched, graph._watched_variables = graph._watched_variables, Watched()
    try:
        yield
    finally:
        for variable in graph._watched_variables:
            unwatched.add(variable)
        graph._watched_variables = unwatched


# Contexts


def in_tpu_program() -> bool:
    return tpu_util.enclosing_tpu_context() is not None


@contextlib.contextmanager
def outside_tpu_program() -> Iterator[None]:
    """What is traced inside takes the first replica's variables, by handles that a check can read."""
    program, graph = tpu_util.enclosing_tpu_context_and_graph()
    if program is None:
        yield
        return
    inner = graph._get_control_flow_context()
    graph._set_control_flow_context(program.outer_context)
    try:
        with FirstReplica(tf.distribute.get_strategy()) if tf.distribute.has_strategy() else contextlib.nullcontext():
            yield
    finally:
        graph._set_control_flow_context(inner)


@contextlib.contextmanager
def tpu_program(metadata: tf.Operation) -> Iterator[None]:
    """Adds ops to the program that this op starts, as `tpu.replicate` adds those of the user's step."""
    name = metadata.get_attr(CLUSTER).decode()
    program = tpu_replication.TPUReplicateContext(name, metadata.get_attr("num_replicas"), metadata)
    program.Enter()
    try:
        yield
    finally:
        program.Exit()


def in_replica_thread() -> bool:
    """Whether this is one of the threads in which a MirroredStrategy runs its replicas' code."""
    return isinstance(threading.current_thread(), mirrored_run._MirroredReplicaThread)


def is_nested_merge_call(error: Exception) -> bool:
    """Whether a MirroredStrategy has refused to synchronize its replicas from inside a nested function."""
    return isinstance(error, RuntimeError) and "`merge_call` called while defining a new graph" in str(error)


def is_recorded() -> bool:
    """Whether a gradient tape is open on this thread."""
    return bool(record.could_possibly_record())


class FirstReplica(tf.distribute.ReplicaContext):
    """Traces one replica's code without the others. Where it meets them, each has what this one has."""

    def __init__(self, strategy: Any) -> None:
        super().__init__(strategy, 0)
        self.met_others = False

    def _merge_call(self, merge_fn: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        self.met_others = True
        copies = len(self.strategy.extended.worker_devices)
        for_each = lambda x: values.PerReplica([x] * copies) if isinstance(x, tf.Tensor) else x
        first = lambda x: x.values[0] if type(x) in (values.PerReplica, values.Mirrored) else x
        return tf.nest.map_structure(
            first, super()._merge_call(merge_fn, *tf.nest.map_structure(for_each, (args, kwargs)))
        )


@contextlib.contextmanager
def as_first_replica(strategy: Any) -> Iterator[FirstReplica]:
    replica = FirstReplica(strategy)
    with strategy.scope(), replica:
        yield replica


# Ops


def is_made_in_replica_thread(op: tf.Operation) -> bool:
    frames = op.traceback or ()
    return any(frames[i].filename == mirrored_run.__file__ for i in range(min(len(frames), 3)))


def is_made_by_mirrored_run(op: tf.Operation) -> bool:
    """In a replica's thread, or where the replicas meet."""
    return any(frame.filename == mirrored_run.__file__ for frame in op.traceback or ())


def set_attrs(op: tf.Operation, attrs: dict[str, Any]) -> None:
    for name, value in attrs.items():
        op._set_attr(name, value)


def call_time_values(graph: Any) -> dict[int, Callable[[], Any]]:
    """By the id of its placeholder, what gives each tensor that a function takes anew at each call."""
    only = lambda value: tf.nest.flatten(value())[0]
    pairs = zip(graph.deferred_internal_captures, graph.deferred_external_captures)
    return {id(inner): functools.partial(only, value) for inner, value in pairs if isinstance(inner, tf.Tensor)}
