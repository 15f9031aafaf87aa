"""The transforms of brightness and colour."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite import Decline
from tfrewrite_rules._shapes import dims
from tfrewrite_rules.calls.albumentations._step import (
    Change,
    Parameters,
    clipped,
    f32,
    f64,
    in_bytes,
    on_images,
    option,
    permutation,
    randint,
    ranges,
    uniform,
    white,
)
from tfrewrite_rules.calls.images import _borders, _colours, _histograms


def _is_grey(image: tf.Tensor) -> bool:
    if image.shape[2] not in (1, 3):
        raise Decline(f"it takes images of one channel or three, not of {image.shape[2]}")
    return bool(image.shape[2] == 1)


def _by_rows(change: Any, image: tf.Tensor, *per_channel: Any) -> tf.Tensor:
    """`change(image, *per_channel)`. Broadcasting along whole rows is many times faster than along three channels."""
    height, width, count = dims(image)
    rows = (tf.tile(tf.broadcast_to(values, [count]), [width]) for values in per_channel)
    return tf.reshape(change(tf.reshape(image, [height, width * count]), *rows), [height, width, count])


def _for_channels(values: np.ndarray, image: tf.Tensor) -> np.ndarray:
    """With too few values, the library uses the first for all channels."""
    values, count = np.ravel(values), image.shape[2]
    return values[: count if len(values) >= count else 1].astype(np.float32)


def _normalized(t: Any, image: tf.Tensor, drawn: Parameters) -> tf.Tensor:
    option(t, "normalization", "standard")
    mean, factor = (_for_channels(values, image) for values in (t.mean_np, t.denominator))
    return _by_rows(lambda x, a, b: (x - a) * b, f32(image), mean, factor)


def _as_floats(t: Any, image: tf.Tensor, drawn: Parameters) -> tf.Tensor:
    if image.dtype.is_floating:
        return f32(image)
    return f32(image) / float(t.max_value or (65535 if image.dtype == tf.uint16 else white(image)))


def _draw_brightness(t: Any, image: tf.Tensor) -> Parameters:
    top, alpha, beta = white(image), 1 + uniform(*t.contrast_limit), uniform(*t.brightness_limit)
    beta *= top if t.brightness_by_max else tf.reduce_mean(f64(image))
    if t.ensure_safe_range:
        beta = tf.where(alpha > 0, tf.clip_by_value(beta, 0, top), tf.minimum(beta, top))
        alpha = tf.where(alpha > 0, tf.minimum(alpha, (top - beta) / top), tf.maximum(alpha, -beta / top))
    return {"alpha": alpha, "beta": beta}


def _linear(image: tf.Tensor, factor: Any, offset: Any) -> tf.Tensor:
    return clipped(f32(image) * f32(factor) + f32(offset), image)


def _gamma(t: Any, image: tf.Tensor, drawn: Parameters) -> tf.Tensor:
    if image.dtype != tf.uint8:
        return image ** f32(drawn["gamma"])
    return _colours.looked_up(tf.cast(f64(np.arange(256) * (1 / 255)) ** drawn["gamma"] * 255, tf.uint8), image)


def _turned_hue(hue: tf.Tensor, shift: tf.Tensor) -> tf.Tensor:
    hue += f32(tf.floor(shift) % 180)
    return tf.where(hue >= 180, hue - 180, hue)


def _shifted_hsv(t: Any, image: tf.Tensor, drawn: Parameters) -> tf.Tensor:
    grey = _is_grey(image)
    add = lambda plane, name: tf.clip_by_value(plane + f32(tf.cast(drawn[name], tf.int32)), 0, 255)

    def shifted(pixels: tf.Tensor) -> tf.Tensor:
        hue, saturation, value = _colours.hsv_planes(tf.tile(pixels, [1, 1, 3]) if grey else pixels)
        saturation = add(saturation, "sat_shift") * tf.sign(saturation)
        result = _colours.from_hsv_planes(
            _turned_hue(hue, drawn["hue_shift"]), saturation, add(value, "val_shift"), tf.uint8
        )
        return result[..., :1] if grey else result

    return in_bytes(
        shifted if np.any([t.hue_shift_limit, t.sat_shift_limit, t.val_shift_limit]) else tf.identity, image
    )


def _jittered(t: Any, image: tf.Tensor, drawn: Parameters) -> tf.Tensor:
    grey = _is_grey(image)
    luma = lambda x: x if grey else _colours.luma(x)[..., None]

    def contrast(x: tf.Tensor) -> tf.Tensor:
        mean, factor = tf.reduce_mean(f64(luma(x))), drawn["contrast"]
        flat = tf.floor(mean + 0.5) if x.dtype == tf.uint8 else mean
        return _linear(x, factor, tf.where(factor == 0, flat, mean * (1 - factor)))

    def saturation(x: tf.Tensor) -> tf.Tensor:
        dull, factor = f32(luma(x))[..., 0], drawn["saturation"]
        mixed = [plane * f32(factor) + dull * f32(1 - factor) for plane in _colours.planes(x, tf.float32)]
        return _colours.merged([_borders.rounded(p, x.dtype) if x.dtype == tf.uint8 else clipped(p, x) for p in mixed])

    def hue(x: tf.Tensor) -> tf.Tensor:
        old, *rest = _colours.hsv_planes(x)
        new = _turned_hue(old, drawn["hue"] * 180) if x.dtype == tf.uint8 else old + f32(drawn["hue"] * 360)
        return _colours.from_hsv_planes(new, rest[0], rest[1], x.dtype)

    # A factor of exactly 1 is skipped, and so doesn't clip.
    parts: list[Change] = [lambda x: _linear(x, drawn["brightness"], 0), contrast, saturation, hue]
    skipped = [tuple(t.brightness) == (1, 1), tuple(t.contrast) == (1, 1)]
    skipped += [grey or tuple(t.saturation) == (1, 1), grey or not any(t.hue)]

    def next_part(i: tf.Tensor, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        branches = [functools.partial(tf.identity if skip else part, x) for part, skip in zip(parts, skipped)]
        return i + 1, tf.ensure_shape(tf.switch_case(drawn["order"][i], branches), image.shape)

    return tf.while_loop(lambda i, x: i < len(parts), next_part, (tf.constant(0), image))[1]


def _draw_jitter(t: Any, image: tf.Tensor) -> Parameters:
    factors = {name: uniform(*getattr(t, name)) for name in ("brightness", "contrast", "saturation", "hue")}
    return {**factors, "order": permutation(4)}


def _draw_rgb_shift(t: Any, image: tf.Tensor) -> Parameters:
    limits = t.noise_params["ranges"][: 1 if _is_grey(image) else 3]
    return {"noise_map": tf.stack([uniform(*limit) for limit in limits]) * white(image)}


def _rgb_shifted(t: Any, image: tf.Tensor, drawn: Parameters) -> tf.Tensor:
    shifts = tf.cast(drawn["noise_map"], tf.int32) if image.dtype == tf.uint8 else drawn["noise_map"]
    return clipped(_by_rows(tf.add, f32(image), f32(shifts)), image)


def _on_first_channel(change: Change, image: tf.Tensor, into: Change, back: Change) -> tf.Tensor:
    """Of another colour space, unless the image is grey."""
    if _is_grey(image):
        return change(image[..., 0])[..., None]
    first, *rest = _colours.planes(into(image), tf.uint8)
    return back(_colours.merged([change(first), *rest]))


def _clahe(t: Any, image: tf.Tensor, drawn: Parameters) -> tf.Tensor:
    change = lambda plane: _histograms.clahe(plane, drawn["clip_limit"], *t.tile_grid_size)
    return in_bytes(lambda x: _on_first_channel(change, x, _colours.to_lab, _colours.from_lab), image)


def _equalized_as_by_pillow(plane: tf.Tensor) -> tf.Tensor:
    counts = _histograms.histogram(plane)
    step = (tf.size(plane) - counts[tf.cast(tf.reduce_max(plane), tf.int32)]) // 255
    table = tf.minimum((tf.cumsum(counts) + step // 2) // tf.maximum(step, 1), 255)
    return _colours.looked_up(tf.cast(tf.where(step > 0, table, tf.range(256)), tf.uint8), plane)


def _equalized(t: Any, image: tf.Tensor, drawn: Parameters) -> tf.Tensor:
    option(t, "mask", None)
    change = _histograms.equalized if option(t, "mode", "cv", "pil") == "cv" else _equalized_as_by_pillow
    if t.by_channels and not _is_grey(image):
        return in_bytes(lambda x: _colours.merged([change(plane) for plane in _colours.planes(x, tf.uint8)]), image)
    into, back = (functools.partial(convert, "YCrCb") for convert in (_colours.to_chroma, _colours.from_chroma))
    return in_bytes(lambda x: _on_first_channel(change, x, into, back), image)


def _draw_bits(t: Any, image: tf.Tensor) -> Parameters:
    if isinstance(t.num_bits, list) and len(t.num_bits) not in (1, image.shape[2]):
        raise Decline("its `num_bits` must have one range, or one for each channel")
    return {"num_bits": [randint(*r) for r in t.num_bits] if isinstance(t.num_bits, list) else randint(*t.num_bits)}


def _posterized(t: Any, image: tf.Tensor, drawn: Parameters) -> tf.Tensor:
    high_bits = tf.cast(256 - 2 ** (8 - tf.convert_to_tensor(drawn["num_bits"])), tf.uint8)
    return in_bytes(lambda x: _by_rows(tf.bitwise.bitwise_and, x, high_bits), image)


def _solarized(t: Any, image: tf.Tensor, drawn: Parameters) -> tf.Tensor:
    values, top = f32(image), white(image)
    return clipped(tf.where(values >= f32(drawn["threshold"] * top), top - values, values), image)


def _grey(t: Any, image: tf.Tensor, drawn: Parameters) -> tf.Tensor:
    if _is_grey(image):
        return image
    option(t, "method", "weighted_average")
    return _colours.merged([_colours.luma(image)] * option(t, "num_output_channels", 3))


STEPS = {
    "Normalize": on_images(_normalized, any_dtype=True),
    "ToFloat": on_images(_as_floats, any_dtype=True),
    "RandomBrightnessContrast": on_images(lambda t, x, p: _linear(x, p["alpha"], p["beta"]), _draw_brightness),
    "RandomGamma": on_images(_gamma, lambda t, image: {"gamma": uniform(*t.gamma_limit) / 100}),
    "HueSaturationValue": on_images(
        _shifted_hsv,
        ranges(hue_shift="hue_shift_limit", sat_shift="sat_shift_limit", val_shift="val_shift_limit"),
        rounds=True,
    ),
    "ColorJitter": on_images(_jittered, _draw_jitter, rounds=True, has_outliers=True),
    "RGBShift": on_images(_rgb_shifted, _draw_rgb_shift),
    "CLAHE": on_images(_clahe, ranges(clip_limit="clip_limit")),
    "Equalize": on_images(_equalized, lambda t, image: {"mask": None}),
    "Posterize": on_images(_posterized, _draw_bits),
    "Solarize": on_images(_solarized, ranges(threshold="threshold_range")),
    "InvertImg": on_images(lambda t, x, p: tf.cast(white(x) - f32(x), x.dtype)),
    "ToGray": on_images(_grey),
    "ChannelShuffle": on_images(
        lambda t, x, p: x if x.shape[2] == 1 else tf.gather(x, p["channels_shuffled"], axis=2),
        lambda t, image: {"channels_shuffled": None if image.shape[2] == 1 else permutation(image.shape[2])},
    ),
}
