"""The functions that users call."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterable
from typing import Any

import tensorflow as tf

from tfrewrite import subjects, targets, validation
from tfrewrite.driver.program import Options
from tfrewrite.driver.session import Session
from tfrewrite.engine import reading
from tfrewrite.engine.registry import Registry
from tfrewrite.files import frozen_graph, models, tflite_model
from tfrewrite.files.quantized import samples as calibration
from tfrewrite.files.quantized.choice import LoopNotQuantized
from tfrewrite.report.errors import Error, MismatchError, UnsupportedError
from tfrewrite.report.findings import FIXABLE, FIXED, Report
from tfrewrite.report.notes import Unverified
from tfrewrite.subjects import module
from tfrewrite.subjects import split as splitting
from tfrewrite.subjects.data import freeze as data_freeze
from tfrewrite.subjects.keras import saving
from tfrewrite.targets.base import Target
from tfrewrite.targets.host import Host
from tfrewrite.targets.tflite import recurrent
from tfrewrite.targets.tflite.target import TFLite
from tfrewrite.targets.tflite_int8.target import TFLiteInt8
from tfrewrite.targets.tflite_micro.target import TFLiteMicro, TFLiteMicroInt8

_SESSION = "_tfrewrite_session"
_SPLIT_OPTIONS = "training strict verify rtol atol fallback cache rules disable".split()
_TFLITE_OPTIONS = "verify rtol atol rules disable signatures batch_size recurrent allow_custom_ops".split()


def fix(
    subject: Any,
    target: Any = "tpu",
    *,
    inputs: Any = None,
    training: bool | None = None,
    strict: bool = True,
    verify: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    rules: Iterable[Any] = (),
    disable: Iterable[str] = (),
    fallback: str | None = None,
    cache: str | os.PathLike[str] | None = None,
) -> Any:
    """Returns a thing of the same kind as `subject` that runs on `target`. The subject is never changed.

    Args:
        subject: A function, `tf.Module`, Keras model, layer, loss or metric, dataset or Keras iterator; or
            the path of a SavedModel, a Keras file or a frozen graph.
        target: "tpu", "xla", "tflite", "tflite-gpu", "tflite-int8", "tflite-micro" or a `tf.lite.TargetSpec`.
        inputs: Example arguments for the checks, as a tuple or a dataset of batches. They close no open dimension.
        training: Whether gradients must run on the target too. By default they are mended for "tpu" and "xla".
        strict: Whether to raise unless all of the subject runs. Otherwise the best result comes with a warning.
        verify: Whether to check values and gradients against the original.
        rtol: The relative tolerance of those checks. By default it follows the dtype.
        atol: Their absolute tolerance. By default it follows the size of each tensor's values.
        rules: Rules and translations to try before the installed ones.
        disable: Names of rules not to use.
        fallback: "host" leaves on the host what no rule mends, and compiles the rest.
        cache: For data, a folder. What has no translation and draws nothing is run once for each element, and stored.

    Raises:
        UnsupportedError: Something can't run on the target, and no rule mends it.
        MismatchError: The only rewrites on offer failed their check.
        Error: The input is bad.

    Warns:
        RewriteWarning: The result is not verified, or its meaning has changed in a way that can matter.
    """
    folder = None if cache is None else validation.folder(cache, "cache")
    options = Options(training, strict, verify, rtol, atol, fallback, folder)
    fixed = _fixed(subject, target, inputs, options, rules, disable)
    if isinstance(resolved := session_of(fixed).target, TFLiteInt8 | TFLiteMicro):
        session_of(fixed).note(
            Unverified(f"the last step for {resolved.name} is on the file: convert with `to_tflite`")
        )
    session_of(fixed).warn()
    return fixed


def split(subject: Any, target: Any = "tpu", *, inputs: Any = None, **options: Any) -> tuple[Any, Any]:
    """Takes the string front end off a Keras model or a function. Returns `front` and `core`.

    `core(front(x))` is `subject(x)`. `front` is for `dataset.map`, and has no trainable weights. `core` shares the
    subject's variables, and is fixed for `target`. `inputs` and `options` are as for `fix`.
    """
    unknown = sorted(set(options) - set(_SPLIT_OPTIONS))
    if unknown:
        raise Error(f"split has no option {', '.join(unknown)}.")
    rules, disable = options.pop("rules", ()), options.pop("disable", ())
    checked = _validated(Options(**options))
    subject, inputs, _ = _begin(subject, inputs, targets.resolve(target), checked)
    halves = splitting.split(subject, inputs, checked)
    core = _fixed(halves.core, target, halves.inputs, checked, rules, disable)
    session_of(core).record_checks(halves.checks)
    session_of(core).note(*halves.notes)
    session_of(core).warn()
    return halves.front, core


def explain(fixed: Any) -> Report:
    """What `fix` or `to_tflite` did to make `fixed`, and the errors that it measured."""
    return fixed.report if isinstance(fixed, tflite_model.Converted) else session_of(fixed).report()


def check(subject: Any, target: Any = "tpu", *, inputs: Any = None, tpu_generation: str | None = None) -> Report:
    """Reports what keeps `subject` from running on `target`, and what `fix` could mend. Never raises over a finding.

    With target="tpu", `tpu_generation` ("v5e", for one) also compiles for that chip with Google's TPU compiler, and
    reports memory and estimated time. That needs the `tpu-compiler` extra.
    """
    resolved = targets.resolve(target, tpu_generation)
    subject, inputs, session = _begin(subject, inputs, resolved, _validated(Options(mends_rare_faults=False), inputs))
    if session.target.capabilities.runs_files:
        subject = module.narrowed(subject, None)
    with contextlib.suppress(UnsupportedError, MismatchError):
        if subjects.fix(subject, inputs, session).deferred:
            raise Error("The subject has no input signature, so it can't be traced. Pass example `inputs`.")
    report = session.report()
    findings = [dataclasses.replace(f, status=FIXABLE) if f.status == FIXED else f for f in report.findings]
    return dataclasses.replace(report, findings=tuple(findings))


def to_tflite(subject: Any, inputs: Any = None, target: Any = "tflite", **options: Any) -> bytes:
    """Fixes `subject`, converts it, runs the converted model and compares it with the original.

    `options` are `verify`, `rtol`, `atol`, `rules` and `disable`, as for `fix`, and the converter's `optimizations`,
    `representative_dataset`, `inference_input_type` and `inference_output_type`. What those cost in accuracy is in
    `explain(result).quantization_error`. "tflite-int8" needs only the dataset, and with one "tflite-micro" is in
    integers too. There are also:

        signatures: The keys of those to convert, where not all are wanted.
        batch_size: Closes the first dimension of each input that has it open.
        recurrent: "fused", "unrolled" or "loop". By default an LSTM is fused where that is right, and the rest loops.
        allow_custom_ops: Leaves the ops that have no builtin to kernels that the app registers.
    """
    converter_options = {name: options.pop(name) for name in tflite_model.CONVERTER_OPTIONS if name in options}
    unknown = sorted(set(options) - set(_TFLITE_OPTIONS))
    if unknown:
        raise Error(f"to_tflite has no option {', '.join(unknown)}.")
    tflite = targets.resolve(target)
    if not isinstance(tflite, TFLite):
        raise Error(f"to_tflite needs a TFLite target, not {target!r}.")
    converter_options = validation.converter_options(converter_options)
    if (source := converter_options.get("representative_dataset")) is not None:
        tflite = TFLiteMicroInt8() if type(tflite) is TFLiteMicro else tflite
        if inputs is None and tflite.capabilities.integers_only:
            inputs = calibration.first_by_position(source)
    rules, disable = options.pop("rules", ()), options.pop("disable", ())
    keys = validation.signatures(options.pop("signatures", None))
    form = validation.recurrent(options.pop("recurrent", None))
    custom_ops = validation.flag("allow_custom_ops", options.pop("allow_custom_ops", False))
    batch_size = validation.batch_size(options.pop("batch_size", None))
    settings = Options(**options)
    subject, inputs = _loaded(subject, inputs, compiled=False)
    subject = module.narrowed(subject, keys)

    def converted(form: str | None) -> tuple[tflite_model.Converted, Session]:
        target = tflite.with_options(custom_ops=custom_ops, recurrent=form, batch_size=batch_size)
        fixed = _fixed(subject, target, inputs, settings, rules, disable)
        return tflite_model.convert(fixed, session_of(fixed), converter_options), session_of(fixed)

    try:
        # The converter drops an initial state that is constant, and only a check tells.
        if form == recurrent.FUSED or (form is None and settings.verify and type(tflite) is TFLite):
            calls = recurrent.FusableCalls(any_batch=batch_size is not None)
            content, session = _fused_if_right(converted, calls, insist=form is not None)
        else:
            content, session = converted(form)
    except LoopNotQuantized as refusal:
        if form is not None:
            raise
        try:
            content, session = converted(recurrent.UNROLLED)
        except (UnsupportedError, MismatchError):
            raise refusal from None
    session.warn()
    return content


def _fused_if_right(
    converted: Callable[[str], tuple[tflite_model.Converted, Session]], calls: recurrent.FusableCalls, *, insist: bool
) -> tuple[tflite_model.Converted, Session]:
    try:
        with reading.keeping_calls(calls):
            content, session = converted(recurrent.FUSED)
    except (UnsupportedError, MismatchError):
        if insist or not calls.found:
            raise
        return converted(recurrent.LOOP)
    if insist and not tflite_model.has_fused_lstm(content):
        session.refuse("(recurrent layers)", "to_tflite", recurrent.NOTHING_FUSES, 'use recurrent="unrolled" or "loop"')
        raise session.error() or AssertionError
    return content, session


def freeze(source: Any, folder: str | os.PathLike[str], *, steps: int | None = None, overwrite: bool = False) -> Any:
    """Writes one epoch of `source` to files in `folder`, and returns a dataset that reads them with no Python.

    This is the way out for sources that `fix` can't translate. Every epoch of the result is the same, so random
    augmentation is frozen; it warns if two passes over the source differed.

    Args:
        source: A Keras `Sequence` or `PyDataset`, a generator, a generator function or a dataset. None reads what
            an earlier call wrote.
        folder: Where the files go. Other files in it are left alone.
        steps: The most batches to write. A source with no length needs it.
        overwrite: Whether to replace batches that were frozen there before.
    """
    session = Session(Host("tpu"), Registry(), Options())
    frozen = data_freeze.freeze(
        source, validation.folder(folder), steps, validation.flag("overwrite", overwrite), session
    )
    vars(frozen)[_SESSION] = session
    session.warn()
    return frozen


def restore(config: dict[str, Any], keras: Any) -> Any:
    """A fixed Keras model, from the configuration that it was saved with."""
    return saving.restore(config, keras, fix)


def session_of(fixed: Any) -> Session:
    session = getattr(fixed, "__dict__", {}).get(_SESSION)
    if session is None:
        raise Error(
            f"This {type(fixed).__name__} is not a result of tfrewrite.fix. To diagnose it, use tfrewrite.check."
        )
    return session


def _validated(options: Options, inputs: Any = None) -> Options:
    given = inputs if isinstance(inputs, tuple | list) else [inputs]
    return dataclasses.replace(
        options,
        training=None if options.training is None else validation.flag("training", options.training),
        strict=validation.flag("strict", options.strict),
        verify=validation.flag("verify", options.verify),
        rtol=validation.tolerance("rtol", options.rtol),
        atol=validation.tolerance("atol", options.atol),
        has_examples=not all(x is None or isinstance(x, tf.TensorSpec) for x in given),
        fallback=validation.fallback(options.fallback),
    )


def _fixed(
    subject: Any, target: Any, inputs: Any, options: Options, rules: Iterable[Any], disable: Iterable[str]
) -> Any:
    resolved, options = targets.resolve(target), _validated(options, inputs)
    subject, inputs, session = _begin(subject, inputs, resolved, options, rules, disable)
    fixed = session.finish(subjects.fix(subject, inputs, session))
    vars(fixed)[_SESSION] = session
    return fixed


def _begin(
    subject: Any, inputs: Any, target: Target, options: Options, rules: Iterable[Any] = (), disable: Iterable[str] = ()
) -> tuple[Any, Any, Session]:
    """The subject, loaded if it is a path, its examples, and a session for the place where it will run."""
    registry = Registry(rules, disable, target.rule_names)
    subject, inputs = _loaded(subject, inputs, compiled=target.trains)
    # Whatever the target, its input pipeline runs on a CPU beside it.
    is_data = subjects.is_data(subject, registry)
    if options.cache is not None and not is_data:
        raise Error("`cache` is for a dataset, a Sequence or a generator.")
    return subject, inputs, Session(Host(target.name) if is_data else target, registry, options)


def _loaded(subject: Any, inputs: Any, *, compiled: bool) -> tuple[Any, Any]:
    if isinstance(subject, str | os.PathLike):
        return frozen_graph.fed(models.load(subject, compiled=compiled), inputs)
    return subject, inputs
