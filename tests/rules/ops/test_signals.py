"""Complex arithmetic, Fourier transforms and audio features in the TFLite interpreter."""

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from helpers import assert_close, convert, interpret, normal

import tfrewrite

S = tf.signal


def converted(function, *shapes, dtype="float32"):
    specs = [tf.TensorSpec(shape, dtype, f"input_{i}") for i, shape in enumerate(shapes)]
    flat = tf.function(lambda *a: tf.nest.flatten(function(*a)), input_signature=specs, autograph=False)
    return convert(tfrewrite.fix(flat, "tflite", verify=False), *specs)


def complex_normal(*shape):
    return (normal(*shape) + 1j * normal(*shape, seed=1)).astype("complex64")


def assert_near(got, wanted, error=2e-6):
    """Each result to within a share of its largest value."""
    for a, b in zip(got, tf.nest.flatten(wanted), strict=True):
        assert a.shape == b.shape
        np.testing.assert_allclose(a, b, rtol=0, atol=error * np.abs(b).max())


def four_transforms(z, n):
    return [S.fft(z), S.ifft(z), S.rfft(tf.math.real(z)), S.irfft(z, [n])]


def in_numpy(z):
    z = z.astype("complex128")
    return [np.fft.fft(z), np.fft.ifft(z), np.fft.rfft(z.real), np.fft.irfft(z, z.shape[-1])]


@pytest.mark.parametrize("n", [1, 2, 15, 74, 400, 1009, 48000])
def test_transforms_of_a_fixed_length(n):
    z = complex_normal(3, n)
    content = converted(lambda z: four_transforms(z, n), [None, n], dtype="complex64")
    assert_near(interpret(content, z), in_numpy(z))
    assert len(content) < 100_000 + 100 * n


def test_one_model_transforms_any_length():
    content = converted(lambda z: four_transforms(z, tf.shape(z)[1]), [None, None], dtype="complex64")
    for n in (1, 2, 3, 64, 65, 100_003):
        z = complex_normal(2, n)
        assert_near(interpret(content, z), in_numpy(z))


@pytest.mark.parametrize("shape", [(2, 3, 5, 6), (None, 3, None, None)])
def test_transforms_over_several_axes(shape):
    def everything(z):
        x = tf.math.real(z)
        real = [S.rfft2d(x), S.rfft3d(x), S.rfft2d(x, [4, 9]), S.irfft2d(z), S.irfft3d(z, [2, 6, 7])]
        return [S.fft2d(z), S.ifft3d(z), *real]

    z = complex_normal(2, 3, 5, 6)
    assert_near(interpret(converted(everything, shape, dtype="complex64"), z), everything(z))


def test_cosine_transforms():
    def everything(x):
        cosines = [S.dct(x, 1), S.idct(x, 2, norm="ortho"), S.dct(x, 4), S.dct(x, 2, n=50)]
        return [*cosines, S.mfccs_from_log_mel_spectrograms(x), S.inverse_mdct(S.mdct(x, 8))]

    x = normal(3, 40)
    assert_near(interpret(converted(everything, x.shape), x), everything(tf.constant(x)))


def test_short_time_transforms_of_a_signal_of_any_length():
    def everything(x):
        spectrum = S.stft(x, 400, 160, 400)
        return tf.abs(spectrum), S.inverse_stft(spectrum, 400, 160, 400)

    content = converted(everything, [None, None])
    for shape in ((1, 400), (2, 1500)):
        assert_near(interpret(content, normal(*shape)), everything(normal(*shape)))


def test_the_phase_of_a_real_bin_is_plus_pi():
    def phase(x):
        spectrum = S.rfft(x)
        return tf.atan2(tf.math.imag(spectrum), tf.math.real(spectrum))

    x = np.stack([normal(64) - 3, np.zeros(64, "float32")])
    assert_close(interpret(converted(phase, x.shape), x), phase(x), atol=1e-4)


