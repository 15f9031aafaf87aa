"""A custom training loop with Python in it, and a reading of what a TPUStrategy makes of a function."""

import re

import numpy as np
import tensorflow as tf

X = np.random.default_rng(0).random((22, 4, 4, 2), "float32")
Y = (np.arange(22) % 2).astype("float32")[:, None]
BAD_OPS = {"EagerPyFunc", "PyFunc", "ResizeBicubic", "ResizeBicubicGrad", "ResizeNearestNeighbor"}


def batches(strategy, even=False):
    """Unless they are `even`, the last one is smaller, so a TPU pads it."""
    return strategy.experimental_distribute_dataset(tf.data.Dataset.from_tensor_slices((X, Y)).batch(8, even))


class Trainer:
    """The bias before the normalization has a gradient of mere rounding noise, which Adam magnifies."""

    def __init__(self, lib, strategy):
        lib.utils.set_random_seed(0)
        self.strategy, self.weight = strategy, 1.0
        with strategy.scope():
            layers = [lib.layers.Flatten(), lib.layers.Dense(3), lib.layers.BatchNormalization(), lib.layers.Dense(1)]
            self.model = lib.Sequential([lib.Input(X.shape[1:]), *layers])
            self.optimizer, self.mean = lib.optimizers.Adam(0.01), lib.metrics.Mean()
            self.scale = tf.Variable(2.0, trainable=False)

    def step(self, x, y):
        with tf.GradientTape() as tape:
            p = self.model(x, training=True)
            errors = tf.py_function(lambda y, p: self.weight * self.scale * tf.square(y - p), [y, p], tf.float32)
            loss = tf.reduce_sum(errors) / 8
        weights = self.model.trainable_variables
        self.optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))
        self.mean.update_state(loss)
        return tf.ensure_shape(tf.numpy_function(lambda y, p: np.abs(y - p).sum(), [y, p], tf.float32), [])

    def distributed(self, step=None):
        def on_batch(batch):
            return self.strategy.reduce("SUM", self.strategy.run(step or self.step, args=batch), axis=None)

        return tf.function(on_batch)

    def several_steps(self):
        on_batch = self.distributed()

        def on_iterator(iterator):
            total = 0.0
            for _ in tf.range(2):
                total += on_batch(next(iterator))
            return total + on_batch(next(iterator))

        return tf.function(on_iterator)


def tpu_programs(concrete):
    """The ops of each program that TensorFlow's own TPU bridge finds in a function, and those left for the host."""
    text = tf.mlir.experimental.convert_function(concrete, "tf-replicated-clustering-bridge-v2")
    launched = set(re.findall(r"tf_device.cluster_func.*func = @(\w+)", text))
    programs, host = [], []
    for function in text.split("func.func")[1:]:
        ops = re.findall(r'"tf\.(\w+)"', function)
        programs.append(ops) if re.search(r"@(\w+)", function)[1] in launched else host.extend(ops)
    return programs, host
