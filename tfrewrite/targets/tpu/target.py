"""TPUs. The `tensorflow-tpu` wheel has the real lowering; the ordinary wheel has only our table of its kernels."""

from __future__ import annotations

import functools
import importlib.resources
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite import _tf
from tfrewrite.engine.capabilities import Capabilities
from tfrewrite.engine.graph import Graph, Node
from tfrewrite.engine.outcome import Rejection
from tfrewrite.engine.sandbox import Arrays, Result, Runner, Sandbox
from tfrewrite.targets.host import CALLBACKS
from tfrewrite.targets.tpu import batches, lowering, products
from tfrewrite.targets.tpu.compiler import Compiler
from tfrewrite.targets.xla import padding
from tfrewrite.targets.xla.constants import Constants
from tfrewrite.targets.xla.kernels import Kernels, missing_kernel
from tfrewrite.targets.xla.target import Xla, compiler_error, registered_kernels

TABLE_FILE = "kernels.json"
DEVICE = "XLA_TPU_JIT"
_MISSING_ON_OLDER_RUNTIMES = ("ResizeNearestNeighbor", "ResizeNearestNeighborGrad")


class Tpu(Xla):
    """A TPU program is compiled by XLA, so where XLA runs on the CPU it checks the numbers."""

    capabilities = Capabilities("tpu", uses_xla=True, dynamic_shapes=False, pads_batches=True, exact_products=False)
    families = ("xla",)
    # A TPUStrategy compiles the step itself.
    compiles_models = False

    def __init__(self, generation: str | None = None) -> None:
        self._compiler = None if generation is None else Compiler(generation)

    @property
    def judge(self) -> str:
        compiler = f", and Google's compiler for TPU {self._compiler.generation}" if self._compiler else ""
        if has_lowering():
            return f"the TPU kernels and TPU lowering of tensorflow-tpu {tf.__version__}{compiler}"
        return f"a table of the TPU kernels in tensorflow-tpu {table()['tensorflow-tpu']}{compiler}"

    @property
    def runtime(self) -> str:
        return "the TPU lowering (numbers from the CPU)" if has_lowering() else super().runtime

    def rejects(self, node: Node) -> Rejection | None:
        if node.type in _MISSING_ON_OLDER_RUNTIMES:
            return Rejection("older TPU runtimes have no kernel for it")
        return super().rejects(node)

    def why_not_on_host(self, node: Node | None = None) -> str | None:
        """By the docstring of `tf.compat.v1.tpu.outside_compilation`, which is for ops that a TPU has no kernel for."""
        if node is None:
            return "a TPU runs only compiled steps"
        if "token" in node.raw_attrs:
            return "TensorFlow offers no call from inside a TPU program into Python"
        if any(value.dtype == tf.resource and _tf.variable_dtype(value.tensor) for value in node.inputs):
            return "the host can't read or write a TPU's variables during a step"
        if self.rejects(node) is None or any(value.dtype == tf.variant for value in (*node.inputs, *node.outputs)):
            return "the host can take over only an op that has no TPU kernel, and whose values are arrays"
        return None

    def survey(self, graph: Graph) -> dict[Node, Rejection]:
        found = super().survey(graph)
        if all(value.shape.is_fully_defined() for value in graph.inputs):
            return found
        return padding.rejections(graph, Constants(graph, pads_inputs=True), only_in_rewrites=True) | found

    @property
    def settings(self) -> str | None:
        return super().settings if self._compiler is None else None

    def remarks(self, graph: Graph, samples: Sequence[Arrays], name: str) -> list[str]:
        notes = super().remarks(graph, samples, name) + batches.cautions(graph)
        if self._compiler is None:
            return notes
        lower = lowering.for_tpu if has_lowering() else lowering.for_cpu
        estimate = self._compiler.estimate(lower(graph, samples[0], "stablehlo"))
        shapes = ", ".join(str(np.shape(x)) for x in samples[0])
        return [*notes, f"{name}{shapes and f', on inputs of shape {shapes},'} {estimate}"]

    def remarks_on_rewrite(self, replaced: Node, graph: Graph, sample: Arrays) -> list[str]:
        notes = [] if products.is_product(replaced) else products.notes(graph, sample)
        # What XLA makes of padding is known op by op, but a translation may combine the ops in any way.
        return notes + (batches.trial(graph, sample, only_lower=has_lowering()) if replaced.type in CALLBACKS else [])

    def runner(self, graph: Graph) -> Runner | None:
        if not has_lowering():
            return super().runner(graph)
        compute = super().runner(graph) or Sandbox(graph).runner()
        lowered = set()

        def run(sample: Arrays) -> Result:
            shapes = tuple(map(np.shape, sample))
            if shapes not in lowered:
                lowering.for_tpu(graph, sample, "hlo")
                lowered.add(shapes)
            try:
                return compute(sample)
            except tf.errors.OpError as error:
                raise compiler_error(error) from None

        return run

    def _missing_kernel(self, node: Node) -> Rejection | None:
        kernels = registered_kernels(node.type, DEVICE) if has_lowering() else _tabled_kernels(node.type)
        return missing_kernel(node, kernels, "a TPU")


@functools.cache
def has_lowering() -> bool:
    """Whether this TensorFlow can lower for a TPU, which needs no TPU."""
    return bool(registered_kernels("Cosh", DEVICE))


@functools.cache
def table() -> dict[str, Any]:
    """Written by `python -m tfrewrite.targets.tpu.table`."""
    return json.loads(importlib.resources.files(__package__).joinpath(TABLE_FILE).read_text("utf-8"))


@functools.cache
def _tabled_kernels(op_type: str) -> Kernels:
    dtype_sets = table()["dtype_sets"]
    return [{attr: dtype_sets[i] for attr, i in kernel.items()} for kernel in table()["ops"].get(op_type, [])]
