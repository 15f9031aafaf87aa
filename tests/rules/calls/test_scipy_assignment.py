"""The assignment problem against SciPy, pair for pair."""

import numpy as np
import pytest
import tensorflow as tf
from library_calls import agree_under_xla, agrees, agrees_masked, assert_same, expected, traced, translation
from scipy.optimize import linear_sum_assignment

import tfrewrite

NAME = "scipy.optimize.linear_sum_assignment"


def test_any_shape_with_ties_and_forbidden_pairs():
    solve = tf.function(
        lambda cost: traced(translation(NAME), cost),
        input_signature=[tf.TensorSpec([None, None], tf.float64)],
        autograph=False,
    )
    rng = np.random.default_rng(0)
    outcomes = set()
    for _ in range(150):
        shape = rng.integers(1, 9, 2)
        cost = rng.integers(-1, rng.choice([1, 3, 1000]), shape) / rng.choice([1, 7])
        cost[rng.random(shape) < rng.choice([0, 0.5])] = np.inf
        want = expected(linear_sum_assignment, cost)
        outcomes.add(type(want))
        assert_same(solve(cost), want, str(cost))
    assert outcomes == {tuple, ValueError}


def test_options_and_invalid_entries():
    cost = np.random.default_rng(1).integers(0, 4, (4, 5))
    assert agrees(NAME, cost, maximize=True)
    assert agrees(NAME, cost > 1)
    assert agrees(NAME, cost[:0])
    for odd in (np.nan, -np.inf):
        assert not agrees(NAME, np.where(cost == 0, odd, cost))
    with pytest.raises(tfrewrite.Decline, match="matrix"):
        translation(NAME)(tf.zeros([3]))


def test_rows_picked_by_a_mask():
    rng = np.random.default_rng(2)
    for count in (0, 2, 3, 5):
        agrees_masked(NAME, rng.permutation(6) < count, rng.integers(0, 3, (6, 3)).astype("float32"))


def test_under_xla():
    rng = np.random.default_rng(3)
    costs = rng.random((100, 30)).astype("float32"), rng.integers(0, 3, (20, 25))
    agree_under_xla([(NAME, (cost,), {}) for cost in costs])
