"""`tf.sets`, by sorting the members of both operands together."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Node, Sample
from tfrewrite_rules._shapes import dims
from tfrewrite_rules.ops.reductions._segments import product, sizes_of
from tfrewrite_rules.ops.sparse._positions import flat_places, sizes_in

_KEPT: dict[str, Callable[[tf.Tensor, tf.Tensor], tf.Tensor]] = {
    "intersection": lambda a, b: a & b,
    "union": lambda a, b: a | b,
    "a-b": lambda a, b: a & ~b,
    "b-a": lambda a, b: b & ~a,
}
_A, _B = np.array([[5, -1, 5, 2**40], [0, 3, 2, 1]]), np.array([[2**40, 7, 5], [9, 0, 8]])


class _Members(NamedTuple):
    #: The flat position of each member's set, and the sizes of the axes that hold the sets.
    sets: tf.Tensor
    values: tf.Tensor
    sizes: list[Any]


def _of_dense(x: tf.Tensor) -> _Members:
    *sizes, width = dims(x)
    return _Members(tf.range(tf.size(x)) // tf.maximum(width, 1), tf.reshape(x, [-1]), sizes)


def _of_sparse(indices: tf.Tensor, values: tf.Tensor, shape: tf.Tensor) -> _Members:
    sizes = sizes_in(shape)
    return _Members(flat_places(indices, sizes, range(len(sizes) - 1)), values, sizes[:-1])


def _combined(a: _Members, b: _Members, operation: str) -> tuple[tf.Tensor, tf.Tensor]:
    """The members of the result in order, with their sets counted from 1.

    They follow a made-up one in set 0, because many of TFLite's kernels fail on an empty tensor.
    """
    if not a.values.dtype.is_integer:
        raise tfrewrite.Decline(f"it covers sets of integers, not of {a.values.dtype.name}")
    sets = tf.concat([[-1], a.sets, b.sets], 0) + 1
    values = tf.concat([tf.zeros([1], tf.int64), tf.cast(a.values, tf.int64), tf.cast(b.values, tf.int64)], 0)
    # Both sorts are stable, so among equal members those of `a` come first.
    order = tf.math.top_k(-1 - values, tf.size(sets)).indices
    order = tf.gather(order, tf.math.top_k(-tf.gather(sets, order), tf.size(sets)).indices)
    sets, values, from_b = tf.gather(sets, order), tf.gather(values, order), order > tf.size(a.sets)
    before = tf.maximum(tf.range(tf.size(sets)) - 1, 0)
    differs = tf.not_equal(sets, tf.gather(sets, before)) | tf.not_equal(values, tf.gather(values, before))
    firsts = _places(differs | tf.equal(sets, 0))
    lasts = tf.concat([firsts, [tf.size(sets)]], 0)[1:] - 1
    kept = _KEPT[operation](~tf.gather(from_b, firsts), tf.gather(from_b, lasts))
    chosen = tf.gather(firsts, _places(kept | tf.equal(firsts, 0)))
    return tf.gather(sets, chosen), tf.gather(values, chosen)


def _places(flags: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.reshape(tf.where(flags), [-1]), tf.int32)


def _sample(operation: Callable[..., tf.SparseTensor], *forms: Callable[[tf.Tensor], Any]) -> Sample:
    function = lambda a, b: tf.nest.flatten(operation(forms[0](a), forms[1](b)), expand_composites=True)
    return Sample(function, _A, _B, targets="tflite")


@tfrewrite.rule(
    ["DenseToDenseSetOperation", "DenseToSparseSetOperation", "SparseToSparseSetOperation"],
    targets="tflite",
    samples=[
        _sample(tf.sets.intersection, tf.identity, tf.identity),
        _sample(tf.sets.difference, tf.identity, tf.sparse.from_dense),
    ],
)
def set_operation_via_sort(*inputs: tf.Tensor, node: Node, set_operation: str) -> list[tf.Tensor]:
    """Sorts the members of both sets together, and keeps each value by the sets that its run comes from."""
    split = 1 if node.type.startswith("Dense") else 3
    a, b = (_of_dense(*x) if len(x) == 1 else _of_sparse(*x) for x in (inputs[:split], inputs[split:]))
    sets, values = _combined(a, b, set_operation)
    counts = sizes_of(sets, product(a.sizes) + 1)
    columns = tf.range(tf.size(sets)) - tf.gather(tf.cumsum(counts, exclusive=True), sets)
    rows = [(sets - 1) // product(a.sizes[axis + 1 :]) % tf.maximum(size, 1) for axis, size in enumerate(a.sizes)]
    shape = tf.stack([*a.sizes, tf.reduce_max(counts * tf.minimum(tf.range(tf.size(counts)), 1))])
    indices = tf.cast(tf.stack([*rows, columns], 1), tf.int64)
    return [indices[1:], tf.cast(values, a.values.dtype)[1:], tf.cast(shape, tf.int64)]


@tfrewrite.rule(
    "SetSize", targets="tflite", samples=[Sample(lambda a: tf.sets.size(tf.sparse.from_dense(a)), _A, targets="tflite")]
)
def set_size_via_sort(indices: tf.Tensor, values: tf.Tensor, shape: tf.Tensor) -> tf.Tensor:
    """Counts the members of each set's union with itself."""
    members = _of_sparse(indices, values, shape)
    sets, _ = _combined(members, members, "union")
    return tf.reshape(sizes_of(sets, product(members.sizes) + 1)[1:], members.sizes)
