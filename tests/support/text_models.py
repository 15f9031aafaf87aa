"""Keras models with a string front end. Each builder also gives a batch of inputs."""

import numpy as np
import tensorflow as tf
from helpers import normal

TEXTS = np.array(["the cat sat", "a dog", "the dog sat on a cat", "unknown words", "cat", "a a the"], object)
COLOURS = np.array([["red"], ["blue"], ["pink"], ["red"], ["green"], ["blue"]], object)
COLUMNS = {"colour": COLOURS, "shop": np.array([[7], [900], [3], [7], [12], [900]]), "size": normal(6, 2)}
Y = np.float32([[0], [1], [1], [0], [1], [0]])


def vectorizer(lib, **options):
    layer = lib.layers.TextVectorization(max_tokens=12, **options)
    layer.adapt(TEXTS.tolist())
    return layer


def sequential(lib):
    L = lib.layers
    layers = [vectorizer(lib, output_sequence_length=4), L.Embedding(12, 3, mask_zero=True), L.GlobalAveragePooling1D()]
    return lib.Sequential([lib.Input((1,), dtype="string"), *layers, L.Dense(1)]), tf.constant(TEXTS)


def columns(lib):
    """Strings and numbers in a dict, a Lambda, and a nested model that has both a look-up and weights."""
    L = lib.layers
    inputs = {key: lib.Input(x.shape[1:], dtype=tf.constant(x).dtype.name, name=key) for key, x in COLUMNS.items()}
    lookup = L.StringLookup(vocabulary=["red", "blue"])
    nested = lib.Sequential([lib.Input((1,), dtype="string"), lookup, L.Embedding(3, 2), L.Flatten()], name="nested")
    length = L.Lambda(lambda s: tf.cast(tf.strings.length(s), tf.float32), output_shape=(1,))(inputs["colour"])
    hashed = L.Hashing(4, output_mode="one_hot")(inputs["colour"])
    shop = L.IntegerLookup(vocabulary=[7, 900], output_mode="multi_hot")(inputs["shop"])
    joined = L.Concatenate()([nested(inputs["colour"]), length, hashed, shop, L.Dense(2)(inputs["size"])])
    return lib.Model(inputs, L.Dense(1)(joined)), tf.nest.map_structure(tf.constant, COLUMNS)


def subclassed(lib):
    @lib.saving.register_keras_serializable("tests")
    class Reader(lib.Model):
        def __init__(self, **options):
            super().__init__(**options)
            self.embedding, self.shift = lib.layers.Embedding(8, 3, activity_regularizer="l2"), 0.5
            self.dense = lib.layers.Dense(1)

        def call(self, texts):
            tokens = tf.strings.to_hash_bucket_fast(tf.strings.split(tf.strings.lower(texts)), 8)
            return self.dense(tf.reduce_mean(self.embedding(tokens.to_tensor(shape=[None, 4])), 1))

        def train_step(self, data):
            return super().train_step((data[0], data[1] + self.shift))

    model = Reader()
    model(tf.constant(TEXTS))
    return model, tf.constant(TEXTS)
