"""A result that is trained inside the user's compiled step: XLA compiles that once, and the gradients are right."""

import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_close, normal, with_gradient

import tfrewrite

IMAGES = normal(2, 4, 4, 2)
SIGNATURE = [tf.TensorSpec([None, 4, 4, 2]), tf.TensorSpec([])]


def enlarged(x, gain):
    return tf.transpose(tf.image.resize(x * gain, [8, 8], "nearest"), [0, 3, 1, 2])


def step_of(forward, weights, *, jit_compile):
    """The loss has a gradient penalty, so it needs second derivatives."""

    def step(x):
        with tf.GradientTape() as outer:
            with tf.GradientTape() as inner:
                inner.watch(x)
                loss = tf.reduce_sum(tf.sin(forward(x)))
            loss += tf.reduce_sum(tf.square(inner.gradient(loss, x)))
        return loss, outer.gradient(loss, weights)

    return tf.function(step, jit_compile=jit_compile)


def assert_compiles_once(step, *batch):
    """A batch that XLA has taken as a constant is no parameter of its program."""
    entry = step.experimental_get_compiler_ir(*batch)(stage="hlo").splitlines()[0]
    assert "f32[2,4,4,2]" in entry.partition("->")[0]


def assert_trains_alike(fixed, original, weights):
    step, x = step_of(fixed, weights, jit_compile=True), tf.constant(IMAGES)
    assert_close(step(x), step_of(original, weights, jit_compile=False)(x), 1e-4, 1e-4)
    assert_compiles_once(step, x)


def by_gathers(x):
    """The same resize. TensorFlow's own has no second derivative."""
    rows = np.arange(8) // 2
    return tf.gather(tf.gather(x, rows, axis=1), rows, axis=2)


@pytest.mark.parametrize("signature", [None, SIGNATURE])
def test_a_function(signature):
    weight = tf.Variable(0.5)
    function = tf.function(lambda x, gain: enlarged(x * weight, gain), signature)
    fixed = tfrewrite.fix(function, "xla", inputs=(IMAGES, np.float32(2)))
    original = lambda x: tf.transpose(by_gathers(tf.tanh(x) * weight * 3), [0, 3, 1, 2])  # noqa: E731
    assert_trains_alike(lambda x: fixed(tf.tanh(x), gain=3.0), original, [weight])


def test_arguments_that_miss_the_signature_are_still_an_error():
    fixed = tfrewrite.fix(tf.function(enlarged, SIGNATURE), "xla")
    with pytest.raises(TypeError, match="Binding inputs|Can not cast"):
        tf.function(lambda x: fixed(x[..., :1], 1.0), jit_compile=True)(IMAGES)


def test_a_rewrite_with_a_gradient_of_its_own():
    weight = tf.Variable(0.5)
    function = lambda x: tf.math.special.dawsn(tf.transpose(x * weight))  # noqa: E731
    fixed = tfrewrite.fix(function, "xla", inputs=IMAGES)
    step, x = tf.function(with_gradient(fixed), jit_compile=True), tf.constant(IMAGES)
    assert_close(step(x), with_gradient(function)(x), 1e-4, 1e-5)
    assert_compiles_once(step, x)


def test_a_keras_model_in_a_loop_and_in_fit(lib):
    first = lib.layers.Conv2D(2, 1, activation="tanh")
    model = lib.Sequential([lib.Input((4, 4, 2)), first, lib.layers.Resizing(8, 8, "nearest")])
    model.compile("sgd", "mse")
    fixed = tfrewrite.fix(model, "xla")
    assert_trains_alike(fixed, lambda x: by_gathers(first(x)), model.trainable_weights)
    fixed.fit(IMAGES, normal(2, 8, 8, 2), verbose=0)
    step = tf.function(lambda x, y: fixed.train_step((x, y)), jit_compile=True)
    assert_compiles_once(step, tf.constant(IMAGES), tf.constant(normal(2, 8, 8, 2)))


def masked_sum(x):
    return tf.reduce_sum(tf.boolean_mask(x, x < 0.1))


def declared(x):
    return tf.ensure_shape(x, [None, 4, 4, 2])


def declared_in_a_branch(x):
    return tf.cond(tf.size(x) > 0, lambda: declared(x), lambda: -x)


def running_maximum(x):
    return tf.numpy_function(lambda a: np.maximum.accumulate(a, 1), [x], tf.float32)


@pytest.mark.parametrize(
    ("inside", "outside"),
    [
        (masked_sum, tf.identity),
        (lambda x: masked_sum(declared(x)), tf.identity),
        (lambda x: masked_sum(declared_in_a_branch(x)), tf.identity),
        (lambda x: masked_sum(declared(running_maximum(x))), tf.identity),
        (running_maximum, masked_sum),
        (declared, masked_sum),
        (declared_in_a_branch, masked_sum),
        (lambda x: declared(running_maximum(x)), masked_sum),
    ],
)
@pytest.mark.parametrize("batch", [2, None])
def test_no_declared_shape_hides_the_size_of_a_mask(inside, outside, batch):
    fixed = tfrewrite.fix(tf.function(inside, [tf.TensorSpec([batch, 4, 4, 2])]), "xla", inputs=IMAGES)
    step = tf.function(lambda x: outside(fixed(x)), jit_compile=True)
    for x in (IMAGES, -IMAGES):
        assert_close(step(x), outside(inside(x)), 1e-5)


def test_a_declared_shape_is_still_checked():
    function = tf.function(lambda x: masked_sum(declared(x)), [tf.TensorSpec([None] * 4)])
    fixed = tfrewrite.fix(function, "xla", inputs=IMAGES)
    with pytest.raises(tf.errors.InvalidArgumentError, match="not compatible with expected shape"):
        tf.function(lambda x: fixed(x), function.input_signature, jit_compile=True)(IMAGES[:, :3])


def test_a_declared_shape_that_decides_no_size_is_no_finding():
    assert not tfrewrite.check(lambda x: tf.tanh(declared(x)), "xla", inputs=IMAGES).findings


@pytest.mark.parametrize("rows", [tf.identity, lambda x: tf.boolean_mask(x, x[:, 0] < 99)], ids=["plain", "padded"])
def test_a_declared_size_closes_an_open_axis_for_the_caller(rows):
    declare = tf.function(lambda x: tf.ensure_shape(x, [3, 4]), [tf.TensorSpec([None, 4])])
    x = normal(3, 4)
    fixed = tfrewrite.fix(declare, "xla", inputs=x)
    after = lambda x: (masked_sum(x), x[-1], x[::2], tf.roll(x, 1, 0), tf.linalg.inv(x[:, :3]))
    step = tf.function(lambda x: after(fixed(rows(x))), [tf.TensorSpec([None, 4])], jit_compile=True)
    assert_close(step(x), after(x), 1e-4)
