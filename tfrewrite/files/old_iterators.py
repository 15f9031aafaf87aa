"""Frozen graphs that still hold the iterator which they were trained on."""

from __future__ import annotations

from typing import Any

import tensorflow as tf


def without_iterators(definition: Any) -> Any:
    """A placeholder whose default is an iterator's batch becomes a plain one. What else needs the iterator goes."""
    kinds = {node.name: node.op for node in definition.node}
    fed = {
        node.name
        for node in definition.node
        if node.op == "PlaceholderWithDefault" and kinds.get(_sources(node)[0]) == "IteratorGetNext"
    }
    if not fed:
        return definition
    dropped = {name for name, op in kinds.items() if "Iterator" in op or "Dataset" in op}
    others = [node for node in definition.node if node.name not in fed]
    while more := {node.name for node in others if not dropped.isdisjoint(_sources(node))} - dropped:
        dropped |= more
    used = {source for node in others if node.name not in dropped for source in _sources(node)}
    result = tf.compat.v1.GraphDef(versions=definition.versions, library=definition.library)
    for node in definition.node:
        if node.name in fed and node.name in used:
            result.node.add(name=node.name, op="Placeholder", attr=node.attr)
        elif node.name not in dropped and (node.name in used or not node.op.startswith("Placeholder")):
            result.node.append(node)
    return result


def _sources(node: Any) -> list[str]:
    return [name.removeprefix("^").partition(":")[0] for name in node.input]
