"""Keras's random layers, called inside a dataset's callback."""

import numpy as np
import tensorflow as tf

import tfrewrite

IMAGE = np.random.default_rng(0).random((6, 8, 3), np.float32)


def test_each_element_is_drawn_anew_and_the_layers_seeds_stay(lib):
    shake = lib.Sequential([lib.layers.RandomFlip("horizontal", seed=1), lib.layers.RandomRotation(1e-6, seed=2)])
    shake(IMAGE, training=True)
    source = tf.data.Dataset.from_tensors(IMAGE).repeat(40)
    original = source.map(lambda x: tf.py_function(lambda x: shake(x, training=True), [x], tf.float32))
    before = [np.array(variable) for variable in shake.variables]
    fixed = tfrewrite.fix(original, "tpu")
    epochs = [np.array(list(fixed)) for _ in range(2)]
    np.testing.assert_equal([np.array(variable) for variable in shake.variables], before)
    flipped, kept = (np.abs(np.array(epochs) - x).max((2, 3, 4)) < 1e-3 for x in (IMAGE[:, ::-1], IMAGE))
    assert (flipped ^ kept).all() and 15 < flipped.sum() < 65
    assert (flipped[0] != flipped[1]).any()
