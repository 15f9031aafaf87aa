"""Judges the last part of a train step, the optimizer's update, where that holds the user's own code."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import tensorflow as tf

from tfrewrite._keras import compiling
from tfrewrite._keras.library import is_built_in, is_keras_3
from tfrewrite.driver.program import Program
from tfrewrite.driver.session import Session
from tfrewrite.engine.graph import Graph
from tfrewrite.engine.outcome import Outcome
from tfrewrite.report.errors import ForeignError, foreign_code, gist
from tfrewrite.report.notes import Unverified

# A kernel and a bias stand in for the model's weights, whose update would take as long to trace as the model.
_SHAPES = ((3, 2), (2,))


def check_update(optimizer: Any, keras: Any, session: Session) -> None:
    """The result shares the optimizer with the original, so what is found here can't be mended."""
    optimizer = getattr(optimizer, "inner_optimizer", optimizer)
    if optimizer is None or not session.target.capabilities.uses_xla:
        return
    schedule = compiling.schedule_of(optimizer)
    if is_built_in(type(optimizer)) and (schedule is None or is_built_in(type(schedule))):
        return
    name = f"the update of {type(optimizer).__name__}"
    try:
        with foreign_code():
            # A strategy's scope belongs to a thread, and inside one an update can't be traced alone.
            with ThreadPoolExecutor(1) as outside_any_scope:
                graph = outside_any_scope.submit(_traced_update, optimizer, keras, session).result()
    except ForeignError as failed:
        session.note(
            Unverified(f"{name} is unverified, because a copy of it can't be traced: {gist(failed.error, 120)}")
        )
        return
    rejected = session.rejected(graph)
    for node, rejection in rejected.items():
        remedy = "an optimizer is never rewritten: move this into a function, and call what tfrewrite.fix makes of it"
        session.refuse(node.origin.op.type, node.origin.location, rejection.reason, remedy)
    if not rejected:
        session.confirm(Program(graph, training=False, name=name), Outcome(graph), values=False)


def _traced_update(optimizer: Any, keras: Any, session: Session) -> Graph:
    fresh = _unbuilt_copy(optimizer)
    variable = keras.Variable if is_keras_3(keras) else tf.Variable
    weights = [variable(tf.ones(shape)) for shape in _SHAPES]

    @tf.function
    def update(*gradients: tf.Tensor) -> list[tf.Tensor]:
        fresh.apply_gradients(zip(gradients, weights))
        return [tf.convert_to_tensor(weight) for weight in weights]

    specs = [tf.TensorSpec(shape) for shape in _SHAPES]
    update.get_concrete_function(*specs)  # Creates the optimizer's variables.
    return session.trace(update, specs)


def _unbuilt_copy(optimizer: Any) -> Any:
    """The schedule is passed on as it is, because the user's own seldom has a configuration."""
    schedule = compiling.schedule_of(optimizer)
    if schedule is None:
        return type(optimizer).from_config(optimizer.get_config())
    return type(optimizer).from_config({**compiling.config_without_schedule(optimizer), "learning_rate": schedule})
