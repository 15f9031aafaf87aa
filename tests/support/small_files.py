"""Runs files for small devices in the real interpreters, with nothing of tfrewrite."""

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from tflite_micro.python.tflite_micro import runtime


def rows(samples):
    return lambda: ([row[None]] for row in samples)


def ops(content):
    names = [op["op_name"] for op in Interpreter(model_content=bytes(content))._get_ops_details()]
    return [name for name in names if name != "DELEGATE"]


def dtypes(content):
    return {np.dtype(tensor["dtype"]).name for tensor in Interpreter(model_content=bytes(content)).get_tensor_details()}


def answers(content, samples, arena=None):
    """One row at a time, in real numbers. With an arena's size, it runs in TFLite Micro."""
    interpreter = Interpreter(model_content=bytes(content))
    (given,), (taken,) = interpreter.get_input_details(), interpreter.get_output_details()
    micro = arena and runtime.Interpreter.from_bytes(bytes(content), arena_size=arena)
    interpreter.allocate_tensors()
    results = []
    for row in samples:
        scale, zero = given["quantization"]
        if scale:
            row = np.clip(np.round(row / scale + zero), np.iinfo(given["dtype"]).min, np.iinfo(given["dtype"]).max)
        row = row[None].astype(given["dtype"])
        if micro:
            micro.set_input(row, 0)
            micro.invoke()
        else:
            interpreter.set_tensor(given["index"], row)
            interpreter.invoke()
        scale, zero = taken["quantization"]
        result = micro.get_output(0) if micro else interpreter.get_tensor(taken["index"])
        results.append((result.astype("float32") - zero) * (scale or 1))
    return np.concatenate(results)


def noise(got, want):
    return float(np.sqrt(np.mean((got - np.asarray(want)) ** 2)) / np.std(want))
