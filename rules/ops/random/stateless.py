"""`tf.random.stateless_*` for TFLite, with the very numbers that TensorFlow's Philox generator gives on a CPU."""

import math
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfrewrite import Decline
from tfrewrite.extend import Node, Sample, lowering
from tfrewrite_rules._samples import normal
from tfrewrite_rules._shapes import unstacked

_KEYED = "StatelessRandomGetKeyCounter"
_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_KEY_STEPS = np.array([0x9E3779B9, 0xBB67AE85], "uint32").view(np.int32)
_SCRAMBLING_KEY = (0x3EC8F720, 0x02461E29)
_PHILOX, _AUTOMATIC = 1, 3
Words = list[tf.Tensor]


class _Words(NamedTuple):
    """Stands for a key or a counter of uint64, as int32."""

    words: tf.Tensor


def _unsigned(x: tf.Tensor) -> tf.Tensor:
    return tf.cast(x, tf.int64) + tf.cast(x < 0, tf.int64) * 2**32


def _philox(counter: Words, key: Any) -> Words:
    """Ten rounds, on int32 vectors."""
    keys = tf.bitcast(tf.cast(key, tf.int64) + np.arange(10)[:, None] * _KEY_STEPS.astype(np.int64), tf.int32)[..., 0]
    for turn in range(10):
        (low_0, high_0), (low_1, high_1) = (
            unstacked(tf.bitcast(_unsigned(word) * factor, tf.int32), 2, 1)
            for word, factor in zip(counter[::2], _MULTIPLIERS)
        )
        counter = [high_1 ^ counter[1] ^ keys[turn, 0], low_1, high_0 ^ counter[3] ^ keys[turn, 1], low_0]
    return counter


def _bits(shape: tf.Tensor, key: _Words, counter: _Words) -> tf.Tensor:
    """[groups, 4], enough for the shape."""
    groups = tf.range((tf.cast(tf.reduce_prod(shape), tf.int32) + 3) // 4)
    rest = (tf.fill(tf.shape(groups), word) for word in (0, counter.words[0], counter.words[1]))
    return tf.stack(_philox([groups, *rest], key.words), 1)


def _fractions(bits: tf.Tensor) -> tf.Tensor:
    return tf.cast(bits % 2**23, tf.float32) * 2.0**-23


def _gaussians(bits: tf.Tensor) -> tf.Tensor:
    first, second = unstacked(tf.reshape(_fractions(bits), [-1, 2]), 2, 1)
    radius, angle = tf.sqrt(-2 * tf.math.log(tf.maximum(first, 1e-7))), 2 * math.pi * second
    return tf.stack([radius * tf.sin(angle), radius * tf.cos(angle)], 1)


def _integers(bits: tf.Tensor, low: tf.Tensor, high: tf.Tensor) -> tf.Tensor:
    low, high = tf.cast(low, tf.int64), tf.cast(high, tf.int64)
    return tf.cast(low + _unsigned(bits) % (high - low), tf.int32)


_DRAWS: dict[tuple[str, tf.DType], Any] = {
    ("StatelessRandomUniformV2", tf.float32): _fractions,
    ("StatelessRandomNormalV2", tf.float32): _gaussians,
    ("StatelessRandomUniformIntV2", tf.int32): _integers,
}


def _noisy(x: tf.Tensor, seed: tf.Tensor) -> Any:
    whole = tf.random.stateless_uniform([7], seed, -3, 9, tf.int32)
    return x + tf.random.stateless_normal(tf.shape(x), seed), tf.random.stateless_uniform([5], seed + 1), whole


@lowering(
    when=lambda node: node.type == _KEYED,
    targets="tflite",
    samples=[Sample(_noisy, normal(2, 3), np.array([7, -2], "int32"), shapes=[[None, 3], [2]])],
)
def seeded_draws_via_philox(node: Node, inputs: list[Any]) -> list[Any] | None:
    """Computes the generator in integer arithmetic: uniform and normal float32, and uniform int32."""
    if node.type == _KEYED:
        halves = tf.reshape(tf.bitcast(tf.cast(inputs[0], tf.int64), tf.int32), [4, 1])
        mixed = tf.concat(_philox(tf.unstack(halves), tf.constant(_SCRAMBLING_KEY)), 0)
        return [_Words(mixed[:2]), _Words(mixed[2:])]
    if not any(isinstance(value, _Words) for value in inputs):
        return None
    draw = _DRAWS.get((node.type, node.attrs.get("dtype")))
    if draw is None or tf.get_static_value(inputs[3]) not in (_PHILOX, _AUTOMATIC):
        raise Decline(f"it doesn't cover {node.type} of this dtype and algorithm")
    shape, key, counter, _, *limits = inputs
    return [tf.reshape(tf.reshape(draw(_bits(shape, key, counter), *limits), [-1])[: tf.reduce_prod(shape)], shape)]
