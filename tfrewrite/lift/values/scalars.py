"""Numbers that are known while translating, and how any two numbers or arrays merge."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.lift.arrays.masked import Data, asarray, rows_and_mask, select_data, static_shape
from tfrewrite.lift.context import dynamic_shapes
from tfrewrite.lift.model.array import Array, Kind, View, common_dtype, data_of, is_numeric, kind_of
from tfrewrite.lift.model.branching import branch
from tfrewrite.lift.model.operations import attribute, get_item
from tfrewrite.lift.model.value import Adapter, Choice, handles, of
from tfrewrite.lift.values import mixed, numbers
from tfrewrite.lift.values.constants import Constant


class Numeric(Adapter):
    def is_like(self, other: object) -> bool:
        if not is_numeric(other):
            return False
        x, y = data_of(self.value), data_of(other)
        first, second = static_shape(x), static_shape(y)
        dtypes = {of(side).dtype for side in (self.value, other)}  # type: ignore[attr-defined]
        if len(dtypes) > 1 and (tf.string in dtypes or (first != () and not all(d.is_floating for d in dtypes))):
            return False
        whole = all(rows_and_mask(data)[1] is None for data in (x, y))
        return first == second or bool(dynamic_shapes() and whole and first and second and len(first) == len(second))

    def merged(self, test: tf.Tensor, other: Any) -> Any:
        if not self.is_like(other):
            return NotImplemented
        yes, no = self.value, other
        if mixed.is_number(yes) and mixed.is_number(no):
            if mixed.differ([*mixed.sides_of(yes), *mixed.sides_of(no)]):
                return mixed.selected(test, yes, no)
            if mixed.type_of(yes) == mixed.type_of(no) and numbers.Big in (type(yes), type(no)):
                return numbers.selected(test, yes, no)
        kind = max(kind_of(yes), kind_of(no))
        sides = [asarray(data_of(value)) for value in (yes, no)]
        dtype = common_dtype([(data.dtype, kind_of(value)) for data, value in zip(sides, (yes, no))])
        data = select_data(test, asarray(sides[0], dtype), asarray(sides[1], dtype))
        if kind != Kind.NUMPY or static_shape(data) == ():
            return Array(data, kind)

        def write(new: Data) -> None:
            branch(test, lambda: yes.write(asarray(new, yes.dtype)), lambda: no.write(asarray(new, no.dtype)))

        compute = lambda: select_data(test, asarray(yes.read(), dtype), asarray(no.read(), dtype))
        view = View([yes, no], compute, write, contiguous=yes.contiguous and no.contiguous, data=data)
        view.either = Choice(test, yes, no)
        return view


@handles(bool, int, float, complex)
class NumberValue(Numeric, Constant):
    @property
    def dtype(self) -> tf.DType:
        return tf.as_dtype(np.asarray(self.value).dtype)

    def is_like(self, other: object) -> bool:
        return Constant.is_like(self, other) or super().is_like(other)

    def merged(self, test: tf.Tensor, other: object) -> Any:
        if Constant.is_like(self, other):
            return self.value
        if type(self.value) is type(other) is bool:
            return Array(test if self.value else tf.logical_not(test), Kind.PYTHON)
        return super().merged(test, other)

    def as_data(self, dtype: tf.DType | None = None) -> Data:
        return asarray(self.value, dtype)


@handles(np.number, np.bool_)
class NumPyScalar(NumberValue):
    def attribute(self, name: str, label: str) -> Any:
        return attribute(Array(np.asarray(self.value)), name, label)

    def get_item(self, key: object) -> Any:
        return get_item(Array(np.asarray(self.value)), key)

    def folded(self) -> Any:
        return self.value.item() if self.value.dtype.kind in "biu" else self.value
