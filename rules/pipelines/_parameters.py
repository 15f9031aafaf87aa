"""The random parameters of one image's augmentation, distributed as `get_random_transform` draws them."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np
import tensorflow as tf

Parameters = dict[str, tf.Tensor]
GEOMETRIC = frozenset({"theta", "tx", "ty", "shear", "zx", "zy"})
_UNIFORM_NUMBERS = 12


def draw(generator: Any, height: int, width: int, seed: tf.Tensor, shape: tuple[int, ...] = ()) -> Parameters:
    """Only those that the generator has switched on, under its own names.

    Each has a random number of its own, so two generators with one seed agree on the parameters that they share.
    """
    uniform = tf.random.stateless_uniform([_UNIFORM_NUMBERS, *shape], seed, dtype=tf.float64)
    theta, tx, tx_sign, ty, ty_sign, shear, zx, zy, horizontal, vertical, channel, brightness = tf.unstack(uniform)
    drawn = {}
    if generator.rotation_range:
        drawn["theta"] = _around_zero(theta, generator.rotation_range)
    if generator.height_shift_range:
        drawn["tx"] = _shift(tx, tx_sign, generator.height_shift_range, height)
    if generator.width_shift_range:
        drawn["ty"] = _shift(ty, ty_sign, generator.width_shift_range, width)
    if generator.shear_range:
        drawn["shear"] = _around_zero(shear, generator.shear_range)
    if tuple(generator.zoom_range) != (1, 1):
        drawn["zx"], drawn["zy"] = _between(zx, *generator.zoom_range), _between(zy, *generator.zoom_range)
    if generator.horizontal_flip:
        drawn["flip_horizontal"] = horizontal < 0.5
    if generator.vertical_flip:
        drawn["flip_vertical"] = vertical < 0.5
    if generator.channel_shift_range != 0:
        drawn["channel_shift_intensity"] = _around_zero(channel, generator.channel_shift_range)
    if generator.brightness_range is not None:
        drawn["brightness"] = _between(brightness, *generator.brightness_range)
    return drawn


def _between(uniform: tf.Tensor, low: float, high: float) -> tf.Tensor:
    return float(low) + uniform * float(high - low)


def _around_zero(uniform: tf.Tensor, limit: float) -> tf.Tensor:
    return _between(uniform, -float(limit), float(limit))


def _shift(uniform: tf.Tensor, sign: tf.Tensor, limit: Any, size: int) -> tf.Tensor:
    """A whole number n means one of 0 to n - 1, and a list one of its items, in either direction."""
    if np.ndim(limit) == 1 or (isinstance(limit, numbers.Integral) and int(limit) > 0):
        choices = np.asarray(limit, np.float64) if np.ndim(limit) else np.arange(limit, dtype=np.float64)
        chosen = tf.gather(choices, tf.cast(uniform * len(choices), tf.int32))
        shift = tf.where(sign < 0.5, -chosen, chosen)
    else:
        shift = _around_zero(uniform, limit)
    return shift * size if np.max(limit) < 1 else shift