def test_a_spectrogram_that_tflite_runs_is_left_alone():
    def sizes(x):
        return tf.abs(S.stft(x, 64, 32))

    x = normal(1, 256)
    assert not tfrewrite.explain(tfrewrite.fix(sizes, "tflite", inputs=x)).findings
    content = converted(lambda x: S.dct(sizes(x)), x.shape)
    assert_near(interpret(content, x), S.dct(sizes(x)))
    assert {"RFFT2D", "COMPLEX_ABS"} <= builtins_of(content)


def builtins_of(content):
    return {op["op_name"] for op in Interpreter(model_content=content)._get_ops_details()}


def test_elementary_functions():
    m = tf.math
    unary = [m.exp, m.expm1, m.log, m.log1p, m.sqrt, m.rsqrt, m.sin, m.cos, m.tan, m.sinh, m.cosh, m.tanh, m.sigmoid]
    unary += [m.sign, m.angle, m.square, m.reciprocal, m.conj, tf.ones_like, m.cumsum, m.cumprod, m.reduce_prod]

    def everything(z):
        w = z[::-1]
        binary = [z / w, z**w, m.divide_no_nan(z, w - w), m.squared_difference(z, w), tf.cast(z == z[0], z.dtype)]
        return [*(function(z) for function in unary), *binary]

    z = np.concatenate([complex_normal(8), np.complex64([-4, 2j, -1 - 1e-3j, 1e-6 + 2e-6j])])
    assert_close(interpret(converted(everything, [None], dtype="complex64"), z), everything(z), rtol=2e-5, atol=1e-6)


def test_sizes_and_quotients_hold_over_the_whole_range():
    def everything(z):
        z = tf.math.conj(z)
        return [tf.abs(z), tf.sqrt(z), tf.math.log(z), z / z[:, ::-1], tf.sign(z)]

    z = (complex_normal(5, 2) * np.float32([[1e-30], [1e-20], [1], [1e20], [1e38]])).astype("complex64")
    got = interpret(converted(everything, z.shape, dtype="complex64"), z)
    assert_close(got, everything(z.astype("complex128")), atol=0)


def test_complex_values_pass_through_loops_branches_and_products():
    weights = tf.Variable(complex_normal(3, 3))

    def recurrence(z):
        def step(i, h):
            return i + 1, tf.cond(i % 2 == 0, lambda: tf.matmul(h, weights, adjoint_b=True), lambda: z) + h

        h = tf.while_loop(lambda i, _: i < 3, step, [0, z])[1]
        return tf.einsum("ij,kj->ik", h, tf.concat([h, tf.pad(z[:1, 1:], [[0, 0], [1, 0]])], 0)), tf.linalg.adjoint(h)

    z = complex_normal(2, 3)
    assert_near(interpret(converted(recurrence, z.shape, dtype="complex64"), z), recurrence(z))


def test_a_complex_op_without_a_rule_is_named():
    with pytest.raises(tfrewrite.UnsupportedError) as raised:
        tfrewrite.fix(lambda x: tf.abs(tf.math.acosh(tf.complex(x, x))), "tflite", inputs=normal(3))
    assert [finding.op for finding in raised.value.report.findings if finding.status == "unsupported"] == ["Acosh"]


def test_audio_kernels():
    def features(audio, rate):
        spectrogram = tf.raw_ops.AudioSpectrogram(input=audio, window_size=401, stride=160, magnitude_squared=True)
        rate = tf.cast(rate, tf.int32)
        narrow = {"lower_frequency_limit": 300, "upper_frequency_limit": 3400, "filterbank_channel_count": 20}
        return [spectrogram, *(tf.raw_ops.Mfcc(spectrogram=spectrogram, sample_rate=rate, **k) for k in ({}, narrow))]

    content = converted(features, [None, 2], [])
    for length, rate in ((1000, 16000), (401, 44100)):
        audio, rate = normal(length, 2), np.float32(rate)
        assert_near(interpret(content, audio, rate), features(audio, rate), error=1e-5)
