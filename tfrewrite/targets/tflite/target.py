"""TFLite (LiteRT). Support depends on dtype, rank and the ops around, so the real converter is the judge."""

from __future__ import annotations

import copy
import itertools
import tempfile
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite import quiet
from tfrewrite._tf import flatbuffer, tflite_model
from tfrewrite._tf.converter import UNPOLISHED, no_functions_left_over, no_trace_under_way
from tfrewrite.engine import reuse
from tfrewrite.engine.analysis import bisection
from tfrewrite.engine.capabilities import Capabilities
from tfrewrite.engine.equality import structure_of
from tfrewrite.engine.graph import Graph, Node
from tfrewrite.engine.outcome import Rejection
from tfrewrite.engine.reading import CALLS, LOOPS
from tfrewrite.engine.sandbox import Arrays, Runner, Sandbox, on_cpu
from tfrewrite.engine.site import Isolated, Site
from tfrewrite.report import progress
from tfrewrite.report.errors import ForeignError, foreign_code, gist
from tfrewrite.targets.base import Target, TargetError
from tfrewrite.targets.tflite import log as tflite_log
from tfrewrite.targets.tflite import process, variables
from tfrewrite.targets.tflite import recurrent as recurrent_forms
from tfrewrite.targets.tflite import runtime as tflite_runtime
from tfrewrite.targets.tflite.faults import keeping_variables, known_fault
from tfrewrite.targets.tflite.probe import Probe

_WRITES_A_PART = Rejection("TFLite can only assign a whole variable")
_ADVANCES_A_SEED = Rejection("it keeps the state of a random generator, which TFLite's random ops can't take")
_CRASH = Rejection("the converter crashes on several diagonals")
_GATHER_IN_A_BODY = Rejection("the converter can't freeze a variable that a loop or a branch gathers from")
_SWITCH = Rejection("the converter can't take a switch")
_LIST = Rejection("the converter can't turn this TensorList into a tensor; it needs a fixed element shape and size")
_WHOLE_ACCESSES = ("ReadVariableOp", "AssignVariableOp", "AssignAddVariableOp", "AssignSubVariableOp")
_PROBE = Probe(lambda model, sample: process.run(model.content, sample))


class ConversionError(TargetError):
    def __init__(self, message: str, log: str) -> None:
        super().__init__(message)
        self.log = log


