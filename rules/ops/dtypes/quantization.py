"""Simulated quantisation, as quantisation-aware training leaves it in a model."""

from typing import Any

import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Sample
from tfrewrite_rules._pixels import clamped, product, quotient, rounded
from tfrewrite_rules._samples import normal, uniform
from tfrewrite_rules._shapes import dims

_X, _LOW, _HIGH = 2 * normal(4, 3), uniform(-2, -1, 3), uniform(1, 2, 3)


def _nudged(low: Any, high: Any, num_bits: int, narrow_range: bool) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """The range, moved so that zero is one of its levels, and the distance between those."""
    low, high, first, last = tf.cast(low, tf.float32), tf.cast(high, tf.float32), int(narrow_range), 2**num_bits - 1
    step = quotient(high - low, float(last - first))
    zero = rounded(clamped(first - low / step, float(first), float(last)))
    return product(first - zero, step), product(last - zero, step), step


@tfrewrite.rule(
    ["FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel"],
    samples=[Sample(tf.quantization.fake_quant_with_min_max_vars_per_channel, _X, _LOW, _HIGH, targets="tflite")],
)
def fake_quant_via_rounding(
    x: tf.Tensor, low: tf.Tensor, high: tf.Tensor, *, num_bits: int, narrow_range: bool
) -> tf.Tensor:
    """Clamps to the nudged range, and rounds to its levels."""

    @tf.custom_gradient
    def quantize(x: tf.Tensor, low: tf.Tensor, high: tf.Tensor) -> tuple[tf.Tensor, Any]:
        start, end, step = _nudged(low, high, num_bits, narrow_range)
        y = product(tf.floor(quotient(tf.maximum(tf.minimum(x, end), start) - start, step) + 0.5), step) + start
        options = dict(num_bits=num_bits, narrow_range=narrow_range)
        gradient = lambda dy: fake_quant_gradient_via_masks(dy, x, low, high, **options)
        return tf.where(tf.equal(low, 0) & tf.equal(high, 0), 0.0, y), gradient

    return quantize(x, low, high)


def _gradient_op(dy: tf.Tensor, x: tf.Tensor) -> Any:
    return tuple(tf.quantization.fake_quant_with_min_max_vars_per_channel_gradient(dy, x, _LOW, _HIGH))


@tfrewrite.rule(
    ["FakeQuantWithMinMaxVarsGradient", "FakeQuantWithMinMaxVarsPerChannelGradient"],
    samples=[Sample(_gradient_op, normal(4, 3, seed=1), _X, targets="tflite")],
)
def fake_quant_gradient_via_masks(
    dy: tf.Tensor, x: tf.Tensor, low: tf.Tensor, high: tf.Tensor, *, num_bits: int, narrow_range: bool
) -> list[tf.Tensor]:
    """Passes the gradient on inside the range, and gives the rest to the limit that was crossed."""
    start, end, _ = _nudged(low, high, num_bits, narrow_range)
    axes = list(range(len(dims(x)) - len(dims(low))))
    below, above = x < start, x > end
    return [tf.where(below | above, 0.0, dy), *(tf.reduce_sum(tf.where(out, dy, 0.0), axes) for out in (below, above))]


@tfrewrite.rule(
    ["QuantizeAndDequantizeV2", "QuantizeAndDequantizeV4"],
    samples=[
        Sample(lambda x: tf.quantization.quantize_and_dequantize_v2(x, -3, 3, range_given=True), _X, targets="tflite")
    ],
)
def quantize_and_dequantize_via_rounding(
    x: tf.Tensor,
    low: tf.Tensor,
    high: tf.Tensor,
    *,
    signed_input: bool,
    num_bits: int,
    range_given: bool,
    round_mode: str,
    narrow_range: bool,
    axis: int,
) -> tf.Tensor:
    """Scales by the side of the range that fills its levels first, and rounds."""
    others = [i for i in range(len(dims(x))) if i != axis]
    if range_given:
        low, high = (tf.reshape(y, [1 if i in others else -1 for i in range(x.shape.rank)]) for y in (low, high))
    else:
        low, high = tf.reduce_min(x, others, True), tf.reduce_max(x, others, True)
    first = -(2 ** (num_bits - 1)) + narrow_range if signed_input else 0
    last = 2 ** (num_bits - signed_input) - 1
    from_low, from_high = (tf.where(n * y > 0, n / y, x.dtype.max) for n, y in ((first, low), (last, high)))
    by_low = from_low < from_high
    scale, step = tf.minimum(from_low, from_high), tf.where(by_low, quotient(low, first or 1.0), quotient(high, last))
    if range_given:
        x = clamped(x, tf.where(by_low, low, first * step), tf.where(by_low, last * step, high))
    levels = product(x, scale)
    return (tf.round(levels) if round_mode == "HALF_TO_EVEN" else tf.floor(levels + 0.5)) * step
