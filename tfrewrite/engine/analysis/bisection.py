"""Finds the few graphs that fail among many, with far fewer trials than there are graphs."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import tensorflow as tf

from tfrewrite.engine.graph import Graph
from tfrewrite.engine.reading import trace
from tfrewrite.engine.replay import Replay

T = TypeVar("T")
# So few are quicker to try one by one.
_FEW = 3


def suspects(items: Sequence[T], all_pass: Callable[[Sequence[T]], bool]) -> Iterator[T]:
    """The items that must be tried alone. Each group that doesn't pass as a whole is halved."""
    if len(items) <= _FEW:
        yield from items
    elif not all_pass(items):
        yield from suspects(items[: len(items) // 2], all_pass)
        yield from suspects(items[len(items) // 2 :], all_pass)


def side_by_side(graphs: Sequence[Graph]) -> Graph:
    """One graph with the inputs and outputs of all, in which none feeds another."""

    def each(*tensors: tf.Tensor) -> list[tf.Tensor]:
        rest = iter(tensors)
        return [y for graph in graphs for y in Replay().run(graph, list(itertools.islice(rest, len(graph.inputs))))]

    return trace(each, [spec for graph in graphs for spec in graph.specs])
