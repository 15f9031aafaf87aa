"""Ops that convert at a rank that their TFLite kernel, or the default delegate, can't handle."""

import tensorflow as tf

from tfrewrite.engine.graph import Node

_DELEGATE_LIMIT = 6


def _above_the_delegates_limit(node: Node) -> str | None:
    rank = max(value.shape.rank or 0 for value in node.inputs)
    too_high = rank > _DELEGATE_LIMIT and node.outputs[0].dtype == tf.float32 and node.outputs[0].shape.rank != 0
    return f"fails to run at rank {rank}" if too_high else None


def _axes_apart(node: Node) -> str | None:
    rank, axes = node.inputs[0].shape.rank, tf.get_static_value(node.inputs[1].tensor)
    if not rank or axes is None or not len(axes):
        return None
    axes = axes % rank
    return "fails to run on axes that are not neighbours" if axes.max() - axes.min() >= len(axes) else None


FAULTS = {
    **dict.fromkeys(["Sum", "Mean", "Max", "Min", "Softmax", "ConcatV2", "Split"], _above_the_delegates_limit),
    "Transpose": lambda node: "fails to run above rank 8" if (node.inputs[0].shape.rank or 0) > 8 else None,
    "ReverseV2": _axes_apart,
}
