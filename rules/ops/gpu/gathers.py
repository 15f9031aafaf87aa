"""Gathers and scatters in the forms that TFLite's GPU delegates run. They gather by a vector, and never scatter."""

import math
from typing import Any

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Node
from tfrewrite_rules._samples import integers, normal
from tfrewrite_rules._shapes import constant
from tfrewrite_rules.ops.gpu._blocks import (
    STATIC,
    binary,
    chosen,
    joined,
    limited,
    picked,
    positions,
    sample,
    shaped,
    sizes,
)

_REDUCTIONS = {"Sum": tf.reduce_sum, "Prod": tf.reduce_prod, "Max": tf.reduce_max, "Min": tf.reduce_min}
_ROWS = np.array([[2], [0], [2]], "int32")


@tfrewrite.rule(
    ["Gather", "GatherV2", "ResourceGather"],
    targets=STATIC,
    samples=sample(lambda x, i: tf.gather(x, i, axis=2, batch_dims=1), normal(2, 3, 4, 2), integers(0, 4, 2, 2, 3)),
)
def gpu_gather(x: tf.Tensor, indices: tf.Tensor, axis: tf.Tensor | None = None, *, node: Node) -> tf.Tensor:
    """Gathers by flattened indices, with an offset for each batch."""
    x, batch_dims = _read(x, node), node.attrs.get("batch_dims", 0)
    shape, count = sizes(x), math.prod(sizes(indices))
    batch_dims += len(sizes(indices)) * (batch_dims < 0)
    at = batch_dims if axis is None else int(constant(axis, "axis")) % len(shape)
    batches, outer, inner = (math.prod(part) for part in (shape[:batch_dims], shape[batch_dims:at], shape[at + 1 :]))
    if batches == 1:
        return shaped(picked(x, at, shaped(_int32(indices), [count])), sizes(node.outputs[0]))
    offsets = np.arange(batches * outer, dtype="int32").reshape(batches, outer, 1) * shape[at]
    rows = binary(tf.add, shaped(_int32(indices), [batches, 1, count // batches]), offsets)
    flat = shaped(x, [batches * outer * shape[at], inner])
    return shaped(picked(flat, 0, shaped(rows, [outer * count])), sizes(node.outputs[0]))


@tfrewrite.rule(
    ["GatherNd", "ResourceGatherNd"],
    targets=STATIC,
    samples=sample(tf.gather_nd, normal(3, 4, 2), integers(0, 3, 2, 3, 2)),
)
def gpu_gather_nd(x: tf.Tensor, indices: tf.Tensor, *, node: Node) -> tf.Tensor:
    """Gathers rows by their flat positions."""
    x = _read(x, node)
    rows, table = _flat_rows(indices, sizes(x))
    return shaped(picked(shaped(x, table), 0, rows), sizes(node.outputs[0]))


@tfrewrite.rule("OneHot", targets=STATIC, samples=sample(lambda i: tf.one_hot(i, 4, axis=1), integers(-1, 4, 2, 3)))
def gpu_one_hot(
    indices: tf.Tensor, depth: tf.Tensor, on: tf.Tensor, off: tf.Tensor, *, axis: int, node: Node
) -> tf.Tensor:
    """Compares the indices with each position."""
    shape = sizes(indices)
    axis %= len(shape) + 1
    spread = shaped(_int32(indices), [1, math.prod(shape[:axis]), 1, math.prod(shape[axis:])])
    hits = tf.equal(spread, positions(int(constant(depth, "depth")), 2, "int32"))
    return shaped(chosen(hits, on, off), sizes(node.outputs[0]))


@tfrewrite.rule(
    [f"UnsortedSegment{kind}" for kind in _REDUCTIONS],
    targets=STATIC,
    samples=sample(lambda x, i: tf.math.unsorted_segment_prod(x, i, 4), normal(5, 2), integers(-1, 3, 5)),
)
def gpu_segments(x: tf.Tensor, ids: tf.Tensor, count: tf.Tensor, *, node: Node) -> tf.Tensor:
    """Reduces, for each segment, the rows that are its own."""
    kind = node.type.removeprefix("UnsortedSegment")
    neutral = {"Sum": 0, "Prod": 1, "Max": x.dtype.min, "Min": x.dtype.max}[kind]
    rows, result = shaped(_int32(ids), [math.prod(sizes(ids))]), sizes(node.outputs[0])
    return shaped(_combined(kind, rows, x, [result[0], math.prod(result[1:])], neutral), result)


@tfrewrite.rule("ScatterNd", targets=STATIC, samples=sample(lambda x: tf.scatter_nd(_ROWS, x, [4, 2]), normal(3, 2)))
def gpu_scatter_nd(indices: tf.Tensor, updates: tf.Tensor, shape: tf.Tensor, *, node: Node) -> tf.Tensor:
    """Sums, for each row, the updates that are its own."""
    result = sizes(node.outputs[0])
    rows, table = _flat_rows(indices, result)
    return shaped(_combined("Sum", rows, updates, table, 0), result)


@tfrewrite.rule(
    [f"TensorScatter{kind}" for kind in ("Add", "Sub", "Max", "Min")],
    targets=STATIC,
    samples=sample(tf.tensor_scatter_nd_max, normal(4, 2), _ROWS, normal(3, 2, seed=1)),
)
def gpu_scatter_and_combine(x: tf.Tensor, indices: tf.Tensor, updates: tf.Tensor, *, node: Node) -> tf.Tensor:
    """Reduces, for each row, the updates that are its own, and then applies them."""
    low, high = (-np.inf, np.inf) if x.dtype.is_floating else (x.dtype.min, x.dtype.max)
    apply, kind, neutral = {
        "Add": (tf.add, "Sum", 0),
        "Sub": (tf.subtract, "Sum", 0),
        "Max": (tf.maximum, "Max", low),
        "Min": (tf.minimum, "Min", high),
    }[node.type.removeprefix("TensorScatter")]
    rows, table = _flat_rows(indices, sizes(x))
    return binary(apply, x, shaped(_combined(kind, rows, updates, table, neutral), sizes(x)))


@tfrewrite.rule(
    "TensorScatterUpdate",
    targets=STATIC,
    samples=sample(tf.tensor_scatter_nd_update, normal(4, 2), _ROWS, normal(3, 2, seed=1)),
)
def gpu_scatter_update(x: tf.Tensor, indices: tf.Tensor, updates: tf.Tensor) -> tf.Tensor:
    """Gathers each row from the last update that is its own, or else from the tensor."""
    rows, (height, width) = _flat_rows(indices, sizes(x))
    (count,), known = sizes(rows), tf.get_static_value(rows)
    if known is not None:
        sources: Any = np.arange(height)
        sources[known] = height + np.arange(count)
    else:
        last = _combined("Max", rows, tf.constant(height + np.arange(count, dtype="int32")), [height, 1], -1)
        sources = binary(tf.maximum, shaped(last, [height]), np.arange(height, dtype="int32"))
    return shaped(
        picked(joined([shaped(x, [height, width]), shaped(updates, [count, width])], 0), 0, sources), sizes(x)
    )


@tfrewrite.rule(
    ["DynamicStitch", "ParallelDynamicStitch"],
    targets=STATIC,
    samples=sample(lambda x: tf.dynamic_stitch([[0, 2], [3, 1]], [x, -x]), normal(2, 1, 2, 2, 3)),
)
def gpu_stitch(indices: list[tf.Tensor], parts: list[tf.Tensor], *, node: Node) -> tf.Tensor:
    """Joins the parts, and gathers them in order."""
    rows = np.concatenate([np.ravel(constant(each, "indices")) for each in indices])
    rest = sizes(parts[0])[len(sizes(indices[0])) :]
    sources = np.full(rows.max() + 1, len(rows))
    sources[rows] = np.arange(len(rows))
    tables = [shaped(part, [math.prod(sizes(each)), *rest]) for each, part in zip(indices, parts)]
    return picked(joined([*tables, tf.zeros([1, *rest], parts[0].dtype)], 0), 0, sources)


def _read(x: tf.Tensor, node: Node) -> tf.Tensor:
    return tf.raw_ops.ReadVariableOp(resource=x, dtype=node.attrs["dtype"]) if x.dtype == tf.resource else x


def _int32(indices: tf.Tensor) -> tf.Tensor:
    known = tf.get_static_value(indices)
    return tf.cast(indices, tf.int32) if known is None else tf.constant(np.asarray(known, "int32"))


def _flat_rows(indices: tf.Tensor, shape: list[int]) -> tuple[tf.Tensor, list[int]]:
    """The rows that indices point to, and the shape of the tensor as a table of such rows."""
    *lead, depth = sizes(indices)
    count, table = math.prod(lead), [math.prod(shape[:depth]), math.prod(shape[depth:])]
    strides = np.array([math.prod(shape[axis + 1 : depth]) for axis in range(depth)], "int32")
    known = tf.get_static_value(indices)
    if known is not None:
        return tf.constant((known.reshape(count, depth) @ strides).astype("int32")), table
    flat = shaped(_int32(indices), [1, 1, count, depth])
    return shaped(tf.reduce_sum(binary(tf.multiply, flat, strides), 3, True) if depth > 1 else flat, [count]), table


def _combined(kind: str, rows: tf.Tensor, updates: tf.Tensor, table: list[int], neutral: Any) -> tf.Tensor:
    """For each row of a table, the reduction of the updates that go to it."""
    (count,), (height, width), known = sizes(rows), table, tf.get_static_value(rows)
    fill = tf.constant(neutral, updates.dtype)
    if known is None:
        limited(height, count, width)
        own = tf.equal(shaped(rows, [1, 1, count, 1]), positions(height, 1, "int32"))
        return _REDUCTIONS[kind](chosen(own, shaped(updates, [1, 1, count, width]), fill), 2, True)
    order = np.argsort(known, kind="stable")
    order = order[(known[order] >= 0) & (known[order] < height)]
    turns = np.arange(len(order)) - np.searchsorted(known[order], known[order])
    limited(height, turns.max(initial=0) + 1, width)
    sources = np.full([height, turns.max(initial=0) + 1], count)
    sources[known[order], turns] = order
    padded = joined([shaped(updates, [count, width]), tf.fill([1, width], fill)], 0)
    return _REDUCTIONS[kind](shaped(picked(padded, 0, sources.ravel()), [1, *sources.shape, width]), 2, True)
