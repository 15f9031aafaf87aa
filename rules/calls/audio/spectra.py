"""Short-time Fourier transforms, spectrograms and mel features. Windows and filters come from the libraries."""

from __future__ import annotations

import importlib
import math
from typing import Any

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite import Decline
from tfrewrite.extend import note
from tfrewrite.extend.arrays import asarray, assert_on_host, example_values, on_host, raises
from tfrewrite_rules._shapes import dims
from tfrewrite_rules.calls.numpy._common import known, only

Spectrogram = tuple[tf.Tensor, tf.Tensor, tf.Tensor]
_LIBROSA = "librosa.core.spectrum"


def _padded(x: tf.Tensor, before: Any, after: Any, mode: str = "CONSTANT") -> tf.Tensor:
    return tf.pad(x, [*[[0, 0]] * (len(dims(x)) - 1), [before, after]], mode)


def _frames(x: tf.Tensor, length: int, step: int) -> tf.Tensor:
    """Of the last axis, in float64. Where the signal is too short there is one, filled up with zeros."""
    if x.dtype.is_complex:
        raise Decline("only a real signal is translated")
    *outer, size = dims(x)
    count = (max(size - length, 0) if isinstance(size, int) else tf.maximum(size - length, 0)) // step + 1
    places = tf.range(count)[:, None] * step + tf.range(length)
    frames = tf.gather(_padded(asarray(x, np.float64), 0, length), places, axis=len(outer))
    return tf.reshape(frames, [*outer, count, length])


def _window(window: Any, length: int | None) -> np.ndarray:
    if isinstance(window, str | tuple):
        return importlib.import_module("scipy.signal").get_window(window, length or 256)
    if callable(window) or np.shape(given := known(window, "window")) != (length or len(given),):
        raise Decline("its `window` must be a name, or a constant array of the segment's length")
    return np.asarray(given, np.float64)


