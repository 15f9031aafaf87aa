"""A whole that the target rounds further than TensorFlow does, while each op agrees."""

import numpy as np
import pytest
import tensorflow as tf
from helpers import interpret

import tfrewrite
from tfrewrite.driver import store
from tfrewrite.verify import compare

TERMS = 8192
X = np.random.default_rng(0).uniform(0.5, 1.5, (64, TERMS)).astype("float32")
WEIGHTS = np.random.default_rng(1).uniform(0.5, 1.5, (TERMS, 8)).astype("float32") / TERMS


@tf.function(input_signature=[tf.TensorSpec(X.shape)])
def excess(x):
    """The interpreter adds the terms one by one, and TensorFlow in blocks. The subtraction magnifies the difference."""
    return tf.abs(x @ WEIGHTS) - 1.0


def test_it_gets_the_plain_converters_numbers_and_a_warning_each_time(tmp_path, monkeypatch):
    monkeypatch.setenv(store.VARIABLE, str(tmp_path))
    plain = tf.lite.TFLiteConverter.from_concrete_functions([excess.get_concrete_function()], excess).convert()
    for _ in range(2):  # The second time, the verdict comes from the disk.
        with pytest.warns(tfrewrite.RewriteWarning, match="rounding adds up: in the TFLite interpreter, it gives"):
            converted = tfrewrite.to_tflite(excess, X)
        np.testing.assert_array_equal(interpret(converted, X), interpret(plain, X))


def test_a_tolerance_that_the_user_sets_is_held_to():
    with pytest.raises(tfrewrite.MismatchError, match="passes alone"):
        tfrewrite.to_tflite(excess, X, rtol=1e-4)


def test_a_difference_far_beyond_the_originals_own_rounding_is_no_drift():
    exact, tolerance = np.full(4, 1.0), compare.Tolerance(1e-4).with_drift()
    error = lambda off: compare.error(np.float32(exact + off), np.float32(exact + 1e-4), tolerance, 0.0, exact)
    assert error(30e-4) <= 1e-4
    with pytest.raises(compare.Disagreement):
        error(40e-4)
