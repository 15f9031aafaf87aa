"""Lets a dataset follow Python state. Its graph runs no Python, so the state is read whenever a pass over it starts."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from tfrewrite._tf import data as internals
from tfrewrite.engine.runtime import followed
from tfrewrite.report import warning

_REFRESHES = "_tfrewrite_refreshes"
_WARNED = "_tfrewrite_warned"


def refreshing(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """The same object. It, and what its methods make of it, now bring what they follow up to date for each pass."""
    if not hasattr(dataset, _REFRESHES) and any(_followed_by(dataset)):
        dataset.__class__ = _refreshing_class(dataset.__class__)
    return dataset


def _refresh(dataset: tf.data.Dataset) -> None:
    values = list(_followed_by(dataset))
    for value in values:
        value.refresh()
    # By convention, a name in capitals is a constant.
    names = [name for value in values for name in value.names if not name.rpartition(".")[2].isupper()]
    if names and _WARNED not in vars(dataset) and dataset.cardinality() == tf.data.INFINITE_CARDINALITY:
        vars(dataset)[_WARNED] = True
        warning.warn(
            f"This dataset reads {followed.listed(names)} when a pass starts, and its pass never ends. "
            "To follow a change between epochs, leave out `repeat`, or keep the value in a tf.Variable."
        )


@functools.cache
def _refreshing_class(base: Any) -> type:
    def passing_it_on(method: Callable[..., Any]) -> Callable[..., Any]:
        @tf.autograph.experimental.do_not_convert
        @functools.wraps(method)
        def call(*args: Any, **kwargs: Any) -> Any:
            result = method(*args, **kwargs)
            return refreshing(result) if isinstance(result, tf.data.Dataset) else result

        return call

    def start_a_pass(dataset: tf.data.Dataset) -> Any:
        if tf.executing_eagerly():
            _refresh(dataset)
        return base.__iter__(dataset)

    public = {name: inspect.getattr_static(base, name) for name in dir(tf.data.Dataset) if not name.startswith("_")}
    methods = {name: passing_it_on(method) for name, method in public.items() if inspect.isfunction(method)}
    return type(base)(base.__name__, (base,), {**methods, "__iter__": start_a_pass, _REFRESHES: True})


def _followed_by(dataset: tf.data.Dataset) -> Iterator[followed.Followed]:
    waiting, seen = [dataset], set()
    while waiting:
        step = waiting.pop()
        if id(step) not in seen:
            seen.add(id(step))
            waiting += internals.inputs(step)
            for function in internals.functions(step):
                yield from followed.in_function(function.graph)
