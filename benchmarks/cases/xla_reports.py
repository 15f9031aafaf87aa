"""Small models of the kinds that people report failing under XLA or on a TPU.

Each case_<name>() returns (function or model, example inputs).
"""

import tempfile

import numpy as np
import tensorflow as tf
from scipy import special

RANDOM = {"op_keras_random_flip", "op_keras_random_rotation", "op_mixup_gamma"}
MAY_REFUSE = {"op_ragged_range", "op_random_size_resize", "op_spectral_radius", "op_string_lookup", "op_summary"}


def _rng(seed=0):
    return np.random.default_rng(seed)


def _normal(*shape, seed=0):
    return _rng(seed).normal(size=shape).astype("float32")


def _unit(*shape, seed=0):
    return _rng(seed).random(shape).astype("float32")


def _with_grad(f):
    """Return f's value and the gradient of a non-uniform loss for the first argument."""

    def fn(x, *rest):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = f(x, *rest)
            loss = tf.reduce_sum(tf.sin(y))
        return y, tf.convert_to_tensor(tape.gradient(loss, x))

    return fn


def _multiclass(n=32, k=6):
    """Integer labels and softmax scores; class 3 is in neither labels nor predictions."""
    y = _rng(3).choice([c for c in range(k) if c != 3], n)
    z = _normal(n, k, seed=4) + 1.5 * np.eye(k, dtype="float32")[y]
    z[:, 3] = -9
    return y.astype("int64"), special.softmax(z, axis=1).astype("float32")


def _boxes(*lead, seed=0):
    lo = 0.5 * _unit(*lead, 2, seed=seed)
    return np.concatenate([lo, lo + 0.1 + 0.4 * _unit(*lead, 2, seed=seed + 1)], -1)


_TMP = []


def _tmpdir():
    _TMP.append(tempfile.TemporaryDirectory())
    return _TMP[-1].name


def _ctc_inputs():
    labels = np.array([[1, 2, 2, 0], [3, 1, 0, 0], [4, 3, 2, 1]], "int32")
    return (_normal(3, 12, 6), labels, np.array([12, 9, 11], "int32"), np.array([3, 2, 4], "int32"))


def case_op_resize_nearest_grad():
    """Training through a nearest-neighbour upsample, as in a U-Net or GAN."""
    return _with_grad(lambda x: tf.image.resize(x, (16, 16), "nearest")), (_normal(2, 8, 8, 3),)


def case_op_resize_bilinear_grad():
    """Training through the default bilinear resize, as in a feature pyramid."""
    return _with_grad(lambda x: tf.image.resize(x, (16, 16))), (_normal(2, 8, 8, 3),)


def case_op_resize_nearest_forward():
    """Nearest-neighbour resize by a non-integer factor, forward only."""
    return lambda x: tf.image.resize(x, (13, 21), "nearest"), (_normal(2, 8, 14, 3),)


def case_op_resize_bilinear_forward():
    """Bilinear resize by a non-integer factor, forward only."""
    return lambda x: tf.image.resize(x, (13, 5)), (_normal(2, 8, 14, 3),)


def case_op_keras_random_rotation():
    """Keras augmentation layers placed inside the model."""
    import keras

    turn, zoom = keras.layers.RandomRotation(0.1, seed=1), keras.layers.RandomZoom(0.2, seed=2)
    return lambda x: zoom(turn(x, training=True), training=True), (_unit(2, 16, 16, 3),)


def case_op_extract_patches_grad():
    """Training through overlapping image patches."""
    f = lambda x: tf.image.extract_patches(x, [1, 3, 3, 1], [1, 2, 2, 1], [1] * 4, "SAME")
    return _with_grad(f), (_normal(2, 8, 8, 3),)


def case_op_ctc_batch_cost():
    """The legacy Keras CTC loss that text-recognition notebooks use."""

    def f(z, y, n_in, n_lab):
        return tf.keras.backend.ctc_batch_cost(y, tf.nn.softmax(z), n_in[:, None], n_lab[:, None])

    return _with_grad(f), _ctc_inputs()


def case_op_keras_lstm_grad():
    """Training a Keras LSTM (the cuDNN op only appears when a GPU is visible)."""
    import keras

    keras.utils.set_random_seed(0)
    layer = keras.layers.LSTM(8)
    layer.build((None, 6, 4))
    return _with_grad(layer), (_normal(3, 6, 4),)


def case_op_sparse_dense_matmul():
    """A graph convolution with a sparse adjacency matrix, and its gradient."""
    edges = np.argwhere(_unit(10, 10) > 0.75).astype("int64")
    f = lambda h, e, w: tf.sparse.sparse_dense_matmul(tf.SparseTensor(e, w, [10, 10]), h)
    return _with_grad(f), (_normal(10, 4), edges, _unit(len(edges)))


def case_op_ragged_range():
    """Expanding per-row counts into positions."""
    return lambda n: tf.ragged.range(n).flat_values, (np.array([2, 0, 3, 1], "int32"),)


def case_op_ragged_masked_loss():
    """A token loss averaged per sentence through a ragged mask."""

    def fn(loss, tokens):
        return tf.reduce_mean(tf.ragged.boolean_mask(loss, tokens > 0), axis=-1)

    return fn, (_unit(3, 5), np.array([[4, 2, 0, 0, 0], [1, 1, 3, 9, 0], [7, 0, 0, 0, 0]], "int32"))


