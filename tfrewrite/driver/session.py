"""One call of `fix`: mends graphs, checks them, rolls back what fails, and keeps the record."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import tensorflow as tf

from tfrewrite import _tf, quiet
from tfrewrite._tf import call_time
from tfrewrite.driver.ledger import WHOLE, Ledger
from tfrewrite.engine import replay
from tfrewrite.engine.gradients import on_gradient_path
from tfrewrite.engine.graph import Graph, Node
from tfrewrite.engine.legality import Legality
from tfrewrite.engine.mender import Mender
from tfrewrite.engine.outcome import Change, Outcome, Problem, Rejection, Rewrite
from tfrewrite.engine.reading import trace
from tfrewrite.engine.registry import Registry
from tfrewrite.engine.runtime import draws
from tfrewrite.engine.sandbox import Sample, draws_random_numbers, on_cpu, why_not_runnable
from tfrewrite.lift import eager
from tfrewrite.report import warning
from tfrewrite.report.errors import Error, NoGradient, gist
from tfrewrite.report.findings import UNSUPPORTED, Report
from tfrewrite.report.log import log
from tfrewrite.report.notes import Caution, Unverified
from tfrewrite.targets.base import Target, TargetError
from tfrewrite.targets.host import CALLBACKS
from tfrewrite.verify import blame, derived, rewrites, whole, wider
from tfrewrite.verify.compare import Disagreement, Tolerance
from tfrewrite.verify.guard import random_state_kept
from tfrewrite.verify.pair import Known, Pair
from tfrewrite.verify.repeats import Repeats
from tfrewrite.verify.rewrites import FailsOnTarget, Measurement

T = TypeVar("T")
_MAX_ATTEMPTS = 16


@dataclass(frozen=True)
class Options:
    training: bool | None = None
    strict: bool = True
    verify: bool = True
    rtol: float | None = None
    atol: float | None = None


@dataclass(eq=False)
class Program:
    """One way to run the subject: a graph of the original, and what the user gave to run it on."""

    graph: Graph
    examples: Sequence[Sample] = ()
    #: Whether its gradients must be mended and checked. None leaves that to the options and the target.
    training: bool | None = None
    #: Whether it is an error, not just a note, that the gradients of its variables can't run.
    must_train: bool = False
    #: Where a failure of the whole is reported.
    name: str = "function"
    #: Whether the examples are only guesses, so that it is no error if the original fails on them.
    guessed: bool = False
    samples: list[Sample] | None = None
    results: Known = field(default_factory=dict)


@dataclass(frozen=True)
class Export:
    """A result that can be a signature of a file."""

    program: Program
    result: Graph
    input_names: list[str]
    output_names: list[str]


class StartOver(Exception):
    """A check has changed what is allowed, so the result must be built again."""


class Session:
    """Lives as long as its result, which calls it again for each new trace."""

    def __init__(self, target: Target, registry: Registry, options: Options) -> None:
        self.target = target
        self.registry = registry
        self.options = options
        self.ledger = self.new_ledger()
        #: Whether the subject gave nothing to trace it with, so that all the work waits for its first call.
        self.deferred = False
        #: Whether the subject was compiled with `run_eagerly=True`, so that its Python ran at every step.
        self.ran_eagerly = False
        self._legality = Legality(target)
        self._mender = Mender(self._legality, registry)
        self._measured: dict[Rewrite, Measurement | None] = {}
        self._repeats = Repeats()
        self._retrying = False
        #: What the user has been warned of. None until they have the result.
        self._told: set[str] | None = None
        self.exports: dict[str, Export] = {}

    def __deepcopy__(self, memo: dict[int, Any]) -> Session:
        return self

    def new_ledger(self) -> Ledger:
        return Ledger(self.target, verifies=self.options.verify)

    def report(self) -> Report:
        report = self.ledger.report()
        waiting = (*report.notes, "it will be fixed and checked when it is first traced")
        return replace(report, verified=False, notes=waiting) if self.deferred else report

    def warn(self) -> None:
        """Gives one warning for all that the user must know and wasn't told. From now on, each later trace does so."""
        told = self._told = self._told or set()
        left = [f"{f.location}: {f.op}" for f in self.ledger.report().findings if f.status == UNSUPPORTED]
        new = [text for text in self.ledger.warnings() if text not in told]
        refused = not self.options.strict and not told.issuperset(left)
        told.update(left, new)
        if refused:
            warning.warn(str(self.ledger.error()))
        elif new:
            warning.warn(f"Take care with this result for {self.target.name}:" + "".join(f"\n- {n}" for n in new))

    def trace(self, function: Callable[..., Any], specs: Sequence[tf.TensorSpec] = ()) -> Graph:
        make = lambda: trace(function, specs, xla=self.target.capabilities.uses_xla, user_code=True)
        try:
            with self.registry.in_force():
                return eager.tracing(make, self.target.capabilities, ran_eagerly=self.ran_eagerly)
        except eager.EagerOnly as error:
            self.ledger.unsupported("EagerPyFunc", error.location, f"it runs only eagerly, and {error.reason}", "")
            raise self.ledger.error() or error from None

    def retry_until_verified(self, attempt: Callable[[], T]) -> T:
        """Calls `attempt`, which uses `mend` and `confirm`, again after each failed check. Then raises or warns."""
        if self._retrying:
            return attempt()
        record, self.deferred = self.ledger, False
        try:
            with self._quietly():
                result = self._attempts(attempt)
            error = self.ledger.error()
        finally:
            record.absorb(self.ledger)
            self.ledger = record
        if error is not None and self.options.strict:
            raise error
        if self._told is not None:
            self.warn()
        return result

    def mend(self, program: Program) -> Outcome:
        """Rewrites what the target can't run, with each rewrite checked on its own."""
        with random_state_kept() as generators:
            if any(node.type in CALLBACKS for node in program.graph.walk()):
                generators.seed()
            with generators.not_ours():
                outcome = self._checked_rewrites(program)
        for change in outcome.changes:
            self.ledger.changed(change, self._measured.get(change.rewrite) if change.rewrite else None)
        trained = on_gradient_path(outcome.graph, from_inputs=False) if program.must_train else {}
        for problem in outcome.problems:
            required = (
                self.options.training or problem.node in trained or (trained and _in_custom_gradient(problem, outcome))
            )
            if required or not problem.rejection.gradient:
                self.ledger.problem(problem)
            else:
                where = f"{problem.node.origin.location}: {problem.node.origin.op.type}"
                self.ledger.caution(f"{where} runs, but can't be trained on {self.target.name}: {problem.describe()}")
        return outcome

    def confirm(self, program: Program, outcome: Outcome, result: Graph | None = None, *, values: bool = True) -> None:
        """Checks the whole. `result` is the graph of what the user gets, where that is not `outcome.graph`.

        Without `values`, it only has to run on the target: its parts have been compared one by one.
        """
        result = result or outcome.graph
        refused = self.target.rejects_signature(result)
        for label, why in refused.items():
            self.ledger.unsupported(label, program.name, why.reason, why.remedy)
        if refused or not self.options.verify or any(not problem.rejection.gradient for problem in outcome.problems):
            return
        pair = self._pair(program, result)
        obstacle = why_not_runnable(program.graph)
        chosen = [] if obstacle else self._samples(program, pair)
        if not chosen:
            obstacle = obstacle or "the original fails on seeded samples; pass examples as `inputs`"
            self.ledger.unverified(f"{program.name} as a whole is unverified, because {obstacle}")
            return
        passed = whole.Passed()
        try:
            if values:
                self._compare(program, outcome, pair, chosen, passed)
            else:
                whole.check_runs(pair, chosen, self.target, passed, program.name)
            passed.notes += self.target.remarks(result, chosen, program.name)
        except Disagreement as disagreement:
            self._whole_failed(program, outcome, disagreement)
            return
        except TargetError as error:
            self.ledger.unsupported(WHOLE, program.name, str(error), "")
            return
        log.debug("%s passed: %s", program.name, "; ".join(passed.checks))
        self.ledger.checked(passed.checks)
        self.ledger.note(*passed.notes)
        self.ledger.measured_as_a_whole(Measurement(passed.error, pair.tolerance.rtol))

    def confirm_generality(self, program: Program, closed: Graph) -> None:
        """`closed` is the subject traced at the shapes of the program's first sample."""
        pair = Pair(closed, program.graph, Tolerance.of([closed], self.options.rtol, self.options.atol))
        try:
            for sample in [] if draws_random_numbers(closed) else pair.valid((program.samples or [])[:1]):
                pair.on_cpu(sample)
        except Disagreement as disagreement:
            reason = f"traced with open sizes, the original itself differs from its run at fixed ones: {disagreement}"
            self.ledger.unsupported("(open shape)", program.name, reason, "give its inputs fixed sizes")

    def call_mended(self, function: Callable[[], Any], *, training: bool | None = None) -> Any:
        """Inside a trace, does what `function` does, with legal ops. It is traced here, in the caller's context."""
        program = Program(self.trace(function), training=training)
        earlier, unconfirmed = self.ledger, not self._retrying

        def attempt() -> Outcome:
            outcome = self.mend(program)
            for node in (node for change in outcome.changes for node in change.mended if unconfirmed):
                if not (self.ledger.has_measured(node) or earlier.has_measured(node)):
                    where = f"{node.origin.location}: {node.origin.op.type}"
                    self.ledger.unverified(f"{where} is unverified, because its rewrite can't be run on its own")
            return outcome

        outcome = self.retry_until_verified(attempt)
        if not outcome.changes:
            return function()
        call_time.continue_op_seeds(program.graph.concrete.graph, _tf.current_graph())
        return replay.call(outcome.graph)

    def rejected(self, graph: Graph, *, gradients: bool = False) -> dict[Node, Rejection]:
        """The nodes that the target can't run; with `gradients`, also those whose gradient it can't."""
        return self._legality.rejected(graph, on_gradient_path(graph, from_inputs=False) if gradients else {})

    def rules_to_avoid(self) -> set[str]:
        """Those that the user disabled, and those that failed a check and were used nowhere."""
        return self.registry.disabled | (self._mender.banned - {f.rule for f in self.ledger.report().findings})

    def trains(self, program: Program | None = None) -> bool:
        choices = (program and program.training, self.options.training, self.target.trains)
        return bool(next(choice for choice in choices if choice is not None))

    @contextlib.contextmanager
    def _quietly(self) -> Iterator[None]:
        self._retrying = True
        try:
            with quiet.silenced(), random_state_kept() as generators, _tf.outside_traces():
                if self.target.capabilities.is_host:
                    generators.seed()
                yield
        finally:
            self._retrying = False

    def _attempts(self, attempt: Callable[[], T]) -> T:
        for _ in range(_MAX_ATTEMPTS):
            self.ledger = self.new_ledger()
            with contextlib.suppress(StartOver):
                return attempt()
        raise Error(f"Gave up after {_MAX_ATTEMPTS} results that each failed their checks.", self.ledger.report())

    def _pair(self, program: Program, new: Graph) -> Pair:
        levels = self.target.pixel_levels(program.graph)
        tolerance = Tolerance.of([program.graph, new], self.options.rtol, self.options.atol, levels)
        return Pair(program.graph, new, tolerance, known=program.results)

    def _samples(self, program: Program, pair: Pair) -> list[Sample]:
        if program.samples is None:
            examples = pair.valid(program.examples) if program.guessed else program.examples
            program.samples = whole.choose_samples(pair, examples)
        return program.samples

    def _checked_rewrites(self, program: Program) -> Outcome:
        while True:
            with draws.introduced(for_a_file=self.target.capabilities.runs_files):
                outcome = self._mender.mend(program.graph, training=self.trains(program))
            if not self.options.verify or self._rewrites_hold(program, outcome):
                return outcome

    def _rewrites_hold(self, program: Program, outcome: Outcome) -> bool:
        """Checks each rewrite once, however many sites share it, and rolls back those that fail."""
        unchecked: dict[Rewrite, list[Change]] = {}
        for change in outcome.changes:
            if change.rewrite is not None and change.rewrite not in self._measured:
                unchecked.setdefault(change.rewrite, []).append(change)
        reaching = self._values_reaching(program, outcome, [changes[0] for changes in unchecked.values()])
        hold = True
        for rewrite, changes in unchecked.items():
            if alike := next(filter(None, map(self._measured.get, self._repeats.earlier(rewrite))), None):
                self._measured[rewrite] = alike
                continue
            try:
                with on_cpu(), self.registry.in_force():
                    real = reaching.get(changes[0], [])
                    measurement = rewrites.check(rewrite, real, self.target, self.options.rtol, self.options.atol)
                if measurement and measurement.graph and self._blamed_an_op(measurement.graph, measurement.differences):
                    hold = False
                else:
                    self._measured[rewrite] = measurement
            except Disagreement as disagreement:
                hold = False
                if not self._learned_from(disagreement):
                    for change in changes:
                        self._mender.ban(change, f"failed its check: {disagreement}")
        return hold

    def _values_reaching(self, program: Program, outcome: Outcome, changes: list[Change]) -> dict[Change, list[Sample]]:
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

    def _learned_from(self, disagreement: Disagreement) -> bool:
        learned = isinstance(disagreement, FailsOnTarget) and blame.learn_from(
            disagreement, self.target, self._legality
        )
        if learned:
            self._mender.forget_rewrites()
        return learned

    def _blamed_an_op(self, graph: Graph, differences: Sequence[wider.Difference]) -> bool:
        """For a wrong answer in the target's runtime. Where no op is wrong alone, it is rounding that has grown."""
        for wrong in [difference for difference in differences if difference.wrong and difference.on_target][:2]:
            failure = FailsOnTarget(str(wrong), graph, wrong.variation.sample)
            if blame.learn_from(failure, self.target, self._legality, wrong_values_only=True):
                self._mender.forget_rewrites()
                return True
        return False

    def _compare_wider(self, program: Program, outcome: Outcome, pair: Pair, sample: Sample) -> list[str]:
        """Raises `Disagreement`, or returns notes on what the checks of the rewrites have not told."""
        comparison = whole.check_wider(pair, sample, self.target)
        if self._blamed_an_op(pair.new, comparison.differences):
            raise StartOver
        measured = filter(None, (self._measured.get(change.rewrite) for change in outcome.changes if change.rewrite))
        told = [difference for measurement in measured for difference in measurement.differences]
        excused = any(d.silent for d in told) or any(isinstance(n, Caution) for c in outcome.changes for n in c.notes)
        for difference in comparison.differences:
            if difference.wrong and not difference.on_target and not excused:
                raise Disagreement(str(difference))
        new = [d for d in comparison.differences if all(d.variation.name != other.variation.name for other in told)]
        return wider.notes(program.name, new) + comparison.unverified

    def _compare(
        self, program: Program, outcome: Outcome, pair: Pair, chosen: list[Sample], passed: whole.Passed
    ) -> None:
        same_draws = not any(c.rewrite and draws_random_numbers(c.rewrite.graph) for c in outcome.changes)
        if any(getattr(change.definition, "reseeds", False) for change in outcome.changes):
            pair.compares_state, same_draws = False, same_draws and not draws_random_numbers(pair.new)
        examples = () if program.guessed else program.examples
        whole.check_values(pair, chosen, self.target, passed, examples, same_draws=same_draws)
        if same_draws:
            passed.notes += self._compare_wider(program, outcome, pair, chosen[0])
        if self.trains(program) and same_draws:
            whole.check_gradients(pair, chosen, passed)
        if self.trains(program) and not outcome.problems:
            self._confirm_training(program, pair, chosen, passed)

    def _confirm_training(self, program: Program, pair: Pair, chosen: list[Sample], passed: whole.Passed) -> None:
        try:
            failure = whole.check_gradients_on_target(pair, chosen, self.target, passed)
        except NoGradient as error:
            failure = FailsOnTarget(
                f"it can't be traced for the target: {gist(error)}", pair.new, chosen[0], TargetError(gist(error))
            )
        if failure is None:
            return
        if self._learned_from(failure):
            raise StartOver
        if failure.refusal is None:
            # No op differs on its own, so this is rounding that the depth of the graph has magnified.
            passed.notes.append(Unverified(f"each op of {program.name} agrees, but not its whole gradient: {failure}"))
        elif self.options.training or program.must_train:
            raise FailsOnTarget(f"its gradient can't run: {failure}", failure.graph, failure.sample, failure.refusal)
        else:
            passed.notes.append(Caution(f"{program.name} runs, but its gradient doesn't: {failure}"))

    def _whole_failed(self, program: Program, outcome: Outcome, disagreement: Disagreement) -> None:
        log.debug("%s failed the check of the whole", program.name, exc_info=disagreement)
        if self._learned_from(disagreement):
            raise StartOver
        # A lowering, and a rewrite that could not run alone, have had no check but this one.
        suspects = [c for c in outcome.changes if c.rewrite is None or self._measured.get(c.rewrite) is None]
        if suspects:
            self._mender.ban(suspects[-1], f"failed the check of the whole: {disagreement}")
            raise StartOver
        remedy = "fix its parts one by one to find the cause, or pass a wider rtol= or atol= if this is only rounding"
        mismatch = getattr(disagreement, "refusal", None) is None
        self.ledger.unsupported(WHOLE, program.name, str(disagreement), remedy, mismatch=mismatch)


def _in_custom_gradient(problem: Problem, outcome: Outcome) -> bool:
    return all(node is not problem.node for node in outcome.graph.walk())
