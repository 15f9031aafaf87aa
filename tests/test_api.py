"""The public functions: their results, their reports, bad input and the stated limits."""

import functools
import importlib.metadata
import json
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_close, in_tflite, normal, op_types

import tfrewrite
from tfrewrite.engine import mender, reading, registry

X = normal(4, 3)


def cosh(x):
    return tf.cosh(x)


def several_problems(x):
    text = tf.strings.regex_replace(tf.strings.as_string(x), "1", "2")
    return tf.cosh(x), tf.strings.to_hash_bucket_strong(text, 7, [1, 2])


def test_a_function_keeps_its_signature_structure_and_jit_compile():
    @tf.function(input_signature=[{"x": tf.TensorSpec([None, 3])}], jit_compile=True)
    def original(batch):
        return {"y": [tf.cosh(batch["x"]), None], "n": tf.shape(batch["x"])[0]}

    fixed = tfrewrite.fix(original, "LiteRT")
    assert fixed.input_signature == original.input_signature and fixed._jit_compile
    tf.nest.assert_same_structure(fixed(batch={"x": X}), original({"x": X}))
    assert "Cosh" in op_types(original.get_concrete_function()) - op_types(fixed.get_concrete_function())


def test_a_concrete_function_keeps_its_python_arguments():
    concrete = tf.function(lambda f, x, scale=2.0, *, y: f(x) * scale - y).get_concrete_function(cosh, X, y=X[0])
    assert_close(in_tflite(tfrewrite.fix(concrete, "tflite"), X, X[1]), 2 * np.cosh(X) - X[1])


def test_examples_specialise_nothing():
    fixed = tfrewrite.fix(lambda x, scale=2.0: tf.cosh(x) * scale, "tflite", inputs=X)
    other = normal(2, 5, 1)
    assert_close(in_tflite(lambda x: fixed(x, scale=3.0), other), 3 * np.cosh(other))


def test_a_function_with_no_signature_is_fixed_when_first_traced():
    fixed = tfrewrite.fix(cosh, "tflite")
    assert "first traced" in str(tfrewrite.explain(fixed))
    assert_close(fixed(X), np.cosh(X))
    assert tfrewrite.explain(fixed).findings[0].max_error is not None
    with pytest.raises(tfrewrite.UnsupportedError):
        tfrewrite.fix(several_problems, "tflite")(X)


def test_a_subject_that_needs_nothing_keeps_its_graph():
    original = tf.function(cosh, input_signature=[tf.TensorSpec([None])])
    fixed = tfrewrite.fix(original, "xla")
    ops = [[op.type for op in f.get_concrete_function().graph.get_operations()] for f in (fixed, original)]
    assert ops[0] == ops[1] and tfrewrite.explain(fixed).ok


def test_check_gives_all_problems_at_once_with_the_users_lines():
    report = tfrewrite.check(several_problems, "tflite", inputs=X)
    line = several_problems.__code__.co_firstlineno
    found = {finding.op: (finding.location, finding.status) for finding in report.findings}
    assert found["Cosh"] == (f"test_api.py:{line + 2}", "fixable") and not report.ok
    assert found["StaticRegexReplace"] == (f"test_api.py:{line + 1}", "unsupported")
    assert found["StringToHashBucketStrong"][1] == "unsupported"
    assert all(f.reason and f.remedy for f in report.findings if f.status == "unsupported")
    assert tfrewrite.Report.from_json(report.to_json()) == report and not json.loads(report.to_json())["ok"]


def test_fix_prints_nothing(capfd):
    tfrewrite.to_tflite(cosh, X)
    with pytest.raises(tfrewrite.UnsupportedError):
        tfrewrite.fix(several_problems, "tflite", inputs=X)
    assert capfd.readouterr() == ("", "")


def test_names_from_the_model_stay_text():
    name = "<script>alert(1)</script>\x1b[2J"
    report = tfrewrite.Report("xla", (tfrewrite.Finding(name, name, "unsupported", name, name, before=name),), name)
    assert "<script" not in report.to_html() + report._repr_html_() and "\x1b" not in str(report)


def test_the_report_says_why_a_rule_or_pattern_did_not_apply():
    @tfrewrite.rule("Cosh")
    def picky(x):
        raise tfrewrite.Decline("not on Fridays")

    @tfrewrite.rule(pattern=lambda x: tf.cosh(x) - 1)
    def minus_one(x):
        return 2 * tf.sinh(x / 2) ** 2

    (finding,) = tfrewrite.explain(tfrewrite.fix(cosh, "tflite", inputs=X, rules=[picky, minus_one])).findings
    reasons = " ".join(finding.not_applied)
    assert "picky declined: not on Fridays" in reasons and "minus_one did not match" in reasons


