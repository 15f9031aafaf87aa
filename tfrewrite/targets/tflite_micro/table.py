"""The kernels of TFLite Micro, for machines without its interpreter. `write_table.py` generates it."""

from __future__ import annotations

import functools
import json
from pathlib import Path
from typing import Any

from tfrewrite._tf.tflite_model import Op

FILE = Path(__file__).with_name("kernels.json")


@functools.cache
def stored() -> dict[str, Any]:
    return dict(json.loads(FILE.read_text()))


def refusal(op: Op) -> str | None:
    """By the op's name and dtypes alone."""
    if op.name not in stored()["kernels"]:
        return "TFLite Micro has no kernel for it"
    return None if dtypes(op) in stored()["kernels"][op.name] else f"TFLite Micro has no kernel for {dtypes(op)}"


def has_integer_kernel(name: str) -> bool:
    return any(entry.startswith("int8") for entry in stored()["kernels"].get(name, ()))


def dtypes(op: Op) -> str:
    """Those of the data that goes in, and of the result."""
    data = op.inputs[{"SPLIT": 1, "FILL": 1, "SELECT": 1, "SELECT_V2": 1, "TRANSPOSE_CONV": 2}.get(op.name, 0)]
    index = f" by {op.inputs[1].dtype}" if op.name in ("GATHER", "GATHER_ND") else ""
    return f"{data.dtype}{index} to {op.outputs[0].dtype}"
