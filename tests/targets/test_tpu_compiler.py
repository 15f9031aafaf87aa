"""`check(..., tpu_generation=...)`. The tests of the real compiler skip without it: see docs/targets.md."""

import importlib.util
import os
import re

import pytest
import tensorflow as tf
import tpu_models
from helpers import normal

import tfrewrite
from tfrewrite.targets.tpu import compiler

needs_compiler = pytest.mark.skipif(
    not os.environ.get(compiler.PYTHON_VARIABLE) and not importlib.util.find_spec("libtpu"),
    reason="needs the tpu-compiler extra",
)


def stand_in(tmp_path, monkeypatch, script):
    """A program in the place of the compiler's Python. Its fourth argument is the file for the answer."""
    program = tmp_path / "python"
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    monkeypatch.setenv(compiler.PYTHON_VARIABLE, str(program))


@needs_compiler
@pytest.mark.parametrize("generation", compiler.CHIPS)
def test_the_memory_of_each_chip_is_what_the_compiler_says(generation):
    huge = "tensor<200000x200000xf32>"
    program = f"func.func @main(%x: {huge}) -> {huge} {{ %y = stablehlo.tanh %x : {huge}\n return %y : {huge} }}"
    with pytest.raises(compiler.TargetError, match=f"{compiler.CHIPS[generation].gibibytes}G"):
        compiler.Compiler(generation).estimate(program)


@needs_compiler
def test_memory_and_time_are_reported():
    report = tfrewrite.check(lambda x: tf.tanh(x), "tpu", inputs=normal(1024, 1024), tpu_generation="V5E")
    assert report.ok and "compiler for TPU v5e" in report.judge
    (note,) = report.notes
    assert re.search(r"\(1024, 1024\), needs 8\.\d+ MiB of the 15.75 GiB .* estimates [\d.]+ µs", note)


@needs_compiler
def test_a_train_step_is_compiled_as_it_would_be_fixed(lib):
    report = tfrewrite.check(tpu_models.upsampler(lib), "tpu", inputs=tpu_models.IMAGES, tpu_generation="v6e")
    assert [finding.status for finding in report.findings] == ["fixable"]
    assert any("train_step" in note and "31.25 GiB" in note for note in report.notes)


def test_the_compiler_is_kept_from_the_network(tmp_path, monkeypatch):
    monkeypatch.setenv("TPU_SKIP_MDS_QUERY", "0")
    answer = f"""echo '{{"bytes": {20 << 30}, "seconds": 1}}' > "$4" """
    stand_in(tmp_path, monkeypatch, f"env > {tmp_path}/env; cat > {tmp_path}/program; {answer}")
    (finding,) = tfrewrite.check(lambda x: tf.tanh(x), "tpu", inputs=normal(2), tpu_generation="v5e").findings
    assert finding.status == "unsupported" and "needs 20.00 GiB of the 15.75 GiB" in finding.reason
    assert "stablehlo.tanh" in (tmp_path / "program").read_text()
    wanted = {"TPU_SKIP_MDS_QUERY=1", "JAX_PLATFORMS=cpu", "TPU_WORKER_HOSTNAMES=localhost"}
    assert wanted | {"TPU_ACCELERATOR_TYPE=v5litepod-4"} <= set((tmp_path / "env").read_text().splitlines())


def test_a_compiler_that_is_missing_is_an_error_and_no_finding(tmp_path, monkeypatch):
    stand_in(tmp_path, monkeypatch, "echo \"No module named 'jax'\" >&2; exit 1")
    with pytest.raises(tfrewrite.Error, match=r"No module named 'jax'.*pip install 'jax\[tpu\]'"):
        tfrewrite.check(lambda x: tf.tanh(x), "tpu", inputs=normal(2), tpu_generation="v5e")


@pytest.mark.parametrize(("target", "generation", "message"), [("tpu", "v9", "'v5e'"), ("xla", "v5e", "goes with")])
def test_a_bad_generation_is_an_error(target, generation, message):
    with pytest.raises(tfrewrite.Error, match=message):
        tfrewrite.check(tf.tanh, target, inputs=normal(2), tpu_generation=generation)
