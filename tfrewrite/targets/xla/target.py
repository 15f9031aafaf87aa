"""XLA, as `jit_compile=True` uses it. Judged by the real compiler, for the CPU."""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Sequence

import tensorflow as tf

from tfrewrite import _tf, quiet
from tfrewrite.engine import front_end
from tfrewrite.engine.capabilities import Capabilities
from tfrewrite.engine.graph import Graph, Node
from tfrewrite.engine.outcome import Rejection
from tfrewrite.engine.sandbox import Arrays, Result, Runner, Sandbox, on_cpu
from tfrewrite.report.errors import gist
from tfrewrite.targets.base import Target, TargetError
from tfrewrite.targets.xla import constants, declarations, differences, padding, residuals, variables
from tfrewrite.targets.xla.faults import known_fault
from tfrewrite.targets.xla.kernels import Kernels, missing_kernel

_NOT_CONSTANT = re.compile(r"Input (\d+) to node `([^`]+)` with op (\w+) must be a compile-time constant")
_RESIZES_A_VARIABLE = re.compile(r"Shape of resource .* cannot be changed")


class Xla(Target):
    capabilities = Capabilities("xla", uses_xla=True, dynamic_shapes=False)
    compiles_models = True
    trains = True

    @property
    def judge(self) -> str:
        return f"the XLA kernels of TensorFlow {tf.__version__}"

    @property
    def runtime(self) -> str:
        return "XLA on the CPU"

    @property
    def settings(self) -> str | None:
        rounds = tf.config.experimental.tensor_float_32_execution_enabled()
        return repr((type(self), self.judge, self.runtime, rounds, tf.config.optimizer.get_experimental_options()))

    def rejects(self, node: Node) -> Rejection | None:
        return self._missing_kernel(node) or known_fault(node)

    def survey(self, graph: Graph) -> dict[Node, Rejection]:
        found = super().survey(graph)
        for node in constants.folded(graph).intersection(found) if found else ():
            if self._missing_kernel(node) and not any(
                v.dtype == tf.string and v in graph.outputs for v in node.outputs
            ):
                del found[node]
        found = {node: _with_remedy_for_strings(node, rejection) for node, rejection in found.items()}
        sizes = constants.Constants(graph)
        judged = declarations.rejections(graph) | padding.rejections(graph, sizes) | sizes.rejections()
        return judged | variables.rejections(graph) | residuals.rejections(graph) | found

    def rare_faults(self, graph: Graph) -> dict[Node, Rejection]:
        return differences.mendable(graph)

    def rejects_signature(self, graph: Graph) -> dict[str, Rejection]:
        strings = [i for i, value in enumerate(graph.inputs) if value.dtype == tf.string]
        if not strings:
            return {}
        used = any(graph.inputs[i].used for i in strings)
        which = f"input {strings[0]} is a string" if len(strings) == 1 else f"the inputs {strings} are strings"
        reason = f"{which}, and XLA can't be given one{'' if used else ', even one that is never used'}"
        action = "turn strings into numbers (look them up, hash or decode them)" if used else "drop it from each batch"
        return {"(string input)": Rejection(reason, remedy=f"{action} {front_end.IN_THE_DATASET}")}

    def why_not_on_host(self, node: Node | None = None) -> str | None:
        return None

    def remarks(self, graph: Graph, samples: Sequence[Arrays], name: str) -> list[str]:
        return constants.Constants(graph).notes() + differences.notes(graph)

    def runner(self, graph: Graph) -> Runner | None:
        if not runs_on_cpu():
            return None
        compiled = Sandbox(graph).runner(jit_compile=True)

        def run(sample: Arrays) -> Result:
            try:
                return compiled(sample)
            except (tf.errors.OpError, ValueError) as error:
                raise compiler_error(error) from None

        return run

    def _missing_kernel(self, node: Node) -> Rejection | None:
        return missing_kernel(node, registered_kernels(node.type, "XLA_CPU_JIT"), "XLA")


def compiler_error(error: Exception) -> TargetError:
    if needed := _NOT_CONSTANT.search(str(error)):
        position, name, op = needed.groups()
        problem = f"input {position} of {op} must be a compile-time constant, and is known only while running"
        return TargetError(f"{problem}; {constants.KEEP_SIZES_FIXED}", name)
    if _RESIZES_A_VARIABLE.search(str(error)):
        return TargetError(f"it changes the size of a variable, which XLA can't; {variables.USE_A_FIXED_BUFFER}")
    named = re.findall(r"\{\{node ([^}]+)\}\}", str(error))
    return TargetError(gist(error), named[0] if named else None)


@functools.cache
def runs_on_cpu() -> bool:
    """False in the `tensorflow-tpu` wheel. Compiling something is also what puts XLA's kernels in the registry."""
    try:
        with on_cpu(), quiet.captured_stderr():
            tf.function(tf.negative, jit_compile=True, autograph=False)(tf.constant(1.0))
    except tf.errors.OpError:
        return False
    return True


@functools.cache
def registered_kernels(op_type: str, device: str) -> Kernels:
    runs_on_cpu()
    return _tf.kernel_constraints(op_type, device)


def _with_remedy_for_strings(node: Node, rejection: Rejection) -> Rejection:
    if rejection.remedy or not node.outputs or all(value.dtype != tf.string for value in (*node.inputs, *node.outputs)):
        return rejection
    remedy = f"XLA has no strings: do this step {front_end.IN_THE_DATASET}"
    return dataclasses.replace(rejection, remedy=remedy)
