"""Boxes and keypoints: into the library's inner form and back, and which of them are dropped.

Inside, a box is (left, top, right, bottom) as shares of the image, and a keypoint (x, y, z, angle, scale). The user's
further columns follow, and last comes the row's first position, by which its labels are found again.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import tensorflow as tf

from tfrewrite import Decline
from tfrewrite_rules._shapes import dims
from tfrewrite_rules.calls.albumentations._step import BOXES, Change, Data, f32, f64
from tfrewrite_rules.pipelines._resample import quotient

_EPSILON = 1e-7
_KEYPOINT_COLUMNS = "xyzas"


def leading(change: Any, count: int = 4) -> Change:
    """Makes a change of rows from a function that takes and gives their first columns."""
    return lambda rows: tf.concat([tf.stack(change(*tf.unstack(rows[:, :count], count, 1)), 1), rows[:, count:]], 1)


def moved(scale: Sequence[Any], shift: Sequence[Any]) -> Change:
    """Multiplies the first columns, and adds to them."""
    return lambda rows: tf.concat([rows[:, : len(scale)] * f64(scale) + f64(shift), rows[:, len(scale) :]], 1)


def in_pixels(boxes: tf.Tensor, size: Sequence[Any]) -> tf.Tensor:
    return boxes[:, :4] * f64([size[1], size[0]] * 2)


def from_pixels(corners: tf.Tensor, boxes: tf.Tensor, size: Sequence[Any]) -> tf.Tensor:
    return tf.concat([quotient(corners, f64([size[1], size[0]] * 2)), boxes[:, 4:]], 1)


def kept(rows: tf.Tensor, keep: tf.Tensor) -> tf.Tensor:
    return tf.gather(rows, tf.where(keep)[:, 0])


def table(given: tf.Tensor, role: str, settings: Any) -> tf.Tensor:
    columns = 4 if role == BOXES else len(settings.format)
    rows = tf.reshape(given, [0, columns]) if given.shape == [0] else given
    if rows.shape.rank != 2 or (rows.shape[1] or 0) < columns:
        raise Decline(f"`{role}` must be a matrix with a known number of columns, at least {columns}")
    return f64(rows)


def numbered(rows: tf.Tensor) -> tf.Tensor:
    return tf.concat([rows, f64(tf.range(dims(rows)[0]))[:, None]], 1)


def entered(data: Data, name: str, settings: Any) -> Data:
    rows, is_boxes = numbered(data.arrays[name]), data.roles[name] == BOXES
    rows = _boxes_in(rows, settings, data.size) if is_boxes else _keypoints_in(rows, settings)
    data = replace(data, arrays={**data.arrays, name: rows})
    if is_boxes:
        return _with_valid_boxes(data, rows)
    outside = tf.reduce_any(~_visible(rows, data.size)) if settings.remove_invisible else False
    return data.failing(outside, "a keypoint is outside the image")


def left(data: Data, name: str, settings: Any) -> Data:
    """In the user's format again, with the positions still in the last column."""
    rows = filtered(data.arrays[name], data.roles[name], settings, data.size)
    if data.roles[name] == BOXES:
        data, rows = _with_valid_boxes(data, rows), _boxes_out(rows, settings.format, data.size)
    else:
        columns = dict(zip(_KEYPOINT_COLUMNS, tf.unstack(rows[:, :5], 5, 1)))
        columns["a"] = columns["a"] % math.tau * (180 / math.pi if settings.angle_in_degrees else 1)
        rows = tf.concat([tf.stack([columns[letter] for letter in settings.format], 1), rows[:, 5:]], 1)
    return replace(data, arrays={**data.arrays, name: rows})


def filtered(rows: tf.Tensor, role: str, settings: Any, size: Sequence[Any]) -> tf.Tensor:
    if role != BOXES:
        return kept(rows, _visible(rows, size)) if settings.remove_invisible else rows
    limits = settings.min_area, settings.min_visibility, settings.min_width, settings.min_height
    return _large_boxes(rows, size, *limits, settings.max_accept_ratio)


def _large_boxes(
    boxes: tf.Tensor,
    size: Sequence[Any],
    area: float = 0,
    visibility: float = 0,
    width: float = 0,
    height: float = 0,
    ratio: float | None = None,
) -> tf.Tensor:
    """Cut to the image."""
    inside = tf.concat([tf.clip_by_value(boxes[:, :4], 0, 1), boxes[:, 4:]], 1)
    before, after = (corners[:, 2:] - corners[:, :2] for corners in (in_pixels(boxes, size), in_pixels(inside, size)))
    (wide, tall), old_area = tf.unstack(after, 2, 1), before[:, 0] * before[:, 1]
    keep = (
        (old_area >= _EPSILON) & (wide * tall >= area - _EPSILON) & (wide * tall / (old_area + _EPSILON) >= visibility)
    )
    keep &= (wide >= width - _EPSILON) & (tall >= height - _EPSILON)
    if ratio is not None:
        keep &= tf.maximum(wide / (tall + _EPSILON), tall / (wide + _EPSILON)) <= ratio
    return kept(inside, keep)


def _with_valid_boxes(data: Data, boxes: tf.Tensor) -> Data:
    inside = tf.reduce_all((boxes[:, :4] >= -1e-8) & (boxes[:, :4] <= 1 + 1.001e-5))
    ordered = tf.reduce_all(boxes[:, 2:4] > boxes[:, :2])
    return data.failing(~inside, "a box reaches beyond the image").failing(~ordered, "a box has no width or no height")


def _boxes_in(boxes: tf.Tensor, settings: Any, size: Sequence[Any]) -> tf.Tensor:
    corners = boxes[:, :4]
    if settings.format != "albumentations":  # The library converts in float32, which decides what is just inside.
        first, second = tf.split(f32(corners), 2, 1)
        by_format = {
            "pascal_voc": (first, second),
            "coco": (first, first + second),
            "yolo": (first - second / 2, first + second / 2),
        }
        corners = f64(tf.concat(by_format[settings.format], 1))
        if settings.format != "yolo":
            corners = f64(f32(corners / f64([size[1], size[0]] * 2)))
    boxes = tf.concat([tf.clip_by_value(corners, 0, 1) if settings.clip else corners, boxes[:, 4:]], 1)
    return _large_boxes(boxes, size) if settings.filter_invalid_bboxes else boxes


def _boxes_out(boxes: tf.Tensor, form: str, size: Sequence[Any]) -> tf.Tensor:
    low, high = tf.split(in_pixels(boxes, size) if form in ("coco", "pascal_voc") else boxes[:, :4], 2, 1)
    halves = {"coco": (low, high - low), "yolo": ((low + high) / 2, high - low)}.get(form, (low, high))
    return tf.concat([*halves, boxes[:, 4:]], 1)


def _keypoints_in(points: tf.Tensor, settings: Any) -> tf.Tensor:
    count = len(settings.format)
    given = dict(zip(settings.format, tf.unstack(f64(f32(points[:, :count])), count, 1)))
    if "a" in given:
        given["a"] = given["a"] * (math.pi / 180 if settings.angle_in_degrees else 1) % math.tau
    columns = [given.get(letter, tf.zeros_like(given["x"])) for letter in _KEYPOINT_COLUMNS]
    return tf.concat([tf.stack(columns, 1), points[:, count:]], 1)


def _visible(points: tf.Tensor, size: Sequence[Any]) -> tf.Tensor:
    return tf.reduce_all((points[:, :2] >= 0) & (points[:, :2] < f64([size[1], size[0]])), 1)
