"""Max and average pooling in the forms that a target lacks, and their gradients."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Node, Sample
from tfrewrite_rules._pixels import early, floats, with_rank
from tfrewrite_rules._samples import normal
from tfrewrite_rules._shapes import constant, dims
from tfrewrite_rules._taps import Taps, resampled_back
from tfrewrite_rules._windows import Window, maxima, padded, patches, result_shape, summed_at, windows

_IMAGES = normal(2, 5, 6, 3)
_VOLUMES = normal(2, 3, 4, 5, 2)
# In three dimensions, TensorFlow gives the whole gradient to every value that is this near to its window's largest.
_NEAR_MAXIMUM = 1e-5


def _gradient_of(pool: Callable[..., Any]) -> Any:
    def gradient(x: tf.Tensor) -> tf.Tensor:
        return tf.gradients(tf.nest.flatten(pool(x, 3, 2, "SAME"))[0] ** 2, x)[0]

    return gradient


@tfrewrite.rule(
    ["MaxPool3D", "AvgPool3D"],
    samples=[
        Sample(lambda x: tf.nn.avg_pool3d(x, 3, 2, "SAME"), _VOLUMES, shapes=[[None] * 4 + [2]], targets="tflite"),
    ],
)
def pool3d_via_pool2d(
    x: tf.Tensor, *, ksize: list[int], strides: list[int], padding: str, data_format: str, node: Node
) -> tf.Tensor:
    """Pools each plane, and then across the planes."""
    pool = tf.nn.max_pool2d if node.type == "MaxPool3D" else tf.nn.avg_pool2d
    order = [0, 1, 2, 3, 4] if data_format == "NDHWC" else [0, 2, 3, 4, 1]
    x = with_rank(x, 5) if data_format == "NDHWC" else tf.transpose(x, order)
    ksize, strides = ([values[axis] for axis in order[1:4]] for values in (ksize, strides))
    batch, depth, height, width, channels = dims(x)
    x = pool(tf.reshape(x, [-1, height, width, channels]), ksize[1:], strides[1:], padding)
    height, width = dims(x)[1:3]
    if max(ksize[0], strides[0]) > 1:
        x = pool(tf.reshape(x, [batch, depth, height * width, channels]), [ksize[0], 1], [strides[0], 1], padding)
        depth = dims(x)[1]
    x = tf.reshape(x, [batch, depth, height, width, channels])
    return x if data_format == "NDHWC" else tf.transpose(x, [0, 4, 1, 2, 3])


@tfrewrite.rule(
    ["MaxPool", "MaxPoolV2"],
    samples=[
        Sample(lambda x: tf.nn.max_pool2d(x, 3, 2, [[0, 0], [1, 1], [2, 0], [0, 0]]), _IMAGES, targets="xla"),
    ],
)
def max_pool_via_slices(
    x: tf.Tensor, ksize: Any, strides: Any, *, padding: str, explicit_paddings: Sequence[int] = ()
) -> tf.Tensor:
    """Takes the largest of shifted slices: for explicit padding, integers, channels first and pooled channels."""
    x = with_rank(x, 4)
    over = _windows(x, ksize, strides, padding, explicit_paddings)
    x = padded(x, over, x.dtype.min)
    for window in reversed(over):
        x = functools.reduce(tf.maximum, window.slices(x))
    return x


@tfrewrite.rule(
    "MaxPoolWithArgmax",
    samples=[Sample(lambda x: tuple(tf.nn.max_pool_with_argmax(x, 3, 2, "SAME")), _IMAGES, targets="tflite")],
)
def argmax_pool_via_selects(
    x: tf.Tensor, *, ksize: list[int], strides: list[int], padding: str, include_batch_in_index: bool, Targmax: tf.DType
) -> tuple[tf.Tensor, tf.Tensor]:
    """Keeps the first largest value and its position, along the columns and then along the rows."""
    x = with_rank(x, 4)
    values, places = maxima(x, _rows(x, ksize, strides, padding), across_batch=include_batch_in_index)

    @tf.custom_gradient
    def pooled(x: tf.Tensor, values: tf.Tensor) -> tuple[tf.Tensor, Callable[..., Any]]:
        def gradient(dy: tf.Tensor) -> tuple[tf.Tensor, None]:
            return summed_at(tf.convert_to_tensor(dy), _in_batch(places, x, include_batch_in_index), dims(x)), None

        return tf.identity(values), gradient

    return pooled(x, values) if x.dtype.is_floating else values, tf.cast(places, Targmax)


@tfrewrite.rule(
    ["MaxPoolGradWithArgmax", "MaxPoolGradGradWithArgmax"],
    samples=[Sample(_gradient_of(tf.nn.max_pool_with_argmax), _IMAGES, targets="xla")],
)
def argmax_pool_gradient(
    x: tf.Tensor, grad: tf.Tensor, argmax: tf.Tensor, *, include_batch_in_index: bool, node: Node
) -> tf.Tensor:
    """Adds each gradient to the position that it names; for the second gradient, reads it from there."""
    x = with_rank(x, 4)
    places = _in_batch(tf.cast(argmax, tf.int32), x, include_batch_in_index)
    if node.type == "MaxPoolGradGradWithArgmax":
        return tf.gather(tf.reshape(grad, [-1]), places)
    return summed_at(grad, places, dims(x))


@tfrewrite.rule(
    ["MaxPoolGrad", "MaxPoolGradV2", "MaxPoolGradGrad", "MaxPoolGradGradV2"],
    samples=[Sample(_gradient_of(tf.nn.max_pool2d), _IMAGES.round(), shapes=[[None, 5, 6, 3]], targets="tflite")],
)
def max_pool_gradient_via_argmax(
    x: tf.Tensor,
    pooled: tf.Tensor,
    grad: tf.Tensor,
    ksize: Any,
    strides: Any,
    *,
    padding: str,
    explicit_paddings: Sequence[int] = (),
    node: Node,
) -> tf.Tensor:
    """Adds each gradient to its window's first largest value; for the second gradient, reads it from there."""
    x = with_rank(x, 4)
    _, places = maxima(x, _rows(x, ksize, strides, padding, explicit_paddings))
    return tf.gather(tf.reshape(grad, [-1]), places) if "GradGrad" in node.type else summed_at(grad, places, dims(x))


