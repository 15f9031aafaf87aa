"""Nodes as a few lines of text, for reports."""

from __future__ import annotations

from collections.abc import Sequence

import tensorflow as tf

from tfrewrite.engine.graph import Node, Value

_MAX_LINES = 40


def listing(nodes: Sequence[Node]) -> str:
    """One op a line. Constants are written where they are used, and inputs are named x0, x1 and so on."""
    names: dict[Value, str] = {}
    inputs: list[Value] = []
    lines: list[str] = []

    def name(value: Value) -> str:
        if value not in names and value.node is not None and not value.node.inputs:
            small = (value.shape.num_elements() or 0) <= 4
            constant = tf.get_static_value(value.tensor) if small else None
            names[value] = _type(value) if constant is None else " ".join(str(constant).split())
        elif value not in names:
            names[value] = f"x{len(inputs)}"
            inputs.append(value)
        return names[value]

    shown = [node for node in nodes if node.inputs]
    for node in shown:
        if len(lines) == _MAX_LINES:
            lines.append(f"… {len(shown)} ops in all")
            break
        arguments = [name(value) for value in node.inputs]
        if node.type == "Identity" and len(shown) > 1:
            names[node.outputs[0]] = arguments[0]
            continue
        for i, value in enumerate(node.outputs):
            names[value] = f"v{len(lines)}" + (f".{i}" if len(node.outputs) > 1 else "")
        results = ", ".join(f"{names[value]}: {_type(value)}" for value in node.outputs if value.used)
        lines.append(f"{results + ' = ' if results else ''}{node.type}({', '.join(arguments)})")
    return "\n".join([*(f"{names[value]}: {_type(value)}" for value in inputs), *lines])


def _type(value: Value) -> str:
    sizes = "..." if value.shape.rank is None else ", ".join("?" if n is None else str(n) for n in value.shape)
    return f"{value.dtype.name}[{sizes}]"
