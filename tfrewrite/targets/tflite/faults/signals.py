"""Fourier transforms that convert, and then fail or are wrong."""

import numpy as np
import tensorflow as tf

from tfrewrite.engine.graph import Node


def _real_transform(node: Node) -> str | None:
    lengths = _possible_lengths(node)
    if lengths is None:
        return "fails unless its length is a power of two, which is not known before it runs"
    if np.any(lengths & (lengths - 1)):
        return "fails unless its length is a power of two"
    if np.any(lengths[..., -1] < 2):
        return "is wrong for a length of 1"
    parts = [op for op in node.outputs[0].tensor.consumers() if op.type == "Imag"]
    if any(op.type == "Atan2" for part in parts for op in part.outputs[0].consumers()):
        return "gives a phase of -pi for pi in its first and last bins"
    return None


def _possible_lengths(node: Node) -> np.ndarray | None:
    """The lengths if they are constant, or the constant table that they are picked from."""
    lengths = node.inputs[1]
    if lengths.node is not None and lengths.node.type == "GatherV2" and lengths.node.inputs[0].shape.rank == 2:
        lengths = lengths.node.inputs[0]
    known = tf.get_static_value(lengths.tensor)
    return None if known is None else np.asarray(known)


def _of_cast(node: Node) -> str | None:
    source = node.inputs[0].node
    while source is not None and source.type == "Identity":
        source = source.inputs[0].node
    return "fails on a real tensor cast to complex" if source is not None and source.type == "Cast" else None


FAULTS = {"RFFT": _real_transform, "RFFT2D": _real_transform, "FFT": _of_cast}
