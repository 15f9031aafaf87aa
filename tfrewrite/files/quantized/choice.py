"""Picks the fastest quantized file that is exact enough, and tells the user what it has cost."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tfrewrite._tf import tflite_model
from tfrewrite.driver.session import Session
from tfrewrite.files.quantized import candidates, cause, loss, samples
from tfrewrite.files.quantized.candidates import Candidate, Convert
from tfrewrite.files.quantized.loss import Loss, Reference
from tfrewrite.files.quantized.request import Request
from tfrewrite.report.errors import UnsupportedError
from tfrewrite.report.log import log
from tfrewrite.report.notes import Caution, Unverified
from tfrewrite.targets.base import TargetError
from tfrewrite.targets.tflite.target import TFLite

#: With no more noise than this, nothing slower is tried.
_GOOD_ENOUGH = loss.MOST_NOISE / 2
#: A slower file must have at most this share of a faster one's noise.
_WORTH_IT = 0.7


class LoopNotQuantized(UnsupportedError):
    """The model has a loop, and might pass without it."""


@dataclass
class _Trial:
    candidate: Candidate
    losses: list[Loss]
    #: The kinds of op that are left in float, with their counts.
    floats: collections.Counter[str]

    @property
    def noise(self) -> float:
        return max((each.typical for each in self.losses), default=0.0)


def quantized(exact: bytes, convert: Convert, session: Session, request: Request) -> tuple[bytes, float | None]:
    """The file, and its `quantization_error`. `exact` is the float one."""
    target = session.target
    assert isinstance(target, TFLite)
    with samples.stored(request.source, session.exports, exact_shapes=target.needs_static_shapes) as data:
        search = _Search(exact, convert, session, target, request, data)
        best = search.best()
    session.note(*best.candidate.notes, *_of_floats(best, request))
    if request.from_examples:
        session.note(Caution("it was calibrated on `inputs` alone; pass a `representative_dataset` of real samples"))
    if best.losses:
        session.note(search.described(max(best.losses, key=lambda each: (each.is_too_large, each.typical)), best))
        session.record_checks(["the error of the quantised file"])
    elif target.can_run(best.candidate.content):
        session.note(Unverified("the error of the quantised file is unmeasured: no sample has one right answer"))
    return best.candidate.content, max((each.worst for each in best.losses), default=None)


class _Search:
    def __init__(
        self, exact: bytes, convert: Convert, session: Session, target: TFLite, request: Request, data: samples.Samples
    ) -> None:
        self._exact, self._convert, self._session = exact, convert, session
        self._target, self._request, self._data = target, request, data
        self._reference = Reference(session.exports if target.can_run(exact) else {}, data)
        self._failures: list[str] = []

    def best(self) -> _Trial:
        best = None
        for trial in self._trials():
            log.debug("a quantized file has the noise %.4f, and in float %s", trial.noise, dict(trial.floats))
            if trial.floats and self._target.capabilities.integers_only:
                self._failures.append(f"the converter leaves {', '.join(trial.floats)} in float")
                continue
            unwanted = best is not None and best.floats and self._request.integers_only
            if best is None or unwanted or trial.noise <= _WORTH_IT * best.noise:
                best = trial
            if self._will_do(best):
                break
        if best is None:
            has_loop = "WHILE" in tflite_model.op_names(self._exact)
            remedy = ' Give it fixed sizes, and pass recurrent="unrolled".' if has_loop else ""
            message = f"The model runs in float, but can't be quantised so: {'; '.join(self._failures)}.{remedy}"
            raise (LoopNotQuantized if has_loop else UnsupportedError)(message, self._session.report())
        return best

    def described(self, worst: Loss, trial: _Trial) -> str:
        if not worst.is_too_large:
            return str(worst)
        exports, place = self._session.exports, None
        if len(exports) == 1:
            inputs = [sample for sample, _ in self._reference.pairs[worst.key]]
            place = cause.where_it_arises(self._exact, trial.candidate.content, exports[worst.key], inputs)
        return Caution(f"{worst}. Most of that arises at {place}" if place else str(worst))

    def _will_do(self, trial: _Trial) -> bool:
        if trial.floats and self._request.integers_only:
            return False
        # Whoever names the converter's own options gets its file, unless it is our formulas that it has spoiled.
        is_free = self._target.capabilities.integers_only or bool(self._session.report().findings)
        return trial.noise <= _GOOD_ENOUGH or not is_free

    def _trials(self) -> Iterator[_Trial]:
        try:
            yield self._tried(candidates.of_the_converter(self._convert, self._request, self._data))
        except TargetError as error:
            self._failures.append(f"the converter refuses these options: {error}")
        if not self._data.counts or not self._target.can_run(self._exact) or self._has_float16():
            return
        exports = self._session.exports
        try:
            for candidate in candidates.of_our_own(self._exact, exports, self._target, self._request, self._data):
                try:
                    yield self._tried(candidate)
                except TargetError as error:
                    self._failures.append(f"in integers it fails: {error}")
        except TargetError as error:
            self._failures.append(f"{self._place(error.node_name)}{error}")

    def _has_float16(self) -> bool:
        spec = self._request.options.get("target_spec")
        return spec is not None and any(dtype.is_floating and dtype.size == 2 for dtype in spec.supported_types)

    def _place(self, tensor_name: str | None) -> str:
        model, export = tflite_model.read(self._exact), next(iter(self._session.exports.values()))
        named = [x for x in model.tensors if x.name == tensor_name]
        return f"at {cause.place_of(named[0], model, export)}, " if named else ""

    def _tried(self, candidate: Candidate) -> _Trial:
        floats = _float_ops(candidate.content, at_the_edges=self._target.capabilities.integers_only)
        if floats and self._target.capabilities.integers_only:
            return _Trial(candidate, [], floats)
        return _Trial(candidate, self._reference.losses(candidate.content, self._target), floats)


def _float_ops(content: bytes, *, at_the_edges: bool) -> collections.Counter[str]:
    models = tflite_model.read_all(content)
    found = [op.name for model in models for op in model.ops if op.has_floats]
    if at_the_edges and any(x.is_float for model in models for x in (*model.inputs, *model.outputs)):
        found.append("an input or an output")
    return collections.Counter(name for name in found if at_the_edges or name not in ("QUANTIZE", "DEQUANTIZE"))


def _of_floats(trial: _Trial, request: Request) -> Sequence[str]:
    """Where only weights are quantized, all ops are in float."""
    if not trial.floats or not (request.integers_only or request.source):
        return []
    listed = ", ".join(name if count == 1 else f"{name} ({count})" for name, count in sorted(trial.floats.items()))
    note = f"these ops of the quantised file are still in float: {listed}"
    return [Caution(note) if request.integers_only else note]
