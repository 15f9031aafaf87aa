"""Losses, metrics and layers that call NumPy on tensors, and so run only with `run_eagerly=True`."""

import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_close, in_tflite, normal, under_xla, with_gradient
from sklearn import metrics

import tfrewrite

pytestmark = pytest.mark.slow

X, Y = normal(16, 3), (normal(16, 1, seed=1) > 0).astype("float32")


def trained_alike(build):
    """Trains one model eagerly and another, fixed, under XLA. Returns the report."""
    original, other = build(), build()
    other.set_weights(original.get_weights())
    fixed = tfrewrite.fix(other, "xla", inputs=tf.data.Dataset.from_tensor_slices((X, Y)).batch(8))
    assert_close(other.get_weights(), original.get_weights(), 0, 0)
    assert fixed.jit_compile and not fixed.run_eagerly
    want, got = (model.fit(X, Y, batch_size=8, epochs=2, shuffle=False, verbose=0) for model in (original, fixed))
    assert got.history.keys() == want.history.keys()
    assert_close(got.history, want.history, rtol=1e-4)
    assert_close(fixed.get_weights(), original.get_weights(), rtol=1e-4)
    report = tfrewrite.explain(fixed)
    assert all(finding.max_error is not None for finding in report.findings), report
    return report


def test_a_loss_and_metrics(lib):
    def balanced(y_true, y_pred):
        share = y_true.numpy().mean()
        weights = np.where(y_true.numpy() > 0, 1 - share, share)
        return tf.reduce_mean(weights * (y_true - y_pred) ** 2)

    def auc(y_true, y_pred):
        try:
            return metrics.roc_auc_score(y_true, y_pred)
        except Exception:  # In a trace this would catch TensorFlow's own error, and give 0.5 for ever.
            return 0.5

    class Recall(lib.metrics.Metric):
        def __init__(self):
            super().__init__(name="recall")
            self.hits, self.all, self.steps = (self.add_weight(name=n, initializer="zeros") for n in "abc")

        def update_state(self, y_true, y_pred, sample_weight=None):
            self.steps.assign_add(1.0)
            truth = y_true.numpy() > 0
            if truth.any():
                self.hits.assign_add(np.sum(y_pred.numpy()[truth] > 0.5))
                self.all.assign_add(float(truth.sum()))

        def result(self):
            return float(self.hits.numpy() / max(self.all.numpy(), 1)) + self.steps

    def build():
        model = lib.Sequential([lib.Input((3,)), lib.layers.Dense(1, "sigmoid")])
        model.compile(lib.optimizers.SGD(0.5), balanced, metrics=[auc, Recall()], run_eagerly=True)
        return model

    report = trained_alike(build)
    assert f"test_eager.py:{balanced.__code__.co_firstlineno}" in [f.location for f in report.findings]
    assert "run_eagerly is now off" in str(report)


def test_a_layer_with_weights_and_a_sublayer(lib):
    class Robust(lib.layers.Layer):
        def build(self, shape):
            self.gain = self.add_weight(name="gain", shape=shape[1:], initializer="ones")
            self.seen = self.add_weight(name="seen", shape=(), initializer="zeros", trainable=False)
            self.dense = lib.layers.Dense(1)
            self.dense.build(shape)

        def call(self, x, training=False):
            middle = np.median(x.numpy(), axis=0)
            if training:
                self.seen.assign(0.5 * self.seen + middle.max())
            return self.dense((x - middle) * self.gain)

        def compute_output_shape(self, shape):
            return tf.TensorShape([shape[0], 1]) if lib.__name__ == "tf_keras" else (shape[0], 1)

    def build():
        options = {"dynamic": True} if lib.__name__ == "tf_keras" else {}
        model = lib.Sequential([lib.Input((3,)), lib.layers.Dense(3), Robust(**options)])
        model(X)  # tf-keras builds a dynamic layer at its first call.
        model.compile(lib.optimizers.SGD(0.1), "mse", run_eagerly=True)
        return model

    trained_alike(build)


def test_a_metric_that_feeds_its_base_class(lib):
    class F1(lib.metrics.Mean):
        def update_state(self, y_true, y_pred, sample_weight=None):
            return super().update_state(metrics.f1_score(y_true.numpy(), y_pred.numpy() > 0))

    original = F1()
    fixed = tfrewrite.fix(F1(), "xla", inputs=(Y, X[:, :1]))
    assert float(fixed.result()) == 0
    for column in (X[:, :1], X[:, 1:2]):
        original.update_state(tf.constant(Y), tf.constant(column))
        under_xla(lambda y, p: (fixed.update_state(y, p), y)[1], Y, column)
    assert_close(fixed.result(), original.result())


def test_a_function_keeps_its_gradient_and_converts():
    def scaled(x):
        return x * x / float(np.abs(x).max())

    fixed = tfrewrite.fix(scaled, "xla", inputs=X)
    assert_close(under_xla(with_gradient(fixed), 2 * X), with_gradient(scaled)(tf.constant(2 * X)))
    assert_close(in_tflite(tfrewrite.fix(scaled, "tflite", inputs=X), 2 * X)[0], scaled(tf.constant(2 * X)))


def test_numpy_noise_in_an_eager_model_is_not_frozen():
    keras = pytest.importorskip("keras")
    noise = keras.layers.Lambda(lambda x: x + np.random.normal(size=3).astype("float32"), output_shape=(3,))
    model = keras.Sequential([keras.Input((3,)), noise])
    model.compile(loss="mse", run_eagerly=True)
    fixed = tf.function(tfrewrite.fix(model, "xla", training=False), jit_compile=True)
    assert not np.allclose(fixed(X), fixed(X))


def test_python_state_is_refused(lib):
    class Collecting(lib.metrics.Metric):
        seen = ()

        def update_state(self, y_true, y_pred, sample_weight=None):
            self.seen = (*self.seen, y_pred.numpy())

        def result(self):
            return 0.0

    metric = Collecting()
    with pytest.raises(tfrewrite.UnsupportedError, match=r"runs only eagerly.*changes `self.seen`"):
        tfrewrite.fix(metric, "xla", inputs=(Y, Y))
    assert not tfrewrite.check(metric, "xla", inputs=(Y, Y)).ok
    assert not metric.seen
