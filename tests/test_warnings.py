"""`Report.verified` and `RewriteWarning`: nobody must call `explain` to learn that a result is in doubt."""

import json
import warnings

import numpy as np
import pytest
import tensorflow as tf

import tfrewrite
from tfrewrite.extend import note

X = np.array([0.5, -1.0, 2.0], "float32")


@pytest.fixture
def given():
    """Gives the `RewriteWarning`s so far."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield lambda: [one for one in caught if one.category is tfrewrite.RewriteWarning]


@tf.function(input_signature=[tf.TensorSpec([3])])
def fails_on_seeded_samples(x):
    with tf.control_dependencies([tf.debugging.assert_equal(x, X)]):
        return tf.cosh(x)


def cosh_rule(matters):
    @tfrewrite.rule("Cosh")
    def own_cosh(x):
        note("it is home-made", matters=matters)
        root = tf.exp(tf.abs(x) / 2)
        return root / 2 * root + tf.exp(-tf.abs(x)) / 2

    return own_cosh


def test_a_verified_result_is_quiet(given):
    report = tfrewrite.explain(tfrewrite.to_tflite(tf.cosh, X, rules=[cosh_rule(False)]))
    assert report.verified and report.notes and not given()
    assert json.loads(report.to_json())["verified"] is True
    assert tfrewrite.Report.from_json(report.to_json()) == report


def test_checks_that_the_user_turned_off_bring_no_warning(given):
    assert tfrewrite.explain(tfrewrite.fix(tf.cosh, "xla", inputs=X, verify=False)).verified is False
    assert not given()


@pytest.mark.parametrize("make", [lambda f: tfrewrite.fix(f, "xla"), tfrewrite.to_tflite])
def test_a_result_that_never_ran_warns_once_at_the_users_line(given, make):
    report = tfrewrite.explain(make(fails_on_seeded_samples))
    (warning,) = given()
    assert report.ok and not report.verified
    assert warning.filename == __file__ and "unverified" in str(warning.message)


def test_check_only_reports(given):
    assert not tfrewrite.check(fails_on_seeded_samples, "xla").verified and not given()


def test_a_subject_without_a_signature_warns_at_its_first_trace(given):
    fixed = tfrewrite.fix(lambda x: tf.cosh(x), "tflite", rules=[cosh_rule(True)])
    assert not tfrewrite.explain(fixed).verified and not given()
    fixed(X)
    fixed(X[:2])
    (warning,) = given()
    assert warning.filename == __file__ and "it is home-made" in str(warning.message)
    assert tfrewrite.explain(fixed).verified


def test_what_is_left_without_strict_is_a_rewrite_warning(given):
    fixed = tfrewrite.fix(tf.as_string, "xla", inputs=X, strict=False)
    (warning,) = given()
    assert warning.filename == __file__ and "AsString" in str(warning.message)
    assert not tfrewrite.explain(fixed).verified


def test_lost_digits_matter_where_the_arguments_had_them(given):
    tfrewrite.fix(lambda a: a / (a + 1), "tflite", inputs=np.array([1, 2], "int32"))
    assert not given()
    tfrewrite.fix(lambda a: a / (a + 1), "tflite", inputs=np.array([1.0, 2.0]))
    assert "float64" in str(given()[0].message)
