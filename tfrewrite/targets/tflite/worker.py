"""Runs TFLite models for another process, which a kernel that aborts must not end.

It is run as a script, and so imports nothing of tfrewrite: that would load TensorFlow.
"""

from __future__ import annotations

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


def answer(content: bytes, sample: Sequence[np.ndarray]) -> list[np.ndarray] | str:
    try:
        return invoke(interpreter_class()(model_content=content), sample)
    except (RuntimeError, ValueError, MemoryError) as error:
        return str(error) or type(error).__name__
