"""Adds integer ops to a model, in forms that the device's kernels take."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tfrewrite._tf.tflite_model import Op, Quantization, Tensor, options
from tfrewrite.targets.tflite_int8 import tables
from tfrewrite.targets.tflite_int8.ranges import Range

NARROW, WIDE = "int8", "int16"
#: 16 bits can spare one for values beyond those of the calibration.
_HEADROOM = 2.0
#: A table of an int16 tensor has an entry for each this many of its steps.
_STRIDE = 32


def fitting(span: Range, dtype: str, *, least_scale: float = 0.0, headroom: float = _HEADROOM) -> Quantization:
    low, high = span
    if dtype == WIDE:
        return Quantization((_single(max(headroom * max(-low, high) / 32767, least_scale) or 1.0),))
    scale = _single(max((high - low) / 255, least_scale) or 1.0)
    return Quantization((scale,), int(np.clip(round(-128 - low / scale), -128, 127)))


def constant(name: str, values: np.ndarray, dtype: str, quantization: Quantization | None = None) -> Tensor:
    finite = values[np.isfinite(values)]
    span = float(finite.min(initial=0)), float(finite.max(initial=0))
    form = Tensor(name, dtype, values.shape, None, quantization or fitting(span, dtype, headroom=1.0))
    return Tensor.of(name, form.stored(values), form.quantization)


def scale_of(x: Tensor) -> float:
    assert x.quantization is not None
    return x.quantization.scale


class Builder:
    def __init__(self, accepts: Callable[[Op], bool]) -> None:
        self.ops: list[Op] = []
        self.accepts = accepts

    def op(
        self, name: str, inputs: Sequence[Tensor], dtype: str, quantization: Quantization | None, settings: Any = None
    ) -> Tensor:
        """Its result has the shape of its operand that is not constant."""
        model = next(x for x in inputs if not x.constant)
        result = Tensor(f"{model.name}/{name.lower()}_{len(self.ops)}", dtype, model.shape, None, quantization)
        self.ops.append(Op(name, list(inputs), [result], settings))
        return result

    def rescaled(self, x: Tensor, dtype: str, quantization: Quantization | None) -> Tensor:
        if (x.dtype, x.quantization) == (dtype, quantization):
            return x
        return self.op("QUANTIZE", [x], dtype, quantization)

    def counted(self, x: Tensor, dtype: str, quantization: Quantization) -> Tensor:
        """Booleans or plain integers, as quantized numbers."""
        whole = self.op("CAST", [x], NARROW if x.dtype == "bool" else "int32", Quantization((1.0,)))
        return self.rescaled(whole, dtype, quantization)

    def looked_up(self, table: Op, x: Tensor, dtype: str, quantization: Quantization | None) -> Tensor:
        index, points = self._index(x)
        entries = tables.values(table, points)
        if quantization is None:
            return self._gathered(Tensor.of(f"{x.name}/table", entries.astype(dtype)), index)
        limits = np.iinfo(dtype)
        held = (np.array([limits.min, limits.max]) - quantization.zero) * quantization.scale
        entries = np.clip(entries, *held)
        terms = self._terms(entries, index, dtype, quantization)
        if x.dtype == WIDE:
            # Logarithms, roots and reciprocals are steep near zero. A second table adds what the first misses there.
            near = np.arange(-128, 128)
            coarse = entries[len(entries) // 2 + np.int32(np.trunc(near / _STRIDE + 0.5 * np.sign(near)))]
            missed = np.clip(tables.values(table, near * scale_of(x)), *held) - coarse
            missed[[0, -1]] = 0
            if np.abs(missed).max() > np.ptp(entries) / 256:
                zoomed, _ = self._index(self.rescaled(x, NARROW, Quantization((scale_of(x),))))
                terms.append(self._gathered(constant(f"{x.name}/near_zero", missed, NARROW), zoomed))
        total = terms[0]
        for term in terms[1:]:
            operands = [self._in_width(y, dtype) for y in (total, term)]
            total = self.op("ADD", operands, dtype, quantization, options("Add", potScaleInt16=False))
        return total

    def _index(self, x: Tensor) -> tuple[Tensor, np.ndarray]:
        """Where each value is in a table, and the value at each place."""
        assert x.quantization is not None
        if x.dtype == WIDE:
            half, step = 32768 // _STRIDE, _single(scale_of(x) * _STRIDE)
            return self.rescaled(x, "int32", Quantization((step,), half)), np.arange(-half, half + 1) * step
        offset = Tensor.of(f"{x.name}/offset", np.int32(128))
        index = self.op("ADD", [self.op("CAST", [x], "int32", None), offset], "int32", None, options("Add"))
        return index, (np.arange(-128, 128) - x.quantization.zero) * scale_of(x)

    def _terms(self, entries: np.ndarray, index: Tensor, dtype: str, quantization: Quantization) -> list[Tensor]:
        whole = self._gathered(constant(f"{index.name}/table", entries, dtype, quantization), index)
        if dtype == NARROW or self.accepts(self.ops[-1]):
            return [whole]
        self.ops.pop()  # TFLite Micro gathers only 8 bits at a time.
        high = constant(f"{index.name}/high", entries, NARROW)
        low = constant(f"{index.name}/low", entries - high.real(high.value), NARROW)
        return [self._gathered(high, index), self._gathered(low, index)]

    def _gathered(self, entries: Tensor, index: Tensor) -> Tensor:
        return self.op("GATHER", [entries, index], entries.dtype, entries.quantization, options("Gather"))

    def _in_width(self, x: Tensor, dtype: str) -> Tensor:
        return x if x.dtype == dtype else self.rescaled(x, dtype, Quantization((_single(scale_of(x) / 128),)))


def for_any_scales(settings: Any) -> Any:
    """By default, a sum in int16 needs scales that are powers of two."""
    settings = copy.copy(settings)
    if hasattr(settings, "potScaleInt16"):
        settings.potScaleInt16 = False
    return settings


def _single(scale: float) -> float:
    return float(np.float32(scale))
