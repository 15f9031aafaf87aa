"""Ragged tensors and masks against the original ops, and random draws against SciPy."""

import re

import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_close, in_tflite, normal, under_xla, with_gradient
from image_cases import case, check, rewritten
from scipy import stats

import tfrewrite
from tfrewrite_rules.ops.random import rejection
from tfrewrite_rules.ops.sparse import ragged

X, LENGTHS = normal(4, 5), np.int32([2, 5, 1, 3])


def fixed(function, *inputs):
    return tfrewrite.fix(function, "xla", inputs=inputs, training=False)


def program(function, *inputs):
    compiled = tf.function(lambda *x: function(*x), jit_compile=True, autograph=False)
    return re.sub(r"[._]+\d+", "", compiled.experimental_get_compiler_ir(*map(tf.constant, inputs))("hlo"))


def test_ragged_reductions_compile_once_for_all_lengths():
    def reductions(x, lengths):
        masked = lambda x: tf.reduce_sum(tf.ragged.boolean_mask(x, x > 0) ** 2, 1)
        return with_gradient(masked)(x), tf.reduce_max(tf.RaggedTensor.from_tensor(x, lengths), 1)

    new = fixed(reductions, X, LENGTHS)
    other = abs(X), np.int32([5, 0, 9, 5])
    assert_close(under_xla(new, *other), reductions(*map(tf.constant, other)))
    assert program(new, X, LENGTHS) == program(new, *other)


def test_counts_that_nothing_limits_are_refused_with_the_remedy():
    with pytest.raises(tfrewrite.UnsupportedError, match=r"tf\.minimum\(counts"):
        fixed(lambda x, n: tf.repeat(x, tf.cumsum(n), 0), X, LENGTHS)


def test_a_mask_of_another_size_than_its_weights_gives_nan():
    weighted = with_gradient(lambda x: tf.square(tf.boolean_mask(x, x > 0)) * [0.5, 2.0])
    new = fixed(weighted, np.float32([1, -1, 2]))
    assert_close(under_xla(new, np.float32([-1, 3, 0.5])), weighted(tf.constant([-1, 3, 0.5])))
    assert np.isnan(under_xla(new, np.float32([1, 3, 2]))[0]).all()


def test_ragged_to_dense_in_tflite():
    def nested(x, outer, inner):
        return tf.RaggedTensor.from_nested_row_splits(x, [outer, inner], validate=False).to_tensor(X[0])

    def by_ids(x, ids):
        return tf.RaggedTensor.from_value_rowids(x, ids, 5, validate=False).to_tensor(shape=[4, 1])

    cases = [
        case(nested, X, np.int64([0, 2, 2, 3]), np.int64([0, 3, 3, 4]), open=(0,)),
        case(by_ids, LENGTHS, np.int32([1, 1, 3, 4])),
    ]
    check([ragged], "tflite", cases)


def distance(draws, distribution):
    """The largest gap between the two distribution functions, times the root of the number of draws."""
    points = np.quantile(draws, np.linspace(0.001, 0.999, 200), method="lower")
    seen = np.searchsorted(np.sort(draws), points, "right") / len(draws)
    return np.abs(seen - distribution.cdf(points.astype("float64"))).max() * len(draws) ** 0.5


@pytest.mark.parametrize("floats", [np.float32, np.float64])
def test_draws_follow_their_distributions_under_xla(floats):
    alphas, rates = floats([0.1, 0.9, 1, 7, 1e5]), floats([0.02, 3, 9.9, 10, 60, 1e6])

    def draw(seed, alphas, rates):
        return (
            tf.random.stateless_gamma([40_000, 5], seed, alphas, dtype=alphas.dtype),
            tf.random.stateless_poisson([40_000, 6], seed, rates),
        )

    gammas, counts = under_xla(rewritten(draw, [rejection], "xla"), np.int32([1, 2]), alphas, rates)
    distributions = [*map(stats.gamma, alphas.tolist()), *map(stats.poisson, rates.tolist())]
    distances = list(map(distance, [*gammas.numpy().T, *counts.numpy().T], distributions))
    assert max(distances) < 2, distances


def test_a_gamma_draw_passes_a_gradient_to_its_shape():
    def mean_slope(alpha):
        draws = rewritten(lambda a: tf.random.stateless_gamma([20_000, 2], [3, 4], a), [rejection], "xla")(alpha)
        return tf.gradients(tf.reduce_mean(draws[0], 0), alpha)[0]

    assert_close(under_xla(mean_slope, np.float32([0.5, 4])), np.ones(2), rtol=0.03)


def test_gamma_draws_in_tflite():
    tf.random.set_seed(0)
    try:
        new = rewritten(lambda a: tf.random.gamma([20_000], a), [rejection], "tflite")
        (draws,) = in_tflite(new, np.float32(0.7))
    finally:
        tf.random.set_seed(None)
    assert distance(draws, stats.gamma(0.7)) < 2


@pytest.mark.parametrize(
    "limits, bins",
    [
        (np.float32([0, 1]), 256),
        (np.float32([-0.3, 7.1]), 7),
        (np.int32([-5, 1000]), 10),
        (np.float32([1e6, 1e6 + 2]), 9),
    ],
)
def test_a_histogram_counts_values_on_and_beside_its_edges_as_the_kernel_does(limits, bins):
    edges = np.linspace(*limits.astype("d"), bins + 1).astype(limits.dtype)
    step = 1 if limits.dtype.kind == "i" else np.spacing(edges)
    values = np.concatenate([*(edges + k * step for k in range(-2, 3)), [-1e9, 1e9]]).astype(limits.dtype)
    histogram = lambda x: tf.histogram_fixed_width(x, limits, bins)
    for target, run in (("xla", under_xla), ("tflite", in_tflite)):
        assert_close(run(tfrewrite.fix(histogram, target, inputs=values, verify=False), values), histogram(values))
