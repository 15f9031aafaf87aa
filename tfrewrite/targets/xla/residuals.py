"""What the gradient of a loop or a conditional saves of the forward pass, and whether XLA can hold it.

XLA keeps these residuals in buffers of one size, and a constant that has been through a buffer is one no longer.
"""

from __future__ import annotations

import tensorflow as tf

from tfrewrite import _tf
from tfrewrite.engine.analysis.dependence import SHAPE_READERS, dependents
from tfrewrite.engine.analysis.gradients import on_path_through
from tfrewrite.engine.control_flow import source
from tfrewrite.engine.graph import Graph, Node, Value
from tfrewrite.engine.outcome import Rejection
from tfrewrite.engine.reading import CALLS, LOOPS, kept_call_attrs
from tfrewrite.targets.xla.constants import SIZED_BY_DATA, constant_inputs, is_random, size_inputs

# The gradients of these take what they need from shapes, not from the op's own constant inputs.
_NEED_NO_CONSTANTS = frozenset(
    "BroadcastTo ExpandDims Fill Reshape ResizeBilinear ResizeNearestNeighbor ScatterNd TopKV2 "
    "UnsortedSegmentSum".split()
)
_RESIZED = "its gradient saves values whose size changes from pass to pass, which XLA refuses or gets wrong"
_OPEN = "its gradient saves values of open size, which XLA then no longer knows"
_LOST = "its gradient saves sizes or axes that XLA needs as compile-time constants"
_UNBOUNDED = "its gradient saves each pass, and XLA needs to know the most passes that it can make"
_CROSSING = "a tape outside it needs the TensorLists of its loops, which can't leave a compiled function"
_BOUND_IT = "pass `maximum_iterations` to tf.while_loop"
_KEEP_SIZES = "keep the sizes in it fixed, and mask what is unused"

Found = dict[Node, Rejection]


def rejections(graph: Graph) -> Found:
    """Where the graph holds no such gradient yet, these are rejections of the gradient alone."""
    found: Found = {}
    _visit(graph, found, in_loop=False, taken=holds_gradient(graph))
    return found


def holds_gradient(graph: Graph) -> bool:
    return any(node.type in ("TensorListPopBack", "FakeParam") for node in graph.walk())


def _visit(graph: Graph, found: Found, *, in_loop: bool, taken: bool) -> None:
    for node in (node for node in graph.nodes if node.bodies):
        for body in node.bodies:
            _visit(body, found, in_loop=in_loop or node.type in LOOPS, taken=taken)
        if node.type in LOOPS:
            rejection = _of_saving_loop(node, found) if taken else _of_loop(node)
        elif node.type in CALLS:
            rejection = None if taken else _of_call(node)
        else:
            rejection = _of_conditional(node, in_loop=in_loop, taken=taken)
        if rejection is not None:
            found[node] = rejection


def _of_loop(loop: Node) -> Rejection | None:
    body = loop.bodies[1]
    varying, resized = _changes(body)
    path = on_path_through(body)
    own = [node for node in body.nodes if node in path]
    lost = {value for node in own for value in _saved_constants(node) if value not in varying}
    if any(value in resized for node in own for value in (*node.inputs, *node.outputs)):
        reason = _RESIZED
    elif lost or any(_is_called_with_constants(node, body) for node in own):
        reason = _LOST
    elif _is_negative(loop.inputs[1]):
        return Rejection(_UNBOUNDED, True, _BOUND_IT, frozenset())
    else:
        return None
    return Rejection(reason, True, _KEEP_SIZES, _with_their_sources(resized | lost, body))


def _of_saving_loop(loop: Node, found: Found) -> Rejection | None:
    """For a loop whose gradient has been taken, so that it pushes its residuals onto lists."""
    body = loop.bodies[1]
    makers = [source(value).node for value in body.outputs]
    pushed = {i: node.inputs[1] for i, node in enumerate(makers) if node and node.type == "TensorListPushBack"}
    if not pushed:
        return None
    varying, resized = _changes(body)
    nested = {v for node in body.nodes if node in found for v in node.outputs if v in (found[node].values or ())}
    lost = {value for value in pushed.values() if value.node and value.dtype.is_integer and value not in varying}
    lists = [source(loop.inputs[i]).node for i in pushed]
    if not resized.isdisjoint(pushed.values()):
        reason = _RESIZED
    elif lost or nested:
        reason = _LOST if lost else _OPEN
    elif any(node and node.type == "EmptyTensorList" and _is_negative(node.inputs[1]) for node in lists):
        return Rejection(_UNBOUNDED, remedy=_BOUND_IT, values=frozenset())
    else:
        return None
    values = _with_their_sources(resized | lost | nested, body)
    outputs = {loop.outputs[i] for i, value in pushed.items() if value in values}
    return Rejection(reason, remedy=_KEEP_SIZES, values=values | outputs)


