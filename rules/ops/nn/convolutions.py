"""Grouped 3-D convolution, and the gradients of convolutions for a training step on a device."""

import math
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Node, Sample
from tfrewrite_rules._pixels import with_rank
from tfrewrite_rules._samples import normal
from tfrewrite_rules._shapes import dims
from tfrewrite_rules._windows import padded, patches, result_shape, spread, windows

_IMAGES = normal(2, 5, 6, 3)
_OPEN_BATCH = [[None, 5, 6, 3], [3, 2, 3, 2]]
_FILTER = normal(3, 2, 3, 2, seed=1)


def _gradient(convolve: Any, source: int) -> Any:
    return lambda *inputs: tf.gradients(convolve(*inputs, [1, 2, 2, 1], "SAME") ** 2, inputs[source])[0]


@tf.function(jit_compile=True, autograph=False)
def _grouped(x: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    return tf.nn.conv3d(x, weights, [1, 2, 1, 1, 1], "SAME")


@tfrewrite.rule("Conv3D", samples=[Sample(_grouped, normal(1, 4, 3, 4, 4), normal(3, 2, 2, 2, 6), targets="tflite")])
def conv3d_via_conv2d(
    x: tf.Tensor, weights: tf.Tensor, *, strides: list[int], padding: str, data_format: str, dilations: list[int]
) -> tf.Tensor:
    """Sums one 2-D convolution for each plane of the filter, with the channels in any groups."""
    layout = _Layout(data_format)
    x, weights = layout.last(x), with_rank(weights, 5)
    size = _known(weights.shape, "filter")[:3]
    return layout.back(_convolved(x, weights, size, layout.of(strides), padding, layout.of(dilations)))


@tfrewrite.rule(
    "Conv",
    samples=[
        Sample(
            lambda x, k: tf.raw_ops.Conv(input=x, filter=k, strides=[1, 2, 1, 1], padding="SAME"),
            _IMAGES,
            _FILTER,
            targets="tflite",
        )
    ],
)
def conv_via_conv2d(
    x: tf.Tensor,
    weights: tf.Tensor,
    *,
    strides: list[int],
    padding: str,
    explicit_paddings: list[int],
    data_format: str,
    dilations: list[int],
    batch_dims: int,
) -> tf.Tensor:
    """Spells the general convolution op with 2-D ones."""
    if data_format != "CHANNELS_LAST":
        raise tfrewrite.Decline("its channels come first; put them last")
    shape, size = dims(x), _known(weights.shape, "filter")[:-2]
    x = tf.reshape(x, [-1, *shape[batch_dims:]])
    y = _convolved(x, weights, size, strides, padding, dilations or [1] * len(strides), explicit_paddings)
    return tf.reshape(y, [*shape[:batch_dims], *dims(y)[1:]])


@tfrewrite.rule(
    ["Conv2DBackpropFilter", "Conv3DBackpropFilterV2", "DepthwiseConv2dNativeBackpropFilter"],
    samples=[Sample(_gradient(tf.nn.conv2d, 1), _IMAGES, _FILTER, shapes=_OPEN_BATCH, targets="tflite")],
)
def filter_gradient_via_patches(
    x: tf.Tensor,
    filter_sizes: tf.Tensor,
    grad: tf.Tensor,
    *,
    strides: list[int],
    padding: str,
    data_format: str,
    dilations: list[int],
    explicit_paddings: Sequence[int] = (),
    node: Node,
) -> tf.Tensor:
    """Multiplies the input's patches by the gradient, one group of channels at a time."""
    layout, shape = _Layout(data_format), _known(result_shape(node, filter_sizes), "filter")
    x, grad, size = layout.last(x), layout.last(grad), shape[:-2]
    inputs, outputs = (1, shape[-2] * shape[-1]) if node.type.startswith("Depthwise") else shape[-2:]
    groups, places = _known(x.shape[-1:], "input's channels")[0] // inputs, math.prod(size)
    explicit = layout.of_pairs(explicit_paddings)
    columns = patches(x, windows(dims(x), [1, *size, 1], layout.of(strides), padding, explicit, layout.of(dilations)))
    if groups == 1:
        sums = tf.matmul(tf.reshape(columns, [-1, places * inputs]), tf.reshape(grad, [-1, outputs]), transpose_a=True)
        return tf.reshape(sums, shape)
    columns = tf.transpose(tf.reshape(columns, [-1, places, groups, inputs]), [2, 1, 3, 0])
    grad = tf.transpose(tf.reshape(grad, [-1, groups, outputs // groups]), [1, 0, 2])
    sums = tf.matmul(tf.reshape(columns, [groups, places * inputs, -1]), grad)
    return tf.reshape(tf.transpose(sums, [1, 0, 2]), shape)


@tfrewrite.rule(
    ["Conv2DBackpropInput", "Conv3DBackpropInputV2", "DepthwiseConv2dNativeBackpropInput"],
    samples=[Sample(_gradient(tf.nn.depthwise_conv2d, 0), _IMAGES, _FILTER, shapes=_OPEN_BATCH, targets="tflite")],
)
def input_gradient_via_convolution(
    input_sizes: tf.Tensor,
    weights: tf.Tensor,
    grad: tf.Tensor,
    *,
    strides: list[int],
    padding: str,
    data_format: str,
    dilations: list[int],
    explicit_paddings: Sequence[int] = (),
    node: Node,
) -> tf.Tensor:
    """Spreads the gradient out by the stride, and convolves it with the filter turned round."""
    layout = _Layout(data_format)
    *size, inputs, outputs = _known(weights.shape, "filter")
    if input_sizes.shape == [2]:
        shape = [None, input_sizes[0], input_sizes[1], inputs]
    else:
        shape = layout.of(result_shape(node, input_sizes))
    if node.type.startswith("Depthwise"):
        groups, inputs, outputs = inputs, 1, inputs * outputs
    else:
        groups = _known(shape[-1:], "input's channels")[0] // inputs
    grad, rates = layout.last(grad), layout.of(dilations)
    for w in windows(shape, [1, *size, 1], layout.of(strides), padding, layout.of_pairs(explicit_paddings), rates):
        grad = spread(grad, w.reach - w.before, w.stride, w.length + w.reach, w.axis)
    turned = tf.transpose(tf.reshape(weights, [-1, inputs, groups, outputs // groups])[::-1], [0, 3, 2, 1])
    turned = tf.reshape(turned, [*size, outputs // groups, groups * inputs])
    return layout.back(_convolved(grad, turned, size, [1] * len(shape), "VALID", rates))


def _known(sizes: Any, name: str) -> list[int]:
    if getattr(sizes, "rank", 0) is None or not all(isinstance(size, int) for size in sizes):
        raise tfrewrite.Decline(f"the size of its {name} is open; declare it with tf.ensure_shape")
    return list(sizes)


def _convolved(
    x: tf.Tensor,
    weights: tf.Tensor,
    size: list[int],
    strides: list[int],
    padding: str,
    rates: list[int],
    explicit_paddings: Sequence[int] = (),
) -> tf.Tensor:
    """In two or three dimensions, with the channels last."""
    over = windows(dims(x), [1, *size, 1], strides, padding, explicit_paddings, rates)
    x = padded(x, over)
    if len(size) == 2:
        return _conv2d(x, weights, strides[1:3], rates[1:3])
    planes = over[0].slices(x) if over and over[0].axis == 1 else [x]
    batch, depth, *image = dims(planes[0])
    parts = [
        _conv2d(tf.reshape(plane, [-1, *image]), weights[i], strides[2:4], rates[2:4]) for i, plane in enumerate(planes)
    ]
    return tf.reshape(sum(parts[1:], parts[0]), [batch, depth, *dims(parts[0])[1:]])


def _conv2d(x: tf.Tensor, weights: tf.Tensor, strides: list[int], rates: list[int]) -> tf.Tensor:
    height, width, inputs, _ = weights.shape
    if inputs == 1 and x.shape[3] not in (1, None) and strides[0] == strides[1] and max(rates) == 1:
        return tf.nn.depthwise_conv2d(
            x, tf.reshape(weights, [height, width, x.shape[3], -1]), [1, *strides, 1], "VALID"
        )
    return tf.nn.conv2d(x, weights, strides, "VALID", dilations=rates)


class _Layout:
    """Moves an op's channels to the end, and back."""

    def __init__(self, data_format: str) -> None:
        self._rank = len(data_format)
        self._first = data_format[1] == "C"

    def of(self, entries: Sequence[Any]) -> list[Any]:
        return [entries[0], *entries[2:], entries[1]] if self._first else list(entries)

    def of_pairs(self, paddings: Sequence[int]) -> list[int]:
        return [*paddings[:2], *paddings[4:], *paddings[2:4]] if self._first else list(paddings)

    def last(self, x: tf.Tensor) -> tf.Tensor:
        return tf.transpose(x, self.of(range(self._rank))) if self._first else with_rank(x, self._rank)

    def back(self, x: tf.Tensor) -> tf.Tensor:
        return tf.transpose(x, [0, self._rank - 1, *range(1, self._rank - 1)]) if self._first else x
