"""Inside the `tensorflow-tpu` wheel, whose real TPU lowering needs no TPU. `make test-tpu` runs these."""

import importlib.resources
import os
import subprocess

import keras
import numpy as np
import pytest
import tensorflow as tf
import tpu_models
from helpers import assert_close, normal
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2
from tpu_models import IMAGES

import tfrewrite
from tfrewrite.targets.tpu import table
from tfrewrite.targets.tpu import target as tpu

ORDINARY_PYTHON = os.environ.get("ORDINARY_PYTHON")
pytestmark = pytest.mark.skipif(
    not ORDINARY_PYTHON and not tpu.has_lowering(), reason="needs the tensorflow-tpu wheel: run `make test-tpu`"
)


def lower(function, *args):
    compiled = tf.function(lambda *a: function(*a), jit_compile=True, autograph=False)
    return compiled.experimental_get_compiler_ir(*args)(stage="hlo", platform_name="TPU")


def frozen(function):
    """Without a TPU, TensorFlow can't lower a variable."""
    return convert_variables_to_constants_v2(tf.function(function).get_concrete_function(tf.constant(IMAGES)))


def lower_train_step(model):
    """With every variable as an argument, and an update by plain gradient descent."""

    def step(trainable, other, images):
        with tf.GradientTape() as tape:
            tape.watch(trainable)
            predictions, other = model.stateless_call(trainable, other, images, training=True)
            loss = tf.reduce_mean(tf.square(predictions - images))
        return [x - 0.1 * dx for x, dx in zip(trainable, tape.gradient(loss, trainable))], other

    groups = model.trainable_variables, model.non_trainable_variables
    return lower(step, *([tf.constant(v.numpy()) for v in group] for group in groups), tf.constant(IMAGES))


@pytest.fixture(scope="module")
def fixed_elsewhere(tmp_path_factory):
    if not ORDINARY_PYTHON:
        pytest.skip("ORDINARY_PYTHON must name a Python that has the ordinary tensorflow wheel")
    folder = tmp_path_factory.mktemp("fixed")
    subprocess.run([ORDINARY_PYTHON, tpu_models.__file__, folder], check=True)
    return folder


def test_the_shipped_table_is_this_wheels():
    assert importlib.resources.files("tfrewrite.targets.tpu").joinpath(tpu.TABLE_FILE).read_text() == table.table_text()


def test_a_function_is_judged_and_checked_by_the_real_lowering():
    with pytest.raises(ValueError, match="XLA_TPU_JIT"):
        lower(tpu_models.mixed, tf.constant(IMAGES))
    fixed = tfrewrite.fix(tpu_models.mixed, "tpu", inputs=IMAGES)
    report = tfrewrite.explain(fixed)
    assert "TPU lowering of tensorflow-tpu" in report.judge
    assert {f"{what} in the TPU lowering (numbers from the CPU)" for what in ("values", "gradients")} <= {
        *report.checks
    }
    lower(fixed, tf.constant(IMAGES))
    assert_close(fixed(IMAGES / 2), tpu_models.mixed(IMAGES / 2), 1e-4)


def test_the_lowering_has_the_last_word_over_the_kernels():
    def function(x):
        return tf.reduce_sum(tf.reshape(x, [2, 3]), tf.size(tf.boolean_mask(x, x > 0)) % 2)

    assert not tfrewrite.explain(tfrewrite.fix(function, "tpu", inputs=normal(6), verify=False)).findings
    (finding,) = tfrewrite.check(function, "tpu", inputs=normal(6)).findings
    assert (finding.op, finding.status) == ("Sum", "unsupported") and "compile-time constant" in finding.reason


def test_a_distributed_model_has_its_train_step_lowered_and_trains(lib, strategy):
    with strategy.scope():
        fixed = tfrewrite.fix(tpu_models.upsampler(lib), "tpu", inputs=IMAGES)
    assert any("train_step in the TPU lowering" in check for check in tfrewrite.explain(fixed).checks)
    losses = fixed.fit(IMAGES, IMAGES, epochs=2, verbose=0).history["loss"]
    assert np.isfinite(losses).all()


def test_the_lowering_refuses_what_only_the_train_step_does(lib):
    def loss(labels, predictions):
        axis = tf.size(tf.boolean_mask(predictions, predictions > 0)) % 2
        return tf.reduce_mean(tf.cumsum(predictions, axis) ** 2)

    model = lib.Sequential([lib.Input([3]), lib.layers.Dense(3)])
    model.compile("sgd", loss)
    with pytest.raises(tfrewrite.UnsupportedError, match="compile-time constant"):
        tfrewrite.fix(model, "tpu", inputs=normal(4, 3))


def test_a_function_fixed_under_the_ordinary_wheel_lowers(fixed_elsewhere):
    loaded = tf.saved_model.load(fixed_elsewhere / "function")
    lower(loaded.function, tf.constant(IMAGES))
    assert_close(loaded.function(IMAGES), np.load(fixed_elsewhere / "expected.npz")["function"], 1e-4)


def test_a_model_fixed_under_the_ordinary_wheel_lowers(fixed_elsewhere):
    expected = np.load(fixed_elsewhere / "expected.npz")["model"]
    exported = tf.saved_model.load(fixed_elsewhere / "exported")
    serve = frozen(lambda images: exported.serve(images))
    assert "ResizeNearestNeighbor" not in lower(serve, tf.constant(IMAGES))
    assert_close(serve(tf.constant(IMAGES)), expected, 1e-4)

    model = keras.saving.load_model(fixed_elsewhere / "model.keras")
    assert_close(model(IMAGES), expected, 1e-4)
    assert "ResizeNearestNeighbor" not in lower_train_step(model)
    assert "ResizeNearestNeighbor" in lower_train_step(tpu_models.upsampler(keras))
