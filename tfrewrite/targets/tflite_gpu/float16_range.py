"""Finds the values of a graph that float16 can't hold."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.engine.graph import Graph
from tfrewrite.engine.sandbox import Arrays, Harmless, Sandbox
from tfrewrite.report.notes import Caution

_LARGEST = float(np.finfo(np.float16).max)
_SMALLEST = float(np.finfo(np.float16).smallest_subnormal)
_PLACES_SHOWN = 3


def warnings(graph: Graph, samples: Sequence[Arrays]) -> list[str]:
    """A tensor is too small only if all of it is: beside larger values, a tiny one that becomes zero does no harm."""
    computed = [value for node in graph.nodes if node.type != "Identity" for value in node.outputs if value.used]
    values = [value for value in (*graph.inputs, *computed) if value.dtype.is_floating]
    if not values:
        return []

    class Measuring(Harmless):
        def run(self, part: Graph, arguments: Sequence[Any], handles: Any = None) -> list[Any]:
            outputs = super().run(part, arguments, handles)
            return [tf.stack([_largest(self.values[value]) for value in values])] if part is graph else outputs

    run = Sandbox(graph).runner(Measuring())
    sizes = np.max([run(sample).outputs[0] for sample in samples], axis=0)
    found: list[str] = []
    for outside, limit, fate in (
        (sizes > _LARGEST, f"above {_LARGEST:g}", "infinite"),
        ((sizes > 0) & (sizes < _SMALLEST / 2), f"below {_SMALLEST:.0e}", "zero"),
    ):
        places: dict[str, float] = {}
        for value, size in ((values[i], sizes[i]) for i in np.flatnonzero(outside)):
            places.setdefault(value.node.origin.location if value.node else f"input {values.index(value)}", size)
        if places:
            shown = ", ".join(f"{place} ({size:.1e})" for place, size in list(places.items())[:_PLACES_SHOWN])
            more = f" and {len(places) - _PLACES_SHOWN} more" if len(places) > _PLACES_SHOWN else ""
            found.append(
                Caution(
                    f"values leave float16's range at {shown}{more}. Phones compute in float16 by default, where "
                    f"what is {limit} becomes {fate}; rescale, or turn off the delegate's loss of precision"
                )
            )
    return found


def _largest(x: tf.Tensor) -> tf.Tensor:
    sizes = tf.abs(tf.cast(x, tf.float32))
    return tf.reduce_max(tf.where(tf.math.is_finite(sizes), sizes, 0.0))
