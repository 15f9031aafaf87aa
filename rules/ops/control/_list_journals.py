"""Loops that fill a list without copying it on every pass.

TFLite copies each loop variable on each pass, so a loop that carries its whole output costs the square of its length.
Here the writes are only recorded. An inner loop records a short run of them, an outer one joins the runs, and the
list is written once, at the end. With runs of about √n passes, n writes cost n√n.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from tfrewrite.extend import Graph, Node, rebuild
from tfrewrite_rules._counting import LOOPS, source
from tfrewrite_rules.ops.control._dense_lists import Dense, encoded, scattered

Run = Callable[[Graph, Sequence[Any]], list[Any]]
_WRITES = ("TensorListSetItem", "TensorListPushBack")
_SHORTEST_RUN = 16


class Journal(NamedTuple):
    """The writes that a list has yet to get. Both arrays start with a zero, since TFLite's loops fail on empty ones."""

    #: The list's length with them.
    length: tf.Tensor
    #: For each write, its index and then its element's encoded shape.
    headers: tf.Tensor
    #: The flat elements, end to end.
    values: tf.Tensor

    def written(self, index: tf.Tensor, item: tf.Tensor) -> "Journal":
        header = tf.concat([[index], encoded(tf.shape(item))], 0)
        return self._extended(tf.maximum(self.length, index + 1), header[None], tf.reshape(item, [-1]))

    def followed_by(self, later: "Journal") -> "Journal":
        return self._extended(later.length, later.headers[1:], later.values[1:])

    def _extended(self, length: tf.Tensor, headers: tf.Tensor, values: tf.Tensor) -> "Journal":
        return Journal(length, tf.concat([self.headers, headers], 0), tf.concat([self.values, values], 0))


def journalled(node: Node, inputs: list[Any], run: Run) -> list[Any] | None:
    """The outputs of a loop. None if it has no list that it only writes."""
    items = _write_only_lists(node, inputs) if node.type in LOOPS else {}
    if not items:
        return None
    condition, first = node.bodies[0], next(iter(items))

    def afresh(state: Sequence[Any]) -> list[Any]:
        return [_empty(value.length, items[i]) if i in items else value for i, value in enumerate(state)]

    def outer(body: Graph, state: Sequence[Any]) -> list[Any]:
        if body is condition:
            return run(body, state)
        limit = _SHORTEST_RUN + tf.cast(tf.sqrt(tf.cast(tf.shape(state[first].headers)[0], tf.float32)), tf.int32)

        def inner(body: Graph, state: Sequence[Any]) -> list[Any]:
            outputs = run(body, state)
            return [outputs[0] & (tf.shape(state[first].headers)[0] < limit)] if body is condition else outputs

        after = rebuild(node, afresh(state), inner)
        return [state[i].followed_by(value) if i in items else value for i, value in enumerate(after)]

    final = rebuild(node, afresh(inputs), outer)
    return [_applied(inputs[i], value, items[i]) if i in items else value for i, value in enumerate(final)]


def _write_only_lists(loop: Node, inputs: list[Any]) -> dict[int, Any]:
    """By position, the lists that each pass writes once and never reads, each with the value that is written."""
    condition, body = loop.bodies
    # The condition is evaluated twice at the start of each run.
    is_pure = all(not node.stateful or node.type == "ReadVariableOp" for node in condition.walk())
    if not is_pure or condition.outputs[0].dtype != tf.bool or condition.outputs[0].shape.rank != 0:
        return {}
    items = {}
    for i in (i for i, held in enumerate(inputs) if isinstance(held, Dense)):
        write = source(body.outputs[i]).node
        if write is None or write.type not in _WRITES or source(write.inputs[0]) is not body.inputs[i]:
            continue
        forms = {condition.inputs[i], body.inputs[i], write.outputs[0]}
        users = {n for g in loop.bodies for n in g.nodes if any(source(value) in forms for value in n.inputs)}
        only_written = all(user is write or user.type in ("Identity", "TensorListLength") for user in users)
        returned_once = sum(source(value) in forms for value in body.outputs) == 1
        item = write.inputs[-1]
        # A recurrent layer that returns only its last output writes that again and again to a list of one.
        in_one_place = write.type == "TensorListSetItem" and tf.get_static_value(write.inputs[1].tensor) is not None
        if only_written and returned_once and item.shape.rank is not None and not in_one_place:
            items[i] = item
    return items


def _empty(length: tf.Tensor, item: Any) -> Journal:
    return Journal(length, tf.zeros([1, item.shape.rank + 2], tf.int32), tf.zeros([1], item.dtype))


def _applied(held: Dense, journal: Journal, item: Any) -> Dense:
    # Each element is a whole number of blocks, and a gather of those is much faster than one of single values.
    block = math.prod(size for size in item.shape if size)
    headers = journal.headers
    written = tf.minimum(headers[:, 1:2], 1)
    counts = tf.reduce_prod(tf.concat([written, headers[:, 2:] - 1], 1) if item.shape.rank else written, 1) // block
    blocks = tf.reshape(tf.pad(journal.values, [[block - 1, 0]]), [-1, block])
    width = tf.maximum(tf.reduce_max(counts), 1)
    steps = tf.range(width)[None]
    sources = tf.where(steps < counts[:, None], tf.cumsum(counts, exclusive=True)[:, None] + steps + 1, 0)
    values = tf.reshape(tf.gather(blocks, sources), [-1, width * block])
    return scattered(held, Dense(values, headers[:, 1:]), headers[1:, 0])
