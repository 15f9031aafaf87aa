"""Ops that TFLite's converter takes and gets wrong. Each is fixed on harmless examples, and then run on others."""

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from helpers import assert_close, normal

import tfrewrite

ROWS, TABLE = normal(3, 4), normal(5, 3)
TENTHS = np.float32([0.5, 1.5, -0.5, 0.7, 49, 0])


def _ints(*numbers):
    return np.array(numbers, "int32")


def _run(content, **inputs):
    (result,) = Interpreter(model_content=bytes(content)).get_signature_runner()(**inputs).values()
    return result


def _traced(function, shapes, examples):
    specs = [tf.TensorSpec(shape, x.dtype, name) for shape, x, name in zip(shapes, examples, "xy")]
    return tf.function(function, input_signature=specs, autograph=False)


# A function, its input shapes, the examples that tfrewrite sees, and inputs that it doesn't.
FAULTS = {
    "atan2 of dynamic shapes": (lambda x, y: tf.atan2(x, y), [[None, 4]] * 2, [ROWS, -ROWS], [ROWS[:1], -ROWS]),
    "atan2 of a row": (lambda x, y: tf.atan2(x, y), [[None, 4], [4]], [ROWS, ROWS[0]], [ROWS[:2], -ROWS[1]]),
    "floordiv by a constant": (lambda x: x // 0.1, [[6]], [normal(6)], [TENTHS]),
    "floordiv by a large constant": (lambda x: x // 2009.0, [[None]], [normal(6)], [np.float32(np.arange(99) * 2009)]),
    "floordiv by an input": (lambda x, y: x // y, [[6]] * 2, [normal(6)] * 2, [TENTHS, np.float32([0.1] * 4 + [0, 7])]),
    "divide_no_nan at rank 5": (
        lambda x, y: tf.math.divide_no_nan(x, y),
        [[None, 1, 1, 2, 2]] * 2,
        [normal(1, 1, 1, 2, 2)] * 2,
        [normal(3, 1, 1, 2, 2), np.maximum(normal(3, 1, 1, 2, 2, seed=1), 0)],
    ),
    "times zero": (lambda x: x * 0 + 1, [[None, 4]], [ROWS], [ROWS[:2]]),
    "integers times zero": (lambda x: 0 * x, [[None]], [_ints(1, 2)], [_ints(1, 2, 3)]),
    "tile of the batch": (lambda x: tf.tile(x, [2, 1]) / 3, [[None, 4]], [ROWS], [ROWS[:2]]),
    "l2_normalize of all": (lambda x: tf.math.l2_normalize(x), [[None, 4]], [ROWS[:1]], [ROWS]),
    "l2_normalize with an epsilon": (lambda x: tf.math.l2_normalize(x, 1, 1e-6), [[3, 4]], [ROWS], [ROWS * 1e-4]),
    "one_hot of -1": (lambda x: tf.one_hot(x, 5) @ TABLE, [[None]], [_ints(0, 4)], [_ints(-1, 2, 5, -9)]),
    "slice past the end": (lambda x: x[1:5], [[None]], [_ints(*range(9))], [_ints(1, 2, 3)]),
    "relu of a product": (lambda x, y: tf.nn.relu(x @ y), [[5, 3], [3, 4]], [abs(TABLE), abs(ROWS)], [TABLE, ROWS]),
    "power that wraps": (lambda x: x**3, [[None]], [_ints(1, 2)], [_ints(5000, -70000, 3)]),
}


@pytest.mark.parametrize("name", FAULTS)
def test_fault_is_mended_for_inputs_that_were_not_seen(name):
    function, shapes, examples, unseen = FAULTS[name]
    traced = _traced(function, shapes, examples)
    content = tfrewrite.to_tflite(traced, tuple(examples))
    assert_close(_run(content, **dict(zip("xy", unseen))), function(*map(tf.constant, unseen)).numpy())


def test_variable_of_zeros_is_a_factor_like_any_other():
    gate = tf.Variable(tf.zeros(4))
    content = tfrewrite.to_tflite(_traced(lambda x: tf.cos(x * gate), [[None, 4]], [ROWS]), ROWS)
    assert_close(_run(content, x=ROWS[:2]), np.ones((2, 4)))


def test_group_normalization_agrees_at_each_batch_size():
    keras = pytest.importorskip("tf_keras")
    model = keras.Sequential([keras.Input((4, 4, 6), name="x"), keras.layers.GroupNormalization(2)])
    content = tfrewrite.to_tflite(model, normal(1, 4, 4, 6))
    for size in (1, 2, 5):
        images = normal(size, 4, 4, 6, seed=size)
        assert_close(_run(content, x=images), model(images).numpy(), 1e-4, 1e-5)


def test_what_the_converter_gets_right_is_left_alone():
    def function(x):
        spectrum = tf.signal.rfft(x)
        return [
            *(x // 2, x // 0.25, x // 60, tf.cast(x, tf.int32) // 7, tf.atan2(tf.sin(x), tf.cos(x)), tf.abs(spectrum)),
            *(
                tf.math.l2_normalize(x, -1),
                tf.math.l2_normalize(x, 0),
                tf.tile(x[:, :1], [1, 4]) + x,
                x + tf.exp(x) * 0,
            ),
            *(x[:5], x[1:5], tf.one_hot(tf.argmax(x, 1, tf.int32), 5) @ TABLE),
        ]

    report = tfrewrite.check(_traced(function, [[None, 4]], [ROWS]), "tflite", inputs=ROWS)
    assert not report.findings


def test_one_hot_before_a_product_stays_on_the_gpu():
    fixed = tfrewrite.fix(lambda x: tf.one_hot(x, 5) @ TABLE, "tflite-gpu", inputs=_ints(0, 4, 2))
    assert_close(fixed(_ints(-1, 1, 3)), np.stack([np.zeros(3), TABLE[1], TABLE[3]]))
