"""Ops that XLA gets wrong only on rare values: mended by `fix`, and never a reason to refuse."""

import numpy as np
import pytest
import tensorflow as tf

import tfrewrite

pytestmark = pytest.mark.filterwarnings("ignore::tfrewrite.RewriteWarning")
X = np.random.default_rng(0).uniform(1, 2, (4, 3)).astype("float32")


def masked_log(x):
    return tf.cast(x > 0, x.dtype) * tf.math.log(x)


def test_check_only_notes_them():
    report = tfrewrite.check(masked_log, "xla", inputs=X)
    assert report.ok and any("False times NaN" in note for note in report.notes)


def test_a_layer_and_a_metric_keep_their_nan(lib):
    class MaskedLog(lib.metrics.Mean):
        def update_state(self, y_true, y_pred, sample_weight=None):
            return super().update_state(masked_log(y_true))

    model = lib.Sequential([lib.Input((3,)), lib.layers.Lambda(masked_log), lib.layers.Dense(3)])
    model.compile("sgd", "mse", metrics=[MaskedLog()])
    fixed = tfrewrite.fix(model, "xla", inputs=tf.data.Dataset.from_tensors((X, X)))
    assert fixed.jit_compile
    assert np.isnan(fixed.predict(-X, verbose=0)).all()
    loss, metric = fixed.evaluate(X, -X, verbose=0)
    assert np.isfinite(loss) and np.isnan(metric)


def test_a_built_in_mask_keeps_its_nan(lib):
    model = lib.Sequential([lib.Input((3,)), lib.layers.ReLU(threshold=0.5)])
    model.compile("sgd", "mse")
    x = np.float32([[-np.inf, np.nan, 1]])
    np.testing.assert_array_equal(tfrewrite.fix(model, "xla", inputs=X).predict(x, verbose=0), model(x))


def test_masked_sequences_train_as_the_original(lib):
    def build():
        lib.utils.set_random_seed(0)
        tokens = lib.Input((3,), dtype="int32")
        x = lib.layers.Embedding(5, 2, mask_zero=True)(tokens)
        model = lib.Model(tokens, lib.layers.Dense(5, "softmax")(lib.layers.MultiHeadAttention(1, 2)(x, x)))
        model.compile("sgd", "sparse_categorical_crossentropy", weighted_metrics=["accuracy"], jit_compile=False)
        return model

    tokens = np.int32([[1, 2, 0], [3, 0, 0], [4, 1, 2], [2, 2, 0]])
    batches = tf.data.Dataset.from_tensor_slices((tokens, tokens, X)).batch(3)
    fixed = tfrewrite.fix(build(), "xla", inputs=batches)
    assert not any("False times NaN" in note for note in tfrewrite.explain(fixed).notes)
    ours, theirs = (model.fit(batches, epochs=2, shuffle=False, verbose=0).history for model in (fixed, build()))
    np.testing.assert_allclose(list(ours.values()), list(theirs.values()), rtol=1e-4)


def test_a_mask_in_a_gradient_keeps_its_nan():
    def gradient(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.sqrt(tf.cast(x > 0, x.dtype) * x)
        return tape.gradient(y, x)

    fixed = tf.function(tfrewrite.fix(gradient, "xla", inputs=X), jit_compile=True)
    np.testing.assert_array_equal(fixed(-X), np.full_like(X, np.nan))
    assert np.isnan(gradient(tf.constant(-X))).all()


def with_masked_step(lib):
    class Masked(lib.Model):
        def train_step(self, batch):
            x, y = batch
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(tf.square(self(x) - y) * tf.cast(y > 1.5, tf.float32))
            self.optimizer.apply_gradients(zip(tape.gradient(loss, self.trainable_weights), self.trainable_weights))
            return {"loss": loss}

    x = lib.Input((3,))
    model = Masked(x, lib.layers.Dense(3, kernel_initializer="ones")(x))
    model.compile(lib.optimizers.SGD(0.01))
    return model


def test_a_mask_in_a_train_step_trains_as_the_original(lib):
    batches = tf.data.Dataset.from_tensor_slices((X, X)).batch(3)
    fixed, plain = tfrewrite.fix(with_masked_step(lib), "xla", inputs=batches), with_masked_step(lib)
    assert {finding.rule for finding in tfrewrite.explain(fixed).findings} == {"product_with_hidden_mask"}
    for model in (fixed, plain):
        model.fit(batches, epochs=3, shuffle=False, verbose=0)
    np.testing.assert_allclose(fixed.get_weights()[0], plain.get_weights()[0], rtol=1e-5)
