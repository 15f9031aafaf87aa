"""What the rules for functions of real numbers share: dtypes, NaN, gradients and polynomials."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite import Decline
from tfrewrite.extend import Sample
from tfrewrite_rules._samples import uniform

Function = Callable[..., Any]
_MAX_DEGREE = 40
_FIT_POINTS = 160


def real_function(original: Function) -> Callable[[Function], Function]:
    """Completes a formula for `original`: it gets float32 or float64, and need not care for NaN or for gradients."""

    def decorate(formula: Function) -> Function:
        @functools.wraps(formula)
        def complete(*inputs: tf.Tensor, **keywords: Any) -> tf.Tensor:
            dtype = inputs[0].dtype
            if not dtype.is_floating:
                raise Decline(f"it covers real numbers, not {dtype.name}")

            def value(*inputs: tf.Tensor) -> tf.Tensor:
                wide = [tf.cast(x, tf.float32) if dtype.size < 4 else x for x in inputs]
                result = formula(*wide, **keywords)
                for x in wide:
                    # TFLite's arithmetic turns NaN into an infinity, and its exp turns it into zero.
                    # Selecting x itself would add its range to that of a quantised result.
                    result = tf.where(tf.equal(x, x), result, number(np.nan, x))
                return tf.cast(result, dtype)

            return with_gradient_of(original, value, *inputs)

        return complete

    return decorate


def with_gradient_of(original: Function, formula: Function, *inputs: tf.Tensor) -> tf.Tensor:
    """The formula's value with the original's gradient, whose ops are mended in turn where gradients must run.

    The derivative of an approximation is less exact than its value, and is NaN if a branch that it leaves is.
    """
    if not inputs[0].dtype.is_floating:
        return formula(*inputs)

    @tf.custom_gradient
    def function(*inputs: tf.Tensor) -> tuple[tf.Tensor, Function]:
        def gradient(upstream: tf.Tensor) -> Any:
            with tf.GradientTape() as tape:
                tape.watch(inputs)
                result = original(*inputs)
            return tape.gradient(result, list(inputs), upstream)

        return formula(*inputs), gradient

    return function(*inputs)


def on_range(function: Function, *ranges: tuple[float, float], targets: Any = "tflite") -> list[Sample]:
    """The sample of an elementwise rule: one vector of open length for each range."""
    inputs = [uniform(low, high, 12, seed=i) for i, (low, high) in enumerate(ranges)]
    return [Sample(lambda *x: function(*x), *inputs, shapes=[[None]] * len(inputs), targets=targets)]


def require_single_precision(x: tf.Tensor) -> None:
    if x.dtype == tf.float64:
        raise Decline("it has the precision of float32; cast the input to that")


def number(value: float, like: tf.Tensor) -> tf.Tensor:
    return tf.constant(value, like.dtype)


def nan_where(condition: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    return tf.where(condition, number(np.nan, x), x)


def infinity(like: tf.Tensor) -> tf.Tensor:
    """Made at run time, because the TFLite converter turns an infinite constant into the largest float."""
    return tf.exp(tf.cast(tf.equal(like, like), like.dtype) + 1000)


def is_infinite(x: tf.Tensor) -> tf.Tensor:
    return tf.abs(x) > x.dtype.max


def broadcast(*tensors: tf.Tensor) -> list[tf.Tensor]:
    if all(x.shape.is_fully_defined() for x in tensors):
        shape = functools.reduce(tf.broadcast_static_shape, (x.shape for x in tensors))
        return [x if x.shape == shape else tf.broadcast_to(x, shape) for x in tensors]
    shape = functools.reduce(tf.broadcast_dynamic_shape, map(tf.shape, tensors))
    return [tf.broadcast_to(x, shape) for x in tensors]


def polynomial(x: tf.Tensor, coefficients: Sequence[float]) -> tf.Tensor:
    """The constant term comes first."""
    result = number(coefficients[-1], x)
    for coefficient in coefficients[-2::-1]:
        result = result * x + number(coefficient, x)
    return result


def precision(dtype: tf.DType) -> float:
    """The error that a series or a fit may add."""
    return 1e-12 if dtype == tf.float64 else 2e-7


def series(x: tf.Tensor, coefficient: Callable[[int], float], radius: float) -> tf.Tensor:
    """A power series, with the terms that matter for |x| <= radius."""
    terms = [coefficient(k) for k in range(_MAX_DEGREE)]
    sizes = np.abs(terms) * float(radius) ** np.arange(_MAX_DEGREE)
    return polynomial(x, terms[: np.flatnonzero(sizes > sizes[0] * precision(x.dtype) / 8)[-1] + 1])


def absolute(x: float) -> float:
    """The weight of a fit whose absolute error is what matters."""
    return 1.0


def fitted(
    x: tf.Tensor, function: Function, low: float, high: float, *arguments: Any, weight: Function | None = None
) -> tf.Tensor:
    """A NumPy function of `(x, *arguments)` as a polynomial on [low, high], fitted while tracing.

    The fit is by least squares at Chebyshev points, and has the lowest degree whose error, times `weight`, is within
    the dtype's precision. Without a weight, the error is relative.
    """
    coefficients = _fit(function, low, high, arguments, weight, precision(x.dtype))
    return polynomial((x - number((low + high) / 2, x)) * number(2 / (high - low), x), coefficients)


@functools.cache
def _fit(
    function: Function, low: float, high: float, arguments: tuple[Any, ...], weight: Function | None, allowed: float
) -> list[float]:
    chebyshev = np.polynomial.chebyshev
    nodes = chebyshev.chebpts1(_FIT_POINTS)
    points = (low + high) / 2 + nodes * (high - low) / 2
    values = np.array([function(float(point), *arguments) for point in points])
    weights = 1 / np.abs(values) if weight is None else np.array([weight(float(point)) for point in points])
    for degree in range(1, _MAX_DEGREE):
        coefficients = chebyshev.chebfit(nodes, values, degree, w=weights)
        if np.max(np.abs(chebyshev.chebval(nodes, coefficients) - values) * weights) <= allowed:
            return list(chebyshev.cheb2poly(coefficients))
    raise Decline(f"no polynomial fits {function.__name__} to {allowed:g}")
