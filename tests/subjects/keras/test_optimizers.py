"""The user's own code in an optimizer's update is part of the train step."""

import numpy as np
import pytest
import tensorflow as tf

import tfrewrite


def compiled(lib, rate):
    class Schedule(lib.optimizers.schedules.LearningRateSchedule):
        def __call__(self, step):
            return rate(tf.cast(step, tf.float32))

    model = lib.Sequential([lib.Input([2]), lib.layers.Dense(1)])
    model.compile(lib.optimizers.SGD(Schedule()), "mse")
    return model


def in_python(step):
    return tf.reshape(tf.numpy_function(np.cos, [step], tf.float32), [])


def test_a_schedule_that_calls_python_is_reported_until_it_is_fixed(lib, strategy):
    with strategy.scope(), pytest.raises(tfrewrite.UnsupportedError, match="never rewritten") as raised:
        tfrewrite.fix(compiled(lib, in_python), "tpu", verify=False)
    (finding,) = raised.value.report.findings
    assert finding.location == f"test_optimizers.py:{in_python.__code__.co_firstlineno + 1}"

    model = compiled(lib, tfrewrite.fix(in_python, "tpu", inputs=tf.constant(1.0), verify=False))
    assert any("the update of SGD" in check for check in tfrewrite.check(model, "tpu").checks)
    assert model.optimizer.iterations.numpy() == 0
