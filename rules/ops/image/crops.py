"""Crops at places that the data decides: resized boxes and glimpses."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Sample, note
from tfrewrite_rules._pixels import clamped, entries, floats, product, quotient, rounded, settled, with_rank
from tfrewrite_rules._samples import normal, uniform
from tfrewrite_rules._shapes import dims

_IMAGES = normal(2, 5, 6, 3)
_BOXES = np.array([[0.1, 0.2, 0.7, 0.9], [0, 0, 1, 1], [0.8, -0.2, 0.3, 0.6]], "float32")
_GRADS = normal(3, 4, 3, 3)
_WHICH = [0, 1, 1]


def _crop(x: tf.Tensor, boxes: tf.Tensor) -> tf.Tensor:
    return tf.image.crop_and_resize(x, boxes, _WHICH, [4, 3], extrapolation_value=0.5)


@tfrewrite.rule("CropAndResize", samples=[Sample(_crop, _IMAGES, _BOXES, targets="tflite")])
def crop_via_gather(
    image: tf.Tensor,
    boxes: tf.Tensor,
    box_ind: tf.Tensor,
    crop_size: tf.Tensor,
    *,
    method: str,
    extrapolation_value: float,
) -> tf.Tensor:
    """Gathers the pixels that each point of a box falls between."""
    box_ind, size = with_rank(box_ind, 1), entries(crop_size, 2)

    # For the boxes, TensorFlow's gradient is the bilinear one whatever the method.
    @tf.custom_gradient
    def crop(image: tf.Tensor, boxes: tf.Tensor) -> tuple[tf.Tensor, Callable[..., Any]]:
        grid = _Grid.of(boxes, box_ind, dims(image), size)
        if method == "nearest":
            crops = _read(image, grid.nearest())
        else:
            top_left, top_right, bottom_left, bottom_right = (_read(image, at) for at in grid.corners())
            down, across = grid.parts()
            crops = _blend(_blend(top_left, top_right, across), _blend(bottom_left, bottom_right, across), down)

        def gradient(dy: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            dy = tf.convert_to_tensor(dy)
            return _image_gradient(dy, grid, method), crop_gradient_for_boxes(dy, image, boxes, box_ind)

        return tf.where(grid.inside, crops, extrapolation_value), gradient

    return crop(floats(with_rank(image, 4)), with_rank(boxes, 2))


def _crop_image_gradient(dy: tf.Tensor, boxes: tf.Tensor) -> tf.Tensor:
    return tf.raw_ops.CropAndResizeGradImage(
        grads=dy, boxes=boxes, box_ind=_WHICH, image_size=_IMAGES.shape, T=tf.float32
    )


@tfrewrite.rule("CropAndResizeGradImage", samples=[Sample(_crop_image_gradient, _GRADS, _BOXES, targets="xla")])
def crop_gradient_for_image(
    grads: tf.Tensor, boxes: tf.Tensor, box_ind: tf.Tensor, image_size: tf.Tensor, *, method: str, T: tf.DType
) -> tf.Tensor:
    """Adds each point's gradient to the pixels that it fell between."""
    grads = with_rank(grads, 4)
    grid = _Grid.of(with_rank(boxes, 2), with_rank(box_ind, 1), entries(image_size, 4), dims(grads)[1:3])
    return tf.cast(_image_gradient(grads, grid, method), T)


def _crop_boxes_gradient(dy: tf.Tensor, x: tf.Tensor, boxes: tf.Tensor) -> tf.Tensor:
    return tf.raw_ops.CropAndResizeGradBoxes(grads=dy, image=x, boxes=boxes, box_ind=_WHICH)


@tfrewrite.rule(
    "CropAndResizeGradBoxes", samples=[Sample(_crop_boxes_gradient, _GRADS, _IMAGES, _BOXES, targets="xla")]
)
def crop_gradient_for_boxes(grads: tf.Tensor, image: tf.Tensor, boxes: tf.Tensor, box_ind: tf.Tensor) -> tf.Tensor:
    """Weighs the image's slope at each point by how far the point moves with each side of its box."""
    grads, image = with_rank(grads, 4), floats(with_rank(image, 4))
    shape, size = dims(image), dims(grads)[1:3]
    grid = _Grid.of(with_rank(boxes, 2), with_rank(box_ind, 1), shape, size, ratio_first=True)
    top_left, top_right, bottom_left, bottom_right = (_read(image, at) for at in grid.corners())
    down, across = grid.parts()
    slopes = (
        _blend(bottom_left - top_left, bottom_right - top_right, across),
        _blend(top_right - top_left, bottom_right - bottom_left, down),
    )
    starts, ends = [], []
    for slope, others, old, new in zip(slopes, ([2, 3], [1, 3]), shape[1:3], size):
        pull = tf.reduce_sum(tf.where(grid.inside, slope * grads, 0.0), others) * floats(old - 1)
        share = tf.where(new > 1, floats(tf.range(new)) / tf.maximum(floats(new - 1), 1.0), 0.5)
        starts.append(tf.reduce_sum(pull * (1 - share), 1))
        ends.append(tf.reduce_sum(pull * share, 1))
    return tf.stack(starts + ends, 1)


