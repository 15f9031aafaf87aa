"""What is left of a layer or a subclassed model whose own `call` begins with strings."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tfrewrite import registration
from tfrewrite._keras import layers as keras_layers
from tfrewrite._keras import wiring
from tfrewrite._keras.library import is_built_in
from tfrewrite.engine import front_end
from tfrewrite.engine.front_end import FrontEnd
from tfrewrite.engine.graph import Graph
from tfrewrite.engine.reading import trace
from tfrewrite.report.errors import Decline, Error
from tfrewrite.subjects import linking
from tfrewrite.subjects.arguments import Arguments
from tfrewrite.subjects.keras import inputs as keras_inputs
from tfrewrite.subjects.keras import legacy, saving

_STEPS = ("train_step", "test_step", "predict_step", "compute_loss", "compute_metrics", "metrics")


def traced(layer: Any, arguments: Arguments, training: bool) -> Graph:
    """Of a call with these positional and keyword arguments. Its masks and the losses that it adds are outputs too."""

    def call(*tensors: tf.Tensor) -> Any:
        args, kwargs = arguments.filled(tensors)
        is_layer = bool(layers := keras_layers.layers_of(layer))
        if is_layer and keras_layers.passes_training_on(layer) and kwargs.get("training") is None:
            kwargs = {**kwargs, "training": training}
        earlier = [list(keras_layers.added_losses(inner)) for inner in layers]
        outputs, losses = layer(*args, **kwargs), []
        for inner, kept in zip(layers, earlier):
            added = keras_layers.added_losses(inner)
            losses += [loss for loss in added if all(loss is not other for other in kept)]
            added[:] = kept
        return outputs, list(map(keras_layers.mask_of, tf.nest.flatten(outputs))), losses

    return trace(call, arguments.specs, user_code=True)


def front_end_of(layer: Any, arguments: Arguments) -> FrontEnd:
    """Raises `Decline`."""
    found, in_training = (front_end.find(traced(layer, arguments, training)) for training in (False, True))
    if _outline(found) != _outline(in_training):
        raise Decline(f"{layer.name} treats its strings differently in training, which a dataset can't know")
    return found


def behind(layer: Any, arguments: Arguments, keras: Any, *, as_model: bool) -> Any:
    """A layer or model that takes the features of `layer`'s front end, and gives what `layer` gives."""
    if isinstance(layer, keras.Model):
        wiring.forget_compile(layer)
    return _class(keras, linking.first_original(layer).__class__ if as_model else None)(layer, arguments)


def restore(config: dict[str, Any], keras: Any) -> Any:
    layer = legacy.deserialized({**dict(config["layer"]), "config": config["layer_config"]}, keras)
    return behind(layer, Arguments(saving.specs(config["arguments"])), keras, as_model=config["as_model"])


def packed(features: Sequence[Any], names: Sequence[str] = ()) -> Any:
    """One feature goes alone, and several in a dict."""
    return features[0] if len(features) == 1 else dict(zip(names or feature_names(len(features)), features))


def feature_names(count: int) -> list[str]:
    """They sort in their own order."""
    return [f"feature_{i:0{len(str(count))}}" for i in range(count)]


def _outline(found: FrontEnd) -> list[Any]:
    ops = [node.kind[0] for node in found.front.nodes if node.type != "Identity"]
    return [sorted(ops), [(value.dtype, str(value.shape)) for value in found.features]]


@functools.cache
def _class(keras: Any, model_class: type | None) -> type:
    base: Any = keras.layers.Layer if model_class is None else keras.Model

    class Behind(base):
        def __init__(self, layer: Any, arguments: Arguments) -> None:
            super().__init__(name=layer.name, autocast=False)
            features = front_end.find(traced(layer, arguments, False)).features
            self.layer, self.supports_masking = layer, True
            self._arguments = arguments
            specs = [tf.TensorSpec(value.shape, value.dtype) for value in features]
            keras_inputs.declare(self, packed(specs))
            if getattr(layer, "output_names", None):
                self.output_names = list(layer.output_names)
            self.built = True

        def call(self, features: Any, training: bool | None = None) -> Any:
            found = front_end.find(traced(self.layer, self._arguments, bool(training)))
            given = tf.nest.flatten(features)
            if len(given) != len(found.features):
                raise Error(f"{self.name} takes what `front` gives: {len(found.features)} arrays, not {len(given)}.")
            outputs, masks, losses = found.call_core(given)
            for output, mask in zip(tf.nest.flatten(outputs), masks):
                keras_layers.set_mask(output, mask)
            keras_layers.added_losses(self).extend(losses)
            return outputs

        def compute_mask(self, inputs: Any, mask: Any = None) -> None:
            """`call` has set them."""

        def get_config(self) -> dict[str, Any]:
            serialized = keras.saving.serialize_keras_object(self.layer)
            # As pairs, because Keras would take a dict with a "class_name" for an object to build.
            pairs = [[k, v] for k, v in serialized.items() if k not in ("config", "build_config", "shared_object_id")]
            arguments = saving.described(self._arguments.filled(self._arguments.specs))
            stored = {"layer": pairs, "layer_config": serialized["config"], "arguments": arguments}
            return {"name": self.name, "as_model": model_class is not None, **stored}

        @classmethod
        def from_config(cls, config: dict[str, Any], **_: Any) -> Any:
            return restore(config, keras)

    made: type = Behind
    for own in reversed(model_class.__mro__[:-1] if model_class else ()):
        if not is_built_in(own) and any(name in vars(own) for name in _STEPS):
            made = _with_steps_of(own, made)
    keras.saving.register_keras_serializable(registration.PACKAGE, registration.BEHIND)(made)
    registration.register(keras)
    return made


def _with_steps_of(own: type, base: type) -> type:
    """A subclass with the user's own steps. In them, `self(x)` takes features, and other attributes are the model's."""
    cell = types.CellType()

    def moved(member: Any) -> Any:
        if isinstance(member, property):
            return property(moved(member.fget))
        function: Callable[..., Any] = getattr(member, "python_function", member)
        cells = zip(function.__code__.co_freevars, function.__closure__ or ())
        closure = tuple(cell if name == "__class__" else old for name, old in cells)  # For `super()`.
        copy = types.FunctionType(function.__code__, function.__globals__, None, function.__defaults__, closure)
        copy.__kwdefaults__ = function.__kwdefaults__
        return copy

    def of_the_model(self: Any, name: str) -> Any:
        if name.startswith("_") or "layer" not in vars(self) or hasattr(type(self), name):
            raise AttributeError(f"{base.__name__} has no attribute {name!r}")
        return getattr(vars(self)["layer"], name)

    members = {name: moved(member) for name, member in vars(own).items() if name in _STEPS}
    cell.cell_contents = type(base)(base.__name__, (base,), {**members, "__getattr__": of_the_model})
    return cell.cell_contents
