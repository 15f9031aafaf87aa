"""Gradients of loops and conditionals, compiled by XLA, against TensorFlow's eager run."""

import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_close, normal, with_gradient
from scipy.optimize import linear_sum_assignment

import tfrewrite

X, Y = normal(3, 6), normal(3, 6, seed=1)
LABELS = np.random.default_rng(0).integers(0, 3, (3, 6)).astype("float32")


def per_row(loss):
    return lambda x, y: tf.map_fn(lambda pair: loss(*pair), (x, y), fn_output_signature=tf.float32)


def masked(guess, true):
    guess, true = tf.boolean_mask(guess, true > 0), tf.boolean_mask(true, true > 0)
    return tf.reduce_sum(tf.square(guess - tf.reduce_sum(guess) / 7 - true))


def first_few(guess, true):
    count = tf.reduce_sum(tf.cast(true > 0, tf.int32))
    return tf.reduce_sum(tf.square(guess[:count] - true[:count]))


def halves(guess, true):
    half = tf.shape(guess)[0] // 2
    return tf.reduce_sum(
        tf.sin(tf.concat([guess[half:], tf.tile(guess[:half], [tf.shape(guess)[0] // half]), true], 0))
    )


@tf.function
def in_a_function(guess, true):
    return tf.reduce_sum(tf.transpose(tf.concat([guess[None], true[None] * guess], 0)) ** 2, 0)[1]


def nested(guess, true):
    return tf.reduce_sum(per_row(masked)(tf.reshape(guess, [2, -1]), tf.reshape(true, [2, -1])))


def lovasz_hinge(scores, labels):
    scores, labels = tf.boolean_mask(scores, labels < 2), tf.boolean_mask(labels, labels < 2)

    def hinge():
        errors, order = tf.math.top_k(1 - scores * (2 * labels - 1), tf.shape(scores)[0])
        ranked = tf.gather(labels, order)
        total = tf.reduce_sum(ranked)
        jaccard = 1 - (total - tf.cumsum(ranked)) / (total + tf.cumsum(1 - ranked))
        steps = tf.concat([jaccard[:1], jaccard[1:] - jaccard[:-1]], 0)
        return tf.tensordot(tf.nn.relu(errors), tf.stop_gradient(steps), 1)

    return tf.cond(tf.equal(tf.size(scores), 0), lambda: 0 * tf.reduce_sum(scores), hinge)


def without_a_limit(x, y):
    step = lambda i, state: (i + 1, tf.tanh(state + x[:, i] * y[:, i]))  # noqa: E731
    return tf.while_loop(lambda i, _: i < tf.shape(x)[1], step, (0, tf.zeros_like(x[:, 0])))[1]


def matched(guess, true):
    def match(cost, count):
        return [side.astype("int64") for side in linear_sum_assignment(cost[:, :count])]

    count = tf.reduce_sum(tf.cast(true > 0, tf.int32))
    i, j = tf.numpy_function(match, [tf.square(guess[:, None] - true), count], [tf.int64, tf.int64])
    i.set_shape([None]), j.set_shape([None])
    return tf.reduce_sum(tf.abs(tf.gather(guess, i) - tf.gather(true, j)))


def traced(function, shape=(None, 6), **options):
    return tf.function(lambda *given: function(*given), [tf.TensorSpec(shape)] * 2, autograph=False, **options)


def rules_of(fixed):
    return {finding.rule for finding in tfrewrite.explain(fixed).findings}


@pytest.mark.parametrize("tape", ["outside", "inside"])
@pytest.mark.parametrize(
    ("function", "y", "shape"),
    [
        pytest.param(per_row(first_few), Y, [None, 6], id="slice"),
        pytest.param(per_row(halves), Y, [None, None], id="computed sizes"),
        pytest.param(per_row(in_a_function), Y, [None, 6], id="call"),
        pytest.param(per_row(nested), Y, [None, 6], id="nested masks"),
        pytest.param(per_row(lovasz_hinge), np.concatenate([LABELS[:2], [[2] * 6]], dtype="f"), [None, 6], id="hinge"),
        pytest.param(without_a_limit, Y, [None, None], id="no limit"),
    ],
)
def test_a_gradient_that_xla_refuses_or_gets_wrong(function, y, shape, tape):
    inside = tape == "inside"
    subject = traced(with_gradient(function) if inside else function, shape)
    fixed = tfrewrite.fix(subject, "xla", verify=False, training=not inside)
    step, want = fixed if inside else with_gradient(fixed), with_gradient(function)(tf.constant(X), tf.constant(y))
    assert "residuals_recomputed" in rules_of(fixed)
    for jit_compile in (True, False):
        assert_close(traced(step, shape, jit_compile=jit_compile)(X, y), want, atol=1e-5)


def test_plain_xla_gets_a_masked_loss_wrong_without_an_error():
    step = with_gradient(per_row(masked))
    assert not np.allclose(traced(step, jit_compile=True)(X, Y)[1], step(tf.constant(X), tf.constant(Y))[1], atol=1e-2)


def test_a_model_with_a_hungarian_loss_trains_as_the_original():
    import keras

    def trained(change):
        keras.utils.set_random_seed(0)
        model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(3)])
        model.compile("sgd", lambda true, guess: per_row(matched)(guess, true))
        model = change(model)
        data = tf.data.Dataset.from_tensor_slices((normal(8, 2), normal(8, 3, seed=1))).batch(4)
        return model.fit(data, epochs=2, verbose=0, shuffle=False).history["loss"], model.get_weights()

    assert_close(trained(lambda model: tfrewrite.fix(model, "xla", verify=False)), trained(lambda model: model))
    tf.random.set_seed(None)


def test_variables_that_the_recomputed_part_reads_get_their_gradient():
    table, gain = tf.Variable(normal(6, 2)), tf.Variable(0.7)

    def loss(guess, true):
        rows = tf.where(true > 0)[:, 0]
        picked = tf.reduce_sum(tf.sin(gain * tf.gather(table, rows) * tf.gather(guess, rows)[:, None]))
        return tf.cond(
            picked > 0, lambda: picked * tf.reduce_sum(tf.boolean_mask(guess, true > 0) * gain), lambda: picked
        )

    def gradients(function):
        def step(x, y):
            with tf.GradientTape() as tape:
                total = tf.reduce_sum(tf.sin(function(x, y)))
            return [tf.convert_to_tensor(g) for g in tape.gradient(total, [table, gain])]

        return step

    fixed = tfrewrite.fix(traced(per_row(loss)), "xla", verify=False)
    assert_close(traced(gradients(fixed), jit_compile=True)(X, Y), gradients(per_row(loss))(X, Y), atol=1e-5)


def test_a_tape_outside_a_compiled_lstm(lib):
    net, x = lib.Sequential([lib.Input((4, 3)), lib.layers.LSTM(2), lib.layers.Dense(2)]), tf.constant(normal(2, 4, 3))

    def gradients(forward):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(forward(x) ** 2)
        return tape.gradient(loss, net.trainable_variables)

    compiled = tf.function(lambda x: net(x, training=True), jit_compile=True)
    assert_close(gradients(tfrewrite.fix(compiled, "xla", inputs=x, verify=False)), gradients(net), atol=1e-5)


def test_loops_whose_gradient_xla_takes_are_left_alone():
    def plain(x, y):
        return tf.scan(lambda state, row: tf.tanh(state + row[::-1]), x * y), per_row(lambda a, b: a[0] * b[1])(x, y)

    for function in (plain, with_gradient(lambda x, y: plain(x, y)[0])):
        assert not rules_of(tfrewrite.fix(traced(function), "xla", verify=False))


@pytest.mark.parametrize(
    ("function", "why"),
    [
        (per_row(lambda a, b: tf.reduce_sum(tf.nn.dropout(tf.boolean_mask(a, b > 0), 0.5))), "RandomUniform again"),
        (lambda x, y: tf.while_loop(lambda x: tf.reduce_max(x) > 0.1, lambda x: [x * x / 9], [x])[0], "no counter"),
    ],
)
def test_what_cannot_be_computed_again_is_refused(function, why):
    with pytest.raises(tfrewrite.UnsupportedError, match=why):
        tfrewrite.fix(traced(function), "xla", training=True, verify=False)
