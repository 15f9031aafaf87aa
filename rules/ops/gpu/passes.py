"""Passes over a whole graph for what TFLite's GPU delegates lack altogether: loops, branches and int64."""

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite import Decline
from tfrewrite.extend import Graph, Node, emit, lowering, note
from tfrewrite_rules._samples import normal
from tfrewrite_rules.ops.gpu._blocks import MAX_TEMPORARY, STATIC, chosen, sample
from tfrewrite_rules.ops.gpu._lists import Elements, list_op

#: The most ops that unrolling may leave in a graph.
MAX_UNROLLED_OPS = 20_000
_FROM_SHAPES = frozenset({"Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike"})
_PASS_ON = ("Identity", "IdentityN", "StopGradient")
_HARMLESS_EFFECTS = frozenset({"ReadVariableOp", "ResourceGather", "ResourceGatherNd", "Assert"})

Run = Callable[[Graph, Sequence[Any]], list[Any]]


def _known(x: Any) -> Any:
    """The value of a constant. Everything that can be has been folded, so there is nothing to look through."""
    is_constant = isinstance(x, tf.Tensor) and (not hasattr(x, "graph") or x.op.type == "Const")
    return tf.get_static_value(x) if is_constant and x.dtype not in (tf.resource, tf.variant) else None


def _inline(node: Node, inputs: list[Any], run: Run) -> list[Any]:
    if "While" in node.type:
        return _unrolled(node, inputs, run)
    if "Call" in node.type:
        return run(node.bodies[0], inputs)
    choice, arguments, last = _known(inputs[0]), inputs[1:], len(node.bodies) - 1
    if choice is not None:
        index = int(not choice) if "If" in node.type else int(choice) if 0 <= choice < last else last
        return run(node.bodies[index], arguments)
    _require_no_effects(node)
    results = run(node.bodies[last], arguments)
    for index, body in enumerate(node.bodies[:last]):
        taken = tf.cast(inputs[0], tf.bool) if "If" in node.type else tf.equal(inputs[0], index)
        results = [_either(taken, new, old) for new, old in zip(run(body, arguments), results)]
    return results


@lowering(
    when=lambda node: bool(node.bodies) or node.type.startswith("TensorList"),
    inline=_inline,
    targets=(*STATIC, "tflite-unrolled"),
    samples=sample(
        lambda x: tf.scan(lambda a, row: tf.cond(a[0] > 0, lambda: a - row, lambda: a * row), x), normal(3, 2)
    ),
)
def gpu_unrolled(node: Node, inputs: list[Any]) -> list[Any] | None:
    """Unrolls loops, and runs all the branches of a conditional and selects among their results."""
    if node.type.startswith("TensorList"):
        return list_op(node, inputs, _known)
    if any(isinstance(value, Elements) for value in inputs):
        if node.type not in _PASS_ON:
            raise Decline(f"it doesn't cover {node.type} on a TensorList")
        return inputs
    if node.type == "LogicalAnd" and node.outputs[0].shape.rank == 0 and any(_known(x) == np.False_ for x in inputs):
        return [tf.constant(False)]
    return _folded(node, inputs)


def _from_constants(node: Node) -> bool:
    pending, seen = [node], {node}
    while pending:
        current = pending.pop()
        if current.stateful or current.bodies:
            return False
        if current.type not in _FROM_SHAPES or not all(value.shape.is_fully_defined() for value in current.inputs):
            sources = {value.node for value in current.inputs} - seen
            if None in sources:
                return False
            seen |= sources  # type: ignore[arg-type]
            pending += sources  # type: ignore[arg-type]
    return True


@lowering(
    when=_from_constants,
    targets=STATIC,
    samples=sample(lambda x: x * tf.math.log1p(tf.cast(tf.shape(x), tf.float32)), normal(2)),
)
def gpu_constants_folded(node: Node, inputs: list[Any]) -> list[Any] | None:
    """Computes now all that depends only on constants and shapes."""
    return _folded(node, inputs)


def _narrower(node: Node) -> dict[str, tf.DType]:
    """The op's int64 attributes that may be int32."""
    if node.stateful or node.bodies or node.type in ("Const", "Bitcast") or "Random" in node.type:
        return {}
    return {
        attr.name: tf.int32
        for attr in node.op.op_def.attr
        if attr.type == "type"
        and node.attrs[attr.name] == tf.int64
        and tf.int32.as_datatype_enum in (attr.allowed_values.list.type or [tf.int32.as_datatype_enum])
    }


