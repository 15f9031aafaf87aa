"""What the targets share that take only some of TFLite's ops, at static shapes: each op of the file is judged."""

from __future__ import annotations

import abc
import weakref
from collections.abc import Sequence

import tensorflow as tf

from tfrewrite._tf import tflite_model
from tfrewrite._tf.converter import UNPOLISHED
from tfrewrite._tf.tflite_model import Model, Op
from tfrewrite.engine.graph import Graph, Node
from tfrewrite.engine.outcome import Rejection
from tfrewrite.engine.reading import LOOPS
from tfrewrite.engine.sandbox import Arrays
from tfrewrite.engine.site import Isolated, Site
from tfrewrite.report.errors import Error
from tfrewrite.targets.tflite import variables
from tfrewrite.targets.tflite.faults import keeping_variables, known_fault
from tfrewrite.targets.tflite.origins import Origins, is_like
from tfrewrite.targets.tflite.target import ConversionError, TFLite, crashing


class StaticTFLite(TFLite):
    families: tuple[str, ...] = ("tflite",)
    needs_static_shapes = True
    # The order of these rules stands for what no check sees: older delegates, and the rounding of integers.
    prefers_cheap_rules = False
    #: What messages call it.
    device: str

    def __init__(self, spec: tf.lite.TargetSpec | None = None) -> None:
        super().__init__(spec)
        self._models: weakref.WeakKeyDictionary[Graph, Model] = weakref.WeakKeyDictionary()

    def with_options(
        self, *, custom_ops: bool = False, recurrent: str | None = None, batch_size: int | None = None
    ) -> TFLite:
        if custom_ops or recurrent not in (None, "unrolled"):
            option = "`allow_custom_ops`" if custom_ops else f'recurrent="{recurrent}"'
            raise Error(f'{option} goes with target="tflite": {self.device} has no such ops.')
        return super().with_options(batch_size=batch_size)

    def rejects(self, node: Node) -> Rejection | None:
        if node.bodies or not node.inputs or any(v.dtype in (tf.resource, tf.variant) for v in node.inputs):
            return self._known_obstacle(node)
        alone = self.survey(Isolated(Site.of(node)).original())
        return next((why for copy, why in alone.items() if copy.type == node.type), None)

    def survey(self, graph: Graph) -> dict[Node, Rejection]:
        if has_open_inputs(graph):
            return super().survey(graph)  # The rest can't be judged, and `rejects_signature` says so.
        with keeping_variables({*self._shared, *map(id, variables.written(graph))}):
            known = {node: obstacle for node in graph.walk() if (obstacle := self._known_obstacle(node))}
        known.update(crashing(graph))
        if any(node.type in LOOPS for node in known) or crashing(graph):
            # What the converter makes of the other ops will be known only once these are gone.
            return known
        if any(map(variables.is_write, known)):
            return {**super().survey(graph), **known}
        try:
            model = self._model(graph)
        except ConversionError:
            return {**super().survey(graph), **known}
        refused, origins = self._refused(model), Origins(graph, model)
        found = {node: rejection(op, node, why) for op, why in reversed(refused.items()) for node in origins.of(op)}
        return {**self._refused_as_a_whole(graph, model, rest_passes=not (refused or known)), **found, **known}

    def rejects_signature(self, graph: Graph) -> dict[str, Rejection]:
        if not has_open_inputs(graph):
            return {}
        reason = f"{self.device} needs static shapes, and the inputs have {_shapes(graph)}"
        return {"(open shape)": Rejection(reason, remedy="pass `inputs` of the sizes that the model will run at")}

    def remarks(self, graph: Graph, samples: Sequence[Arrays], name: str) -> list[str]:
        return [f"{self.device} needs static shapes, so the result is for inputs of {_shapes(graph)} only"]

    @abc.abstractmethod
    def _refused(self, model: Model) -> dict[Op, str]:
        """The ops that the device doesn't take, each with the reason."""

    def _refused_as_a_whole(self, graph: Graph, model: Model, *, rest_passes: bool) -> dict[Node, Rejection]:
        return {}

    def _known_obstacle(self, node: Node) -> Rejection | None:
        if node.type in LOOPS:
            return Rejection(f"{self.device} has no loops", remedy="give the loop a small, fixed number of turns")
        return self._foreseen(node) if variables.is_write(node) else known_fault(node)

    def _model(self, graph: Graph) -> Model:
        """With the ops that TFLite lacks as custom ops, so that they hide nothing."""
        if graph not in self._models:
            content = self._trial(graph, (), allow_custom_ops=True, **UNPOLISHED)
            self._models[graph] = tflite_model.read(content)
            if not tflite_model.op_names(content, custom_only=True):
                self._converted.setdefault(graph, content)
        return self._models[graph]


def rejection(op: Op, node: Node, why: str) -> Rejection:
    return Rejection(why if is_like(op, node) else f"it converts to {op.name}: {why}")


def has_open_inputs(graph: Graph) -> bool:
    return any(value.dtype != tf.resource and not value.shape.is_fully_defined() for value in graph.inputs)


def _shapes(graph: Graph) -> str:
    return "shape " + ", ".join(str(value.shape) for value in graph.inputs)
