"""How a value travels through a graph loop: which tensors stand for it, from one pass to the next."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.lift.arrays.masked import Masked, Padded, asarray, dims
from tfrewrite.lift.interpreter.number_forms import Number
from tfrewrite.lift.values import containers, mixed
from tfrewrite.lift.values.kinds import (
    PLAIN,
    UNBOUND,
    Choice,
    Kind,
    List,
    Lost,
    Set,
    common_dtype,
    data_of,
    describe,
    is_numeric,
    kind_of,
    rebuilt,
    static_shape,
    wrap,
)
from tfrewrite.report.errors import Decline


@dataclass(frozen=True)
class Slot:
    dtype: tf.DType
    shape: tuple[int | None, ...] | None
    kind: Kind
    masked: bool = False
    #: For a `Padded` array, the axes that are cut.
    cut: tuple[int, ...] = ()


@dataclass(frozen=True)
class Optional:
    """None, or a value of this form."""

    form: Any


class Fixed:
    """A value that the loop leaves as it is."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: Any) -> bool:
        if not isinstance(other, Fixed):
            return False
        mine, its = self.value, other.value
        return mine is its or (type(mine) is type(its) and isinstance(mine, PLAIN) and bool(mine == its))


def form_of(value: Any) -> Any:
    if isinstance(value, tuple):
        return rebuilt(value, map(form_of, value))
    if isinstance(value, Choice):
        return joined(form_of(value.yes), form_of(value.no))
    if isinstance(value, Lost):
        return value
    if mixed.is_number(value):
        return Number.of(value)
    try:
        data, kind = _leaf(value)
    except Decline:
        return Fixed(value)
    cut = tuple(i for i, size in enumerate(data.sizes) if size is not None) if isinstance(data, Padded) else ()
    return Slot(data.dtype, static_shape(data), kind, isinstance(data, Masked), cut)


def joined(before: Any, after: Any) -> Any:
    """A form for the values both before and after a pass, or `Lost`."""
    if isinstance(before, Lost) or isinstance(after, Lost):
        return before if isinstance(before, Lost) else after
    if before == after or after == Fixed(UNBOUND):
        return before
    if before == Fixed(UNBOUND):
        return after
    if any(isinstance(form, Optional) or form == Fixed(None) for form in (before, after)):
        a, b = (
            f.form if isinstance(f, Optional) else Fixed(UNBOUND) if f == Fixed(None) else f for f in (before, after)
        )
        inner = joined(a, b)
        return inner if isinstance(inner, Lost) else Optional(inner)
    if isinstance(before, tuple) and isinstance(after, tuple) and len(before) == len(after):
        parts = [joined(a, b) for a, b in zip(before, after)]
        return next((part for part in parts if isinstance(part, Lost)), None) or rebuilt(after, parts)
    if isinstance(before, Number) and isinstance(after, Number):
        return before.joined(after)
    if isinstance(before, Slot | Number) and isinstance(after, Slot | Number):
        slots = (Slot(form.type[0], (), form.type[1]) if isinstance(form, Number) else form for form in (before, after))
        return _joined_slots(*slots)
    other = next((form.value for form in (after, before) if isinstance(form, Fixed)), ())
    return Lost(f"it becomes a new {describe(other)} in each pass")


def packed(value: Any, form: Any, like: Iterator[tf.Tensor] | None, example: Any = None) -> list[tf.Tensor]:
    """The tensors for a value. `like` gives those before this pass, and `example` open sizes before the first."""
    if isinstance(form, Fixed | Lost):
        return []
    if isinstance(form, Optional):
        if like is not None:
            next(like)
        present, value = _present(value)
        return [present, *packed(value, form.form, like, example and (lambda: _present(example())[1]))]
    if isinstance(value, Choice):
        old = [next(like) for _ in specs(form)] if like else None
        sides = (packed(side, form, old and iter(old), example) for side in (value.yes, value.no))  # type: ignore[arg-type]
        return [tf.where(value.test, a, b) for a, b in zip(*sides)]
    if isinstance(form, tuple):
        parts = [UNBOUND] * len(form) if value is UNBOUND else value
        examples = [example and (lambda i=i: example()[i]) for i in range(len(form))]
        return [tensor for part in zip(parts, form, examples) for tensor in packed(part[0], part[1], like, part[2])]
    old = [next(like) for _ in specs(form)] if like else None
    if value is UNBOUND and old:
        return old
    if isinstance(form, Number):
        return form.packed(value)
    data = tf.zeros([], form.dtype) if value is UNBOUND else asarray(_leaf(value)[0], form.dtype)
    if static_shape(data) == () and form.shape != ():
        known = form.shape is not None and None not in form.shape
        model = old[0] if old else None if known else _leaf(example())[0]
        data = tf.fill(form.shape if known else tf.shape(getattr(model, "values", model)), data)
    if form.cut:
        array = Padded.of(data)
        return [array.values, *(tf.convert_to_tensor(array.shape[axis]) for axis in form.cut)]
    if not form.masked:
        return [data]
    data = data if isinstance(data, Masked) else Masked.prefix(data, dims(data)[0])
    length = dims(old[0])[0] if old else form.shape[0]
    if length is not None and not (isinstance(length, int) and data.values.shape[0] == length):
        data = _padded(data, length)
    return [data.values, data.mask]


