"""Calibration: the range of values that each float tensor of a model must hold."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Sequence

import numpy as np

from tfrewrite._tf.tflite_model import Model, Op, Tensor
from tfrewrite.engine.sandbox import Arrays
from tfrewrite.targets.tflite import process
from tfrewrite.targets.tflite_int8 import expansions, kinds

Range = tuple[float, float]
#: Beyond these, the function's result no longer changes in 16 bits.
_SATURATION = {"LOGISTIC": 10.5, "TANH": 5.5}
_SOFTMAX_DEPTH = 12.0


def calibrated(model: Model, samples: Iterable[Arrays]) -> dict[Tensor, Range]:
    """Each range holds zero."""
    runnable = Model.of(model.inputs, model.outputs, expansions.in_float(model.ops))
    numbers = {tensor: i for i, tensor in enumerate(runnable.tensors)}
    used = {*model.outputs, *users_of(model.ops)}  # The interpreter gives the others no memory.
    floats = [x for x in model.tensors if x.is_float and x in used and not x.constant]
    least, most = np.full((len(floats), 3), np.nan), np.full((len(floats), 3), np.nan)
    for sample in samples:
        arguments = [tensor.stored(x) for tensor, x in zip(model.inputs, sample)]
        seen = process.ranges(runnable.content, arguments, [numbers[x] for x in floats])
        least, most = np.fmin(least, seen), np.fmax(most, seen)
    least, most = np.nan_to_num(least), np.nan_to_num(most)
    ranges = {x: (min(low, 0.0), max(high, 0.0)) for x, low, high in zip(floats, least[:, 0], most[:, 1])}
    _fit_to_users(model, ranges, dict(zip(floats, least[:, 2])))
    return collections.defaultdict(lambda: (0.0, 0.0), ranges)


def users_of(ops: Sequence[Op]) -> dict[Tensor, list[Op]]:
    users = collections.defaultdict(list)
    for op in ops:
        for x in op.variable_inputs:
            users[x].append(op)
    return users


def _fit_to_users(model: Model, ranges: dict[Tensor, Range], lowest_tops: dict[Tensor, float]) -> None:
    """No steps go to values that no user tells apart, and what is joined has one scale from the start."""
    users = users_of(model.ops)
    for op in reversed(model.ops):
        for x in (x for x in op.variable_inputs if x in ranges and x not in model.outputs):
            (low, high), alone = ranges[x], len(users[x]) == 1
            results = [ranges[y] for y in op.outputs if y in ranges]
            if alone and op.name in _SATURATION:
                ranges[x] = max(low, -_SATURATION[op.name]), min(high, _SATURATION[op.name])
            elif alone and op.name == "SOFTMAX" and op.options.beta > 0:  # As after a mask of -1e9.
                ranges[x] = max(low, min(lowest_tops[x] - _SOFTMAX_DEPTH / op.options.beta, 0.0)), high
            elif results and op.name in kinds.COPYING | kinds.JOINING:
                joint = min(each[0] for each in results), max(each[1] for each in results)
                covers = joint[0] <= low and high <= joint[1] and joint[1] - joint[0] <= 1.5 * (high - low)
                if alone or covers:
                    ranges[x] = joint
            elif alone and op.name == "ADD" and len(op.variable_inputs) == 2 and results:
                other = ranges[next(y for y in op.variable_inputs if y is not x)]
                ranges[x] = max(low, results[0][0] - other[1]), high
