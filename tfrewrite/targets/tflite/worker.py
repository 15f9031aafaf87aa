"""Runs TFLite models for another process, which a kernel that aborts must not end.

It is run as a script, and so imports nothing of tfrewrite: that would load TensorFlow.
"""

from __future__ import annotations

import os
import pickle
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np


def interpreter_class() -> Any:
    try:
        from ai_edge_litert.interpreter import Interpreter
    except ImportError:
        import tensorflow as tf

        return tf.lite.Interpreter
    return Interpreter


def invoke(interpreter: Any, sample: Sequence[np.ndarray]) -> list[np.ndarray]:
    details = interpreter.get_input_details()
    if len(details) != len(sample):
        raise ValueError(f"the converted model has {len(details)} inputs, not {len(sample)}")
    for detail, value in zip(details, sample):
        interpreter.resize_tensor_input(detail["index"], np.shape(value))
    interpreter.allocate_tensors()
    for detail, value in zip(details, sample):
        interpreter.set_tensor(detail["index"], np.asarray(value))
    interpreter.invoke()
    # The Python interpreter can't read an empty tensor that owns a buffer.
    return [
        np.zeros(detail["shape"], detail["dtype"]) if 0 in detail["shape"] else interpreter.get_tensor(detail["index"])
        for detail in interpreter.get_output_details()
    ]


def _serve() -> None:
    """Each request is a model, or None for the last one, and a sample. Each answer is outputs, or an error's text."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Kernels print.
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    interpreter, content = interpreter_class(), None
    answer: list[np.ndarray] | str = "ready"
    while True:
        pickle.dump(answer, answers)
        answers.flush()
        try:
            model, sample = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        content = model or content
        try:
            answer = invoke(interpreter(model_content=content), sample)
        except (RuntimeError, ValueError, MemoryError) as error:
            answer = str(error) or type(error).__name__


if __name__ == "__main__":
    _serve()
