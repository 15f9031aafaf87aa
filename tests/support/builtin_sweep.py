"""Compares many small functions in the TFLite interpreter, or under XLA, with TensorFlow's own CPU kernels.

Many cases share one conversion, and the model is then cut into one for each, so that no failure hides another.
"""

import copy
import functools
from collections.abc import Callable
from dataclasses import dataclass

import flatbuffers
import numpy as np
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema
from tensorflow.lite.python.convert import ConverterError

import tfrewrite
from tfrewrite import quiet
from tfrewrite._tf.converter import UNPOLISHED

_TOLERANCE = {"float16": (1e-2, 1e-3), "float32": (1e-4, 1e-6), "float64": (1e-8, 1e-12)}


@dataclass(eq=False)
class Case:
    op: str
    dtype: str
    form: str
    function: Callable
    shapes: list
    #: Pairs of a kind of values, such as "infinite", and the inputs.
    samples: list

    @property
    def specs(self):
        return [tf.TensorSpec(shape, x.dtype) for shape, x in zip(self.shapes, self.samples[0][1])]

    @functools.cached_property
    def expected(self):
        """The samples that TensorFlow's kernel takes, each with its outputs."""
        valid = []
        for kind, inputs in self.samples:
            try:
                outputs = self.function(*map(tf.constant, inputs))
            except (tf.errors.NotFoundError, TypeError):
                break  # There is no kernel for the dtype.
            except (tf.errors.OpError, ValueError):
                continue
            valid.append((kind, inputs, [y.numpy() for y in tf.nest.flatten(outputs)]))
        return valid


@dataclass
class Difference:
    case: Case
    kind: str
    text: str

    def __str__(self):
        return f"{self.case.op}, {self.case.dtype}, {self.case.form}, {self.kind}: {self.text}"


def models(cases, *, fixed=False):
    """A model for each case that converts to builtins: as it is, or after `tfrewrite.fix` with no check."""
    if not cases:
        return {}
    function = _together(cases)
    try:
        if fixed:
            function = tfrewrite.fix(function, "tflite", verify=False)
        content = _converted(function, [spec for case in cases for spec in case.specs])
    except (ConverterError, tfrewrite.UnsupportedError, TypeError, ValueError):
        if len(cases) == 1:
            return {}
        half = len(cases) // 2
        return models(cases[:half], fixed=fixed) | models(cases[half:], fixed=fixed)
    whole = schema.ModelT.InitFromPackedBuf(content)
    inputs, outputs = iter(whole.subgraphs[0].inputs), iter(whole.subgraphs[0].outputs)
    parts = {
        case: _part(whole, [next(inputs) for _ in case.shapes], [next(outputs) for _ in case.expected[0][2]])
        for case in cases
    }
    return {case: part for case, part in parts.items() if part}


def in_interpreter(case, content, worker):
    return _differences(case, worker.run(content, [inputs for _, inputs, _ in case.expected]))


def under_xla(cases, *, fixed=False):
    """The differences of those cases that compile. Their shapes must be static."""
    if not cases:
        return []
    function = _together(cases)
    try:
        function = tfrewrite.fix(function, "xla", verify=False, training=False) if fixed else function
        compiled = tf.function(lambda *inputs: function(*inputs), jit_compile=True, autograph=False)
        runs = [
            iter(compiled(*[x for case in cases for x in case.expected[i % len(case.expected)][1]]))
            for i in range(max(len(case.expected) for case in cases))
        ]
    except (tf.errors.OpError, TypeError, ValueError):
        if fixed:
            raise
        half = len(cases) // 2
        return under_xla(cases[:half]) + under_xla(cases[half:]) if half else []
    found = []
    for case in cases:
        results = [[next(run).numpy() for _ in case.expected[0][2]] for run in runs]
        found += _differences(case, results[: len(case.expected)], exact_limits=True)
    return found


