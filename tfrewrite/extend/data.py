"""What a `@tfrewrite.extend.pipeline` function is given, and what it returns.

It is called as `(source, translate)`. It returns a `Conversion`, or raises `tfrewrite.Decline`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import tensorflow as tf


@dataclass(frozen=True)
class Comparison:
    """Something that the dataset gave, beside what the source gives for the same sample."""

    #: The name of the check, for the report, such as "pixels for the same drawn parameters".
    what: str
    new: Any
    old: Any
    #: The largest difference allowed, as a fraction of `scale`. At zero, the two must be equal.
    tolerance: float = 0.0
    scale: float = 1.0
    #: The file or sample, for the message if they differ.
    where: str = ""
    #: Whether they are independent draws, of which only the distributions are compared.
    draws: bool = False


@dataclass(frozen=True)
class Conversion:
    #: One pass is one epoch.
    dataset: tf.data.Dataset
    #: Called unless `verify=False`. It must leave the source and `dataset` as they are.
    comparisons: Callable[[], Iterable[Comparison]] = tuple
    #: Set on the result, such as `class_indices`.
    attributes: Mapping[str, Any] = field(default_factory=dict)
    #: Whether a `for` loop over the source goes on from epoch to epoch without end, as over a Keras iterator.
    endless: bool = False


@dataclass(frozen=True)
class Translated:
    """A Python function of one array, as TensorFlow ops."""

    #: It takes the array, and optionally a random integer from which its own draws then follow.
    function: Callable[..., tf.Tensor]
    #: The types of those ops.
    ops: frozenset[str]
    random: bool


class Translate(Protocol):
    def __call__(self, function: Callable[[np.ndarray], Any], examples: Sequence[np.ndarray]) -> Translated:
        """Translates a function that keeps its argument's shape and dtype, and checks it. Raises `Decline`."""
