"""Other fixes by hand.

What people commonly put in the place of an op that a target lacks, beside tfrewrite's result, both under XLA. The
error is the largest absolute difference from the original. The scores are synthetic: 10,000 samples, with normal logits
that are 1.2 higher for the positives.
"""

import functools
import re
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from scipy import special
from sklearn import metrics

import tfrewrite
from benchmarks import _isolation, _runtimes
from benchmarks._errors import number
from benchmarks._page import table
from benchmarks._workloads import integers, normal, uniform


def measure(pattern: str) -> str:
    def cases() -> list[tuple[str, Callable[[], list[str]]]]:
        return [(name, functools.partial(_cells, *rest)) for name, *rest in _cases() if re.search(pattern, name)]

    results = dict(_isolation.results(cases))
    rows = [[name, *cells] for name, cells in results.items() if not isinstance(cells, _isolation.Failure)]
    header = ["original", "error of tfrewrite", "error by hand", "fix by hand"]
    return f"{table(header, rows)}\n\n{_isolation.failures(results)}"


def _cells(target: str, original: Any, arguments: list[np.ndarray], hand_fix: str, by_hand: Any) -> list[str]:
    specs = _runtimes.specs_of(arguments)
    forms = (None, original), (target, tfrewrite.fix(original, target, inputs=arguments)), (target, by_hand)
    wanted, *others = (_runtimes.runner(where, form, specs, arguments)(*arguments)[0] for where, form in forms)
    return [*(number(float(np.abs(y - wanted).max())) for y in others), hand_fix]


def _cases() -> Iterator[tuple[str, str, Callable[..., Any], list[np.ndarray], str, Callable[..., Any]]]:
    for share, shift in ((0.5, 0), (0.01, -8)):
        labels = (uniform(0, 1, 10_000) < share).astype("float32")
        scores = special.expit(normal(10_000) + 1.2 * labels + shift).astype("float32")
        name = f"`roc_auc_score`, {share:.0%} positives, median score {np.median(scores):.1g}"
        yield name, "xla", _exact_auc, [labels, scores], "`keras.metrics.AUC`", keras.metrics.AUC()
    mask = integers(21, 1, 32, 32, 1).astype("float32")
    name = "nearest-neighbour doubling of a mask of 21 classes"
    yield name, "tpu", _doubled("nearest"), [mask], "bilinear resizing", _doubled("bilinear")


def _exact_auc(labels: tf.Tensor, scores: tf.Tensor) -> tf.Tensor:
    return tf.numpy_function(metrics.roc_auc_score, [labels, scores], tf.float64)


def _doubled(method: str) -> Callable[..., tf.Tensor]:
    return lambda x: tf.image.resize(x, [64, 64], method)
