"""Common ops that XLA treats otherwise than TensorFlow's kernels, but only on rare values."""

from __future__ import annotations

from collections.abc import Callable

import tensorflow as tf

from tfrewrite.engine.graph import Graph, Node, Value
from tfrewrite.engine.outcome import Rejection
from tfrewrite.targets.xla.declarations import declares_a_size

#: By op: whether a node of it differs, and how.
_Differences = dict[str, tuple[Callable[[Node], bool], str]]

_KEEP_VALUES = frozenset("BroadcastTo Cast ExpandDims Identity Reshape Squeeze StridedSlice Transpose".split())
_GIVE_NO_MINUS_ZERO = frozenset("Abs Exp Sigmoid Softmax Softplus Square SquaredDifference".split())


def mendable(graph: Graph) -> dict[Node, Rejection]:
    # Equal values are the same in any order, but their gradients go to different places.
    unranked = lambda node: node.type == "TopKV2" and not node.outputs[1].used
    found = ((node, why) for node in graph.walk() if (why := _difference(node, _MENDABLE)))
    return {node: Rejection(f"it compiles, but under XLA {why}", gradient=unranked(node)) for node, why in found}


def notes(graph: Graph) -> list[str]:
    """On those that are left, and on inputs for which the original has no right answer either."""
    found, known = [], _MENDABLE | _NOTED
    can_broadcast = sum(not value.shape.is_fully_defined() for value in graph.inputs) > 1
    for node in (node for node in graph.walk() if node.type == node.origin.op.type):
        if why := _difference(node, known):
            found.append(f"{node.origin.location}: under XLA, {why}")
        elif node.type in ("If", "StatelessIf") and can_broadcast:
            if any(y.used and y.dtype.is_floating and not y.shape.is_fully_defined() for y in node.outputs):
                why = "XLA can fail to compile branches that give different shapes"
                found.append(f"{node.origin.location} may differ on sizes that broadcast: {why}")
    return list(dict.fromkeys(found))


def _difference(node: Node, known: _Differences) -> str | None:
    return known[node.type][1] if node.type in known and known[node.type][0](node) else None


def _on_floats(node: Node) -> bool:
    return bool(node.inputs[0].dtype.is_floating)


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


_MENDABLE: _Differences = {
    "Mul": (lambda node: _on_floats(node) and _masks_a_variable(node), "False times NaN or infinity is 0"),
    "TopKV2": (
        lambda node: _on_floats(node) and _ranks_signed_zeros(node),
        "top_k ranks 0 above -0, where TensorFlow's kernel sees a tie",
    ),
    "EnsureShape": (declares_a_size, "a size that a caller computes from the result of ensure_shape is wrong"),
}
_NOTED: _Differences = {
    "MaxPool": (
        lambda node: _on_floats(node) and _pads(node),
        "the gradient may go to another of a padded window's equal largest values",
    ),
    "FloorMod": (_on_floats, "the gradient of a remainder may be off by one where the quotient is all but whole"),
    **dict.fromkeys(
        ("Sum", "Mean"),
        (
            lambda node: node.inputs[0].dtype == tf.float16,
            "a float16 sum is taken in float32, and may be finite where the CPU's kernel overflows",
        ),
    ),
    "AdjustSaturation": (
        _on_floats,
        "a pixel whose hue rounds to a whole turn stays red, where the CPU's kernel turns it black",
    ),
}
