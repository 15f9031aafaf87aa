"""The replay engine, through `fix`: what it reaches, and what it keeps."""

import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_close, in_tflite, normal, op_types, under_xla, with_gradient

import tfrewrite
from tfrewrite.engine.equality import same_values
from tfrewrite.engine.reading import trace

X = normal(6)
IMAGES = normal(2, 4, 4, 1)
SPEC = tf.TensorSpec([6])


def upsample(x):
    return tf.image.resize(x, [8, 8], "nearest")


def blur(x):
    return tf.nn.avg_pool2d(tf.sin(upsample(x)), 2, 2, "VALID")


def in_nested_function(x):
    return tf.function(tf.cosh)(x) + 1


def in_cond(x):
    return tf.cond(x[0] > 0, lambda: tf.cosh(x), lambda: -tf.cosh(2 * x))


def in_while(x):
    for _ in tf.range(3):
        x = tf.cosh(x) / 4
    return x


def in_cond_in_while_in_function(x):
    for i in tf.range(4):
        if i % 2 == 0:
            x = in_nested_function(x) / 4
    return x


@pytest.mark.parametrize("function", [in_nested_function, in_cond, in_while, in_cond_in_while_in_function])
def test_reaches_into_bodies(function):
    fixed = tfrewrite.fix(function, "tflite", inputs=X)
    assert "Cosh" not in op_types(fixed.get_concrete_function(SPEC))
    for x in (X, -X):
        assert_close(in_tflite(fixed, x), tf.function(function)(x))


def test_reaches_into_switch_case():
    def function(x, i):
        return tf.switch_case(i, [lambda: x, lambda: blur(x), lambda: blur(-x)])

    fixed = tfrewrite.fix(function, "tpu", inputs=(IMAGES, np.int32(1)))
    assert "ResizeNearestNeighbor" not in op_types(fixed.get_concrete_function(IMAGES, tf.constant(1)))
    for i in range(3):
        assert_close(under_xla(fixed, IMAGES, i), function(tf.constant(IMAGES), tf.constant(i)))


def test_mends_a_gradient_inside_a_loop():
    def function(x):
        return tf.while_loop(lambda x: True, lambda x: [blur(x)], [x], maximum_iterations=3)[0]

    with pytest.raises(tf.errors.InvalidArgumentError, match="ResizeNearestNeighborGrad"):
        under_xla(with_gradient(function), IMAGES)
    fixed = tfrewrite.fix(function, "xla", inputs=IMAGES)
    assert_close(under_xla(with_gradient(fixed), IMAGES), with_gradient(function)(tf.constant(IMAGES)))


def test_mends_a_backward_graph_that_a_tape_left():
    fixed = tfrewrite.fix(with_gradient(upsample), "xla", inputs=IMAGES)
    assert_close(under_xla(fixed, IMAGES), with_gradient(upsample)(tf.constant(IMAGES)))


def test_leaves_a_legal_op_alone_when_gradients_are_not_wanted():
    assert not tfrewrite.explain(tfrewrite.fix(upsample, "xla", inputs=IMAGES, training=False)).findings


def test_keeps_a_custom_gradient_that_closes_over_forward_values():
    @tf.custom_gradient
    def function(x):
        y = tf.cosh(x)
        unused_forward = x * 3
        return y, lambda dy: dy * y * unused_forward

    fixed = tfrewrite.fix(function, "tflite", inputs=X)
    assert_close(with_gradient(fixed)(tf.constant(X)), with_gradient(function)(tf.constant(X)))


def test_mends_ops_inside_a_custom_gradient():
    @tf.custom_gradient
    def function(x):
        return tf.nn.avg_pool2d(x, 2, 2, "VALID"), lambda dy: tf.image.resize(dy, [4, 4], "nearest") * x

    fixed = tfrewrite.fix(function, "tpu", inputs=IMAGES)
    both = tf.function(with_gradient(fixed))
    assert "ResizeNearestNeighbor" not in op_types(both.get_concrete_function(IMAGES))
    assert_close(both(IMAGES), with_gradient(function)(tf.constant(IMAGES)))


def test_shares_variables_and_keeps_the_order_of_effects():
    scale, total = tf.Variable(2.0), tf.Variable(0.0)

    def function(x):
        before = total.read_value()
        with tf.control_dependencies([total.assign_add(tf.reduce_sum(upsample(x)) * scale)]):
            return before, total.read_value() * scale

    fixed = tfrewrite.fix(function, "tpu", inputs=IMAGES)
    assert total.numpy() == 0
    scale.assign(3.0)
    step = 12 * IMAGES.sum()
    assert_close(fixed(IMAGES), (0.0, 3 * step))
    assert_close(fixed(IMAGES), (step, 6 * step))


def test_gradients_reach_the_variables():
    scale = tf.Variable(2.0)
    fixed = tfrewrite.fix(lambda x: upsample(x * scale), "xla", inputs=IMAGES)
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(fixed(IMAGES))
    assert_close(tape.gradient(loss, scale), 4 * IMAGES.sum())


def test_keeps_control_dependencies():
    def function(x):
        with tf.control_dependencies([tf.sin(x, name="first")]):
            resized = upsample(x)
        with tf.control_dependencies([resized]):
            return tf.cos(x), resized

    ops = tfrewrite.fix(function, "tpu", inputs=IMAGES).get_concrete_function(IMAGES).graph.get_operations()
    (last,) = [op for op in ops if op.type == "Cos"]
    before, pending = set(), list(last.control_inputs)
    while pending:
        before.add(op := pending.pop())
        pending += [*op.control_inputs, *(x.op for x in op.inputs)]
    assert "Sin" in {op.type for op in before} and "ResizeNearestNeighbor" not in {op.type for op in ops}


