"""Runs functions in the real compilers, with none of tfrewrite's own machinery."""

import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype("float32")


def op_types(concrete):
    """The types of all the ops of a concrete function, those in nested functions included."""
    definition = concrete.graph.as_graph_def()
    return {node.op for node in definition.node} | {n.op for f in definition.library.function for n in f.node_def}


def under_xla(function, *args):
    return tf.function(lambda *a: function(*a), jit_compile=True, autograph=False)(*map(tf.constant, args))


def with_gradient(function):
    """The value, and the gradient of an uneven loss for the first argument."""

    def both(x, *rest):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x, *rest)
            loss = tf.reduce_sum(tf.sin(y))
        return y, tf.convert_to_tensor(tape.gradient(loss, x))

    return both


def convert(function, *specs):
    concrete = tf.function(lambda *a: function(*a), autograph=False).get_concrete_function(*specs)
    return tf.lite.TFLiteConverter.from_concrete_functions([concrete]).convert()


def interpret(content, *args):
    interpreter = Interpreter(model_content=content)
    for detail, value in zip(interpreter.get_input_details(), args):
        interpreter.resize_tensor_input(detail["index"], np.shape(value), strict=True)
    interpreter.allocate_tensors()
    for detail, value in zip(interpreter.get_input_details(), args):
        interpreter.set_tensor(detail["index"], np.asarray(value))
    interpreter.invoke()
    return [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]


def in_tflite(function, *args):
    return interpret(convert(function, *(tf.TensorSpec.from_tensor(tf.constant(x)) for x in args)), *args)


def assert_close(got, want, rtol=1e-5, atol=1e-6):
    got, want = tf.nest.flatten(got), tf.nest.flatten(want)
    assert len(got) == len(want)
    for g, w in zip(got, want):
        assert np.shape(g) == np.shape(w)
        np.testing.assert_allclose(g, w, rtol=rtol, atol=atol)
