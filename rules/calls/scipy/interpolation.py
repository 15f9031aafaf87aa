"""`scipy.ndimage`'s geometric transforms, with splines of every order and every border mode."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend.arrays import on_host
from tfrewrite_rules._shapes import dims
from tfrewrite_rules.calls._arguments import double, invalid, known, library, rejected, tensor
from tfrewrite_rules.calls.scipy._ndimage import along, chosen_axes, image, indices, number, per_axis
from tfrewrite_rules.calls.scipy._splines import Spline


def _positions(size: Any) -> Any:
    return double(tf.range(size)) if tf.is_tensor(size) else indices(0, size).astype("float64")


def _affine(matrix: Any, offset: Any, shape: Sequence[Any]) -> list[tf.Tensor]:
    """The coordinates for each place of the result, summed in SciPy's order."""
    places = [along(_positions(size), axis, len(shape)) for axis, size in enumerate(shape)]
    coordinates = []
    for row in range(len(shape)):
        at = tf.convert_to_tensor(offset[row] + places[0] * matrix[row][0])
        for column in range(1, len(shape)):
            at += places[column] * matrix[row][column]
        coordinates.append(at)
    return coordinates


def _fixed_size(value: Any, name: str, remedy: str) -> None:
    if tf.is_tensor(value) and not on_host():
        raise tfrewrite.Decline(f"the shape of its result depends on `{name}`, which is computed at run time; {remedy}")


def _cosine_and_sine(angle: Any) -> list[Any]:
    """Of degrees: exact at right angles, and in the precision of the angle."""
    static = tf.get_static_value(angle) if tf.is_tensor(angle) else angle
    if static is not None:
        return [
            number(function(static)) for function in (library("scipy.special").cosdg, library("scipy.special").sindg)
        ]
    quarters = tf.floor(number(angle) / 90 + 0.5)
    rest = (number(angle) - 90 * quarters) * (math.pi / 180)
    cycle = tf.stack([tf.cos(rest), tf.sin(rest), -tf.cos(rest), -tf.sin(rest)])
    both = tf.gather(cycle, (tf.constant([0, 1]) - tf.cast(quarters, tf.int32)) % 4)
    return tf.unstack(double(tf.cast(both, tf.float32)) if angle.dtype == tf.float32 else both, 2)


