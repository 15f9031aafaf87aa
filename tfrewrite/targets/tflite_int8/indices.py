"""Finds the floats that are indices or coordinates. Rounding those would pick other elements, so they never are."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from tfrewrite._tf.tflite_model import Model, Op, Tensor
from tfrewrite.targets.tflite_int8 import kinds


def casts_to_indices(ops: Sequence[Op]) -> list[Op]:
    """The casts from float to integer whose result goes on to choose among floats."""
    choosing: set[Tensor] = set()
    casts = []
    for op in reversed(ops):
        if op.name == "CAST" and op.inputs[0].is_float:
            casts += [op] if op.outputs[0] in choosing and op.outputs[0].dtype != "bool" else []
        elif not choosing.isdisjoint(op.outputs) or (op.name != "CAST" and any(y.is_float for y in op.outputs)):
            choosing.update(x for x in op.variable_inputs if x.dtype.startswith(("int", "uint")))
    return casts


def coordinates(model: Model) -> list[Op]:
    """The ops that compute those floats, back to the last layer with weights; and those that use nothing else."""
    wanted = {cast.inputs[0] for cast in casts_to_indices(model.ops)}
    for op in reversed(model.ops):
        if not wanted.isdisjoint(op.outputs) and op.name not in kinds.PRODUCTS:
            wanted.update(x for x in op.variable_inputs if x.is_float)
    found = []
    for op in model.ops:
        floats = [x for x in op.variable_inputs if x.is_float]
        if floats and wanted.issuperset(floats) and op.name not in kinds.PRODUCTS:
            found.append(op)
            wanted.update(op.outputs)
    return found


def index_inputs(model: Model) -> list[Tensor]:
    """The float inputs that are cast to indices as they are, as Keras does before an `Embedding`."""
    makers = {y: op for op in model.ops for y in op.outputs}
    found = {_source_of(cast.inputs[0], makers) for cast in casts_to_indices(model.ops)}
    return [x for x in model.inputs if x in found]


def _source_of(x: Tensor, makers: dict[Tensor, Op]) -> Tensor:
    """The tensor that `x` is a copied part of."""
    while x in makers and makers[x].name in kinds.COPYING and makers[x].variable_inputs:
        x = makers[x].variable_inputs[0]
    return x


def with_integer_inputs(model: Model) -> Model:
    """Each of the `index_inputs` becomes int32, and so do its copied parts. Other ops get them cast back."""
    whole = {x: dataclasses.replace(x, dtype="int32") for x in index_inputs(model)}
    ops = [Op("CAST", [new], [old]) for old, new in whole.items()]
    for op in model.ops:
        moves = op.name in kinds.COPYING and not whole.keys().isdisjoint(op.inputs)
        if not moves and not (op.name == "CAST" and op.inputs[0] in whole):
            ops.append(op)
            continue
        whole.update({y: dataclasses.replace(y, dtype="int32") for y in op.outputs if moves})
        inputs, outputs = ([whole.get(x, x) for x in side] for side in (op.inputs, op.outputs))
        ops.append(dataclasses.replace(op, inputs=inputs, outputs=outputs, options=op.options if moves else None))
        ops += [Op("CAST", [whole[y]], [y]) for y in op.outputs if moves]
    return Model(b"", [whole.get(x, x) for x in model.inputs], model.outputs, ops)
