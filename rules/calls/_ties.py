"""Groups of equal values, from one sort and one scan. Searching a sorted array is quadratic under XLA."""

import math
from collections.abc import Callable

import tensorflow as tf

from tfrewrite_rules._shapes import dims
from tfrewrite_rules._xla import traced_for_xla


def _for_sorting(keys: tf.Tensor) -> tf.Tensor:
    """XLA sorts -0.0 apart from 0.0. And it sorts integers twice as fast, so it gets some in the same order."""
    if keys.dtype != tf.float32 or not traced_for_xla():
        return tf.where(tf.equal(keys, 0), tf.zeros([], keys.dtype), keys)
    bits = tf.bitcast(tf.stop_gradient(keys), tf.int32)
    return tf.where(bits < 0, tf.int32.min - bits, bits)


class Ties:
    """Sorts each row of a matrix, stably, and numbers its distinct values from 0.

    An array "by group" has the matrix's shape. Each row's groups come first, and the rest is padding.
    NaN counts as the infinity that is sorted last.
    """

    def __init__(self, matrix: tf.Tensor, *, descending: bool = False) -> None:
        self._shape = height, width = dims(matrix)
        if matrix.dtype.is_floating:
            keys = tf.cast(matrix, tf.float64 if matrix.dtype == tf.float64 else tf.float32)
            keys = keys if descending else -keys
            keys = _for_sorting(tf.where(tf.equal(keys, keys), keys, tf.constant(-math.inf, keys.dtype)))
        else:
            if matrix.dtype == tf.uint64:
                matrix = tf.bitcast(matrix, tf.int64) + tf.int64.min
            keys = tf.cast(matrix, tf.int64 if matrix.dtype.size == 8 or matrix.dtype == tf.uint32 else tf.int32)
            keys = keys if descending else -1 - keys
        keys, order = tf.math.top_k(keys, width)
        starts = tf.not_equal(keys, tf.concat([keys[:, :1], keys[:, :-1]], 1))
        #: The group of each place in the sorted rows.
        self.groups = tf.cumsum(tf.cast(starts, tf.int32), axis=1)
        offsets = tf.range(height)[:, None] * width
        self._sources, self._segments = order + offsets, self.groups + offsets

    def present(self) -> tf.Tensor:
        """By group: false for the padding."""
        return tf.range(self._shape[1]) <= tf.reduce_max(self.groups, 1, keepdims=True)

    def sorted(self, values: tf.Tensor) -> tf.Tensor:
        """Values that go with the matrix's elements, in the sorted order."""
        return tf.gather(tf.reshape(tf.broadcast_to(values, self._shape), [-1]), self._sources)

    def unsorted(self, values: tf.Tensor) -> tf.Tensor:
        """The inverse of `sorted`."""
        return self._scatter(tf.math.unsorted_segment_sum, values, self._sources)

    def totals(self, values: tf.Tensor) -> tf.Tensor:
        """By group: the sum of values that go with the matrix's elements."""
        return self._scatter(tf.math.unsorted_segment_sum, self.sorted(values), self._segments)

    def largest(self, values: tf.Tensor) -> tf.Tensor:
        """By group: the largest of them."""
        return self._scatter(tf.math.unsorted_segment_max, self.sorted(values), self._segments)

    def spread(self, by_group: tf.Tensor) -> tf.Tensor:
        """Gives each element of the matrix its group's value."""
        return self.unsorted(tf.gather(tf.reshape(by_group, [-1]), self._segments))

    def _scatter(self, reduce: Callable[..., tf.Tensor], values: tf.Tensor, places: tf.Tensor) -> tf.Tensor:
        height, width = self._shape
        return tf.reshape(reduce(tf.reshape(values, [-1]), tf.reshape(places, [-1]), height * width), self._shape)
