"""The command line, and models on disk."""

import json
import os
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from helpers import assert_close, interpret, normal, op_types, under_xla

import tfrewrite
from tfrewrite import cli
from tfrewrite.files import atomic

X, IMAGES = normal(5, 3), normal(4, 4, 4, 1)
STORED = Path(__file__).parents[1] / "stored"
v1 = tf.compat.v1


@pytest.fixture
def run(capfd):
    def run(*arguments):
        capfd.readouterr()
        status = cli.main([str(argument) for argument in arguments])
        return status, *capfd.readouterr()

    return run


def unet(lib):
    layers = [lib.layers.Conv2D(2, 1), lib.layers.Resizing(8, 8, interpolation="nearest", name="up")]
    return lib.Sequential([lib.Input((4, 4, 1), name="image"), *layers, lib.layers.GlobalAveragePooling2D(name="mean")])


def cosh_model():
    x = keras.Input((3,), name="features")
    return keras.Model(x, keras.layers.Dense(2, name="score")(keras.ops.cosh(x)))


class Scorer(tf.Module):
    def __init__(self, folder):
        self.scale = tf.Variable(2.0)
        (folder / "labels.txt").write_text("a\nb\n")
        self.labels = tf.saved_model.Asset(str(folder / "labels.txt"))

    @tf.function(input_signature=[tf.TensorSpec([None, 3], name="x")])
    def __call__(self, x):
        return {"score": tf.cosh(x) * self.scale}

    @tf.function(input_signature=[tf.TensorSpec([None, 3], name="b"), tf.TensorSpec([None, 3], name="a")])
    def compare(self, b, a):
        return {"gap": tf.cosh(a) - b}


@pytest.fixture(scope="module")
def saved_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("modèles et données")
    module = Scorer(folder)
    tf.saved_model.save(module, str(folder / "mon modèle"), {"score": module.__call__, "compare": module.compare})
    return folder / "mon modèle"


def test_check_reports_as_json_and_text(run, saved_model):
    status, out, err = run("check", f"{saved_model}/", "--target", "TFLite", "--format", "json")
    report = json.loads(out)
    assert (status, err, report["version"], report["ok"]) == (1, "", 1, False)
    assert {(f["op"], f["status"], f["rule"]) for f in report["findings"]} == {("Cosh", "fixable", "cosh_via_exp")}
    status, out, err = run("check", saved_model / "saved_model.pb", "--target", "xla")
    assert (status, err) == (0, "") and out.startswith("xla: nothing to fix.")


def test_a_saved_model_keeps_its_signatures_names_and_assets(run, saved_model, tmp_path):
    out = tmp_path / "out"
    status, _, err = run("fix", saved_model, "--target", "tflite", "-o", out, "--report", tmp_path / "r.JSON")
    assert (status, err) == (0, "")
    assert tfrewrite.Report.from_json((tmp_path / "r.JSON").read_text()).ok
    loaded = tf.saved_model.load(str(out))
    assert set(loaded.signatures) == {"score", "compare"} and (out / "assets" / "labels.txt").exists()
    assert "Cosh" not in op_types(loaded.signatures["compare"])
    assert_close(loaded.signatures["compare"](a=X, b=2 * X)["gap"], np.cosh(X) - 2 * X)
    assert_close(loaded(X)["score"], 2 * np.cosh(X))
    assert loaded.scale.numpy() == 2


def test_several_signatures_reach_tflite(saved_model):
    interpreter = Interpreter(model_content=tfrewrite.to_tflite(saved_model))
    assert_close(interpreter.get_signature_runner("compare")(a=X, b=2 * X)["gap"], np.cosh(X) - 2 * X)
    assert_close(interpreter.get_signature_runner("score")(x=X)["score"], 2 * np.cosh(X))


def test_keras_3_weights_survive_each_route(run, tmp_path):
    model = cosh_model()
    model.save(tmp_path / "m.keras")
    source = (tmp_path / "m.keras").rename(tmp_path / "M.KERAS")
    np.savez(tmp_path / "x.npz", features=X.astype("float64"))
    for name in ("m.tflite", "exported", "fixed.keras"):
        assert run("fix", source, "--target", "tflite", "-o", tmp_path / name, "--inputs", tmp_path / "x.npz")[0] == 0
    runner = Interpreter(str(tmp_path / "m.tflite")).get_signature_runner()
    assert_close(runner(features=X)["score"], model(X))
    exported = tf.saved_model.load(str(tmp_path / "exported"))
    assert_close(exported.signatures["serving_default"](features=X)["score"], model(X))
    assert_close(interpret(tf.lite.TFLiteConverter.from_saved_model(str(tmp_path / "exported")).convert(), X), model(X))
    loaded = keras.models.load_model(tmp_path / "fixed.keras")
    assert_close(interpret(tf.lite.TFLiteConverter.from_keras_model(loaded).convert(), X), model(X))


