"""Reductions that have no kernel in integers, or none in TFLite Micro."""

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Node, Sample, note
from tfrewrite_rules._samples import normal
from tfrewrite_rules._shapes import constant
from tfrewrite_rules.ops.gpu._blocks import along, joined, limited, picked, shaped, sizes

SMALL = ("tflite-int8", "tflite-micro")


@tfrewrite.rule("Prod", targets=SMALL, samples=[Sample(lambda x: tf.reduce_prod(x, [0, 2]), normal(2, 3, 5))])
def product_by_halves(x: tf.Tensor, axes: tf.Tensor, *, node: Node) -> tf.Tensor:
    """Multiplies one half of each axis by the other, until one value is left."""
    if 0 in sizes(x):
        raise tfrewrite.Decline("it is empty")
    for axis in {int(axis) % len(sizes(x)) for axis in np.ravel(constant(axes, "axis"))}:
        while (length := sizes(x)[axis]) > 1:
            half = length // 2
            paired = picked(x, axis, range(half)) * picked(x, axis, range(half, 2 * half))
            x = joined([paired, picked(x, axis, range(2 * half, length))], axis) if length % 2 else paired
    return shaped(x, sizes(node.outputs[0]))


@tfrewrite.rule("Cumsum", targets="tflite-int8", samples=[Sample(lambda x: tf.cumsum(x, 0, True, True), normal(5, 3))])
def cumsum_via_matrix(x: tf.Tensor, axis: tf.Tensor, *, exclusive: bool, reverse: bool) -> tf.Tensor:
    """Multiplies by a triangle of ones, which rounds once where a scan would at each step."""
    if not x.dtype.is_floating:
        raise tfrewrite.Decline("it is for floats")
    axis = int(constant(axis, "axis")) % len(sizes(x))
    length = sizes(x)[axis]
    limited(length, length)
    ones = np.tri(length, k=-exclusive, dtype=x.dtype.as_numpy_dtype)
    note("an infinity or a NaN in the running sum would spread to the values before it")
    return along(x, axis, lambda part: tf.linalg.matrix_transpose(_times(part, ones if reverse else ones.T)))


def _times(part: tf.Tensor, matrix: np.ndarray) -> tf.Tensor:
    return tf.matmul(tf.linalg.matrix_transpose(part), tf.constant(matrix))
