"""A step of `fit`, `evaluate` or `predict` that would fail is a finding, and never only a note."""

import functools

import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_close, normal, op_types

import tfrewrite

X, Y = normal(8, 2), normal(8, 1, seed=1)


def compiled(lib, loss="mse", kind=None, **options):
    x = lib.Input((2,))
    model = (kind or lib.Model)(x, lib.layers.Dense(1)(x))
    model.compile("sgd", loss, jit_compile=False, **options)
    return model


def distance(y, p, power=2):
    return tf.reduce_mean((p - tf.reshape(tf.numpy_function(np.abs, [y], tf.float32), tf.shape(p))) ** power)


class MeanGap:
    def __call__(self, y, p):
        return tf.reduce_mean(p - y)


class Named(MeanGap):
    name = "own_name"


def test_losses_and_metrics_with_odd_names_keep_their_log_keys(lib):
    metrics = [lambda y, p: p * y, functools.partial(distance, power=4), MeanGap(), Named()]
    model = compiled(lib, lambda y, p: 0.1 * distance(y, p), metrics=metrics)
    want = model.evaluate(X, Y, return_dict=True, verbose=0)
    fixed = tfrewrite.fix(model, "xla", verify=False)
    got = fixed.fit(X, Y, verbose=0).history
    assert list(got) == list(want)
    assert_close({key: values[0] for key, values in got.items()}, want)


@pytest.mark.parametrize("has_run", [False, True])
def test_a_metric_of_one_of_two_outputs_keeps_its_log_key(lib, has_run):
    x = lib.Input((2,))
    model = lib.Model(x, [lib.layers.Dense(1, name=name)(x) for name in "ab"])
    model.compile("sgd", ["mse", "mse"], metrics=[[lib.metrics.MeanAbsoluteError(name="gap")], []], jit_compile=False)
    if has_run:
        model.test_on_batch(X, [Y, Y])
    assert "a_gap" in tfrewrite.fix(model, "tpu", verify=False).test_on_batch(X, [Y, Y], return_dict=True)
    assert "a_gap" in model.test_on_batch(X, [Y, Y], return_dict=True)


def keeper(lib, update):
    class Keeper(lib.metrics.Metric):
        def __init__(self):
            super().__init__(name="kept")
            self.kept = tf.Variable(tf.zeros([2]), shape=[None], trainable=False)

        def update_state(self, y, p, sample_weight=None):
            self.kept.assign(update(self.kept, tf.reshape(p, [-1])))

        def result(self):
            return tf.reduce_sum(self.kept)

    return Keeper()


@pytest.mark.parametrize(
    ("update", "verify"), [(lambda old, new: tf.concat([old, new], 0), False), (lambda old, new: new, True)]
)
def test_a_metric_that_resizes_a_variable_is_refused(lib, update, verify):
    metric = keeper(lib, update)
    with pytest.raises(tfrewrite.UnsupportedError, match="buffer of fixed size"):
        tfrewrite.fix(compiled(lib, metrics=[metric]), "xla", inputs=X, verify=verify)
    assert metric.kept.numpy().tolist() == [0, 0]


def test_a_variable_of_open_shape_that_keeps_its_size_is_accepted(lib):
    metric = keeper(lib, lambda old, new: tf.concat([old, new], 0)[-2:])
    fixed = tfrewrite.fix(metric, "xla", inputs=(Y, Y))
    assert tfrewrite.explain(fixed).verified
    assert_close(tf.function(lambda y: fixed(y, y), jit_compile=True)(Y), Y[-2:].sum())


@pytest.mark.parametrize("in_a_list", [True, False])
def test_an_eager_metric_that_adds_up_in_python_is_refused(lib, in_a_list):
    class Seen(lib.metrics.Metric):
        def __init__(self):
            super().__init__(name="seen")
            self.batches, self.count = [], 0

        def update_state(self, y, p, sample_weight=None):
            self.count += 1
            self.batches.append(p)

        def result(self):
            return tf.reduce_sum(tf.concat(list(self.batches), 0)) if in_a_list else tf.constant(float(self.count))

    with pytest.raises(tfrewrite.UnsupportedError, match="Python attributes"):
        tfrewrite.fix(compiled(lib, metrics=[Seen()], run_eagerly=True), "xla", verify=False)


def test_a_step_that_only_the_original_can_run_is_a_finding(lib):
    model = compiled(lib, lambda y, p: tf.reduce_sum(tf.square(p - y)) / y.shape[0], run_eagerly=True)
    weights = model.get_weights()
    (finding,) = tfrewrite.check(model, "xla", inputs=X).findings
    assert (finding.op, finding.status) == ("(train step)", "unsupported")
    assert_close(model.get_weights(), weights, 0, 0)


def test_labels_that_the_original_refuses_too_leave_it_unverified(lib):
    model = compiled(lib, lambda y, p: tf.square(p[:, 0] - tf.ensure_shape(y, [None, 3, 3])[:, 0, 0]))
    with pytest.warns(tfrewrite.RewriteWarning, match="guessed labels"):
        report = tfrewrite.explain(tfrewrite.fix(model, "xla"))
    assert report.ok and not report.verified


def test_own_test_and_predict_steps_are_mended(lib):
    class Own(lib.Model):
        def test_step(self, data):
            return {"gap": distance(data[1], self(data[0]))}

        def predict_step(self, data):
            return tf.ensure_shape(tf.numpy_function(np.tanh, [self(data)], tf.float32), [None, 1])

    model = compiled(lib, kind=Own)
    fixed = tfrewrite.fix(model, "xla")
    assert tfrewrite.explain(fixed).verified
    assert "PyFunc" not in op_types(tf.function(fixed.predict_step).get_concrete_function(X))
    assert_close(fixed.predict(X, verbose=0), model.predict(X, verbose=0))
    assert_close(fixed.evaluate(X, Y, verbose=0), model.evaluate(X, Y, verbose=0))


def test_a_predict_step_that_the_target_can_not_run_is_a_finding(lib):
    class Own(lib.Model):
        def predict_step(self, data):
            return tf.as_string(self(data))

    with pytest.raises(tfrewrite.UnsupportedError, match="AsString"):
        tfrewrite.fix(compiled(lib, kind=Own), "xla", training=False, verify=False)


def test_a_loss_without_examples_is_checked_as_a_whole_at_its_first_trace(lib):
    class Own(lib.losses.Loss):
        def call(self, y_true, y_pred):
            return distance(y_true, y_pred)

    fixed = tfrewrite.fix(Own(), "xla")
    assert_close(fixed(Y, 2 * Y), Own()(Y, 2 * Y))
    assert tfrewrite.explain(fixed).verified and "values in XLA on the CPU" in tfrewrite.explain(fixed).checks
