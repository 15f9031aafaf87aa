"""Converts the graphs that a session checked into a TFLite model, and runs that very model against the original."""

from __future__ import annotations

import dataclasses
import functools
import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite import _tf, quiet
from tfrewrite._tf import flatbuffer, tflite_model
from tfrewrite.driver.program import Export
from tfrewrite.driver.session import Session
from tfrewrite.engine.sandbox import Arrays, Result, Sandbox, draws_random_numbers
from tfrewrite.files import call_sequence, saved_model
from tfrewrite.report.errors import Error, MismatchError, UnsupportedError, gist
from tfrewrite.report.findings import Report
from tfrewrite.report.notes import Caution, Unverified
from tfrewrite.targets.base import TargetError
from tfrewrite.targets.tflite import recurrent, runtime, variables
from tfrewrite.targets.tflite.target import TFLite
from tfrewrite.verify import compare
from tfrewrite.verify.compare import Disagreement, Tolerance
from tfrewrite.verify.pair import Pair
from tfrewrite.verify.rewrites import with_nans_of

CONVERTER_OPTIONS = ("optimizations", "representative_dataset", "inference_input_type", "inference_output_type")
_TIMED_CALLS, _TIMED_SECONDS = 15, 0.25


class Converted(bytes):
    """A TFLite model. Unlike plain bytes it can carry its report, for `explain`."""

    report: Report


def convert(fixed: Any, session: Session, options: Mapping[str, Any]) -> Converted:
    """The float model is held to the usual tolerance. What `options` then cost is measured, and reported apart."""
    target = session.target
    assert isinstance(target, TFLite)
    exports = saved_model.exports_of(session)
    size = session.target.batch_size
    if size and not any(spec.shape[:1] == [size] for export in exports.values() for spec in export.result.specs):
        raise Error(f"`batch_size` is {size}, but no input has an open first dimension, or one of that size.")
    with quiet.silenced():
        content = _converted(fixed, session, {})
        runs = target.can_run(content)
        for key, export in exports.items() if session.options.verify and runs else ():
            _check(content, key, export, session)
        if session.options.verify and runs and _keeps_state(exports):
            _check_state(content, session)
        if has_fused_lstm(content):
            session.note(recurrent.STATE_IS_CLEARED)
        if custom := target.custom_ops_in(content):
            session.note(Caution(f"the app must register kernels for the custom ops {', '.join(custom)}"))
        report = session.report()
        if options:
            content = _converted(fixed, session, {**options, **({"target_spec": target.spec} if target.spec else {})})
            errors = [e for key, export in exports.items() if runs for e in _quantization_errors(content, key, export)]
            report = dataclasses.replace(report, quantization_error=max(errors, default=None))
        seconds = _seconds_per_call(content, exports) if runs else None
    converted = Converted(content)
    converted.report = dataclasses.replace(
        report, file_bytes=len(content), op_count=len(tflite_model.op_names(content)), interpreter_seconds=seconds
    )
    return converted


def has_fused_lstm(content: bytes) -> bool:
    return flatbuffer.FUSED_LSTM in tflite_model.op_names(content)


def _seconds_per_call(content: bytes, exports: Mapping[str, Export]) -> float | None:
    """The median for the main signature, or else the first."""
    key = "serving_default" if "serving_default" in exports else next(iter(exports))
    call, samples, times = _caller(content, exports), exports[key].program.samples, list[float]()
    while samples and len(times) <= _TIMED_CALLS and sum(times[1:]) < _TIMED_SECONDS:
        call(key, samples[0], times)
    return statistics.median(times[1:]) if times else None  # The first call also allocates.


