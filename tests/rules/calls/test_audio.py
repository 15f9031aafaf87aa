"""WAV files and spectra, beside SciPy, soundfile and librosa."""

import numpy as np
import pytest
import scipy.io.wavfile
import scipy.signal
import tensorflow as tf

import tfrewrite
from tfrewrite_rules.calls.audio import spectra

librosa, soundfile = pytest.importorskip("librosa"), pytest.importorskip("soundfile")
SOUND = np.float32(np.random.default_rng(0).uniform(-0.4, 0.4, (2, 1500)) + np.sin(np.arange(1500) / 3) / 2)


def assert_close(got, want):
    for ours, theirs in zip(tf.nest.flatten(got), tf.nest.flatten(want), strict=True):
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5 * np.abs(theirs).max())


@pytest.mark.parametrize("x", [SOUND, np.float64(SOUND[0]), np.int16(SOUND[0] * 9000)], ids=lambda x: x.dtype.name)
def test_scipy(x):
    shared = [{}, dict(fs=8000, window="hamming", nperseg=101, noverlap=30, nfft=129, detrend="linear")]
    for options in (*shared, dict(mode="magnitude", scaling="spectrum"), dict(mode="complex", detrend=False)):
        got = spectra.signal_spectrogram.function(tf.constant(x), **options)
        assert_close(got, scipy.signal.spectrogram(x, **options))
    for options in (*shared, dict(boundary="even", scaling="psd"), dict(boundary=None, padded=False)):
        assert_close(spectra.signal_stft.function(tf.constant(x), **options), scipy.signal.stft(x, **options))


@pytest.mark.filterwarnings("ignore:n_fft")
@pytest.mark.parametrize("y", [SOUND, np.float64(SOUND[0])], ids=lambda y: y.dtype.name)
def test_librosa(y):
    for options in ({}, dict(n_fft=255, win_length=200, pad_mode="reflect"), dict(n_fft=256, center=False)):
        assert_close(spectra.librosa_stft.function(tf.constant(y), **options), librosa.stft(y, **options))
        options |= dict(sr=16000, n_mels=24, fmax=6000)
        mel = librosa.feature.melspectrogram(y=y, **options)
        assert_close(spectra.librosa_melspectrogram.function(y=tf.constant(y), **options), mel)
        assert_close(spectra.librosa_mfcc.function(y=tf.constant(y), **options), librosa.feature.mfcc(y=y, **options))
    for options in ({}, dict(ref=np.max, top_db=20), dict(ref=3.0, amin=0.5, top_db=None)):
        for name in ("power_to_db", "amplitude_to_db"):
            got = getattr(spectra, f"librosa_{name}").function(tf.constant(mel), **options)
            assert_close(got, getattr(librosa, name)(mel, **options))


def files(folder, *kinds):
    for i, (subtype, channels, rate, container) in enumerate(kinds):
        soundfile.write(folder / f"{i}.wav", SOUND[:channels, : 1500 - 99 * i].T, rate, subtype, format=container)
    return tf.data.Dataset.from_tensor_slices([str(folder / f"{i}.wav") for i in range(len(kinds))])


def assert_same(source, body, dtypes):
    original = source.map(lambda path: tuple(tf.numpy_function(lambda p: body(p.decode()), [path], dtypes)))
    for got, want in zip(tfrewrite.fix(original, "tpu"), original, strict=True):
        assert_close(got, want)


def test_mel_features_of_files_in_every_encoding(tmp_path):
    def body(path):
        y, rate = librosa.load(path, sr=None, offset=0.01, duration=0.15)
        mel = librosa.feature.melspectrogram(y=librosa.util.fix_length(y, size=1000), sr=rate, n_fft=256, n_mels=16)
        return librosa.power_to_db(mel, ref=np.max), soundfile.read(path, always_2d=True)[0]

    subtypes = ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE")
    kinds = [(subtype, 1 + i % 2, 8000, "WAVEX" if i % 3 == 2 else "WAV") for i, subtype in enumerate(subtypes)]
    assert_same(files(tmp_path, *kinds), body, [tf.float32, tf.float64])


def test_a_spectrogram_of_scipys_samples_and_a_later_file_of_another_kind(tmp_path):
    def body(path):
        rate, samples = scipy.io.wavfile.read(path)
        return samples, scipy.signal.spectrogram(samples, rate, nperseg=64)[2]

    source = files(tmp_path, *[("PCM_16", 1, 8000 + i, "WAV") for i in range(6)], ("PCM_16", 2, 8000, "WAV"))
    assert_same(source.take(2), body, [tf.int16, tf.float32])
    original = source.map(lambda path: tf.numpy_function(lambda p: body(p.decode())[0], [path], tf.int16))
    with pytest.raises(tf.errors.InvalidArgumentError, match="6.wav differs from the first files in being mono"):
        list(tfrewrite.fix(original, "tpu", verify=False))


@pytest.mark.parametrize(("container", "words"), [("WAV", "from 8000 Hz to 22050 Hz"), ("FLAC", "only WAV files")])
def test_refusals(tmp_path, container, words):
    with pytest.raises(tfrewrite.UnsupportedError, match=words):
        assert_same(files(tmp_path, ("PCM_16", 1, 8000, container)), lambda path: librosa.load(path)[:1], [tf.float32])
