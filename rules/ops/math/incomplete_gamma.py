"""The regularised incomplete gamma and beta functions, whose tails keep their digits."""

import functools
import math
from collections.abc import Callable
from typing import Any

import tensorflow as tf

import tfrewrite
from tfrewrite_rules._shapes import unstacked
from tfrewrite_rules.ops.math._elementary import expm1, log1p
from tfrewrite_rules.ops.math._gamma import deviance, lgamma_of_one_plus, log_poisson
from tfrewrite_rules.ops.math._real import (
    absolute,
    broadcast,
    fitted,
    is_infinite,
    nan_where,
    on_range,
    real_function,
    require_single_precision,
)

# Above this shape, Temme's expansion takes over where x is near a. Everywhere else, this many terms are enough.
_LARGE_SHAPE = 20
_TERMS = 30
_SHIFT = 8
_MAX_BETA_TERMS = 4000.0


def _counted_down(count: Any, step: Callable[..., Any], state: list[tf.Tensor]) -> list[tf.Tensor]:
    """Applies `step(k, *state)` for k from `count` down to 1."""
    start = (tf.cast(count, tf.float32), state)
    return tf.while_loop(lambda k, _: k > 0, lambda k, state: (k - 1, step(k, *state)), start)[1]


def _temme_term(gap: float, order: int) -> float:
    """Where x = a (1 + gap). The second term is given times 1 / 20, at which size it counts."""
    eta = math.copysign(math.sqrt(2 * sum((-gap) ** k / k for k in range(2, 60))), gap)
    return (eta**-3 - gap**-3 - gap**-2 - 1 / (12 * gap)) / _LARGE_SHAPE if order else 1 / gap - 1 / eta


def _gamma_tail(a: tf.Tensor, x: tf.Tensor, upper: bool) -> tf.Tensor:
    require_single_precision(x)
    a, x = broadcast(a, x)
    undefined = (a <= 0) | (x < 0)
    shape, point = tf.minimum(a, 1e37), tf.minimum(x, 2e37)
    excess = point - shape

    def step(k: tf.Tensor, total: tf.Tensor, fraction: tf.Tensor) -> list[tf.Tensor]:
        return [1 + total * (point / (shape + k)), k * ((k - shape) / (excess + (2 * k + 1) - fraction))]

    total, fraction = _counted_down(_TERMS, step, [tf.ones_like(x), tf.zeros_like(x)])
    density = tf.exp(log_poisson(shape, point, excess))
    below = (excess < 0) | (x < 1)
    tail = density * tf.where(below, total, shape / (excess + 1 - fraction))
    value = tf.where(below, 1 - tail, tail) if upper else tf.where(below, tail, 1 - tail)
    if upper:
        value = tf.where((x < 1) & (a < 1), _upper_tail_near_zero(a, x), value)
    central = (a > _LARGE_SHAPE) & (tf.abs(excess) < 0.5 * shape)
    value = tf.where(central, _by_temme(shape, point, excess, 1 if upper else -1), value)
    return (
        nan_where(undefined, value)
        if upper
        else tf.where(tf.equal(x, 0) | is_infinite(a) & (a > 0) & (x > 0), 0.0, nan_where(undefined, value))
    )


