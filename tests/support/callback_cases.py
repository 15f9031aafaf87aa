"""Inputs for callbacks, and the comparison of a fixed callback with Python's own run of it."""

import warnings
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

import tfrewrite


@dataclass
class Case:
    function: object
    #: Gives the arguments for a generator and a batch size.
    make: object
    #: Whether it is given tensors, as by `py_function`.
    eager: bool = False
    #: Whether the batch size is left open.
    open_batch: bool = True

    @property
    def name(self):
        return self.function.__name__

    def expected(self, args):
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            result = self.function(*(tf.constant(x) if self.eager else x.copy() for x in args))
        return [np.asarray(x, np.float64) for x in (result if isinstance(result, tuple) else [result])]

    def samples(self):
        """Three batches of six, of which the last has a first argument of zeros, and one of nine."""
        found = [self.make(np.random.default_rng(seed), 6) for seed in range(3)]
        found[2] = (np.zeros_like(found[2][0]), *found[2][1:])
        return found + [self.make(np.random.default_rng(3), 9)] * self.open_batch

    def fixed(self, target):
        example = self.samples()[0]
        dtypes = [tf.float64] * len(self.expected(example))
        wrap = tf.py_function if self.eager else tf.numpy_function
        shape = lambda x: (None, *x.shape[1:]) if self.open_batch else x.shape
        specs = [tf.TensorSpec(shape(x), x.dtype) for x in example]
        function = tf.function(lambda *args: wrap(self.function, args, dtypes), specs, autograph=False)
        return tfrewrite.fix(function, target, training=False, verify=False)

    def check(self):
        fixed = self.fixed("xla")
        compiled = tf.function(lambda *args: fixed(*args), jit_compile=True, autograph=False)
        for i, args in enumerate(self.samples()):
            try:
                want = self.expected(args)
            except (ValueError, ZeroDivisionError, IndexError):
                assert i, "the first sample must be valid"
                continue
            for got, wanted in zip((compiled if i < 3 else fixed)(*map(tf.constant, args)), want, strict=True):
                assert got.shape == wanted.shape
                np.testing.assert_allclose(got, wanted, rtol=2e-5, atol=2e-6, err_msg=f"sample {i}")


def collector(cases):
    """A decorator that adds a callback to `cases`."""

    def case(make, **options):
        return lambda function: cases.append(Case(function, make, **options)) or function

    return case


def vector(rng, n):
    return (rng.normal(size=n).astype("float32"),)


def matrix(rng, n):
    return (rng.normal(size=(n, 5)).astype("float32"),)


def pair(rng, n):
    return tuple(rng.normal(size=(2, n, 5)).astype("float32"))


def series(rng, n):
    return tuple(rng.normal(size=(2, 3 * n)).astype("float32"))


def binary(rng, n):
    """Labels of both classes, and scores that tie."""
    return rng.permutation(np.arange(4 * n) % 3 == 0).astype("float32"), rng.random(4 * n).round(1).astype("float32")


def scored(rng, n):
    """Labels of both classes, and scores that all differ."""
    return binary(rng, n)[0], rng.random(4 * n).astype("float32")


def multilabel(rng, n):
    return (rng.random((2 * n, 5)) > 0.6).astype("float32"), rng.random((2 * n, 5)).astype("float32")


def multiclass(rng, n):
    """Class 3 is never a label."""
    scores = np.exp(rng.normal(size=(3 * n, 5)))
    return rng.choice([0, 1, 2, 4], 3 * n), (scores / scores.sum(1, keepdims=True)).astype("float32")


def onehot(rng, n):
    labels, scores = multiclass(rng, n)
    return np.eye(5, dtype="float32")[labels], scores


def labels(rng, n):
    return rng.choice([0, 1, 2, 4], 3 * n), rng.choice([0, 1, 4], 3 * n)


def tokens(rng, n):
    """Rows that end in zeros."""
    rows = rng.integers(1, 5, (2, n, 7)) * (np.arange(7) < rng.integers(1, 8, (2, n, 1)))
    return tuple(rows.astype("int32"))


def masks(rng, n):
    """Rectangles, of which the second is empty, and scores near them."""
    truth = np.zeros((n, 8, 8, 1), "float32")
    for mask, (top, left) in zip(truth, rng.integers(0, 5, (n, 2))):
        mask[top : top + 4, left : left + 3] = 1
    truth[1] = 0
    return truth, (0.45 * truth + 0.55 * rng.random(truth.shape)).astype("float32")


def images(rng, n):
    return tuple(rng.random((2, n, 8, 8, 3)).astype("float32"))


def boxes(rng, n):
    """True boxes, found boxes near them, and scores."""
    corners = rng.random((n, 2)) * 4
    truth = np.hstack([corners, corners + 1 + 3 * rng.random((n, 2))])
    found = truth[rng.integers(0, n, n)] + 0.3 * rng.normal(size=truth.shape)
    return truth.astype("float32"), found.astype("float32"), rng.random(n).astype("float32")
