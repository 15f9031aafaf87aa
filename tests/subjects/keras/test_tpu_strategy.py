"""Keras models that are made in the scope of a TPUStrategy, whose variables are not like a MirroredStrategy's."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from replica_programs import BAD_OPS, X, Y, batches, tpu_programs

import tfrewrite

pytestmark = pytest.mark.slow

MIDDLES = {
    "resize": lambda x, w: tf.image.resize(x * w, [8, 8], "bicubic"),
    "callback": lambda x, w: tf.ensure_shape(tf.py_function(lambda t: tf.tanh(t * w), [x], tf.float32), x.shape) * w,
    "eager": lambda x, w: x * w * np.tanh(w.numpy()),
}


def spread(y, p):
    return tf.numpy_function(lambda y, p: np.ptp(y - p), (y, p), tf.float32)


def build(lib, middle):
    class Scaled(lib.layers.Layer):
        def build(self, shape):
            self.w = self.add_weight(name="w", shape=(2,), initializer="ones")

        def call(self, x):
            return MIDDLES[middle](x, self.w)

        def compute_output_shape(self, shape):
            return (shape[0], 8, 8, 2) if middle == "resize" else shape

    model = lib.Sequential([lib.Input(X.shape[1:]), Scaled(), lib.layers.Flatten(), lib.layers.Dense(1, "sigmoid")])
    model.compile("adam", "binary_crossentropy", metrics=["mae"])
    return model


def train_program(model, strategy):
    def on_batch(batch):
        return strategy.run(model.train_step, (batch,))

    with strategy.scope():
        if isinstance(model, keras.Model):
            model._symbolic_build(data_batch=(X[:4], Y[:4]))
        (ops,), _ = tpu_programs(tf.function(on_batch).get_concrete_function(batches(strategy).element_spec))
    return ops


@pytest.mark.parametrize(
    ("lib", "middle", "inputs"),
    [(keras, "callback", None), (tf_keras, "callback", X), (tf_keras, "resize", None), (keras, "eager", X)],
)
def test_it_is_checked_and_its_step_is_one_tpu_program(tpu_strategy, lib, middle, inputs):
    with tpu_strategy.scope():
        model = build(lib, middle)
    before = model.get_weights()
    fixed = tfrewrite.fix(model, "tpu", inputs=inputs)
    report = tfrewrite.explain(fixed)
    assert report.verified and any("train_step" in check for check in report.checks)
    assert all(map(np.array_equal, before, model.get_weights()))
    ops = train_program(fixed, tpu_strategy)
    assert not BAD_OPS & set(ops) and ops.count("Sqrt") >= len(model.trainable_weights)  # Adam updates each.


def test_the_train_step_that_is_checked_has_its_gradients(tpu_strategy, lib):
    seen = []

    class Model(lib.Sequential):
        def train_step(self, data):
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(self(data[0]))
            seen.extend(tape.gradient(loss, self.trainable_weights))
            return {"loss": loss}

    with tpu_strategy.scope():
        model = Model([lib.Input((2,)), lib.layers.Dense(1)])
        model.compile("sgd", "mse")
    tfrewrite.fix(model, "tpu", verify=False)
    assert seen and all(gradient is not None for gradient in seen)


def test_a_later_compile_and_a_checkpoint(tpu_strategy, lib, tmp_path):
    with tpu_strategy.scope():
        fixed = tfrewrite.fix(build(lib, "resize"), "tpu", verify=False)
        fixed.layers[-1].trainable = False
        fixed.compile("adam", "mse", metrics=[spread])
        other = build(lib, "resize")
    assert not BAD_OPS & set(train_program(fixed, tpu_strategy))
    tf.train.Checkpoint(other).read(tf.train.Checkpoint(fixed).write(tmp_path / "weights")).expect_partial()
    assert all(map(np.array_equal, other.get_weights(), fixed.get_weights()))
