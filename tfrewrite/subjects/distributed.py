"""Custom training loops: a function that calls `strategy.run`, and the step that it runs in each replica."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tfrewrite._tf import distribute
from tfrewrite.driver.program import Program
from tfrewrite.driver.session import Session
from tfrewrite.engine import replicas
from tfrewrite.engine.graph import Graph
from tfrewrite.engine.outcome import Outcome
from tfrewrite.engine.replicas import Stretch
from tfrewrite.engine.sandbox import Arrays, Sandbox, why_not_runnable
from tfrewrite.report.errors import Error, ForeignError, foreign_code
from tfrewrite.verify import derived

ALONE = (
    "is checked as one replica that runs alone; what is outside `strategy.run`, and the sums across replicas, are "
    "copied as they are and were not run"
)


@dataclass
class Loop:
    """A graph that calls `strategy.run`, and what is to stand in for its replicas' code."""

    graph: Graph
    outcomes: dict[Stretch, Outcome]

    def call(self, original: Callable[[], Any], arguments: Sequence[tf.Tensor], session: Session) -> Any:
        """Inside a trace, does what `original` does."""
        if not any(outcome.changes or outcome.hosted for outcome in self.outcomes.values()):
            return original()
        return self.graph.pack(replicas.WithStretches(self.outcomes, session.replay_for).whole(self.graph, arguments))


def is_loop(graph: Graph, session: Session) -> bool:
    return session.target.capabilities.uses_xla and replicas.runs_replicas(graph)


def mend_loop(program: Program, session: Session, *, checked: bool = False) -> Loop:
    """Only the replicas' code is judged, mended and checked. If that has been `checked`, only its rewrites are."""
    graph, outcomes = program.graph, {}
    found = list(replicas.stretches(graph, session.rejected(graph)))
    first_device = next((stretch.device for stretch in found if stretch.device), "")
    for stretch in found:
        # The other replicas run the same code.
        is_first = stretch.device in ("", first_device)
        examples = _reaching(stretch, program) if session.error() is None and session.options.verify else []
        part = Program(stretch.alone(), examples, False, name=f"a replica of {program.name}", guessed=True)
        outcome = outcomes[stretch] = session.mend(part)
        if (is_first and not checked) or any(change.rewrite is None for change in outcome.changes):
            _confirm(part, outcome, session)
    session.note(f"{program.name} {ALONE}")
    return Loop(graph, outcomes)


def trace_example(function: Callable[..., Any], specs: Sequence[tf.TensorSpec], session: Session) -> tuple[Graph, bool]:
    """Also tells whether it is a step that meets the other replicas. That is traced inside `strategy.run`."""

    runs_replicas = False

    def stop_outside_replicas(strategy: Any) -> None:
        nonlocal runs_replicas
        # Being in the strategy's scope says nothing: a TPUStrategy's variable enters it to be read.
        runs_replicas = runs_replicas or distribute.in_replica_thread() or distribute.in_tpu_program()
        if not runs_replicas:
            raise _UsesStrategy(strategy)

    def watched(*tensors: tf.Tensor) -> Any:
        # Before the first variable is read: outside its strategy, an optimizer would build itself wrongly.
        with distribute.strategies_watched(stop_outside_replicas):
            return function(*tensors)

    strategy = tf.distribute.get_strategy()
    if not session.target.capabilities.uses_xla:
        return session.trace(function, specs), False
    if not tf.distribute.has_strategy():
        try:
            return session.trace(watched, specs), False
        except _UsesStrategy as found:
            strategy = found.strategy
    if not _meets_other_replicas(function, specs, strategy, session):
        return session.trace(function, specs), False
    step = tf.autograph.experimental.do_not_convert(function)
    return session.trace(lambda *tensors: strategy.run(step, tensors), specs), True


