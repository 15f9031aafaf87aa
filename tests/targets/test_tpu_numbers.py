"""What a TPU does that a CPU doesn't: padded batches, empty shares and bfloat16 products."""

import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_close, normal, with_gradient
from sklearn.metrics import mean_absolute_error

import tfrewrite
from tfrewrite.engine.reading import trace
from tfrewrite.engine.sandbox import Sandbox
from tfrewrite.targets.tpu import batches, products

ROWS = tf.TensorSpec([None, 4])


def callback(function):
    return tf.function(lambda x: tf.numpy_function(function, [x], tf.float32), [ROWS])


def notes(subject, inputs=None):
    return "\n".join(tfrewrite.check(subject, "tpu", inputs=inputs).notes)


def test_an_op_of_the_users_that_cannot_take_padding_brings_a_warning():
    with pytest.warns(tfrewrite.RewriteWarning, match=r"numbers.py:\d+: a TPUStrategy pads.*StridedSlice.*drop_rem"):
        tfrewrite.fix(tf.function(lambda x: x - x[-1], [ROWS]), "tpu")
    assert "pads" not in notes(tf.function(lambda x: x[1:, -1], [ROWS])) + notes(lambda x: x - x[-1], normal(3, 4))


def test_a_trial_tells_of_wrong_values_of_a_refusal_and_of_an_abort():
    def tried(function):
        return "".join(batches.trial(trace(function, [ROWS], xla=True), [normal(12, 4)], only_lower=False))

    def long_scan_in_a_branch(x):
        return tf.cond(x[0, 0] > 9, lambda: 0, lambda: tf.reduce_sum(tf.cumsum(tf.cast(x[None, :, 0], tf.int32), 1)))

    assert tried(lambda x: x - tf.reduce_mean(x, 0)) == ""
    assert "gets its translation wrong" in tried(lambda x: x[-1])
    assert "stride" in tried(lambda x: x[::2])
    assert "ends the process" in tried(long_scan_in_a_branch)


def test_a_score_is_said_to_be_of_a_share_and_is_finite_on_an_empty_one():
    fixed = tfrewrite.fix(callback(lambda x: np.mean(x[::-2]) / x[-2:].sum()), "tpu", training=False)
    said = "\n".join(tfrewrite.explain(fixed).notes)
    assert "each replica's share" in said and "pads a batch" not in said
    assert fixed(tf.zeros([0, 4])) == 0 and np.isnan(fixed(tf.zeros([2, 4])))


def test_an_empty_share_does_not_count_in_the_mean(lib, strategy):
    def error(y, guess):
        return tf.numpy_function(lambda *given: np.float32(mean_absolute_error(*given)), [y, guess], tf.float32)

    with strategy.scope():
        model = lib.Sequential([lib.Input((2,)), lib.layers.Dense(1)])
        model.compile("sgd", "mse", metrics=[error])
    x, y = normal(5, 2), normal(5, 1, seed=1)
    errors = np.abs(x @ model.get_weights()[0] - y)
    fixed = tfrewrite.fix(model, "tpu", verify=False)
    logs = fixed.evaluate(tf.data.Dataset.from_tensor_slices((x, y)).batch(4), verbose=0, return_dict=True)
    assert_close(logs["error"], np.mean([errors[:2].mean(), errors[2:4].mean(), errors[4:].mean()]))


def test_a_product_from_numpy_is_simulated_in_bfloat16():
    gram = callback(lambda x: x @ x.T)
    assert "in bfloat16. Simulated here, that changes its result" in notes(gram, 9 * normal(6, 4))
    assert "bfloat16" not in notes(tf.function(lambda x: tf.matmul(x, x, True), [ROWS]))


def test_the_switch_ends_the_note():
    graph, sample = trace(lambda x: tf.matmul(x, x, True), [ROWS]), [normal(6, 4)]
    assert "enable_tensor_float_32_execution(False)" in products.notes(graph, sample)[0]
    tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        assert products.notes(graph, sample) == []
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(True)


@pytest.mark.parametrize(("target", "is_exact"), [("tpu", True), ("xla", False)])
def test_a_resize_at_a_run_time_scale_keeps_its_digits(target, is_exact):
    def zoomed(images, scale):
        return tf.raw_ops.ScaleAndTranslate(images=images, size=[7, 4], scale=scale, translation=[0.0, 0.0])

    given = [255 * np.abs(normal(2, 9, 6, 3)), np.float32([0.8, 0.7])]
    function, specs = with_gradient(lambda *x: zoomed(*x) / 255), [tf.TensorSpec(x.shape) for x in given]
    fixed = tfrewrite.fix(tf.function(function, specs), target, verify=False, training=False)
    graph = trace(lambda *x: fixed(*x), specs, user_code=True)
    rounded = Sandbox(graph).runner(products.InBfloat16())(given).outputs
    for got, want in zip(rounded, function(*map(tf.constant, given))):
        assert (np.abs(got - want).max() < 1e-5 * np.abs(want).max()) == is_exact
