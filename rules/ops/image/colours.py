"""HSV, and the adjustments of hue, saturation and contrast."""

import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Capabilities, Sample, note
from tfrewrite_rules._pixels import clamped
from tfrewrite_rules._samples import uniform
from tfrewrite_rules._shapes import dims, unstacked

_IMAGES = uniform(0, 1, 2, 4, 5, 3)


@tfrewrite.rule("RGBToHSV", samples=[Sample(lambda x: tf.image.rgb_to_hsv(x), _IMAGES, targets="tflite")])
def hsv_via_extremes(images: tf.Tensor) -> tf.Tensor:
    """Takes hue, saturation and value from each pixel's largest and smallest channel."""
    channels = _channels(images)
    low, high = _extremes(channels)
    hue = _sixths(channels, low, high) / 6
    hue += tf.cast(hue < 0, hue.dtype)
    return _joined([hue, _ratio(high - low, high), high], images)


@tfrewrite.rule("HSVToRGB", samples=[Sample(lambda x: tf.image.hsv_to_rgb(x), _IMAGES, targets="tflite")])
def rgb_via_ramps(images: tf.Tensor) -> tf.Tensor:
    """Makes each channel a clipped ramp of the hue."""
    hue, saturation, value = _channels(images)
    channels = [(1 - saturation + saturation * ramp) * value for ramp in _ramps(6 * hue)]
    return tf.stop_gradient(_joined(channels, images))  # The op passes no gradient.


@tfrewrite.rule("AdjustHue", samples=[Sample(lambda x: tf.image.adjust_hue(x, -0.3), _IMAGES - 0.6, targets="xla")])
def hue_via_ramps(images: tf.Tensor, delta: tf.Tensor) -> tf.Tensor:
    """Turns the hue, and keeps each pixel's largest and smallest channel, negative or not."""
    channels = _channels(images)
    low, high = _extremes(channels)
    hue = _sixths(channels, low, high) + 6 * tf.cast(delta, low.dtype)
    hue -= 6 * tf.floor(hue / 6)
    return _joined([low + (high - low) * ramp for ramp in _ramps(hue)], images)


@tfrewrite.rule(
    "AdjustSaturation", samples=[Sample(lambda x: tf.image.adjust_saturation(x, 1.6), _IMAGES, targets="tflite")]
)
def saturation_via_scaling(images: tf.Tensor, scale: tf.Tensor) -> tf.Tensor:
    """Scales each channel's distance from the largest."""
    note("a pixel whose hue rounds to a whole turn stays red, where the CPU's kernel turns it black")
    channels = _channels(images)
    low, high = _extremes(channels)
    spread = clamped((high - low) * tf.cast(scale, low.dtype), 0, tf.maximum(high, 0))
    factor = _ratio(spread, high - low)
    return _joined([high - (high - channel) * factor for channel in channels], images)


@tfrewrite.rule(
    "AdjustContrastv2", samples=[Sample(lambda x: tf.image.adjust_contrast(x, 1.6), _IMAGES, targets="tflite")]
)
def contrast_via_mean(images: tf.Tensor, contrast_factor: tf.Tensor, *, target: Capabilities) -> tf.Tensor:
    """Scales each value's distance from its channel's mean."""
    x, rank = _widened(images), len(dims(images))
    # One axis at a time keeps each sum short, and so its rounding small.
    mean = tf.reduce_mean(tf.reduce_mean(x, rank - 3, keepdims=True), rank - 2, keepdims=True)
    if target.runs_files and target.dynamic_shapes and x.shape[-2:].is_fully_defined():
        # With a whole row of means, the interpreter's inner loop runs over more than three channels.
        mean = tf.gather(mean, tf.zeros(x.shape[-2], tf.int32), axis=rank - 2)
    return tf.cast((x - mean) * tf.cast(contrast_factor, x.dtype) + mean, images.dtype)


def _widened(images: tf.Tensor) -> tf.Tensor:
    return images if images.dtype == tf.float64 else tf.cast(images, tf.float32)


def _channels(images: tf.Tensor) -> list[tf.Tensor]:
    return unstacked(tf.transpose(tf.reshape(_widened(images), [-1, 3])), 3)


def _joined(channels: list[tf.Tensor], like: tf.Tensor) -> tf.Tensor:
    shape = tf.shape(like) if like.shape.rank is None else dims(like)
    return tf.cast(tf.reshape(tf.transpose(tf.stack(channels)), shape), like.dtype)


def _extremes(channels: list[tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
    red, green, blue = channels
    return tf.minimum(tf.minimum(red, green), blue), tf.maximum(tf.maximum(red, green), blue)


def _ratio(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """Zero unless `b` is positive."""
    positive = tf.cast(b > 0, b.dtype)
    return a * positive / (tf.abs(b) + (1 - positive))


def _sixths(channels: list[tf.Tensor], low: tf.Tensor, high: tf.Tensor) -> tf.Tensor:
    """The hue, in sixths of a turn from -1 to 5."""
    red, green, blue = channels
    is_red, is_green = tf.equal(red, high), tf.equal(green, high)
    lean = tf.where(is_red, green - blue, tf.where(is_green, blue - red, red - green))
    centre = (1 - tf.cast(is_red, red.dtype)) * (4 - 2 * tf.cast(is_green, red.dtype))
    return centre + _ratio(lean, high - low)


def _ramps(sixths: tf.Tensor) -> list[tf.Tensor]:
    ramps = (tf.abs(sixths - 3) - 1, 2 - tf.abs(sixths - 2), 2 - tf.abs(sixths - 4))
    return [clamped(ramp, 0, 1) for ramp in ramps]
