"""Calls that overlap leave the process as it was, and leave the user's other threads alone."""

import contextlib
import logging
import os
import pickle
import random
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_close, interpret

import tfrewrite
from tfrewrite import _tf, quiet
from tfrewrite.engine.reading import trace
from tfrewrite.engine.sandbox import Sandbox

X = np.float32([0.1, 0.2])
PATIENCE = 120


def process_state():
    return {
        "generators": pickle.dumps((random.getstate(), np.random.get_state())),
        "warnings": (id(warnings.filters), list(warnings.filters), warnings.showwarning),
        "logs": [list(logging.getLogger(name).filters) for name in ("tensorflow", "absl")],
        "stderr": (sys.stderr, os.fstat(2).st_ino),
        "determinism": _tf.config.is_op_determinism_enabled(),
    }


@contextlib.contextmanager
def a_fix_in_progress():
    """Holds a call on another thread at its first trace, until the block ends."""
    started, go_on = threading.Event(), threading.Event()

    def paused(x):
        warnings.warn("from the trace", stacklevel=1)
        started.set()
        assert go_on.wait(PATIENCE)
        return tf.cosh(x)

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(tfrewrite.fix, tf.function(paused, autograph=False), "tflite", inputs=X)
        assert started.wait(PATIENCE)
        try:
            yield
        finally:
            go_on.set()
        assert tfrewrite.explain(future.result(PATIENCE)).ok


def end_in_the_order_they_began(make):
    first, second = make(), make()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    second.__exit__(None, None, None)


@pytest.mark.parametrize("make", [a_fix_in_progress, quiet.dropped_stderr, _tf.deterministic_ops])
def test_the_first_to_begin_may_be_the_first_to_end(make):
    before = process_state()
    end_in_the_order_they_began(make)
    assert process_state() == before


def test_several_calls_at_once_are_right_and_leave_no_trace():
    def noisy(x):
        return tf.numpy_function(lambda a: a + np.random.normal(size=2).astype("float32"), [x], x.dtype)

    ops, before = [tf.cosh, tf.asinh, tf.math.erf], process_state()
    with ThreadPoolExecutor(4) as pool:
        drawing = pool.submit(tfrewrite.fix, noisy, "xla", inputs=X)
        converted = list(pool.map(lambda op: tfrewrite.to_tflite(lambda x: op(x), X), ops, timeout=PATIENCE))
        assert tfrewrite.explain(drawing.result(PATIENCE)).ok
    assert process_state() == before
    for op, content in zip(ops, converted):
        assert_close(interpret(content, X), op(X))


def test_other_threads_keep_their_warnings_filters_and_logs(caplog):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        with a_fix_in_progress():
            warnings.warn("mine", stacklevel=1)
            warnings.filterwarnings("error", "added meanwhile")
            logging.getLogger("absl").error("my log")
        with pytest.raises(UserWarning):
            warnings.warn("added meanwhile", stacklevel=1)
    assert [str(warning.message) for warning in caught] == ["mine"] and "my log" in caplog.text


@pytest.mark.parametrize("ours_first", [False, True])
def test_a_catch_warnings_block_may_overlap_a_call(ours_first):
    before = list(warnings.filters)
    blocks = [warnings.catch_warnings(), quiet.silenced()][:: -1 if ours_first else 1]
    with warnings.catch_warnings():
        end_in_the_order_they_began(iter(blocks).__next__)
        assert warnings.filters == before


def test_other_threads_still_reach_standard_error(capfd, monkeypatch):
    monkeypatch.setattr(sys, "stderr", sys.__stderr__)
    with quiet.captured_stderr() as log, ThreadPoolExecutor(1) as pool:
        pool.submit(lambda: print("theirs", file=sys.stderr)).result()
        os.write(2, b"the compiler's")
        assert log() == "the compiler's"
    assert capfd.readouterr().err == "theirs\n"


def test_another_threads_random_stream_goes_on_unbroken():
    np.random.seed(5)
    random.seed(5)
    drawn, done = [], threading.Event()

    def draw():
        while not done.wait(0.001):
            drawn.append((np.random.rand(), random.random()))

    with ThreadPoolExecutor(1) as pool:
        pool.submit(draw)
        try:
            tfrewrite.fix(lambda x: tf.cosh(x), "tflite", inputs=X)
        finally:
            done.set()
    drawn.append((np.random.rand(), random.random()))
    numpy_twin, python_twin = np.random.RandomState(5), random.Random(5)
    assert len(drawn) > 5 and drawn == [(numpy_twin.rand(), python_twin.random()) for _ in drawn]


def test_draws_made_while_tracing_are_undone_beside_an_idle_thread():
    before = process_state()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(tfrewrite.fix, lambda x: tf.cosh(x) + 0 * np.random.rand(), "tflite", inputs=X).result(PATIENCE)
    assert process_state() == before


def test_a_callback_under_check_may_wait_for_a_thread_that_is_fixing():
    with ThreadPoolExecutor(1) as pool:

        def waiting(a):
            pool.submit(tfrewrite.fix, lambda x: tf.cosh(x), "tflite", inputs=X).result(PATIENCE / 4)
            return a

        graph = trace(lambda x: tf.numpy_function(waiting, [x], x.dtype), [tf.TensorSpec([2])])
        assert_close(Sandbox(graph).runner()([X]).outputs[0], X)


def test_a_keras_model_leaves_the_generators_alone_beside_an_idle_thread(lib):
    layers = [lib.layers.Dense(2), lib.layers.Dropout(0.5), lib.layers.Activation(tf.cosh)]
    model = lib.Sequential([lib.Input((2,)), *layers])
    before = process_state()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(tfrewrite.fix, model, "tflite").result(PATIENCE)
    assert process_state() == before
