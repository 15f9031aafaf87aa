"""Weighted sums of nearby rows, which is what every resize does along each axis, and their transposes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfrewrite_rules._shapes import dims

# Up to here each tap is a gather of its own, which is faster and needs less memory than one gather and a sum.
_MAX_UNROLLED = 24
# Copying runs of fewer values than this costs more than transposing first.
_SHORT_RUN = 16


class Taps(NamedTuple):
    """New row `i` is the sum over `k` of `weights[i, k]` times old row `sources[i, k]`. Arrays or tensors."""

    sources: Any
    weights: Any


def resampled(x: tf.Tensor, taps: Taps, axis: int) -> tf.Tensor:
    old = x.shape[axis]
    if tf.is_tensor(taps.sources) or old is None:
        return _weighted_sum(x, taps, axis)

    # The gradient of a gather is a scatter, which is several times slower than gathering the other way.
    @tf.custom_gradient
    def apply(x: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        return _weighted_sum(x, taps, axis), lambda dy: resampled_back(tf.convert_to_tensor(dy), taps, old, axis)

    return apply(x)


def resampled_back(dy: tf.Tensor, taps: Taps, old: Any, axis: int) -> tf.Tensor:
    """The gradient of `resampled`, for an input of `old` rows."""
    if not (tf.is_tensor(taps.sources) or tf.is_tensor(old)):
        return _weighted_sum(dy, _transposed(taps, old), axis)
    rows = _swapped(dy, 0, axis)
    shape = dims(rows)
    parts = tf.reshape(rows, [shape[0], 1, -1]) * tf.expand_dims(tf.cast(taps.weights, dy.dtype), 2)
    sums = tf.math.unsorted_segment_sum(parts, taps.sources, old)
    return _swapped(tf.reshape(sums, [old, *shape[1:]]), 0, axis)


def _weighted_sum(x: tf.Tensor, taps: Taps, axis: int) -> tf.Tensor:
    run = x.shape[axis + 1 :].num_elements()
    if axis > 1 and run is not None and run < _SHORT_RUN:
        return _swapped(_weighted_sum(_swapped(x, 1, axis), taps, 1), 1, axis)
    sources, weights = taps
    count, trailing = sources.shape[1], [1] * (x.shape.rank - axis - 1)
    if count is None or count > _MAX_UNROLLED:
        weights = tf.cast(weights, x.dtype)
        return tf.reduce_sum(tf.gather(x, sources, axis=axis) * tf.reshape(weights, dims(weights) + trailing), axis + 1)
    if tf.is_tensor(weights):
        columns = zip(tf.unstack(sources, axis=1), tf.unstack(tf.reshape(weights, [-1, count, *trailing]), axis=1))
    else:
        columns = zip(sources.T, weights.T.reshape(count, -1, *trailing))
    terms = [tf.gather(x, rows, axis=axis) * tf.cast(weight, x.dtype) for rows, weight in columns]
    return sum(terms[1:], terms[0])


def _transposed(taps: Taps, old: int) -> Taps:
    readers, columns = np.nonzero(taps.weights)
    order = np.argsort(taps.sources[readers, columns], kind="stable")
    readers, columns = readers[order], columns[order]
    rows = taps.sources[readers, columns]
    slots = np.arange(len(rows)) - np.searchsorted(rows, rows)
    sources = np.zeros((old, slots.max(initial=0) + 1), np.int32)
    weights = np.zeros(sources.shape, taps.weights.dtype)
    sources[rows, slots], weights[rows, slots] = readers, taps.weights[readers, columns]
    # A spare tap reads a row that is read anyway, so that it brings in no NaN from elsewhere.
    return Taps(np.maximum.accumulate(sources, axis=1), weights)


def _swapped(x: tf.Tensor, a: int, b: int) -> tf.Tensor:
    return x if a == b else tf.transpose(x, [{a: b, b: a}.get(i, i) for i in range(x.shape.rank)])
