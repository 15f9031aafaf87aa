"""Which nodes can't run: what the target says, what running them there has shown, and the same of their gradients."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
import tensorflow as tf

from tfrewrite.engine.analysis.gradients import gradient_graph
from tfrewrite.engine.capabilities import Capabilities
from tfrewrite.engine.graph import Graph, Node, Value
from tfrewrite.engine.outcome import Rejection
from tfrewrite.report.log import log


class Judge(Protocol):
    """What the engine needs of a target."""

    capabilities: Capabilities

    def survey(self, graph: Graph) -> dict[Node, Rejection]: ...

    def rare_faults(self, graph: Graph) -> dict[Node, Rejection]: ...


class Legality:
    def __init__(self, target: Judge) -> None:
        self.target = target
        self._learned: dict[Any, Rejection] = {}
        self._learned_types: set[str] = set()
        self._gradients: dict[Any, Rejection | None] = {}

    def learn(self, node: Node, rejection: Rejection, *, only_here: bool = False) -> None:
        """Rejects nodes of this kind from now on, though the target accepts them."""
        log.debug("%s counts as unsupported from now on: %s", node.type, rejection.reason)
        self._learned.setdefault(_key(node, only_here), rejection)
        self._learned_types.add(node.type)
        self._gradients.clear()

    def has_learned(self, node: Node, *, only_here: bool) -> bool:
        return _key(node, only_here) in self._learned

    def rejected(
        self, graph: Graph, gradient_path: Mapping[Node, tuple[int, ...]], *, in_rewrite: bool = False
    ) -> dict[Node, Rejection]:
        surveyed = {
            node: why for node, why in self.target.survey(graph).items() if in_rewrite or not why.only_in_rewrites
        }
        found = {}
        for node in graph.walk():
            rejection = surveyed.get(node)
            if rejection is None or (rejection.gradient and node not in gradient_path):
                rejection = self._from_experience(node)
            if rejection is None and node in gradient_path and not node.bodies:
                rejection = self._of_gradient(node, gradient_path[node], in_rewrite)
            if rejection is not None:
                found[node] = rejection
        return found

    def rare_faults(self, graph: Graph) -> dict[Node, Rejection]:
        """Not those that a rule made, which are checked against the op that it replaced."""
        found = self.target.rare_faults(graph).items()
        return {node: why for node, why in found if node.type == node.origin.op.type}

    def _from_experience(self, node: Node) -> Rejection | None:
        if node.type not in self._learned_types:
            return None
        return self._learned.get(_key(node, False)) or self._learned.get(_key(node, True))

    def _of_gradient(self, node: Node, needed: tuple[int, ...], in_rewrite: bool) -> Rejection | None:
        is_open = in_rewrite and not all(value.shape.is_fully_defined() for value in node.inputs)
        key = (node.kind, needed, is_open, node.backward and node.raw_attrs["_gradient_op_type"].s)
        if key not in self._gradients:
            graph = gradient_graph(node, needed)
            found = self.rejected(graph, {}, in_rewrite=is_open) if graph and graph.outputs else {}
            first = min(found.items(), key=lambda item: item[1].only_in_rewrites, default=None)
            self._gradients[key] = first and Rejection(
                f"its gradient needs {first[0].type}: {first[1].reason}",
                True,
                only_in_rewrites=first[1].only_in_rewrites,
            )
        return self._gradients[key]


def _key(node: Node, only_here: bool) -> tuple[Any, ...]:
    """Besides its kind, what has been seen to decide whether an op fails: open shapes, and infinite constants."""
    is_static = all(value.shape.is_fully_defined() for value in (*node.inputs, *node.outputs))
    return node.kind, is_static, any(map(_is_infinite_constant, node.inputs)), only_here and node.origin.location


def _is_infinite_constant(value: Value) -> bool:
    constant = value.dtype.is_floating and value.node is not None and not value.node.inputs
    known = tf.get_static_value(value.tensor) if constant else None
    return known is not None and bool(np.isinf(known).any())
