"""Reads the converter's log: which nodes it refused, and why, in the user's terms."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tfrewrite.engine.graph import Graph, Node
from tfrewrite.targets.tflite.runtime import AsWritten

# A refusal is logged as: loc(fused["Cosh:", callsite("cond/Cosh@cond_true_17"(...: error: 'tf.Cosh' op is neither...
_ERROR = re.compile(r"^(?:.*?error: )?loc\((?P<where>.*)\): (?:error: )?(?P<message>(?:'tf|failed to )\S.*)$", re.M)
_OP = re.compile(r"'tf[l_a-z]*\.(\w+)'")
_NO_BUILTIN = re.compile(r"is neither a custom op nor a flex op|failed to legalize operation")
_WRONG_OPERAND = re.compile(r"op (operand|result) #\d+ must be .* but got 'tensor<")
_LABEL = re.compile(r"tfrewrite_(\d+)_(?:_\d+)?/")
_USUAL_RANK = 5
_CONVOLUTIONS = ("Conv2D", "DepthwiseConv2dNative")


class Labelled(AsWritten):
    """Scopes each op by its node's number, which survives the converter's renaming, inlining and decomposing."""

    def __init__(self, graph: Graph, without: Sequence[Node] = ()) -> None:
        super().__init__()
        self._numbers = {node: number for number, node in enumerate(graph.walk())}
        self._without = set(without)

    def node(self, node: Node, inputs: list[Any]) -> Sequence[Any]:
        if node in self._without:
            return []
        with tf.name_scope(f"tfrewrite_{self._numbers[node]}_"):
            return super().node(node, inputs)


def nodes_named(text: str, nodes: Sequence[Node]) -> list[Node]:
    """The nodes that a location, or a converted tensor's name, comes from. `nodes` is `list(graph.walk())`."""
    # An op in a branch or a loop also bears the labels of those, before its own.
    labels = [found[-1] for name in re.split(r'[";]', text) if (found := _LABEL.findall(name))]
    return [nodes[int(label)] for label in dict.fromkeys(labels)]


@dataclass(frozen=True)
class Refusal:
    where: str
    message: str

    @property
    def op(self) -> str | None:
        """The op that was refused, which may be one that the converter made from the user's."""
        named = _OP.search(self.message)
        return named[1] if named else None

    def reason(self, node: Node | None = None) -> str:
        if _WRONG_OPERAND.search(self.message):
            got = self.message.rpartition("but got ")[2].partition("'tensor<")[2].partition(">")[0]
            return f"TFLite's {self.op} can't take a tensor of the type {got}"
        if not _NO_BUILTIN.search(self.message) or self.op is None:
            return unlabelled(self.message)[:300]
        if node is None:
            return f"TFLite has no builtin for {self.op}"
        what = "it" if self.op == node.type else f"the {self.op} that the converter turns it into"
        return " ".join([f"TFLite has no builtin for {what}", *_peculiarities(node)])


def refusals(log: str) -> list[Refusal]:
    return [Refusal(error["where"], error["message"]) for error in _ERROR.finditer(log)]


def is_about_lists(log: str) -> bool:
    return "Lowering tensor list ops is failed" in log


def unlabelled(text: str) -> str:
    return _LABEL.sub("", text)


def _peculiarities(node: Node) -> Iterator[str]:
    """What sets a node apart from the float32 tensors of low rank that most builtins take."""
    values = (*node.inputs, *node.outputs)
    dtypes = {value.dtype for value in values} - {tf.float32, tf.int32, tf.int64, tf.bool, tf.resource, tf.variant}
    dtypes |= {node.attrs.get("T", tf.float32)} - {tf.float32} if isinstance(node.attrs.get("T"), tf.DType) else set()
    if dtypes:
        yield f"on {' and '.join(sorted(dtype.name for dtype in dtypes))}"
    ranks = [value.shape.rank for value in values]
    if None in ranks:
        yield "at an unknown rank"
    elif max(ranks, default=0) > _USUAL_RANK:
        yield f"at rank {max(ranks)}"
    elif node.type in _CONVOLUTIONS and node.inputs[0].shape[node.attrs["data_format"].index("C")] is None:
        yield "with an unknown number of channels"
