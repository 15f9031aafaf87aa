"""`np.random` and `random`, as distributions."""

import random

import numpy as np
import pytest
import tensorflow as tf
from scipy import stats

import tfrewrite

N = 3000
R = np.random
DRAWS = {
    "rand": lambda: R.rand(N),
    "randn": lambda: R.randn(N),
    "uniform": lambda: R.uniform(-2, 5, N),
    "normal": lambda: R.normal(3, 0.5, size=N),
    "randint": lambda: R.randint(-3, 4, N),
    "beta": lambda: R.beta(0.4, 2, N),
    "gamma": lambda: R.gamma(2.5, 2, N),
    "exponential": lambda: R.exponential(3, N),
    "poisson": lambda: R.poisson(4.5, N),
    "binomial": lambda: R.binomial(10, 0.3, N),
    "lognormal": lambda: R.lognormal(0.2, 0.7, N),
    "laplace": lambda: R.laplace(1, 2, N),
    "choice": lambda: R.choice([2, 3, 7], N, p=[0.2, 0.5, 0.3]),
    "permutation": lambda: (R.permutation(N) - np.arange(N)) / N,
    "integers": lambda: R.default_rng().integers(0, 5, N, endpoint=True),
    "random.randint": lambda: np.array([random.randint(1, 3) for _ in range(N)]),
    "random.gauss": lambda: np.array([random.gauss(1, 2) for _ in range(N)]),
    "random.choice": lambda: np.array([random.choice((-15, 7, 20)) for _ in range(N)]),
}


@pytest.mark.parametrize("name", DRAWS)
def test_same_distribution_under_xla(name, monkeypatch):
    def function(x):
        return tf.numpy_function(lambda x: x + np.float64(DRAWS[name]()), [x], tf.float64)

    fixed = tfrewrite.fix(function, "xla", inputs=np.zeros(N), verify=False, training=False)
    assert "random" in " ".join(tfrewrite.explain(fixed).notes)
    tf.random.set_seed(0)
    compiled = tf.function(lambda x: fixed(x), jit_compile=True)
    first, second = compiled(np.zeros(N)), compiled(np.zeros(N))
    tf.random.set_seed(None)
    monkeypatch.setattr(R, "default_rng", lambda: R.Generator(R.PCG64(0)))
    R.seed(0)
    random.seed(0)
    assert not np.array_equal(first, second)
    assert stats.ks_2samp(np.concatenate([first, second]), DRAWS[name]()).pvalue > 1e-6
