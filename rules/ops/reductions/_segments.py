"""Reductions by segment, and what to do where their number depends on the data."""

from typing import Any

import tensorflow as tf

from tfrewrite.extend import Capabilities, note
from tfrewrite_rules._shapes import dims


def size_from_data(target: Capabilities, size: str, remedy: str) -> None:
    """For a rule whose output has no static bound. TFLite sizes tensors at run time, and XLA while it compiles."""
    if target.uses_xla:
        again = "XLA compiles again for each new input, which a TPUStrategy step can't do"
        note(f"{size} depends on the data, so {again}; {remedy}")


def count_of(ids: tf.Tensor, target: Capabilities, remedy: str) -> Any:
    """One more than the largest id."""
    known = tf.get_static_value(ids)
    if known is not None:
        return int(known.max(initial=-1)) + 1
    size_from_data(target, "the number of rows in the result", remedy)
    return tf.maximum(tf.reduce_max(tf.cast(ids, tf.int32)) + 1, 0)


def as_rows(x: tf.Tensor, leading: int) -> tf.Tensor:
    """A matrix whose rows run over the first `leading` axes."""
    sizes = dims(x)
    return tf.reshape(x, [product(sizes[:leading]), product(sizes[leading:])])


def product(sizes: list[Any]) -> Any:
    total = 1
    for size in sizes:
        total = size if isinstance(total, int) and total == 1 else total * size
    return total


def per_row(values: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    """A vector, shaped to broadcast along the first axis of `like`."""
    return tf.reshape(values, [dims(values)[0]] + [1] * (len(dims(like)) - 1))


def sizes_of(ids: tf.Tensor, count: Any) -> tf.Tensor:
    return tf.math.unsorted_segment_sum(tf.ones_like(ids, tf.int32), ids, count)


def extremes(data: tf.Tensor, ids: tf.Tensor, count: Any, largest: bool) -> tf.Tensor:
    """Each segment's largest or smallest value, and zero for an empty one.

    The unsorted ops start from the last finite number, so they are wrong for a segment that is empty or holds only
    infinities. There the sum is right.
    """
    reduce = tf.math.unsorted_segment_max if largest else tf.math.unsorted_segment_min
    ordinary = data >= data.dtype.min if largest else data <= data.dtype.max
    found = tf.math.unsorted_segment_sum(tf.cast(ordinary, tf.int32), ids, count) > 0
    return tf.where(found, reduce(data, ids, count), tf.math.unsorted_segment_sum(data, ids, count))


def overwritten(rows: tf.Tensor, ids: tf.Tensor, updates: tf.Tensor) -> tf.Tensor:
    """The rows, with those named by `ids` replaced. Of equal ids the last wins, and negative ones are skipped."""
    count = dims(rows)[0]
    latest = tf.math.unsorted_segment_max(tf.range(dims(updates)[0]) + count, ids, count)
    return tf.gather(tf.concat([rows, updates], 0), tf.maximum(latest, tf.range(count)))
