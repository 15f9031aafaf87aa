"""A confusion matrix, kept as each sample's row and column, because its size isn't known while tracing."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import tensorflow as tf

from tfrewrite import Decline
from tfrewrite.extend import note
from tfrewrite.extend.arrays import Masked, Padded, asarray, raises
from tfrewrite_rules._shapes import dims
from tfrewrite_rules.calls._arguments import axis_number, double, invalid, tensor
from tfrewrite_rules.calls.sklearn._common import Batch, class_slots, discrete, label_list, vector

# The most classes for which the matrix can be flattened.
_FLAT_CLASSES = 32
# The most for which it can be an array.
_SQUARE_CLASSES = 256


@dataclass(frozen=True, eq=False)
class Confusion:
    """It also stands for the array in a callback, with those of NumPy's methods that need no square of fixed size."""

    row: tf.Tensor
    column: tf.Tensor
    weight: tf.Tensor
    classes: Any
    #: At least the number of classes, and independent of the values.
    side: Any
    dtype: np.dtype = np.dtype("float64")
    numpy_functions: ClassVar = dict(sum="sum", diag="diagonal", diagonal="diagonal", trace="trace", ravel="ravel")

    @classmethod
    def of(cls, batch: Batch, labels: Any = None) -> Confusion:
        both, size = tf.concat([discrete(vector(batch.truth)), discrete(vector(batch.other))], 0), batch.size
        if labels is None:
            slots, used = class_slots(both)
            numbers = tf.cumsum(tf.cast(used, tf.int32))
            places = tf.gather(numbers, slots) - 1
            return cls(places[:size], places[size:], batch.weight, numbers[-1], 2 * size)
        labels = label_list(labels)
        side = dims(labels)[0]
        places = tf.reduce_max(tf.where(tf.equal(both[:, None], labels), tf.range(side), -1), 1)
        listed, places = places >= 0, tf.maximum(places, 0)
        invalid(~tf.reduce_any(listed[:size]), "At least one label specified must be in y_true")
        return cls(places[:size], places[size:], batch.weight * double(listed[:size] & listed[size:]), side, side)

    @property
    def hits(self) -> tf.Tensor:
        return self.weight * double(tf.equal(self.row, self.column))

    def margins(self) -> tuple[tf.Tensor, tf.Tensor]:
        true, predicted = (tf.math.unsorted_segment_sum(self.weight, y, self.side) for y in (self.row, self.column))
        return true, predicted

    def cells(self, count: Any) -> tf.Tensor:
        places = tf.minimum(self.row * self.classes + self.column, count - 1)
        return tf.cast(tf.math.unsorted_segment_sum(self.weight, places, count), self.dtype)

    def _by_class(self, weight: tf.Tensor, places: tf.Tensor) -> Masked:
        return Masked.prefix(tf.cast(tf.math.unsorted_segment_sum(weight, places, self.side), self.dtype), self.classes)

    @property
    def shape(self) -> tuple[tf.Tensor, tf.Tensor]:
        return self.__len__(), self.__len__()

    def __len__(self) -> Any:
        return tf.cast(self.classes, tf.int64)

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        """Without this, NumPy would ask for one row after another, without end."""
        raise Decline("it needs the whole array")

    @property
    def T(self) -> Confusion:
        return replace(self, row=self.column, column=self.row)

    def astype(self, dtype: Any) -> Any:
        return replace(self, dtype=np.dtype(dtype)) if np.dtype(dtype).kind == "f" else asarray(self.as_array(), dtype)

    def sum(self, axis: Any = None, *, keepdims: bool = False) -> Any:
        if axis is None:
            return tf.reshape(tf.cast(tf.reduce_sum(self.weight), self.dtype), [1, 1] if keepdims else [])
        axis = axis_number(axis, 2)
        sums = self._by_class(self.weight, self.row if axis else self.column)
        sizes = (self.classes, None) if axis else (None, self.classes)
        return Padded.simplest(tf.expand_dims(sums.values, axis), sizes) if keepdims else sums

    def diagonal(self) -> Masked:
        return self._by_class(self.hits, self.row)

    def trace(self) -> tf.Tensor:
        return tf.cast(tf.reduce_sum(self.hits), self.dtype)

    def ravel(self) -> Masked:
        note(f"Without `labels`, a flattened confusion matrix holds at most {_FLAT_CLASSES} classes.", matters=True)
        raises(self.classes > _FLAT_CLASSES, OverflowError, f"more than {_FLAT_CLASSES} classes; pass `labels`")
        return Masked.prefix(self.cells(_FLAT_CLASSES**2), self.classes**2)

    flatten = ravel

    def __getitem__(self, key: Any) -> Any:
        key = key if isinstance(key, tuple) else (key, slice(None))
        if len(key) != 2:
            raise Decline("it needs the whole array")
        weight, free = self.weight, []
        for index, places in zip(key, (self.row, self.column)):
            if isinstance(index, slice) and all(part is None for part in (index.start, index.stop, index.step)):
                free.append(places)
                continue
            if not (isinstance(index, int | np.integer) or tf.is_tensor(index) and index.shape == ()):
                raise Decline("it needs the whole array")
            index = tf.cast(tensor(index), tf.int32)
            raises((index >= self.classes) | (index < -self.classes), IndexError, "index is out of bounds")
            weight *= double(tf.equal(places, index % self.classes))
        if len(free) == 2:
            return self
        return self._by_class(weight, free[0]) if free else tf.cast(tf.reduce_sum(weight), self.dtype)

    def as_array(self) -> Padded:
        side = min(self.side, _SQUARE_CLASSES) if isinstance(self.side, int) else _SQUARE_CLASSES
        raises(self.classes > side, Decline, f"a confusion matrix without `labels` has over {_SQUARE_CLASSES} classes")
        cells = tf.math.unsorted_segment_sum(
            self.weight, tf.minimum(self.row * side + self.column, side**2 - 1), side**2
        )
        return Padded(tf.reshape(tf.cast(cells, self.dtype), [side, side]), (self.classes, self.classes))
