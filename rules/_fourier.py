"""Fourier transforms of any length, at n log n cost, in real arithmetic."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite_rules import _complex as cx
from tfrewrite_rules import _matrices as mx
from tfrewrite_rules._complex import Pair
from tfrewrite_rules._shapes import dims

# Matrix products are the fastest thing in TFLite. Below 1,024 entries, quantization leaves their weights alone.
_MAX_RADIX = 31
# Above this, the matrix for a prime length costs more than the three longer transforms that replace it.
_MAX_PRIME = 256
#: What to multiply by before and after the convolution, the spectrum of its kernel, and the transform to use.
Chirps = tuple[Pair, Pair, Callable[[tf.Tensor, tf.Tensor], Pair]]


def fft(z: Pair, rank: int, *, inverse: bool = False) -> Pair:
    """Over the last `rank` axes."""
    for axis in range(-rank, 0):
        z = _along(z, axis, inverse)
    return z


def rfft(x: tf.Tensor, lengths: Sequence[Any]) -> Pair:
    x = _cropped(x, lengths)
    n = lengths[-1]
    z = _by_rows(lambda rows: _half_spectrum(rows.re), Pair(x, x))
    # These are zero but for rounding, whose sign would decide between a phase of pi and one of -pi.
    z = Pair(z.re, mx.only(_has_phase(n), z.im))
    for axis in range(-len(lengths), -1):
        z = _along(z, axis, False)
    return z


def irfft(z: Pair, lengths: Sequence[Any]) -> tf.Tensor:
    """By way of the Hartley transform, which is real and its own inverse."""
    n = lengths[-1]
    z = z.each(lambda part: _cropped(part, [*lengths[:-1], n // 2 + 1]))
    for axis in range(-len(lengths), -1):
        z = _along(z, axis, True)

    def hartley(half: Pair) -> tf.Tensor:
        return _mirrored(half.re - half.im, half.re + half.im, n)

    def signal(half: Pair) -> Pair:
        spectrum = hartley(Pair(half.re, half.im * mx.mask(_has_phase(n), half.im.dtype)))
        whole = _transform(spectrum, None)
        x = (whole.re - whole.im) / tf.cast(n, spectrum.dtype)
        return Pair(x, x)

    return _by_rows(signal, z).re


def _has_phase(n: Any) -> tf.Tensor:
    bins = tf.range(n // 2 + 1)
    return (bins > 0) & (2 * bins < n)


def _cropped(x: tf.Tensor, lengths: Sequence[Any]) -> tf.Tensor:
    sizes = dims(x)[-len(lengths) :]
    if all(isinstance(a, int) and isinstance(b, int) and a == b for a, b in zip(sizes, lengths)):
        return x
    cropped = x[(..., *(slice(length) for length in lengths))]
    cropped.set_shape([*x.shape[: -len(lengths)], *(n if isinstance(n, int) else None for n in lengths)])
    return cropped


def _along(z: Pair, axis: int, inverse: bool) -> Pair:
    if axis != -1:
        swap = list(range(len(dims(z.re))))
        swap[axis], swap[-1] = swap[-1], swap[axis]
        return _along(z.each(lambda x: tf.transpose(x, swap)), -1, inverse).each(lambda x: tf.transpose(x, swap))
    return _by_rows(_inverse if inverse else lambda rows: _transform(rows.re, rows.im), z)


def _by_rows(function: Callable[[Pair], Pair], z: Pair) -> Pair:
    *batch, n = dims(z.re)
    return function(z.each(lambda x: tf.reshape(x, [-1, n]))).each(lambda x: tf.reshape(x, [*batch, dims(x)[1]]))


def _inverse(z: Pair) -> Pair:
    n = tf.cast(dims(z.re)[1], z.re.dtype)
    return cx.swapped(_transform(z.im, z.re)).each(lambda x: x / n)


def _half_spectrum(x: tf.Tensor) -> Pair:
    n = dims(x)[1]
    if isinstance(n, int) and _radix(n) == n:
        return _by_matrix(x, None, n // 2 + 1)
    return _transform(x, None).each(lambda part: part[:, : n // 2 + 1])


def _transform(re: tf.Tensor, im: tf.Tensor | None) -> Pair:
    """Of each row of a matrix; `im` is None for real rows. One step of Cooley and Tukey's, and then the rest."""
    n = dims(re)[1]
    p = _radix(n) if isinstance(n, int) else None
    if p is None:
        return _by_chirps(re, im)
    if p == n:
        return _by_matrix(re, im, n)
    q = n // p

    def regrouped(x: tf.Tensor, rows: int, columns: int, width: int) -> tf.Tensor:
        return tf.reshape(mx.transposed(tf.reshape(x, [-1, rows, columns])), [-1, width])

    z = _by_matrix(regrouped(re, p, q, p), None if im is None else regrouped(im, p, q, p), p)
    twiddles = _roots(np.outer(np.arange(q), np.arange(p)).ravel(), n, re.dtype)
    z = cx.product(z.each(lambda x: tf.reshape(x, [-1, n])), twiddles).each(lambda x: regrouped(x, q, p, q))
    return _transform(z.re, z.im).each(lambda x: regrouped(x, p, q, n))