def test_keeps_open_dimensions():
    @tf.function(input_signature=[tf.TensorSpec([None, None, None, 1])])
    def function(x):
        return tf.image.resize(x, tf.shape(x)[1:3] * 3, "nearest")

    fixed = tfrewrite.fix(function, "tpu", inputs=IMAGES)
    assert fixed.input_signature == function.input_signature
    other = normal(3, 5, 7, 1)
    assert_close(under_xla(fixed, other), function(other))


def test_keeps_the_shapes_that_the_user_declared():
    @tf.function(input_signature=[tf.TensorSpec(None)])
    def function(x):
        y = tf.cosh(x)
        y.set_shape([None, 3])
        return y

    assert tfrewrite.fix(function, "tflite").get_concrete_function().output_shapes.as_list() == [None, 3]


def test_keeps_a_nested_function_compiled():
    fixed = tfrewrite.fix(lambda x: tf.function(blur, jit_compile=True)(x) + 1, "tpu", inputs=IMAGES)
    library = fixed.get_concrete_function(IMAGES).graph.as_graph_def().library
    assert any(function.attr["_XlaMustCompile"].b for function in library.function)


def test_is_deterministic():
    def nodes():
        fixed = tfrewrite.fix(lambda x: tf.cosh(x) * tf.cosh(x + 1), "tflite", inputs=X)
        return [(n.name, n.op, list(n.input)) for n in fixed.get_concrete_function(SPEC).graph.as_graph_def().node]

    assert nodes() == nodes()


@pytest.mark.parametrize("target, function, x", [("tflite", in_while, X), ("tpu", blur, IMAGES), ("xla", blur, IMAGES)])
def test_fixing_twice_changes_nothing_more(target, function, x):
    once = tfrewrite.fix(function, target, inputs=x)
    twice = tfrewrite.fix(once, target, inputs=x)
    assert tfrewrite.explain(once).findings and not tfrewrite.explain(twice).findings
    assert op_types(twice.get_concrete_function(x)) == op_types(once.get_concrete_function(x))


@tfrewrite.rule(pattern=lambda x: tf.math.log(tf.cosh(x)) * 2.0)
def twice_log_cosh(x):
    return 2 * (tf.abs(x) + tf.math.log(1 + tf.exp(-2 * tf.abs(x))) - np.log(2))


def test_a_pattern_matches_several_ops_in_either_order_and_across_calls():
    def function(x):
        return 2.0 * tf.math.log(tf.function(tf.cosh)(x * 0.5 + 3))

    fixed = tfrewrite.fix(function, "tflite", inputs=X, rules=[twice_log_cosh], verify=False)
    assert [(f.op, f.rule) for f in tfrewrite.explain(fixed).findings] == [("Cosh", "twice_log_cosh")]
    assert_close(in_tflite(fixed, X), function(X))


def test_a_pattern_does_not_match_another_constant():
    fixed = tfrewrite.fix(lambda x: 3.0 * tf.math.log(tf.cosh(x)), "tflite", inputs=X, rules=[twice_log_cosh])
    assert [f.rule for f in tfrewrite.explain(fixed).findings] == ["cosh_via_exp"]


def test_what_a_rule_emits_is_mended_in_turn():
    @tfrewrite.rule("Sinh")
    def sinh_via_cosh(x):
        return tf.tanh(x) * tf.cosh(x)

    fixed = tfrewrite.fix(lambda x: tf.sinh(x), "tflite", inputs=X, rules=[sinh_via_cosh])
    assert [f.rule for f in tfrewrite.explain(fixed).findings] == ["sinh_via_cosh"]
    assert_close(in_tflite(fixed, X), np.sinh(X))


def test_a_rule_that_emits_its_own_op_is_refused():
    @tfrewrite.rule("Cosh")
    def circular(x):
        return tf.cosh(-x)

    with pytest.raises(tfrewrite.UnsupportedError, match="emits the op that it replaces"):
        tfrewrite.fix(lambda x: tf.cosh(x), "tflite", inputs=X, rules=[circular], disable=["cosh_via_exp"])


def test_traces_are_the_same_only_if_they_compute_the_same():
    a, b = tf.Variable(1.0), tf.Variable(1.0)
    functions = [
        lambda x: tf.sin(x) - a * 2,
        lambda x: a * 2 - tf.sin(x),
        lambda x: tf.sin(x) - b * 2,
        lambda x: tf.sin(x) - a * 3,
        lambda x: tf.sin(x) - a.assign_add(1.0) * 2,
        lambda x: tf.function(tf.sin)(tf.identity(x)) - a * 2,
    ]
    first, *others = (trace(function, [tf.TensorSpec([None])]) for function in functions)
    assert [same_values(first, other) for other in others] == [False, False, False, False, True]


def test_a_custom_gradient_that_calls_its_own_function():
    traces = []

    @tf.custom_gradient
    def doubled(x):
        traces.append(x)
        return 2 * x, doubled

    function = lambda x: doubled(tf.cosh(x)) ** 2
    fixed, x = tfrewrite.fix(function, "tflite", inputs=np.ones(2, "float32"), verify=False), tf.constant([0.5, 1])
    assert len(traces) < 20

    def second_derivative(f):
        with tf.GradientTape() as outer:
            outer.watch(x)
            with tf.GradientTape() as inner:
                inner.watch(x)
                y = f(x)
            slope = inner.gradient(y, x)
        return outer.gradient(slope, x)

    np.testing.assert_allclose(second_derivative(fixed), second_derivative(function), rtol=1e-5)
