"""TPUs. Judged by a table of the TPU kernels, because the ordinary TensorFlow wheel has none to ask."""

from __future__ import annotations

import functools
import importlib.resources
import json
from typing import Any

from tfrewrite.engine.graph import Node
from tfrewrite.engine.outcome import Rejection
from tfrewrite.targets.faults import known_fault
from tfrewrite.targets.kernels import missing_kernel
from tfrewrite.targets.xla import Xla

TABLE_FILE = "tpu_kernels.json"
_MISSING_ON_OLDER_RUNTIMES = ("ResizeNearestNeighbor", "ResizeNearestNeighborGrad")


class Tpu(Xla):
    """A TPU program is compiled by XLA, so where XLA runs on the CPU it checks the numbers."""

    name = "tpu"
    families = ("tpu", "xla")

    @property
    def judge(self) -> str:
        return f"a table of the TPU kernels in tensorflow-tpu {table()['tensorflow-tpu']}"

    def rejects(self, node: Node) -> Rejection | None:
        if node.type in _MISSING_ON_OLDER_RUNTIMES:
            return Rejection("older TPU runtimes have no kernel for it")
        return missing_kernel(node, _kernels(node.type), "a TPU") or known_fault(node, "XLA")


@functools.cache
def table() -> dict[str, Any]:
    """Written by `python -m tfrewrite.targets.tpu_table`."""
    return json.loads(importlib.resources.files(__package__).joinpath(TABLE_FILE).read_text("utf-8"))


@functools.cache
def _kernels(op_type: str) -> list[dict[str, list[str]]]:
    dtype_sets = table()["dtype_sets"]
    return [{attr: dtype_sets[i] for attr, i in kernel.items()} for kernel in table()["ops"].get(op_type, [])]
