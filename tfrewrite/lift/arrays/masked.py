"""Arrays whose length depends on the data, kept at a static length."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.report.errors import Decline

# A larger constant that holds one value is filled in at run time.
_MAX_SPELLED_OUT = 256


@dataclass(frozen=True, eq=False)
class Masked:
    """The array `values[mask]`. `mask` is a boolean vector over axis 0; the other rows may hold anything, NaN too.

    Only a translation with `masked=True` receives one. Where it receives several, their k-th rows stand at the same
    position, so arrays of equal length have equal masks.
    """

    values: tf.Tensor
    mask: tf.Tensor

    @property
    def dtype(self) -> tf.DType:
        return self.values.dtype

    def count(self) -> tf.Tensor:
        """The array's length, as int32."""
        return tf.reduce_sum(tf.cast(self.mask, tf.int32))

    def broadcast_mask(self) -> tf.Tensor:
        """The mask, with as many axes as the values."""
        return tf.reshape(self.mask, [-1] + [1] * (len(dims(self.values)) - 1))

    def filled(self, value: Any) -> tf.Tensor:
        """The values, with `value` in the rows that are not part of the array."""
        return tf.where(self.broadcast_mask(), self.values, tf.convert_to_tensor(value, self.dtype))

    def compacted(self, length: Any = None) -> Masked:
        """The same array with its rows at the front, in `length` rows or as many as before."""
        size = dims(self.mask)[0]
        length = size if length is None else length
        if getattr(self.mask, "tfrewrite_is_prefix", False):
            if isinstance(length, int) and isinstance(size, int) and length == size:
                return self
            order = tf.minimum(tf.range(length), size - 1)
        else:
            place = tf.cumsum(tf.cast(self.mask, tf.int32), exclusive=True)
            place = tf.minimum(tf.where(self.mask, place, length), length)
            source = tf.where(place < length, tf.range(size), 0)
            order = tf.scatter_nd(place[:, None], source, [length + 1])[:length]
        return Masked.prefix(tf.gather(self.values, order), self.count())

    @classmethod
    def prefix(cls, values: tf.Tensor, count: Any) -> Masked:
        """The array `values[:count]`."""
        mask = tf.range(dims(values)[0]) < tf.cast(count, tf.int32)
        mask.tfrewrite_is_prefix = True
        return cls(values, mask)


@dataclass(frozen=True, eq=False)
class Padded:
    """The array `values[:a, :b, ...]`, where a size on a later axis than the first depends on the data.

    `sizes` has an int32 scalar for each axis that is cut, and None for the others. A translation may return one, and
    never receives one.
    """

    values: tf.Tensor
    sizes: tuple[Any, ...]

    @classmethod
    def of(cls, data: Any) -> Padded:
        data = asarray(data)
        if isinstance(data, Masked):
            return cls(data.compacted().values, (data.count(), *[None] * (len(dims(data.values)) - 1)))
        return data if isinstance(data, Padded) else cls(data, (None,) * len(dims(data)))

    @classmethod
    def simplest(cls, values: tf.Tensor, sizes: Sequence[Any]) -> Any:
        """A tensor or a `Masked` array, where one will do."""
        sizes = (*[None] * (len(dims(values)) - len(sizes)), *sizes)
        if any(size is not None for size in sizes[1:]):
            return cls(values, sizes)
        return values if not sizes or sizes[0] is None else Masked.prefix(values, sizes[0])

    @property
    def dtype(self) -> tf.DType:
        return self.values.dtype

    @property
    def shape(self) -> list[Any]:
        return [room if size is None else size for room, size in zip(dims(self.values), self.sizes)]

    def inside(self, axes: Sequence[int] | None = None) -> tf.Tensor:
        """Which values are not padding; with `axes`, not padding on those."""
        rooms, result = dims(self.values), tf.ones_like(self.values, tf.bool)
        for axis, size in enumerate(self.sizes):
            if size is not None and (axes is None or axis in axes):
                result &= tf.reshape(tf.range(rooms[axis]) < size, [-1] + [1] * (len(rooms) - axis - 1))
        return result


def dims(x: tf.Tensor) -> list[Any]:
    """Sizes that are Python numbers where the graph knows them."""
    if x.shape.rank is None:
        raise Decline("the rank of its input is unknown; declare it with tf.ensure_shape")
    return [tf.shape(x)[axis] if size is None else size for axis, size in enumerate(x.shape)]


