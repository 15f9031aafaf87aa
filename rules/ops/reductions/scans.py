"""Running products and sums along an axis."""

import functools
import math
from collections.abc import Callable

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Capabilities, Sample
from tfrewrite_rules._samples import normal, on_picked_rows
from tfrewrite_rules._shapes import constant, dims
from tfrewrite_rules.ops._loops import scanned, scanned_in_pairs
from tfrewrite_rules.ops.math._elementary import log, log1p_of_exp
from tfrewrite_rules.ops.math._real import infinity, number, with_gradient_of
from tfrewrite_rules.ops.reductions._segments import product

Function = Callable[[tf.Tensor], tf.Tensor]
Scan = Callable[[Callable[[tf.Tensor, tf.Tensor], tf.Tensor], tf.Tensor], tf.Tensor]
# Below this length, doubling takes about as long, in fewer ops.
_LEAST_FOR_PAIRS = 16


def _is_interpreted(target: Capabilities) -> bool:
    """Whether it is TFLite on a CPU, with all its kernels."""
    return target.runs_files and target.dynamic_shapes


def _in_best_form(formula: Callable[[Scan, tf.Tensor], tf.Tensor], target: Capabilities, x: tf.Tensor) -> tf.Tensor:
    """`formula` scans axis 1 of three with the `Scan` that it is given."""
    is_fixed = x.shape.is_fully_defined() and x.shape.num_elements() > 0
    if not (_is_interpreted(target) and is_fixed and x.shape[1] >= _LEAST_FOR_PAIRS):
        return formula(scanned, x)
    # TFLite's kernels are quick only along the last axis, so all the others go there.
    before, length, after = x.shape
    rows = formula(scanned_in_pairs, tf.reshape(tf.transpose(x, [1, 0, 2]), [1, length, before * after]))
    return tf.transpose(tf.reshape(rows, [length, before, after]), [1, 0, 2])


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


def _times_power_of_two(x: tf.Tensor, exponent: tf.Tensor, target: Capabilities) -> tf.Tensor:
    def power(whole: tf.Tensor) -> tf.Tensor:
        if not _is_interpreted(target):
            return tf.pow(number(2, x), whole)
        # TFLite's pow takes as long as thirty products, so this writes the float's bits.
        return tf.bitcast(tf.cast((whole + 127) * 2.0**23, tf.int32), tf.float32)

    exponent = tf.clip_by_value(exponent, -250, 250)
    half = tf.floor(0.5 * exponent)
    return (x * power(half)) * power(exponent - half)


def _running_product(target: Capabilities, scan: Scan, x: tf.Tensor) -> tf.Tensor:
    if x.dtype != tf.float32:
        return scan(tf.multiply, x)
    # A scan multiplies stretches from the middle, which may overflow though no running product does. So the
    # powers of two are taken out first, and added.
    ordinary = (tf.abs(x) > 0) & (tf.abs(x) <= x.dtype.max)
    exponents = tf.round(tf.cumsum(log(tf.where(ordinary, tf.abs(x), 1.0)) / math.log(2), 1))
    previous = tf.slice(tf.pad(exponents, [[0, 0], [1, 0], [0, 0]]), [0, 0, 0], dims(x))
    near_one = _times_power_of_two(x, previous - exponents, target)
    return _times_power_of_two(scan(tf.multiply, near_one), exponents, target)


@tfrewrite.rule(
    "Cumprod",
    samples=[Sample(lambda x: tf.math.cumprod(x, 1, True, True), normal(2, 7), shapes=[[2, None]], targets="tflite")],
)
def cumprod_via_doubling(
    x: tf.Tensor, axis: tf.Tensor, *, exclusive: bool, reverse: bool, target: Capabilities
) -> tf.Tensor:
    """Multiplies by ever more distant neighbours, in log n steps."""
    along = int(constant(axis, "axis"))
    running = functools.partial(_in_best_form, functools.partial(_running_product, target), target)
    return with_gradient_of(
        lambda x: tf.math.cumprod(x, along, exclusive, reverse),
        lambda x: _along(running, tf.ones_like, x, along, exclusive, reverse),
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
def cumulative_logsumexp_via_doubling(
    x: tf.Tensor, axis: tf.Tensor, *, exclusive: bool, reverse: bool, target: Capabilities
) -> tf.Tensor:
    """Combines ever more distant neighbours, each pair relative to its larger value, in log n steps."""
    along = int(constant(axis, "axis"))
    running = functools.partial(_in_best_form, lambda scan, x: scan(_log_add_exp, x), target)
    return with_gradient_of(
        lambda x: tf.math.cumulative_logsumexp(x, along, exclusive, reverse),
        lambda x: _along(running, lambda x: -infinity(x), x, along, exclusive, reverse),
        x,
    )