@tfrewrite.rule("MaxPool3DGrad", samples=[Sample(_gradient_of(tf.nn.max_pool3d), _VOLUMES, targets="tflite")])
def max_pool3d_gradient_via_patches(
    x: tf.Tensor,
    pooled: tf.Tensor,
    grad: tf.Tensor,
    *,
    ksize: list[int],
    strides: list[int],
    padding: str,
    data_format: str,
) -> tf.Tensor:
    """Adds each gradient to all the largest values of its window."""
    if data_format != "NDHWC":
        raise tfrewrite.Decline("its channels come first; put them last")
    x = with_rank(x, 5)
    shape, over = dims(x), _windows(x, ksize, strides, padding)
    count, channels, size = math.prod(shape[:4]), shape[4], math.prod(ksize)
    values = tf.reshape(patches(x, over, -math.inf), [-1, size, channels])
    pooled, grad = (tf.reshape(y, [-1, 1, channels]) for y in (pooled, grad))
    shares = tf.reshape(tf.cast(tf.abs(values - pooled) < _NEAR_MAXIMUM, grad.dtype) * grad, [-1, channels])
    voxels = patches(tf.reshape(tf.range(count), [*shape[:4], 1]), over)
    return tf.reshape(tf.scatter_nd(tf.reshape(voxels, [-1, 1]), shares, [count, channels]), shape)


@tfrewrite.rule(
    ["AvgPoolGrad", "AvgPool3DGrad"],
    samples=[Sample(_gradient_of(tf.nn.avg_pool2d), _IMAGES, shapes=[[None, 5, 6, 3]], targets="tflite")],
)
def average_pool_gradient_via_taps(
    input_shape: tf.Tensor, grad: tf.Tensor, *, ksize: list[int], strides: list[int], padding: str, node: Node
) -> tf.Tensor:
    """Shares each gradient among the values of its window, one axis at a time."""
    grad = with_rank(grad, len(ksize))
    for window in reversed(windows(result_shape(node, input_shape), ksize, strides, padding)):
        grad = resampled_back(grad, _averaging(window), window.length, window.axis)
    return grad


def _windows(x: tf.Tensor, ksize: Any, strides: Any, padding: str, explicit: Sequence[int] = ()) -> list[Window]:
    if tf.is_tensor(ksize):
        ksize, strides = constant(ksize, "ksize"), constant(strides, "strides")
    return windows(dims(x), ksize, strides, padding, explicit)


def _rows(x: tf.Tensor, *options: Any) -> dict[int, Any]:
    return {window.axis: window.real_rows() for window in _windows(x, *options)}


def _in_batch(places: tf.Tensor, x: tf.Tensor, already: bool) -> tf.Tensor:
    batch, *image = dims(x)
    return places if already else places + tf.range(batch)[:, None, None, None] * math.prod(image)


def _averaging(window: Window) -> Taps:
    def weights(rows: Any, length: Any) -> tf.Tensor:
        real = floats((rows >= 0) & (rows < length))
        return real / tf.reduce_sum(real, 1, keepdims=True)

    return Taps(window.real_rows(), early(weights, window.rows(), window.length))