def _radix(n: int) -> int | None:
    """A factor to transform by a matrix, such that the steps are few and even. None if all are too large."""
    if n <= _MAX_RADIX:
        return n
    factors = [p for p in range(2, min(n, _MAX_PRIME) + 1) if n % p == 0]
    steps = np.ceil(np.log(n) / np.log(_MAX_RADIX))
    small = [p for p in factors if p <= _MAX_RADIX] or factors[:1]
    return min(small, key=lambda p: abs(np.log(p) - np.log(n) / steps), default=None)


def _by_matrix(re: tf.Tensor, im: tf.Tensor | None, bins: int) -> Pair:
    n = re.shape[1]
    if n == 1:
        return cx.of_real(re) if im is None else Pair(re, im)
    matrix = _roots(np.outer(np.arange(n), np.arange(bins)), n, re.dtype)
    return matrix.each(lambda part: re @ part) if im is None else cx.product(Pair(re, im), matrix, tf.matmul)


def _roots(powers: np.ndarray, n: int, dtype: tf.DType) -> Pair:
    roots = np.exp(-2j * np.pi * (powers % n) / n)
    roots = np.where(4 * powers % n == 0, np.round(roots), roots)
    return Pair(tf.constant(roots.real, dtype), tf.constant(roots.imag, dtype))


def _by_chirps(re: tf.Tensor, im: tf.Tensor | None) -> Pair:
    """Bluestein's algorithm: the transform as a convolution, which a longer and easier transform computes."""
    n = dims(re)[1]
    weights, kernel, easy = (_fixed_chirps if isinstance(n, int) else _open_chirps)(n, re.dtype)
    z = weights.each(lambda part: part * re) if im is None else cx.product(Pair(re, im), weights)
    z = z.each(lambda x: tf.pad(x, [[0, 0], [0, dims(kernel.re)[-1] - n]]))
    z = cx.product(easy(z.re, z.im), kernel)
    return cx.product(cx.swapped(easy(z.im, z.re)).each(lambda x: x[:, :n]), weights)


def _fixed_chirps(n: int, dtype: tf.DType) -> Chirps:
    size = min(odd << ((2 * n - 2) // odd).bit_length() for odd in (1, 3, 5, 9))
    distances = np.minimum(np.arange(size, dtype=np.int64), np.arange(size, 0, -1))
    kernel = np.fft.fft(np.exp(1j * np.pi * (distances**2 % (2 * n)) / n)) / size
    weights = _roots(np.arange(n, dtype=np.int64) ** 2, 2 * n, dtype)
    return weights, Pair(tf.constant(kernel.real, dtype), tf.constant(kernel.imag, dtype)), _transform


def _open_chirps(n: tf.Tensor, dtype: tf.DType) -> Chirps:
    powers = 2 ** np.arange(1, 30, dtype=np.int32)
    # Picked from a table of powers of two, by which the target knows that its own kernel can do it.
    index = tf.reduce_sum(mx.mask(powers < 2 * n - 1, tf.int32))
    lengths = tf.gather(np.stack([np.ones_like(powers), powers], 1), index)
    size, places, half = lengths[1], tf.range(lengths[1]), tf.cast(n, tf.int64)
    distances = tf.cast(tf.expand_dims(tf.minimum(places, size - places), 0), tf.int64)
    phases = np.pi * (tf.cast((distances * distances + half) % (2 * half) - half, dtype) / tf.cast(n, dtype))
    chirp, easy = Pair(tf.cos(phases), tf.sin(phases)), partial(_by_builtin, lengths=lengths)
    kernel = easy(chirp.re, chirp.im).each(lambda x: x / tf.cast(size, dtype))
    return cx.conjugate(chirp).each(lambda x: x[:, :n]), kernel, easy


def _by_builtin(re: tf.Tensor, im: tf.Tensor, lengths: tf.Tensor) -> Pair:
    """TFLite's one transform is of real rows whose length is a power of two, which may be known only at run time."""

    def half(x: tf.Tensor) -> Pair:
        spectrum = tf.raw_ops.RFFT2D(input=tf.expand_dims(tf.cast(x, tf.float32), 1), fft_length=lengths)
        return cx.split(spectrum).each(lambda part: tf.cast(tf.squeeze(part, 1), x.dtype))

    a, b, n = half(re), half(im), lengths[1]
    return Pair(_mirrored(a.re - b.im, a.re + b.im, n), _mirrored(b.re + a.im, b.re - a.im, n))


def _mirrored(rising: tf.Tensor, falling: tf.Tensor, n: Any) -> tf.Tensor:
    """Bin k of `rising` at k, and for the rest of the n places, bin k of `falling` at n - k."""
    whole = tf.concat([rising, tf.reverse(falling, [1])[:, 1 - n % 2 :]], 1)[:, :n]
    whole.set_shape([None, n if isinstance(n, int) else None])
    return whole
