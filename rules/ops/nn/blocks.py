"""The move from space to batch, on which dilated 3-D convolutions rest, for any number of axes."""

from typing import Any

import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Sample
from tfrewrite_rules._pixels import entries
from tfrewrite_rules._samples import normal
from tfrewrite_rules._shapes import constant, dims

_MARGINS = [[1, 0], [0, 0], [1, 1]]


def _margins(pairs: tf.Tensor, count: int) -> list[list[Any]]:
    known = tf.get_static_value(pairs)
    return [entries(tf.cast(pairs[i], tf.int32), 2) for i in range(count)] if known is None else known.tolist()


def _to_batch(x: tf.Tensor) -> tf.Tensor:
    return tf.space_to_batch(x, [2, 2, 3], _MARGINS)


@tfrewrite.rule("SpaceToBatchND", samples=[Sample(_to_batch, normal(2, 3, 2, 4, 2), targets="tflite")])
def space_to_batch_via_transposes(x: tf.Tensor, block_shape: tf.Tensor, paddings: tf.Tensor) -> tf.Tensor:
    """Pads each axis, splits it, and moves its position in the block before the batch."""
    blocks = constant(block_shape, "block_shape").tolist()
    for axis, block, margin in reversed(list(zip(range(1, 9), blocks, _margins(paddings, len(blocks))))):
        shape = dims(x)
        view = tf.pad(tf.reshape(x, [tf.reduce_prod(shape[:axis]), shape[axis], -1]), [[0, 0], margin, [0, 0]])
        length = (shape[axis] + margin[0] + margin[1]) // block
        moved = tf.transpose(tf.reshape(view, [dims(view)[0], length, block, -1]), [2, 0, 1, 3])
        x = tf.reshape(moved, [block * shape[0], *shape[1:axis], length, *shape[axis + 1 :]])
    return x
