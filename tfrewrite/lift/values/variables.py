"""The variables of code that runs only eagerly. Each is a value in a cell, so branches and loops can change it."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite import _tf
from tfrewrite.engine.graph import Graph, Node
from tfrewrite.engine.reading import trace
from tfrewrite.engine.replay import Replay
from tfrewrite.lift.model.array import Array, Kind, View, attached, kind_of
from tfrewrite.lift.model.operations import Native, call, to_python, to_tensorflow
from tfrewrite.lift.model.state import Args, Kwargs, current
from tfrewrite.lift.model.value import handles
from tfrewrite.lift.values.dicts import Dict
from tfrewrite.lift.values.ndarrays import TensorValue
from tfrewrite.lift.values.stand_ins import returned
from tfrewrite.report.errors import Decline

_WRITES: dict[str, Callable[[Any, Any], Any]] = {
    "AssignVariableOp": lambda old, new: tf.ensure_shape(new, old.shape),
    "AssignAddVariableOp": tf.add,
    "AssignSubVariableOp": tf.subtract,
}
_TRACED_METHODS = ("call", "update_state", "result")


class MoreVariables(BaseException):
    """The code uses variables that have no cell yet, so the translation must start again."""

    def __init__(self, handles: Sequence[tf.Tensor], variables: Sequence[tf.Variable]) -> None:
        self.handles, self.variables = handles, variables


class Stored(View):
    """A variable, as the code reads it: under mixed precision, in the dtype that its layer computes in."""

    def __init__(self, variable: Any) -> None:
        graph = trace(lambda: tf.convert_to_tensor(variable))
        (cell,) = _cells(graph).values()
        super().__init__([cell], lambda: tf.cast(cell.read(), graph.outputs[0].dtype), cell.write)
        self.variable = variable


@handles(Stored)
class _StoredValue(TensorValue):
    value: Stored

    def attribute(self, name: str, label: str) -> Any:
        if name in ("assign", "assign_add", "assign_sub"):
            return Native(functools.partial(self._assigned, name))
        if name in ("read_value", "value"):
            is_property = isinstance(getattr(type(self.value.variable), name, None), property)
            return self.value if is_property else Native(lambda: self.value)
        return super().attribute(name, label)

    def _assigned(self, method: str, value: object) -> Array:
        if kind_of(value) != Kind.TENSOR:
            value = call(np.asarray, value, self.dtype.as_numpy_dtype)
        call_with_variables(getattr(self.value.variable, method), [value], {})
        return self.value


def is_traced_as_it_is(function: Any) -> bool:
    """Whether it is a Keras object or method that a trace can call, and whose variables are then found."""
    if getattr(type(function), "traces_itself", False):
        return True
    if inspect.isroutine(function):
        return function.__name__ in _TRACED_METHODS and _is_keras(function)
    method = getattr(function, "update_state", None) or getattr(function, "call", None)
    return any(map(_is_keras, type(function).__mro__)) and is_traced_as_it_is(method)


def call_with_variables(function: Callable[..., Any], args: Args, kwargs: Kwargs) -> Any:
    """Calls a layer, or a method of a metric or a variable, with the cells in the place of the variables."""
    args, kwargs = to_python((tuple(args), Dict(kwargs)), lambda array: tf.convert_to_tensor(to_tensorflow(array)))
    current().operation()
    without_ops = lambda result: None if isinstance(result, tf.Operation) else result
    graph = trace(lambda: tf.nest.map_structure(without_ops, function(*args, **kwargs)))
    cells, replay = _cells(graph), _InCells()
    replay.values.update(cells)
    others = [(value, tensor) for value, tensor in graph.captures if value not in cells]
    outputs = replay.run(dataclasses.replace(graph, captures=others, variables=()), graph.enclosed)
    return returned(graph.pack(outputs), Kind.TENSOR)


class _InCells(Replay):
    def node(self, node: Node, inputs: list[Any]) -> Sequence[Any]:
        if not any(isinstance(x, Array) for x in inputs):
            return super().node(node, inputs)
        cell, *rest = inputs
        if node.type in _WRITES:
            cell.write(tf.stop_gradient(_WRITES[node.type](cell.read(), rest[0])))
            return []
        reads = {
            "ReadVariableOp": tf.identity,
            "ResourceGather": functools.partial(tf.gather, batch_dims=node.attrs.get("batch_dims", 0)),
        }
        if node.type not in reads:
            raise Decline(f"its {node.type} on a variable can't be translated; move the NumPy part into its own layer")
        return [reads[node.type](attached(cell), *rest)]


def _cells(graph: Graph) -> dict[Any, Array]:
    cells = current().variables
    assert cells is not None
    handles = {value: handle for value, handle in graph.captures if _tf.variable_dtype(handle) is not None}
    if new := [handle for handle in handles.values() if id(handle) not in cells]:
        raise MoreVariables(new, graph.variables)
    return {value: cells[id(handle)] for value, handle in handles.items()}


def _is_keras(thing: object) -> bool:
    return (getattr(thing, "__module__", None) or "").partition(".")[0] in ("keras", "tf_keras")
