"""Finds the replicas' code in a graph that calls `strategy.run`, and replays the graph with that code replaced.

All else in such a graph runs on the host, and is copied as it is: iterators, reductions, and the ops by which
TensorFlow launches a TPU program.
"""

from __future__ import annotations

import contextlib
import itertools
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import tensorflow as tf

from tfrewrite import _tf
from tfrewrite._tf import distribute
from tfrewrite.engine.graph import Graph, Node, Value
from tfrewrite.engine.outcome import Outcome
from tfrewrite.engine.reading import CALLS, trace
from tfrewrite.engine.replay import Replay
from tfrewrite.engine.runtime import drafts, draws
from tfrewrite.engine.site import known_value

_METADATA, _INPUT = "TPUReplicateMetadata", "TPUReplicatedInput"
# `tpu.replicate` gives these names to the ops that it puts in front of the user's.
_PRELUDE = (_METADATA, "XlaSetDynamicDimensionSize", "replicated_input_")
_COLLECTIVES = ("Collective", "Nccl")


@dataclass(eq=False)
class Stretch:
    """Nodes that one replica runs in a row. Under a TPUStrategy that is the whole step, for all replicas."""

    nodes: list[Node]
    #: What it takes from the rest of the graph, and what the rest takes from it.
    inputs: list[Value] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)
    #: The eager handles and the constants that it takes too.
    known: dict[Value, Any] = field(default_factory=dict)
    #: The op that starts its TPU program, if it is in one.
    metadata: Node | None = None
    #: The number of the replica, in a TPU program.
    replica_id: Value | None = None

    @classmethod
    def of(cls, nodes: list[Node], graph: Graph) -> Stretch:
        inside = set(nodes)
        taken = dict.fromkeys(value for node in nodes for value in node.needs if value.node not in inside)
        known = {value: found for value in taken if (found := _known(value.tensor)) is not None}
        needed = {*graph.outputs, *(value for node in graph.nodes if node not in inside for value in node.needs)}
        outputs = [value for node in nodes for value in node.outputs if value in needed]
        return cls(nodes, [value for value in taken if value not in known], outputs, known)

    @property
    def device(self) -> str:
        return "" if self.metadata else next(filter(None, map(_device, self.nodes)), "")

    def alone(self) -> Graph:
        """As a function of its inputs, which closes over the variables and can be checked like any other."""

        def function(*arguments: tf.Tensor) -> list[tf.Tensor]:
            for value, argument in zip(self.inputs, arguments):
                if argument.dtype in (tf.resource, tf.variant):
                    _tf.copy_handle_data(value.tensor, argument)
            known = [_tf.current_graph().capture(tf.convert_to_tensor(x, v.dtype)) for v, x in self.known.items()]
            return Replay().run(Graph([*self.inputs, *self.known], self.outputs, self.nodes), [*arguments, *known])

        return trace(function, [tf.TensorSpec(value.shape, value.dtype) for value in self.inputs], xla=True)


def runs_replicas(graph: Graph) -> bool:
    return any(node.type == _METADATA or (_device(node) and _in_replica_thread(node)) for node in graph.walk())


def stretches(graph: Graph, rejected: Collection[Node]) -> Iterator[Stretch]:
    """Where a MirroredStrategy's replicas meet, to update the variables, only those with a `rejected` node."""
    programs = {_cluster(node): node for node in graph.nodes if node.type == _METADATA}
    for place, run in _runs(graph.nodes):
        nodes = list(run)
        if place is None:
            yield from (found for node in nodes for body in node.bodies for found in stretches(body, rejected))
        elif not place.startswith("merge") or any(inner in rejected for node in nodes for inner in _within(node)):
            stretch = Stretch.of(nodes, graph)
            if place in programs:
                stretch.metadata, stretch.replica_id = programs[place], _replica_id(place, graph)
            yield stretch


