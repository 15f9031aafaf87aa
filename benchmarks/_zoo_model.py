"""Converts one model of the zoo both ways, in a process of its own. It prints a line of JSON after each step."""

import itertools
import json
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

import tfrewrite
from benchmarks import _runtimes
from benchmarks._timing import least_times
from benchmarks.cases import zoo

_RTOL = 1e-3
Arrays = Sequence[np.ndarray]


class _Subject:
    """The model in the case's form: what the user hands over, how they would convert it alone, and how it runs."""

    def __init__(self, case: zoo.Case, folder: Path, example: Arrays) -> None:
        tf.keras.utils.set_random_seed(0)
        self.given, self.example = case.build(), tuple(example)
        if case.form != zoo.OBJECT and not isinstance(self.given, Path):
            self.given = _saved(self.given, case.form, folder, example)
        converters = tf.lite.TFLiteConverter
        if case.form == zoo.SAVED:
            self._loaded = tf.saved_model.load(str(self.given))
            function = self._loaded.signatures["serving_default"]
            self.run = lambda x: function(**dict(zip(function.structured_input_signature[1], x)))
            self.converter = lambda: converters.from_saved_model(str(self.given))
        elif case.form == zoo.FROZEN:
            self._frozen(case.ends, case.feeds)
        elif isinstance(self.given, tf.types.experimental.PolymorphicFunction):
            self.run = lambda x: self.given(*x)
            self.converter = lambda: converters.from_concrete_functions([self.given.get_concrete_function()])
        else:
            load = lambda: tf.keras.models.load_model(self.given, compile=False)
            model = load() if isinstance(self.given, Path) else self.given
            self.run = lambda x: model(x if len(x) > 1 else x[0], training=False)
            self.converter = lambda: converters.from_keras_model(load() if isinstance(self.given, Path) else model)

    def _frozen(self, ends: Sequence[Sequence[str]], feeds: dict[str, Any]) -> None:
        definition = tf.compat.v1.GraphDef.FromString(self.given.read_bytes())
        whole = tf.compat.v1.wrap_function(lambda: tf.graph_util.import_graph_def(definition, name=""), [])
        ops = whole.graph.get_operations()
        inputs = [op for op in ops if op.name in ends[0]] if ends else [op for op in ops if op.type == "Placeholder"]
        outputs = [op for op in ops if op.name in ends[1]] if ends else ops[-1:]
        shapes = {op.name: list(x.shape) for op, x in zip(inputs, self.example)}
        with tf.Graph().as_default() as graph:
            tf.graph_util.import_graph_def(definition, name="")
        session, fetched = tf.compat.v1.Session(graph=graph), [f"{op.name}:0" for op in outputs]
        fed = lambda x: {**{op.name: np.asarray(y) for op, y in zip(inputs, x)}, **feeds}
        self.run = lambda x: session.run(fetched, {f"{name}:0": y for name, y in fed(x).items()})
        self.example = fed(self.example) if feeds else self.example
        names = [op.name for op in inputs], [op.name for op in outputs]
        self.converter = lambda: tf.compat.v1.lite.TFLiteConverter.from_frozen_graph(str(self.given), *names, shapes)


def _saved(model: Any, form: str, folder: Path, example: Arrays) -> Path:
    path = folder / ("model" if form == zoo.SAVED else f"model{form}")
    if form == zoo.FROZEN:
        concrete = tf.function(lambda x: model(x)).get_concrete_function(tf.constant(example[0]))
        path.write_bytes(convert_variables_to_constants_v2(concrete).graph.as_graph_def().SerializeToString())
    elif form == zoo.SAVED and type(model).__module__.startswith("keras."):
        model.export(path, verbose=False)
    else:
        model.save(str(path))
    return path


def _caller(content: bytes, order: Sequence[int]) -> Callable[[Arrays], list[np.ndarray]]:
    interpreter = Interpreter(model_content=content, num_threads=1)
    indices = [detail["index"] for detail in interpreter.get_input_details()]

    def call(sample: Arrays) -> list[np.ndarray]:
        for index, place in zip(indices, order):
            interpreter.resize_tensor_input(index, sample[place].shape)
        interpreter.allocate_tensors()
        for index, place in zip(indices, order):
            interpreter.set_tensor(index, sample[place])
        interpreter.invoke()
        return [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]

    call.invoke = interpreter.invoke
    return call


def _agrees(got: np.ndarray, want: np.ndarray) -> bool:
    if got.shape != want.shape or want.dtype.kind != "f":
        return np.array_equal(got, want.astype(bytes) if want.dtype == object else want)
    return np.allclose(got, want, _RTOL, _RTOL * np.abs(want).max(initial=0), equal_nan=True)


def _judged(content: bytes, samples: Sequence[Arrays], answers: Sequence[Arrays]) -> tuple[str, Any]:
    """The converter reorders inputs and outputs, so any order counts."""
    verdict = "fails to run"
    for order in itertools.permutations(range(len(samples[0]))):
        try:
            call = _caller(content, order)
            results = [call(sample) for sample in samples]
        except (RuntimeError, ValueError):
            continue
        if all(any(_agrees(y, want) for y in got) for got, wanted in zip(results, answers) for want in wanted):
            return "right", call.invoke
        verdict = "wrong"
    return verdict, None


def main() -> None:
    """The arguments are the case's name, and the ways to skip."""
    name, *skipped = sys.argv[1:]
    case, draws = zoo.CASES[name], np.random.default_rng(0)
    samples = [[draw(draws) for draw in case.inputs] for _ in range(3)]
    tell = lambda **found: print(f"\nRESULT {json.dumps(found)}", flush=True)
    with tempfile.TemporaryDirectory() as folder, _runtimes.quiet():
        subject, files, calls = _Subject(case, Path(folder), samples[0]), {}, {}
        ways = {
            "plain": lambda: subject.converter().convert(),
            "ours": lambda: tfrewrite.to_tflite(subject.given, subject.example),
        }
        for way in (way for way in ways if way not in skipped):
            tell(**{way: "crashes"})
            start = time.perf_counter()
            try:
                files[way] = bytes(ways[way]())
                tell(**{f"{way}_bytes": len(files[way])})
            except Exception as error:
                refuses = way == "plain" or isinstance(error, tfrewrite.Error)
                tell(**{way: "refuses" if refuses else "crashes", f"{way}_why": str(error)[:1500]})
            tell(**{f"{way}_seconds": time.perf_counter() - start})
        answers = [[*map(np.asarray, tf.nest.flatten(subject.run([*map(tf.constant, x)])))] for x in samples]
        for way, content in reversed(files.items()):
            verdict, call = _judged(content, samples, answers)
            calls.update({way: call} if call else {})
            tell(**{way: verdict})
        tell(**{f"{way}_call": seconds for way, seconds in zip(calls, least_times(*calls.values(), seconds=1.5))})
