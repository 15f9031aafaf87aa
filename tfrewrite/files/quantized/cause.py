"""Finds the place in the user's model at which most of a quantized file's error arises."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tfrewrite._tf import tflite_model
from tfrewrite._tf.tflite_model import Model, Tensor
from tfrewrite.driver.program import Export
from tfrewrite.engine.graph import Node
from tfrewrite.engine.sandbox import Arrays
from tfrewrite.targets.base import TargetError
from tfrewrite.targets.tflite import process

_SAMPLES, _VALUES = 16, 4096


def where_it_arises(exact: bytes, coarse: bytes, export: Export, samples: Sequence[Arrays]) -> str | None:
    """Compares the tensors that have one name in the float file and in the quantized one."""
    before, after = tflite_model.read(exact), tflite_model.read(coarse)
    # The quantizer keeps names, but for those of the outputs.
    by_name = {x.name: x for x in after.tensors if not x.constant}
    used = (x for op in before.ops for x in op.variable_inputs)
    pairs = {x: by_name[x.name] for x in used if x.is_float and x.name in by_name}
    pairs.update({x: y for x, y in zip(before.inputs + before.outputs, after.inputs + after.outputs) if x.is_float})
    try:
        old, new = _values(before, list(pairs), samples), _values(after, list(pairs.values()), samples)
    except TargetError:
        return None
    both = [(x, y) for x, y in pairs.items() if x in old and y in new and old[x].shape == new[y].shape]
    noise = {x: float(np.sqrt(np.mean((new[y] - old[x]) ** 2)) / (old[x].std() or 1.0)) for x, y in both}
    added = {x: noise[x] for x in before.inputs if x in noise}
    for op in before.ops:
        given = max((noise.get(x, 0.0) for x in op.inputs), default=0.0)
        added.update({y: noise[y] - given for y in op.outputs if y in noise})
        noise.update({y: given for y in op.outputs if y not in noise})
    worst = max(added, key=lambda x: np.nan_to_num(added[x]), default=None)
    return None if worst is None else place_of(worst, before, export)


def place_of(x: Tensor, model: Model, export: Export) -> str:
    if x in model.inputs:
        return f"the input {export.input_names[model.inputs.index(x)]}"
    node = _maker(x, model, export)
    if node is None:
        return f"the tensor {x.name}"
    return f"{node.origin.location} ({node.origin.op.name})"


def _maker(x: Tensor, model: Model, export: Export) -> Node | None:
    if x in model.outputs[: len(export.result.outputs)]:
        node = export.result.outputs[model.outputs.index(x)].node
        while node is not None and node.type == "Identity":
            node = node.inputs[0].node
        return node
    # A tensor has the names of the ops that were fused into it, and a number where that is needed to tell it apart.
    nodes = {node.op.name: node for node in export.result.walk() if node.inputs and node.type != "ReadVariableOp"}
    names = (
        name[:end] for name in x.name.split(";") for end in range(len(name), len(name.rstrip("0123456789")) - 1, -1)
    )
    return next((nodes[name] for name in names if name in nodes), None)


def _values(model: Model, tensors: Sequence[Tensor], samples: Sequence[Arrays]) -> dict[Tensor, np.ndarray]:
    names = [x.name for x in tensors]
    stored = ([tensor.stored(x) for tensor, x in zip(model.inputs, sample)] for sample in samples[:_SAMPLES])
    runs = [process.tensors(model.content, sample, names, _VALUES) for sample in stored]
    found = [x for x in tensors if all(x.name in run for run in runs)]
    return {x: np.nan_to_num(x.real(np.concatenate([run[x.name] for run in runs]))).astype(np.float64) for x in found}
