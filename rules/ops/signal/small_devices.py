"""Spectra for devices that have no Fourier transform."""

from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.extend import Node, Sample, lowering
from tfrewrite_rules import _complex as cx
from tfrewrite_rules import _fourier
from tfrewrite_rules._samples import normal
from tfrewrite_rules._shapes import constant

_LONGEST = 4096


def _is_only_sized(node: Node) -> bool:
    return {op.type for op in node.outputs[0].tensor.consumers()} == {"ComplexAbs"}


def _length(node: Node) -> int | None:
    """Of a real transform of which only the sizes are used."""
    if node.type != "RFFT" or not _is_only_sized(node):
        return None
    lengths = tf.get_static_value(node.inputs[1].tensor)
    return int(lengths[0]) if lengths is not None and 0 < lengths[0] <= _LONGEST and node.inputs[0].shape[-1] else None


@lowering(
    when=lambda node: _length(node) is not None,
    targets="tflite-int8",
    samples=[Sample(lambda x: tf.abs(tf.signal.rfft(x, [12])), normal(2, 10))],
)
def spectrum_via_matrices(node: Node, inputs: list[Any]) -> list[Any] | None:
    """Multiplies by all the cosines and sines at once, since in integers each stage of a fast transform would round."""
    if node.type == "ComplexAbs" and isinstance(inputs[0], cx.Pair):
        return [tf.sqrt(tf.square(inputs[0].re) + tf.square(inputs[0].im))]
    if (length := _length(node)) is None:
        return None
    x, places = inputs[0], np.arange(inputs[0].shape[-1])[:, None]
    turns = np.exp(-2j * np.pi * places * np.arange(length // 2 + 1) / length) * (places < length)
    return [cx.Pair(*(tf.tensordot(x, tf.constant(part, x.dtype), 1) for part in (turns.real, turns.imag)))]


@lowering(
    when=lambda node: node.type in ("RFFT", "RFFT2D") and _is_only_sized(node),
    targets="tflite-micro",
    samples=[Sample(lambda x: tf.abs(tf.signal.rfft(x)), normal(2, 16))],
)
def spectrum_via_small_matrices(node: Node, inputs: list[Any]) -> list[Any] | None:
    """Takes log n products with small matrices, also at the lengths for which TFLite has a kernel."""
    if node.type == "ComplexAbs" and isinstance(inputs[0], cx.Pair):
        return [cx.magnitude(inputs[0])]
    if node.type not in ("RFFT", "RFFT2D") or not _is_only_sized(node):
        return None
    return [_fourier.rfft(inputs[0], constant(inputs[1], "length").tolist())]
