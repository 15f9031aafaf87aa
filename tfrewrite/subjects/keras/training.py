"""Compiles a twin as its original was compiled, and traces its train step without training anything."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf

from tfrewrite import _tf
from tfrewrite._keras import compiling
from tfrewrite._keras.layers import clear_losses, layers_of
from tfrewrite._keras.library import is_built_in, keras_class_names, of_keras_3
from tfrewrite._tf import distribute
from tfrewrite.driver.session import Session
from tfrewrite.engine.graph import Graph
from tfrewrite.subjects.python_state import leaves

_OPTIMIZERS = {"BaseOptimizer", "_BaseOptimizer", "OptimizerV2"}


def map_functions(structure: Any, replace: Callable[[Any], Any]) -> Any:
    """Replaces the user's own plain functions in a nest of losses or metrics."""
    if isinstance(structure, dict):
        return {key: map_functions(value, replace) for key, value in structure.items()}
    if isinstance(structure, list | tuple):
        return (list if isinstance(structure, list) else tuple)(map_functions(value, replace) for value in structure)
    plain = callable(structure) and not isinstance(structure, type) and not keras_class_names(structure)
    return replace(structure) if plain and not is_built_in(structure) else structure


def metric_names(original: Any, given: dict[str, Any] | None, twins: dict[str, Any]) -> list[tuple[Any, str]]:
    """Each tf-keras metric's twin, with the name that the user gave it."""
    if of_keras_3(original):
        return []
    names = compiling.metric_names_as_given(original)
    pairs = [pair for key in twins if given for pair in zip(leaves(given[key]), leaves(twins[key]))]
    return [(twin, names.get(id(own), own.name)) for own, twin in pairs if "Metric" in keras_class_names(own)]


def compile_twin(twin: Any, keras: Any, arguments: dict[str, Any]) -> None:
    """Through Keras's own `compile`: a subclass's takes other arguments, and has already set the twin's attributes."""
    recorded = copy.copy(compiling.compile_record(twin))
    with twin.distribute_strategy.scope() if compiling.is_distributed(twin) else contextlib.nullcontext():
        keras.Model.compile(twin, **arguments)
    # A saved model names the user's own losses and metrics, not what stands in for them.
    if recorded is not None:
        recorded.config = {**recorded.config, "jit_compile": twin.jit_compile, "run_eagerly": False}
    compiling.set_compile_record(twin, recorded)


@contextlib.contextmanager
def as_one_replica(model: Any) -> Iterator[None]:
    """Lets a distributed model be traced as `fit` traces it, for its first replica."""
    if not compiling.is_distributed(model):
        yield
        return
    with distribute.as_first_replica(model.distribute_strategy):
        yield


def trace(
    model: Any, function: Callable[..., Any], specs: Sequence[tf.TensorSpec], session: Session, ran_eagerly: bool
) -> Graph:
    def differentiable(*tensors: tf.Tensor) -> Any:
        with distribute.packed_gradients() if compiling.is_distributed(model) else contextlib.nullcontext():
            return function(*tensors)

    try:
        with as_one_replica(model):
            return session.trace(differentiable, specs, ran_eagerly=ran_eagerly)
    finally:
        clear_losses(model)  # Those that a trace added are of no use outside it.


@contextlib.contextmanager
def variables_restored(holders: Sequence[Any]) -> Iterator[None]:
    saved = [(v, tf.identity(v)) for holder in holders if hasattr(type(holder), "variables") for v in holder.variables]
    try:
        yield
    finally:
        for variable, value in saved:
            variable.assign(value)


def run_step(model: Any, name: str, data: Any) -> Any:
    """What the step returns, and the gradients that it would apply. The optimizers are neither built nor run."""
    gradients: list[tf.Tensor] = []

    def collect(given: Any, *args: Any, **kwargs: Any) -> None:
        pairs_or_gradients = [item[0] if isinstance(item, tuple) else item for item in given]
        gradients.extend(tf.convert_to_tensor(g) for g in pairs_or_gradients if g is not None)

    with _optimizers_replaced(model, apply_gradients=collect, apply=collect):
        return traceable_step(model, name)(data), gradients


def traceable_step(model: Any, name: str) -> Any:
    step = getattr(model, name)
    return step if is_built_in(step) or tf.executing_eagerly() else _tf.with_autograph(step)


def build_metrics(model: Any, batch: Any) -> None:
    """As `fit` does first in Keras 3, which can't make a distributed metric's variables inside a trace."""
    if compiling.is_distributed(model) and of_keras_3(model):
        with model.distribute_strategy.scope(), _optimizers_replaced(model, build=lambda variables: None):
            compiling.build_symbolically(model, batch)


@contextlib.contextmanager
def _optimizers_replaced(model: Any, **methods: Any) -> Iterator[None]:
    """Gives a twin copies of its optimizers, with these methods, for a while."""
    swapped = [
        (vars(layer), name, value)
        for layer in layers_of(model)
        for name, value in vars(layer).items()
        if keras_class_names(value) & _OPTIMIZERS
    ]
    try:
        for attributes, name, optimizer in swapped:
            attributes[name] = object.__new__(type(optimizer))
            vars(attributes[name]).update(vars(optimizer), **methods)
        yield
    finally:
        for attributes, name, optimizer in swapped:
            attributes[name] = optimizer
