"""What the generator does to one image: `apply_transform`, then `standardize`."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.extend import note
from tfrewrite_rules.pipelines._parameters import GEOMETRIC, Parameters
from tfrewrite_rules.pipelines._warp import warp

_EPSILON = 1e-6


def augment(generator: Any, image: tf.Tensor, drawn: Parameters, *, precise: bool) -> tf.Tensor:
    """`image` is [height, width, channels], whatever the generator's `data_format`."""
    if GEOMETRIC & drawn.keys():
        image = warp(image, drawn, generator.fill_mode, generator.cval, generator.interpolation_order, precise=precise)
    else:
        for axis, name in enumerate(("flip_vertical", "flip_horizontal")):
            image = _flipped(image, drawn[name], axis) if name in drawn else image
    if "channel_shift_intensity" in drawn:
        image = _floating(image, tf.float64)
        shifted = image + tf.cast(drawn["channel_shift_intensity"], image.dtype)
        image = tf.clip_by_value(shifted, tf.reduce_min(image), tf.reduce_max(image))
    if "brightness" in drawn:
        image = _brightened(tf.cast(image, tf.float32), tf.cast(drawn["brightness"], tf.float32))
    return image


def standardize(generator: Any, image: tf.Tensor) -> tf.Tensor:
    """The steps after `preprocessing_function`. `image` has the generator's `data_format`."""

    def constant(value: Any) -> tf.Tensor:
        return tf.constant(np.asarray(value, image.dtype.as_numpy_dtype))

    if generator.rescale:
        image *= constant(generator.rescale)
    # Sums in float64: TensorFlow's own lose digits that NumPy's pairwise sums keep.
    if generator.samplewise_center:
        image -= tf.cast(tf.reduce_mean(tf.cast(image, tf.float64)), image.dtype)
    if generator.samplewise_std_normalization:
        image /= tf.cast(tf.math.reduce_std(tf.cast(image, tf.float64)) + _EPSILON, image.dtype)
    if _fitted(generator, "featurewise_center", "mean"):
        image -= constant(generator.mean)
    if _fitted(generator, "featurewise_std_normalization", "std"):
        image /= constant(generator.std + _EPSILON)
    return image


def whitening_matrix(generator: Any) -> np.ndarray | None:
    return generator.zca_whitening_matrix if _fitted(generator, "zca_whitening", "zca_whitening_matrix") else None


def _fitted(generator: Any, option: str, statistic: str) -> bool:
    if getattr(generator, option) and getattr(generator, statistic) is None:
        note(f"{option} does nothing, as in the generator, because the generator's `fit` has not been called")
        return False
    return bool(getattr(generator, option))


def _floating(image: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    return image if image.dtype.is_floating else tf.cast(image, dtype)


def _flipped(image: tf.Tensor, flip: tf.Tensor, axis: int) -> tf.Tensor:
    return tf.cond(flip, lambda: tf.reverse(image, [axis]), lambda: image)


def _brightened(image: tf.Tensor, factor: tf.Tensor) -> tf.Tensor:
    """Goes through 8 bits, as Pillow does. Values outside 0 to 255 are stretched to that range and back."""
    low, high = tf.reduce_min(image), tf.reduce_max(image)

    def in_8_bits(levels: tf.Tensor) -> tf.Tensor:
        levels = tf.floor(levels)
        factors = tf.stack([factor] * 3 + [1.0]) if image.shape[-1] == 4 else factor
        return tf.floor(tf.clip_by_value(levels * factors, 0, 255))

    def stretched() -> tf.Tensor:
        return in_8_bits(tf.math.divide_no_nan(image - low, high - low) * 255) / 255 * (high - low) + low

    return tf.cond((low < 0) | (high > 255), stretched, lambda: in_8_bits(image))
