"""Runs a converted model in the TFLite interpreter."""

from __future__ import annotations

import re

import numpy as np
import tensorflow as tf

from tfrewrite import quiet
from tfrewrite.engine.graph import Graph
from tfrewrite.engine.replay import Replay
from tfrewrite.engine.sandbox import Arrays, Result, Runner
from tfrewrite.report.errors import gist
from tfrewrite.targets.base import TargetError
from tfrewrite.targets.tflite import process
from tfrewrite.targets.tflite.worker import interpreter_class, invoke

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

    def run(sample: Arrays) -> Result:
        try:
            with quiet.captured_stderr():
                outputs = invoke(interpreter, sample)
        except (RuntimeError, ValueError) as error:
            raise TargetError(gist(error)) from None
        return _result(outputs, graph)

    return run


def guarded_runner(content: bytes, graph: Graph) -> Runner:
    return lambda sample: _result(process.run(content, sample), graph)


def _result(outputs: list[np.ndarray], graph: Graph) -> Result:
    if len(outputs) != len(graph.outputs):
        raise TargetError(f"the converted model has {len(outputs)} outputs, not {len(graph.outputs)}")
    return Result([_as_declared(output, value.dtype) for output, value in zip(outputs, graph.outputs)])


def _as_declared(output: np.ndarray, dtype: tf.DType) -> np.ndarray:
    return np.asarray(output, object if dtype == tf.string else None)
