"""`np.random` and Python's `random`: the same distributions, from TensorFlow's generator."""

from __future__ import annotations

import functools
import inspect
import math
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite import Decline
from tfrewrite.extend import note
from tfrewrite.extend.arrays import Masked, asarray, capacity, raises
from tfrewrite_rules._shapes import dims
from tfrewrite_rules.calls.numpy._common import (
    Function,
    clamped,
    define,
    leading,
    only,
    plain,
    rank_of,
    rowwise,
    search,
    sized,
    sizes,
    sort_order,
)

# A float32 draw has 23 random bits, which is too few to pick evenly among more values than this.
_FEW = 4096


def _unit(shape: Any) -> tf.Tensor:
    return tf.cast(tf.random.uniform(tf.cast(shape, tf.int32)), tf.float64)


def _open_unit(shape: Any) -> tf.Tensor:
    """Never 0 or 1."""
    return _unit(shape) + 2.0**-24


def _gaussian(shape: Any) -> tf.Tensor:
    return tf.cast(tf.random.normal(tf.cast(shape, tf.int32)), tf.float64)


def _drawn(size: Any, make: Function, *parameters: Any, dtype: Any = tf.float64) -> Any:
    """`make(shape, *parameters)`, for `size` or else the shape of the parameters."""
    given = [plain(asarray(x, dtype)) for x in parameters]
    if size is None and any(x.shape.rank != 0 for x in given):
        return make(tf.shape(functools.reduce(tf.add, given)), *given)
    if isinstance(size, tf.Tensor) and size.shape.rank == 1 and size.shape[0] is None:
        return make(size, *given)
    return sized(() if size is None else size, lambda shape: make(shape, *given))


def _between(shape: Any, low: tf.Tensor, high: tf.Tensor) -> tf.Tensor:
    raises(tf.reduce_any(low >= high), ValueError, "the range to draw from is empty")
    span, unit = high - low, _unit(shape)
    known = [tf.get_static_value(x) for x in (low, high)]
    if known[0] is None or known[1] is None or np.max(known[1] - known[0]) > _FEW:
        unit += _unit(shape) * 2.0**-23
    # The limits also tell the translator how large the result can be.
    return tf.minimum(tf.maximum(low + tf.cast(unit * tf.cast(span, tf.float64), tf.int64), low), high - 1)


