"""Computes a model's metrics outside its compiled step.

While the step is traced, a metric's `update_state` only records its arguments, which become outputs of the step. After
each step the real method gets them, eagerly, one replica's share at a time.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tfrewrite._keras import compiling, stepping
from tfrewrite._keras import layers as keras_layers
from tfrewrite._keras.library import is_built_in, keras_class_names, of_keras_3
from tfrewrite.subjects.keras import training
from tfrewrite.subjects.python_state import leaves

_MAKERS = {"make_train_function": "train", "make_test_function": "test"}
_updates: contextvars.ContextVar[list[Any] | None] = contextvars.ContextVar("tfrewrite_updates", default=None)


@dataclass(frozen=True, eq=False)
class _Pending:
    """Stands for a metric in what a step returns. It takes no arithmetic, so a step can't make use of it unnoticed."""

    metric: Any


def switch(model: Any, on: bool) -> None:
    for name, mode in _MAKERS.items():
        vars(model).pop(name, None)
        if on:
            vars(model)[name] = types.MethodType(functools.partial(_make_function, mode=mode), model)


def update_stores() -> list[list[Any]]:
    """The list that calls of `update_state` are being recorded in, if there is one."""
    return [store for store in (_updates.get(),) if store is not None]


def own_metrics(model: Any) -> list[Any]:
    """Those that the model and its layers hold as attributes, and that have the user's code in them."""
    held = (leaf for layer in keras_layers.layers_of(model) for leaf in leaves(list(vars(layer).values())))
    metrics = {id(m): m for m in held if "Metric" in keras_class_names(m) and not compiling.is_compile_state(m)}
    return [m for m in metrics.values() if not is_built_in(type(m)) or _averages_own_function(m)]


@contextlib.contextmanager
def recorded(model: Any) -> Iterator[list[Any]]:
    """For a trace of a step. Gives the calls of `update_state`, each as (metric, args, kwargs, masks)."""
    updates: list[Any] = []
    token = _updates.set(updates)
    with contextlib.ExitStack() as stack:
        stack.callback(_updates.reset, token)
        for metric in own_metrics(model):
            pending = functools.partial(_Pending, metric)
            stack.enter_context(_replaced(metric, update_state=_recorder(metric), result=pending))
        name = stepping.metrics_container_name(model)
        container = vars(model)[name]
        if container is not None and of_keras_3(model):
            results = lambda: {"compiled metrics": _Pending(container)}
            stack.enter_context(_replaced(container, update_state=_recorder(container), result=results))
        elif container is not None:
            listed = types.SimpleNamespace(name="compiled metrics", result=functools.partial(_Pending, container))
            listed.update_state = lambda *_, **__: None  # As in tf-keras, only the container updates them.
            stand_in = types.SimpleNamespace(update_state=_recorder(container), metrics=[listed])
            stack.enter_context(_replaced(model, **{name: stand_in}))
        yield updates


def _averages_own_function(metric: Any) -> bool:
    return keras_layers.averages_a_function(metric) and not is_built_in(vars(metric)[keras_layers.METRIC_FUNCTION])


def _recorder(metric: Any) -> Callable[..., None]:
    def update_state(*args: Any, **kwargs: Any) -> None:
        masks = list(map(keras_layers.mask_of, tf.nest.flatten((args, kwargs))))
        update_stores()[0].append((_Pending(metric), args, kwargs, masks))

    update_state.autograph_info__ = None  # type: ignore[attr-defined]
    return update_state


@contextlib.contextmanager
def _replaced(holder: Any, **attributes: Any) -> Iterator[None]:
    own = vars(holder)
    before = {name: own[name] for name in attributes if name in own}
    own.update(attributes)
    try:
        yield
    finally:
        for name in attributes:
            del own[name]
        own.update(before)


def _make_function(model: Any, force: bool = False, *, mode: str) -> Any:
    if force or getattr(model, f"{mode}_function") is None:
        vars(model)[f"{mode}_function"] = _StepFunction(model, f"{mode}_step")
    return getattr(model, f"{mode}_function")


class _StepFunction:
    """What `fit` and `evaluate` call with their iterator."""

    def __init__(self, model: Any, name: str) -> None:
        self._model, self._name = model, name
        #: What each trace returned. A function's outputs can only be tensors, so their key is an index into this.
        self._layouts: list[Any] = []
        step = self._step
        if model.jit_compile:
            step = tf.function(step, autograph=False, jit_compile=True, reduce_retracing=True)
        run = lambda data: model.distribute_strategy.run(step, (data,))
        self._run = tf.function(run, autograph=False, reduce_retracing=True)

    def __call__(self, iterator: Iterator[Any]) -> dict[str, Any]:
        logs = self._one_step(next(iterator))
        for _, data in zip(range(stepping.steps_per_execution(self._model) - 1), iterator):
            logs = self._one_step(data)
        return self._with_results(stepping.logs_of_all_replicas(self._model, logs[0]), logs[1])

    def _step(self, data: Any) -> dict[int, list[tf.Tensor]]:
        data = tf.nest.map_structure(lambda x: None if isinstance(x, tf.experimental.Optional) else x, data)
        with recorded(self._model) as updates:
            logs = training.traceable_step(self._model, self._name)(data)
        layout = tf.nest.map_structure(lambda x: tf.convert_to_tensor(x) if tf.is_tensor(x) else x, (logs, updates))
        form = str(tf.nest.map_structure(_form, layout))
        # The replicas of one trace must return the same key.
        if not self._layouts or self._layouts[-1][0] != form:
            self._layouts.append((form, layout))
        return {len(self._layouts) - 1: [leaf for leaf in tf.nest.flatten(layout) if tf.is_tensor(leaf)]}

    def _one_step(self, data: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        """The logs that the step computed, and all of its logs in their order."""
        ((index, tensors),) = self._run(data).items()
        _, layout = self._layouts[index]
        remaining = iter(tensors)
        logs, updates = tf.nest.map_structure(lambda leaf: next(remaining) if tf.is_tensor(leaf) else leaf, layout)
        for share in self._model.distribute_strategy.experimental_local_results(updates):
            with training.as_one_replica(self._model):
                for pending, args, kwargs, masks in share:
                    _update(pending.metric, args, kwargs, masks)
        stepping.count_step(self._model, self._name)
        return {key: value for key, value in logs.items() if not isinstance(value, _Pending)}, logs

    def _with_results(self, computed: dict[str, Any], logs: dict[str, Any]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in logs.items():
            found.update(_results(key, value.metric) if isinstance(value, _Pending) else {key: computed[key]})
        return found


def _form(leaf: Any) -> Any:
    return "tensor" if tf.is_tensor(leaf) else id(leaf.metric) if isinstance(leaf, _Pending) else leaf


def _update(metric: Any, args: Any, kwargs: Any, masks: list[Any]) -> None:
    arguments = tf.nest.flatten((args, kwargs))
    batches = [x for x in arguments if tf.is_tensor(x) and x.shape.rank]
    if not batches or any(x.shape[0] for x in batches):  # The last batch can leave a replica with nothing.
        for argument, mask in zip(arguments, masks):
            keras_layers.set_mask(argument, mask)
        metric.update_state(*args, **kwargs)


def _results(key: str, metric: Any) -> dict[str, Any]:
    if "MetricsContainer" in keras_class_names(metric):
        return {name: value for inner in metric.metrics for name, value in _results(inner.name, inner).items()}
    result = metric.result()
    return result if isinstance(result, dict) else {key: result}
