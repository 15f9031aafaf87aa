"""Files for TFLite Micro, run in its real interpreter, in the arena that the report gives."""

import os
import subprocess

import keras
import numpy as np
import pytest
import small_devices
import tensorflow as tf
from helpers import assert_close, normal
from small_files import answers, dtypes, noise, rows

import tfrewrite
from tfrewrite import cli
from tfrewrite.files import c_array
from tfrewrite.targets.tflite_micro import runtime, table, write_table

X = normal(100, 8)
_IN_INTEGERS = "gru causal_attention bytes_in upsampling volumes log_mel heading masked_words_as_floats".split()


def on_micro(content, samples):
    return answers(content, samples, tfrewrite.explain(content).arena_bytes)


def _cases(names, quick):
    return [name if name in quick else pytest.param(name, marks=pytest.mark.slow) for name in names]


@pytest.mark.parametrize("name", _cases(small_devices.CASES, {"causal_attention", "upsampling"}))
def test_models_in_float(name):
    model, samples = small_devices.CASES[name]()
    content = tfrewrite.to_tflite(model, samples[:1], "tflite-micro")
    assert tfrewrite.explain(content).verified
    assert_close(on_micro(content, samples[80:]), model(samples[80:]), atol=2e-4)


@pytest.mark.parametrize("name", _cases(_IN_INTEGERS, {"heading"}))
def test_models_in_integers(name):
    model, samples = small_devices.CASES[name]()
    content = tfrewrite.to_tflite(model, samples[:1], "tflite-micro", representative_dataset=rows(samples[:80]))
    assert "float32" not in dtypes(content)
    assert noise(on_micro(content, samples[80:]), model(samples[80:])) < 0.1


def test_a_table_of_16_bits_is_gathered_in_two_halves():
    wide = {"inference_input_type": tf.int16, "inference_output_type": tf.int16}
    function = lambda x: tf.math.log(tf.abs(x) + 1e-3)
    content = tfrewrite.to_tflite(function, X[:1], "tflite-micro", representative_dataset=rows(X), **wide)
    assert noise(on_micro(content, X), function(X)) < 0.05


def test_the_arena_is_not_much_larger_than_it_must_be():
    content = tfrewrite.to_tflite(lambda x: tf.exp(x) * x, normal(1, 5000), "tflite-micro")
    report = tfrewrite.explain(content)
    assert f"arena of {report.arena_bytes:,} bytes" in str(report)
    assert tfrewrite.Report.from_json(report.to_json()) == report
    with pytest.raises(RuntimeError):
        answers(content, normal(1, 5000), report.arena_bytes - 5000)


def test_a_streaming_model_keeps_its_state():
    model = keras.Sequential([keras.Input((1, 2), batch_size=1), keras.layers.GRU(3, stateful=True)])
    content, steps = tfrewrite.to_tflite(model, target="tflite-micro"), normal(4, 1, 2)
    assert_close(on_micro(content, steps), np.concatenate([model(step[None]) for step in steps]), atol=1e-5)


def test_without_the_interpreter_the_table_judges_and_the_report_says_so(monkeypatch):
    model, samples = small_devices.CASES["causal_attention"]()
    with monkeypatch.context() as patch, pytest.warns(tfrewrite.RewriteWarning, match="unverified in TFLite Micro"):
        patch.setattr(runtime, "available", lambda: False)
        content = tfrewrite.to_tflite(model, samples[:1], "tflite-micro")
    report = tfrewrite.explain(content)
    assert "a table of the kernels" in report.judge and report.arena_bytes is None and not report.verified
    assert_close(answers(content, samples[:3], 1 << 20), model(samples[:3]), atol=2e-4)


@pytest.mark.slow
def test_the_installed_interpreter_has_every_kernel_of_the_table():
    found = write_table.generated()["kernels"]
    assert all(set(kinds) <= set(found[name]) for name, kinds in table.stored()["kernels"].items())


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (lambda x: tf.argmax(x, 1), {}, "return int32"),
        (lambda x: tf.boolean_mask(x, x > 0), {}, "Not all of it can run"),
        (lambda x: -x, {"optimizations": [tf.lite.Optimize.DEFAULT]}, "Pass a `representative_dataset`"),
    ],
)
def test_refusals(function, options, message):
    with pytest.raises(tfrewrite.Error, match=message):
        tfrewrite.to_tflite(function, X[:1], "tflite-micro", **options)


@pytest.fixture
def command(tmp_path):
    model = keras.Sequential([keras.Input((8,)), keras.layers.Dense(4, "selu"), keras.layers.Softmax()])
    model.save(tmp_path / "m.keras")
    np.save(tmp_path / "x.npy", X)
    return model, ["fix", str(tmp_path / "m.keras"), "--target", "tflite-micro", "--inputs", str(tmp_path / "x.npy")]


def test_the_array_compiles_and_holds_the_model(tmp_path, command):
    model, arguments = command
    assert cli.main([*arguments, "--quantize", "int8", "-o", str(tmp_path / "2 wörds-*.cc")]) == 0
    (tmp_path / "main.cc").write_text("""
        #include <cstdio>
        #include "2 wörds-*.h"
        struct Resolver {
          unsigned count = 0;
          #define OP(name) int Add##name() { std::fputs(#name " ", stderr); return ++count > model_2_w_rds_op_count; }
          OP(Add) OP(Cast) OP(FullyConnected) OP(Gather) OP(Softmax)
        };
        int main() {
          Resolver resolver;
          std::fwrite(model_2_w_rds_data, 1, model_2_w_rds_data_size, stdout);
          bool added = model_2_w_rds_add_ops(resolver);
          std::fprintf(stderr, "%u", model_2_w_rds_arena_size);
          return !added || resolver.count != model_2_w_rds_op_count;
        }""")
    flags = ["-std=c++17", "-Wall", "-Werror", "-o", "main", "main.cc", "2 wörds-*.cc"]
    subprocess.run([os.environ.get("CXX", "c++"), *flags], cwd=tmp_path, check=True)
    run = subprocess.run([tmp_path / "main"], capture_output=True, check=True)
    *added, arena = run.stderr.decode().split()
    assert added == ["Add", "Cast", "FullyConnected", "Gather", "Softmax"]
    assert noise(answers(run.stdout, X, int(arena)), model(X)) < 0.1


def test_a_header_of_the_users_is_not_replaced(tmp_path, command, capfd):
    (tmp_path / "model.h").write_text("mine")
    assert cli.main([*command[1], "-o", str(tmp_path / "model.cc")]) == 2
    assert "which tfrewrite didn't write" in capfd.readouterr().err
    assert (tmp_path / "model.h").read_text() == "mine" and not (tmp_path / "model.cc").exists()


def test_the_resolvers_methods_are_spelt_as_in_tflite_micro():
    names = "CONV_2D BATCH_MATMUL BATCH_TO_SPACE_ND CUMSUM L2_NORMALIZATION PADV2 SELECT_V2 RELU6 SPLIT_V ADD_N".split()
    assert [c_array.method_of(name).removeprefix("Add") for name in names] == (
        "Conv2D BatchMatMul BatchToSpaceNd CumSum L2Normalization PadV2 SelectV2 Relu6 SplitV AddN".split()
    )
