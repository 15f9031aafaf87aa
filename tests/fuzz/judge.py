"""Gives the verdict on one program. This runs in a worker."""

import collections
import importlib.util
import itertools
import re
import traceback
from pathlib import Path

import numpy as np
import tensorflow as tf

import tfrewrite

from . import draws, inputs, runtimes
from .oracle import UNDECIDED, Oracle, Raised, attempt
from .program import CRASHED, INVALID, REFUSED, RIGHT, TOLD, WRONG, Verdict
from .rounding import Wrapped

_EPOCHS = 4
# Positions among the trials: the first of each of two sizes.
_RANDOM_TRIALS = (0, 11)
_numbers = itertools.count()


class _Decided(Exception):
    def __init__(self, *verdict):
        self.verdict = Verdict(*verdict)


def judge(program, folder, only=None):
    """`folder` takes the program's source file. `only` is the position of the one trial to run, when shrinking."""
    case = (_DatasetCase if program.kind == "dataset" else _FunctionCase)(program, Path(folder), only)
    try:
        case.run()
    except _Decided as decided:
        return decided.verdict
    told = (TOLD, case.told[0]) if case.told else (RIGHT, "")
    return Verdict(*told, agreed=case.counts[RIGHT], undecided=case.counts[UNDECIDED])


def _reference_run(original, trial):
    """The worker looks for this name in the traceback of a crash."""
    return attempt(original, trial)


class _Case:
    def __init__(self, program, folder, only):
        self.program, self._folder = program, folder
        self.signature = [tf.TensorSpec(program.shape(p), p.dtype, p.name) for p in program.parameters]
        self.example = inputs.example(program)
        self.all_trials = dict(enumerate(inputs.trials(program)))
        self.trials = {position: trial for position, trial in self.all_trials.items() if only in (None, position)}
        self.counts, self.told = collections.Counter(), []
        self.wrapped = Wrapped(program.source)
        self.gradients = 0

    def start(self):
        """Begins a run as a user's script does: sets the seed, and defines the program."""
        runtimes.set_seed(self.program.global_seed)
        path = self._folder / f"program_{next(_numbers)}.py"
        path.write_text(self.program.source, encoding="utf-8")
        spec = importlib.util.spec_from_file_location(path.stem, path)
        self.module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(self.module)
        self.original = tf.function(self.module.function, input_signature=self.signature, autograph=False)

    def require_valid(self, original):
        if isinstance(result := attempt(original, self.example), Raised):
            raise _Decided(INVALID, type(result.error).__name__, str(result))

    def fixing(self, fix):
        try:
            result, report = fix()
        except tfrewrite.Error as error:
            raise _Decided(REFUSED, _reason_for(error), str(error)) from None
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            reason = f"{type(error).__name__} in {Path(place.filename).name}, {place.name}"
            raise _Decided(CRASHED, reason, traceback.format_exc()) from None
        self.notes = report.notes
        self.oracle = Oracle(self.program, report.notes, self._rerun)
        return result

    def compare(self, position, got, want, changed=False):
        outcome, reason = self.oracle.judge(self.all_trials[position], got, want, self.gradients)
        if outcome in (WRONG, TOLD) and changed:
            names = "|".join(self.program.changed_names)
            if self.program.target == "tflite" and self.oracle.noted(names):
                outcome, reason = TOLD, "a note names the state that the file has fixed"
            elif (
                isinstance(got, Raised) and isinstance(got.error, tfrewrite.Error) and re.search(names, str(got.error))
            ):
                outcome, reason = TOLD, "an error names the state that has changed"
            elif outcome == WRONG:
                reason = f"after a change of state, {reason}"
        if outcome == WRONG:
            self.fail(reason, _differences(got, want), position)
        self.counts[outcome] += 1
        self.told += [reason] * (outcome == TOLD)

    def compare_draws(self, position, got, want, epoch=None):
        if any(isinstance(result, Raised) for result in want):
            self.counts[UNDECIDED] += 1
            return
        failure = next((result for result in got if isinstance(result, Raised)), None)
        if failure:
            reason = f"it fails on the target: {failure}"
        elif len({tuple((output.shape, output.dtype) for output in result) for result in (*got, *want)}) > 1:
            reason = "the shapes or dtypes differ"
        else:
            reason = draws.difference(got, want, epoch)
        outcome, reason = self.oracle.judge_draws(self.all_trials[position], reason) if reason else (RIGHT, "")
        if outcome == WRONG:
            self.fail(reason, f"got      {got[:3]}\nexpected {want[:3]}", position)
        self.counts[outcome] += 1
        self.told += [reason] * (outcome == TOLD)

    def require_repeat(self, position, first, second):
        if not all(
            np.array_equal(a, b, equal_nan=True) for one, other in zip(first, second) for a, b in zip(one, other)
        ):
            self.fail("the seed doesn't repeat the run", f"first  {first[:3]}\nsecond {second[:3]}", position)

    def random_trials(self):
        return {p: t for p, t in self.trials.items() if p in _RANDOM_TRIALS}

    def change_state(self):
        for namespace in (vars(self.module), self.wrapped.namespace):
            exec(self.program.change, namespace)

    def fail(self, reason, detail, position):
        notes = "".join(f"\nnote: {note}" for note in self.notes)
        raise _Decided(WRONG, re.sub(r"\d+", "N", reason)[:120], f"{reason}\n{detail}{notes}", position)

    def _rerun(self, rounding, arguments):
        if self.program.random:
            runtimes.set_seed(0)
            self.wrapped.namespace["rng"] = np.random.default_rng(0)
        function = self.wrapped.rounded_by(rounding)
        function = runtimes.with_gradients(function) if self.gradients else function
        return attempt(lambda *arrays: function(*map(tf.constant, arrays)), arguments)


