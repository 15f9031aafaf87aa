"""Collects what a session finds and does, and writes it up as a report."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import Any

import tensorflow as tf

from tfrewrite.driver.checker import Verdict
from tfrewrite.driver.program import Options
from tfrewrite.engine import front_end
from tfrewrite.engine.analysis.listing import listing
from tfrewrite.engine.graph import Node, Value
from tfrewrite.engine.outcome import Change, Problem
from tfrewrite.report.errors import Error, MismatchError, UnsupportedError
from tfrewrite.report.findings import FIXED, ON_HOST, UNSUPPORTED, Finding, Report
from tfrewrite.report.notes import Caution, Unverified, located
from tfrewrite.targets.base import Target, TargetError
from tfrewrite.verify import wider
from tfrewrite.verify.rewrites import Measurement

WHOLE = "(whole function)"
_WIDER_TOLERANCE = "pass a wider rtol= or atol= if this difference is acceptable"
_RANKING = ("ArgMax", "ArgMin", "CombinedNonMaxSuppression", "NonMaxSuppression", "TopK")
_NEAR_TIES = (
    ". Among scores that are all but equal, as an untrained model's are, rounding picks the winner: "
    "then check with trained weights and real `inputs`"
)
_HARMLESS = ", which does no harm where the pipeline runs in this process, as on a TPU's own machine"
_GRAVITY = {FIXED: 0, ON_HOST: 1, UNSUPPORTED: 2}


class Ledger:
    """Holds one finding for each op and place, however many traces meet it."""

    def __init__(self, target: Target, options: Options) -> None:
        self._target = target
        self._verifies = options.verify
        self._has_fallback = options.fallback is not None
        self._findings: dict[tuple[str, str], Finding] = {}
        self._mismatches: set[tuple[str, str]] = set()
        #: Each text, with the note of the gravest kind that had it.
        self._notes: dict[str, str] = {}
        self._checks: dict[str, None] = {}
        #: What was raised, if a bug is among the reasons for a refusal.
        self._bug: BaseException | None = None

    def changed(self, change: Change, measurement: Measurement | None) -> None:
        for node, rejection in change.mended.items():
            op, location = node.origin.op.type, node.origin.location
            details = {} if (op, location) in self._findings else _details(change, node)
            self.fixed(op, location, change.definition.name, rejection.reason, measurement, **details)
        location = next(iter(change.mended)).origin.location
        self.note(*(located(note, location) for note in change.notes))
        if measurement is not None:
            op = next(iter(change.mended)).origin.op.type
            self.note(*wider.notes(f"{location}: the rewrite of {op}", measurement.differences), *measurement.notes)

    def fixed(
        self, op: str, location: str, rule: str, reason: str, measurement: Measurement | None, **details: Any
    ) -> None:
        error, tolerance = (measurement.error, measurement.tolerance) if measurement else (None, None)
        earlier = self._findings.get((op, location))
        if earlier is None:
            self._findings[op, location] = Finding(op, location, FIXED, rule, reason, error, tolerance, **details)
        elif earlier.status == FIXED and error is not None and error >= (earlier.max_error or 0.0):
            self._findings[op, location] = dataclasses.replace(earlier, max_error=error, tolerance=tolerance)

    def whole(self, name: str, verdict: Verdict) -> None:
        if isinstance(verdict.failure, TargetError):
            self.unsupported(WHOLE, name, str(verdict.failure), "")
        elif verdict.failure is not None:
            op, location = verdict.origin.place if verdict.origin else (WHOLE, name)
            reason = f"it passes alone, but from here on {name} fails: " if verdict.origin else ""
            remedy = "use other ops here" if verdict.origin else "fix its parts one by one to find the cause"
            remedy += f", or {_WIDER_TOLERANCE}" if verdict.failure.in_numbers else ""
            mismatch = getattr(verdict.failure, "refusal", None) is None
            remedy += _NEAR_TIES if mismatch and op.startswith(_RANKING) else ""
            self.unsupported(op, location, f"{reason}{verdict.failure}", remedy, mismatch=mismatch)
        self.checked(verdict.passed.checks)
        self.note(*verdict.passed.notes)
        # Changes that have no check of their own get the error of the whole.
        for key, finding in self._findings.items():
            if verdict.measurement and finding.status == FIXED and finding.tolerance is None:
                self._findings[key] = dataclasses.replace(
                    finding, max_error=verdict.measurement.error, tolerance=verdict.measurement.tolerance
                )

    def hosted(self, problem: Problem) -> None:
        node = problem.node
        self.on_host(*node.origin.place, problem.describe(), _crossing(node), before=listing([node]))

    def on_host(self, op: str, location: str, reason: str, crossing: str, before: str = "") -> None:
        earlier = self._findings.get((op, location))
        if earlier is None or earlier.status == FIXED:
            self._findings[op, location] = Finding(op, location, ON_HOST, reason=reason, remedy=crossing, before=before)

    def restate(self, finding: Finding, outcome: str) -> None:
        if not self._has_fallback:
            self._findings.setdefault((finding.op, finding.location), finding)
        else:
            self.on_host(finding.op, finding.location, finding.reason, outcome, finding.before)

    def problem(self, problem: Problem) -> None:
        op = problem.node.origin.op.type
        reason = (
            problem.describe() if op == problem.node.type else f"it became {problem.node.type}: {problem.describe()}"
        )
        self._bug = self._bug or problem.bug
        mismatch = any(failure.mismatch for failure in problem.failures)
        self.unsupported(
            op,
            problem.node.origin.location,
            reason,
            _remedy(problem),
            node=problem.node,
            mismatch=mismatch,
            is_metric=getattr(problem.node.origin.owner, "is_metric", False),
        )

    def unsupported(
        self,
        op: str,
        location: str,
        reason: str,
        remedy: str,
        *,
        mismatch: bool = False,
        node: Node | None = None,
        is_metric: bool = False,
    ) -> None:
        obstacle = None if is_metric and self._target.trains else self._target.why_not_on_host(node)
        if obstacle is None and not self._has_fallback:
            remedy = f'{remedy}{remedy and "; or "}pass fallback="host" to leave it on the host'
            remedy += _HARMLESS if self._target.capabilities.is_host else ""
        elif obstacle is not None and self._has_fallback:
            remedy = f"{remedy}{remedy and '; '}it can't stay on the host, because {obstacle}"
        before = listing([node]) if node else ""
        earlier = self._findings.get((op, location))
        if earlier is None or earlier.status != UNSUPPORTED:
            self._findings[op, location] = Finding(
                op, location, UNSUPPORTED, reason=reason, remedy=remedy, before=before
            )
            if mismatch:
                self._mismatches.add((op, location))

    def note(self, *notes: str) -> None:
        """Each keeps its kind: see `tfrewrite.report.notes`."""
        for note in notes:
            if type(self._notes.get(note, "")) is str:
                self._notes[str(note)] = note

    @property
    def notes(self) -> list[str]:
        return list(self._notes.values())

    def warnings(self) -> list[str]:
        """The notes that the user must not miss. Whoever turned the checks off knows that nothing was checked."""
        return [note for note in self.notes if isinstance(note, (Caution, Unverified) if self._verifies else Caution)]

    def has_measured(self, node: Node) -> bool:
        finding = self._findings.get((node.origin.op.type, node.origin.location))
        return finding is not None and finding.tolerance is not None

    def checked(self, checks: Iterable[str]) -> None:
        self._checks.update(dict.fromkeys(checks))

    def absorb(self, other: Ledger) -> None:
        for key, finding in other._findings.items():
            if (
                key not in self._findings
                or _GRAVITY[finding.status] > _GRAVITY[self._findings[key].status]
                or finding.status == UNSUPPORTED
            ):
                self._findings[key] = finding
        self._mismatches |= other._mismatches
        self._bug = self._bug or other._bug
        self.note(*other.notes)
        self._checks.update(other._checks)

    def left_undone(self) -> list[Finding]:
        return [finding for finding in self._findings.values() if finding.status != FIXED]

    def report(self) -> Report:
        findings = tuple(map(_as_told, self._findings.values()))
        report = Report(self._target.name, findings, self._target.judge, tuple(self._checks), tuple(self._notes))
        complete = not any(isinstance(note, Unverified) for note in self.notes)
        return dataclasses.replace(report, verified=self._verifies and report.ok and complete)

    def error(self) -> Error | None:
        left = {key for key, finding in self._findings.items() if finding.status == UNSUPPORTED}
        if not left:
            return None
        kind = MismatchError if left <= self._mismatches else UnsupportedError
        report = self.report()
        error = kind(f"Not all of it can run on {self._target.name}.\n{report}", report)
        if self._bug is not None:
            error.__cause__ = self._bug
        return error


def _details(change: Change, node: Node) -> dict[str, Any]:
    rewrite = change.rewrite
    return {
        "not_applied": tuple(dict.fromkeys(map(str, change.failures))),
        "before": listing(rewrite.isolated.site.nodes if rewrite else [node]),
        "after": listing(rewrite.graph.nodes) if rewrite else "(a pass over the whole graph)",
    }


def _as_told(finding: Finding) -> Finding:
    """What crosses to the host is kept in `remedy` until now, because a later attempt may say something else."""
    if finding.status != ON_HOST:
        return finding
    return dataclasses.replace(finding, reason=f"{finding.reason}; {finding.remedy}", remedy="")


def _crossing(node: Node) -> str:
    def listed(values: list[Value]) -> str:
        arrays = [value for value in values if value.dtype != tf.resource]
        return ", ".join(f"{v.dtype.name}{v.shape if v.shape.rank is not None else ''}" for v in arrays) or "nothing"

    given = listed([value for value in node.inputs if value.node is None or value.node.type != "Const"])
    return f"the host gets {given} and returns {listed(node.outputs)}, once each time that this line runs"


def _remedy(problem: Problem) -> str:
    if problem.bug is not None:
        return "report the bug with this error's traceback; until it is mended, use other ops or calls here"
    if problem.rejection.remedy:
        return problem.rejection.remedy
    if problem.rejection.gradient:
        return "stop the gradient with tf.stop_gradient, or pass training=False if the result will not be trained"
    if any(failure.in_numbers for failure in problem.failures):
        return f"correct the rule, or {_WIDER_TOLERANCE}"
    if "token" not in problem.node.raw_attrs and any(value.dtype.name == "string" for value in problem.node.inputs):
        return f"do this step {front_end.IN_THE_DATASET}"
    if "token" in problem.node.raw_attrs:
        return "write that line with other calls, or pass your own @tfrewrite.translates in rules="
    return f'use other ops here, or pass your own @tfrewrite.rule("{problem.node.type}") in rules='
