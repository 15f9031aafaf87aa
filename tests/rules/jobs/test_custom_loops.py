"""Custom loops under a MirroredStrategy, which runs here, and under a TPUStrategy, which only traces."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from helpers import assert_close, op_types
from replica_programs import BAD_OPS, Trainer, X, Y, batches, tpu_programs

import tfrewrite


def history(trainer, on_batch):
    """Two epochs, between which a number that the loss reads is changed."""
    found = []
    for trainer.weight in (1.0, 0.25):
        found += [on_batch(batch) for batch in batches(trainer.strategy, even=True)]
    return [*found, trainer.mean.result(), trainer.model.layers[-1].kernel]


@pytest.mark.parametrize(
    ("lib", "fixed"),
    [
        (keras, lambda t: tfrewrite.fix(t.distributed(), "tpu", inputs=(next(iter(batches(t.strategy, True))),))),
        (tf_keras, lambda t: t.distributed(tfrewrite.fix(t.step, "tpu", inputs=(X[:4], Y[:4])))),
    ],
    ids=["the loop", "one replica's step"],
)
def test_a_custom_loop_trains_as_the_original(strategy, lib, fixed):
    trainer = Trainer(lib, strategy)
    on_batch = fixed(trainer)
    assert int(trainer.optimizer.iterations.numpy()) == 0
    got = history(trainer, on_batch)
    assert not BAD_OPS & op_types(on_batch.get_concrete_function(next(iter(batches(strategy, even=True)))))
    reference = Trainer(lib, strategy)  # Afterwards, to show that collective ops still work.
    assert_close(got, history(reference, reference.distributed()), rtol=1e-4)


def test_the_loop_becomes_one_tpu_program_a_step(tpu_strategy):
    trainer = Trainer(keras, tpu_strategy)
    fixed = tfrewrite.fix(trainer.several_steps(), "tpu")
    programs, host = tpu_programs(fixed.get_concrete_function(iter(batches(tpu_strategy))))
    assert len(programs) == 2 and "MatMul" not in host
    for ops in programs:
        assert ops.count("CrossReplicaSum") >= 6 and "XlaSetDynamicDimensionSize" in ops and not BAD_OPS & set(ops)
    report = tfrewrite.explain(fixed)
    assert report.verified and "values on the CPU" in report.checks and "were not run" in report.notes[-1]


def test_one_replicas_step_is_checked_outside_the_scope_and_joins_the_tpu_program(tpu_strategy):
    trainer = Trainer(tf_keras, tpu_strategy)
    step = tfrewrite.fix(trainer.step, "tpu", inputs=(X[:4], Y[:4]))
    assert tfrewrite.explain(step).verified
    (ops,), _ = tpu_programs(trainer.distributed(step).get_concrete_function(batches(tpu_strategy).element_spec))
    assert ops.count("CrossReplicaSum") >= 6 and not BAD_OPS & set(ops)


def test_what_a_replica_cannot_run_is_refused_and_what_the_host_runs_is_not(strategy, tmp_path):
    def logged(x):
        (tmp_path / "log").write_text(str(x))
        return x

    def loop(on_host):
        log = lambda x: tf.numpy_function(logged, [x], tf.float32)
        total = strategy.reduce("SUM", strategy.run(tf.square if on_host else log, (tf.constant(3.0),)), axis=None)
        return log(total) if on_host else total

    with pytest.raises(tfrewrite.UnsupportedError, match="PyFunc"):
        tfrewrite.fix(loop, "tpu")(False)
    assert not (tmp_path / "log").exists()
    assert tfrewrite.fix(loop, "tpu")(True) == float((tmp_path / "log").read_text())


def noise(x):
    return tf.ensure_shape(tf.numpy_function(lambda x: x + np.float32(np.random.rand()), [x], tf.float32), [])


def test_draws_differ_between_replicas_and_passes_and_a_seed_repeats_them(strategy):
    def loop():
        drawn = tf.TensorArray(tf.float32, 2)
        for i in tf.range(2):
            drawn = drawn.write(i, strategy.experimental_local_results(strategy.run(noise, (tf.constant(0.0),))))
        return drawn.stack()

    fixed, runs = tfrewrite.fix(loop, "tpu"), []
    for _ in range(2):
        tf.random.set_seed(1)
        runs.append([fixed(), fixed()])
    tf.random.set_seed(None)
    assert len(np.unique(runs[0])) == 8 and np.array_equal(*runs)


def test_draws_in_a_tpu_program_depend_on_the_replica(tpu_strategy):
    def loop():
        return tpu_strategy.run(noise, (tf.constant(0.0),))

    graph = tfrewrite.fix(loop, "tpu").get_concrete_function().graph
    (replica_id,) = graph.get_operation_by_name("replicated_input_0").outputs
    assert [op.get_attr("_tpu_replicate") for op in replica_id.consumers()]


def test_a_tape_around_a_step_that_meets_the_other_replicas_is_refused(strategy):
    summed = tfrewrite.fix(lambda x: tf.distribute.get_replica_context().all_reduce("SUM", noise(x)), "tpu")

    def step(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            return summed(x)

    with pytest.raises(tfrewrite.Error, match="opens the tape"):
        tf.function(lambda: strategy.run(step, (tf.constant(1.0),)))()
