"""Loops and switches that the TFLite converter must see in a plainer form."""

from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.extend import Node, Sample, lowering
from tfrewrite_rules._samples import normal

_SWITCHES = ("Case", "StatelessCase")


def _conditions_for_index(node: Node, inputs: list[Any]) -> list[Any]:
    if node.type not in _SWITCHES:
        return inputs
    return [[tf.equal(inputs[0], branch) for branch in range(len(node.bodies) - 1)], *inputs[1:]]


@lowering(
    when=lambda node: node.type in _SWITCHES,
    enter=_conditions_for_index,
    targets="tflite",
    samples=[Sample(lambda i, x: tf.switch_case(i, [lambda: x, lambda: -x, lambda: x * x]), np.int32(1), normal(3))],
)
def switch_as_conditionals(node: Node, inputs: list[Any]) -> None:
    """Turns `tf.switch_case` into a chain of conditionals."""


def _marked_as_lstm(x: tf.Tensor) -> tf.Tensor:
    @tf.function(experimental_attributes={"api_implements": "lstm_sample"})
    def marked(x: tf.Tensor) -> tf.Tensor:
        return tf.while_loop(lambda i, _: i < 3, lambda i, x: (i + 1, tf.tanh(x)), (0, x))[1]

    return marked(x)


def _is_loop_of_a_called_function(node: Node) -> bool:
    return node.type in ("While", "StatelessWhile") and node.op is node.origin.op and node.origin.caller is not None


@lowering(when=_is_loop_of_a_called_function, targets="tflite", samples=[Sample(_marked_as_lstm, normal(3))])
def lstm_as_plain_loop(node: Node, inputs: list[Any]) -> None:
    """Inlines the function of a tf-keras LSTM, which the converter would fuse into an op that keeps state."""
