"""Splines of order 0 to 5 through an array, as `scipy.ndimage` defines them."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.extend import note
from tfrewrite_rules._shapes import dims
from tfrewrite_rules.calls._arguments import double, known, library, nan_where, one_of
from tfrewrite_rules.calls.scipy._ndimage import MODES, along, folded, number, padded, stored, trimmed

# The roots inside the unit circle of each order's sampled B-spline.
_POLES = {
    2: [-0.1715728752538099],
    3: [-0.2679491924311227],
    4: [-0.3613412259002202, -0.013725429297339121],
    5: [-0.4305753470999738, -0.04309628820326465],
}
# Up to this length an axis is prefiltered by one matrix product.
_SHORT = 64
# SciPy pads by this much in the modes for which it has no exact prefilter.
_MARGIN = 12


class Spline:
    """A spline through an array, and how it goes on outside."""

    def __init__(self, order: Any, mode: str, cval: Any, prefilter: Any) -> None:
        self.order, self.mode, self.cval = known(order, "order"), mode, number(cval)
        one_of(self.order, "order", range(6))
        one_of(mode, "mode", MODES)
        self.prefilter = known(prefilter, "prefilter") and self.order > 1
        self.margin = _MARGIN if self.prefilter and mode in ("nearest", "grid-constant") else 0

    def coefficients(self, x: tf.Tensor, axis: int) -> tf.Tensor:
        x = padded(x, self.margin, self.margin, axis, self.mode, self.cval)
        return self._prefiltered(x, axis) if self.prefilter else x

    def _prefiltered(self, x: tf.Tensor, axis: int) -> tf.Tensor:
        size, rank = x.shape[axis], x.shape.rank
        if size is not None and size <= _SHORT:
            matrix = library("scipy.ndimage").spline_filter1d(np.eye(size), self.order, 1, mode=self.mode)
            return tf.transpose(tf.tensordot(x, matrix, [[axis], [0]]), np.insert(range(rank - 1), axis, rank - 1))
        border = {"constant": "mirror", "grid-constant": "mirror", "wrap": "mirror", "nearest": "reflect"}
        spoiled = ~tf.reduce_all(tf.math.is_finite(x), axis, keepdims=True)
        for pole in _POLES[self.order]:
            # The recursion 1 / (1 - z) is the product (1 + z)(1 + z²)(1 + z⁴)..., which needs no loop.
            steps = [2**k for k in range(7) if abs(pole) ** 2**k > 1e-16]
            x = padded(x, sum(steps), sum(steps), axis, border.get(self.mode, self.mode)) * (1 - pole) ** 2
            for step in steps:
                sides = trimmed(x, 2 * step, 0, axis) + trimmed(x, 0, 2 * step, axis)
                x = (1 + pole ** (2 * step)) * trimmed(x, step, step, axis) + pole**step * sides
        return nan_where(spoiled, x)

    def taps(self, at: Any, size: Any) -> tuple[list[tuple[Any, Any]], Any]:
        """The indices and weights that give the values at coordinates, and where the coordinates lie inside."""
        at = tf.convert_to_tensor(at) if tf.is_tensor(size) else at
        xp, length = (tf, double(size)) if tf.is_tensor(at) else (np, size)
        inside = (at >= 0) & (at <= length - 1)
        at = self._brought_in(xp, at, length) + self.margin + (0.5 if self.order % 2 == 0 else 0)
        past = at - xp.floor(at)
        weights = [1.0]
        for k in range(1, self.order + 1):
            pairs = enumerate(zip([0.0, *weights], weights))
            weights = [((past + k - j) * left + (j + 1 - past) * right) / k for j, (left, right) in pairs]
            weights.append(1 - sum(weights))
        start = xp.minimum(xp.maximum(xp.floor(at), -1e9), 1e9) - self.order // 2
        start = tf.cast(start, tf.int32) if xp is tf else start.astype("int32")
        size = size + 2 * self.margin
        if self.mode == "grid-constant":
            return [(folded(start + j + 1, size + 2, "nearest"), w) for j, w in enumerate(weights)], inside
        border = "mirror" if self.mode in ("constant", "wrap") else self.mode
        return [(folded(start + j, size, border), w) for j, w in enumerate(weights)], inside

    def _brought_in(self, xp: Any, at: Any, size: Any) -> Any:
        """Which way a coordinate is folded back decides where a half rounds to."""
        if self.mode == "wrap":
            period = xp.maximum(size - 1, 1)
            below, above = period - -at % period, at % period
        elif self.mode == "mirror":
            period = xp.maximum(2 * size - 2, 1)
            rest = abs(at) % period
            below, above = xp.minimum(rest, period - rest), xp.where(rest >= size, period - rest, rest)
        elif self.mode in ("reflect", "grid-mirror"):
            rest = abs(at) % (2 * size)
            below = xp.where(rest > size, 2 * size - rest, rest - 1)
            above = xp.where(rest >= size, 2 * size - rest - 1, rest)
        else:
            return at
        return xp.where(at < 0, below, xp.where(at > size - 1, above, at))

    def _ready(self, x: tf.Tensor, axis: int) -> tf.Tensor:
        x = self.coefficients(x, axis)
        return padded(x, 1, 1, axis, self.mode, self.cval) if self.mode == "grid-constant" else x

    def at_points(self, x: tf.Tensor, coordinates: Sequence[Any]) -> tf.Tensor:
        """Interpolates along the leading axes, one for each array of coordinates. Those broadcast together."""
        count = len(coordinates)
        taps, insides = zip(*(self.taps(at, size) for at, size in zip(coordinates, dims(x))))
        for axis in range(count):
            x = self._ready(x, axis)
        sizes, rest = dims(x), (..., *[None] * (x.shape.rank - count))
        flat = tf.reshape(x, [math.prod(sizes[:count]), *sizes[count:]])
        total = 0.0
        for corner in itertools.product(*taps):
            place = corner[0][0]
            for size, (index, _) in zip(sizes[1:], corner[1:]):
                place = tf.convert_to_tensor(place) * size + index
            term = tf.gather(flat, place)
            for _, weight in corner if self.order else ():
                term *= weight[rest]
            total += term
        for inside in insides if self.mode == "constant" else ():
            total = tf.where(inside[rest], total, double(self.cval))
        return total

    def on_grid(self, x: tf.Tensor, coordinates: Sequence[Any], dtype: tf.DType) -> tf.Tensor:
        """Interpolates at every combination of one vector of coordinates an axis."""
        rank = x.shape.rank
        if self.order == 1 and not dtype.is_floating:
            # Many results are then exact halves, which round as in SciPy only if they are summed in its order.
            return self.at_points(x, [along(at, axis, rank) for axis, at in enumerate(coordinates)])
        for axis, at in enumerate(coordinates):
            taps, inside = self.taps(at, dims(x)[axis])
            x = self._ready(x, axis)
            terms = [(tf.gather(x, index, axis=axis), weight) for index, weight in taps]
            x = sum(term * along(weight, axis, rank) for term, weight in terms) if self.order else terms[0][0]
            if self.mode == "constant":
                x = tf.where(along(inside, axis, rank), x, double(self.cval))
        return x

    def result(self, x: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
        if self.order and not dtype.is_floating:
            note("An interpolated integer image can differ from SciPy's by 1 where a value lies just between two.")
        if dtype.is_integer:
            x = tf.clip_by_value(tf.where(x > 0, x + 0.5, x - 0.5), float(dtype.min), float(dtype.max))
        return stored(x, dtype)
