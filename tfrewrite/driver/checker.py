"""Chooses and runs the checks of rewrites and of whole results. It gives verdicts, and acts on none."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Sequence
from dataclasses import dataclass, field

import tensorflow as tf

from tfrewrite.driver import remembered, store
from tfrewrite.driver.program import Options, Program
from tfrewrite.engine.graph import Graph
from tfrewrite.engine.legality import Legality
from tfrewrite.engine.origin import Origin
from tfrewrite.engine.outcome import Change, Failure, Outcome, Rewrite
from tfrewrite.engine.sandbox import Arrays, draws_random_numbers, on_cpu, why_not_runnable
from tfrewrite.report import progress
from tfrewrite.report.errors import NoGradient, gist
from tfrewrite.report.log import log
from tfrewrite.report.notes import Caution, Drift, Unverified
from tfrewrite.targets.base import Target, TargetError
from tfrewrite.verify import blame, derived, hosted, narrowing, rewrites, variations, whole, wider
from tfrewrite.verify.blame import Blame
from tfrewrite.verify.compare import Disagreement, Tolerance
from tfrewrite.verify.hosted import Place
from tfrewrite.verify.pair import Pair
from tfrewrite.verify.repeats import Repeats
from tfrewrite.verify.rewrites import FailsOnTarget, Measurement


@dataclass
class Verdict:
    #: Ops that the target accepted, and that then failed there.
    blamed: list[Blame] = field(default_factory=list)
    #: Changes that failed, each with the reason.
    banned: list[tuple[Change, Failure]] = field(default_factory=list)
    #: A failure of the whole that no op and no change explains.
    failure: Disagreement | TargetError | None = None
    #: Where that failure starts, if that could be found.
    origin: Origin | None = None
    passed: whole.Passed = field(default_factory=whole.Passed)
    measurement: Measurement | None = None

    @property
    def calls_for_retry(self) -> bool:
        return bool(self.blamed or self.banned)


class Checker:
    def __init__(self, target: Target, legality: Legality, options: Options, *, remembers: bool) -> None:
        """`remembers` is whether checks that have passed are kept on disk."""
        self._target, self._legality, self._options = target, legality, options
        self._measured: dict[Rewrite, Measurement | None] = {}
        self._repeats = Repeats()
        self._remembers = remembers and store.folder() is not None

    def measurement(self, change: Change) -> Measurement | None:
        return self._measured.get(change.rewrite) if change.rewrite else None

    def of_rewrites(self, program: Program, outcome: Outcome) -> Verdict:
        """Checks each rewrite once, however many sites share it."""
        unchecked: dict[Rewrite, list[Change]] = {}
        for change in outcome.changes:
            if change.rewrite is not None and change.rewrite not in self._measured:
                unchecked.setdefault(change.rewrite, []).append(change)
        keys = {rewrite: self._keys_of(program, rewrite) for rewrite in unchecked}
        for rewrite, own in keys.items():
            if (kept := remembered.measurement(own)) is not None:
                self._measured[rewrite] = kept
                del unchecked[rewrite]
        reaching = self._values_reaching(program, outcome, [changes[0] for changes in unchecked.values()])
        verdict = Verdict()
        for rewrite, changes in unchecked.items():
            progress.stage(f"checking the rule {rewrite.rule.name}")
            try:
                verdict.blamed += self._measure(rewrite, reaching.get(changes[0], []))
                if (found := self._measured.get(rewrite)) is not None:
                    remembered.keep_measurement(keys[rewrite], found)
            except Disagreement as disagreement:
                verdict.blamed += (blamed := self._blame(disagreement))
                verdict.banned += [_ban(change, "its check", disagreement) for change in changes if not blamed]
        return verdict

    def of_whole(self, program: Program, outcome: Outcome, result: Graph, *, values: bool, trains: bool) -> Verdict:
        """Without `values`, the result only has to run on the target."""
        pair, verdict = self._pair(program, result), Verdict()
        obstacle = why_not_runnable(program.graph)
        rules = [(change.definition.name, change.notes, self.measurement(change) is None) for change in outcome.changes]
        flags = program.name, program.must_train, program.compares_state, values, trains, bool(outcome.problems)
        graphs = [program.graph] if result is program.graph else [program.graph, result]
        remembers = self._remembers and not obstacle
        keys = remembered.keys_of(self._target, self._options, program, graphs, rules, flags) if remembers else ()
        kept = remembered.passed(keys)
        chosen = [] if obstacle or (kept and not program.shares_samples) else self._samples(program, pair)
        if kept and (chosen or not program.shares_samples):
            return Verdict(passed=kept, measurement=Measurement(kept.error, pair.tolerance.rtol))
        if not chosen:
            obstacle = obstacle or "the original fails on seeded samples; pass examples as `inputs`"
            verdict.passed.notes.append(Unverified(f"{program.name} as a whole is unverified, because {obstacle}"))
            return verdict
        progress.stage(f"checking {program.name} for {self._target.name}")
        try:
            if not values:
                whole.check_runs(pair, chosen, self._target, verdict.passed, program.name)
            elif blamed := self._compare(program, outcome, pair, verdict.passed, trains):
                return Verdict(blamed)
            verdict.passed.notes += self._target.remarks(result, chosen, program.name)
        except Disagreement as disagreement:
            log.debug("%s failed the check of the whole", program.name, exc_info=disagreement)
            return self._explained(outcome, disagreement, pair.tolerance)
        except TargetError as error:
            return Verdict(failure=error)
        log.debug("%s passed: %s", program.name, "; ".join(verdict.passed.checks))
        remembered.keep_passed(keys, verdict.passed)
        verdict.measurement = Measurement(verdict.passed.error, pair.tolerance.rtol)
        return verdict

    def around_the_host(
        self, program: Program, outcome: Outcome, result: Graph, places: set[Place], *, values: bool, trains: bool
    ) -> Verdict:
        """`of_whole` for a result that leaves the ops at these places on the host."""
        checker = copy.copy(self)
        checker._remembers = False
        checker._target = hosted.cutting(self._target, lambda graph: self._legality.rejected(graph, {}))
        for like_input in hosted.GUESSES:
            original = hosted.with_stand_ins(program.graph, places, like_input)
            harmless = (
                program
                if original is program.graph
                else Program(
                    original, program.examples, program.training, program.must_train, program.name, guessed=True
                )
            )
            if why_not_runnable(original) or checker._samples(harmless, checker._pair(harmless, original)):
                break
        new = original if result is program.graph else hosted.with_stand_ins(result, places, like_input)
        verdict = checker.of_whole(harmless, outcome, new, values=values, trains=trains)
        program.samples = harmless.samples
        if harmless is not program:
            verdict.passed.notes.append(
                "no check calls the Python that stays on the host: made-up values stood in for its results"
            )
        return verdict

    def of_generality(self, program: Program, closed: Graph) -> Verdict:
        """`closed` is the subject traced at the shapes of the program's first sample."""
        pair = Pair(closed, program.graph, Tolerance.of([closed], self._options.rtol, self._options.atol))
        try:
            for sample in [] if draws_random_numbers(closed) else pair.valid((program.samples or [])[:1]):
                pair.on_cpu(sample)
        except Disagreement as disagreement:
            return Verdict(failure=disagreement)
        return Verdict()

    def _keys_of(self, program: Program, rewrite: Rewrite) -> remembered.Keys:
        if not self._remembers:
            return ()
        graphs, root = [rewrite.original, rewrite.graph], rewrite.isolated.site.root
        details = rewrite.rule.name, rewrite.notes, rewrite.differentiated, root.origin.place
        branches = [(branch.location, branch.description) for branch in rewrite.branches]
        return remembered.keys_of(self._target, self._options, program, graphs, details, branches)

    def _measure(self, rewrite: Rewrite, real: Sequence[Arrays]) -> list[Blame]:
        """Raises `Disagreement`."""
        measurement = next(filter(None, map(self._measured.get, self._repeats.earlier(rewrite))), None)
        if measurement is None:
            with on_cpu():
                measurement = rewrites.check(rewrite, real, self._target, self._options.rtol, self._options.atol)
            if measurement and measurement.graph:
                if blamed := self._blame_for_values(measurement.graph, measurement.differences):
                    return blamed
        self._measured[rewrite] = measurement
        return []

    def _pair(self, program: Program, new: Graph) -> Pair:
        levels = self._target.pixel_levels(program.graph)
        tolerance = Tolerance.of([program.graph, new], self._options.rtol, self._options.atol, levels)
        pair = Pair(program.graph, new, tolerance, known=program.results)
        pair.compares_state = program.compares_state
        return pair

    def _samples(self, program: Program, pair: Pair) -> list[Arrays]:
        if program.samples is None:
            examples = pair.valid(program.examples) if program.guessed else program.examples
            program.samples = whole.choose_samples(pair, examples)
        return program.samples

    def _values_reaching(self, program: Program, outcome: Outcome, changes: list[Change]) -> dict[Change, list[Arrays]]:
        # What is left may be a callback that was refused for its effects, and that must never be called.
        calls_python = any(
            "token" in problem.node.raw_attrs for problem in outcome.problems if not problem.rejection.gradient
        )
        if not changes or calls_python or program.graph.enclosed or why_not_runnable(program.graph):
            return {}
        chosen = self._samples(program, self._pair(program, program.graph))
        found = {}
        for stage in dict.fromkeys(change.stage for change in changes if change.stage and chosen):
            there = {change.site_root: change for change in changes if change.stage is stage and change.site_root}
            # A later stage holds rewrites that are still unchecked, and may fail; seeded samples then stand in.
            with contextlib.suppress(tf.errors.OpError):
                seen = derived.values_reaching(stage, {node: c.arguments for node, c in there.items()}, chosen[:2])
                found.update({there[node]: values for node, values in seen.items()})
        return found

    def _compare(
        self, program: Program, outcome: Outcome, pair: Pair, passed: whole.Passed, trains: bool
    ) -> list[Blame]:
        """Raises `Disagreement`. Stops at the first check that finds ops to blame."""
        chosen = self._samples(program, pair)
        same_draws = not any(c.rewrite and draws_random_numbers(c.rewrite.graph) for c in outcome.changes)
        if any(getattr(change.definition, "reseeds", False) for change in outcome.changes):
            pair.compares_state, same_draws = False, same_draws and not draws_random_numbers(pair.new)
        examples = () if program.guessed else program.examples
        try:
            whole.check_values(pair, chosen, self._target, passed, examples, same_draws=same_draws)
        except FailsOnTarget as failure:
            if not (self._may_drift(outcome, failure) and whole.only_drifts(pair, chosen, self._target, examples)):
                raise
            if blamed := self._blame(failure):
                return blamed
            passed.add(f"values in {self._target.runtime}, but for rounding", [])
            passed.notes.append(Drift(f"each op of {program.name} agrees, but their rounding adds up: {failure}"))
        if same_draws:
            comparison = whole.check_wider(pair, chosen[0], self._target)
            if blamed := self._blame_for_values(pair.new, comparison.differences):
                return blamed
            passed.notes += self._new_differences(program, outcome, comparison)
            if _misses_the_empty_batch(pair, chosen[0], comparison, self._target):
                passed.notes.append(f"{program.name} may differ on an empty batch: no check could give it one")
        if trains and same_draws:
            whole.check_gradients(pair, chosen, passed)
        return self._check_training(program, pair, chosen, passed) if trains and not outcome.problems else []

    def _may_drift(self, outcome: Outcome, failure: FailsOnTarget) -> bool:
        """Not beyond a tolerance that the user has set, nor where a change with no check of its own may be at fault."""
        by_default = self._options.rtol is None and self._options.atol is None
        return by_default and failure.in_numbers and all(map(self.measurement, outcome.changes))

    def _new_differences(self, program: Program, outcome: Outcome, comparison: wider.Comparison) -> list[str]:
        """Raises `Disagreement`, or returns notes on what the checks of the rewrites have not told."""
        measured = filter(None, map(self.measurement, outcome.changes))
        told = [difference for measurement in measured for difference in measurement.differences]
        excused = any(d.silent for d in told) or any(isinstance(n, Caution) for c in outcome.changes for n in c.notes)
        for difference in comparison.differences:
            if difference.wrong and not difference.on_target and not excused:
                raise Disagreement(str(difference))
        new = [d for d in comparison.differences if all(d.variation.name != other.variation.name for other in told)]
        return wider.notes(program.name, new) + comparison.unverified

    def _check_training(self, program: Program, pair: Pair, chosen: list[Arrays], passed: whole.Passed) -> list[Blame]:
        try:
            failure = whole.check_gradients_on_target(pair, chosen, self._target, passed)
        except NoGradient as error:
            failure = FailsOnTarget(
                f"it can't be traced for the target: {gist(error)}", pair.new, chosen[0], TargetError(gist(error))
            )
        if failure is None:
            return []
        if blamed := self._blame(failure):
            return blamed
        if failure.refusal is None:
            # No op differs on its own, so this is rounding that the depth of the graph has magnified.
            passed.notes.append(Unverified(f"each op of {program.name} agrees, but not its whole gradient: {failure}"))
        elif self._options.training or program.must_train:
            raise FailsOnTarget(f"its gradient can't run: {failure}", failure.graph, failure.sample, failure.refusal)
        else:
            passed.notes.append(Caution(f"{program.name} runs, but its gradient doesn't: {failure}"))
        return []

    def _explained(self, outcome: Outcome, disagreement: Disagreement, tolerance: Tolerance) -> Verdict:
        if blamed := self._blame(disagreement):
            return Verdict(blamed)
        # A lowering, and a rewrite that could not run alone, have had no check but that of the whole.
        if suspects := [change for change in outcome.changes if self.measurement(change) is None]:
            return Verdict(banned=[_ban(suspects[-1], "the check of the whole", disagreement)])
        if isinstance(disagreement, FailsOnTarget):
            node = narrowing.first_failing(disagreement, self._target, tolerance)
        else:  # On the CPU only a rewrite can differ, and the ops after it have magnified that.
            node = next((node for change in outcome.changes for node in change.mended), None)
        return Verdict(failure=disagreement, origin=node.origin if node else None)

    def _blame(self, failure: Disagreement, *, wrong_values_only: bool = False) -> list[Blame]:
        """Only the ops that don't count as unsupported yet: another attempt would make no use of the others."""
        if not isinstance(failure, FailsOnTarget):
            return []
        found = blame.at_fault(failure, self._target, wrong_values_only=wrong_values_only)
        return [one for one in found if not self._legality.has_learned(one.node, only_here=one.only_here)]

    def _blame_for_values(self, graph: Graph, differences: Sequence[wider.Difference]) -> list[Blame]:
        """For a wrong answer in the target's runtime. Where no op is wrong alone, it is rounding that has grown."""
        for wrong in [difference for difference in differences if difference.wrong and difference.on_target][:2]:
            if blamed := self._blame(FailsOnTarget(str(wrong), graph, wrong.variation.sample), wrong_values_only=True):
                return blamed
        return []


def _misses_the_empty_batch(pair: Pair, sample: Arrays, comparison: wider.Comparison, target: Target) -> bool:
    """Many of TFLite's kernels fail on one, as a few of XLA's do. Some of TensorFlow's can't safely be given one."""
    is_open = any(not value.shape[:1].is_fully_defined() for value in pair.new.inputs)
    if not is_open or not all(x.size for compared in comparison.compared for x in compared):
        return False
    if target.capabilities.uses_xla and not comparison.random:
        return not any(other.empty for other in variations.of_sizes(sample, pair.original, pair.new, one_op=False))
    return target.capabilities.runs_files


def _ban(change: Change, check: str, disagreement: Disagreement) -> tuple[Change, Failure]:
    reason = f"failed {check}: {disagreement}"
    return change, Failure(change.definition.name, reason, mismatch=True, in_numbers=disagreement.in_numbers)
