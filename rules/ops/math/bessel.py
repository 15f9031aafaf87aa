"""Bessel functions of order 0 and 1. The polynomials are power series, or fits to the functions' integrals."""

import functools
import math
from collections.abc import Callable

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Capabilities, Node
from tfrewrite_rules.ops.math._elementary import sin_cos, sqrt, times_exp
from tfrewrite_rules.ops.math._quadrature import angular_mean, gaussian_mean, whole_digamma
from tfrewrite_rules.ops.math._real import (
    absolute,
    fitted,
    infinity,
    is_infinite,
    nan_where,
    number,
    on_range,
    real_function,
    series,
)

# Power series hold up to here, and Hankel's expansion from here on.
_SPLIT = 2.0


def _mend(formula: Callable[..., tf.Tensor], x: tf.Tensor, node: Node, **keywords: object) -> tf.Tensor:
    original = getattr(tf.math.special, "bessel_" + node.type.removeprefix("Bessel").lower())
    return real_function(original)(functools.partial(formula, order=int("1" in node.type), **keywords))(x)


def _scaled_i(t: float, order: int) -> float:
    """exp(-x) I(x) / (sqrt(t) (1 - t)^order), where t = 4 / (4 + x)."""
    x = 4 / t - 4
    mean = angular_mean(lambda angle: np.exp(-2 * x * np.sin(angle / 2) ** 2) * np.sin(angle) ** (2 * order), x)
    return mean * (4 / t) ** order / math.sqrt(t)


def _i(x: tf.Tensor, order: int, scaled: bool) -> tf.Tensor:
    t = 4 / (4 + tf.abs(x))
    value = tf.sqrt(t) * fitted(t, _scaled_i, 0, 1, order)
    if order:
        value *= tf.clip_by_value(x, -1e30, 1e30) / (4 + tf.minimum(tf.abs(x), 1e30))
    return value if scaled else nan_where(is_infinite(x), times_exp(value, tf.abs(x)))


@tfrewrite.rule(("BesselI0", "BesselI0e", "BesselI1", "BesselI1e"), samples=on_range(tf.math.bessel_i1, (-9, 9)))
def bessel_i_via_polynomial(x: tf.Tensor, *, node: Node) -> tf.Tensor:
    """Evaluates one polynomial in 4 / (4 + |x|)."""
    return _mend(_i, x, node, scaled=node.type.endswith("e"))


def _first_kind(x: tf.Tensor, order: int, sign: int, weight: Callable[[int], float] = lambda k: 1) -> tf.Tensor:
    """The power series of I, or with a negative `sign` of J."""

    def coefficient(k: int) -> float:
        return weight(k) * (sign / 4) ** k / (2**order * math.factorial(k) * math.factorial(k + order))

    total = series(tf.square(x), coefficient, _SPLIT**2)
    return x * total if order else total


def _second_kind(x: tf.Tensor, order: int, sign: int) -> tf.Tensor:
    """The series of K, or with a negative `sign` of -Y pi / 2."""
    regular = _first_kind(x, order, sign, lambda k: (whole_digamma(k + 1) + whole_digamma(k + 1 + order)) / 2)
    total = regular - tf.math.log(0.5 * x) * _first_kind(x, order, sign)
    return 1 / x - sign * total if order else total


def _hankel(t: complex, order: int) -> complex:
    """The factor by which K(x) differs from its asymptote, where t = 2 / x. For an imaginary t, that of J + iY."""
    return gaussian_mean(lambda u: (2 * u) ** order * (1 + u * t / (2 * _SPLIT)) ** (order - 0.5))


def _k(x: tf.Tensor, order: int, scaled: bool) -> tf.Tensor:
    t = _SPLIT / x
    near = _second_kind(x, order, 1)
    far = number(math.sqrt(math.pi / 2), x) / sqrt(x) * fitted(t, _hankel, 0, 1, order)
    near, far = (near * tf.exp(x), far) if scaled else (near, far * tf.exp(-x))
    return tf.where(x > 0, tf.where(x > _SPLIT, far, near), infinity(x))


@tfrewrite.rule(
    ("BesselK0", "BesselK0e", "BesselK1", "BesselK1e"),
    samples=on_range(tf.math.special.bessel_k1, (0, 9), targets="xla"),
)
def bessel_k_via_series(x: tf.Tensor, *, node: Node) -> tf.Tensor:
    """Uses the series up to 2, and a polynomial in 1 / x from there."""
    return _mend(_k, x, node, scaled=node.type.endswith("e"))


def _wave(t: float, order: int, turn: complex) -> float:
    """The real part of `turn` (J + iY) exp(-ix) / sqrt(t)."""
    phase = np.exp(-1j * math.pi * (order / 2 + 0.25))
    return (turn * phase * _hankel(1j * t, order)).real * math.sqrt(2 / (math.pi * _SPLIT))


def _oscillation(x: tf.Tensor, order: int, turn: complex, target: Capabilities) -> tf.Tensor:
    """For x >= 2: J, or with a `turn` of -i, Y."""
    t = _SPLIT / x
    sine, cosine = sin_cos(x, target)
    in_phase, across = (fitted(t, _wave, 0, 1, order, turn * part, weight=absolute) for part in (1, 1j))
    return number(math.sqrt(_SPLIT), x) / sqrt(x) * (in_phase * cosine + across * sine)


def _j(x: tf.Tensor, order: int, target: Capabilities) -> tf.Tensor:
    far = _oscillation(tf.abs(x), order, 1, target)
    value = tf.where(tf.abs(x) > _SPLIT, tf.sign(x) * far if order else far, _first_kind(x, order, -1))
    return nan_where(is_infinite(x), value)


@tfrewrite.rule(("BesselJ0", "BesselJ1"), samples=on_range(tf.math.special.bessel_j1, (-9, 9), targets="xla"))
def bessel_j_via_series(x: tf.Tensor, *, node: Node, target: Capabilities) -> tf.Tensor:
    """Uses the series up to 2, and from there a sine and a cosine, weighted by polynomials in 1 / x."""
    return _mend(_j, x, node, target=target)


def _y(x: tf.Tensor, order: int, target: Capabilities) -> tf.Tensor:
    near = number(-2 / math.pi, x) * _second_kind(x, order, -1)
    value = nan_where(is_infinite(x), tf.where(x > _SPLIT, _oscillation(x, order, -1j, target), near))
    return tf.where(x > 0, value, -infinity(x))


@tfrewrite.rule(("BesselY0", "BesselY1"), samples=on_range(tf.math.special.bessel_y0, (0, 9), targets="xla"))
def bessel_y_via_series(x: tf.Tensor, *, node: Node, target: Capabilities) -> tf.Tensor:
    """Uses the series up to 2, and from there a sine and a cosine, weighted by polynomials in 1 / x."""
    return _mend(_y, x, node, target=target)
