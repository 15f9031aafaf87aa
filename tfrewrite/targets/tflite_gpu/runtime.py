"""LiteRT's real GPU delegate. It needs a Vulkan driver, for which one in software will do."""

from __future__ import annotations

import functools
import os
import re
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite import quiet
from tfrewrite._tf import tflite_model
from tfrewrite.engine.sandbox import Arrays, Result, on_cpu
from tfrewrite.report.errors import gist
from tfrewrite.targets.base import TargetError

_LEFT_ON_THE_CPU = re.compile(r"^(?!INFO|WARNING|ERROR|VERBOSE)([A-Z][A-Z_0-9]+): (.*)$", re.M)


class Delegated:
    """A model in the delegate, computing in float32."""

    def __init__(self, model: tflite_model.Model) -> None:
        from ai_edge_litert.compiled_model import CompiledModel
        from ai_edge_litert.hardware_accelerator import HardwareAccelerator
        from ai_edge_litert.options import GpuOptions, Options

        self._model = model
        accelerators = HardwareAccelerator.GPU | HardwareAccelerator.CPU
        options = Options(hardware_accelerators=accelerators, gpu_options=GpuOptions(enforce_f32=True))
        with quiet.captured_stderr() as log:
            try:
                self._compiled = CompiledModel.from_buffer(model.content, environment=_environment(), options=options)
            except RuntimeError as error:
                causes = re.findall(r"^(?:ERROR: |└ |E\d{4} .*?\] )(?!\[)(.*)$", log(), re.M)
                raise TargetError(causes[0] if causes else gist(error)) from None
            self.whole = bool(self._compiled.is_fully_accelerated()) or not model.ops
            #: Why the delegate left ops to the CPU, by their names.
            self.refusals: dict[str, str] = {} if self.whole else dict(_LEFT_ON_THE_CPU.findall(log()))

    def __call__(self, sample: Arrays) -> Result:
        try:
            with quiet.captured_stderr():
                inputs, outputs = self._compiled.create_input_buffers(0), self._compiled.create_output_buffers(0)
                for buffer, value in zip(inputs, sample):
                    buffer.write(np.ascontiguousarray(value))
                self._compiled.run_by_index(0, inputs, outputs)
                read = zip(outputs, self._model.outputs)
                return Result([buffer.read(y.size, np.dtype(y.dtype).type).reshape(y.shape) for buffer, y in read])
        except (RuntimeError, ValueError) as error:
            raise TargetError(gist(error)) from None


@functools.cache
def available() -> bool:
    return _tried(tf.negative, np.ones([1, 4], "float32")) is not None


@functools.cache
def has_coarse_sines() -> bool:
    """Vulkan lets a driver's sine and cosine be off by 2**-11, and some use that."""
    angles = np.linspace(-4, 4, 64, dtype="float32")[None]
    sines = _tried(tf.sin, angles) if available() else None
    return sines is not None and not np.allclose(sines, np.sin(angles), rtol=0, atol=2e-6)


def _tried(function: Any, x: np.ndarray) -> np.ndarray | None:
    try:
        with on_cpu(), quiet.captured_stderr(), quiet.silenced():
            concrete = tf.function(lambda x: function(x), autograph=False).get_concrete_function(tf.constant(x))
            content = tf.lite.TFLiteConverter.from_concrete_functions([concrete]).convert()
        delegated = Delegated(tflite_model.read(content))
        return delegated([x]).outputs[0] if delegated.whole else None
    except (ImportError, TypeError, TargetError):  # No ai-edge-litert, one that is too old, or no driver.
        return None


@functools.cache
def _environment() -> Any:
    import ai_edge_litert
    from ai_edge_litert.environment import Environment, EnvironmentOptions

    return Environment.create(options=EnvironmentOptions(runtime_path=os.path.dirname(ai_edge_litert.__file__)))
