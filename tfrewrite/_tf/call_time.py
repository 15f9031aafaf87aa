"""The private API that lets a traced function take a value from Python at each call, and tells where a trace stands."""

from __future__ import annotations

import inspect
import random
from collections.abc import Callable, Hashable, Iterator
from typing import Any, TypeVar

import tensorflow as tf
from tensorflow.core.function import trace_type
from tensorflow.python.data.ops import structured_function
from tensorflow.python.eager import context, graph_only_ops
from tensorflow.python.framework import func_graph, ops, random_seed
from tensorflow.python.ops import control_flow_v2_func_graphs
from tensorflow.python.saved_model import save_context

T = TypeVar("T")
_LOOP_GRAPHS = (control_flow_v2_func_graphs.WhileBodyFuncGraph, control_flow_v2_func_graphs.WhileCondFuncGraph)


def enclosing_graphs() -> Iterator[Any]:
    """The graph that is being traced, then each one around it."""
    graph = ops.get_default_graph()
    yield graph
    while isinstance(graph := getattr(graph, "outer_graph", None), func_graph.FuncGraph):
        yield graph


def enclosing_function() -> Any:
    """The graph of the innermost function that is being traced. A branch or a loop's body is not a function."""
    graphs = list(enclosing_graphs())
    return next((graph for graph in graphs if not getattr(graph, "is_control_flow_graph", False)), graphs[-1])


def kept_on(graph: Any, name: str, first: T) -> T:
    """What the graph holds under this name, which lives as long as it does. At first that is `first`."""
    if not hasattr(graph, name):
        setattr(graph, name, first)
    return getattr(graph, name)


def loop_counters() -> list[tf.Tensor]:
    """The number of the pass of each loop between here and the enclosing function."""
    graphs = list(enclosing_graphs())
    return [
        graph.inputs[0] for graph in graphs[: graphs.index(enclosing_function())] if isinstance(graph, _LOOP_GRAPHS)
    ]


def is_exported() -> bool:
    """Whether what is traced here will run without Python: in a SavedModel, or in a TensorFlow 1 session."""
    in_session = not tf.executing_eagerly() and not isinstance(ops.get_default_graph(), func_graph.FuncGraph)
    return in_session or save_context.in_save_context()


def is_dataset_function() -> bool:
    """Whether the enclosing function is one that a dataset calls. Its captures are read once, not for each element."""
    graph, frame, called_by_dataset = enclosing_function(), inspect.currentframe(), False
    while frame is not None:
        if frame.f_code is func_graph.func_graph_from_py_func.__code__:
            if frame.f_locals["func_graph"] is graph:
                return called_by_dataset
            called_by_dataset = False
        called_by_dataset |= frame.f_code.co_filename == structured_function.__file__
        frame = frame.f_back
    return False


def capture(key: Hashable, value: Callable[[], Any], spec: tf.TensorSpec | None) -> Any:
    """A hidden argument of the enclosing function. With no `spec` there is no tensor, and `value` only runs.

    `value` is called wherever the function is: eagerly for each call, or once in the trace of a caller.
    """
    graph = enclosing_function()
    captures = graph.function_captures
    # Not `capture_call_time_value`, which would pass the argument on to a caller's branch, and that can't take one.
    if key not in captures.by_ref_external:
        captures.by_ref_external[key] = value
        captures.by_ref_tracetype[key] = trace_type.from_value(()) if spec is None else spec
        if spec is not None:
            with graph.as_default(), graph.control_dependencies(None):
                captures.by_ref_internal[key] = graph_only_ops.graph_placeholder(spec.dtype, spec.shape, "from_python")
    return captures.by_ref_internal.get(key, ())


def global_seed() -> tuple[int, random.Random] | None:
    """What `tf.random.set_seed` was given, and an object that is new each time that it is called."""
    seed = context.global_seed()
    return None if seed is None else (seed, context.context()._rng)


def continue_op_seeds(earlier: Any, later: Any) -> None:
    """Under a global seed each graph numbers its random ops from zero, so two graphs draw the same numbers."""
    counts = random_seed._graph_to_seed_dict
    counts[later] = max(counts.get(earlier, 0), counts.get(later, 0))
