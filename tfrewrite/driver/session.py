"""One call of `fix`: the loop that mends, acts on the checker's verdicts, and tries again."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import tensorflow as tf

from tfrewrite import _tf, quiet
from tfrewrite._tf import call_time
from tfrewrite.driver import fallback
from tfrewrite.driver.checker import Checker, Verdict
from tfrewrite.driver.ledger import Ledger
from tfrewrite.driver.program import Export, Fixed, Options, Program
from tfrewrite.engine import replay, reuse
from tfrewrite.engine.analysis.gradients import on_gradient_path
from tfrewrite.engine.graph import Graph, Node
from tfrewrite.engine.legality import Legality
from tfrewrite.engine.mender import Mender
from tfrewrite.engine.outcome import Outcome, Problem, Rejection
from tfrewrite.engine.reading import trace
from tfrewrite.engine.registry import Registry
from tfrewrite.engine.replay import Replay
from tfrewrite.engine.runtime import draws
from tfrewrite.lift import eager
from tfrewrite.report import progress, warning
from tfrewrite.report.errors import Error
from tfrewrite.report.findings import UNSUPPORTED, Finding, Report
from tfrewrite.report.notes import Caution, Unverified
from tfrewrite.targets.base import Target
from tfrewrite.targets.host import CALLBACKS
from tfrewrite.verify import hosted
from tfrewrite.verify.guard import random_state_kept
from tfrewrite.verify.rewrites import Measurement

T = TypeVar("T")
_MAX_ATTEMPTS = 16


class Session:
    """Lives as long as its result, which calls it again for each new trace."""

    def __init__(self, target: Target, registry: Registry, options: Options) -> None:
        self.target = target
        self.registry = registry
        self.options = options
        self._ledger = Ledger(target, options)
        self._legality = Legality(target)
        # Without checks, no rival is known to pass.
        self._mender = Mender(self._legality, registry, by_cost=target.prefers_cheap_rules and options.verify)
        self._checker = Checker(target, self._legality, options, remembers=registry.is_known_by_its_graphs)
        self._attempting = self._discarded = self._deferred = False
        self._exports: Mapping[str, Export] = {}
        #: The places of the ops that stay on the host.
        self._hosted: set[hosted.Place] = set()
        #: Counts what is refused or left on the host, so that a subject can tell which of its parts it is in.
        self.setbacks = 0
        #: What the user has been warned of. None until they have the result.
        self._told: set[str] | None = None

    def __deepcopy__(self, memo: dict[int, Any]) -> Session:
        return self

    # The loop

    def retry_until_verified(self, attempt: Callable[[], T]) -> T:
        """Calls `attempt`, which uses `mend` and `confirm`, again after each failed check. Then raises or warns.

        A subject that is part of another one joins the attempt that is under way.
        """
        if self._attempting:
            return attempt()
        with self._attempts() as attempts:
            for _ in attempts:
                result = attempt()
            error = self.error()
        if error is not None and self.options.strict:
            raise error
        if self._told is not None:
            self.warn()
        return result

    def discard_attempt(self) -> None:
        """Drops this attempt's result and findings, and skips the rest of its checks. Another follows."""
        self._discarded = True

    @property
    def attempting(self) -> bool:
        return self._attempting

    @property
    def discarded(self) -> bool:
        """Whether a subject may as well return at once."""
        return self._discarded

    def trace(
        self, function: Callable[..., Any], specs: Sequence[tf.TensorSpec] = (), *, ran_eagerly: bool = False
    ) -> Graph:
        """`ran_eagerly` is for code of a model with `run_eagerly=True`, whose Python ran at every step."""
        make = lambda: trace(function, specs, xla=self.target.capabilities.uses_xla, user_code=True)
        try:
            with self.registry.in_force():
                return eager.tracing(make, self.target.capabilities, ran_eagerly=ran_eagerly)
        except eager.EagerOnly as error:
            self.refuse("EagerPyFunc", error.location, f"it runs only eagerly, and {error.reason}", "")
            raise self.error() or error from None

    def mend(self, program: Program) -> Outcome:
        """Rewrites what the target can't run, with each rewrite checked on its own."""
        with random_state_kept() as generators:
            if any(node.type in CALLBACKS for node in program.graph.walk()):
                generators.seed()
            with generators.not_ours():
                outcome = self._checked_rewrites(program)
        for change in outcome.changes:
            self._ledger.changed(change, self._checker.measurement(change))
        trained = on_gradient_path(outcome.graph, from_inputs=False) if program.must_train else {}
        if self.options.fallback:
            self._leave_on_host(program, outcome)
        for problem in outcome.problems:
            required = (
                self.options.training or problem.node in trained or (trained and _in_custom_gradient(problem, outcome))
            )
            if required or not problem.rejection.gradient:
                self.setbacks += 1
                self._ledger.problem(problem)
            else:
                where = f"{problem.node.origin.location}: {problem.node.origin.op.type}"
                self.note(Caution(f"{where} runs, but can't be trained on {self.target.name}: {problem.describe()}"))
        return outcome

    def confirm(self, program: Program, outcome: Outcome, result: Graph | None = None, *, values: bool = True) -> None:
        """Checks the whole. `result` is the graph of what the user gets, where that is not `outcome.graph`.

        Without `values`, it only has to run on the target: its parts have been compared one by one.
        """
        result = result or outcome.graph
        refused = self.target.rejects_signature(result)
        if outcome.hosted and self.target.compiles_models:
            refused = {}  # The host takes the inputs.
        for label, why in refused.items():
            self.refuse(label, program.name, why.reason, why.remedy)
        if refused or not self._checks or any(not problem.rejection.gradient for problem in outcome.problems):
            return
        trains = self.trains(program)
        if not outcome.hosted:
            verdict = self._checker.of_whole(program, outcome, result, values=values, trains=trains)
        elif self.target.capabilities.is_host:
            return  # Each rewrite has been checked alone, and the rest is the original.
        else:
            verdict = self._checker.around_the_host(
                program, outcome, result, self._hosted, values=values, trains=trains
            )
        if self._learns_from(verdict):
            self.discard_attempt()
        else:
            self._ledger.whole(program.name, verdict)

    def confirm_generality(self, program: Program, closed: Graph) -> None:
        """`closed` is the subject traced at the shapes of the program's first sample."""
        if not self._hosted and (failure := self._checker.of_generality(program, closed).failure):
            reason = f"traced with open sizes, the original itself differs from its run at fixed ones: {failure}"
            self.refuse("(open shape)", program.name, reason, "give its inputs fixed sizes")

    def call_mended(
        self,
        function: Callable[[], Any],
        *,
        training: bool | None = None,
        ran_eagerly: bool = False,
        compiled: bool = False,
    ) -> Any:
        """Inside a trace, does what `function` does, with legal ops. It is traced here, in the caller's context.

        `compiled` is for a function that compiles itself, but for what stays on the host.
        """
        program = Program(self.trace(function, ran_eagerly=ran_eagerly), training=training)
        earlier, unconfirmed = self._ledger, not self._attempting

        def attempt() -> Outcome:
            outcome = self.mend(program)
            for node in (node for change in outcome.changes for node in change.mended if unconfirmed):
                if not (self._ledger.has_measured(node) or earlier.has_measured(node)):
                    where = f"{node.origin.location}: {node.origin.op.type}"
                    self.note(Unverified(f"{where} is unverified, because its rewrite can't be run on its own"))
            return outcome

        outcome = self.retry_until_verified(attempt)
        if not (outcome.changes or outcome.hosted or compiled):
            return function()
        call_time.continue_op_seeds(program.graph.concrete.graph, _tf.current_graph())
        return replay.call(outcome.graph, self.replay_for(outcome, compiled=compiled))

    def replay_for(self, outcome: Outcome, *, compiled: bool = False) -> Replay:
        """What puts the outcome's graph into the trace that is under way."""
        return fallback.replay_for(outcome, self.target, compiled=compiled)

    def harmless(self, graph: Graph) -> Graph:
        """The graph, with stand-ins for the Python that stays on the host and that no check may call."""
        return hosted.with_stand_ins(graph, self._hosted, like_input=True)

    def rejected(self, graph: Graph, *, gradients: bool = False) -> dict[Node, Rejection]:
        """The nodes that neither the target nor its host will run; with `gradients`, also for their gradients."""
        rejected = self._legality.rejected(graph, on_gradient_path(graph, from_inputs=False) if gradients else {})
        return {
            node: why for node, why in rejected.items() if not self._hosted or node.origin.place not in self._hosted
        }

    def rare_faults(self, graph: Graph) -> dict[Node, Rejection]:
        return self._legality.rare_faults(graph) if self.options.mends_rare_faults else {}

    def rules_to_avoid(self) -> set[str]:
        """Those that the user disabled, and those that failed a check and were used nowhere."""
        return self.registry.disabled | (self._mender.banned - {f.rule for f in self.report().findings})

    def trains(self, program: Program | None = None) -> bool:
        choices = (program and program.training, self.options.training, self.target.trains)
        return bool(next(choice for choice in choices if choice is not None))

    # What subjects and files add to the report

    def note(self, *notes: str) -> None:
        """A `Caution` or an `Unverified` is also warned of."""
        self._ledger.note(*notes)

    def refuse(
        self, op: str, location: str, reason: str, remedy: str, *, mismatch: bool = False, is_metric: bool = False
    ) -> None:
        self.setbacks += 1
        if self.options.fallback and self.target.capabilities.is_host:
            self._ledger.on_host(op, location, reason, "it stays Python, so the pipeline runs only in this process")
        else:
            self._ledger.unsupported(op, location, reason, remedy, mismatch=mismatch, is_metric=is_metric)

    def left_undone(self) -> list[Finding]:
        """What this attempt has refused or left on the host."""
        return self._ledger.left_undone()

    def restate(self, findings: Iterable[Finding], outcome: str) -> None:
        """Findings of an earlier attempt, whose code this one leaves in Python or uncompiled. `outcome` says how."""
        for finding in findings:
            self._ledger.restate(finding, outcome)

    def record_fix(self, op: str, location: str, rule: str, reason: str, measurement: Measurement | None) -> None:
        self._ledger.fixed(op, location, rule, reason, measurement)

    def record_checks(self, checks: Iterable[str]) -> None:
        self._ledger.checked(checks)

    def include(self, other: Session) -> None:
        """Takes over the findings of a session for one piece of the subject."""
        self._ledger.absorb(other._ledger)
        self.setbacks += len(other.left_undone())

    # What the user is told

    def finish(self, fixed: Fixed) -> Any:
        """Keeps what the files and the report need of a subject's result, and returns what the user gets."""
        self._exports, self._deferred = fixed.exports, fixed.deferred
        return fixed.value

    @property
    def exports(self) -> Mapping[str, Export]:
        return self._exports

    @property
    def notes(self) -> list[str]:
        """Each of its own kind, which a report doesn't keep."""
        return self._ledger.notes

    def error(self) -> Error | None:
        """What has been refused so far, ready to raise."""
        return self._ledger.error()

    def report(self) -> Report:
        report = self._ledger.report()
        waiting = (*report.notes, "it will be fixed and checked when it is first traced")
        return replace(report, verified=False, notes=waiting) if self._deferred else report

    def warn(self) -> None:
        """Gives one warning for all that the user must know and wasn't told. From now on, each later trace does so."""
        told = self._told = self._told or set()
        left = [f"{f.location}: {f.op}" for f in self.report().findings if f.status == UNSUPPORTED]
        new = [text for text in self._ledger.warnings() if text not in told]
        refused = not self.options.strict and not told.issuperset(left)
        told.update(left, new)
        if refused:
            warning.warn(str(self.error()))
        elif new:
            warning.warn(f"Take care with this result for {self.target.name}:" + "".join(f"\n- {n}" for n in new))

    @property
    def _checks(self) -> bool:
        return self.options.verify and not self._discarded

    @contextlib.contextmanager
    def _attempts(self) -> Iterator[Iterator[None]]:
        """Gives each attempt a ledger of its own. The last one's is added to the record."""

        def until_one_stands() -> Iterator[None]:
            for _ in range(_MAX_ATTEMPTS):
                self._ledger, self._discarded = Ledger(self.target, self.options), False
                yield
                if not self._discarded:
                    return
            raise Error(f"Gave up after {_MAX_ATTEMPTS} results that each failed their checks.", self.report())

        record, self._deferred, self._attempting = self._ledger, False, True
        try:
            with progress.shown(), quiet.silenced(), random_state_kept() as generators, _tf.outside_traces():
                if self.target.capabilities.is_host:
                    generators.seed()
                with reuse.scope():
                    yield until_one_stands()
        finally:
            record.absorb(self._ledger)
            self._ledger, self._attempting, self._discarded = record, False, False

    def _leave_on_host(self, program: Program, outcome: Outcome) -> None:
        left = [problem for problem in outcome.problems if fallback.hosts(problem, self.target)]
        for problem in left:
            self.setbacks += 1
            self._hosted.add(problem.node.origin.place)
            if not fallback.is_gradient_of_callback(problem.node):
                self._ledger.hosted(problem)
        if left:
            outcome.problems = [problem for problem in outcome.problems if problem not in left]
            path = on_gradient_path(outcome.graph) if self.trains(program) else {}
            outcome.hosted = self._legality.rejected(outcome.graph, path).keys()
            if self.target.why_not_on_host():
                self.note(fallback.NOT_JUDGED)

    def _checked_rewrites(self, program: Program) -> Outcome:
        training, rare_faults = self.trains(program), self.options.mends_rare_faults
        while True:
            progress.stage(f"rewriting {program.name}")
            with draws.introduced(for_a_file=self.target.capabilities.runs_files):
                outcome = self._mender.mend(program.graph, training=training, rare_faults=rare_faults)
            with self.registry.in_force():
                if not self._checks or not self._learns_from(self._checker.of_rewrites(program, outcome)):
                    return outcome

    def _learns_from(self, verdict: Verdict) -> bool:
        """Tells whether mending again would now give another result."""
        for blame in verdict.blamed:
            self._legality.learn(blame.node, blame.rejection, only_here=blame.only_here)
            self._mender.forget_rewrites()
        for change, failure in verdict.banned:
            self._mender.ban(change, failure)
        return verdict.calls_for_retry


def _in_custom_gradient(problem: Problem, outcome: Outcome) -> bool:
    return all(node is not problem.node for node in outcome.graph.walk())
