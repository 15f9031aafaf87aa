"""Converts the graphs that a session checked into a TFLite model, and runs that very model against the original."""

from __future__ import annotations

import dataclasses
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite import quiet
from tfrewrite._tf import flatbuffer
from tfrewrite.driver.program import Export
from tfrewrite.driver.session import Session
from tfrewrite.engine.sandbox import Arrays, Result, Sandbox, draws_random_numbers
from tfrewrite.files import saved_model
from tfrewrite.report.errors import Error, ForeignError, MismatchError, UnsupportedError, foreign_code, gist
from tfrewrite.report.findings import Report
from tfrewrite.targets.base import TargetError
from tfrewrite.targets.tflite import runtime
from tfrewrite.targets.tflite.target import TFLite
from tfrewrite.verify import compare
from tfrewrite.verify.compare import Disagreement, Tolerance
from tfrewrite.verify.pair import Pair
from tfrewrite.verify.rewrites import with_nans_of

CONVERTER_OPTIONS = ("optimizations", "representative_dataset", "inference_input_type", "inference_output_type")


class Converted(bytes):
    """A TFLite model. Unlike plain bytes it can carry its report, for `explain`."""

    report: Report


def convert(fixed: Any, session: Session, options: Mapping[str, Any]) -> Converted:
    """The float model is held to the usual tolerance. What `options` then cost is measured, and reported apart."""
    target = session.target
    assert isinstance(target, TFLite)
    exports = saved_model.exports_of(session)
    with quiet.silenced():
        content = _converted(fixed, session, {})
        for key, export in exports.items() if session.options.verify else ():
            _check(content, key, export, session)
        report = session.report()
        if options:
            content = _converted(fixed, session, {**options, **({"target_spec": target.spec} if target.spec else {})})
            errors = [e for key, export in exports.items() for e in _quantization_errors(content, key, export)]
            report = dataclasses.replace(report, quantization_error=max(errors, default=None))
    converted = Converted(content)
    converted.report = report
    return converted


def _converted(fixed: Any, session: Session, options: Mapping[str, Any]) -> bytes:
    target = session.target
    assert isinstance(target, TFLite)
    try:
        if len(session.exports) > 1:
            return _with_several_signatures(fixed, session, {"target_spec": target.float_spec, **options})
        ((key, export),) = session.exports.items()
        sandboxed = Sandbox(export.result).function(runtime.AsWritten(), names=export.input_names)
        content = target.convert_function(sandboxed.get_concrete_function(), **_by_position(options, export))
        return flatbuffer.with_signature(content, key, export.input_names, export.output_names)
    except TargetError as error:
        chosen = ", ".join(f"`{name}`" for name in CONVERTER_OPTIONS if name in options)
        refused = f"the result with these {chosen}, though not without" if chosen else "the result"
        raise UnsupportedError(f"The converter refuses {refused}: {error}", session.report()) from None


def _with_several_signatures(fixed: Any, session: Session, options: Mapping[str, Any]) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        saved_model.write(fixed, session, Path(folder))
        with quiet.captured_stderr():
            converter = tf.lite.TFLiteConverter.from_saved_model(folder, list(session.exports))
            for name, value in options.items():
                setattr(converter, name, value)
            try:
                with foreign_code():
                    return bytes(converter.convert())
            except ForeignError as failed:
                raise TargetError(gist(failed.error)) from failed.error


def _by_position(options: Mapping[str, Any], export: Export) -> dict[str, Any]:
    """The converter calibrates before the model has its signature, so it can't take samples by name."""
    source = options.get("representative_dataset")
    if source is None:
        return dict(options)

    def samples() -> Any:
        for sample in getattr(source, "input_gen", source)():
            if isinstance(sample, dict) and not set(sample).issuperset(export.input_names):
                raise Error(
                    f"A sample of `representative_dataset` has the keys {list(sample)}, "
                    f"but the inputs are {export.input_names}."
                )
            yield [sample[name] for name in export.input_names] if isinstance(sample, dict) else sample

    return {**options, "representative_dataset": samples}


def _check(content: bytes, key: str, export: Export, session: Session) -> None:
    original = export.program.graph
    pair = Pair(
        original, export.result, Tolerance.of([original, export.result], session.options.rtol, session.options.atol)
    )
    try:
        for sample in export.program.samples or ():
            result = _run(content, key, export, sample)
            if result is not None and not draws_random_numbers(export.result):
                pair.error(with_nans_of(pair.expected(sample), result), sample, with_state=False)
                session.record_checks(["values of the converted file"])
    except Disagreement as disagreement:
        raise MismatchError(f"In the converted file, {disagreement}", session.report()) from None


def _quantization_errors(content: bytes, key: str, export: Export) -> list[float]:
    """For each output, the largest difference from the original as a share of the original's largest value."""
    errors = []
    run_original = Sandbox(export.program.graph).runner()
    for sample in (export.program.samples or [])[: len(export.program.examples) or None]:
        result = _run(content, key, export, sample)
        for new, old in zip(result.outputs if result else (), run_original(sample).outputs):
            if compare.is_inexact(old) and new.shape == old.shape:
                difference = compare.largest_size(compare.widened(new) - compare.widened(old))
                errors.append(difference / (compare.largest_size(old) or 1.0))
    return errors


def _run(content: bytes, key: str, export: Export, sample: Arrays) -> Result | None:
    """Through the signature, as users will. None for a model with Select TF ops, which can't run here."""
    try:
        with quiet.captured_stderr():
            if runtime.runner(content, export.result) is None:
                return None
            interpreter = runtime.interpreter_class()(model_content=content)
            runner = interpreter.get_signature_runner(key)
            inputs, outputs = runner.get_input_details(), runner.get_output_details()
            given = runner(**{name: _quantized(x, inputs[name]) for name, x in zip(export.input_names, sample)})
    except (RuntimeError, ValueError, TargetError) as error:
        raise Error(f"The converted model fails in the TFLite interpreter: {gist(error)}") from None
    return Result([_dequantized(given[name], outputs[name]) for name in export.output_names])


def _quantized(x: np.ndarray, detail: Mapping[str, Any]) -> np.ndarray:
    scale, zero = detail["quantization"]
    if not scale:
        return np.asarray(x)
    limits = np.iinfo(detail["dtype"])
    return np.asarray(np.clip(np.round(x / scale + zero), limits.min, limits.max), detail["dtype"])


def _dequantized(y: np.ndarray, detail: Mapping[str, Any]) -> np.ndarray:
    scale, zero = detail["quantization"]
    return (
        (y.astype(np.float32) - zero) * np.float32(scale)
        if scale
        else np.asarray(y, object if y.dtype.kind == "S" else None)
    )
