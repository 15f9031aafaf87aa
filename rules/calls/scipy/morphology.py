"""`scipy.ndimage` on masks: distances to the background, dilation and erosion, and connected parts."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite_rules._shapes import dims
from tfrewrite_rules.calls._arguments import double, known, library, one_of, rejected, tensor
from tfrewrite_rules.calls.scipy._ndimage import along, box, flipped_origin, image, neighbours, number, per_axis, taken

# More iterations than this become a loop.
_UNROLLED = 3


def _mask(input: Any) -> tf.Tensor:
    x = image(input)[0]
    return x if x.dtype.is_bool else tf.not_equal(x, tf.zeros([], x.dtype))


def _nearer(x: tf.Tensor, step: tf.Tensor, axis: int) -> tf.Tensor:
    """The lesser of the values a step away. Stopping at the border only overstates a distance."""
    places = tf.range(dims(x)[axis])
    return tf.ensure_shape(tf.minimum(*(taken(x, places + way, axis, "nearest") for way in (-step, step))), x.shape)


def _line_distances(x: tf.Tensor, axis: int) -> tf.Tensor:
    def widen(step: tf.Tensor, best: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return 2 * step, tf.minimum(best, _nearer(best, step, axis) + double(step))

    return tf.while_loop(lambda step, _: step < dims(x)[axis], widen, (1, x))[1]


def _lowest_parabola(squares: tf.Tensor, axis: int, spacing: Any) -> tf.Tensor:
    def could_improve(step: tf.Tensor, best: tf.Tensor) -> tf.Tensor:
        return (step < dims(squares)[axis]) & (tf.square(double(step) * spacing) < tf.reduce_max(best))

    def widen(step: tf.Tensor, best: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return step + 1, tf.minimum(best, _nearer(squares, step, axis) + tf.square(double(step) * spacing))

    return tf.while_loop(could_improve, widen, (1, squares))[1]


@tfrewrite.translates("scipy.ndimage.distance_transform_edt")
def distance_transform_edt(
    input: Any, sampling: Any = None, return_distances: bool = True, return_indices: bool = False
) -> tf.Tensor:
    """Exact distances, without the indices. Its time grows with the pixels times the longest distance."""
    one_of(return_distances, "return_distances", [True])
    one_of(return_indices, "return_indices", [False])
    inside = _mask(input)
    rank = inside.shape.rank
    spacings = [number(spacing) for spacing in per_axis(1 if sampling is None else sampling, rank)]
    # Far enough to stand for infinity, and its square still fits the float32 that some targets compute in.
    far = double(inside) * 1e15
    first, *others = sorted(range(rank), key=lambda axis: -(inside.shape[axis] or math.inf))
    squares = tf.square(_line_distances(far, first) * spacings[first])
    for axis in others:
        if inside.shape[axis] != 1:
            squares = _lowest_parabola(squares, axis, spacings[axis])
    # With no background at all, SciPy measures to the place (-1, 0, 0, ...).
    places = [double(tf.range(size) + int(axis == 0)) * spacings[axis] for axis, size in enumerate(dims(inside))]
    to_corner = sum(along(tf.square(place), axis, rank) for axis, place in enumerate(places))
    return tf.sqrt(tf.where(tf.reduce_all(inside), to_corner, squares))


@tfrewrite.translates("scipy.ndimage.generate_binary_structure")
def generate_binary_structure(rank: int, connectivity: int) -> tf.Tensor:
    """A constant."""
    arguments = known(rank, "rank"), known(connectivity, "connectivity")
    return tf.constant(library("scipy.ndimage").generate_binary_structure(*arguments))


def _structure(structure: Any, rank: int) -> np.ndarray:
    if structure is None:
        return library("scipy.ndimage").generate_binary_structure(rank, 1)
    structure = np.asarray(known(structure, "structure"), bool)
    if not structure.any():
        raise tfrewrite.Decline("its `structure` is empty")
    return structure & box(structure.shape)


def _repeated(step: Callable[[tf.Tensor], tf.Tensor], x: tf.Tensor, iterations: Any) -> tf.Tensor:
    """Applies the step so many times, or for fewer than one until nothing changes."""
    if not tf.is_tensor(iterations) and 1 <= iterations <= _UNROLLED:
        return functools.reduce(lambda value, _: step(value), range(iterations), x)
    limit = tf.cast(tensor(iterations), tf.int32)

    def advance(count: tf.Tensor, value: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, ...]:
        following = tf.ensure_shape(step(value), x.shape)
        return count + 1, following, tf.reduce_any(tf.not_equal(following, value))

    return tf.while_loop(lambda count, _, moved: moved & ((count < limit) | (limit < 1)), advance, (0, x, True))[1]


def _morphed(
    grow: bool, input: Any, structure: Any, iterations: Any, mask: Any, output: Any, border_value: Any, origin: Any
) -> tf.Tensor:
    one_of(output, "output", [None])
    x = _mask(input)
    axes, window = list(range(x.shape.rank)), _structure(structure, x.shape.rank)
    if grow:
        window, origin = np.flip(window), flipped_origin(origin, window.shape)
    border = bool(known(border_value, "border_value"))

    def step(value: tf.Tensor) -> tf.Tensor:
        views = neighbours(value, window, axes, origin, "constant", border)
        following = functools.reduce(tf.logical_or if grow else tf.logical_and, views)
        return following if mask is None else tf.where(_mask(mask), following, value)

    return _repeated(step, x, iterations)


@tfrewrite.translates("scipy.ndimage.binary_dilation")
def binary_dilation(
    input: Any,
    structure: Any = None,
    iterations: Any = 1,
    mask: Any = None,
    output: Any = None,
    border_value: int = 0,
    origin: Any = 0,
) -> tf.Tensor:
    """With a constant structure."""
    return _morphed(True, input, structure, iterations, mask, output, border_value, origin)


@tfrewrite.translates("scipy.ndimage.binary_erosion")
def binary_erosion(
    input: Any,
    structure: Any = None,
    iterations: Any = 1,
    mask: Any = None,
    output: Any = None,
    border_value: int = 0,
    origin: Any = 0,
) -> tf.Tensor:
    """With a constant structure."""
    return _morphed(False, input, structure, iterations, mask, output, border_value, origin)


@tfrewrite.translates("scipy.ndimage.binary_opening")
def binary_opening(
    input: Any,
    structure: Any = None,
    iterations: Any = 1,
    output: Any = None,
    origin: Any = 0,
    mask: Any = None,
    border_value: int = 0,
) -> tf.Tensor:
    """An erosion, then a dilation."""
    options = structure, iterations, mask, output, border_value, origin
    return _morphed(True, _morphed(False, input, *options), *options)


@tfrewrite.translates("scipy.ndimage.binary_closing")
def binary_closing(
    input: Any,
    structure: Any = None,
    iterations: Any = 1,
    output: Any = None,
    origin: Any = 0,
    mask: Any = None,
    border_value: int = 0,
) -> tf.Tensor:
    """A dilation, then an erosion."""
    options = structure, iterations, mask, output, border_value, origin
    return _morphed(False, _morphed(True, input, *options), *options)


@tfrewrite.translates("scipy.ndimage.binary_fill_holes")
def binary_fill_holes(input: Any, structure: Any = None) -> tf.Tensor:
    """Floods the background from the border, in a loop."""
    inside = _mask(input)
    return ~_morphed(True, tf.zeros_like(inside), structure, 0, ~inside, None, 1, 0)


@tfrewrite.translates("scipy.ndimage.label")
def label(input: Any, structure: Any = None) -> tuple[tf.Tensor, tf.Tensor]:
    """Numbers the connected parts in SciPy's order, by spreading each one's first index in a loop."""
    inside = _mask(input)
    rank, size = inside.shape.rank, math.prod(dims(inside))
    window = _structure(structure, rank)
    if window.shape != (3,) * rank or (window != np.flip(window)).any():
        rejected("`structure` must be symmetric, and of size 3 along each axis")

    def looked_up(table: tf.Tensor, places: tf.Tensor, background: Any) -> tf.Tensor:
        return tf.where(inside, tf.gather(tf.reshape(table, [-1]), tf.minimum(places, size - 1)), background)

    def spread(first: tf.Tensor) -> tf.Tensor:
        least = functools.reduce(tf.minimum, neighbours(first, window, range(rank), 0, "constant", size), first)
        return looked_up(least, least, size)

    places = tf.reshape(tf.range(size), dims(inside))
    first = _repeated(spread, tf.where(inside, places, size), 0)
    starts = tf.cast(tf.reshape(tf.equal(first, places), [-1]), tf.int32)
    return looked_up(tf.cumsum(starts), first, 0), tf.cast(tf.reduce_sum(starts), tf.int64)


@tfrewrite.translates("scipy.ndimage.center_of_mass")
def center_of_mass(input: Any) -> tuple[tf.Tensor, ...]:
    """Of the whole array."""
    x = double(image(input)[0])
    places = (along(double(tf.range(size)), axis, x.shape.rank) for axis, size in enumerate(dims(x)))
    return tuple(tf.reduce_sum(x * place) / tf.reduce_sum(x) for place in places)
