"""Runs a converted model in the TFLite interpreter."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite import quiet
from tfrewrite.engine import control_flow
from tfrewrite.engine.graph import Graph, Node
from tfrewrite.engine.replay import Replay
from tfrewrite.engine.sandbox import Arrays, Result, Runner
from tfrewrite.report.errors import gist
from tfrewrite.targets.base import TargetError
from tfrewrite.targets.tflite import process, recurrent, variables
from tfrewrite.targets.tflite.worker import interpreter_class, invoke

# The name of a Select TF op, in any subgraph. A flatbuffer's strings are a 32-bit length, the text and a zero.
# The pattern starts with the letters, which makes the search through a large model a hundred times as fast.
_SELECT_OP = re.compile(rb"Flex(?<=[\x05-\x7f]\0\0\0Flex)[A-Z]\w+\0")


class AsWritten(Replay):
    """The converter must see every op that the user's own conversion would."""

    faithful = False

    def node(self, node: Node, inputs: list[Any]) -> Sequence[Any]:
        if recurrent.is_fusable(node):
            return control_flow.rebuild(node, inputs, self.run)
        return super().node(node, inputs)


def has_select_ops(content: bytes) -> bool:
    return _SELECT_OP.search(content) is not None


def runner(content: bytes, graph: Graph) -> Runner:
    try:
        with quiet.captured_stderr():
            interpreter = interpreter_class()(model_content=content)
    except (RuntimeError, ValueError) as error:
        raise TargetError(gist(error)) from None
    keeps_state = bool(variables.written(graph))

    def run(sample: Arrays) -> Result:
        try:
            with quiet.captured_stderr():
                # As on the CPU, each run starts from the variables' first values.
                outputs = invoke(interpreter_class()(model_content=content) if keeps_state else interpreter, sample)
        except (RuntimeError, ValueError) as error:
            raise TargetError(gist(error)) from None
        return result_of(outputs, graph)

    return run


def guarded_runner(content: bytes, graph: Graph) -> Runner:
    keeps_state = bool(variables.written(graph))
    return lambda sample: result_of(process.run(content, sample, keeps_state=keeps_state), graph)


def result_of(outputs: list[np.ndarray], graph: Graph) -> Result:
    count, written = len(graph.outputs), variables.written(graph)
    if len(outputs) != count + len(written):
        raise TargetError(f"the converted model has {len(outputs) - len(written)} outputs, not {count}")
    state = dict(zip(map(id, written), outputs[count:]))
    return Result([_as_declared(output, value.dtype) for output, value in zip(outputs, graph.outputs)], state)


def _as_declared(output: np.ndarray, dtype: tf.DType) -> np.ndarray:
    return np.asarray(output, object if dtype == tf.string else None)