class _Grid(NamedTuple):
    """The points at which boxes read a batch of images, moved to its edge where they are outside."""

    shape: list[Any]
    which: tf.Tensor
    y: tf.Tensor  # [boxes, rows, 1]
    x: tf.Tensor  # [boxes, 1, columns]
    inside: tf.Tensor  # [boxes, rows, columns, 1]

    @classmethod
    def at(cls, y: tf.Tensor, x: tf.Tensor, which: tf.Tensor, shape: list[Any]) -> "_Grid":
        y, x = tf.expand_dims(y, 2), tf.expand_dims(x, 1)
        y_inside, x_inside = clamped(y, 0.0, floats(shape[1] - 1)), clamped(x, 0.0, floats(shape[2] - 1))
        inside = tf.equal(y, y_inside) & tf.equal(x, x_inside)
        return cls(shape, which[:, None, None], y_inside, x_inside, tf.expand_dims(inside, 3))

    @classmethod
    def of(
        cls, boxes: tf.Tensor, which: tf.Tensor, shape: list[Any], size: list[Any], ratio_first: bool = False
    ) -> "_Grid":
        """A box that ends on the image's edge is inside or not by its last bit, and the kernels round differently."""
        points = []
        for axis in (0, 1):
            start, end = _column(boxes, axis), _column(boxes, axis + 2)
            extent, gaps = floats(shape[axis + 1] - 1), tf.maximum(floats(size[axis] - 1), 1.0)
            if ratio_first:
                step = product(end - start, quotient(extent, gaps))
            else:
                step = quotient((end - start) * extent, gaps)
            first = product(tf.where(size[axis] > 1, start, 0.5 * (start + end)), extent)
            points.append(first + product(floats(tf.range(size[axis])), step))
        return cls.at(points[0], points[1], which, shape)

    def nearest(self) -> tf.Tensor:
        return self._pixel(rounded(self.y), rounded(self.x))

    def corners(self) -> list[tf.Tensor]:
        ends = (tf.floor, tf.math.ceil)
        return [self._pixel(row(self.y), column(self.x)) for row in ends for column in ends]

    def parts(self) -> list[tf.Tensor]:
        """How far each point is below, and to the right of, its first corner."""
        return [tf.expand_dims(at - tf.floor(at), 3) for at in (self.y, self.x)]

    def _pixel(self, y: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
        return (self.which * self.shape[1] + tf.cast(y, tf.int32)) * self.shape[2] + tf.cast(x, tf.int32)


def _column(matrix: tf.Tensor, index: int) -> tf.Tensor:
    """After a `tf.stack`, TensorFlow's optimizer drops the new axis of `matrix[:, index, None]`."""
    return matrix[:, index : index + 1]


def _read(image: tf.Tensor, pixels: tf.Tensor) -> tf.Tensor:
    return tf.gather(tf.reshape(image, [-1, dims(image)[3]]), pixels)


def _blend(a: tf.Tensor, b: tf.Tensor, part: tf.Tensor) -> tf.Tensor:
    return a + (b - a) * part


def _image_gradient(grads: tf.Tensor, grid: _Grid, method: str) -> tf.Tensor:
    grads = tf.where(grid.inside, grads, 0.0)
    if method == "nearest":
        pixels = grid.nearest()
    else:
        down, across = grid.parts()
        grads = tf.concat([grads * y * x for y in (1 - down, down) for x in (1 - across, across)], 0)
        pixels = tf.concat(grid.corners(), 0)
    batch, height, width, _ = grid.shape
    return tf.reshape(tf.math.unsorted_segment_sum(grads, pixels, batch * height * width), grid.shape)


def _glimpse(noise: str) -> Any:
    return lambda x, offsets: tf.image.extract_glimpse(x, [3, 4], offsets, noise=noise)


@tfrewrite.rule(
    ["ExtractGlimpse", "ExtractGlimpseV2"],
    samples=[
        Sample(_glimpse("uniform"), _IMAGES, uniform(-1, 1, 2, 2), targets="xla"),
        Sample(_glimpse("zero"), _IMAGES, uniform(-1, 1, 2, 2), targets="tflite"),
    ],
)
def glimpse_via_gather(
    images: tf.Tensor,
    size: tf.Tensor,
    offsets: tf.Tensor,
    *,
    centered: bool,
    normalized: bool,
    uniform_noise: bool,
    noise: str,
    node: Any,
) -> tf.Tensor:
    """Gathers each image's window, and fills what lies outside with zeros or noise."""
    images, offsets = with_rank(images, 4), with_rank(offsets, 2)
    shape, points = dims(images), []
    about_middle = node.type == "ExtractGlimpse" or (centered and normalized)
    for axis, new in enumerate(entries(size, 2)):
        old = floats(shape[axis + 1])
        first = product(_column(offsets, axis), old if normalized else 1.0)
        if centered:
            first = product(first, 0.5 if about_middle else 1.0) + old / 2
        if about_middle:
            first = settled(first) - floats(new) / 2
        points.append(tf.where(first < 0, tf.math.ceil(first), tf.floor(first)) + floats(tf.range(new)))
    grid = _Grid.at(points[0], points[1], tf.range(shape[0]), shape)
    glimpses = _read(images, grid.nearest())
    filling = _noise(noise or ("uniform" if uniform_noise else "gaussian"), images, dims(glimpses))
    return tf.stop_gradient(tf.where(grid.inside, glimpses, filling))


def _noise(kind: str, images: tf.Tensor, shape: list[Any]) -> Any:
    if kind == "zero":
        return 0.0
    note("the noise around a glimpse comes from another random stream")
    axes = [1, 2, 3] if kind == "uniform" else [1, 2]
    low, high = tf.reduce_min(images, axes, keepdims=True), tf.reduce_max(images, axes, keepdims=True)
    if kind == "uniform":
        return low + tf.random.uniform(shape) * (high - low)
    mean, variance = tf.nn.moments(images, axes, keepdims=True)
    return clamped(mean + tf.random.normal(shape) * tf.sqrt(variance), low, high)
