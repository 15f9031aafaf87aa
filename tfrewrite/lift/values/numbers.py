"""Python's own numbers, which raise where NumPy's give NaN, and whose ints have no limit."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.lift.arrays import bounds
from tfrewrite.lift.arrays.masked import asarray
from tfrewrite.lift.model.array import Array, Kind, data_of, kind_of, unwrapped
from tfrewrite.lift.model.branching import branch, raise_where
from tfrewrite.lift.model.operations import call, is_key, wrap
from tfrewrite.lift.model.state import current, is_caught
from tfrewrite.lift.values import mixed
from tfrewrite.report.errors import Decline

INT64 = 2.0**63
#: Up to here, a result overflows only if the data is itself near the limit of 64 bits.
NEAR_INT64 = 16 * INT64
_TOO_LARGE = "a Python int outgrows 64 bits"
_ARITHMETIC = frozenset({"Add", "Sub", "Mult", "FloorDiv", "Mod", "Pow", "LShift", "RShift", "USub", "UAdd", "Invert"})
DIVISIONS = ("Div", "FloorDiv", "Mod")
_COMPARISONS = ("Eq", "NotEq", "Lt", "LtE", "Gt", "GtE")
_ESTIMATES: dict[str, Callable[..., tf.Tensor]] = {
    "Add": lambda a, b: _sum(a, b),
    "Sub": lambda a, b: _sum(a, -b),
    "Mult": operator.mul,
    "Pow": tf.pow,
    "LShift": lambda a, b: a * tf.pow(np.float64(2), tf.minimum(b, 120)),
    "USub": operator.neg,
}


class Big(Array):
    """A Python int that may need more than 64 bits. It holds the low 64, and a float that is near the whole.

    Those serve for `+`, `-`, `*`, a mask, a comparison and a float. Any other use gets it through `exact`.
    """

    def __init__(self, low: tf.Tensor, estimate: tf.Tensor, magnitude: float) -> None:
        super().__init__(low, Kind.PYTHON)
        self.estimate, self.magnitude = estimate, magnitude

    def fits(self) -> tf.Tensor:
        return tf.abs(self.estimate - tf.cast(self.read(), tf.float64)) < INT64 / 2


@functools.singledispatch
def magnitude(number: object) -> float:
    return bounds.magnitude(unwrapped(number))


@functools.singledispatch
def estimate(number: object) -> tf.Tensor:
    return asarray(unwrapped(number), tf.float64)


magnitude.register(Big, lambda number: number.magnitude)
estimate.register(Big, lambda number: number.estimate)


def selected(test: tf.Tensor, yes: object, no: object) -> Big:
    low = tf.where(test, *(asarray(data_of(side), tf.int64) for side in (yes, no)))
    return Big(low, tf.where(test, estimate(yes), estimate(no)), max(magnitude(yes), magnitude(no)))


@functools.singledispatch
def exact(value: object) -> Any:
    """The value, with an int64 for a `Big` int. Where that can't hold it, the results are marked as wrong."""
    return value


@exact.register(mixed.Mixed)
def _exact_sides(value: mixed.Mixed) -> Any:
    has_big = any(isinstance(side, Big) for _, side in value.sides.values())
    return mixed.for_each_side(exact)(value) if has_big else value


@exact.register(Big)
def _exact_big(value: Big) -> Array:
    if not current().in_library:
        raise_where(~value.fits(), Decline(_TOO_LARGE), rare=value.magnitude <= NEAR_INT64)
    return Array(value.read(), Kind.PYTHON)


@mixed.for_each_side
def inexact(value: object) -> Any:
    """The value, with a float for a `Big` int."""
    if not isinstance(value, Big):
        return value
    return Array(tf.where(value.fits(), tf.cast(value.read(), tf.float64), value.estimate), Kind.PYTHON)


def whole(number: Array) -> Any:
    """`int(number)`."""
    data = number.read()
    if number.dtype.is_floating and bounds.magnitude(data) >= INT64 and not current().in_library:
        wide = tf.cast(data, tf.float32) if data.dtype.size < 4 else data
        raise_where(tf.not_equal(wide, wide), ValueError("cannot convert float NaN to integer"), rare=True)
        if is_caught(OverflowError):
            raise_where(tf.abs(wide) == np.inf, OverflowError("cannot convert float infinity to integer"))
        raise_where(tf.abs(wide) >= INT64, Decline(_TOO_LARGE), rare=True)
    return wrap(data_of(call(np.asarray, Array(data, number.kind), np.int64)), Kind.PYTHON)


def require_within(number: object, dtype: tf.DType) -> None:
    """NumPy raises for a Python int that a dtype can't hold, where its own integers wrap around."""
    is_int = isinstance(number, Array) and number.kind == Kind.PYTHON and number.rank == 0 and number.dtype.is_integer
    if not (is_int and dtype.is_integer and dtype.size < 8):
        return
    data = asarray(data_of(number))
    low, high = bounds.interval(data)
    if (low < dtype.min or high > dtype.max) and (dtype.size < 4 or bounds.magnitude(data) > 2**31):
        outside = (data < dtype.min) | (data > dtype.max)
        raise_where(outside, OverflowError(f"a Python int is out of bounds for {dtype.name}"), rare=True)


def rounded(number: Array, digits: int) -> Array:
    """`round(number, digits)` of a float. Python rounds the exact product, where NumPy rounds it twice."""
    x, scale = number.read(), 10.0**digits
    product, split = x * scale, x * (2**27 + 1)
    high = split - (split - x)
    error = (high * scale - product) + (x - high) * scale
    tie = (product - tf.floor(product) == 0.5) & (tf.abs(error) > 0)
    result = tf.round(tf.where(tie, product + tf.sign(error) / 4, product)) / scale
    return Array(tf.where(tf.abs(product) < 2.0**52, result, x), Kind.PYTHON)


