"""What the translations of `scipy.ndimage` share: borders, windows, and the dtype of the result."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite import Decline
from tfrewrite.extend.arrays import asarray
from tfrewrite_rules._shapes import dims
from tfrewrite_rules.calls._arguments import axis_number, double, known, one_of, rejected, tensor

MODES = ("reflect", "grid-mirror", "mirror", "nearest", "wrap", "grid-wrap", "constant", "grid-constant")
# Each place of a window costs a few ops.
_MAX_WINDOW = 2048


def image(input: Any, output: Any = None) -> tuple[tf.Tensor, tf.DType]:
    """The input, and the dtype of the result."""
    x = tensor(input)
    if not dims(x):
        rejected("it needs an array, not a scalar")
    if output is None:
        return x, x.dtype
    if tf.is_tensor(output) or isinstance(output, np.ndarray):
        raise Decline("writing into an `output` array is not covered; use the value that it returns")
    return x, output if isinstance(output, tf.DType) else tf.as_dtype(np.dtype(output))


def number(value: Any) -> Any:
    """A float where it is known while tracing, so that it rounds just as in SciPy; else a float64 tensor."""
    static = tf.get_static_value(value) if tf.is_tensor(value) else value
    return tf.reshape(double(value), []) if static is None else np.asarray(static, "float64").item()


def per_axis(value: Any, count: int) -> list[Any]:
    """One value for all axes, or one for each."""
    if tf.is_tensor(value) and dims(value):
        static = tf.get_static_value(value)
        value = tf.unstack(value, value.shape[0] or count) if static is None else static
    if not (isinstance(value, list | tuple) or isinstance(value, np.ndarray) and value.ndim):
        return [value] * count
    if len(value) != count:
        rejected(f"a sequence must have one entry for each of the {count} axes")
    return list(value)


def chosen_axes(axes: Any, rank: int) -> list[int]:
    if axes is None:
        return list(range(rank))
    return [axis_number(axis, rank) for axis in np.ravel(known(axes, "axes")).tolist()]


def along(vector: Any, axis: int, rank: int) -> Any:
    """Shapes a vector to broadcast along one axis."""
    return vector[(slice(None), *[None] * (rank - axis - 1))]


def folded(index: Any, size: Any, mode: str) -> Any:
    """The index inside the array that one outside it stands for."""
    xp = tf if tf.is_tensor(index) or tf.is_tensor(size) else np
    if mode in ("reflect", "grid-mirror"):
        index = index % (2 * size)
        return xp.minimum(index, 2 * size - 1 - index)
    if mode == "mirror":
        period = xp.maximum(2 * size - 2, 1)
        return xp.minimum(index % period, period - index % period)
    return index % size if mode.endswith("wrap") else xp.maximum(xp.minimum(index, size - 1), 0)


def indices(start: int, stop: Any) -> Any:
    return tf.range(start, stop) if tf.is_tensor(stop) else np.arange(start, stop, dtype="int32")


def taken(x: tf.Tensor, index: Any, axis: int, mode: str, cval: Any = 0) -> tf.Tensor:
    """The slices at a vector of indices, which may lie outside the array."""
    one_of(mode, "mode", MODES)
    size = dims(x)[axis]
    values = tf.gather(x, folded(index, size, mode), axis=axis)
    if not mode.endswith("constant"):
        return values
    inside = tf.logical_and(tf.greater_equal(index, 0), tf.less(index, size))
    return tf.where(along(inside, axis, x.shape.rank), values, tf.cast(tensor(cval), x.dtype))


def padded(x: tf.Tensor, before: int, after: int, axis: int, mode: str, cval: Any = 0) -> tf.Tensor:
    return taken(x, indices(-before, dims(x)[axis] + after), axis, mode, cval) if before or after else x


def trimmed(x: tf.Tensor, before: int, after: int, axis: int) -> tf.Tensor:
    return x[(*[slice(None)] * axis, slice(before, -after or None))]


def box(shape: Any) -> np.ndarray:
    if np.prod(shape) > _MAX_WINDOW:
        raise Decline(f"its window has more than {_MAX_WINDOW} elements")
    return np.ones(shape, bool)


def neighbours(
    x: tf.Tensor, footprint: np.ndarray, axes: Sequence[int], origin: Any, mode: str, cval: Any
) -> list[tf.Tensor]:
    """The array as seen from each true place of a window, in row-major order."""
    if footprint.ndim != len(axes):
        rejected("the window must have as many dimensions as there are axes to filter")
    for axis, width, shift in zip(axes, footprint.shape, per_axis(known(origin, "origin"), len(axes))):
        before = width // 2 + shift
        if not 0 <= before < width:
            rejected("`origin` lies outside the window")
        x = padded(x, before, width - 1 - before, axis, mode, cval)
    views = []
    for place in np.argwhere(footprint).tolist():
        cut = {axis: slice(i, i + 1 - width or None) for axis, i, width in zip(axes, place, footprint.shape)}
        views.append(x[tuple(cut.get(axis, slice(None)) for axis in range(x.shape.rank))])
    return views


def flipped_origin(origin: Any, shape: Sequence[int]) -> list[int]:
    """The origin of a window after it is reversed."""
    return [width % 2 - 1 - shift for width, shift in zip(shape, per_axis(known(origin, "origin"), len(shape)))]


def stored(x: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """Casts as C does: toward zero, even for booleans."""
    return tf.abs(x) >= 1 if dtype.is_bool and x.dtype.is_floating else asarray(x, dtype)
