"""The transforms that move whole pixels or resize: flips, right angles, crops, pads and resizes."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tfrewrite import Decline
from tfrewrite_rules._shapes import dims
from tfrewrite_rules.calls.albumentations._annotations import from_pixels, in_pixels, leading, moved
from tfrewrite_rules.calls.albumentations._step import (
    BOXES,
    KEYPOINTS,
    Change,
    Data,
    Parameters,
    Step,
    f64,
    fill_colour,
    least,
    most,
    option,
    randint,
    uniform,
    whole,
)
from tfrewrite_rules.calls.images import _borders, _opencv_resize
from tfrewrite_rules.calls.images._opencv_resize import AREA, LINEAR, NEAREST
from tfrewrite_rules.pipelines._resample import quotient

_SIDES = ("pad_top", "pad_bottom", "pad_left", "pad_right")
_CROP_ATTEMPTS = 10


def _rearranged(data: Data, swap: bool, reverse: list[int], angle: Change) -> Data:
    """Swaps the axes or not, and then reverses some."""
    height, width = (f64(n) for n in (data.size[::-1] if swap else data.size))

    def pixels(x: tf.Tensor) -> tf.Tensor:
        x = tf.transpose(x, [1, 0, 2]) if swap else x
        return functools.reduce(lambda x, axis: tf.reverse(x, [axis]), reverse, x)

    def boxes(left: Any, top: Any, right: Any, bottom: Any) -> list[tf.Tensor]:
        left, top, right, bottom = (top, left, bottom, right) if swap else (left, top, right, bottom)
        left, right = (1 - right, 1 - left) if 1 in reverse else (left, right)
        top, bottom = (1 - bottom, 1 - top) if 0 in reverse else (top, bottom)
        return [left, top, right, bottom]

    def keypoints(x: Any, y: Any, z: Any, a: Any) -> list[tf.Tensor]:
        x, y = (y, x) if swap else (x, y)
        return [width - 1 - x if 1 in reverse else x, height - 1 - y if 0 in reverse else y, z, angle(a) % math.tau]

    return data.changed(image=pixels, mask=pixels, bboxes=leading(boxes), keypoints=leading(keypoints))


def _across_diagonal(angle: tf.Tensor) -> tf.Tensor:
    return tf.where(angle <= math.pi, math.pi / 2 - angle, 3 * math.pi / 2 - angle)


#: The symmetries of a square, by the library's names. The first four are the quarter turns.
_SYMMETRIES: dict[str, Callable[[Data], Data]] = {
    "e": lambda data: data,
    "r90": lambda data: _rearranged(data, True, [0], lambda a: a - math.pi / 2),
    "r180": lambda data: _rearranged(data, False, [0, 1], lambda a: a - math.pi),
    "r270": lambda data: _rearranged(data, True, [1], lambda a: a + math.pi / 2),
    "v": lambda data: _rearranged(data, False, [0], lambda a: -a),
    "h": lambda data: _rearranged(data, False, [1], lambda a: math.pi - a),
    "t": lambda data: _rearranged(data, True, [], _across_diagonal),
    "hvt": lambda data: _rearranged(data, True, [0, 1], lambda a: _across_diagonal((a - math.pi) % math.tau)),
}


def _symmetry(name: str) -> Step:
    return Step(lambda t, data, drawn: _SYMMETRIES[name](data))


def _any_symmetry(t: Any, data: Data, drawn: Parameters) -> Data:
    index = tf.argmax(tf.equal(drawn["group_element"], list(_SYMMETRIES)), output_type=tf.int32)
    return data.switched(index, list(_SYMMETRIES.values()))


def _shifted(data: Data, pixels: Change, masks: Change, x: Any, y: Any, size: Sequence[Any]) -> Data:
    boxes = lambda rows: from_pixels(in_pixels(rows, data.size) + f64([x, y, x, y]), rows, size)
    return data.changed(image=pixels, mask=masks, bboxes=boxes, keypoints=moved([1, 1], [x, y]))


def refuse_mirrored_annotations(t: Any, data: Data) -> None:
    if t.border_mode in (_borders.REFLECT, _borders.REFLECT_101) and data.has(BOXES, KEYPOINTS):
        raise Decline("with a reflecting `border_mode` it also makes mirrored boxes and keypoints; use another mode")


def _padded(t: Any, data: Data, drawn: Parameters) -> Data:
    refuse_mirrored_annotations(t, data)
    (top, bottom, left, right), border = (drawn[side] for side in _SIDES), option(t, "border_mode", *_borders.BORDERS)
    pad = lambda fill: lambda x: _borders.padded(x, (top, bottom), (left, right), border, fill_colour(fill, x))
    size = data.size[0] + top + bottom, data.size[1] + left + right
    return _shifted(data, pad(t.fill), pad(t.fill_mask), left, top, size)


def _margins(image: tf.Tensor, smallest: Sequence[Any], divisors: Sequence[Any], position: str) -> Parameters:
    margins = []
    for size, low, divisor, ends in zip(dims(image), smallest, divisors, (("top", "bottom"), ("left", "right"))):
        total = most(low - size, 0) if low is not None else -size % (divisor or 1)
        if position in ("center", "random"):
            before = total // 2 if position == "center" else randint(0, total)
        else:
            before = 0 if ends[0] in position else total
        margins += [before, total - before]
    return dict(zip(_SIDES, margins))


def _needed_margins(t: Any, image: tf.Tensor) -> Parameters:
    return _margins(image, (t.min_height, t.min_width), (t.pad_height_divisor, t.pad_width_divisor), t.position)


def _given_margins(t: Any, image: tf.Tensor) -> Parameters:
    given = list(t.padding) if isinstance(t.padding, tuple | list) else [t.padding]
    left, top, right, bottom = given * (4 // len(given))
    return dict(zip(_SIDES, (top, bottom, left, right)))


def _cropped(data: Data, corners: Sequence[Any], size: Sequence[Any] | None = None) -> Data:
    """`size` is given where it is known, though the corners are not."""
    left, top, right, bottom = corners
    height, width = size or (bottom - top, right - left)
    beyond = most(most(bottom - data.size[0], right - data.size[1]), -least(left, top)) > 0
    data = data.failing(beyond, "a crop is larger than the image").failing(least(height, width) < 1, "a crop is empty")

    def crop(x: tf.Tensor) -> tf.Tensor:
        """Where the library raises, what comes next still gets an image of the right size."""
        shape, start = [most(height, 1), most(width, 1), x.shape[2]], [most(top, 0), most(left, 0), 0]
        fits = tf.reduce_all(tf.add(start, shape) <= tf.shape(x))
        blank = lambda: tf.zeros(shape, x.dtype)
        sliced = lambda: tf.slice(x, start, shape)
        too_small = any(isinstance(n, int) and isinstance(old, int) and n > old for n, old in zip(shape, dims(x)))
        return _borders.shaped(blank() if too_small else tf.cond(fits, sliced, blank), shape)

    return _shifted(data, crop, crop, -left, -top, (height, width))


def _placed(size: Sequence[Any], height: Any, width: Any, at_random: Any) -> tuple[Any, ...]:
    room = size[0] - height, size[1] - width
    if isinstance(at_random, bool):
        top, left = (randint(0, most(n, 0)) if at_random else n // 2 for n in room)
    else:
        top, left = (tf.where(at_random, randint(0, n), n // 2) for n in room)
    return left, top, left + width, top + height


def _fixed_crop(at_random: bool) -> Step:
    def draw(t: Any, image: tf.Tensor) -> Parameters:
        size, margins = dims(image)[:2], None
        if t.pad_if_needed:
            margins = _margins(image, (t.height, t.width), (None, None), t.pad_position)
            size = [most(size[0], t.height), most(size[1], t.width)]
        return {"crop_coords": _placed(size, t.height, t.width, at_random), "pad_params": margins}

    def apply(t: Any, data: Data, drawn: Parameters) -> Data:
        data = _padded(t, data, drawn["pad_params"]) if t.pad_if_needed else data
        return _cropped(data, drawn["crop_coords"], (t.height, t.width))

    return Step(apply, draw)


def _given_crop(t: Any, image: tf.Tensor) -> Parameters:
    option(t, "pad_if_needed", False)
    return {"crop_coords": (t.x_min, t.y_min, t.x_max, t.y_max), "pad_params": None}


def _resized(t: Any, data: Data, size: Sequence[Any], shrinks: Any, scale: Any = None, quick: bool = False) -> Data:
    """`scale` is for keypoints. With `quick`, linear interpolation is TensorFlow's own, which is within one level."""

    def resize(x: tf.Tensor, method: int) -> tf.Tensor:
        if method not in _opencv_resize.METHODS:
            raise Decline(f"interpolation {method} is not nearest, linear, cubic, area or Lanczos")
        if method != NEAREST and x.dtype.name not in ("uint8", "uint16", "int16", "float32", "float64"):
            raise Decline(f"OpenCV doesn't interpolate images of {x.dtype.name}")
        if quick and method == LINEAR and x.dtype in (tf.uint8, tf.float32):
            values = tf.raw_ops.ResizeBilinear(images=x[None], size=size, half_pixel_centers=True)[0]
            return tf.cast(values + 0.5, tf.uint8) if x.dtype == tf.uint8 else values
        axes = [_opencv_resize.Axis(old, new, quotient(f64(new), f64(old))) for old, new in zip(dims(x), size)]
        return _opencv_resize.resize(x, axes[0], axes[1], method)

    def by(method: int, area_for: tuple[str, ...]) -> Change:
        def change(x: tf.Tensor) -> tf.Tensor:
            if t.area_for_downscale not in area_for:
                return resize(x, method)
            return tf.cond(tf.convert_to_tensor(shrinks), lambda: resize(x, AREA), lambda: resize(x, method))

        return lambda x: _borders.shaped(change(x), [*size, x.shape[2]])

    across, down = (scale, scale) if scale is not None else (f64(size[i]) / f64(data.size[i]) for i in (1, 0))
    return data.changed(
        image=by(t.interpolation, ("image", "image_mask")),
        mask=by(t.mask_interpolation, ("image_mask",)),
        keypoints=moved([across, down, 1, 1, tf.maximum(across, down)], [0] * 5),
    )


