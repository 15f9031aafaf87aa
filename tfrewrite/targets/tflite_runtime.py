"""Runs a converted model in the TFLite interpreter."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite import quiet
from tfrewrite.engine.graph import Graph
from tfrewrite.engine.replay import Replay
from tfrewrite.engine.sandbox import Result, Runner, Sample
from tfrewrite.errors import gist
from tfrewrite.targets.base import TargetError

# The name of a Select TF op, in any subgraph. A flatbuffer's strings are a 32-bit length, the text and a zero.
_SELECT_OP = re.compile(rb"[\x05-\x7f]\0\0\0Flex[A-Z]\w+\0")


class AsWritten(Replay):
    """The converter must see every op that the user's own conversion would."""

    faithful = False


def runner(content: bytes, graph: Graph) -> Runner | None:
    """None for a model with Select TF ops, which no Python interpreter runs."""
    if _SELECT_OP.search(content):
        return None
    try:
        with quiet.captured_stderr():
            interpreter = interpreter_class()(model_content=content)
    except (RuntimeError, ValueError) as error:
        raise TargetError(gist(error)) from None

    def run(sample: Sample) -> Result:
        try:
            with quiet.captured_stderr():
                outputs = _invoke(interpreter, sample)
        except (RuntimeError, ValueError) as error:
            raise TargetError(gist(error)) from None
        if len(outputs) != len(graph.outputs):
            raise TargetError(f"the converted model has {len(outputs)} outputs, not {len(graph.outputs)}")
        return Result([_as_declared(output, value.dtype) for output, value in zip(outputs, graph.outputs)])

    return run


def _invoke(interpreter: Any, sample: Sequence[np.ndarray]) -> list[np.ndarray]:
    details = interpreter.get_input_details()
    if len(details) != len(sample):
        raise TargetError(f"the converted model has {len(details)} inputs, not {len(sample)}")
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


def _as_declared(output: np.ndarray, dtype: tf.DType) -> np.ndarray:
    return np.asarray(output, object if dtype == tf.string else None)


def interpreter_class() -> Any:
    try:
        from ai_edge_litert.interpreter import Interpreter
    except ImportError:
        return tf.lite.Interpreter
    return Interpreter
