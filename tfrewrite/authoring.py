"""A decorator that checks a function against a target when it is first called."""

from __future__ import annotations

import contextlib
import functools
import inspect
import warnings
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tfrewrite import api, quiet, targets
from tfrewrite.lift.eager import traceable
from tfrewrite.report.errors import Error, ForeignError, UnsupportedError, foreign_code
from tfrewrite.report.findings import FIXABLE, FIXED, Finding, Report
from tfrewrite.subjects.function import Source
from tfrewrite.targets.base import Target
from tfrewrite.targets.tflite.target import TFLite


def compatible(
    function: Any = None,
    converter_target_spec: tf.lite.TargetSpec | None = None,
    *,
    target: Any = None,
    converter_allow_custom_ops: bool | None = None,
    raise_exception: bool = False,
    fix: bool = False,
) -> Any:
    """Decorates a function or method so that its first call warns of what the target can't run.

    It stands in for `tf.lite.experimental.authoring.compatible`.

    Args:
        function: A `tf.function`, or any function of tensors.
        converter_target_spec: TensorFlow's name for a `target` that is a `tf.lite.TargetSpec`.
        target: As for `fix`. The default is "tflite". In TensorFlow it names the function, and may do so here.
        converter_allow_custom_ops: For "tflite", accepts ops that have no builtin, as the converter's option does.
        raise_exception: Whether to raise `UnsupportedError` in place of the warning.
        fix: Whether to run the function fixed. Only what can't be fixed then warns or raises.
    """
    if function is None and callable(target) and not isinstance(target, type):
        function, target = target, None
    if target is not None and converter_target_spec is not None:
        raise Error("Give `target` or `converter_target_spec`, not both.")
    resolved = targets.resolve(next(t for t in (target, converter_target_spec, "tflite") if t is not None))
    if converter_allow_custom_ops and type(resolved) is TFLite:
        resolved = resolved.with_options(custom_ops=True)
    settings = _Settings(resolved, raise_exception, fix)

    def decorate(function: Any) -> Compatible:
        if not callable(function) or isinstance(function, type):
            raise Error(f"`compatible` decorates a function, not {function!r}. A target is given as target=.")
        return Compatible(function, settings, _Verdict())

    return decorate if function is None else decorate(function)


@dataclass(frozen=True)
class _Settings:
    target: Target
    raise_exception: bool
    fix: bool


@dataclass
class _Verdict:
    """What the first call found. A method has one for each instance."""

    log: list[str] | None = None
    error: Error | None = None
    #: With `fix=True`, what runs in place of the function.
    fixed: Any = None


class NotCheckedError(Error, RuntimeError):
    """TensorFlow's decorator raises a `RuntimeError` for this."""


