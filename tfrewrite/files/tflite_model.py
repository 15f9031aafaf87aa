"""Converts the graphs that a session checked into a TFLite model, and runs that very model against the original."""

from __future__ import annotations

import dataclasses
import functools
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from tfrewrite import _tf, quiet
from tfrewrite._tf import flatbuffer, tflite_model
from tfrewrite.driver.program import Export
from tfrewrite.driver.session import Session
from tfrewrite.engine.graph import Graph
from tfrewrite.engine.sandbox import Arrays, Result, Runner, Sandbox, draws_random_numbers
from tfrewrite.files import call_sequence, saved_model
from tfrewrite.files.quantized import choice
from tfrewrite.files.quantized.request import request_of
from tfrewrite.report import progress
from tfrewrite.report.errors import Error, MismatchError, UnsupportedError, gist
from tfrewrite.report.findings import Report
from tfrewrite.report.notes import Caution, Drift, Unverified
from tfrewrite.targets.base import TargetError
from tfrewrite.targets.tflite import log as tflite_log
from tfrewrite.targets.tflite import recurrent, runtime, variables
from tfrewrite.targets.tflite.target import TFLite
from tfrewrite.targets.tflite_micro import runtime as micro_runtime
from tfrewrite.targets.tflite_micro.target import TFLiteMicro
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
    if isinstance(target, TFLiteMicro) and len(exports) > 1:
        raise Error(f"TFLite Micro runs one signature, and the model has {list(exports)}. Pick one with `signatures`.")
    request = request_of(target, options, exports)
    with progress.shown(), quiet.silenced():
        try:
            content = _converted(fixed, session, {})
        except TargetError as refusal:
            raise UnsupportedError(f"The converter refuses the result: {refusal}", session.report()) from None
        runs = target.can_run(content)
        for key, export in exports.items() if session.options.verify and runs else ():
            _check(functools.partial(_run, content, key, export), export, session)
        if session.options.verify and runs and _keeps_state(exports):
            _check_state(content, session)
        if has_fused_lstm(content):
            session.note(recurrent.STATE_IS_CLEARED)
        if custom := target.custom_ops_in(content):
            session.note(Caution(f"the app must register kernels for the custom ops {', '.join(custom)}"))
        error = arena = None
        if request is not None:
            progress.stage("quantising")
            content, error = choice.quantized(content, functools.partial(_converted, fixed, session), session, request)
        if isinstance(target, TFLiteMicro):
            content = flatbuffer.without_inner_names(content)
            arena = _on_micro(content, session, is_float=request is None)
        seconds = _seconds_per_call(content, exports) if runs else None
    converted = Converted(content)
    converted.report = dataclasses.replace(
        session.report(),
        quantization_error=error,
        file_bytes=len(content),
        op_count=len(tflite_model.op_names(content)),
        interpreter_seconds=seconds,
        arena_bytes=arena,
    )
    return converted


def _on_micro(content: bytes, session: Session, *, is_float: bool) -> int | None:
    """Checks the file in TFLite Micro's interpreter, if that is here, and returns the size of its arena."""
    (export,) = session.exports.values()
    if not micro_runtime.available():
        return None
    count = len(export.output_names)
    try:
        if is_float and session.options.verify:
            _check(lambda sample: Result(micro_runtime.run(content, sample, count)), export, session)
        return micro_runtime.arena_bytes(content)
    except TargetError as error:
        raise UnsupportedError(f"The converted model fails in TFLite Micro: {error}", session.report()) from None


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
    fuses = any(recurrent.is_fusable(node) for export in session.exports.values() for node in export.result.walk())
    if len(session.exports) > 1 or fuses or _keeps_state(session.exports):
        return target.convert_signatures(_signatures(fixed, session.exports), **options)
    ((key, export),) = session.exports.items()
    if not options and (judged := target.converted(export.result)) is not None:
        return flatbuffer.with_signature(judged, key, export.input_names, export.output_names, tflite_log.unlabelled)
    sandboxed = Sandbox(export.result).function(runtime.AsWritten(), names=export.input_names)
    content = target.convert_function(sandboxed.get_concrete_function(), **options)
    return flatbuffer.with_signature(content, key, export.input_names, export.output_names)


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


def _tolerance(graphs: Sequence[Graph], session: Session) -> Tolerance:
    """The file may drift as its graph did, since the user is told of that."""
    tolerance = Tolerance.of(graphs, session.options.rtol, session.options.atol)
    return tolerance.with_drift() if any(isinstance(note, Drift) for note in session.notes) else tolerance


def _check(run: Runner, export: Export, session: Session) -> None:
    original = export.program.graph
    pair = Pair(original, export.result, _tolerance([original, export.result], session), known=export.program.results)
    try:
        for sample in export.program.samples or ():
            result = run(sample)
            if not draws_random_numbers(export.result):
                pair.error(with_nans_of(pair.expected(sample), result), sample, with_state=False)
                session.record_checks(["values of the converted file"])
    except Disagreement as disagreement:
        raise MismatchError(f"In the converted file, {disagreement}", session.report()) from None


def _check_state(content: bytes, session: Session) -> None:
    """Two random streams lead to different states, so signatures that draw numbers are left out."""
    exports = {key: export for key, export in session.exports.items() if not draws_random_numbers(export.result)}
    try:
        calls = call_sequence.check(exports, _caller(content, exports), lambda whole: _tolerance([whole], session))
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
    model_of = functools.cache(lambda key: tflite_model.read(content, key))

    def call(key: str, sample: Arrays, times: list[float] | None = None) -> Result:
        export, model = exports[key], model_of(key)
        try:
            with quiet.captured_stderr():
                runner = runner_of(key)
                arguments = {
                    name: tensor.stored(x) for name, tensor, x in zip(export.input_names, model.inputs, sample)
                }
                start = time.perf_counter()
                given = runner(**arguments)
                if times is not None:
                    times.append(time.perf_counter() - start)
        except (RuntimeError, ValueError) as error:
            raise Error(f"The converted model fails in the TFLite interpreter: {gist(error)}") from None
        return Result([tensor.real(given[name]) for name, tensor in zip(export.output_names, model.outputs)])

    return call
