"""Fixes many small calls as one function, and runs them in a real runtime with none of tfrewrite's own checks."""

import numpy as np
import tensorflow as tf
from helpers import convert, interpret, under_xla

import tfrewrite


def _together(cases):
    def function(*inputs):
        rest = iter(inputs)
        return [tf.nest.flatten(call(*[next(rest) for _ in own]), True) for call, *own in cases.values()]

    return function, [np.asarray(x) for _, *own in cases.values() for x in own]


def as_written(cases):
    """`cases` maps a name to a function and its inputs. Gives each name's outputs."""
    function, inputs = _together(cases)
    outputs = tf.function(function, autograph=False)(*map(tf.constant, inputs))
    return dict(zip(cases, tf.nest.map_structure(np.asarray, outputs)))


def fixed(cases, target, *, open_axes=0):
    """The same in the target's runtime, which for "tpu" is XLA on the CPU. The first `open_axes` axes are open."""
    function, inputs = _together(cases)
    shapes = [[None if axis < open_axes else size for axis, size in enumerate(x.shape)] for x in inputs]
    specs = [tf.TensorSpec(shape, x.dtype, f"x{i}") for i, (shape, x) in enumerate(zip(shapes, inputs))]
    traced = tf.function(function, input_signature=specs, autograph=False)
    mended = tfrewrite.fix(traced, target, verify=False, training=False)
    flat = lambda *x: tf.nest.flatten(mended(*x))  # noqa: E731
    outputs = interpret(convert(flat, *specs), *inputs) if target == "tflite" else under_xla(flat, *inputs)
    structure = traced.get_concrete_function().structured_outputs
    return dict(zip(cases, tf.nest.pack_sequence_as(structure, [np.asarray(y) for y in outputs])))


def assert_unchanged(cases, target, *, open_axes=0, tolerance=1e-5):
    expected, differences = as_written(cases), []
    for name, outputs in fixed(cases, target, open_axes=open_axes).items():
        for i, (got, want) in enumerate(zip(outputs, expected[name], strict=True)):
            alike = (got.shape, got.dtype) == (want.shape, want.dtype)
            if want.dtype.kind == "f":
                alike = alike and np.allclose(got, want, tolerance, tolerance, equal_nan=True)
            else:
                alike = alike and np.array_equal(got, want)
            if not alike:
                differences.append(f"{name}[{i}]: {got!r}, not {want!r}")
    assert not differences, "\n".join(differences)


def refusal(function, target, *inputs):
    report = tfrewrite.check(function, target, inputs=inputs)
    return " ".join(finding.reason for finding in report.findings if finding.status == "unsupported")
