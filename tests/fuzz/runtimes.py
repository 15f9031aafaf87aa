"""Fixes a function and runs it as a user would. A failure's script holds a copy of this file."""

import random

import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

import tfrewrite


def set_seed(seed):
    """What `keras.utils.set_random_seed` does. None leaves all three generators unseeded."""
    random.seed(seed)
    np.random.seed(seed)
    tf.random.set_seed(seed)


def on_target(function, signature, target, example, training=None):
    """The fixed function as it runs on the target, and the report."""
    subject = tf.function(function, input_signature=signature)
    if target == "tflite":
        converted = tfrewrite.to_tflite(subject, example)
        return _interpreted(bytes(converted), [spec.name for spec in signature]), tfrewrite.explain(converted)
    fixed = tfrewrite.fix(subject, target, inputs=example, training=training)
    return tf.function(fixed, jit_compile=True, autograph=False), tfrewrite.explain(fixed)


def with_gradients(function):
    """Also gives the gradients of a weighted sum of the results, since that of a plain sum may be folded away."""

    @tf.autograph.experimental.do_not_convert
    def run(*arguments):
        arguments = [tf.convert_to_tensor(argument) for argument in arguments]
        floats = [argument for argument in arguments if argument.dtype.is_floating]
        with tf.GradientTape() as tape:
            tape.watch(floats)
            outputs = function(*arguments)
            flat = [tf.reshape(output, [-1]) for output in outputs if output.dtype.is_floating]
            sums = [tf.reduce_sum(values * tf.cast(tf.range(tf.size(values)) % 3 + 1, values.dtype)) for values in flat]
        gradients = tape.gradient(sums, floats) if sums and floats else [None] * len(floats)
        dense = [tf.zeros_like(x) if g is None else tf.convert_to_tensor(g) for x, g in zip(floats, gradients)]
        return [*outputs, *dense]

    return run


def compiled_with_gradients(compiled, signature):
    """As in a train step, the tape is directly around the result of `fix`.

    Around a call of another `tf.function`, XLA would take every input as a constant, with or without tfrewrite.
    """
    return tf.function(with_gradients(compiled.python_function), input_signature=signature, jit_compile=True)


def source_of(elements, signature):
    """A dataset of each element's position and arrays. The elements may differ in length."""
    ends = np.cumsum([0, *(len(element[0]) for element in elements)])
    columns = [np.concatenate(column) for column in zip(*elements)]

    def element(position):
        start, stop = tf.gather(ends, position), tf.gather(ends, position + 1)
        arrays = [tf.ensure_shape(tf.constant(c)[start:stop], spec.shape) for c, spec in zip(columns, signature)]
        return position, *arrays

    return tf.data.Dataset.range(len(elements)).map(element)


def _interpreted(content, names):
    idle = []

    def run(*arguments):
        # An interpreter that has failed is not used again.
        interpreter = idle.pop() if idle else Interpreter(model_content=content)
        runner = interpreter.get_signature_runner()
        try:
            runner(**dict(zip(names, arguments)))
        except ValueError as error:
            # The model has run. With any model, the Python binding can't read an empty tensor that owns a buffer.
            if "Invalid tensor size" not in str(error):
                raise
        idle.append(interpreter)
        return [
            np.zeros(output["shape"], output["dtype"])
            if 0 in output["shape"]
            else interpreter.get_tensor(output["index"])
            for _, output in sorted(runner.get_output_details().items())
        ]

    return run
