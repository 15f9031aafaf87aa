"""A TPU rounds the operands of a float32 product to bfloat16. This shows on the CPU what that does to a rewrite."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.engine.graph import Graph, Node
from tfrewrite.engine.sandbox import Arrays, Harmless, Sandbox
from tfrewrite.report.notes import Caution

_KINDS = ("MatMul", "Einsum", "Conv")
#: Shares of a result's largest value: less is float32's own rounding, and more brings a warning.
_NOTICED, _LARGE = 1e-5, 1e-2


def is_product(node: Node) -> bool:
    floats = any(value.dtype in (tf.float32, tf.complex64) for value in node.outputs)
    return floats and any(kind in node.type for kind in _KINDS)


def notes(graph: Graph, sample: Arrays) -> list[str]:
    if not tf.config.experimental.tensor_float_32_execution_enabled() or not any(map(is_product, graph.walk())):
        return []
    effect = "makes it fail on a sample"
    try:
        runs = [Sandbox(graph).runner(replay)(sample).outputs for replay in (Harmless(), InBfloat16())]
        share, error, size = max(map(_difference, *runs), default=(0.0, 0.0, 0.0))
        effect = f"changes its result on a sample by up to {error:.2g}, where values reach {size:.3g}"
    except tf.errors.OpError:
        share = np.inf
    text = (
        f"a TPU multiplies its float32 matrices in bfloat16. Simulated here, that {effect}; "
        "tf.config.experimental.enable_tensor_float_32_execution(False) turns it off"
    )
    return [] if share < _NOTICED else [Caution(text) if share > _LARGE else text]


class InBfloat16(Harmless):
    def plain(self, node: Node, inputs: list[Any]) -> Sequence[Any]:
        return super().plain(node, list(map(_rounded, inputs)) if is_product(node) else inputs)


def _rounded(x: tf.Tensor) -> tf.Tensor:
    """By its bits, since an optimizer may drop a pair of casts."""
    if x.dtype == tf.complex64:
        return tf.complex(_rounded(tf.math.real(x)), _rounded(tf.math.imag(x)))
    if x.dtype != tf.float32:
        return x
    nearest = tf.bitcast(tf.bitwise.bitwise_and(tf.bitcast(x, tf.int32) + (1 << 15), -(1 << 16)), tf.float32)
    return tf.where(tf.math.is_finite(x), nearest, x)


def _difference(exact: np.ndarray, rounded: np.ndarray) -> tuple[float, float, float]:
    """The largest error as a share of the largest value, and those two."""
    old, new = (np.nan_to_num(x.astype(np.complex128), posinf=0, neginf=0) for x in (exact, rounded))
    size = float(np.abs(old).max(initial=0))
    error = float(np.abs(new - old).max(initial=0)) if old.shape == new.shape else np.inf
    return error / max(size, 1e-30), error, size
