"""Gradients of loops and conditionals under XLA. What it can't save of the forward pass is computed again."""

from typing import Any

import tensorflow as tf

from tfrewrite import Decline
from tfrewrite.extend import Node, Rejection, Sample, lowering, note
from tfrewrite_rules._counting import LOOPS, most_passes
from tfrewrite_rules._samples import normal
from tfrewrite_rules.ops._bounds import upper_bound
from tfrewrite_rules.ops.control._later_gradients import Read, differentiable
from tfrewrite_rules.ops.control._recipes import Run
from tfrewrite_rules.ops.control._taken_gradients import (
    Unsaved,
    backward_conditional,
    backward_loop,
    forward_conditional,
    forward_loop,
)


def _inline(node: Node, inputs: list[Any], run: Run, rejection: Rejection | None) -> list[Any] | None:
    is_loop = node.type in LOOPS
    if any(isinstance(value, Unsaved) for value in inputs):
        return (backward_loop if is_loop else backward_conditional)(node, inputs, run)
    if rejection is None or rejection.values is None:
        return None
    values = rejection.values
    inputs = _bounded(node, inputs, run) if is_loop else inputs
    if not rejection.gradient:
        return (forward_loop if is_loop else forward_conditional)(node, inputs, run, values)
    if "Call" in node.type:
        note("for a tape outside it, its gradient runs its loops again; with the tape inside, they run once")
    return differentiable(node, inputs, run, values)


def _sum_of_positives(x: tf.Tensor) -> tf.Tensor:
    return tf.map_fn(lambda row: tf.reduce_sum(tf.square(tf.boolean_mask(row, row > 0))), x)


@lowering(
    when=lambda node: bool(node.bodies),
    inline=_inline,
    targets="xla",
    samples=[
        Sample(_sum_of_positives, normal(3, 4), shapes=[[None, 4]], targets="xla"),
        Sample(lambda x: tf.gradients(tf.sin(_sum_of_positives(x)), x)[0], normal(3, 4), targets="xla"),
    ],
)
def residuals_recomputed(node: Node, inputs: list[Any]) -> list[Any] | None:
    """Bounds a loop, and has its gradient compute again the sizes and the values of changing size that it needs."""
    if not any(isinstance(value, Unsaved | Read) for value in inputs):
        return None
    if node.type == "Identity":
        return inputs
    if isinstance(inputs[0], Read):
        return [inputs[0].used_by(node, *inputs[1:])]
    raise Decline(f"it doesn't cover {node.type} on what a gradient has saved, as in a second derivative")


def _bounded(loop: Node, inputs: list[Any], run: Run) -> list[Any]:
    """A loop's second input is its `maximum_iterations`, which sizes the lists of its residuals."""
    given = tf.get_static_value(inputs[1])
    if given is None or given >= 0:
        return inputs

    def highest(limit: tf.Tensor) -> tf.Tensor:
        bound = upper_bound(limit)
        if bound is None:
            note("XLA compiles the loop's gradient again for each new number of passes; pass `maximum_iterations`")
        return tf.cast(limit, tf.int32) if bound is None else bound

    most = most_passes(loop, inputs, run, highest)
    if most is None:
        raise Decline("no counter bounds it")
    return [inputs[0], most, *(_with_room(value, most) for value in inputs[2:])]


def _with_room(value: Any, most: tf.Tensor) -> Any:
    if not tf.is_symbolic_tensor(value) or value.op.type != "EmptyTensorList":
        return value
    dtype = value.op.get_attr("element_dtype")
    return tf.raw_ops.EmptyTensorList(element_shape=value.op.inputs[0], max_num_elements=most, element_dtype=dtype)
