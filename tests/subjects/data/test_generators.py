"""`Dataset.from_generator`, and what is done with the fixed dataset."""

import functools

import numpy as np
import pytest
import tensorflow as tf

import tfrewrite

Dataset = tf.data.Dataset
X = np.random.default_rng(0).uniform(0, 255, (10, 6, 6, 3)).astype("float32")
Y = np.arange(10) % 2
SPECS = tf.TensorSpec([None, 6, 6, 3], tf.float64), tf.TensorSpec([None], tf.int32)


def flow(**options):
    return tf.keras.preprocessing.image.ImageDataGenerator(rescale=1 / 255, **options).flow(X, Y, 4, shuffle=False)


def test_a_keras_iterator_is_found_however_it_is_handed_over():
    batches, generator = flow(), tf.keras.preprocessing.image.ImageDataGenerator(rescale=1 / 255)

    def looped():
        for x, y in batches:  # noqa: UP028
            yield x, y

    def stepped():
        while True:
            yield next(batches)

    def make():
        return flow()

    want = [batches[i % 3] for i in range(4)]
    partial = functools.partial(generator.flow, X, Y, 4, False)
    for function in (lambda: batches, looped, stepped, partial, make):
        fixed = tfrewrite.fix(Dataset.from_generator(function, output_signature=SPECS).take(4), verify=False)
        assert fixed.element_spec == SPECS and fixed.samples == 10
        for got, old in zip(fixed, want, strict=True):
            np.testing.assert_allclose(got[0], old[0], rtol=1e-6)
            np.testing.assert_array_equal(got[1], old[1])
    assert "never ends" in str(tfrewrite.explain(fixed))


def test_a_generator_that_changes_the_batches_is_refused():
    batches = flow()

    def doubled():
        for x, y in batches:
            yield 2 * x, y

    for function in (doubled, lambda: ((2 * x, y) for x, y in batches)):
        original = Dataset.from_generator(function, output_signature=SPECS)
        with pytest.raises(tfrewrite.UnsupportedError, match=r"(?s)test_generators.py:\d+.*tfrewrite.freeze"):
            tfrewrite.fix(original)
    assert batches.total_batches_seen == 0
    with pytest.warns(UserWarning):
        fixed = tfrewrite.fix(original, strict=False)
    del original
    np.testing.assert_allclose(next(iter(fixed))[0], X[:4] * 2 / 255, rtol=1e-6)


def test_a_wrong_signature_is_named():
    batches = flow()
    with pytest.raises(tfrewrite.Error, match="was told to expect"):
        tfrewrite.fix(Dataset.from_generator(lambda: batches, output_signature=SPECS[0]), verify=False)


def test_a_fixed_model_trains_on_it_under_a_strategy(lib, strategy):
    with strategy.scope():
        layers = [lib.layers.UpSampling2D(), lib.layers.Flatten(), lib.layers.Dense(1)]
        model = lib.Sequential([lib.Input((6, 6, 3)), *layers])
        model.compile(lib.optimizers.SGD(1e-3), "mse")
        fixed = tfrewrite.fix(model, "tpu", verify=False)
    history = fixed.fit(tfrewrite.fix(flow(rotation_range=5), verify=False), epochs=4, verbose=0).history
    assert int(fixed.optimizer.iterations.numpy()) == 12
    assert history["loss"][-1] < history["loss"][0]
