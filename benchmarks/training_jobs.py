"""Whole training jobs

Each job trains as it has to without tfrewrite, uncompiled, and then fixed for `xla` and compiled. Both start from the
same weights, on the same synthetic batches. A step's time is that of the best epoch, with all that `fit` or the loop
adds. *Difference* is the relative one between the losses of the first epoch. *Plain XLA* is the same job without the
part that XLA can't run, compiled by TensorFlow alone: it shows what the compiler itself gains or loses on a CPU.
"""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf
from scipy import optimize
from sklearn import metrics

import tfrewrite
from benchmarks import _isolation
from benchmarks._errors import number
from benchmarks._page import table
from benchmarks._timing import duration, least_times
from benchmarks._workloads import integers, normal, uniform

ORIGINAL, FIXED, PLAIN = range(3)
#: Trains for an epoch, and gives its loss.
Epoch = Callable[[], float]


@dataclass(frozen=True)
class Job:
    name: str
    build: Callable[[int, int], Epoch]
    steps: int


def _fitting(model: Any, way: int, x: np.ndarray, y: np.ndarray, steps: int, **options: Any) -> Epoch:
    data = tf.data.Dataset.from_tensors((x, y)).repeat(steps)
    model = tfrewrite.fix(model, "xla", inputs=data, **options) if way == FIXED else model
    return lambda: model.fit(data, shuffle=False, verbose=0).history["loss"][0]


def _dense(keras: Any, outputs: int, activation: str | None = None) -> Any:
    keras.utils.set_random_seed(0)
    hidden = [keras.layers.Dense(128, "relu") for _ in range(2)]
    return keras.Sequential([keras.Input((64,)), *hidden, keras.layers.Dense(outputs, activation)])


def _auc(labels: tf.Tensor, scores: tf.Tensor) -> tf.Tensor:
    return tf.py_function(metrics.roc_auc_score, (labels, scores), tf.float32)


def _with_auc(way: int, steps: int) -> Epoch:
    import tf_keras  # Keras 3 can't fit with this metric at all.

    model = _dense(tf_keras, 1, "sigmoid")
    model.compile("adam", "binary_crossentropy", [] if way == PLAIN else [_auc], jit_compile=way == PLAIN)
    return _fitting(model, way, normal(256, 64), integers(2, 256, 1).astype("float32"), steps)


def _macro_f1(labels: tf.Tensor, logits: tf.Tensor) -> float:
    return metrics.f1_score(labels.numpy(), logits.numpy().argmax(-1), average="macro")


def _run_eagerly(way: int, steps: int) -> Epoch:
    import keras

    model, loss = _dense(keras, 10), keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    options = {"jit_compile": True} if way == PLAIN else {"metrics": [_macro_f1], "run_eagerly": True}
    model.compile("adam", loss, **options)
    return _fitting(model, way, normal(256, 64), integers(10, 256), steps)


def _unet(way: int, steps: int) -> Epoch:
    import tf_keras as keras

    keras.utils.set_random_seed(0)
    x = image = keras.Input((64, 64, 3))
    skips = []
    for filters in (16, 32, 64):
        skips.append(keras.layers.Conv2D(filters, 3, padding="same", activation="relu")(x))
        x = keras.layers.MaxPooling2D()(skips[-1])
    for skip in reversed(skips):
        larger = tf.repeat(tf.repeat(x, 2, 1), 2, 2) if way == PLAIN else keras.layers.UpSampling2D()(x)
        x = keras.layers.Conv2D(skip.shape[-1], 3, padding="same", activation="relu")(tf.concat([larger, skip], -1))
    model = keras.Model(image, keras.layers.Conv2D(1, 1, activation="sigmoid")(x))
    model.compile("adam", "binary_crossentropy", jit_compile=way == PLAIN)
    images = uniform(0, 1, 8, 64, 64, 3)
    return _fitting(model, way, images, np.float32(images[..., :1] > 0.5), steps)


def _matched(costs: np.ndarray) -> np.ndarray:
    return np.stack([optimize.linear_sum_assignment(cost)[1] for cost in costs]).astype("int32")


def _set_prediction(way: int, steps: int) -> Epoch:
    import keras

    model = _dense(keras, 10 * 4)
    optimizer = keras.optimizers.Adam()
    optimizer.build(model.trainable_variables)

    def step(x: tf.Tensor, boxes: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            found = tf.reshape(model(x), boxes.shape)
            costs = tf.reduce_sum(tf.square(boxes[:, :, None] - found[:, None]), -1)
            order = tf.argmin(costs, 2) if way == PLAIN else tf.numpy_function(_matched, [costs], tf.int32)
            picked = tf.gather(found, tf.ensure_shape(order, boxes.shape[:2]), batch_dims=1)
            loss = tf.reduce_mean(tf.square(picked - boxes))
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        return loss

    batch = tf.constant(normal(16, 64)), tf.constant(uniform(0, 1, 16, 10, 4))
    run = tf.function(step, jit_compile=way != ORIGINAL)
    run = tfrewrite.fix(run, "xla", inputs=batch) if way == FIXED else run
    return lambda: float(np.mean([run(*batch) for _ in range(steps)]))


def _temperature(logits: np.ndarray) -> np.float32:
    """At which the mean of the largest probability is a half."""
    gaps = np.float64(logits - logits.max(1, keepdims=True))
    return np.float32(optimize.brentq(lambda t: np.mean(1 / np.exp(gaps / t).sum(1)) - 0.5, 1e-3, 1e3))


def _calibrated_loss(labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    temperature = tf.reshape(tf.numpy_function(_temperature, [tf.stop_gradient(logits)], tf.float32), [])
    return _cross_entropy(labels, logits / temperature)


def _cross_entropy(labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    return tf.nn.sparse_softmax_cross_entropy_with_logits(tf.cast(labels, tf.int32), logits)


def _on_host(way: int, steps: int) -> Epoch:
    import keras

    model = _dense(keras, 10)
    model.compile("adam", _cross_entropy if way == PLAIN else _calibrated_loss, jit_compile=way == PLAIN)
    return _fitting(model, way, normal(256, 64), integers(10, 256), steps, fallback="host")


_JOBS = [
    Job("dense layers with scikit-learn's AUC in a `py_function`, batches of 256", _with_auc, 100),
    Job("the same with its macro F1, under `run_eagerly=True`", _run_eagerly, 30),
    Job("a U-Net with `UpSampling2D`, 8 images of 64×64", _unet, 4),
    Job("a custom loop with SciPy's assignment of 10 boxes, batches of 16", _set_prediction, 20),
    Job('a loss that calls SciPy\'s `brentq`, with `fallback="host"`', _on_host, 20),
]


def measure(pattern: str) -> str:
    cases = [(job.name, functools.partial(_cells, job)) for job in _JOBS if re.search(pattern, job.name)]
    results = dict(_isolation.results(lambda: cases, seconds=300))
    rows = [[name, *cells] for name, cells in results.items() if not isinstance(cells, _isolation.Failure)]
    header = ["job", "a step, original", "fixed", "gain", "difference", "plain XLA"]
    return f"{table(header, rows)}\n\n{_isolation.failures(results)}"


def _cells(job: Job) -> list[str]:
    epochs = [job.build(way, job.steps) for way in (ORIGINAL, FIXED, PLAIN)]
    difference = abs(epochs[FIXED]() / epochs[ORIGINAL]() - 1)
    old, new, plain = (seconds / job.steps for seconds in least_times(*epochs, seconds=4))
    return [duration(old), duration(new), f"{old / new:.1f}×", number(difference), duration(plain)]
