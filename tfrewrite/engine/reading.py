"""Traces Python functions, and reads TensorFlow's graphs into `Graph`s."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import tensorflow as tf

from tfrewrite import _tf
from tfrewrite._tf import call_time
from tfrewrite.engine.graph import Backward, Graph, Node, Value, live_nodes
from tfrewrite.engine.origin import ORIGINS, Origin
from tfrewrite.engine.runtime import drafts, draws, followed
from tfrewrite.report.errors import Error, NoGradient, differentiating

MAX_NESTING = 64
MAX_NODES = 2_000_000

CALLS = ("PartitionedCall", "StatefulPartitionedCall")
CONDITIONALS = ("If", "StatelessIf")
SWITCHES = ("Case", "StatelessCase")
LOOPS = ("While", "StatelessWhile")
_FUNCTION_ATTRS = {
    **dict.fromkeys(CALLS, ("f",)),
    **dict.fromkeys(CONDITIONALS, ("then_branch", "else_branch")),
    **dict.fromkeys(SWITCHES, ("branches",)),
    **dict.fromkeys(LOOPS, ("cond", "body")),
}
_TPU_LAUNCH = ("TPUReplicateMetadata", "TPUCompilationResult")
_CYCLES = ("NextIteration", "RefNextIteration")
# A call whose function has one of these attributes means more than its body.
KEPT_CALL_ATTRS = ("_XlaMustCompile", "_implements", "_noinline")
#: Given a call and all its attributes, returns those for whose sake it must not be inlined.
Marks = Callable[[tf.Operation, Mapping[str, Any]], dict[str, Any]]
# A custom gradient may call its own function, as that of `all_reduce` does, and so go on for ever.
_MAX_GRADIENT_ORDER = 4
_gradient_order = contextvars.ContextVar("tfrewrite_gradient_order", default=0)
_marks: contextvars.ContextVar[Marks | None] = contextvars.ContextVar("tfrewrite_marks", default=None)


def trace(
    function: Callable[..., Any], specs: Sequence[tf.TensorSpec] = (), *, xla: bool = False, user_code: bool = False
) -> Graph:
    """Traces a function of flat tensors in the caller's context.

    `xla` gives control flow the form that it has under `jit_compile=True`. `user_code` lets it create variables.
    """
    returned: list[Any] = []
    caller = _tf.current_graph()

    def flat_function(*tensors: tf.Tensor) -> list[tf.Tensor]:
        drafts.declare()
        draws.mark_new_ops()
        call_time.continue_op_seeds(caller, _tf.current_graph())
        result = tf.nest.map_structure(_read_if_variable, function(*tensors))
        returned[:] = [result]
        return [leaf for leaf in tf.nest.flatten(result, expand_composites=True) if isinstance(leaf, tf.Tensor)]

    with _tf.xla_context() if xla else contextlib.nullcontext():
        concrete = tf.function(flat_function, autograph=False).get_concrete_function(*specs) if user_code else None
        traced = concrete.graph if concrete else _tf.trace_graph(flat_function, specs, "tfrewrite")
        if _size(traced, 0, {}) > MAX_NODES:
            raise Error(f"The graph has more than {MAX_NODES:,} ops, with each call counted, which is the limit.")
        graph = _Reader(traced, None).graph(traced, len(specs))  # This traces custom gradients.
    graph.structure, graph.concrete = returned[0], concrete
    return graph


def trace_backward(node: Node, values: dict[int, Value]) -> Backward | None:
    """The node's gradient function, given the values of its graph's tensors by id. None if it stops gradients.

    Raises `NoGradient`.
    """
    with differentiating():
        gradient = _tf.gradient_function(node.op)
    if gradient is None:
        return None
    outputs = [i for i, value in enumerate(node.outputs) if is_differentiable(value.dtype)]

    def backward(*upstream: tf.Tensor) -> list[Any]:
        by_output = dict(zip(outputs, upstream))
        with differentiating():
            results = gradient(node.op, *(by_output.get(i) for i in range(len(node.outputs))))
        return list(results) if isinstance(results, list | tuple) else [results]

    with node.op.graph.as_default():
        graph = trace(backward, [tf.TensorSpec(node.outputs[i].shape, node.outputs[i].dtype) for i in outputs])
    # A tensor that the forward function never touches has no value there, and stands for itself.
    saved = [values.get(id(tensor)) or Value(tensor) for tensor in graph.enclosed]
    return Backward(graph, outputs, saved)


def is_differentiable(dtype: tf.DType) -> bool:
    return bool(dtype.is_floating or dtype.is_complex)


def kept_call_attrs(op: tf.Operation) -> dict[str, Any]:
    attrs = {**_tf.function_attrs(op, op.get_attr("f").name), **op.node_def.attr}
    found = {name: attrs[name] for name in KEPT_CALL_ATTRS if name in attrs}
    found = {name: value for name, value in found.items() if value.WhichOneof("value") != "b" or value.b}
    return {**found, **marks(op, attrs)} if (marks := _marks.get()) else found


@contextlib.contextmanager
def keeping_calls(marks: Marks) -> Iterator[None]:
    """For a target that knows some functions by their attributes. Graphs that are read inside are replayed inside."""
    token = _marks.set(marks)
    try:
        yield
    finally:
        _marks.reset(token)


def _read_if_variable(leaf: Any) -> Any:
    # Keras 3's variables are not `tf.Variable`s, but convert to tensors as those do.
    return tf.convert_to_tensor(leaf) if isinstance(leaf, tf.Variable) or hasattr(leaf, "assign_add") else leaf


def _size(source: _tf.FuncGraph, depth: int, known: dict[str, int]) -> int:
    """How many ops it has once calls are inlined. Each function is visited once, so that a refusal is quick."""
    if depth > MAX_NESTING:
        raise Error(f"Functions, branches and loops are nested more than {MAX_NESTING} deep, which is the limit.")
    ops = source.get_operations()
    size = len(ops)
    for op in ops:
        for name in _function_names(op):
            if name not in known:
                known[name] = _size(_tf.function_graph(op, name), depth + 1, known)
            size += known[name]
    return size


class _Reader:
    """Builds one `Graph`: that of a function, of a branch or of a loop's body."""

    def __init__(self, source: _tf.FuncGraph, caller: Origin | None) -> None:
        self._caller = caller
        self._inputs = [Value(tensor) for tensor in source.inputs]
        self._nodes: list[Node] = []
        self._effects: list[Node] = []

    def body(self, source: _tf.FuncGraph) -> Graph:
        outputs = self._inline(source, self._inputs, [], self._caller, {})
        return Graph(self._inputs, outputs, live_nodes(self._nodes, outputs, self._effects))

    def graph(self, source: _tf.FuncGraph, arguments: int) -> Graph:
        graph = self.body(source)
        outer = {id(inner): tensor for tensor, inner in _tf.captures(source)}
        closed = [(value, outer[id(value.tensor)]) for value in self._inputs[arguments:]]
        enclosed = [(value, tensor) for value, tensor in closed if not isinstance(tensor, _tf.EagerTensor)]
        graph.inputs = self._inputs[:arguments] + [value for value, _ in enclosed]
        graph.enclosed = [tensor for _, tensor in enclosed]
        graph.captures = [(value, tensor) for value, tensor in closed if isinstance(tensor, _tf.EagerTensor)]
        graph.variables = tuple(source.variables)
        return graph

    def _inline(
        self,
        source: _tf.FuncGraph,
        arguments: list[Value],
        after: list[Node],
        caller: Origin | None,
        outer: dict[int, Value],
        calls: tuple[tf.Operation, ...] = (),
    ) -> list[Value]:
        values = {id(tensor): value for tensor, value in zip(source.inputs, arguments)}
        values.update({id(tensor): values[id(inner)] for tensor, inner in source.captures if id(inner) in values})
        # What a control dependency on an op waits for. An inlined call stands for several nodes.
        finished: dict[tf.Operation, list[Node]] = {
            tensor.op: [value.node] if value.node else [] for tensor, value in zip(source.inputs, arguments)
        }
        must_run = {*source.control_outputs, *filter(_launches_tpu_program, source.get_operations())}
        with_gradients = []
        for op in _in_order(source, set(finished)):
            inputs = [values[id(tensor)] for tensor in op.inputs]
            waits = [node for control in op.control_inputs for node in finished[control]]
            origin = ORIGINS.of(op) or Origin(op, caller)
            if (op.type in CALLS and not kept_call_attrs(op) and not _calls_tpu_program(op)) or _tf.calls_by_type(op):
                first_effect = len(self._effects)
                callee = _tf.function_graph(op, _function_names(op)[0])
                outputs = self._inline(callee, inputs, after + waits, origin, {**outer, **values}, (*calls, op))
                finished[op] = self._effects[first_effect:] + [value.node for value in outputs if value.node]
            else:
                node = Node(op, inputs, waits, origin)
                node.inlined_from = calls
                node.bodies = [_Reader(body, origin).body(body) for body in _bodies(op)]
                if node.stateful or op in must_run or (op.type == "NoOp" and followed.marked_by(node)):
                    node.after = after + waits
                    self._effects.append(node)
                if op.type == "IdentityN" and "_gradient_op_type" in node.raw_attrs:
                    with_gradients.append(node)
                self._nodes.append(node)
                outputs, finished[op] = node.outputs, [node]
            values.update(zip(map(id, op.outputs), outputs))
        for node in with_gradients:
            node.backward = _custom_gradient(node, {**outer, **values})
        return [values[id(tensor)] for tensor in source.outputs]


