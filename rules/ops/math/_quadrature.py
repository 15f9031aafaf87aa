"""Integrals in NumPy, from which the special functions' polynomials are fitted while tracing."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

EULER = 0.5772156649015329


def gaussian_mean(function: Callable[[np.ndarray], np.ndarray]) -> Any:
    """The mean of `function(s^2)` under the weight exp(-s^2). On a smooth function, trapezoids give every digit."""
    squares = np.linspace(-7, 7, 281) ** 2
    return np.average(function(squares), weights=np.exp(-squares))


def angular_mean(function: Callable[[np.ndarray], np.ndarray], sharpness: float) -> float:
    """The mean over a half turn, of a periodic function that is about as narrow as exp(sharpness * cos)."""
    count = 32 + int(6 * math.sqrt(sharpness))
    return float(np.mean(function((np.arange(count) + 0.5) * (math.pi / count))))


def whole_digamma(n: int) -> float:
    return sum(1 / k for k in range(1, n)) - EULER
