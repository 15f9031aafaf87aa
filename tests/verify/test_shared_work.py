"""The checks of one `fix` compile and convert a graph once, and still tell different graphs apart."""

import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_close, normal

import tfrewrite
from tfrewrite.engine import reuse
from tfrewrite.engine.equality import same_values
from tfrewrite.engine.reading import trace
from tfrewrite.engine.sandbox import Sandbox

SPECS = [tf.TensorSpec([None])]


def looping(turns, factor):
    return lambda x: tf.while_loop(lambda i, _: i < turns, lambda i, x: (i + 1, x * factor), (0, x))[1]


def asserting(x):
    with tf.control_dependencies([tf.debugging.Assert(x[0] > 0, [x])]):
        return looping(2, 3.0)(x)


def test_loops_and_assertions_count_in_what_a_graph_is():
    first, *others = (
        trace(f, SPECS) for f in (looping(2, 3.0), looping(2, 3.0), looping(3, 3.0), looping(2, 4.0), asserting)
    )
    assert [same_values(first, other) for other in others] == [True, False, False, False]


def test_a_shared_runner_reads_the_present_weights_and_ends_with_its_scope():
    weight, x = tf.Variable(2.0), [normal(3)]
    runner = lambda: Sandbox(trace(lambda x: x * weight, SPECS)).runner(jit_compile=True)  # noqa: E731
    with reuse.scope():
        assert_close(runner()(x).outputs, x[0] * 2)
        weight.assign(5.0)
        assert_close(runner()(x).outputs, x[0] * 5)
    assert reuse.made_once("key", None, list) is not reuse.made_once("key", None, list)


def test_a_compilers_error_names_an_op_of_the_graph_that_was_asked_for():
    named = lambda name: trace(lambda x: tf.raw_ops.BesselJ0(x=x, name=name), SPECS)  # noqa: E731
    with reuse.scope():
        for name in ("earlier", "later"):
            with pytest.raises(tf.errors.OpError, match=name):
                Sandbox(named(name)).runner(jit_compile=True)([normal(3)])


def test_equal_signatures_are_judged_by_one_conversion(monkeypatch):
    module, conversions = tf.Module(), []
    module.weight = tf.Variable(2.0)
    module.first, module.second = (tf.function(lambda x: tf.tanh(x * module.weight), SPECS) for _ in range(2))
    convert = tf.lite.TFLiteConverter.from_concrete_functions
    monkeypatch.setattr(
        tf.lite.TFLiteConverter, "from_concrete_functions", lambda f: conversions.append(f) or convert(f)
    )
    assert tfrewrite.explain(tfrewrite.to_tflite(module, np.float32([1, 2]))).verified
    assert len(conversions) == 1