@lowering(
    when=lambda node: bool(_narrower(node)),
    restore=tf.cast,
    targets=STATIC,
    samples=sample(lambda x: tf.cast(tf.cast(x, tf.int64) * 3 - 1, tf.float32), 9 * normal(4)),
)
def gpu_int64_as_int32(node: Node, inputs: list[Any]) -> list[Any] | None:
    """Computes on int64 as int32."""
    if node.type == "IdentityN":
        return inputs
    narrower, dtypes = _narrower(node), [value.dtype for value in node.inputs]
    position = 0
    for argument in node.op.op_def.input_arg if narrower else ():
        count = node.attrs.get(argument.number_attr, len(node.attrs.get(argument.type_list_attr, [None])))
        if argument.type_attr in narrower:
            dtypes[position : position + count] = [tf.int32] * count
        position += count
    if narrower:
        note("int64 is computed as int32, which this target has, so values must stay below 2**31")
    return emit(node, [_cast(x, dtype) for x, dtype in zip(inputs, dtypes)], **narrower)


def _cast(x: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    known = tf.get_static_value(x) if x.dtype != dtype else None
    if known is None:
        return tf.cast(x, dtype) if x.dtype != dtype else x
    if not np.array_equal(np.asarray(known).astype(dtype.as_numpy_dtype), known):
        raise Decline("a constant is too large for int32")
    return tf.constant(np.asarray(known, dtype.as_numpy_dtype))


def _unrolled(node: Node, state: list[Any], run: Run) -> list[Any]:
    """A loop that may stop early takes all its turns, and its results are those from when it would have stopped."""
    condition, body = node.bodies
    results, running = state, None
    while True:
        (goes_on,) = run(condition, state)
        known = _known(goes_on)
        if known is not None and not known:
            return results
        if known is None:
            if all(inner.type != "LogicalAnd" for inner in condition.nodes):
                raise Decline("the number of its turns depends on the data; give it `maximum_iterations`")
            _require_no_effects(node)
            running = goes_on if running is None else tf.logical_and(running, goes_on)
        if tf.compat.v1.get_default_graph().version > MAX_UNROLLED_OPS:
            raise Decline(f"unrolled, it has more than {MAX_UNROLLED_OPS:,} ops, which is the limit")
        state = run(body, state)
        results = state if running is None else [_either(running, new, old) for new, old in zip(state, results)]


def _either(condition: tf.Tensor, a: Any, b: Any) -> Any:
    if a is b:
        return a
    if not (isinstance(a, tf.Tensor) and isinstance(b, tf.Tensor)) or a.dtype in (tf.resource, tf.variant):
        raise Decline("what it writes to a TensorList depends on the data")
    if a.shape != b.shape:
        raise Decline("the shape of its result depends on the data")
    return chosen(condition, a, b)


def _require_no_effects(node: Node) -> None:
    for inner in (inner for body in node.bodies for inner in body.walk()):
        if inner.stateful and not inner.bodies and inner.type not in _HARMLESS_EFFECTS:
            raise Decline(f"it would run {inner.type}, which has effects, where the original skips it")


def _folded(node: Node, inputs: list[Any]) -> list[Any] | None:
    if node.type in _PASS_ON and not node.after:
        return inputs
    if node.stateful or not inputs or not node.outputs or "token" in node.raw_attrs:
        return None
    if node.type in _FROM_SHAPES and all(x.shape.is_fully_defined() and x.dtype != tf.variant for x in inputs):
        values = [np.zeros(x.shape, x.dtype.as_numpy_dtype) for x in inputs]
    else:
        values = [_known(x) for x in inputs]
    if any(value is None for value in values) or any(y.dtype in (tf.resource, tf.variant) for y in node.outputs):
        return None
    results = _evaluated(node, values)
    if results is None or any(math.prod(result.shape) > MAX_TEMPORARY for result in results):
        return None
    return [tf.constant(result.numpy(), result.dtype) for result in results]


def _evaluated(node: Node, values: list[Any]) -> list[tf.Tensor] | None:
    """None where the op fails, as it may in a branch that is never taken."""
    function = getattr(tf.raw_ops, node.type, None)
    if function is None:
        return None
    names = _parameters(function)
    with tf.init_scope(), tf.device("/CPU:0"):
        tensors = [tf.constant(value, old.dtype) for value, old in zip(values, node.inputs)]
        arguments = {name: value for name, value in node.attrs.items() if name in names}
        for name, argument in zip(names, node.op.op_def.input_arg):
            count = node.attrs.get(argument.number_attr, len(node.attrs.get(argument.type_list_attr, [None])))
            arguments[name] = tensors[:count] if argument.number_attr or argument.type_list_attr else tensors[0]
            del tensors[:count]
        try:
            return list(tf.nest.flatten(function(**arguments)))
        except tf.errors.OpError:
            return None


@functools.cache
def _parameters(function: Callable[..., Any]) -> list[str]:
    return list(inspect.signature(function).parameters)
