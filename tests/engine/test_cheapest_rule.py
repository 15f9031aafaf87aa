"""For TFLite, of several rules that pass their checks, a site gets the cheapest."""

import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_close, interpret, normal

import tfrewrite
from tfrewrite.extend import note

X = normal(40, 30)


@tfrewrite.rule("Cross")
def roundabout(a, b):
    for _ in range(8):
        a = tf.reverse(a, [0]) * 2
    return direct.function(a, b) / 256


@tfrewrite.rule("Cross")
def direct(a, b):
    turned = lambda x, by: tf.concat([x[..., by:], x[..., :by]], -1)  # noqa: E731
    return turned(a, 1) * turned(b, 2) - turned(a, 2) * turned(b, 1)


@tfrewrite.rule("Cross")
def as_direct(a, b):
    return -direct.function(b, a)


@tfrewrite.rule("Cross")
def wrong(a, b):
    return a * b


@tfrewrite.rule("Cross")
def with_a_catch(a, b):
    note("it differs somewhere")
    return direct.function(a, b)


@tfrewrite.rule("Cross")
def by_products(a, b):
    """Fewer ops than `direct`, and far more work."""
    spread = lambda x: tf.reduce_mean(tf.tile(x[None], [256, 1, 1]), 0)  # noqa: E731
    signs = np.float32(np.cross(np.eye(3)[:, None], np.eye(3)).reshape(9, 3))
    return tf.reshape(spread(a)[:, :, None] * b[:, None], [-1, 9]) @ signs


def crossed(x):
    return tf.linalg.cross(x[:, :3], x[:, 3:6])


@pytest.mark.parametrize(
    ("rules", "winner"),
    [
        ([roundabout, direct], "direct"),
        ([by_products, direct], "direct"),
        ([as_direct, direct], "as_direct"),
        ([roundabout, wrong, direct], "direct"),
        ([roundabout, with_a_catch], "roundabout"),
        ([roundabout], "roundabout"),  # The user's own comes before a built-in one, whatever it costs.
    ],
)
def test_which_rule_wins(rules, winner):
    converted = tfrewrite.to_tflite(crossed, X, rules=rules)
    assert [finding.rule for finding in tfrewrite.explain(converted).findings] == [winner]
    assert_close(interpret(converted, -X[::-1]), crossed(-X[::-1]), atol=1e-4)


def test_without_checks_the_first_wins():
    fixed = tfrewrite.fix(crossed, "tflite", inputs=X, rules=[roundabout, wrong], verify=False)
    assert tfrewrite.explain(fixed).findings[0].rule == "roundabout"
