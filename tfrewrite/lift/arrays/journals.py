"""Arrays that a loop only writes to. On the host they travel as TensorLists: else each pass would copy the batch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import tensorflow as tf

_ATTRIBUTE = "_tfrewrite_write"
_SHAPE_READERS = ("Shape", "Size", "Rank")


@dataclass(frozen=True)
class Write:
    base: tf.Tensor
    #: The ops by which it reads `base`.
    readers: frozenset[tf.Operation]
    #: The row that is set, or None where rows are appended.
    row: tf.Tensor | None
    value: tf.Tensor

    def applied(self, items: tf.Tensor) -> tf.Tensor:
        if self.row is None:
            pushed = lambda: tf.raw_ops.TensorListPushBack(input_handle=items, tensor=self.value)
            return tf.cond(tf.shape(self.value)[0] > 0, pushed, lambda: items)
        written = lambda: tf.raw_ops.TensorListSetItem(input_handle=items, index=self.row, item=self.value)
        inside = (self.row >= 0) & (self.row < tf.raw_ops.TensorListLength(input_handle=items))
        return tf.cond(inside, written, lambda: items)


def recorded(base: tf.Tensor, row: tf.Tensor | None, value: tf.Tensor, write: Callable[[], tf.Tensor]) -> tf.Tensor:
    """What `write` gives, which must be `base` with that row set to the value, or with those rows appended."""
    if not tf.is_symbolic_tensor(base) or (base.shape.rank or 0) < 3:
        return write()
    before, result = set(base.consumers()), write()
    setattr(result, _ATTRIBUTE, Write(base, frozenset(set(base.consumers()) - before), row, value))
    return result


def writes_between(old: tf.Tensor, new: tf.Tensor, results: Sequence[tf.Tensor]) -> list[Write]:
    """In order; none unless they alone lead from `old` to `new`, and no other of the `results` needs those values."""
    found: list[Write] = []
    x = new
    while x is not old:
        if (write := getattr(x, _ATTRIBUTE, None)) is None:
            return []
        found.append(write)
        x = write.base
    appends = {write.row is None for write in found}
    if len(appends) != 1 or sum(y is new for y in results) > 1:
        return []
    used = [*results, *(write.value for write in found), *(write.row for write in found if write.row is not None)]
    if any(write.base is y for write in found for y in used):
        return []
    others = [*new.consumers(), *(op for write in found for op in set(write.base.consumers()) - write.readers)]
    return [] if _reaches(others, used, shape_is_right=not appends.pop()) else found[::-1]


def _reaches(readers: Sequence[tf.Operation], used: Sequence[tf.Tensor], *, shape_is_right: bool) -> bool:
    """Whether what these ops read matters to a tensor that is used, or to an effect."""
    needed = {y.op for y in used if tf.is_symbolic_tensor(y)}
    pending, seen = [(op, shape_is_right) for op in readers], set()
    while pending:
        op, right = step = pending.pop()
        if step not in seen and not (right and op.type in _SHAPE_READERS):
            if op in needed or op.op_def.is_stateful:
                return True
            seen.add(step)
            pending += [(user, right and op.type == "Reshape") for y in op.outputs for user in y.consumers()]
    return False


def started(initial: tf.Tensor, *, appends: bool) -> tf.Tensor:
    unknown, dtype = tf.constant(-1), initial.dtype
    if appends:
        return tf.raw_ops.EmptyTensorList(element_shape=unknown, max_num_elements=-1, element_dtype=dtype)
    if (sizes := _sizes_of_zeros(initial)) is not None:  # A row that is never set reads as zeros.
        return tf.raw_ops.TensorListReserve(element_shape=unknown, num_elements=sizes[0], element_dtype=dtype)
    return tf.raw_ops.TensorListFromTensor(tensor=initial, element_shape=unknown)


def finished(items: tf.Tensor, initial: tf.Tensor, *, appends: bool) -> tf.Tensor:
    if appends:
        joined = lambda: tf.raw_ops.TensorListConcat(input_handle=items, element_dtype=initial.dtype).tensor
        return tf.cond(tf.raw_ops.TensorListLength(input_handle=items) > 0, joined, lambda: initial)
    sizes = _sizes_of_zeros(initial)
    each = (tf.shape(initial) if sizes is None else sizes)[1:]
    return tf.raw_ops.TensorListStack(input_handle=items, element_shape=each, element_dtype=initial.dtype)


def _sizes_of_zeros(x: tf.Tensor) -> tf.Tensor | None:
    is_zeros = tf.is_symbolic_tensor(x) and x.op.type == "Fill" and tf.get_static_value(x.op.inputs[1]) == 0
    return tf.cast(x.op.inputs[0], tf.int32) if is_zeros else None
