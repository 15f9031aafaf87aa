"""A check that has passed is not run again, unless anything that it depends on has changed."""

import os
import pty
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import normal

import tfrewrite
from tfrewrite.driver import store
from tfrewrite.verify import rewrites, whole

X = normal(4, 3)


@pytest.fixture
def checks(tmp_path, monkeypatch):
    """The names of the checks that really run."""
    monkeypatch.setenv(store.VARIABLE, str(tmp_path))
    ran = []

    def watch(module, name):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *args, **kwargs: ran.append(name) or real(*args, **kwargs))

    watch(rewrites, "check")
    watch(whole, "check_values")
    return ran


def _function(factor=2.0):
    return lambda x: tf.numpy_function(lambda x: np.squeeze(x[:, :1]) * np.float32(factor), [x], tf.float32)


def _report(subject, target="xla", inputs=X, **options):
    return tfrewrite.explain(tfrewrite.fix(subject, target, inputs=inputs, **options))


@pytest.mark.filterwarnings("ignore::tfrewrite.RewriteWarning")
def test_a_second_fix_repeats_no_check_and_gives_the_same_report(checks):
    subject = lambda: tf.function(_function(), [tf.TensorSpec([None, 3])])
    first = _report(subject())
    assert set(checks) == {"check", "check_values"} and first.notes
    checks.clear()
    assert _report(subject()) == first and not checks


@pytest.mark.parametrize(
    "change",
    [{"subject": _function(3.0)}, {"inputs": X + 1}, {"target": "tpu"}, {"rtol": 1e-5}],
    ids=lambda change: next(iter(change)),
)
def test_any_change_is_checked_anew(checks, change):
    _report(_function())
    checks.clear()
    _report(**{"subject": _function(), **change})
    assert set(checks) == {"check", "check_values"}


def test_a_wrong_rule_of_the_same_name_is_still_caught(checks):
    def rule(slope):
        return tfrewrite.rule("Cosh")(lambda x: (tf.exp(x - np.log(2)) + tf.exp(-x - np.log(2))) * slope)

    subject, options = (lambda x: tf.cosh(x)), {"disable": ["cosh_via_exp"]}
    assert _report(subject, "tflite", rules=[rule(1.0)], **options).ok
    with pytest.raises(tfrewrite.MismatchError):
        _report(subject, "tflite", rules=[rule(1.01)], **options)


_SLOPES = [2]


def _scaled(x):
    return x * _SLOPES[0]


def test_an_edit_of_a_function_that_the_user_has_translated_is_noticed(checks, monkeypatch):
    subject = lambda x: tf.numpy_function(lambda x: _scaled(x), [x], tf.float32)
    rules = [tfrewrite.translates(f"{__name__}._scaled")(lambda x: x * 2)]
    assert _report(subject, rules=rules).verified
    monkeypatch.setitem(globals(), "_SLOPES", [3])
    with pytest.raises(tfrewrite.MismatchError):
        _report(subject, rules=rules)


def test_other_weights_are_checked_anew_for_a_converter(checks):
    weights = tf.Variable(normal(3, 2))
    for _ in range(2):
        checks.clear()
        _report(lambda x: x @ weights, "tflite")
        assert checks == ["check_values"]
        weights.assign(weights * 2)


@keras.saving.register_keras_serializable("remembered")
def spread(labels, scores):
    return tf.numpy_function(np.std, [scores], tf.float32)


def test_loading_a_trained_model_repeats_no_check(checks, tmp_path):
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse", metrics=[spread])
    fixed = tfrewrite.fix(model, "xla")
    fixed.fit(X, X[:, :1], verbose=0)
    fixed.save(tmp_path / "m.keras")
    keras.saving.load_model(tmp_path / "m.keras")
    checks.clear()
    assert tfrewrite.explain(keras.saving.load_model(tmp_path / "m.keras")).verified and not checks


@pytest.mark.parametrize("damage", [lambda text: text[:-9], lambda text: text.replace("CPU", "TPU"), lambda text: "7"])
def test_a_damaged_entry_is_ignored(checks, tmp_path, damage):
    first = _report(tf.tanh)
    for entry in tmp_path.glob("verdicts/*"):
        entry.write_text(damage(entry.read_text()))
    checks.clear()
    assert _report(tf.tanh) == first and checks


def test_it_can_be_turned_off_and_needs_no_writable_folder(checks, tmp_path, monkeypatch):
    (tmp_path / "file").write_text("")
    monkeypatch.chdir(tmp_path)
    for value in ("off", str(tmp_path / "file")):
        monkeypatch.setenv(store.VARIABLE, value)
        checks.clear()
        assert _report(tf.tanh).verified and _report(tf.tanh).verified and len(checks) == 2
    assert os.listdir(tmp_path) == ["file"]


def test_its_size_is_bounded_and_other_files_stay(checks, tmp_path, monkeypatch):
    monkeypatch.setattr(store, "MOST_ENTRIES", 8)
    store.write("first", 0)
    (tmp_path / "verdicts" / "notes.json").write_text("mine")
    for number in range(30):
        store.write(str(number), number)
    assert len(list(tmp_path.glob("verdicts/*"))) <= 9 and (tmp_path / "verdicts" / "notes.json").exists()


_SLOW_FIX = """if True:
    import time, numpy as np, tensorflow as tf, tfrewrite
    from tfrewrite.report import progress
    progress.DELAY_SECONDS = 0.1
    tfrewrite.fix(lambda x: time.sleep(0.3) or tf.cosh(x), "tflite", inputs=np.ones(2, "float32"))"""


def test_another_process_shares_it_and_only_a_terminal_sees_progress(checks):
    ours, theirs = pty.openpty()
    subprocess.run([sys.executable, "-c", _SLOW_FIX], stderr=theirs, check=True)
    os.close(theirs)
    seen = os.read(ours, 1 << 16)
    os.close(ours)
    assert b"\rtfrewrite, " in seen and seen.endswith(b" \r")
    environment = {**os.environ, "TFREWRITE_LOG": "debug"}
    second = subprocess.run([sys.executable, "-c", _SLOW_FIX], capture_output=True, check=True, env=environment)
    assert second.stderr.count(b"has passed before") == 2 and b"\r" not in second.stdout + second.stderr