def _to_size(t: Any, data: Data, size: Sequence[int], quick: bool = False) -> Data:
    return _resized(t, data, size, most(data.size[0] - size[0], data.size[1] - size[1]) > 0, quick=quick)


def _scaled(rounding: Change) -> Callable[[Any, Data, Parameters], Data]:
    def apply(t: Any, data: Data, drawn: Parameters) -> Data:
        size = [tf.maximum(whole(rounding(f64(n) * drawn["scale"])), 1) for n in data.size]
        return _resized(t, data, size, drawn["scale"] < 1, drawn["scale"])

    return apply


def _to_side(pick: Callable[..., tf.Tensor]) -> Step:
    def draw(t: Any, image: tf.Tensor) -> Parameters:
        limits = t.max_size_hw
        if t.max_size is not None:
            choices = tf.reshape(f64(t.max_size), [-1])
            limits = [choices[randint(0, choices.shape[0] - 1)]] * 2
        return {
            "scale": pick([quotient(f64(limit), f64(n)) for limit, n in zip(limits, dims(image)) if limit is not None])
        }

    return Step(_scaled(tf.math.rint), draw)


def _cropped_and_resized(t: Any, data: Data, drawn: Parameters) -> Data:
    option(t, "area_for_downscale", None, "image")
    return _to_size(t, _cropped(data, drawn["crop_coords"]), t.size, quick=True)


