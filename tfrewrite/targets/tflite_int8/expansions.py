"""Spells the ops of a float model that have no good integer kernel with ones that do. All is still in float."""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tfrewrite._tf.tflite_model import Model, Op, Tensor, options
from tfrewrite.targets.tflite import process
from tfrewrite.targets.tflite_int8 import kinds, tables

#: A transform becomes a matrix of about this many rows squared.
LONGEST_TRANSFORM = 4096
_TINY = 1e-12
_ACTIVATIONS = {1: "RELU", 2: "RELU_N1_TO_1", 3: "RELU6"}


def basic_ops(model: Model) -> list[Op]:
    """What can't be spelled otherwise stays as it is."""
    expansion = _Expansion()
    for op in tables.tabulated(_without_copies(_with_plain_weights(model.ops)), model.outputs):
        expansion.add(op)
    return tables.tabulated(expansion.ops, model.outputs)


def in_float(ops: Sequence[Op]) -> list[Op]:
    """With each table's own ops in its place, so that the interpreter can run them."""
    steps = (step for op in ops for step in (op.options if op.name == kinds.TABLE else [op]))
    return list({step.outputs[0]: step for step in steps}.values())


def _with_plain_weights(ops: Sequence[Op]) -> list[Op]:
    """In a model that was trained with its scales, the weights pass through ops that round them. This runs those."""
    known: dict[Tensor, Tensor] = {}
    kept = []
    for op in ops:
        op = dataclasses.replace(op, inputs=[known.get(x, x) for x in op.inputs])
        if op.name in ("QUANTIZE", "DEQUANTIZE", "FAKE_QUANT") and not op.variable_inputs:
            (y,), (value,) = op.outputs, process.run(Model.of([], op.outputs, [op]).content, [])
            known[y] = Tensor.of(y.name, value, y.quantization)
        else:
            kept.append(op)
    return kept


def _without_copies(ops: Sequence[Op]) -> list[Op]:
    """To fuse an activation into a layer that has other users, the converter copies the layer. That hides a table."""
    activation = lambda op: getattr(op.options, "fusedActivationFunction", None)
    key = lambda op: (op.name, *op.inputs, repr({**vars(op.options), "fusedActivationFunction": 0}))
    plain = {key(op): op for op in ops if activation(op) == 0}
    kept: dict[Op, None] = {}
    for op in ops:
        if activation(op) in _ACTIVATIONS and key(op) in plain:
            kept[plain[key(op)]] = None
            op = Op(_ACTIVATIONS[activation(op) or 0], plain[key(op)].outputs, op.outputs)
        kept[op] = None
    return list(kept)