@pytest.mark.parametrize("name", ["m.h5", "m.keras"])
def test_which_keras_wrote_a_file_is_told_from_its_content(lib, name, tmp_path):
    model = unet(lib)
    model.save(str(tmp_path / name))
    fixed = tfrewrite.fix((tmp_path / name).rename(tmp_path / "model.bin"), "tpu", verify=False)
    assert isinstance(fixed, lib.Sequential) and tfrewrite.explain(fixed).findings[0].location == "up"
    assert_close(fixed(IMAGES), model(IMAGES))


@pytest.mark.parametrize("resource", [False, True])
def test_tensorflow_1_models(run, tmp_path, resource):
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 3], "in/x")
        y = tf.cosh(x * v1.get_variable("w", initializer=0.5, use_resource=resource), name="y")
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, str(tmp_path / "v1"), {"x": x}, {"y": y})
        frozen = v1.graph_util.convert_variables_to_constants(session, session.graph_def, ["y"])
    (tmp_path / "frozen.pb").write_bytes(frozen.SerializeToString())
    np.save(tmp_path / "x.npy", X)
    for source, name in (("v1", "x"), ("frozen.pb", "in/x")):
        options = ("--target", "tflite", "--inputs", tmp_path / "x.npy", "-o")
        assert run("fix", tmp_path / source, *options, tmp_path / "m.tflite")[::2] == (0, "")
        runner = Interpreter(str(tmp_path / "m.tflite")).get_signature_runner()
        assert_close(runner(**{name: X})["y"], np.cosh(X / 2))
        assert run("fix", tmp_path / source, *options, tmp_path / "out")[::2] == (0, "")
        loaded = tf.saved_model.load(str(tmp_path / "out"))
        assert_close(loaded.signatures["serving_default"](tf.constant(X))["y"], np.cosh(X / 2))


def test_a_model_in_a_python_file(run, tmp_path):
    (tmp_path / "my net.py").write_text(
        "import tensorflow as tf\nprint('noise')\n\n\ndef f(x):\n    return tf.cosh(x)\n"
    )
    np.save(tmp_path / "x.npy", X.astype("float64"))
    options = ("--target", "tflite", "--inputs", tmp_path / "x.npy", "--format", "json")
    status, out, _ = run("fix", f"{tmp_path / 'my net.py'}:f", "-o", tmp_path / "f.tflite", *options)
    assert status == 0 and json.loads(out)["findings"][0]["location"] == "my net.py:6"
    assert_close(interpret((tmp_path / "f.tflite").read_bytes(), X), np.cosh(X))


@pytest.fixture(scope="module")
def bad_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bad")
    model = unet(keras)
    model.save_weights(folder / "w.weights.h5")
    for suffix in ("keras", "h5"):
        model.save(folder / f"whole.{suffix}")
        (folder / f"cut.{suffix}").write_bytes((folder / f"whole.{suffix}").read_bytes()[:900])
        keras.Sequential([keras.Input((3,)), keras.layers.Lambda(lambda x: x)]).save(folder / f"code.{suffix}")

    class Homemade(keras.layers.Layer):
        def call(self, x):
            return x

    keras.Sequential([keras.Input((3,)), Homemade()]).save(folder / "custom.keras")
    (folder / "m.tflite").write_bytes(tfrewrite.to_tflite(lambda x: x + 1, X))
    (folder / "notes.pb").write_text("not a model")
    (folder / "empty").mkdir()
    return folder


@pytest.mark.parametrize(
    "name, cause",
    [
        ("w.weights.h5", "only weights"),
        ("cut.keras", "cut off"),
        ("cut.h5", "cut off"),
        ("code.keras", "--unsafe"),
        ("code.h5", "--unsafe"),
        ("custom.keras", "custom Homemade"),
        ("m.tflite", "converted TFLite model"),
        ("notes.pb", "not a Keras file or a frozen graph"),
        ("empty", "no saved_model.pb"),
        ("absent", "no such file"),
    ],
)
def test_bad_input_gets_one_message(run, bad_files, name, cause):
    status, out, err = run("check", bad_files / name, "--target", "xla", "--format", "json")
    assert (status, out) == (2, "")
    assert err.count("\n") == 1 and name in err and cause in err


def test_bad_examples_are_named(run, bad_files, tmp_path):
    np.save(tmp_path / "x.npy", X)
    status, _, err = run("check", bad_files / "whole.keras", "--target", "xla", "--inputs", tmp_path / "x.npy")
    assert status == 2 and "whole.keras" in err and "(5, 3)" in err


def test_a_callback_lost_in_saving(run, tmp_path):
    module = tf.Module()
    module.f = tf.function(lambda x: tf.numpy_function(np.sinh, [x], x.dtype), [tf.TensorSpec([3])])
    # The saved token names a live function here, as it might name any other in the process that loads it.
    tf.saved_model.save(module, str(tmp_path / "m"))
    status, out, _ = run("fix", tmp_path / "m", "--target", "xla", "-o", tmp_path / "out")
    assert status == 1 and "sav" in out and not (tmp_path / "out").exists()


