"""The gradient ops of slicing, padding, joining and broadcasting, which a tape leaves in a training step."""

from typing import Any

import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Node, Sample
from tfrewrite_rules._samples import normal
from tfrewrite_rules._shapes import constant, dims
from tfrewrite_rules._slices import cuts
from tfrewrite_rules._windows import result_shape, spread

_X = normal(2, 5, 6)


def _samples(function: Any) -> list[Sample]:
    return [Sample(lambda x: tf.gradients(tf.sin(function(x)), x)[0], _X, shapes=[[None, None, 6]], targets="tflite")]


@tfrewrite.rule("StridedSliceGrad", samples=_samples(lambda x: x[:, -1, None, 4::-2]))
def slice_gradient_via_gather(
    shape: tf.Tensor, begin: tf.Tensor, end: tf.Tensor, strides: tf.Tensor, dy: tf.Tensor, *, node: Node
) -> tf.Tensor:
    """Puts the gradient's rows back among zeros, one axis at a time."""
    sizes = result_shape(node, shape)
    taken = [cut for cut in cuts(sizes, begin, end, strides, node.attrs) if cut is not None]
    dy = tf.reshape(dy, [1 if cut.count is None else cut.count for cut in taken])
    for axis, cut in enumerate(taken):
        if not cut.is_whole:
            dy = spread(dy, cut.first, cut.step, sizes[axis], axis)
    return dy


@tfrewrite.rule("MirrorPadGrad", samples=_samples(lambda x: tf.pad(x, [[0, 0], [2, 1], [0, 3]], "REFLECT")))
def mirror_gradient_via_slices(dy: tf.Tensor, paddings: tf.Tensor, *, mode: str) -> tf.Tensor:
    """Folds each margin back onto the rows that it mirrors."""
    skip, rank = int(mode == "REFLECT"), len(dims(dy))
    for axis, (before, after) in enumerate(constant(paddings, "paddings").tolist()):
        lead, length = (slice(None),) * axis, dims(dy)[axis] - before - after
        margins = (before, slice(before - 1, None, -1), 0), (after, slice(None, -after - 1, -1), 1)
        folded = dy[(*lead, slice(before, -after or None))]
        for width, rows, side in margins:
            if width:
                amounts: list[Any] = [[0, 0]] * rank
                amounts[axis] = [skip, length - width - skip][:: -1 if side else 1]
                folded += tf.pad(dy[(*lead, rows)], amounts)
        dy = folded
    return dy


@tfrewrite.rule("BroadcastGradientArgs", samples=_samples(lambda x: x * x[:, :1]))
def broadcast_axes_via_where(s0: tf.Tensor, s1: tf.Tensor) -> list[tf.Tensor]:
    """Lists the axes on which each shape has size one, or none if the shapes are equal."""
    ranks = [dims(shape)[0] for shape in (s0, s1)]
    rank = tf.maximum(*ranks)
    full = [tf.concat([tf.ones([rank - n], shape.dtype), shape], 0) for n, shape in zip(ranks, (s0, s1))]
    differ = tf.reduce_any(tf.not_equal(*full)) | tf.not_equal(*ranks)
    return [tf.cast(tf.reshape(tf.where(tf.equal(shape, 1) & differ), [-1]), s0.dtype) for shape in full]


@tfrewrite.rule("ConcatOffset", samples=_samples(lambda x: tf.concat([x, 2 * x[:, 1:]], 1)))
def concat_offsets_via_sums(concat_dim: tf.Tensor, shapes: list[tf.Tensor]) -> list[tf.Tensor]:
    """Adds up the sizes of the earlier parts along the joined axis."""
    rank = dims(shapes[0])[0]
    joined = tf.cast(tf.equal(tf.range(rank), concat_dim % rank), shapes[0].dtype)
    offsets = [tf.zeros_like(shapes[0])]
    for shape in shapes[:-1]:
        offsets.append(offsets[-1] + shape * joined)
    return offsets


@tfrewrite.rule(
    "ShapeN", samples=[Sample(lambda x: tf.shape_n([x, x[1:]]), _X, shapes=[[None, 5, 6]], targets="tflite")]
)
def shapes_via_shape(tensors: list[tf.Tensor], *, out_type: tf.DType) -> list[tf.Tensor]:
    """Takes each shape on its own."""
    return [tf.shape(tensor, out_type) for tensor in tensors]