def apply(name: str, function: np.ufunc, *operands: Any) -> Any:
    """An operator on Python numbers, of which some depend on the data. `function` is NumPy's for it."""
    if name in _ARITHMETIC:
        operands = tuple(call(int, x) if data_of(x).dtype in (tf.bool, bool) else x for x in operands)
    plain = lambda *each: wrap(data_of(call(function, *each)), Kind.PYTHON)
    if name == "Div" or any(np.asarray(x).dtype.kind in "fc" if is_key(x) else _is_float(x) for x in operands):
        return _of_floats(name, plain, *map(inexact, operands))
    if name == "Pow":
        negative = unwrapped(operands[1]) < 0
        if negative is True or (negative is not False and bounds.interval(unwrapped(operands[1]))[0] < 0):
            as_float = lambda: apply(name, function, operands[0], call(float, operands[1]))
            return branch(negative, as_float, lambda: _of_ints(name, plain, *operands))
    return _of_ints(name, plain, *operands)


def _zero_divisor(divisor: object) -> None:
    """Raises ZeroDivisionError in the callback where the number is zero."""
    if not bounds.is_nonzero(unwrapped(divisor), current().facts) and (
        is_caught(ZeroDivisionError) or not current().in_library
    ):
        raise_where(unwrapped(divisor) == 0, ZeroDivisionError("division by zero"))


def _of_floats(name: str, plain: Callable[..., Any], *operands: Any) -> Any:
    operands = tuple(float(x) if _is_huge(x) and isinstance(x, int) else x for x in operands)
    if name in DIVISIONS:
        _zero_divisor(operands[1])
    result = plain(*operands)
    if name != "Pow" or not result.dtype.is_floating or current().in_library:
        return result
    base, exponent = (asarray(unwrapped(x), tf.float64) for x in operands)
    known = operands[1] if is_key(operands[1]) else math.nan
    finite = (tf.abs(base) < np.inf) & (tf.abs(exponent) < np.inf)
    if not known >= 0:
        raise_where((base == 0) & (exponent < 0), ZeroDivisionError("0 to a negative power"), rare=True)
    if known % 1 and data_of(operands[1]).dtype in (tf.float64, float):
        imaginary = finite & (base < 0) & (exponent != tf.floor(exponent))
        raise_where(imaginary, Decline("a negative number to a fractional power is complex"), rare=True)
    if not abs(known) <= 1 and is_caught(OverflowError):
        raise_where(finite & (tf.abs(result.read()) == np.inf), OverflowError("the result is too large"))
    return result


def _of_ints(name: str, plain: Callable[..., Any], *operands: Any) -> Any:
    if name == "Mod" and is_key(n := operands[1]) and 0 < n <= INT64 and not n & (n - 1):
        if isinstance(operands[0], Big):
            return plain(_low(operands[0]), n) if n < INT64 else apply("BitAnd", np.bitwise_and, operands[0], n - 1)
    if name == "BitAnd" and any(is_key(x) and 0 <= x < INT64 for x in operands):
        return _within(plain(*map(_low, operands)), min(x for x in operands if is_key(x) and x >= 0))
    if name in _COMPARISONS and any(magnitude(x) > INT64 or _is_huge(x) for x in operands):
        a, b = operands
        # An estimate tells them apart, unless they are close. Then so do their low bits.
        apart = tf.abs(estimate(a) - estimate(b)) >= INT64 / 2
        close = tf.cast(asarray(unwrapped(_low(a)), tf.int64) - asarray(unwrapped(_low(b)), tf.int64), tf.float64)
        return plain(Array(tf.where(apart, estimate(a) - estimate(b), close), Kind.PYTHON), 0.0)
    if name not in _ESTIMATES:
        operands = tuple(map(exact, operands))
    elif name in ("Pow", "LShift"):
        operands = operands[0], exact(operands[1])
    if name in DIVISIONS:
        _zero_divisor(operands[1])
    if name in ("LShift", "RShift") and bounds.interval(unwrapped(operands[1]))[0] < 0:
        raise_where(unwrapped(operands[1]) < 0, ValueError("negative shift count"), rare=True)
    if name not in _ESTIMATES:
        result = plain(*operands)
        small = name in ("BitAnd", "BitOr", "BitXor", "RShift") and result.dtype != tf.bool
        return _within(result, 2 * max(map(magnitude, operands))) if small else result
    result, most = plain(*map(_low, operands)), _most(name, *map(magnitude, operands))
    if most < INT64:
        return _within(result, most)
    return Big(result.read(), _ESTIMATES[name](*map(estimate, operands)), math.nextafter(most, math.inf))


def _most(name: str, a: float, b: float = 0) -> float:
    if name in ("Pow", "LShift"):
        bits = b * math.log2(max(a, 1)) if name == "Pow" else b + math.log2(max(a, 1))
        return 2.0**bits if bits < 128 else math.inf
    return (a * b if a and b else 0) if name == "Mult" else a + b


def _sum(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """NaN where two large estimates cancel, since what is left of them is then mostly their error."""
    return tf.where((tf.abs(a) > 2.0**70) & (tf.abs(a + b) < tf.abs(a) / 1024), np.float64(np.nan), a + b)


def _within(number: Any, most: float) -> Any:
    if not is_key(number):
        bounds.declare_magnitude(number.read(), min(most, INT64))
    return number


def _low(number: Any) -> Any:
    if is_key(number):
        return (number + 2**63) % 2**64 - 2**63
    return Array(number.read(), kind_of(number))


def _is_huge(number: Any) -> bool:
    return is_key(number) and abs(number) >= INT64


def _is_float(number: Array) -> bool:
    return not (number.dtype.is_integer or number.dtype == tf.bool)
