"""Cost of fixing

Each stage runs once, in a new process, after a small `fix` that loads the rules. Memory is how far the process's peak
rose above its size at the start of the stage (Linux only). In the chains, one op in 100 is a nearest-neighbour
resize (`tpu`) or a `Cosh` (`tflite`). For `tflite`, the converter is the judge, and runs once before the
rewrite and once after. That, not the rewriting, keeps it above the aim of four traces. For `xla`, the checks trace the
original and the result, run both on the CPU, and compile the result for two batch sizes. That keeps ResNet50 above the
aim of three compilations.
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
from benchmarks._timing import duration, least_times

Stage = Callable[[], object]


def measure(pattern: str) -> str:
    chains = [(10_000, "tpu"), (100_000, "tpu"), (10_000, "tflite")]
    cases = {f"{ops:,} ops, {target}": (_chain, ops, target) for ops, target in chains}
    cases |= {f"ResNet50 with one bad op, {target}": (_resnet, target) for target in ("xla", "tflite")}
    rows = []
    for name, (build, *arguments) in cases.items():
        if re.search(pattern, name):
            measured = [_in_new_process(build, arguments, stage) for stage in _STAGES[build]]
            rows += [
                (name, stage, duration(seconds), f"{seconds / measured[0][0]:.2f}×", memory)
                for stage, (seconds, memory) in zip(_STAGES[build], measured)
            ]
    tables = [table(["subject", "stage", "time", "against the first stage", "peak memory"], rows)] if rows else []
    if re.search(pattern, "U-Net"):
        tables.append(_unet_step())
    return "\n\n".join(tables)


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


_STAGES: dict[Any, list[str]] = {
    _chain: ["trace once", "`fix(verify=False)`"],
    _resnet: ["compile or convert once", "`fix(verify=False)`", "`fix`"],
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


def _unet_step() -> str:
    import tf_keras as keras

    x = image = keras.Input((128, 128, 3))
    skips = []
    for filters in (16, 32, 64):
        skips.append(keras.layers.Conv2D(filters, 3, padding="same", activation="relu")(x))
        x = keras.layers.MaxPooling2D()(skips[-1])
    for skip in reversed(skips):
        x = keras.layers.Concatenate()([keras.layers.UpSampling2D()(x), skip])
        x = keras.layers.Conv2D(skip.shape[-1], 3, padding="same", activation="relu")(x)
    model = keras.Model(image, keras.layers.Conv2D(1, 1, activation="sigmoid")(x))
    model.compile("adam", "binary_crossentropy", jit_compile=False)
    fixed = tfrewrite.fix(model, "tpu", verify=False)
    images = tf.random.stateless_uniform([8, 128, 128, 3], [0, 0])
    steps = [tf.function(one.train_step) for one in (model, fixed)]
    calls = [lambda step=step: step((images, images[..., :1]))["loss"].numpy() for step in steps]
    old, new = least_times(*calls, seconds=15)
    row = ["U-Net, 8 images of 128×128, three levels", duration(old), duration(new), f"{new / old:.2f}×"]
    return table(["train step without XLA", "original", "fixed for `tpu`", "ratio"], [row])
