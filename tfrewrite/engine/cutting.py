"""Replays a graph in stages: the nodes that stay on the host, and between them the parts that run on the device."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Any

import tensorflow as tf

from tfrewrite import _tf
from tfrewrite.engine.graph import Graph, Node, Value
from tfrewrite.engine.reading import CALLS
from tfrewrite.engine.replay import Replay
from tfrewrite.engine.runtime import drafts

Stage = Callable[[], list[tf.Tensor]]
# A compiled function can neither take nor return these.
_STAY_ON_ONE_SIDE = (tf.variant, tf.string)


class Cut(Replay):
    """For a program that the host runs: each stage without `hosted` nodes becomes a compiled function."""

    def __init__(self, hosted: Collection[Node]) -> None:
        super().__init__()
        self.hosted = hosted
        self._on_device = False

    def steps(self, graph: Graph) -> None:
        if self._on_device:
            return super().steps(graph)
        awaited = {other for node in graph.nodes for other in node.after}
        stages = _stages(graph, self.on_host(graph))
        last_use = {value: number for number, nodes in stages for node in nodes for value in node.needs}
        last_use.update(dict.fromkeys(graph.outputs, len(graph.nodes) + 2))
        effects: list[tf.Operation] = []
        for number, nodes in stages:
            leaving = [value for node in nodes for value in node.outputs if last_use.get(value, -1) > number]
            stage = functools.partial(self._stage, nodes, awaited.intersection(nodes), leaving)
            before, outer = _tf.last_op_id(_tf.current_graph()), dict(self.values)
            with tf.control_dependencies(effects):
                results = self.host_stage(stage) if number % 2 else self.device_stage(stage)
            self.values = {**outer, **dict(zip(leaving, results))}
            effects = [op for op in _tf.ops_since(_tf.current_graph(), before) if _tf.is_stateful(op)] or effects
        super().steps(Graph([], [], [value.node for value in graph.outputs if value.node and _is_constant(value.node)]))

    def node(self, node: Node, inputs: list[Any]) -> Sequence[Any]:
        if node.type in CALLS and self.holds_hosted(node):
            return self.run(node.bodies[0], inputs)
        return super().node(node, inputs)

    def holds_hosted(self, node: Node) -> bool:
        return node in self.hosted or any(inner in self.hosted for body in node.bodies for inner in body.walk())

    def on_host(self, graph: Graph) -> set[Node]:
        """A loop or a branch around a hosted node is run by the host, and its body is cut in turn."""
        nodes = {node for node in graph.nodes if self.holds_hosted(node)}
        while True:
            number = {node: number for number, stage in _stages(graph, nodes) for node in stage}
            sides: dict[Value, set[int]] = defaultdict(set, {value: {-1} for value in (*graph.inputs, *graph.outputs)})
            touching = [(n, v) for n in number for v in (*n.needs, *n.outputs) if v.dtype in _STAY_ON_ONE_SIDE]
            for node, value in touching:
                sides[value].add(number[node])
            crossing = {node for node, value in touching if len(sides[value]) > 1} - nodes
            if not crossing:
                return nodes
            nodes |= crossing

    def host_stage(self, stage: Stage) -> list[tf.Tensor]:
        return stage()

    def device_stage(self, stage: Stage) -> list[tf.Tensor]:
        is_draft = drafts.in_draft()

        def compiled() -> list[tf.Tensor]:
            if is_draft:
                drafts.declare()
            return stage()

        self._on_device = True
        try:
            return list(tf.function(compiled, autograph=False, jit_compile=True)())
        finally:
            self._on_device = False

    def _stage(self, nodes: list[Node], awaited: set[Node], leaving: list[Value]) -> list[tf.Tensor]:
        """Each stage makes its own constants, because a compiler needs many of them to be such."""
        self.forget_control_dependencies()
        needed = dict.fromkeys(value for node in nodes for value in node.needs)
        for value in needed:
            if value.node is not None and _is_constant(value.node):
                self.step(value.node, False)
            elif value in self.values and self._on_device:
                self.values[value] = _tf.current_graph().capture(self.values[value])
        for node in nodes:
            self.step(node, node in awaited)
        return [self.values[value] for value in leaving]


class OutsideCompilation(Cut):
    """For a program that a TPU runs: each stage of `hosted` nodes is handed to the host."""

    def on_host(self, graph: Graph) -> set[Node]:
        return {node for node in graph.nodes if node in self.hosted}

    def host_stage(self, stage: Stage) -> list[tf.Tensor]:
        return list(tf.compat.v1.tpu.outside_compilation(stage) if _tf.in_tpu_program() else stage())

    def device_stage(self, stage: Stage) -> list[tf.Tensor]:
        return stage()


def _stages(graph: Graph, on_host: set[Node]) -> list[tuple[int, list[Node]]]:
    """In order, with odd numbers for the host. Each node is in the first stage that can hold it."""
    numbers: dict[Node | None, int] = {}
    stages = defaultdict(list)
    for node in (node for node in graph.nodes if not _is_constant(node)):
        first = max((numbers.get(other, 0) for other in (*node.after, *(v.node for v in node.needs))), default=0)
        numbers[node] = first + (first % 2 != (node in on_host))
        stages[numbers[node]].append(node)
    return sorted(stages.items())


def _is_constant(node: Node) -> bool:
    return node.type == "Const" and not node.after
