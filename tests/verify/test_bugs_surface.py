"""An exception in a rule or in the engine is told as a bug, with its cause, and never passes for something else."""

import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_close, normal

import tfrewrite
from tfrewrite.engine import mender, sandbox
from tfrewrite.engine.analysis import gradients
from tfrewrite.lift.values import arithmetic
from tfrewrite.verify import derived

X = normal(4, 3)


def slip(*args, **kwargs):
    return None.shape


def cosh(x):
    return tf.cosh(x)


def doubled(x):
    return tf.numpy_function(lambda a: np.cumsum(a * 2, 1), [x], tf.float32)


def test_a_rule_that_raises_is_named_as_the_bug_and_the_next_is_tried():
    rules = [tfrewrite.rule("Cosh")(slip)]
    fixed = tfrewrite.fix(cosh, "tflite", inputs=X, rules=rules)
    assert "a bug in the rule slip" in tfrewrite.explain(fixed).findings[0].not_applied[0]
    assert_close(fixed(X), np.cosh(X))
    with pytest.raises(tfrewrite.UnsupportedError, match="a bug in the rule slip") as raised:
        tfrewrite.fix(cosh, "tflite", inputs=X, rules=rules, disable="cosh_via_exp")
    assert isinstance(raised.value.__cause__, AttributeError)


def test_operands_that_tensorflow_refuses_are_no_bug():
    @tfrewrite.rule("Cosh")
    def misfit(x):
        return x @ x

    (reason,) = tfrewrite.explain(tfrewrite.fix(cosh, "tflite", inputs=X, rules=[misfit])).findings[0].not_applied
    assert "raised ValueError" in reason and "bug" not in reason


def test_a_translation_that_raises_is_named_as_the_bug():
    @tfrewrite.translates("numpy.unwrap")
    def careless(x):
        return slip()

    with pytest.raises(tfrewrite.UnsupportedError, match="a bug in the translation of numpy.unwrap") as raised:
        unwrapped = lambda x: tf.numpy_function(lambda a: np.unwrap(a), [x], x.dtype)
        tfrewrite.fix(unwrapped, "xla", inputs=X, rules=[careless], disable="numpy_unwrap")
    assert isinstance(raised.value.__cause__, AttributeError)


@pytest.mark.parametrize("raising", ["0", "1"])
def test_a_bug_in_the_translator_is_no_refusal(monkeypatch, raising):
    monkeypatch.setenv("TFREWRITE_RAISE_BUGS", raising)
    monkeypatch.setattr(arithmetic, "compute", slip)
    with pytest.raises(tfrewrite.Error, match="a bug in tfrewrite") as raised:
        tfrewrite.fix(doubled, "xla", inputs=X)
    assert isinstance(raised.value.__cause__, AttributeError)
    assert isinstance(raised.value, tfrewrite.UnsupportedError) == (raising == "0")


@pytest.mark.parametrize(
    "module, name",
    [(gradients, "trace_backward"), (derived, "_weights"), (sandbox, "as_array"), (mender, "_fitted")],
)
def test_a_bug_in_the_engine_never_skips_a_check(monkeypatch, module, name):
    monkeypatch.setenv("TFREWRITE_RAISE_BUGS", "0")
    monkeypatch.setattr(module, name, slip)
    with pytest.raises(tfrewrite.Error, match="a bug in tfrewrite") as raised:
        tfrewrite.fix(cosh, "tflite", inputs=X, training=True)
    assert isinstance(raised.value.__cause__, AttributeError)


def test_a_gradient_function_that_raises_means_no_gradient():
    @tf.custom_gradient
    def forward_only(x):
        return tf.cosh(x), slip

    report = tfrewrite.explain(tfrewrite.fix(lambda x: forward_only(x), "tflite", inputs=X, training=True))
    assert report.ok and "gradients on the CPU" not in report.checks
