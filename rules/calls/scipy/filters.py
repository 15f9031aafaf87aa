"""`scipy.ndimage`'s linear filters. Like SciPy, they compute in float64 and round after each axis."""

from typing import Any

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend import note
from tfrewrite_rules._shapes import dims
from tfrewrite_rules.calls._arguments import axis_number, double, known, nan_where, rejected
from tfrewrite_rules.calls.scipy._ndimage import (
    box,
    chosen_axes,
    flipped_origin,
    image,
    neighbours,
    number,
    per_axis,
    stored,
    taken,
)

# A Gaussian of a larger radius is applied in a loop.
_UNROLLED_RADIUS = 24


def _truncated(x: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    if not dtype.is_floating:
        note("A filtered integer image can differ from SciPy's by 1 where a sum lies just below a whole number.")
    return stored(x, dtype)


def _correlated(x: tf.Tensor, weights: Any, axes: list[int], origin: Any, mode: str, cval: Any) -> tf.Tensor:
    if None in tuple(weights.shape):
        raise tfrewrite.Decline("the shape of its weights is unknown; declare it with tf.ensure_shape")
    used = box(tuple(weights.shape))
    if tf.is_tensor(weights):
        factors = tf.unstack(tf.reshape(weights, [-1]))
    else:
        # SciPy skips zero weights, so that a NaN under one doesn't spread.
        used &= (weights != 0) | ~weights.any()
        factors = weights[used].astype("float64").tolist()
    return sum(view * factor for view, factor in zip(neighbours(double(x), used, axes, origin, mode, cval), factors))


def _weights(weights: Any) -> Any:
    if any(map(tf.is_tensor, tf.nest.flatten(weights))):
        static = tf.get_static_value(weights) if tf.is_tensor(weights) else None
        return double(weights) if static is None else static
    return np.asarray(weights)


def _line(x: tf.Tensor, weights: Any, axis: int, mode: str, cval: Any, origin: Any = 0) -> tf.Tensor:
    if len(weights.shape) != 1 or not weights.shape[0]:
        rejected("it needs a vector of weights, of known length")
    views = neighbours(double(x), box(weights.shape[0]), [axis], origin, mode, cval)
    middle = len(views) // 2
    if tf.is_tensor(weights) or len(views) % 2 == 0 or (weights != weights[::-1]).any():
        return sum(view * double(weights[i]) for i, view in enumerate(views))
    # This is the order in which SciPy sums a symmetric kernel.
    pairs = ((views[i] + views[-1 - i]) * float(weights[i]) for i in range(middle))
    return sum(pairs, views[middle] * float(weights[middle]))


def _bell(offset: Any, sigma: Any, order: int) -> tuple[Any, Any]:
    """A Gaussian that isn't normalized, and the factor that makes it a derivative."""
    z = offset / sigma
    before, hermite = 0.0, 1.0
    for k in range(order):
        before, hermite = hermite, z * hermite - k * before
    return (tf.exp if tf.is_tensor(z) else np.exp)(-0.5 / (sigma * sigma) * offset**2), hermite / sigma**order


def _gaussian(x: tf.Tensor, sigma: Any, axis: int, order: Any, mode: str, cval: Any, reach: Any) -> tf.Tensor:
    order = known(order, "order")
    if order < 0 or not tf.is_tensor(reach) and reach < 0:
        rejected("`order` and the radius must not be negative")
    if not (tf.is_tensor(sigma) or tf.is_tensor(reach)) and reach < _UNROLLED_RADIUS + 1:
        bell, factor = _bell(np.arange(-int(reach), int(reach) + 1), sigma, order)
        return _line(x, bell / bell.sum() * factor, axis, mode, cval)
    x, radius, sigma = double(x), tf.cast(double(reach), tf.int32), tf.maximum(double(sigma), 1e-15)

    def add(offset: tf.Tensor, total: tf.Tensor, mass: tf.Tensor) -> tuple[tf.Tensor, ...]:
        bell, factor = _bell(double(offset), sigma, order)
        view = tf.ensure_shape(taken(x, tf.range(dims(x)[axis]) + offset, axis, mode, cval), x.shape)
        return offset + 1, total + view * (bell * factor), mass + bell

    start = -radius, tf.zeros_like(x), tf.zeros([], tf.float64)
    _, total, mass = tf.while_loop(lambda offset, *_: offset <= radius, add, start)
    return tf.where(sigma > 1e-15, total / mass, x)


@tfrewrite.translates("scipy.ndimage.gaussian_filter")
def gaussian_filter(
    input: Any,
    sigma: Any,
    order: Any = 0,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    truncate: Any = 4.0,
    *,
    radius: Any = None,
    axes: Any = None,
) -> tf.Tensor:
    """With derivatives of any order. `sigma` may be computed at run time."""
    x, dtype = image(input, output)
    axes = chosen_axes(axes, x.shape.rank)
    for axis, spread, degree, border, reach in zip(
        axes, *(per_axis(v, len(axes)) for v in (sigma, order, mode, radius))
    ):
        spread = number(spread)
        if tf.is_tensor(spread) or spread > 1e-15:
            reach = number(truncate) * spread + 0.5 if reach is None else number(reach)
            x = _truncated(_gaussian(x, spread, axis, degree, border, cval, reach), dtype)
    return tf.cast(x, dtype)


@tfrewrite.translates("scipy.ndimage.gaussian_filter1d")
def gaussian_filter1d(
    input: Any,
    sigma: Any,
    axis: int = -1,
    order: int = 0,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    truncate: Any = 4.0,
    *,
    radius: Any = None,
) -> tf.Tensor:
    """`gaussian_filter` along one axis."""
    return gaussian_filter(input, sigma, order, output, mode, cval, truncate, radius=radius, axes=[axis])


@tfrewrite.translates("scipy.ndimage.uniform_filter")
def uniform_filter(
    input: Any,
    size: Any = 3,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> tf.Tensor:
    """The mean of a box of constant size."""
    x, dtype = image(input, output)
    axes = chosen_axes(axes, x.shape.rank)
    options = (per_axis(v, len(axes)) for v in (known(size, "size"), mode, known(origin, "origin")))
    for axis, width, border, shift in zip(axes, *options):
        if (width := int(width)) > 1:
            views = neighbours(double(x), box(width), [axis], shift, border, cval)
            total = sum(views[1:], views[0])
            if x.dtype.is_floating:
                # SciPy keeps a running sum, which never recovers from a NaN or an infinity.
                spoiled = tf.cumsum(tf.cast(~tf.math.is_finite(views[0]), tf.int32), axis, exclusive=True)
                total = nan_where(spoiled > 0, total)
            elif not dtype.is_floating:
                # XLA divides by multiplying, which can fall just short of a whole number.
                total += 0.25 * tf.sign(total) * double(tf.equal(total, tf.floor(total)))
            x = stored(total / width, dtype)
    return tf.cast(x, dtype)


@tfrewrite.translates("scipy.ndimage.uniform_filter1d")
def uniform_filter1d(
    input: Any, size: int, axis: int = -1, output: Any = None, mode: str = "reflect", cval: Any = 0.0, origin: int = 0
) -> tf.Tensor:
    """A moving average."""
    return uniform_filter(input, size, output, mode, cval, origin, axes=[axis])


@tfrewrite.translates("scipy.ndimage.correlate1d")
def correlate1d(
    input: Any,
    weights: Any,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> tf.Tensor:
    """A sum of shifted copies."""
    x, dtype = image(input, output)
    return _truncated(_line(x, _weights(weights), axis_number(axis, x.shape.rank), mode, cval, origin), dtype)


@tfrewrite.translates("scipy.ndimage.convolve1d")
def convolve1d(
    input: Any,
    weights: Any,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> tf.Tensor:
    """`correlate1d` with the weights reversed."""
    weights = _weights(weights)
    return correlate1d(input, weights[::-1], axis, output, mode, cval, flipped_origin(origin, weights.shape))


@tfrewrite.translates("scipy.ndimage.correlate")
def correlate(
    input: Any, weights: Any, output: Any = None, mode: str = "reflect", cval: Any = 0.0, origin: Any = 0
) -> tf.Tensor:
    """A sum of shifted copies."""
    x, dtype = image(input, output)
    return _truncated(_correlated(x, _weights(weights), list(range(x.shape.rank)), origin, mode, cval), dtype)


@tfrewrite.translates("scipy.ndimage.convolve")
def convolve(
    input: Any, weights: Any, output: Any = None, mode: str = "reflect", cval: Any = 0.0, origin: Any = 0
) -> tf.Tensor:
    """`correlate` with the weights reversed."""
    weights = _weights(weights)
    reverse = (slice(None, None, -1),) * len(weights.shape)
    return correlate(input, weights[reverse], output, mode, cval, flipped_origin(origin, weights.shape))


def _edges(input: Any, axis: Any, output: Any, mode: Any, cval: Any, smoothing: list[int]) -> tf.Tensor:
    x, dtype = image(input, output)
    axis, modes = axis_number(axis, x.shape.rank), per_axis(mode, x.shape.rank)
    for other in sorted(range(x.shape.rank), key=lambda other: other != axis):
        x = stored(_line(x, np.array([-1, 0, 1] if other == axis else smoothing), other, modes[other], cval), dtype)
    return x


@tfrewrite.translates("scipy.ndimage.sobel")
def sobel(input: Any, axis: int = -1, output: Any = None, mode: Any = "reflect", cval: Any = 0.0) -> tf.Tensor:
    """A difference along one axis, smoothed along the others."""
    return _edges(input, axis, output, mode, cval, [1, 2, 1])


@tfrewrite.translates("scipy.ndimage.prewitt")
def prewitt(input: Any, axis: int = -1, output: Any = None, mode: Any = "reflect", cval: Any = 0.0) -> tf.Tensor:
    """A difference along one axis, summed along the others."""
    return _edges(input, axis, output, mode, cval, [1, 1, 1])


@tfrewrite.translates("scipy.ndimage.laplace")
def laplace(input: Any, output: Any = None, mode: Any = "reflect", cval: Any = 0.0) -> tf.Tensor:
    """The sum of second differences."""
    x, dtype = image(input, output)
    modes = enumerate(per_axis(mode, x.shape.rank))
    terms = (double(stored(_line(x, np.array([1, -2, 1]), axis, border, cval), dtype)) for axis, border in modes)
    return stored(sum(terms), dtype)
