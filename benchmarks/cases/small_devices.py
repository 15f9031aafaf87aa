"""Small models of the kinds that go on microcontrollers and integer-only accelerators, each with 100 samples."""

import keras
import numpy as np
import tensorflow as tf
import tf_keras

L, OLD = keras.layers, tf_keras.layers


def _normal(*shape):
    return np.random.default_rng(0).normal(size=(100, *shape)).astype("float32")


def _unit(*shape):
    return np.random.default_rng(0).random((100, *shape)).astype("float32")


def _words(dtype):
    words = np.random.default_rng(0).integers(1, 900, (100, 6))
    return np.where(np.arange(6) < 3 + np.arange(100)[:, None] % 4, words, 0).astype(dtype)


def _model(samples, build, library=keras):
    library.utils.set_random_seed(0)
    x = library.Input(samples.shape[1:], dtype=samples.dtype.name)
    return library.Model(x, build(x)), samples


def _stack(samples, *layers, library=keras):
    """Each layer is made by a function, so that it is made after the seed is set."""

    def build(x):
        for make in layers:
            x = make()(x)
        return x

    return _model(samples, build, library)


def _between_dense(function, samples=None):
    return _model(_normal(8) if samples is None else samples, lambda x: L.Dense(4)(L.Lambda(function)(L.Dense(12)(x))))


def _log_mel(x):
    mel = tf.signal.linear_to_mel_weight_matrix(10, 65, 8000, 100, 3800)
    return tf.math.log(tf.matmul(tf.abs(tf.signal.stft(x, 100, 50)), mel) + 1e-6)


def _attention(x, layers, **options):
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 8)(x, x, **options))
    return layers.Dense(4)(layers.Dense(16, "gelu")(x))


CASES = {
    "gru": lambda: _stack(_normal(6, 3), lambda: L.GRU(8), lambda: L.Dense(3)),
    "long_lstm": lambda: _stack(_normal(40, 3), lambda: L.LSTM(8)),
    "stacked_gru_tf_keras": lambda: _stack(
        _normal(5, 3), lambda: OLD.GRU(6, return_sequences=True), lambda: OLD.SimpleRNN(4), library=tf_keras
    ),
    "lstm_tf_keras": lambda: _stack(_normal(5, 3), lambda: OLD.Bidirectional(OLD.LSTM(4)), library=tf_keras),
    "conv_lstm": lambda: _stack(_normal(3, 5, 5, 2), lambda: L.ConvLSTM2D(3, 3, padding="same")),
    "conv_lstm_tf_keras": lambda: _stack(_normal(3, 5, 5, 2), lambda: OLD.ConvLSTM2D(3, 3), library=tf_keras),
    "masked_words_as_floats": lambda: _stack(
        _words("float32"), lambda: L.Embedding(900, 8, mask_zero=True), lambda: L.LSTM(6)
    ),
    "bag_of_words": lambda: _stack(_words("int32"), lambda: L.Embedding(900, 8), L.GlobalAveragePooling1D),
    "attention": lambda: _model(_normal(6, 8), lambda x: _attention(x, L)),
    "causal_attention": lambda: _model(_normal(6, 8), lambda x: _attention(x, L, use_causal_mask=True)),
    "causal_attention_tf_keras": lambda: _model(
        _normal(6, 8), lambda x: _attention(x, OLD, use_causal_mask=True), tf_keras
    ),
    "group_normalization": lambda: _stack(_normal(6, 6, 2), lambda: L.Conv2D(8, 3), lambda: L.GroupNormalization(2)),
    "layer_normalization_tf_keras": lambda: _stack(_normal(5, 8), OLD.LayerNormalization, library=tf_keras),
    "rms_and_unit_normalization": lambda: _stack(_normal(5, 8), L.RMSNormalization, L.UnitNormalization),
    "local_response": lambda: _stack(_normal(4, 4, 6), lambda: L.Lambda(lambda x: tf.nn.lrn(x, 2, 1.0, 0.3, 0.75))),
    "prelu": lambda: _stack(_normal(6, 6, 2), lambda: L.Conv2D(4, 3), lambda: L.PReLU("ones", shared_axes=[1, 2])),
    "tanh_gelu": lambda: _between_dense(lambda x: tf.nn.gelu(x, approximate=True)),
    "hard_activations": lambda: _between_dense(
        lambda x: keras.ops.hard_sigmoid(x) + keras.ops.hard_silu(x) + tf.clip_by_value(x, -1, 1)
    ),
    "softsign_and_celu": lambda: _between_dense(lambda x: tf.nn.softsign(x) * keras.ops.celu(x)),
    "snake": lambda: _between_dense(lambda x: x + tf.sin(2 * x) ** 2 / 2),
    "signed_power": lambda: _between_dense(lambda x: tf.sign(x) * tf.abs(x) ** 1.5),
    "inverse_functions": lambda: _between_dense(lambda x: tf.asinh(x) + tf.atan(x) + tf.math.log1p(x * x)),
    "log_softmax": lambda: _between_dense(tf.nn.log_softmax),
    "ratio": lambda: _between_dense(lambda x: x[:, :6] / (1 + tf.abs(x[:, 6:]))),
    "running_sum": lambda: _between_dense(lambda x: tf.cumsum(x, 1)),
    "row_statistics": lambda: _between_dense(
        lambda x: tf.stack([tf.math.reduce_std(x, 1), tf.reduce_logsumexp(x, 1), tf.reduce_prod(x[:, :3], 1)], 1)
    ),
    "bytes_in": lambda: _stack(
        np.uint8(255 * _unit(8, 8, 1)),
        lambda: L.Rescaling(1 / 255),
        lambda: L.SeparableConv2D(4, 3, activation="swish"),
    ),
    "squeeze_and_excite": lambda: _model(
        _normal(6, 6, 4), lambda x: x * L.Dense(4, "hard_sigmoid")(L.GlobalAveragePooling2D(keepdims=True)(x))
    ),
    "upsampling": lambda: _stack(
        _unit(4, 4, 2), L.UpSampling2D, lambda: L.Conv2DTranspose(2, 3, 2), lambda: L.UpSampling2D(2, None, "bilinear")
    ),
    "upsampling_1d": lambda: _stack(_normal(8, 2), L.UpSampling1D, lambda: L.Conv1DTranspose(2, 3, 2)),
    "repeat_vector": lambda: _stack(_normal(4), lambda: L.RepeatVector(3), lambda: L.GRU(4, return_sequences=True)),
    "area_and_lanczos": lambda: _stack(
        _unit(9, 9, 1), lambda: L.Resizing(6, 6, "area"), lambda: L.Resizing(8, 8, "lanczos3")
    ),
    "dilated": lambda: _stack(_normal(16, 2), lambda: L.Conv1D(4, 3, padding="causal", dilation_rate=2)),
    "volumes": lambda: _stack(
        _normal(4, 6, 6, 1), lambda: L.Conv3D(2, 3, padding="same"), lambda: L.AveragePooling3D(2), L.UpSampling3D
    ),
    "transposed_volumes": lambda: _stack(_normal(2, 3, 3, 2), lambda: L.Conv3DTranspose(2, 2, 2)),
    "log_mel": lambda: _stack(_normal(400), lambda: L.Lambda(_log_mel), lambda: L.Dense(4)),
    "power_spectrum": lambda: _stack(
        _normal(200), lambda: L.Lambda(lambda x: tf.abs(tf.signal.stft(x, 40, 20, 40)) ** 2), lambda: L.Dense(4)
    ),
    "heading": lambda: _between_dense(lambda x: tf.atan2(x[:, :6], x[:, 6:] + 3)),
}
