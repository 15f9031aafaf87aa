"""What Keras keeps in private on layers, metrics and tensors."""

from __future__ import annotations

import importlib
import types
from collections.abc import Callable
from typing import Any

from tfrewrite._keras.library import keras_class_names, of_keras_3

#: Where a metric keeps the function that it averages.
METRIC_FUNCTION = "_fn"


def layers_of(thing: Any) -> list[Any]:
    """The layer and all those in it. Empty for what is not a layer."""
    return list(thing._flatten_layers()) if "Layer" in keras_class_names(thing) else []


def mask_of(tensor: Any) -> Any:
    return getattr(tensor, "_keras_mask", None)  # Keras sets it only on tensors that have one.


def set_mask(tensor: Any, mask: Any) -> None:
    if mask is not None:
        tensor._keras_mask = mask


def added_losses(layer: Any) -> list[Any]:
    """The list that `add_loss` appends to during a call."""
    return layer._losses if of_keras_3(layer) else layer._eager_losses  # type: ignore[no-any-return]


def clear_losses(layer: Any) -> None:
    layer._clear_losses()


def call_takes_training(layer: Any) -> bool:
    """Of a Keras 3 layer."""
    return bool(layer._call_has_training_arg)


def call_takes_mask(layer: Any) -> bool:
    """Of a Keras 3 layer."""
    return bool(layer._call_has_mask_arg)


def passes_training_on(layer: Any) -> bool:
    """Whether it can be called with `training=`."""
    return not of_keras_3(layer) or call_takes_training(layer) or bool(layer._layers)


def is_time_distributed(layer: Any) -> bool:
    """Whether its `call` is that of Keras 3's `TimeDistributed`."""
    return of_keras_3(layer) and type(layer).call is importlib.import_module("keras").layers.TimeDistributed.call


def has_default_build(layer: Any) -> bool:
    return type(layer).build.__qualname__ in ("Layer.build", "Model.build")


def stop_being_dynamic(layer: Any) -> None:
    """tf-keras runs a whole model eagerly for the sake of one dynamic layer."""
    if "Layer" in keras_class_names(layer) and not of_keras_3(layer) and layer._dynamic:
        vars(layer)["_dynamic"] = False


def copy_trainable(model: Any, other: Any) -> None:
    """The model's own flag. Setting `trainable` would set that of each layer too."""
    vars(other)["_trainable"] = model.trainable


def rename(metric: Any, name: str) -> None:
    """Of a tf-keras metric."""
    vars(metric)["_name"] = name


def wrapped_function_name(holder: Any) -> str | None:
    """The attribute in which a `Lambda` layer or a `LossFunctionWrapper` has the user's function."""
    kinds = keras_class_names(holder)
    if "Lambda" in kinds:
        return "_function" if "_function" in vars(holder) else "function"  # Keras 3 has renamed it.
    return "fn" if "LossFunctionWrapper" in kinds else None


def averages_a_function(metric: Any) -> bool:
    return "MeanMetricWrapper" in keras_class_names(metric) and callable(vars(metric)[METRIC_FUNCTION])


def as_tf_keras_result(result: Callable[[], Any], metric: Any) -> Any:
    """tf-keras gathers a metric's result across replicas in a wrapper."""
    wrapper = importlib.import_module("tf_keras.src.utils.metrics_utils").result_wrapper
    return types.MethodType(wrapper(lambda: result()), metric)


def input_structure(model: Any) -> Any:
    """The inputs of a functional or built sequential model, nested as it takes them."""
    if not of_keras_3(model):
        return model._nested_inputs
    return (model._functional if "Sequential" in keras_class_names(model) else model)._inputs_struct


def first_call_specs(layer: Any) -> Any:
    """tf-keras's record of the positional arguments that built the layer; None if it has none."""
    return None if of_keras_3(layer) or not layer._saved_model_arg_spec else layer._saved_model_arg_spec[0]


def first_call_shapes(layer: Any) -> list[Any]:
    """Keras 3's record of the same, which has only their shapes."""
    shapes = layer._build_shapes_dict if of_keras_3(layer) else None
    return [shape for shape in (shapes or {}).values() if shape is not None]