class UnderStrategy:
    """Calls a function in traces under a strategy. Each replica has its own variables, so no graph is kept."""

    def __init__(self, name: str, session: Session, *, compiled: bool, checked: bool = False) -> None:
        self._name, self._session, self._compiled = name, session, compiled
        #: Whether the whole has been compared with its original.
        self.checked = checked

    def call(self, function: Callable[..., Any], tensors: Sequence[tf.Tensor]) -> Any:
        try:
            return self._call(lambda: function(*tensors))
        except RuntimeError as error:
            if not distribute.is_nested_merge_call(error):
                raise
        if distribute.is_recorded():
            raise Error(
                f"{self._name} synchronizes the replicas, so a gradient tape around it would record nothing. "
                "Fix the function that opens the tape."
            )

        @tf.autograph.experimental.do_not_convert  # `merge_call` would convert it, and all the engine below it.
        def for_all_replicas(strategy: Any, *per_replica: Any) -> Any:
            return self._call(lambda: strategy.run(tf.autograph.experimental.do_not_convert(function), per_replica))

        # A MirroredStrategy's replicas can meet only in the graph in which they were started.
        return tf.distribute.get_replica_context().merge_call(for_all_replicas, args=tensors)

    def _call(self, call: Callable[[], Any]) -> Any:
        session = self._session
        graph = session.trace(call)
        if tf.distribute.in_cross_replica_context() and is_loop(graph, session):
            program = Program(graph, name=self._name)
            loop = session.retry_until_verified(lambda: mend_loop(program, session, checked=self.checked))
            self.checked = True
            return loop.call(call, [], session)
        # A step that takes its own gradients is not differentiated again.
        training = False if _takes_gradients(graph) else None
        if not self.checked:
            check_first_trace(graph, self._name, session, training=training)
            self.checked = True
        return session.call_mended(call, training=training, compiled=self._compiled)


def check_first_trace(graph: Graph, name: str, session: Session, *, training: bool | None) -> None:
    """On seeded samples, for a graph that was traced in a replica."""

    def attempt() -> None:
        program = Program(Stretch.of(graph.nodes, graph).alone(), training=training, name=name)
        _confirm(program, session.mend(program), session)

    session.retry_until_verified(attempt)


def _confirm(program: Program, outcome: Outcome, session: Session) -> None:
    """A train step is compared by its gradients, and not by its weights: Adam makes a full step of mere noise."""
    taped = derived.from_tape(program.graph)
    if not taped or program.training is not False or outcome.problems or outcome.hosted:
        return session.confirm(program, outcome)
    positions = [i for i, value in enumerate(program.graph.outputs) if value in taped]
    original = derived.with_gradients_joined(program.graph, positions)
    result = derived.with_gradients_joined(outcome.graph, positions) if outcome.changes else original
    step = Program(original, program.examples, False, name=program.name, guessed=True, compares_state=False)
    session.confirm(step, outcome, result)


class _UsesStrategy(BaseException):
    def __init__(self, strategy: Any) -> None:
        self.strategy = strategy


def _meets_other_replicas(
    function: Callable[..., Any], specs: Sequence[tf.TensorSpec], strategy: Any, session: Session
) -> bool:
    def differentiable(*tensors: tf.Tensor) -> Any:
        with distribute.packed_gradients():
            return function(*tensors)

    with distribute.as_first_replica(strategy) as replica:
        # A function that calls `strategy.run` itself fails here. Any other failure shows again in the real trace.
        with contextlib.suppress(ForeignError), foreign_code():
            session.trace(differentiable, specs)
    return replica.met_others


def _takes_gradients(graph: Graph) -> bool:
    return not distribute.is_recorded() and bool(derived.from_tape(graph))


def _reaching(stretch: Stretch, program: Program) -> list[Arrays]:
    """The values of the stretch's inputs on the user's examples. There are none inside a loop."""
    graph = program.graph
    if not program.examples or graph.enclosed or stretch.nodes[0] not in graph.nodes:
        return []
    before = graph.only(stretch.inputs)
    if why_not_runnable(before) or any("token" in node.raw_attrs for node in before.walk()):
        return []
    with contextlib.suppress(tf.errors.OpError):
        return [Sandbox(before).runner()(example).outputs for example in program.examples]
    return []
