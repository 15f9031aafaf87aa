"""Notes on the user's own ops that XLA treats otherwise than TensorFlow's kernels, on inputs that no check makes."""

from __future__ import annotations

import tensorflow as tf

from tfrewrite.engine.graph import Graph, Value

_GRADIENTS = {
    "MaxPool": "the gradient may go to another of a window's equal largest values",
    "FloorMod": "the gradient of a remainder may be off by one where the quotient is all but whole",
}


def notes(graph: Graph) -> list[str]:
    found = []
    can_broadcast = sum(not value.shape.is_fully_defined() for value in graph.inputs) > 1
    for node in (node for node in graph.walk() if node.type == node.origin.op.type):
        if node.type == "TopKV2" and node.inputs[0].dtype.is_floating and node.outputs[1].used:
            found.append(f"{node.origin.location}: XLA ranks 0 above -0, where TensorFlow's kernel sees a tie")
        elif node.type in _GRADIENTS and node.inputs[0].dtype.is_floating:
            found.append(f"{node.origin.location}: under XLA, {_GRADIENTS[node.type]}")
        elif node.type == "Mul" and node.outputs[0].dtype.is_floating and any(map(_is_cast_bool, node.inputs)):
            found.append(f"{node.origin.location}: under XLA, False times NaN or infinity is 0")
        elif node.type == "Atan2":
            found.append(f"{node.origin.location}: under XLA, atan2 of two zeros that are constants can be NaN")
        elif node.type in ("If", "StatelessIf") and can_broadcast:
            if any(y.used and y.dtype.is_floating and not y.shape.is_fully_defined() for y in node.outputs):
                why = "XLA can fail to compile branches that give different shapes"
                found.append(f"{node.origin.location} may differ on sizes that broadcast: {why}")
    return list(dict.fromkeys(found))


def _is_cast_bool(value: Value) -> bool:
    return value.node is not None and value.node.type == "Cast" and value.node.inputs[0].dtype == tf.bool
