"""Pillow's `ImageEnhance`: each blends an image with a duller one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend.arrays import asarray
from tfrewrite_rules._shapes import dims
from tfrewrite_rules.calls.images import _blurs
from tfrewrite_rules.calls.images._picture import Picture
from tfrewrite_rules.calls.images.pillow import picture
from tfrewrite_rules.pipelines import _decode

_SMOOTH = np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]], np.float32)


@dataclass(frozen=True)
class _Enhancer:
    _image: Picture
    _dulled: Callable[[tf.Tensor], tf.Tensor]

    def enhance(self, factor: Any) -> Picture:
        def blended(pixels: tf.Tensor) -> tf.Tensor:
            count, values = dims(pixels)[2], tf.cast(pixels, tf.float32)
            dull = tf.cast(self._dulled(pixels), tf.float32)
            result = tf.saturate_cast(dull + asarray(factor, np.float32) * (values - dull), tf.uint8)
            if pixels.shape[2] in (1, 3):
                return tf.ensure_shape(result, pixels.shape)
            is_alpha = (tf.range(count) == count - 1) & tf.equal(count % 2, 0)
            return tf.ensure_shape(tf.where(is_alpha, pixels, result), pixels.shape)

        return self._image._plain()._mapped(blended)


@tfrewrite.translates("PIL.ImageEnhance.Brightness")
def pillow_brightness(image: Any) -> _Enhancer:
    return _Enhancer(picture(image), lambda pixels: tf.constant(0))


@tfrewrite.translates("PIL.ImageEnhance.Color")
def pillow_color(image: Any) -> _Enhancer:
    return _Enhancer(picture(image), lambda pixels: _decode.convert(pixels, 1))


@tfrewrite.translates("PIL.ImageEnhance.Contrast")
def pillow_contrast(image: Any) -> _Enhancer:
    mean = lambda pixels: tf.floor(tf.reduce_mean(tf.cast(_decode.convert(pixels, 1), tf.float64)) + 0.5)
    return _Enhancer(picture(image), mean)


@tfrewrite.translates("PIL.ImageEnhance.Sharpness")
def pillow_sharpness(image: Any) -> _Enhancer:
    def smoothed(pixels: tf.Tensor) -> tf.Tensor:
        """The outermost pixels stay as they are."""
        rows, columns = ((tf.range(n) > 0) & (tf.range(n) < n - 1) for n in dims(pixels)[:2])
        smooth = tf.cast(_blurs.correlated(pixels, tf.constant(_SMOOTH)) / 13 + 0.5, tf.uint8)
        return tf.where((rows[:, None] & columns)[..., None], smooth, pixels)

    return _Enhancer(picture(image), smoothed)
