"""The checks try other kinds of input than the examples, within bounds, and tell what they could not reach."""

import os
import signal
import sys

import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_close, convert, interpret, normal

import tfrewrite
from tfrewrite.targets.base import TargetError
from tfrewrite.targets.tflite import process

POSITIVE = np.abs(normal(4, 3)) + 0.1
ROWS = tf.TensorSpec([None, 3])


def calling(body, *specs, dtype=tf.float32):
    return tf.function(lambda *x: tf.numpy_function(body, x, dtype), input_signature=specs or None, autograph=False)


def notes_of(fixed):
    return "\n".join(tfrewrite.explain(fixed).notes)


def fix_cumsum(translation, inputs=POSITIVE, spec=ROWS):
    rules = [tfrewrite.translates("numpy.cumsum")(translation)]
    return tfrewrite.fix(calling(lambda x: np.cumsum(x, 1), spec), "xla", inputs=inputs, rules=rules, training=False)


@pytest.mark.parametrize(
    "translation, kind",
    [
        (lambda x, axis: tf.cumsum(tf.abs(x), axis), "mixed signs"),
        (lambda x, axis: tf.cumsum(x, axis) * tf.cast(tf.minimum(tf.shape(x)[0], 2), x.dtype) / 2, "a batch of 1"),
    ],
)
def test_a_wrong_answer_on_ordinary_input_fails_the_check(translation, kind):
    with pytest.raises(tfrewrite.MismatchError, match=f"on {kind}"):
        fix_cumsum(translation)


