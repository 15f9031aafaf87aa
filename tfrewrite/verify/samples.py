"""Seeded inputs: from a signature, near the user's examples, and at the edges of an op's range."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf

from tfrewrite.engine.sandbox import Arrays
from tfrewrite.verify.compare import is_inexact

# The first open dimension of a tensor, and the others. Larger ones are for models that halve a size many times.
_OPEN_SIZES = ((5, 6), (2, 32), (1, 96), (1, 224))
_SHAPES_FOR_UNKNOWN_RANK = ((5, 6), (7,), (2, 6, 6, 3), ())
_MAX_SWEEP_RUNS = 24


class MadeUp(list[np.ndarray]):
    """A sample that the user didn't give, so that their code need not end on it."""


def from_signature(specs: Sequence[tf.TensorSpec]) -> Iterator[list[Arrays]]:
    """Sets of samples, each with other sizes for the open dimensions. The caller takes the first that is valid."""
    closed = all(spec.shape.is_fully_defined() for spec in specs)
    for (first, rest), any_shape in list(zip(_OPEN_SIZES, _SHAPES_FOR_UNKNOWN_RANK))[: 1 if closed else None]:
        shapes = [
            any_shape
            if s.shape.rank is None
            else [(rest if i else first) if n is None else n for i, n in enumerate(s.shape)]
            for s in specs
        ]
        random = np.random.default_rng(0)
        styles = ("normal", "unit", "labels first")
        yield [
            MadeUp(_random(random, shape, s.dtype, style, i) for i, (shape, s) in enumerate(zip(shapes, specs)))
            for style in styles
        ]


def nearby(sample: Arrays) -> Arrays:
    """Other values that are valid wherever the sample is, so that an answer baked in from the sample shows."""
    with np.errstate(all="ignore"):
        return MadeUp(_like(x, x * (0.97 + 0.02 * np.cos(1009.0 * np.abs(x)))) if is_measured(x) else x for x in sample)


def resized(sample: Arrays, specs: Sequence[tf.TensorSpec]) -> Arrays | None:
    """The sample with one more row in each open first dimension, or None if there is none."""
    grown = [
        np.concatenate([x, x[:1]]) if x.ndim and (spec.shape.rank is None or spec.shape[0] is None) else x
        for x, spec in zip(sample, specs)
    ]
    return None if all(new is old for new, old in zip(grown, sample)) else MadeUp(grown)


def rescaled(sample: Arrays, factors: Sequence[float]) -> list[Arrays]:
    """Labels and counts, which are whole numbers, keep their values."""
    if not any(map(is_measured, sample)):
        return []
    with np.errstate(all="ignore"):
        scaled = [[_like(x, x * factor) if is_measured(x) else x for x in sample] for factor in factors]
    return [MadeUp(new) for new in scaled if all(np.isfinite(x).all() for x, old in zip(new, sample) if x is not old)]


def shuffled(sample: Arrays, size: int) -> tuple[Arrays, np.ndarray]:
    """The sample with every array of this size in one new order, and that order."""
    order = np.roll(np.random.default_rng(1).permutation(size), 1) if size > 2 else np.arange(size)[::-1]
    return [x.ravel()[order].reshape(x.shape) if x.size == size else x for x in sample], order


def sweep(sample: Arrays, specs: Sequence[tf.TensorSpec]) -> list[Arrays]:
    """For an elementwise op: zeros, NaN, infinities, and sizes from 1e-30 to 1e38 in each float input."""
    sizes = np.concatenate(
        [10.0 ** np.arange(-30, 39, 4), [0.3, 0.5, 0.9, 1, 1.5, 2.5, 4, 7, 12, 21, 50, 88, 89, 200, 1e4]]
    )
    values = np.concatenate([[0.0, np.nan, np.inf, -np.inf], sizes, -sizes])
    values = np.random.default_rng(2).permutation(values)
    if len(sample) == 1 and specs[0].shape.rank in (None, 1) and not specs[0].shape.is_fully_defined():
        sample = [np.resize(sample[0], values.size)]
    swept: list[Arrays] = []
    for i, x in enumerate(sample):
        if x.size and is_inexact(x) and x.dtype.kind != "c":
            for start in range(0, values.size, x.size)[:_MAX_SWEEP_RUNS]:
                with np.errstate(over="ignore"):
                    swept.append([*sample[:i], _like(x, np.resize(np.roll(values, -start), x.shape)), *sample[i + 1 :]])
    return swept


def _random(
    random: np.random.Generator, shape: Sequence[int], dtype: tf.DType, style: str, position: int
) -> np.ndarray:
    if dtype == tf.string:
        return np.asarray(random.choice(np.array([b"a", b"b c", b"7"], object), shape), object)
    if not (dtype.is_floating or dtype.is_complex) or (style == "labels first" and position == 0):
        return np.asarray(random.integers(0, 2, shape), dtype.as_numpy_dtype)
    real = random.normal(size=shape) if style == "normal" else random.uniform(0.05, 0.95, shape)
    return np.asarray(real + 1j * random.normal(size=shape) if dtype.is_complex else real, dtype.as_numpy_dtype)


def is_measured(array: np.ndarray) -> bool:
    """Whether it has fractions, as labels and counts don't."""
    return is_inexact(array) and not np.array_equal(array, np.round(array), equal_nan=True)


def _like(array: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.asarray(values, array.dtype)
