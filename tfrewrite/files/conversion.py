"""Turns the command line's target, `--quantize` and `--inputs` into arguments of `to_tflite`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite import targets
from tfrewrite.files.quantized.request import INT8, INT16
from tfrewrite.report.errors import Error
from tfrewrite.targets.tflite_gpu.target import TFLiteGpu
from tfrewrite.targets.tflite_int8.target import TFLiteInt8
from tfrewrite.targets.tflite_micro.target import TFLiteMicro


def arguments(
    name: str, quantize: str | None, inputs: Sequence[np.ndarray] | None, batch_size: int | None
) -> dict[str, Any]:
    target = targets.resolve(name)
    is_small = isinstance(target, TFLiteInt8 | TFLiteMicro)
    if is_small and quantize not in (None, "int8"):
        raise Error(f"--quantize {quantize} goes with --target tflite. {target.name} uses int16 where it needs it.")
    asked: dict[str, Any] = {"target": name, "inputs": inputs}
    if inputs is not None and is_small:
        asked["inputs"] = tuple(_batches(inputs, batch_size or 1)[0])
    if quantize in ("int8", "int16") or isinstance(target, TFLiteInt8):
        if inputs is None:
            raise Error("a model in integers needs --inputs: real samples, one a row, to calibrate with.")
        asked["representative_dataset"] = lambda: _batches(inputs, batch_size or 1)
    if quantize is not None and not is_small:
        ops = {"int8": [INT8], "int16": [INT16]}.get(quantize)
        spec = tf.lite.TargetSpec(ops, [tf.float16] if quantize == "float16" else None)
        spec.experimental_supported_backends = {"GPU"} if isinstance(target, TFLiteGpu) else set()
        asked.update(target=spec, optimizations=[tf.lite.Optimize.DEFAULT])
    return asked


def _batches(inputs: Sequence[np.ndarray], size: int) -> list[list[np.ndarray]]:
    """Arrays with no common first axis are one sample."""
    lengths = {x.shape[:1] for x in inputs}
    if len(lengths) > 1 or lengths & {(), (0,)}:
        return [list(inputs)]
    starts = range(0, len(inputs[0]), size)
    return [[np.take(x, range(start, start + size), 0, mode="wrap") for x in inputs] for start in starts]