def _upper_tail_near_zero(a: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    """For a and x below 1, where 1 - P would lose the digits of a small a."""
    exponent = a * tf.math.log(x) - lgamma_of_one_plus(a)
    total = tf.zeros_like(x)
    for k in range(10, 0, -1):
        total = x * (total - (-1) ** k / math.factorial(k) / (a + k))
    return tf.exp(exponent) * a * total - expm1(exponent)


def _by_temme(a: tf.Tensor, x: tf.Tensor, excess: tf.Tensor, side: int) -> tf.Tensor:
    gap, exponent = excess / a, deviance(a, x, excess)
    first, second = (fitted(gap, _temme_term, -0.5, 0.5, order, weight=absolute) for order in (0, 1))
    terms = first + (_LARGE_SHAPE * second + (25 / 6048 - 139 / 51840 * gap) / a) / a
    bell = tf.exp(-exponent) / tf.sqrt(a) * (side / math.sqrt(2 * math.pi))
    return 0.5 * tf.math.erfc(side * tf.sign(excess) * tf.sqrt(exponent)) + bell * terms


@tfrewrite.rule("Igamma", samples=on_range(tf.math.igamma, (0.1, 40), (0, 40)))
@real_function(tf.math.igamma)
def igamma_via_series(a: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    """Uses the series below a, the continued fraction above, and Temme's expansion near a large a."""
    return _gamma_tail(a, x, upper=False)


# TensorFlow's kernel takes 1 - P, which leaves nothing of a tiny tail.
@tfrewrite.rule("Igammac", canonical=lambda y: y + 1e-10, samples=on_range(tf.math.igammac, (0.1, 4), (0, 4)))
@real_function(tf.math.igammac)
def igammac_via_fraction(a: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    """Uses the continued fraction above a, the series below, and Temme's expansion near a large a."""
    return _gamma_tail(a, x, upper=True)


@tfrewrite.rule("Betainc", samples=on_range(tf.math.betainc, (0.2, 9), (0.2, 9), (0, 1)))
@real_function(tf.math.betainc)
def betainc_via_fraction(a: tf.Tensor, b: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    """Evaluates DiDonato and Morris's continued fraction, on the side of the mean where it converges."""
    require_single_precision(x)
    a, b, x = broadcast(a, b, x)
    undefined = (tf.minimum(a, b) < 0) | (tf.maximum(a, b) <= 0) | (x < 0) | (x > 1)
    swap = x > (a + 1) / (a + b + 2)
    p, q, near, far = (tf.where(swap, other, own) for own, other in ((a, b), (b, a), (x, 1 - x), (1 - x, x)))
    tail = _beta_tail(p, q, near, far)
    rest = tf.where((p < 0.5) & (near > 0), _beta_rest_near_zero(p, q, near), 1 - tail)
    value = tf.where(is_infinite(a + b), nan_where((x > 0) & (x < 1), x), tf.where(swap, rest, tail))
    at_zero = tf.where(tf.equal(a, 0), _kernels_betainc(0, 1), _kernels_betainc(1, 0))
    return nan_where(undefined, tf.where(tf.equal(tf.minimum(a, b), 0), at_zero, value))


@functools.cache
def _kernels_betainc(a: float, b: float) -> float:
    """For a shape of zero, which is NaN in older releases of TensorFlow, and the limit in newer ones."""
    with tf.init_scope():
        return float(tf.math.betainc(float(a), float(b), 0.5))


def _beta_rest_near_zero(a: tf.Tensor, b: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    """1 - I for a small a, whose digits the subtraction would lose."""
    z = b + _SHIFT
    # lgamma(b + a) - lgamma(b): Stirling's series at z, and the recurrence down from there.
    rise = (z - 0.5) * log1p(a / z) + a * (tf.math.log(z + a) - 1 - 1 / (12 * z * (z + a)) + 1 / (120 * z**4))
    rise -= tf.reduce_sum(log1p(a[..., None] / (b[..., None] + tf.range(float(_SHIFT)))), -1)
    exponent = a * tf.math.log(x) + rise - lgamma_of_one_plus(a)
    (total,) = _counted_down(_TERMS, lambda k, rest: [(k - b) * x / k * (1 / (a + k) + rest)], [tf.zeros_like(x)])
    return -expm1(exponent) - tf.exp(exponent) * a * total


def _beta_tail(a: tf.Tensor, b: tf.Tensor, x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    both, shortfall = a + b, a * y - b * x

    def step(k: tf.Tensor, fraction: tf.Tensor) -> list[tf.Tensor]:
        before = a + (2 * k - 1)
        share = k * ((b - k) * x / before)
        denominator = k + share + ((a + k) / (before + 2)) * (shortfall + 1 + k * (1 + y))
        return [((a + (k - 1)) / before) * ((both + (k - 1)) * x) * share / (denominator + fraction)]

    smaller = tf.minimum(a, b)
    largest = tf.maximum(tf.reduce_max(tf.where(smaller > 1, smaller, 1.0)), 1.0)  # There may be no values.
    count = tf.round(24 + 6 * tf.pow(largest, 1 / 3))
    (fraction,) = _counted_down(tf.where(count < _MAX_BETA_TERMS, count, _MAX_BETA_TERMS), step, [tf.zeros_like(x)])
    # x^a y^b / B(a, b) is a b / (a + b) times a ratio of Poisson densities.
    stacked = map(tf.stack, ([a, b, both], [both * x, both * y, both], [-shortfall, shortfall, tf.zeros_like(x)]))
    of_a, of_b, of_both = unstacked(log_poisson(*stacked), 3)
    return tf.exp(of_a + of_b - of_both) * (b / both) / ((shortfall + 1) / (a + 1) + fraction / a)
