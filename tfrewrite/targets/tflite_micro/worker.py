"""Runs models in TFLite Micro's interpreter for another process, since it can abort or hang.

It is run as a script, and so imports nothing of tfrewrite: that would load TensorFlow.
"""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Sequence
from typing import Any

import numpy as np
from tflite_micro.python.tflite_micro.runtime import Interpreter


def answer(
    content: bytes, arena: int, samples: Sequence[Sequence[np.ndarray]], outputs: int
) -> tuple[list[Any], int] | str:
    """The outputs of one call after another, and the bytes of the arena that are in use after them."""
    with tempfile.TemporaryFile() as log:
        os.dup2(log.fileno(), 2)  # The interpreter only prints its reasons and its measurements.
        try:
            interpreter, results, failure = Interpreter.from_bytes(content, arena_size=arena), [], None
            for sample in samples:
                for index, x in enumerate(sample):
                    interpreter.set_input(np.array(x, order="C"), index)
                interpreter.invoke()
                results.append([np.array(interpreter.get_output(index)) for index in range(outputs)])
            interpreter.print_allocations()
        except (RuntimeError, ValueError, SystemError, MemoryError) as error:
            failure = str(error) or type(error).__name__
        log.seek(0)
        printed = log.read().decode(errors="replace").strip()
    total = re.search(r"Arena allocation total (\d+) bytes", printed)
    if failure or total is None:
        return re.sub(r"^\S+\.(cc|h):\d+ ", "", (printed or failure or "it fails").splitlines()[0])
    return results, int(total[1])
