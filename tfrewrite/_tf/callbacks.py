"""The private API that finding a callback's own source needs."""

from __future__ import annotations

from types import CodeType

from tensorflow.python.autograph.impl import api


def before_autograph(generated_file: str) -> CodeType | None:
    """The code of the function that AutoGraph converted into this file."""
    for code, conversions in list(api._TRANSPILER._cache._cache.items()):
        if any(getattr(factory.module, "__file__", None) == generated_file for factory in conversions.values()):
            return code
    return None
