"""The TFLite interpreter in a process of its own, for inputs on which a kernel may abort or hang."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from tfrewrite._tf import tflite_model
from tfrewrite.engine.sandbox import Arrays
from tfrewrite.targets.process import Worker
from tfrewrite.targets.tflite import worker

_WORKER = Worker(worker.__file__, seconds=60)


def run(content: bytes, sample: Arrays, *, keeps_state: bool = True) -> list[np.ndarray]:
    """A model that `keeps_state` gets a new interpreter for each run."""
    return list(_WORKER.ask(content, "run", list(sample), keeps_state))


def call(content: bytes, key: str, sample: Arrays) -> list[np.ndarray]:
    """Through a signature, and from the variables' first values."""
    return list(_WORKER.ask(content, "call", key, list(sample), *_signature(content, key)))


@functools.lru_cache(maxsize=1)
def _signature(content: bytes, key: str) -> tuple[list[str], list[str], bool]:
    return *tflite_model.signature_names(content, key), "VAR_HANDLE" in tflite_model.op_names(content)


def ranges(content: bytes, sample: Arrays, indices: Sequence[int]) -> np.ndarray:
    return np.asarray(_WORKER.ask(content, "ranges", list(sample), indices))


def tensors(content: bytes, sample: Arrays, names: Sequence[str], most: int) -> dict[str, np.ndarray]:
    return dict(_WORKER.ask(content, "tensors", list(sample), names, most))
