"""Keras models and layers. The result is a twin of the original in which only the offending parts are mended."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterator
from typing import Any

import tensorflow as tf

from tfrewrite._keras import compiling
from tfrewrite._keras import layers as keras_layers
from tfrewrite._keras.layers import layers_of
from tfrewrite._keras.library import is_keras_3, library_of
from tfrewrite.driver.program import Export, Fixed, Program
from tfrewrite.driver.session import Session
from tfrewrite.engine.equality import same_values
from tfrewrite.engine.graph import Graph
from tfrewrite.engine.outcome import Outcome
from tfrewrite.report.errors import Error, ForeignError, foreign_code, gist
from tfrewrite.report.notes import Caution
from tfrewrite.subjects.arguments import Arguments, leaf_names
from tfrewrite.subjects.keras import host_metrics, saving, shares
from tfrewrite.subjects.keras import inputs as keras_inputs
from tfrewrite.subjects.keras import training as keras_training
from tfrewrite.subjects.keras.inputs import Inputs
from tfrewrite.subjects.keras.part import Part, install_parts, mend_owners
from tfrewrite.subjects.keras.steps import PREDICT, TEST, TRAIN, Steps
from tfrewrite.subjects.keras.twin import Twins
from tfrewrite.subjects.plan import Plan

_NO_LONGER_EAGER = "run_eagerly is now off, so its Python code runs once, when traced, not at every step"
_PIECES = ("loss", "metrics", "weighted_metrics")


def fix(subject: Any, inputs: Any, session: Session) -> Fixed:
    keras = library_of(subject)
    is_model = isinstance(subject, keras.Model)
    ran_eagerly = is_model and bool(subject.run_eagerly)
    candidates = keras_inputs.candidates(
        subject, inputs, is_model, session.target.needs_static_shapes, session.target.batch_size
    )
    if not candidates and not subject.built and (is_model or not _has_no_build(subject)):
        raise _unbuilt(subject)
    if not candidates and is_model:
        raise Error(f"The model {subject.name} doesn't say what inputs it takes. Pass an example as `inputs`.")
    if not candidates:
        twin = _Twin(subject, session, Plan(session), ran_eagerly=False)
        twin.root.mended = twin.root.checks_first_trace = True
        return Fixed(twin.finished(), deferred=True)
    as_a_whole, plan = False, Plan(session)

    def attempt() -> Fixed:
        nonlocal as_a_whole
        twin = _Twin(subject, session, plan, ran_eagerly=ran_eagerly)
        with twin.following_plan():
            if not plan.uncompiled and not twin.mend(candidates, as_a_whole):
                as_a_whole = True
                session.discard_attempt()
        return Fixed(None if session.discarded else twin.finished(), twin.exports)

    return session.retry_until_verified(attempt)


class _Twin:
    """One attempt at the result."""

    def __init__(
        self, original: Any, session: Session, plan: Plan, *, ran_eagerly: bool, in_place: bool = False
    ) -> None:
        """`in_place` is for a result that has been compiled again: its layers are twins already."""
        self.original = original
        self.session = session
        self.keras = library_of(original)
        self.exports: dict[str, Export] = {}
        self._plan, self._ran_eagerly = plan, ran_eagerly
        twins = self._twins = Twins()
        self.layer = original if in_place else twins.of(original)
        self._given = compiling.compile_arguments(original)
        self.compiled = dict(self._given) if self._given else None
        pieces = {name: twins.of(self.compiled[name]) for name in _PIECES} if self.compiled else {}
        self._metric_names = keras_training.metric_names(original, self._given, pieces)
        holders = [*twins.all, *(layers_of(original) if in_place else ())]
        self._pieces = pieces
        for holder in holders if not plan.uncompiled else ():
            keras_layers.stop_being_dynamic(holder)
        self.parts = install_parts([twin for twin in holders if not compiling.is_compile_state(twin)], session)
        self.root = next(part for part in self.parts if part.holder is self.layer)
        if self.compiled:
            for name, piece in pieces.items():
                self.compiled[name] = keras_training.map_functions(piece, self._function_part(name == "loss"))
        for part in self.parts:
            part.ran_eagerly = ran_eagerly
        self._weights = _count_weights(self.layer)
        self._traced: tuple[Inputs, Graph | None] | None = None
        self._keeps_jit_choice = self._forward_on_host = False

    @contextlib.contextmanager
    def following_plan(self) -> Iterator[None]:
        """Goes around an attempt. What the plan leaves to the host gets its own code back."""
        plan = self._plan
        if plan.host_metrics or plan.uncompiled:
            given_up = [part for part in self.parts if plan.uncompiled or part.is_metric]
            for part in reversed(given_up):
                part.uninstall()
            self.parts[:] = [part for part in self.parts if part not in given_up]
            if self.compiled:
                self.compiled.update({k: v for k, v in self._pieces.items() if plan.uncompiled or k != "loss"})
        if plan.uncompiled:
            plan.restate()
            yield
            return
        with plan.retreating(lambda: any(part.failed and part.is_metric for part in self.parts), self._ran_eagerly):
            yield
            if self._ran_eagerly:
                self.session.note(Caution(_NO_LONGER_EAGER))

    def mend(self, candidates: list[Inputs], as_a_whole: bool) -> bool:
        """False if mending the offenders one by one leaves something that mending the whole `call` would not."""
        trains = self.session.trains()
        inputs, forward = candidates[0], None
        if self._has_call():
            inputs, forward = self._first_that_traces(candidates)
            programs = {False: Program(forward, inputs.examples, training=False, name=self.layer.name)}
            if trains:
                graph = self._forward(inputs, training=True)
                name = f"{self.layer.name} in training"
                programs[True] = Program(graph, inputs.examples, must_train=bool(self.compiled), name=name)
            outcomes = {mode: self.session.mend(program) for mode, program in programs.items()}
            self._mend_offenders(outcomes.values(), as_a_whole)
            for mode, program in programs.items():
                if not self._confirm(program, outcomes[mode], inputs, mode, as_a_whole):
                    return False
                if self.session.discarded:
                    return True
            self._confirm_open_sizes(programs[False], inputs)
            inputs.examples = inputs.examples or programs[False].samples or []
        self._traced = inputs, forward
        if self.compiled and (trains or forward is None):
            self._steps(inputs, forward).mend_training()
        elif forward is None:
            raise Error(f"The model {self.layer.name} has no `call`, and isn't compiled, so there is nothing to trace.")
        if isinstance(self.layer, self.keras.Model) and self.session.target.capabilities.uses_xla:
            self._steps(inputs, forward).mend_if_overridden(PREDICT)
        return True

    def finished(self) -> Any:
        self._tidy()
        session, traced = self.session, self._traced

        def recompile(model: Any, jit_was_chosen: bool) -> None:
            if traced is not None and session.trains():
                again = _Twin(model, session, Plan(session), ran_eagerly=bool(model.run_eagerly), in_place=True)
                again._keeps_jit_choice = jit_was_chosen
                again._forward_on_host = self._forward_on_host

                def attempt() -> None:
                    with again.following_plan():
                        if not again._plan.uncompiled:
                            again._steps(*traced).mend_training()

                try:
                    session.retry_until_verified(attempt)
                finally:
                    again._tidy()

        saving.mark(self.layer, self.keras, session, traced[0].call if traced else None, recompile)
        return self.layer

    def _steps(self, inputs: Inputs, forward: Graph | None) -> Steps:
        compiled = self._given, self._compile, self._ran_eagerly, self._plan.host_metrics
        return Steps(self.original, self.layer, self.parts, self.session, inputs, forward, *compiled)

    def _tidy(self) -> None:
        for part in self.parts:
            part.called_with = None
            if not part.mended:
                part.uninstall()
        if self.session.target.capabilities.uses_xla and is_keras_3(self.keras):
            for layer in layers_of(self.layer):
                vars(layer)["supports_jit"] = True
        if self.compiled:
            self._compile()
        if isinstance(self.layer, self.keras.Model):
            host_metrics.switch(self.layer, self._plan.host_metrics and not self._plan.uncompiled)
            if self.session.target.capabilities.pads_batches:
                shares.skip_empty(self.layer)
            if self._cuts_steps:
                self._cut_steps()
        self._twins.link()

    @property
    def _cuts_steps(self) -> bool:
        """Whether something in the middle stays on the host, so that each step must compile the rest by itself."""
        wanted = self.session.options.fallback and self.session.target.compiles_models and not self._plan.uncompiled
        return bool(wanted and (self._forward_on_host or any(part.failed for part in self.parts)))

    def _cut_steps(self) -> None:
        if self.layer.distribute_strategy.num_replicas_in_sync == 1:
            for name in (TRAIN, TEST, PREDICT):
                part = vars(self.layer).get(name)
                part = part if isinstance(part, Part) else Part.install(self.layer, name, self.session, trained=False)
                part.mended = part.compiled = True

    def _function_part(self, trained: bool) -> Callable[[Any], Part]:
        def wrap(function: Any) -> Part:
            self.parts.append(Part.named_as(function, self.session, trained=trained))
            self.parts[-1].mended = True
            return self.parts[-1]

        return wrap

    def _compile(self) -> None:
        assert self.compiled is not None
        for metric, name in self._metric_names:
            keras_layers.rename(metric, name)
        # Neither Keras can put the step of several replicas into one XLA program.
        one_replica = self.layer.distribute_strategy.num_replicas_in_sync == 1
        wanted = self.session.target.compiles_models and self.session.trains() and not self._keeps_jit_choice
        if wanted and not one_replica:
            self.session.note("jit_compile stays off, because Keras can't use it with several replicas")
        jit_compile = (wanted and one_replica) or self.compiled["jit_compile"]
        choices = {"jit_compile": jit_compile}
        if self._plan.uncompiled or self._cuts_steps or (self.session.error() and not self.session.options.strict):
            choices = {"jit_compile": False, "run_eagerly": self._plan.uncompiled and self._ran_eagerly}
        keras_training.compile_twin(self.layer, self.keras, {**self.compiled, **choices})

    def _has_call(self) -> bool:
        return not isinstance(self.layer, self.keras.Model) or type(self.layer).call is not self.keras.Model.call

    def _first_that_traces(self, candidates: list[Inputs]) -> tuple[Inputs, Graph]:
        for inputs in candidates:
            try:
                with foreign_code():
                    return inputs, self._forward(inputs, training=False)
            except ForeignError as failed:
                failure = failed.error
        advice = "" if candidates[0].examples else " If it takes other inputs than floats, pass an example as `inputs`."
        raise Error(f"{self.layer.name} can't be traced: {gist(failure)}{advice}") from failure

    def _forward(self, inputs: Inputs, *, training: bool) -> Graph:
        """In training, the losses that layers add are outputs too."""
        takes_training = keras_layers.passes_training_on(self.layer)

        def forward(*tensors: tf.Tensor) -> Any:
            outputs = self.layer(*inputs.call.filled(tensors), **({"training": training} if takes_training else {}))
            return (outputs, list(self.layer.losses)) if training else outputs

        graph = keras_training.trace(self.layer, forward, inputs.call.specs, self.session, self._ran_eagerly)
        if _count_weights(self.layer) != self._weights:
            raise _unbuilt(self.original)
        return graph

    def _mend_offenders(self, outcomes: Collection[Outcome], as_a_whole: bool) -> None:
        changes = [change for outcome in outcomes for change in outcome.changes]
        hosted = [node for outcome in outcomes for node in outcome.hosted]
        self._forward_on_host = bool(hosted)
        # What a lowering carries in another form may pass from layer to layer.
        if as_a_whole or (any(change.rewrite is None for change in changes) and not self.session.trains()):
            self.root.mended = True
        else:
            mend_owners(self.parts, [*hosted, *(node for change in changes for node in change.mended)])

    def _confirm(self, program: Program, outcome: Outcome, inputs: Inputs, training: bool, last_try: bool) -> bool:
        if any(not problem.rejection.gradient for problem in outcome.problems):
            return True
        result = self._forward(inputs, training=training) if outcome.changes else program.graph
        # Asking the target again may cost a whole conversion.
        known = (
            not self.session.trains()
            and not self.session.target.capabilities.uses_xla
            and same_values(result, outcome.graph)
        )
        result, left = (outcome.graph, {}) if known else (result, self.session.rejected(result))
        if left and not last_try:
            return False
        for node, rejection in left.items():
            remedy = "move the op into a layer's `call`"
            self.session.refuse(node.origin.op.type, node.origin.location, rejection.reason, remedy)
        if not left:
            self.session.confirm(program, outcome, result)
            if not training:
                self.exports["serving_default"] = Export(program, result, *self._names(inputs, result))
        return True

    def _confirm_open_sizes(self, program: Program, inputs: Inputs) -> None:
        """The original's trace is the reference, and a layer may take another path where a size is open."""
        has_open_sizes = any(None in list(spec.shape)[1:] for spec in inputs.call.specs if spec.shape.rank)
        if has_open_sizes and program.samples and self.session.error() is None:
            closed = Inputs(Arguments(inputs.call.filled([tf.constant(x) for x in program.samples[0]])))
            with contextlib.suppress(ValueError, TypeError):  # Some layers are written for open sizes only.
                self.session.confirm_generality(program, self._forward(closed, training=False))

    def _names(self, inputs: Inputs, result: Graph) -> tuple[list[str], list[str]]:
        outputs = leaf_names(result.structure, "output")
        declared = list(getattr(self.layer, "output_names", None) or ())
        named_by_layers = len(set(declared)) == len(outputs) and not isinstance(result.structure, dict)
        return leaf_names(inputs.call.filled(inputs.call.inputs), "input"), declared if named_by_layers else outputs


def _count_weights(layer: Any) -> int:
    try:
        return len(layer.weights)
    except ValueError:  # tf-keras, for a model that has never been called.
        return 0


def _has_no_build(layer: Any) -> bool:
    return keras_layers.has_default_build(layer) and len(layers_of(layer)) == 1


def _unbuilt(subject: Any) -> Error:
    return Error(
        f"{subject.name} is not built, so it has no variables to share yet. "
        "Call it once on an example, or give it an Input, and then fix it."
    )
