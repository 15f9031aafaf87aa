"""Runs a graph on the CPU with copies of its variables, so that the user's own are never touched."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite import _tf, quiet
from tfrewrite._tf import distribute
from tfrewrite.engine import reuse
from tfrewrite.engine.equality import structure_of
from tfrewrite.engine.graph import Graph, Node
from tfrewrite.engine.replay import Replay, emit
from tfrewrite.engine.runtime import draws

#: One value for each input of a graph.
Arrays = Sequence[np.ndarray]
_READS = frozenset({"ReadVariableOp", "ResourceGather", "ResourceGatherNd", "VariableShape", "VarIsInitializedOp"})
# Some ops, such as a grouped 3-D convolution, have no CPU kernel. Their users run them under XLA.
_ONLY_UNDER_XLA = re.compile(
    "No OpKernel was registered|must have the same depth|grouped convolutions|channels in filter"
)
# On several threads, these CPU kernels lose updates.
_RACY = frozenset({"CropAndResizeGradImage"})
# A check runs one replica alone. A collective op would wait for the others, and leave theirs broken when it failed.
_ALONE: dict[str, Callable[..., list[tf.Tensor]]] = {
    **dict.fromkeys(
        ("CollectiveReduceV2", "CollectivePermute", "CrossReplicaSum", "NcclAllReduce", "TPUReplicatedInput"),
        lambda node, x, *others: [x],
    ),
    **dict.fromkeys(("TPUReplicateMetadata", "TPUCompilationResult"), lambda node: [""] * len(node.outputs)),
    "TPUReplicatedOutput": lambda node, x: [x] * len(node.outputs),
    "CollectiveGatherV2": lambda node, x, count, *others: [
        tf.tile(x, tf.concat([[count], tf.ones([tf.rank(x) - 1], tf.int32)], 0))
    ],
    "AllToAll": lambda node, x, groups: [
        tf.concat(tf.split(x, node.attrs["split_count"], node.attrs["split_dimension"]), node.attrs["concat_dimension"])
    ],
}


@dataclass
class Result:
    outputs: list[np.ndarray]
    #: The final values of the variables that the graph may write, by the id of the user's handle.
    state: dict[int, np.ndarray] = field(default_factory=dict)


Runner = Callable[[Arrays], Result]


class Harmless(Replay):
    """A replay for checking: it prints and logs nothing, and the user's random ops draw the same numbers in each.

    Those that a rewrite has introduced take the form that the user gets.
    """

    faithful = False

    def plain(self, node: Node, inputs: list[Any]) -> Sequence[Any]:
        if _only_has_outside_effects(node):
            return []
        if node.type in _ALONE:
            return _ALONE[node.type](node, *inputs)
        if node.type == "XlaSetDynamicDimensionSize" and node.inputs[0].node and node.inputs[0].node.type in _ALONE:
            padded, axis, size = inputs
            return [tf.gather(padded, tf.range(size), axis=tf.get_static_value(axis))]
        if node.stateful and "seed2" in node.raw_attrs and not draws.is_introduced(node):
            # Ops that share their seeds draw the same numbers for the user, and so they do here.
            seeds = node.attrs["seed"], node.attrs["seed2"]
            number = self._draws.setdefault(seeds if any(seeds) else node, 1 + len(self._draws))
            return emit(node, inputs, seed=1, seed2=number)
        return emit(node, inputs)

    @functools.cached_property
    def _draws(self) -> dict[Any, int]:
        return {}


class Sandbox:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        writes = (node for node in graph.nodes if node.type not in _READS)
        written = {value for node in writes for value in node.inputs if value.dtype == tf.resource}
        self._variables = {id(h): h for _, h in graph.captures if _tf.variable_dtype(h) is not None}
        self._written = [id(h) for value, h in graph.captures if value in written and id(h) in self._variables]

    @functools.cached_property
    def _copies(self) -> dict[int, tf.Variable]:
        shapes = {key: _tf.variable_shape(self._variables[key]) for key in self._written}  # A write may resize one.
        with on_cpu():
            return {key: _tf.plain_variable(read_variable(h), shapes.get(key)) for key, h in self._variables.items()}

    def function(
        self, replay: Replay | None = None, *, jit_compile: bool | None = None, names: Sequence[str] = ()
    ) -> Any:
        """A `tf.function` of the graph's flat inputs, with their signature."""

        def sandboxed(*arguments: tf.Tensor) -> list[tf.Tensor]:
            _tf.watch(list(self._copies.values()))
            _tf.current_graph().sandbox = self  # A graph holds its variables only weakly.
            handles = {key: copy.handle for key, copy in self._copies.items()}
            return (replay or Harmless()).run(self.graph, arguments, handles)

        names = names or [f"input_{i}" for i in range(len(self.graph.inputs))]
        specs = [tf.TensorSpec(spec.shape, spec.dtype, name) for spec, name in zip(self.graph.specs, names)]
        return tf.function(sandboxed, input_signature=specs, autograph=False, jit_compile=jit_compile)

    def runner(self, replay: Replay | None = None, *, jit_compile: bool | None = None) -> Runner:
        """Each run starts from the variables' values as the user has them."""
        structure = None if replay or draws_random_numbers(self.graph) else structure_of(self.graph)
        if structure is None:
            return self._own_runner(replay, jit_compile)
        own = functools.cache(lambda: self._own_runner(None, jit_compile))
        maker, shared = reuse.made_once((Sandbox, jit_compile, structure.values), self.graph, lambda: (self, own()))
        if maker is self:
            return shared
        maker.renew_copies()

        def run(sample: Arrays) -> Result:
            try:
                return shared(sample)
            except tf.errors.OpError:
                if not jit_compile:
                    raise
            return own()(sample)  # The compiler's error must name an op of this graph.

        return run

    def renew_copies(self) -> None:
        with on_cpu():
            for key, copy in vars(self).get("_copies", {}).items():
                copy.assign(read_variable(self._variables[key]))

    def _own_runner(self, replay: Replay | None, jit_compile: bool | None) -> Runner:
        # A tape of the user's would record a run on their own variables.
        if replay is None and _is_harmless_as_traced(self.graph) and not _tf.tape_is_open():
            concrete = self.graph.concrete
            function = tf.function(lambda *x: concrete(*x), self.graph.specs, autograph=False, jit_compile=jit_compile)
        else:
            function = self.function(replay, jit_compile=jit_compile)
        plain = self._runner(function)
        if replay or jit_compile:
            return plain
        compiled = self._runner(self.function(jit_compile=True))

        def either(sample: Arrays) -> Result:
            try:
                return plain(sample)
            except tf.errors.OpError as error:
                if _ONLY_UNDER_XLA.search(error.message):
                    with contextlib.suppress(tf.errors.OpError):
                        return compiled(sample)
                raise

        return either

    def _runner(self, function: Any) -> Runner:
        racy = any(node.type in _RACY for node in self.graph.walk())
        keys = np.random.default_rng(0)

        def run(sample: Arrays) -> Result:
            with (
                draws.keys_from(keys),
                on_cpu(),
                quiet.dropped_stderr(),
                _tf.deterministic_ops() if racy else contextlib.nullcontext(),
            ):
                for key in self._written:
                    self._copies[key].assign(read_variable(self._variables[key]))
                outputs = function(*(tf.constant(x, value.dtype) for x, value in zip(sample, self.graph.inputs)))
                state = {key: np.asarray(self._copies[key].numpy()) for key in self._written}
                return Result([as_array(output) for output in outputs], state)

        return run


