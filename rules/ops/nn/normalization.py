"""Fused batch normalization, local response normalization, and their gradients."""

import math
from typing import Any

import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Sample
from tfrewrite_rules._pixels import floats, with_rank
from tfrewrite_rules._samples import normal
from tfrewrite_rules._shapes import dims
from tfrewrite_rules._windows import padded, windows

_IMAGES = normal(2, 4, 5, 3)
_OPEN_BATCH = [[None, 4, 5, 3]]


def _normalize(x: tf.Tensor) -> Any:
    scale, offset = [0.5, 1.0, 2.0], [0.1, 0.2, 0.3]
    return tf.compat.v1.nn.fused_batch_norm(x, scale, offset, offset, scale, exponential_avg_factor=0.1)


@tfrewrite.rule(
    ["FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"],
    # The last output is scratch space of unknown rank, which differs from kernel to kernel.
    canonical=lambda *outputs: [y for y in outputs if y.shape.rank],
    samples=[Sample(_normalize, _IMAGES, shapes=_OPEN_BATCH, targets="tflite")],
)
def batch_norm_via_moments(
    x: tf.Tensor,
    scale: tf.Tensor,
    offset: tf.Tensor,
    mean: tf.Tensor,
    variance: tf.Tensor,
    *,
    epsilon: float,
    exponential_avg_factor: float,
    data_format: str,
    is_training: bool,
    node: Any,
) -> list[tf.Tensor]:
    """Takes the batch's mean and then its variance about that mean, and updates the moving averages."""
    channels = _Channels(data_format)
    values = floats(with_rank(x, len(data_format)))
    used_mean = channels.mean(values) if is_training else tf.stop_gradient(mean)
    centred = values - channels.along(used_mean)
    used_variance = channels.mean(centred * centred) if is_training else tf.stop_gradient(variance)
    y = centred * channels.along(scale * tf.math.rsqrt(used_variance + epsilon)) + channels.along(offset)
    if is_training:
        count, share = channels.count(values), exponential_avg_factor
        batch = used_mean, used_variance * (count / tf.maximum(count - 1, 1.0))
        mean, variance = (
            new if share == 1 else (1 - share) * old + share * new for old, new in zip((mean, variance), batch)
        )
    statistics = [mean, variance, used_mean, used_variance, tf.zeros([])][: len(node.outputs) - 1]
    return [tf.cast(y, x.dtype), *map(tf.stop_gradient, statistics)]


@tfrewrite.rule(
    ["FusedBatchNormGrad", "FusedBatchNormGradV2", "FusedBatchNormGradV3"],
    samples=[
        Sample(lambda x: tf.gradients(tf.sin(_normalize(x)[0]), x), _IMAGES, shapes=_OPEN_BATCH, targets="tflite")
    ],
)
def batch_norm_gradient_via_sums(
    grad: tf.Tensor,
    x: tf.Tensor,
    scale: tf.Tensor,
    mean: tf.Tensor,
    variance: tf.Tensor,
    scratch: Any = None,
    *,
    epsilon: float,
    data_format: str,
    is_training: bool,
) -> list[tf.Tensor]:
    """Gives the gradients for the input, the scale and the offset from two sums over the batch."""
    channels = _Channels(data_format)
    dy, values = (floats(with_rank(tensor, len(data_format))) for tensor in (grad, x))
    inverse = tf.math.rsqrt(variance + epsilon)
    standard = (values - channels.along(mean)) * channels.along(inverse)
    for_scale, for_offset = channels.sum(dy * standard), channels.sum(dy)
    if is_training:
        count = channels.count(values)
        dy -= channels.along(for_offset / count) + standard * channels.along(for_scale / count)
    return [tf.cast(dy * channels.along(scale * inverse), x.dtype), for_scale, for_offset, tf.zeros([0]), tf.zeros([0])]


class _Channels:
    def __init__(self, data_format: str) -> None:
        self._rank, self._axis = len(data_format), data_format.index("C")
        self._others = [axis for axis in range(self._rank) if axis != self._axis]

    def along(self, vector: tf.Tensor) -> tf.Tensor:
        return tf.reshape(vector, [-1] + [1] * (self._rank - self._axis - 1))

    def count(self, x: tf.Tensor) -> tf.Tensor:
        return floats(math.prod(dims(x)[axis] for axis in self._others))

    def sum(self, x: tf.Tensor) -> tf.Tensor:
        """In two steps, because TFLite adds one value after another, and a long sum loses digits."""
        return tf.reduce_sum(tf.reduce_sum(x, self._others[:-1], keepdims=True), self._others)

    def mean(self, x: tf.Tensor) -> tf.Tensor:
        return self.sum(x) / self.count(x)


@tfrewrite.rule(
    "LRN", targets="tflite", samples=[Sample(lambda x: tf.nn.lrn(x, 1, 2.0, 0.3, 0.75), normal(1, 2, 3, 5))]
)
def lrn_via_band_matrix(x: tf.Tensor, *, depth_radius: int, bias: float, alpha: float, beta: float) -> tf.Tensor:
    """Sums the squares of the neighbouring channels by a product with a band of ones."""
    channels = tf.range(dims(with_rank(x, 4))[3], dtype=tf.float32)
    band = tf.cast(tf.abs(channels[:, None] - channels) <= depth_radius, x.dtype)
    return x * (bias + alpha * tf.matmul(x * x, band)) ** -beta


@tfrewrite.rule(
    "LRNGrad", samples=[Sample(lambda x: tf.gradients(tf.nn.lrn(x, 1, 1.5, 0.7, 0.6), x), _IMAGES, targets="tflite")]
)
def lrn_gradient_via_slices(
    grad: tf.Tensor, x: tf.Tensor, y: tf.Tensor, *, depth_radius: int, bias: float, alpha: float, beta: float
) -> tf.Tensor:
    """Sums over neighbouring channels with shifted slices."""

    def nearby_sums(values: tf.Tensor) -> tf.Tensor:
        values = with_rank(values, 4)
        for window in windows(dims(values), [1, 1, 1, 2 * depth_radius + 1], [1] * 4, "SAME"):
            values = tf.add_n(window.slices(padded(values, [window])))
        return values

    norm = bias + alpha * nearby_sums(x * x)
    return grad * norm**-beta - 2 * alpha * beta * x * nearby_sums(grad * y / norm)
