"""Runs TFLite models in another process, because a kernel can abort or hang. That process imports no TensorFlow."""

import multiprocessing
import os
import signal
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

import numpy as np
from ai_edge_litert.interpreter import Interpreter

_SECONDS_FOR_A_MODEL = 20


class Worker:
    def __init__(self):
        self._context = multiprocessing.get_context("forkserver")
        self._context.set_forkserver_preload(["ai_edge_litert.interpreter"])
        self._pool = None

    def run(self, content, samples):
        """For each sample, the outputs, or a text that says how the model failed."""
        self._pool = self._pool or ProcessPoolExecutor(1, self._context, _silence)
        try:
            return self._pool.submit(_run, content, samples).result()
        except BrokenProcessPool:
            self.close()
            if len(samples) == 1:
                return ["ends the process"]
            return [self.run(content, [sample])[0] for sample in samples]

    def close(self):
        if self._pool is not None:
            self._pool.shutdown()
        self._pool = None


def _silence():
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def _run(content, samples):
    signal.alarm(_SECONDS_FOR_A_MODEL)
    results, interpreter = [], None
    for sample in samples:
        try:
            interpreter = interpreter or Interpreter(model_content=content)
            results.append(_invoke(interpreter, sample))
        except (RuntimeError, ValueError) as error:
            results.append(f"fails: {error}")
            interpreter = None
    signal.alarm(0)
    return results


def _invoke(interpreter, sample):
    inputs = [detail["index"] for detail in interpreter.get_input_details()]
    for index, value in zip(inputs, sample, strict=True):
        interpreter.resize_tensor_input(index, value.shape)
    interpreter.allocate_tensors()
    for index, value in zip(inputs, sample):
        interpreter.set_tensor(index, value)
    interpreter.invoke()
    # The Python interpreter can't read an empty tensor that owns a buffer.
    return [
        np.zeros(detail["shape"], detail["dtype"]) if 0 in detail["shape"] else interpreter.get_tensor(detail["index"])
        for detail in interpreter.get_output_details()
    ]
