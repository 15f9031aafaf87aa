"""The moves between space and batch, on which dilated convolutions rest, for any number of axes."""

import math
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
        outer, inner = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
        view = tf.pad(tf.reshape(x, [outer, shape[axis], inner]), [[0, 0], margin, [0, 0]])
        length = (shape[axis] + margin[0] + margin[1]) // block
        moved = tf.transpose(tf.reshape(view, [outer, length, block, inner]), [2, 0, 1, 3])
        x = tf.reshape(moved, [block * shape[0], *shape[1:axis], length, *shape[axis + 1 :]])
    return x


def _to_space(x: tf.Tensor) -> tf.Tensor:
    return tf.batch_to_space(tf.tile(tf.boolean_mask(x, x[:, 0, 0] > 0), [1, 1, 2]), [1], [[1, 0]])


@tfrewrite.rule("BatchToSpaceND", targets="xla", samples=[Sample(_to_space, normal(6, 3, 2), targets="xla")])
def batch_to_space_via_transposes(x: tf.Tensor, block_shape: tf.Tensor, crops: tf.Tensor) -> tf.Tensor:
    """Moves each position in the block from before the batch into its axis, and crops that."""
    blocks = constant(block_shape, "block_shape").tolist()
    for axis, block, (before, after) in zip(range(1, 9), blocks, _margins(crops, len(blocks))):
        batch, *rest = dims(x)
        batch //= block
        parts = tf.reshape(x, [block, batch, *rest])
        moved = tf.transpose(parts, [*range(1, axis + 2), 0, *range(axis + 2, len(rest) + 2)])
        length = rest[axis - 1] * block
        x = tf.reshape(moved, [batch, *rest[: axis - 1], length, *rest[axis:]])
        x = x[(*[slice(None)] * axis, slice(before, length - after))]
    return x
