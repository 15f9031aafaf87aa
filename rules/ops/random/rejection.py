"""Gamma and Poisson draws, by rejection from a fixed number of candidates."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Sample, note
from tfrewrite_rules._pixels import entries
from tfrewrite_rules._shapes import dims

# A gamma candidate passes 95 times in 100 and a Poisson one 74, so all fail less than once in a billion draws.
_GAMMA_CANDIDATES = 7
_POISSON_CANDIDATES = 16
# Below this rate a Poisson draw is read off its distribution function, whose tail past so many terms is under 1e-12.
_SMALL_RATE, _TERMS = 10.0, 40


class _Stream:
    """Independent draws: new on each call, or determined by a seed."""

    def __init__(self, shape: list[Any], dtype: tf.DType, seed: tf.Tensor | None = None) -> None:
        note("its numbers have the same distribution, and come from another random stream")
        self.dtype = tf.float64 if dtype == tf.float64 else tf.float32
        self.shape, self._seed, self._used = shape, seed, 0

    def uniform(self, count: int) -> tf.Tensor:
        """Above 0, and up to 1."""
        return 1 - self._draw(tf.random.uniform, tf.random.stateless_uniform, count)

    def normal(self, count: int) -> tf.Tensor:
        return self._draw(tf.random.normal, tf.random.stateless_normal, count)

    def _draw(self, stateful: Callable[..., Any], stateless: Callable[..., Any], count: int) -> tf.Tensor:
        if self._seed is None:
            return stateful([count, *self.shape], dtype=self.dtype)
        self._used += 1
        seed = tf.random.experimental.stateless_fold_in(self._seed, tf.constant(self._used, self._seed.dtype))
        return stateless([count, *self.shape], seed, dtype=self.dtype)


@tfrewrite.rule(
    "RandomGamma", samples=[Sample(lambda a: tf.random.gamma([50], a), np.array([0.4, 3.5], "float32"), targets="tpu")]
)
def gamma_via_rejection(shape: tf.Tensor, alpha: tf.Tensor) -> tf.Tensor:
    """Draws by Marsaglia and Tsang's method."""
    return _gamma(alpha, _Stream(_sizes(shape) + dims(alpha), alpha.dtype))


def _seeded_gamma(seed: tf.Tensor) -> tf.Tensor:
    return tf.raw_ops.StatelessRandomGammaV2(shape=[50, 2], seed=seed, alpha=[0.4, 3.5])


@tfrewrite.rule("StatelessRandomGammaV2", samples=[Sample(_seeded_gamma, np.array([1, 2], "int32"), targets="tpu")])
def seeded_gamma_via_rejection(shape: tf.Tensor, seed: tf.Tensor, alpha: tf.Tensor) -> tf.Tensor:
    """Draws by Marsaglia and Tsang's method, from stateless uniform and normal numbers."""
    return _gamma(alpha, _Stream(_sizes(shape), alpha.dtype, seed))


@tfrewrite.rule(
    "StatelessRandomGammaV3",
    samples=[Sample(lambda seed: tf.random.stateless_gamma([50], seed, 0.4), np.array([1, 2], "int32"), targets="tpu")],
)
def keyed_gamma_via_rejection(
    shape: tf.Tensor, key: tf.Tensor, counter: tf.Tensor, alg: tf.Tensor, alpha: tf.Tensor
) -> tf.Tensor:
    """Draws by Marsaglia and Tsang's method, seeded from the op's key and counter."""
    seed = tf.raw_ops.StatelessRandomUniformFullIntV2(shape=[2], key=key, counter=counter, alg=alg, dtype=tf.int32)
    return _gamma(alpha, _Stream(_sizes(shape), alpha.dtype, seed))


@tfrewrite.rule(
    ["RandomPoisson", "RandomPoissonV2"],
    samples=[Sample(lambda rate: tf.random.poisson([50], rate), np.array([0.4, 35.5], "float32"), targets="tpu")],
)
def poisson_via_rejection(shape: tf.Tensor, rate: tf.Tensor, *, dtype: tf.DType) -> tf.Tensor:
    """Inverts the distribution function for small rates, and uses Hörmann's transformed rejection for the others."""
    return tf.cast(_poisson(rate, _Stream(_sizes(shape) + dims(rate), rate.dtype)), dtype)