def _segments(
    x: tf.Tensor, fs: Any, window: np.ndarray, overlap: int, nfft: Any, detrend: Any, density: bool
) -> Spectrogram:
    """SciPy's frequencies, times and scaled spectrum, which is complex128 with time last."""
    length, fs = len(window), asarray(fs, np.float64)
    nfft = known(nfft, "nfft") or length
    raises(nfft < length or overlap >= length, ValueError, "nfft is less than nperseg, or noverlap is not")
    only(detrend, "detrend", False, None, "constant", "linear")
    frames, ramp = _frames(x, length, length - overlap), np.arange(length) - (length - 1) / 2
    if detrend:
        frames -= tf.reduce_mean(frames, -1, keepdims=True)
    if detrend == "linear":
        frames -= tf.reduce_sum(frames * ramp, -1, keepdims=True) * (ramp / np.sum(ramp**2))
    scale = tf.math.rsqrt(fs * np.sum(window**2)) if density else 1 / abs(window.sum())
    spectrum = tf.linalg.matrix_transpose(tf.signal.rfft(frames * (window * scale), [nfft]))
    times = (asarray(tf.range(dims(frames)[-2]), np.float64) * (length - overlap) + length / 2) / fs
    return np.arange(nfft // 2 + 1) / nfft * fs, times, spectrum


def _scipy_window(x: tf.Tensor, window: Any, nperseg: Any, axis: int) -> np.ndarray:
    only(known(axis, "axis"), "axis", -1, len(dims(x)) - 1)
    values = _window(window, known(nperseg, "nperseg"))
    raises(dims(x)[-1] < len(values), Decline, "the signal is shorter than one segment")
    return values


def _complex_dtype(x: tf.Tensor) -> tf.DType:
    return tf.as_dtype(np.result_type(x.dtype.as_numpy_dtype, np.complex64))


@tfrewrite.translates("scipy.signal.spectrogram")
def signal_spectrogram(
    x: Any,
    fs: Any = 1.0,
    window: Any = ("tukey", 0.25),
    nperseg: Any = None,
    noverlap: Any = None,
    nfft: Any = None,
    detrend: Any = "constant",
    return_onesided: bool = True,
    scaling: str = "density",
    axis: int = -1,
    mode: str = "psd",
) -> Spectrogram:
    only(return_onesided, "return_onesided", True)
    only(scaling, "scaling", "density", "spectrum")
    only(mode, "mode", "psd", "magnitude", "complex")
    x = asarray(x)
    values = _scipy_window(x, window, nperseg, axis)
    overlap = len(values) // 8 if noverlap is None else int(known(noverlap, "noverlap"))
    frequencies, times, spectrum = _segments(x, fs, values, overlap, nfft, detrend, scaling == "density")
    if mode == "complex":
        return frequencies, times, tf.cast(spectrum, _complex_dtype(x))
    # The power of the negative frequencies goes to the positive ones.
    size = known(nfft, "nfft") or len(values)
    doubled = np.where(2 * np.arange(size // 2 + 1) % size, 2.0, 1.0)[:, None]
    result = _power(spectrum, 2) * doubled if mode == "psd" else _power(spectrum, 1)
    return frequencies, times, tf.cast(result, _complex_dtype(x).real_dtype)


@tfrewrite.translates("scipy.signal.stft")
def signal_stft(
    x: Any,
    fs: Any = 1.0,
    window: Any = "hann",
    nperseg: Any = 256,
    noverlap: Any = None,
    nfft: Any = None,
    detrend: Any = False,
    return_onesided: bool = True,
    boundary: str | None = "zeros",
    padded: bool = True,
    axis: int = -1,
    scaling: str = "spectrum",
) -> Spectrogram:
    only(return_onesided, "return_onesided", True)
    only(boundary, "boundary", "zeros", "even", None)
    only(scaling, "scaling", "spectrum", "psd")
    x = asarray(x)
    values = _scipy_window(x, window, nperseg, axis)
    length, extended = len(values), x
    overlap = length // 2 if noverlap is None else int(known(noverlap, "noverlap"))
    if boundary:
        extended = _padded(extended, length // 2, length // 2, "REFLECT" if boundary == "even" else "CONSTANT")
    if known(padded, "padded"):
        extended = _padded(extended, 0, (length - dims(extended)[-1]) % max(length - overlap, 1) % length)
    frequencies, times, spectrum = _segments(extended, fs, values, overlap, nfft, detrend, scaling == "psd")
    return frequencies, times - times[0] if boundary else times, tf.cast(spectrum, _complex_dtype(x))


def _power(spectrum: tf.Tensor, exponent: float) -> tf.Tensor:
    squared = tf.square(tf.math.real(spectrum)) + tf.square(tf.math.imag(spectrum))
    return squared if exponent == 2 else tf.sqrt(squared) if exponent == 1 else squared ** (exponent / 2)


def _stft(
    y: Any,
    *,
    n_fft: Any = 2048,
    hop_length: Any = None,
    win_length: Any = None,
    window: Any = "hann",
    center: bool = True,
    pad_mode: str = "constant",
) -> tf.Tensor:
    only(pad_mode, "pad_mode", "constant", "reflect")
    y, n_fft, error = asarray(y), known(n_fft, "n_fft"), importlib.import_module("librosa").ParameterError
    length = known(win_length, "win_length") or n_fft
    raises(not y.dtype.is_floating or length > n_fft, error, "the audio is not floats, or the window is too long")
    raises(~tf.reduce_all(tf.math.is_finite(y)), error, "the audio is not finite")
    if not known(center, "center"):
        raises(dims(y)[-1] < n_fft, error, "n_fft is too large for the signal")
    elif pad_mode == "constant":
        y = _padded(y, n_fft // 2, n_fft // 2)
    else:
        size = dims(y)[-1]
        period = tf.maximum(2 * size - 2, 1)
        places = tf.range(-(n_fft // 2), size + n_fft // 2) % period
        y = tf.gather(y, tf.minimum(places, period - places), axis=len(dims(y)) - 1)
    values = np.pad(_window(window, length), ((n_fft - length) // 2, (n_fft - length + 1) // 2))
    frames = _frames(y, n_fft, known(hop_length, "hop_length") or length // 4)
    return tf.cast(tf.linalg.matrix_transpose(tf.signal.rfft(frames * values, [n_fft])), _complex_dtype(y))


@tfrewrite.translates(f"{_LIBROSA}.stft")
def librosa_stft(y: Any, **options: Any) -> tf.Tensor:
    if unknown := options.keys() - {"n_fft", "hop_length", "win_length", "window", "center", "pad_mode"}:
        raise Decline(f"its `{min(unknown)}` is not translated")
    return _stft(y, **options)


def _mel(y: Any, sr: Any, given: Any, options: dict[str, Any]) -> tf.Tensor:
    framing = {name: options.pop(name) for name in ("win_length", "window", "center", "pad_mode") if name in options}
    n_fft, hop, exponent = (
        known(options.pop(k, v), k) for k, v in (("n_fft", 2048), ("hop_length", 512), ("power", 2))
    )
    powers = _power(_stft(y, n_fft=n_fft, hop_length=hop, **framing), exponent) if given is None else asarray(given)
    if (bins := powers.shape[-2]) is None:
        raise Decline("the number of frequencies must not depend on the data")
    settings = {}
    for name, value in {"sr": sr, **options}.items():
        settings[name], powers = _as_in_the_first(value, name, powers)
    filters = importlib.import_module("librosa.filters").mel(
        n_fft=n_fft if n_fft and n_fft // 2 + 1 == bins else 2 * (bins - 1), **settings
    )
    return asarray(filters, powers.dtype) @ powers


def _as_in_the_first(value: Any, name: str, result: tf.Tensor) -> tuple[Any, tf.Tensor]:
    """The filters are constants. A rate that comes from a file is taken to be that of the first files."""
    if not tf.is_tensor(value) or tf.get_static_value(value) is not None or not on_host():
        return known(value, name), result
    found = {np.asarray(x).item() for x in example_values(value)}
    if len(found) != 1:
        raise Decline(f"its `{name}` must be the same for all elements")
    (first,) = found
    note(f"an element whose mel filters have another `{name}` than {first} stops the pipeline")
    return first, assert_on_host(value == first, result, f"The mel filters were made for {name}={first}")


@tfrewrite.translates("librosa.feature.spectral.melspectrogram")
def librosa_melspectrogram(*, y: Any = None, sr: Any = 22050, S: Any = None, **options: Any) -> tf.Tensor:
    return _mel(y, sr, S, options)


@tfrewrite.translates("librosa.feature.spectral.mfcc")
def librosa_mfcc(
    *,
    y: Any = None,
    sr: Any = 22050,
    S: Any = None,
    n_mfcc: Any = 20,
    dct_type: Any = 2,
    norm: Any = "ortho",
    lifter: Any = 0,
    mel_norm: Any = "slaney",
    **options: Any,
) -> tf.Tensor:
    only(lifter, "lifter", 0)
    levels = _decibels(_mel(y, sr, None, {**options, "norm": mel_norm}), 1.0, 1e-10, 80.0, 1) if S is None else S
    if (bands := levels.shape[-2]) is None:
        raise Decline("the number of mel bands must not depend on the data")
    cosines = importlib.import_module("scipy.fft").dct(np.eye(bands), known(dct_type, "dct_type"), axis=0, norm=norm)
    return asarray(cosines[: known(n_mfcc, "n_mfcc")], levels.dtype) @ levels


def _decibels(values: tf.Tensor, ref: Any, amin: Any, top_db: Any, exponent: int) -> tf.Tensor:
    """Of the values to the power of `exponent`."""
    values = tf.abs(values) if values.dtype.is_complex or exponent == 2 else values
    only(values.dtype.name, "S", "float32", "float64")
    reductions = {np.max: tf.reduce_max, np.amax: tf.reduce_max, np.min: tf.reduce_min, np.mean: tf.reduce_mean}
    if callable(ref) and ref not in reductions:
        raise Decline("its `ref` must be a number, np.max, np.min or np.mean")
    reference = reductions[ref](values) if callable(ref) else tf.abs(asarray(ref, values.dtype))
    level = lambda x: tf.math.log(tf.maximum(x, asarray(amin, x.dtype))) * (10 * exponent / math.log(10))
    levels = level(values) - level(reference)
    return levels if top_db is None else tf.maximum(levels, tf.reduce_max(levels) - asarray(top_db, levels.dtype))


@tfrewrite.translates(f"{_LIBROSA}.power_to_db")
def librosa_power_to_db(S: Any, *, ref: Any = 1.0, amin: Any = 1e-10, top_db: Any = 80.0) -> tf.Tensor:
    return _decibels(asarray(S), ref, amin, top_db, 1)


@tfrewrite.translates(f"{_LIBROSA}.amplitude_to_db")
def librosa_amplitude_to_db(S: Any, *, ref: Any = 1.0, amin: Any = 1e-5, top_db: Any = 80.0) -> tf.Tensor:
    return _decibels(asarray(S), ref, amin, top_db, 2)


@tfrewrite.translates("librosa.util.utils.fix_length")
def librosa_fix_length(data: Any, *, size: Any) -> tf.Tensor:
    length = known(size, "size")
    return tf.ensure_shape(_padded(data, 0, length)[..., :length], [*data.shape[:-1], length])
