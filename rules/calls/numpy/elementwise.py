"""NumPy's elementwise functions that are no ufuncs: choosing, clipping, rounding and comparing."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.extend.arrays import Masked, Padded, asarray, elementwise
from tfrewrite_rules.calls import _padded
from tfrewrite_rules.calls.numpy._common import (
    Function,
    define,
    floating,
    is_inf,
    is_nan,
    known,
    number,
    numpy,
    promoted,
)
from tfrewrite_rules.calls.numpy.indexing import nonzero
from tfrewrite_rules.calls.numpy.ufuncs import apply


@numpy("where", masked=True, padded=_padded.where)
def numpy_where(condition: Any, x: Any = None, y: Any = None) -> Any:
    if x is None and y is None:
        return nonzero(condition)
    return elementwise(_where, condition, x, y)


def _where(condition: Any, x: Any, y: Any) -> tf.Tensor:
    return tf.where(asarray(condition, tf.bool), *promoted(x, y))


@numpy("select")
def numpy_select(condlist: Any, choicelist: Any, default: Any = 0) -> tf.Tensor:
    *choices, result = promoted(*choicelist, default)
    for condition, choice in reversed(list(zip(condlist, choices))):
        result = _where(condition, choice, result)
    return result


@numpy("clip", masked=True, padded=Padded.elementwise)
def numpy_clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    a = asarray(a)
    for name, *given in (("maximum", a_min, min), ("minimum", a_max, max)):
        for limit in (limit for limit in given if limit is not None):
            a = elementwise(functools.partial(apply, name), a, limit)
    return a


@numpy("round", "around", masked=True, padded=Padded.elementwise)
def numpy_round(a: Any, decimals: int = 0) -> Any:
    digits = known(decimals, "decimals")

    def rounded(x: tf.Tensor) -> tf.Tensor:
        if x.dtype == tf.bool or (x.dtype.is_integer and digits >= 0):
            return x
        y, scale = floating(x), 10.0 ** abs(digits)
        return tf.cast(tf.round(y * scale) / scale if digits >= 0 else tf.round(y / scale) * scale, x.dtype)

    return elementwise(rounded, asarray(a))


@numpy("nan_to_num", masked=True, padded=Padded.elementwise)
def numpy_nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    def finite(x: tf.Tensor) -> tf.Tensor:
        if not x.dtype.is_floating:
            return x
        high, low = (x.dtype.max if posinf is None else posinf), (x.dtype.min if neginf is None else neginf)
        y = tf.where(x == np.inf, number(high, x), tf.where(x == -np.inf, number(low, x), x))
        return tf.where(is_nan(x), number(nan, x), y)

    return elementwise(finite, asarray(x))


@numpy("isclose", masked=True, padded=Padded.elementwise)
def numpy_isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    def close(a: Any, b: Any) -> tf.Tensor:
        a, b = map(floating, promoted(a, b))
        size = tf.abs(b)
        near = (tf.abs(a - b) <= number(atol, size) + number(rtol, size) * size) & ~is_inf(b) | (a == b)
        return near | (is_nan(a) & is_nan(b)) if equal_nan else near

    return elementwise(close, a, b)


def _all(x: Any) -> tf.Tensor:
    return tf.reduce_all(x.filled(True) if isinstance(x, Masked) else x)


@numpy("allclose", masked=True)
def numpy_allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> tf.Tensor:
    return _all(numpy_isclose(a, b, rtol, atol, equal_nan))


@numpy("array_equal", masked=True)
def numpy_array_equal(a1: Any, a2: Any) -> Any:
    a, b = asarray(a1), asarray(a2)
    if not isinstance(a, Masked) and not isinstance(b, Masked):
        if not a.shape.is_compatible_with(b.shape):
            return False
        if a.shape.is_fully_defined() and b.shape.is_fully_defined():
            return _all(apply("equal", a, b))
        shared = tf.minimum(tf.size(a), tf.size(b))
        a, b, same_shape = tf.reshape(a, [-1])[:shared], tf.reshape(b, [-1])[:shared], _all(tf.shape(a) == tf.shape(b))
        return same_shape & _all(apply("equal", a, b))
    lengths = [x.count() if isinstance(x, Masked) else tf.shape(x)[0] for x in (a, b)]
    return (lengths[0] == lengths[1]) & _all(elementwise(functools.partial(apply, "equal"), a, b))


def _sinc(x: tf.Tensor) -> tf.Tensor:
    y = floating(x) * math.pi
    return tf.where(y == 0, number(1, y), tf.sin(y) / y)


def _of_one(function: Function) -> Function:
    return lambda x: elementwise(function, asarray(x))


define(globals(), "numpy.divmod", lambda a, b: (apply("floor_divide", a, b), apply("remainder", a, b)))


@numpy("modf")
def numpy_modf(x: Any) -> tuple[tf.Tensor, tf.Tensor]:
    x = floating(x)
    whole = apply("trunc", x)
    return tf.where(x == whole, tf.zeros_like(x), x - whole), whole


for _name, _function in {
    "sinc": _sinc,
    "fix": functools.partial(apply, "trunc"),
    "real": tf.math.real,
    "imag": tf.math.imag,
    "angle": lambda z: tf.atan2(tf.math.imag(floating(z)), tf.math.real(floating(z))),
    "isposinf": lambda x: floating(x) == np.inf,
    "isneginf": lambda x: floating(x) == -np.inf,
    "i0": lambda x: tf.math.bessel_i0(floating(x)),
}.items():
    define(globals(), f"numpy.{_name}", _of_one(_function), masked=True, view="same" if _name == "real" else None)
