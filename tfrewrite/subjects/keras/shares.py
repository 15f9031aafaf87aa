"""A replica may get no rows of the last batch. A metric that scores whole batches must not count that share."""

from __future__ import annotations

import functools
from typing import Any

import tensorflow as tf

from tfrewrite._keras import layers as keras_layers
from tfrewrite._keras import stepping
from tfrewrite.subjects.keras.host_metrics import own_metrics
from tfrewrite.subjects.keras.part import Part

_GUARDED = "skips_empty_shares"


def skip_empty(model: Any) -> None:
    """For the model's mended metrics. Keras makes those of `compile` only when it first sees a batch."""
    for metric in own_metrics(model):
        _guard(metric)
    container = vars(model).get(stepping.metrics_container_name(model))
    if container is None:
        return

    def build(*args: Any, **kwargs: Any) -> None:
        type(container).build(container, *args, **kwargs)
        for metric in container.metrics:
            _guard(metric)

    vars(container)["build"] = tf.autograph.experimental.do_not_convert(build)


def _guard(metric: Any) -> None:
    update, function = metric.update_state, vars(metric).get(keras_layers.METRIC_FUNCTION)
    if hasattr(update, _GUARDED) or not any(isinstance(part, Part) for part in (update, function)):
        return

    @tf.autograph.experimental.do_not_convert
    @functools.wraps(update, updated=())
    def update_state(*args: Any, **kwargs: Any) -> Any:
        tensors = [x for x in tf.nest.flatten((args, kwargs)) if isinstance(x, tf.Tensor) and x.shape.rank]
        if not tensors or tensors[0].shape[0]:
            return update(*args, **kwargs)
        before = [(variable, tf.identity(variable)) for variable in _of_one_replica(metric)]
        result = update(*args, **kwargs)
        for variable, value in before:
            variable.assign(tf.where(tf.shape(tensors[0])[0] > 0, variable, value))
        return result

    setattr(update_state, _GUARDED, True)
    vars(metric)["update_state"] = update_state


def _of_one_replica(metric: Any) -> list[tf.Variable]:
    """The variables that each replica keeps for itself, as Keras makes a metric's."""
    variables = [v if isinstance(v, tf.Variable) else v.value for v in metric.variables]
    return [
        v for v in variables if v.synchronization == tf.VariableSynchronization.ON_READ and v.shape.is_fully_defined()
    ]
