"""Keras's own layers that compute something else when they are traced with an open size."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tfrewrite._keras import layers as keras_layers

REASON = "Keras 3 takes the batch size for the number of steps where that is open"


def repaired_call(layer: Any, args: Sequence[Any]) -> Callable[..., Any] | None:
    """What stands in for the layer's `call` on these arguments; None if that is right as it is."""
    if not keras_layers.is_time_distributed(layer):
        return None
    is_open = args and tf.is_tensor(args[0]) and (args[0].shape.rank or 0) > 1 and args[0].shape[1] is None
    return functools.partial(_over_time, layer.layer) if is_open else None


def _over_time(layer: Any, inputs: tf.Tensor, training: Any = None, mask: Any = None) -> tf.Tensor:
    options = {"training": training} if keras_layers.call_takes_training(layer) else {}
    given = (inputs, mask) if keras_layers.call_takes_mask(layer) and mask is not None else (inputs,)
    if training:  # Each step has its own batch statistics.
        step = lambda parts: layer.call(parts[0], **dict(zip(["mask"], parts[1:])), **options)
        return _swapped(tf.vectorized_map(step, tuple(map(_swapped, given))))
    merged = [_with_leading(x, [-1], 2) for x in given]
    outputs = layer.call(merged[0], **dict(zip(["mask"], merged[1:])), **options)
    return _with_leading(outputs, tf.unstack(tf.shape(inputs)[:2]), 1)


def _swapped(x: tf.Tensor) -> tf.Tensor:
    return tf.transpose(x, [1, 0, *range(2, x.shape.rank)])


def _with_leading(x: tf.Tensor, sizes: list[Any], replaced: int) -> tf.Tensor:
    rest = [tf.shape(x)[axis] if size is None else size for axis, size in enumerate(x.shape)][replaced:]
    return tf.reshape(x, [*sizes, *rest])