def case_op_string_lookup():
    """A vocabulary lookup on string input."""
    import keras

    layer = keras.layers.StringLookup(vocabulary=["red", "green", "blue"])
    return lambda s: layer(s), (np.array([b"green", b"pink", b"red"], object),)


def case_op_integer_lookup():
    """A vocabulary lookup on integer ids."""
    import keras

    layer = keras.layers.IntegerLookup(vocabulary=[10, 20, 35])
    return lambda i: layer(i), (np.array([20, 99, 10, 35], "int64"),)


def case_op_unused_string_input():
    """A file name that rides along in the batch and is never used."""
    return lambda x, name: tf.reduce_mean(x, 1), (_normal(2, 4), np.array([b"a.png", b"b.png"], object))


def case_op_print():
    """A debugging print left in a loss."""

    def fn(x):
        loss = tf.reduce_mean(x * x)
        tf.print("loss", loss)
        return loss

    return fn, (_normal(4, 3),)


def case_op_summary():
    """A TensorBoard scalar written from the training step."""
    writer = tf.summary.create_file_writer(_tmpdir())

    def fn(x):
        loss = tf.reduce_mean(x * x)
        with writer.as_default():
            tf.summary.write("loss", loss, step=0)
        return loss

    return fn, (_normal(4, 3),)


def case_op_assert():
    """Range and finiteness checks inside a loss."""

    def fn(x):
        tf.debugging.assert_non_negative(x, message="negative input")
        return tf.debugging.check_numerics(tf.sqrt(x), "root")

    return fn, (_unit(4, 3),)


def case_op_boolean_mask_loss_grad():
    """Training on a loss that drops padded positions."""
    f = lambda p, y: tf.reduce_mean(tf.square(tf.boolean_mask(p, y > 0) - tf.boolean_mask(y, y > 0)))
    return _with_grad(f), (_normal(4, 6), _normal(4, 6, seed=1))


def case_op_boolean_mask_weighted_grad():
    """Training on masked values multiplied by a fixed-length weight vector."""
    f = lambda x, keep, w: tf.reduce_sum(tf.boolean_mask(x, keep) * w)
    return _with_grad(f), (_normal(6), np.array([1, 0, 1, 1, 0, 0], bool), _unit(3))


def case_op_unique():
    """Distinct ids in a batch."""
    return lambda i: tuple(tf.unique(i)), (np.array([5, 2, 5, 9, 2, 2, 0], "int32"),)


def case_op_repeat_tensor_counts():
    """Repeating rows by predicted durations."""
    return lambda x, d: tf.repeat(x, tf.cast(tf.round(d), tf.int32), axis=0), (_normal(4, 3), 3 * _unit(4))


def case_op_bincount():
    """Counting predicted classes with no fixed length."""
    return lambda p: tf.math.bincount(tf.argmax(p, 1, tf.int32)), (_multiclass()[1],)


def case_op_random_size_resize():
    """Multi-scale training: shrink to a random size, then back."""

    def fn(x):
        side = tf.random.uniform([], 6, 12, tf.int32)
        return tf.image.resize(tf.image.resize(x, [side, side]), [16, 16])

    return fn, (_unit(2, 16, 16, 3),)


def case_op_sequence_mask_no_maxlen():
    """A padding mask whose width comes from the data."""

    def fn(x):
        lengths = tf.reduce_sum(tf.cast(x > 0, tf.int32), 1)
        return tf.cast(tf.sequence_mask(lengths), tf.float32)

    return fn, (_normal(4, 7),)


def case_op_growing_tensor_array():
    """A decoding loop that appends to an array declared with size zero."""

    def fn(x):
        out = tf.TensorArray(tf.float32, size=0, dynamic_size=True)
        for t in tf.range(5):
            x = tf.tanh(x + 0.5)
            out = out.write(t, x)
        return out.stack()

    return fn, (_normal(3),)


def case_op_euclidean_norm():
    """Per-row weight norms, as an optimiser computes them."""
    return _with_grad(lambda w: tf.math.reduce_euclidean_norm(w, axis=1)), (_normal(5, 4),)


def case_op_determinant():
    """Determinants of small matrices, as in a normalising flow."""
    return _with_grad(tf.linalg.det), (_normal(3, 4, 4),)


def case_op_unravel_index():
    """Turning a heatmap's peak into row and column."""
    return lambda h: tf.unravel_index(tf.argmax(tf.reshape(h, [3, -1]), 1), tf.constant([6, 7], tf.int64)), (
        _unit(3, 6, 7),
    )


def case_op_nms():
    """Single-class box suppression."""
    return lambda b, s: tf.image.non_max_suppression(b, s, 6, 0.3), (_boxes(20), _unit(20, seed=7))


def case_op_mixup_gamma():
    """Mixup inside the training step, with a Beta draw built from two Gammas."""

    def fn(x):
        a, b = tf.random.gamma([4, 1], 0.4), tf.random.gamma([4, 1], 0.4)
        return (a * x + b * x[::-1]) / (a + b)

    return fn, (_normal(4, 6),)


def case_op_keras_random_flip():
    """A Keras random flip inside the model."""
    import keras

    flip = keras.layers.RandomFlip("horizontal", seed=1)
    return lambda x: flip(x, training=True), (_unit(4, 8, 8, 3),)


def case_op_spectral_radius():
    """The largest eigenvalue size of a non-symmetric matrix."""
    return lambda w: tf.reduce_max(tf.abs(tf.linalg.eig(w)[0])), (_normal(5, 5),)
