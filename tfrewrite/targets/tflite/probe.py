"""Asks a runtime whether it has a kernel for an op, by running a model of that op alone."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tfrewrite._tf.tflite_model import Model, Op, Tensor
from tfrewrite.engine.sandbox import Arrays
from tfrewrite.targets.base import TargetError

_SMALL = 16


class Probe:
    def __init__(self, run: Callable[[Model, Arrays], object]) -> None:
        self._run = run
        self._known: dict[Any, str | None] = {}

    def failure(self, op: Op) -> str | None:
        key = op.name, repr(op.options and vars(op.options)), *map(_kind, (*op.inputs, *op.outputs))
        if key not in self._known:
            model = Model.of(op.variable_inputs, op.outputs, [op])
            # Zero is the one index that is always in range, and the one number that can't divide.
            self._known[key] = self._failure_on(model, 0) and self._failure_on(model, 1)
        return self._known[key]

    def _failure_on(self, model: Model, whole: int) -> str | None:
        sample = [np.full(np.abs(x.shape).astype(int), 0.5 if x.is_float else whole, x.dtype) for x in model.inputs]
        try:
            self._run(model, sample)
        except TargetError as error:
            return str(error)
        return None


def _kind(x: Tensor) -> tuple[Any, ...]:
    is_setting = x.data is not None and x.dtype == "int32" and x.quantization is None and x.size <= _SMALL
    return x.dtype, x.shape, x.constant, x.value.tobytes() if is_setting else None
