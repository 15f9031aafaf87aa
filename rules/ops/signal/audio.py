"""The spectrogram and MFCC kernels that speech models were first written with."""

from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Capabilities, Sample
from tfrewrite_rules._products import exact_einsum
from tfrewrite_rules._samples import normal, uniform
from tfrewrite_rules._shapes import dims

_LOG_FLOOR = 1e-12


def _spectrogram(audio: tf.Tensor, **attributes: Any) -> tf.Tensor:
    return tf.raw_ops.AudioSpectrogram(input=audio, **attributes)


@tfrewrite.rule(
    "AudioSpectrogram",
    samples=[Sample(partial(_spectrogram, window_size=48, stride=20), normal(200, 2), targets=("xla", "tflite"))],
)
def spectrogram_via_stft(audio: tf.Tensor, *, window_size: int, stride: int, magnitude_squared: bool) -> tf.Tensor:
    """The size of a short-time Fourier transform, with a periodic Hann window."""
    # `tf.signal.hann_window` is not periodic for an odd length.
    window = 0.5 - 0.5 * np.cos(2 * np.pi * np.arange(window_size) / window_size)
    count = tf.maximum((dims(audio)[0] - window_size) // stride + 1, 0)
    places = tf.expand_dims(tf.range(count) * stride, 1) + tf.range(window_size)
    frames = tf.gather(tf.transpose(audio), places, axis=1) * window.astype(np.float32)
    sizes = tf.abs(tf.signal.rfft(frames, [1 << (window_size - 1).bit_length()]))
    return tf.square(sizes) if magnitude_squared else sizes


@tfrewrite.rule(
    "Mfcc",
    samples=[
        Sample(lambda x: tf.raw_ops.Mfcc(spectrogram=x, sample_rate=16000), uniform(0, 9, 1, 3, 257), targets="tflite")
    ],
)
def mfcc_via_matrices(
    spectrogram: tf.Tensor,
    sample_rate: tf.Tensor,
    *,
    upper_frequency_limit: float,
    lower_frequency_limit: float,
    filterbank_channel_count: int,
    dct_coefficient_count: int,
    target: Capabilities,
) -> tf.Tensor:
    """A product with triangular mel filters, a logarithm, and a product with cosines."""
    *batch, bins = dims(spectrogram)
    channels, lower, upper = filterbank_channel_count, lower_frequency_limit, upper_frequency_limit
    step = 0.5 * tf.cast(sample_rate, tf.float32) / tf.cast(bins - 1, tf.float32)
    hertz = tf.expand_dims(tf.cast(tf.range(bins), tf.float32), 1) * step
    spacing = np.log((700 + upper) / (700 + lower)) / (channels + 1)
    centres = (700 + lower) * np.exp(spacing * np.arange(1, channels + 1))
    triangles = tf.nn.relu(1 - tf.abs(tf.math.log((700 + hertz) / centres.astype(np.float32))) / float(spacing))
    filters = triangles * tf.cast((hertz - 0.5 * step > lower) & (hertz <= upper), tf.float32)
    energies = exact_einsum("ij,jk->ik", tf.sqrt(tf.reshape(spectrogram, [-1, bins])), filters, target)
    phases = np.pi / channels * np.outer(np.arange(channels) + 0.5, np.arange(dct_coefficient_count))
    cosines = (np.sqrt(2 / channels) * np.cos(phases)).astype(np.float32)
    coefficients = exact_einsum("ij,jk->ik", tf.math.log(tf.maximum(energies, _LOG_FLOOR)), cosines, target)
    return tf.reshape(coefficients, [*batch, dct_coefficient_count])
