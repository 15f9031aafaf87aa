"""Runs a converted model in the TFLite interpreter."""

from __future__ import annotations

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


class AsWritten(Replay):
    """The converter must see every op that the user's own conversion would."""

    faithful = False


def runner(content: bytes, graph: Graph) -> Runner | None:
    """None for a model with Select TF ops, which no Python interpreter runs."""
    try:
        with quiet.captured_stderr():
            interpreter = _interpreter_class()(model_content=content)
    except (RuntimeError, ValueError) as error:
        raise TargetError(gist(error)) from None
    if any(op["op_name"].startswith("Flex") for op in interpreter._get_ops_details()):
        return None

    def run(sample: Sample) -> Result:
        try:
            with quiet.captured_stderr():
                outputs = _invoke(interpreter, sample)
        except (RuntimeError, ValueError) as error:
            raise TargetError(gist(error)) from None
        return Result([_as_declared(output, value.dtype) for output, value in zip(outputs, graph.outputs)])

    return run


def _invoke(interpreter: Any, sample: Sequence[np.ndarray]) -> list[np.ndarray]:
    details = interpreter.get_input_details()
    for detail, value in zip(details, sample):
        interpreter.resize_tensor_input(detail["index"], np.shape(value))
    interpreter.allocate_tensors()
    for detail, value in zip(details, sample):
        interpreter.set_tensor(detail["index"], np.asarray(value))
    interpreter.invoke()
    return [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]


def _as_declared(output: np.ndarray, dtype: tf.DType) -> np.ndarray:
    return np.asarray(output, object if dtype == tf.string else None)


def _interpreter_class() -> Any:
    try:
        from ai_edge_litert.interpreter import Interpreter
    except ImportError:
        return tf.lite.Interpreter
    return Interpreter
