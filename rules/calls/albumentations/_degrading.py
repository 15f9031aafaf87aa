"""The transforms that take detail away: blurs, noise and holes."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite import Decline
from tfrewrite_rules._shapes import dims
from tfrewrite_rules.calls.albumentations._annotations import from_pixels, in_pixels, kept
from tfrewrite_rules.calls.albumentations._step import (
    BOXES,
    KEYPOINTS,
    Change,
    Data,
    Parameters,
    Step,
    clipped,
    f32,
    f64,
    in_bytes,
    least,
    on_images,
    option,
    permutation,
    randint,
    uniform,
    white,
    whole,
)
from tfrewrite_rules.calls.images import _blurs, _borders


def _odd_sizes(t: Any) -> range:
    low, high = (max(3, limit | 1) for limit in t.blur_limit)
    return range(low, max(low, high) + 1, 2)


def _draw_size(t: Any, image: tf.Tensor) -> Parameters:
    return {"kernel": _odd_sizes(t)[0] + 2 * randint(0, len(_odd_sizes(t)) - 1)}


def _median(t: Any, image: tf.Tensor, drawn: Parameters) -> tf.Tensor:
    sizes = _odd_sizes(t)
    index = tf.convert_to_tensor((drawn["kernel"] - sizes[0]) // 2)
    return in_bytes(lambda x: tf.switch_case(index, [functools.partial(_blurs.median, x, n) for n in sizes]), image)


def _like(values: tf.Tensor, image: tf.Tensor) -> tf.Tensor:
    return _borders.rounded(values, tf.uint8) if image.dtype == tf.uint8 else clipped(values, image)


def _draw_gaussian(t: Any, image: tf.Tensor) -> Parameters:
    sigma, size = uniform(*t.sigma_limit), randint(*t.blur_limit)
    reach = tf.where(tf.equal(size, 0), whole(sigma * 3.5), size // 2)
    weights = tf.exp(-0.5 * tf.square(f64(tf.range(-reach, reach + 1)) / sigma))
    return {"kernel": weights / tf.reduce_sum(weights)}


def _draw_motion(t: Any, image: tf.Tensor) -> Parameters:
    size, angle = _draw_size(t, image)["kernel"], uniform(*t.angle_range) * (math.pi / 180)
    reach, direction = f64(size // 2), tf.clip_by_value(uniform(*t.direction_range), -1, 1)
    along = tf.linspace(-reach * (1 - tf.nn.relu(direction)), reach * (1 - tf.nn.relu(-direction)), size)
    shift = uniform(-1, 1, shape=[2]) * reach / 2 if t.allow_shifted else f64([0, 0])
    places = tf.math.rint(reach + along[:, None] * tf.stack([tf.sin(angle), tf.cos(angle)]) + shift)
    line = tf.minimum(tf.scatter_nd(tf.clip_by_value(whole(places), 0, size - 1), tf.ones([size]), [size, size]), 1)
    return {"kernel": line / tf.reduce_sum(line)}


def _draw_sharpening(t: Any, image: tf.Tensor) -> Parameters:
    option(t, "method", "kernel")
    alpha, middle = uniform(*t.alpha), np.pad([[1.0]], 1)
    effect = (9 + uniform(*t.lightness)) * middle - 1
    return {"alpha": alpha, "sharpening_matrix": f32((1 - alpha) * middle + alpha * effect)}


def _draw_noise(t: Any, image: tf.Tensor) -> Parameters:
    option(t, "noise_scale_factor", 1.0, 1)
    spread, mean = (f32(uniform(*limits) * white(image)) for limits in (t.std_range, t.mean_range))
    noise = tf.random.normal(dims(image) if t.per_channel else [*dims(image)[:2], 1]) * spread + mean
    return {"noise_map": tf.broadcast_to(noise, dims(image))}


def _noisy(t: Any, image: tf.Tensor, drawn: Parameters) -> tf.Tensor:
    noise = f32(whole(drawn["noise_map"])) if image.dtype == tf.uint8 else drawn["noise_map"]
    return clipped(f32(image) + noise, image)


def _draw_channels(t: Any, image: tf.Tensor) -> Parameters:
    if t.channel_drop_range[1] >= image.shape[2]:
        raise Decline("it could drop all of the image's channels")
    return {"channels_to_drop": permutation(image.shape[2])[: randint(*t.channel_drop_range)]}


def _without_channels(t: Any, image: tf.Tensor, drawn: Parameters) -> tf.Tensor:
    dropped = tf.reduce_any(tf.range(image.shape[2]) == drawn["channels_to_drop"][:, None], 0)
    return tf.where(dropped, np.array(t.fill, image.dtype.as_numpy_dtype), image)


def _draw_holes(t: Any, image: tf.Tensor) -> Parameters:
    count, starts, ends = [randint(*t.num_holes_range)], [], []
    for size, (low, high) in zip(dims(image)[1::-1], (t.hole_width_range, t.hole_height_range)):
        if t.hole_height_range[1] >= 1:  # The heights decide for both whether they are pixels or shares.
            lengths = randint(least(int(low), size), least(int(high), size), count)
        else:
            lengths = whole(f64(size) * uniform(low, high, shape=count))
        starts.append(randint(0, size - lengths, count))
        ends.append(starts[-1] + lengths)
    return {"holes": tf.stack(starts + ends, 1)}


def _spans(corners: tf.Tensor, size: list[Any]) -> tuple[tf.Tensor, tf.Tensor]:
    """For each rectangle, ones at its rows, and ones at its columns."""
    inside = lambda axis, n: f32((tf.range(n) >= corners[:, axis, None]) & (tf.range(n) < corners[:, axis + 2, None]))
    return inside(1, size[0]), inside(0, size[1])


def _with_holes(t: Any, data: Data, drawn: Parameters) -> Data:
    holes, size = drawn["holes"], data.size
    rows, columns = _spans(holes, size)

    def filled(fill: Any) -> Change:
        if isinstance(fill, str):
            raise Decline(f"the fill {fill!r} is not translated; use a number")

        def change(x: tf.Tensor) -> tf.Tensor:
            covered = tf.matmul(rows, tf.repeat(columns, x.shape[2], 1), transpose_a=True) > 0
            line = tf.tile(np.broadcast_to(np.array(fill, x.dtype.as_numpy_dtype), x.shape[2]), size[1:])
            return tf.reshape(tf.where(covered, line, tf.reshape(x, tf.shape(covered))), dims(x))

        return tf.identity if fill is None else change

    def boxes(given: tf.Tensor) -> tf.Tensor:
        """Each shrinks to what is still to be seen of it."""
        settings, visible = t.processors[BOXES].params, f32(tf.matmul(rows, columns, transpose_a=True) == 0)
        down, across = _spans(whole(in_pixels(given, size)), size)
        by_row, by_column = tf.matmul(across, visible, transpose_b=True) * down, down @ visible * across
        area, before = tf.reduce_sum(f64(by_row), 1), f64(tf.reduce_sum(down, 1)) * f64(tf.reduce_sum(across, 1))
        firsts = [f64(tf.argmax(seen > 0, 1)) for seen in (by_column, by_row)]
        ends = [f64(n) - f64(tf.argmax(seen[:, ::-1] > 0, 1)) for seen, n in ((by_column, size[1]), (by_row, size[0]))]
        keep = (area > 0) & (area >= settings.min_area) & (area / before >= settings.min_visibility)
        shrunk = lambda: kept(from_pixels(tf.stack(firsts + ends, 1), given, size), keep)
        return tf.cond(tf.size(holes) > 0, shrunk, lambda: given)

    def keypoints(points: tf.Tensor) -> tf.Tensor:
        inside = (points[:, None, :2] >= f64(holes[:, :2])) & (points[:, None, :2] < f64(holes[:, 2:]))
        hidden = tf.reduce_any(tf.reduce_all(inside, 2), 1)
        return kept(points, ~hidden) if t.processors[KEYPOINTS].params.remove_invisible else points

    return data.changed(image=filled(t.fill), mask=filled(t.fill_mask), bboxes=boxes, keypoints=keypoints)


STEPS = {
    "Blur": on_images(lambda t, x, p: _blurs.box(x, p["kernel"], p["kernel"]), _draw_size),
    "MedianBlur": on_images(_median, _draw_size),
    "GaussianBlur": on_images(
        lambda t, x, p: _like(_blurs.separable(x, p["kernel"], p["kernel"]), x), _draw_gaussian, rounds=True
    ),
    "MotionBlur": on_images(lambda t, x, p: _like(_blurs.correlated(x, p["kernel"]), x), _draw_motion, rounds=True),
    "Sharpen": on_images(
        lambda t, x, p: _like(_blurs.correlated(x, p["sharpening_matrix"]), x), _draw_sharpening, rounds=True
    ),
    "GaussNoise": on_images(_noisy, _draw_noise, dense=True),
    "ChannelDropout": on_images(_without_channels, _draw_channels),
    "CoarseDropout": Step(_with_holes, _draw_holes),
}
