"""What was found, what was done about it, and what judged the result."""

from __future__ import annotations

import dataclasses
import json
from dataclasses import dataclass

from tfrewrite.report import rendering
from tfrewrite.report.errors import Error

FORMAT_VERSION = 1
FIXED, FIXABLE, ON_HOST, UNSUPPORTED = "fixed", "fixable", "on host", "unsupported"
# Fields that older reports lack.
_OPTIONAL = ("verified", "file_bytes", "op_count", "interpreter_seconds", "arena_bytes")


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
    #: Why each other rule or pattern for this op was not used.
    not_applied: tuple[str, ...] = ()
    #: The ops that were replaced, and those that replace them, one a line.
    before: str = ""
    after: str = ""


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
    #: From `to_tflite` for a quantized file: the largest change of an output. docs/quantization.md defines it.
    quantization_error: float | None = None
    #: Whether every part that will run was run and compared. None in a stored report that doesn't say.
    verified: bool | None = None
    #: From `to_tflite`: the model's size, and its ops, those in loops and branches included.
    file_bytes: int | None = None
    op_count: int | None = None
    #: The time of one call in the interpreter on this machine, on one thread and the first sample.
    interpreter_seconds: float | None = None
    #: For "tflite-micro": the least tensor arena in which its interpreter runs the file, on this machine.
    arena_bytes: int | None = None

    @property
    def ok(self) -> bool:
        """Whether the thing reported on runs on the target as it stands."""
        return all(finding.status in (FIXED, ON_HOST) for finding in self.findings)

    def to_json(self) -> str:
        fields = dataclasses.asdict(self)
        fields = {name: value for name, value in fields.items() if value is not None or name not in _OPTIONAL}
        return json.dumps({"version": FORMAT_VERSION, "ok": self.ok, **fields}, indent=2)

    @classmethod
    def from_json(cls, text: str | bytes) -> Report:
        try:
            stored = json.loads(text)
            if stored["version"] > FORMAT_VERSION:
                raise Error(f"The report has format version {stored['version']}; upgrade tfrewrite to read it.")
            findings = tuple(Finding(**{**f, "not_applied": tuple(f["not_applied"])}) for f in stored["findings"])
            checks, notes = tuple(stored["checks"]), tuple(stored["notes"])
            moved, optional = stored["quantization_error"], {name: stored.get(name) for name in _OPTIONAL}
            return cls(stored["target"], findings, stored["judge"], checks, notes, moved, **optional)
        except (ValueError, KeyError, TypeError) as error:
            raise Error(f"This is not a tfrewrite report: {error!r}") from None

    def to_html(self) -> str:
        """One self-contained page."""
        return rendering.page(self)

    def __str__(self) -> str:
        return "\n".join("".join(text for text, _ in line) for line in rendering.lines(self))

    def _repr_html_(self) -> str:
        return rendering.fragment(self)
