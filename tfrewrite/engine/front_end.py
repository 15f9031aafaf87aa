"""Cuts a graph where its strings and look-up tables end, and arrays with one row an example begin."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tfrewrite import _tf
from tfrewrite.engine.graph import Graph, Node, Value
from tfrewrite.engine.replay import Replay
from tfrewrite.engine.runtime import drafts
from tfrewrite.report.errors import Decline

IN_THE_DATASET = (
    "in the tf.data pipeline, with dataset.map; tfrewrite.split takes a model's string front end off for that"
)
_LOOK_UPS = ("LookupTable", "SparseCross", "RaggedCross")
# A vector that comes from these holds the items of all the rows, or the offsets of the rows.
_FLATTEN = tuple(
    "ParseExample ParseSequenceExample RaggedCross RaggedRange RaggedTensorFromVariant RegexSplit "
    "SparseCross StringNGrams StringSplit UnicodeDecode Unique Where".split()
)


@dataclass
class FrontEnd:
    graph: Graph
    nodes: set[Node]
    #: What the rest of the graph takes: inputs as they are, and what the front end computes.
    features: list[Value]

    @property
    def front(self) -> Graph:
        """From the graph's inputs to the features that are not among them."""
        made = [value for value in self.features if value.node is not None]
        kept = set(self.core.nodes)
        checks = [node for node in self.graph.nodes if node.type == "Assert" and node not in kept]
        checks = [node for node in checks if not any(map(is_learned_or_random, _ancestors([node])))]
        return self._part(self.graph.inputs, made, _ancestors([*_makers(made), *checks]))

    @property
    def core(self) -> Graph:
        """From the features, and what the graph encloses, to its outputs."""
        inputs = [*self.features, *self.graph.inputs[len(self.graph.inputs) - len(self.graph.enclosed) :]]
        known, possible = {*inputs, *(value for value, _ in self.graph.captures)}, set()
        for node in self.graph.nodes:
            if node not in self.nodes and known.issuperset(node.needs):
                possible.add(node)
                known.update(node.outputs)
        effects = [node for node in possible if node.stateful and not node.type.startswith(_LOOK_UPS)]
        return self._part(inputs, self.graph.outputs, _ancestors([*_makers(self.graph.outputs), *effects], possible))

    def call_front(self, inputs: Sequence[Any]) -> list[Any]:
        """The features. An input that no op of the front end uses may be None."""
        made = iter(_call(self.front, [*inputs, *self.graph.enclosed]))
        return [next(made) if value.node else inputs[self.graph.inputs.index(value)] for value in self.features]

    def call_core(self, features: Sequence[Any]) -> Any:
        """What the whole graph returns."""
        given = [tf.cast(x, value.dtype) for x, value in zip(features, self.features)]
        return self.graph.pack(_call(self.core, [*given, *self.graph.enclosed]))

    def _part(self, inputs: list[Value], outputs: list[Value], nodes: set[Node]) -> Graph:
        used = {value for node in nodes for value in node.needs}
        captures = [(value, tensor) for value, tensor in self.graph.captures if value in used or value in outputs]
        in_order = [node for node in self.graph.nodes if node in nodes]
        return dataclasses.replace(self.graph, inputs=inputs, outputs=outputs, nodes=in_order, captures=captures)


def text_nodes(graph: Graph) -> list[Node]:
    """Those that the outputs need, and that work on strings or look values up in a table."""
    data, needed = _from_inputs(graph), _ancestors(_makers(graph.outputs))
    return [node for node in graph.nodes if node in needed and not data.isdisjoint(node.inputs) and _is_text(node)]


def find(graph: Graph) -> FrontEnd:
    """The smallest front end that gives features of fixed size, or else of any size. Raises `Decline`."""
    if any(value.dtype == tf.string for value in graph.outputs):
        raise Decline("it returns strings; split the model that ends before them")
    try:
        return _grown(graph, lambda value: value.shape[1:].is_fully_defined())
    except Decline:
        return _grown(graph, lambda value: True)


