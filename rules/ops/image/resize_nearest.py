"""Nearest-neighbour resizing."""

from typing import Any

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Sample
from tfrewrite_rules._pixels import early, entries, floats, product, resize_scale, rounded, with_rank
from tfrewrite_rules._samples import normal
from tfrewrite_rules._shapes import dims

_IMAGES = normal(2, 4, 6, 3)


def _resized(size: list[int], **corners: bool) -> Any:
    return lambda x: tf.raw_ops.ResizeNearestNeighbor(images=x, size=size, **corners)


def _gradient(size: list[int], **corners: bool) -> Any:
    return lambda dy: tf.raw_ops.ResizeNearestNeighborGrad(grads=dy, size=size, **corners)


@tfrewrite.rule(
    "ResizeNearestNeighbor",
    targets="xla",
    samples=[
        Sample(_resized([8, 18], half_pixel_centers=True), _IMAGES, shapes=[[None, 4, 6, 3]], targets="tpu"),
    ],
)
def nearest_via_repeat(
    images: tf.Tensor, size: tf.Tensor, *, align_corners: bool, half_pixel_centers: bool
) -> tf.Tensor:
    """Repeats rows and columns, for whole factors."""
    known = tf.get_static_value(size)
    if known is None or not images.shape[1:3].is_fully_defined():
        raise tfrewrite.Decline("the factor is not known while tracing")
    for axis, new in zip((1, 2), map(int, known)):
        old = images.shape[axis]
        sources = _sources(old, new, align_corners, half_pixel_centers)
        if new % old or not np.array_equal(sources, np.arange(new) // (new // old)):
            raise tfrewrite.Decline("the factor is not whole")
        images = _repeated(images, new // old, axis)
    return images


@tfrewrite.rule(
    "ResizeNearestNeighbor",
    samples=[
        Sample(_resized([7, 5], half_pixel_centers=True), _IMAGES, targets="xla"),
    ],
)
def nearest_via_gather(
    images: tf.Tensor, size: tf.Tensor, *, align_corners: bool, half_pixel_centers: bool
) -> tf.Tensor:
    """Gathers rows and then columns, for any size."""
    images = with_rank(images, 4)
    for axis, new in zip((1, 2), entries(size, 2)):
        images = tf.gather(images, _sources(dims(images)[axis], new, align_corners, half_pixel_centers), axis=axis)
    return images


def nearest_sources(old: Any, new: Any, align_corners: bool, half_pixel_centers: bool) -> tf.Tensor:
    """The source of each new row. It rounds in float32, step by step as TensorFlow's kernel does."""
    centres = floats(tf.range(new)) + (0.5 if half_pixel_centers else 0.0)
    positions = product(centres, resize_scale(old, new, align_corners))
    return tf.minimum(tf.cast(rounded(positions) if align_corners else tf.floor(positions), tf.int32), old - 1)


def _sources(old: Any, new: Any, align_corners: bool, half_pixel_centers: bool) -> Any:
    return early(nearest_sources, old, new, align_corners, half_pixel_centers)


def _repeated(x: tf.Tensor, times: int, axis: int) -> tf.Tensor:
    if times == 1:
        return x
    # With one open size, -1 spares a Shape op, for each of which TensorFlow's shape inference walks the whole graph.
    shape = [size or -1 for size in x.shape] if x.shape.as_list().count(None) == 1 and 0 not in x.shape else dims(x)
    tiled = tf.tile(tf.expand_dims(x, axis + 1), [times if i == axis + 1 else 1 for i in range(5)])
    return tf.reshape(tiled, [size * times if i == axis else size for i, size in enumerate(shape)])


@tfrewrite.rule(
    "ResizeNearestNeighborGrad",
    samples=[
        Sample(_gradient([4, 6], align_corners=True), normal(2, 7, 5, 3), shapes=[[None, 7, 5, 3]], targets="xla"),
    ],
)
def nearest_gradient_via_segment_sums(
    grads: tf.Tensor, size: tf.Tensor, *, align_corners: bool, half_pixel_centers: bool
) -> tf.Tensor:
    """Adds each row's and column's gradient to the one that it was copied from."""
    grads = with_rank(grads, 4)
    for axis, swap, old in zip((1, 2), ([1, 0, 2, 3], [2, 1, 0, 3]), entries(size, 2)):
        sources = _sources(old, dims(grads)[axis], align_corners, half_pixel_centers)
        grads = tf.transpose(tf.math.unsorted_segment_sum(tf.transpose(grads, swap), sources, old), swap)
    return grads
