"""Models that a TPU can't run. As a script, it fixes them for "tpu" and saves them in a folder."""

import pathlib
import sys

import keras
import numpy as np
import tensorflow as tf

import tfrewrite

IMAGES = np.random.default_rng(0).uniform(size=[2, 4, 4, 3]).astype("float32")


def mixed(images):
    """XLA on the CPU compiles all of these in TensorFlow 2.22, but a TPU does not."""
    doubled = tf.image.resize(images, [8, 8], "nearest")
    return tf.math.bessel_i0(doubled) + tf.linalg.det(images[0, :3, :3, 0]) * tf.math.reduce_euclidean_norm(images)


def upsampler(lib, optimizer="adam"):
    lib.utils.set_random_seed(0)
    layers = [lib.layers.Conv2D(2, 3, strides=2, padding="same"), lib.layers.BatchNormalization()]
    layers += [lib.layers.Resizing(4, 4, interpolation="nearest"), lib.layers.Dropout(0.1), lib.layers.Conv2D(3, 1)]
    model = lib.Sequential([lib.Input([4, 4, 3]), *layers])
    model.compile(optimizer, "mse", metrics=["mae"])
    return model


def save_fixed(folder):
    module = tf.Module()
    module.function = tfrewrite.fix(tf.function(mixed, [tf.TensorSpec([None, 4, 4, 3])]), "tpu", inputs=IMAGES)
    tf.saved_model.save(module, str(folder / "function"))
    original = upsampler(keras)
    model = tfrewrite.fix(original, "tpu", inputs=IMAGES, verify=False)
    model.save(folder / "model.keras")
    model.export(folder / "exported", verbose=False)
    np.savez(folder / "expected.npz", function=mixed(IMAGES), model=original(IMAGES))


if __name__ == "__main__":
    save_fixed(pathlib.Path(sys.argv[1]))
