"""What scikit-learn's metrics share: samples with weights, and classes whose number isn't known while tracing."""

import functools
import re
from typing import Any

import tensorflow as tf

from tfrewrite import Decline
from tfrewrite.extend.arrays import raises
from tfrewrite_rules._shapes import dims
from tfrewrite_rules.calls._arguments import double, invalid, library, rejected, rows, same_size, tensor
from tfrewrite_rules.calls._ties import Ties


@functools.cache
def release() -> tuple[int, ...]:
    """That of the scikit-learn whose call is being translated."""
    return tuple(map(int, re.findall(r"\d+", library("sklearn").__version__)[:2]))


class Batch:
    """A metric's two arrays and its weights, checked as scikit-learn checks them.

    Rows that a mask leaves out have weight 0 and repeat a row that it keeps, so they bring no class of their own.
    """

    def __init__(self, y_true: Any, y_other: Any, sample_weight: Any = None) -> None:
        arrays, keep = rows(y_true, y_other, *([] if sample_weight is None else [sample_weight]))
        self.truth, self.other = arrays[:2]
        self.keep = keep
        if max(self.truth.shape.rank, self.other.shape.rank) > 2:
            rejected("its arrays must have one or two dimensions")
        self.size = dims(self.truth)[0]
        #: 1 for each row that counts.
        self.kept = tf.ones([self.size], tf.float64) if keep is None else tf.cast(keep, tf.float64)
        self.sample_weight = None if sample_weight is None else vector(arrays[2])
        self.weight = self.kept if sample_weight is None else self.kept * double(self.sample_weight)
        for array in arrays:
            if array.dtype.is_floating:
                invalid(~tf.math.is_finite(array), "Input contains NaN or infinity")
        if keep is not None or sample_weight is not None or self.truth.shape[0] in (None, 0):
            raises(tf.reduce_all(tf.equal(self.weight, 0)), ValueError, "Found no sample of non-zero weight")

    def are_tables(self) -> bool:
        """Whether both arrays have several columns, rather than one."""
        if any(is_vector(x) for x in (self.truth, self.other)):
            return False
        same_size(width(self.truth), width(self.other), "the arrays have different numbers of columns")
        return True

    def mean(self, values: tf.Tensor, normalize: bool = True) -> tf.Tensor:
        """The weighted mean, or sum, of the rows."""
        weight = self.weight if values.shape.rank == 1 else self.weight[:, None]
        total = tf.reduce_sum(tf.cast(values, tf.float64) * weight, 0)
        return total / tf.reduce_sum(self.weight) if normalize else total


def is_vector(x: tf.Tensor) -> bool:
    return x.shape.rank == 1 or x.shape[1] == 1


def width(x: tf.Tensor) -> int:
    if x.shape.rank == 2 and x.shape[1] is None:
        raise Decline("the number of columns of its input is unknown; declare it with tf.ensure_shape")
    return 1 if x.shape.rank == 1 else x.shape[1]


def vector(x: tf.Tensor) -> tf.Tensor:
    """Of a vector or a single column."""
    if x.shape.rank == 1:
        return x
    if x.shape.rank != 2:
        rejected(f"it needs a vector or a column, not the shape {x.shape}")
    same_size(dims(x)[1], 1, "y should be a 1d array or a single column")
    return x[:, 0]


def discrete(y: tf.Tensor) -> tf.Tensor:
    """Class labels as integers."""
    if y.dtype.is_floating:
        invalid(tf.not_equal(y, tf.floor(y)), "continuous targets are not supported")
    return tf.cast(y, tf.int64)


def label_list(labels: Any) -> tf.Tensor:
    labels = tensor(labels)
    if labels.shape.rank != 1 or labels.shape[0] == 0:
        rejected("`labels` must be a list of at least one label")
    return discrete(labels)


def two_classes(y: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The lower and the higher label, which are equal where there is only one."""
    low, high = tf.reduce_min(y), tf.reduce_max(y)
    invalid(tf.not_equal(y, low) & tf.not_equal(y, high), "the target is multiclass, where it must be binary")
    return low, high


def indicators(batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
    """The true and the predicted table of a multilabel problem."""
    true, predicted = discrete(batch.truth), discrete(batch.other)
    two_classes(true)
    two_classes(predicted)
    return true, predicted


def positives(y: tf.Tensor, pos_label: Any = None) -> tf.Tensor:
    """Which labels are the positive one. Unless it is named, labels must be 0 and 1, or -1 and 1."""
    if pos_label is not None:
        return tf.equal(y, tf.cast(tensor(pos_label), y.dtype))
    low, high = two_classes(y)
    usual = (low >= -1) & (high <= 1) & (tf.equal(high, 1) | tf.equal(low, high))
    invalid(~usual, "y_true must take values in {0, 1} or {-1, 1} unless pos_label is given")
    return tf.equal(y, 1)


def class_slots(y: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """For a vector of n labels: a slot below n for each, in the labels' order, and which of the n slots are used."""
    size = dims(y)[0]
    above = y - tf.reduce_min(y)

    def by_sorting() -> tf.Tensor:
        ties = Ties(y[None])
        return ties.unsorted(ties.groups)[0]

    # Labels are nearly always small numbers, which need no sort.
    compact = tf.reduce_all((above >= 0) & (above < tf.cast(size, y.dtype)))
    slots = tf.cond(compact, lambda: tf.cast(above, tf.int32), by_sorting)
    slots.set_shape(y.shape)
    return slots, tf.math.unsorted_segment_sum(tf.ones_like(slots), slots, size) > 0


def class_columns(y: tf.Tensor, count: int, labels: Any = None, *, ordered: bool = False) -> tf.Tensor:
    """A boolean column for each of `count` classes, in sorted order: those in `labels`, or else those in y."""
    message = "the number of classes differs from the number of columns of the scores"
    if labels is None:
        slots, used = class_slots(y)
        numbers = tf.cumsum(tf.cast(used, tf.int32))
        invalid(tf.not_equal(numbers[-1], count), f"{message}; name them all in `labels`")
        return tf.equal(tf.gather(numbers, slots)[:, None], tf.range(1, count + 1))
    labels = label_list(labels)
    same_size(dims(labels)[0], count, message)
    classes = labels if ordered else tf.math.top_k(labels, count).values[::-1]
    invalid(classes[1:] <= classes[:-1], "`labels` must be unique" + " and ordered" * ordered)
    columns = tf.equal(y[:, None], classes)
    invalid(~tf.reduce_any(columns, 1), "y_true contains labels not in `labels`")
    return columns
