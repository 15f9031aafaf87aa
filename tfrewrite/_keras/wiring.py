"""How the layers of a functional or sequential model are connected."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tfrewrite._keras.library import is_built_in, keras_class_names, of_keras_3

_COMPILED = "compiled optimizer _compile_loss _compile_metrics _loss_tracker _compile_config".split()
_COMPILED_IN_TF_KERAS = "_is_compiled optimizer compiled_loss compiled_metrics _compile_config".split()


@dataclass(eq=False)
class Call:
    """One use of a layer. The tensors in it are symbolic."""

    layer: Any
    #: Positional and keyword.
    arguments: tuple[tuple[Any, ...], dict[str, Any]]
    outputs: list[Any]

    @property
    def inputs(self) -> list[Any]:
        return [leaf for leaf in tf.nest.flatten(self.arguments) if is_symbolic(leaf)]


def is_symbolic(value: Any) -> bool:
    return "KerasTensor" in keras_class_names(value)


def is_only_wiring(model: Any) -> bool:
    """Whether its calls are all that there is to it: it has no code, variable, loss or metric of its own."""
    if not keras_class_names(model) & {"Functional", "Sequential"} or not model.built or _graph_of(model) is None:
        return False
    own_classes = itertools.takewhile(lambda cls: not is_built_in(cls), model.__class__.__mro__)
    if any(not name.startswith("_") and name != "get_config" for cls in own_classes for name in vars(cls)):
        return False
    in_layers = {id(weight) for layer in model.layers for weight in layer.weights}
    if model.activity_regularizer is not None or any(id(weight) not in in_layers for weight in model.weights):
        return False
    adds = any(keras_class_names(layer) & {"AddLoss", "AddMetric"} for layer in model.layers)
    return of_keras_3(model) or not (adds or model._callable_losses)


def calls_of(model: Any) -> list[Call]:
    """In an order in which they can run."""
    by_depth = _graph_of(model)._nodes_by_depth
    nodes = [node for depth in sorted(by_depth, reverse=True) for node in by_depth[depth] if not node.is_input]
    if of_keras_3(model):
        return [Call(n.operation, (tuple(n.arguments.args), dict(n.arguments.kwargs)), list(n.outputs)) for n in nodes]
    return [Call(n.layer, (tuple(n.call_args), dict(n.call_kwargs)), tf.nest.flatten(n.outputs)) for n in nodes]


def output_structure(model: Any) -> Any:
    if not of_keras_3(model):
        return model._nested_outputs
    outputs = _graph_of(model)._outputs_struct
    return outputs[0] if isinstance(outputs, list | tuple) and len(outputs) == 1 else outputs


def forget_compile(twin: Any) -> None:
    """For a twin that becomes a layer of another model, which would otherwise save its optimizer and metrics."""
    flag, *others = _COMPILED if of_keras_3(twin) else _COMPILED_IN_TF_KERAS
    vars(twin).update({flag: False}, **dict.fromkeys(others))


def _graph_of(model: Any) -> Any:
    if of_keras_3(model):
        return model._functional if "Sequential" in keras_class_names(model) else model
    return model if model._is_graph_network else None
