"""Judges cases from outside: each is compiled for the target, run, and compared with its ordinary run."""

import collections
import functools
import importlib
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

import tfrewrite
from benchmarks import _isolation, _runtimes
from benchmarks._page import table

_RTOL, _HALF_RTOL = 2e-4, 2e-2
_DRAWS = 8
_TITLES = {
    "ops": "a census of TensorFlow's numeric API",
    "xla_reports": "models of the kinds reported to fail under XLA",
    "tflite_reports": "models of the kinds reported to fail in TFLite",
    "callbacks": "Python callbacks",
}
RIGHT, REFUSED, FAILS, WRONG = "right", "refused", "fails", "wrong"


def tables(target: str, modules: Sequence[str], pattern: str) -> str:
    rows, others = [], collections.defaultdict(list)
    for module in modules:
        before, after = collections.Counter(), collections.Counter()
        for name, result in _isolation.results(functools.partial(_cases, module, target, pattern)):
            verdicts = (FAILS, FAILS) if isinstance(result, _isolation.Failure) else result
            before[verdicts[0]] += 1
            after[verdicts[1]] += 1
            others[verdicts[1]].append(name)
        counts = [before[RIGHT], before[WRONG], *(after[verdict] for verdict in (RIGHT, REFUSED, FAILS, WRONG))]
        rows.append([f"{_TITLES[module]} (`{module}.py`)", after.total(), *counts])
    header = ["cases", "count", "right without", "wrong without", "right with", "refused", "fails", "wrong with"]
    lists = [f"{kind.capitalize()}: {', '.join(others[kind])}." for kind in (REFUSED, FAILS, WRONG) if others[kind]]
    return "\n\n".join([table(header, rows), *lists])


class _Case:
    def __init__(self, name: str, build: Callable[[], Any], random: bool) -> None:
        self.name, self._build, self._random = name, build, random

    def verdicts(self, target: str) -> tuple[str, str]:
        """Without tfrewrite, and with it."""
        subject, example = self._build()
        declared = subject.inputs if _is_model(subject) else getattr(subject, "input_signature", None)
        specs = _runtimes.specs_of(example, declared and [x.shape for x in declared])
        samples = [example, _unseen(example)]
        answers = [[*map(np.asarray, tf.nest.flatten(_called(subject)(*map(tf.constant, x))))] for x in samples]
        without = self._verdict(
            target, subject if _is_model(subject) else tf.function(subject), specs, samples, answers
        )
        try:
            fixed = tfrewrite.fix(subject, target, inputs=example)
        except Exception as error:
            return without, REFUSED if isinstance(error, tfrewrite.Error) else FAILS
        return without, self._verdict(target, fixed, specs, samples, answers)

    def _verdict(self, target: str, subject: Any, specs: Any, samples: list[Any], answers: list[Any]) -> str:
        try:
            run = _runner(target, _called(subject), specs, samples[0])
            results = [run(*sample) for sample in samples]
            draws = [run(*samples[0]) for _ in range(_DRAWS if self._random else 0)]
        except Exception:
            return FAILS
        if self._random:
            varies = not all(_agree(draw, results[0], _RTOL) for draw in draws)
            return RIGHT if varies and [*map(np.shape, results[0])] == [*map(np.shape, answers[0])] else WRONG
        rtol = _HALF_RTOL if re.search("half$|float16", self.name) else _RTOL
        return RIGHT if all(_agree(got, wanted, rtol) for got, wanted in zip(results, answers)) else WRONG


def _cases(name: str, target: str, pattern: str) -> list[tuple[str, Callable[[], tuple[str, str]]]]:
    module = importlib.import_module(f"benchmarks.cases.{name}")
    functions = {key.removeprefix("case_"): build for key, build in vars(module).items() if key.startswith("case_")}
    return [
        (key, functools.partial(_Case(key, build, key in getattr(module, "RANDOM", ())).verdicts, target))
        for key, build in getattr(module, "CASES", functions).items()
        if re.search(pattern, f"{name}/{key}") and not (key.endswith("_grad") and target.startswith("tflite"))
    ]


def _runner(target: str, function: Callable[..., Any], specs: Any, example: Any) -> _runtimes.Runner:
    if target.startswith("tflite"):
        return _runtimes.runner(target, function, specs, example)
    if target == "tpu":
        compiled = tf.function(function, jit_compile=True, autograph=False)
        compiled.experimental_get_compiler_ir(*map(tf.constant, example))(stage="hlo", platform_name="TPU")
    return _runtimes.runner(None if target == "tpu" else target, function, _runtimes.specs_of(example), example)


def _is_model(subject: Any) -> bool:
    return hasattr(subject, "layers")


def _called(subject: Any) -> Callable[..., Any]:
    if _is_model(subject):
        return lambda *inputs: subject(list(inputs) if len(inputs) > 1 else inputs[0], training=False)
    return lambda *inputs: subject(*inputs)


def _unseen(example: Sequence[Any]) -> list[np.ndarray]:
    """Other valid inputs, so that an answer baked in from the example shows."""
    arrays = [np.asarray(x) for x in example]
    real = [i for i, x in enumerate(arrays) if x.dtype.kind == "f" and not np.array_equal(x, x.round(), equal_nan=True)]
    for i in real:
        arrays[i] = np.asarray(arrays[i] * (0.98 + 0.015 * np.sin(997.0 * arrays[i])), arrays[i].dtype)
    if real and arrays[real[-1]].ndim:
        arrays[real[-1]] = np.roll(arrays[real[-1]], 1, 0)
    return arrays


def _agree(got: list[np.ndarray], wanted: list[np.ndarray], rtol: float) -> bool:
    def same(a: np.ndarray, b: np.ndarray) -> bool:
        if a.shape != b.shape or b.dtype.kind in "biuSUO":
            return np.array_equal(a, b)
        sizes = np.abs(b[np.isfinite(b) & (b != 0)])
        return np.allclose(a, b, rtol, rtol * float(np.median(sizes) if sizes.size else 0) + 1e-7, equal_nan=True)

    return len(got) == len(wanted) and all(map(same, got, wanted))
