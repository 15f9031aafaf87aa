"""The transforms that read between pixels: the affine ones, and the distortions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite import Decline
from tfrewrite_rules._shapes import dims
from tfrewrite_rules.calls.albumentations._annotations import from_pixels, in_pixels, kept, leading
from tfrewrite_rules.calls.albumentations._frames import refuse_mirrored_annotations
from tfrewrite_rules.calls.albumentations._step import (
    BOXES,
    KEYPOINTS,
    Change,
    Data,
    Parameters,
    Step,
    f32,
    f64,
    fill_colour,
    option,
    randint,
    uniform,
)
from tfrewrite_rules.calls.images import _blurs, _borders, _warps

_DEGREE = math.pi / 180


def _matrices(
    image: tf.Tensor, angle: Any, scale: Any = (1, 1), shear: Any = (0, 0), shift: Any = (0, 0)
) -> Parameters:
    """Scales, rotates and shears about the middle, and then shifts. Pairs are (x, y)."""
    turn, (height, width, _) = angle % 360 * _DEGREE, dims(image)
    cos, sin, slant = tf.cos(turn), tf.sin(turn), tf.tan(f64(shear) * _DEGREE)
    linear = tf.stack([[cos, sin], [-sin, cos]]) * f64(scale)
    linear += slant[:, None] * linear[::-1]

    def about(middle: tf.Tensor) -> tf.Tensor:
        offset = middle + f64(shift) - tf.reduce_sum(linear * middle, 1)
        return tf.concat([tf.concat([linear, offset[:, None]], 1), f64([[0, 0, 1]])], 0)

    middle = f64([width, height]) / 2
    return {"matrix": about(middle - 0.5), "bbox_matrix": about(middle)}


def _draw_rotation(t: Any, image: tf.Tensor) -> Parameters:
    option(t, "crop_border", False)
    return {**_matrices(image, uniform(*t.limit)), "x_min": -1, "x_max": -1, "y_min": -1, "y_max": -1}


def _draw_affine(t: Any, image: tf.Tensor) -> Parameters:
    option(t, "fit_output", False)
    (height, width, _), angle = dims(image), uniform(*t.rotate)
    shift = [0, 0]
    if t.translate_px is not None:
        shift = [randint(*map(int, t.translate_px[axis])) for axis in "xy"]
    elif t.translate_percent is not None:
        shift = [
            tf.cast(uniform(*t.translate_percent[axis]) * f64(n), tf.int32) for axis, n in zip("xy", (width, height))
        ]
    x = _draw_scale(t.scale["x"], t.balanced_scale)
    y = x if t.keep_ratio else _draw_scale(t.scale["y"], t.balanced_scale)
    matrices = _matrices(image, angle, (x, y), [-uniform(*t.shear[axis]) for axis in "xy"], shift)
    return {**matrices, "rotate": angle, "scale": {"x": x, "y": y}, "output_shape": (height, width)}


def _draw_scale(limits: tuple[float, float], balanced: bool) -> tf.Tensor:
    low, high = limits
    if not balanced:
        return uniform(low, high)
    ends = [end for end, counts in ((low, low < 1), (high, high > 1)) if counts] or [1.0]
    return uniform(f64(1), f64(ends)[randint(0, len(ends) - 1)])


def _affine(t: Any, data: Data, drawn: Parameters) -> Data:
    refuse_mirrored_annotations(t, data)
    size, matrix = data.size, drawn["matrix"]
    inverse = _warps.inverted(matrix)

    def warp(method: int, fill: Any) -> Change:
        how = lambda x: _warps.Sampling(method, t.border_mode, fill_colour(fill, x))
        return lambda x: _warps.affine(x, inverse, size[0], size[1], how(x))

    def boxes(rows: tf.Tensor) -> tf.Tensor:
        (low, high), around = tf.split(in_pixels(rows, size), 2, 1), drawn["bbox_matrix"]
        # Points of the outline, from the middle, in halves of the box's sides.
        outline = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]], np.float64)
        if option(t, "rotate_method", "largest_box", "ellipse") == "ellipse":
            outline = np.stack([f(np.arange(360) * _DEGREE) for f in (np.sin, np.cos)], 1)
        points = ((low + high)[:, None] + (high - low)[:, None] * outline) / 2
        points = tf.reduce_sum(points[..., None, :] * around[:2, :2], -1) + around[:2, 2]
        low, high = tf.reduce_min(points, 1), tf.reduce_max(points, 1)
        seen = tf.reduce_all((high > 0) & (low < f64(size[::-1])), 1)
        return kept(from_pixels(tf.concat([low, high], 1), rows, size), seen)

    def keypoints(x: Any, y: Any, z: Any, angle: Any, scale: Any) -> list[tf.Tensor]:
        growth = tf.maximum(*drawn["scale"].values()) if "scale" in drawn else 1
        places = [matrix[i, 0] * x + matrix[i, 1] * y + matrix[i, 2] for i in range(2)]
        return [*places, z, (angle + tf.atan2(-matrix[1, 0], matrix[0, 0])) % math.tau, scale * growth]

    image, mask = warp(t.interpolation, t.fill), warp(t.mask_interpolation, t.fill_mask)
    return data.changed(image=image, mask=mask, bboxes=boxes, keypoints=leading(keypoints, 5))


def _distorted(t: Any, data: Data, drawn: Parameters) -> Data:
    if data.has(BOXES, KEYPOINTS):
        raise Decline("it is translated for images and masks, but not for boxes or keypoints")

    def remap(method: int, fill: Any) -> Change:
        # Here the library doesn't repeat a single number, so that fills only the first channel.
        how = lambda x: _warps.Sampling(method, t.border_mode, fill_colour(np.ravel(fill), x))
        shape = lambda x: [*data.size, x.shape[2]]
        return lambda x: _borders.shaped(_warps.remap(x, drawn["map_x"], drawn["map_y"], how(x)), shape(x))

    return data.changed(image=remap(t.interpolation, t.fill), mask=remap(t.mask_interpolation, t.fill_mask))


def _maps(image: tf.Tensor, x: tf.Tensor, y: tf.Tensor) -> Parameters:
    return {name: tf.broadcast_to(f32(places), dims(image)[:2]) for name, places in (("map_x", x), ("map_y", y))}


def _grid(image: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    height, width, _ = dims(image)
    return f32(tf.range(width)), f32(tf.range(height))[:, None]


def _draw_elastic(t: Any, image: tf.Tensor) -> Parameters:
    """The library blurs its two fields as one image, one above the other."""
    (height, width, _), (x, y) = dims(image), _grid(image)
    shape = [height * (1 if t.same_dxdy else 2), width, 1]
    if option(t, "noise_distribution", "gaussian", "uniform") == "gaussian":
        noise = tf.random.normal(shape)
        noise /= tf.reduce_max(tf.abs(noise))
    else:
        noise = tf.random.uniform(shape, -1, 1)
    sizes = [17 if t.approximate else 0] * 2
    fields = _blurs.gaussian(noise, sizes, [t.sigma] * 2, _borders.REPLICATE, finite=True)[..., 0] * t.alpha
    return _maps(image, x + fields[:height], y + fields[-height:])


def _draw_grid(t: Any, image: tf.Tensor) -> Parameters:
    def places(size: Any) -> tf.Tensor:
        cell, stretches = tf.maximum(size // t.num_steps, 1), 1 + uniform(*t.distort_limit, shape=[t.num_steps + 1])
        lengths = f64(tf.clip_by_value(size - cell * tf.range(t.num_steps + 1), 0, cell))
        if t.normalized:
            stretches *= lengths / f64(cell)
            stretches *= f64(size) / f64(cell) / tf.reduce_sum(stretches)
        spans, index = f64(cell) * stretches, tf.range(size) // cell
        own = lambda values: tf.gather(values, tf.minimum(index, t.num_steps))
        within = f64(tf.range(size) % cell) * own(spans / tf.maximum(lengths - 1, 1))
        # What is left beyond the last cell reads the first pixel.
        return tf.where(index <= t.num_steps, own(tf.cumsum(spans, exclusive=True)) + within, f64(0))

    height, width, _ = dims(image)
    return _maps(image, places(width), places(height)[:, None])


def _draw_optical(t: Any, image: tf.Tensor) -> Parameters:
    (height, width), (x, y), k = map(f32, dims(image)[:2]), _grid(image), f32(uniform(*t.distort_limit))
    if option(t, "mode", "camera", "fisheye") == "camera":
        x, y = x - (width - 1) / 2, y - (height - 1) / 2
        squared = tf.square(x / width) + tf.square(y / height)
        stretch = 1 + k * squared * (1 + squared)
    else:
        x, y = x - width / 2, y - height / 2
        stretch = 1 + (x * x + y * y) * (4 * k / (width * width + height * height))
    return _maps(image, x * stretch + width / 2, y * stretch + height / 2)


STEPS = {
    "Rotate": Step(_affine, _draw_rotation, rounds=True, has_outliers=True),
    "Affine": Step(_affine, _draw_affine, rounds=True, has_outliers=True),
    "ShiftScaleRotate": Step(_affine, _draw_affine, rounds=True, has_outliers=True),
    "ElasticTransform": Step(_distorted, _draw_elastic, rounds=True, dense=True),
    "GridDistortion": Step(_distorted, _draw_grid, rounds=True, dense=True),
    "OpticalDistortion": Step(_distorted, _draw_optical, rounds=True, dense=True),
}