class Compatible:
    def __init__(self, function: Any, settings: _Settings, verdict: _Verdict) -> None:
        functools.update_wrapper(self, function, updated=())
        with contextlib.suppress(TypeError, ValueError):  # Keras reads the parameters of a layer's `call`.
            self.__signature__ = inspect.signature(function)
        self._function = function
        self._settings = settings
        self._verdict = verdict
        self._of_instances: dict[int, _Verdict] = {}

    def __get__(self, instance: Any, owner: type | None = None) -> Compatible:
        if instance is None or not hasattr(self._function, "__get__"):
            return self
        if id(instance) not in self._of_instances:
            weakref.finalize(instance, self._of_instances.pop, id(instance), None)
            self._of_instances[id(instance)] = _Verdict()
        return Compatible(self._function.__get__(instance, owner), self._settings, self._of_instances[id(instance)])

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # Under an outer `tf.function`, AutoGraph must reach the user's function, but not the check.
        return self._checked(args, kwargs)(*args, **kwargs)

    def get_concrete_function(self, *args: Any, **kwargs: Any) -> Any:
        """With `fix=True`, that of the fixed function."""
        function = self._function
        if self._settings.fix:
            function = self._checked(args, kwargs)
        if not isinstance(function, tf.types.experimental.PolymorphicFunction):
            function = tf.function(function, jit_compile=Source.of(self._function).jit_compile)
        return function.get_concrete_function(*args, **kwargs)

    def get_compatibility_log(self) -> list[str]:
        """One line for each finding; with `fix=True` also the report's notes. On a class, those of all instances."""
        logs = [v.log for v in (self._verdict, *self._of_instances.values()) if v.log is not None]
        if not logs:
            raise NotCheckedError("The function isn't checked until its first call.")
        return list(dict.fromkeys(line for log in logs for line in log))

    @tf.autograph.experimental.do_not_convert
    def _checked(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Callable[..., Any]:
        """The function to run."""
        verdict = self._verdict
        if verdict.log is None:
            self._check(_Call(self._function, args, kwargs))
            if verdict.error is not None and not self._settings.raise_exception:
                warnings.warn(str(verdict.error), stacklevel=4)
        if verdict.error is not None and self._settings.raise_exception:
            raise type(verdict.error)(str(verdict.error), verdict.error.report)
        return self._function if verdict.fixed is None else verdict.fixed

    def _check(self, call: _Call) -> None:
        target, verdict = self._settings.target, self._verdict
        call.create_variables()
        try:
            if self._settings.fix:
                with quiet.silenced():
                    fixed = api.fix(call.subject, target, inputs=call.inputs, strict=self._settings.raise_exception)
                report, verdict.fixed = api.explain(fixed), call.as_written(fixed)
            else:
                report = api.check(call.subject, target, inputs=call.inputs)
        except Error as error:
            if error.report is None:
                verdict.log, verdict.error = [f"COMPATIBILITY ERROR: {error}"], Error(f"It can't be checked. {error}")
                return
            report = error.report
        verdict.log = [_line(finding) for finding in report.findings]
        if self._settings.fix:
            verdict.log += [f"NOTE: {note}" for note in report.notes]
        if not report.ok:
            verdict.error = UnsupportedError(_complaint(call.source.name, report), report)


class _Call:
    """One call, as the subject and the positional `inputs` that `fix` and `check` take."""

    def __init__(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.source = Source.of(function)
        self._function = function
        self._args, self._kwargs = tf.nest.map_structure(_spec_if_symbolic, (args, kwargs))

    @property
    def subject(self) -> Any:
        source = self.source
        if source.input_signature is not None:
            return self._function
        # The result is kept for as long as the instance lives, so it must not keep that alive.
        weak = weakref.WeakMethod(source.function) if inspect.ismethod(source.function) else None
        strong, autograph = None if weak else source.function, source.autograph

        def packed(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            function: Any = strong if weak is None else weak()
            return traceable(function, autograph=autograph)(*args, **kwargs)

        packed.__name__ = source.name
        return tf.function(packed, autograph=False, jit_compile=source.jit_compile)

    @property
    def inputs(self) -> tuple[Any, ...] | None:
        signature = self.source.input_signature
        if signature is None:
            return self._args, self._kwargs
        if not self._args and not self._kwargs:
            return None
        bound = inspect.signature(self.source.function).bind(*self._args, **self._kwargs)
        bound.apply_defaults()
        return tuple(map(_as_array, bound.args, signature))

    def as_written(self, fixed: Any) -> Callable[..., Any]:
        """The result of fixing `subject`, with the original's parameters."""
        return fixed if self.source.input_signature is not None else lambda *args, **kwargs: fixed(args, kwargs)

    def create_variables(self) -> None:
        """A first call may create them, which only a `tf.function` can do while it traces."""
        # The check reports a function that can't be traced.
        with contextlib.suppress(Error, ForeignError), foreign_code(), quiet.silenced():
            self.subject.get_concrete_function(*(self.source.input_signature or self.inputs or ()))


def _spec_if_symbolic(leaf: Any) -> Any:
    return tf.TensorSpec(leaf.shape, leaf.dtype) if tf.is_symbolic_tensor(leaf) else leaf


def _as_array(argument: Any, spec: Any) -> Any:
    """A signature lets a caller give a list, a number or a variable for a tensor."""
    plain = isinstance(spec, tf.TensorSpec) and not isinstance(argument, tf.TensorSpec)
    with tf.init_scope():
        return tf.convert_to_tensor(argument, dtype_hint=spec.dtype) if plain else argument


def _line(finding: Finding) -> str:
    place = f"{finding.location}: op '{finding.op}'"
    if finding.status == FIXED:
        return f"FIXED: {place}: {finding.reason}; rewritten by the rule {finding.rule}"
    if finding.status == FIXABLE:
        return f"COMPATIBILITY WARNING: {place}: {finding.reason}; fix=True mends it, by the rule {finding.rule}"
    return f"COMPATIBILITY ERROR: {place}: {'; '.join(filter(None, (finding.reason, finding.remedy)))}"


def _complaint(name: str, report: Report) -> str:
    left = [_line(finding) for finding in report.findings if finding.status != FIXED]
    return "\n".join([f"{name} can't run on {report.target}, as judged by {report.judge}.", *left])
