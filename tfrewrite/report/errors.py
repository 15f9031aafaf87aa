"""What tfrewrite raises."""

from __future__ import annotations

import contextlib
import os
import re
import traceback
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tfrewrite.report.findings import Report

_LIBRARIES = ("tensorflow", "numpy", "scipy", "keras", "tf_keras")
_SLIPS = (NameError, AttributeError, AssertionError, KeyError, ZeroDivisionError)
# It reads any attribute that the user's code asks a twin for, a missing one too.
_PASSES_READS_ON = "tfrewrite.subjects.linking"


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


class Bug(Error):
    """A fault in tfrewrite or in a rule, and not in the user's code. Its cause is what was raised."""


class RewriteWarning(UserWarning):
    """The result is not verified, or its meaning has changed in a way that can matter."""


class Decline(Exception):
    """Raised by a rule or a translation that doesn't cover its arguments. The reason reaches the report."""

    ag_pass_through = True


class NoGradient(Exception):
    """TensorFlow, or a gradient function of the user's, can't differentiate something. Its cause says why."""


class ForeignError(Exception):
    """The user's code, a plugin or a library has raised `error`."""

    def __init__(self, error: Exception) -> None:
        super().__init__(gist(error))
        self.error = error


@contextlib.contextmanager
def foreign_code() -> Iterator[None]:
    """Goes around code that is not ours and may raise anything. A slip in code of ours that it calls is a `Bug`."""
    try:
        yield
    except Error:
        raise
    except Exception as error:
        raiser = [frame for frame, _ in traceback.walk_tb(error.__traceback__)][-1].f_globals.get("__name__", "")
        if isinstance(error, _SLIPS) and raiser.startswith("tfrewrite.") and raiser != _PASSES_READS_ON:
            raise Bug(f"It {as_bug(error, 'tfrewrite')}") from error
        raise ForeignError(error) from error


@contextlib.contextmanager
def differentiating() -> Iterator[None]:
    """Goes around a call of gradient functions and nothing else: they are not ours, and may raise anything."""
    try:
        yield
    except Bug:
        raise
    except Exception as error:
        raise NoGradient(gist(error)) from error


@contextlib.contextmanager
def own_work(doing: str) -> Iterator[None]:
    """Goes around code that has no reason to raise, so that no caller takes a fault there for the user's."""
    try:
        yield
    except (Error, NoGradient):
        raise
    except Exception as error:
        raise Bug(f"{doing} {as_bug(error, 'tfrewrite')}") from error


def is_bug(error: Exception, since: int = 0) -> bool:
    """Of what code that builds ops has raised: whether it is anything but a refusal, ours or TensorFlow's.

    `since` is the depth in its traceback at which that code starts.
    """
    if isinstance(error, Decline | Error | RecursionError):
        return False
    modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)]
    # This is how TensorFlow and NumPy say that operands don't fit. Raised by no library, it is a slip of ours.
    in_library = any(module.startswith(_LIBRARIES) for module in modules[since:])
    slip = isinstance(error, _SLIPS)
    return not modules[-1].startswith(_LIBRARIES) if slip else not in_library


def cause_of_bug(error: BaseException | None) -> BaseException | None:
    """The exception that `as_bug` has put into words, if that is what led to this one."""
    while error is not None and not getattr(error, "tfrewrite_bug", False):
        error = error.__cause__
    return error


def as_bug(error: Exception, culprit: str, *, ours: bool = True) -> str:
    """Words for an exception that is no refusal. With TFREWRITE_RAISE_BUGS=1, one of our own is raised instead."""
    text = f"raised {type(error).__name__}: {gist(error)}; that is a bug in {culprit}"
    if ours and os.environ.get("TFREWRITE_RAISE_BUGS", "0") not in ("", "0"):
        raise Bug(f"It {text}") from error
    error.tfrewrite_bug = True  # type: ignore[attr-defined]
    return text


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
