"""TFLite (LiteRT). Support depends on dtype, rank and the ops around, so the real converter is the judge."""

from __future__ import annotations

import re
import weakref
from typing import Any

import tensorflow as tf

from tfrewrite import quiet
from tfrewrite.engine.graph import Graph, Node
from tfrewrite.engine.outcome import Rejection
from tfrewrite.engine.sandbox import Runner, Sandbox, on_cpu
from tfrewrite.engine.site import Isolated, Site
from tfrewrite.errors import gist
from tfrewrite.targets import tflite_runtime
from tfrewrite.targets.base import Target, TargetError
from tfrewrite.targets.faults import known_fault

# The converter logs each op that it refuses as: loc(fused["Cosh:", callsite("cond/Cosh@cond_true_17"(...: error: ...
_LOGGED_ERROR = re.compile(
    r"^(?:.*?error: )?loc\((?P<where>.*)\): (?:error: )?(?P<message>'tf[l_a-z]*\.\w+' op .*)$", re.M
)
_LOGGED_NODE = re.compile(r'"(?P<type>\w+):", (?:callsite\()*"(?P<name>[^"@]*)')


class ConversionError(TargetError):
    def __init__(self, message: str, log: str) -> None:
        super().__init__(message)
        self.log = log


class TFLite(Target):
    name = "tflite"
    families: tuple[str, ...] = ("tflite",)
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

    def rejects(self, node: Node) -> Rejection | None:
        return known_fault(node, "TFLITE") or self._refusal_alone(node)

    def survey(self, graph: Graph) -> dict[Node, Rejection]:
        faults = {node: fault for node in graph.walk() if (fault := known_fault(node, "TFLITE"))}
        try:
            self.convert(graph)
        except ConversionError as error:
            refused = self._named_in(error.log, graph)
            if any(node.type.startswith("TensorList") for node in refused):
                refused = {**self._hidden_by_lists(graph), **refused}
            if not refused:
                refused = {node: refusal for node in graph.walk() if (refusal := self._refusal_alone(node))}
            return {**faults, **(refused or _unexplained(graph, error, bool(faults)))}
        return faults

    def runner(self, graph: Graph) -> Runner | None:
        return tflite_runtime.runner(self.convert(graph), graph)

    def convert(self, graph: Graph) -> bytes:
        if graph not in self._converted:
            self._converted[graph] = self.convert_function(_sandboxed(graph))
        return self._converted[graph]

    def convert_function(self, concrete: Any, **options: Any) -> bytes:
        with on_cpu(), quiet.captured_stderr() as log:
            try:
                # Given a trackable object as well, the converter would drop Keras 3 weights without a word.
                converter = tf.lite.TFLiteConverter.from_concrete_functions([concrete])
                if self.spec is not None:
                    converter.target_spec = self.spec
                for name, value in options.items():
                    setattr(converter, name, value)
                return bytes(converter.convert())
            except Exception as error:
                logged = _LOGGED_ERROR.search(log())
                raise ConversionError(_plain(logged["message"]) if logged else gist(error), log()) from None

    def _hidden_by_lists(self, graph: Graph) -> dict[Node, Rejection]:
        """An error about a TensorList stops the converter before it looks at any other op."""
        try:
            self.convert_function(_sandboxed(graph), _experimental_lower_tensor_list_ops=False)
        except ConversionError as error:
            named = self._named_in(error.log, graph)
            return {node: why for node, why in named.items() if not node.type.startswith("TensorList")}
        return {}

    def _named_in(self, log: str, graph: Graph) -> dict[Node, Rejection]:
        by_type: dict[str, list[Node]] = {}
        for node in graph.walk():
            by_type.setdefault(node.type, []).append(node)
        refused = {}
        for error in _LOGGED_ERROR.finditer(log):
            for logged in _LOGGED_NODE.finditer(error["where"]):
                alike = [node for node in by_type.get(logged["type"], []) if not node.bodies]
                # The log names a copy of the node, which may have gained a scope or a number.
                named = [node for node in alike if _bare(node.op.name) == _bare(logged["name"])] or alike
                if len(named) > 1:
                    named = self._likeliest(named, logged["name"])
                refused.update(dict.fromkeys(named, Rejection(_plain(error["message"], logged["type"]))))
                if named:
                    break
        return refused

    def _likeliest(self, nodes: list[Node], name: str) -> list[Node]:
        failing = [node for node in nodes if self._refusal_alone(node)] or nodes
        return [node for node in failing if node.op.name == name] or failing

    def _refusal_alone(self, node: Node) -> Rejection | None:
        handles = any(value.dtype in (tf.resource, tf.variant) for value in (*node.inputs, *node.outputs))
        if node.bodies or handles or not node.inputs or node.type in ("Identity", "IdentityN"):
            return None
        isolated = Isolated(Site.of(node))
        if isolated.key not in self._alone:
            try:
                self.convert(isolated.original())
                self._alone[isolated.key] = None
            except ConversionError as error:
                self._alone[isolated.key] = Rejection(_plain(str(error), node.type))
        return self._alone[isolated.key]


def _sandboxed(graph: Graph) -> Any:
    with on_cpu():
        return Sandbox(graph).function(tflite_runtime.AsWritten()).get_concrete_function()


def _unexplained(graph: Graph, error: ConversionError, others: bool) -> dict[Node, Rejection]:
    """No op fails alone, so the blame goes to what could not be tried alone."""
    untried = [node for node in graph.walk() if node.stateful and node.type != "ReadVariableOp" and not node.bodies]
    suspects = untried or [node for node in graph.walk() if node.bodies] or graph.nodes[-1:]
    return {} if others else dict.fromkeys(suspects[:1], Rejection(f"the converter fails on the whole: {error}"))


def _bare(name: str) -> str:
    return re.sub(r"(_\d+)+$", "", name.rpartition("/")[2])


def _plain(message: str, op_type: str | None = None) -> str:
    missing = re.match(r"'tf\.(\w+)' op is neither a custom op nor a flex op|TFLite has no builtin for (\w+)", message)
    if missing is None:
        return message[:300]
    op = missing[1] or missing[2]
    return f"TFLite has no builtin for {'it' if op == op_type else op}"
