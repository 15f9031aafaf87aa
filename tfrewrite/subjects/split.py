"""Takes the string front end off a model or a function, and checks that the two halves give what the whole gave."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite import quiet
from tfrewrite._keras.layers import clear_losses
from tfrewrite._keras.library import library_of
from tfrewrite.driver.program import Options
from tfrewrite.engine import front_end
from tfrewrite.engine.reading import trace
from tfrewrite.engine.sandbox import Arrays
from tfrewrite.lift.eager import traceable
from tfrewrite.report.errors import Decline, Error, ForeignError, MismatchError, UnsupportedError, foreign_code, gist
from tfrewrite.report.notes import Unverified
from tfrewrite.subjects.arguments import Arguments, as_samples, example_calls
from tfrewrite.subjects.function import Source
from tfrewrite.subjects.keras import behind
from tfrewrite.subjects.keras import inputs as keras_inputs
from tfrewrite.subjects.keras import split as keras_split
from tfrewrite.verify import whole
from tfrewrite.verify.compare import Disagreement, Tolerance
from tfrewrite.verify.pair import Pair


class Front:
    """Turns a batch of a model's inputs into those of its core. Labels and weights after them pass through."""

    # AutoGraph calls anything with this attribute as it is.
    autograph_info__ = None
    trainable_variables = trainable_weights = ()

    def __init__(self, features: Callable[..., Any], arguments: int = 1, inputs: int = 1) -> None:
        """The model takes so many positional `arguments`. If that is one, it is a list of so many `inputs`."""
        self._features, self._arguments, self._inputs = features, arguments, inputs

    def __call__(self, *batch: Any) -> Any:
        count = self._arguments
        # `dataset.map` spreads a tuple of inputs over several arguments.
        if len(batch) == self._inputs > 1 and not isinstance(batch[0], dict | list | tuple):
            batch = (batch,)
        elif count > 1 and isinstance(batch[0], tuple) and len(batch[0]) == count:
            batch = (*batch[0], *batch[1:])
        features = self._features(*batch[:count])
        return (features, *batch[count:]) if batch[count:] else features


@dataclass
class Split:
    front: Front
    #: Not yet fixed.
    core: Any
    #: The examples, as the core takes them.
    inputs: Any
    checks: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def split(subject: Any, inputs: Any, options: Options) -> Split:
    if not callable(subject) or isinstance(subject, type):
        raise Error(f"Can't split a {type(subject).__name__}. Give a Keras model or layer, or a function.")
    name = getattr(subject, "name", None) or Source.of(subject).name
    try:
        with quiet.silenced(), foreign_code():
            try:
                found = (_of_model if library_of(subject) else _of_function)(subject, inputs)
            except Decline as refusal:
                raise UnsupportedError(f"The front end of {name} can't come off: {refusal}.") from None
    except ForeignError as failed:
        raise Error(f"{name} can't be traced with these inputs: {gist(failed.error)}") from failed.error
    if found is None:
        return Split(Front(lambda x: x), subject, inputs)
    front, core, signature, examples = found
    result = Split(front, core, None)
    if options.verify:
        with quiet.silenced():
            _check(subject, result, signature, examples, options)
    if isinstance(inputs, tf.data.Dataset):
        result.inputs = inputs.map(front)
    elif examples:
        result.inputs = (front(*signature.filled(list(map(tf.constant, examples[0])))),)
    return result


Found = tuple[Front, Any, Arguments, Sequence[Arrays]]


def _of_model(model: Any, inputs: Any) -> Found | None:
    is_model = isinstance(model, library_of(model).Model)
    candidates = keras_inputs.candidates(model, _with_ranks_of(model, inputs) if is_model else inputs, is_model, False)
    if not candidates or not model.built:
        raise Error(f"{model.name} must be built, and needs an example as `inputs`. Call it once, and then split it.")
    signature = Arguments(keras_inputs.opened(candidates[0].call.filled(candidates[0].call.inputs)))
    specs, *others = signature.filled(signature.inputs)
    if others:
        raise Error(f"{model.name} takes several arguments. Split a model that takes them in one list or dict.")
    halves = keras_split.split(model, specs)
    if halves is None:
        return None

    def features(x: Any) -> Any:
        given = _tensors(keras_inputs.in_order_of(candidates[0].call.filled(candidates[0].call.inputs)[0], x), specs)
        made = halves.front(given)
        made = [new if position is None else given[position] for new, position in zip(made, halves.passed)]
        return behind.packed(made, halves.names)

    count = len(specs) if isinstance(specs, list | tuple) else 1
    return Front(features, inputs=count), halves.core, signature, candidates[0].examples


