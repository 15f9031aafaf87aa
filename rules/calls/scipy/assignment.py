"""The assignment problem, by shortest augmenting paths (Crouse, 2016). Ties are broken as SciPy breaks them."""

import math
from typing import Any, NamedTuple

import tensorflow as tf

import tfrewrite
from tfrewrite.extend.arrays import Masked
from tfrewrite_rules._shapes import dims
from tfrewrite_rules.calls import _padded
from tfrewrite_rules.calls._arguments import double, invalid, known, rejected

_FREE = -1


class _Matching(NamedTuple):
    """The pairs so far, and the dual prices that prove them best."""

    done: tf.Tensor
    column_of: tf.Tensor
    row_of: tf.Tensor
    row_price: tf.Tensor
    column_price: tf.Tensor
    feasible: tf.Tensor


class _Search(NamedTuple):
    """Dijkstra's search from one row for a free column."""

    row: tf.Tensor
    column: tf.Tensor
    length: tf.Tensor
    distance: tf.Tensor
    reached_from: tf.Tensor
    #: Each column's place in the queue that decides ties; negative once it has left.
    queue: tf.Tensor


def _loop(condition: Any, body: Any, state: Any) -> Any:
    def same_shapes(before: Any) -> list[Any]:
        return [tf.nest.map_structure(lambda new, old: tf.ensure_shape(new, old.shape), body(before), before)]

    return tf.while_loop(condition, same_shapes, [tf.nest.map_structure(tf.convert_to_tensor, state)])[0]


def _shortest_path(cost: tf.Tensor, width: Any, matching: _Matching) -> _Search:
    columns = tf.range(dims(cost)[1])
    infinity = tf.constant(math.inf, tf.float64)

    def advance(at: _Search) -> _Search:
        waiting = at.queue >= 0
        through = at.length + tf.gather(cost, at.row) - tf.gather(matching.row_price, at.row) - matching.column_price
        better = waiting & (through < at.distance)
        distance = tf.where(better, through, at.distance)
        length = tf.reduce_min(tf.where(waiting, distance, infinity))
        # Of the nearest columns, the last free one in the queue wins, or else the first.
        merit = tf.where(tf.equal(matching.row_of, _FREE), width + at.queue, width - 1 - at.queue)
        column = tf.argmax(tf.where(waiting & (distance <= length), merit, -1), output_type=tf.int32)
        queue = tf.where(tf.equal(at.queue, tf.reduce_max(at.queue)), tf.gather(at.queue, column), at.queue)
        queue = tf.where(tf.equal(columns, column), -1, queue)
        reached_from = tf.where(better, at.row, at.reached_from)
        return _Search(tf.gather(matching.row_of, column), column, length, distance, reached_from, queue)

    unreached, from_start = tf.fill(dims(columns), infinity), tf.fill(dims(columns), matching.done)
    start = _Search(matching.done, 0, double(0), unreached, from_start, width - 1 - columns)
    return _loop(lambda at: tf.not_equal(at.row, _FREE), advance, start)


def _solved(cost: tf.Tensor, height: Any, width: Any) -> _Matching:
    """Matches each of the first `height` rows to one of the first `width` columns, which are no fewer."""
    rows, columns = (tf.range(size) for size in dims(cost))

    def add_row(matching: _Matching) -> _Matching:
        found = _shortest_path(cost, width, matching)
        feasible, zero = found.length < math.inf, double(0)
        slack = tf.where(feasible & (found.queue < 0) & (columns < width), found.length - found.distance, zero)
        rise = tf.where(matching.column_of >= 0, tf.gather(slack, tf.maximum(matching.column_of, 0)), zero)
        rise = tf.where(feasible & tf.equal(rows, matching.done), found.length, rise)

        def swap(path: tuple[tf.Tensor, ...]) -> tuple[tf.Tensor, ...]:
            column, column_of, row_of = path
            row = tf.gather(found.reached_from, column)
            taken = tf.where(tf.equal(rows, row), column, column_of), tf.where(tf.equal(columns, column), row, row_of)
            return tf.gather(column_of, row), *taken

        _, column_of, row_of = _loop(
            lambda path: path[0] >= 0, swap, (found.column, matching.column_of, matching.row_of)
        )
        prices = matching.row_price + rise, matching.column_price - slack
        return _Matching(matching.done + 1, column_of, row_of, *prices, matching.feasible & feasible)

    free = [tf.fill([size], _FREE) for size in dims(cost)]
    prices = [tf.zeros([size], tf.float64) for size in dims(cost)]
    start = _Matching(0, free[0], free[1], prices[0], prices[1], True)
    return _loop(lambda matching: matching.done < height, add_row, start)


@tfrewrite.translates("scipy.optimize.linear_sum_assignment", masked=True, padded=_padded.assignment)
def linear_sum_assignment(cost_matrix: Any, maximize: bool = False) -> tuple[Any, ...]:
    """The same pairs as SciPy's, for square and rectangular costs, infinite ones included."""
    picked = cost_matrix.compacted() if isinstance(cost_matrix, Masked) else None
    cost = double(cost_matrix if picked is None else picked.filled(0))
    if len(dims(cost)) != 2:
        rejected("it needs a matrix")
    if 0 in cost.shape.as_list():
        return tf.zeros([0], tf.int64), tf.zeros([0], tf.int64)
    cost = -cost if known(maximize, "maximize") else cost
    invalid(~(cost > -math.inf), "matrix contains invalid numeric entries")
    cost = tf.where(cost > -math.inf, cost, double(0))
    size, width = dims(cost)
    height = size if picked is None else picked.count()

    def by_rows() -> tuple[tf.Tensor, tf.Tensor]:
        matching = _solved(cost, height, width)
        return matching.column_of, matching.feasible

    def by_columns() -> tuple[tf.Tensor, tf.Tensor]:
        matching = _solved(tf.transpose(cost), width, height)
        return matching.row_of, matching.feasible

    tall = height > width
    partner, feasible = (
        tf.cond(tall, by_columns, by_rows) if tf.is_tensor(tall) else (by_columns if tall else by_rows)()
    )
    invalid(~feasible, "cost matrix is infeasible")
    length = tf.minimum(size, width) if tf.is_tensor(size > width) else min(size, width)
    pairs = [Masked(tf.cast(side, tf.int64), partner >= 0).compacted(length) for side in (tf.range(size), partner)]
    return tuple(side.values if picked is None else Masked(side.values, pairs[0].mask) for side in pairs)
