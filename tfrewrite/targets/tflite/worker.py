"""Runs TFLite models for another process, which a kernel that aborts must not end.

It is run as a script, and so imports nothing of tfrewrite: that would load TensorFlow.
"""

from __future__ import annotations

import functools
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


def answer(content: bytes, job: str, *arguments: Any) -> Any:
    try:
        return _JOBS[job](content, *arguments)
    except (RuntimeError, ValueError, MemoryError) as error:
        _kept.cache_clear()
        return str(error) or type(error).__name__


def _run(content: bytes, sample: Sequence[np.ndarray], keeps_state: bool) -> list[np.ndarray]:
    """One interpreter is resized from sample to sample, as in an app. Some kernels fail only then."""
    return invoke(interpreter_class()(model_content=content) if keeps_state else _kept(content, False), sample)


def _call(
    content: bytes, key: str, sample: Sequence[np.ndarray], inputs: list[str], outputs: list[str], keeps_state: bool
) -> list[np.ndarray]:
    interpreter = interpreter_class()(model_content=content) if keeps_state else _kept(content, False)
    given = interpreter.get_signature_runner(key)(**dict(zip(inputs, sample)))
    return [given[name] for name in outputs]


def _ranges(content: bytes, sample: Sequence[np.ndarray], indices: Sequence[int]) -> np.ndarray:
    """For each tensor, of its finite values: the least, the largest, and the least of the largest in each row."""
    interpreter = _kept(content, True)
    invoke(interpreter, sample)
    found = np.full((len(indices), 3), np.nan)
    for row, index in enumerate(indices):
        x = np.atleast_1d(interpreter.get_tensor(index))
        if x.size:
            x = x if np.isfinite(x).all() else np.where(np.isfinite(x), x, np.nan)
            tops = np.fmax.reduce(x, -1)
            found[row] = np.fmin.reduce(x, None), np.fmax.reduce(tops, None), np.fmin.reduce(tops, None)
    return found


def _tensors(content: bytes, sample: Sequence[np.ndarray], names: Sequence[str], most: int) -> dict[str, np.ndarray]:
    """Of each tensor, at most about `most` values."""
    interpreter = _kept(content, True)
    invoke(interpreter, sample)
    indices = {detail["name"]: detail["index"] for detail in interpreter.get_tensor_details() if detail["shape"].all()}
    values = {name: interpreter.get_tensor(indices[name]).ravel() for name in names if name in indices}
    return {name: x[:: x.size // most | 1] for name, x in values.items()}


@functools.lru_cache(maxsize=1)
def _kept(content: bytes, all_tensors: bool) -> Any:
    return interpreter_class()(model_content=content, experimental_preserve_all_tensors=all_tensors)


_JOBS: dict[str, Any] = {"run": _run, "call": _call, "ranges": _ranges, "tensors": _tensors}
