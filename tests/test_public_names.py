"""What is released stays. A name is added here only when it is meant to stay for good."""

import ast
import importlib
import inspect
import logging
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tfrewrite
import tfrewrite_rules
from tfrewrite import cli

PUBLIC = {
    "tfrewrite": "Decline Error Finding MismatchError Report RewriteWarning UnsupportedError check compatible explain "
    "fix freeze rule split to_tflite translates",
    "tfrewrite.extend": "Capabilities Graph Node Rejection Result Sample Target TargetError emit gradient_of lowering "
    "note pipeline rebuild",
    "tfrewrite.extend.arrays": "Masked Padded asarray assert_on_host capacity check_with depends_on elementwise "
    "example_values fails forward_callback host inexact insist is_certain lift lift_callback on_host raises "
    "raises_on_host",
    "tfrewrite.extend.data": "Comparison Conversion Translate Translated",
    "tfrewrite.testing": "check_rule check_sample",
}
PARAMETERS = {
    "fix": "subject target inputs training strict verify rtol atol rules disable fallback cache",
    "check": "subject target inputs tpu_generation",
    "to_tflite": "subject inputs target options",
    "split": "subject target inputs options",
    "freeze": "source folder steps overwrite",
    "compatible": "function converter_target_spec target converter_allow_custom_ops raise_exception fix",
    "rule": "op pattern samples targets canonical companions",
    "translates": "calls samples masked numpy view in_place padded instances",
}


@pytest.mark.parametrize("name", PUBLIC)
def test_names(name):
    module = importlib.import_module(name)
    own = [key for key, value in vars(module).items() if getattr(value, "__module__", "") == name and key[0] != "_"]
    assert sorted(getattr(module, "__all__", own)) == PUBLIC[name].split()
    assert all(hasattr(module, public) for public in PUBLIC[name].split())


@pytest.mark.parametrize("name", PARAMETERS)
def test_parameters(name):
    assert list(inspect.signature(getattr(tfrewrite, name)).parameters) == PARAMETERS[name].split()


def test_the_built_in_rules_import_only_public_names():
    for file in Path(tfrewrite_rules.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "tfrewrite":
                assert {alias.name for alias in node.names} <= set(PUBLIC[node.module].split()), file


def test_options_of_to_tflite_and_fields_of_the_report():
    options = "signatures batch_size recurrent allow_custom_ops optimizations representative_dataset rtol atol".split()
    report = tfrewrite.explain(tfrewrite.to_tflite(tf.exp, np.ones(1, "float32"), **dict.fromkeys(options)))
    assert {"verified", "quantization_error", "file_bytes", "op_count", "interpreter_seconds"} <= set(vars(report))


def test_version(capsys):
    with pytest.raises(SystemExit):
        cli.main(["--version"])
    assert capsys.readouterr().out == f"tfrewrite {tfrewrite.__version__}\n"


def test_the_log_has_each_decision_and_the_traceback_of_a_refusal(caplog):
    @tfrewrite.rule("Cosh")
    def choosy(x):
        raise tfrewrite.Decline("not today")

    with caplog.at_level(logging.DEBUG, "tfrewrite"):
        tfrewrite.fix(tf.cosh, "tflite", inputs=np.ones(3, "float32"), rules=[choosy])
    for text in ("Cosh is rejected", 'raise tfrewrite.Decline("not today")', "rule cosh_via_exp replaces", "passed"):
        assert text in caplog.text
