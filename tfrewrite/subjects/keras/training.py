"""Compiles a twin as its original was compiled, and traces its train step without training anything."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf

from tfrewrite import _tf
from tfrewrite.driver.session import Session
from tfrewrite.engine.graph import Graph
from tfrewrite.subjects.keras.library import is_built_in, is_keras_3, keras_class_names, layers_of

_OPTIMIZERS = {"BaseOptimizer", "_BaseOptimizer", "OptimizerV2"}


def compile_arguments(model: Any, keras: Any) -> dict[str, Any] | None:
    """What the model was compiled with; None if it wasn't."""
    if not getattr(model, "compiled" if is_keras_3(keras) else "_is_compiled", False):
        return None
    if is_keras_3(keras):
        losses, metrics = model._compile_loss, model._compile_metrics
        own = {"loss": getattr(losses, "_user_loss", None), "auto_scale_loss": False}
        steps = model.steps_per_execution
    else:
        losses, metrics = model.compiled_loss, model.compiled_metrics
        own = {"loss": losses._user_losses}
        steps = "auto" if model.autotune_steps_per_execution else int(model._steps_per_execution.numpy())
    return {
        **own,
        "optimizer": model.optimizer,
        "loss_weights": getattr(losses, "_user_loss_weights", None),
        "metrics": getattr(metrics, "_user_metrics", None),
        "weighted_metrics": getattr(metrics, "_user_weighted_metrics", None),
        "steps_per_execution": steps,
        "jit_compile": model.jit_compile,
    }


def names_as_given(model: Any) -> dict[int, str]:
    """By `id`. tf-keras renames a metric whenever it builds a step, by putting its output's name in front."""
    container: Any = getattr(model, "compiled_metrics", None)
    if not getattr(container, "_built", False):
        return {}
    names = {}
    for output, *groups in zip(container._output_names, container._metrics, container._weighted_metrics):
        for group, marker in zip(groups, ("", "weighted_")):
            prefix = f"{output}_" if len(container._output_names) > 1 else ""
            names.update({id(m): m.name.removeprefix(prefix).removeprefix(marker) for m in group if m is not None})
    return names


def map_functions(structure: Any, replace: Callable[[Any], Any]) -> Any:
    """Replaces the user's own plain functions in a nest of losses or metrics."""
    if isinstance(structure, dict):
        return {key: map_functions(value, replace) for key, value in structure.items()}
    if isinstance(structure, list | tuple):
        return (list if isinstance(structure, list) else tuple)(map_functions(value, replace) for value in structure)
    plain = callable(structure) and not isinstance(structure, type) and not keras_class_names(structure)
    return replace(structure) if plain and not is_built_in(structure) else structure


def compile_twin(twin: Any, keras: Any, arguments: dict[str, Any]) -> None:
    """Through Keras's own `compile`: a subclass's takes other arguments, and has already set the twin's attributes."""
    recorded = copy.copy(vars(twin).get("_compile_config"))
    with twin.distribute_strategy.scope() if _is_distributed(twin) else contextlib.nullcontext():
        keras.Model.compile(twin, **arguments)
    # A saved model names the user's own losses and metrics, not what stands in for them.
    if recorded is not None:
        recorded.config = {**recorded.config, "jit_compile": twin.jit_compile, "run_eagerly": False}
    vars(twin)["_compile_config"] = recorded


@contextlib.contextmanager
def as_one_replica(model: Any) -> Iterator[None]:
    """Lets a distributed model be traced as `fit` traces it, for its first replica."""
    if not _is_distributed(model):
        yield
        return
    strategy = model.distribute_strategy
    with strategy.scope(), tf.distribute.ReplicaContext(strategy, 0):
        yield


def trace(model: Any, function: Callable[..., Any], specs: Sequence[tf.TensorSpec], session: Session) -> Graph:
    try:
        with as_one_replica(model):
            return session.trace(function, specs)
    finally:
        model._clear_losses()  # Those that a trace added are of no use outside it.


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
        step = getattr(model, name)
        return (step if is_built_in(step) or tf.executing_eagerly() else _tf.with_autograph(step))(data), gradients


def build_metrics(model: Any, batch: Any) -> None:
    """As `fit` does first in Keras 3, which can't make a distributed metric's variables inside a trace."""
    if _is_distributed(model) and hasattr(model, "_symbolic_build"):
        with model.distribute_strategy.scope(), _optimizers_replaced(model, build=lambda variables: None):
            model._symbolic_build(data_batch=batch)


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


def _is_distributed(model: Any) -> bool:
    return (getattr(model, "_distribute_strategy", None) or getattr(model, "_distribution_strategy", None)) is not None
