"""Puts a calibrated model of basic ops in integers, op by op."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Mapping

import numpy as np

from tfrewrite._tf.tflite_model import Model, Op, Quantization, Tensor
from tfrewrite.targets.base import TargetError
from tfrewrite.targets.tflite_int8 import kinds
from tfrewrite.targets.tflite_int8.builder import NARROW, WIDE, Builder, constant, fitting, for_any_scales, scale_of
from tfrewrite.targets.tflite_int8.ranges import Range, users_of

# The kernels' fixed-point multipliers can't enlarge by much more, and some abort the process then.
_MOST_GAIN = 100.0
_LARGEST_BIAS = 2.0**30


def lowered(
    model: Model,
    ranges: Mapping[Tensor, Range],
    wide: Collection[Op],
    edges: tuple[str, str],
    accepts: Callable[[Op], bool],
) -> Model:
    """`edges` are the dtypes that the float inputs and outputs get. Raises `TargetError` for an op with no kernel."""
    lowering = _Lowering(model, ranges, wide, accepts)
    inputs = [lowering.entered(x, edges[0]) for x in model.inputs]
    for op in model.ops:
        lowering.add(op, edges[1])
    return Model.of(inputs, [lowering.returned(y, edges[1]) for y in model.outputs], lowering.builder.ops)


class _Lowering:
    def __init__(
        self, model: Model, ranges: Mapping[Tensor, Range], wide: Collection[Op], accepts: Callable[[Op], bool]
    ) -> None:
        self.builder = Builder(accepts)
        self._ranges, self._wide, self._users = ranges, wide, users_of(model.ops)
        #: The integer tensors that stand for each float one. The first is the one that was computed.
        self._forms: dict[Tensor, list[Tensor]] = {}
        self._weights: dict[tuple[Tensor, Quantization], Tensor] = {}

    def entered(self, x: Tensor, dtype: str) -> Tensor:
        if not x.is_float:
            return x
        if dtype == "float32":
            width = WIDE if any(op in self._wide for op in self._users[x]) else NARROW
            self._forms[x] = [self.builder.op("QUANTIZE", [x], width, fitting(self._ranges[x], width))]
            return x
        given = dataclasses.replace(x, dtype=dtype, quantization=self._at_the_edge(x, dtype))
        self._forms[x] = [given]
        if dtype == "uint8":
            self._forms[x] = [self.builder.rescaled(given, NARROW, fitting(self._ranges[x], NARROW))]
        return given

    def returned(self, y: Tensor, dtype: str) -> Tensor:
        if not y.is_float:
            return y
        if dtype == "float32":
            return y if y.constant else self.builder.op("DEQUANTIZE", self._forms[y][:1], dtype, None)
        if dtype != "uint8":
            return self._in(y, dtype)
        signed = self._in(y, NARROW)
        assert signed.quantization is not None
        return self.builder.rescaled(signed, dtype, _unsigned(signed.quantization))

    def add(self, op: Op, output_dtype: str) -> None:
        if not op.has_floats:
            self.builder.ops.append(op)
            return
        widths = [WIDE, NARROW] if op in self._wide else [NARROW, WIDE]
        given = [self._forms[x][0].dtype for x in op.inputs if x in self._forms]
        if op.name in kinds.SAME_SCALE and given and given[0] != widths[0]:
            widths.reverse()
        count, before = len(self.builder.ops), {x: list(self._forms[x]) for x in op.inputs if x in self._forms}
        for width in widths:
            self._lower(op, width, output_dtype)
            if all(map(self.builder.accepts, self.builder.ops[count:])):
                return
            del self.builder.ops[count:]
            self._forms.update({x: list(forms) for x, forms in before.items()})
        raise TargetError(f"there is no integer kernel for this {op.name}", op.outputs[0].name)

    def _lower(self, op: Op, width: str, output_dtype: str) -> None:
        x, y = op.inputs[0], op.outputs[0]
        if op.name in kinds.SAME_SCALE:
            moved = self._in(next(x for x in op.inputs if x.is_float), width)
            self._emit(op, [moved if x.is_float else x for x in op.inputs], width, moved.quantization)
        elif op.name in kinds.JOINING or op.name in kinds.COMPARING:
            self._join(op, width)
        elif op.name in kinds.WEIGHTED:
            self._weigh(op, width)
        elif op.name in kinds.BOUNDED:
            low = kinds.BOUNDED[op.name]
            narrow = Quantization(((1 - low) / 256,), 0 if low else -128)
            self._emit(op, [self._in(x, width)], width, Quantization((2**-15,)) if width == WIDE else narrow)
        elif op.name in kinds.RESCALING:
            self._rescale(op, width)
        elif op.name == kinds.TABLE:
            self._look_up(op, width, output_dtype)
        elif op.name == "CAST" and not x.is_float:
            self._name(y, self.builder.counted(x, width, fitting(self._ranges[y], width)))
        elif op.name == "DEQUANTIZE" and x.dtype == "uint8" and x.quantization and not x.constant:
            self._name(
                y, self.builder.rescaled(x, NARROW, Quantization(x.quantization.scales, x.quantization.zero - 128))
            )
        elif op.name == "DEQUANTIZE" and x.dtype in (NARROW, WIDE) and not x.constant:
            self._forms[y] = [x]
        elif op.name == "QUANTIZE":  # Of a model that was trained with its scales.
            self.builder.ops.append(dataclasses.replace(op, inputs=self._forms[x][:1]))
        else:
            raise TargetError(f"{op.name} has no integer form", y.name)

    def _join(self, op: Op, width: str) -> None:
        spans = [
            self._ranges[x] for x in (op.inputs if op.name in kinds.COMPARING else op.outputs) if x in self._ranges
        ]
        low, high = min(span[0] for span in spans), max(span[1] for span in spans)
        margin = (high - low) / 100 * (op.name in kinds.COMPARING)  # A threshold beyond the range must stay beyond it.
        joint = fitting((low - margin, high + margin), width)
        self._emit(op, [self._in(x, width, joint) if x.is_float else x for x in op.inputs], width, joint)

    def _rescale(self, op: Op, width: str) -> None:
        operands = [self._in(self._within_reach(x, op), width) if x.is_float else x for x in op.inputs]
        scales = [scale_of(x) for x in operands if x.quantization is not None]
        step = float(np.prod(scales)) if op.name in ("MUL", "BATCH_MATMUL") else max(scales)
        self._emit(op, operands, width, fitting(self._ranges[op.outputs[0]], width, least_scale=step / _MOST_GAIN))

    def _within_reach(self, x: Tensor, op: Op) -> Tensor:
        """A constant term need not go beyond what saturates the sum, as a mask of -1e9 does."""
        if not x.constant or op.name != "ADD" or not op.variable_inputs:
            return x
        (low, high), (other_low, other_high) = self._ranges[op.outputs[0]], self._ranges[op.variable_inputs[0]]
        return Tensor.of(x.name, np.clip(x.value, 2 * low - other_high, 2 * high - other_low).astype(np.float32))

    def _weigh(self, op: Op, width: str) -> None:
        data, place, axis = kinds.WEIGHTED[op.name]
        operands = list(op.inputs)
        bias = operands.pop() if len(operands) > max(data, place) + 1 else None
        if bias is not None and not bias.constant:
            raise TargetError(f"the bias of this {op.name} is computed", op.outputs[0].name)
        operands[data] = self._in(operands[data], width)
        step = scale_of(operands[data])
        least = 0.0 if bias is None or width == WIDE else np.abs(bias.value) / (step * _LARGEST_BIAS)
        operands[place] = weights = self._as_weights(operands[place], axis, least)
        assert weights.quantization is not None
        steps = step * np.array(weights.quantization.scales)
        if bias is not None:
            stored = np.round(bias.value / steps).astype(np.int64 if width == WIDE else np.int32)
            operands.append(Tensor.of(bias.name, stored, Quantization(tuple(steps))))
        span = self._ranges[op.outputs[0]]
        self._emit(op, operands, width, fitting(span, width, least_scale=steps.max() / _MOST_GAIN))

    def _as_weights(self, x: Tensor, axis: int, least_scales: np.ndarray | float) -> Tensor:
        if not x.constant:
            low, high = self._ranges[x]
            return self._in(x, NARROW, Quantization((max(-low, high) / 127 or 1.0,)))
        sizes = np.abs(np.moveaxis(x.value, axis, 0)).reshape(x.shape[axis], -1).max(1)
        scales = np.maximum(np.maximum(sizes, sizes.max() * 1e-6 or 1.0) / 127, least_scales).astype(np.float32)
        quantization = Quantization(tuple(map(float, scales)), 0, axis)
        if (x, quantization) not in self._weights:
            spread = scales.reshape([-1 if i == axis else 1 for i in range(x.rank)])
            self._weights[x, quantization] = Tensor.of(x.name, np.round(x.value / spread).astype(np.int8), quantization)
        return self._weights[x, quantization]

    def _look_up(self, op: Op, width: str, output_dtype: str) -> None:
        (x,), (y,) = op.inputs, op.outputs
        if not y.is_float:
            self.builder.looked_up(op, self._forms[x][0], y.dtype, None)
            self.builder.ops[-1].outputs = [y]
            return
        if not any(user in self._wide for user in self._users[y]) and (self._users[y] or output_dtype == NARROW):
            width = NARROW
        self._name(y, self.builder.looked_up(op, self._forms[x][0], width, fitting(self._ranges[y], width)))

    def _emit(self, op: Op, inputs: list[Tensor], dtype: str, quantization: Quantization | None) -> None:
        made = {y: dataclasses.replace(y, dtype=dtype, quantization=quantization) for y in op.outputs if y.is_float}
        self._forms.update({y: [form] for y, form in made.items()})
        outputs = [made.get(y, y) for y in op.outputs]
        self.builder.ops.append(Op(op.name, inputs, outputs, for_any_scales(op.options), version=op.version))

    def _name(self, y: Tensor, form: Tensor) -> None:
        form.name, self._forms[y] = y.name, [form]

    def _in(self, x: Tensor, dtype: str, quantization: Quantization | None = None) -> Tensor:
        """`x` in this dtype; with this scale, if one is given."""
        if x.constant:
            return constant(x.name, x.value, dtype, quantization)
        forms = self._forms[x]
        fits = (form for form in forms if form.dtype == dtype and quantization in (None, form.quantization))
        if (found := next(fits, None)) is None:
            found = self.builder.rescaled(forms[0], dtype, quantization or fitting(self._ranges[x], dtype))
            forms.append(found)
        return found

    def _at_the_edge(self, x: Tensor, dtype: str) -> Quantization:
        return _unsigned(fitting(self._ranges[x], NARROW)) if dtype == "uint8" else fitting(self._ranges[x], dtype)


def _unsigned(signed: Quantization) -> Quantization:
    return Quantization(signed.scales, signed.zero + 128)