class _FunctionCase(_Case):
    def run(self):
        self.start()
        self.require_valid(self.original)
        fixed = self._fixed()
        if self.program.random:
            return self._run_random(fixed)
        original = self.original
        if self.program.gradients:
            differentiated = tf.function(runtimes.with_gradients(original), input_signature=self.signature)
            if self.oracle.noted("can't be trained|its gradient doesn't|not its whole gradient"):
                self.told.append("a note says that the gradient doesn't run or agree")
            elif not isinstance(attempt(differentiated, self.example), Raised):
                self.gradients = sum(spec.dtype.is_floating for spec in self.signature)
                original = differentiated
                fixed = runtimes.compiled_with_gradients(fixed, self.signature)
        self._run_trials(fixed, original, self.trials)
        if self.program.change:
            self.change_state()
            self._run_trials(fixed, original, dict(itertools.islice(self.trials.items(), 6)), changed=True)

    def _fixed(self):
        program = self.program
        arguments = (self.module.function, self.signature, program.target, self.example, program.training)
        return self.fixing(lambda: runtimes.on_target(*arguments))

    def _run_trials(self, fixed, original, trials, changed=False):
        for position, trial in trials.items():
            want = _reference_run(original, trial)
            if not (isinstance(want, Raised) and self.program.kind == "graph"):
                self.compare(position, attempt(fixed, trial), want, changed)

    def _follows_the_seed(self):
        """As docs/state.md has it. XLA's own random ops ignore the seed, with or without tfrewrite."""
        program = self.program
        if program.target != "tflite":
            return program.kind == "callback"
        return program.batch and not re.search(
            r"\b(for|while|while_loop|poisson|gamma|beta|binomial)\b", program.source
        )

    def _run_random(self, fixed):
        first = None
        for position, trial in self.random_trials().items():
            got, want = ([attempt(run, trial) for _ in range(draws.CALLS)] for run in (fixed, self.original))
            first = first or (position, got[:3])
            self.compare_draws(position, got, want)
        if first and self._follows_the_seed() and self.program.global_seed is not None:
            position, got = first
            self.start()
            self.require_valid(self.original)
            fixed = self._fixed()
            again = [attempt(fixed, self.trials[position]) for _ in got]
            if not any(isinstance(result, Raised) for result in (*got, *again)):
                self.require_repeat(position, got, again)