@contextlib.contextmanager
def on_cpu() -> Iterator[None]:
    with _tf.outside_traces(), tf.device("/CPU:0"):
        yield


def as_array(tensor: tf.Tensor) -> np.ndarray:
    return np.asarray(tensor.numpy(), object if tensor.dtype == tf.string else None)


def read_variable(handle: tf.Tensor) -> tf.Tensor:
    if distribute.is_packed(handle):
        return tf.identity(distribute.read_packed(handle, _tf.variable_dtype(handle)))
    return tf.identity(tf.raw_ops.ReadVariableOp(resource=handle, dtype=_tf.variable_dtype(handle)))


def why_not_runnable(graph: Graph) -> str | None:
    """What keeps the graph from running on arrays without consequences, if anything does."""
    if any(value.dtype in (tf.resource, tf.variant) for value in (*graph.inputs, *graph.outputs)):
        return "it takes or returns a handle"
    for node in graph.walk():
        reads_table = node.type.startswith(("LookupTableFind", "LookupTableSize", "LookupTableExport"))
        if node.stateful and node.outputs and not node.bodies and not reads_table and _uses_other_resource(node):
            return f"running its {node.type} would change state that is not a variable"
    return None


def draws_random_numbers(graph: Graph) -> bool:
    return any(
        "Random" in node.type
        or "Multinomial" in node.type
        or "TruncatedNormal" in node.type
        or "seed2" in node.raw_attrs
        or (node.type.startswith("ExtractGlimpse") and node.attrs["noise"] != "zero")
        for node in graph.walk()
        if node.inputs
    )


def _is_harmless_as_traced(graph: Graph) -> bool:
    """Whether `Harmless` would copy it unchanged, and it only reads variables that are on the CPU."""
    if graph.concrete is None or graph.enclosed or any("CPU:0" not in tensor.device for _, tensor in graph.captures):
        return False
    changed = lambda node: node.type in _ALONE or (node.stateful and node.type not in _READS)
    return not any(node.bodies or node.op.device or changed(node) for node in graph.nodes)


def _only_has_outside_effects(node: Node) -> bool:
    """An assertion stays, because it tells a sample that is not valid from one that is."""
    if node.outputs or not node.stateful or node.type == "Assert":
        return False
    return _uses_other_resource(node) or all(value.dtype != tf.resource for value in node.inputs)


def _uses_other_resource(node: Node) -> bool:
    if "Variable" in node.type or node.type.startswith("Resource"):
        return False
    return any(value.dtype == tf.resource and _tf.variable_dtype(value.tensor) is None for value in node.inputs)
