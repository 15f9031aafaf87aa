"""Ops that a target accepts, and then crashes on or gets wrong for some values. One module a family.

Each module may define `TFLITE` and `XLA`. They map an op to what goes wrong, or to a function of the node that
says what goes wrong, or returns None for a node that is fine; or to a tuple of those.
"""

from __future__ import annotations

import functools
import importlib
import pkgutil
from collections.abc import Callable

from tfrewrite.engine.graph import Node
from tfrewrite.engine.outcome import Rejection

Fault = str | Callable[[Node], str | None]
_PREFACES = {"TFLITE": "it converts, but in TFLite it", "XLA": "it compiles, but under XLA it"}


def known_fault(node: Node, table: str) -> Rejection | None:
    for fault in _faults(table).get(node.type, ()):
        text = fault if isinstance(fault, str) else fault(node)
        if text:
            return Rejection(f"{_PREFACES[table]} {text}")
    return None


@functools.cache
def _faults(table: str) -> dict[str, list[Fault]]:
    found: dict[str, list[Fault]] = {}
    for module in pkgutil.iter_modules(__path__):
        for op, fault in getattr(importlib.import_module(f"{__name__}.{module.name}"), table, {}).items():
            found.setdefault(op, []).extend(fault if isinstance(fault, tuple) else [fault])
    return found
