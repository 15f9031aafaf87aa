"""How OpenCV sees an array."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from tfrewrite import Decline
from tfrewrite.extend.arrays import asarray, assert_on_host, example_values, on_host
from tfrewrite_rules._shapes import dims


def layered(src: Any) -> tuple[tf.Tensor, Any]:
    """The image with an axis of channels, and what takes it away again where OpenCV would: if there is only one."""
    image = asarray(src)
    if len(dims(image)) == 2:
        return image[..., None], lambda result: result[..., 0]
    image = tf.ensure_shape(image, [None] * 3)
    single = image.shape[2] == 1
    if image.shape[2] is None:
        if not on_host():
            raise Decline("the rank of its result depends on the number of channels; declare it with tf.ensure_shape")
        is_single = tf.shape(image)[2] == 1
        single = any(example_values(is_single))
        image = assert_on_host(is_single == single, image, "OpenCV is given images of one channel and of several")
    return image, lambda result: result[..., 0] if single else result


def with_known_channels(src: Any) -> tf.Tensor:
    """Where the graph doesn't know an image's rank or number of channels, they are those of the first examples."""
    image = asarray(src)
    if image.shape.rank is not None and None not in image.shape[2:].as_list():
        return image
    found = {tuple(shape[2:].tolist()) for shape in example_values(tf.shape(image))}
    if len(found) != 1:
        raise Decline("the image's number of channels is unknown, or varies; declare it with tf.ensure_shape")
    (rest,) = found
    fits = tf.reduce_all(tf.concat([tf.shape(image), [0, 0]], 0)[2 : 3 + len(rest)] == [*rest, 0])
    image = assert_on_host(
        fits, image, f"an image's shape is not {('height', 'width', *rest)}, as that of the first ones is"
    )
    return tf.ensure_shape(image, [None, None, *rest])
