"""Running products and sums along an axis."""

import functools
import math
from collections.abc import Callable

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Sample
from tfrewrite_rules._samples import normal, on_picked_rows
from tfrewrite_rules._shapes import constant, dims
from tfrewrite_rules.ops._loops import scanned
from tfrewrite_rules.ops.math._elementary import log, log1p_of_exp
from tfrewrite_rules.ops.math._real import infinity, number, with_gradient_of
from tfrewrite_rules.ops.reductions._segments import product

Function = Callable[[tf.Tensor], tf.Tensor]


def _along(scan: Function, identity: Function, x: tf.Tensor, axis: int, exclusive: bool, reverse: bool) -> tf.Tensor:
    """Runs a plain scan of the middle one of three axes as the op's attributes ask."""
    sizes = dims(x)
    axis %= len(sizes)
    x = tf.reshape(x, [product(sizes[:axis]), sizes[axis], product(sizes[axis + 1 :])])
    x = tf.reverse(x, [1]) if reverse else x
    if exclusive:
        places = tf.range(sizes[axis])
        x = tf.where(tf.reshape(places > 0, [1, -1, 1]), tf.gather(x, tf.maximum(places - 1, 0), axis=1), identity(x))
    x = scan(x)
    return tf.reshape(tf.reverse(x, [1]) if reverse else x, sizes)


@tfrewrite.rule("Cumsum", targets="xla", samples=on_picked_rows(lambda x: tf.cumsum(x, exclusive=True, reverse=True)))
def cumsum_via_doubling(x: tf.Tensor, axis: tf.Tensor, *, exclusive: bool, reverse: bool) -> tf.Tensor:
    """Adds ever more distant neighbours, in log n steps."""
    along = int(constant(axis, "axis"))
    summed = functools.partial(_along, functools.partial(scanned, tf.add), tf.zeros_like)

    @tf.custom_gradient
    def running(x: tf.Tensor) -> tuple[tf.Tensor, Function]:
        return summed(x, along, exclusive, reverse), lambda dy: summed(dy, along, exclusive, not reverse)

    return running(x)


def _times_power_of_two(x: tf.Tensor, exponent: tf.Tensor) -> tf.Tensor:
    exponent = tf.clip_by_value(exponent, -250, 250)
    half = tf.floor(0.5 * exponent)
    return (x * tf.pow(number(2, x), half)) * tf.pow(number(2, x), exponent - half)


def _running_product(x: tf.Tensor) -> tf.Tensor:
    if x.dtype != tf.float32:
        return scanned(tf.multiply, x)
    # Doubling multiplies stretches from the middle, which may overflow though no running product does. So the
    # powers of two are taken out first, and added.
    ordinary = (tf.abs(x) > 0) & (tf.abs(x) <= x.dtype.max)
    exponents = tf.round(tf.cumsum(log(tf.where(ordinary, tf.abs(x), 1.0)) / math.log(2), 1))
    previous = tf.slice(tf.pad(exponents, [[0, 0], [1, 0], [0, 0]]), [0, 0, 0], dims(x))
    return _times_power_of_two(scanned(tf.multiply, _times_power_of_two(x, previous - exponents)), exponents)


@tfrewrite.rule(
    "Cumprod",
    samples=[Sample(lambda x: tf.math.cumprod(x, 1, True, True), normal(2, 7), shapes=[[2, None]], targets="tflite")],
)
def cumprod_via_doubling(x: tf.Tensor, axis: tf.Tensor, *, exclusive: bool, reverse: bool) -> tf.Tensor:
    """Multiplies by ever more distant neighbours, in log n steps."""
    along = int(constant(axis, "axis"))
    return with_gradient_of(
        lambda x: tf.math.cumprod(x, along, exclusive, reverse),
        lambda x: _along(_running_product, tf.ones_like, x, along, exclusive, reverse),
        x,
    )


def _log_add_exp(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    gap = tf.where(tf.equal(a, b), number(0, a), tf.abs(a - b))
    total = tf.maximum(a, b) + log1p_of_exp(-gap)
    return tf.where(tf.equal(a, a) & tf.equal(b, b), total, number(np.nan, a))


@tfrewrite.rule(
    "CumulativeLogsumexp",
    samples=[Sample(lambda x: tf.math.cumulative_logsumexp(x, 1, True), 50 * normal(2, 7), targets="tflite")],
)
def cumulative_logsumexp_via_doubling(x: tf.Tensor, axis: tf.Tensor, *, exclusive: bool, reverse: bool) -> tf.Tensor:
    """Combines ever more distant neighbours, each pair relative to its larger value, in log n steps."""
    along = int(constant(axis, "axis"))
    return with_gradient_of(
        lambda x: tf.math.cumulative_logsumexp(x, along, exclusive, reverse),
        lambda x: _along(lambda x: scanned(_log_add_exp, x), lambda x: -infinity(x), x, along, exclusive, reverse),
        x,
    )