@tfrewrite.rule(
    "StatelessRandomPoisson",
    samples=[
        Sample(lambda seed: tf.random.stateless_poisson([50], seed, 4.0), np.array([1, 2], "int32"), targets="tpu")
    ],
)
def seeded_poisson_via_rejection(shape: tf.Tensor, seed: tf.Tensor, rate: tf.Tensor, *, dtype: tf.DType) -> tf.Tensor:
    """Draws as `poisson_via_rejection` does, from stateless uniform numbers."""
    return tf.cast(_poisson(rate, _Stream(_sizes(shape), rate.dtype, seed)), dtype)


def _sizes(shape: tf.Tensor) -> list[Any]:
    if not shape.shape.is_fully_defined():
        raise tfrewrite.Decline("the rank of its result is unknown; declare it with tf.ensure_shape")
    return entries(tf.cast(shape, tf.int32), shape.shape[0])


def _gamma(alpha: tf.Tensor, stream: _Stream) -> tf.Tensor:
    @tf.custom_gradient
    def draw(a: tf.Tensor) -> tuple[tf.Tensor, Callable[..., Any]]:
        # Below 1, a draw for `a + 1` is scaled down.
        small = tf.cast(a < 1, a.dtype)
        d = a + small - 1 / 3
        x = stream.normal(_GAMMA_CANDIDATES)
        t = x * tf.math.rsqrt(9 * d)
        # The exponent is x²/2 + d (1 - v + log v) for v = (1 + t)³, with its terms of second order cancelled.
        log_chance = 3 * d * (_log1p_past_square(t) - t**3 / 3)
        passes = (t > -1) & (tf.math.log(stream.uniform(_GAMMA_CANDIDATES)) < log_chance)
        scale = tf.exp(small * tf.math.log(stream.uniform(1)[0]) / a)
        drawn = _chosen(passes, d * (1 + t) ** 3, d) * scale

        def gradient(dy: tf.Tensor) -> tf.Tensor:
            return dy * tf.raw_ops.RandomGammaGrad(alpha=a, sample=drawn)

        return drawn, gradient

    return tf.cast(draw(tf.cast(alpha, stream.dtype) + tf.zeros(stream.shape, stream.dtype)), alpha.dtype)


def _poisson(rate: tf.Tensor, stream: _Stream) -> tf.Tensor:
    rate = tf.stop_gradient(tf.cast(rate, stream.dtype))
    low = tf.minimum(rate, _SMALL_RATE)
    # Summed from the far end, where the terms are small, so that rounding doesn't cut the tail off.
    uniform, tail, few = stream.uniform(1)[0], tf.zeros_like(low), 0.0
    for k in range(_TERMS, 0, -1):
        tail += tf.exp(k * tf.math.log(low) - low - math.lgamma(k + 1))
        few += tf.cast(uniform <= tail, stream.dtype)
    return tf.where(rate < _SMALL_RATE, few, _many(tf.maximum(rate, _SMALL_RATE), stream))


def _many(rate: tf.Tensor, stream: _Stream) -> tf.Tensor:
    b = 0.931 + 2.53 * tf.sqrt(rate)
    a = -0.059 + 0.02483 * b
    u, v = stream.uniform(_POISSON_CANDIDATES) - 0.5, stream.uniform(_POISSON_CANDIDATES)
    margin = tf.maximum(0.5 - tf.abs(u), 1e-6)
    k = tf.floor((2 * a / margin + b) * u + rate + 0.43)
    height = tf.math.log(v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (margin * margin) + b))
    return _chosen((k >= 0) & (height <= _log_mass(tf.maximum(k, 0.0), rate)), k, tf.floor(rate))


def _log_mass(k: tf.Tensor, rate: tf.Tensor) -> tf.Tensor:
    """By Stirling's series at `k + 1`. The usual formula subtracts terms far larger than the result."""
    n = k + 1
    t = (rate - n) / n
    series = 1 / (12 * n) - 1 / (360 * n**3) + 1 / (1260 * n**5)
    return n * (_log1p_past_square(t) - t * t / 2) + 0.5 * tf.math.log(n / (2 * math.pi)) - tf.math.log(rate) - series


def _log1p_past_square(t: tf.Tensor) -> tf.Tensor:
    """log(1 + t) - t + t²/2."""
    series = t**3 * tf.math.polyval([tf.constant((-1) ** (k + 1) / k, t.dtype) for k in range(8, 2, -1)], t)
    return tf.where(tf.abs(t) < 0.1, series, tf.math.log(tf.maximum(1 + t, 1e-30)) - t + t * t / 2)


def _chosen(passes: tf.Tensor, candidates: tf.Tensor, otherwise: tf.Tensor) -> tf.Tensor:
    for good, candidate in zip(tf.unstack(passes), tf.unstack(candidates)):
        otherwise = tf.where(good, candidate, otherwise)
    return otherwise
