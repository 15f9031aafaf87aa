"""What a callback reads from Python takes effect in the next call, or raises an error that names it."""

import functools
import types
import warnings

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from cv2 import COLOR_BGR2RGB, cvtColor
from helpers import assert_close

import tfrewrite
from tfrewrite import cli

X = np.float32([[1.5, -2.5, 0.25], [3.5, 0.5, -1]])
GAIN = 2.0


def calling(body):
    call = lambda x: tf.numpy_function(body, [x], tf.float32)
    return tf.function(call, input_signature=[tf.TensorSpec([None, 3])], autograph=False)


def compiled(function):
    return tf.function(lambda x: function(x), jit_compile=True)


def notes(fixed):
    return " ".join(tfrewrite.explain(fixed).notes)


def test_numbers_and_arrays_take_effect_with_no_new_trace(monkeypatch):
    class Settings:
        shift = 0

        def __init__(self):
            self.epoch, self.on, self.late = 0, False, 3.0
            self.table = {"floor": -1.0, "log": []}
            self.parts = [0.25, 0.75]
            self.offsets = np.zeros(3, "float32")

    settings, weights = Settings(), np.ones(3, "float32")

    def body(x, weights=weights, *, power):
        y = np.maximum(x, settings.table["floor"]) * weights * GAIN + settings.shift + settings.offsets
        if settings.epoch > 2:
            y = y * settings.late
        return np.float32(y * settings.parts[0] + np.abs(x) ** power * (1 if settings.on else -1))

    partial = functools.partial(body, power=2.0)
    original = calling(partial)
    fixed = tfrewrite.fix(original, "xla", inputs=X)
    outer = compiled(fixed)
    for change in (
        lambda: None,
        lambda: weights.fill(3),
        lambda: monkeypatch.setitem(globals(), "GAIN", 0.5),
        lambda: setattr(Settings, "shift", 0.125),
        lambda: setattr(settings, "shift", 4),
        lambda: setattr(settings, "epoch", 3),
        lambda: setattr(settings, "late", np.float32(7)),
        lambda: setattr(settings, "on", True),
        lambda: settings.table.update(floor=0, log=[1]),
        lambda: setattr(settings, "parts", [0.5, 0.5]),
        lambda: setattr(settings, "offsets", np.float32([1, 2, 3])),
        lambda: partial.keywords.update(power=3.0),
    ):
        change()
        assert_close([outer(X), fixed(X)], [original(X)] * 2)
    assert outer.experimental_get_tracing_count() == 1
    assert "`weights`" in notes(fixed)


def test_inside_a_loop_and_a_branch():
    state = types.SimpleNamespace(gain=2.0)
    fixed = tfrewrite.fix(calling(lambda x: x * state.gain), "xla", inputs=X)
    outer = compiled(lambda x: tf.cond(x[0, 0] > 0, lambda: tf.map_fn(fixed, x[None])[0], lambda: x))
    for state.gain in (2.0, 5.0):
        assert_close(outer(X), X * state.gain)


CHANGES = {
    "state.activation": lambda state: setattr(state, "activation", np.cos),
    "state.mode": lambda state: setattr(state, "mode", "sum"),
    "state.count": lambda state: setattr(state, "count", 3),
    "state.scales": lambda state: setattr(state, "scales", np.ones(1, "float32")),
    "state.extra": lambda state: state.extra.append(1.0),
    "bias": lambda state: setattr(state, "bias", 1.0),
}


def test_any_other_change_is_an_error_that_names_it():
    def body(x):
        y = state.activation(x * state.scales)[:, : state.count] + sum(state.extra) + getattr(state, "bias", 0)
        return y.mean(axis=0) if state.mode == "mean" else y.sum(axis=0)

    first = dict(activation=np.sin, mode="mean", count=2, scales=np.ones(3, "float32"))
    state = types.SimpleNamespace(**first, extra=[0.5])
    outer = compiled(tfrewrite.fix(calling(body), "xla", inputs=X))
    want = body(X)
    for name, change in CHANGES.items():
        assert_close(outer(X), want)
        change(state)
        with pytest.raises(tfrewrite.Error, match=f"`{name}` has changed"):
            outer(X)
        vars(state).clear()
        vars(state).update(first, extra=[0.5])


