"""Builds a `Graph` again, op by op, in the function that is being traced."""

from __future__ import annotations

import contextlib
import types
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from tfrewrite import _tf
from tfrewrite._tf import distribute
from tfrewrite.engine import control_flow
from tfrewrite.engine.graph import Backward, Graph, Node, Value
from tfrewrite.engine.origin import ORIGINS, Origin
from tfrewrite.engine.reading import CALLS, LOOPS, trace
from tfrewrite.engine.runtime import drafts, draws, followed

# These name other ops of the old graph or its TPU program, or describe outputs that may change.
_DROPPED_ATTRS = ("_class", "_output_shapes", "_acd_function_control_output", distribute.CLUSTER)


def emit(node: Node, inputs: Sequence[tf.Tensor], **changed_attrs: Any) -> list[tf.Tensor]:
    """A copy of a plain op on new inputs. Attributes given by keyword replace the op's own."""
    if (value := followed.marked_by(node)) is not None:
        return tf.nest.flatten(value.tensor())
    if draws.is_introduced(node) and not drafts.in_draft():
        if (drawn := draws.stateless(node, inputs, {**node.attrs, **changed_attrs})) is not None:
            return drawn
        changed_attrs.update(draws.own_seeds(node))
    if node.type == "EnsureShape" and inputs[0].shape.is_subtype_of(node.attrs["shape"]) and _tf.in_xla_program():
        return [tf.identity(inputs[0])]  # It would check nothing, and make a mask in the caller's code wrong.
    attrs = {name: value for name, value in node.raw_attrs.items() if name not in _DROPPED_ATTRS}
    if changed_attrs:
        kinds = {attr.name: attr.type for attr in _tf.op_def(node.type).attr}
        attrs.update({k: _tf.attr_value(kinds.get(k, "string"), v) for k, v in changed_attrs.items()})
    outputs = _tf.create_op(node.op, inputs, attrs, None).outputs
    for old, new in zip(node.outputs, outputs):
        if old.dtype in (tf.resource, tf.variant) and new.dtype == old.dtype:
            _tf.copy_handle_data(old.tensor, new)
    return list(outputs)


def gradient_of(
    node: Node, inputs: Sequence[tf.Tensor], outputs: Sequence[Any], upstream: Sequence[Any]
) -> list[tf.Tensor | None]:
    """The op's own gradient formula, applied to other tensors: for a rule's `tf.custom_gradient`."""
    function = _tf.gradient_function(node.op)
    if function is None:
        return [None] * len(inputs)
    op = types.SimpleNamespace(inputs=list(inputs), outputs=list(outputs), get_attr=node.op.get_attr, name=node.op.name)
    gradients = function(op, *upstream)
    return list(gradients) if isinstance(gradients, list | tuple) else [gradients]