def _custom_gradient(node: Node, values: dict[int, Value]) -> Backward | Exception | None:
    """Traced, since it closes over tensors of the graph that it was defined in, which a copy of the op can't use."""
    if _gradient_order.get() == _MAX_GRADIENT_ORDER:
        return LookupError(f"tfrewrite keeps a custom gradient only up to order {_MAX_GRADIENT_ORDER}")
    token = _gradient_order.set(_gradient_order.get() + 1)
    try:
        return trace_backward(node, values)
    except NoGradient as error:
        return error.__cause__ if isinstance(error.__cause__, Exception) else error
    finally:
        _gradient_order.reset(token)


def _launches_tpu_program(op: tf.Operation) -> bool:
    """TensorFlow finds these ops by itself, whether or not another one uses them."""
    return op.type in _TPU_LAUNCH or (op.type == "Identity" and "replicated_input_" in op.name)


def _calls_tpu_program(op: tf.Operation) -> bool:
    """Inlined twice, its two programs would have one name."""
    return any(inner.type in _TPU_LAUNCH for inner in _bodies(op)[0].get_operations())


def _bodies(op: tf.Operation) -> list[_tf.FuncGraph]:
    return [_tf.function_graph(op, name) for name in _function_names(op)]


def _function_names(op: tf.Operation) -> list[str]:
    if _tf.calls_by_type(op):
        return [op.type]
    return [function.name for attr in _FUNCTION_ATTRS.get(op.type, ()) for function in _listed(op.get_attr(attr))]


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _in_order(source: _tf.FuncGraph, done: set[tf.Operation]) -> Iterator[tf.Operation]:
    """In the order of creation, except that taking a loop's gradient gives it inputs that were made after it."""
    for root in source.get_operations():
        stack = [root]
        while stack:
            op = stack[-1]
            if op in done:
                stack.pop()
                continue
            if op.type in _CYCLES:
                raise Error(f"{op.name} is in a TensorFlow 1 loop. Export the model again with TensorFlow 2.")
            missing = [other for other in (*(t.op for t in op.inputs), *op.control_inputs) if other not in done]
            if missing:
                stack.extend(reversed(missing))
            else:
                done.add(op)
                yield op
