"""Mends and checks the steps that `fit`, `evaluate` and `predict` run, with the losses and metrics in them."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tfrewrite._keras.library import is_built_in, library_of
from tfrewrite.driver.program import Program
from tfrewrite.driver.session import Session
from tfrewrite.engine.graph import Graph
from tfrewrite.engine.outcome import Outcome
from tfrewrite.engine.sandbox import Arrays, Sandbox
from tfrewrite.report.errors import Error, ForeignError, foreign_code, gist
from tfrewrite.report.notes import Unverified
from tfrewrite.subjects import distributed, linking
from tfrewrite.subjects.arguments import Arguments, as_samples
from tfrewrite.subjects.keras import host_metrics, optimizer, piece, training
from tfrewrite.subjects.keras import inputs as keras_inputs
from tfrewrite.subjects.keras.inputs import Inputs
from tfrewrite.subjects.keras.part import Part, mend_owners
from tfrewrite.subjects.keras.twin import Twins

TRAIN, TEST, PREDICT = "train_step", "test_step", "predict_step"
# Keras's own forms of these steps run nothing that the train step and the forward pass don't.
_METHODS_OF = {TEST: (TEST, "compute_loss", "compute_metrics"), PREDICT: (PREDICT,)}


@dataclass
class Steps:
    """The steps of one twin."""

    original: Any
    model: Any
    parts: list[Part]
    session: Session
    inputs: Inputs
    #: The original's forward pass. None for a model that has no `call`.
    forward: Graph | None
    #: What the user compiled it with, and a way to compile it afresh with what stands in for that.
    given: dict[str, Any] | None
    compile_twin: Callable[[], None]
    ran_eagerly: bool
    hosts_metrics: bool

    def mend_training(self) -> None:
        assert self.given is not None
        optimizer.check_update(self.given["optimizer"], library_of(self.model), self.session)
        self._mend(TRAIN)
        self.mend_if_overridden(TEST)

    def mend_if_overridden(self, step: str) -> None:
        methods = [getattr(self.model, name, None) for name in _METHODS_OF[step]]
        if not self.session.discarded and any(method is not None and not is_built_in(method) for method in methods):
            self._mend(step)

    def _mend(self, step: str) -> None:
        """Finds the losses, metrics and layers that only this step runs, and the step's own ops."""
        traced = self._first_that_traces(step)
        if traced is None:
            for part in self.parts:
                part.mended = part.mended or not (part.is_layer_call or is_built_in(type(part.holder)))
                part.failed |= part.mended  # Nothing has shown that it won't.
            return
        batch, graph = traced
        while self._mend_offenders(graph) or self._mend_for_gradients(step, graph):
            graph = self._trace(step, batch)
        clean = self.session.error() is None
        samples, labelled = self._samples(batch) if clean else ([], [])
        with training.as_one_replica(self.model):
            for part in self.parts:
                with part.watched():
                    if self.ran_eagerly:
                        piece.check_state_is_in_variables(part, self.session)
                    if part.mended and not (part.is_layer_call or part.checked) and (clean or self.forward is None):
                        part.check_alone(labelled)
        name = f"{self.model.name}.{step}"
        metric_failed = any(part.failed and part.is_metric for part in self.parts)
        if self.session.discarded or (self.session.options.fallback and metric_failed):
            return
        if self.session.error() is not None:
            if any(node.origin.owner is None for node in self.session.rejected(graph)):
                self.session.mend(Program(graph, training=False, name=name))
            return
        guessed = step != TRAIN or not self.inputs.batches
        program = Program(graph, samples, False, name=name, guessed=guessed, shares_samples=False)
        outcome = self.session.mend(program)
        if outcome.changes or (outcome.hosted and self.model.distribute_strategy.num_replicas_in_sync == 1):
            self._mend_own_ops(step, outcome)
        self.session.confirm(program, outcome, values=False)

    def _mend_offenders(self, graph: Graph) -> bool:
        return mend_owners(self.parts, [*self.session.rejected(graph), *self.session.rare_faults(graph)])

    def _mend_for_gradients(self, step: str, graph: Graph) -> bool:
        """A model with no `call` has shown no forward graph, so its layers' gradients are first met here."""
        needed = step == TRAIN and self.forward is None
        return needed and mend_owners(self.parts, self.session.rejected(graph, gradients=True))

    def _mend_own_ops(self, step: str, outcome: Outcome) -> None:
        for name in (TRAIN, TEST) if step == TRAIN else (step,):
            part = Part.install(self.model, name, self.session, trained=False)
            part.mended = part.checked = True
            part.ran_eagerly, part.failed = self.ran_eagerly, bool(outcome.hosted)
            if name != PREDICT and self.model.distribute_strategy.num_replicas_in_sync > 1:
                label = f"{self.model.name}.{name}"
                part.in_replicas = distributed.UnderStrategy(label, self.session, compiled=False, checked=True)
            self.parts.append(part)

    def _batches(self, step: str) -> list[Arguments]:
        """The specs of the user's batches, or else guesses at them, the likeliest first."""
        x = self.inputs.call.filled(self.inputs.call.specs)[0]
        if step == PREDICT or self.given is None:
            return [Arguments(x)]
        if self.inputs.batches:
            return [Arguments((x, *keras_inputs.opened(self.inputs.batches[0][1:])))]
        loss = self.given["loss"]
        shapes = [(x, y) for y in keras_inputs.label_specs(self.forward, loss)] if self.forward else []
        shapes.insert(len(shapes) if loss else 0, x)
        return list(map(Arguments, shapes))

    def _first_that_traces(self, step: str) -> tuple[Arguments, Graph] | None:
        failures = []
        for batch in self._batches(step):
            try:
                with foreign_code():
                    if step != PREDICT:
                        self.compile_twin()  # Afresh: losses and metrics adapt to the first labels that they see.
                        training.build_metrics(self.model, batch.filled(batch.specs))
                    return batch, self._trace(step, batch)
            except ForeignError as failed:
                failures.append((batch, failed.error))
        self._report_failure(step, failures)
        return None

    def _report_failure(self, step: str, failures: list[tuple[Arguments, Exception]]) -> None:
        """A failure may be blamed on the batch only if the original has it too."""
        for batch, error in failures:
            # With a fallback, the step's Python may have effects, which a trial run would repeat.
            if (self.session.options.fallback and self.ran_eagerly) or self._works_in_original(step, batch):
                reason = f"it runs in the original, but can't be traced for {self.session.target.name}: {gist(error)}"
                remedy = "make the step run in a tf.function, with any state in variables of fixed size"
                self.session.refuse(f"({_words(step)})", f"{self.model.name}.{step}", reason, remedy)
                return
        _, error = failures[0]
        if step == TRAIN and (self.inputs.batches or self.forward is None):
            raise Error(f"The train step can't be traced with these inputs: {gist(error)}") from error
        cause = f"the {_words(step)} is unverified, because it can't be traced with"
        self.session.note(
            Unverified(
                f"{cause} guessed labels ({gist(error, 120)}); its losses and metrics are fixed when first traced, "
                "or now if `inputs` is a dataset of labelled batches"
                if step == TRAIN
                else f"{cause} a batch like those for training ({gist(error, 120)})"
            )
        )

    def _works_in_original(self, step: str, batch: Arguments) -> bool:
        """Tried on a twin in which nothing is replaced, and eagerly if that is how the original ran."""
        twins = Twins()
        plain = twins.of(linking.first_original(self.original))
        samples = self._samples(batch)[0] if self.ran_eagerly else []
        try:
            with foreign_code():
                if self.given is not None:
                    arguments = {**twins.of(self.given), "jit_compile": False}
                    training.compile_twin(plain, library_of(plain), arguments)
                if samples:
                    with training.variables_restored(twins.all):
                        training.run_step(plain, step, batch.filled([tf.constant(x) for x in samples[0]]))
                else:
                    training.build_metrics(plain, batch.filled(batch.specs))
                    self._trace(step, batch, plain)
        except ForeignError:
            return False
        return True

    def _trace(self, step: str, batch: Arguments, model: Any = None) -> Graph:
        for part in self.parts:
            part.called_with = None
        model = model or self.model

        def run(*tensors: tf.Tensor) -> Any:
            with host_metrics.recorded(model) if self.hosts_metrics else contextlib.nullcontext() as updates:
                return training.run_step(model, step, batch.filled(tensors)), updates

        return training.trace(model, run, batch.specs, self.session, self.ran_eagerly)

    def _samples(self, batch: Arguments) -> tuple[list[Arrays], list[Arrays]]:
        """Samples for the whole step, and (labels, predictions) for its losses and metrics."""
        inputs, count = self.inputs, len(self.inputs.call.specs)
        has_labels = len(batch.specs) > count
        samples = (has_labels and as_samples(inputs.batches, batch.specs)) or inputs.examples[:2]
        labelled: list[Arrays] = []
        if self.forward is not None and self.session.options.verify and has_labels:
            with contextlib.suppress(tf.errors.OpError):
                run = Sandbox(self.session.harmless(self.forward)).runner()
                predictions = [run(sample[:count]).outputs for sample in samples]
                if not inputs.batches:
                    labels = [keras_inputs.labels_for(outputs, batch.specs[count:]) for outputs in predictions]
                    samples = [[*x, *y] for x, y in zip(samples, labels)]
                labelled = [
                    pair for sample, outputs in zip(samples, predictions) for pair in zip(sample[count:], outputs)
                ]
        return [sample for sample in samples if len(sample) == len(batch.specs)], labelled


def _words(step: str) -> str:
    return step.replace("_", " ")
