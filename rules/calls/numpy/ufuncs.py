"""NumPy's ufuncs."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite import Decline
from tfrewrite.extend import note
from tfrewrite.extend.arrays import asarray, raises
from tfrewrite_rules._xla import traced_for_xla, was_bool
from tfrewrite_rules.calls.numpy._common import (
    Function,
    define,
    is_inf,
    is_nan,
    is_python,
    number,
    widened,
)


def _whole(function: Function) -> Function:
    return lambda x: x if x.dtype.is_integer else function(x)


def _is_negative(x: tf.Tensor) -> tf.Tensor:
    return (x < 0) | ((x == 0) & (1 / x < 0))


def _divided(on_floats: Function, on_integers: Function) -> Function:
    """NumPy gives 0 for a whole number over zero, where TensorFlow fails."""

    def divide(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
        if not a.dtype.is_integer:
            return on_floats(a, b)
        if (known := tf.get_static_value(b)) is not None and np.all(known):
            return on_integers(a, b)
        return tf.where(b == 0, number(0, a), on_integers(a, tf.where(b == 0, number(1, b), b)))

    return divide


def _multiply(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """XLA turns a product with a cast bool into a select, so that False times NaN is 0. It can't see through abs."""
    hides = a.dtype.is_floating and traced_for_xla()
    return tf.multiply(*(tf.abs(x) if hides and was_bool(x) else x for x in (a, b)))


