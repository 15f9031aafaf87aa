"""Recurrent layers, loops and TensorArrays, in the real converter, interpreter and XLA."""

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from helpers import assert_close, convert, interpret, normal, under_xla, with_gradient

import tfrewrite


def assert_one_interpreter_serves(content, function, *inputs):
    """Each input runs twice, to show any state that a call leaves behind."""
    interpreter = Interpreter(model_content=content)
    (detail,) = interpreter.get_input_details()
    for x in inputs:
        interpreter.resize_tensor_input(detail["index"], x.shape, strict=True)
        interpreter.allocate_tensors()
        for _ in range(2):
            interpreter.set_tensor(detail["index"], x)
            interpreter.invoke()
            got = [interpreter.get_tensor(output["index"]) for output in interpreter.get_output_details()]
            assert_close(got, function(tf.constant(x)), rtol=1e-4, atol=1e-5)


def fixed_file(function, shape, **options):
    spec = tf.TensorSpec(shape)
    return convert(tfrewrite.fix(tf.function(function, input_signature=[spec]), "tflite", **options), spec)


def test_recurrent_layers_at_any_batch_size_and_length(lib):
    layers, x = lib.layers, lib.Input((None, 3))
    both_ways = layers.Bidirectional(layers.GRU(2, return_sequences=True))(layers.Masking()(x))
    states = layers.LSTM(4, return_sequences=True, return_state=True)(both_ways)
    model = lib.Model(x, [*states, layers.SimpleRNN(2, go_backwards=True)(x)])
    padded = normal(3, 6, 3)
    padded[0, 4:] = padded[2, :1] = 0
    fixed = tfrewrite.fix(model, "tflite", inputs=(padded,), verify=False)
    content = convert(fixed, tf.TensorSpec([None, None, 3]))
    assert_one_interpreter_serves(content, model, padded, normal(1, 1, 3), normal(2, 11, 3))


def test_conv_lstm_at_any_batch_size_and_length(lib):
    model = lib.Sequential([lib.Input((None, 5, 5, 2)), lib.layers.ConvLSTM2D(2, 3, return_sequences=True)])
    content = convert(tfrewrite.fix(model, "tflite", verify=False), tf.TensorSpec([None, None, 5, 5, 2]))
    assert_one_interpreter_serves(content, model, normal(2, 3, 5, 5, 2), normal(1, 4, 5, 5, 2))


def test_an_lstm_that_the_converter_would_fuse_keeps_no_state():
    lib = pytest.importorskip("tf_keras")
    model = lib.Sequential([lib.Input((4, 3), batch_size=1), lib.layers.LSTM(2)])
    fixed = tfrewrite.fix(model, "tflite", verify=False)
    with pytest.raises(AssertionError, match="Not equal"):
        assert_one_interpreter_serves(tf.lite.TFLiteConverter.from_keras_model(model).convert(), model, normal(1, 4, 3))
    assert_one_interpreter_serves(tf.lite.TFLiteConverter.from_keras_model(fixed).convert(), model, normal(1, 4, 3))


def test_nested_maps_and_scans():
    def function(x):
        inner = tf.map_fn(lambda row: tf.scan(lambda a, v: a * 0.5 + v, row, reverse=True), x)
        flags, counts = tf.map_fn(lambda row: (row > 0, tf.argmax(row)), x, fn_output_signature=(tf.bool, tf.int64))
        return inner, flags, counts, tf.foldl(tf.maximum, x)

    assert_one_interpreter_serves(fixed_file(function, [None, None]), function, normal(3, 4), normal(1, 7))


def test_a_tensor_array_that_grows_by_the_data():
    @tf.function
    def function(x):
        kept = tf.TensorArray(tf.float32, size=0, dynamic_size=True, element_shape=[2])
        pieces = tf.TensorArray(tf.float32, size=0, dynamic_size=True, infer_shape=False, element_shape=[None, 2])
        for i in tf.range(tf.shape(x)[0]):
            if x[i, 0] > 0:
                kept = kept.write(kept.size(), x[i])
            pieces = pieces.write(i, x[: i % 3])
        return kept.stack(), kept.size(), pieces.concat()

    content = fixed_file(function, [None, 2])
    assert_one_interpreter_serves(content, function, normal(6, 2), normal(2, 2), normal(9, 2, seed=1))


