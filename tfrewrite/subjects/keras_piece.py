"""Keras losses and metrics, alone or as parts of a model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tfrewrite.engine.sandbox import Sample
from tfrewrite.errors import Error, gist
from tfrewrite.session import Program, Session
from tfrewrite.subjects.arguments import Arguments, as_samples, example_calls
from tfrewrite.subjects.keras_part import Part, install_parts
from tfrewrite.subjects.keras_twin import Twins


def fix(subject: Any, inputs: Any, session: Session) -> Any:
    twins = Twins()
    twin = twins.of(subject)
    parts = install_parts(twins.all, session)
    for part in parts:
        part.mended = True
    examples = example_calls(inputs)
    if not examples:
        session.deferred = True
        twins.link()
        return twin
    arguments = Arguments(examples[0])
    samples = as_samples([e for e in examples if Arguments(e).key == arguments.key], arguments.specs)

    def attempt() -> None:
        for part in parts:
            part.called_with = None
        try:
            session.trace(lambda *tensors: twin(*arguments.filled(tensors)), arguments.specs)
        except (ValueError, TypeError) as error:
            raise Error(f"{twin.name} can't be traced with these inputs: {gist(error)}") from error
        for part in parts:
            check_alone(part, samples, session)

    session.settle(attempt)
    twins.link()
    return twin


def check_alone(part: Part, candidates: Sequence[Sample], session: Session) -> None:
    """Checks a loss or a metric against its original, on whichever (labels, predictions) fit its arguments."""
    arguments = part.called_with
    if arguments is None:
        return

    def original(*tensors: tf.Tensor) -> Any:
        args, kwargs = arguments.filled(tensors)
        return part.original(*args, **kwargs)

    graph = session.trace(original, arguments.specs)
    samples = [fitted for sample in candidates if (fitted := _fitted(sample, arguments.specs))]
    program = Program(graph, samples, None if part.trained else False, name=part.label, guessed=True)
    session.confirm(program, session.mend(program))


def _fitted(sample: Sample, specs: Sequence[tf.TensorSpec]) -> Sample | None:
    """Keras casts labels and predictions, and adds a last axis to one that lacks it, before it passes them on."""
    if len(sample) != len(specs):
        return None
    arrays = [x[..., None] if spec.shape.rank == x.ndim + 1 else x for x, spec in zip(sample, specs)]
    if not all(spec.shape.is_compatible_with(x.shape) for x, spec in zip(arrays, specs)):
        return None
    return [x.astype(spec.dtype.as_numpy_dtype) for x, spec in zip(arrays, specs)]
