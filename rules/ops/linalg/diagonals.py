"""Bands and diagonals of matrices, and the cross product."""

import math
from functools import partial
from typing import Any

import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Sample
from tfrewrite_rules import _matrices as mx
from tfrewrite_rules._samples import normal
from tfrewrite_rules._shapes import dims

_X = normal(2, 4, 5)
_sample = partial(Sample, targets="tflite")


@tfrewrite.rule("MatrixBandPart", samples=[Sample(lambda x: tf.linalg.band_part(x, -1, 1), _X, targets="tflite-gpu")])
def band_part_via_mask(x: tf.Tensor, num_lower: tf.Tensor, num_upper: tf.Tensor) -> tf.Tensor:
    """Selects by each position's distance from the diagonal."""
    side, lower, upper = mx.offsets(*dims(x)[-2:]), tf.cast(num_lower, tf.int32), tf.cast(num_upper, tf.int32)
    return mx.only(((lower < 0) | (side >= -lower)) & ((upper < 0) | (side <= upper)), x)


@tfrewrite.rule(
    ["MatrixDiagPart", "MatrixDiagPartV2", "MatrixDiagPartV3"],
    samples=[_sample(tf.linalg.trace, _X, shapes=[[None, None, None]])],
)
def diagonals_via_gather(x: tf.Tensor, k: Any = 0, padding: Any = 0, *, align: str = "LEFT_LEFT") -> tf.Tensor:
    """Gathers from the flattened matrices."""
    *batch, rows, columns = dims(x)
    band = _Band(k, rows, columns, align)
    flat = tf.reshape(x, [*batch, rows * columns])
    side = band.high if band.single else tf.expand_dims(tf.range(band.high, band.low - 1, -1), 1)
    along = tf.range(band.longest) - band.start(side)
    positions = (along + tf.maximum(-side, 0)) * columns + along + tf.maximum(side, 0)
    if band.single:
        return tf.gather(flat, positions, axis=len(batch))
    inside = (along >= 0) & (along < band.length(side))
    return tf.where(inside, tf.gather(flat, mx.only(inside, positions), axis=len(batch)), padding)


@tfrewrite.rule(
    ["MatrixSetDiag", "MatrixSetDiagV2", "MatrixSetDiagV3"],
    samples=[_sample(lambda x, d: tf.linalg.set_diag(x, d, k=(-1, 1)), _X, normal(2, 3, 4))],
)
def set_diagonals_via_select(x: tf.Tensor, diagonals: tf.Tensor, k: Any = 0, *, align: str = "LEFT_LEFT") -> tf.Tensor:
    """Spreads the diagonals over the matrix, and selects them inside their band."""
    return _Band(k, dims(x)[-2], dims(x)[-1], align).written(diagonals, x)


@tfrewrite.rule(
    ["MatrixDiag", "MatrixDiagV2", "MatrixDiagV3"],
    samples=[_sample(lambda d: tf.linalg.diag(d, k=1, padding_value=2.0), _X[0], shapes=[[None, 5]])],
)
def diagonal_matrix_via_select(
    diagonals: tf.Tensor,
    k: Any = 0,
    num_rows: Any = -1,
    num_cols: Any = -1,
    padding: Any = None,
    *,
    align: str = "LEFT_LEFT",
) -> tf.Tensor:
    """Spreads the diagonals over a matrix, and selects the padding outside their band."""
    low, high, _ = _span(k)
    longest = dims(diagonals)[-1]
    least = [longest - mx.smaller(high, 0), longest + mx.larger(low, 0)]
    asked = [tf.get_static_value(tf.convert_to_tensor(size)) for size in (num_rows, num_cols)]
    if any(size is None for size in asked):
        square = (num_rows < 0) & (num_cols < 0)
        sizes = [tf.where(square, tf.maximum(*least), tf.maximum(a, b)) for a, b in zip(least, (num_rows, num_cols))]
    elif max(asked) < 0:
        sizes = [mx.larger(*least)] * 2
    else:
        sizes = [a if b < 0 else int(b) for a, b in zip(least, asked)]
    background = tf.zeros([], diagonals.dtype) if padding is None else padding
    return _Band(k, sizes[0], sizes[1], align).written(diagonals, background)


