"""XLA, as `jit_compile=True` uses it. Judged by the real compiler, for the CPU."""

from __future__ import annotations

import functools
import re

import tensorflow as tf

from tfrewrite import _tf, quiet
from tfrewrite.engine.graph import Graph, Node
from tfrewrite.engine.outcome import Rejection
from tfrewrite.engine.sandbox import Result, Runner, Sample, Sandbox, on_cpu
from tfrewrite.errors import gist
from tfrewrite.targets.base import Target, TargetError
from tfrewrite.targets.faults import known_fault
from tfrewrite.targets.kernels import Kernels, missing_kernel


class Xla(Target):
    name = "xla"
    families: tuple[str, ...] = ("xla",)
    uses_xla = True
    trains = True

    @property
    def judge(self) -> str:
        return f"the XLA kernels of TensorFlow {tf.__version__}"

    @property
    def runtime(self) -> str:
        return "XLA on the CPU"

    def rejects(self, node: Node) -> Rejection | None:
        return missing_kernel(node, _cpu_kernels(node.type), "XLA") or known_fault(node, "XLA")

    def runner(self, graph: Graph) -> Runner | None:
        if not runs_on_cpu():
            return None
        compiled = Sandbox(graph).runner(jit_compile=True)

        def run(sample: Sample) -> Result:
            try:
                return compiled(sample)
            except (tf.errors.OpError, ValueError) as error:
                raise compiler_error(error) from None

        return run


def compiler_error(error: Exception) -> TargetError:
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
def _cpu_kernels(op_type: str) -> Kernels:
    runs_on_cpu()
    return _tf.kernel_constraints(op_type, "XLA_CPU_JIT")