@tfrewrite.translates("scipy.ndimage.rotate")
def rotate(
    input: Any,
    angle: Any,
    axes: Any = (1, 0),
    reshape: bool = True,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> tf.Tensor:
    """With `reshape=False`, or in an input pipeline, the angle may be computed at run time."""
    x, dtype = image(input, output)
    plane = sorted(set(chosen_axes(axes, x.shape.rank)))
    if len(plane) != 2:
        rejected("`axes` must name two different axes")
    order_of_axes = plane + [axis for axis in range(x.shape.rank) if axis not in plane]
    x = tf.transpose(double(x), order_of_axes)
    cos, sin = _cosine_and_sine(angle)
    shape = dims(x)[:2]
    height, width = map(number, shape)
    if known(reshape, "reshape"):
        _fixed_size(cos, "angle", "pass reshape=False")
        spans = abs(cos) * height + abs(sin) * width + 0.5, abs(sin) * height + abs(cos) * width + 0.5
        shape = [tf.cast(span, tf.int32) if tf.is_tensor(span) else int(span) for span in spans]
    matrix, centre = [[cos, sin], [-sin, cos]], [(number(size) - 1) / 2 for size in shape]
    if any(map(tf.is_tensor, [cos, *centre])):
        turned = [row[0] * centre[0] + row[1] * centre[1] for row in matrix]
    else:
        turned = (np.array(matrix) @ centre).tolist()
    offset = [(height - 1) / 2 - turned[0], (width - 1) / 2 - turned[1]]
    spline = Spline(order, mode, cval, prefilter)
    values = spline.at_points(x, _affine(matrix, offset, shape))
    return tf.transpose(spline.result(values, dtype), np.argsort(order_of_axes))


@tfrewrite.translates("scipy.ndimage.shift")
def shift(
    input: Any,
    shift: Any,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> tf.Tensor:
    """One axis at a time. The shift may be computed at run time."""
    x, dtype = image(input, output)
    spline = Spline(order, mode, cval, prefilter)
    coordinates = [_positions(size) - number(step) for size, step in zip(dims(x), per_axis(shift, x.shape.rank))]
    return spline.result(spline.on_grid(double(x), coordinates, dtype), dtype)


@tfrewrite.translates("scipy.ndimage.zoom")
def zoom(
    input: Any,
    zoom: Any,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
    *,
    grid_mode: bool = False,
) -> tf.Tensor:
    """One axis at a time. The factors must be constants, except in an input pipeline."""
    x, dtype = image(input, output)
    spline = Spline(order, mode, cval, prefilter)
    factors = [number(factor) for factor in per_axis(zoom, x.shape.rank)]
    if known(prefilter, "prefilter") and all(not tf.is_tensor(factor) and factor == 1 for factor in factors):
        return tf.cast(x, dtype)
    coordinates = []
    for size, factor in zip(map(number, dims(x)), factors):
        _fixed_size(factor, "zoom", "make it a constant")
        xp = tf if tf.is_tensor(size * factor) else np
        length = xp.round(size * factor)
        places = _positions(tf.cast(length, tf.int32) if xp is tf else int(length))
        if known(grid_mode, "grid_mode"):
            coordinates.append((places + 0.5) * (size / xp.maximum(length, 1)) - 0.5)
        else:
            coordinates.append(places * ((size - 1) / xp.maximum(length - 1, 1)))
    return spline.result(spline.on_grid(double(x), coordinates, dtype), dtype)


@tfrewrite.translates("scipy.ndimage.affine_transform")
def affine_transform(
    input: Any,
    matrix: Any,
    offset: Any = 0.0,
    output_shape: Any = None,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> tf.Tensor:
    """For a square, a diagonal or a homogeneous matrix, which may be computed at run time."""
    x, dtype = image(input, output)
    rank, matrix, spline = x.shape.rank, tensor(matrix), Spline(order, mode, cval, prefilter)
    shape = dims(x) if output_shape is None else per_axis(output_shape, rank)
    offset = [number(step) for step in per_axis(offset, rank)]
    if matrix.shape == [rank]:
        scales = map(number, per_axis(matrix, rank))
        coordinates = [(_positions(size) + step / scale) * scale for size, step, scale in zip(shape, offset, scales)]
        return spline.result(spline.on_grid(double(x), coordinates, dtype), dtype)
    if matrix.shape not in ([rank, rank], [rank, rank + 1], [rank + 1, rank + 1]):
        rejected(f"a matrix of shape {matrix.shape} doesn't fit an array of {rank} dimensions")
    entries = [[number(entry) for entry in per_axis(row, matrix.shape[1])] for row in per_axis(matrix, matrix.shape[0])]
    if matrix.shape[0] > rank:
        invalid(tf.not_equal(double(matrix[rank]), np.eye(rank + 1)[rank]), "Expected a homogeneous matrix")
    if matrix.shape[1] > rank:
        offset = [row[rank] for row in entries]
    return spline.result(spline.at_points(double(x), _affine(entries, offset, shape)), dtype)


@tfrewrite.translates("scipy.ndimage.map_coordinates")
def map_coordinates(
    input: Any,
    coordinates: Any,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> tf.Tensor:
    """Interpolates at any points, as for an elastic deformation."""
    x, dtype = image(input, output)
    coordinates, spline = double(coordinates), Spline(order, mode, cval, prefilter)
    if len(dims(coordinates)) < 2 or coordinates.shape[0] not in (None, x.shape.rank):
        rejected("`coordinates` must hold one array for each axis of the input")
    return spline.result(spline.at_points(double(x), tf.unstack(coordinates, x.shape.rank)), dtype)