class TFLite(Target):
    capabilities = Capabilities("tflite", runs_files=True, float64=False, large_angles=False)
    # The default CPU delegate clamps the result of each addition and product, which turns NaN into an infinity.
    keeps_nan = False
    prefers_cheap_rules = True

    def __init__(self, spec: tf.lite.TargetSpec | None = None) -> None:
        self.spec = spec
        self._custom_ops = False
        self._recurrent = recurrent_forms.LOOP
        self._converted: weakref.WeakKeyDictionary[Graph, bytes] = weakref.WeakKeyDictionary()
        self._alone: dict[Any, Rejection | None] = {}
        #: The handles of the variables that one signature writes and another uses, by their ids.
        self._shared: dict[int, tf.Tensor] = {}

    def with_options(
        self, *, custom_ops: bool = False, recurrent: str | None = None, batch_size: int | None = None
    ) -> TFLite:
        """`custom_ops` is for an app that brings its own kernels for the ops that have no builtin."""
        other = copy.copy(self)
        type(self).__init__(other, self.spec)
        other.batch_size = batch_size
        other._custom_ops, other._recurrent = custom_ops, recurrent or recurrent_forms.LOOP
        if recurrent == recurrent_forms.UNROLLED:
            other.families = (*self.families, recurrent_forms.UNROLLING)
        return other

    def can_run(self, content: bytes) -> bool:
        """No Python interpreter has Select TF ops, or the app's own."""
        return not tflite_runtime.has_select_ops(content) and not self.custom_ops_in(content)

    def custom_ops_in(self, content: bytes) -> list[str]:
        return sorted(set(tflite_model.op_names(content, custom_only=True))) if self._custom_ops else []

    @property
    def judge(self) -> str:
        return f"the TFLite converter of TensorFlow {tf.__version__}"

    @property
    def runtime(self) -> str:
        return "the TFLite interpreter"

    @property
    def settings(self) -> str | None:
        spec = self.float_spec
        ops = sorted(map(str, {*spec.supported_ops, *spec.experimental_select_user_tf_ops}))
        return repr((type(self), self.judge, self.runtime, ops, self._custom_ops, self._recurrent))

    @property
    def float_spec(self) -> tf.lite.TargetSpec:
        """The same ops without quantization, which would hide a wrong rewrite in its own error."""
        spec = self.spec or tf.lite.TargetSpec()
        ops = {tf.lite.OpsSet.TFLITE_BUILTINS, *({tf.lite.OpsSet.SELECT_TF_OPS} & set(spec.supported_ops))}
        return tf.lite.TargetSpec(ops, experimental_select_user_tf_ops=spec.experimental_select_user_tf_ops)

    def rejects(self, node: Node) -> Rejection | None:
        return self._foreseen(node) or self._refusal_alone(node)

    def survey(self, graph: Graph) -> dict[Node, Rejection]:
        with keeping_variables({*self._shared, *map(id, variables.written(graph))}):
            foreseen = {node: rejection for node in graph.walk() if (rejection := self._foreseen(node))}
        foreseen.update(dict.fromkeys(_gathers_in_bodies(graph), _GATHER_IN_A_BODY))
        if crashing(graph) or _GATHER_IN_A_BODY in foreseen.values():
            return foreseen
        # These stop the converter before it names any op.
        writes = [node for node in foreseen if variables.is_write(node)]
        try:
            self._trial(graph, writes) if writes else self.convert(graph)
        except ConversionError as error:
            if tflite_log.is_about_lists(error.log):
                refused = self._lists_and_what_they_hide(graph, writes, error.log)
            else:
                refused = self._named_in(error.log, graph)
            if not refused:
                refused = self._refusals_alone([node for node in graph.walk() if node not in foreseen])
            return {**(refused or ({} if foreseen else _unexplained(graph, error))), **foreseen}
        return foreseen

    def learns_from_signatures(self, graphs: Sequence[Graph]) -> bool:
        known = len(self._shared)
        for writer, other in itertools.permutations(graphs, 2):
            used = {id(handle) for _, handle in other.captures}
            self._shared.update({id(handle): handle for handle in variables.written(writer) if id(handle) in used})
        return len(self._shared) > known

    def remarks(self, graph: Graph, samples: Sequence[Arrays], name: str) -> list[str]:
        notes = []
        if variables.written(graph):
            notes.append(
                f"{name} writes variables, so each call sees what earlier ones left. The converter keeps variables "
                "only from a SavedModel or a Keras model, and `to_tflite` does so too"
            )
        # A rewrite would slow every model down, for values within a factor of 1.5 of the largest float.
        if any(node.type == "Exp" and node.origin.op.type == "Exp" for node in graph.walk()):
            notes.append(f"in {name}, TFLite's exp overflows from 88.4, where TensorFlow's holds until 88.7")
        return notes

    def runner(self, graph: Graph) -> Runner | None:
        content = self.convert(graph)
        return tflite_runtime.runner(content, graph) if self.can_run(content) else None

    def guarded_runner(self, graph: Graph) -> Runner | None:
        content = self.convert(graph)
        return tflite_runtime.guarded_runner(content, graph) if self.can_run(content) else None

    def accepts(self, op: tflite_model.Op) -> bool:
        """Whether the runtime has a kernel for an op that the converter has not made."""
        return _PROBE.failure(op) is None

    def run_file(self, content: bytes, key: str, sample: Arrays) -> list[np.ndarray]:
        """One call of a finished file, with its own dtypes, where a crash does no harm. Raises `TargetError`."""
        return process.call(content, key, sample)

    def convert(self, graph: Graph) -> bytes:
        """`tflite_log.nodes_named` finds the node that a tensor of the result comes from."""
        if graph not in self._converted:
            make, structure = lambda: self._trial(graph, (), **UNPOLISHED), structure_of(graph)
            self._converted[graph] = reuse.made_once((self, structure.nodes), graph, make) if structure else make()
        return self._converted[graph]

    def converted(self, graph: Graph) -> bytes | None:
        """What `convert` has given for it, if that was called."""
        return self._converted.get(graph)

    def convert_function(self, concrete: Any, **options: Any) -> bytes:
        # Given a trackable object as well, the converter would drop Keras 3 weights without a word.
        return self._run_converter(lambda: tf.lite.TFLiteConverter.from_concrete_functions([concrete]), options)

    def convert_signatures(self, signatures: variables.Signatures, **options: Any) -> bytes:
        with tempfile.TemporaryDirectory() as folder:

            def converter() -> Any:
                with no_trace_under_way():
                    tf.saved_model.save(signatures.root, folder, signatures.functions)
                return tf.lite.TFLiteConverter.from_saved_model(folder, list(signatures.functions))

            return flatbuffer.in_order(self._run_converter(converter, options), signatures.names)

    def _trial(self, graph: Graph, without: Sequence[Node], **options: Any) -> bytes:
        replay = tflite_log.Labelled(graph, without)
        nodes = [node for node in graph.walk() if node not in without]
        if any(map(variables.is_write, nodes)) or any(map(recurrent_forms.is_fusable, nodes)):
            return self.convert_signatures(variables.Signatures.showing_state(graph, replay), **options)
        with on_cpu():
            concrete = Sandbox(graph).function(replay).get_concrete_function()
        return self.convert_function(concrete, **options)

    def _foreseen(self, node: Node) -> Rejection | None:
        """What is known without the converter, which would not name the node."""
        if variables.is_write(node) and node.type.startswith(("ResourceScatter", "ResourceStridedSlice")):
            return _WRITES_A_PART
        if node.type == "AssignVariableOp" and node.inputs[1].dtype in (tf.int64, tf.uint32):
            if node.inputs[1].shape == [2]:
                return _ADVANCES_A_SEED
        if node.type in LOOPS and self._recurrent == recurrent_forms.UNROLLED:
            return recurrent_forms.NOT_UNROLLED
        if _has_several_diagonals(node):
            return _CRASH
        if node.type in ("Case", "StatelessCase"):
            return _SWITCH
        return known_fault(node)

    def _run_converter(self, make: Callable[[], Any], options: Mapping[str, Any]) -> bytes:
        progress.stage("converting")
        with on_cpu(), quiet.captured_stderr() as log, no_functions_left_over():
            try:
                with foreign_code():
                    converter = make()
                    converter.target_spec, converter.allow_custom_ops = self.float_spec, self._custom_ops
                    for name, value in options.items():
                        setattr(converter, name, value)
                    content = bytes(converter.convert())
            except ForeignError as failed:
                logged = tflite_log.refusals(log())
                message = logged[0].reason() if logged else tflite_log.unlabelled(gist(failed.error))
                raise ConversionError(message, log()) from failed.error
        return flatbuffer.with_lstm_state_cleared(content) if self._recurrent == recurrent_forms.FUSED else content

    def _lists_and_what_they_hide(self, graph: Graph, writes: list[Node], log: str) -> dict[Node, Rejection]:
        """An error about a TensorList stops the converter before it looks at any other op."""
        lists = [node for node in graph.walk() if "TensorList" in node.type]
        named = self._named_in(log, graph)
        made = [node for node in lists if all(value.dtype != tf.variant for value in node.inputs)]
        refused = dict.fromkeys([node for node in lists if node in named] or made or lists, _LIST)
        try:
            self._trial(graph, writes, _experimental_lower_tensor_list_ops=False)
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
        # One op on a variable that it has no builtin for makes the converter refuse all ops on variables.
        if any(_holds(node, tf.resource) and node.type not in _WHOLE_ACCESSES for node in refused if not node.bodies):
            return {node: why for node, why in refused.items() if node.type not in _WHOLE_ACCESSES}
        return refused

    def _refusals_alone(self, nodes: Sequence[Node]) -> dict[Node, Rejection]:
        def all_convert(group: Sequence[Isolated]) -> bool:
            try:
                self.convert(bisection.side_by_side([isolated.original() for isolated in group]))
            except ConversionError:
                return False
            self._alone.update(dict.fromkeys(isolated.key for isolated in group))
            return True

        sites = (Isolated(Site.of(node)) for node in nodes if _stands_alone(node))
        untried = {isolated.key: isolated for isolated in sites if isolated.key not in self._alone}
        for isolated in bisection.suspects(list(untried.values()), all_convert):
            self._refusal_alone(isolated.site.root)
        return {node: refusal for node in nodes if (refusal := self._refusal_alone(node))}

    def _refusal_alone(self, node: Node) -> Rejection | None:
        if not _stands_alone(node):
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


def _stands_alone(node: Node) -> bool:
    handles = _holds(node, tf.resource) or _holds(node, tf.variant)
    return not (node.bodies or handles or not node.inputs or node.type in ("Identity", "IdentityN"))


def _gathers_in_bodies(graph: Graph) -> list[Node]:
    bodies = (body for node in graph.walk() if node.type not in CALLS for body in node.bodies)
    return [node for body in bodies for node in body.walk() if node.type == "ResourceGather"]


def _has_several_diagonals(node: Node) -> bool:
    return node.type in ("MatrixDiagV2", "MatrixDiagV3") and node.inputs[1].shape.num_elements() != 1


def _holds(node: Node, dtype: tf.DType) -> bool:
    return any(value.dtype == dtype for value in (*node.inputs, *node.outputs))


def _unexplained(graph: Graph, error: ConversionError) -> dict[Node, Rejection]:
    """No op fails alone, so the blame goes to what could not be tried alone."""
    untried = [node for node in graph.walk() if node.stateful and node.type != "ReadVariableOp" and not node.bodies]
    suspects = untried or [node for node in graph.walk() if node.bodies] or graph.nodes[-1:]
    return dict.fromkeys(suspects[:1], Rejection(f"the converter fails on the whole: {error}"))
