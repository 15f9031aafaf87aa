"""The kinds of note that bring a `RewriteWarning`. Any other note is a plain `str`."""

from __future__ import annotations


class Unverified(str):
    """Says that a part which will run was not run and compared, and why."""


class Caution(str):
    """Says that the result may differ from the original, beyond rounding, on input that the original accepts."""


class Drift(Caution):
    """Says that the target's rounding takes the whole beyond the tolerance, although each op agrees."""


def located(note: str, location: str) -> str:
    """The note with its place in front, and of the same kind."""
    return type(note)(f"{location}: {note}")
