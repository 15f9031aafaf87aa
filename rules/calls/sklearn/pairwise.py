"""Similarities and distances between the rows of two tables."""

from typing import Any

import tensorflow as tf

import tfrewrite
from tfrewrite_rules._shapes import dims
from tfrewrite_rules.calls._arguments import double, invalid, one_of, ratio, rejected, same_size, tensor


def _tables(X: Any, Y: Any) -> tuple[tf.Tensor, tf.Tensor, tf.DType]:
    x, y = tensor(X), tensor(X if Y is None else Y)
    if len(dims(x)) != 2 or len(dims(y)) != 2:
        rejected("it needs 2-dimensional arrays")
    same_size(dims(x)[1], dims(y)[1], "X and Y have different numbers of features")
    for table in (x, y):
        invalid(~tf.math.is_finite(double(table)), "Input contains NaN or infinity")
    return double(x), double(y), tf.float32 if x.dtype == y.dtype == tf.float32 else tf.float64


@tfrewrite.translates("sklearn.metrics.pairwise.cosine_similarity")
def cosine_similarity(X: Any, Y: Any = None) -> tf.Tensor:
    """A row of zeros is similar to nothing."""
    x, y, dtype = _tables(X, Y)
    x, y = (ratio(table, tf.sqrt(tf.reduce_sum(table * table, 1, keepdims=True)), 0) for table in (x, y))
    return tf.cast(tf.matmul(x, y, transpose_b=True), dtype)


@tfrewrite.translates("sklearn.metrics.pairwise.cosine_distances")
def cosine_distances(X: Any, Y: Any = None) -> tf.Tensor:
    """One less the similarity."""
    distances = tf.clip_by_value(1 - cosine_similarity(X, Y), 0, 2)
    return distances * (1 - tf.eye(dims(distances)[0], dtype=distances.dtype)) if Y is None or Y is X else distances


@tfrewrite.translates("sklearn.metrics.pairwise.euclidean_distances")
def euclidean_distances(X: Any, Y: Any = None, *, squared: bool = False) -> tf.Tensor:
    """From the differences, which don't cancel as the expanded square does."""
    one_of(squared, "squared", (False, True))
    x, y, dtype = _tables(X, Y)
    squares = tf.reduce_sum(tf.square(x[:, None] - y), -1)
    return tf.cast(squares if squared else tf.sqrt(squares), dtype)


@tfrewrite.translates("sklearn.metrics.pairwise.manhattan_distances")
def manhattan_distances(X: Any, Y: Any = None) -> tf.Tensor:
    """The sums of absolute differences."""
    x, y, _ = _tables(X, Y)
    return tf.reduce_sum(tf.abs(x[:, None] - y), -1)


@tfrewrite.translates("sklearn.metrics.pairwise.rbf_kernel")
def rbf_kernel(X: Any, Y: Any = None, gamma: Any = None) -> tf.Tensor:
    """exp(-gamma |x - y|²)."""
    squares = euclidean_distances(X, Y, squared=True)
    gamma = 1 / double(dims(tensor(X))[1]) if gamma is None else double(gamma)
    return tf.exp(-tf.cast(gamma, squares.dtype) * squares)


@tfrewrite.translates("sklearn.metrics.pairwise_distances")
def pairwise_distances(X: Any, Y: Any = None, metric: str = "euclidean") -> tf.Tensor:
    """Euclidean, Manhattan and cosine."""
    metrics = dict.fromkeys(["euclidean", "l2"], euclidean_distances) | {"cosine": cosine_distances}
    metrics |= dict.fromkeys(["manhattan", "cityblock", "l1"], manhattan_distances)
    one_of(metric, "metric", list(metrics))
    return metrics[metric](X, Y)
