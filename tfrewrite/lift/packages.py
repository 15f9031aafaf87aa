"""Tells whose code something is: the user's, a library's or Python's own."""

from __future__ import annotations

import sys
from types import FunctionType
from typing import Any

from tfrewrite.engine.origin import is_users_file


def is_installed(file: str | None) -> bool:
    """Whether a file belongs to a library, and not to the user."""
    return file is None or not is_users_file(file)


def is_from_library(function: Any) -> bool:
    """Whether it is a function, a class or a callable object of another package than the user's and ours."""
    plain = getattr(function, "__func__", function)
    name = str(getattr(plain, "__module__", None) or type(getattr(plain, "__self__", plain)).__module__)
    if name.startswith("tfrewrite") or name in ("functools", "__main__") or name not in sys.modules:
        return False
    return is_installed(getattr(sys.modules[name], "__file__", None))


def package_of(value: Any) -> str:
    """The top-level package that defines a function, a class, or an object's class."""
    if isinstance(value, FunctionType):
        return str(value.__module__).partition(".")[0]  # One that `exec` made may have no module.
    module = getattr(value, "__module__", None) or type(getattr(value, "__self__", value)).__module__
    return str(module).partition(".")[0]


def is_standard(package: str) -> bool:
    module = sys.modules.get(package)
    return package in sys.stdlib_module_names and is_installed(getattr(module, "__file__", None))
