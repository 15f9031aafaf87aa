"""Decides whether what the target gave for one input is what the original gives."""

import re
from dataclasses import dataclass

import numpy as np

from . import rounding
from .program import RIGHT, TOLD, WRONG

UNDECIDED = "undecided"
_WAYS_OF_ROUNDING = 24
# The tolerances of docs/architecture.md, without its allowance for values near zero: rounding decides that one here.
_RTOL = {"float16": 1e-2, "float32": 1e-4, "float64": 1e-8}
_SPREADS = 4

#: A difference is told if the report has a note like this, and the original met the event that the note is about.
_TELLING_NOTES = {
    rounding.BIG_INTEGER: r"\b64",
    rounding.SQUEEZED: r"squeeze",
    rounding.BEYOND_FLOAT32: r"float64 (is computed )?as float32",
    rounding.KEY_ORDER: r"order of a dict's keys",
    rounding.LARGEST_EXP: r"exp overflows from 88",
    rounding.INFINITE_SIGNAL: r"Fourier transform of an infinity",
    rounding.HALF_SUM_OVERFLOWS: r"float16 sum is taken in float32",
    rounding.BLACKENED: r"the CPU's kernel turns it black",
    rounding.HALF: r"float16 .* computed as float32",
}
#: These tell only of the gradients: the values must still agree.
_NOTES_ON_GRADIENTS = {
    rounding.TIED_WINDOW: r"gradient may go to another of a padded window's equal",
    rounding.WHOLE_QUOTIENT: r"gradient of a remainder may be off by one",
}


@dataclass(frozen=True)
class Raised:
    """Stands for the results of a run that raised."""

    error: Exception

    def __str__(self):
        lines = [line.strip() for line in str(getattr(self.error, "message", self.error)).splitlines() if line.strip()]
        telling = [line for line in lines if re.match(r"\w+(Error|Exception)\b", line)] or lines or [""]
        return f"{type(self.error).__name__}: {telling[0] if len(telling) < len(lines) else ' '.join(telling)[-400:]}"


def attempt(run, arguments):
    """Whatever a program or a runtime raises is a result, to be compared like any other."""
    try:
        return [np.array(output) for output in run(*(np.array(argument) for argument in arguments))]
    except Exception as error:
        return Raised(error)


