"""Keras's random layers in a dataset's callback. Their seeds become draws of the graph, so they change no state."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from tfrewrite.engine.rule import note
from tfrewrite.engine.runtime import generators
from tfrewrite.lift.context import on_host
from tfrewrite.report.errors import Decline


@contextlib.contextmanager
def seeded_by_the_graph(function: Any) -> Iterator[None]:
    """Goes around a call of TensorFlow code. It does nothing unless that is a Keras 3 layer with a seed generator."""
    keras = sys.modules.get("keras")
    is_layer = on_host() and keras is not None and isinstance(function, keras.layers.Layer)
    seeds = {id(v): v for v in function.variables if v.name == "seed_generator_state"} if is_layer else {}
    if keras is None or not seeds:
        yield
        return
    note("the `seed` of a Keras layer is not used; call tf.random.set_seed before fix to repeat the draws")
    for variable in seeds.values():
        generators.found_state(variable.value)
    drawn = [(v, tf.cast(tf.random.uniform([2], 0, 2**30, tf.int32), v.dtype)) for v in seeds.values()]
    with keras.StatelessScope(drawn) as scope:
        yield
    if scope.state_mapping.keys() - seeds.keys():
        raise Decline("the layer changes its weights; move that out of the callback")