def randint(low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
    return asarray(_drawn(size, _between, *((0, low) if high is None else (low, high)), dtype=tf.int64), dtype)


def integers(low: Any, high: Any = None, size: Any = None, dtype: Any = np.int64, endpoint: bool = False) -> Any:
    low, high = (0, low) if high is None else (low, high)
    return randint(low, asarray(high) + 1 if endpoint else high, size, dtype)


def uniform(low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    return _drawn(size, lambda shape, a, b: a + (b - a) * _unit(shape), low, high)


def normal(loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return _drawn(size, lambda shape, mean, spread: mean + spread * _gaussian(shape), loc, scale)


def _gamma(shape: Any, alpha: tf.Tensor) -> tf.Tensor:
    """Marsaglia and Tsang's method. It accepts over 95% of its tries, so all of eight fail once in 10^10."""
    boosted = tf.where(alpha < 1, alpha + 1, alpha)
    d, result = boosted - 1 / 3, boosted + 0 * _unit(shape)
    tries = tf.concat([[8], tf.cast(shape, tf.int32)], 0)
    x, u = _gaussian(tries), _open_unit(tries)
    v = (1 + x / tf.sqrt(9 * d)) ** 3
    accepted = (v > 0) & (tf.math.log(u) < x * x / 2 + d - d * v + d * tf.math.log(tf.abs(v)))
    for i in range(8):
        result = tf.where(accepted[i], d * v[i], result)
    return tf.where(alpha < 1, result * _open_unit(shape) ** (1 / alpha), result)


def _beta(shape: Any, a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    # In logarithms, since for small parameters both gammas can underflow.
    x, y = (tf.math.log(_gamma(shape, p + 1)) + tf.math.log(_open_unit(shape)) / p for p in (a, b))
    return tf.sigmoid(x - y)


def _inverted(shape: Any, cdf: Function, top: tf.Tensor) -> tf.Tensor:
    """The least count in [0, top] whose cumulative probability reaches a uniform draw, by bisection."""
    u = _open_unit(shape)

    def halve(low: tf.Tensor, high: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        middle = tf.floor((low + high) / 2)
        enough = (cdf(middle) >= u) | (low >= high)
        return tf.where(enough, low, middle + 1), tf.where(enough, middle, high)

    start = [0 * u, tf.floor(top) + 0 * u]
    found = tf.while_loop(lambda low, high: tf.reduce_any(low < high), halve, start, [start[1].shape] * 2)[0]
    return tf.cast(found, tf.int64)


def poisson(lam: Any = 1.0, size: Any = None) -> Any:
    draw = lambda shape, m: _inverted(shape, lambda k: tf.math.igammac(k + 1, m + 0 * k), m + 8 * tf.sqrt(m) + 16)
    return _drawn(size, draw, lam)


def binomial(n: Any, p: Any, size: Any = None) -> Any:
    if isinstance(n, int) and n <= 16:
        flips = lambda shape, p: sum((tf.cast(_unit(shape) < p, tf.int64) for _ in range(n)), tf.zeros(shape, tf.int64))
        return _drawn(size, flips, p)
    cdf = lambda n, p: lambda k: tf.math.betainc(tf.maximum(n - k, 1), k + 1, 1 - p + 0 * k)
    return _drawn(size, lambda shape, n, p: _inverted(shape, cdf(n, p), n), n, p)


def dirichlet(alpha: Any, size: Any = None) -> tf.Tensor:
    alpha = asarray(alpha, tf.float64)
    draws = _gamma([*sizes(() if size is None else size), dims(alpha)[0]], alpha)
    return draws / tf.reduce_sum(draws, -1, keepdims=True)


def _population(a: Any) -> tuple[tf.Tensor, Any]:
    if rank_of(asarray(a)):
        return leading(a)
    (length,) = sizes(a)
    room = capacity(length)
    return tf.range(length if room is None else room, dtype=tf.int64), length


def _shuffled(x: tf.Tensor, length: Any, weights: Any = None) -> tf.Tensor:
    """A random order of the first `length` rows, and then the others."""
    room = dims(x)[0]
    keys = _open_unit([room])
    keys = keys if weights is None else -tf.math.log(keys) / weights
    return tf.gather(x, sort_order(tf.cast(keys, tf.float32), None if length is room else tf.range(room) < length))


def permutation(x: Any) -> Any:
    rows, length = _population(x)
    result = _shuffled(rows, length)
    return result if capacity(length) is length else Masked.prefix(result, length)


def choice(a: Any, size: Any = None, replace: bool = True, p: Any = None) -> Any:
    rows, length = _population(a)
    weights = None if p is None else leading(asarray(p, tf.float64))[0]
    if not replace and size is not None:
        raises(math.prod(sizes(size)) > length, ValueError, "the sample is larger than the population")
        places = lambda shape: tf.reshape(clamped(tf.range(math.prod(shape)), dims(rows)[0]), shape)
        return sized(size, lambda shape: tf.gather(_shuffled(rows, length, weights), places(shape)))
    if weights is None:
        places = randint(length, size=size, dtype=np.int32)
    else:
        ends = tf.cumsum(weights)
        places = rowwise(lambda u: search(ends, u * ends[length - 1], True, length), uniform(size=size))
    return rowwise(lambda i: tf.gather(rows, clamped(i, dims(rows)[0])), places)


def _laplace(shape: Any, loc: tf.Tensor, scale: tf.Tensor) -> tf.Tensor:
    return loc + scale * tf.math.log(_open_unit(shape) / _open_unit(shape))


def _triangular(shape: Any, left: tf.Tensor, mode: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
    u, span = _unit(shape), right - left
    rising = left + tf.sqrt(u * span * (mode - left))
    return tf.where(u * span <= mode - left, rising, right - tf.sqrt((1 - u) * span * (right - mode)))


def _randrange(start: Any, stop: Any = None, step: Any = 1) -> tf.Tensor:
    if isinstance(step, int) and step == 1:
        return randint(start, stop)
    start, stop, step = (asarray(x, tf.int64) for x in (start, stop, step))
    return start + step * randint(-((start - stop) // step))


def _as_list(x: Any) -> Any:
    return tf.unstack(x) if not isinstance(x, Masked) and x.shape[0] is not None and x.shape[0] <= 16 else x


def _choices(population: Any, weights: Any = None, *, k: Any = 1) -> Any:
    return _as_list(choice(asarray(population), k, p=weights))


def _typed(function: Function) -> Function:
    def draw(size: Any = None, dtype: Any = np.float64) -> Any:
        only(np.dtype(dtype).kind, "dtype.kind", "f")
        return asarray(function(size=size), dtype)

    return draw


def _exponential(scale: Any = 1.0, size: Any = None) -> Any:
    return _drawn(size, lambda shape, mean: -mean * tf.math.log(_open_unit(shape)), scale)


_SHARED: dict[str, Function] = {
    "random": _typed(uniform),
    "uniform": uniform,
    "normal": normal,
    "standard_normal": _typed(normal),
    "lognormal": lambda mean=0.0, sigma=1.0, size=None: rowwise(tf.exp, normal(mean, sigma, size)),
    "exponential": _exponential,
    "laplace": lambda loc=0.0, scale=1.0, size=None: _drawn(size, _laplace, loc, scale),
    "gumbel": lambda loc=0.0, scale=1.0, size=None: _drawn(
        size, lambda shape, a, b: a - b * tf.math.log(-tf.math.log(_open_unit(shape))), loc, scale
    ),
    "triangular": lambda left, mode, right, size=None: _drawn(size, _triangular, left, mode, right),
    "gamma": lambda shape, scale=1.0, size=None: _drawn(size, lambda n, a, b: b * _gamma(n, a), shape, scale),
    "beta": lambda a, b, size=None: _drawn(size, _beta, a, b),
    "dirichlet": dirichlet,
    "poisson": poisson,
    "binomial": binomial,
    "choice": choice,
    "permutation": permutation,
    "shuffle": permutation,
}


def _random_sample(size: Any = None) -> Any:
    return uniform(size=size)


_LEGACY: dict[str, Function] = {
    **_SHARED,
    "random_sample": _random_sample,
    "rand": lambda *shape: uniform(size=shape),
    "randn": lambda *shape: normal(size=shape),
    "randint": randint,
}
_PYTHON: dict[str, Function] = {
    "random": lambda: uniform(),
    "uniform": lambda a, b: uniform(a, b),
    "randint": lambda a, b: integers(a, b, endpoint=True),
    "randrange": _randrange,
    "getrandbits": lambda k: randint(2**k) if k < 46 else _too_many_bits(),
    "gauss": lambda mu=0.0, sigma=1.0: normal(mu, sigma),
    "normalvariate": lambda mu=0.0, sigma=1.0: normal(mu, sigma),
    "lognormvariate": lambda mu, sigma: tf.exp(normal(mu, sigma)),
    "expovariate": lambda lambd=1.0: _exponential() / asarray(lambd, tf.float64),
    "betavariate": lambda alpha, beta: _drawn(None, _beta, alpha, beta),
    "choices": _choices,
    "sample": lambda population, k: _as_list(choice(asarray(population), k, replace=False)),
    "shuffle": permutation,
}


def _too_many_bits() -> None:
    raise Decline("it can draw at most 45 bits")


def _noted(function: Function, *, method: bool) -> Function:
    def draw(*args: Any, **kwargs: Any) -> Any:
        note("its random numbers have the same distribution, but come from TensorFlow's generator and seed")
        return function(*args[method:], **kwargs)

    own = [inspect.Parameter("generator", inspect.Parameter.POSITIONAL_ONLY)] * method
    draw.__signature__ = inspect.Signature([*own, *inspect.signature(function).parameters.values()])  # type: ignore[attr-defined]
    return draw


for _owner, _table in {
    "numpy.random": _LEGACY,
    "numpy.random.RandomState": _LEGACY,
    "numpy.random.Generator": {**_SHARED, "integers": integers},
    "random": _PYTHON,
    "random.Random": _PYTHON,
}.items():
    for _name, _function in _table.items():
        _draw = _noted(_function, method=not _owner.endswith("random"))
        define(globals(), f"{_owner}.{_name}", _draw, masked=True, in_place=_name == "shuffle")
