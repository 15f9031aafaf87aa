"""TFLite (LiteRT). Support depends on dtype, rank and the ops around, so the real converter is the judge."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tfrewrite import quiet
from tfrewrite._tf.converter import UNPOLISHED, no_functions_left_over
from tfrewrite.engine.capabilities import Capabilities
from tfrewrite.engine.graph import Graph, Node
from tfrewrite.engine.outcome import Rejection
from tfrewrite.engine.reading import CALLS
from tfrewrite.engine.sandbox import Arrays, Runner, Sandbox, on_cpu
from tfrewrite.engine.site import Isolated, Site
from tfrewrite.report.errors import ForeignError, foreign_code, gist
from tfrewrite.targets.base import Target, TargetError
from tfrewrite.targets.tflite import log as tflite_log
from tfrewrite.targets.tflite import runtime as tflite_runtime
from tfrewrite.targets.tflite.faults import known_fault

_WRITES_A_VARIABLE = Rejection(
    "the converter freezes variables into constants, so it can't assign one",
    remedy="take the state as an argument and return its new value; for a recurrent layer, use initial_state= and "
    "return_state=True in place of stateful=True",
)
_CRASH = Rejection("the converter crashes on several diagonals")
_GATHER_IN_A_BODY = Rejection("the converter can't freeze a variable that a loop or a branch gathers from")
_SWITCH = Rejection("the converter can't take a switch")
_LIST = Rejection("the converter can't turn this TensorList into a tensor; it needs a fixed element shape and size")
_WRITERS = ("Assign", "ResourceApply", "ResourceScatter", "ResourceSparseApply", "ResourceStridedSliceAssign")


class ConversionError(TargetError):
    def __init__(self, message: str, log: str) -> None:
        super().__init__(message)
        self.log = log


class TFLite(Target):
    capabilities = Capabilities("tflite", runs_files=True, float64=False, large_angles=False)
    # The default CPU delegate clamps the result of each addition and product, which turns NaN into an infinity.
    keeps_nan = False

    def __init__(self, spec: tf.lite.TargetSpec | None = None) -> None:
        self.spec = spec
        self._converted: weakref.WeakKeyDictionary[Graph, bytes] = weakref.WeakKeyDictionary()
        self._alone: dict[Any, Rejection | None] = {}

    @property
    def judge(self) -> str:
        return f"the TFLite converter of TensorFlow {tf.__version__}"

    @property
    def runtime(self) -> str:
        return "the TFLite interpreter"

    @property
    def float_spec(self) -> tf.lite.TargetSpec:
        """The same ops without quantization, which would hide a wrong rewrite in its own error."""
        spec = self.spec or tf.lite.TargetSpec()
        ops = {tf.lite.OpsSet.TFLITE_BUILTINS, *({tf.lite.OpsSet.SELECT_TF_OPS} & set(spec.supported_ops))}
        return tf.lite.TargetSpec(ops, experimental_select_user_tf_ops=spec.experimental_select_user_tf_ops)

    def rejects(self, node: Node) -> Rejection | None:
        return _foreseen(node) or self._refusal_alone(node)

    def survey(self, graph: Graph) -> dict[Node, Rejection]:
        foreseen = {node: rejection for node in graph.walk() if (rejection := _foreseen(node))}
        foreseen.update(dict.fromkeys(_gathers_in_bodies(graph), _GATHER_IN_A_BODY))
        if crashing(graph) or _GATHER_IN_A_BODY in foreseen.values():
            return foreseen
        # These stop the converter before it names any op.
        writes = [node for node, rejection in foreseen.items() if rejection is _WRITES_A_VARIABLE]
        try:
            self.convert_function(_sandboxed(graph, writes)) if writes else self.convert(graph)
        except ConversionError as error:
            if tflite_log.is_about_lists(error.log):
                refused = self._lists_and_what_they_hide(graph, writes, error.log)
            else:
                refused = self._named_in(error.log, graph)
            if not refused:
                unknown = (node for node in graph.walk() if node not in foreseen)
                refused = {node: refusal for node in unknown if (refusal := self._refusal_alone(node))}
            return {**(refused or ({} if foreseen else _unexplained(graph, error))), **foreseen}
        return foreseen

    def remarks(self, graph: Graph, samples: Sequence[Arrays], name: str) -> list[str]:
        # The checks would see this, but give no empty batch to a graph with an op that may not survive one.
        pools = (node for node in graph.walk() if node.type in ("MaxPool", "MaxPoolV2", "AvgPool"))
        if any(not node.inputs[0].shape[:1].is_fully_defined() for node in pools):
            return [f"{name} differs on an empty batch: TFLite's pooling may give it another shape"]
        return []

    def runner(self, graph: Graph) -> Runner | None:
        return tflite_runtime.runner(self.convert(graph), graph)

    def guarded_runner(self, graph: Graph) -> Runner | None:
        return self.runner(graph) and tflite_runtime.guarded_runner(self.convert(graph), graph)

    def convert(self, graph: Graph) -> bytes:
        """`tflite_log.nodes_named` finds the node that a tensor of the result comes from."""
        if graph not in self._converted:
            self._converted[graph] = self.convert_function(_sandboxed(graph), **UNPOLISHED)
        return self._converted[graph]

    def convert_function(self, concrete: Any, **options: Any) -> bytes:
        with on_cpu(), quiet.captured_stderr() as log, no_functions_left_over():
            try:
                with foreign_code():
                    # Given a trackable object as well, the converter would drop Keras 3 weights without a word.
                    converter = tf.lite.TFLiteConverter.from_concrete_functions([concrete])
                    converter.target_spec = self.float_spec
                    for name, value in options.items():
                        setattr(converter, name, value)
                    return bytes(converter.convert())
            except ForeignError as failed:
                logged = tflite_log.refusals(log())
                message = logged[0].reason() if logged else tflite_log.unlabelled(gist(failed.error))
                raise ConversionError(message, log()) from failed.error

    def _lists_and_what_they_hide(self, graph: Graph, writes: list[Node], log: str) -> dict[Node, Rejection]:
        """An error about a TensorList stops the converter before it looks at any other op."""
        lists = [node for node in graph.walk() if "TensorList" in node.type]
        named = self._named_in(log, graph)
        made = [node for node in lists if all(value.dtype != tf.variant for value in node.inputs)]
        refused = dict.fromkeys([node for node in lists if node in named] or made or lists, _LIST)
        try:
            self.convert_function(_sandboxed(graph, writes), _experimental_lower_tensor_list_ops=False)
        except ConversionError as error:
            hidden = self._named_in(error.log, graph).items()
            refused.update({node: why for node, why in hidden if not _holds(node, tf.variant)})
        return refused

    def _named_in(self, log: str, graph: Graph) -> dict[Node, Rejection]:
        nodes, refused = list(graph.walk()), dict[Node, Rejection]()
        for refusal in tflite_log.refusals(log):
            named = tflite_log.nodes_named(refusal.where, nodes)
            # An op that the converter fused from several bears all their names.
            suspects = [node for node in named if node.type == refusal.op]
            suspects = suspects or [node for node in named if not node.bodies] or named
            if len(suspects) > 1:
                suspects = [node for node in suspects if self._refusal_alone(node)] or suspects
            for node in suspects:
                refused.setdefault(node, Rejection(refusal.reason(node)))
        return refused

    def _refusal_alone(self, node: Node) -> Rejection | None:
        handles = _holds(node, tf.resource) or _holds(node, tf.variant)
        if node.bodies or handles or not node.inputs or node.type in ("Identity", "IdentityN"):
            return None
        isolated = Isolated(Site.of(node))
        if isolated.key not in self._alone:
            try:
                self.convert(isolated.original())
                self._alone[isolated.key] = None
            except ConversionError as error:
                logged = tflite_log.refusals(error.log)
                self._alone[isolated.key] = Rejection(logged[0].reason(node) if logged else str(error))
        return self._alone[isolated.key]


def crashing(graph: Graph) -> dict[Node, Rejection]:
    """The converter must not be shown a graph that has any of these."""
    return {node: _CRASH for node in graph.walk() if _has_several_diagonals(node)}


def _foreseen(node: Node) -> Rejection | None:
    """What is known without the converter, which would not name the node."""
    if node.type.startswith(_WRITERS) and _holds(node, tf.resource):
        return _WRITES_A_VARIABLE
    if _has_several_diagonals(node):
        return _CRASH
    if node.type in ("Case", "StatelessCase"):
        return _SWITCH
    return known_fault(node)


def _gathers_in_bodies(graph: Graph) -> list[Node]:
    bodies = (body for node in graph.walk() if node.type not in CALLS for body in node.bodies)
    return [node for body in bodies for node in body.walk() if node.type == "ResourceGather"]


def _has_several_diagonals(node: Node) -> bool:
    return node.type in ("MatrixDiagV2", "MatrixDiagV3") and node.inputs[1].shape.num_elements() != 1


def _holds(node: Node, dtype: tf.DType) -> bool:
    return any(value.dtype == dtype for value in (*node.inputs, *node.outputs))


def _sandboxed(graph: Graph, without: Sequence[Node] = ()) -> Any:
    with on_cpu():
        return Sandbox(graph).function(tflite_log.Labelled(graph, without)).get_concrete_function()


def _unexplained(graph: Graph, error: ConversionError) -> dict[Node, Rejection]:
    """No op fails alone, so the blame goes to what could not be tried alone."""
    untried = [node for node in graph.walk() if node.stateful and node.type != "ReadVariableOp" and not node.bodies]
    suspects = untried or [node for node in graph.walk() if node.bodies] or graph.nodes[-1:]
    return dict.fromkeys(suspects[:1], Rejection(f"the converter fails on the whole: {error}"))
