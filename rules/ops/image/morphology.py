"""Greyscale dilation and its gradients. Erosion is the dilation of the negated image."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Node, Sample
from tfrewrite_rules._pixels import clamped, with_rank
from tfrewrite_rules._samples import normal
from tfrewrite_rules._shapes import dims
from tfrewrite_rules._windows import Window, padded, summed_at, windows

# The graph has a few ops for each place in the filter.
_MAX_PLACES = 1024
_IMAGES, _FILTER = normal(2, 5, 6, 2), normal(3, 2, 2, seed=1)


def _dilate(x: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    return tf.nn.dilation2d(x, weights, [1, 1, 2, 1], "SAME", "NHWC", [1, 2, 1, 1])


@tfrewrite.rule("Dilation2D", samples=[Sample(_dilate, _IMAGES, _FILTER, targets="tflite")])
def dilation_via_slices(
    x: tf.Tensor, weights: tf.Tensor, *, strides: list[int], rates: list[int], padding: str
) -> tf.Tensor:
    """Takes the largest of shifted slices, each raised by its weight."""

    @tf.custom_gradient
    def dilate(x: tf.Tensor, weights: tf.Tensor) -> tuple[tf.Tensor, Callable[..., Any]]:
        dilation = _Dilation.of(x, weights, strides, rates, padding)
        return dilation.values(), lambda dy: dilation.gradients(tf.convert_to_tensor(dy))

    return dilate(with_rank(x, 4), with_rank(weights, 3))


@tfrewrite.rule(
    ["Dilation2DBackpropInput", "Dilation2DBackpropFilter"],
    samples=[Sample(lambda x, k: tf.gradients(_dilate(x, k) ** 2, [x, k]), _IMAGES, _FILTER, targets="xla")],
)
def dilation_gradient_via_argmax(
    x: tf.Tensor,
    weights: tf.Tensor,
    grad: tf.Tensor,
    *,
    strides: list[int],
    rates: list[int],
    padding: str,
    node: Node,
) -> tf.Tensor:
    """Adds each gradient to the pixel, or to the weight, that gave the first largest sum."""
    dilation = _Dilation.of(with_rank(x, 4), with_rank(weights, 3), strides, rates, padding)
    return dilation.gradients(grad)[node.type == "Dilation2DBackpropFilter"]


class _Dilation(NamedTuple):
    x: tf.Tensor
    weights: tf.Tensor
    rows: Window
    columns: Window

    @classmethod
    def of(cls, x: tf.Tensor, weights: tf.Tensor, strides: list[int], rates: list[int], padding: str) -> "_Dilation":
        places, shape = weights.shape[:2].num_elements(), dims(x)
        if places is None:
            raise tfrewrite.Decline("the size of its filter is open; declare it with tf.ensure_shape")
        if places > _MAX_PLACES:
            raise tfrewrite.Decline(f"its filter has over {_MAX_PLACES} places; dilate twice with smaller ones")
        over = {w.axis: w for w in windows(shape, [1, *weights.shape[:2], 1], strides, padding, rates=rates)}
        return cls(x, weights, *(over.get(axis, Window(axis, 1, 1, 1, shape[axis], 0, 0)) for axis in (1, 2)))

    def values(self) -> tf.Tensor:
        best = tf.constant(self.x.dtype.min, self.x.dtype)
        for candidate in self._sums():
            best = tf.maximum(best, candidate)
        return best

    def gradients(self, grad: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        best, winner = tf.constant(self.x.dtype.min, self.x.dtype), tf.constant(0)
        for place, candidate in enumerate(self._sums()):
            best, winner = tf.maximum(best, candidate), tf.where(candidate > best, place, winner)
        batch, height, width, channels = shape = dims(self.x)
        y = tf.reshape(self.rows.rows()[:, 0], [-1, 1, 1]) + winner // self.columns.size * self.rows.rate
        x = self.columns.rows()[:, :1] + winner % self.columns.size * self.columns.rate
        y, x = clamped(y, 0, height - 1), clamped(x, 0, width - 1)
        pixel = (tf.range(batch)[:, None, None, None] * height + y) * width + x
        return (
            summed_at(grad, pixel * channels + tf.range(channels), shape),
            summed_at(grad, winner * channels + tf.range(channels), dims(self.weights)),
        )

    def _sums(self) -> Iterator[tf.Tensor]:
        """For each place in the filter, the image plus its weight. Padding and NaN never win."""
        x, lowest = self.x, self.x.dtype.min
        if x.dtype.is_floating:
            shifted = self._shifted(tf.where(x > lowest, x, -math.inf), -math.inf)
            return (image + weight for image, weight in zip(shifted, self._weights()))
        # Adding to the lowest integer could wrap around.
        parts = zip(self._shifted(tf.ones_like(x[:1, :, :, :1]), 0), self._shifted(x, 0), self._weights())
        return (tf.where(real > 0, image + weight, tf.constant(lowest, x.dtype)) for real, image, weight in parts)

    def _shifted(self, x: tf.Tensor, fill: float) -> list[tf.Tensor]:
        bands = self.rows.slices(padded(x, [self.rows, self.columns], fill))
        return [image for band in bands for image in self.columns.slices(band)]

    def _weights(self) -> list[tf.Tensor]:
        return tf.unstack(tf.reshape(self.weights, [self.rows.size * self.columns.size, -1]))
