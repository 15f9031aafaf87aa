"""Which nodes a gradient passes through, and what their gradient functions are made of."""

from __future__ import annotations

import tensorflow as tf

from tfrewrite import _tf
from tfrewrite.engine.graph import Backward, Graph, Node, Value
from tfrewrite.engine.reading import is_differentiable, trace_backward
from tfrewrite.report.errors import NoGradient, own_work


def on_gradient_path(graph: Graph, *, from_inputs: bool = True) -> dict[Node, tuple[int, ...]]:
    """The nodes between the variables or float inputs and the outputs, each with the inputs that need a gradient."""
    sources = [value for value, _ in graph.captures if value.dtype == tf.resource]
    return _path(graph, {*sources, *(value for value in graph.inputs if from_inputs and _carries(value))})


def on_path_through(body: Graph) -> dict[Node, tuple[int, ...]]:
    """The same for a branch or a loop's body, from any of its inputs."""
    return _path(body, {value for value in body.inputs if _carries(value)})


def gradient_graph(node: Node, needed: tuple[int, ...]) -> Graph | None:
    """The ops that give the gradients of the `needed` inputs; None if the node has no gradient."""
    try:
        with own_work(f"Tracing the gradient of {node.type}"):
            backward = trace_backward(node, {}) if node.backward is None else node.backward
    except NoGradient:
        return None  # Then the original has no gradient either, and there is none to keep.
    if not isinstance(backward, Backward):
        return None
    graph = backward.graph
    outputs, wanted = iter(graph.outputs), []
    for i, gradient in enumerate(graph.structure):
        parts = [next(outputs) for leaf in tf.nest.flatten(gradient, True) if isinstance(leaf, tf.Tensor)]
        wanted += parts if i in needed else []
    return graph.only(wanted)


def _path(graph: Graph, reached: set[Value]) -> dict[Node, tuple[int, ...]]:
    for node in graph.nodes:
        if any(value in reached for value in node.inputs) and not _stops(node):
            reached.update(value for value in node.outputs if _carries(value))
    wanted = reached.intersection(graph.outputs)
    path: dict[Node, tuple[int, ...]] = {}
    for node in reversed(graph.nodes):
        if any(value in wanted for value in node.outputs):
            path[node] = tuple(i for i, value in enumerate(node.inputs) if value in reached)
            if isinstance(node.backward, Backward):
                # A custom gradient skips the ops that it stands for.
                path[node] = tuple(i for i in path[node] if node.backward.graph.structure[i] is not None)
            wanted.update(node.inputs[i] for i in path[node])
            for body in node.bodies:
                path.update(on_path_through(body))
    return path


def _carries(value: Value) -> bool:
    return is_differentiable(value.dtype) or value.dtype in (tf.resource, tf.variant)


def _stops(node: Node) -> bool:
    try:
        return not node.bodies and _tf.gradient_function(node.op) is None
    except LookupError:
        return True
