"""Dtypes and ranks that TFLite's kernels lack, in the real converter and interpreter."""

import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_close, convert, in_tflite, interpret, normal

import tfrewrite


def rules_used(fixed):
    return {finding.rule for finding in tfrewrite.explain(fixed).findings}


def assert_identical(got, want):
    assert len(got) == len(want)
    for g, w in zip(got, want):
        np.testing.assert_array_equal(g, np.asarray(w), strict=True)


def whole_range(dtype, *shape, seed=0):
    limits = np.iinfo(dtype)
    values = np.random.default_rng(seed).integers(limits.min, limits.max, shape, dtype, endpoint=True)
    return np.where(values == 0, 1, values).astype(dtype)


def test_float64_keeps_the_signature_through_loops_variables_and_lists():
    table = tf.Variable(normal(5, 3).astype("float64"))

    def function(x, ids):
        grown = tf.while_loop(lambda i, _: i < 3, lambda i, v: (i + 1, tf.tanh(v) + x), (0, x))[1]
        chosen = tf.cond(x[0, 0] > 0, lambda: x, lambda: tf.gather(table, ids) * 2)
        return grown, chosen, tf.map_fn(tf.nn.softmax, x @ tf.transpose(table)), ids / 3

    x, ids = normal(2, 3).astype("float64"), np.array([4, 1], "int32")
    fixed = tfrewrite.fix(function, "tflite", inputs=(x, ids))
    assert any("float64 is computed as float32" in note for note in tfrewrite.explain(fixed).notes)
    for value in (x, -x):
        got = in_tflite(fixed, value, ids)
        assert {y.dtype for y in got} == {np.dtype("float64")}
        assert_close(got, function(tf.constant(value), tf.constant(ids)))


def test_a_tiny_float64_guard_stays_above_zero():
    x = np.array([0.0, 2.0])
    fixed = tfrewrite.fix(lambda x: x / (x + 1e-300), "tflite", inputs=(x,))
    assert_close(in_tflite(fixed, x), [np.array([0.0, 1.0])])


def test_float64_that_float32_cannot_hold_is_refused():
    with pytest.raises(tfrewrite.MismatchError, match="float64_as_float32"):
        tfrewrite.fix(lambda t: tf.sin(t - tf.reduce_min(t)), "tflite", inputs=(1.7e9 + np.arange(4.0),))


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision_model(lib, policy):
    layers = lib.layers
    kinds = [(layers.Conv2D, 4, 3), (layers.BatchNormalization,), (layers.MaxPooling2D,), (layers.Flatten,)]
    stack = [kind(*arguments, dtype=policy) for kind, *arguments in [*kinds, (layers.Dense, 3)]]
    model = lib.Sequential([lib.Input((8, 8, 1)), *stack, layers.Activation("softmax", dtype="float32")])
    x = normal(3, 8, 8, 1)
    fixed = tfrewrite.fix(model, "tflite", inputs=(x,))
    assert rules_used(fixed) == {"half_as_float32"}
    content = convert(lambda x: fixed(x, training=False), tf.TensorSpec([None, 8, 8, 1]))
    assert_close(interpret(content, x), model(x), rtol=3e-2)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint32"])
def test_narrow_integers_are_exact_and_wrap(dtype):
    def function(a, b):
        arithmetic = [a + b, a - b, a * b, a // b, tf.maximum(a, b), tf.equal(a, b), a < b]
        reductions = [tf.reduce_sum(a, 1), tf.reduce_mean(a, 0), tf.cumsum(a, 1)]
        return [*arithmetic, *reductions, tf.where(a > b, a, b), tf.pad(a, [[1, 0], [0, 2]]), tf.gather(b, [2, 0])]

    a, b = whole_range(dtype, 30, 7), whole_range(dtype, 7, seed=1)
    fixed = tfrewrite.fix(function, "tflite", inputs=(a, b), verify=False)
    assert_identical(in_tflite(fixed, a, b), function(tf.constant(a), tf.constant(b)))


def test_int64_division_is_exact_over_the_whole_range():
    rng = np.random.default_rng(0)
    a, b = (whole_range("int64", 20_000, seed=seed) >> rng.integers(0, 63, 20_000) for seed in (1, 2))
    corners = np.array([-(2**63), -(2**63) + 1, -3, 1, 2, 2**62, 2**63 - 1])
    a, b = np.r_[a, np.repeat(corners, 7)], np.r_[np.where(b == 0, 1, b), np.tile(corners, 7)]

    def function(a, b):
        return a // b, tf.truncatediv(a, b), tf.abs(a), tf.sign(a), tf.argmin(a)

    fixed = tfrewrite.fix(function, "tflite", inputs=(a, b), verify=False)
    assert_identical(in_tflite(fixed, a, b), function(tf.constant(a), tf.constant(b)))


def test_integer_matmul_at_open_sizes():
    spec = tf.TensorSpec([None, None, None], tf.int64)
    function = tf.function(lambda a: tf.matmul(a, a[0], transpose_b=True), input_signature=[spec])
    content = convert(tfrewrite.fix(function, "tflite", verify=False), spec)
    for shape in [(2, 3, 5), (1, 4, 50)]:
        a = whole_range("int64", *shape)
        assert_identical(interpret(content, a), [function(a)])


def test_high_ranks_at_open_sizes():
    def function(x):
        n = tf.shape(x)[0]
        return [
            x[1:, None, -1, ..., ::-2, :1],
            x[..., n - 1, :, n // 2 :],
            tf.slice(x, [n - 1, 0, 1, 0, 0, 0, 1], [1, -1, 1, 2, -1, 2, -1]),
            tf.pad(x, [[n, 0], *[[0, 0]] * 5, [1, 2]], constant_values=3.0),
            tf.reduce_max(x, [0, -1], keepdims=True),
            tf.reduce_mean(x, [1, 2, 5]),
            tf.concat([x, x[:, :1]], 1),
            tf.reverse(x, [0, 3, -1]),
            tf.matmul(x[:, :1], x[0], transpose_a=True),
            tf.transpose(x[..., None, None] * [1.0, 2.0], [8, 3, 4, 0, 7, 2, 1, 5, 6]),
        ]

    spec = tf.TensorSpec([None, 3, 2, 2, None, 2, 3])
    function = tf.function(function, input_signature=[spec])
    content = convert(tfrewrite.fix(function, "tflite", verify=False), spec)
    for x in (normal(2, 3, 2, 2, 3, 2, 3), normal(3, 3, 2, 2, 4, 2, 3)):
        assert_close(interpret(content, x), function(x), atol=1e-5)
