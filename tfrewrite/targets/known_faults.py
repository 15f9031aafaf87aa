"""Ops that a target accepts, and then crashes on or gets wrong for some values. Each target lists its own."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from tfrewrite.engine.graph import Node
from tfrewrite.engine.outcome import Rejection

#: What goes wrong; or a function of the node that says so, and returns None for a node that is fine.
Fault = str | Callable[[Node], str | None]


class KnownFaults:
    def __init__(self, preface: str, *tables: Mapping[str, Any]) -> None:
        """Each table maps an op to a `Fault`, or to a tuple of them."""
        self._preface = preface
        self._by_op: dict[str, list[Fault]] = {}
        for table in tables:
            for op, fault in table.items():
                self._by_op.setdefault(op, []).extend(fault if isinstance(fault, tuple) else [fault])

    def __call__(self, node: Node) -> Rejection | None:
        texts = (fault if isinstance(fault, str) else fault(node) for fault in self._by_op.get(node.type, ()))
        return next((Rejection(f"{self._preface} {text}") for text in texts if text), None)


def _grows(node: Node) -> str | None:
    grows = node.attrs.get("resize_if_index_out_of_bounds")
    return "doesn't grow a TensorArray that has dynamic_size=True" if grows else None


#: Those that XLA and TFLite share. The rules for the checks drop them too, and say so.
OF_COMPILERS = {"Assert": "checks nothing", "CheckNumerics": "checks nothing", "TensorListSetItem": _grows}
