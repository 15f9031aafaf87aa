"""Tells whose code something is: the user's, a library's or Python's own."""

from __future__ import annotations

import os
import sys
import sysconfig
from types import FunctionType
from typing import Any

_STANDARD_LIBRARY = sysconfig.get_paths()["stdlib"]


def is_installed(file: str | None) -> bool:
    """Whether a file belongs to a library, and not to the user."""
    if file is None or file.startswith("<frozen"):
        return True
    return file.startswith(_STANDARD_LIBRARY) or any(f"{os.sep}{s}-packages{os.sep}" in file for s in ("site", "dist"))


def package_of(value: Any) -> str:
    """The top-level package that defines a function, a class, or an object's class."""
    if isinstance(value, FunctionType):
        return str(value.__module__).partition(".")[0]  # One that `exec` made may have no module.
    module = getattr(value, "__module__", None) or type(getattr(value, "__self__", value)).__module__
    return str(module).partition(".")[0]


def is_standard(package: str) -> bool:
    module = sys.modules.get(package)
    return package in sys.stdlib_module_names and is_installed(getattr(module, "__file__", None))