class Replay:
    """Copies every node. A subclass overrides `plain` or `node` to put something else in a node's place.

    What it puts there need not be tensors: any composite tensor may stand for a value, in branches and loops too.
    """

    #: Whether to keep device placements and nested `jit_compile=True` functions. Checks on the CPU drop both.
    faithful = True

    def __init__(self, origin: Origin | None = None) -> None:
        self._origin = origin
        self.values: dict[Value, Any] = {}
        self._waits: dict[Node, list[tf.Operation]] = {}

    def run(self, graph: Graph, arguments: Sequence[Any], handles: Mapping[int, tf.Tensor] | None = None) -> list[Any]:
        """Returns the flat outputs. `handles` stand in for captured tensors, which are given by id."""
        self.values.update(zip(graph.inputs, arguments))
        stand_ins = distribute.handles_in_tpu_program(graph.variables) if handles is None else handles
        if handles is None:
            _tf.watch(graph.variables)  # First, so that a tape records their capture.
        for value, tensor in graph.captures:
            self.values[value] = _tf.current_graph().capture(stand_ins.get(id(tensor), tensor))
        self.steps(graph)
        return [self.values[value] for value in graph.outputs]

    def steps(self, graph: Graph) -> None:
        awaited = {other for node in graph.nodes for other in node.after}
        for node in awaited:
            self._waits.pop(node, None)  # From an earlier run of the same nodes, in another trace.
        for node in graph.nodes:
            self.step(node, node in awaited)

    def retrace(self, graph: Graph, *, xla: bool = False) -> Graph:
        """The graph that this replay makes, ready to stand in for `graph`."""

        def function(*arguments: tf.Tensor) -> list[tf.Tensor]:
            for value, argument in zip(graph.inputs, arguments):
                if argument.dtype in (tf.resource, tf.variant):
                    _tf.copy_handle_data(value.tensor, argument)
            return [self.result(old, new) for old, new in zip(graph.outputs, self.run(graph, arguments))]

        copy = trace(function, graph.specs, xla=xla)
        copy.structure, copy.enclosed = graph.structure, graph.enclosed
        return copy

    def result(self, value: Value, new: Any) -> tf.Tensor:
        """Turns what stands for one of the function's outputs into the tensor to return."""
        return new

    def node(self, node: Node, inputs: list[Any]) -> Sequence[Any]:
        if node.backward is not None:
            return self.with_gradient(node, inputs, node.backward)
        if not node.bodies:
            return self.plain(node, inputs)
        if node.type in CALLS and not self.faithful:
            return self.run(node.bodies[0], inputs)
        return control_flow.rebuild(node, inputs, self.run)

    def plain(self, node: Node, inputs: list[Any]) -> Sequence[Any]:
        device = node.op.device if self.faithful else ""
        if device and "TPU_REPLICATED_CORE" not in device and distribute.in_tpu_program():
            device = ""  # It was read from one copy of a variable, and now each replica reads its own.
        with tf.device(device) if device else contextlib.nullcontext():
            return emit(node, inputs)

    def with_gradient(self, node: Node, inputs: list[Any], backward: Backward | Exception) -> Sequence[Any]:
        if any(getattr(new, "dtype", None) != old.dtype for old, new in zip(node.inputs, inputs)):
            return inputs  # The values now travel in another form, which the gradient was not written for.
        saved: list[Any] = []

        @tf.autograph.experimental.do_not_convert  # Saving a model traces its gradient functions with AutoGraph.
        def gradient(op: tf.Operation, *upstream: tf.Tensor | None) -> Any:
            if isinstance(backward, Exception):
                raise backward
            given = [tf.zeros_like(op.outputs[i]) if upstream[i] is None else upstream[i] for i in backward.outputs]
            arguments = [tf.convert_to_tensor(tensor) for tensor in given] + saved
            return backward.graph.pack(Replay().run(backward.graph, arguments))

        outputs = emit(node, inputs, _gradient_op_type=_tf.register_gradient(gradient))
        if isinstance(backward, Backward):
            own = dict(zip(node.outputs, outputs))
            saved += [own[v] if v in own else self.values.get(v, v.tensor) for v in backward.saved]
        return outputs

    def after(self, *nodes: Node) -> contextlib.AbstractContextManager[Any]:
        """Gives the ops that are made inside it the control dependencies of these nodes."""
        waits = self._awaited_by(nodes)
        return tf.control_dependencies(waits) if waits else contextlib.nullcontext()

    def forget_control_dependencies(self) -> None:
        """For a subclass that orders what follows by other means."""
        self._waits.clear()

    def _awaited_by(self, nodes: Sequence[Node]) -> list[tf.Operation]:
        return [op for node in nodes for other in node.after for op in self._waits.get(other, ())]

    def step(self, node: Node, awaited: bool) -> None:
        inputs = [self.values[value] for value in node.inputs]
        graph = _tf.current_graph()
        before = _tf.last_op_id(graph)
        with ORIGINS.applied(self._origin or node.origin), self.after(node):
            outputs = self.node(node, inputs)
        for old, new in zip(node.outputs, outputs):
            # Shapes that the user declared with `set_shape` are in no op, so inference can't find them again.
            if isinstance(new, tf.Tensor) and new.dtype == old.dtype and not new.shape.is_fully_defined():
                if new.shape.is_compatible_with(old.shape) and new.shape != old.shape:
                    new.set_shape(old.shape)
            self.values[old] = new
        if awaited:
            made = _tf.ops_since(graph, before)
            self._waits[node] = [op for op in made[:-1] if _tf.is_stateful(op)] + made[-1:] or self._awaited_by([node])


def call(graph: Graph, replay: Replay | None = None) -> Any:
    """Calls a graph that takes only enclosed tensors."""
    if _tf.calls_hide_constants():
        return graph.pack((replay or Replay()).run(graph, graph.enclosed))
    is_draft = drafts.in_draft()

    def replayed() -> list[tf.Tensor]:
        if is_draft:
            drafts.declare()
        return (replay or Replay()).run(graph, graph.enclosed)

    return graph.pack(tf.function(replayed, autograph=False)())


def as_compiled_call(graph: Graph) -> Graph:
    """The graph as one call with `jit_compile=True`, if it has a loop, so that what must leave the call is judged."""
    return _Compiled().retrace(graph, xla=True) if any(node.type in LOOPS for node in graph.walk()) else graph


class _Compiled(Replay):
    def run(self, graph: Graph, arguments: Sequence[Any], handles: Mapping[int, tf.Tensor] | None = None) -> list[Any]:
        def replayed() -> list[tf.Tensor]:
            drafts.declare()
            return Replay().run(graph, arguments, handles)

        return list(tf.function(replayed, autograph=False, jit_compile=True)())
