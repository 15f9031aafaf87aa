"""Finds the functions of one tensor in a float model. In integers each is a table, however many ops compute it."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np

from tfrewrite._tf.tflite_model import Model, Op, Tensor
from tfrewrite.targets.tflite import process
from tfrewrite.targets.tflite_int8 import kinds

#: A function of more ops than this is a table even if each of them has an integer kernel.
_MOST_OPS = 3
_CHEAP = kinds.BASIC | {"NEG", "SQUARE", "SQUARED_DIFFERENCE"}


def tabulated(ops: Sequence[Op], outputs: Sequence[Tensor]) -> list[Op]:
    """The ops that compute `outputs`, with one `TABLE` in place of each such function."""
    makers = {y: op for op in ops for y in op.outputs}
    places = {op: i for i, op in enumerate(ops)}
    arguments = _arguments(ops)
    needed, kept = set(outputs), []
    for op in reversed(ops):
        if op.name not in kinds.OF_VARIABLES and needed.isdisjoint(op.outputs):
            continue
        if op.outputs and (argument := arguments.get(op.outputs[0])) is not None:
            steps = sorted(_steps(op, argument, makers), key=places.__getitem__)
            if _is_worth_a_table(steps):
                op = Op(kinds.TABLE, [argument], op.outputs, steps)
        kept.append(op)
        needed.update(op.inputs)
    return kept[::-1]


def values(table: Op, points: np.ndarray) -> np.ndarray:
    """The function at these points, by TFLite's own float kernels. Outside its domain, it stays at the edge's value."""
    ops = table.options
    copies = {
        x: Tensor.of(x.name, x.value.ravel()[0]) if x.constant else Tensor(x.name, x.dtype, points.shape)
        for op in ops
        for x in (*op.inputs, *op.outputs)
    }
    copied = lambda tensors: [copies[x] for x in tensors]
    steps = [dataclasses.replace(op, inputs=copied(op.inputs), outputs=copied(op.outputs)) for op in ops]
    model = Model.of(copied(table.inputs), copied(table.outputs), steps)
    found = process.run(model.content, [points.astype(np.float32)])[0].astype(np.float64)
    # The default delegate turns NaN into an infinity, so the two can't be told apart.
    finite = np.abs(found) < np.finfo(np.float32).max
    return np.interp(points, points[finite], found[finite]) if finite.any() else np.zeros_like(found)


def _arguments(ops: Sequence[Op]) -> dict[Tensor, Tensor]:
    """For each tensor that is an elementwise function of one float tensor, the earliest such one."""
    found: dict[Tensor, Tensor] = {}
    for op in ops:
        if op.name in kinds.ELEMENTWISE and all(map(_is_uniform, (x for x in op.inputs if x.constant))):
            sources = {found.get(x, x) for x in op.variable_inputs}
            if len(sources) == 1 and (source := sources.pop()).dtype == "float32":
                if source.shape == op.outputs[0].shape:
                    found[op.outputs[0]] = source
    return found


def _is_uniform(constant: Tensor) -> bool:
    return constant.dtype != "string" and len(np.unique(constant.value)) == 1


def _steps(last: Op, argument: Tensor, makers: dict[Tensor, Op]) -> set[Op]:
    steps, pending = {last}, [last]
    while pending:
        earlier = {makers[x] for x in pending.pop().variable_inputs if x is not argument} - steps
        steps |= earlier
        pending += earlier
    return steps


def _is_worth_a_table(steps: Sequence[Op]) -> bool:
    result = steps[-1].outputs[0]
    if not result.is_float:
        return steps[-1].name == "CAST" and steps[-1].inputs[0].is_float
    if any(not op.outputs[0].is_float or op.name not in _CHEAP for op in steps):
        return True
    return len(steps) > _MOST_OPS
