"""Ops in the user's own `train_step` and `test_step`, under a strategy with several replicas."""

import numpy as np
import pytest
import tensorflow as tf
from replica_programs import BAD_OPS, tpu_programs

import tfrewrite

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::tfrewrite.RewriteWarning")]
X = np.random.default_rng(0).uniform(1, 2, (10, 3)).astype("float32")
BATCHES = lambda: tf.data.Dataset.from_tensor_slices((X, X[::-1])).batch(4)
WEIGHTS = {
    "callback": lambda y: tf.ensure_shape(tf.numpy_function(np.sqrt, [y], tf.float32), [None, 3]),
    "mask": lambda y: tf.cast(y > 1.5, tf.float32),
}


def build(lib, weight):
    class Weighted(lib.Model):
        def loss_of(self, batch, training=False):
            x, y = batch
            return tf.reduce_sum(tf.square(self(x, training=training) - y) * WEIGHTS[weight](y))

        def train_step(self, batch):
            with tf.GradientTape() as tape:
                loss = self.loss_of(batch, True)
            self.optimizer.apply_gradients(zip(tape.gradient(loss, self.trainable_weights), self.trainable_weights))
            self.total.update_state(loss)
            return {"total": self.total.result()}

        def test_step(self, batch):
            self.total.update_state(self.loss_of(batch))
            return {"total": self.total.result()}

    x = lib.Input((3,))
    layers = lib.layers
    # The replicas gather an embedding's gradient inside a branch, which must stay on the host.
    embedded = layers.Flatten()(layers.Embedding(2, 1, "ones")(x))
    model = Weighted(x, layers.BatchNormalization()(layers.Dense(3, None, False, "ones")(x)) * embedded)
    model.total = lib.metrics.Sum(name="total")
    model.compile(lib.optimizers.Adam(0.1))
    return model


@pytest.mark.parametrize("weight", WEIGHTS)
def test_it_trains_and_evaluates_as_the_original(lib, strategy, weight):
    with strategy.scope():
        model, plain = build(lib, weight), build(lib, weight)
    fixed = tfrewrite.fix(model, "xla", inputs=BATCHES())
    report = tfrewrite.explain(fixed)
    assert report.verified and report.findings and not any("False times NaN" in note for note in report.notes)
    ours, theirs = (each.fit(BATCHES(), epochs=3, shuffle=False, verbose=0).history for each in (fixed, plain))
    np.testing.assert_allclose(ours["total"], theirs["total"], rtol=1e-4)
    np.testing.assert_allclose(fixed.get_weights()[0], plain.get_weights()[0], rtol=1e-4)
    np.testing.assert_allclose(fixed.evaluate(BATCHES(), verbose=0), plain.evaluate(BATCHES(), verbose=0), rtol=1e-4)
    assert "PyFunc" not in str(traced_step(fixed, strategy).graph.as_graph_def())


def traced_step(model, strategy):
    def on_batch(batch):
        return strategy.run(model.train_step, (batch,))

    spec = strategy.experimental_distribute_dataset(BATCHES()).element_spec
    with strategy.scope():
        return tf.function(on_batch).get_concrete_function(spec)


def test_it_is_one_tpu_program(lib, tpu_strategy):
    with tpu_strategy.scope():
        model = build(lib, "callback")
        model.optimizer.build(model.trainable_weights)
    (ops,), _ = tpu_programs(traced_step(tfrewrite.fix(model, "tpu", inputs=BATCHES()), tpu_strategy))
    assert not BAD_OPS & set(ops) and ops.count("Sqrt") > len(model.trainable_weights)  # Adam updates each.
