"""Runs the samples of every rule in the real runtimes, and measures their errors."""

import functools
import math
import re
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tensorflow as tf

import tfrewrite
from benchmarks import _isolation, _runtimes
from benchmarks._errors import HEADER, Errors, cells, errors, number
from benchmarks._page import kept_as_csv, table
from tfrewrite.engine.reading import trace
from tfrewrite.engine.registry import installed
from tfrewrite.engine.rule import Definition, Lowering, Rule, Sample
from tfrewrite.engine.sandbox import Sandbox, draws_random_numbers
from tfrewrite.verify.derived import InDouble

_WORST_SHOWN = 3


@dataclass
class Row:
    name: str
    target: str
    ours: Errors = field(default_factory=Errors)
    original: Errors = field(default_factory=Errors)
    #: Ours and the original's, in units of the last place. Ours is infinite if the gradient doesn't compile.
    gradient: tuple[float, float] | None = None


def rule_tables(targets: Sequence[str], pattern: str) -> str:
    def cases() -> Iterator[tuple[str, Callable[[], Row | str | None]]]:
        for rule in installed():
            module = rule.function.__module__.rpartition(".")[2]
            if isinstance(rule, Rule | Lowering) and re.search(pattern, f"{module}/{rule.name}"):
                yield from ((f"{rule.name} ({where})", functools.partial(_row, rule, where)) for where in targets)

    return tables(dict(_isolation.results(cases)), "rules", targets[0])


def tables(results: dict[str, Any], what: str, target: str) -> str:
    """A summary for each target, the worst rows, and all rows. A result that is a string says why there is no row."""
    rows = [row for row in results.values() if isinstance(row, Row)]
    gradients = any(row.gradient for row in rows)

    header = [what, "target", *HEADER, *(["gradient, ULP"] if gradients else [])]

    def listing(chosen: list[Row]) -> list[list[str]]:
        lines = [[f"`{row.name}`", row.target, *cells(row.ours, row.original)] for row in chosen]
        for line, row in zip(lines, chosen if gradients else []):
            line.append(_gradient_cell(*row.gradient) if row.gradient else "")
        return lines

    summary = []
    for where in dict.fromkeys(row.target for row in rows):
        ours, original = zip(*((row.ours.ulp, row.original.ulp) for row in rows if row.target == where))
        spread = [f"{number(pick(ours))} ({number(pick(original))})" for pick in (statistics.median, max)]
        summary.append([where, len(ours), sum(ulp <= 4 for ulp in ours), *spread])
    worst = ", ".join(f"`{row.name}`" for row in sorted(rows, key=lambda row: -row.ours.ulp)[:_WORST_SHOWN])
    left_out = [[name, why] for name, why in results.items() if isinstance(why, str)]
    links = [
        kept_as_csv(f"{what}_{target}", f"All {what}", header, listing(rows)),
        kept_as_csv(f"{what}_{target}_unmeasured", f"The {len(left_out)} not measured", [what, "why"], left_out),
    ]
    parts = [
        table(["target", what, "within 4 ULP", "median ULP", "largest ULP"], summary),
        f"The largest errors are those of {worst}. {'. '.join(links)}.",
    ]
    return "\n\n".join([*parts, _isolation.failures(results)])


def _gradient_cell(ours: float, original: float) -> str:
    return "doesn't compile, as the report says" if ours == math.inf else f"{number(ours)} ({number(original)})"


class _Random(Exception):
    pass


def _row(rule: Definition, target: str) -> Row | str | None:
    """The worst of the rule's samples, or None if the target doesn't need the rule for any."""
    row = None
    for sample in rule.samples:
        if target not in (sample.targets or rule.targets or ("xla", "tpu", "tflite")):
            continue
        specs = _runtimes.specs_of(sample.inputs, sample.shapes)
        subject = tf.function(sample.function, input_signature=specs) if sample.shapes else sample.function
        fixed = tfrewrite.fix(subject, target, inputs=sample.inputs, verify=False)
        if any(finding.rule == rule.name for finding in tfrewrite.explain(fixed).findings):
            row = row or Row(rule.name, target)
            try:
                _add(row, sample, tf.function(subject), fixed, specs)
            except _Random:
                return "These draw random numbers, so there is no error to measure"
    return row


def _add(row: Row, sample: Sample, original: Any, fixed: Any, specs: list[tf.TensorSpec]) -> None:
    def measured(derive: Callable[[Any], Any], narrow: list[np.ndarray], exact: list[np.ndarray]) -> list[Errors]:
        got = _runtimes.runner(row.target, derive(fixed), specs, sample.inputs)(*sample.inputs)
        return [errors(got, exact), errors(narrow, exact)]

    ours, own = measured(lambda function: function, *_references(original, specs, sample))
    row.ours, row.original = row.ours.worst(ours), row.original.worst(own)
    if row.target.startswith("tflite"):
        return
    try:
        narrow, exact = _references(_runtimes.gradient(original.python_function), specs, sample)
    except (LookupError, ValueError, TypeError, tf.errors.OpError):
        return  # The original has no gradient.
    if any(np.any(part) for part in narrow):
        try:
            found = [each.ulp for each in measured(_runtimes.gradient, narrow, exact)]
        except tf.errors.OpError:
            report = tfrewrite.explain(tfrewrite.fix(original, row.target, inputs=sample.inputs))
            if "its gradient doesn't" not in str(report):
                raise
            found = [math.inf, 0.0]
        row.gradient = tuple(map(max, found, row.gradient or found))


def _references(function: Any, specs: list[tf.TensorSpec], sample: Sample) -> list[list[np.ndarray]]:
    """The original's results as it is, and with each op that has a float64 kernel computed by that."""
    graph = trace(lambda *inputs: tf.nest.flatten(function(*inputs)), specs)
    if draws_random_numbers(graph):
        raise _Random
    try:
        narrow = Sandbox(graph).runner()(sample.inputs).outputs
    except tf.errors.InvalidArgumentError:  # Grouped 3-D convolution has a CPU kernel only in XLA.
        narrow = _runtimes.runner("xla", function, specs, sample.inputs)(*sample.inputs)
    try:
        return [narrow, Sandbox(graph).runner(InDouble())(sample.inputs).outputs]
    except tf.errors.OpError:  # Some kernels and TensorLists can't be widened.
        return [narrow, narrow]
