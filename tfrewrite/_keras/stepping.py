"""What Keras's own `train_function` and `test_function` use in private."""

from __future__ import annotations

import importlib
from typing import Any

from tfrewrite._keras.library import of_keras_3


def metrics_container_name(model: Any) -> str:
    """The attribute that holds the metrics that were given to `compile`."""
    return "_compile_metrics" if of_keras_3(model) else "compiled_metrics"


def steps_per_execution(model: Any) -> int:
    """tf-keras lowers it for the last steps of an epoch."""
    return int(model.steps_per_execution if of_keras_3(model) else model._steps_per_execution.numpy())


def count_step(model: Any, step: str) -> None:
    """tf-keras counts the steps for TensorBoard."""
    if not of_keras_3(model):
        (model._train_counter if step == "train_step" else model._test_counter).assign_add(1)


def logs_of_all_replicas(model: Any, logs: Any) -> Any:
    module = "keras.src.backend.tensorflow.trainer" if of_keras_3(model) else "tf_keras.src.engine.training"
    method = "auto" if of_keras_3(model) else model.distribute_reduction_method
    return importlib.import_module(module).reduce_per_replica(logs, model.distribute_strategy, method)
