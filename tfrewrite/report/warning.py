"""Gives a `RewriteWarning` at the user's own line."""

from __future__ import annotations

import inspect
import itertools
import warnings
from types import FrameType

from tfrewrite.report.errors import RewriteWarning

# A subject that is fixed at its first trace reaches us through any number of their frames.
_LIBRARIES = frozenset({"tfrewrite", "tensorflow", "keras", "tf_keras", "contextlib"})


def warn(message: str) -> None:
    frame = inspect.currentframe()
    for level in itertools.count(1):
        if frame is None or frame.f_back is None or _is_users(frame):
            warnings.warn(message, RewriteWarning, stacklevel=level)
            return
        frame = frame.f_back


def _is_users(frame: FrameType) -> bool:
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return package not in _LIBRARIES and "__autograph_generated_file" not in frame.f_code.co_filename
