"""Metrics in Python callbacks.

A callback in a `tf.function`, beside its translation under XLA. Each time includes the call of the function. Labels and
scores are synthetic, and the scores have three decimals, so there are ties. Memory is how far the process's peak rose
in the first call, which also compiles (Linux only). The *floor* is a compiled function that only sorts the scores, for
the AUC, or only reads its inputs, for the others.
"""

import functools
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from scipy import special
from sklearn import metrics

import tfrewrite
from benchmarks import _isolation, _memory, _runtimes
from benchmarks._errors import number
from benchmarks._page import table
from benchmarks._timing import duration, least_times
from benchmarks._workloads import integers, normal


def _scores(count: int) -> list[np.ndarray]:
    labels = integers(2, count).astype("float32")
    return [labels, special.expit(normal(count, seed=1) + labels).round(3)]


def _classes(count: int) -> list[np.ndarray]:
    labels = integers(10, count)
    return [labels, normal(count, 10, seed=1) + 2 * np.eye(10, dtype="float32")[labels]]


def _binary_f1(labels: np.ndarray, scores: np.ndarray) -> Any:
    return metrics.f1_score(labels, scores > 0.5)


def _macro_f1(labels: np.ndarray, logits: np.ndarray) -> Any:
    return metrics.f1_score(labels, logits.argmax(-1), average="macro")


def _iou(labels: np.ndarray, scores: np.ndarray) -> Any:
    truth, found = labels > 0, scores > 0.5
    union = np.logical_or(truth, found).sum()
    return np.logical_and(truth, found).sum() / union if union else 1.0


_CASES = [
    *(("`roc_auc_score`", metrics.roc_auc_score, _scores, count) for count in (1024, 100_000, 1_000_000, 10_000_000)),
    ("`f1_score`, binary", _binary_f1, _scores, 1024),
    ("`f1_score`, macro over 10 classes", _macro_f1, _classes, 1024),
    *(("IoU in NumPy", _iou, _scores, count) for count in (1024, 1_000_000)),
]


def measure(pattern: str) -> str:
    cases = [
        (f"{name} of {count:,}", functools.partial(_cells, callback, inputs(count)))
        for name, callback, inputs, count in _CASES
        if re.search(pattern, name)
    ]
    # A process each, so that no case reuses the memory that an earlier one freed.
    results = {
        name: dict(_isolation.results(lambda case=(name, run): [case], seconds=300))[name] for name, run in cases
    }
    rows = [[name, *cells] for name, cells in results.items() if not isinstance(cells, _isolation.Failure)]
    header = ["metric, and samples", "callback", "translated", "gain", "floor", "difference", "memory"]
    return f"{table(header, rows)}\n\n{_isolation.failures(results)}"


def _cells(callback: Callable[..., Any], arguments: list[np.ndarray]) -> list[str]:
    def metric(*tensors: tf.Tensor) -> tf.Tensor:
        return tf.numpy_function(callback, tensors, tf.float64)

    specs, tensors = _runtimes.specs_of(arguments), [*map(tf.constant, arguments)]
    fixed = tfrewrite.fix(metric, "xla", inputs=specs, verify=False, training=False)
    forms = _runtimes.traced(metric, specs), _runtimes.traced(fixed, specs, xla=True)
    old, new = (lambda form=form: form(*tensors)[0].numpy() for form in forms)
    memory = _memory.rise(new)
    difference = abs(new() - old())
    floor = _runtimes.traced(_sorting if callback is metrics.roc_auc_score else _reading, specs, xla=True)
    before, after, least = least_times(old, new, lambda: floor(*tensors)[0].numpy(), seconds=1)
    return [duration(before), duration(after), f"{before / after:.1f}×", duration(least), number(difference), memory]


def _sorting(labels: tf.Tensor, scores: tf.Tensor) -> tf.Tensor:
    """The scores are positive, so their bits are in the same order. XLA sorts integers fastest."""
    return tf.math.top_k(tf.bitcast(scores, tf.int32), scores.shape[0]).indices


def _reading(labels: tf.Tensor, scores: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.reduce_max(labels), tf.float32) + tf.reduce_max(scores)
