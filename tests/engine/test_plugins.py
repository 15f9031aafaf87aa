"""Rules from other packages, and the test that their authors are given."""

import importlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_close, normal, op_types, under_xla

import tfrewrite
from tfrewrite import testing
from tfrewrite.engine import registry
from tfrewrite.extend import Sample

X = normal(4, 3)


@pytest.fixture
def on_path(monkeypatch):
    """Makes the packages in a folder count as installed."""

    def on_path(folder):
        monkeypatch.syspath_prepend(folder)
        registry.installed.cache_clear()

    yield on_path
    registry.installed.cache_clear()


@pytest.fixture(scope="module")
def example_plugin(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin")
    source = shutil.copytree(Path(__file__).parents[2] / "examples" / "plugin", folder / "source")
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-index", "--no-build-isolation"]
    subprocess.run([*install, "--target", folder / "site", source], check=True)
    return folder / "site"


def write_plugin(folder, name, source):
    (folder / f"{name}.py").write_text(source)
    metadata = folder / f"{name}-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(f"[tfrewrite.rules]\n{name} = {name}\n")


def rule_named(name):
    return f"import tfrewrite\n\n@tfrewrite.rule('Cosh')\ndef {name}(x):\n    return x\n"


def rules_used(function, target):
    return {finding.rule for finding in tfrewrite.explain(tfrewrite.fix(function, target, inputs=X)).findings}


def test_the_example_plugin_is_installed_and_used(example_plugin, on_path):
    on_path(example_plugin)
    plugin = importlib.import_module("example_rules")
    assert rules_used(lambda x: tf.cosh(x) + plugin.sech(x), "tflite") == {"example_cosh", "example_sech"}
    assert_close(under_xla(tfrewrite.fix(plugin.luma, "xla"), X), plugin.luma(X))
    for rule in (plugin.example_cosh, plugin.example_sech, plugin.example_rgb_to_yiq):
        assert rule in registry.installed()
        testing.check_rule(rule)


def test_the_example_plugin_adds_a_target(example_plugin, on_path):
    on_path(example_plugin)
    seen = []

    @tfrewrite.rule("Sinh", targets="small-chip")
    def watching(x, *, target):
        seen.append((target == "small-chip", target.float64))
        raise tfrewrite.Decline("it only looks")

    with pytest.warns(tfrewrite.RewriteWarning, match="unverified in the runtime of small-chip"):
        fixed = tfrewrite.fix(lambda x: tf.sinh(x), "small-chip", inputs=X, rules=[watching])
    assert set(seen) == {(True, False)} and "Sinh" not in op_types(fixed.get_concrete_function(X))
    assert_close(fixed(X), np.sinh(X))


def test_the_names_in_targets_are_checked():
    assert tfrewrite.rule("Cosh", targets="LiteRT")(tf.cosh).targets == ("tflite",)
    with pytest.raises(tfrewrite.Error, match="unknown target 'tflight'"):
        tfrewrite.rule("Cosh", targets="tflight")(tf.cosh)


def test_outside_plugins_can_be_turned_off(example_plugin, on_path, monkeypatch):
    monkeypatch.setitem(os.environ, "TFREWRITE_NO_PLUGINS", "1")
    on_path(example_plugin)
    assert rules_used(lambda x: 1 / tf.cosh(x), "tflite") == {"cosh_via_exp"}


def test_a_broken_plugin_is_named_and_the_rest_go_on(tmp_path, on_path):
    write_plugin(tmp_path, "a_broken", "import no_such_module")
    write_plugin(tmp_path, "b_sound", rule_named("sound_rule"))
    on_path(tmp_path)
    with pytest.warns(UserWarning, match="a_broken.*no_such_module"):
        assert {"sound_rule", "cosh_via_exp"} <= {rule.name for rule in registry.installed()}


def test_a_name_used_twice_names_both(tmp_path, on_path):
    write_plugin(tmp_path, "copycat", rule_named("cosh_via_exp"))
    on_path(tmp_path)
    with pytest.raises(tfrewrite.Error, match="cosh_via_exp.*copycat.*tfrewrite_rules.ops.math.hyperbolic"):
        tfrewrite.fix(tf.cosh, "tflite", inputs=X)


def test_check_rule_fails_for_a_wrong_an_idle_or_an_untested_rule():
    def square(x):
        return 1 + x * x / 2

    def through_numpy(x):
        return tf.numpy_function(np.cosh, [x], x.dtype)

    for rule, cause in [
        (tfrewrite.rule("Cosh", samples=[Sample(tf.cosh, X, targets="tflite")])(square), "did not fire"),
        (tfrewrite.rule("Cosh", samples=[Sample(tf.sin, X)])(square), "did not fire"),
        (tfrewrite.rule("Cosh")(square), "no samples"),
        (tfrewrite.translates("numpy.sinc", samples=[Sample(through_numpy, X, targets="xla")])(square), "did not fire"),
    ]:
        with pytest.raises(AssertionError, match=cause):
            testing.check_rule(rule)
    with pytest.raises(tfrewrite.MismatchError):
        testing.check_rule(tfrewrite.translates("numpy.cosh", samples=[Sample(through_numpy, X)])(square))
