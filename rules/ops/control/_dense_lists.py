"""A TensorList held as two matrices.

A list's element shape is often unknown until the first write, inside a loop, whose variables must keep their rank.
So each element is kept flat, as one row of a matrix, and its shape as one row of another.
"""

from typing import Any, NamedTuple

import tensorflow as tf


class _Matrices(NamedTuple):
    #: The flat elements, padded on the right. What is missing on the right is zero.
    values: tf.Tensor
    #: Each element's rank and then its sizes, all plus one, so that the zeros of padding mean "unknown".
    shapes: tf.Tensor


class Dense(_Matrices):
    """Row `i + 1` of both matrices is element `i`. Row 0 is an element that was never written."""

    #: The tensor that the list was made from, while nothing has changed it. Reading from that takes one op.
    unstacked: tf.Tensor | None = None

    @property
    def length(self) -> tf.Tensor:
        return tf.shape(self.values)[0] - 1


def encoded(shape: tf.Tensor) -> tf.Tensor:
    return tf.concat([tf.shape(shape), shape], 0) + 1


def scattered(held: Dense, new: Dense, indices: tf.Tensor) -> Dense:
    """Writes the elements of `new` at `indices`. Of two writes to one place, the later stays."""
    height = tf.shape(held.values)[0]
    rows = tf.pad(indices + 1, [[1, 0]])
    new_height = tf.maximum(height, tf.reduce_max(rows) + 1)
    writer = tf.math.unsorted_segment_max(tf.range(tf.shape(rows)[0]), rows, new_height)
    both = Dense(*(tf.concat(alike(pair), 0) for pair in zip(held, new)))
    return picked(both, tf.where(writer > 0, height + writer, kept_rows(height, new_height)))


def alike(matrices: Any) -> list[tf.Tensor]:
    width = tf.reduce_max([tf.shape(matrix)[1] for matrix in matrices])
    return [tf.pad(matrix, [[0, 0], [0, width - tf.shape(matrix)[1]]]) for matrix in matrices]


def kept_rows(height: tf.Tensor, new_height: tf.Tensor) -> tf.Tensor:
    rows = tf.range(new_height)
    return tf.where(rows < height, rows, 0)


def picked(held: Dense, rows: tf.Tensor) -> Dense:
    return Dense(tf.gather(held.values, rows), tf.gather(held.shapes, rows))