def _crop_by_height(t: Any, image: tf.Tensor) -> Parameters:
    height, size = randint(*t.min_max_height), dims(image)
    width = whole(f64(height) * t.w2h_ratio)
    return {"crop_coords": _placed(size, least(height, size[0]), least(width, size[1]), True)}


def _crop_by_area(t: Any, image: tf.Tensor) -> Parameters:
    """The first attempt that fits; else the middle, in the nearest proportions allowed."""
    size = dims(image)
    height, width = f64(size[0]), f64(size[1])
    area = height * width * uniform(*t.scale, shape=[_CROP_ATTEMPTS])
    ratio = tf.exp(uniform(math.log(t.ratio[0]), math.log(t.ratio[1]), shape=[_CROP_ATTEMPTS]))
    tried = tf.math.rint(tf.sqrt(tf.stack([area / ratio, area * ratio], 1)))
    fits = tf.reduce_all((tried > 0) & (tried <= [height, width]), 1)
    nearest = tf.math.rint(tf.stack([tf.minimum(height, width / t.ratio[0]), tf.minimum(width, height * t.ratio[1])]))
    found = tf.reduce_any(fits)
    chosen = whole(tf.where(found, tried[tf.argmax(fits)], nearest))
    return {"crop_coords": _placed(size, chosen[0], chosen[1], found)}


STEPS = {
    "NoOp": _symmetry("e"),
    "HorizontalFlip": _symmetry("h"),
    "VerticalFlip": _symmetry("v"),
    "Transpose": _symmetry("t"),
    "RandomRotate90": Step(
        lambda t, data, drawn: data.switched(drawn["factor"], list(_SYMMETRIES.values())[:4]),
        lambda t, image: {"factor": randint(0, 3)},
    ),
    "D4": Step(_any_symmetry, lambda t, image: {"group_element": tf.gather(list(_SYMMETRIES), randint(0, 7))}),
    "Pad": Step(_padded, _given_margins),
    "PadIfNeeded": Step(_padded, _needed_margins),
    "Crop": Step(lambda t, data, drawn: _cropped(data, drawn["crop_coords"]), _given_crop),
    "CenterCrop": _fixed_crop(at_random=False),
    "RandomCrop": _fixed_crop(at_random=True),
    "RandomSizedCrop": Step(_cropped_and_resized, _crop_by_height, rounds=True),
    "RandomResizedCrop": Step(_cropped_and_resized, _crop_by_area, rounds=True),
    "Resize": Step(lambda t, data, drawn: _to_size(t, data, (t.height, t.width))),
    "RandomScale": Step(_scaled(tf.floor), lambda t, image: {"scale": uniform(*t.scale_limit) + 1}),
    "LongestMaxSize": _to_side(tf.reduce_min),
    "SmallestMaxSize": _to_side(tf.reduce_max),
}
