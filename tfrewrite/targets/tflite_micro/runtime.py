"""TFLite Micro's real interpreter, from the `tflite-micro` package, in a process of its own."""

from __future__ import annotations

import bisect
import importlib.metadata
import importlib.util
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tfrewrite.engine.sandbox import Arrays
from tfrewrite.targets.base import TargetError
from tfrewrite.targets.process import Worker

_WORKER = Worker(str(Path(__file__).with_name("worker.py")), seconds=20)
# Its reference kernels are slow, and the time of a convolution grows with its weights.
_SECONDS_PER_BYTE = 2e-5
_AMPLE_ARENA = 1 << 30  # Only the pages that a model uses are ever touched.
_ALIGNMENT = 16


def available() -> bool:
    return importlib.util.find_spec("tflite_micro") is not None


def version() -> str:
    return importlib.metadata.version("tflite_micro")


def run(content: bytes, sample: Arrays, outputs: int) -> list[np.ndarray]:
    """Raises `TargetError`, also where the interpreter hangs or ends its process."""
    return _answer(content, _AMPLE_ARENA, [sample], outputs)[0][0]


def arena_bytes(content: bytes) -> int:
    """The least in which the model can be set up. That is more than stays in use, since planning takes some too."""

    def fits(blocks: int) -> bool:
        try:
            _answer(content, blocks * _ALIGNMENT, [], 0)
        except TargetError:
            return False
        return True

    least = most = _answer(content, _AMPLE_ARENA, [], 0)[1] // _ALIGNMENT
    while most * _ALIGNMENT < _AMPLE_ARENA and not fits(most):
        least, most = most, 2 * most
    # One more block, for an arena that starts at any address.
    return (bisect.bisect_left(range(most), True, least, key=fits) + 1) * _ALIGNMENT


def _answer(content: bytes, arena: int, samples: Sequence[Arrays], outputs: int) -> tuple[list[list[np.ndarray]], int]:
    results, used = _WORKER.ask(content, arena, samples, outputs, more_seconds=len(content) * _SECONDS_PER_BYTE)
    return results, used
