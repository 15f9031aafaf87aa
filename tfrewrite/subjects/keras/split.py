"""Takes the string front end off a Keras model: between layers where it can, and else inside a layer."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import tensorflow as tf

from tfrewrite._keras import compiling, wiring
from tfrewrite._keras import layers as keras_layers
from tfrewrite._keras.library import keras_class_names, library_of
from tfrewrite._keras.wiring import Call
from tfrewrite.engine import front_end
from tfrewrite.engine.graph import Graph
from tfrewrite.report.errors import Decline, ForeignError, foreign_code
from tfrewrite.subjects.arguments import Arguments
from tfrewrite.subjects.keras import behind, training
from tfrewrite.subjects.keras.twin import Twins


@dataclass
class Halves:
    """A layer in two."""

    #: From all the layer's tensor arguments to its features. It gets None for those that only the core can compute.
    front: Callable[[Sequence[Any]], list[Any]]
    specs: list[tf.TypeSpec]
    #: For each feature that is just one of the arguments, the position of that.
    passed: list[int | None]
    #: It takes `behind.packed(features, names)`.
    core: Any
    names: Sequence[str] = ()


def split(model: Any, specs: Any) -> Halves | None:
    """`specs` are those of its one argument. None if nothing needs to come off. Raises `Decline`."""
    keras, twins = library_of(model), Twins()
    twin, given = twins.of(model), twins.of(compiling.compile_arguments(model))
    names = training.metric_names(model, compiling.compile_arguments(model), given) if given else []
    twins.link()
    with model.distribute_strategy.scope() if compiling.is_distributed(model) else contextlib.nullcontext():
        if wiring.is_only_wiring(twin):
            halves = _Wired(twin, tf.nest.flatten(specs), keras).halves()
        else:
            halves = _inside(twin, Arguments(((specs,), {})), keras, as_model=isinstance(model, keras.Model))
        if halves is not None and given:
            for metric, name in names:
                keras_layers.rename(metric, name)
            halves.core.compile(**given, run_eagerly=model.run_eagerly)
    return halves


@dataclass(eq=False)
class _Tensor:
    """What is known of one of a model's symbolic tensors."""

    name: str
    #: None if a dataset can't compute it, because it depends on variables or on random numbers.
    spec: tf.TypeSpec | None = None
    #: Whether the front end must compute it, if the core needs it.
    in_front: bool = False
    #: What computes it, among others, from the tensors in `needs`. None for an input of the model.
    make: Callable[[Sequence[Any]], list[Any]] | None = None
    needs: list[_Tensor] = field(default_factory=list)
    position: int = 0


