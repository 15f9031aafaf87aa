"""What a Keras model or layer is called with, and what it is trained on."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite._keras import layers as keras_layers
from tfrewrite._keras.library import keras_class_names
from tfrewrite.engine.graph import Graph
from tfrewrite.engine.sandbox import Arrays
from tfrewrite.report.errors import Error
from tfrewrite.subjects.arguments import Arguments, as_samples, at_batch_size, at_shapes_of, example_calls

_DECLARED = "_tfrewrite_inputs"


@dataclass
class Inputs:
    #: The positional arguments of a call, as specs.
    call: Arguments
    examples: list[Arrays] = field(default_factory=list)
    #: Whole batches with labels, as `fit` takes them, if the user gave any.
    batches: list[tuple[Any, ...]] = field(default_factory=list)


def candidates(layer: Any, inputs: Any, is_model: bool, static: bool, batch_size: int | None = None) -> list[Inputs]:
    """Ways to call the layer, the most general first. Empty if neither it nor the user says what it takes."""
    calls = example_calls(inputs)
    batches = calls if is_model and isinstance(inputs, tf.data.Dataset) else []
    declared = declared_specs(layer) if is_model else None
    calls = [batch[:1] for batch in batches] or [_as_positional(layer, call, declared) for call in calls]
    labelled = [batch for batch in batches if len(batch) > 1]
    if declared is not None:
        signatures = [(declared,)]
        calls = [(in_order_of(declared, call[0]),) for call in calls]
    elif calls:
        signatures = [opened(calls[0]), calls[0]]
    else:
        signatures = [call for call in (_remembered(layer),) if call is not None]
    if batch_size and signatures:
        signature, calls = at_batch_size(signatures[0], calls, batch_size)
        signatures = [signature]
    if static and calls:
        signatures, calls = [at_shapes_of(signatures[0], calls[0])], calls[:1]
    found = []
    for signature in map(Arguments, signatures):
        alike = [call for call in calls if declared is not None or Arguments(call).key == Arguments(calls[0]).key]
        found.append(Inputs(signature, as_samples(alike, signature.specs), labelled))
    return found


def opened(structure: Any) -> Any:
    """Specs for a batch of any size."""

    def spec(leaf: Any) -> Any:
        if not isinstance(leaf, tf.Tensor | tf.TensorSpec) or not leaf.shape.rank:
            return leaf
        return tf.TensorSpec([None, *leaf.shape[1:]], leaf.dtype)

    arguments = Arguments(structure)
    return tf.nest.map_structure(spec, arguments.filled(arguments.inputs))


def label_specs(forward: Graph, loss: Any) -> Iterator[Any]:
    """Guesses at the labels: one for each output, as class numbers where the loss is a sparse one."""
    outputs = tf.nest.flatten(forward.structure)
    if not all(isinstance(output, tf.Tensor) and output.shape.rank for output in outputs):
        return
    losses = tf.nest.flatten(loss)
    names = [str(getattr(one, "__name__", one if isinstance(one, str) else type(one).__name__)) for one in losses]
    sparse = ["sparse" in name.lower() for name in names]
    likely = sparse if len(sparse) == len(outputs) else [any(sparse)] * len(outputs)
    for guess in dict.fromkeys([tuple(likely), (False,) * len(outputs), (True,) * len(outputs)]):
        specs = [
            tf.TensorSpec(output.shape[:-1], tf.int32) if classes else tf.TensorSpec(output.shape, tf.float32)
            for output, classes in zip(outputs, guess)
        ]
        yield tf.nest.pack_sequence_as(forward.structure, specs)


def labels_for(predictions: Sequence[np.ndarray], specs: Sequence[tf.TensorSpec]) -> list[np.ndarray]:
    """Seeded labels that every usual loss accepts: class numbers, one-hot rows, or zeros and ones."""
    labels = []
    for prediction, spec in zip(predictions, specs):
        width = prediction.shape[-1] if prediction.ndim > 1 else 1
        shape = prediction.shape[:-1] if width > 1 or spec.dtype.is_integer else prediction.shape
        classes = np.random.default_rng(0).permutation(int(np.prod(shape))).reshape(shape) % max(width, 2)
        one_hot = width > 1 and not spec.dtype.is_integer
        labels.append(np.asarray(classes[..., None] == np.arange(width) if one_hot else classes, spec.dtype.name))
    return labels


def declare(model: Any, specs: Any) -> None:
    """For a subclassed model, of which Keras 3 would remember only the shapes."""
    vars(model)[_DECLARED] = Arguments(specs)


def declared_specs(model: Any) -> Any:
    """The specs of a functional model's inputs, in the structure that it takes them in."""
    if _DECLARED in vars(model):
        return vars(model)[_DECLARED].filled(vars(model)[_DECLARED].inputs)
    try:
        inputs = model.inputs
    except (AttributeError, ValueError):
        return None
    if not inputs:
        return None
    is_wired = keras_class_names(model) & {"Functional", "Sequential"}
    structure = _plain(keras_layers.input_structure(model)) if is_wired else inputs[0]
    return tf.nest.map_structure(lambda x: tf.TensorSpec(x.shape, x.dtype, x.name.partition(":")[0]), structure)


def _remembered(layer: Any) -> tuple[Any, ...] | None:
    """The call that built the layer. Keras 3 remembers only shapes, so floats are assumed."""
    if (specs := keras_layers.first_call_specs(layer)) is not None:
        return opened(tuple(_plain(specs)))
    shapes = keras_layers.first_call_shapes(layer)
    return opened(tuple(map(_specs_of_shapes, shapes))) if shapes else None


def _specs_of_shapes(shapes: Any) -> Any:
    if isinstance(shapes, dict):
        return {key: _specs_of_shapes(shape) for key, shape in shapes.items()}
    if isinstance(shapes, tf.TensorShape) or all(size is None or isinstance(size, int) for size in shapes):
        return tf.TensorSpec(list(shapes), tf.float32)
    return [_specs_of_shapes(shape) for shape in shapes]


def _as_positional(layer: Any, entries: tuple[Any, ...], declared: Any) -> tuple[Any, ...]:
    """Several entries are several arguments if `call` has that many; else they are the list that it takes."""
    parameters = inspect.signature(layer.call).parameters.values()
    positional = [p for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD and p.name not in ("training", "mask")]
    return entries if len(entries) == 1 or (declared is None and len(positional) >= len(entries)) else (list(entries),)


def in_order_of(declared: Any, given: Any) -> Any:
    """A model with a list of inputs also takes them in a dict, by name."""
    if not isinstance(given, dict) or isinstance(declared, dict):
        return given
    names = [spec.name for spec in tf.nest.flatten(declared)]
    if not set(names) <= set(given):
        raise Error(f"`inputs` has the keys {sorted(given, key=str)}, but the model's inputs are {names}.")
    return [given[name] for name in names]


def _plain(structure: Any) -> Any:
    """Without Keras's tracking wrappers."""
    if isinstance(structure, dict):
        return {key: _plain(value) for key, value in structure.items()}
    if isinstance(structure, list | tuple):
        return (list if isinstance(structure, list) else tuple)(map(_plain, structure))
    return structure
