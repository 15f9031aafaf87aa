"""Trained models in integers

Four small Keras models are trained on 1,200 of scikit-learn's handwritten digits (from the UCI repository, by E.
Alpaydin and C. Kaynak), calibrated on 300 of those, and tested on the other 597. For the spectrogram, an image's 64
pixels are read as one signal. *Plain* is `TFLiteConverter` alone, asked for integers only. The share on the NPU is
that of the ops as Arm's Vela compiler counts them; nothing ran on one. An Ethos-U55 has no gather, so it leaves each
table to the CPU.
"""

import functools
import importlib.util
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from sklearn.datasets import load_digits

import tfrewrite
from benchmarks import _isolation
from benchmarks._page import Unavailable, table
from benchmarks._timing import duration, least_times

L = keras.layers
_TRAINING, _CALIBRATION = 1200, 300
_NPUS = {"Ethos-U55": "ethos-u55-128", "Ethos-U85": "ethos-u85-256"}


def _convolutions(x: Any) -> Any:
    x = L.Conv2D(12, 3, activation="mish")(L.Reshape((8, 8, 1))(x))
    return L.Flatten()(L.Conv2D(16, 3, 2, activation="selu")(x))


def _attention(x: Any) -> Any:
    x = L.Dense(24, "softplus")(x)
    return L.Flatten()(L.Dense(12, "gelu")(L.LayerNormalization()(x + L.MultiHeadAttention(2, 12)(x, x))))


def _spectrogram(x: Any) -> Any:
    spectra = L.Lambda(lambda x: tf.math.log(tf.abs(tf.signal.stft(x, 16, 4)) + 0.05))(L.Flatten()(x))
    return L.Dense(48, "relu")(L.Flatten()(spectra))


_MODELS = {
    "convolutions with Mish and SELU": _convolutions,
    "GRU over the rows": lambda x: L.GRU(48)(x),
    "attention, softplus, GELU": _attention,
    "log spectrogram": _spectrogram,
}


def measure(pattern: str) -> str:
    if importlib.util.find_spec("ethosu") is None:
        raise Unavailable("ethos-u-vela")
    cases = [(name, functools.partial(_cells, body)) for name, body in _MODELS.items() if re.search(pattern, name)]
    results = dict(_isolation.results(lambda: cases, seconds=300))
    rows = [[name, *cells] for name, cells in results.items() if not isinstance(cells, _isolation.Failure)]
    header = ["model", "plain", "accuracy, float → int8", "bytes", "a call", *_NPUS]
    return f"{table(header, rows)}\n\n{_isolation.failures(results)}"


def _cells(body: Callable[[Any], Any]) -> list[str]:
    keras.utils.set_random_seed(0)
    digits = load_digits()
    images, labels = np.float32(digits.images / 16), digits.target
    x = keras.Input((8, 8))
    model = keras.Model(x, L.Dense(10)(body(x)))
    model.compile(keras.optimizers.Adam(5e-3), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.fit(images[:_TRAINING], labels[:_TRAINING], epochs=25, verbose=0)
    samples = lambda: ([image[None]] for image in images[:_CALIBRATION])
    files = [
        tfrewrite.to_tflite(model, images[:1], batch_size=1),
        tfrewrite.to_tflite(model, images[:1], "tflite-int8", representative_dataset=samples),
    ]
    interpreters = [Interpreter(model_content=bytes(content), num_threads=1) for content in files]
    scores = [f"{np.mean(_classes(each, images[_TRAINING:]) == labels[_TRAINING:]):.1%}" for each in interpreters]
    times = map(duration, least_times(*(each.invoke for each in interpreters)))
    figures = scores, (f"{len(content):,}" for content in files), times
    plain = _plain(model, images[:_CALIBRATION])
    return [plain, *map(" → ".join, figures), *(_share_on(npu, files[1]) for npu in _NPUS.values())]


def _classes(interpreter: Interpreter, images: np.ndarray) -> np.ndarray:
    runner = interpreter.get_signature_runner()
    ((name, detail),) = runner.get_input_details().items()
    scale, zero = detail["quantization"]
    given = np.int8(np.clip(np.round(images / scale + zero), -128, 127)) if scale else images
    return np.array([next(iter(runner(**{name: image[None]}).values())).argmax() for image in given])


def _plain(model: keras.Model, images: np.ndarray) -> str:
    """In a new process, since it can crash."""
    script = """if True:
        import sys, numpy as np, tensorflow as tf
        converter = tf.lite.TFLiteConverter.from_saved_model(sys.argv[1])
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: ([x[None]] for x in np.load(sys.argv[2]))
        converter.inference_input_type = converter.inference_output_type = tf.int8
        tensors = tf.lite.Interpreter(model_content=converter.convert()).get_tensor_details()
        sys.exit(2 * any(tensor["dtype"] == np.float32 for tensor in tensors))"""
    with tempfile.TemporaryDirectory() as folder:
        model.export(f"{folder}/model", verbose=False, input_signature=[tf.TensorSpec([1, 8, 8])])
        np.save(f"{folder}/x.npy", images)
        done = subprocess.run([sys.executable, "-c", script, f"{folder}/model", f"{folder}/x.npy"], capture_output=True)
    return {0: "converts", 1: "refuses", 2: "leaves floats"}.get(done.returncode, "crashes")


def _share_on(npu: str, content: bytes) -> str:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.tflite").write_bytes(content)
        command = [sys.executable, "-m", "ethosu.vela", "model.tflite", "--accelerator-config", npu]
        printed = subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout
    share = re.search(r"NPU operators = \d+ \(([\d.]+)%\)", printed)
    return f"{float(share[1]):.0f}%" if share else "Vela fails"
