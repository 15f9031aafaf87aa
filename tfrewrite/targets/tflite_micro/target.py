"""TFLite Micro. Its real interpreter is the judge where that is installed, and else a table of its kernels."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite._tf import flatbuffer, tflite_model
from tfrewrite._tf.tflite_model import Model, Op
from tfrewrite.engine.capabilities import Capabilities
from tfrewrite.engine.graph import Graph
from tfrewrite.engine.outcome import Rejection
from tfrewrite.engine.sandbox import Arrays, Runner
from tfrewrite.report.notes import Unverified
from tfrewrite.targets.base import TargetError
from tfrewrite.targets.tflite import runtime as tflite_runtime
from tfrewrite.targets.tflite.probe import Probe
from tfrewrite.targets.tflite.static import StaticTFLite, has_open_inputs
from tfrewrite.targets.tflite_int8 import kinds
from tfrewrite.targets.tflite_int8.target import TFLiteInt8
from tfrewrite.targets.tflite_micro import runtime, table

_PROBE = Probe(lambda model, sample: runtime.run(model.content, sample, len(model.outputs)))


class TFLiteMicro(StaticTFLite):
    capabilities = Capabilities("tflite-micro", runs_files=True, float64=False, dynamic_shapes=False)
    device = "TFLite Micro"
    # Firmware is often built without infinities and NaN.
    runs_edge_cases = False

    @property
    def judge(self) -> str:
        converter = super().judge
        if runtime.available():
            return f"{converter}, and the interpreter of TFLite Micro {runtime.version()}"
        kernels = f"a table of the kernels of TFLite Micro {table.stored()['version']}"
        return f"{converter} and {kernels}, because its interpreter needs the extra tfrewrite[micro]"

    @property
    def runtime(self) -> str:
        return "TFLite Micro's interpreter" if runtime.available() else super().runtime

    def rejects_signature(self, graph: Graph) -> dict[str, Rejection]:
        found = super().rejects_signature(graph)
        if any(y.dtype == tf.int64 for y in graph.outputs) and self.survey(graph):
            remedy = "return int32, as with tf.argmax(..., output_type=tf.int32)"
            found["(int64 output)"] = Rejection("TFLite Micro has few kernels for int64", remedy=remedy)
        return found

    def remarks(self, graph: Graph, samples: Sequence[Arrays], name: str) -> list[str]:
        unrun = [] if runtime.available() else [Unverified(f"{name} is unverified in TFLite Micro's own interpreter")]
        return [*super().remarks(graph, samples, name), *unrun]

    def runner(self, graph: Graph) -> Runner | None:
        if has_open_inputs(graph) or not runtime.available() or self.capabilities.integers_only:
            return super().runner(graph)
        model = self._model(graph)
        for op, why in self._refused(model).items():
            raise TargetError(f"{op.name}: {why}")
        return lambda sample: tflite_runtime.result_of(runtime.run(model.content, sample, len(model.outputs)), graph)

    def accepts(self, op: Op) -> bool:
        return self._why_not(op) is None

    def run_file(self, content: bytes, key: str, sample: Arrays) -> list[np.ndarray]:
        if runtime.available():
            return runtime.run(content, sample, len(tflite_model.signature_names(content, key)[1]))
        for op in tflite_model.read(content).ops:
            if why := self._why_not(op):
                raise TargetError(f"{op.name}: {why}")
        return super().run_file(content, key, sample)

    def _run_converter(self, make: Callable[[], Any], options: Mapping[str, Any]) -> bytes:
        return flatbuffer.in_micro_spelling(super()._run_converter(make, options))

    def _refused(self, model: Model) -> dict[Op, str]:
        return {op: why for op in model.ops if (why := self._why_not(op))}

    def _why_not(self, op: Op) -> str | None:
        if op.name in kinds.OF_VARIABLES:
            return None
        if op.custom:
            return "TFLite has no builtin for it"
        if any(-1 in y.shape for y in op.outputs):
            return "the size of its result depends on the data, and TFLite Micro plans all memory beforehand"
        if not runtime.available() or any(x.dtype == "string" for x in op.inputs):
            return table.refusal(op)
        failure = _PROBE.failure(op)
        return failure and (table.refusal(op) or f"in TFLite Micro, {failure}")


class TFLiteMicroInt8(TFLiteMicro, TFLiteInt8):
    """What `"tflite-micro"` stands for when there is data to calibrate with."""

    capabilities = Capabilities(
        "tflite-micro", runs_files=True, float64=False, dynamic_shapes=False, large_angles=False, integers_only=True
    )
    families = ("tflite", "tflite-int8")

    @property
    def runtime(self) -> str:
        return "the TFLite interpreter"

    def _refused(self, model: Model) -> dict[Op, str]:
        return TFLiteInt8._refused(self, model)

    def _why_not_in_integers(self, op: Op) -> str | None:
        if (why := super()._why_not_in_integers(op)) or op.name in (kinds.TABLE, "QUANTIZE", "DEQUANTIZE"):
            return why
        if op.name == "CAST" and op.has_floats:
            return None
        if op.has_floats and op.name not in kinds.OF_VARIABLES and not table.has_integer_kernel(op.name):
            return "TFLite Micro has no integer kernel for it"
        return self._why_not(op)
