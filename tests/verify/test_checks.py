"""The checks catch wrong rules, roll them back, and leave the user's state alone."""

import random

import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_close, normal, op_types

import tfrewrite
from tfrewrite.engine.sandbox import Sandbox
from tfrewrite.extend import Capabilities, Target, TargetError
from tfrewrite.verify import rewrites

X = normal(4, 3)
IMAGES = normal(4, 4, 4, 1)
BUILT_IN = ["cosh_via_exp"]


def cosh(x):
    return tf.cosh(x)


def exact(x):
    return tf.exp(x - np.log(2)) + tf.exp(-x - np.log(2))


def off_by_a_fifth_of_a_percent(x):
    return exact(x) * 1.002


def overflows_early(x):
    return (tf.exp(x) + tf.exp(-x)) / 2


def clipped_at_20(x):
    return exact(tf.clip_by_value(x, -20, 20))


def wrong_gradient(x):
    return tf.stop_gradient(exact(x))


def wrong_shape(x):
    return tf.reshape(exact(x), [-1])


def wrong_dtype(x):
    return tf.cast(exact(x), tf.float16)


def raises(x):
    raise ZeroDivisionError("oops")


def fix_with(function, **options):
    rules = [tfrewrite.rule("Cosh")(function)]
    return tfrewrite.fix(cosh, "tflite", inputs=X, training=True, rules=rules, **{"disable": BUILT_IN, **options})


@pytest.mark.parametrize(
    "rule, helps", [(off_by_a_fifth_of_a_percent, True), (wrong_shape, False), (overflows_early, False)]
)
def test_a_wider_tolerance_is_offered_only_where_it_would_help(rule, helps):
    with pytest.raises(tfrewrite.MismatchError) as caught:
        fix_with(rule)
    assert ("rtol=" in str(caught.value)) == helps


def test_a_failure_of_the_whole_is_narrowed_to_a_line():
    class NoSineOfExp(Target):
        capabilities, judge = Capabilities("picky"), "nothing"

        def rejects(self, node):
            return None

        def runner(self, graph):
            if {"Sin", "Exp"} <= {node.type for node in graph.walk()}:
                raise TargetError("it can't fuse these")
            return Sandbox(graph).runner()

    def function(x):
        x = tf.exp(x) + 1
        x = tf.sin(x)
        return tf.tanh(x) * 2

    with pytest.raises(tfrewrite.UnsupportedError) as caught:
        tfrewrite.fix(function, NoSineOfExp(), inputs=X)
    (finding,) = caught.value.report.findings
    assert (finding.op, finding.location) == ("Sin", f"test_checks.py:{function.__code__.co_firstlineno + 2}")
    assert "rtol" not in finding.remedy


def test_a_right_rule_passes_with_its_error_measured():
    report = tfrewrite.explain(fix_with(exact))
    (finding,) = report.findings
    assert (finding.rule, finding.status) == ("exact", "fixed") and 0 < finding.max_error < finding.tolerance
    assert "gradients on the CPU" in report.checks


@pytest.mark.parametrize(
    "function, cause",
    [
        (off_by_a_fifth_of_a_percent, "where the original gives"),
        (overflows_early, "it gives inf"),
        (clipped_at_20, "where the original gives"),
        (wrong_gradient, "gradient"),
        (wrong_shape, "shape"),
        (wrong_dtype, "float16"),
    ],
)
def test_a_wrong_rule_is_caught(function, cause):
    with pytest.raises(tfrewrite.MismatchError, match=cause) as raised:
        fix_with(function)
    (finding,) = raised.value.report.findings
    assert (finding.op, finding.status) == ("Cosh", "unsupported") and function.__name__ in finding.reason


def test_a_rule_that_raises_is_reported():
    with pytest.raises(tfrewrite.UnsupportedError, match="raises raised ZeroDivisionError: oops"):
        fix_with(raises)


def test_a_failed_rule_gives_way_to_the_next():
    fixed = fix_with(off_by_a_fifth_of_a_percent, disable=())
    (finding,) = tfrewrite.explain(fixed).findings
    assert finding.rule == "cosh_via_exp" and "failed its check" in finding.not_applied[0]
    assert_close(fixed(X), np.cosh(X))


def test_the_tolerance_can_be_widened_and_the_checks_turned_off():
    assert tfrewrite.explain(fix_with(off_by_a_fifth_of_a_percent, rtol=0.01)).findings[0].max_error > 1e-3
    report = tfrewrite.explain(fix_with(off_by_a_fifth_of_a_percent, verify=False))
    assert not report.checks and report.findings[0].max_error is None and "unverified" in str(report).lower()


def test_a_wrong_rule_is_caught_behind_an_output_that_hides_it():
    def hidden(x):
        return tf.nn.softmax(tf.cosh(x) * 1e-9)

    with pytest.raises(tfrewrite.MismatchError):
        rules = [tfrewrite.rule("Cosh")(off_by_a_fifth_of_a_percent)]
        tfrewrite.fix(hidden, "tflite", inputs=X, rules=rules, disable=BUILT_IN)


def test_without_strict_the_best_result_comes_with_a_warning():
    with pytest.warns(UserWarning, match="Cosh"):
        fixed = fix_with(clipped_at_20, strict=False)
    assert not tfrewrite.explain(fixed).ok and "Cosh" in op_types(fixed.get_concrete_function(X))


def test_checking_leaves_weights_averages_metrics_and_random_state_alone(lib):
    def build():
        lib.utils.set_random_seed(1)
        layers = [lib.layers.BatchNormalization(), lib.layers.Dropout(0.5), lib.layers.Resizing(8, 8, "nearest")]
        model = lib.Sequential([lib.Input((4, 4, 1)), *layers, lib.layers.GlobalAveragePooling2D()])
        model.compile("adam", "mse", metrics=["mae"], jit_compile=False)
        model.test_on_batch(IMAGES, normal(4, 1))
        return model

    def state(model):
        variables = [*model.variables, *(v for m in model.metrics for v in m.variables), model.optimizer.iterations]
        draws = [random.random(), np.random.rand(), tf.random.uniform([]), model(IMAGES, training=True)]
        return [v.numpy() for v in variables], draws

    want = state(build())
    model = build()
    assert tfrewrite.explain(tfrewrite.fix(model, "tpu")).checks
    assert_close(state(model), want, 0, 0)


def test_checking_moves_no_generator_and_no_iterator():
    generator, batches = tf.random.Generator.from_seed(1), iter(tf.data.Dataset.range(5))
    before = generator.state.numpy()
    tfrewrite.fix(lambda x: tf.image.resize(x + generator.normal([]), [8, 8], "nearest"), "tpu", inputs=IMAGES)
    tfrewrite.check(lambda x: tf.cosh(x) + tf.cast(next(batches), x.dtype), "tflite", inputs=X)
    assert np.array_equal(generator.state.numpy(), before) and next(batches) == 0


def test_a_callback_is_checked_once_for_each_distinct_closure(monkeypatch):
    checked, check = [], rewrites.check
    monkeypatch.setattr(rewrites, "check", lambda rewrite, *rest: checked.append(rewrite) or check(rewrite, *rest))

    def layer(x, gain):
        return tf.ensure_shape(tf.numpy_function(lambda a: np.tanh(a * gain), [x], x.dtype), x.shape)

    def stack(x):
        for gain in (2, 3) * 4:
            x = layer(x, gain)
        return x

    fixed = tfrewrite.fix(stack, "xla", inputs=normal(3), training=False)
    assert len(checked) == 2
    assert_close(fixed(normal(3, seed=1)), stack(tf.constant(normal(3, seed=1))))
