"""Arrays whose length depends on the data, kept at a static length."""

from __future__ import annotations

import abc
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import tensorflow as tf

from tfrewrite.lift.arrays import bounds
from tfrewrite.lift.context import dynamic_shapes
from tfrewrite.report.errors import Decline

#: An array's contents: a tensor, a `Bounded` array, or a NumPy array, which is a constant and is never written to.
Data = Any
#: An int, or an int32 scalar.
Size = Any
# A larger constant that holds one value is filled in at run time.
_MAX_SPELLED_OUT = 256


@dataclass(frozen=True, eq=False)
class Bounded(abc.ABC):
    """An array whose sizes depend on the data, held in a tensor of the most that they can be."""

    values: tf.Tensor
    #: Of two kinds, the more general can hold the other's arrays.
    generality: ClassVar[int] = 0

    @property
    def dtype(self) -> tf.DType:
        return self.values.dtype

    @abc.abstractmethod
    def lengths(self) -> list[Size]: ...

    @abc.abstractmethod
    def trimmed(self) -> tf.Tensor:
        """The array as a tensor of its own sizes, which XLA can't hold."""


@dataclass(frozen=True, eq=False)
class Masked(Bounded):
    """The array `values[mask]`. `mask` is a boolean vector over axis 0; the other rows may hold anything, NaN too.

    Only a translation with `masked=True` receives one. Where it receives several, their k-th rows stand at the same
    position, so arrays of equal length have equal masks.
    """

    mask: tf.Tensor

    @classmethod
    def of(cls, data: Data) -> Masked:
        return data if isinstance(data, Masked) else cls(data, tf.ones(dims(data)[:1], tf.bool))

    def lengths(self) -> list[Size]:
        return [self.count(), *dims(self.values)[1:]]

    def trimmed(self) -> tf.Tensor:
        return tf.boolean_mask(self.values, self.mask)

    def selected(self, test: tf.Tensor, other: Masked) -> Masked:
        mask = self.mask if self.mask is other.mask else select_data(test, self.mask, other.mask)
        return Masked(select_data(test, self.values, other.values), mask)

    def count(self) -> tf.Tensor:
        """The array's length, as int32."""
        return tf.reduce_sum(tf.cast(self.mask, tf.int32))

    def broadcast_mask(self) -> tf.Tensor:
        """The mask, with as many axes as the values."""
        return tf.reshape(self.mask, [-1] + [1] * (len(dims(self.values)) - 1))

    def filled(self, value: Any) -> tf.Tensor:
        """The values, with `value` in the rows that are not part of the array."""
        return tf.where(self.broadcast_mask(), self.values, tf.convert_to_tensor(value, self.dtype))

    def compacted(self, length: Size = None) -> Masked:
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
    def prefix(cls, values: tf.Tensor, count: Size) -> Masked:
        """The array `values[:count]`."""
        mask = tf.range(dims(values)[0]) < tf.cast(count, tf.int32)
        mask.tfrewrite_is_prefix = True
        return cls(values, mask)


