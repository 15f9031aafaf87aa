"""`fallback="host"` on functions and datasets."""

import numpy as np
import pytest
import scipy.optimize
import tensorflow as tf
from helpers import assert_close

import tfrewrite

X = np.random.default_rng(0).normal(size=(4, 3)).astype("float32")


def ops(function, *args):
    """The types of the ops inside compiled functions, and of those outside."""
    graph = function.get_concrete_function(*args).graph.as_graph_def()
    found = {True: set(), False: {node.op for node in graph.node}}
    for inner in graph.library.function:
        found["_XlaMustCompile" in inner.attr and inner.attr["_XlaMustCompile"].b] |= {n.op for n in inner.node_def}
    return found[True], found[False]


def statuses(fixed):
    return {finding.op: finding.status for finding in tfrewrite.explain(fixed).findings}


def solved(x):
    return np.float32(scipy.optimize.brentq(lambda t: t**3 + t - x.sum(), -50, 50))


def test_effects_happen_once_a_call_in_order_and_never_in_a_check():
    log, weight = [], tf.Variable(2.0)

    def noting(label):
        def note(x):
            log.append((label, round(float(np.sum(x)), 3)))
            return x + len(log)

        return note

    def function(x):
        first = tf.ensure_shape(tf.numpy_function(noting("a"), [tf.tanh(x) * weight], tf.float32), x.shape)
        weight.assign_add(1.0)
        tf.numpy_function(lambda: log.append("b"), [], [])
        larger = tf.image.resize(first[None, :, :, None], [8, 6], "bicubic")
        return tf.exp(-tf.numpy_function(noting("c"), [larger * weight], tf.float32) / 50)

    with pytest.raises(tfrewrite.UnsupportedError, match='fallback="host"'):
        tfrewrite.fix(function, "xla", inputs=X)
    fixed = tfrewrite.fix(function, "xla", inputs=X, fallback="host")
    assert log == [] and weight.numpy() == 2
    report = tfrewrite.explain(fixed)
    assert report.ok and report.verified and statuses(fixed) == {"PyFunc": "on host", "ResizeBicubic": "fixed"}
    assert "the host gets float32(4, 3)" in str(report) and tfrewrite.Report.from_json(report.to_json()) == report
    got, seen = [fixed(X), fixed(-X)], log[:]
    log.clear(), weight.assign(2.0)
    assert_close(got, [tf.function(function)(X), tf.function(function)(-X)])
    assert [entry[0] for entry in seen] == list("abcabc") == [entry[0] for entry in log]
    compiled, on_host = ops(fixed, X)
    assert {"Tanh", "Exp", "AssignAddVariableOp"} <= compiled - on_host and "PyFunc" in on_host - compiled