class _Wired:
    """Splits a functional or sequential model."""

    def __init__(self, model: Any, specs: Sequence[tf.TypeSpec | None], keras: Any) -> None:
        self._model, self._keras = model, keras
        self._symbols = tf.nest.flatten(keras_layers.input_structure(model))
        self._inputs = [
            _Tensor(symbol.name.partition(":")[0], spec and _spec_of(symbol), True, position=i)
            for i, (symbol, spec) in enumerate(zip(self._symbols, specs))
        ]
        self._tensors = dict(zip(map(id, self._symbols), self._inputs))
        #: Each layer of the core, as a function of symbolic tensors, with what it takes and gives.
        self._core: list[tuple[Callable[..., Any], list[_Tensor], list[_Tensor]]] = []
        self._has_front = any(_spec_of(symbol).dtype == tf.string for symbol in self._symbols)

    def halves(self) -> Halves | None:
        for call in wiring.calls_of(self._model):
            self._add(call)
        if not self._has_front:
            return None
        structure = wiring.output_structure(self._model)
        outputs = [self._tensors[id(symbol)] for symbol in tf.nest.flatten(structure)]
        needed, steps = dict.fromkeys(outputs), self._core[:0]
        for step in reversed(self._core):
            if any(tensor in needed for tensor in step[2]):
                steps.insert(0, step)
                needed.update(dict.fromkeys(step[1]))
        names = _distinct_names([tensor for tensor in needed if tensor.in_front], self._model, self._inputs)
        features = sorted(names, key=names.__getitem__)
        specs = [tensor.spec or _spec_of(self._symbols[tensor.position]) for tensor in features]
        if any(spec.dtype == tf.string for spec in specs):
            raise Decline(f"{self._model.name} returns strings, or passes them to a layer that can't be traced")
        values = {tensor: _input(spec, names[tensor], self._keras) for tensor, spec in zip(features, specs)}
        inputs = behind.packed(list(values.values()), sorted(names.values()))
        for layer, taken, given in steps:
            values.update(zip(given, tf.nest.flatten(layer(*(values[tensor] for tensor in taken)))))
        results = tf.nest.pack_sequence_as(structure, [values[tensor] for tensor in outputs])
        core = self._keras.Model(inputs, results, name=self._model.name)
        keras_layers.copy_trainable(self._model, core)
        passed = [None if tensor.spec else tensor.position for tensor in features]
        return Halves(lambda given: self._front(features, given), specs, passed, core, sorted(names.values()))

    def _front(self, features: list[_Tensor], arguments: Sequence[Any]) -> list[Any]:
        made: dict[Any, list[Any]] = {}

        def value(tensor: _Tensor) -> Any:
            if tensor.spec is None:
                return None
            if tensor.make is None:
                return conformed(arguments[tensor.position], tensor.spec)
            if tensor.make not in made:
                made[tensor.make] = tensor.make(list(map(value, tensor.needs)))
            return made[tensor.make][tensor.position]

        return list(map(value, features))

    def _add(self, call: Call) -> None:
        layer, needs = call.layer, [self._tensors[id(symbol)] for symbol in call.inputs]
        outputs = [_Tensor(layer.name, needs=needs, position=i) for i in range(len(call.outputs))]
        self._tensors.update(zip(map(id, call.outputs), outputs))

        def filled(values: Sequence[Any]) -> Any:
            given = iter(values)
            return tf.nest.map_structure(lambda x: next(given) if wiring.is_symbolic(x) else x, call.arguments)

        def apply(*values: Any) -> Any:
            args, kwargs = filled(values)
            return layer(*args, **kwargs)

        arguments = Arguments(filled([t.spec or _spec_of(symbol) for t, symbol in zip(needs, call.inputs)]))
        graphs = _both_modes(layer, arguments) if any(tensor.spec for tensor in needs) else []
        is_text = any(map(front_end.text_nodes, graphs))
        # These come off whole, with the weights that tf-idf has.
        is_whole = is_text and keras_class_names(layer) & {"IndexLookup", "TextVectorization"}
        is_fixed = graphs and not any(front_end.is_learned_or_random(n) for graph in graphs for n in graph.nodes)
        self._has_front |= is_text
        if (is_whole or is_fixed) and all(tensor.spec for tensor in needs):
            is_uneven = any(tensor.in_front and not isinstance(tensor.spec, tf.TensorSpec) for tensor in needs)
            make = lambda values: tf.nest.flatten(apply(*values))
            for tensor, result, symbol in zip(outputs, tf.nest.flatten(graphs[0].structure[0]), call.outputs):
                tensor.spec, tensor.make = _spec_of_result(result, symbol), make
                tensor.in_front = is_text or (is_uneven and any(tensor.make for tensor in needs))
        elif is_text and (halves := self._halves_of(call, needs, arguments)):
            features = [
                _Tensor(layer.name, spec, True, halves.front, needs, i) if position is None else needs[position]
                for i, (spec, position) in enumerate(zip(halves.specs, halves.passed))
            ]
            self._core.append((lambda *values: halves.core(behind.packed(values, halves.names)), features, outputs))
            return
        if not outputs[0].in_front:
            self._core.append((apply, needs, outputs))

    def _halves_of(self, call: Call, needs: list[_Tensor], arguments: Arguments) -> Halves | None:
        if wiring.is_only_wiring(call.layer):
            return _Wired(call.layer, [tensor.spec for tensor in needs], self._keras).halves()
        if not all(isinstance(tensor.spec, tf.TensorSpec | None) for tensor in needs):
            raise Decline(f"{call.layer.name} has variables and takes ragged or sparse strings; give it a dense array")
        late = [i for i, tensor in enumerate(needs) if tensor.spec is None]
        return _inside(call.layer, arguments, self._keras, as_model=False, late=late)