def test_the_input_is_never_overwritten(run, saved_model, bad_files, tmp_path):
    (tmp_path / "link.keras").symlink_to(bad_files / "whole.keras")
    for model, out in [
        (saved_model, saved_model),
        (saved_model, saved_model / "inside.tflite"),
        (saved_model / "saved_model.pb", saved_model.parent),
        (bad_files / "whole.keras", tmp_path / "link.keras"),
    ]:
        status, _, err = run("fix", model, "--target", "tflite", "-o", out)
        assert status == 2 and "would overwrite or change" in err


def test_an_output_appears_whole_or_not_at_all(tmp_path):
    (tmp_path / "m.tflite").write_text("old")
    code = (
        "import os, pathlib, sys\nfrom tfrewrite.files import atomic\n"
        "with atomic.written_whole(pathlib.Path(sys.argv[1])) as draft:\n"
        "    draft.write_text('half')\n    os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", code, tmp_path / "m.tflite"]).returncode == -9
    assert (tmp_path / "m.tflite").read_text() == "old"
    for content in ("first", "second"):
        with atomic.written_whole(tmp_path / "folder") as draft:
            draft.mkdir()
            (draft / content).touch()
    assert os.listdir(tmp_path / "folder") == ["second"]


def test_help_imports_no_tensorflow():
    result = subprocess.run([sys.executable, "-X", "importtime", "-m", "tfrewrite", "--help"], capture_output=True)
    assert result.returncode == 0 and b"check" in result.stdout
    assert b"tensorflow" not in result.stderr and b"keras" not in result.stderr


def test_rules_are_listed(run):
    status, out, _ = run("rules", "--target", "tflite", "cosh")
    assert status == 0 and "cosh_via_exp: Cosh" in out
    assert "nearest_via_repeat" in run("rules", "--target", "tpu")[1]
    assert run("rules", "no_such_rule")[0] == 2


def test_to_tflite_reports_quantisation_apart():
    model = cosh_model()
    plain = tfrewrite.to_tflite(model, X)
    assert isinstance(plain, bytes) and tfrewrite.explain(plain).quantization_error is None
    quantised = tfrewrite.to_tflite(
        model,
        X,
        optimizations=[tf.lite.Optimize.DEFAULT],
        representative_dataset=lambda: ([row[None]] for row in X),
        inference_input_type=tf.int8,
    )
    report = tfrewrite.explain(quantised)
    assert Interpreter(model_content=quantised).get_input_details()[0]["dtype"] == np.int8
    assert report.findings[0].max_error < 1e-5 < report.quantization_error < 0.2 and "Quantisation" in str(report)


def test_a_fixed_model_saves_and_loads_still_fixed(lib, tmp_path):
    model = unet(lib)
    model.compile("adam", "mse", metrics=["mae"])
    fixed = tfrewrite.fix(model, "xla", verify=False)
    fixed.fit(IMAGES, normal(4, 2), verbose=0)
    fixed.save(str(tmp_path / "m.keras"))
    loaded = lib.models.load_model(str(tmp_path / "m.keras"))
    assert loaded.jit_compile and int(loaded.optimizer.iterations.numpy()) == 1
    assert_close(*(m.fit(IMAGES, normal(4, 2), shuffle=False, verbose=0).history for m in (loaded, fixed)))

    fresh = unet(lib)
    fixed.save_weights(str(tmp_path / "w.weights.h5"))
    fresh.load_weights(str(tmp_path / "w.weights.h5"))
    assert_close(fresh(IMAGES), fixed(IMAGES))
    unet(lib).save_weights(str(tmp_path / "w.weights.h5"))
    with pytest.raises(tfrewrite.Error, match=r"\.keras"):
        fixed.save(str(tmp_path / "m.h5"))


def test_stored_models_of_format_1_load_in_a_new_process():
    code = f"""
import sys, tfrewrite
tfrewrite.fix
assert "tf_keras" not in sys.modules
import keras, numpy as np, tensorflow as tf, tf_keras
for lib in (keras, tf_keras):
    model = lib.models.load_model({str(STORED)!r} + f"/{{lib.__name__}}-format-1.keras")
    x = np.ones((2, 4, 4, 1), "float32")
    assert np.allclose(model(x), [3, 5]) and model.jit_compile and tfrewrite.explain(model).findings
    model.fit(x, np.ones((2, 2)), verbose=0)
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-2000:]


def test_a_stored_report_of_format_1_opens_whole():
    text = (STORED / "report-format-1.json").read_text()
    assert json.loads(tfrewrite.Report.from_json(text).to_json()) == json.loads(text)
    with pytest.raises(tfrewrite.Error, match="upgrade"):
        tfrewrite.Report.from_json(text.replace('"version": 1', '"version": 99'))


def test_a_module_shares_its_variables(tmp_path):
    module = Scorer(tmp_path)
    fixed = tfrewrite.fix(module, "tflite", inputs=X)
    assert isinstance(fixed, Scorer) and fixed.variables[0] is module.scale
    assert fixed.compare.input_signature == module.compare.input_signature
    assert "Cosh" not in op_types(fixed.compare.get_concrete_function()) | op_types(
        fixed.__call__.get_concrete_function()
    )
    module.scale.assign(3.0)
    assert_close(under_xla(fixed, X)["score"], 3 * np.cosh(X))
