"""Reductions, scans, searches and softmaxes in the forms that TFLite's GPU delegates run."""

import itertools

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Node, emit, note
from tfrewrite_rules._samples import normal
from tfrewrite_rules._shapes import constant
from tfrewrite_rules.ops.gpu._blocks import (
    STATIC,
    along,
    apart,
    as_four,
    chosen,
    joined,
    limited,
    picked,
    positions,
    sample,
    shaped,
    sizes,
    view,
)

_EXACT_IN_FLOAT16 = 2048
_EXACT_IN_FLOAT32 = 1 << 24
_MAX_PASSES = 32


@tfrewrite.rule(
    ["Sum", "Prod", "Max", "Min", "Mean", "All", "Any"],
    targets=STATIC,
    samples=sample(lambda x: tf.reduce_mean(x, [0, 1, -1]), normal(2, 3, 2, 2, 3)),
)
def gpu_reduce(x: tf.Tensor, axes: tf.Tensor, *, node: Node) -> tf.Tensor:
    """Reduces one run of neighbouring axes at a time, on four axes."""
    shape = sizes(x)
    reduced = {int(axis) % len(shape) for axis in np.ravel(constant(axes, "axis"))}
    runs = [list(run) for inside, run in itertools.groupby(range(len(shape)), reduced.__contains__) if inside]
    if node.type == "Mean" and len(runs) > 1 and not x.dtype.is_floating:
        raise tfrewrite.Decline("a mean of integers can't be taken in steps")
    for run in runs:
        (x,) = emit(node, [view(x, run[0], run[-1] + 1), tf.constant([2])], keep_dims=True, Tidx=tf.int32)
        shape = [1 if axis in run else size for axis, size in enumerate(shape)]
        x = shaped(x, shape)
    return shaped(x, sizes(node.outputs[0]))


@tfrewrite.rule(
    ["ArgMax", "ArgMin"], targets=STATIC, samples=sample(lambda x: tf.argmin(tf.round(x), 1, tf.int32), normal(3, 6))
)
def gpu_argmax(x: tf.Tensor, axis: tf.Tensor, *, output_type: tf.DType, node: Node) -> tf.Tensor:
    """Takes the first position that holds the extreme."""
    x = view(tf.cast(x, tf.float32) if x.dtype == tf.bool else x, int(constant(axis, "axis")) % len(sizes(x)))
    extreme = (tf.reduce_max if node.type == "ArgMax" else tf.reduce_min)(x, 2, True)
    first = _first(tf.equal(x, extreme)) if sizes(x)[2] > 1 else tf.zeros_like(x, tf.float32)
    return tf.cast(shaped(tf.cast(first, tf.int32), sizes(node.outputs[0])), output_type)


