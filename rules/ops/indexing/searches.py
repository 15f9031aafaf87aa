"""Searches in sorted rows, and picks by rank."""

from typing import Any

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Node, Sample
from tfrewrite_rules._samples import integers, normal
from tfrewrite_rules._shapes import dims
from tfrewrite_rules.ops._loops import insertion_points
from tfrewrite_rules.ops.math._real import with_gradient_of

_SCORES = normal(3, 5)


@tfrewrite.rule(
    ("LowerBound", "UpperBound"),
    samples=[
        Sample(
            lambda rows, x: tf.searchsorted(rows, x),
            np.sort(integers(0, 9, 2, 6)),
            integers(-1, 10, 2, 4),
            shapes=[[2, None], [2, None]],
            targets=("xla", "tflite"),
        )
    ],
)
def searchsorted_via_bisection(rows: tf.Tensor, values: tf.Tensor, *, out_type: tf.DType, node: Node) -> tf.Tensor:
    """Halves the interval of all values at once, in log n steps."""
    rows, values = (tf.ensure_shape(tf.stop_gradient(x), [None, None]) for x in (rows, values))
    return tf.cast(insertion_points(rows, values, after_equals=node.type == "UpperBound"), out_type)


@tfrewrite.rule(
    ("InTopK", "InTopKV2"),
    samples=[Sample(lambda x, i: tf.math.in_top_k(i, x, 2), _SCORES, integers(0, 5, 3), targets="tflite")],
)
def in_top_k_via_count(predictions: tf.Tensor, targets: tf.Tensor, k: Any) -> tf.Tensor:
    """Counts the classes that score higher. As in the op, a row with a score that is not finite is false."""
    predictions, targets = tf.ensure_shape(predictions, [None, None]), tf.ensure_shape(targets, [None])
    known = (targets >= 0) & (targets < tf.cast(dims(predictions)[1], targets.dtype))
    own = tf.gather(predictions, tf.where(known, tf.cast(targets, tf.int32), 0)[:, None], batch_dims=1)
    higher = tf.reduce_sum(tf.cast(predictions > own, tf.int32), 1)
    return known & (higher < tf.cast(k, tf.int32)) & tf.reduce_all(tf.abs(predictions) <= tf.float32.max, 1)


@tfrewrite.rule(
    "NthElement",
    samples=[Sample(lambda x: tf.raw_ops.NthElement(input=x, n=1), _SCORES, shapes=[[None, None]], targets="xla")],
)
def nth_element_via_top_k(x: tf.Tensor, n: tf.Tensor, *, reverse: bool) -> tf.Tensor:
    """Takes the last of the largest values."""
    length, known = dims(x)[-1], tf.get_static_value(n)
    place = n if known is None else int(known)
    place = place if reverse else length - 1 - place
    return with_gradient_of(
        lambda x: tf.raw_ops.NthElement(input=x, n=n, reverse=reverse),
        lambda x: tf.gather(tf.math.top_k(x, length if known is None else place + 1).values, place, axis=-1),
        x,
    )


@tfrewrite.rule(
    "ApproxTopK", samples=[Sample(lambda x: tuple(tf.math.approx_min_k(x, 2, 0)), _SCORES, targets="tflite")]
)
def approximate_top_k_via_exact(
    x: tf.Tensor, *, k: int, reduction_dimension: int, is_max_k: bool, aggregate_to_topk: bool
) -> list[tf.Tensor]:
    """Takes the exact top k, as the op does anywhere but on a TPU."""
    if not aggregate_to_topk:
        raise tfrewrite.Decline("it needs aggregate_to_topk=True")
    order = list(range(len(dims(x))))
    order[reduction_dimension], order[-1] = order[-1], order[reduction_dimension]
    values, indices = tf.math.top_k(tf.transpose(x if is_max_k else -x, order), k)
    return [tf.transpose(values if is_max_k else -values, order), tf.transpose(indices, order)]


@tfrewrite.rule(
    "ListDiff",
    samples=[Sample(lambda x, y: tuple(tf.raw_ops.ListDiff(x=x, y=y)), *integers(0, 6, 2, 5), targets="tflite")],
)
def list_difference_via_unique(x: tf.Tensor, y: tf.Tensor, *, out_idx: tf.DType) -> list[tf.Tensor]:
    """Numbers the distinct values of y and then of x, and keeps those of x that get a new number."""
    ids, known = tf.unique(tf.concat([y, x], 0)).idx, tf.size(y)
    last = tf.reduce_max(tf.where(tf.range(tf.size(ids)) < known, ids, -1))
    kept = tf.where(ids[known:] > last)[:, 0]
    return [tf.gather(x, kept), tf.cast(kept, out_idx)]
