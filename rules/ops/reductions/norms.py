"""Euclidean norms and isotonic regression."""

from typing import Any

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Sample
from tfrewrite_rules._samples import normal
from tfrewrite_rules._shapes import dims
from tfrewrite_rules.ops._loops import scanned
from tfrewrite_rules.ops.math._elementary import sqrt
from tfrewrite_rules.ops.math._real import with_gradient_of
from tfrewrite_rules.ops.reductions._segments import extremes, sizes_of

_ROWS = normal(2, 7)


@tfrewrite.rule(
    "EuclideanNorm", samples=[Sample(lambda x: tf.math.reduce_euclidean_norm(x, 1), _ROWS, targets=("tpu", "tflite"))]
)
def euclidean_norm_via_sum(x: tf.Tensor, axis: tf.Tensor, *, keep_dims: bool) -> tf.Tensor:
    """Takes the root of the sum of squares."""

    def norm(x: tf.Tensor) -> tf.Tensor:
        if x.dtype.is_integer:
            return _whole_root(tf.reduce_sum(x * x, axis, keep_dims))
        size = tf.abs(x) if x.dtype.is_complex else tf.cast(x, tf.float32) if x.dtype.size < 4 else x
        return tf.cast(sqrt(tf.reduce_sum(tf.square(size), axis, keep_dims)), x.dtype)

    return with_gradient_of(lambda x: tf.math.reduce_euclidean_norm(x, axis, keep_dims), norm, x)


def _whole_root(x: tf.Tensor) -> tf.Tensor:
    """Rounded down. One step of Newton's method makes up for the digits that float32 lacks."""
    guess = tf.maximum(tf.cast(tf.sqrt(tf.cast(x, tf.float32)), x.dtype), 1)
    root = (guess + x // guess) // 2
    return root - tf.cast(root * root > x, x.dtype)


@tfrewrite.rule(
    "IsotonicRegression",
    samples=[Sample(lambda x: tuple(tf.nn.isotonic_regression(x)), _ROWS, shapes=[[None, None]], targets="xla")],
)
def isotonic_regression_via_splitting(x: tf.Tensor, *, output_dtype: tf.DType) -> list[tf.Tensor]:
    """Splits all blocks at once, each where its running sum is furthest above its mean, until none can be split."""
    rows, length = dims(tf.ensure_shape(x, [None, None]))
    count = rows * length
    values = tf.reshape(tf.cast(x, tf.float64 if output_dtype == tf.float64 else tf.float32), [count])
    fixed, places = tf.stop_gradient(values), tf.range(count)
    rounding = 2 * np.finfo(values.dtype.as_numpy_dtype).eps

    def means(values: tf.Tensor, ids: tf.Tensor) -> tf.Tensor:
        sizes = tf.cast(tf.maximum(sizes_of(ids, count), 1), values.dtype)
        return tf.gather(tf.math.unsorted_segment_sum(values, ids, count) / sizes, ids)

    def split(_: Any, starts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        ids = tf.cumsum(starts) - 1
        excess = fixed - means(fixed, ids)
        excess -= means(excess, ids) + rounding * tf.abs(excess)
        gain = _sums_before(excess, starts)
        best = tf.equal(gain, tf.gather(extremes(gain, ids, count, True), ids)) & (gain > 0)
        first = tf.math.unsorted_segment_min(tf.where(best, places, count), ids, count)
        new = tf.equal(places, tf.gather(first, ids))
        return tf.reduce_any(new), tf.reshape(starts + tf.cast(new, tf.int32), [count])

    starts = tf.cast(tf.equal(places % tf.maximum(length, 1), 0), tf.int32)
    starts = tf.while_loop(lambda changed, _: changed, split, (tf.constant(True), starts))[1]
    fitted = tf.reshape(means(values, tf.cumsum(starts) - 1), [rows, length])
    return [tf.cast(fitted, output_dtype), tf.cumsum(tf.reshape(starts, [rows, length]), 1) - 1]


def _sums_before(values: tf.Tensor, starts: tf.Tensor) -> tf.Tensor:
    """The sum of the earlier values of each block. One running sum over all would lose the digits of small blocks."""

    def combine(earlier: tf.Tensor, later: tf.Tensor) -> tf.Tensor:
        return tf.where(later[..., :1] > 0, later, earlier + later)

    previous = tf.where(starts > 0, tf.zeros_like(values), tf.pad(values, [[1, 0]])[:-1])
    return scanned(combine, tf.stack([tf.cast(starts, values.dtype), previous], 1)[None])[0, :, 1]