@pytest.mark.parametrize("eager", [False, True])
def test_a_weight_that_a_keras_callback_ramps(lib, eager):
    class Weighted(lib.losses.Loss):
        alpha = 0

        def weights(self, y):
            return (self.alpha * np.asarray(y)).astype("float32")

        def call(self, y, p):
            weights = self.weights(y) if eager else tf.numpy_function(self.weights, [y], tf.float32)
            return tf.reshape(weights, tf.shape(y)) * (y - p) ** 2

    def history(fix):
        loss, ones = Weighted(), np.ones((4, 1), "float32")
        model = lib.Sequential([lib.Input((1,)), lib.layers.Dense(1, kernel_initializer="zeros")])
        model.compile(lib.optimizers.SGD(0.1), loss, run_eagerly=eager, jit_compile=False)
        ramp = lib.callbacks.LambdaCallback(
            on_train_batch_end=lambda *_, **__: setattr(loss, "alpha", loss.alpha + 0.25)
        )
        return fix(model).fit(ones, ones, batch_size=2, epochs=3, callbacks=[ramp], verbose=0).history["loss"]

    assert_close(history(lambda model: tfrewrite.fix(model, "xla")), history(lambda model: model))


def test_a_dataset_follows_from_pass_to_pass():
    state = types.SimpleNamespace(gain=2.0, activation=np.sin)
    original = tf.data.Dataset.from_tensors(X).map(calling(lambda x: state.activation(x) * state.gain))
    fixed = tfrewrite.fix(original)
    derived = fixed.unbatch().batch(2).prefetch(1)
    for state.gain in (2.0, 5.0):
        assert_close([*derived, *fixed.as_numpy_iterator()], [*original] * 2)
    with pytest.warns(tfrewrite.RewriteWarning, match="state.gain"):
        iter(fixed.repeat())
    state.activation = np.cos
    with pytest.raises(tfrewrite.Error, match="state.activation"):
        iter(derived)


def test_a_file_keeps_the_value_and_says_so(tmp_path):
    state = types.SimpleNamespace(gain=2.0, activation=np.positive)
    module = tf.Module()
    module.f = calling(lambda x: state.activation(x) * state.gain)
    converted, for_tflite = tfrewrite.to_tflite(module.f, X), tfrewrite.fix(module.f, "tflite", inputs=X)
    assert "fixed" in notes(converted) and "`state.gain`, `state.activation`" in notes(converted)
    by_hand = tf.lite.TFLiteConverter.from_concrete_functions([for_tflite.get_concrete_function()]).convert()
    fixed = tfrewrite.fix(module, "xla", inputs=X)
    state.gain = 3.0
    with pytest.warns(tfrewrite.RewriteWarning, match="state.gain"):
        tf.saved_model.save(fixed, tmp_path, fixed.f.get_concrete_function())
    state.gain = 4.0
    assert_close(tf.saved_model.load(tmp_path).f(X), X * 3)
    assert_close([*Interpreter(model_content=bytes(converted)).get_signature_runner()(x=X).values()], [X * 2])
    assert len(Interpreter(model_content=by_hand).get_input_details()) == 1
    with pytest.raises(tfrewrite.Error, match="state.gain"):
        for_tflite(X)


def test_a_librarys_constant_needs_no_note():
    def body(x, eps=1e-7):
        return cvtColor(x[None], COLOR_BGR2RGB)[0] * np.float32(np.pi + eps + np.finfo(np.float32).eps)

    with warnings.catch_warnings():
        warnings.simplefilter("error", tfrewrite.RewriteWarning)
        assert "Python state" not in notes(tfrewrite.fix(tf.data.Dataset.from_tensors(X).map(calling(body))))


def followed_by_the_command_line():
    return calling(lambda x: x * GAIN)


def test_the_command_line_checks_the_saved_model_that_it_writes(tmp_path):
    arguments = ["fix", f"{__file__}:followed_by_the_command_line", "--target", "xla", "-o", str(tmp_path / "out")]
    assert cli.main([*arguments, "--report", str(tmp_path / "report.json")]) == 0
    report = tfrewrite.Report.from_json((tmp_path / "report.json").read_text())
    assert "the SavedModel, loaded again" in report.checks and "`GAIN`" in " ".join(report.notes)
    assert_close([*tf.saved_model.load(tmp_path / "out").signatures["serving_default"](x=X).values()], [X * GAIN])
