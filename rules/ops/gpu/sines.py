"""Sines for GPU drivers that compute them to four digits only, as Vulkan allows."""

import math
from typing import Any

import tensorflow as tf

from tfrewrite.extend import Node, lowering, note
from tfrewrite_rules._samples import uniform
from tfrewrite_rules.ops.gpu._blocks import GPU, apart, as_four, sample, shaped, sizes

_OPS = ("Sin", "Cos", "Tan")
# Pi in three parts, the first two so short that their products with a whole number of turns are exact.
_PI = (3.140625, 9.67502593994140625e-4, 1.509957990978376432e-7)
_TAYLOR = [(-1) ** n / math.factorial(2 * n + 1) for n in range(7)]


@lowering(when=lambda node: node.type in _OPS, targets=GPU, samples=sample(tf.tan, uniform(-9, 9, 2, 1, 2, 2, 3)))
def gpu_sines_via_polynomials(node: Node, inputs: list[Any]) -> list[Any] | None:
    """Takes away whole half turns, and sums the Taylor series on what is left."""
    if node.type not in _OPS or inputs[0].dtype != tf.float32 or tf.get_static_value(inputs[0]) is not None:
        return None
    note("sines and cosines are computed by a polynomial, which loses precision for angles above 10,000")
    shape = sizes(inputs[0])
    x = apart(shaped(inputs[0], as_four(shape))) if len(shape) > 4 else inputs[0]
    result = _sine(x, 0.5 if node.type == "Cos" else 0.0)
    return [shaped(result / _sine(x, 0.5) if node.type == "Tan" else result, shape)]


def _sine(x: tf.Tensor, ahead: float) -> tf.Tensor:
    """sin(x + ahead * pi)."""
    turns = tf.round(x * (1 / math.pi) + ahead)
    for part in _PI:
        x -= (turns - ahead) * part
    square = tf.square(x)
    series = _TAYLOR[-1]
    for coefficient in _TAYLOR[-2::-1]:
        series = series * square + coefficient
    return x * series * (1 - 2 * tf.math.floormod(turns, 2.0))
