"""TFLite in integers only. The rules work in float, and leave only what can then be put in integers."""

from __future__ import annotations

from tfrewrite._tf.tflite_model import Model, Op
from tfrewrite.engine.capabilities import Capabilities
from tfrewrite.targets.tflite.static import StaticTFLite
from tfrewrite.targets.tflite_int8 import expansions, indices, kinds

_COORDINATES = "it makes indices of computed floats, which in integers would be rounded and pick other elements"


class TFLiteInt8(StaticTFLite):
    capabilities = Capabilities(
        "tflite-int8", runs_files=True, float64=False, dynamic_shapes=False, large_angles=False, integers_only=True
    )
    device = "an integer-only device"
    # In integers there is no infinity and no NaN.
    runs_edge_cases = False

    @property
    def judge(self) -> str:
        return f"{super().judge}, and the interpreter's integer kernels"

    def _refused(self, model: Model) -> dict[Op, str]:
        refused = {op: "TFLite has no builtin for it" for op in model.ops if op.custom}
        whole = indices.with_integer_inputs(model)
        refused.update(dict.fromkeys(indices.casts_to_indices(whole.ops), _COORDINATES))
        makers = {y: op for op in model.ops for y in op.outputs}
        for op in expansions.basic_ops(whole):
            if op.outputs and op.outputs[0] in makers and (why := self._why_not_in_integers(op)):
                refused.setdefault(makers[op.outputs[0]], why)
        return refused

    def _why_not_in_integers(self, op: Op) -> str | None:
        floats = {x.dtype for x in (*op.inputs, *op.outputs) if x.is_float}
        if floats - {"float32"}:
            return f"{min(floats - {'float32'})} has no integer form"
        return "it has no integer kernel" if floats and op.name not in kinds.BASIC | kinds.OF_VARIABLES else None
