"""TFLite in an app that brings its own kernels for the ops that have no builtin."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from tfrewrite._tf import tflite_model
from tfrewrite.engine.graph import Graph
from tfrewrite.engine.sandbox import Runner
from tfrewrite.targets.tflite.target import TFLite


class TFLiteWithCustomOps(TFLite):
    def _run_converter(self, make: Callable[[], Any], options: Mapping[str, Any]) -> bytes:
        return super()._run_converter(make, {**options, "allow_custom_ops": True})

    def runner(self, graph: Graph) -> Runner | None:
        needs_kernels = any(op.custom for op in tflite_model.read(self.convert(graph)).ops)
        return None if needs_kernels else super().runner(graph)