def _inside(layer: Any, arguments: Arguments, keras: Any, *, as_model: bool, late: Sequence[int] = ()) -> Halves | None:
    """`late` are the positions of the arguments that a dataset can't compute."""
    graph = behind.traced(layer, arguments, False)
    if not front_end.text_nodes(graph) and all(spec.dtype != tf.string for spec in arguments.specs):
        return None
    found = behind.front_end_of(layer, arguments)
    if any(found.graph.inputs[i] in node.inputs for node in found.nodes for i in late):
        raise Decline(f"{layer.name} looks up or makes strings of what variables or random numbers gave")

    def front(values: Sequence[Any]) -> list[Any]:
        # Traced again, because `adapt` and `set_vocabulary` replace a layer's table.
        return front_end.find(behind.traced(layer, arguments, False)).call_front(values)

    specs = [tf.TensorSpec(value.shape, value.dtype) for value in found.features]
    passed = [None if value.node else found.graph.inputs.index(value) for value in found.features]
    return Halves(front, specs, passed, behind.behind(layer, arguments, keras, as_model=as_model))


def _both_modes(layer: Any, arguments: Arguments) -> list[Graph]:
    """None at all for a layer that can't be traced. It stays in the core, where `fix` translates or refuses it."""
    with contextlib.suppress(ForeignError), foreign_code():
        return [behind.traced(layer, arguments, training) for training in (False, True)]
    return []


def _spec_of_result(result: Any, symbol: Any) -> tf.TypeSpec:
    """Keras may know more of its shape than the trace does, and less of its dtype."""
    if isinstance(result, tf.Tensor) and result.shape.is_compatible_with(shape := _spec_of(symbol).shape):
        return tf.TensorSpec(result.shape.merge_with(shape), result.dtype)
    return tf.type_spec_from_value(result)


def _spec_of(symbol: Any) -> tf.TypeSpec:
    """For a batch of any size."""
    shape, spec = tf.TensorShape(symbol.shape), getattr(symbol, "type_spec", None)
    shape = tf.TensorShape([None, *shape[1:]]) if shape.rank else shape
    if isinstance(spec, tf.RaggedTensorSpec) or getattr(symbol, "ragged", False):
        return tf.RaggedTensorSpec(shape, symbol.dtype)
    is_sparse = isinstance(spec, tf.SparseTensorSpec) or getattr(symbol, "sparse", False)
    return (tf.SparseTensorSpec if is_sparse else tf.TensorSpec)(shape, symbol.dtype)


def _input(spec: tf.TypeSpec, name: str, keras: Any) -> Any:
    if spec.shape.rank is None:
        raise Decline(f"the shape of what {name} gives is unknown; declare it with tf.ensure_shape")
    kind = {tf.RaggedTensorSpec: {"ragged": True}, tf.SparseTensorSpec: {"sparse": True}}.get(type(spec), {})
    return keras.Input(tuple(spec.shape[1:]), dtype=spec.dtype.name, name=name, **kind)


def conformed(value: Any, spec: tf.TypeSpec) -> Any:
    """As a functional model takes an input: in its dtype, and with a last axis of 1 added or removed."""
    if not isinstance(spec, tf.TensorSpec) or value.shape.rank is None:
        return value
    if value.shape.rank == spec.shape.rank + 1 and value.shape[-1] == 1:
        value = tf.squeeze(value, -1)
    elif value.shape.rank == spec.shape.rank - 1 and spec.shape[-1] == 1:
        value = value[..., None]
    return tf.cast(value, spec.dtype)


def _distinct_names(features: list[_Tensor], model: Any, inputs: list[_Tensor]) -> dict[_Tensor, str]:
    """An input keeps its name. No other feature may have that of a layer."""
    taken, names = {layer.name for layer in model.layers}, {}
    for tensor in features:
        candidates = (f"{tensor.name}_output{i or ''}" for i in range(len(taken) + 1))
        names[tensor] = tensor.name if tensor in inputs else next(name for name in candidates if name not in taken)
        taken.add(names[tensor])
    return names
