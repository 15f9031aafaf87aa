"""The quantized files on offer, from the fastest to the most exact."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from tfrewrite._tf import flatbuffer, quantizer, tflite_model
from tfrewrite._tf.tflite_model import Model
from tfrewrite.driver.program import Export
from tfrewrite.files.quantized.request import Request
from tfrewrite.files.quantized.samples import Samples
from tfrewrite.report.notes import Caution
from tfrewrite.targets.base import NoRuntime, TargetError
from tfrewrite.targets.process import Worker
from tfrewrite.targets.tflite.target import TFLite
from tfrewrite.targets.tflite_int8 import expansions, indices, kinds, lowering, ranges, widths

#: Converts the checked graphs with these options. It raises `TargetError`.
Convert = Callable[[Mapping[str, Any]], bytes]
_QUANTIZER = Worker(quantizer.__file__, seconds=120)
# Calibration runs slow kernels, and looks at every value.
_SECONDS_PER_BYTE_AND_SAMPLE = 1e-6
_OWN_INTEGERS = "the converter's quantizer does not serve here, so tfrewrite put the model in integers"


@dataclass
class Candidate:
    content: bytes
    notes: list[str] = field(default_factory=list)


def of_the_converter(convert: Convert, request: Request, samples: Samples) -> Candidate:
    """Raises `TargetError`."""
    candidate = Candidate(b"")

    def quantize(content: bytes, arguments: tuple[Any, ...]) -> bytes:
        coordinates = [op for model in tflite_model.read_all(content) for op in indices.coordinates(model)]
        if coordinates and not request.int16:
            candidate.notes.append("indices and coordinates are computed in float, since in integers they would move")
        kept, by_name = [y.name for op in coordinates for y in op.outputs], flatbuffer.has_signatures(content)
        seconds = len(content) * samples.counts.total() * _SECONDS_PER_BYTE_AND_SAMPLE + samples.counts.total()
        try:
            return bytes(_QUANTIZER.ask(content, arguments, str(samples.path), by_name, kept, more_seconds=seconds))
        except (TargetError, NoRuntime) as error:
            raise TargetError(f"its calibration fails: {error}") from None

    options = dict(request.options)
    if request.source is not None:
        options.update(quantizer.replaced_by(quantize), representative_dataset=lambda: ())
    if request.integers_only:
        options["_experimental_variable_quantization"] = True
    candidate.content = convert(options)
    return candidate


def of_our_own(
    exact: bytes, exports: Mapping[str, Export], target: TFLite, request: Request, samples: Samples
) -> Iterator[Candidate]:
    """With tables for functions of one tensor, and ever more in int16. Raises `TargetError`."""
    (key, export), *others = exports.items()
    if others or len(tflite_model.read_all(exact)) > 1:
        raise TargetError("tfrewrite's own integer forms are for one signature, with no loop, branch or variable")
    read = tflite_model.read(exact)
    whole = indices.with_integer_inputs(read) if request.edges[0] != "float32" else read
    model = Model(b"", whole.inputs, whole.outputs, expansions.basic_ops(whole))
    for op in indices.casts_to_indices(whole.ops):
        raise TargetError("it makes indices of floats, which must not be rounded", op.outputs[0].name)
    for op in (op for op in model.ops if op.has_floats and op.name not in kinds.BASIC):
        raise TargetError(f"{op.name} has no integer form", op.outputs[0].name)
    spans = ranges.calibrated(model, samples.of(key))
    retyped = [name for name, old, new in zip(export.input_names, read.inputs, whole.inputs) if old is not new]
    notes = [Caution(f"the input {name} holds indices, so the file takes it as int32") for name in retyped]
    tried = []
    for choice in [widths.everywhere] if request.int16 else [widths.none, widths.between_products, widths.everywhere]:
        if (wide := choice(model.ops)) not in tried:
            tried.append(wide)
            result = lowering.lowered(model, spans, wide, request.edges, target.accepts)
            content = flatbuffer.with_signature(result.content, key, export.input_names, export.output_names)
            yield Candidate(content, [_summary(model, result), *notes])


def _summary(model: Model, result: Model) -> str:
    tables = sum(op.name == kinds.TABLE for op in model.ops)
    wide = sum(op.outputs[0].dtype == "int16" and op.name != "QUANTIZE" for op in result.ops)
    return f"{_OWN_INTEGERS}: functions that became tables, {tables}; ops that compute in int16, {wide}"
