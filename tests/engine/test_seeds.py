"""Under a global seed, a rewrite's draws are as independent as the original's, and the seed repeats the run."""

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

import tfrewrite

ZEROS = np.zeros(64, "float32")


@pytest.fixture(autouse=True)
def seeded():
    tf.random.set_seed(1)
    yield
    tf.random.set_seed(None)


def jitter(x):
    return (x + np.random.normal(size=x.shape)).astype("float32")


def noisy(x):
    return tf.ensure_shape(tf.numpy_function(jitter, [x], tf.float32), x.shape)


def poisson(x):
    return tf.random.poisson([], x + 30)


def assert_distinct(rows):
    rows = np.reshape(rows, [-1, np.shape(rows)[-1]])
    assert len(np.unique(rows, axis=0)) == len(rows) > 1


def assert_seed_repeats(run):
    results = []
    for seed in (5, 5, 6):
        tf.random.set_seed(seed)
        results.append(run())
    np.testing.assert_array_equal(results[0], results[1])
    assert_distinct([results[0], results[2]])


@pytest.mark.parametrize(("draw", "jit_compile"), [(noisy, True), (poisson, False)])
def test_sites_passes_and_calls(draw, jit_compile):
    fixed = tfrewrite.fix(lambda x: tf.stack([draw(x), draw(x)]), "xla", inputs=ZEROS, training=False)

    @tf.function(jit_compile=jit_compile)
    def many(x):
        nested = tf.map_fn(lambda rows: tf.map_fn(fixed, rows), tf.broadcast_to(x, [2, 2, 64]))
        branch = tf.cond(x[0] == 0, lambda: fixed(x), lambda: tf.zeros([2, 64]))
        return tf.concat([fixed(x), fixed(x), branch, tf.reshape(nested, [-1, 64])], 0)

    assert_seed_repeats(lambda: [many(ZEROS), many(ZEROS)])


def test_a_seed_that_is_set_after_fix_and_a_tape():
    tf.random.set_seed(None)
    fixed = tfrewrite.fix(lambda x: x * 2 + noisy(x), "tpu", inputs=ZEROS)

    def run():
        x = tf.constant(ZEROS)
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = fixed(x)
        assert np.all(tape.gradient(y, x) == 2)
        return [y, fixed(x)]

    assert_distinct(run())
    assert_seed_repeats(run)


def test_replicas(strategy):
    fixed = tfrewrite.fix(noisy, "tpu", inputs=ZEROS, training=False)
    step = tf.function(lambda: strategy.experimental_local_results(strategy.run(fixed, (tf.constant(ZEROS),))))
    assert_seed_repeats(lambda: [step(), step()])


@pytest.mark.parametrize("batch", [1, None])
def test_sites_and_calls_in_tflite(batch):
    function = tf.function(lambda x: tf.stack([noisy(x), noisy(x)]), input_signature=[tf.TensorSpec([batch, 64])])
    run = Interpreter(model_content=bytes(tfrewrite.to_tflite(function, ZEROS[None]))).get_signature_runner()
    calls = [run(x=np.zeros([batch or size, 64], "float32")) for size in (1, 2, 1, 2)]
    assert_distinct([y[:, 0] for outputs in calls for y in outputs.values()])


def test_a_saved_model(tmp_path):
    module = tf.Module()
    module.f = tf.function(lambda x: tf.stack([noisy(x), noisy(x)]), input_signature=[tf.TensorSpec([64])])
    fixed = tfrewrite.fix(module, "tpu", training=False)
    tf.saved_model.save(fixed, tmp_path, fixed.f.get_concrete_function())
    loaded = tf.saved_model.load(tmp_path)
    assert_distinct([loaded.f(ZEROS), loaded.f(ZEROS)])
    assert_distinct(*loaded.signatures["serving_default"](x=tf.constant(ZEROS)).values())


def test_the_users_own_draws_in_mended_layers_stay_the_same(lib):
    class Noise(lib.layers.Layer):
        def call(self, x):
            return tf.numpy_function(np.abs, [x], tf.float32)[:, :64] * 0 + x + tf.random.normal(tf.shape(x))

        def compute_output_shape(self, shape):
            return shape

    class Three(lib.layers.Layer):
        def __init__(self):
            super().__init__()
            self.first, self.second = Noise(), Noise()

        def call(self, x):
            return tf.stack([self.first(x), self.second(x), tf.random.normal(tf.shape(x))])

    layer = Three()
    layer(ZEROS[None])
    fixed = tfrewrite.fix(layer, "tpu", inputs=ZEROS[None], training=False)
    got, want = (tf.function(lambda x, f=f: f(x))(ZEROS[None]) for f in (fixed, layer))
    assert_distinct(got)
    np.testing.assert_array_equal(got, want)


def test_steps_and_epochs_of_fit(lib):
    def loss(y, p):
        return tf.reduce_mean(noisy(y)) + 0 * tf.reduce_mean(p)

    def run():
        losses = []
        record = lib.callbacks.LambdaCallback(on_train_batch_end=lambda _, logs: losses.append([logs["loss"]]))
        fixed.fit(np.zeros([8, 1]), np.zeros([8, 1]), batch_size=2, epochs=2, verbose=0, callbacks=[record])
        return losses

    model = lib.Sequential([lib.Input((1,)), lib.layers.Dense(1)])
    model.compile("sgd", loss, steps_per_execution=2)
    fixed = tfrewrite.fix(model, "xla")
    assert_seed_repeats(run)


def rows():
    return tf.data.Dataset.from_tensor_slices(np.zeros([3, 64], "float32"))


def coin(x):
    return tf.ensure_shape(tf.numpy_function(lambda: np.random.uniform() < 2, [], tf.bool), [])


PIPELINES = {
    "parallel": lambda: tfrewrite.fix(rows().map(noisy, num_parallel_calls=3).filter(coin)),
    "two steps": lambda: tfrewrite.fix(rows().map(noisy).concatenate(rows().map(noisy))),
    "nested": lambda: tfrewrite.fix(rows().flat_map(lambda x: tf.data.Dataset.from_tensors(x).repeat(2).map(noisy))),
    "a fixed function": lambda: rows().map(tfrewrite.fix(noisy, inputs=ZEROS, training=False)),
}


@pytest.mark.parametrize("name", PIPELINES)
def test_elements_and_epochs_of_a_dataset(name):
    def run():
        dataset = PIPELINES[name]()
        return [*dataset, *dataset, *dataset.repeat(2)]

    assert_seed_repeats(run)


def test_epochs_of_a_preprocessing_function():
    generator = pytest.importorskip("tf_keras.preprocessing.image").ImageDataGenerator(preprocessing_function=jitter)
    dataset = tfrewrite.fix(generator.flow(np.zeros([3, 8, 8, 1], "float32"), batch_size=3))
    assert_distinct(np.reshape([*dataset, *dataset], [6, 64]))


def test_checking_leaves_the_users_own_generator_where_it_was():
    generator = np.random.default_rng(3)
    body = lambda x: np.float32(x + generator.normal(size=x.shape))
    tfrewrite.fix(lambda x: tf.numpy_function(body, [x], tf.float32), "xla", inputs=ZEROS, training=False)
    assert generator.random() == np.random.default_rng(3).random()
