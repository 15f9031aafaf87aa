"""Building blocks that every GPU delegate runs.

A delegate takes a tensor's first axis for the batch, and mishandles it in many ops. So these work on views of four
axes, of which the first has size one.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite import Decline
from tfrewrite.extend import Sample

GPU = "tflite-gpu"
#: The other targets with static shapes lack many of the same ops, and have the ones that these blocks are made of.
STATIC = (GPU, "tflite-int8", "tflite-micro")
#: The most elements that a rewrite may make a temporary tensor of.
MAX_TEMPORARY = 1 << 24


def sample(function: Callable[..., Any], *inputs: Any) -> list[Sample]:
    return [Sample(function, *inputs, targets=GPU)]


def sizes(x: Any) -> list[int]:
    if not x.shape.is_fully_defined():
        raise Decline("its shape depends on the data, and this target needs static shapes")
    return list(x.shape.as_list())


def shaped(x: tf.Tensor, shape: Sequence[int]) -> tf.Tensor:
    if sizes(x) == list(shape):
        return x
    known = tf.get_static_value(x)
    return tf.reshape(x, list(shape)) if known is None else tf.constant(np.reshape(known, shape), x.dtype)


def as_four(shape: Sequence[int]) -> list[int]:
    """A shape of as many elements, with the last two axes as they are."""
    padded = [1, 1, *shape]
    return [1, math.prod(padded[:-2]), *padded[-2:]]


def view(x: tf.Tensor, axis: int, stop: int | None = None) -> tf.Tensor:
    """With `axis`, or all the axes from there to `stop`, as the third of four."""
    shape, stop = sizes(x), axis + 1 if stop is None else stop
    return shaped(x, [1, math.prod(shape[:axis]), math.prod(shape[axis:stop]), math.prod(shape[stop:])])


def along(x: tf.Tensor, axis: int, function: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
    """Applies a function that works along the third of four axes."""
    if x.dtype == tf.bool:
        return _through_floats(x, lambda floats: along(floats, axis, function))
    shape = sizes(x)
    result = function(view(x, axis))
    return shaped(result, [*shape[:axis], sizes(result)[2], *shape[axis + 1 :]])


def joined(parts: Sequence[tf.Tensor], axis: int) -> tf.Tensor:
    if parts[0].dtype == tf.bool:
        return _as_booleans(joined([_as_floats(part) for part in parts], axis))
    shape = sizes(parts[0])
    views = [view(part, axis) for part in parts if sizes(part)[axis]]
    whole = tf.concat(views, 2) if len(views) > 1 else views[0]
    return shaped(whole, [*shape[:axis], sizes(whole)[2], *shape[axis + 1 :]])


def picked(x: tf.Tensor, axis: int, indices: Any) -> tf.Tensor:
    """The given positions along an axis: a `range`, other known numbers, or a vector of int32."""
    if isinstance(indices, range) and indices == range(sizes(x)[axis]):
        return x
    if isinstance(indices, range) and indices.step > 0:
        return along(x, axis, lambda part: part[:, :, indices.start : indices.stop : indices.step])
    vector = indices if tf.is_tensor(indices) else tf.constant(np.asarray(indices, "int32"))
    return along(x, axis, lambda part: tf.gather(part, vector, axis=2))


def apart(x: tf.Tensor, half: int = 0) -> tf.Tensor:
    """A copy that the converter doesn't see through, and so can't fuse or merge with its surroundings."""
    if tf.get_static_value(x) is not None:
        return x
    if x.dtype == tf.bool:
        return _through_floats(x, lambda floats: apart(floats, half))
    four = shaped(x, as_four(sizes(x)))
    length = sizes(four)[1]
    return shaped(tf.concat([four, four], 1)[:, half * length : (half + 1) * length], sizes(x))


def expanded(x: tf.Tensor, shape: Sequence[int]) -> tf.Tensor:
    """Broadcasts, by gathering: of a tile, the converter would make a broadcast again."""
    known = tf.get_static_value(x)
    if known is not None:
        return tf.constant(np.broadcast_to(known, shape), x.dtype)
    own, full = _merged([sizes(x), shape])
    if own != full and x.dtype == tf.bool:
        return _through_floats(x, lambda floats: expanded(floats, shape))
    x = shaped(x, own)
    for axis, (size, wanted) in enumerate(zip(own, full)):
        x = x if size == wanted else picked(x, axis, np.zeros(wanted))
    return shaped(x, shape)


def binary(op: Callable[[tf.Tensor, tf.Tensor], tf.Tensor], a: Any, b: Any) -> tf.Tensor:
    """Applies a broadcasting op."""
    a, b = tf.convert_to_tensor(a), tf.convert_to_tensor(b)
    shape = list(np.broadcast_shapes(sizes(a), sizes(b)))
    merged = _merged([sizes(a), sizes(b)])
    if len(merged[0]) > 3:
        a, b, merged = expanded(a, shape), expanded(b, shape), [as_four(shape)[1:]] * 2
    elif len(shape) <= 3:
        merged = [sizes(a), sizes(b)]
    views = [shaped(x, _padded(own)) for x, own in zip((a, b), merged)]
    # The converter would move the op back past the reshapes.
    return shaped(op(apart(views[0]) if len(shape) > 4 else views[0], views[1]), shape)


def chosen(condition: Any, a: Any, b: Any) -> tf.Tensor:
    """`tf.where`."""
    operands = [tf.convert_to_tensor(x) for x in (condition, a, b)]
    shape = list(np.broadcast_shapes(*map(sizes, operands)))

    own, full = _merged([sizes(operands[0]), shape])
    if len(full) > 3 or tf.get_static_value(operands[0]) is not None:
        own = full = as_four(shape)[1:]
        operands[0] = expanded(operands[0], shape)
    elif len(shape) <= 3:
        own, full = sizes(operands[0]), shape

    def branch(x: tf.Tensor) -> tf.Tensor:
        if math.prod(sizes(x)) == 1 and tf.get_static_value(x) is not None:
            return shaped(x, [])
        return shaped(expanded(x, shape), _padded(full))

    return shaped(tf.where(shaped(operands[0], _padded(own)), branch(operands[1]), branch(operands[2])), shape)


def positions(count: int, axis: int, dtype: str = "float32") -> tf.Tensor:
    """0, 1, 2... along one of four axes."""
    return tf.constant(np.arange(count, dtype=dtype).reshape([count if i == axis else 1 for i in range(4)]))


def limited(*lengths: int) -> None:
    if math.prod(lengths) > MAX_TEMPORARY:
        raise Decline(f"it would need a tensor of {math.prod(lengths):,} elements, and the limit is {MAX_TEMPORARY:,}")


def _padded(shape: Sequence[int]) -> list[int]:
    return [1] * (4 - len(shape)) + list(shape)


def _through_floats(x: tf.Tensor, move: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
    """The delegates compute with booleans, but don't move them."""
    return _as_booleans(move(_as_floats(x)))


def _as_floats(x: tf.Tensor) -> tf.Tensor:
    return shaped(tf.cast(shaped(x, as_four(sizes(x))), tf.float32), sizes(x))


def _as_booleans(x: tf.Tensor) -> tf.Tensor:
    return shaped(shaped(x, as_four(sizes(x))) > 0.5, sizes(x))


def _merged(shapes: Sequence[Sequence[int]]) -> list[list[int]]:
    """The shapes with neighbouring axes that broadcast alike made one."""
    rank = max(map(len, shapes))
    columns = [column for column in zip(*([1] * (rank - len(s)) + list(s) for s in shapes)) if set(column) != {1}]
    groups = [list(group) for _, group in itertools.groupby(columns, lambda column: [size == 1 for size in column])]
    return [[math.prod(column[i] for column in group) for group in groups] for i in range(len(shapes))]