class Oracle:
    def __init__(self, program, notes, rerun):
        """`rerun(rounding, arguments)` runs the original with another rounding."""
        self._program, self._rerun = program, rerun
        self._notes = [re.sub(r"\S+\.py:\d+", "", note) for note in notes]
        self._tflite = program.target == "tflite"
        self._single = self._tflite or self.noted(_TELLING_NOTES[rounding.BEYOND_FLOAT32])
        dtypes = [name for name in ("float16", "float32") if name in program.source or self._takes(name)]
        self._rtol = _RTOL[dtypes[0] if dtypes else "float32" if self._single else "float64"]

    def noted(self, pattern):
        return any(re.search(pattern, note) for note in self._notes)

    def judge(self, arguments, got, want, gradients=0):
        """An outcome and its reason. The last `gradients` results are gradients."""
        if isinstance(want, Raised):
            fault = self._fault_where_the_original_raises(got, want)
            if not fault:
                return (RIGHT, "") if isinstance(got, Raised) else (UNDECIDED, "")
        else:
            fault = self._difference(got, want, gradients, [0.0] * len(want))
            if not fault:
                return RIGHT, ""
        watcher = rounding.Rounding()
        self._rerun(watcher, arguments)
        if rounding.UNDEFINED in watcher.events:
            return UNDECIDED, ""
        if self._tflite and rounding.NAN in watcher.events and not isinstance(got, Raised):
            return UNDECIDED, ""
        if gradients and rounding.SINGULAR in watcher.events and _form(got) == _form(want):
            # Where there is no derivative, runtimes differ on whether an infinite slope times zero is zero or NaN.
            slopes = zip(got[-gradients:], want[-gradients:])
            got = got[:-gradients] + [np.where(np.isfinite(new), new, old) for new, old in slopes]
        others = []
        for other in self._other_roundings(arguments):
            if _form(other) != _form(want):
                return UNDECIDED, ""
            others.append(other)
            if not isinstance(want, Raised):
                spreads = [_spread(wanted, [other[i] for other in others]) for i, wanted in enumerate(want)]
                if not self._difference(got, want, gradients, spreads):
                    return (UNDECIDED if any(np.isinf(spread).any() for spread in spreads) else RIGHT), ""
        if gradients and not isinstance(got, Raised) and not isinstance(want, Raised):
            told = [text for event, text in _NOTES_ON_GRADIENTS.items() if event in watcher.events and self.noted(text)]
            if told and not self._difference(got[:-gradients], want[:-gradients], 0, spreads):
                return TOLD, f"a note that matches {told[0]}"
        if rounding.BIG_INTEGER in watcher.events and isinstance(got, Raised) and "outgrows 64 bits" in str(got.error):
            return TOLD, "an error says that a Python int outgrows 64 bits"
        return self._told_or_wrong(arguments, watcher.events, fault)

    def judge_draws(self, arguments, fault):
        """For a random program whose draws differ. NaN, or a jump that rounding could cause, leaves it undecided."""
        watcher = rounding.Rounding()
        plain = self._rerun(watcher, arguments)
        if isinstance(plain, Raised) or watcher.events & {rounding.NAN, rounding.UNDEFINED}:
            return UNDECIDED, ""
        if any(self._difference(other, plain, 0, [0.0] * len(plain)) for other in self._other_roundings(arguments)):
            return UNDECIDED, ""
        return self._told_or_wrong(arguments, watcher.events, fault)

    def _told_or_wrong(self, arguments, events, fault):
        for event, pattern in _TELLING_NOTES.items():
            if event in events and self.noted(pattern):
                return TOLD, f"a note that matches {pattern}"
        for name in _kinds_of_input(arguments):
            if self.noted(f"differs? on [^:]*{name}"):
                return TOLD, f"a note says that it differs on {name}"
        if "NotImplementedError" in fault and self.noted("a branch with no translation; an element that does stops"):
            return TOLD, "a note names the branch that stops the pipeline"
        if any(np.shape(x)[:1] == (0,) for x in arguments) and self.noted("on an empty share it gives 0"):
            return TOLD, "a note says that a score of an empty share is 0"
        return WRONG, fault

    def _other_roundings(self, arguments):
        for way in range(1, _WAYS_OF_ROUNDING + 1):
            yield self._rerun(rounding.Rounding(way, self._single), arguments)

    def _takes(self, dtype):
        return any(parameter.dtype == dtype for parameter in self._program.parameters)

    def _fault_where_the_original_raises(self, got, want):
        """A dataset must stop. An accelerator can't raise, so a callback's floats must be NaN, as documented."""
        if isinstance(got, Raised) or self._program.kind == "graph":
            return ""
        if "out of bounds for uint64" in str(want):
            return ""  # docs/callbacks.md: a sum of unsigned integers is an int64.
        floats = [output for output in got if output.dtype.kind == "f" and output.size]
        # TFLite's CPU delegate may turn a NaN into an infinity.
        marked = all((~np.isfinite(output) if self._tflite else np.isnan(output)).all() for output in floats)
        if (
            self._program.kind != "dataset"
            and marked
            and (floats or not any(map(np.size, got)) or self.noted("raise|meaningless"))
        ):
            return ""
        return "it gives numbers where the original raises"

    def _difference(self, got, want, gradients, spreads):
        if isinstance(got, Raised):
            return f"it fails on the target: {got}"
        if _form(got) != _form(want):
            return "the shapes or dtypes differ"
        for position, (new, old, spread) in enumerate(zip(got, want, spreads)):
            is_gradient = position >= len(want) - gradients
            same = (new == old) | np.isinf(spread)
            if old.dtype.kind == "f":
                new, old = new.astype(np.float64), old.astype(np.float64)
                # A gradient is a sum of terms that the wrapped program can't see, and has no value at a singular point.
                floor = np.abs(old[np.isfinite(old)]).max(initial=1.0) if is_gradient else 1e-30
                with np.errstate(all="ignore"):
                    near = np.abs(new - old) <= self._rtol * (np.abs(old) + floor) + _SPREADS * spread
                same |= np.where(np.isfinite(old), near, is_gradient | (np.isnan(old) & np.isnan(new)))
            if not np.all(same):
                return "the gradients differ" if is_gradient else "the values differ"
        return ""


def _kinds_of_input(arguments):
    """The unusual kinds that this input is of, as the checks' notes name them."""
    integers = [argument for argument in arguments if argument.dtype.kind in "iu"]
    kinds = {
        "an empty batch": not all(argument.size for argument in arguments),
        "a batch of 1": all(len(argument) == 1 for argument in arguments),
        "sizes that broadcast": len({len(argument) for argument in arguments}) > 1,
        "some zeros": not all(argument.all() for argument in arguments),
        "all zeros": not all(argument.any() for argument in arguments),
        "integers near the limits": any((np.abs(k) > np.iinfo(k.dtype).max // 4).any() for k in integers),
    }
    return [name for name, holds in kinds.items() if holds]


def _form(results):
    return None if isinstance(results, Raised) else [(output.shape, output.dtype) for output in results]


def _spread(wanted, others):
    """How far rounding moves each value. Infinite where it changes an integer, or whether a float is finite."""
    others = np.array(others)
    if wanted.dtype.kind != "f":
        return np.where((others == wanted).all(axis=0), 0.0, np.inf)
    with np.errstate(all="ignore"):
        distances = np.nan_to_num(np.abs(others.astype(np.float64) - wanted), nan=np.inf, posinf=np.inf)
    return np.where((others == wanted) | (np.isnan(others) & np.isnan(wanted)), 0.0, distances).max(axis=0)
