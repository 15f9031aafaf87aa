"""What tfrewrite raises."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tfrewrite.report import Report


class Error(Exception):
    """The base of every error from tfrewrite. `report` is None where the input was bad and nothing was examined."""

    # Makes AutoGraph pass the error on as it is, with its type and report, when it is raised during a trace.
    ag_pass_through = True

    def __init__(self, message: str, report: Report | None = None) -> None:
        super().__init__(message)
        self.report = report


class UnsupportedError(Error):
    """Part of the subject can't run on the target, and no rule mends it."""


class MismatchError(Error):
    """The only rewrites on offer gave other numbers than the original."""


class RewriteWarning(UserWarning):
    """The result is not verified, or its meaning has changed in a way that can matter."""


class Decline(Exception):
    """Raised by a rule or a translation that doesn't cover its arguments. The reason reaches the report."""

    ag_pass_through = True


def gist(error: BaseException | str, limit: int = 300) -> str:
    """The telling sentence of an error, without TensorFlow's tracebacks and node dumps."""
    lines = [line for line in str(getattr(error, "message", error)).splitlines() if line.strip()]
    if lines and lines[0].startswith(("in user code", "Graph execution error", "Detected at node")):
        lines = [line for line in lines[1:] if not _is_traceback(line)] or lines
    text = re.sub(r"\{\{[^}]*\}\}|\[\[.*?\]\]|\[Op:\w+\].*|\x1b\[\d+m", "", " ".join(lines))
    text = (
        " ".join(re.split("Arguments received by|Stack trace for op definition", text)[0].split())
        or type(error).__name__
    )
    return text if len(text) <= limit else text[: limit - 1] + "…"


def _is_traceback(line: str) -> bool:
    return bool(re.match(r"\s*(File \"|Detected at node|Traceback|<stack traces)|\s{8}", line))
