"""Convolutions, which TFLite converts only where it knows the number of channels."""

import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Node, Sample, emit, note
from tfrewrite_rules._samples import normal


@tfrewrite.rule(
    ["Conv2D", "DepthwiseConv2dNative"],
    targets="tflite",
    samples=[
        Sample(lambda x: tf.nn.conv2d(x, normal(2, 2, 3, 4), 1, "SAME"), normal(1, 4, 4, 3), shapes=[[None] * 4]),
    ],
)
def channels_from_the_kernel(x: tf.Tensor, kernel: tf.Tensor, *, data_format: str, node: Node) -> tf.Tensor:
    """Declares that a convolution's input has as many channels as its kernel."""
    axis, shape = data_format.index("C"), tf.TensorShape([None] * 4).merge_with(x.shape)
    if shape[axis] is not None:
        raise tfrewrite.Decline("its number of channels is not the obstacle")
    if kernel.shape.rank is None or kernel.shape[2] is None:
        raise tfrewrite.Decline("the kernel's shape is unknown too; declare it with tf.ensure_shape")
    if node.type == "Conv2D":
        note(f"the input must have {kernel.shape[2]} channels; for a grouped convolution, use tf.ensure_shape on it")
    sizes = [tf.shape(x)[i] if size is None else size for i, size in enumerate(shape)]
    sizes[axis] = kernel.shape[2]
    return emit(node, [tf.reshape(x, sizes), kernel])[0]
