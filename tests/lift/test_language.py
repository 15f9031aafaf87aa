"""Each part of Python that the translator takes, against Python's own run."""

import functools
import math

import numpy as np
import pytest
import tensorflow as tf
from callback_cases import collector, matrix, pair, vector
from helpers import assert_close, normal, op_types, under_xla, with_gradient

import tfrewrite

CASES = []
case = collector(CASES)


@case(vector)
def branches(x):
    if x[0] > 0 and not x[1] > 0 or x.sum() > 2:
        return x.max()
    elif 0 < x[2] < 1:
        return -1.0
    return x.min() if x[3] > 0 else 0


@case(matrix)
def loop_with_exits(x):
    total, kept = 0.0, []
    for i, (row, first) in enumerate(zip(x, x[:, 0])):
        if first < -1:
            continue
        if i > 4:
            break
        if row.sum() > 0:
            kept.append(row.mean())
        total += i * first
    return total + (sum(kept) / len(kept) if kept else 0)


@case(vector)
def newton(x):
    goal, guess, turns = float(np.abs(x).sum()) + 1, 1.0, 0
    while abs(guess * guess - goal) > 1e-6:
        guess, turns = (guess + goal / guess) / 2, turns + 1
    return guess, turns


@case(vector)
def builtins(x):
    whole = int(x[0] * 10) + round(float(x[1]) * 3) + len(x)
    return whole + max(abs(v) for v in x) + min(x[0], 0.5) + math.sqrt(abs(x[2])) + isinstance(x, np.ndarray)


@case(pair)
def aliases(a, b):
    copy = a.copy()
    view, column = copy.reshape(-1), copy[:, 1]
    view[0] = 5
    column += b[:, 0]
    copy[copy < 0] *= 2
    copy[[0, 2], [1, 3]] = b[0, :2]
    return copy, column


@case(vector)
def promotion(x):
    small = (x * 50).astype(np.int8)
    return small + 100, (small / 3), (x * 0.1 - np.float64(0.1) * x) * 1e8, small // 7, small.astype(np.uint8) >> 1


@case(pair)
def masks(a, b):
    picked = a[(a > 0) & (b < 1)]
    return (picked.std() if picked.size else 0.0), np.median(b[b > -2]), len(picked)


@case(vector)
def caught(x):
    try:
        return 1 / int(x[0] > 0)
    except ZeroDivisionError:
        return -7


@case(matrix)
def imports_inside(x):
    import scipy.special
    from numpy import linalg

    return {"a": scipy.special.softmax(x, 1)[:, 0], "b": linalg.norm(x, axis=1)}["a"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_agrees_with_python(case):
    case.check()


class Scaled:
    def __init__(self, factor):
        self.factor = factor

    def __call__(self, x):
        return self.method(x) + 1

    def method(self, x):
        return np.tanh(x) * self.factor


def _without_source():
    scope = {"np": np}
    exec("def typed_in(x):\n    return np.exp(x) / np.exp(x).sum()", scope)
    return scope["typed_in"]


@pytest.mark.parametrize(
    "function",
    [lambda x: -x, functools.partial(np.clip, a_min=0, a_max=1), Scaled(2), Scaled(3).method, _without_source()],
)
def test_kinds_of_callable(function):
    x = normal(5)
    fixed = tfrewrite.fix(lambda x: tf.compat.v1.py_func(function, [x], tf.float32), "xla", inputs=x, verify=False)
    assert_close(under_xla(fixed, 2 * x), function(2 * x))


def test_state_that_is_read_is_noted():
    fixed = tfrewrite.fix(lambda x: tf.numpy_function(Scaled(2), [x], tf.float32), "xla", inputs=normal(3))
    assert "`self.factor`" in str(tfrewrite.explain(fixed))


def test_a_long_loop_is_not_unrolled():
    def rows(x):
        return np.float32([row.max() if row[0] > 0 else row.min() for row in x])

    x = normal(4096, 3)
    fixed = tfrewrite.fix(lambda x: tf.numpy_function(rows, [x], tf.float32), "xla", inputs=x, verify=False)
    concrete = fixed.get_concrete_function(x)
    assert concrete.graph.as_graph_def().ByteSize() < 100_000 and op_types(concrete) & {"While", "StatelessWhile"}
    assert_close(under_xla(fixed, x), rows(x))


def _half_detached(x):
    scale = np.abs(x.numpy()).max()
    return tf.reduce_sum(x * x) / scale if scale > 1 else tf.reduce_sum(tf.sqrt(x - 9))


@pytest.mark.parametrize("tape_inside", [False, True])
def test_gradients_flow_and_stop_as_before(tape_inside):
    def function(x):
        return tf.py_function(_half_detached, [x], tf.float32) + tf.numpy_function(np.sum, [x], tf.float32)

    x = 2 * normal(6)
    fixed = tfrewrite.fix(with_gradient(function) if tape_inside else function, "xla", inputs=x)
    assert_close(under_xla(fixed if tape_inside else with_gradient(fixed), x), with_gradient(function)(tf.constant(x)))


def test_numpy_runs_in_tflite():
    x = normal(6, 5)
    converted = tfrewrite.to_tflite(lambda x: tf.numpy_function(loop_with_exits, [x], tf.float32), x)
    assert "values in the TFLite interpreter" in tfrewrite.explain(converted).checks
