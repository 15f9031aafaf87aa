"""Collects what a session finds and does, and writes it up as a report."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import Any

from tfrewrite.driver.checker import Verdict
from tfrewrite.engine.graph import Node
from tfrewrite.engine.listing import listing
from tfrewrite.engine.outcome import Change, Problem
from tfrewrite.report.errors import Error, MismatchError, UnsupportedError
from tfrewrite.report.findings import FIXED, UNSUPPORTED, Finding, Report
from tfrewrite.report.notes import Caution, Unverified, located
from tfrewrite.targets.base import Target, TargetError
from tfrewrite.verify import wider
from tfrewrite.verify.rewrites import Measurement

WHOLE = "(whole function)"


class Ledger:
    """Holds one finding for each op and place, however many traces meet it."""

    def __init__(self, target: Target, *, verifies: bool = True) -> None:
        self._target = target
        self._verifies = verifies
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
            remedy = (
                "fix its parts one by one to find the cause, or pass a wider rtol= or atol= if this is only rounding"
            )
            mismatch = getattr(verdict.failure, "refusal", None) is None
            self.unsupported(WHOLE, name, str(verdict.failure), remedy, mismatch=mismatch)
        self.checked(verdict.passed.checks)
        self.note(*verdict.passed.notes)
        # Changes that have no check of their own get the error of the whole.
        for key, finding in self._findings.items():
            if verdict.measurement and finding.status == FIXED and finding.tolerance is None:
                self._findings[key] = dataclasses.replace(
                    finding, max_error=verdict.measurement.error, tolerance=verdict.measurement.tolerance
                )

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
            mismatch=mismatch,
            before=listing([problem.node]),
        )

    def unsupported(
        self, op: str, location: str, reason: str, remedy: str, *, mismatch: bool = False, before: str = ""
    ) -> None:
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
            if finding.status == UNSUPPORTED or key not in self._findings:
                self._findings[key] = finding
        self._mismatches |= other._mismatches
        self._bug = self._bug or other._bug
        self.note(*other.notes)
        self._checks.update(other._checks)

    def report(self) -> Report:
        findings = tuple(self._findings.values())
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


def _remedy(problem: Problem) -> str:
    if problem.bug is not None:
        return "report the bug with this error's traceback; until it is mended, use other ops or calls here"
    if problem.rejection.remedy:
        return problem.rejection.remedy
    if problem.rejection.gradient:
        return "stop the gradient with tf.stop_gradient, or pass training=False if the result will not be trained"
    if any(failure.mismatch for failure in problem.failures):
        return "correct the rule, or pass a wider rtol= or atol= if this difference is acceptable"
    return f'use other ops here, or pass your own @tfrewrite.rule("{problem.node.type}") in rules='
