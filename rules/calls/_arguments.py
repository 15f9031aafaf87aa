"""Reads the arguments of scikit-learn and SciPy calls."""

import importlib
from collections.abc import Collection
from typing import Any, NoReturn

import numpy as np
import tensorflow as tf

from tfrewrite import Decline
from tfrewrite.extend.arrays import Masked, asarray, raises
from tfrewrite_rules._shapes import dims


def tensor(value: Any) -> tf.Tensor:
    """A tensor of real numbers, with the dtype that NumPy would give to Python's own numbers."""
    if isinstance(value, Masked):
        raise Decline("this argument can't be an array whose length depends on the data")
    value = asarray(value)
    if not (value.dtype.is_floating or value.dtype.is_integer or value.dtype.is_bool):
        raise Decline(f"it covers real numbers, not {value.dtype.name}")
    return value


def double(value: Any) -> tf.Tensor:
    return tf.cast(tensor(value), tf.float64)


def float_dtype(*tensors: tf.Tensor) -> tf.DType:
    """The widest floating dtype among the tensors, or float64 if there is none."""
    return max((t.dtype for t in tensors if t.dtype.is_floating), key=lambda dtype: dtype.size, default=tf.float64)


def known(value: Any, name: str) -> Any:
    """The Python value of an argument that decides which ops are built."""
    if isinstance(value, list | tuple):
        return [known(item, name) for item in value]
    if tf.is_tensor(value):
        value = tf.get_static_value(value)
        if value is None:
            raise Decline(f"its `{name}` is computed at run time; make it a constant")
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def one_of(value: Any, name: str, choices: Collection[Any]) -> None:
    if tf.is_tensor(value) or isinstance(value, np.ndarray | Masked) or value not in choices:
        shown = "this value" if tf.is_tensor(value) else repr(value)
        raise Decline(f"`{name}` must be {' or '.join(map(repr, choices))}, not {shown}")


def rejected(why: str) -> NoReturn:
    """For a call that the library itself fails on, whatever the values."""
    raise Decline(f"the library rejects this call: {why}")


def invalid(condition: tf.Tensor, message: str) -> None:
    """The library raises ValueError where any element of the condition is true."""
    raises(tf.reduce_any(condition), ValueError, message)


def same_size(a: Any, b: Any, message: str) -> None:
    """Of two sizes from `dims`."""
    if tf.is_tensor(a) or tf.is_tensor(b):
        raises(tf.not_equal(a, b), ValueError, message)
    elif a != b:
        rejected(f"{message} ({a} and {b})")


def ratio(top: tf.Tensor, bottom: tf.Tensor, fallback: Any = np.nan) -> tf.Tensor:
    """top / bottom, or the fallback where bottom is zero."""
    zero = tf.equal(bottom, 0)
    return tf.where(zero, tf.cast(tensor(fallback), top.dtype), top / tf.where(zero, tf.ones_like(bottom), bottom))


def nan_where(condition: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    return tf.where(condition, tf.constant(np.nan, values.dtype), values)


def filled(values: tf.Tensor, keep: tf.Tensor) -> tf.Tensor:
    """Overwrites the rows that aren't kept with one that is, so that they add no new value, nor a NaN."""
    first = tf.gather(values, tf.argmax(tf.cast(keep, tf.int32), output_type=tf.int32))
    return tf.where(tf.reshape(keep, [-1] + [1] * (values.shape.rank - 1)), values, first)


def rows(*arrays: Any) -> tuple[list[tf.Tensor], tf.Tensor | None]:
    """Arrays with one row a sample, lined up, and which rows count: None for all. The others are `filled`."""
    message = "Found input variables with inconsistent numbers of samples"
    masks = [array.mask if isinstance(array, Masked) else None for array in arrays]
    values = [tensor(array.values if isinstance(array, Masked) else array) for array in arrays]
    if not all(dims(x) for x in values):
        rejected("it needs arrays, not scalars")
    if all(mask is None for mask in masks):
        for x in values[1:]:
            same_size(dims(values[0])[0], dims(x)[0], message)
        return values, None
    if all(mask is masks[0] for mask in masks):
        return [filled(x, masks[0]) for x in values], masks[0]
    size = dims(values[0])[0]
    counts = [dims(x)[0] if m is None else tf.reduce_sum(tf.cast(m, tf.int32)) for x, m in zip(values, masks)]
    for count in counts[1:]:
        same_size(counts[0], count, message)
    keep = tf.range(size) < counts[0]
    fronts = [x if mask is None else Masked(x, mask).compacted().values for x, mask in zip(values, masks)]
    return [filled(tf.gather(x, tf.minimum(tf.range(size), dims(x)[0] - 1)), keep) for x in fronts], keep


def library(module: str) -> Any:
    """A module of the library whose call is being translated, to ask it about constants and dtypes."""
    return importlib.import_module(module)


def axis_number(axis: Any, rank: int) -> int:
    axis = known(axis, "axis")
    if not isinstance(axis, int) or not -rank <= axis < rank:
        raise Decline(f"`axis` must be one of the array's {rank} axes, not {axis!r}")
    return axis % rank
