"""TFLite Micro's real interpreter, from the `tflite-micro` package, in a process of its own."""

from __future__ import annotations

import importlib.metadata
import importlib.util
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tfrewrite.engine.sandbox import Arrays
from tfrewrite.targets.process import Worker

_WORKER = Worker(str(Path(__file__).with_name("worker.py")), seconds=20)
# Its reference kernels are slow, and the time of a convolution grows with its weights.
_SECONDS_PER_BYTE = 2e-5


def available() -> bool:
    return importlib.util.find_spec("tflite_micro") is not None


def version() -> str:
    return importlib.metadata.version("tflite_micro")


def run(content: bytes, sample: Arrays, outputs: int) -> list[np.ndarray]:
    """Raises `TargetError`, also where the interpreter hangs or ends its process."""
    return _answer(content, [sample], outputs)[0][0]


def arena_bytes(content: bytes, sample: Arrays) -> int:
    return _answer(content, [sample], 0)[1]


def _answer(content: bytes, samples: Sequence[Arrays], outputs: int) -> tuple[list[list[np.ndarray]], int]:
    results, arena = _WORKER.ask(content, samples, outputs, more_seconds=len(content) * _SECONDS_PER_BYTE)
    return results, arena