def test_the_other_methods_of_a_tensor_array():
    def function(x):
        n = tf.shape(x)[0]
        spread = tf.TensorArray(tf.float32, size=2 * n + 1, clear_after_read=False).scatter(2 * tf.range(n), x)
        spread = spread.write(1, -x[0])
        parts = tf.TensorArray(tf.float32, size=2, infer_shape=False).split(x, [1, n - 1])
        gap = tf.TensorArray(tf.float32, size=0, dynamic_size=True).write(2, x[0])
        return spread.stack(), spread.gather([2, 1, 3]), spread.read(3), parts.read(1), gap.stack()

    assert_one_interpreter_serves(fixed_file(function, [None, None]), function, normal(3, 2), normal(5, 4))


def test_the_gradient_of_a_scan():
    function = with_gradient(lambda x: tf.scan(lambda a, row: tf.tanh(a * row), x))
    assert_one_interpreter_serves(fixed_file(function, [None, 3]), function, normal(4, 3), normal(2, 3))


def test_a_switch_takes_its_last_branch_for_any_other_index():
    def function(i, x):
        return tf.switch_case(i, [lambda: x + 1, lambda: -x, lambda: x * x])

    x = normal(3)
    fixed = tfrewrite.fix(function, "tflite", inputs=(np.int32(0), x))
    content = convert(fixed, tf.TensorSpec([], tf.int32), tf.TensorSpec([3]))
    for i in np.arange(-1, 4, dtype="int32"):
        assert_close(interpret(content, i, x), function(tf.constant(i), tf.constant(x)))


def growing():
    return tf.TensorArray(tf.float32, size=0, dynamic_size=True)


def counted(x, steps):
    rows = growing().write(0, x)
    for t in tf.range(1, steps, 2):
        x = tf.tanh(x + 0.5)
        rows = rows.write(t + 1, x)
    return rows.stack()


def stopped_early(x, steps):
    rows = growing()
    for _ in tf.range(steps):
        rows = rows.write(rows.size(), x)
        x = x * 2
        if tf.reduce_max(x) > 3:
            break
    return rows.stack()


def filtered(x, steps):
    rows, t = growing().write(0, x), tf.constant(0)
    while t < steps:
        if tf.reduce_sum(x) * tf.cast(t, x.dtype) < 2:
            rows = rows.write(t, -x)
        t += 1
    return rows.stack()


@pytest.mark.parametrize("function", [counted, stopped_early, filtered])
def test_a_growing_tensor_array_under_xla(function):
    x = np.float32([0.1, 0.5, 0.2])
    fixed = tfrewrite.fix(function, "xla", inputs=(x, np.int32(6)))
    for arguments in [(x, 6), (x / 4, 9), (x, 1)]:
        assert_close(under_xla(fixed, *arguments), tf.function(function)(*map(tf.constant, arguments)))


def test_under_xla_a_tensor_array_that_nothing_bounds_is_refused():
    def function(x):
        rows = growing()
        while tf.reduce_max(x) < 10:
            rows, x = rows.write(rows.size(), x), x * 2
        return rows.stack()

    with pytest.raises(tfrewrite.UnsupportedError, match="maximum_iterations"):
        tfrewrite.fix(function, "xla", inputs=(np.float32([1, 2]),))


def test_time_distributed_at_any_length(lib):
    model = lib.Sequential([lib.Input((None, 3)), lib.layers.TimeDistributed(lib.layers.Dense(2))])
    content = convert(tfrewrite.fix(model, "tflite", inputs=normal(2, 5, 3)), tf.TensorSpec([None, None, 3]))
    assert_one_interpreter_serves(content, model, normal(2, 7, 3), normal(3, 1, 3))


def test_a_layer_that_is_wrong_for_open_sizes_is_refused(lib):
    mean = lib.layers.Lambda(lambda x: tf.reduce_sum(x, 1) / (x.shape[1] or 1), output_shape=(3,))
    with pytest.raises(tfrewrite.UnsupportedError, match="traced with open sizes"):
        tfrewrite.fix(lib.Sequential([lib.Input((None, 3)), mean]), "tflite", inputs=normal(2, 5, 3))


def test_the_dense_ctc_loss_with_its_old_style_loops():
    def loss(logits, labels):
        return tf.nn.ctc_loss(labels, logits, [3, 2], [8, 7], blank_index=0)

    given = normal(8, 2, 5), np.int32([[1, 2, 2], [4, 3, 0]])
    content = tfrewrite.to_tflite(loss, given, verify=False)
    assert_close(interpret(content, *given), loss(*given))
