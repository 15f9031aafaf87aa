"""Cleans up after the TFLite converter."""

import contextlib
import re
from collections.abc import Iterator

from tensorflow.python.eager import context

# Freezing a graph can give a loop's or a branch's function one of these names, which are not unique in the process.
_REUSED_NAME = re.compile(r"(?!__).*_(cond|body|then|else)_function(_\w+)?")


@contextlib.contextmanager
def no_functions_left_over() -> Iterator[None]:
    """A function that one conversion leaves registered makes the next, the user's own too, fail on a duplicate."""
    _forget()
    try:
        yield
    finally:
        _forget()


def _forget() -> None:
    runtime = context.context()
    for name in filter(_REUSED_NAME.fullmatch, runtime.list_function_names()):
        while runtime.has_function(name):  # Each registration is counted.
            runtime.remove_function(name)