def _together(cases):
    def function(*inputs):
        rest = iter(inputs)
        return [y for case in cases for y in tf.nest.flatten(case.function(*[next(rest) for _ in case.shapes]))]

    return tf.function(function, input_signature=[spec for case in cases for spec in case.specs], autograph=False)


def _converted(function, specs):
    concrete = tf.function(lambda *inputs: function(*inputs), autograph=False).get_concrete_function(*specs)
    with quiet.captured_stderr():
        converter = tf.lite.TFLiteConverter.from_concrete_functions([concrete])
        vars(converter).update(UNPOLISHED, allow_custom_ops=True)
        return converter.convert()


def _part(whole, inputs, outputs):
    """The model that computes only these outputs. None if it needs an op that is no builtin."""
    main, needed, ops = whole.subgraphs[0], {*inputs, *outputs}, []
    for op in reversed(main.operators or []):
        if needed.intersection(op.outputs):
            ops.insert(0, copy.copy(op))
            needed.update(op.inputs, op.outputs)
    codes = [whole.operatorCodes[op.opcodeIndex] for op in ops]
    if any(code.customCode for code in codes):
        return None
    place = {old: new for new, old in enumerate(sorted(needed - {-1}))}
    for op in ops:
        op.inputs, op.outputs = ([place.get(i, -1) for i in side] for side in (op.inputs, op.outputs))
    graph, model = schema.SubGraphT(), schema.ModelT()
    graph.operators, graph.tensors = ops, [copy.copy(main.tensors[old]) for old in place]
    graph.inputs, graph.outputs = [place[i] for i in inputs], [place[i] for i in outputs]
    model.version, model.subgraphs = whole.version, [graph]
    if any(code.builtinCode in (schema.BuiltinOperator.WHILE, schema.BuiltinOperator.IF) for code in codes):
        model.subgraphs += whole.subgraphs[1:]
        model.buffers, model.operatorCodes = whole.buffers, whole.operatorCodes
    else:
        model.buffers, model.operatorCodes = [whole.buffers[0]], codes
        for position, op in enumerate(ops):
            op.opcodeIndex = position
        for tensor in graph.tensors:
            model.buffers.append(whole.buffers[tensor.buffer])
            tensor.name, tensor.buffer = None, len(model.buffers) - 1
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def _differences(case, results, exact_limits=False):
    found = []
    for (kind, inputs, expected), result in zip(case.expected, results, strict=True):
        texts = (
            [result]
            if isinstance(result, str)
            else [_mismatch(*pair, inputs, exact_limits) for pair in zip(result, expected)]
        )
        shapes = " and ".join(str(x.shape) for x in inputs)
        found += [
            Difference(case, kind, f"output {i} for {shapes} {text}")
            for i, text in enumerate(texts)
            if text is not None
        ]
    return found


def _mismatch(got, want, inputs, exact_limits):
    got, want = np.asarray(got), np.asarray(want)
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        return f"is {got.dtype}{got.shape}, not {want.dtype}{want.shape}"
    if want.dtype.kind == "f":
        if not exact_limits:  # TFLite may give the largest float for an infinity, and anything for NaN.
            top = np.finfo(want.dtype).max
            got, want = np.where(np.isnan(want), want, got.clip(-top, top)), want.clip(-top, top)
        with np.errstate(all="ignore"):
            wrong = ~np.isclose(got, want, *_TOLERANCE[want.dtype.name], equal_nan=True)
    else:
        wrong = got != want
    if not wrong.any():
        return None
    try:
        operands = [np.broadcast_to(x, want.shape) for x in inputs]
    except ValueError:
        operands = []
    places = np.flatnonzero(wrong)
    shown = [
        f"{got.flat[i]!s} for {want.flat[i]!s} at ({', '.join(str(x.flat[i]) for x in operands) or i})"
        for i in np.unique(places[np.linspace(0, len(places) - 1, 3).astype(int)])
    ]
    return f"has {len(places)} wrong: {'; '.join(shown)}"
