"""Inputs of other kinds than a sample: other signs and sizes, zeros, ties, NaN, and other integers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from tfrewrite import _tf
from tfrewrite.engine.analysis.dependence import dependents
from tfrewrite.engine.graph import Graph, Node, Value
from tfrewrite.engine.sandbox import Arrays
from tfrewrite.verify import kernels
from tfrewrite.verify.compare import is_inexact, largest_size
from tfrewrite.verify.samples import MadeUp, is_measured

_MAX_BROADCAST_INPUTS = 3


@dataclass(frozen=True)
class Variation:
    #: Completes "on ...".
    name: str
    sample: Arrays
    #: Whether right answers are owed here. Ties, NaN and the like have none that all kernels agree on.
    ordinary: bool = False
    resized: bool = False

    @property
    def finite(self) -> bool:
        return all_finite(self.sample)

    @property
    def empty(self) -> bool:
        return self.resized and any(x.size == 0 for x in self.sample)


def all_finite(arrays: Sequence[np.ndarray]) -> bool:
    return all(np.isfinite(x).all() for x in arrays if is_inexact(x))


def of_values(sample: Arrays, original: Graph, new: Graph, *, one_op: bool) -> list[Variation]:
    """At the sample's own shapes, which cost no compilation. No value but a limit is much larger than the sample's."""
    random = np.random.default_rng(3)
    floats = {i for i, x in enumerate(sample) if is_inexact(x)}
    # Whole numbers beside fractions are labels or counts. Where there are only whole ones, they may be a lazy example.
    measured = {i for i in floats if is_measured(sample[i])}
    integers = {i for i, x in enumerate(sample) if x.dtype.kind in "iub"} - _structural(original, one_op)
    whole = integers | (floats - measured)
    unbounded = {i for i in integers if sample[i].itemsize == 1 or _is_only_counted_with(new, new.inputs[i])}
    signed = {i for i in whole if sample[i].dtype.kind not in "ub"}
    numbers = measured or floats
    recipes: list[tuple[str, bool, set[int], Callable[..., np.ndarray]]] = [
        ("fractions", True, set() if measured else floats, _fractions),
        ("mixed signs", True, numbers, _mixed_signs),
        ("negative values", True, numbers, lambda x, _: -np.abs(x)),
        ("other whole numbers", True, whole, _other_integers),
        ("negative whole numbers", True, signed, lambda x, r: _other_integers(x, r) - max(np.abs(x).max(), 2)),
        ("some zeros", False, numbers, lambda x, r: np.where(r.random(x.shape) < 0.4, 0, x)),
        ("all zeros", False, floats | integers, lambda x, _: np.zeros_like(x)),
        ("ties", False, numbers, _ties),
        ("NaN", False, {i for i in numbers if _takes_nan(original, i) and _takes_nan(new, i)}, _with_nan),
        ("integers near the limits of their dtype", False, unbounded, _limits),
    ]
    found = []
    for name, ordinary, positions, change in recipes:
        with np.errstate(all="ignore"):
            varied = [_like(x, change(x, random)) if i in positions and x.size else x for i, x in enumerate(sample)]
        if not all(map(np.array_equal, varied, sample)):
            found.append(Variation(name, MadeUp(varied), ordinary))
    return found


def of_sizes(sample: Arrays, graph: Graph, new: Graph, *, one_op: bool) -> list[Variation]:
    """Other sizes for the dynamic dimensions."""
    dynamic = [_dynamic_axes(value, x) for value, x in zip(graph.inputs, sample)]
    batched = [i for i, axes in enumerate(dynamic) if 0 in axes]
    batches = {len(sample[i]) for i in batched}
    # Shapes and indices among the inputs would no longer fit the rest, and not every kernel checks that.
    if not any(dynamic) or any(i not in batched or len(batches) > 1 for i in _structural(graph, one_op)):
        return []
    if any(x.size == 0 for x in sample):
        return []
    found: dict[tuple[tuple[int, ...], ...], Variation] = {}
    for name, size_of in _resizings(dynamic, batches):
        varied = [
            resized(x, {axis: size_of(i, axis, x.shape[axis]) for axis in axes})
            for i, (x, axes) in enumerate(zip(sample, dynamic))
        ]
        shapes = tuple(x.shape for x in varied)
        described = f"{name} ({' and '.join(map(str, shapes))})"
        found.setdefault(shapes, Variation(described, MadeUp(varied), all(x.size for x in varied), resized=True))
    found.pop(tuple(x.shape for x in sample), None)
    takes_empty = all(node.bodies or node.type in kernels.TAKE_EMPTY for each in (graph, new) for node in each.walk())
    return [variation for variation in found.values() if takes_empty or not variation.empty]


def with_batch(sample: Arrays, graph: Graph, size: int) -> MadeUp:
    dynamic = (0 in _dynamic_axes(value, x) and x.size for value, x in zip(graph.inputs, sample))
    return MadeUp(resized(x, {0: size}) if batched else x for x, batched in zip(sample, dynamic))


def resized(array: np.ndarray, sizes: dict[int, int]) -> np.ndarray:
    """Cut, or repeated. Repeats of fractions are made to differ, or an op that mixed them up would pass."""
    for axis, size in sizes.items():
        laps, index = np.divmod(np.arange(size), array.shape[axis])
        measured, array = is_measured(array), np.take(array, index, axis)
        if measured:
            factors = (1 - 0.37 * laps / (1 + laps)).reshape([-1 if i == axis else 1 for i in range(array.ndim)])
            array = np.asarray(array * factors, array.dtype)
    return array


def _resizings(dynamic: list[list[int]], batches: set[int]) -> Iterator[tuple[str, Callable[[int, int, int], int]]]:
    """Each gives a new size from the input's position, the axis and the old size."""
    yield "a batch of 1", lambda i, axis, n: 1 if axis == 0 else n
    if batches == {1}:
        yield "a batch of 3", lambda i, axis, n: 3 if axis == 0 else n
    inputs = [i for i, axes in enumerate(dynamic) if axes]
    if len(inputs) > 1:
        for one in inputs[:_MAX_BROADCAST_INPUTS]:
            yield "sizes that broadcast", lambda i, axis, n, one=one: 1 if i == one else max(n, 2)  # type: ignore[misc]
        if all(len(dynamic[i]) > 1 for i in inputs[:2]):
            ones = {(inputs[0], dynamic[inputs[0]][-2]), (inputs[1], dynamic[inputs[1]][-1])}
            yield "sizes that broadcast", lambda i, axis, n: 1 if (i, axis) in ones else max(n, 2)
    yield "an empty batch", lambda i, axis, n: 0 if axis == 0 else n


