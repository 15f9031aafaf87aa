"""The target "tflite-gpu": what it finds, what it reports, and whether its table tells the truth."""

import numpy as np
import pytest
import tensorflow as tf
from gpu_helpers import converted, in_delegate, require_driver
from helpers import assert_close, interpret, normal

import tfrewrite
from tfrewrite.targets.tflite_gpu import runtime

X = normal(4, 4)


def example(x):
    return tf.cosh(x) + tf.slice(x, [1, 1], [1, 1])


@pytest.fixture
def without_driver(monkeypatch):
    monkeypatch.setattr(runtime, "available", lambda: False)
    monkeypatch.setattr(runtime, "has_coarse_sines", lambda: False)


def test_the_example_runs_wholly_in_the_delegate():
    require_driver()
    fixed = tfrewrite.fix(example, "tflite-gpu", inputs=X)
    report = tfrewrite.explain(fixed)
    assert sorted(finding.op for finding in report.findings) == ["Cosh", "Slice"]
    assert "real GPU delegate" in report.judge and "values in the GPU delegate" in report.checks
    assert_close(in_delegate(converted(fixed, X), -2 * X), example(-2 * X))


def test_without_a_driver_the_table_finds_the_same(without_driver):
    report = tfrewrite.check(example, "TFLite-GPU", inputs=X)
    assert {(f.op, f.status) for f in report.findings} == {("Cosh", "fixable"), ("Slice", "fixable")}
    assert "rank 3 or 4, not 2" in str(report) and "needs ai-edge-litert and a Vulkan driver" in report.judge
    assert not any("GPU" in check for check in report.checks)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x - normal(4, 4, seed=1),
        lambda x: tf.cumsum(x, 0),
        lambda x: tf.reverse(tf.pad(x, [[0, 0], [0, 1]]), [1]),
        lambda x: x,
    ],
)
def test_what_the_delegate_takes_and_gets_wrong_is_found(function, without_driver):
    require_driver()
    assert not np.allclose(in_delegate(converted(function, X), X)[0], function(X), atol=1e-3)
    fixed = tfrewrite.fix(function, "tflite-gpu", inputs=X, verify=False)
    assert_close(in_delegate(converted(fixed, X), X), function(X))


def test_a_convolutional_model_needs_nothing(lib):
    layers = lib.layers
    image = lib.Input([8, 8, 3])
    x = layers.ReLU(6)(layers.BatchNormalization()(layers.Conv2D(4, 3, padding="same")(image)))
    x = layers.Concatenate()([layers.UpSampling2D(interpolation="bilinear")(layers.MaxPooling2D()(x)), x])
    model = lib.Model(image, layers.Dense(3)(layers.GlobalAveragePooling2D()(layers.DepthwiseConv2D(3)(x))))
    report = tfrewrite.check(model, "tflite-gpu", inputs=normal(1, 8, 8, 3))
    assert report.ok and report.checks


def test_a_recurrent_model_is_unrolled(lib):
    require_driver()
    tokens = lib.Input([3], dtype="int32")
    model = lib.Model(tokens, lib.layers.Dense(2)(lib.layers.LSTM(4)(lib.layers.Embedding(9, 5)(tokens))))
    example, unseen = np.array([[1, 8, 3], [0, 2, 2]], "int32"), np.array([[4, 4, 0], [7, 1, 5]], "int32")
    fixed = tfrewrite.fix(model, "tflite-gpu", inputs=example)
    assert_close(in_delegate(converted(fixed, unseen), unseen), model(unseen), 1e-4)


def test_open_dimensions_are_closed_at_the_example():
    function = tf.function(lambda x: tf.nn.log_softmax(x), [tf.TensorSpec([None, 4])])
    fixed = tfrewrite.fix(function, "tflite-gpu", inputs=X)
    assert fixed.input_signature[0].shape == [4, 4]
    assert any("static shapes" in note and "(4, 4)" in note for note in tfrewrite.explain(fixed).notes)
    assert_close(interpret(converted(fixed, X), X), function(X))
    (finding,) = tfrewrite.check(function, "tflite-gpu").findings
    assert (finding.op, finding.status) == ("(open shape)", "unsupported") and "inputs" in finding.remedy


def test_an_int64_output_is_refused_with_the_remedy():
    with pytest.raises(tfrewrite.UnsupportedError, match=r"(?s)output 0 is int64.*make it int32"):
        tfrewrite.fix(lambda x: tf.argmax(x, 1), "tflite-gpu", inputs=X)


@pytest.mark.parametrize(("scale", "fate"), [(1e6, "infinite"), (1e-9, "zero"), (10.0, None)])
def test_values_outside_float16_are_noted(scale, fate, without_driver):
    notes = tfrewrite.check(lambda x: tf.abs(x) * scale, "tflite-gpu", inputs=X).notes
    warned = [note for note in notes if "float16's range" in note]
    assert [f"becomes {fate}" in note and "test_tflite_gpu.py" in note for note in warned] == ([True] if fate else [])


def test_a_target_spec_with_the_gpu_back_end_means_this_target():
    spec = tf.lite.TargetSpec(experimental_supported_backends=["GPU"])
    assert tfrewrite.check(tf.exp, spec, inputs=X).target == "tflite-gpu"


def test_what_the_opencl_delegate_lacks_is_rewritten_or_named():
    function = lambda x, count: (tf.round(x) + tf.math.ceil(x), count * 3)
    report = tfrewrite.check(function, "tflite-gpu", inputs=(np.float32([[0.5, -1.2]]), np.int32([[1, 2]])))
    assert {finding.op: finding.status for finding in report.findings} == {"Round": "fixable", "Ceil": "fixable"}
    assert "the OpenCL delegate on phones would still leave these to the CPU: MUL on int32" in report.notes
