"""What the graph itself says of a whole number that depends on the data: how large it can be."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

_ANY = (-math.inf, math.inf)
_OF_SHAPES = frozenset({"Const", "Shape", "ShapeN", "Size", "Rank"})
# Each of their values is one of their first input's.
_PICKING = frozenset(
    "Identity StopGradient Reshape Squeeze ExpandDims StridedSlice GatherV2 Unpack Max Min BroadcastTo".split()
)
_COMPARISONS = {
    "Equal": operator.eq,
    "NotEqual": operator.ne,
    "Less": operator.lt,
    "LessEqual": operator.le,
    "Greater": operator.gt,
    "GreaterEqual": operator.ge,
}
_MAX_DEPTH = 24
#: What `magnitude` takes a dynamic dimension to stay below.
_USUAL_SIZE = 2.0**22


def declare(tensor: tf.Tensor, low: float, high: Any) -> tf.Tensor:
    """Records that the values are in [low, high]. `high` may be a tensor that follows from shapes, or None."""
    tensor.tfrewrite_bounds = (low, high)
    return tensor


def capacity(count: Any) -> Any:
    """A length that XLA knows when compiling, and that is at least `count`. None if there is none to be found.

    It is `count` itself, the same object, if that is a Python number or follows from shapes alone.
    """
    return count if not isinstance(count, tf.Tensor) or _follows_from_shapes(count) else _capacity(count, _MAX_DEPTH)


def interval(value: Any, depth: int = _MAX_DEPTH) -> tuple[float, float]:
    if not isinstance(value, tf.Tensor):
        return value, value
    x = _outermost(value)
    if x.dtype == tf.bool:
        return 0, 1
    if hasattr(x, "tfrewrite_bounds"):
        low, high = x.tfrewrite_bounds
        return low, math.inf if high is None else interval(high, depth - 1)[1]
    if not x.dtype.is_integer or depth <= 0:
        return _ANY
    if (static := tf.get_static_value(x)) is not None and np.size(static):
        return int(np.min(static)), int(np.max(static))
    if x.op.type in ("ArgMax", "ArgMin"):
        shape = x.op.inputs[0].shape
        return 0, max(shape) - 1 if shape.is_fully_defined() else math.inf
    if x.op.type in _OF_SHAPES:
        return 0, math.inf
    low, high = _of_op(x.op, depth - 1)
    return (low, high) if x.dtype.size >= 4 or x.dtype.min <= low <= high <= x.dtype.max else (x.dtype.min, x.dtype.max)


def declare_magnitude(tensor: tf.Tensor, most: float) -> tf.Tensor:
    tensor.tfrewrite_magnitude = most
    return tensor


def magnitude(value: Any, depth: int = 12) -> float:
    """How far from zero the values get in practice. Unlike `interval` it covers floats, and it is no proof."""
    if not isinstance(value, tf.Tensor):
        return float(np.max(np.abs(np.asarray(value, complex)), initial=0)) if np.all(value == value) else math.inf
    x = _outermost(value)
    if hasattr(x, "tfrewrite_magnitude"):
        return float(x.tfrewrite_magnitude)
    limit = 1.0 if x.dtype == tf.bool else float(max(-x.dtype.min, x.dtype.max)) if x.dtype.is_integer else math.inf
    if not depth or x.dtype.is_unsigned or x.dtype == tf.bool:
        return limit
    if x.op.type == "Const":
        return magnitude(tf.get_static_value(x))
    if x.op.type in (*_OF_SHAPES, "ArgMax", "ArgMin") or hasattr(x, "tfrewrite_bounds"):
        return min(limit, max(map(abs, interval(x))), _USUAL_SIZE)
    of = lambda i: magnitude(x.op.inputs[i], depth - 1)
    if x.op.type in (*_PICKING, "Cast", "Neg", "Abs") or (x.op.type == "FloorDiv" and x.dtype.is_integer):
        return min(limit, of(0))
    either = lambda parts: max(magnitude(part, depth // 2) for part in parts)
    rules = {
        **dict.fromkeys(("Floor", "Ceil", "Round"), lambda: of(0) + 1),
        **dict.fromkeys(("AddV2", "Sub"), lambda: of(0) + of(1)),
        **dict.fromkeys(("Maximum", "Minimum", "Pack"), lambda: either(x.op.inputs)),
        **dict.fromkeys(("RandomUniform", "StatelessRandomUniformV2"), lambda: 1),
        "Mul": lambda: max(of(0), 1) * max(of(1), 1),
        "Sum": lambda: of(0) * (x.op.inputs[0].shape.num_elements() or _USUAL_SIZE),
        "SelectV2": lambda: either(x.op.inputs[1:]),
        "FloorMod": lambda: of(1) if x.dtype.is_integer else limit,
    }
    return min(limit, rules.get(x.op.type, lambda: limit)())


def is_nonzero(value: Any, facts: Sequence[tuple[tf.Tensor, bool]]) -> bool:
    """Whether the code plainly keeps the number from zero: by a test on this path, or by adding a constant."""
    if not isinstance(value, tf.Tensor):
        return bool(value != 0)
    x = _uncast(value)
    if interval(x)[0] > 0:
        return True
    if x.op.type in ("AddV2", "Maximum") and any((_constant(part) or 0) > 0 for part in x.op.inputs):
        return x.op.type == "Maximum" or x.dtype.is_floating
    for test, holds in facts:
        if test.op.type in _COMPARISONS and (limit := _constant(test.op.inputs[1])) is not None:
            at_zero = _COMPARISONS[test.op.type](0, limit)
            if at_zero != holds and _structure(_uncast(test.op.inputs[0]), 6) == _structure(x, 6):
                return True
    return False


def is_about_emptiness(test: tf.Tensor) -> bool:
    """Whether it only asks if a dynamic dimension is zero."""
    return test.op.type == "Equal" and _constant(test.op.inputs[1]) == 0 and _follows_from_shapes(test)


def _constant(tensor: tf.Tensor) -> Any:
    return tf.get_static_value(_uncast(tensor)) if tensor.shape.rank == 0 else None


def _uncast(tensor: tf.Tensor) -> tf.Tensor:
    """Without the casts that keep zero apart from other values."""
    x = _outermost(tensor)
    while x.op.type == "Cast" and x.dtype != tf.bool and (x.dtype.is_floating or not x.op.inputs[0].dtype.is_floating):
        x = _outermost(x.op.inputs[0])
    return x


def difference(a: Any, b: Any) -> int | None:
    """`a - b`, if it is the same whatever the data, as for the ends of `x[i : i + 4]`."""
    terms: dict[Any, int] = {}
    constant = _collect(a, 1, terms, _MAX_DEPTH) + _collect(b, -1, terms, _MAX_DEPTH)
    return None if any(terms.values()) else constant


def _of_op(op: tf.Operation, depth: int) -> tuple[float, float]:
    if op.type in _PICKING or op.type == "Cast":
        return interval(op.inputs[0], depth)
    if op.type in ("SelectV2", "Pack"):
        parts = [interval(x, depth // 2) for x in op.inputs[op.type == "SelectV2" :]]
        return min(low for low, _ in parts), max(high for _, high in parts)
    if op.type == "Sum":
        (low, high), size = interval(op.inputs[0], depth), op.inputs[0].shape.num_elements()
        return (0, math.inf if size is None else high * size) if low >= 0 else _ANY
    if op.type not in ("AddV2", "Sub", "Mul", "Minimum", "Maximum", "FloorDiv", "FloorMod"):
        return _ANY
    (a, b), (c, d) = (interval(x, depth - 1) for x in op.inputs)
    if op.type == "Mul":
        products = [x * y if x and y else 0 for x in (a, b) for y in (c, d)]
        return min(products), max(products)
    if op.type == "FloorDiv":
        return (a if math.isinf(a) else a // c, b if math.isinf(b) else b // c) if c == d and c > 0 else _ANY
    return {
        "AddV2": (a + c, b + d),
        "Sub": (a - d, b - c),
        "Minimum": (min(a, c), min(b, d)),
        "Maximum": (max(a, c), max(b, d)),
        "FloorMod": (0, d - 1) if c > 0 else _ANY,
    }[op.type]


def _capacity(count: tf.Tensor, depth: int) -> Any:
    x, high = _outermost(count), interval(count)[1]
    if high < 2**24:
        return max(int(high), 0)
    if _follows_from_shapes(x):
        return tf.reduce_max(tf.cast(x, tf.int32))
    if hasattr(x, "tfrewrite_bounds"):
        return x.tfrewrite_bounds[1]
    if not depth or not x.dtype.is_integer:
        return None
    kind, inputs = x.op.type, x.op.inputs
    if kind in _PICKING or kind == "Cast" or (kind == "FloorDiv" and interval(inputs[1])[0] > 0):
        return _capacity(inputs[0], depth - 1)
    if kind == "Sum" and interval(inputs[0]) == (0, 1):
        return tf.size(inputs[0])
    if kind == "Sub" and (least := interval(inputs[1])[0]) > -math.inf:
        first = _capacity(inputs[0], depth - 1)
        return None if first is None else first - int(least)
    if kind not in ("Minimum", "Maximum", "AddV2", "Mul"):
        return None
    found = [size for size in (_capacity(part, depth - 1) for part in inputs) if size is not None]
    if len(found) < 2:
        return found[0] if found and kind == "Minimum" else None
    return {"Minimum": tf.minimum, "Maximum": tf.maximum, "AddV2": tf.add, "Mul": tf.multiply}[kind](*found)


def _follows_from_shapes(tensor: tf.Tensor) -> bool:
    pending, seen = [tensor], set()
    while pending:
        op = _outermost(pending.pop()).op
        if op not in seen and op.type not in _OF_SHAPES:
            if not op.inputs or op.op_def.is_stateful or "While" in op.type:
                return False
            seen.add(op)
            pending += op.inputs
    return True


def _collect(value: Any, factor: int, terms: dict[Any, int], depth: int) -> int:
    """Adds `factor * value` to the terms, and returns its constant part."""
    static = tf.get_static_value(value) if isinstance(value, tf.Tensor) else value
    if static is not None:
        return factor * int(static)
    x = _outermost(value)
    inputs = list(x.op.inputs)
    if depth and all(part.dtype.is_integer and part.shape.rank == 0 for part in inputs):
        if x.op.type in ("Cast", "Identity", "AddV2", "Sub"):
            signs = (1, -1 if x.op.type == "Sub" else 1)
            return sum(_collect(part, sign * factor, terms, depth - 1) for part, sign in zip(inputs, signs))
        for scale, other in (inputs, inputs[::-1]) if x.op.type == "Mul" else ():
            if (static := tf.get_static_value(scale)) is not None:
                return _collect(other, factor * int(static), terms, depth - 1)
    key = _structure(x, 6)
    terms[key] = terms.get(key, 0) + factor
    return 0


def _structure(tensor: tf.Tensor, depth: int) -> Any:
    """Equal for two tensors that are computed in the same way, as `box[0]` is each time that it is written."""
    x = _outermost(tensor)
    if not depth or x.op.op_def.is_stateful or (not x.op.inputs and x.op.type != "Const"):
        return id(x)
    attrs = tuple((name, value.SerializeToString()) for name, value in sorted(x.op.node_def.attr.items()))
    return x.op.type, x.value_index, attrs, tuple(_structure(part, depth - 1) for part in x.op.inputs)


def _outermost(tensor: tf.Tensor) -> tf.Tensor:
    """The tensor that a loop's body has captured."""
    while tensor.op.type == "Placeholder":
        outer = next((outer for outer, inner in getattr(tensor.graph, "captures", ()) if inner is tensor), None)
        if not tf.is_symbolic_tensor(outer):
            break
        tensor = outer
    return tensor