@tfrewrite.rule(
    "TopKV2",
    targets=STATIC,
    samples=[
        *sample(lambda x: tuple(tf.math.top_k(tf.round(x), 5)), normal(2, 6)),
        *sample(lambda x: tuple(tf.math.top_k(tf.round(x), 2)), normal(2, 70)),
    ],
)
def gpu_top_k(x: tf.Tensor, k: tf.Tensor, *, node: Node) -> list[tf.Tensor]:
    """Ranks a short row by comparing all pairs, and takes the largest of a long one k times."""
    count, result = int(constant(k, "k")), sizes(node.outputs[0])
    rows = view(x, len(sizes(x)) - 1)
    _, height, length, _ = sizes(rows)
    found = _largest_in_turn(rows, count) if count <= min(_MAX_PASSES, length // 16) else _largest_by_rank(rows, count)
    indices = tf.cast(found, tf.int32)
    flat = indices + np.arange(height, dtype="int32").reshape(1, height, 1, 1) * length
    values = picked(shaped(x, [height * length]), 0, shaped(flat, [height * count]))
    return [shaped(values, result), tf.cast(shaped(indices, result), node.outputs[1].dtype)]


@tfrewrite.rule("Cumsum", targets=STATIC, samples=sample(lambda x: tf.cumsum(x, 0, True, True), normal(5, 3)))
def gpu_cumsum(x: tf.Tensor, axis: tf.Tensor, *, exclusive: bool, reverse: bool) -> tf.Tensor:
    """Sums forwards along an inner axis, between reversals and after a shift; integers by doubling steps."""

    def scanned(part: tf.Tensor) -> tf.Tensor:
        length = sizes(part)[2]
        order = range(length)[:: -1 if reverse else 1]
        part = picked(part, 2, order)
        part = _delayed(part, 1) if exclusive else part
        if part.dtype.is_floating:
            return picked(tf.cumsum(part, 2), 2, order)
        for step in range((length - 1).bit_length()):
            part += _delayed(part, 1 << step)
        return picked(part, 2, order)

    return along(x, int(constant(axis, "axis")) % len(sizes(x)), scanned)


@tfrewrite.rule("LogSoftmax", targets=STATIC, samples=sample(tf.nn.log_softmax, 30 * normal(3, 5)))
def gpu_log_softmax(x: tf.Tensor) -> tf.Tensor:
    """Subtracts the largest value, and then the logarithm of the sum of exponentials."""
    rows = shaped(x, as_four(sizes(x)))
    rows -= apart(tf.reduce_max(rows, 3, True))
    return shaped(rows - tf.math.log(tf.reduce_sum(tf.exp(rows), 3, True)), sizes(x))


@tfrewrite.rule("Softmax", targets=STATIC, samples=sample(tf.nn.softmax, normal(5)))
def gpu_softmax(x: tf.Tensor) -> tf.Tensor:
    """Works on four axes."""
    return shaped(tf.nn.softmax(apart(shaped(x, as_four(sizes(x))))), sizes(x))


@tfrewrite.rule(
    ["SoftmaxCrossEntropyWithLogits", "SparseSoftmaxCrossEntropyWithLogits"],
    targets=STATIC,
    samples=sample(lambda x: tf.nn.sparse_softmax_cross_entropy_with_logits([1, 0, 4], x), normal(3, 5)),
)
def gpu_cross_entropy(logits: tf.Tensor, labels: tf.Tensor) -> list[tf.Tensor]:
    """Weighs the log-softmax by the labels."""
    logs = gpu_log_softmax(logits)
    if labels.dtype.is_floating:
        return [-tf.reduce_sum(labels * logs, 1), tf.exp(logs) - labels]
    dense = tf.one_hot(labels, sizes(logits)[1], dtype=logits.dtype)
    return [-tf.reduce_sum(chosen(dense > 0, logs, 0.0), 1), tf.exp(logs) - dense]


def _first(hits: tf.Tensor) -> tf.Tensor:
    """The first position on the third axis that is true, as a float, which older delegates need."""
    length = sizes(hits)[2]
    if length > _EXACT_IN_FLOAT32:
        raise tfrewrite.Decline(f"float32 can't count its {length:,} positions")
    if length > _EXACT_IN_FLOAT16:
        note(
            f"float16 can't count {length:,} positions exactly; turn off the GPU delegate's loss of precision",
            matters=True,
        )
    countdown = np.arange(length, dtype="float32")[::-1].reshape(1, 1, length, 1)
    return length - 1 - tf.reduce_max(tf.cast(hits, tf.float32) * countdown, 2, True)


def _largest_in_turn(rows: tf.Tensor, count: int) -> tf.Tensor:
    lowest, found = tf.reduce_min(rows, 2, True), []
    free = tf.constant(np.ones(sizes(rows), bool))
    for turn in range(count):
        left = chosen(free, rows, lowest) if turn else rows
        hits = tf.equal(left, tf.reduce_max(left, 2, True))
        found.append(_first(hits & free if turn else hits))
        others = tf.not_equal(found[-1], positions(sizes(rows)[2], 2))
        free = free & others if turn else others
    return joined(found, 2)


def _largest_by_rank(rows: tf.Tensor, count: int) -> tf.Tensor:
    _, height, length, _ = sizes(rows)
    limited(height, length, length)
    if length == 1:
        return tf.zeros_like(rows, tf.float32)
    others = shaped(rows, [1, height, 1, length])
    earlier = tf.constant(np.tril(np.ones([1, 1, length, length], "float32"), -1))
    ahead = tf.cast(others > rows, tf.float32) + tf.cast(tf.equal(others, rows), tf.float32) * earlier
    return _first(tf.equal(tf.reduce_sum(ahead, 3, True), positions(count, 3)))


def _delayed(part: tf.Tensor, steps: int) -> tf.Tensor:
    _, height, length, width = sizes(part)
    zeros = tf.zeros([1, height, steps, width], part.dtype)
    return joined([zeros, picked(part, 2, range(length - steps))], 2) if steps < length else zeros