@pytest.mark.parametrize(
    "call, cause",
    [
        (lambda: tfrewrite.fix(cosh, "gpu"), "tpu.*xla.*tflite"),
        (lambda: tfrewrite.fix(42), "int"),
        (lambda: tfrewrite.fix(tf.Module), "the class Module"),
        (lambda: tfrewrite.fix(tf.function(cosh, [tf.TensorSpec([2])]), inputs=X), r"\(4, 3\).*\(2,\)"),
        (lambda: tfrewrite.fix(cosh, inputs=(X, X)), "doesn't fit"),
        (lambda: tfrewrite.fix(lambda x: x @ x, inputs=X), "can't be traced"),
        (lambda: tfrewrite.fix(cosh, rtol=-1), "rtol"),
        (lambda: tfrewrite.fix(cosh, disable=["typo"]), "typo"),
        (lambda: tfrewrite.fix(cosh, rules=[cosh]), "decorate"),
        (lambda: tfrewrite.check(cosh, "xla"), "no input signature"),
        (lambda: tfrewrite.explain(cosh), "not a result"),
        (lambda: tfrewrite.to_tflite(cosh, X, "xla"), "TFLite target"),
        (lambda: tfrewrite.rule(cosh), "either an op or a pattern"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(tfrewrite.Error, match=cause):
        call()


def test_bad_models_name_their_cause(lib):
    unbuilt = lib.Sequential([lib.layers.Dense(2)])
    for inputs in (None, X):
        with pytest.raises(tfrewrite.Error, match="not built"):
            tfrewrite.fix(unbuilt, inputs=inputs)
    assert not unbuilt.built and not unbuilt.layers[0].weights
    with pytest.raises(tfrewrite.Error, match=r"\(4, 3\)"):
        tfrewrite.fix(lib.Sequential([lib.Input((5,)), lib.layers.Dense(2)]), inputs=X)


def test_keras_on_another_back_end_is_refused(monkeypatch):
    import keras

    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2)])
    monkeypatch.setattr(keras.backend, "backend", lambda: "jax")
    with pytest.raises(tfrewrite.Error, match="jax"):
        tfrewrite.fix(model)


def test_a_package_that_is_not_installed_says_so(monkeypatch):
    monkeypatch.setattr(importlib.metadata, "entry_points", lambda group: [])
    with pytest.raises(tfrewrite.Error, match="not installed"):
        registry.installed.__wrapped__()


def test_the_optional_libraries_are_not_needed():
    code = """
import sys
sys.modules.update(dict.fromkeys(["scipy", "sklearn", "PIL", "pandas", "cv2", "ai_edge_litert"]))
import numpy as np, tensorflow as tf, tfrewrite
x = np.ones(3, "float32")
tfrewrite.to_tflite(lambda x: tf.cosh(tf.numpy_function(np.tanh, [x], x.dtype)), x)
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-2000:]


def test_nesting_past_the_limit_is_refused():
    def nested(depth):
        inner = cosh if depth == 0 else nested(depth - 1)
        function = tf.function(lambda x: inner(x), autograph=False)
        return function.get_concrete_function(X)

    assert tfrewrite.explain(tfrewrite.fix(nested(reading.MAX_NESTING - 4), "tflite", inputs=X)).findings
    with pytest.raises(tfrewrite.Error, match=f"more than {reading.MAX_NESTING} deep"):
        tfrewrite.fix(nested(reading.MAX_NESTING + 1), "tflite", inputs=X)


def test_a_graph_past_the_limit_is_refused_before_it_is_read():
    function = tf.function(cosh).get_concrete_function(X)
    for times in (25, 100, 300):
        repeated = lambda x, f=function, n=times: functools.reduce(lambda y, _: f(y), range(n), x)
        function = tf.function(repeated, autograph=False).get_concrete_function(X)
    with pytest.raises(tfrewrite.Error, match=f"more than {reading.MAX_NODES:,} ops"):
        tfrewrite.fix(function, "tflite")


def test_rewrites_past_the_depth_limit_are_refused():
    @tfrewrite.rule("Cosh")
    def endless(x):
        return tf.cosh(x[None])[0]

    with pytest.raises(tfrewrite.UnsupportedError, match=f"more than {mender.MAX_REWRITE_DEPTH} rewrites deep"):
        tfrewrite.fix(cosh, "tflite", inputs=X, rules=[endless], disable=["cosh_via_exp"])