class _DatasetCase(_Case):
    """The source begins with elements like the example, which are those that `fix` checks. The trials follow."""

    _LEADING = 12

    def run(self):
        self.start()
        self.require_valid(self.original)
        if self.program.random:
            return self._run_random()
        raising = [p for p, trial in self.trials.items() if isinstance(attempt(self.original, trial), Raised)]
        # An element that raises ends the epoch, so there is one at most, and it is the last.
        positions = [None] * self._LEADING + [p for p in self.trials if p not in raising] + raising[:1]
        original, fixed = self._datasets([self.all_trials.get(position, self.example) for position in positions])
        self.all_trials[None] = self.example
        for _ in range(2):
            self._compare_epoch(positions, fixed, original)
        if self.program.change:
            self.change_state()
            self._compare_epoch(positions, fixed, original, changed=True)

    def _datasets(self, elements):
        original = self.module.pipeline(runtimes.source_of(elements, self.signature))
        return original, self.fixing(lambda: (fixed := tfrewrite.fix(original, "tpu"), tfrewrite.explain(fixed)))

    def _compare_epoch(self, positions, fixed, original, changed=False):
        for got, want in itertools.zip_longest(_epoch(fixed), _epoch(original)):
            places = {int(element[0]) for element in (got, want) if isinstance(element, list)}
            if got is None or want is None or len(places) > 1:
                self.fail("the elements are not the same ones", f"got      {got}\nexpected {want}", None)
            if places:
                results = (element if isinstance(element, Raised) else element[1:] for element in (got, want))
                self.compare(positions[places.pop()], *results, changed)
            if isinstance(got, Raised) or isinstance(want, Raised):
                return

    def _run_random(self):
        position = _RANDOM_TRIALS[0]
        elements = [self.all_trials[position]] * (draws.CALLS // _EPOCHS)
        original, fixed = self._datasets(elements)
        got, want = ([e for _ in range(_EPOCHS) for e in _epoch(dataset, skip=1)] for dataset in (fixed, original))
        self.compare_draws(position, got, want, epoch=len(want) // _EPOCHS)
        # Parallel calls draw in any order, in the original too.
        if self.program.global_seed is not None and "parallel" not in self.program.source:
            self.start()
            self.require_valid(self.original)
            _, fixed = self._datasets(elements)
            again = [element for _ in range(2) for element in _epoch(fixed, skip=1)]
            if not any(isinstance(result, Raised) for result in (*got, *again)):
                self.require_repeat(position, got, again)


def _epoch(dataset, skip=0):
    """The elements without their first `skip` parts, and then the error, if one ended the epoch."""
    elements = []
    try:
        for element in dataset.as_numpy_iterator():
            elements.append([np.array(part) for part in element[skip:]])
    except (tf.errors.OpError, tfrewrite.Error) as error:
        elements.append(Raised(error))
    return elements


def _differences(got, want):
    if isinstance(got, Raised) or isinstance(want, Raised):
        return f"got      {got}\nexpected {want}"
    lines = []
    for position, (new, old) in enumerate(zip(got, want)):
        if (new.shape, new.dtype) != (old.shape, old.dtype):
            lines.append(f"result {position} is {new.dtype}{new.shape}, not {old.dtype}{old.shape}")
        elif (places := np.flatnonzero(~np.isclose(new, old, 1e-5 * (old.dtype.kind == "f"), 0, equal_nan=True))).size:
            lines.append(f"result {position} at {places[:4]} is {new.flat[places[:4]]}, not {old.flat[places[:4]]}")
    return "\n".join(lines)


def _reason_for(error):
    """The cause of a refusal, without the program's own lines and numbers."""
    findings = [finding for finding in getattr(error.report, "findings", ()) if finding.status == "unsupported"]
    text = f"{findings[0].op}: {' '.join(findings[0].not_applied) or findings[0].reason}" if findings else str(error)
    text = re.sub(r"\S+\.py:\d+:?|\(`.*`\)|^\w*PyFunc: callback_translated:?", "", text)
    return " ".join(re.sub(r"(?<![a-zA-Z\d])-?\d[\d.e+-]*", "N", text).split())[:140]