def _of_conditional(node: Node, *, in_loop: bool, taken: bool) -> Rejection | None:
    """Each branch gives the residuals of the others too, as stand-ins that have zero for each open size."""
    if taken:
        results = zip(node.outputs, *(map(source, body.outputs) for body in node.bodies))
        saved = {
            output: [value for value in values if not _is_stand_in(value)]
            for output, *values in results
            if any(map(_is_stand_in, values))
        }
        unsafe = {output for output, values in saved.items() if any(_is_open(v) or _is_index(v) for v in values)}
        is_open = any(_is_open(value) for values in saved.values() for value in values)
        inside = [inner for body in node.bodies for inner in body.walk()] if unsafe else []
    else:
        unsafe, inside = set(), [inner for body in node.bodies for inner in on_path_through(body)]
        is_open = any(_is_open(value) for inner in inside for value in inner.outputs)
    sized_by_data = any(inner.type in SIZED_BY_DATA for body in node.bodies for inner in body.walk())
    sorts = any(inner.type == "TopKV2" for inner in inside)
    if is_open and (in_loop or sized_by_data or sorts):
        return Rejection(_OPEN, not taken, _KEEP_SIZES, frozenset(unsafe))
    called = (_is_called_with_constants(inner, body) for body in node.bodies for inner in body.nodes if inner in inside)
    if any(map(_saved_constants, inside)) or any(called):
        return Rejection(_LOST, not taken, _KEEP_SIZES, frozenset(unsafe))
    return None


def _of_call(call: Node) -> Rejection | None:
    (body,) = call.bodies
    path = on_path_through(body)
    loops = [node for node in body.nodes if any(inner.type in LOOPS and inner in path for inner in _within(node))]
    if not loops or "_XlaMustCompile" not in kept_call_attrs(call.op):
        return None
    lists = {value for node in body.nodes for value in node.outputs if value.dtype == tf.variant}
    values = lists | {node.outputs[0] for node in loops if node.type in LOOPS}
    return Rejection(_CROSSING, True, "put the tape inside the compiled function", frozenset(values))


def _changes(body: Graph) -> tuple[set[Value], set[Value]]:
    """The values that change from pass to pass; and those whose size does, with the numbers that hold such sizes."""
    changing = [old for old, new in zip(body.inputs, body.outputs) if source(new) is not old]
    varying = dependents(body, [*changing, *(v for node in body.walk() if is_random(node) for v in node.outputs)])
    resized: set[Value] = set()
    written = [node.inputs[-1] for node in body.nodes if node.type == "TensorListSetItem"]
    _find_resized(body, varying, resized, fixed={*body.outputs, *map(source, body.outputs), *written})
    return varying | resized, resized


def _find_resized(graph: Graph, varying: set[Value], resized: set[Value], fixed: set[Value]) -> None:
    for node in graph.nodes:
        sizes = node.inputs if node.type in SIZED_BY_DATA else size_inputs(node)
        changes = not varying.isdisjoint(sizes) or not resized.isdisjoint(node.inputs)
        for body in node.bodies if node.type not in LOOPS else ():
            _find_resized(body, varying, resized, fixed)
            changes = changes or not resized.isdisjoint(body.outputs)
        if changes and node.type != "TensorListPushBack":
            resized.update(v for v in node.outputs if v not in fixed and (_is_open(v) or _is_index(v) or _is_own(v)))


def _with_their_sources(values: set[Value], body: Graph) -> frozenset[Value]:
    """Adds the index arithmetic and the lists that they are made from, which can't be saved either."""
    values = set(values)
    for node in reversed(body.nodes):
        if not values.isdisjoint(node.outputs):
            values.update(value for value in node.inputs if _is_index(value) or _is_own(value))
    return frozenset(values)


def _saved_constants(node: Node) -> list[Value]:
    """The computed inputs that the op's gradient needs while compiling."""
    needed = [] if node.type in _NEED_NO_CONSTANTS else [source(value) for _, value in constant_inputs(node)]
    return [value for value in needed if value.node is not None and value.node.type != "Const"]


def _is_called_with_constants(node: Node, body: Graph) -> bool:
    """A `tf.function` that the body calls hands even its constants to its gradient as residuals."""
    is_called = bool(body.inputs) and node.op.graph is not body.inputs[0].tensor.graph
    return is_called and (bool(node.bodies) or (node.type not in _NEED_NO_CONSTANTS and any(constant_inputs(node))))


def _is_index(value: Value) -> bool:
    """Whether it is an integer that is cheap to make again, from shapes and other integers."""
    node = value.node
    if node is None or node.stateful or node.bodies or not value.dtype.is_integer:
        return False
    return node.type in SHAPE_READERS or all(other.dtype.is_integer or other.dtype.is_bool for other in node.inputs)


def _is_own(value: Value) -> bool:
    """Whether it is a list that is made in this pass."""
    while value.dtype == tf.variant and value.node is not None:
        lists = [other for other in value.node.inputs if other.dtype == tf.variant]
        if not lists:
            return True
        value = value.node.inputs[value.node.outputs.index(value)] if value.node.type in LOOPS else lists[0]
    return False


def _is_open(value: Value) -> bool:
    return value.dtype not in (tf.resource, tf.variant) and not value.shape.is_fully_defined()


def _is_stand_in(value: Value) -> bool:
    return value.node is not None and value.node.type == "FakeParam"


def _is_negative(limit: Value) -> bool:
    known = _tf.fold_constant(limit.tensor)
    return known is not None and bool(known < 0)


def _within(node: Node) -> list[Node]:
    return [node, *(inner for body in node.bodies for inner in body.walk())]
