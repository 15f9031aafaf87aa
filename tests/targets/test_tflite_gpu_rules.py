"""Many forms of each op, mended for the GPU delegate and then run in the real one."""

import numpy as np
import pytest
import tensorflow as tf
from gpu_helpers import converted, in_delegate, require_driver
from helpers import assert_close, normal

import tfrewrite

INDICES = np.array([[2, 0, 2], [1, 1, 0]], "int32")


def slices(x, i):
    five = tf.reshape(x, [2, 1, 3, 2, 2])
    return [
        x[1],
        x[..., None, ::-3],
        x[0, 1:, -1],
        x[:, i[0, 0] - 3],
        five[1:, :, ::2, 1],
        tf.slice(x[0], [i[1, 0], 1], [2, 2]),
        tf.pad(x[0], [[0, 2], [1, 0]], "REFLECT"),
        tf.pad(five, [[0, 0], [1, 0], [0, 0], [0, 0], [0, 1]]),
        tf.reverse(x > 0, [2]),
        tf.split(five, [1, -1], 2)[1],
    ]


def gathers(x, i):
    return [
        tf.gather(x, i, axis=1),
        tf.gather(x, i, batch_dims=1),
        tf.gather_nd(x, i[:, 1:] // 2),
        tf.tensor_scatter_nd_update(x[0], i[0, :, None], x[1]),
        tf.tensor_scatter_nd_sub(x, [[1, 2], [0, 0], [1, 2]], x[1]),
        tf.math.unsorted_segment_max(x, i - 1, 2),
        tf.one_hot(i, 4, 7, -1),
    ]


def arithmetic(x, i):
    wide = tf.cast(i, tf.int64)
    return [
        x - normal(2, 1, 4),
        normal(3, 4) * x[0],
        x[:, :, None, :, None] + x[:, None, :, None, :],
        tf.where(x[..., :1] > 0, x[0, 0], normal(3, 4)),
        tf.clip_by_value(x, 0.0, 1.0),
        tf.raw_ops.ClipByValue(t=-x, clip_value_min=0.0, clip_value_max=1.0),
        tf.math.l2_normalize(x, -1),
        tf.math.log(tf.nn.softmax(x)),
        tf.cumsum(i, 1, exclusive=True),
        tf.cast(tf.argmax(x, 2) + wide * wide, tf.float32),
        i * 16777217,
    ]


def loops(x, i):
    _, halved = tf.while_loop(
        lambda n, y: y[0, 0] ** 2 > 0.01, lambda n, y: [n + 1, y / 2], [0, x[1]], maximum_iterations=4
    )
    branches = [lambda: x + 1, lambda: x * 2, lambda: -x]
    return [halved, tf.map_fn(lambda row: row * tf.reduce_sum(row), x), tf.switch_case(i[1, 0], branches)]


@pytest.mark.parametrize("function", [slices, gathers, arithmetic, loops])
def test_it_runs_wholly_in_the_delegate(function):
    require_driver()
    fixed = tfrewrite.fix(function, "tflite-gpu", inputs=(normal(2, 3, 4), INDICES), verify=False)
    unseen = normal(2, 3, 4, seed=1), np.array([[0, 1, 2], [0, 2, 2]], "int32")
    assert_close(in_delegate(converted(fixed, *unseen), *unseen), function(*map(tf.constant, unseen)), 1e-4, 1e-5)


def test_a_loop_without_a_bound_is_refused():
    def function(x):
        return tf.while_loop(lambda y: tf.reduce_max(y) > 0.1, lambda y: [y / 2], [x])[0]

    with pytest.raises(tfrewrite.UnsupportedError, match="maximum_iterations"):
        tfrewrite.fix(function, "tflite-gpu", inputs=normal(2, 3))


def test_a_branch_with_effects_is_refused():
    calls = tf.Variable(0.0)

    def function(x):
        return x + tf.cond(x[0, 0] > 0, lambda: calls.assign_add(1.0), lambda: 0.0)

    with pytest.raises(tfrewrite.UnsupportedError, match="AssignAddVariableOp"):
        tfrewrite.fix(function, "tflite-gpu", inputs=normal(2, 3))
    assert calls.numpy() == 0
