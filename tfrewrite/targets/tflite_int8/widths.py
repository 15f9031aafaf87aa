"""Which ops compute in int16. Each choice here is more exact than the one before it, and slower."""

from __future__ import annotations

from collections.abc import Sequence

from tfrewrite._tf.tflite_model import Op
from tfrewrite.targets.tflite_int8 import kinds
from tfrewrite.targets.tflite_int8.ranges import users_of

_ROUNDING = frozenset({*kinds.RESCALING, *kinds.BOUNDED, kinds.TABLE})


def none(ops: Sequence[Op]) -> set[Op]:
    return set()


def between_products(ops: Sequence[Op]) -> set[Op]:
    """Where several ops that round follow each other: a normalization, or the cell of a recurrent layer."""
    users, makers = users_of(ops), {y: op for op in ops for y in op.outputs}
    left, wide = {op for op in ops if op.name not in kinds.PRODUCTS}, set[Op]()
    for first in ops:
        group = [first] if first in left else []
        left.discard(first)
        for op in group:
            earlier = (makers.get(x) for x in op.inputs if x.is_float)
            linked = left.intersection([*earlier, *(user for y in op.outputs if y.is_float for user in users[y])])
            left -= linked
            group += linked
        if sum(op.name in _ROUNDING for op in group) > 1:
            wide.update(group)
    return wide


def everywhere(ops: Sequence[Op]) -> set[Op]:
    return set(ops)
