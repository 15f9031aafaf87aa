"""What was found, what was done about it, and what judged the result."""

from __future__ import annotations

import dataclasses
import html
import json
from dataclasses import dataclass

from tfrewrite.errors import Error

FORMAT_VERSION = 1
FIXED, FIXABLE, UNSUPPORTED = "fixed", "fixable", "unsupported"
_PLACES_SHOWN = 3


@dataclass(frozen=True)
class Finding:
    """One op that the target can't run, at one place."""

    op: str
    location: str
    status: str
    rule: str | None = None
    reason: str = ""
    #: The largest error that the checks measured, relative to the original's values; None where none could run.
    max_error: float | None = None
    tolerance: float | None = None
    remedy: str = ""


@dataclass(frozen=True)
class Report:
    target: str
    findings: tuple[Finding, ...] = ()
    #: What decided which ops run: a real compiler, or a table.
    judge: str = ""
    #: The checks that the whole result passed. Empty means unverified.
    checks: tuple[str, ...] = ()
    #: Changes of meaning, and what could not be checked.
    notes: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        """Whether the thing reported on runs on the target as it stands."""
        return all(finding.status == FIXED for finding in self.findings)

    def to_json(self) -> str:
        return json.dumps({"version": FORMAT_VERSION, "ok": self.ok, **dataclasses.asdict(self)}, indent=2)

    @classmethod
    def from_json(cls, text: str | bytes) -> Report:
        try:
            stored = json.loads(text)
            if stored["version"] > FORMAT_VERSION:
                raise Error(f"The report has format version {stored['version']}; upgrade tfrewrite to read it.")
            findings = tuple(Finding(**finding) for finding in stored["findings"])
            return cls(stored["target"], findings, stored["judge"], tuple(stored["checks"]), tuple(stored["notes"]))
        except (ValueError, KeyError, TypeError) as error:
            raise Error(f"This is not a tfrewrite report: {error!r}") from None

    def __str__(self) -> str:
        places: dict[tuple[str, ...], list[Finding]] = {}
        for finding in self.findings:
            places.setdefault((finding.op, finding.status, finding.rule or "", finding.reason), []).append(finding)
        lines = [line for alike in places.values() for line in _describe(alike)]
        lines += [f"note: {note}" for note in self.notes]
        return "\n".join([*lines, self._summary()])

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"

    def _summary(self) -> str:
        statuses = [finding.status for finding in self.findings]
        counts = [f"{statuses.count(s)} {s}" for s in (FIXED, FIXABLE, UNSUPPORTED) if s in statuses]
        checked = "Checked: " + "; ".join(self.checks) if self.checks else "The whole is unverified"
        return f"{self.target}: {', '.join(counts) or 'nothing to fix'}. Judged by {self.judge}. {checked}."


def _describe(alike: list[Finding]) -> list[str]:
    first = alike[0]
    where = ", ".join(finding.location for finding in alike[:_PLACES_SHOWN])
    if len(alike) > _PLACES_SHOWN:
        where += f" and {len(alike) - _PLACES_SHOWN} more"
    lines = [f"{where}: {first.op} [{first.status}] {first.reason}"]
    if first.status != UNSUPPORTED:
        errors = [finding.max_error for finding in alike if finding.max_error is not None]
        lines.append(f"    rule {first.rule}, " + (f"largest error {max(errors):.1e}" if errors else "unverified"))
    if first.remedy:
        lines.append(f"    help: {first.remedy}")
    return lines
