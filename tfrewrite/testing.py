"""The test that every built-in rule passes, for the authors of other rules."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

import tfrewrite
from tfrewrite.engine.registry import installed
from tfrewrite.engine.rule import Definition, Sample, Translation

# Where a rule must fire unless it, or its sample, names targets: on at least one of these.
_USUAL_TARGETS = ("xla", "tpu", "tflite")


def check_rule(rule: Definition) -> None:
    """Fixes each of the rule's samples for real, with every check on, and asserts that this rule did the fixing."""
    assert rule.samples, f"the rule {rule.name} declares no samples"
    for sample in rule.samples:
        check_sample(rule, sample)


def check_sample(rule: Definition, sample: Sample) -> None:
    required = sample.targets or rule.targets
    fired = dict(_fixed_by(rule, sample, required or _USUAL_TARGETS))
    missed = [target for target, done in fired.items() if not done]
    assert not missed if required else len(missed) < len(fired), f"the rule {rule.name} did not fire for {missed}"


def _fixed_by(rule: Definition, sample: Sample, targets: tuple[str, ...]) -> Iterator[tuple[str, bool]]:
    for target in targets:
        translated: list[bool] = []
        own = [_watched(rule, translated)] if isinstance(rule, Translation) else [] if rule in installed() else [rule]
        report = tfrewrite.explain(tfrewrite.fix(_subject(sample), target, inputs=sample.inputs, rules=own))
        assert report.checks, f"no check could run for {target}:\n{report}"
        yield target, any(translated) or any(finding.rule == rule.name for finding in report.findings)


def _watched(translation: Translation, used: list[bool]) -> Translation:
    """A finding names the rule that replaced the whole callback, not each translation that went into it."""

    @functools.wraps(translation.function)
    def function(*args: Any, **kwargs: Any) -> Any:
        result = translation.function(*args, **kwargs)
        used.append(True)
        return result

    return dataclasses.replace(translation, function=function)


def _subject(sample: Sample) -> Any:
    if sample.shapes is None:
        return sample.function
    specs = [tf.TensorSpec(shape, tf.constant(x).dtype) for shape, x in zip(sample.shapes, sample.inputs)]
    return tf.function(sample.function, input_signature=specs)