def aligned(values: Sequence[Any]) -> list[Any]:
    """The values, with the k-th rows of all the masked ones at the same position."""
    masks = {id(x.mask): x.mask for x in values if isinstance(x, Masked)}
    if len(masks) < 2:
        return list(values)
    sizes = [dims(mask)[0] for mask in masks.values()]
    length = max(sizes) if all(isinstance(size, int) for size in sizes) else tf.reduce_max(tf.stack(sizes))
    return [x.compacted(length) if isinstance(x, Masked) else x for x in values]


def elementwise(function: Callable[..., Any], *operands: Any) -> Any:
    """Applies a function that broadcasts its operands and works value by value, to operands that may be `Masked`."""
    values = aligned([asarray(x) if isinstance(x, list | tuple) else x for x in operands])
    picked = [x for x in values if isinstance(x, Masked)]
    if not picked:
        return function(*values)
    rank = len(dims(picked[0].values))
    if any(len(dims(x.values)) != rank for x in picked) or any(_rank(x) > rank for x in values):
        raise Decline("it broadcasts an array whose length depends on the data along another axis than the first")
    if any(_rank(x) == rank and x.shape[0] != 1 for x in values):
        values = [x.compacted() if isinstance(x, Masked) else x for x in values]
        picked = [x for x in values if isinstance(x, Masked)]
    mask = picked[0].mask
    long = [x for x in values if isinstance(x, Masked) or (_rank(x) == rank and x.shape[0] != 1)]
    if any(getattr(x, "mask", None) is not mask for x in long):
        # One whose length turns out to be 1 is broadcast.
        rooms = [dims(getattr(x, "mask", x))[0] for x in long]
        rows = tf.range(max(rooms) if all(isinstance(n, int) for n in rooms) else dims(mask)[0])
        lengths = {id(x): x.count() if isinstance(x, Masked) else dims(x)[0] for x in long}
        mask = Masked.prefix(rows, functools.reduce(lambda a, b: tf.where(a == 1, b, a), lengths.values())).mask
        spread = lambda x: tf.gather(getattr(x, "values", x), tf.maximum(tf.minimum(rows, lengths[id(x)] - 1), 0))
        values = [spread(x) if id(x) in lengths else x for x in values]
    result = function(*(x.values if isinstance(x, Masked) else x for x in values))
    return tf.nest.map_structure(lambda y: Masked(y, mask), result)


def asarray(value: Any, dtype: Any = None) -> Any:
    """What `np.asarray` makes of a tensor, a number or nested lists of them, as a tensor. `Masked` stays so."""
    if dtype is not None:
        dtype = tf.as_dtype(dtype if isinstance(dtype, tf.DType) else np.dtype(dtype))
    if isinstance(value, Masked):
        return Masked(asarray(value.values, dtype), value.mask)
    if isinstance(value, Padded):
        return Padded(asarray(value.values, dtype), value.sizes)
    if isinstance(value, tf.Tensor) or hasattr(value, "__tf_tensor__"):
        return _cast(tf.convert_to_tensor(value), dtype)
    leaves = tf.nest.flatten(value) if isinstance(value, list | tuple) else []
    if any(isinstance(leaf, Masked) for leaf in leaves):
        raise Decline("it stacks arrays whose lengths depend on the data")
    if any(hasattr(leaf, "__tf_tensor__") for leaf in leaves):
        items = [asarray(item, dtype) for item in value]
        if all(item.dtype == tf.string for item in items):
            return tf.stack(items)
        common = tf.as_dtype(np.result_type(*(item.dtype.as_numpy_dtype for item in items)))
        return tf.stack([_cast(item, common) for item in items])
    array = np.asarray(value) if dtype is None else np.asarray(value).astype(dtype.as_numpy_dtype)
    if array.dtype == object and not all(isinstance(item, str | bytes) for item in array.flat):
        raise Decline(f"a {type(value).__name__} of Python objects can't be a tensor")
    if array.size > _MAX_SPELLED_OUT and array.dtype.kind in "biuf" and (array == array.flat[0]).all():
        return tf.fill(array.shape, tf.constant(array.flat[0]))
    return tf.constant(array)


def _cast(x: tf.Tensor, dtype: tf.DType | None) -> tf.Tensor:
    if dtype is None or x.dtype == dtype:
        return x
    if x.dtype == tf.string:
        return tf.cast(tf.strings.to_number(x, tf.int64 if dtype.is_integer else tf.float64), dtype)
    if dtype == tf.bool:
        return tf.not_equal(x, tf.zeros([], x.dtype))
    if x.dtype.is_floating and dtype.is_integer and dtype.size < 4:
        x = tf.cast(x, tf.int32)  # NumPy wraps around, where XLA would saturate.
    return tf.cast(x, dtype)


def _rank(value: Any) -> int:
    return len(dims(value)) if isinstance(value, tf.Tensor) else -1
