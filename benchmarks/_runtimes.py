"""Runs a function of tensors in each real runtime, with none of tfrewrite's own machinery."""

import contextlib
import os
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

Runner = Callable[..., list[np.ndarray]]


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    """The converter and the delegates write straight to file descriptor 2."""
    tf.get_logger().setLevel("ERROR")
    with tempfile.TemporaryFile("w+") as log, warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        saved = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(saved, 2)
            os.close(saved)


def specs_of(arguments: Sequence[Any], shapes: Sequence[Any] | None = None) -> list[tf.TensorSpec]:
    tensors = [tf.constant(x) for x in arguments]
    shapes = shapes or [x.shape for x in tensors]
    return [tf.TensorSpec(shape, x.dtype, f"input_{i}") for i, (x, shape) in enumerate(zip(tensors, shapes))]


def traced(function: Callable[..., Any], specs: Sequence[tf.TensorSpec], *, xla: bool = False) -> Any:
    """A concrete function that gives a flat list."""
    flat = tf.function(lambda *a: tf.nest.flatten(function(*a)), autograph=False, jit_compile=xla)
    return flat.get_concrete_function(*specs)


def converted(function: Callable[..., Any], specs: Sequence[tf.TensorSpec]) -> bytes:
    concrete, owner = traced(function, specs), tf.Module()
    owner.held, graph = list(concrete.variables), concrete.graph.as_graph_def()
    nodes = [*graph.node, *(node for body in graph.library.function for node in body.node_def)]
    # With no owner the converter freezes the weights, which Keras 3 models need, and which a write forbids.
    writes = any(node.op.startswith("Assign") for node in nodes)
    return tf.lite.TFLiteConverter.from_concrete_functions([concrete], owner if writes else None).convert()


class Lite:
    """A TFLite interpreter with one thread, and its inputs set."""

    def __init__(self, content: bytes, arguments: Sequence[Any]) -> None:
        from ai_edge_litert.interpreter import Interpreter  # The TPU sections run without it.

        self._interpreter = Interpreter(model_content=content, num_threads=1)
        self._arguments = [np.asarray(x) for x in arguments]
        details = self._interpreter.get_input_details()
        if all(detail["name"].startswith("serving_default_input_") for detail in details):
            details.sort(key=lambda detail: detail["name"])  # A signature lists them in any order.
        self._inputs = [detail["index"] for detail in details]
        self._outputs = [detail["index"] for detail in self._interpreter.get_output_details()]
        for index, x in zip(self._inputs, self._arguments):
            self._interpreter.resize_tensor_input(index, x.shape, strict=True)
        self._interpreter.allocate_tensors()
        self.invoke = self._interpreter.invoke

    def __call__(self, *arguments: Any) -> list[np.ndarray]:
        """Other `arguments` must have the same shapes."""
        for index, x in zip(self._inputs, arguments or self._arguments):
            self._interpreter.set_tensor(index, np.asarray(x))
        self.invoke()
        return [self._interpreter.get_tensor(index) for index in self._outputs]


def runner(target: str | None, function: Callable[..., Any], specs: Sequence[tf.TensorSpec], example: Any) -> Runner:
    """Runs the function on arguments shaped like `example`: on the target, or for None with TensorFlow's kernels."""
    if target == "tflite":
        return Lite(converted(function, specs), example)
    if target == "tflite-gpu":
        return _on_gpu_delegate(converted(function, specs_of(example)))
    concrete = traced(function, specs, xla=target is not None)
    return lambda *arguments: [np.asarray(y) for y in concrete(*map(tf.constant, arguments))]


def has_gpu_delegate() -> bool:
    """May raise or crash where there is none."""
    one = [np.ones((1, 4), "float32")]
    return bool(runner("tflite-gpu", tf.tanh, specs_of(one), one)(*one))


def _on_gpu_delegate(content: bytes) -> Runner:
    """In single precision, with no op left to the CPU."""
    from ai_edge_litert import compiled_model, hardware_accelerator, interpreter, options

    on = hardware_accelerator.HardwareAccelerator
    settings = options.Options(hardware_accelerators=on.GPU | on.CPU, gpu_options=options.GpuOptions(enforce_f32=True))
    model = compiled_model.CompiledModel.from_buffer(content, options=settings)
    if not model.is_fully_accelerated():
        raise RuntimeError("the delegate leaves ops on the CPU")
    details = interpreter.Interpreter(model_content=content).get_output_details()

    def run(*arguments: Any) -> list[np.ndarray]:
        inputs, outputs = model.create_input_buffers(0), model.create_output_buffers(0)
        for buffer, x in zip(inputs, arguments):
            buffer.write(np.ascontiguousarray(x))
        model.run_by_index(0, inputs, outputs)
        return [y.read(int(np.prod(d["shape"])), d["dtype"]).reshape(d["shape"]) for y, d in zip(outputs, details)]

    return run


def gradient(function: Callable[..., Any]) -> Callable[..., list[tf.Tensor]]:
    """For each float argument, of an uneven sum: a plain one lets the compiler fold the gradient op away."""

    def gradients(*arguments: tf.Tensor) -> list[tf.Tensor]:
        sources = [x for x in arguments if x.dtype.is_floating]
        with tf.GradientTape() as tape:
            tape.watch(sources)
            outputs = [y for y in tf.nest.flatten(function(*arguments)) if y.dtype.is_floating]
            loss = tf.add_n([tf.cast(tf.reduce_sum(y * _uneven(y)), tf.float32) for y in outputs])
        return [tf.convert_to_tensor(g) for g in tape.gradient(loss, sources, unconnected_gradients="zero")]

    return gradients


def _uneven(y: tf.Tensor) -> tf.Tensor:
    return tf.reshape(tf.cast(tf.range(tf.size(y)) % 13 + 2, y.dtype), tf.shape(y)) / 8
