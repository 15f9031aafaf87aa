"""`fallback="host"` and `strict=False` on Keras models, against the original's history."""

import contextlib
import warnings

import numpy as np
import pytest
import scipy.optimize
import tensorflow as tf
from helpers import assert_close

import tfrewrite

pytestmark = pytest.mark.slow

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(21, 3)).astype("float32")
Y = (np.arange(21) % 2).astype("float32")[:, None]
WEIGHTS = RANDOM.uniform(0.5, 2, 21).astype("float32")


def search(y, p):
    return np.float32(scipy.optimize.minimize_scalar(lambda t: np.square(y - t * p).mean(), bounds=(0, 2)).fun)


def best(y, p):
    return tf.ensure_shape(tf.numpy_function(search, [y, p], tf.float32), [])


def network(lib, *middle):
    lib.utils.set_random_seed(0)
    return lib.Sequential([lib.Input((3,)), lib.layers.Dense(4, "tanh"), *middle, lib.layers.Dense(1, "sigmoid")])


def history(model, **options):
    checked = {"validation_data": (X[:10], Y[:10]), **options}
    return model.fit(X, Y, batch_size=10, epochs=2, shuffle=False, verbose=0, **checked).history


def assert_same_history(fixed, original, **options):
    got, want = history(fixed, **options), history(original, **options)
    assert list(got) == list(want)
    assert_close(got, want, rtol=2e-4)


def compiled_ops(fixed):
    step = tf.function(fixed.train_step).get_concrete_function((X, Y)).graph.as_graph_def()
    compiled = [f for f in step.library.function if "_XlaMustCompile" in f.attr and f.attr["_XlaMustCompile"].b]
    return {node.op for function in compiled for node in function.node_def}


def test_a_metric_is_computed_outside_the_compiled_step(lib, tmp_path):
    def model():
        made = network(lib)
        made.compile("adam", "mse", metrics=[best, "mae"], weighted_metrics=["mse"], steps_per_execution=2)
        return made

    with pytest.raises(tfrewrite.UnsupportedError, match='fallback="host"'):
        tfrewrite.fix(model(), "tpu", verify=False)
    fixed, original = tfrewrite.fix(model(), "xla", fallback="host"), model()
    report = tfrewrite.explain(fixed)
    assert report.verified and fixed.jit_compile and "once a step" in str(report)
    assert [finding.status for finding in report.findings] == ["on host"]
    assert_same_history(fixed, original, sample_weight=WEIGHTS)
    assert_close(fixed.test_on_batch(X, Y, return_dict=True), original.evaluate(X, Y, 21, 0, return_dict=True))
    fixed.save(tmp_path / "m.keras")
    loaded = lib.models.load_model(tmp_path / "m.keras", custom_objects={"best": best})
    assert loaded.jit_compile
    assert_close(loaded.evaluate(X, Y, verbose=0), original.evaluate(X, Y, verbose=0), rtol=2e-4)


def epoch_correlation(lib):
    class EpochCorrelation(lib.metrics.Metric):
        def __init__(self):
            super().__init__(name="correlation")
            self.reset_state()

        def reset_state(self):
            vars(self).update(labels=[], scores=[])

        def update_state(self, y, p, sample_weight=None):
            self.labels.extend(y.numpy().ravel().tolist())
            self.scores.extend(p.numpy().ravel().tolist())

        def result(self):
            return np.corrcoef(self.labels, self.scores)[0, 1]

    return EpochCorrelation()


def test_a_metric_that_gathers_an_epoch_in_lists(lib):
    def model():
        made = network(lib)
        made.compile("sgd", "mse", metrics=[epoch_correlation(lib)], run_eagerly=True)
        return made

    with pytest.warns(tfrewrite.RewriteWarning, match="run_eagerly is now off"):
        fixed = tfrewrite.fix(model(), "xla", fallback="host")
    assert fixed.jit_compile and not fixed.run_eagerly
    assert_same_history(fixed, model())
    with pytest.warns(tfrewrite.RewriteWarning, match="Not all of it"):
        assert_same_history(tfrewrite.fix(model(), "xla", strict=False, verify=False), model())


def test_a_metric_of_a_custom_step_under_a_strategy(lib, strategy):
    class Custom(lib.Model):
        def __init__(self):
            super().__init__()
            self.inner, self.fit_of_scale = network(lib), lib.metrics.MeanMetricWrapper(best, name="scale")

        def call(self, x):
            return self.inner(x)

        def test_step(self, data):
            self.fit_of_scale.update_state(data[1], self(data[0]))
            return {"own key": self.fit_of_scale.result()}

    def model():
        with strategy.scope():
            made = Custom()
            made(X)
            made.compile("sgd", "mse")
        return made

    data = tf.data.Dataset.from_tensor_slices((X[:20], Y[:20])).batch(10)
    fixed, reference = tfrewrite.fix(model(), "tpu", inputs=data, fallback="host"), network(lib)
    (logs,) = [fixed.evaluate(data, verbose=0, return_dict=True)]
    shares = [search(Y[i : i + 5], reference(X[i : i + 5]).numpy()) for i in range(0, 20, 5)]
    assert_close(np.float32(logs["own key"]), np.mean(shares), rtol=2e-4)


def test_a_layer_and_a_loss_in_the_middle_cut_each_step(lib):
    def model(calls):
        def squared(x):
            calls.append(len(x))
            return x * x

        def loss(y, p):
            return tf.square(y - p) * (1 + best(y, p))

        middle = lambda x: tf.ensure_shape(tf.py_function(squared, [x], tf.float32), [None, 4])
        made = network(lib, lib.layers.Lambda(middle, output_shape=(4,)))
        made.compile("adam", loss, metrics=["mae"])
        return made

    ours, theirs = [], []
    fixed, original = tfrewrite.fix(model(ours), "xla", fallback="host"), model(theirs)
    assert not ours and tfrewrite.explain(fixed).verified
    assert_same_history(fixed, original)
    assert_close(fixed.predict(X, verbose=0), original.predict(X, verbose=0), rtol=2e-4)
    assert ours == theirs
    assert {"MatMul", "TanhGrad", "Sigmoid"} <= compiled_ops(fixed)


@pytest.mark.parametrize("options", [{"strict": False}, {"fallback": "host"}], ids=["not strict", "fallback"])
def test_a_later_compile_with_a_metric_that_has_no_translation(lib, options):
    fixed, original = tfrewrite.fix(network(lib), "xla", verify=False, **options), network(lib)
    with pytest.warns(tfrewrite.RewriteWarning) if "strict" in options else contextlib.nullcontext():
        fixed.compile("sgd", "mse", metrics=[best])
    original.compile("sgd", "mse", metrics=[best])
    with warnings.catch_warnings():
        warnings.simplefilter("error", tfrewrite.RewriteWarning)
        assert_same_history(fixed, original)