def test_a_rule_that_is_wrong_for_negative_integers_gives_way():
    @tfrewrite.rule("PopulationCount")
    def ignores_the_sign(x):
        return tf.cast(sum(tf.abs(x) // 2**i % 2 for i in range(8)), tf.uint8)

    x = np.int32([3, 0, 9, 14])
    fixed = tfrewrite.fix(lambda x: tf.raw_ops.PopulationCount(x=x), "tflite", inputs=x, rules=[ignores_the_sign])
    (finding,) = tfrewrite.explain(fixed).findings
    assert "negative whole numbers" in finding.not_applied[0]
    assert_close(fixed(-x), tf.raw_ops.PopulationCount(x=-x))


def test_a_rule_that_does_not_broadcast_fails_the_check():
    @tfrewrite.translates("numpy.hypot")
    def cuts_to_the_shorter(a, b):
        rows = tf.minimum(tf.shape(a)[0], tf.shape(b)[0])
        return tf.sqrt(a[:rows] ** 2 + b[:rows] ** 2)

    function = calling(lambda a, b: np.hypot(a, b), ROWS, ROWS)
    with pytest.raises(tfrewrite.MismatchError, match=r"sizes that broadcast \(\(1, 3\) and \(4, 3\)\)"):
        tfrewrite.fix(function, "xla", inputs=(POSITIVE, normal(4, 3)), rules=[cuts_to_the_shorter], training=False)


def test_a_difference_on_zeros_is_kept_and_warned_of():
    with pytest.warns(tfrewrite.RewriteWarning, match="zeros"):
        fixed = fix_cumsum(lambda x, axis: tf.cumsum(tf.where(x == 0, 1.0, x), axis))
    assert tfrewrite.explain(fixed).ok and "where the original gives 0" in notes_of(fixed)


def test_a_difference_on_nan_is_noted():
    assert "on NaN" in notes_of(fix_cumsum(lambda x, axis: tf.cumsum(tf.where(x != x, 0.0, x), axis)))


def test_another_order_of_ties_is_noted():
    @tfrewrite.translates("numpy.argmax")
    def takes_the_last(x, axis):
        return 2 - tf.argmax(tf.reverse(x, [axis]), axis)

    function = calling(lambda x: np.argmax(x, 1), dtype=tf.int64)
    with pytest.warns(tfrewrite.RewriteWarning, match="ties|zeros"):
        tfrewrite.fix(function, "xla", inputs=normal(16, 3), rules=[takes_the_last])


def test_a_difference_at_the_limits_of_an_integer_is_noted():
    @tfrewrite.translates("numpy.flip")
    def through_floats(x):
        return tf.cast(tf.cast(x[::-1], tf.float32), x.dtype)

    function = calling(lambda x: np.flip(x), dtype=tf.int32)
    with pytest.warns(tfrewrite.RewriteWarning, match="limits"):
        tfrewrite.fix(function, "xla", inputs=np.int32([4, 1, 7, 2, 9, 3]), rules=[through_floats])


def test_a_right_translation_has_no_note():
    assert notes_of(fix_cumsum(lambda x, axis: tf.cumsum(x, axis))) == ""


def test_a_loop_that_never_ends_on_other_values_does_not_hang():
    def doubled_past_one(x):
        total = x.max()
        while not total > 100:
            try:
                total = total * 2
            except:  # noqa: E722
                pass
        return total

    tracer = sys.gettrace()
    fixed = tfrewrite.fix(calling(doubled_past_one), "xla", inputs=POSITIVE, training=False)
    assert_close(fixed(POSITIVE * 3), doubled_past_one(POSITIVE * 3))
    assert tfrewrite.explain(fixed).verified and sys.gettrace() is tracer


def test_a_graph_loop_that_never_ends_on_other_values_does_not_hang():
    def grown(x):
        return tf.while_loop(lambda y: tf.reduce_max(y) < 100, lambda y: [y * 2], [x])[0]

    assert tfrewrite.explain(tfrewrite.fix(grown, "xla", inputs=POSITIVE, training=False)).verified


def test_a_size_that_explodes_on_other_values_is_never_allocated():
    def counted(x):
        return np.float32(np.arange(int(1 / (np.abs(x).min() + 1e-9))).sum())

    fixed = tfrewrite.fix(calling(counted), "tflite", inputs=POSITIVE)
    assert_close(fixed(POSITIVE), counted(POSITIVE))


def test_a_branch_that_the_example_misses_is_reached_and_checked():
    def body(x):
        if x.mean() > 250:
            return np.cumsum(x, 1)
        return x

    def fix(*rules):
        return tfrewrite.fix(calling(body), "xla", inputs=POSITIVE, rules=rules, training=False)

    assert notes_of(fix()) == ""
    with pytest.raises(tfrewrite.MismatchError, match="on values"):
        fix(tfrewrite.translates("numpy.cumsum")(lambda x, axis: tf.cumsum(x, axis, reverse=True)))


def test_branches_that_no_sample_reaches_are_named_by_line():
    def body(x):
        if x.ndim == 3:  # Not in the graph, so there is nothing to check.
            x = x[0]
        magic = x[0, 0] - x[0, 1] * x[0, 2] == 12345.678
        if magic:
            x = x + 1
        x = x * 2 if magic else x
        try:
            assert not magic
        except AssertionError:
            x = x - 3
        while magic and x.sum() < 0:
            x = x + 1
        return x

    notes = tfrewrite.explain(tfrewrite.fix(calling(body), "xla", inputs=POSITIVE, training=False)).notes
    places = [note.split(": ")[0] for note in notes if "no sample reached" in note]
    assert places == [f"test_wider_samples.py:{body.__code__.co_firstlineno + line}" for line in (4, 6, 9, 11)]


@pytest.mark.parametrize(
    "function",
    [lambda x: tf.image.adjust_saturation(x, 1.3), tf.image.rgb_to_hsv, lambda x: tf.image.adjust_hue(x, 0.2)],
)
def test_colours_run_in_tflite_on_an_empty_batch(function):
    spec = tf.TensorSpec([None, 5, 3])
    model = tfrewrite.to_tflite(tf.function(lambda x: function(x), input_signature=[spec]), np.abs(normal(2, 5, 3)))
    assert interpret(bytes(model), np.zeros([0, 5, 3], "float32"))[0].shape == (0, 5, 3)
    assert "empty" not in notes_of(model)


@pytest.mark.skipif(sys.platform == "win32", reason="it sends a signal")
def test_the_interpreter_process_starts_again_after_a_crash():
    content = convert(tf.negative, ROWS)
    assert_close(process.run(content, [POSITIVE]), [-POSITIVE])
    os.kill(process._WORKER._process.pid, signal.SIGABRT)
    try:
        process.run(content, [POSITIVE])
    except TargetError as error:
        assert "ends the process" in str(error)
    assert_close(process.run(content, [POSITIVE[:1]]), [-POSITIVE[:1]])