def is_learned_or_random(node: Node) -> bool:
    """Whether it must stay in the step: a dataset runs ahead of training, and may be cached."""
    if any(value.dtype == tf.resource and _tf.variable_dtype(value.tensor) for value in node.inputs):
        return not node.type.startswith(_LOOK_UPS)
    inner = (other for body in node.bodies for other in body.nodes)
    return "seed2" in node.raw_attrs or "Random" in node.type or any(map(is_learned_or_random, inner))


def _call(graph: Graph, arguments: Sequence[Any]) -> list[tf.Tensor]:
    """As a function call, which also runs eagerly, and which the caller's tape records."""
    is_draft = drafts.in_draft()

    def replayed() -> list[tf.Tensor]:
        if is_draft:
            drafts.declare()
        return Replay().run(graph, [x if x is None else _tf.current_graph().capture(x) for x in arguments])

    return list(tf.function(replayed, autograph=False)())


def _grown(graph: Graph, fits: Callable[[Value], bool]) -> FrontEnd:
    data, flattened = _from_inputs(graph), _following(graph, _outputs_of(graph, _FLATTEN))
    effects = [
        node for node in graph.nodes if node.stateful and (is_learned_or_random(node) or "token" in node.raw_attrs)
    ]
    needed, last = _ancestors([*_makers(graph.outputs), *effects]), text_nodes(graph)

    def has_rows(value: Value) -> bool:
        if value.node is None:
            return value.dtype != tf.string
        is_array = value.dtype not in (tf.string, tf.variant) and value.shape.rank and value.shape[0] is None
        return bool(is_array and (value.shape.rank > 1 or value not in flattened) and fits(value))

    while True:
        before = _ancestors(last)
        nodes = {node for node in before if not data.isdisjoint(node.outputs)}
        if blocked := next((node for node in graph.nodes if node in before and is_learned_or_random(node)), None):
            raise Decline(_too_late(blocked, _ancestors(text_nodes(graph))))
        rest = [node for node in graph.nodes if node in needed and node not in nodes]
        taken = {*graph.outputs, *(value for node in rest for value in node.needs)}
        made = (value for node in graph.nodes if node in nodes for value in node.outputs)
        features = [value for value in (*graph.inputs, *made) if value in taken and value in data]
        users = [node for node in rest if any(value in features and not has_rows(value) for value in node.needs)]
        if not users:
            return FrontEnd(graph, nodes, features)
        last += users


def _too_late(node: Node, before_text: set[Node]) -> str:
    what = f"{node.origin.location}: {node.origin.op.type} uses a variable or draws random numbers"
    if node in before_text:
        return f"{what}, and a string op or a look-up comes after it; only what comes first can go into a dataset"
    return (
        f"{what} before the tokens are an array with one row an example; make them one first, with `to_tensor` or "
        "`output_sequence_length`"
    )


def _is_text(node: Node) -> bool:
    if node.type.startswith(_LOOK_UPS):
        return True
    if node.bodies:
        return any(text_nodes(body) for body in node.bodies)
    return any(value.dtype == tf.string for value in (*node.inputs, *node.outputs))


def _from_inputs(graph: Graph) -> set[Value]:
    return _following(graph, graph.inputs[: len(graph.inputs) - len(graph.enclosed)])


def _outputs_of(graph: Graph, types: tuple[str, ...]) -> list[Value]:
    return [value for node in graph.nodes if node.type.startswith(types) for value in node.outputs]


def _following(graph: Graph, sources: Iterable[Value]) -> set[Value]:
    """The sources, and all that is computed from them or from their shapes."""
    found = set(sources)
    for node in graph.nodes:
        if not found.isdisjoint(node.inputs):
            found.update(node.outputs)
    return found


def _makers(values: Iterable[Value]) -> list[Node]:
    return [value.node for value in values if value.node is not None]


def _ancestors(nodes: Iterable[Node], within: set[Node] | None = None) -> set[Node]:
    """The nodes, and those whose values they need. Control dependencies don't count."""
    found, pending = set[Node](), list(nodes)
    while pending:
        node = pending.pop()
        if node not in found and (within is None or node in within):
            found.add(node)
            pending += _makers(node.needs)
    return found
