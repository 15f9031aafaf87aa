"""Every quantised file is measured on the representative dataset, and a `TargetSpec` is honoured whole."""

import itertools
import re

import keras
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from helpers import normal
from scipy.ndimage import gaussian_filter
from small_files import answers, dtypes, noise, ops, rows

import tfrewrite
from tfrewrite import cli
from tfrewrite.files.quantized import samples
from tfrewrite.files.quantized.request import INT8, INT16

X, WEIGHTS = normal(60, 16), normal(16, 10, seed=1)
DEFAULT = {"optimizations": [tf.lite.Optimize.DEFAULT]}


def test_the_error_is_the_worst_over_the_representative_dataset():
    function = lambda x: tf.nn.softmax(tf.matmul(x, 8 * WEIGHTS))
    content = tfrewrite.to_tflite(function, X[:1], representative_dataset=rows(X), **DEFAULT)
    got, want = answers(content, X), function(X).numpy()
    told = tfrewrite.explain(content)
    assert told.quantization_error == pytest.approx(max(np.abs(got - want).max() / want.max(), noise(got, want)), 1e-3)
    assert any(f"top class changes in {np.mean(got.argmax(1) != want.argmax(1)):.1%}" in note for note in told.notes)


def test_changed_labels_bring_a_warning_that_names_the_layer():
    x = X * np.float32([1e4] + [1] * 15)
    scores = keras.layers.Dense(10, name="scores")
    model = keras.Sequential([keras.Input((16,)), keras.layers.ReLU(), scores, keras.layers.Dense(10, name="head")])
    scores.set_weights([WEIGHTS * np.float32([[1e-4]] + [[1]] * 15), np.zeros(10)])
    function = lambda x: tf.argmax(model(x), 1, tf.int32)
    with pytest.warns(tfrewrite.RewriteWarning, match=r"arises at .*scores"):
        content = tfrewrite.to_tflite(function, x[:1], representative_dataset=rows(x), **DEFAULT)
    changed = np.mean(answers(content, x) != function(x))
    assert changed > 0.3 and tfrewrite.explain(content).quantization_error == pytest.approx(changed, abs=0.02)


def test_the_ops_that_stay_in_float_are_listed():
    content = tfrewrite.to_tflite(
        lambda x: tf.sin(tf.matmul(x, WEIGHTS / 9)), X[:1], representative_dataset=rows(X), **DEFAULT
    )
    assert any(note.endswith("still in float: SIN") for note in tfrewrite.explain(content).notes)


@pytest.mark.parametrize(("kind", "dtype", "most"), [(INT8, "int8", 0.05), (INT16, "int16", 0.02)])
def test_a_spec_for_integers_leaves_no_float_op_and_keeps_the_batch_open(kind, dtype, most):
    function = tf.function(lambda x: tf.nn.softplus(tf.matmul(x, WEIGHTS)), [tf.TensorSpec([None, 16], name="x")])
    content = tfrewrite.to_tflite(function, X[:1], tf.lite.TargetSpec([kind]), representative_dataset=rows(X))
    assert dtype in dtypes(content) and ops(content).index("DEQUANTIZE") == len(ops(content)) - 1
    assert noise(Interpreter(model_content=bytes(content)).get_signature_runner()(x=X)["output_0"], function(X)) < most


def test_a_spec_for_integers_alone_is_calibrated_on_the_examples():
    with pytest.warns(tfrewrite.RewriteWarning, match="calibrated on `inputs` alone"):
        assert "int8" in dtypes(tfrewrite.to_tflite(lambda x: tf.matmul(x, WEIGHTS), X, tf.lite.TargetSpec([INT8])))


def test_a_spec_for_the_gpu_keeps_float16():
    spec = tf.lite.TargetSpec(supported_types=[tf.float16])
    spec.experimental_supported_backends = {"GPU"}
    found = dtypes(tfrewrite.to_tflite(lambda x: tf.matmul(x, normal(16, 100)), X[:1], spec, **DEFAULT))
    assert "float16" in found and "int8" not in found


def test_coordinates_stay_in_float():
    image = gaussian_filter(normal(96, 96), 6)[None, :, :, None]
    image = (image - image.min()) / np.ptp(image)
    data = [[image, np.float32([[0.1, 0.1, 0.7, 0.7]]) + 0.05 * normal(1, 4, seed=seed)] for seed in range(5)]
    crop = lambda x, box: tf.image.crop_and_resize(x, box, [0], [32, 32])
    content = tfrewrite.to_tflite(crop, tuple(data[0]), representative_dataset=lambda: data, **DEFAULT)
    runner = Interpreter(model_content=bytes(content)).get_signature_runner()
    assert "int8" in dtypes(content)
    assert max(np.abs(runner(x=x, box=box)["output_0"] - crop(x, box)).max() for x, box in data) < 0.03


def test_a_loop_that_ends_the_calibration_is_unrolled_or_refused():
    model = keras.Sequential([keras.Input((4, 4), batch_size=1), keras.layers.GRU(4)])
    x, spec = X.reshape(-1, 4, 4), tf.lite.TargetSpec([INT8])
    assert noise(answers(tfrewrite.to_tflite(model, x[:1], spec, representative_dataset=rows(x)), x), model(x)) < 0.1
    with pytest.raises(tfrewrite.UnsupportedError, match=r'ends the process.*recurrent="unrolled"'):
        tfrewrite.to_tflite(model, x[:1], spec, representative_dataset=rows(x), recurrent="loop")


@pytest.mark.parametrize("form", [lambda x: ("serving_default", {"x": x}), lambda x: {"x": x}, lambda x: (x,)])
def test_each_form_of_sample_in_batches_of_any_size(form):
    function = tf.function(lambda x: tf.matmul(x, WEIGHTS), [tf.TensorSpec([1, 16], name="x")])
    content = tfrewrite.to_tflite(function, representative_dataset=lambda: map(form, np.split(X, 4)), **DEFAULT)
    assert noise(answers(content, X), X @ WEIGHTS) < 0.03
    assert any(re.match("over 60 samples", note) for note in tfrewrite.explain(content).notes)


def test_a_dataset_with_no_end_is_refused(monkeypatch):
    monkeypatch.setattr(samples, "MOST_SAMPLES", 1000)
    with pytest.raises(tfrewrite.Error, match="or no end"):
        tfrewrite.to_tflite(tf.abs, X[:1], representative_dataset=lambda: itertools.repeat([X[:1]]), **DEFAULT)


@pytest.mark.parametrize(
    ("flags", "dtype"),
    [
        (["--target", "tflite", "--quantize", "dynamic"], "int8"),
        (["--target", "tflite", "--quantize", "float16"], "float16"),
        (["--target", "tflite", "--quantize", "int16"], "int16"),
        (["--target", "tflite-int8"], "int8"),
    ],
)
def test_the_command_line(tmp_path, flags, dtype):
    model = keras.Sequential([keras.Input((16,)), keras.layers.Dense(80, "softplus")])
    model.save(tmp_path / "m.keras")
    np.save(tmp_path / "x.npy", X)
    files = [str(tmp_path / "m.keras"), "--inputs", str(tmp_path / "x.npy"), "-o", str(tmp_path / "m.tflite")]
    assert cli.main(["fix", *files, *flags]) == 0
    content = (tmp_path / "m.tflite").read_bytes()
    assert dtype in dtypes(content) and noise(answers(content, X), model(X)) < 0.05