def _dynamic_axes(value: Value, array: np.ndarray) -> list[int]:
    if value.shape.rank is None:
        return [0] if array.ndim else []
    return [axis for axis, size in enumerate(value.shape) if size is None]


def _structural(graph: Graph, one_op: bool) -> set[int]:
    """The integer inputs that may be shapes, offsets or sparse indices, whose values must fit each other."""
    found = set()
    for i, value in enumerate(graph.inputs):
        if value.dtype.is_integer and value.dtype.size > 2:
            users = _users(graph, dependents(graph, [value], lambda other: other.dtype.is_integer))
            if not all(
                _is_plain_use(n, at) or n.type in kernels.LOOKUPS or (one_op and _is_data(n, at)) for n, at in users
            ):
                found.add(i)
    return found


def _is_only_counted_with(graph: Graph, value: Value) -> bool:
    users = _users(graph, dependents(graph, [value]))
    return all(_is_plain_use(node, at) for node, at in users)


def _takes_nan(graph: Graph, position: int) -> bool:
    users = _users(graph, dependents(graph, [graph.inputs[position]]))
    return all(node.type in kernels.TAKE_NAN for node, _ in users)


def _users(graph: Graph, values: set[Value]) -> list[tuple[Node, int]]:
    plain = (node for node in graph.walk() if not node.bodies)
    return [(node, at) for node in plain for at, value in enumerate(node.inputs) if value in values]


def _is_plain_use(node: Node, position: int) -> bool:
    return node.type in kernels.ARITHMETIC or (node.type in kernels.REARRANGING and position == 0)


def _is_data(node: Node, position: int) -> bool:
    """Whether the input is of the type that the op computes in, and that could as well be a float or a byte."""
    definition = _tf.op_def(node.type)
    if len(definition.input_arg) != len(node.inputs) or definition.input_arg[position].type_attr != "T":
        return False
    allowed = next(attr for attr in definition.attr if attr.name == "T").allowed_values.list.type
    return not allowed or not {tf.float32.as_datatype_enum, tf.int8.as_datatype_enum}.isdisjoint(allowed)


def _like(array: np.ndarray, values: np.ndarray) -> np.ndarray:
    """An array in order stays so, since a search or an interpolation takes that on trust."""
    values = np.asarray(values).astype(array.dtype)
    ordered = array.ndim and array.shape[-1] > 2 and array.dtype.kind in "iuf"
    if ordered and (array[..., 1:] >= array[..., :-1]).all() and (array[..., -1] > array[..., 0]).all():
        return np.sort(values, -1)
    return values


