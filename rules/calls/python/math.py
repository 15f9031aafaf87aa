"""Python's `math`, which raises where NumPy gives NaN or infinity."""

from __future__ import annotations

import functools
from typing import Any

import tensorflow as tf

from tfrewrite.extend.arrays import asarray, raises
from tfrewrite_rules.calls.numpy._common import (
    Function,
    define,
    is_inf,
    is_nan,
)
from tfrewrite_rules.calls.numpy.ufuncs import UFUNCS, apply


def _of_math(name: str) -> Function:
    def of_numbers(*numbers: Any) -> tf.Tensor:
        if name in ("floor", "ceil", "trunc"):
            # The translator makes an int of it, as it does for `int`.
            return apply(name, tf.reshape(asarray(numbers[0]), []))
        given = [tf.reshape(asarray(x, tf.float64), []) for x in numbers]
        result = apply(name, *given)
        if name in _LIMITED_DOMAIN:
            endless = is_inf(result) & tf.reduce_all([UFUNCS["isfinite"](x) for x in given])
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


def _isclose_numbers(a: Any, b: Any, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> tf.Tensor:
    a, b = asarray(a, tf.float64), asarray(b, tf.float64)
    limit = tf.maximum(rel_tol * tf.maximum(tf.abs(a), tf.abs(b)), abs_tol)
    return (a == b) | ((tf.abs(a - b) <= limit) & ~is_inf(a) & ~is_inf(b))


for _name, _ufunc in {**dict(zip(_MATH, _MATH)), **_MATH_SPELLINGS}.items():
    define(globals(), f"math.{_name}", _of_math(_ufunc))
for _name, _function in {"erf": tf.math.erf, "erfc": tf.math.erfc, "lgamma": tf.math.lgamma}.items():
    define(globals(), f"math.{_name}", functools.partial(lambda f, x: f(asarray(x, tf.float64)), _function))
define(globals(), "math.log", lambda x, base=None: _of_math("log")(x) / (1 if base is None else _of_math("log")(base)))
define(globals(), "math.isclose", _isclose_numbers)
