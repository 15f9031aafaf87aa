"""NumPy's elementwise functions, and Python's `math`."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite import Decline
from tfrewrite.extend import note
from tfrewrite.extend.arrays import Masked, Padded, asarray, elementwise, raises
from tfrewrite_rules._xla import KEEP_VALUES, traced_for_xla
from tfrewrite_rules.calls import _padded
from tfrewrite_rules.calls.numpy._common import (
    Function,
    define,
    floating,
    is_nan,
    is_python,
    known,
    number,
    numpy,
    promoted,
    widened,
)
from tfrewrite_rules.calls.numpy.indexing import nonzero


def _whole(function: Function) -> Function:
    return lambda x: x if x.dtype.is_integer else function(x)


def _is_inf(x: tf.Tensor) -> tf.Tensor:
    return tf.zeros_like(x, tf.bool) if x.dtype.is_integer else tf.abs(x) == np.inf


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
    return tf.multiply(*(tf.abs(x) if hides and _was_bool(x) else x for x in (a, b)))


def _was_bool(x: tf.Tensor) -> bool:
    while tf.is_symbolic_tensor(x) and x.op.type in KEEP_VALUES:
        x = x.op.inputs[0]
    return bool(x.dtype == tf.bool)


def _floor_divide(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    # 1 // 0.1 is 9, although 1 / 0.1 rounds to 10.
    below_zero = _is_inf(b) & ~_is_inf(a) & (tf.sign(a) * tf.sign(b) < 0)
    plain = tf.where((b == 0) | _is_inf(b), tf.floor(a / b), tf.round((a - a % b) / b))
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
    return tf.where(_is_inf(a) | _is_inf(b), number(np.inf, a), result)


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
    "isinf": _is_inf,
    "isfinite": lambda x: ~(is_nan(x) | _is_inf(x)),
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


def _of_math(name: str) -> Function:
    def of_numbers(*numbers: Any) -> tf.Tensor:
        if name in ("floor", "ceil", "trunc"):
            # The translator makes an int of it, as it does for `int`.
            return apply(name, tf.reshape(asarray(numbers[0]), []))
        given = [tf.reshape(asarray(x, tf.float64), []) for x in numbers]
        result = apply(name, *given)
        if name in _LIMITED_DOMAIN:
            endless = _is_inf(result) & tf.reduce_all([UFUNCS["isfinite"](x) for x in given])
            overflows = endless & ((given[0] != 0) if name == "power" else name in _OVERFLOWING)
            undefined = is_nan(result) & ~tf.reduce_any(list(map(is_nan, given)))
            if name in _OVERFLOWING:
                raises(overflows, OverflowError, "math range error")
            if name not in _OVERFLOWING or name == "power":
                raises(undefined | (endless & ~overflows), ValueError, "math domain error")
        return result

    return of_numbers


_OVERFLOWING = frozenset("exp exp2 expm1 sinh cosh power".split())
_LIMITED_DOMAIN = _OVERFLOWING | frozenset("sqrt log log2 log10 log1p arcsin arccos arccosh arctanh fmod".split())
_MATH = (
    "sqrt cbrt exp exp2 expm1 log2 log10 log1p sin cos tan sinh cosh tanh fabs floor ceil trunc hypot degrees radians "
    "copysign fmod isnan isinf isfinite"
).split()
_MATH_SPELLINGS = {"pow": "power", **{f"a{name}": f"arc{name}" for name in "sin cos tan tan2 sinh cosh tanh".split()}}
_ALIASES = {"absolute": ["abs"], "divide": ["true_divide"], "remainder": ["mod"], "conjugate": ["conj"]}

for _name in UFUNCS:
    define(globals(), [f"numpy.{n}" for n in (_name, *_ALIASES.get(_name, ()))], functools.partial(apply, _name))
for _name in "add subtract multiply divide maximum minimum equal not_equal less greater logical_and".split():
    define(globals(), f"numpy.{_name}.outer", _outer(_name))
for _name, _ufunc in {**dict(zip(_MATH, _MATH)), **_MATH_SPELLINGS}.items():
    define(globals(), f"math.{_name}", _of_math(_ufunc))
for _name, _function in {"erf": tf.math.erf, "erfc": tf.math.erfc, "lgamma": tf.math.lgamma}.items():
    define(globals(), f"math.{_name}", functools.partial(lambda f, x: f(asarray(x, tf.float64)), _function))
define(globals(), "math.log", lambda x, base=None: _of_math("log")(x) / (1 if base is None else _of_math("log")(base)))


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
        near = (tf.abs(a - b) <= number(atol, size) + number(rtol, size) * size) & ~_is_inf(b) | (a == b)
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


def _isclose_numbers(a: Any, b: Any, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> tf.Tensor:
    a, b = asarray(a, tf.float64), asarray(b, tf.float64)
    limit = tf.maximum(rel_tol * tf.maximum(tf.abs(a), tf.abs(b)), abs_tol)
    return (a == b) | ((tf.abs(a - b) <= limit) & ~_is_inf(a) & ~_is_inf(b))


def _of_one(function: Function) -> Function:
    return lambda x: elementwise(function, asarray(x))


define(globals(), "math.isclose", _isclose_numbers)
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
