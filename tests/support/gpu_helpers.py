"""Runs a converted model in LiteRT's real GPU delegate, with none of tfrewrite's own machinery."""

import functools

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.hardware_accelerator import HardwareAccelerator
from ai_edge_litert.interpreter import Interpreter
from ai_edge_litert.options import GpuOptions, Options
from helpers import convert


def converted(function, *args):
    return convert(lambda *a: tf.nest.flatten(function(*a)), *(tf.TensorSpec(x.shape, x.dtype) for x in args))


def in_delegate(content, *args):
    """The outputs; None if any op is left to the CPU."""
    both = HardwareAccelerator.GPU | HardwareAccelerator.CPU
    model = CompiledModel.from_buffer(
        content, options=Options(hardware_accelerators=both, gpu_options=GpuOptions(enforce_f32=True))
    )
    if not model.is_fully_accelerated():
        return None
    inputs, outputs = model.create_input_buffers(0), model.create_output_buffers(0)
    for buffer, value in zip(inputs, args):
        buffer.write(np.ascontiguousarray(value))
    model.run_by_index(0, inputs, outputs)
    details = Interpreter(model_content=content).get_output_details()
    return [b.read(int(np.prod(d["shape"])), d["dtype"]).reshape(d["shape"]) for b, d in zip(outputs, details)]


@functools.cache
def _has_driver():
    x = np.ones([1, 4], "float32")
    try:
        return in_delegate(converted(tf.exp, x), x) is not None
    except RuntimeError:
        return False


def require_driver():
    if not _has_driver():
        pytest.skip("the real GPU delegate needs a Vulkan driver; .ci/install-vulkan installs one in software")
