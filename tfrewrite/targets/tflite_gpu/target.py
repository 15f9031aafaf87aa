"""TFLite's GPU delegates. An op counts as running if the real one here and the table both take it."""

from __future__ import annotations

from collections.abc import Sequence

import tensorflow as tf

from tfrewrite._tf.tflite_model import Model, Op
from tfrewrite.engine.capabilities import Capabilities
from tfrewrite.engine.graph import Graph, Node
from tfrewrite.engine.outcome import Rejection
from tfrewrite.engine.sandbox import Arrays, Runner
from tfrewrite.engine.site import Isolated, Site
from tfrewrite.targets.base import TargetError
from tfrewrite.targets.tflite import variables
from tfrewrite.targets.tflite.origins import Origins
from tfrewrite.targets.tflite.static import StaticTFLite, has_open_inputs, rejection
from tfrewrite.targets.tflite_gpu import float16_range, opencl
from tfrewrite.targets.tflite_gpu import runtime as tflite_gpu_runtime
from tfrewrite.targets.tflite_gpu import table as tflite_gpu_table
from tfrewrite.targets.tflite_gpu.runtime import Delegated

_WRITES_A_VARIABLE = Rejection(
    "the GPU delegate has no variables",
    remedy="take the state as an argument and return its new value; for a recurrent layer, use initial_state= and "
    "return_state=True in place of stateful=True",
)


class TFLiteGpu(StaticTFLite):
    capabilities = Capabilities(
        "tflite-gpu", runs_files=True, float64=False, dynamic_shapes=False, repeated_operands=False, lookups=False
    )
    device = "the GPU delegate"
    # Shader languages leave infinities, NaN and the ends of float32's range to the driver.
    runs_edge_cases = False

    def __init__(self, spec: tf.lite.TargetSpec | None = None) -> None:
        super().__init__(spec)
        self._last_delegated: tuple[Model, Delegated] | None = None

    @property
    def judge(self) -> str:
        table = "a table of the conditions of the GPU delegates"
        if tflite_gpu_runtime.available():
            return f"{super().judge}, LiteRT's real GPU delegate, and {table} on phones"
        return f"{super().judge} and {table}, because the real one needs ai-edge-litert and a Vulkan driver"

    @property
    def runtime(self) -> str:
        return "the GPU delegate" if tflite_gpu_runtime.available() else "the TFLite interpreter, on the CPU"

    def rejects_signature(self, graph: Graph) -> dict[str, Rejection]:
        found = super().rejects_signature(graph)
        for side, values in (("input", graph.inputs), ("output", graph.outputs)):
            for i, value in enumerate(values):
                if value.used and value.dtype.name not in tflite_gpu_table.DTYPES:
                    reason = f"{side} {i} is {value.dtype.name}, which the GPU delegate has no tensors of"
                    remedy = f"make it {'int32' if value.dtype.is_integer else 'float32'}, and convert it in the app"
                    found.setdefault(f"({value.dtype.name} {side})", Rejection(reason, remedy=remedy))
        return found

    def remarks(self, graph: Graph, samples: Sequence[Arrays], name: str) -> list[str]:
        left = [] if has_open_inputs(graph) else opencl.left_to_the_cpu(self._model(graph))
        return [
            *([f"the OpenCL delegate on phones would still leave these to the CPU: {', '.join(left)}"] if left else []),
            *super().remarks(graph, samples, name),
            "what a GPU makes of infinity, NaN or an argument outside an op's domain is up to its driver",
            *float16_range.warnings(graph, samples),
        ]

    def runner(self, graph: Graph) -> Runner | None:
        if has_open_inputs(graph):
            return super().runner(graph)
        model = self._model(graph)
        for op, why in self._refused(model).items():
            raise TargetError(f"{op.name}: {why}")
        if not tflite_gpu_runtime.available() or _is_converted_at_the_edge(model):
            return super().runner(graph)
        delegated = self._delegated(model)
        if not delegated.whole:
            raise TargetError("; ".join(map(": ".join, delegated.refusals.items())) or "part of it stays on the CPU")
        return delegated

    def _foreseen(self, node: Node) -> Rejection | None:
        return _WRITES_A_VARIABLE if variables.is_write(node) else super()._foreseen(node)

    def _known_obstacle(self, node: Node) -> Rejection | None:
        if node.type in ("Sin", "Cos", "Tan") and not _is_constant(node) and tflite_gpu_runtime.has_coarse_sines():
            return Rejection("the GPU driver here computes it to four digits only")
        return super()._known_obstacle(node)

    def _refused(self, model: Model) -> dict[Op, str]:
        refused = {}
        for op in model.ops:
            why = "TFLite has no builtin for it" if op.custom else tflite_gpu_table.refusal(op)
            if why and not _converts_at_the_edge(op, model):
                refused[op] = why
        return refused

    def _refused_as_a_whole(self, graph: Graph, model: Model, *, rest_passes: bool) -> dict[Node, Rejection]:
        asks = rest_passes and tflite_gpu_runtime.available()
        return (self._refused_by_delegate(graph, model) if asks else {}) or _passed_through(graph, model)

    def _delegated(self, model: Model) -> Delegated:
        if self._last_delegated is None or self._last_delegated[0] is not model:
            self._last_delegated = model, Delegated(model)
        return self._last_delegated[1]

    def _refused_by_delegate(self, graph: Graph, model: Model) -> dict[Node, Rejection]:
        """The delegate names only the kind of op, so where there are several, each is tried alone."""
        try:
            refusals = {} if _is_converted_at_the_edge(model) else self._delegated(model).refusals
        except TargetError:
            return {}  # It names no op. The run on the target fails in the same way, and then finds the op.
        found, origins = {}, Origins(graph, model)
        for name, why in refusals.items():
            suspects = {node: op for op in model.ops if op.name == name for node in origins.of(op)}
            guilty = [node for node in suspects if len(suspects) > 1 and self.rejects(node)] or suspects
            found.update({node: rejection(suspects[node], node, f"the GPU delegate says: {why}") for node in guilty})
        return found


def _converts_at_the_edge(op: Op, model: Model) -> bool:
    """A rule for an op on int64, for one, must still take and give int64. `rejects_signature` judges the whole."""
    foreign = [x for x in (*op.inputs, *op.outputs) if not x.constant and x.dtype not in tflite_gpu_table.DTYPES]
    if op.name not in ("CAST", "RESHAPE") or not foreign:
        return False
    edge = {*model.inputs, *model.outputs}
    for other in model.ops:
        if other.name == "RESHAPE" and (other.inputs[0] in edge or other.outputs[0] in edge):
            edge |= {other.inputs[0], other.outputs[0]}
    return edge.issuperset(foreign)


def _is_converted_at_the_edge(model: Model) -> bool:
    return any(tensor.dtype not in tflite_gpu_table.DTYPES for tensor in (*model.inputs, *model.outputs))


def _passed_through(graph: Graph, model: Model) -> dict[Node, Rejection]:
    reason = "it returns an input as it is, and then the GPU delegate leaves the output unwritten"
    same = [y for y, x in zip(graph.outputs, model.outputs) if x in model.inputs and x.dtype in tflite_gpu_table.DTYPES]
    return {value.node: Rejection(reason) for value in same if value.node}


def _is_constant(node: Node) -> bool:
    return Isolated(Site.of(node)).variable == []
