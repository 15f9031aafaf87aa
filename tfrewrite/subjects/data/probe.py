"""Looks into a dataset without changing it: where its Python is, and what its first elements are."""

from __future__ import annotations

import contextlib
from typing import Any

import tensorflow as tf

from tfrewrite._tf import data as internals
from tfrewrite.engine.sandbox import Arrays, as_array
from tfrewrite.targets.host import CALLBACKS

EXAMPLES = 6
_SHUFFLED = 100_000
# Reading through these would write files, or start work in the background.
_LEFT_OUT = ("Cache", "Snapshot", "Prefetch")


def callbacks_in(definition: Any) -> set[str]:
    """The types of the callback ops in a `GraphDef`, its functions included."""
    nodes = [*definition.node, *(node for function in definition.library.function for node in function.node_def)]
    return {node.op for node in nodes} & CALLBACKS


def own_callbacks(dataset: tf.data.Dataset) -> set[str]:
    """Those in the functions of the dataset's last step."""
    return {op for function in internals.functions(dataset) for op in callbacks_in(function.graph.as_graph_def())}


def enclosed_datasets(dataset: tf.data.Dataset) -> list[tf.Tensor]:
    """Datasets that the last step holds only as handles, so that their steps can't be walked."""
    handles = [
        x for function in internals.functions(dataset) for x in function.captured_inputs if x.dtype == tf.variant
    ]
    of_datasets = any(isinstance(spec, tf.data.DatasetSpec) for spec in internals.leaves(dataset.element_spec))
    if not internals.inputs(dataset) and (of_datasets or internals.kind(dataset) == "Variant"):
        handles.append(tf.data.experimental.to_variant(dataset))
    return handles


def examples(dataset: tf.data.Dataset) -> list[Arrays]:
    """A few elements as flat arrays. The dataset's next epoch stays the one that it would have been."""
    harmless = _harmless(dataset)
    return [] if harmless is None else first_elements(harmless, EXAMPLES)


def first_elements(dataset: tf.data.Dataset, count: int) -> list[Arrays]:
    if any(spec.dtype in (tf.variant, tf.resource) for spec in internals.flat_specs(dataset.element_spec)):
        return []
    found: list[Arrays] = []
    elements = iter(dataset)
    for _ in range(count):
        # A later step may be there to ignore the elements that fail.
        with contextlib.suppress(StopIteration, tf.errors.OpError):
            found.append([as_array(x) for x in internals.flat_tensors(dataset.element_spec, next(elements))])
    return found


def _harmless(dataset: tf.data.Dataset) -> tf.data.Dataset | None:
    """A dataset of the same kind of elements that shares no state with this one, writes nothing and runs no Python."""
    kind, old = internals.kind(dataset), internals.inputs(dataset)
    if kind == "Random":
        return tf.data.Dataset.random(0)
    new = [_harmless(source) for source in old]
    inputs = [source for source in new if source is not None]
    if len(inputs) < len(old) or own_callbacks(dataset):
        return None
    if kind == "Shuffle":  # Examples from all over are better, where filling the buffer costs little.
        return inputs[0].shuffle(_SHUFFLED, 0) if _is_small_list(old[0]) else inputs[0]
    if kind in _LEFT_OUT:
        return inputs[0]
    if all(a is b for a, b in zip(inputs, old)):
        return dataset
    return internals.rebuild(dataset, inputs) if internals.can_rebuild(dataset) else None


def _is_small_list(dataset: tf.data.Dataset) -> bool:
    scalars = all(spec.shape.rank == 0 for spec in internals.flat_specs(dataset.element_spec))
    return scalars and internals.kind(dataset) in ("TensorSlice", "Range")
