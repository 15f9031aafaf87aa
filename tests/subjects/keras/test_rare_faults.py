"""Ops that XLA gets wrong only on rare values: mended in the user's lines, and never a reason to refuse."""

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


def test_the_masks_of_built_in_layers_are_left(lib):
    layers = lib.layers
    model = lib.Sequential(
        [lib.Input((3,), dtype="int32"), layers.Embedding(5, 2, mask_zero=True), layers.GlobalAveragePooling1D()]
    )
    model.compile("sgd", "mse")
    assert not tfrewrite.explain(tfrewrite.fix(model, "xla", inputs=X.astype("int32"))).findings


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
    assert [finding.rule for finding in tfrewrite.explain(fixed).findings] == ["product_with_hidden_mask"]
    for model in (fixed, plain):
        model.fit(batches, epochs=3, shuffle=False, verbose=0)
    np.testing.assert_allclose(fixed.get_weights()[0], plain.get_weights()[0], rtol=1e-5)


def test_with_several_replicas_it_is_noted_and_not_refused(lib, strategy):
    with strategy.scope():
        model = with_masked_step(lib)
    report = tfrewrite.explain(tfrewrite.fix(model, "xla", inputs=tf.data.Dataset.from_tensors((X, X))))
    assert report.ok and any("False times NaN" in note for note in report.notes)
