"""The behaviour of an `Array`: by NumPy's rules, which Python's numbers follow as far as they go, or a tensor's."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.lift import hosting
from tfrewrite.lift.arrays import indexing, keys, padded
from tfrewrite.lift.arrays.masked import (
    Data,
    Masked,
    Padded,
    Size,
    asarray,
    is_constant,
    lengths_of,
    rows_and_mask,
    static_shape,
)
from tfrewrite.lift.context import dynamic_shapes, on_host
from tfrewrite.lift.model.array import Array, Kind, NoAxes, View, attached, data_of, detached, integer, kind_of
from tfrewrite.lift.model.branching import build_ops, natively, raise_where
from tfrewrite.lift.model.operations import (
    Native,
    attribute,
    binary,
    call,
    compare,
    contents,
    get_item,
    index_key,
    is_key,
    set_item,
    truth,
    wrap,
)
from tfrewrite.lift.model.state import Limit, Test, all_of, current, throw
from tfrewrite.lift.model.value import Items, Value, handles, of
from tfrewrite.lift.values import mixed, numbers
from tfrewrite.lift.values.entries import Block, Column, to_block
from tfrewrite.lift.values.scalars import Numeric
from tfrewrite.lift.values.sequences import Shape
from tfrewrite.lift.values.stand_ins import returned
from tfrewrite.report.errors import Decline

# `x.name(...)` is `np.name(x, ...)`.
_AS_FUNCTIONS = frozenset(
    "all any argmax argmin argsort argpartition choose clip conj conjugate cumprod cumsum diagonal dot max mean min "
    "nonzero prod put ravel repeat round searchsorted squeeze std sum swapaxes take trace var".split()
)


class ArrayValue(Numeric):
    value: Array
    dtype = property(lambda self: self.value.dtype)
    description = property(lambda self: ("number that depends on the data", "NumPy array", "tensor")[self.value.kind])
    #: The names of the methods below that a callback can call.
    methods = frozenset("astype copy fill flatten item reshape sort tolist transpose".split())

    @property
    def is_string(self) -> bool:
        return self.value.rank == 0 and self.dtype == tf.string

    @property
    def python_type(self) -> type:
        in_python = self.value.kind == Kind.PYTHON
        if not self.value.is_scalar:
            return np.ndarray
        if self.is_string:
            return str if in_python else bytes
        example = self.dtype.as_numpy_dtype(0)
        return type(example.item() if in_python else example)

    def shape(self) -> tuple[Any, ...]:
        return tuple(map(integer, lengths_of(self.value.read())))

    def ndim(self) -> Any:
        return integer(tf.rank(self.value.read())) if self.value.rank is None else self.value.rank

    def size(self) -> Any:
        if self.value.rank is None:
            return integer(tf.size(self.value.read()))
        sizes = self.shape()
        known = math.prod(filter(is_key, sizes))
        return functools.reduce(functools.partial(binary, name="Mult"), itertools.filterfalse(is_key, sizes), known)

    def attribute(self, name: str, label: str) -> Any:
        array = self.value
        if name == "dtype":
            return np.dtype(array.dtype.as_numpy_dtype)
        if self.is_string and (hasattr(str, name) or hasattr(bytes, name)):
            return Native.partial(getattr(str, name, None) or getattr(bytes, name), array)
        if name in ("shape", "ndim", "size"):
            return getattr(self, name)()
        if name in ("T", "real", "imag"):
            return call(np.transpose if name == "T" else getattr(np, name), array)
        if name == "flat":  # It shares memory even where `ravel` copies.
            flat = lambda data: call(np.ravel, Array(data)).read()
            return call(np.ravel, array) if array.contiguous else view_of(array, flat, in_order=True)
        if name in _AS_FUNCTIONS:
            return Native.partial(getattr(np, name), array)
        if name in self.methods:
            return Native(getattr(self, name), f"ndarray.{name}")
        if name == "is_integer" and array.rank == 0:
            return Native(lambda: call(bool, call(np.equal, call(np.remainder, array, 1), 0)))
        if not hasattr(np.ndarray, name):
            if array.rank == 0 and any(hasattr(kind, name) for kind in (int, float)):
                raise Decline(f"`.{name}` of a number has no translation")
            return super().attribute(name, label)
        if not callable(getattr(np.ndarray, name)):
            raise Decline(f"the attribute `.{name}` of an array has no translation")
        return Native.partial(getattr(np.ndarray, name), array)

    def set_attribute(self, name: str, value: object, label: str) -> None:
        raise Decline(f"it changes `{label}`, which is an array's attribute")

    def get_item(self, key: object) -> Any:
        return call(str.__getitem__, self.value, key) if self.is_string else self.indexed(index_key(key))

    def indexed(self, key: keys.Key) -> Any:
        array, data = self.value, _indexed(self.value.read(), key)
        if static_shape(data) == () or not keys.is_basic(key):
            return wrap(data)
        write = lambda new: array.write(_assigned(array.read(), key, new))
        whole = array.contiguous and keys.keeps_contiguous(key)
        return View([array], lambda: _indexed(array.read(), key), write, contiguous=whole, data=data)

    def set_item(self, key: object, value: object) -> None:
        if self.value.kind != Kind.NUMPY:
            return super().set_item(key, value)
        if not current().in_library:
            numbers.require_within(value, self.dtype)
        self.value.write(_assigned(self.value.read(), index_key(key), contents(value)))

    def overwrite(self, value: object) -> None:
        data, dtype = data_of(value), self.dtype
        self.value.write(data.astype(dtype.as_numpy_dtype) if is_constant(data) else asarray(detached(value), dtype))

    def truth(self) -> Test:
        data = self.value.read()
        if is_constant(data):
            return natively(bool, data)
        if self.value.rank != 0:
            ambiguous = ValueError("the truth value of an array of more or less than one element is ambiguous")
            known = [] if self.value.rank is None or isinstance(data, Padded) else filter(is_key, self.shape())
            raise_where(any(size != 1 for size in known), ambiguous)
            raise_where(truth(compare(self.size(), 1, name="NotEq")), ambiguous)
            if self.dtype != tf.string:
                return truth(call(np.any, Array(data)))
            data = tf.reshape(data, [])
        return data != "" if data.dtype == tf.string else asarray(data, tf.bool)

    def to_number(self, kind: type) -> Any:
        single = self.value if self.value.rank == 0 else call(np.reshape, self.value, ())
        if self.is_string and current().facts:  # In a branch that is not taken, the text may be no number.
            single = Array(tf.where(all_of(current().facts), single.read(), "0"), single.kind)
        return (
            numbers.whole(single) if kind is int else wrap(data_of(call(np.asarray, single, np.float64)), Kind.PYTHON)
        )

    def items(self) -> Items:
        if self.is_string and on_host():
            return Block(Column(tf.strings.unicode_split(self.value.read(), "UTF-8"), Kind.PYTHON)).items()
        if self.value.rank == 0:
            throw(TypeError("a single number has no length, and can't be looped over"))
        if isinstance(self.value.read(), Masked):
            return to_block(self.entries()).items()
        return Items(lengths_of(self.value.read())[0], self._row)

    def length(self) -> Size:
        if not self.is_string:
            return super().length()
        text = self.value.read()
        size, characters = tf.strings.length(text), tf.strings.length(text, "UTF8_CHAR")
        if self.value.kind == Kind.PYTHON or not on_host():
            return characters if on_host() else size
        is_clear = (size == characters) | (tf.strings.unicode_transcode(text, "UTF-8", "UTF-8") != text)
        return hosting.assert_on_host(is_clear, size, "`len` can't tell bytes from text here; use `len(str(text))`")

    def entries(self) -> Sequence[Any]:
        if not self.value.rank or not isinstance(self.value.read(), tf.Tensor | Masked):
            return super().entries()
        rows, mask = rows_and_mask(attached(self.value))
        return [Block(Column(rows, self.value.kind), mask)]

    def contains(self, item: object) -> Any:
        if self.value.rank == 0:
            return call(str.__contains__, self.value, item)
        return call(bool, call(np.any, compare(self.value, item, name="Eq")))

    def operate_in_place(self, name: str, other: object) -> Any:
        if self.value.kind != Kind.NUMPY or self.value.is_scalar or self.value.rank is None:
            return NotImplemented
        result = binary(self.value, other, name=name)
        dtype = tf.as_dtype(data_of(result).dtype)
        if kind_of(result) != Kind.TENSOR and not np.can_cast(
            dtype.as_numpy_dtype, self.dtype.as_numpy_dtype, "same_kind"
        ):
            throw(TypeError(f"the {dtype.name} result can't be stored in an array of {self.dtype.name}"))
        self.overwrite(result)
        return self.value

    def copied(self, part: Callable[[Any], Any]) -> Array:
        array = self.value
        return array if array.is_scalar else (NoAxes if array.rank == 0 else Array)(array.read(), array.kind)

    def is_constant(self) -> bool:
        return is_constant(self.value.read())

    def folded(self) -> Any:
        if self.value.rank != 0 or not (self.dtype.is_integer or self.dtype == tf.bool):
            return self.value
        found = self.value.read() if self.is_constant() else tf.get_static_value(self.value.read())
        return self.value if found is None else np.asarray(found).item()

    def as_index(self) -> Any:
        return contents(self.value) if (known := self.folded()) is self.value else known

    def as_data(self, dtype: tf.DType | None = None) -> Data:
        return attached(self.value) if dtype is None else asarray(self.value.read(), dtype)

    def to_python(self, array: Callable[[Array], Any]) -> Any:
        return array(self.value)

    def astype(self, dtype: object, copy: bool = True) -> Any:
        return call(np.array if copy else np.asarray, self.value, dtype)

    def copy(self) -> Any:
        return call(np.array, self.value)

    def fill(self, value: object) -> None:
        set_item(self.value, ..., value)

    def flatten(self, order: str = "C") -> Any:
        return call(np.array, call(np.ravel, self.value, order))

    def item(self, *position: object) -> Any:
        flat = call(np.ravel, self.value) if len(position) < 2 else self.value
        if not position:
            raise_where(truth(compare(self.size(), 1, name="NotEq")), ValueError("not one element"))
        return _in_python(data_of(get_item(flat, position or 0)))

    def reshape(self, *shape: object, order: str = "C") -> Any:
        return call(np.reshape, self.value, shape[0] if len(shape) == 1 else shape, order=order)

    def sort(self, *args: object, **kwargs: object) -> None:
        self.overwrite(call(np.sort, self.value, *args, **kwargs))

    def tolist(self) -> Any:
        return returned(self.value.read().tolist()) if self.is_constant() else _in_python(self.value.read())

    def transpose(self, *axes: object) -> Any:
        return call(np.transpose, self.value, axes[0] if len(axes) == 1 else axes or None)

    def _row(self, position: Size) -> Any:
        """For a position that is known to be valid."""
        array = self.value
        if not tf.is_tensor(position) or isinstance(array.read(), Padded):
            return self.indexed((position,))
        current().operation()
        if array.kind == Kind.TENSOR or array.rank == 1:
            return Array(tf.gather(attached(array), position), array.kind)
        write = lambda new: array.write(indexing.put_row(asarray(array.read()), position, asarray(new)))
        return View([array], lambda: tf.gather(asarray(array.read()), position), write, contiguous=array.contiguous)


def view_of(
    base: Array, pick: Callable[[Data], Data], *, in_order: bool = False, contiguous: bool = False, first: Data = None
) -> View:
    """`pick` takes its values from the base's. With `in_order`, it takes them all and only changes the shape."""

    def write(new: Data) -> None:
        old = asarray(base.read())
        if isinstance(old, Padded):
            raise Decline("it writes through a view of an array whose sizes depend on the data")
        if in_order and tf.is_tensor(old):
            return base.write(tf.ensure_shape(tf.reshape(asarray(new), tf.shape(old)), old.shape))
        return base.write(indexing.put_at(old, pick(indexing.positions(old)), asarray(new)))

    return View([base], lambda: pick(base.read()), write, contiguous=contiguous, data=first)


