"""Judges a node by the kernels that an XLA device has for its op."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tfrewrite.engine.graph import Node
from tfrewrite.engine.outcome import Rejection

#: For each kernel of an op, the dtypes that it allows for each type attribute.
Kernels = Sequence[Mapping[str, Sequence[str]]]


def missing_kernel(node: Node, kernels: Kernels, device: str) -> Rejection | None:
    if node.bodies:
        return None  # Its bodies are judged node by node.
    if not kernels:
        return Rejection(f"{device} has no kernel for it")
    refusals = [_refused_dtypes(node, kernel) for kernel in kernels]
    if all(refusals):
        fewest = min(refusals, key=len)
        return Rejection(f"{device} has no kernel for it on {', '.join(fewest)}")
    return None


def _refused_dtypes(node: Node, kernel: Mapping[str, Sequence[str]]) -> list[str]:
    refused = set()
    for attribute, allowed in kernel.items():
        value = node.op.get_attr(attribute)
        refused |= {dtype.name for dtype in (value if isinstance(value, list) else [value])} - set(allowed)
    return sorted(refused)
