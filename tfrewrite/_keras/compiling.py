"""What `compile` keeps in private on a model, and an optimizer on itself."""

from __future__ import annotations

from typing import Any

from tfrewrite._keras.library import keras_class_names, of_keras_3

_RECORD = "_compile_config"


def compile_arguments(model: Any) -> dict[str, Any] | None:
    """What the model was compiled with; None if it wasn't, or is only a layer."""
    if "Model" not in keras_class_names(model) or not (model.compiled if of_keras_3(model) else model._is_compiled):
        return None
    if of_keras_3(model):  # It makes no container for what was not given.
        losses, metrics = model._compile_loss, model._compile_metrics
        own = {"loss": None if losses is None else losses._user_loss, "auto_scale_loss": False}
        steps = model.steps_per_execution
    else:
        losses, metrics = model.compiled_loss, model.compiled_metrics
        own = {"loss": losses._user_losses}
        steps = "auto" if model.autotune_steps_per_execution else int(model._steps_per_execution.numpy())
    return {
        **own,
        "optimizer": model.optimizer,
        "loss_weights": None if losses is None else losses._user_loss_weights,
        "metrics": None if metrics is None else metrics._user_metrics,
        "weighted_metrics": None if metrics is None else metrics._user_weighted_metrics,
        "steps_per_execution": steps,
        "jit_compile": model.jit_compile,
    }


def compile_record(model: Any) -> Any:
    """What a saved model says of `compile`. Each `compile` makes a new one, and before the first there is none."""
    return vars(model)[_RECORD] if compile_arguments(model) else None


def set_compile_record(model: Any, record: Any) -> None:
    vars(model)[_RECORD] = record


def is_compile_state(thing: Any) -> bool:
    """What Keras 3's `compile` made, and will make again."""
    return type(thing).__name__ in ("CompileLoss", "CompileMetrics", "MetricsList", "MetricsDict")


def metric_names_as_given(model: Any) -> dict[int, str]:
    """By `id`. tf-keras renames a metric whenever it builds a step, by putting its output's name in front."""
    container = model.compiled_metrics if compile_arguments(model) else None
    if container is None or not container._built:
        return {}
    names = {}
    for output, *groups in zip(container._output_names, container._metrics, container._weighted_metrics):
        for group, marker in zip(groups, ("", "weighted_")):
            prefix = f"{output}_" if len(container._output_names) > 1 else ""
            names.update({id(m): m.name.removeprefix(prefix).removeprefix(marker) for m in group if m is not None})
    return names


def is_distributed(model: Any) -> bool:
    """Whether it is a model that was made in a strategy's scope."""
    if "Model" not in keras_class_names(model):
        return False
    return (model._distribute_strategy if of_keras_3(model) else model._distribution_strategy) is not None


def build_symbolically(model: Any, batch: Any) -> None:
    """What Keras 3's `fit` does first."""
    model._symbolic_build(data_batch=batch)


def schedule_of(optimizer: Any) -> Any:
    """Its schedule or function for the learning rate; None where that is a number."""
    legacy = "OptimizerV2" in keras_class_names(optimizer)
    rate = optimizer._hyper.get("learning_rate") if legacy else optimizer._learning_rate
    return rate if callable(rate) else None


def config_without_schedule(optimizer: Any) -> dict[str, Any]:
    plain = object.__new__(type(optimizer))
    vars(plain).update(vars(optimizer), _learning_rate=0.001)
    if "OptimizerV2" in keras_class_names(optimizer):
        vars(plain)["_hyper"] = {**optimizer._hyper, "learning_rate": 0.001}
    return plain.get_config()  # type: ignore[no-any-return]