def _converted(fixed: Any, session: Session, options: Mapping[str, Any]) -> bytes:
    target = session.target
    assert isinstance(target, TFLite)
    try:
        fuses = any(recurrent.is_fusable(node) for export in session.exports.values() for node in export.result.walk())
        if len(session.exports) > 1 or fuses or _keeps_state(session.exports):
            return target.convert_signatures(_signatures(fixed, session.exports), **_by_name(options, session.exports))
        ((key, export),) = session.exports.items()
        sandboxed = Sandbox(export.result).function(runtime.AsWritten(), names=export.input_names)
        content = target.convert_function(sandboxed.get_concrete_function(), **_by_position(options, export))
        return flatbuffer.with_signature(content, key, export.input_names, export.output_names)
    except TargetError as error:
        chosen = ", ".join(f"`{name}`" for name in CONVERTER_OPTIONS if name in options)
        refused = f"the result with these {chosen}, though not without" if chosen else "the result"
        raise UnsupportedError(f"The converter refuses {refused}: {error}", session.report()) from None


def _signatures(fixed: Any, exports: Mapping[str, Export]) -> variables.Signatures:
    signatures = variables.Signatures(export.result for export in exports.values())
    for key, export in exports.items():
        signatures.add(key, export.result, runtime.AsWritten(), export.input_names, export.output_names)
    captured = (handle for export in exports.values() for _, handle in export.result.captures)
    if any(handle.dtype == tf.resource and _tf.variable_dtype(handle) is None for handle in captured):
        signatures.root.tables = saved_model.root_of(fixed, exports)
    return signatures


def _keeps_state(exports: Mapping[str, Export]) -> bool:
    return any(variables.written(export.result) for export in exports.values())


def _by_name(options: Mapping[str, Any], exports: Mapping[str, Export]) -> dict[str, Any]:
    """From a SavedModel, the converter calibrates with the inputs in an order of its own."""
    source, (export, *others) = options.get("representative_dataset"), exports.values()
    if source is None or others:
        return dict(options)

    def samples() -> Any:
        for sample in getattr(source, "input_gen", source)():
            yield dict(zip(export.input_names, sample)) if isinstance(sample, list) else sample

    return {**options, "representative_dataset": samples}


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
            if not draws_random_numbers(export.result):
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
        for new, old in zip(result.outputs, run_original(sample).outputs):
            if compare.is_inexact(old) and new.shape == old.shape:
                difference = compare.largest_size(compare.widened(new) - compare.widened(old))
                errors.append(difference / (compare.largest_size(old) or 1.0))
    return errors


def _check_state(content: bytes, session: Session) -> None:
    """Two random streams lead to different states, so signatures that draw numbers are left out."""
    exports = {key: export for key, export in session.exports.items() if not draws_random_numbers(export.result)}
    try:
        calls = call_sequence.check(exports, _caller(content, exports), session.options)
    except Disagreement as disagreement:
        message = f"In the converted file, over a sequence of calls, {disagreement}"
        raise MismatchError(message, session.report()) from None
    if calls:
        session.record_checks([f"a sequence of {calls} calls of the converted file"])
    for key, export in session.exports.items():
        if variables.written(export.result) and not (calls and key in exports and export.program.samples):
            session.note(Unverified(f"what {key} leaves for later calls is unverified in the converted file"))


def _run(content: bytes, key: str, export: Export, sample: Arrays) -> Result:
    return _caller(content, {key: export})(key, sample)


def _caller(content: bytes, exports: Mapping[str, Export]) -> Callable[..., Result]:
    """Calls one interpreter through its signatures, as users will."""
    interpreter = functools.cache(lambda: runtime.interpreter_class()(model_content=content))
    runner_of = functools.cache(lambda key: interpreter().get_signature_runner(key))

    def call(key: str, sample: Arrays, times: list[float] | None = None) -> Result:
        export = exports[key]
        try:
            with quiet.captured_stderr():
                runner = runner_of(key)
                inputs, outputs = runner.get_input_details(), runner.get_output_details()
                arguments = {name: _quantized(x, inputs[name]) for name, x in zip(export.input_names, sample)}
                start = time.perf_counter()
                given = runner(**arguments)
                if times is not None:
                    times.append(time.perf_counter() - start)
        except (RuntimeError, ValueError) as error:
            raise Error(f"The converted model fails in the TFLite interpreter: {gist(error)}") from None
        return Result([_dequantized(given[name], outputs[name]) for name in export.output_names])

    return call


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