def _fractions(array: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return (array if array.any() else 1) * random.uniform(0.1, 0.99, array.shape)


def _mixed_signs(array: np.ndarray, random: np.random.Generator) -> np.ndarray:
    signs = random.permutation(np.resize([-1, 1], array.size)).reshape(array.shape)
    return signs * (array if is_measured(array) else _fractions(array, random))


def _other_integers(array: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Within the sample's own range, where labels and indices are valid."""
    if array.dtype == bool:
        return random.random(array.shape) < 0.5
    values = np.clip(np.nan_to_num(np.real(array).astype(np.float64)), -(2**52), 2**52)
    low, high = int(values.min()), int(values.max())
    if low == high:
        low, high = min(low, 0), max(high, 1)
    return random.integers(low, high, array.shape, endpoint=True)


def _ties(array: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A few of its own values, each many times."""
    return random.choice(random.choice(array.ravel(), min(max(array.size // 3, 1), 5)), array.shape)


def _with_nan(array: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return np.where(np.arange(array.size).reshape(array.shape) == random.integers(array.size), np.nan, array)


def _limits(array: np.ndarray, random: np.random.Generator) -> np.ndarray:
    if array.dtype == bool:
        return array
    low, high = np.iinfo(array.dtype).min, np.iinfo(array.dtype).max
    # Not the lowest of a signed type: dividing that by -1 traps.
    values = np.array([high, low + 1 if low else 0, high - 1, high // 2 + 1, low + 2, 3], array.dtype)
    return np.resize(random.permutation(values), array.shape)


def towards_branches(sample: Arrays, graph: Graph) -> Iterator[Variation]:
    """Many cheap guesses at inputs that pass other tests, some made from the constants that `graph` compares with."""
    constants = _compared_constants(graph)
    numeric = [i for i, x in enumerate(sample) if x.size and (x.dtype.kind in "iub" or is_inexact(x))]
    changes: list[tuple[str, Callable[[np.ndarray], np.ndarray]]] = [
        ("positive values", np.abs),
        ("negative values", lambda x: -np.abs(x)),
        *((f"values {k:g} times as large", lambda x, k=k: x * k) for k in (3, 0.1, 30, 1e-3, 1e3, 1e-9, 0)),  # type: ignore[misc]
        *((f"values near {c:g}", lambda x, c=c: c + _ripple(x, c)) for near in constants for c in _around(near)),  # type: ignore[misc]
        *(
            (f"values of {c:g}", lambda x, c=c: np.full_like(x, c))
            for c in (*constants, *([np.inf] if all(_takes_nan(graph, i) for i in numeric) else []))
        ),  # type: ignore[misc]
    ]
    for name, change in changes:
        for positions in [[i] for i in numeric] + ([numeric] if len(numeric) > 1 else []):
            varied = [_changed(x, change) if i in positions else x for i, x in enumerate(sample)]
            yield Variation(name, MadeUp(varied), ordinary=not name.startswith("values of"))
    for size in sorted({int(c) + more for c in constants if 1 < c <= 1024 for more in (0, 1)}):
        yield Variation(f"a batch of {size}", with_batch(sample, graph, size), ordinary=True, resized=True)


def _compared_constants(graph: Graph) -> list[float]:
    tests = (node for node in graph.walk() if node.type.endswith(("Less", "Greater", "Equal")))
    known = (tf.get_static_value(value.tensor) for node in tests for value in node.inputs)
    numbers = (float(x) for x in known if x is not None and np.ndim(x) == 0 and np.asarray(x).dtype.kind in "iuf")
    return [c for c in dict.fromkeys(numbers) if abs(c) <= 1e6][:12]


def _around(constant: float) -> list[float]:
    return [constant + side * gap for gap in (0.05 * abs(constant) or 1e-3, 1 + abs(constant)) for side in (1, -1)]


def _ripple(array: np.ndarray, around: float) -> np.ndarray:
    return 0.02 * abs(around) * array / (largest_size(array) or 1.0)


def _changed(array: np.ndarray, change: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    with np.errstate(all="ignore"):
        values = change(array.astype(np.complex128 if array.dtype.kind == "c" else np.float64))
        if array.dtype.kind in "iu":
            limits = np.iinfo(array.dtype)
            values = np.clip(np.round(values), max(limits.min, -(10**4)), min(limits.max, 10**4))
        return np.asarray(values).astype(array.dtype)