def _in_python(data: Data) -> Any:
    """Python has one int and one float."""
    if not is_constant(data) and (data.dtype.is_integer or data.dtype.is_floating):
        data = asarray(data, tf.int64 if data.dtype.is_integer else tf.float64)
    return wrap(data, Kind.PYTHON)


def _indexed(data: Data, key: keys.Key) -> Data:
    if is_constant(data) and keys.is_constant_key(key):
        return natively(operator.getitem, data, key)
    return _either_way(indexing.get, padded.get, asarray(data), key)


def _assigned(data: Data, key: keys.Key, value: Data) -> Data:
    if is_constant(data) and is_constant(value) and keys.is_constant_key(key):
        copy = data.copy()
        natively(operator.setitem, copy, key, value)
        return copy
    return _either_way(indexing.put, padded.put, asarray(data), key, value)


def _either_way(plain: Callable[..., Data], with_padding: Callable[..., Data], *args: Data) -> Data:
    if not any(isinstance(part, Padded) for part in tf.nest.flatten(args)):
        try:
            return build_ops(lambda: plain(*args))
        except Limit:
            raise
        except Decline:
            if dynamic_shapes():
                raise
    return build_ops(lambda: with_padding(*args))


class TensorValue(ArrayValue):
    python_type = tf.Tensor

    def attribute(self, name: str, label: str) -> Any:
        if name in ("shape", "ndim", "dtype"):
            return Shape(self.shape()) if name == "shape" else self.ndim() if name == "ndim" else self.dtype
        if name == "numpy":
            return Native(lambda: Array(detached(self.value)))
        if name == "get_shape":
            return Native(lambda: Shape(self.shape()))
        if name == "set_shape":
            return Native(lambda _: None)
        if name in ("read_value", "value") and self.value.frozen:
            return Native(lambda: self.value)
        if name.startswith(("assign", "scatter")):
            raise Decline("it changes a variable; move that out of the callback")
        if hasattr(tf.Tensor, name) or name in ("device", "cpu", "gpu"):
            raise Decline(f"`.{name}` of a tensor has no translation")
        return Value.attribute(self, name, label)

    def indexed(self, key: keys.Key) -> Array:
        return Array(_indexed(attached(self.value), key), Kind.TENSOR)


class _MixedValue(ArrayValue):
    def attribute(self, name: str, label: str) -> Any:
        if name in ("dtype", "item", "tolist"):
            return mixed.for_each_side(attribute)(self.value, name)
        return super().attribute(name, label)

    def as_data(self, dtype: tf.DType | None = None) -> Data:
        return super().as_data() if dtype is None else self.value.converted(dtype)  # type: ignore[attr-defined]


class _MixedTensor(_MixedValue, TensorValue):
    pass


@handles(numbers.Big)
class _BigValue(ArrayValue):
    def to_number(self, kind: type) -> Any:
        return self.value if kind is int else numbers.inexact(self.value)


of.register(Array, lambda array: (TensorValue if array.kind == Kind.TENSOR else ArrayValue)(array))
of.register(mixed.Mixed, lambda number: (_MixedTensor if number.kind == Kind.TENSOR else _MixedValue)(number))
