"""Keras models and layers. The result is a twin of the original in which only the offending parts are mended."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable
from typing import Any

import tensorflow as tf

from tfrewrite.engine.equality import same_values
from tfrewrite.engine.graph import Graph, Node
from tfrewrite.engine.outcome import Outcome
from tfrewrite.engine.sandbox import Sample, Sandbox
from tfrewrite.errors import Error, gist
from tfrewrite.session import Export, Program, Session, StartOver
from tfrewrite.subjects import keras_inputs, keras_optimizer, keras_saving, keras_training
from tfrewrite.subjects.arguments import Arguments, as_samples, leaf_names
from tfrewrite.subjects.keras_inputs import Inputs
from tfrewrite.subjects.keras_library import is_built_in, is_keras_3, layers_of, library_of
from tfrewrite.subjects.keras_part import Part, install_parts
from tfrewrite.subjects.keras_piece import check_alone
from tfrewrite.subjects.keras_twin import Twins

_PIECES = ("loss", "metrics", "weighted_metrics")
_STEPS = ("train_step", "test_step")


def fix(subject: Any, inputs: Any, session: Session) -> Any:
    keras = library_of(subject)
    is_model = isinstance(subject, keras.Model)
    session.ran_eagerly = is_model and bool(subject.run_eagerly)
    if session.ran_eagerly:
        session.ledger.caution("run_eagerly is now off, so its Python code runs once, when traced, not at every step")
    candidates = keras_inputs.candidates(subject, inputs, is_model, session.target.needs_static_shapes)
    if not candidates and not subject.built and (is_model or not _has_no_build(subject)):
        raise _unbuilt(subject)
    if not candidates and is_model:
        raise Error(f"The model {subject.name} doesn't say what inputs it takes. Pass an example as `inputs`.")
    if not candidates:
        session.deferred = True
        twin = _Twin(subject, session)
        twin.root.mended = True
        return twin.finished()
    as_a_whole = False

    def attempt() -> Any:
        nonlocal as_a_whole
        twin = _Twin(subject, session)
        if not twin.mend(candidates, as_a_whole):
            as_a_whole = True
            raise StartOver
        return twin.finished()

    return session.settle(attempt)


class _Twin:
    """One attempt at the result."""

    def __init__(self, original: Any, session: Session, *, in_place: bool = False) -> None:
        """`in_place` is for a result that has been compiled again: its layers are twins already."""
        self.original = original
        self.session = session
        self.keras = library_of(original)
        twins = self._twins = Twins()
        self.layer = original if in_place else twins.of(original)
        self.compiled = keras_training.compile_arguments(original, self.keras)
        pieces = {name: twins.of(self.compiled[name]) for name in _PIECES} if self.compiled else {}
        holders = [*twins.all, *(layers_of(original) if in_place else ())]
        for holder in holders:
            if vars(holder).get("_dynamic"):  # tf-keras would run the whole model eagerly for this layer's sake.
                vars(holder)["_dynamic"] = False
        self.parts = install_parts([twin for twin in holders if not _is_compile_state(twin)], session)
        self.root = next(part for part in self.parts if part.holder is self.layer)
        if self.compiled:
            for name, piece in pieces.items():
                self.compiled[name] = keras_training.map_functions(piece, self._function_part(name == "loss"))
        self._weights = _count_weights(self.layer)
        self._traced: tuple[Inputs, Graph | None] | None = None
        self._keeps_jit_choice = False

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
            self._confirm_open_sizes(programs[False], inputs)
            inputs.examples = inputs.examples or programs[False].samples or []
        self._traced = inputs, forward
        if self.compiled and (trains or forward is None):
            self._mend_train_step(inputs, forward)
        elif forward is None:
            raise Error(f"The model {self.layer.name} has no `call`, and isn't compiled, so there is nothing to trace.")
        return True

    def finished(self) -> Any:
        self._tidy()
        session, traced = self.session, self._traced

        def recompile(model: Any, jit_was_chosen: bool) -> None:
            if traced is not None and session.trains():
                again = _Twin(model, session, in_place=True)
                again._keeps_jit_choice = jit_was_chosen
                try:
                    session.settle(lambda: again._mend_train_step(*traced))
                finally:
                    again._tidy()

        keras_saving.mark(self.layer, self.keras, session, traced[0].call if traced else None, recompile)
        return self.layer

    def _tidy(self) -> None:
        for part in self.parts:
            part.called_with = None
            if not part.mended:
                part.uninstall()
        if self.session.target.uses_xla and is_keras_3(self.keras):
            for layer in layers_of(self.layer):
                vars(layer)["supports_jit"] = True
        if self.compiled:
            self._compile()
        self._twins.link()

    def _function_part(self, trained: bool) -> Callable[[Any], Part]:
        def wrap(function: Any) -> Part:
            self.parts.append(Part.named_as(function, self.session, trained=trained))
            self.parts[-1].mended = True
            return self.parts[-1]

        return wrap

    def _compile(self) -> None:
        assert self.compiled is not None
        # Neither Keras can put the step of several replicas into one XLA program.
        one_replica = self.layer.distribute_strategy.num_replicas_in_sync == 1
        wanted = self.session.target.name == "xla" and self.session.trains() and not self._keeps_jit_choice
        if wanted and not one_replica:
            self.session.ledger.note("jit_compile stays off, because Keras can't use it with several replicas")
        jit_compile = (wanted and one_replica) or self.compiled["jit_compile"]
        keras_training.compile_twin(self.layer, self.keras, {**self.compiled, "jit_compile": jit_compile})

    def _has_call(self) -> bool:
        return not isinstance(self.layer, self.keras.Model) or type(self.layer).call is not self.keras.Model.call

    def _first_that_traces(self, candidates: list[Inputs]) -> tuple[Inputs, Graph]:
        for inputs in candidates:
            try:
                return inputs, self._forward(inputs, training=False)
            except Error:
                raise
            except Exception as error:
                failure = error
        advice = "" if candidates[0].examples else " If it takes other inputs than floats, pass an example as `inputs`."
        raise Error(f"{self.layer.name} can't be traced: {gist(failure)}{advice}") from failure

    def _forward(self, inputs: Inputs, *, training: bool) -> Graph:
        """In training, the losses that layers add are outputs too."""
        takes_training = not is_keras_3(self.keras) or self.layer._call_has_training_arg or self.layer._layers

        def forward(*tensors: tf.Tensor) -> Any:
            outputs = self.layer(*inputs.call.filled(tensors), **({"training": training} if takes_training else {}))
            return (outputs, list(self.layer.losses)) if training else outputs

        graph = self._trace(forward, inputs.call)
        if _count_weights(self.layer) != self._weights:
            raise _unbuilt(self.original)
        return graph

    def _trace(self, function: Callable[..., Any], arguments: Arguments) -> Graph:
        try:
            with keras_training.as_one_replica(self.layer):
                return self.session.trace(function, arguments.specs)
        finally:
            self.layer._clear_losses()  # Those that a trace added are of no use outside it.

    def _mend_offenders(self, outcomes: Iterable[Outcome], as_a_whole: bool) -> None:
        changes = [change for outcome in outcomes for change in outcome.changes]
        # What a lowering carries in another form may pass from layer to layer.
        if as_a_whole or (any(change.rewrite is None for change in changes) and not self.session.trains()):
            self.root.mended = True
        else:
            self._mend_owners(node for change in changes for node in change.mended)

    def _mend_owners(self, nodes: Iterable[Node]) -> bool:
        """Tells whether any of the nodes belongs to a part that was not yet mended."""
        offenders = {node.origin.owner for node in nodes} & {part for part in self.parts if not part.mended}
        for part in offenders:
            part.mended = True
        return bool(offenders)

    def _confirm(self, program: Program, outcome: Outcome, inputs: Inputs, training: bool, last_try: bool) -> bool:
        if any(not problem.rejection.gradient for problem in outcome.problems):
            return True
        result = self._forward(inputs, training=training) if outcome.changes else program.graph
        # Asking the target again may cost a whole conversion.
        known = not self.session.trains() and not self.session.target.uses_xla and same_values(result, outcome.graph)
        result, left = (outcome.graph, {}) if known else (result, self.session.rejected(result))
        if left and not last_try:
            return False
        for node, rejection in left.items():
            remedy = "move the op into a layer's `call`"
            self.session.ledger.unsupported(node.origin.op.type, node.origin.location, rejection.reason, remedy)
        if not left:
            self.session.confirm(program, outcome, result)
            if not training:
                self.session.exports["serving_default"] = Export(program, result, *self._names(inputs, result))
        return True

    def _confirm_open_sizes(self, program: Program, inputs: Inputs) -> None:
        """The original's trace is the reference, and a layer may take another path where a size is open."""
        has_open_sizes = any(None in list(spec.shape)[1:] for spec in inputs.call.specs if spec.shape.rank)
        if has_open_sizes and program.samples and self.session.ledger.error() is None:
            closed = Inputs(Arguments(inputs.call.filled([tf.constant(x) for x in program.samples[0]])))
            with contextlib.suppress(ValueError, TypeError):  # Some layers are written for open sizes only.
                self.session.confirm_generality(program, self._forward(closed, training=False))

    def _names(self, inputs: Inputs, result: Graph) -> tuple[list[str], list[str]]:
        outputs = leaf_names(result.structure, "output")
        declared = list(getattr(self.layer, "output_names", None) or ())
        named_by_layers = len(set(declared)) == len(outputs) and not isinstance(result.structure, dict)
        return leaf_names(inputs.call.filled(inputs.call.inputs), "input"), declared if named_by_layers else outputs

    def _mend_train_step(self, inputs: Inputs, forward: Graph | None) -> None:
        """Finds the losses, metrics and layers that only the train step runs, and the step's own ops."""
        assert self.compiled is not None
        keras_optimizer.check_update(self.compiled["optimizer"], self.keras, self.session)
        traced = self._first_step_that_traces(inputs, forward)
        if traced is None:
            for part in self.parts:
                part.mended = part.mended or not (part.is_layer_call or is_built_in(type(part.holder)))
            return
        batch, graph = traced
        while self._mend_owners(self.session.rejected(graph)) or self._mend_for_gradients(graph, forward):
            graph = self._train_step(batch)
        clean = self.session.ledger.error() is None
        samples, labelled = self._training_samples(inputs, batch, forward) if clean else ([], [])
        for part in self.parts:
            if part.mended and not part.is_layer_call and (clean or forward is None):
                with keras_training.as_one_replica(self.layer):
                    check_alone(part, labelled, self.session)
        if self.session.ledger.error() is not None:
            self._report_own_ops(graph)
            return
        program = Program(graph, samples, False, name=f"{self.layer.name}.train_step", guessed=not inputs.batches)
        outcome = self.session.mend(program)
        if outcome.changes:
            self._mend_steps(outcome)
        self.session.confirm(program, outcome, values=False)

    def _mend_for_gradients(self, step: Graph, forward: Graph | None) -> bool:
        """A model with no `call` has shown no forward graph, so its layers' gradients are first met here."""
        return forward is None and self._mend_owners(self.session.rejected(step, gradients=True))

    def _report_own_ops(self, step: Graph) -> None:
        if any(node.origin.owner is None for node in self.session.rejected(step)):
            self.session.mend(Program(step, training=False, name=f"{self.layer.name}.train_step"))

    def _mend_steps(self, outcome: Outcome) -> None:
        if self.layer.distribute_strategy.num_replicas_in_sync == 1:
            for name in _STEPS:
                Part.install(self.layer, name, self.session, trained=False).mended = True
            return
        for node in (node for change in outcome.changes for node in change.mended):
            reason = "it is in the train step itself, which can't be rewritten under a strategy with several replicas"
            remedy = "move it into a layer, a loss, a metric, or a function that you pass to tfrewrite.fix"
            self.session.ledger.unsupported(node.origin.op.type, node.origin.location, reason, remedy)

    def _first_step_that_traces(self, inputs: Inputs, forward: Graph | None) -> tuple[Arguments, Graph] | None:
        assert self.compiled is not None
        x = inputs.call.filled(inputs.call.specs)[0]
        if inputs.batches:
            shapes = [(x, *keras_inputs.opened(inputs.batches[0][1:]))]
        else:
            shapes = [(x, y) for y in keras_inputs.label_specs(forward, self.compiled["loss"])] if forward else []
            shapes.insert(len(shapes) if self.compiled["loss"] else 0, x)
        failures = []
        for batch in map(Arguments, shapes):
            try:
                self._compile()  # Afresh, because losses and metrics adapt to the first labels that they see.
                keras_training.build_metrics(self.layer, batch.filled(batch.specs))
                return batch, self._train_step(batch)
            except Error:
                raise
            except Exception as error:
                failures.append(error)
        if inputs.batches or forward is None:
            raise Error(f"The train step can't be traced with these inputs: {gist(failures[0])}") from failures[0]
        self.session.ledger.unverified(
            f"the train step is unverified, because it can't be traced with guessed labels ({gist(failures[0], 120)}); "
            "its losses and metrics are fixed when first traced, or now if `inputs` is a dataset of labelled batches"
        )
        return None

    def _train_step(self, batch: Arguments) -> Graph:
        for part in self.parts:
            part.called_with = None
        step = lambda *tensors: keras_training.train_step_without_update(self.layer, batch.filled(tensors))
        return self._trace(step, batch)

    def _training_samples(
        self, inputs: Inputs, batch: Arguments, forward: Graph | None
    ) -> tuple[list[Sample], list[Sample]]:
        """Samples for the whole step, and (labels, predictions) for its losses and metrics."""
        count = len(inputs.call.specs)
        samples = as_samples(inputs.batches, batch.specs) or inputs.examples[:2]
        labelled: list[Sample] = []
        if forward is not None and self.session.options.verify and len(batch.specs) > count:
            with contextlib.suppress(tf.errors.OpError):
                run = Sandbox(forward).runner()
                predictions = [run(sample[:count]).outputs for sample in samples]
                if not inputs.batches:
                    labels = [keras_inputs.labels_for(outputs, batch.specs[count:]) for outputs in predictions]
                    samples = [[*x, *y] for x, y in zip(samples, labels)]
                labelled = [
                    pair for sample, outputs in zip(samples, predictions) for pair in zip(sample[count:], outputs)
                ]
        return [sample for sample in samples if len(sample) == len(batch.specs)], labelled


def _is_compile_state(twin: Any) -> bool:
    """What `compile` made, and will make again."""
    return type(twin).__name__ in ("CompileLoss", "CompileMetrics", "MetricsList", "MetricsDict")


def _count_weights(layer: Any) -> int:
    try:
        return len(layer.weights)
    except ValueError:  # tf-keras, for a model that has never been called.
        return 0


def _has_no_build(layer: Any) -> bool:
    return getattr(type(layer).build, "_is_default", False) and len(layers_of(layer)) == 1


def _unbuilt(subject: Any) -> Error:
    return Error(
        f"{subject.name} is not built, so it has no variables to share yet. "
        "Call it once on an example, or give it an Input, and then fix it."
    )
