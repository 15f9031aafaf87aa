"""Mends TensorFlow models that a TPU, XLA or TFLite can't run, and checks that the numbers stay the same."""

import importlib
from typing import TYPE_CHECKING, Any

from tfrewrite import registration
from tfrewrite.report import log as _log  # noqa: F401  Before the command line diverts its own output.
from tfrewrite.report.errors import Decline, Error, MismatchError, RewriteWarning, UnsupportedError
from tfrewrite.report.findings import Finding, Report

if TYPE_CHECKING:
    from tfrewrite.api import check, explain, fix, freeze, split, to_tflite
    from tfrewrite.authoring import compatible
    from tfrewrite.engine.rule import rule, translates

__version__ = "0.1.0"
__all__ = [
    "Decline",
    "Error",
    "Finding",
    "MismatchError",
    "Report",
    "RewriteWarning",
    "UnsupportedError",
    "check",
    "compatible",
    "explain",
    "fix",
    "freeze",
    "rule",
    "split",
    "to_tflite",
    "translates",
]

# Importing TensorFlow takes seconds, so these names load on first use.
_HOMES = {
    "check": "api",
    "compatible": "authoring",
    "explain": "api",
    "fix": "api",
    "freeze": "api",
    "split": "api",
    "to_tflite": "api",
    "rule": "engine.rule",
    "translates": "engine.rule",
}

registration.register_on_import()


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tfrewrite' has no attribute {name!r}")
    return getattr(importlib.import_module(f"tfrewrite.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
