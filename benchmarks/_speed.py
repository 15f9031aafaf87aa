"""Times each rewritten workload beside TensorFlow's own kernel."""

import functools
import re
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import tensorflow as tf

import tfrewrite
from benchmarks import _isolation, _runtimes
from benchmarks._page import kept_as_csv, table
from benchmarks._timing import duration, least_times
from benchmarks._workloads import FAMILIES, Workload
from tfrewrite._tf import deterministic_ops

_SCALES = (1, 10)
_WORST_ALLOWED = 10
# Below this, the clock and the correction for an empty call are no longer exact.
_LEAST_TIME = 1e-5


@dataclass
class Timing:
    own: float
    rewritten: float

    @property
    def ratio(self) -> float:
        return self.rewritten / self.own


@dataclass
class Row:
    family: str
    name: str
    size: str
    rules: str
    timings: list[Timing]


def tables(targets: Sequence[str], pattern: str, causes: dict[str, str]) -> str:
    """A workload is timed for the first of the `targets` that needs a rewrite. `causes` explain the slow ones."""

    def cases() -> Iterator[tuple[str, Callable[[], Row | str]]]:
        for family, workload in _workloads(pattern, gradients="xla" in targets):
            yield workload.name, functools.partial(_row, family, workload, targets)

    results = dict(_isolation.results(cases))
    rows = [row for row in results.values() if isinstance(row, Row)]
    parts = [_summary(rows), _slowest(rows, causes), _details(rows, targets[0])] if rows else []
    for why in dict.fromkeys(result for result in results.values() if isinstance(result, str)):
        parts.append(f"{why}: {', '.join(name for name, result in results.items() if result == why)}.")
    return "\n\n".join(filter(None, [*parts, _isolation.failures(results)]))


def _workloads(pattern: str, *, gradients: bool) -> Iterator[tuple[str, Workload]]:
    for family, workloads in FAMILIES.items():
        for workload in workloads:
            training = replace(workload, name=f"{workload.name}_grad", function=_gradient(workload.function))
            for each in [workload, training] if gradients and workload.trains else [workload]:
                if re.search(pattern, f"{family}/{each.name}"):
                    yield family, each


def _gradient(function: Callable[..., Any]) -> Callable[..., Any]:
    """Scaled by a number from the input: a linear op's gradient would else be a constant, and be folded away."""

    def scaled(*arguments: tf.Tensor) -> list[tf.Tensor]:
        scale = tf.stop_gradient(2 + tf.tanh(tf.cast(tf.reshape(arguments[0], [-1])[0], tf.float32)))
        return [y * tf.cast(scale, y.dtype) for y in tf.nest.flatten(function(*arguments)) if y.dtype.is_floating]

    return _runtimes.gradient(scaled)


def _row(family: str, workload: Workload, targets: Sequence[str]) -> Row | str:
    """Or why there is none."""
    for target in targets:
        try:
            if rules := _rules(fixed := _fixed(workload, target, 1)):
                timings = [
                    _timing(workload, target, k, fixed if k == 1 else _fixed(workload, target, k)) for k in _SCALES
                ]
                return Row(
                    family, workload.name, workload.size, rules + (" (for `tpu`)" if target == "tpu" else ""), timings
                )
        except tfrewrite.UnsupportedError:
            return "These are refused, and are not counted"
    return "These need no rewrite, and are not counted"


def _fixed(workload: Workload, target: str, k: int) -> Any:
    specs = _runtimes.specs_of(workload.inputs(k))
    subject = tf.function(lambda *a: workload.function(*a), input_signature=specs, autograph=False)
    return tfrewrite.fix(subject, target, verify=False, training=False)


def _rules(fixed: Any) -> str:
    names = dict.fromkeys(finding.rule for finding in tfrewrite.explain(fixed).findings if finding.rule)
    return ", ".join(f"`{name}`" for name in names)


def _timing(workload: Workload, target: str, k: int, fixed: Any) -> Timing:
    arguments = workload.inputs(k)
    specs = _runtimes.specs_of(arguments)
    own, _ = _prepared(None, workload.function, specs, arguments)
    with deterministic_ops():  # The threads of CropAndResizeGradImage race, and lose updates.
        _, wanted = _prepared(None, workload.function, specs, arguments)
    rewritten, got = _prepared(target, fixed, specs, arguments)
    for a, b in zip(got, wanted, strict=True):
        if a.shape != b.shape or not np.allclose(a, b, rtol=1e-3, atol=1e-3 * np.abs(b).mean()):
            raise ValueError("it gives other values than TensorFlow's kernel")
    own_time, own_empty, new_time, new_empty = least_times(own, _empty(None), rewritten, _empty(target), seconds=0.1)
    return Timing(max(own_time - own_empty, _LEAST_TIME), max(new_time - new_empty, _LEAST_TIME))


def _prepared(
    target: str | None, function: Callable[..., Any], specs: Sequence[tf.TensorSpec], arguments: Sequence[Any]
) -> tuple[Callable[[], object], list[np.ndarray]]:
    """A call that copies nothing in or out, and its result."""
    if target == "tflite":
        lite = _runtimes.Lite(_runtimes.converted(function, specs), arguments)
        return lite.invoke, lite()
    concrete, tensors = _runtimes.traced(function, specs, xla=target is not None), [*map(tf.constant, arguments)]
    return lambda: concrete(*tensors), [np.asarray(y) for y in concrete(*tensors)]


@functools.cache
def _empty(target: str | None) -> Callable[[], object]:
    one = [np.ones(1, "float32")]
    return _prepared(target, tf.negative, _runtimes.specs_of(one), one)[0]


def _summary(rows: list[Row]) -> str:
    def line(name: str, members: list[Row]) -> list[object]:
        means = [statistics.geometric_mean(row.timings[i].ratio for row in members) for i in range(len(_SCALES))]
        worst = max(timing.ratio for row in members for timing in row.timings)
        return [name, len(members), *map(_times, [*means, worst])]

    groups = {family: [row for row in rows if row.family == family] for family in FAMILIES}
    lines = [line(name, members) for name, members in {**groups, "**all**": rows}.items() if members]
    return table(["family", "workloads", "geometric mean, real size", "at ten times the size", "worst"], lines)


def _slowest(rows: list[Row], causes: dict[str, str]) -> str:
    lines = [
        [row.name, *(_times(timing.ratio) for timing in row.timings), _cause(row.name, causes)]
        for row in rows
        if any(timing.ratio > _WORST_ALLOWED for timing in row.timings)
    ]
    return table([f"above {_WORST_ALLOWED}×", "real size", "ten times", "why"], lines) if lines else ""


def _cause(name: str, causes: dict[str, str]) -> str:
    return next((cause for pattern, cause in causes.items() if re.fullmatch(pattern, name)), "not known")


def _details(rows: list[Row], target: str) -> str:
    def cells(timing: Timing) -> tuple[str, str]:
        return duration(timing.own), _times(timing.ratio)

    lines = [[row.name, row.size, row.rules, *sum(map(cells, row.timings), ())] for row in rows]
    header = ["workload", "real size", "rules", "kernel", "ratio", "kernel, ten times", "ratio, ten times"]
    return kept_as_csv(f"speed_{target}", "Every workload", header, lines)


def _times(ratio: float) -> str:
    return f"{ratio:.2g}×" if ratio < 9.95 else f"{ratio:.0f}×"
