"""Seeded arrays for the rules' samples."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.extend import Sample


def normal(*shape: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).normal(size=shape).astype("float32")


def uniform(low: float, high: float, *shape: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).uniform(low, high, shape).astype("float32")


def integers(low: int, high: int, *shape: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).integers(low, high, shape).astype("int32")


def on_picked_rows(function: Callable[[tf.Tensor], Any]) -> list[Sample]:
    """For XLA: the function of a matrix whose number of rows depends on the data."""
    rows = np.abs(normal(6, 4)) * np.array([1, -1, 1, 1, -1, 1], "float32")[:, None]
    return [Sample(lambda x: function(tf.boolean_mask(x, x[:, 0] > 0)), rows, targets="xla")]
