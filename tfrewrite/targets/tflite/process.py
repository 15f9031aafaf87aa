"""The TFLite interpreter in a process of its own, for inputs on which a kernel may abort or hang."""

from __future__ import annotations

import numpy as np

from tfrewrite.engine.sandbox import Arrays
from tfrewrite.targets.process import Worker
from tfrewrite.targets.tflite import worker

_WORKER = Worker(worker.__file__, seconds=60)


def run(content: bytes, sample: Arrays) -> list[np.ndarray]:
    return list(_WORKER.ask(content, list(sample)))
