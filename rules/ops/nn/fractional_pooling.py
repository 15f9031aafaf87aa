"""Fractional pooling, whose windows are of two sizes in a random order."""

from typing import Any

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Node, Sample, note
from tfrewrite_rules._pixels import early, floats, with_rank
from tfrewrite_rules._samples import normal
from tfrewrite_rules._shapes import dims
from tfrewrite_rules._taps import Taps, resampled, resampled_back
from tfrewrite_rules._windows import maxima, result_shape, summed_at

_IMAGES = normal(2, 7, 9, 2)
_RATIO = [1, 1.5, 2.2, 1]


def _gradient_of(pool: Any) -> Any:
    return lambda x: tf.gradients(pool(x, _RATIO, overlapping=True, seed=3)[0] ** 2, x)[0]


@tfrewrite.rule(
    ["FractionalMaxPool", "FractionalAvgPool"],
    samples=[
        Sample(lambda x: tuple(tf.nn.fractional_max_pool(x, _RATIO, seed=1)), _IMAGES, targets="tpu"),
        Sample(lambda x: tf.nn.fractional_avg_pool(x, _RATIO)[0], _IMAGES, targets="tflite"),
    ],
)
def fractional_pool_via_gather(
    x: tf.Tensor, *, pooling_ratio: list[float], pseudo_random: bool, overlapping: bool, deterministic: bool, node: Node
) -> list[tf.Tensor]:
    """Gathers each window's rows and columns. With a seed the windows are the op's own; without, they are drawn."""
    x = with_rank(x, 4)
    lengths = _known(x.shape[1:3])
    if deterministic:
        bounds = _seeded_bounds(lengths, node)
    else:
        note("the windows of fractional pooling come from another random stream")
        bounds = [_random_bounds(n, ratio, pseudo_random) for n, ratio in zip(lengths, pooling_ratio[1:3])]
    taps = {axis: _taps(bounds[axis - 1], lengths[axis - 1], overlapping) for axis in (1, 2)}
    if node.type == "FractionalMaxPool":
        x, _ = maxima(x, {axis: taps[axis].sources for axis in taps})
    elif x.dtype.is_floating:
        x = resampled(resampled(x, taps[1], 1), taps[2], 2)
    else:
        raise tfrewrite.Decline("it averages integers; cast them to float32 first")
    # The op declares its sequences one shorter than they are, so their true shape must stay out of sight.
    return [x, *(tf.compat.v1.placeholder_with_default(tf.cast(sequence, tf.int64), [None]) for sequence in bounds)]


@tfrewrite.rule(
    "FractionalMaxPoolGrad", samples=[Sample(_gradient_of(tf.nn.fractional_max_pool), _IMAGES, targets="xla")]
)
def fractional_max_gradient_via_argmax(
    x: tf.Tensor, pooled: tf.Tensor, grad: tf.Tensor, rows: tf.Tensor, columns: tf.Tensor, *, overlapping: bool
) -> tf.Tensor:
    """Adds each gradient to its window's first largest value."""
    x = with_rank(x, 4)
    taps = _taps_of_gradient(grad, (rows, columns), x.shape[1:3], overlapping)
    return summed_at(grad, maxima(x, {axis: taps[axis].sources for axis in taps})[1], dims(x))


@tfrewrite.rule(
    "FractionalAvgPoolGrad", samples=[Sample(_gradient_of(tf.nn.fractional_avg_pool), _IMAGES, targets="xla")]
)
def fractional_average_gradient_via_taps(
    input_shape: tf.Tensor, grad: tf.Tensor, rows: tf.Tensor, columns: tf.Tensor, *, overlapping: bool, node: Node
) -> tf.Tensor:
    """Shares each gradient among the values of its window."""
    shape, grad = result_shape(node, input_shape), with_rank(grad, 4)
    for axis, taps in _taps_of_gradient(grad, (rows, columns), shape[1:3], overlapping).items():
        grad = resampled_back(grad, taps, shape[axis], axis)
    return grad


def _known(lengths: Any) -> list[int]:
    if not all(isinstance(length, int) for length in lengths):
        raise tfrewrite.Decline("the height and width are open; declare them in the signature or with tf.ensure_shape")
    return list(lengths)


def _seeded_bounds(lengths: list[int], node: Node) -> list[np.ndarray]:
    """With a seed, the op draws the same windows on every call."""
    options = {name: value for name, value in node.attrs.items() if name != "T"}
    if not (options["seed"] or options["seed2"]):
        raise tfrewrite.Decline("it keeps windows that no seed determines; give it a `seed`")
    return list(early(lambda: tf.raw_ops.FractionalMaxPool(value=tf.zeros([1, *lengths, 1]), **options)[1:]))


def _random_bounds(length: int, ratio: float, pseudo_random: bool) -> Any:
    count = int(np.float32(length) / np.float32(ratio))
    short, long_ones = divmod(length, count)
    if not long_ones:
        return np.arange(0, length + 1, short)
    if pseudo_random:
        # Evenly spaced from a random start, which must leave the first and the last window one of the two sizes.
        starts = min((short + 2) * count - length, length + (1 - short) * count)
        start = tf.minimum(tf.cast(tf.random.uniform([]) * starts, tf.int32), starts - 1)
        return tf.concat([[0], (tf.range(1, count) * length + start) // count, [length]], 0)
    order = tf.math.top_k(tf.random.uniform([count]), count).indices
    return tf.pad(tf.cumsum(short + tf.cast(order < long_ones, tf.int32)), [[1, 0]])


def _taps_of_gradient(grad: tf.Tensor, bounds: Any, lengths: Any, overlapping: bool) -> dict[int, Taps]:
    counts = _known(with_rank(grad, 4).shape[1:3])
    found = {}
    for axis, sequence, length, count in zip((1, 2), bounds, _known(lengths), counts):
        starts = tf.reshape(tf.cast(sequence[:count], tf.int32), [count])
        found[axis] = _taps(tf.pad(starts, [[0, 1]], constant_values=length), length, overlapping)
    return found


def _taps(bounds: Any, length: int, overlapping: bool) -> Taps:
    longest = -(-length // (bounds.shape[0] - 1)) + overlapping

    def averaging(bounds: Any) -> Taps:
        bounds = tf.cast(bounds, tf.int32)[:, None]
        rows, last = bounds[:-1] + tf.range(longest), tf.minimum(bounds[1:] - int(not overlapping), length - 1)
        real = floats(rows <= last)
        return Taps(tf.minimum(rows, last), real / tf.reduce_sum(real, 1, keepdims=True))

    return early(averaging, bounds)
