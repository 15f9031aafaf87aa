"""Patches of images and volumes."""

from typing import Any

import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Sample
from tfrewrite_rules._pixels import with_rank
from tfrewrite_rules._samples import normal
from tfrewrite_rules._shapes import dims
from tfrewrite_rules._windows import padded, patches, windows

_IMAGES = normal(2, 6, 7, 3)


def _patches(size: int, stride: int, rate: int, padding: str) -> Any:
    return lambda x: tf.image.extract_patches(x, *([1, n, n, 1] for n in (size, stride, rate)), padding)


@tfrewrite.rule(
    "ExtractImagePatches",
    samples=[Sample(_patches(3, 3, 1, "VALID"), _IMAGES, shapes=[[None, 6, 7, 3]], targets="tflite")],
)
def tiles_via_space_to_depth(
    images: tf.Tensor, *, ksizes: list[int], strides: list[int], rates: list[int], padding: str
) -> tf.Tensor:
    """Cuts square tiles that don't overlap, as a vision transformer does, with one op."""
    side = ksizes[1]
    if side < 2 or not ksizes == strides == [1, side, side, 1] or max(rates) > 1 or images.dtype != tf.float32:
        raise tfrewrite.Decline("the patches are not square float32 tiles")
    images = with_rank(images, 4)
    images = padded(images, windows(dims(images), ksizes, strides, padding))
    height, width = (n // side * side for n in dims(images)[1:3])
    return tf.nn.space_to_depth(images[:, :height, :width], side)


@tfrewrite.rule(
    ["ExtractImagePatches", "ExtractVolumePatches"],
    samples=[
        Sample(
            lambda x: tf.extract_volume_patches(x, [1, 2, 2, 3, 1], [1, 1, 2, 2, 1], "SAME"),
            normal(1, 3, 4, 5, 2),
            targets="tpu",
        ),
    ],
)
def patches_via_slices(
    images: tf.Tensor, *, ksizes: list[int], strides: list[int], padding: str, rates: Any = ()
) -> tf.Tensor:
    """Joins shifted slices, one axis after the other."""
    images = with_rank(images, len(ksizes))
    return patches(images, windows(dims(images), ksizes, strides, padding, rates=rates))