class _Expansion:
    def __init__(self) -> None:
        self.ops: list[Op] = []
        #: A complex tensor's real and imaginary parts.
        self._parts: dict[Tensor, list[Tensor]] = {}
        self._makers: dict[Tensor, Op] = {}
        self._name = ""

    def add(self, op: Op) -> None:
        self._makers.update(dict.fromkeys(op.outputs, op))
        self._name = op.outputs[0].name if op.outputs else ""
        spell: Callable[..., Tensor | None] | None = getattr(self, f"_{op.name.lower()}", None)
        if op.name in kinds.COMPARING and (whole := self._as_integers(op.inputs)):
            self.ops.append(dataclasses.replace(op, inputs=whole))
        elif op.name == "RFFT2D" and self._is_short_row(op):
            self._transform(op)
        elif op.name in kinds.COPYING and op.inputs[0] in self._parts and len(op.outputs) == 1:
            self._parts[op.outputs[0]] = [
                self.op(op.name, [part, *op.inputs[1:]], op.options, op.outputs[0].shape)
                for part in self._parts[op.inputs[0]]
            ]
        elif spell is None or not self._has_real_parts(op) or spell(op, *op.inputs) is None:
            self.ops.append(op)
        else:
            self.ops[-1].outputs = op.outputs
            if activation := _ACTIVATIONS.get(getattr(op.options, "fusedActivationFunction", 0)):
                self.ops[-1].outputs = [copy.copy(op.outputs[0])]
                self.ops.append(Op(activation, self.ops[-1].outputs, op.outputs))

    def op(
        self, name: str, operands: Sequence[Any], settings: Any = None, shape: Sequence[int] | None = None
    ) -> Tensor:
        inputs = [x if isinstance(x, Tensor) else Tensor.of(f"{self._name}/constant", _narrow(x)) for x in operands]
        if settings is None and name in ("ADD", "SUB", "MUL"):
            settings = options(name.title())
        result = Tensor(
            f"{self._name}/{len(self.ops)}", "float32", tuple(_broadcast(inputs) if shape is None else shape)
        )
        self.ops.append(Op(name, inputs, [result], settings))
        return result

    def over_rows(self, name: str, x: Tensor) -> Tensor:
        return self.op(name, [x, [x.rank - 1]], options("Reducer", keepDims=True), (*x.shape[:-1], 1))

    def _has_real_parts(self, op: Op) -> bool:
        return op.outputs[0].dtype == "float32" and all(x.dtype != "complex64" or x in self._parts for x in op.inputs)

    def _as_integers(self, operands: Sequence[Tensor]) -> list[Tensor] | None:
        """Whole numbers that were cast to float, such as word ids, are compared as they were."""
        found = []
        for x in operands:
            maker = self._makers.get(x)
            if maker is not None and maker.name == "CAST" and maker.inputs[0].dtype == "int32":
                found.append(maker.inputs[0])
            elif x.constant and x.is_float and np.all((x.value == np.round(x.value)) & (np.abs(x.value) < 2**24)):
                found.append(Tensor.of(x.name, x.value.astype(np.int32)))
            else:
                return None
        return found

    def _is_short_row(self, op: Op) -> bool:
        x, lengths = op.inputs
        return lengths.constant and lengths.value[0] == x.shape[-2] == 1 and 0 < x.shape[-1] <= LONGEST_TRANSFORM

    def _transform(self, op: Op) -> None:
        (x, lengths), (y,) = op.inputs, op.outputs
        length, given = int(lengths.value[1]), np.arange(x.shape[-1])
        turns = np.exp(-2j * np.pi * np.outer(np.arange(y.shape[-1]), given) / length) * (given < length)
        settings = options("FullyConnected", keepNumDims=True)
        self._parts[y] = [self.op("FULLY_CONNECTED", [x, part], settings, y.shape) for part in (turns.real, turns.imag)]

    # One method for each op, by its name. The last op that it adds gives the result.

    def _real(self, op: Op, z: Tensor) -> Tensor:
        return self.op("MUL", [self._parts[z][0], 1.0])

    def _imag(self, op: Op, z: Tensor) -> Tensor:
        return self.op("MUL", [self._parts[z][1], 1.0])

    def _complex_abs(self, op: Op, z: Tensor) -> Tensor:
        return self.op("SQRT", [self.op("ADD", [self._square(op, part) for part in self._parts[z]])])

    def _neg(self, op: Op, x: Tensor) -> Tensor:
        return self.op("MUL", [x, -1.0])

    def _square(self, op: Op, x: Tensor) -> Tensor:
        return self.op("MUL", [x, x])

    def _squared_difference(self, op: Op, a: Tensor, b: Tensor) -> Tensor:
        return self._square(op, self.op("SUB", [a, b]))

    def _add_n(self, op: Op, *terms: Tensor) -> Tensor:
        return functools.reduce(lambda a, b: self.op("ADD", [a, b]), terms)

    def _div(self, op: Op, a: Tensor, b: Tensor) -> Tensor:
        return self.op("MUL", [a, 1 / b.value if b.constant else self.op("DIV", [1.0, b], options("Div"))])

    def _pow(self, op: Op, a: Tensor, b: Tensor) -> Tensor | None:
        if not (a.constant and np.all(a.value > 0)):
            return None
        return self.op("EXP", [self.op("MUL", [b, np.log(a.value)])])

    def _prelu(self, op: Op, x: Tensor, slopes: Tensor) -> Tensor:
        above = self.op("RELU", [x])
        return self.op("ADD", [above, self.op("MUL", [self.op("SUB", [x, above]), slopes])])

    def _l2_normalization(self, op: Op, x: Tensor) -> Tensor:
        total = self.op("MAXIMUM", [self.over_rows("SUM", self._square(op, x)), _TINY])
        return self.op("MUL", [x, self.op("RSQRT", [total])])

    def _log_softmax(self, op: Op, x: Tensor) -> Tensor:
        below = self.op("SUB", [x, self.over_rows("REDUCE_MAX", x)])
        return self.op("SUB", [below, self.op("LOG", [self.over_rows("SUM", self.op("EXP", [below]))])])

    def _atan2(self, op: Op, y: Tensor, x: Tensor) -> Tensor:
        """The ratio is a difference of logarithms, since a quotient would need far more than 16 bits."""
        logarithm = lambda v: self.op("LOG", [self.op("ADD", [self.op("ABS", [v]), 1e-6])])
        sign = lambda v: self.op("SIGN", [self.op("ADD", [v, _TINY])])
        ratio = self.op("EXP", [self.op("SUB", [logarithm(x), logarithm(y)])])
        from_upright = self.op("ATAN2", [ratio, self.op("ADD", [self.op("MUL", [ratio, 0.0]), 1.0])])
        return self.op("MUL", [sign(y), self.op("SUB", [np.pi / 2, self.op("MUL", [sign(x), from_upright])])])


def _narrow(value: Any) -> np.ndarray:
    array = np.asarray(value)
    return array.astype(np.float32 if array.dtype.kind == "f" else np.int32)


def _broadcast(tensors: Sequence[Tensor]) -> list[int]:
    rank = max(x.rank for x in tensors)
    columns = zip(*((1,) * (rank - x.rank) + x.shape for x in tensors))
    return [max(column) if max(column) > 1 else min(column) for column in columns]
