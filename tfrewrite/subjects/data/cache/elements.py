"""Every element that a dataset can ever give, once each: the arguments that a cache must be filled for."""

from __future__ import annotations

from dataclasses import dataclass, replace

import tensorflow as tf

from tfrewrite._tf import data as internals
from tfrewrite.engine.analysis.dependence import dependents
from tfrewrite.engine.graph import Graph, Value
from tfrewrite.engine.reading import trace
from tfrewrite.report.errors import Decline
from tfrewrite.subjects.data import probe

_REORDER = ("Shuffle", "Repeat")
_PASS_ON = ("Cache", "Snapshot", "Prefetch", "AssertCardinality")
_SELECT = ("Take", "Skip", "Shard", "Filter", "TakeWhile")
_ONE_BY_ONE = ("Options", "IgnoreErrors", "Restructured", "Unbatch", "Concatenate", "Unique")


@dataclass(frozen=True)
class Elements:
    dataset: tf.data.Dataset
    #: The positions, in a flat element, of the tensors that depend on a random draw.
    random: frozenset[int] = frozenset()
    #: Whether the real dataset gives them in other orders, so that what it groups or picks differs between epochs.
    reordered: bool = False
    #: For batches that each epoch regroups: some from another epoch, which must need nothing new.
    in_another_order: tf.data.Dataset | None = None


def of(dataset: tf.data.Dataset) -> Elements:
    """Raises `Decline`."""
    found = _of(dataset)
    if found.dataset.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise Decline("its source never ends")
    return found


def from_draws(graph: Graph, random_inputs: frozenset[int]) -> set[Value]:
    # Keras keeps a layer's seed in a variable, which each draw assigns.
    assigned = {node.inputs[0] for node in graph.walk() if node.type.startswith("Assign")}
    drawing = (node for node in graph.walk() if "seed2" in node.raw_attrs or node.type.startswith("Rng"))
    drawn = [value for node in drawing for value in node.outputs]
    return dependents(graph, [*drawn, *assigned, *(graph.inputs[i] for i in random_inputs)])


def _of(dataset: tf.data.Dataset) -> Elements:
    kind, old = internals.kind(dataset), internals.inputs(dataset)
    if kind == "Random":
        return Elements(tf.data.Dataset.random(0), frozenset({0}))
    if probe.own_callbacks(dataset):
        raise Decline("a step before it still calls Python")
    inputs = list(map(_of, old))
    if not inputs:
        return Elements(dataset)
    first = inputs[0]
    if kind in _REORDER:
        return replace(first, reordered=True)
    if kind in _PASS_ON or (
        kind in _SELECT and (first.reordered or first.random or _outputs_that_draw(dataset, first))
    ):
        return first
    if kind == "Scan" and first.reordered:
        raise Decline("its source never ends, or depends on an order that changes")
    if not internals.can_rebuild(dataset):
        raise Decline(f"the elements of the {kind}Dataset before it can't be listed")
    rebuilt = internals.rebuild(dataset, [one.dataset for one in inputs])
    everything = frozenset(range(len(internals.flat_specs(dataset.element_spec))))
    reordered = any(one.reordered for one in inputs)
    if kind == "Zip":
        return _zipped(rebuilt, inputs, everything)
    if kind in _SELECT:
        return replace(first, dataset=rebuilt)
    if kind in ("Map", "ParallelMap"):
        return Elements(rebuilt, _outputs_that_draw(dataset, first), reordered)
    if internals.takes_elements(dataset) and kind != "MapAndBatch":
        return Elements(rebuilt, everything if _outputs_that_draw(dataset, first) else frozenset(), reordered)
    if kind in _ONE_BY_ONE:
        return Elements(rebuilt, frozenset().union(*(one.random for one in inputs)), reordered)
    # What is left groups its input's elements, and the order decides which meet.
    return Elements(rebuilt, everything if reordered or any(one.random for one in inputs) else frozenset(), reordered)


def _outputs_that_draw(dataset: tf.data.Dataset, source: Elements) -> frozenset[int]:
    if not internals.takes_elements(dataset):
        return frozenset()
    graph = trace(internals.functions(dataset)[0], internals.flat_specs(internals.inputs(dataset)[0].element_spec))
    random = from_draws(graph, source.random)
    return frozenset(i for i, value in enumerate(graph.outputs) if value in random)


def _zipped(rebuilt: tf.data.Dataset, inputs: list[Elements], everything: frozenset[int]) -> Elements:
    random, start, sources = set[int](), 0, 0
    for one in inputs:
        width = len(internals.flat_specs(one.dataset.element_spec))
        random.update(start + i for i in one.random)
        start, sources = start + width, sources + (len(one.random) < width)
    reordered = any(one.reordered for one in inputs)
    return Elements(rebuilt, everything if reordered and sources > 1 else frozenset(random), reordered)
