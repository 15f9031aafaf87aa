"""Waiting for a small fix

Each stage runs once in a new process, after its imports. The classifier has two dense layers and scikit-learn's AUC
as a metric, and is fixed for `xla`. The aims are 3× its first compiled step without that metric when nothing has been
checked before, and 1.5× when all has. Most of the first is XLA's compiler, once for each size of batch that the
checks try.

When all has been checked, what remains is loading the rules, tracing, and translating the metric.

A slow callback makes a slow `fix`, since the checks call it about 50 times. The Dice loss here is a `py_function` that
loops over the 841 windows of a 32×32 mask.
"""

import compileall
import multiprocessing
import os
import re
import tempfile
import time
import warnings
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from sklearn.metrics import roc_auc_score

import tfrewrite
import tfrewrite_rules
from benchmarks._page import table
from benchmarks._timing import duration

_STEP, _COLD, _WARM = "the first compiled step, without the metric", "`fix`, the first time", "`fix`, again"
_LOAD, _RELOAD = "loading it from `.keras`", "loading it again"
_DICE_STEP, _DICE = "a windowed Dice loss: the original's first step", "`fix` of it"
_CHAINS = {"20 `asinh` in a chain, for `tflite`": 20, "200 of them": 200}


@keras.saving.register_keras_serializable("benchmarks")
def auc(labels: tf.Tensor, scores: tf.Tensor) -> tf.Tensor:
    return tf.py_function(roc_auc_score, (labels, scores), tf.float32)


def _windowed_dice(labels: tf.Tensor, scores: tf.Tensor) -> tf.Tensor:
    def of_windows(y: tf.Tensor, p: tf.Tensor) -> tf.Tensor:
        overlaps = []
        for i in range(29):
            for j in range(29):
                a, b = y[:, i : i + 4, j : j + 4], p[:, i : i + 4, j : j + 4]
                overlaps.append((2 * tf.reduce_sum(a * b) + 1) / (tf.reduce_sum(a) + tf.reduce_sum(b) + 1))
        return 1 - tf.reduce_mean(overlaps)

    return tf.ensure_shape(tf.py_function(of_windows, (labels, scores), tf.float32), [])


def measure(pattern: str) -> str:
    for package in (tfrewrite, tfrewrite_rules):  # As pip does. In a clone, each process might compile them anew.
        compileall.compile_dir(package.__path__[0], quiet=1)
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for stages in ([_STEP, _COLD, _WARM, _LOAD, _RELOAD], [_DICE_STEP, _DICE], list(_CHAINS)):
            times = {}
            for stage in stages if re.search(pattern, stages[0]) else ():
                with multiprocessing.get_context("spawn").Pool(1) as pool:
                    times[stage] = pool.apply(_seconds, (stage, folder))
            rows += [[stage, duration(took), f"{took / times[stages[0]]:.1f}×"] for stage, took in times.items()]
    return table(["stage", "time", "against the first of its kind"], rows)


def _classifier(*, plain: bool) -> tuple[keras.Model, np.ndarray]:
    model = keras.Sequential([keras.Input((20,)), keras.layers.Dense(32, "relu"), keras.layers.Dense(1, "sigmoid")])
    model.compile("adam", "binary_crossentropy", metrics=[] if plain else [auc], jit_compile=plain)
    return model, np.random.default_rng(0).normal(size=(32, 20)).astype("float32")


def _segmenter() -> tuple[keras.Model, np.ndarray]:
    layers = [keras.Input((32, 32, 1)), keras.layers.Conv2D(1, 3, padding="same", activation="sigmoid")]
    model = keras.Sequential(layers)
    model.compile("adam", _windowed_dice, jit_compile=False)
    return model, np.random.default_rng(0).normal(size=(4, 32, 32, 1)).astype("float32")


def _seconds(stage: str, folder: str) -> float:
    warnings.simplefilter("ignore")
    os.environ["TFREWRITE_CACHE"] = "off" if stage in _CHAINS else folder
    model, x = _segmenter() if stage in (_DICE_STEP, _DICE) else _classifier(plain=stage == _STEP)
    labels, path = np.float32(x[..., :1] > 0), f"{folder}/model.keras"

    def chain(x: Any) -> Any:
        for _ in range(_CHAINS[stage]):
            x = tf.asinh(x)
        return x

    start = time.perf_counter()
    if stage in (_STEP, _DICE_STEP):
        model.train_on_batch(x, labels)
    elif stage in _CHAINS:
        tfrewrite.fix(chain, "tflite", inputs=x)
    else:
        model = keras.saving.load_model(path) if stage in (_LOAD, _RELOAD) else tfrewrite.fix(model, "xla")
    took = time.perf_counter() - start
    if stage == _COLD:
        model.save(path)
    return took
