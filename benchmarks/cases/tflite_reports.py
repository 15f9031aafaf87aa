"""Small models of the kinds that people report failing to convert to TFLite builtins.

Each case_<name>() returns (function or model, example inputs).
"""

import keras
import numpy as np
import tensorflow as tf
import tf_keras

MAY_REFUSE = {"conv_unknown_channels", "text_vectorization"}


L = keras.layers


def _n(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype("float32")


def _u(*shape, seed=0):
    return np.random.default_rng(seed).random(shape).astype("float32")


def _i(high, *shape, dtype="int32", seed=0):
    return np.random.default_rng(seed).integers(0, high, shape).astype(dtype)


def _boxes(*lead):
    corner = _u(*lead, 2, seed=1) * 0.6
    return np.concatenate([corner, corner + 0.1 + 0.3 * _u(*lead, 2, seed=2)], -1)


def _spd(batch, n):
    a = _n(batch, n, n)
    return a @ a.transpose(0, 2, 1) + np.eye(n, dtype="float32")


def _stack(shape, layers, batch=None, lib=keras, dtype="float32"):
    lib.utils.set_random_seed(0)
    return lib.Sequential([lib.Input(shape, batch_size=batch, dtype=dtype), *layers(lib.layers)])


def _spec(*shape, dtype=tf.float32):
    return tf.function(input_signature=[tf.TensorSpec(shape, dtype)])


def _half_convnet(lib, policy):
    before = lib.mixed_precision.global_policy()
    lib.mixed_precision.set_global_policy(policy)
    try:
        layers = lambda nn: [
            nn.Conv2D(8, 3, activation="relu"),
            nn.MaxPooling2D(),
            nn.Flatten(),
            nn.Dense(5),
            nn.Activation("softmax", dtype="float32"),
        ]
        return _stack((16, 16, 1), layers, lib=lib), (_u(2, 16, 16, 1),)
    finally:
        lib.mixed_precision.set_global_policy(before)


def case_lstm_dynamic_batch():
    """A Keras 3 LSTM that classifies sensor windows, with the default open batch size."""
    return _stack((20, 6), lambda nn: [nn.LSTM(16), nn.Dense(4)]), (_n(2, 20, 6),)


def case_lstm_dynamic_batch_tf_keras():
    """A Keras 2 two-layer LSTM classifier with the default open batch size."""
    layers = lambda nn: [nn.LSTM(16, return_sequences=True), nn.LSTM(8), nn.Dense(4)]
    return _stack((20, 6), layers, lib=tf_keras), (_n(2, 20, 6),)


def case_lstm_fixed_batch():
    """The same sensor LSTM with the batch size pinned to one."""
    return _stack((20, 6), lambda nn: [nn.LSTM(16), nn.Dense(4)], batch=1), (_n(1, 20, 6),)


def case_gru_dynamic_time_batch_one():
    """A GRU over clips of any length, with the batch size pinned to one."""
    return _stack((None, 8), lambda nn: [nn.GRU(12, return_sequences=True)], batch=1), (_n(1, 15, 8),)


def case_conv_lstm():
    """A next-frame video predictor built on ConvLSTM2D."""
    return _stack((4, 12, 12, 1), lambda nn: [nn.ConvLSTM2D(4, 3, padding="same")]), (_n(1, 4, 12, 12, 1),)


def case_decode_loop_tensor_array():
    """A greedy decoder that appends tokens to a growing TensorArray."""
    w = tf.constant(_n(8, 8, seed=1))

    @tf.function
    def decode(state, steps):
        tokens = tf.TensorArray(tf.int32, size=0, dynamic_size=True)
        for t in tf.range(steps):
            state = tf.tanh(state @ w)
            tokens = tokens.write(t, tf.argmax(state[0], output_type=tf.int32))
        return tokens.stack()

    return decode, (_n(1, 8), np.array(5, "int32"))


def case_gelu_keras():
    """A vision transformer MLP using the stock exact GELU."""
    return _stack((8, 16), lambda nn: [nn.Dense(32, activation="gelu")]), (_n(1, 8, 16),)


def case_erf_alone():
    """A model that turns a score into a probability with the error function."""
    return tf.function(lambda x: tf.math.erf(x)), (_n(4, 16),)


def case_selu():
    """A self-normalising dense network."""
    return _stack((10,), lambda nn: [nn.Dense(16, activation="selu"), nn.Dense(2)]), (_n(2, 10),)


def case_softsign():
    """An image classifier with softsign activations."""
    return _stack((12, 12, 1), lambda nn: [nn.Conv2D(4, 3, activation="softsign")]), (_n(1, 12, 12, 1),)


def case_softplus():
    """A positive-valued output head using softplus on modest values."""
    return tf.function(lambda x: tf.nn.softplus(x)), (_n(2, 16),)


def case_softplus_large():
    """A softplus head that predicts values in the hundreds."""
    return tf.function(lambda x: tf.nn.softplus(x)), (_n(2, 16) * 100,)


def case_size_dynamic():
    """A detector tail that counts the scores above a threshold."""
    return tf.function(lambda s: tf.size(tf.boolean_mask(s, s > 0.5))), (_u(30),)


def case_integer_true_divide():
    """A segmenter that computes a resize ratio by dividing two integer sizes."""
    fn = _spec(None, None, 3)(lambda x: x * tf.cast(tf.minimum(32 / tf.shape(x)[0], 1.0), tf.float32))
    return fn, (_u(48, 40, 3),)


def case_int16_add():
    """A fixed-point offset applied to 16-bit samples."""
    return tf.function(lambda x: x + 7), (_i(1000, 1, 64, dtype="int16"),)


def case_mixed_float16():
    """A character classifier trained with Keras 3 mixed precision."""
    return _half_convnet(keras, "mixed_float16")


def case_conv_unknown_channels():
    """A normalise-then-convolve block whose reshape hides the channel count."""
    k = tf.constant(_n(1, 1, 8, 4, seed=1))

    @_spec(None, None, None, None)
    def block(x):
        groups = tf.reshape(x, [tf.shape(x)[0], -1, 2])
        groups -= tf.reduce_mean(groups, 1, keepdims=True)
        return tf.nn.conv2d(tf.reshape(groups, tf.shape(x)), k, 1, "VALID")

    return block, (_n(1, 6, 6, 8),)


def case_group_norm_conv():
    """A diffusion-style block: convolution, group normalisation, convolution."""
    layers = lambda nn: [nn.Conv2D(8, 3), nn.GroupNormalization(2), nn.Conv2D(4, 3)]
    return _stack((12, 12, 3), layers, lib=tf_keras), (_n(1, 12, 12, 3),)


def case_grouped_conv2d():
    """A ResNeXt-style grouped convolution."""
    return _stack((12, 12, 8), lambda nn: [nn.Conv2D(8, 3, groups=2)]), (_n(1, 12, 12, 8),)


def case_conv3d():
    """A gesture recogniser with a plain 3D convolution."""
    return _stack((6, 10, 10, 2), lambda nn: [nn.Conv3D(4, 3)]), (_n(1, 6, 10, 10, 2),)


def case_grouped_conv3d():
    """A mobile video network with a depthwise 3D convolution."""
    return _stack((4, 8, 8, 4), lambda nn: [nn.Conv3D(4, 3, groups=4)], batch=1), (_n(1, 4, 8, 8, 4),)


def case_max_pool3d():
    """A CT scan classifier with 3D max pooling."""
    return _stack((8, 10, 10, 1), lambda nn: [nn.Conv3D(4, 3), nn.MaxPooling3D()]), (_n(1, 8, 10, 10, 1),)


def case_batch_norm_training():
    """An image-to-image generator that keeps using batch statistics at inference."""
    scale, shift = tf.constant(_u(4, seed=1)), tf.constant(_n(4, seed=2))
    fn = _spec(None, 8, 8, 4)(lambda x: tf.compat.v1.nn.fused_batch_norm(x, scale, shift, is_training=True)[0])
    return fn, (_n(1, 8, 8, 4),)


def case_extract_patches_vit():
    """A vision transformer stem that cuts the image into tiles."""
    size = [1, 4, 4, 1]
    fn = _spec(None, 16, 16, 3)(lambda x: tf.image.extract_patches(x, size, size, [1] * 4, "VALID"))
    return fn, (_u(2, 16, 16, 3),)


def case_nms_single_class():
    """A one-class detector using the ordinary non-max suppression call."""
    return tf.function(lambda b, s: tf.image.non_max_suppression(b, s, 10, 0.5)), (_boxes(40), _u(40))


def case_nms_with_scores():
    """A region proposal stage using suppression that also returns the scores."""
    fn = tf.function(lambda b, s: tf.image.non_max_suppression_with_scores(b, s, 30, 0.3, 0.5))
    return fn, (_boxes(40), _u(40))


def case_crop_and_resize():
    """A Mask R-CNN head that crops proposed regions out of a feature map."""
    fn = tf.function(lambda x, b: tf.image.crop_and_resize(x, b, tf.zeros([5], tf.int32), (7, 7)))
    return fn, (_n(1, 16, 16, 4), _boxes(5))


def case_resize_bicubic():
    """A super-resolution network's bicubic skip connection."""
    return tf.function(lambda x: tf.image.resize(x, (24, 24), "bicubic")), (_u(1, 12, 12, 3),)


def case_resize_antialias():
    """A classifier that shrinks the camera frame with antialiasing."""
    return tf.function(lambda x: tf.image.resize(x, (8, 8), antialias=True)), (_u(1, 24, 20, 3),)


def case_rgb_to_hsv():
    """A classifier that works on hue, saturation and value."""
    return tf.function(lambda x: tf.image.rgb_to_hsv(x)), (_u(1, 8, 8, 3),)


def case_tensor_scatter_update():
    """A detector tail that overwrites chosen rows of a box table."""
    fn = tf.function(lambda t, i, v: tf.tensor_scatter_nd_update(t, i, v))
    return fn, (_n(10, 4), np.array([[7], [0], [3]], "int32"), _n(3, 4, seed=1))


def case_tensor_scatter_update_dynamic():
    """A detector tail that clears however many scores fall under a threshold."""

    @_spec(None)
    def clear(scores):
        low = tf.where(scores < 0.5)
        return tf.tensor_scatter_nd_update(scores, low, tf.zeros(tf.shape(low)[:1]))

    return clear, (_u(20),)


def case_tensor_scatter_add():
    """A voting layer that adds into a table, sometimes twice in one row."""
    fn = tf.function(lambda t, i, v: tf.tensor_scatter_nd_add(t, i, v))
    return fn, (_n(10, 4), np.array([[7], [0], [7]], "int32"), _n(3, 4, seed=1))


def case_roll_swin():
    """A Swin block's cyclic window shift at a fixed size."""
    return tf.function(lambda x: tf.roll(x, [-2, -2], [1, 2])), (_n(1, 8, 8, 4),)


def case_band_part():
    """A decoder that masks future positions, for any sequence length."""
    return _spec(1, None, None)(lambda s: tf.linalg.band_part(s, -1, 0)), (_n(1, 6, 6),)


def case_einsum_attention():
    """A BERT self-attention layer with open batch and sequence length."""
    keras.utils.set_random_seed(0)
    x = keras.Input((None, 16))
    return keras.Model(x, L.MultiHeadAttention(2, 8)(x, x)), (_n(2, 6, 16),)


def case_einsum_three_operands():
    """A biaffine parser that scores word pairs with a three-way einsum."""
    w = tf.constant(_n(8, 3, 8, seed=1))
    return _spec(None, None, 8)(lambda x: tf.einsum("bia,akc,bjc->bijk", x, w, x)), (_n(2, 5, 8),)


def case_transpose_6d():
    """A Swin window partition, which permutes six axes."""
    return tf.function(lambda x: tf.transpose(x, [0, 1, 3, 2, 4, 5])), (_n(1, 2, 3, 2, 3, 4),)


def case_transpose_7d():
    """A multi-scale attention layer that permutes seven axes."""
    return tf.function(lambda x: tf.transpose(x, [0, 2, 4, 6, 1, 3, 5])), (_n(2, 2, 3, 2, 3, 2, 3),)


def case_strided_slice_6d():
    """A deformable attention layer that slices a six-axis offset tensor."""
    return tf.function(lambda x: x[:, :, :, 1:, ::2, :1]), (_n(2, 5, 2, 3, 4, 2),)


def case_text_vectorization():
    """A text classifier that takes raw strings and tokenises them inside the model."""
    tokenise = tf_keras.layers.TextVectorization(vocabulary=["good", "bad", "film"], output_sequence_length=4)
    layers = lambda nn: [tokenise, nn.Embedding(5, 4), nn.GlobalAveragePooling1D()]
    return _stack((1,), layers, lib=tf_keras, dtype="string"), (np.array([[b"Good film!"]], object),)


def case_stft_magnitude():
    """A keyword spotter's magnitude spectrogram."""
    return tf.function(lambda x: tf.abs(tf.signal.stft(x, 64, 32))), (_n(1, 512),)


def case_mfcc():
    """A sound classifier that computes cepstral coefficients from log mel bands."""
    return tf.function(lambda x: tf.signal.mfccs_from_log_mel_spectrograms(x)[..., :13]), (_n(1, 10, 32),)


def case_stft_phase():
    """A speech feature extractor that needs the phase of each bin."""
    return tf.function(lambda x: tf.math.angle(tf.signal.stft(x, 64, 32))), (_n(1, 512),)


def case_matrix_inverse():
    """A tracker that inverts small covariance matrices."""
    return tf.function(lambda a: tf.linalg.inv(a)), (_spd(2, 3),)


def case_matrix_sqrt():
    """A colour whitening step that takes a covariance's square root."""
    return tf.function(lambda a: tf.linalg.sqrtm(a)), (_spd(1, 3),)


def case_svd():
    """A pose aligner that needs the singular values of a 3 by 3 matrix."""
    return tf.function(lambda a: tf.linalg.svd(a, compute_uv=False)), (_n(1, 3, 3),)


def case_training_step():
    """An on-device training step that returns a small convnet's weight gradient."""

    @tf.function
    def gradient(x, kernel):
        with tf.GradientTape() as tape:
            tape.watch(kernel)
            loss = tf.reduce_mean(tf.nn.max_pool2d(tf.nn.relu(tf.nn.conv2d(x, kernel, 1, "SAME")), 2, 2, "VALID") ** 2)
        return tape.gradient(loss, kernel)

    return gradient, (_n(2, 8, 8, 1), _n(3, 3, 1, 4, seed=1))


def case_gpu_pose_decode():
    """A pose model that finds each heatmap's peak and reads the offset there."""

    @tf.function
    def peaks(heat, offsets):
        flat = tf.argmax(tf.reshape(heat, [64, 5]), 0, output_type=tf.int32)
        return tf.gather_nd(offsets[0], tf.stack([flat // 8, flat % 8], 1))

    return peaks, (_u(1, 8, 8, 5), _n(1, 8, 8, 2))


def case_micro_flatten_shape():
    """A tiny classifier whose open batch size leaves shape arithmetic in the file."""
    return _stack((8, 8, 1), lambda nn: [nn.Conv2D(2, 3), nn.Flatten(), nn.Dense(3)]), (_u(1, 8, 8, 1),)
