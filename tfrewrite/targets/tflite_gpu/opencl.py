"""What the OpenCL delegate on phones would leave to the CPU, though LiteRT's newer delegate takes it.

The conditions are those of `model_builder.cc`, which it applies after those of `gpu_compatibility.cc`.
"""

from __future__ import annotations

import collections

from tfrewrite._tf.tflite_model import Model, Op
from tfrewrite.targets.tflite_gpu.table import COMPARISONS, MAX_RANK

_MISSING = frozenset({"ATAN2", "LOGICAL_NOT", "LOGICAL_OR", "REDUCE_ALL", "REDUCE_ANY", "REVERSE_V2"})
# What an op may take and give besides floats. Constants don't count.
_TAKES = {
    "CAST": {"bool", "int32"},
    **dict.fromkeys(("GATHER", "ONE_HOT"), {"int32"}),
    **dict.fromkeys(("SELECT", "SELECT_V2", "LOGICAL_AND"), {"bool"}),
}
_GIVES = {"CAST": {"bool", "int32"}, **dict.fromkeys(("LOGICAL_AND", *COMPARISONS), {"bool"})}


def left_to_the_cpu(model: Model) -> list[str]:
    """Each kind of op once, with the reason where that is not the op itself."""
    readers = collections.Counter(tensor for op in model.ops for tensor in op.inputs)
    found = (_refusal(op, readers[op.outputs[0]]) for op in model.ops if op.outputs)
    return sorted(set(filter(None, found)))


def _refusal(op: Op, readers: int) -> str | None:
    if op.name in _MISSING:
        return op.name
    for tensors, allowed in ((op.inputs, _TAKES), (op.outputs, _GIVES)):
        for tensor in tensors:
            if tensor.rank > MAX_RANK:
                return f"{op.name} at rank {tensor.rank}"
            if not tensor.constant and tensor.dtype not in ("float32", "float16", *allowed.get(op.name, ())):
                return f"{op.name} on {tensor.dtype}"
    return f"{op.name} whose result is used twice" if op.name in COMPARISONS and readers > 1 else None
