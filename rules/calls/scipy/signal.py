"""Convolutions and filters of `scipy.signal`, and `scipy.fft`."""

from typing import Any

import numpy as np

from tfrewrite_rules.calls._in_numpy import in_numpy, require
from tfrewrite_rules.calls.numpy._common import define


def _convolved(in1: Any, in2: Any, mode: str) -> Any:
    from scipy import ndimage

    a, b = np.asarray(in1), np.asarray(in2)
    require(mode in ("full", "same", "valid") and a.dtype.kind != "c" and b.dtype.kind != "c", "real arrays")
    if mode == "valid":
        require(all([m >= n for m, n in zip(a.shape, b.shape)]), "a first array that is the larger one")
    dtype = np.result_type(a.dtype, b.dtype)
    if a.ndim == 1:
        full = np.convolve(a, b)
    else:
        margins = [(n // 2, (n - 1) // 2) for n in b.shape]
        full = ndimage.convolve(np.pad(a.astype(float), margins), b.astype(float), mode="constant")
    skipped = [{"full": 0, "same": (n - 1) // 2, "valid": n - 1}[mode] for n in b.shape]
    kept = [{"full": m + n - 1, "same": m, "valid": m - n + 1}[mode] for m, n in zip(a.shape, b.shape)]
    return full[tuple([slice(start, start + count) for start, count in zip(skipped, kept)])].astype(dtype)


@in_numpy("scipy.signal.convolve", "scipy.signal.convolve2d")
def signal_convolve(in1: Any, in2: Any, mode: str = "full") -> Any:
    return _convolved(in1, in2, mode)


@in_numpy("scipy.signal.fftconvolve")
def signal_fftconvolve(in1: Any, in2: Any, mode: str = "full") -> Any:
    a, b = np.asarray(in1) * 1.0, np.asarray(in2) * 1.0
    if a.ndim > 1 or mode != "full":
        return _convolved(a, b, mode)
    length = len(a) + len(b) - 1
    return np.fft.irfft(np.fft.rfft(a, length) * np.fft.rfft(b, length), length)


@in_numpy("scipy.signal.correlate")
def signal_correlate(in1: Any, in2: Any, mode: str = "full") -> Any:
    return _convolved(in1, np.flip(in2), mode)


def _filtered(b: Any, a: Any, x: Any, first_state: Any) -> Any:
    """Along the first axis, in the transposed direct form."""
    order = max(len(a), len(b))
    b, a = [np.pad(np.asarray(c) / a[0], (0, order - len(c))).reshape(-1, *[1] * (x.ndim - 1)) for c in (b, a)]
    state, outputs = np.zeros((order, *x.shape[1:])) + first_state, []
    for sample in x:
        y = b[0] * sample + state[0]
        state = np.concatenate([(state + b * sample - a * y)[1:], state[-1:]])
        outputs.append(y)
    return np.array(outputs)


@in_numpy("scipy.signal.lfilter")
def signal_lfilter(b: Any, a: Any, x: Any, axis: int = -1) -> Any:
    b, a, x = np.atleast_1d(b), np.atleast_1d(a), np.asarray(x)
    dtype = np.result_type(b.dtype, a.dtype, x.dtype)
    require(dtype.kind == "f", "real floats")
    return np.moveaxis(_filtered(b, a, np.moveaxis(x, axis, 0), 0), 0, axis).astype(dtype)


@in_numpy("scipy.signal.filtfilt")
def signal_filtfilt(b: Any, a: Any, x: Any, axis: int = -1) -> Any:
    """With the default padding, and constant coefficients."""
    from scipy.signal import lfilter_zi

    b, a, x = np.atleast_1d(b), np.atleast_1d(a), np.moveaxis(x, axis, 0)
    edge = 3 * max(len(a), len(b))
    if len(x) <= edge:
        raise ValueError("the signal is too short")
    rest = np.append(lfilter_zi(b, a), 0).reshape(-1, *[1] * (x.ndim - 1))
    y = np.concatenate([2 * x[:1] - x[edge:0:-1], x, 2 * x[-1:] - x[-2 : -edge - 2 : -1]])
    y = _filtered(b, a, y, rest * y[0])[::-1]
    return np.moveaxis(_filtered(b, a, y, rest * y[0])[::-1][edge:-edge], 0, axis)


@in_numpy("scipy.signal.hilbert")
def signal_hilbert(x: Any, *, axis: int = -1) -> Any:
    x = np.moveaxis(x, axis, -1)
    n = x.shape[-1]
    steps = np.arange(n)
    gains = np.where((steps == 0) | (2 * steps == n), 1, np.where(2 * steps < n, 2, 0))
    spectrum = np.fft.fft(x)
    return np.moveaxis(np.fft.ifft(spectrum * gains.astype(spectrum.dtype)), -1, axis)


@in_numpy("scipy.fft.dct", "scipy.fftpack.dct")
def fft_dct(x: Any, type: int = 2, *, axis: int = -1, norm: Any = None) -> Any:
    require(type == 2 and norm in (None, "ortho"), 'type 2, with `norm` None or "ortho"')
    x = np.moveaxis(x, axis, -1) * 1.0
    n = x.shape[-1]
    steps = np.arange(n)
    y = 2 * np.real(np.fft.rfft(x, 2 * n)[..., :n] * np.exp(-0.5j * np.pi * steps / n))
    scaled = y / np.sqrt(np.where(steps == 0, 4, 2) * n) if norm else y
    return np.moveaxis(scaled.astype(x.dtype), -1, axis)


def _like_numpy(function: Any, one_axis: bool) -> Any:
    if one_axis:
        return lambda x, n=None, axis=-1, norm=None: function(x, n, axis, norm)
    return lambda x, **options: function(x, **options)


for _name in "fft ifft rfft irfft fft2 ifft2 rfft2 irfft2 fftn ifftn".split():
    define(globals(), f"scipy.fft.{_name}", _like_numpy(getattr(np.fft, _name), _name[-1] == "t"), numpy=True)