@tfrewrite.rule("Diag", samples=[_sample(tf.linalg.tensor_diag, _X[0])])
def tensor_diagonal_via_select(x: tf.Tensor) -> tf.Tensor:
    """Makes a diagonal matrix of the flattened tensor."""
    size = math.prod(dims(x))
    return tf.reshape(mx.only(tf.equal(mx.offsets(size, size), 0), tf.reshape(x, [-1])), dims(x) * 2)


@tfrewrite.rule("DiagPart", samples=[_sample(tf.linalg.tensor_diag_part, normal(2, 3, 2, 3))])
def tensor_diagonal_part_via_gather(x: tf.Tensor) -> tf.Tensor:
    """Gathers from the flattened tensor."""
    half = dims(x)[: x.shape.rank // 2]
    size = math.prod(half)
    return tf.reshape(tf.gather(tf.reshape(x, [-1]), tf.range(size) * (size + 1)), half)


@tfrewrite.rule("Cross", samples=[_sample(tf.linalg.cross, normal(4, 3), normal(4, 3, seed=1), shapes=[[None, 3]] * 2)])
def cross_via_components(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """Multiplies the components crosswise."""
    (a0, a1, a2), (b0, b1, b2) = tf.split(a, 3, -1), tf.split(b, 3, -1)
    return tf.concat([a1 * b2 - a2 * b1, a2 * b0 - a0 * b2, a0 * b1 - a1 * b0], -1)


class _Band:
    """How TensorFlow packs the diagonals `k` of a matrix: the highest first, shorter ones padded as `align` says."""

    def __init__(self, k: Any, rows: Any, columns: Any, align: str) -> None:
        self.low, self.high, self.single = _span(k)
        self._rows, self._columns, self._align = rows, columns, align
        self.longest = mx.smaller(rows + mx.smaller(self.high, 0), columns - mx.larger(self.low, 0))

    def length(self, side: Any) -> tf.Tensor:
        return tf.minimum(self._rows + tf.minimum(side, 0), self._columns - tf.maximum(side, 0))

    def start(self, side: Any) -> Any:
        if self.single:
            return 0
        above, below = (int(word == "RIGHT") for word in self._align.split("_"))
        return tf.where(side > 0, above, below) * (self.longest - self.length(side))

    def written(self, diagonals: tf.Tensor, background: tf.Tensor) -> tf.Tensor:
        side, rows = mx.offsets(self._rows, self._columns), tf.expand_dims(tf.range(self._rows), 1)
        inside = (side >= self.low) & (side <= self.high)
        if self.single:
            flat, positions = diagonals, tf.maximum(tf.minimum(rows + mx.smaller(self.low, 0), self.longest - 1), 0)
        else:
            *batch, count, longest = dims(diagonals)
            flat = tf.reshape(diagonals, [*batch, count * longest])
            positions = mx.only(inside, (self.high - side) * longest + rows + tf.minimum(side, 0) + self.start(side))
        return tf.where(inside, tf.gather(flat, positions, axis=len(dims(flat)) - 1), background)


def _span(k: Any) -> tuple[Any, Any, bool]:
    """The lowest and highest diagonal, and whether they are one, which decides the rank of the packed tensor."""
    known = tf.get_static_value(tf.convert_to_tensor(k))
    if known is not None:
        low, high = int(known.flat[0]), int(known.flat[-1])
        return low, high, low == high
    if k.shape.num_elements() != 1:
        raise tfrewrite.Decline("its range `k` is computed at run time, and decides a rank; make it a constant")
    return tf.reshape(k, []), tf.reshape(k, []), True
