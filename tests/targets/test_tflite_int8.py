"""Files with no float tensor, run in the real interpreter on samples that they were not calibrated with."""

import keras
import numpy as np
import pytest
import small_devices
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from helpers import normal
from small_files import answers, dtypes, noise, ops, rows

import tfrewrite

X = normal(100, 8)
QUICK = {"causal_attention", "masked_words_as_floats", "log_mel"}


def in_integers(subject, samples=X, **options):
    content = tfrewrite.to_tflite(subject, target="tflite-int8", representative_dataset=rows(samples[:80]), **options)
    assert not any(dtype.startswith(("float", "complex")) for dtype in dtypes(content))
    return content


@pytest.mark.parametrize(
    "name", [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in small_devices.CASES]
)
def test_models(name):
    model, samples = small_devices.CASES[name]()
    assert noise(answers(in_integers(model, samples), samples[80:]), model(samples[80:])) < 0.1


def test_a_model_that_needs_nothing_gets_the_plain_converters_answers_and_ops():
    model = keras.Sequential([keras.Input((8,), batch_size=1), keras.layers.Dense(6, "relu"), keras.layers.Dense(3)])
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    converter.optimizations, converter.representative_dataset = [tf.lite.Optimize.DEFAULT], rows(X[:80])
    converter.inference_input_type = converter.inference_output_type = tf.int8
    plain, content = converter.convert(), in_integers(model)
    assert ops(content) == ops(plain)
    np.testing.assert_array_equal(answers(content, X), answers(plain, X))


def test_a_function_of_one_tensor_is_one_table_that_is_exact_to_half_a_step():
    function = lambda x: tf.asinh(x) + tf.atan(x) * tf.cosh(x / 2)
    content = in_integers(function)
    assert ops(content) == ["CAST", "ADD", "GATHER"]
    interpreter = Interpreter(model_content=bytes(content))
    (scale, zero), (step, _) = (
        d[0]["quantization"] for d in (interpreter.get_input_details(), interpreter.get_output_details())
    )
    grid = np.float32((np.arange(-120, 120) - zero) * scale).reshape(-1, 8)
    np.testing.assert_allclose(answers(content, grid), function(grid), atol=step * 0.51)


def test_the_table_survives_an_activation_that_the_converter_fuses_into_a_copy_of_the_layer():
    model = keras.Sequential([keras.Input((8,)), keras.layers.Dense(8, tf.atan)])
    assert ops(in_integers(model)) == ["FULLY_CONNECTED", "CAST", "ADD", "GATHER"]


def test_int16_serves_inside_where_8_bits_are_too_few():
    function = lambda x: (x * x[:, ::-1] + 300.0 * x) - 300.0 * tf.maximum(x, x[:, ::-1] - 99)
    content = in_integers(function)
    assert "int16" in dtypes(content) and noise(answers(content, X[80:]), function(X[80:])) < 0.1


@pytest.mark.parametrize("dtype", [tf.uint8, tf.int16])
def test_other_integers_at_the_edges(dtype):
    content = in_integers(tf.sinh, inference_input_type=dtype, inference_output_type=dtype)
    assert Interpreter(model_content=bytes(content)).get_input_details()[0]["dtype"] == dtype.as_numpy_dtype
    assert noise(answers(content, X[:80]), np.sinh(X[:80])) < 0.03


def test_several_inputs_and_outputs_keep_their_names():
    def function(a, b):
        return {"angle": tf.atan2(a, b + 5), "best": tf.argmax(a, 1), "level": tf.cast(9 * tf.abs(b), tf.int32)}

    data = [{"b": X[i + 1 : i + 2], "a": X[i : i + 1]} for i in range(99)]
    content = tfrewrite.to_tflite(function, (X[:1], X[:1]), "tflite-int8", representative_dataset=lambda: data)
    runner = Interpreter(model_content=bytes(content)).get_signature_runner()
    scales = {name: detail["quantization"] for name, detail in runner.get_input_details().items()}
    got = runner(**{name: np.int8(np.round(x / scales[name][0]) + scales[name][1]) for name, x in data[3].items()})
    want, (scale, zero) = function(**data[3]), runner.get_output_details()["angle"]["quantization"]
    np.testing.assert_allclose((got["angle"].astype(int) - zero) * scale, want["angle"], atol=0.03)
    np.testing.assert_allclose(got["level"], want["level"], atol=1)
    assert got["best"] == want["best"]


def test_a_model_that_was_trained_with_its_scales_takes_a_table_too():
    fake, weights = tf.quantization.fake_quant_with_min_max_args, tf.Variable(normal(8, 4) / 4)
    function = lambda x: tf.cosh(fake(fake(x, -4, 4) @ fake(weights, -1, 1, narrow_range=True), -3, 3))
    assert noise(answers(in_integers(function), X), function(X)) < 0.05


def test_an_input_that_is_returned_as_it_is():
    assert noise(answers(in_integers(lambda x: x), X[:80]), X[:80]) < 0.02


def test_float_word_ids_become_int32_and_the_user_is_told():
    model, words = small_devices.CASES["bag_of_words"]()
    with pytest.warns(tfrewrite.RewriteWarning, match="takes it as int32"):
        content = in_integers(lambda x: model(tf.cast(x, tf.int32)), np.float32(words))
    assert noise(answers(content, words), model(words)) < 0.05


def test_computed_coordinates_are_refused_at_their_line():
    table = normal(1000)
    with pytest.raises(tfrewrite.UnsupportedError, match=r"test_tflite_int8.py:\d+: Cast .* pick other elements"):
        in_integers(lambda x: tf.gather(table, tf.cast(999 * tf.sigmoid(x), tf.int32)))


def test_fix_says_that_its_result_is_not_the_file_yet():
    with pytest.warns(tfrewrite.RewriteWarning, match="convert with `to_tflite`"):
        assert not tfrewrite.explain(tfrewrite.fix(lambda x: tf.cosh(x), "tflite-int8", inputs=X[:1])).verified


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs a `representative_dataset`"),
        ({"representative_dataset": lambda: []}, "yields no samples"),
        ({"representative_dataset": lambda: [[X[:1, :3]]], "inputs": X[:1]}, r"has the shape \(1, 3\)"),
        ({"representative_dataset": lambda: [[X[:1], X[:1]]], "inputs": X[:1]}, "has 2 arrays"),
        ({"representative_dataset": lambda: [("train", {"x": X[:1]})]}, "has the key 'train'"),
        ({"representative_dataset": lambda: 1 / 0}, "fails: division by zero"),
        ({"representative_dataset": rows(X), "inference_input_type": tf.float32}, "must be tf.int8"),
        ({"representative_dataset": rows(X), "recurrent": "loop"}, "has no such ops"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(tfrewrite.Error, match=message):
        tfrewrite.to_tflite(
            tf.function(lambda x: -x, [tf.TensorSpec([1, 8], name="x")]), target="tflite-int8", **options
        )