def _of_function(function: Any, inputs: Any) -> Found | None:
    source, calls = Source.of(function), example_calls(inputs)
    if source.input_signature is None and not calls:
        raise Error(f"{source.name} has no input signature, so it can't be traced. Pass example `inputs`.")
    signature = Arguments(keras_inputs.opened(tuple(source.input_signature or calls[0])))
    call, specs = traceable(source.function), signature.filled(signature.specs)
    traced = lambda: trace(lambda *tensors: call(*signature.filled(tensors)), signature.specs, user_code=True)
    graph = traced()
    if not front_end.text_nodes(graph) and all(spec.dtype != tf.string for spec in signature.specs):
        return None
    found = front_end.find(graph)

    def core(features: Any) -> Any:
        return front_end.find(traced()).call_core(tf.nest.flatten(features))

    core.__name__ = source.name
    takes = behind.packed([tf.TensorSpec(value.shape, value.dtype) for value in found.features])
    front = Front(lambda *given: behind.packed(found.call_front(_tensors(given, specs))), len(specs))
    compiled = tf.function(core, [takes], autograph=False, jit_compile=source.jit_compile)
    return front, compiled, signature, as_samples(calls, signature.specs)


def _with_ranks_of(model: Any, inputs: Any) -> Any:
    """Text usually comes as a vector, even for a model that declares a column. Other keys of a dict are ignored."""
    declared = keras_inputs.declared_specs(model)
    if declared is None or inputs is None:
        return inputs

    def fitted(x: Any, *rest: Any) -> tuple[Any, ...]:
        given = _tensors(keras_inputs.in_order_of(declared, x), declared)
        conformed = list(map(keras_split.conformed, given, tf.nest.flatten(declared)))
        return tf.nest.pack_sequence_as(declared, conformed), *rest

    if isinstance(inputs, tf.data.Dataset):
        return inputs.map(tf.autograph.experimental.do_not_convert(lambda x, *rest: _as_batch(*fitted(x, *rest))))
    (call,) = example_calls(inputs)
    is_spec = any(isinstance(leaf, tf.TypeSpec) for leaf in tf.nest.flatten(call))
    return inputs if is_spec else fitted(call[0] if len(call) == 1 else list(call))


def _as_batch(x: Any, *rest: Any) -> tuple[Any, ...]:
    """A dataset would stack a list."""
    return tuple(x) if isinstance(x, list) else x, *rest


def _tensors(given: Any, specs: Any) -> list[Any]:
    """A tensor for each spec. What stands in a spec's place may be a plain list of strings."""
    if isinstance(specs, dict):
        if missing := [key for key in specs if not isinstance(given, dict) or key not in given]:
            raise Error(f"The inputs must be a dict, with the keys {missing} too.")
        return [leaf for key in sorted(specs) for leaf in _tensors(given[key], specs[key])]
    if isinstance(specs, list | tuple):
        is_nest = isinstance(given, list | tuple) and len(given) == len(specs)
        if not is_nest and len(specs) > 1:
            raise Error(f"The inputs must be a list of {len(specs)} arrays.")
        return [leaf for item, spec in zip(given if is_nest else [given], specs) for leaf in _tensors(item, spec)]
    if not isinstance(specs, tf.TypeSpec):
        return []
    return [given if tf.is_tensor(given) else tf.convert_to_tensor(np.asarray(given), dtype_hint=specs.dtype)]


def _check(subject: Any, halves: Split, signature: Arguments, examples: Sequence[Arrays], options: Options) -> None:
    unverified = "that the two halves give what the whole gave is unverified, because"
    try:
        with foreign_code():
            original, joined = (
                trace(lambda *tensors, f=f: f(*signature.filled(tensors)), signature.specs, user_code=True)
                for f in (subject, lambda *x: halves.core(halves.front(*x)))
            )
    except ForeignError as failed:
        halves.notes.append(Unverified(f"{unverified} they can't be traced: {gist(failed.error, 120)}"))
        return
    finally:
        if library_of(subject):
            clear_losses(subject)  # Those that a trace added are of no use outside it.
    pair = Pair(original, joined, Tolerance.of([original], options.rtol, options.atol))
    chosen = whole.choose_samples(pair, examples)
    if not chosen:
        halves.notes.append(Unverified(f"{unverified} the original fails on seeded samples; pass `inputs`"))
        return
    try:
        for sample in chosen:
            pair.on_cpu(sample)
    except Disagreement as disagreement:
        raise MismatchError(f"The core doesn't give what the whole gave: {disagreement}.") from None
    halves.checks.append("the front end and the core against the whole, on the CPU")
