"""A method or function of a Keras object that can be mended on its own: a layer's `call`, a loss, a metric."""

from __future__ import annotations

import contextlib
import functools
import types
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import tensorflow as tf

from tfrewrite._keras import layers as keras_layers
from tfrewrite._keras.layers import layers_of, mask_of
from tfrewrite._keras.library import is_built_in, keras_class_names
from tfrewrite.driver.program import Program
from tfrewrite.driver.session import Session
from tfrewrite.engine.graph import Graph, Node
from tfrewrite.engine.origin import OWNERS
from tfrewrite.engine.sandbox import Arrays
from tfrewrite.lift.eager import traceable
from tfrewrite.subjects import distributed
from tfrewrite.subjects.arguments import Arguments
from tfrewrite.subjects.keras import faults, host_metrics
from tfrewrite.subjects.python_state import fingerprint

_MISSING = object()


class Part:
    """Stands in for a function. At first it only labels the ops that the function makes, to find who offends.

    Once `mended` is set, it traces the function wherever it is called, and puts legal ops in that trace.
    """

    # AutoGraph calls anything with this attribute as it is.
    autograph_info__ = None
    # So does the translator of code that runs only eagerly.
    traces_itself = True

    def __init__(
        self, function: Callable[..., Any], session: Session, holder: Any = None, *, trained: bool = True
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self.function = function
        self.holder = holder
        self.label = getattr(holder, "name", None) or getattr(function, "__name__", type(function).__name__)
        self.session = session
        self.trained = trained
        self.mended = False
        #: Whether its model was compiled with `run_eagerly=True`.
        self.ran_eagerly = False
        #: Whether it is a step that compiles itself, but for what stays on the host.
        self.compiled = False
        #: For a step of a model with several replicas, which may meet each other in it.
        self.in_replicas: distributed.UnderStrategy | None = None
        #: Whether its latest trace raised, or held something that is refused or left on the host.
        self.failed = False
        #: Whether it has been compared with its original; and whether that waits for a trace to show its arguments.
        self.checked = self.checks_first_trace = False
        #: The arguments of its first traced call.
        self.called_with: Arguments | None = None
        self._replaced: tuple[str, Any] | None = None
        self.eager_function: Any = None
        self._traced_state: list[Any] = []

    @classmethod
    def named_as(cls, function: Callable[..., Any], session: Session, *, trained: bool) -> Part:
        """For a loss or metric that isn't a Keras object. Keras names it by its `name`, `__name__` or class."""
        namesake = cls if hasattr(function, "__name__") else type(type(function).__name__, (cls,), {})
        part = namesake(function, session, trained=trained)
        if hasattr(function, "name"):
            vars(part)["name"] = function.name
        return part

    @classmethod
    def install(cls, holder: Any, attribute: str, session: Session, *, trained: bool = True) -> Part:
        """Takes the place of a method, on this instance alone."""
        previous = vars(holder).get(attribute, _MISSING)
        rewrap = attribute == "result" and isinstance(previous, types.MethodType)
        function = types.MethodType(type(holder).result, holder) if rewrap else getattr(holder, attribute)
        part = cls(function, session, holder, trained=trained)
        part._replaced = attribute, previous
        # tf-keras's wrapper must stay outside the mended trace.
        vars(holder)[attribute] = keras_layers.as_tf_keras_result(part, holder) if rewrap else part
        return part

    def uninstall(self) -> None:
        if self._replaced is not None:
            attribute, previous = self._replaced
            vars(self.holder)[attribute] = previous
            if previous is _MISSING:
                del vars(self.holder)[attribute]

    @property
    def method(self) -> str | None:
        """The name of the holder's method that it stands in for."""
        return None if self._replaced is None else self._replaced[0]

    @property
    def is_metric(self) -> bool:
        return not self.trained and (self.holder is None or "Metric" in keras_class_names(self.holder))

    @property
    def is_layer_call(self) -> bool:
        return self.method == "call" and "Loss" not in keras_class_names(self.holder)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if tf.executing_eagerly():
            return self._eagerly(*args, **kwargs)
        self.failed = False
        with self.watched():
            return self._in_trace(*args, **kwargs)

    @contextlib.contextmanager
    def watched(self) -> Iterator[None]:
        before, failed, self.failed = self.session.setbacks, self.failed, True
        yield
        self.failed = failed or self.session.setbacks > before

    def _in_trace(self, *args: Any, **kwargs: Any) -> Any:
        if self.called_with is None:
            self.called_with = Arguments((args, kwargs))
        if not self.mended:
            return self.original(*args, **kwargs)
        if self.in_replicas is not None and tf.distribute.has_strategy():
            given = Arguments(args)
            return self.in_replicas.call(lambda *tensors: self.original(*given.filled(tensors), **kwargs), given.inputs)
        if self.checks_first_trace and not self.checked:
            self._check_first_trace(Arguments((args, kwargs)))
        outputs, masks, losses = self.session.call_mended(
            lambda: self._with_side_results(args, kwargs),
            training=None if self.trained else False,
            ran_eagerly=self.ran_eagerly,
            compiled=self.compiled,
        )
        for output, mask in zip(tf.nest.flatten(outputs), masks):
            keras_layers.set_mask(output, mask)
        for store, added in zip(self._stores(), losses):
            store.extend(added)
        return outputs

    def original(self, *args: Any, **kwargs: Any) -> Any:
        if self.is_layer_call and (repaired := faults.repaired_call(self.holder, args)):
            self.mended = True
            self.session.record_fix("TimeDistributed", self.label, "over_time", faults.REASON, None)
            with OWNERS.applied(self):
                return repaired(*args, **kwargs)
        # tf-keras puts a wrapper of its own around a metric's `update_state`.
        method = self._replaced and getattr(type(self.holder), self._replaced[0], None)
        written = types.MethodType(method, self.holder) if isinstance(method, types.FunctionType) else self.function
        written = written if is_built_in(self.function) else self.function
        with OWNERS.applied(self), _wrapped_functions_traceable(self.holder):
            autograph = not is_built_in(self.function)
            function = self.function if is_built_in(written) else traceable(self.function, written, autograph=autograph)
            result = function(*args, **kwargs)
        # What `update_state` returns is at most a handle on its own effects.
        return None if self.method == "update_state" else result

    def traced(self, arguments: Arguments) -> Graph:
        """The original alone, for any arguments like these."""

        def original(*tensors: tf.Tensor) -> Any:
            outputs, _, losses = self._with_side_results(*arguments.filled(tensors))
            return (outputs, losses) if self.is_layer_call else outputs

        return self.session.trace(original, arguments.specs, ran_eagerly=self.ran_eagerly)

    def check_alone(self, candidates: Sequence[Arrays]) -> None:
        """Checks it against its original, on whichever (labels, predictions) fit the arguments that it was given."""
        if self.called_with is not None:
            samples = [fitted for sample in candidates if (fitted := _fitted(sample, self.called_with.specs))]
            self._confirm(self.traced(self.called_with), samples)
            self.checked = not self.session.discarded

    def _confirm(self, graph: Graph, samples: list[Arrays]) -> None:
        program = Program(
            graph, samples, None if self.trained else False, name=self.label, guessed=True, shares_samples=False
        )
        self.session.confirm(program, self.session.mend(program))

    def _check_first_trace(self, arguments: Arguments) -> None:
        graph = self.traced(arguments)
        if tf.distribute.has_strategy():
            distributed.check_first_trace(graph, self.label, self.session, training=None if self.trained else False)
        else:
            self.session.retry_until_verified(lambda: self._confirm(graph, []))
        self.checked = True

    def _eagerly(self, *args: Any, **kwargs: Any) -> Any:
        # A layer reads `training` and `trainable` from its surroundings, which a cached trace would freeze.
        if not self.mended or self.is_layer_call or tf.config.functions_run_eagerly() or tf.distribute.has_strategy():
            return self.function(*args, **kwargs)
        if any(mask_of(leaf) is not None for leaf in tf.nest.flatten((args, kwargs))):
            return self.function(*args, **kwargs)
        if self.eager_function is not None:
            unchanged = fingerprint([self.holder, self.function]) == self._traced_state
            return (self.eager_function if unchanged else self.function)(*args, **kwargs)
        traced = tf.function(lambda *a, **k: self(*a, **k), autograph=False)
        result = traced(*args, **kwargs)
        self.eager_function, self._traced_state = traced, fingerprint([self.holder, self.function])
        return result

    def _with_side_results(self, args: Any, kwargs: Any) -> Any:
        """Masks, added losses and recorded updates are tensors of the inner trace, so they must leave it as outputs."""
        stores = self._stores()
        before = [len(store) for store in stores]
        outputs = self.original(*args, **kwargs)
        losses = [list(store[count:]) for store, count in zip(stores, before)]
        for store, count in zip(stores, before):
            del store[count:]
        return outputs, [mask_of(output) for output in tf.nest.flatten(outputs)], losses

    def _stores(self) -> list[list[Any]]:
        layers = layers_of(self.holder) if self.is_layer_call else []
        return [*map(keras_layers.added_losses, layers), *host_metrics.update_stores()]


@contextlib.contextmanager
def _wrapped_functions_traceable(holder: Any) -> Iterator[None]:
    """A `Lambda` layer and a `LossFunctionWrapper` are Keras's code around a function of the user's."""
    name = keras_layers.wrapped_function_name(holder)
    function = vars(holder)[name] if name else None
    if name is None or not callable(function) or is_built_in(function) or isinstance(function, Part):
        yield
        return
    vars(holder)[name] = traceable(function, autograph=False)
    try:
        yield
    finally:
        vars(holder)[name] = function


def _fitted(sample: Arrays, specs: Sequence[tf.TensorSpec]) -> Arrays | None:
    """Keras casts labels and predictions, and adds a last axis to one that lacks it, before it passes them on."""
    if len(sample) != len(specs):
        return None
    arrays = [x[..., None] if spec.shape.rank == x.ndim + 1 else x for x, spec in zip(sample, specs)]
    if not all(spec.shape.is_compatible_with(x.shape) for x, spec in zip(arrays, specs)):
        return None
    return [x.astype(spec.dtype.as_numpy_dtype) for x, spec in zip(arrays, specs)]


def mend_owners(parts: list[Part], nodes: Iterable[Node]) -> bool:
    """Tells whether any of the nodes belongs to a part that was not yet mended."""
    offenders = {node.origin.owner for node in nodes} & {part for part in parts if not part.mended}
    for part in offenders:
        part.mended = True
    return bool(offenders)


def install_parts(twins: list[Any], session: Session) -> list[Part]:
    """Losses and metric functions start out mended: Keras can't even trace a callback's result of unknown rank."""
    parts = []
    for twin in twins:
        kinds = keras_class_names(twin)
        if "Metric" in kinds:
            if keras_layers.averages_a_function(twin):
                parts.append(Part.install(twin, keras_layers.METRIC_FUNCTION, session, trained=False))
                parts[-1].mended = True
            parts += [Part.install(twin, name, session, trained=False) for name in ("update_state", "result")]
        elif kinds & {"Loss", "Layer", "Operation"}:
            parts.append(Part.install(twin, "call", session))
            parts[-1].mended = "Loss" in kinds
    return parts
