"""What `to_tflite` does to keep a file as small and as fast as the plain converter's, and its options."""

import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from ai_edge_litert.interpreter import Interpreter
from helpers import assert_close, interpret, normal

import tfrewrite
from tfrewrite import cli

FUSED = "UNIDIRECTIONAL_SEQUENCE_LSTM"
layers = tf_keras.layers


def _ops(content):
    return [op["op_name"] for op in Interpreter(model_content=bytes(content))._get_ops_details()]


def _assert_right_on_each_call(content, model):
    runner = Interpreter(model_content=bytes(content)).get_signature_runner()
    for x in normal(3, 1, 3, 2, seed=1):
        assert_close(list(runner(x=x).values()), model(x), atol=1e-5)


def _model(*stack, batch_size=None):
    return tf_keras.Sequential([tf_keras.Input((3, 2), batch_size, name="x"), *stack])


def test_an_lstm_is_fused_beside_a_rewrite_and_forgets_the_last_call():
    model = _model(layers.Bidirectional(layers.LSTM(2)), layers.Activation(tf.cosh), batch_size=1)
    content = tfrewrite.to_tflite(model)
    assert _ops(content).count(FUSED) == 2 and "WHILE" not in _ops(content)
    assert any("clears them" in note for note in tfrewrite.explain(content).notes)
    _assert_right_on_each_call(content, model)


def test_a_fused_lstm_in_integers_gives_what_the_plain_converters_gives_at_first():
    model, samples = _model(layers.LSTM(2), batch_size=1), normal(20, 1, 3, 2, seed=1)
    options = {"optimizations": [tf.lite.Optimize.DEFAULT], "representative_dataset": lambda: ([x] for x in samples)}
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    vars(converter).update(options)
    plain = converter.convert()
    content = tfrewrite.to_tflite(model, recurrent="fused", **options)
    _assert_right_on_each_call(content, lambda x: interpret(plain, x))


def test_a_fused_lstm_counts_past_ten():
    model = tf_keras.Sequential([tf_keras.Input((40, 1), 1), layers.LSTM(1)])
    # All gates are open, so the cell adds up the signs of its inputs.
    model.set_weights([np.float32([[0, 0, 9, 0]]), np.zeros((1, 4)), np.float32([20, 20, 0, 20])])
    x = np.float32([1] * 21 + [-1] * 19).reshape(1, 40, 1)
    content = bytes(tfrewrite.to_tflite(model, x, recurrent="fused"))
    assert_close(interpret(content, x), model(x), atol=1e-4)


def test_an_initial_state_that_the_fused_op_would_lose_is_kept():
    x = tf_keras.Input((3, 2), 1, name="x")
    lstm = layers.LSTM(2)
    lstm.build(x.shape)
    model = tf.function(lambda x: lstm(x, initial_state=[tf.ones([1, 2])] * 2), [tf.TensorSpec([1, 3, 2], name="x")])
    _assert_right_on_each_call(tfrewrite.to_tflite(model), model)


def test_the_command_line_fixes_the_batch_size_of_a_saved_model(tmp_path):
    model, output = _model(layers.LSTM(2)), tmp_path / "m.tflite"
    model.save(tmp_path / "m")
    assert cli.main(["fix", str(tmp_path / "m"), "--target", "tflite", "-o", str(output), "--batch-size", "1"]) == 0
    assert FUSED in _ops(output.read_bytes())
    _assert_right_on_each_call(output.read_bytes(), model)


@pytest.mark.parametrize("form", ["unrolled", "loop"])
def test_other_forms(form):
    model = _model(layers.LSTM(2), batch_size=1)
    content = tfrewrite.to_tflite(model, recurrent=form)
    assert FUSED not in _ops(content) and ("WHILE" in _ops(content)) == (form == "loop")
    _assert_right_on_each_call(content, model)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recurrent": "fused"}, "needs an LSTM that the converter can fuse"),
        ({"recurrent": "fast"}, "`recurrent` must be"),
        ({"recurrent": "loop", "target": "tflite-gpu"}, "GPU delegate has no such ops"),
        ({"batch_size": 0}, "`batch_size` must be"),
        ({"batch_size": 5}, "no input has an open first dimension"),
        ({"signatures": []}, "`signatures` must be"),
    ],
)
def test_an_option_that_cannot_be_met_is_refused(options, message):
    with pytest.raises(tfrewrite.Error, match=message):
        tfrewrite.to_tflite(lambda x: x + 1, normal(2), **options)


def test_softplus_is_left_alone_only_where_its_overflow_cannot_show():
    x, extremes = normal(5), np.float32([-200, -30, 0, 89, 1e30])
    mish = lambda x: x * tf.tanh(tf.nn.softplus(x))
    content = tfrewrite.to_tflite(mish, x)
    assert not tfrewrite.explain(content).findings
    assert_close(interpret(bytes(content), extremes), mish(extremes))

    def shown(x):
        y = tf.nn.softplus(x)
        return x * tf.tanh(y), y

    assert [f.op for f in tfrewrite.check(shown, "tflite", inputs=x).findings] == ["Softplus"]


def test_the_report_measures_the_file():
    content = tfrewrite.to_tflite(lambda x: tf.exp(x) + x, normal(3))
    report = tfrewrite.explain(content)
    assert (report.file_bytes, report.op_count) == (len(content), 2) and report.interpreter_seconds > 0
    assert f"{len(content):,} bytes and 2 ops" in str(report)
    assert tfrewrite.Report.from_json(report.to_json()) == report


def test_custom_ops_are_left_to_the_app():
    with pytest.warns(tfrewrite.RewriteWarning, match="kernels for the custom ops Cosh"):
        content = tfrewrite.to_tflite(lambda x: tf.cosh(x), normal(3), allow_custom_ops=True)
    assert _ops(content) == ["Cosh"] and not tfrewrite.explain(content).verified


def test_the_decorator_takes_the_function_as_its_target():
    checked = tfrewrite.compatible(target=tf.function(lambda x: tf.cosh(x)), raise_exception=True)
    with pytest.raises(tfrewrite.UnsupportedError, match="Cosh"):
        checked(tf.ones(2))