def _floor_divide(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    # 1 // 0.1 is 9, although 1 / 0.1 rounds to 10.
    below_zero = is_inf(b) & ~is_inf(a) & (tf.sign(a) * tf.sign(b) < 0)
    plain = tf.where((b == 0) | is_inf(b), tf.floor(a / b), tf.round((a - a % b) / b))
    return tf.where(below_zero, number(-1, a), plain)


def _fmod(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    return tf.sign(a) * (tf.abs(a) % tf.abs(b))


def _power(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    exponent = tf.get_static_value(b) if b.shape.rank == 0 else None
    if exponent is not None and exponent in (1, 2, 3):
        return functools.reduce(tf.multiply, [a] * int(exponent.real))
    if not a.dtype.is_integer:
        return tf.sqrt(a) if exponent == 0.5 else tf.pow(a, b)
    negative = tf.reduce_any(b < 0) if exponent is None else bool(exponent < 0)
    raises(negative, ValueError, "integers to negative integer powers are not allowed")
    result = tf.ones_like(a + b)
    for bit in range(6 if exponent is None else int(exponent).bit_length()):
        result, a = tf.where(b // (1 << bit) % 2 == 1, result * a, result), a * a
    # An even base has wrapped to zero by its 64th power.
    return result if exponent is not None else tf.where((b >= 64) & (a == 0), a, result)


def _shift(function: Function, *, keeps_sign: bool) -> Function:
    """NumPy shifts every bit out where the count is the width or more, which TensorFlow leaves open."""

    def shift(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
        width = 8 * a.dtype.size
        if (count := tf.get_static_value(b)) is not None and np.all((count >= 0) & (count < width)):
            return function(a, b)
        gone = -tf.cast(a < 0, a.dtype) if keeps_sign else number(0, a)
        return tf.where((b < 0) | (b >= width), gone, function(a, tf.maximum(tf.minimum(b, width - 1), 0)))

    return shift


def _hypot(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    large, small = tf.maximum(tf.abs(a), tf.abs(b)), tf.minimum(tf.abs(a), tf.abs(b))
    result = tf.where(large == 0, large, large * tf.sqrt(1 + tf.square(small / large)))
    return tf.where(is_inf(a) | is_inf(b), number(np.inf, a), result)


def _logaddexp(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    return tf.where(a == b, a + math.log(2), tf.maximum(a, b) + tf.math.log1p(tf.exp(-tf.abs(a - b))))


def _logarithm(base: float) -> Function:
    def log(x: tf.Tensor) -> tf.Tensor:
        y = tf.math.log(x) / math.log(base)
        # Exact at the base's powers, where it is often rounded down next.
        return y if x.dtype.is_complex else tf.where(tf.pow(number(base, x), tf.round(y)) == x, tf.round(y), y)

    return log


def _extreme(function: Function, *, skip_nan: bool) -> Function:
    def extreme(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
        return tf.where(is_nan(a), b, tf.where(is_nan(b), a, function(a, b))) if skip_nan else function(a, b)

    return extreme


def _truths(function: Function) -> Function:
    return lambda *operands: function(*(asarray(x, tf.bool) for x in operands))


def _add(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    return tf.strings.join([a, b]) if a.dtype == tf.string else a + b


# Each takes tensors of the dtypes that NumPy computes in.
UFUNCS: dict[str, Function] = {
    "add": _add,
    "subtract": tf.subtract,
    "multiply": _multiply,
    "divide": tf.truediv,
    "floor_divide": _divided(_floor_divide, tf.math.floordiv),
    "remainder": _divided(tf.math.floormod, tf.math.floormod),
    "fmod": _divided(_fmod, _fmod),
    "power": _power,
    "float_power": _power,
    "negative": tf.negative,
    "positive": tf.identity,
    "absolute": tf.abs,
    "fabs": tf.abs,
    "sign": tf.sign,
    "square": lambda x: x * x,
    "sqrt": tf.sqrt,
    "cbrt": lambda x: tf.sign(x) * tf.abs(x) ** (1 / 3),
    "reciprocal": lambda x: tf.where(tf.abs(x) == 1, x, number(0, x)) if x.dtype.is_integer else 1 / x,
    "conjugate": tf.math.conj,
    "exp": tf.exp,
    "exp2": lambda x: tf.pow(number(2, x), x),
    "expm1": tf.math.expm1,
    "log": tf.math.log,
    "log2": _logarithm(2),
    "log10": _logarithm(10),
    "log1p": tf.math.log1p,
    "logaddexp": _logaddexp,
    "logaddexp2": lambda a, b: _logaddexp(a * math.log(2), b * math.log(2)) / math.log(2),
    "sin": tf.sin,
    "cos": tf.cos,
    "tan": tf.tan,
    "arcsin": tf.asin,
    "arccos": tf.acos,
    "arctan": tf.atan,
    "arctan2": tf.atan2,
    "sinh": tf.sinh,
    "cosh": tf.cosh,
    "tanh": tf.tanh,
    "arcsinh": tf.asinh,
    "arccosh": tf.acosh,
    "arctanh": tf.atanh,
    "hypot": _hypot,
    **dict.fromkeys(["deg2rad", "radians"], lambda x: x * (math.pi / 180)),
    **dict.fromkeys(["rad2deg", "degrees"], lambda x: x * (180 / math.pi)),
    "floor": _whole(tf.floor),
    "ceil": _whole(tf.math.ceil),
    "trunc": _whole(lambda x: tf.where(x < 0, tf.math.ceil(x), tf.floor(x))),
    "rint": _whole(tf.round),
    "maximum": _extreme(tf.maximum, skip_nan=False),
    "minimum": _extreme(tf.minimum, skip_nan=False),
    "fmax": _extreme(tf.maximum, skip_nan=True),
    "fmin": _extreme(tf.minimum, skip_nan=True),
    "copysign": lambda a, b: tf.where(_is_negative(b), -tf.abs(a), tf.abs(a)),
    "signbit": _is_negative,
    "heaviside": lambda x, at_zero: tf.where(x == 0, at_zero, tf.where(is_nan(x), x, tf.cast(x > 0, x.dtype))),
    "isnan": is_nan,
    "isinf": is_inf,
    "isfinite": lambda x: ~(is_nan(x) | is_inf(x)),
    "equal": tf.equal,
    "not_equal": tf.not_equal,
    "less": tf.less,
    "less_equal": tf.less_equal,
    "greater": tf.greater,
    "greater_equal": tf.greater_equal,
    "logical_and": _truths(tf.logical_and),
    "logical_or": _truths(tf.logical_or),
    "logical_xor": _truths(tf.math.logical_xor),
    "logical_not": _truths(tf.logical_not),
    "bitwise_and": tf.bitwise.bitwise_and,
    "bitwise_or": tf.bitwise.bitwise_or,
    "bitwise_xor": tf.bitwise.bitwise_xor,
    "invert": lambda x: -1 - x,
    "left_shift": _shift(tf.bitwise.left_shift, keeps_sign=False),
    "right_shift": _shift(tf.bitwise.right_shift, keeps_sign=True),
}
_ON_BOOLS = {
    **dict.fromkeys(["add", "maximum", "bitwise_or", "logical_or"], tf.logical_or),
    **dict.fromkeys(["multiply", "minimum", "bitwise_and", "logical_and"], tf.logical_and),
    **dict.fromkeys(["bitwise_xor", "logical_xor"], tf.math.logical_xor),
    **dict.fromkeys(["invert", "logical_not"], tf.logical_not),
}
_TAKING_INTS_AS_GIVEN = frozenset("add subtract multiply floor_divide remainder".split())


def apply(name: str, *operands: Any) -> tf.Tensor:
    """The ufunc of this name, with NumPy's own choice of dtypes."""
    ufunc = getattr(np, name)
    if len(operands) != ufunc.nin:
        raise Decline("give `out` by keyword")
    given = [x if is_python(x) and not isinstance(x, bool) else asarray(x) for x in operands]
    if any(not is_python(x) and x.dtype == tf.string for x in given):
        return UFUNCS[name](*map(asarray, given))
    kinds = [type(x) if is_python(x) else np.dtype(x.dtype.as_numpy_dtype) for x in given]
    *inputs, output = (tf.as_dtype(dtype) for dtype in _loop(ufunc, kinds))
    if all(dtype == tf.bool for dtype in inputs) and name in _ON_BOOLS:
        return _ON_BOOLS[name](*(asarray(x, tf.bool) for x in given))
    for x, dtype in zip(given, inputs):
        if type(x) is int and dtype.is_integer and name in _TAKING_INTS_AS_GIVEN and not dtype.min <= x <= dtype.max:
            raises(True, OverflowError, f"Python integer {x} out of bounds for {dtype.name}")
    exact = [x if is_python(x) and dtype.is_integer else asarray(x, dtype) for x, dtype in zip(given, inputs)]
    result = asarray(UFUNCS[name](*(asarray(x, widened(dtype)) for x, dtype in zip(exact, inputs))), output)
    sums = [getattr(x, "tfrewrite_unsigned", False) for x in given if type(x) is not int]
    if sums and all(sums) and output == tf.int64:
        result.tfrewrite_unsigned = True
        if name in ("subtract", "negative"):
            note("a difference of sums of unsigned integers can be negative, where NumPy's wraps to near 2**64")
    return result


def _loop(ufunc: Any, kinds: list[Any]) -> Any:
    try:
        return ufunc.resolve_dtypes((*kinds, None))
    except TypeError as error:
        raises(True, TypeError, str(error))
        raise


def _outer(name: str) -> Function:
    def outer(a: Any, b: Any) -> tf.Tensor:
        b = asarray(b)
        return apply(name, asarray(a)[(..., *[None] * b.shape.rank)], b)

    return outer


_ALIASES = {"absolute": ["abs"], "divide": ["true_divide"], "remainder": ["mod"], "conjugate": ["conj"]}

for _name in UFUNCS:
    define(globals(), [f"numpy.{n}" for n in (_name, *_ALIASES.get(_name, ()))], functools.partial(apply, _name))
for _name in "add subtract multiply divide maximum minimum equal not_equal less greater logical_and".split():
    define(globals(), f"numpy.{_name}.outer", _outer(_name))
