"""Common ops that XLA treats otherwise than TensorFlow's kernels, but only on rare values."""

from __future__ import annotations

from collections.abc import Callable

import tensorflow as tf

from tfrewrite.engine.graph import Graph, Node, Value
from tfrewrite.engine.outcome import Rejection
from tfrewrite.targets.xla import declarations

_KEEP_VALUES = frozenset("BroadcastTo Cast ExpandDims Identity Reshape Squeeze StridedSlice Transpose".split())
_GIVE_NO_MINUS_ZERO = frozenset("Abs Exp Sigmoid Softmax Softplus Square SquaredDifference".split())


def mendable(graph: Graph) -> dict[Node, Rejection]:
    found = {node: f"it compiles, but under XLA {_MENDABLE[node.type][1]}" for node in graph.walk() if _differs(node)}
    declared = dict.fromkeys(declarations.unsafe_for_callers(graph), declarations.REASON)
    # Equal values are the same in any order, but their gradients go to different places.
    unranked = lambda node: node.type == "TopKV2" and not node.outputs[1].used
    return {node: Rejection(reason, gradient=unranked(node)) for node, reason in (found | declared).items()}


def notes(graph: Graph) -> list[str]:
    """On those that are left, and on inputs for which the original has no right answer either."""
    found = []
    can_broadcast = sum(not value.shape.is_fully_defined() for value in graph.inputs) > 1
    for node in (node for node in graph.walk() if node.type == node.origin.op.type):
        if _differs(node):
            found.append(f"{node.origin.location}: under XLA, {_MENDABLE[node.type][1]}")
        elif declarations.declares_a_size(node):
            why = "a size that a caller computes from the result of ensure_shape is wrong; give `fix` that code too"
            found.append(f"{node.origin.location}: under XLA, {why}")
        elif node.type == "MaxPool" and node.inputs[0].dtype.is_floating and _pads(node):
            why = "the gradient may go to another of a padded window's equal largest values"
            found.append(f"{node.origin.location}: under XLA, {why}")
        elif node.type == "FloorMod" and node.inputs[0].dtype.is_floating:
            why = "the gradient of a remainder may be off by one where the quotient is all but whole"
            found.append(f"{node.origin.location}: under XLA, {why}")
        elif node.type in ("Sum", "Mean") and node.inputs[0].dtype == tf.float16:
            why = "a float16 sum is taken in float32, and may be finite where the CPU's kernel overflows"
            found.append(f"{node.origin.location}: under XLA, {why}")
        elif node.type == "AdjustSaturation":
            why = "a pixel whose hue rounds to a whole turn stays red, where the CPU's kernel turns it black"
            found.append(f"{node.origin.location}: under XLA, {why}")
        elif node.type in ("If", "StatelessIf") and can_broadcast:
            if any(y.used and y.dtype.is_floating and not y.shape.is_fully_defined() for y in node.outputs):
                why = "XLA can fail to compile branches that give different shapes"
                found.append(f"{node.origin.location} may differ on sizes that broadcast: {why}")
    return list(dict.fromkeys(found))


def _differs(node: Node) -> bool:
    return node.type in _MENDABLE and node.inputs[0].dtype.is_floating and _MENDABLE[node.type][0](node)


def _masks_a_variable(product: Node) -> bool:
    def may_be_nan(value: Value) -> bool:
        source = _source(value)
        known = tf.get_static_value(source.tensor) if source.node and source.node.type == "Const" else None
        return source.dtype.is_floating and (known is None or not (abs(known) <= source.dtype.max).all())

    return any(_source(value).dtype == tf.bool for value in product.inputs) and any(map(may_be_nan, product.inputs))


def _source(value: Value) -> Value:
    while value.dtype != tf.bool and value.node is not None and value.node.type in _KEEP_VALUES:
        value = value.node.inputs[0]
    return value


def _ranks_signed_zeros(top_k: Node) -> bool:
    maker = _source(top_k.inputs[0]).node
    return not (maker and (maker.type in _GIVE_NO_MINUS_ZERO or _merges_zeros(maker)))


def _merges_zeros(select: Node) -> bool:
    """Whether it is `where(x == 0, 0, x)`."""
    test = select.inputs[0].node if select.type == "SelectV2" else None
    if test is None or test.type != "Equal" or test.inputs[0] is not select.inputs[2]:
        return False
    zeros = (tf.get_static_value(value.tensor) for value in (test.inputs[1], select.inputs[1]))
    return all(zero is not None and not zero.any() for zero in zeros)


def _pads(pool: Node) -> bool:
    sizes = zip(pool.inputs[0].shape.with_rank(4), pool.attrs["ksize"], pool.attrs["strides"])
    overhangs = (window > 1 and (size is None or window > (size - 1) % stride + 1) for size, window, stride in sizes)
    return pool.attrs["padding"] != "VALID" and any(overhangs)


_MENDABLE: dict[str, tuple[Callable[[Node], bool], str]] = {
    "Mul": (_masks_a_variable, "False times NaN or infinity is 0"),
    "TopKV2": (_ranks_signed_zeros, "top_k ranks 0 above -0, where TensorFlow's kernel sees a tie"),
}
