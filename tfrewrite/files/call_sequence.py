"""Checks a TFLite model that keeps state: over many calls, each of which sees what the earlier ones wrote."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping

import tensorflow as tf

from tfrewrite.driver.program import Export
from tfrewrite.engine.graph import Graph
from tfrewrite.engine.reading import trace
from tfrewrite.engine.sandbox import Arrays, Harmless, Result, on_cpu
from tfrewrite.verify.compare import Tolerance
from tfrewrite.verify.pair import Pair, with_nans_of

ROUNDS = 3


def check(
    exports: Mapping[str, Export], call: Callable[[str, Arrays], Result], tolerance_of: Callable[[Graph], Tolerance]
) -> int:
    """Calls the signatures in turn, and returns how many calls agreed. Raises `Disagreement`.

    The reference is one function that makes all those calls of the original.
    """
    calls = [
        (key, export.program.graph, export.program.samples[turn % len(export.program.samples)])
        for turn in range(ROUNDS)
        for key, export in exports.items()
        if export.program.samples
    ]
    # State has the batch size of the first call, where that is open.
    first = {key: sample for key, _, sample in reversed(calls)}
    calls = [(key, graph, sample if _same_shapes(sample, first[key]) else first[key]) for key, graph, sample in calls]

    def all_calls(*tensors: tf.Tensor) -> list[tf.Tensor]:
        remaining = iter(tensors)
        return [y for _, graph, x in calls for y in Harmless().run(graph, list(itertools.islice(remaining, len(x))))]

    with on_cpu():
        original = trace(all_calls, [spec for _, graph, _ in calls for spec in graph.specs])
    pair = Pair(original, original, tolerance_of(original))
    inputs = [x for _, _, sample in calls for x in sample]
    if not calls or not pair.valid([inputs]):
        return 0
    result = Result([y for key, _, sample in calls for y in call(key, sample).outputs])
    pair.error(with_nans_of(pair.expected(inputs), result), inputs, with_state=False)
    return len(calls)


def _same_shapes(sample: Arrays, other: Arrays) -> bool:
    return [x.shape for x in sample] == [x.shape for x in other]