def unpacked(tensors: Iterator[tf.Tensor], form: Any) -> Any:
    if isinstance(form, Fixed | Lost):
        return form.value if isinstance(form, Fixed) else form
    if isinstance(form, Optional):
        return Choice(next(tensors), unpacked(tensors, form.form), None)
    if isinstance(form, tuple):
        return rebuilt(form, [unpacked(tensors, part) for part in form])
    if isinstance(form, Number):
        return form.unpacked(tensors)
    if form.cut:
        values, sizes = next(tensors), {axis: next(tensors) for axis in form.cut}
        return wrap(Padded(values, tuple(map(sizes.get, range(len(form.shape))))), form.kind)
    return wrap(Masked(next(tensors), next(tensors)) if form.masked else next(tensors), form.kind)


def specs(form: Any) -> list[tf.TensorShape]:
    if isinstance(form, Fixed | Lost):
        return []
    if isinstance(form, Optional):
        return [tf.TensorShape([]), *specs(form.form)]
    if isinstance(form, tuple):
        return [spec for part in form for spec in specs(part)]
    if isinstance(form, Number):
        return [tf.TensorShape([])] * form.size
    if form.cut:
        return [tf.TensorShape(form.shape), *(tf.TensorShape([]) for _ in form.cut)]
    return [tf.TensorShape(form.shape), *([tf.TensorShape(form.shape[:1])] if form.masked else [])]


def _leaf(value: Any) -> tuple[Any, Kind]:
    if isinstance(value, List) and not isinstance(value, Set) and value.get():
        return containers.to_array(value), Kind.PYTHON
    if not is_numeric(value):
        raise Decline("not an array")
    data = data_of(value)
    return asarray(data) if isinstance(data, np.ndarray) else data, kind_of(value)


def _joined_slots(before: Slot, after: Slot) -> Any:
    dtype = common_dtype([(slot.dtype, slot.kind) for slot in (before, after)])
    masked, cut = before.masked or after.masked, {*before.cut, *after.cut}
    cut |= {0} if cut and masked else set()
    slot = Slot(dtype, before.shape, max(before.kind, after.kind), masked and not cut, tuple(sorted(cut)))
    old, new = before.shape, after.shape
    if old == new:
        return slot
    if () in (old, new) and (before if old == () else after).kind == Kind.PYTHON:
        return dataclasses.replace(slot, shape=new if old == () else old)  # As in `total = 0`, then `total += row`.
    if old is not None and new is not None and len(old) == len(new):
        if tf.TensorShape(old).is_compatible_with(new):
            return dataclasses.replace(slot, shape=tuple(a if a == b else None for a, b in zip(old, new)))
        if not cut and old[1:] == new[1:] and (new[0] or 0) < (old[0] or 0):
            return dataclasses.replace(slot, masked=True)
    return Lost(f"its shape changes from {old} to {new}; collect the parts in a list, and join them after the loop")


def _present(value: Any) -> tuple[tf.Tensor, Any]:
    if isinstance(value, Choice) and (value.yes is None or value.no is None):
        return (value.test, value.yes) if value.no is None else (~value.test, value.no)
    return tf.constant(value is not None), UNBOUND if value is None else value


def _padded(data: Masked, length: Any) -> Masked:
    if data.values.shape[0] == 0:
        return Masked(tf.zeros([length, *dims(data.values)[1:]], data.dtype), tf.zeros([length], tf.bool))
    return data.compacted(length)