def test_gradients_flow_where_they_flowed():
    weight, calls = tf.Variable(X[0]), []

    def counted_square(x):
        calls.append(1)
        return x * x

    def function(x):
        squares = tf.py_function(counted_square, [tf.sin(x * weight)], tf.float32)
        root = tf.numpy_function(solved, [x], tf.float32)
        return tf.reduce_sum(tf.nn.silu(tf.ensure_shape(squares, [None, 3])) * weight) * tf.reshape(root, [])

    def gradients(forward, x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = forward(x)
        return y, tape.gradient(y, [x, weight])

    original = tf.function(function, [tf.TensorSpec([None, 3])], jit_compile=True)
    fixed = tfrewrite.fix(original, "xla", fallback="host")
    assert tfrewrite.explain(fixed).verified and not calls
    for x in map(tf.constant, (X, X[:1])):
        assert_close(gradients(fixed, x), gradients(tf.function(function), x))
    assert len(calls) == 4


def test_a_callback_in_a_loop_and_in_a_branch():
    def function(x):
        rows = tf.map_fn(lambda row: tf.cos(tf.reshape(tf.numpy_function(solved, [row * 2], tf.float32), [])), x)
        again = lambda: tf.reshape(tf.numpy_function(solved, [rows], tf.float32), [])
        return tf.cond(x[0, 0] > 0, again, lambda: tf.reduce_max(rows))

    fixed = tfrewrite.fix(function, "xla", inputs=X, fallback="host")
    for x in (X, -X):
        assert_close(fixed(x), function(tf.constant(x)))
    compiled, on_host = ops(fixed, X)
    assert "Cos" in compiled - on_host
    with pytest.raises(tfrewrite.UnsupportedError, match="leave jit_compile off"):
        tf.function(fixed, jit_compile=True)(X[:2])


def test_strings_stay_on_the_host():
    def function(text):
        return tf.math.log1p(tf.strings.to_number(tf.strings.regex_replace(text, ",", ".")))

    text = tf.constant(["1,5", "20"])
    fixed = tfrewrite.fix(function, "xla", inputs=text, fallback="host")
    assert_close(fixed(text), np.log1p([1.5, 20]).astype("float32"))
    assert tfrewrite.explain(fixed).verified and "Log1p" in ops(fixed, text)[0]


def test_code_that_runs_only_eagerly_is_left_whole():
    function = lambda x: tf.tanh(x) * solved(x.numpy())
    with pytest.warns(tfrewrite.RewriteWarning, match="nothing of it is compiled"):
        fixed = tfrewrite.fix(function, "xla", inputs=X, fallback="host")
    assert set(statuses(fixed).values()) == {"on host"}
    assert_close(fixed(tf.constant(X)), function(tf.constant(X)))


def test_without_strict_a_compiled_function_runs():
    function = lambda x: tf.numpy_function(solved, [x], tf.float32)
    with pytest.warns(tfrewrite.RewriteWarning, match="Not all of it"):
        fixed = tfrewrite.fix(tf.function(function, jit_compile=True), "xla", inputs=X, strict=False)
    assert_close(fixed(X), solved(X))


@pytest.mark.parametrize("target, why", [("tpu", "no call from inside a TPU program"), ("tflite", "has no host")])
def test_where_the_host_cannot_serve(target, why):
    with pytest.raises(tfrewrite.UnsupportedError, match=why):
        tfrewrite.fix(lambda x: tf.numpy_function(solved, [x], tf.float32), target, inputs=X, fallback="host")


def test_on_a_tpu_an_op_without_a_kernel_is_marked_for_outside_compilation():
    function = lambda x: tf.exp(tf.strings.to_number(tf.strings.as_string(tf.tanh(x), precision=2)))
    with pytest.warns(tfrewrite.RewriteWarning, match="only a TPU can show"):
        fixed = tfrewrite.fix(function, "tpu", inputs=X, fallback="host")
    assert_close(fixed(X), function(X))

    @tf.function
    def program(x):
        return tf.compat.v1.tpu.rewrite(fixed, [x])

    graph = program.get_concrete_function(X).graph.as_graph_def()
    nodes = [node for function in graph.library.function for node in function.node_def]
    marked = {node.op for node in nodes if "_xla_outside_compilation" in node.attr}
    assert {"AsString", "StringToNumber"} <= marked and not marked & {"Tanh", "Exp"}


def test_a_dataset_keeps_only_the_python_that_has_no_translation():
    def dataset():
        doubled = tf.data.Dataset.from_tensor_slices(X).map(lambda x: tf.numpy_function(np.sort, [x], tf.float32))
        return doubled.map(lambda x: tf.numpy_function(solved, [x], tf.float32))

    fixed = tfrewrite.fix(dataset(), fallback="host")
    assert [finding.status for finding in tfrewrite.explain(fixed).findings] == ["fixed", "on host"]
    assert_close(list(fixed), list(dataset()))


def test_only_the_host_is_a_fallback():
    with pytest.raises(tfrewrite.Error, match='`fallback` must be "host" or None'):
        tfrewrite.fix(tf.tanh, "xla", fallback="cpu")
