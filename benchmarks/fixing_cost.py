"""Cost of fixing

Each stage runs once, in a new process, after a small `fix` that loads the rules. Memory is how far the process's peak
rose above its size at the start of the stage (Linux only). In the chains, one op in 100 is a nearest-neighbour
resize (`tpu`) or a `Cosh` (`tflite`). For `tflite`, the converter is the judge, and runs once before the
rewrite and once after. That, not the rewriting, keeps it above the aim of four traces. For `xla`, the checks trace the
original and the result, run both on the CPU, and compile the result for two batch sizes. That keeps ResNet50 above the
aim of three compilations: in a profile, XLA's compiling and running of the samples takes two fifths of the time.
"""

import multiprocessing
import re
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

import tfrewrite
from benchmarks import _memory
from benchmarks._page import table
from benchmarks._timing import duration

Stage = Callable[[], object]


def measure(pattern: str) -> str:
    chains = [(10_000, "tpu"), (100_000, "tpu"), (10_000, "tflite")]
    cases = {f"{ops:,} ops, {target}": (_chain, ops, target) for ops, target in chains}
    cases |= {f"ResNet50 with one bad op, {target}": (_resnet, target) for target in ("xla", "tflite")}
    cases["ResNet50 as it is, tflite"] = (_needing_nothing,)
    rows = []
    for name, (build, *arguments) in cases.items():
        if re.search(pattern, name):
            measured = [_in_new_process(build, arguments, stage) for stage in _STAGES[build]]
            rows += [
                (name, stage, duration(seconds), f"{seconds / measured[0][0]:.2f}×", memory)
                for stage, (seconds, memory) in zip(_STAGES[build], measured)
            ]
    return table(["subject", "stage", "time", "against the first stage", "peak memory"], rows)


def _chain(ops: int, target: str) -> dict[str, Stage]:
    bad_op = tf.cosh if target == "tflite" else lambda x: tf.image.resize(x[:, ::2, ::2], [4, 4], "nearest")

    def chain(x: tf.Tensor) -> tf.Tensor:
        for i in range(ops):
            x = bad_op(x) if i % 100 == 0 else (tf.tanh, tf.sin, tf.negative)[i % 3](x)
        return x

    function = tf.function(chain, [tf.TensorSpec([None, 4, 4, 1])], autograph=False)
    return {
        "trace once": function.get_concrete_function,
        "`fix(verify=False)`": lambda: tfrewrite.fix(function, target, verify=False),
    }


def _resnet(target: str) -> dict[str, Stage]:
    """The baseline is the same network without the bad op, since with it nothing compiles."""
    import keras

    keras.utils.set_random_seed(0)
    plain = keras.applications.ResNet50(weights=None, classifier_activation=None)
    bad_op = tf.cosh if target == "tflite" else lambda x: tf.numpy_function(np.tanh, [x], x.dtype)
    model = keras.Model(plain.input, keras.layers.Lambda(bad_op, output_shape=(1000,))(plain.output))
    x = np.random.default_rng(0).uniform(size=(1, 224, 224, 3)).astype("float32")

    def once() -> object:
        function = tf.function(lambda x: plain(x), [tf.TensorSpec([None, 224, 224, 3])], jit_compile=target == "xla")
        if target == "xla":
            return function(x)
        return tf.lite.TFLiteConverter.from_concrete_functions([function.get_concrete_function()]).convert()

    return {
        "compile or convert once": once,
        "`fix(verify=False)`": lambda: tfrewrite.fix(model, target, inputs=x, training=False, verify=False),
        "`fix`": lambda: tfrewrite.fix(model, target, inputs=x, training=False),
    }


def _needing_nothing() -> dict[str, Stage]:
    import keras

    keras.utils.set_random_seed(0)
    model = keras.applications.ResNet50(weights=None, classifier_activation=None)
    x = np.random.default_rng(0).uniform(size=(1, 224, 224, 3)).astype("float32")
    return {
        "the plain converter": lambda: tf.lite.TFLiteConverter.from_keras_model(model).convert(),
        "`to_tflite`": lambda: tfrewrite.to_tflite(model, x),
    }


_STAGES: dict[Any, list[str]] = {
    _chain: ["trace once", "`fix(verify=False)`"],
    _resnet: ["compile or convert once", "`fix(verify=False)`", "`fix`"],
    _needing_nothing: ["the plain converter", "`to_tflite`"],
}


def _in_new_process(build: Any, arguments: list[Any], stage: str) -> tuple[float, str]:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_timed, (build, arguments, stage))


def _timed(build: Any, arguments: list[Any], stage: str) -> tuple[float, str]:
    for target in ("tflite", "xla"):
        tfrewrite.fix(tf.cosh, target, inputs=np.ones(2, "float32"))
    run = build(*arguments)[stage]
    start = time.perf_counter()
    memory = _memory.rise(run)
    return time.perf_counter() - start, memory