class WithStretches(Replay):
    """Copies the host's ops to their devices, and calls a function in the place of each stretch."""

    def __init__(self, outcomes: Mapping[Stretch, Outcome], replay_for: Callable[[Outcome], Replay]) -> None:
        super().__init__()
        self._outcomes, self._replay_for = outcomes, replay_for
        self._stretches = {node: stretch for stretch in outcomes for node in stretch.nodes}
        self._new_inputs: dict[tuple[Node, int], tf.Tensor] = {}

    def whole(self, graph: Graph, arguments: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        # A collective op takes a new key at each call.
        fresh = distribute.call_time_values(graph.concrete.graph)
        handles = {
            id(tensor): fresh[id(value.tensor)]() for value, tensor in graph.captures if id(value.tensor) in fresh
        }
        _tf.watch(graph.variables)
        return self.run(graph, [*arguments, *graph.enclosed], handles)

    def node(self, node: Node, inputs: list[Any]) -> Sequence[Any]:
        with _placed(_device(node), _program_attrs(node)):
            return super().node(node, inputs)

    def step(self, node: Node, awaited: bool) -> None:
        stretch = self._stretches.get(node)
        if stretch is None:
            super().step(node, awaited or node.type == _METADATA)
        elif node is stretch.nodes[-1]:
            self._call(stretch)

    def _call(self, stretch: Stretch) -> None:
        outcome, is_draft = self._outcomes[stretch], drafts.in_draft()
        arguments = [self.values[value] for value in stretch.inputs]
        handles = self._replicated_handles(stretch, outcome.graph) if stretch.metadata else None

        def replica_step() -> list[tf.Tensor]:
            if is_draft:
                drafts.declare()
            return self._replay_for(outcome).run(outcome.graph, arguments, handles)

        outer = _tf.current_graph()
        before = _tf.last_op_id(outer)
        with (
            self.after(*stretch.nodes),
            distribute.tpu_program(self._waits[stretch.metadata][0]) if stretch.metadata else tf.device(stretch.device),
            draws.for_replica(self.values[stretch.replica_id] if stretch.replica_id else None),
        ):
            outputs = tf.function(replica_step, autograph=False)()
        self.values.update(zip(stretch.outputs, outputs))
        calls = [op for op in _tf.ops_since(outer, before) if op.type in CALLS]
        self._waits.update(dict.fromkeys(stretch.nodes, calls))

    def _replicated_handles(self, stretch: Stretch, graph: Graph) -> dict[int, tf.Tensor]:
        """A variable that only a callback used has no input op yet. The program must get each variable once."""
        assert stretch.metadata is not None
        made = {id(handle): self.values[value] for value, handle in stretch.known.items() if value.dtype == tf.resource}
        self._new_inputs.update({(stretch.metadata, key): tensor for key, tensor in made.items()})
        for key, make in distribute.replicated_inputs(graph.variables).items():
            if (stretch.metadata, key) not in self._new_inputs:
                self._new_inputs[stretch.metadata, key] = make()
        return {key: tensor for (program, key), tensor in self._new_inputs.items() if program is stretch.metadata}


def _runs(nodes: Sequence[Node]) -> Iterator[tuple[str | None, Iterator[Node]]]:
    """Groups nodes by their place: a TPU program, a replica's device, or None for the host."""
    devices: dict[str, str] = {}
    for node in filter(_device, filter(_in_replica_thread, nodes)):
        devices.setdefault(_replica_scope(node), _device(node))
    # A variable's input op is made where the step first uses it, and depends on nothing that the step computes.
    return itertools.groupby((node for node in nodes if node.type != _INPUT), lambda node: _place(node, devices))


def _place(node: Node, devices: Mapping[str, str]) -> str | None:
    if cluster := _cluster(node):
        is_launch = not node.inlined_from and any(name.startswith(_PRELUDE) for name in node.op.name.split("/"))
        on_host = len(_program_attrs(node)) > 1
        return None if is_launch or on_host or "_tpu_output_identity" in node.raw_attrs else cluster
    if any(inner.type.startswith(_COLLECTIVES) for inner in _within(node)):
        return None
    if _in_replica_thread(node):  # The read of a variable has no device.
        return f"replica {_device(node) or devices.get(_replica_scope(node))}"
    return f"merge {_device(node)}" if any(map(distribute.is_made_by_mirrored_run, _ops(node))) else None


def _replica_scope(node: Node) -> str:
    """The name scope that a MirroredStrategy gives to each replica but the first."""
    found = re.search(r"\breplica_\d+/", " ".join(op.name for op in _ops(node)))
    return found[0] if found else ""


def _ops(node: Node) -> tuple[tf.Operation, ...]:
    return node.op, *reversed(node.inlined_from)


def _within(node: Node) -> Iterator[Node]:
    return itertools.chain([node], *(body.walk() for body in node.bodies))


def _device(node: Node) -> str:
    return next((op.device for op in _ops(node) if op.device), "")


def _in_replica_thread(node: Node) -> bool:
    return any(map(distribute.is_made_in_replica_thread, _ops(node)))


def _program_attrs(node: Node) -> dict[str, Any]:
    attrs = [op.node_def.attr for op in node.inlined_from]
    names = (distribute.CLUSTER, *distribute.ON_HOST)
    return {name: found[name] for found in (*attrs, node.raw_attrs) for name in names if name in found}


def _cluster(node: Node) -> str:
    name = _program_attrs(node).get(distribute.CLUSTER)
    return "" if name is None else str(name.s.decode())


def _replica_id(cluster: str, graph: Graph) -> Value | None:
    """`strategy.run` passes it as the program's first input."""
    first = (node for node in graph.nodes if _cluster(node) == cluster and "replicated_input_0" in node.op.name)
    return next((node.outputs[0] for node in first if node.outputs[0].dtype == tf.int32), None)


def _known(tensor: tf.Tensor) -> Any:
    """As `known_value`; for a variable in a TPU program, the handle that the program is given first."""
    while tensor.dtype == tf.resource and not isinstance(tensor, _tf.EagerTensor):
        outer = [outer for outer, inner in getattr(tensor.graph, "captures", ()) if inner is tensor]
        if not outer and tensor.op.type not in (_INPUT, "Identity"):
            return None
        tensor = outer[0] if outer else tensor.op.inputs[0]
    return known_value(tensor)


@contextlib.contextmanager
def _placed(device: str, attrs: dict[str, Any]) -> Iterator[None]:
    """Puts the ops made inside on a device and in a TPU program, as `strategy.run` does."""
    graph = _tf.current_graph()
    before = _tf.last_op_id(graph)
    with tf.device(device) if device else contextlib.nullcontext():
        yield
    for op in _tf.ops_since(graph, before) if attrs else ():
        if op.type != "Placeholder":
            distribute.set_attrs(op, attrs)
