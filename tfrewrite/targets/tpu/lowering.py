"""Lowers a graph to an XLA program without running it."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite import _tf, quiet
from tfrewrite.engine.graph import Graph, Node
from tfrewrite.engine.runtime import draws
from tfrewrite.engine.sandbox import Arrays, Harmless, Sandbox, on_cpu, read_variable
from tfrewrite.targets.xla.target import compiler_error


def for_cpu(graph: Graph, sample: Arrays, stage: str) -> Any:
    with on_cpu():
        return _lowered(Sandbox(graph).function(jit_compile=True), as_tensors(graph, sample), stage=stage)


def for_tpu(graph: Graph, sample: Arrays, stage: str) -> Any:
    with on_cpu():
        compiled = tf.function(functools.partial(without_variables, graph), autograph=False, jit_compile=True)
        return _lowered(compiled, [as_tensors(graph, sample), variable_values(graph)], stage=stage, platform_name="TPU")


def without_variables(graph: Graph, arguments: list[tf.Tensor], values: list[tf.Tensor]) -> list[tf.Tensor]:
    """With no TPU here TensorFlow can't lower a variable, so each becomes an argument, and each write a result."""
    replay = _WithoutVariables()
    return replay.run(graph, arguments, dict(zip(map(id, _variables(graph)), values))) + replay.written


def variable_values(graph: Graph) -> list[tf.Tensor]:
    return list(map(read_variable, _variables(graph)))


def _variables(graph: Graph) -> list[tf.Tensor]:
    return [handle for _, handle in graph.captures if _tf.variable_dtype(handle) is not None]


def as_tensors(graph: Graph, sample: Arrays) -> list[tf.Tensor]:
    return [tf.constant(x, value.dtype) for x, value in zip(sample, graph.inputs)]


def _lowered(compiled: Any, arguments: Sequence[Any], **options: str) -> Any:
    try:
        with quiet.captured_stderr(), draws.keys_from(np.random.default_rng(0)):
            return compiled.experimental_get_compiler_ir(*arguments)(**options)
    except (tf.errors.OpError, ValueError) as error:
        raise compiler_error(error) from None


class _WithoutVariables(Harmless):
    """A variable's value travels in place of its handle. A later read misses a write, so this is never run."""

    def __init__(self) -> None:
        super().__init__()
        self.written: list[tf.Tensor] = []
        self._outermost = _tf.current_graph()

    def plain(self, node: Node, inputs: list[Any]) -> Sequence[Any]:
        replaced = [old.dtype == tf.resource != new.dtype for old, new in zip(node.inputs, inputs)]
        if not any(replaced):
            return super().plain(node, inputs)
        if node.type in ("ReadVariableOp", "Identity", "IdentityN"):
            return inputs
        if node.type == "ResourceGather":
            batch_dims = node.attrs["batch_dims"]
            return [tf.gather(*inputs, axis=batch_dims, batch_dims=batch_dims)]
        if node.type == "ResourceGatherNd":
            return [tf.gather_nd(*inputs)]
        if node.type == "VariableShape":
            return [tf.shape(inputs[0], node.attrs["out_type"])]
        self._keep([tensor for tensor, is_variable in zip(inputs, replaced) if not is_variable])
        # What is left reads a generator's state, or asks whether a variable is initialized.
        return [tf.ones(_shape_of_draw(node, inputs, value.shape), value.dtype) for value in node.outputs]

    def _keep(self, tensors: list[tf.Tensor]) -> None:
        """Makes sure that the ops behind these tensors are lowered."""
        if _tf.current_graph() is self._outermost:
            self.written += tensors
        elif tensors:
            tf.raw_ops.Assert(condition=True, data=tensors)


def _shape_of_draw(node: Node, inputs: list[Any], declared: tf.TensorShape) -> Any:
    names = [argument.name for argument in _tf.op_def(node.type).input_arg]
    return inputs[names.index("shape")] if "shape" in names else declared
