"""Keras losses and metrics, alone or as parts of a model."""

from __future__ import annotations

import types
from typing import Any

import tensorflow as tf

from tfrewrite._keras.library import is_built_in
from tfrewrite.driver.program import Fixed
from tfrewrite.driver.session import Session
from tfrewrite.engine.equality import same_values
from tfrewrite.lift.eager import traceable
from tfrewrite.report.errors import Error, gist
from tfrewrite.subjects.arguments import Arguments, as_samples, example_calls
from tfrewrite.subjects.keras.part import Part, install_parts
from tfrewrite.subjects.keras.twin import Twins
from tfrewrite.subjects.python_state import fingerprint
from tfrewrite.targets.xla.variables import USE_A_FIXED_BUFFER


def fix(subject: Any, inputs: Any, session: Session) -> Fixed:
    twins = Twins()
    twin = twins.of(subject)
    parts = install_parts(twins.all, session)
    for part in parts:
        part.mended = True
    examples = example_calls(inputs)
    if not examples:
        for part in parts:
            part.checks_first_trace = True
        twins.link()
        return Fixed(twin, deferred=True)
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
            check_state_is_in_variables(part, session)
        for part in parts if session.error() is None else ():
            part.check_alone(samples)

    session.retry_until_verified(attempt)
    twins.link()
    return Fixed(twin)


def check_state_is_in_variables(part: Part, session: Session) -> None:
    """Run eagerly, a metric may add up its batches in Python lists and numbers. A trace would keep only one batch."""
    metric, arguments = part.holder, part.called_with
    if part.method != "update_state" or arguments is None or is_built_in(type(metric)):
        return
    result = lambda: session.trace(
        traceable(types.MethodType(type(metric).result, metric)), ran_eagerly=part.ran_eagerly
    )
    try:
        state, first = fingerprint(metric), result()
        part.traced(arguments)
        if fingerprint(metric) == state or same_values(first, result()):
            return
    except (TypeError, ValueError, tf.errors.InaccessibleTensorError) as error:
        if "out of scope" not in str(error) and "cannot be accessed" not in str(error):
            return
    reason = "the metric keeps what it has seen in Python attributes, which a compiled step can't update"
    session.refuse("(Python state)", part.label, reason, f"keep it in variables: {USE_A_FIXED_BUFFER}", is_metric=True)
