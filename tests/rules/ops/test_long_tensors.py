"""Rules that take another form in TFLite where a tensor is long, and its shape is fixed."""

import numpy as np
import op_cases
import pytest
import tensorflow as tf
from helpers import normal

import tfrewrite

M = tf.math
EXTREMES = np.float32([1e30, 1e-30, 1e-30, 1e30, -2, 1e20, 1e-20, 0.5] * 3)


def test_scans_in_pairs():
    cases = {
        "even": (lambda x: M.cumprod(x, 1), 1 + 0.1 * normal(3, 32)),
        "odd, in the middle": (lambda x: M.cumprod(x, 1, True, True), 1 + 0.1 * normal(2, 23, 3)),
        "stretches that overflow": (M.cumprod, EXTREMES),
        "a zero": (M.cumprod, np.where(np.arange(24) == 17, 0, EXTREMES).astype("float32")),
        "integers": (M.cumprod, np.int32([1, -1, 2, 1, 1] * 4)),
        "logarithms": (lambda x: M.cumulative_logsumexp(x, 0, reverse=True), 80 * normal(19, 2)),
    }
    op_cases.assert_unchanged(cases, "tflite")


def test_a_few_updates_of_many_rows():
    rows, updates, ids = normal(9, 2), normal(4, 2, seed=1), np.int32([[7], [0], [7], [3]])
    rows[3], updates[3] = -np.inf, [-np.inf, np.finfo("float32").min]
    ignoring = lambda *x: tf.tensor_scatter_nd_max(*x, bad_indices_policy="IGNORE")  # noqa: E731
    cases = {
        "largest": (tf.tensor_scatter_nd_max, rows, ids, updates),
        "smallest": (tf.tensor_scatter_nd_min, -rows, ids, -updates),
        "out of range": (ignoring, rows, np.int32([[-1], [0], [9], [3]]), updates + 5),
    }
    op_cases.assert_unchanged(cases, "tflite")


@pytest.mark.parametrize("function", [tf.linalg.eigvalsh, tf.linalg.sqrtm])
def test_an_iteration_that_is_too_long_to_unroll_is_refused(function):
    with pytest.raises(tfrewrite.UnsupportedError, match="past 6×6 its unrolled iteration is too large"):
        tfrewrite.fix(lambda x: function(x), "tflite-gpu", inputs=np.eye(7, dtype="float32"))