@dataclass(frozen=True, eq=False)
class Padded(Bounded):
    """The array `values[:a, :b, ...]`, where a size on a later axis than the first depends on the data.

    `sizes` has an int32 scalar for each axis that is cut, and None for the others. A translation may return one, and
    only its `padded` form receives one.
    """

    sizes: tuple[Size, ...]
    generality = 1

    @classmethod
    def of(cls, data: Data) -> Padded:
        data = asarray(data)
        if isinstance(data, Masked):
            return cls(data.compacted().values, (data.count(), *[None] * (len(dims(data.values)) - 1)))
        return data if isinstance(data, Padded) else cls(data, (None,) * len(dims(data)))

    @classmethod
    def simplest(cls, values: tf.Tensor, sizes: Sequence[Size]) -> Data:
        """A tensor or a `Masked` array, where one will do."""
        sizes = (*[None] * (len(dims(values)) - len(sizes)), *sizes)
        if any(size is not None for size in sizes[1:]):
            return cls(values, sizes)
        return values if not sizes or sizes[0] is None else Masked.prefix(values, sizes[0])

    @staticmethod
    def room(size: Size) -> Size:
        """What to pad an axis of this size to. None if the target needs no padding there, or nothing limits it."""
        room = size if dynamic_shapes() else bounds.capacity(size)
        return None if room is size else room

    @staticmethod
    def broadcast(operands: Sequence[Data]) -> tuple[list[tf.Tensor], list[Size]]:
        """Tensors that broadcast as the operands do, and the sizes of the result."""
        parts = list(map(Padded.of, operands))
        tensors, sizes = [part.values for part in parts], list[Size]()
        for axis in range(-max(len(part.sizes) for part in parts), 0):
            having = {i: part for i, part in enumerate(parts) if len(part.sizes) >= -axis}
            long = [i for i, part in having.items() if part.sizes[axis] is not None or part.values.shape[axis] != 1]
            if all(parts[i].sizes[axis] is None for i in long):
                sizes.append(None)
                continue
            lengths = [parts[i].shape[axis] for i in long]
            if len(long) > 1:
                room = largest([dims(tensors[i])[axis] for i in long])
                for i, length in zip(long, lengths):
                    tensors[i] = tf.gather(tensors[i], clipped(tf.range(room), length), axis=axis)
            sizes.append(functools.reduce(lambda a, b: a if a is b else tf.where(tf.equal(a, 1), b, a), lengths))
        return tensors, sizes

    @staticmethod
    def elementwise(call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """The `padded` form of a call that broadcasts its positional arguments and works value by value."""
        arrays = {i: arg for i, arg in enumerate(args) if not is_constant(arg) and static_shape(arg)}
        if not arrays or not all(map(is_constant, tf.nest.flatten(kwargs))):
            raise Decline("it can't take these arguments")
        tensors, sizes = Padded.broadcast(list(arrays.values()))
        whole = dict(zip(arrays, tensors))
        result = call(*(whole.get(i, arg) for i, arg in enumerate(args)), **kwargs)
        return tf.nest.map_structure(lambda values: Padded.simplest(asarray(values), sizes), result)

    def lengths(self) -> list[Size]:
        return [room if size is None else size for room, size in zip(dims(self.values), self.sizes)]

    shape = property(lengths)

    def trimmed(self) -> tf.Tensor:
        return self.values[tuple(map(slice, self.sizes))]

    def selected(self, test: tf.Tensor, other: Padded) -> Padded:
        pairs = zip(self.sizes, other.sizes, self.shape, other.shape)
        sizes = tuple(a if a is b else tf.where(test, m, n) for a, b, m, n in pairs)
        return Padded(select_data(test, self.values, other.values), sizes)

    def inside(self, axes: Sequence[int] | None = None) -> tf.Tensor:
        """Which values are not padding; with `axes`, not padding on those."""
        rooms, result = dims(self.values), tf.ones_like(self.values, tf.bool)
        for axis, size in enumerate(self.sizes):
            if size is not None and (axes is None or axis in axes):
                result &= tf.reshape(tf.range(rooms[axis]) < size, [-1] + [1] * (len(rooms) - axis - 1))
        return result


def dims(x: tf.Tensor) -> list[Size]:
    """Sizes that are Python numbers where the graph knows them."""
    if x.shape.rank is None:
        raise Decline("the rank of its input is unknown; declare it with tf.ensure_shape")
    return [tf.shape(x)[axis] if size is None else size for axis, size in enumerate(x.shape)]


def largest(sizes: Sequence[Size]) -> Size:
    return max(sizes) if all(isinstance(size, int) for size in sizes) else tf.reduce_max(tf.stack(sizes))


def clipped(index: tf.Tensor, size: Size) -> tf.Tensor:
    return tf.maximum(tf.minimum(index, size - 1), 0)


def is_constant(data: Data) -> bool:
    return not isinstance(data, tf.Tensor | Bounded)


@functools.singledispatch
def static_shape(data: Data) -> tuple[int | None, ...] | None:
    """For a `Bounded` array, that of its values."""
    shape = data.shape
    return shape if isinstance(shape, tuple) else None if shape.rank is None else tuple(shape)


@functools.singledispatch
def lengths_of(data: Data) -> list[Size]:
    """The array's own sizes, without spare rows or padding."""
    return list(data.shape) if is_constant(data) else dims(data)


@functools.singledispatch
def rows_and_mask(data: Data) -> tuple[Data, tf.Tensor | None]:
    return data, None


def with_mask(rows: Data, mask: tf.Tensor | None) -> Data:
    return rows if mask is None else Masked(rows, mask)


@functools.singledispatch
def compacted(data: Data, length: Size = None) -> Data:
    return data


static_shape.register(Bounded, lambda data: static_shape(data.values))
lengths_of.register(Bounded, lambda data: data.lengths())
rows_and_mask.register(Masked, lambda data: (data.values, data.mask))
compacted.register(Masked, Masked.compacted)


def on_values(function: Callable[[tf.Tensor], tf.Tensor], data: Data) -> Data:
    return replace(data, values=function(data.values)) if isinstance(data, Bounded) else function(data)


@functools.singledispatch
def unmasked(data: Data, use: str) -> tf.Tensor:
    """A tensor whose length depends on the data, where the target can have one."""
    return data


@unmasked.register(Bounded)
def _trimmed(data: Bounded, use: str) -> tf.Tensor:
    if not dynamic_shapes():
        raise Decline(
            f"{use} an array whose length depends on the data, which XLA can't hold; "
            "keep the whole array, and apply the condition with np.where or as weights"
        )
    return data.trimmed()


def select_data(test: tf.Tensor, yes: Data, no: Data) -> Data:
    yes, no = asarray(yes), asarray(no)
    if bounded := [side for side in (yes, no) if isinstance(side, Bounded)]:
        kind: Any = max(bounded, key=lambda side: side.generality)
        return kind.of(yes).selected(test, kind.of(no))
    if dynamic_shapes() and not (yes.shape.is_fully_defined() and yes.shape == no.shape):
        return tf.cond(test, lambda: yes, lambda: no)
    return (test & yes) | (~test & no) if yes.dtype == tf.bool else tf.where(test, yes, no)


def aligned(values: Sequence[Data]) -> list[Data]:
    """The values, with the k-th rows of all the masked ones at the same position."""
    masks = {id(mask): mask for _, mask in map(rows_and_mask, values) if mask is not None}
    if len(masks) < 2:
        return list(values)
    length = largest([dims(mask)[0] for mask in masks.values()])
    return [compacted(x, length) for x in values]


def elementwise(function: Callable[..., Any], *operands: Any) -> Any:
    """Applies a function that broadcasts its operands and works value by value, to operands that may be `Masked`."""
    values = aligned([asarray(x) if isinstance(x, list | tuple) else x for x in operands])
    picked = [i for i, x in enumerate(values) if isinstance(x, Masked)]
    if not picked:
        return function(*values)
    rank = len(dims(values[picked[0]].values))
    if any(len(dims(values[i].values)) != rank for i in picked) or any(_rank(x) > rank for x in values):
        raise Decline("it broadcasts an array whose length depends on the data along another axis than the first")
    whole = [i for i, x in enumerate(values) if _rank(x) == rank and x.shape[0] != 1]
    values = list(map(compacted, values)) if whole else values
    rows, mask = [rows_and_mask(x)[0] for x in values], values[picked[0]].mask
    if whole or any(values[i].mask is not mask for i in picked):
        # One whose length turns out to be 1 is broadcast.
        lengths = {i: lengths_of(values[i])[0] for i in sorted(picked + whole)}
        rooms = [dims(values[i].mask if i in picked else values[i])[0] for i in lengths]
        steps = tf.range(max(rooms) if all(isinstance(n, int) for n in rooms) else dims(mask)[0])
        mask = Masked.prefix(steps, functools.reduce(lambda a, b: tf.where(a == 1, b, a), lengths.values())).mask
        rows = [tf.gather(x, clipped(steps, lengths[i])) if i in lengths else x for i, x in enumerate(rows)]
    return tf.nest.map_structure(lambda y: Masked(y, mask), function(*rows))


def asarray(value: Any, dtype: Any = None) -> Any:
    """What `np.asarray` makes of a tensor, a number or nested lists of them, as a tensor. `Masked` stays so."""
    if dtype is not None:
        dtype = tf.as_dtype(dtype if isinstance(dtype, tf.DType) else np.dtype(dtype))
    if isinstance(value, Bounded):
        return replace(value, values=asarray(value.values, dtype))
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


def flags_of(flags: Data) -> tf.Tensor:
    """A boolean array as a tensor, false in the rows that are not part of it."""
    return flags.filled(False) if isinstance(flags, Masked) else flags
