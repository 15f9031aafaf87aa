"""Algorithms that take one step for each bit of a length."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfrewrite_rules._shapes import dims, unstacked

# Up to this length the steps are written out. Past it, or for an open length, they are a loop.
_MAX_UNROLLED = 256


def for_powers_of_two(limit: Any, step: Callable[[Any, tf.Tensor], tf.Tensor], state: tf.Tensor) -> tf.Tensor:
    """Applies `step(power, state)` for the powers 1, 2, 4... that are below `limit`."""
    if isinstance(limit, int) and limit <= _MAX_UNROLLED:
        for bit in range(max(limit - 1, 0).bit_length()):
            state = step(1 << bit, state)
        return state
    shape = state.shape
    return tf.while_loop(
        lambda power, _: power < limit,
        lambda power, state: (power * 2, tf.ensure_shape(step(power, state), shape)),
        (tf.constant(1), state),
    )[1]


def scanned(combine: Callable[[tf.Tensor, tf.Tensor], tf.Tensor], x: tf.Tensor) -> tf.Tensor:
    """The running reduction along axis 1 of three, by Hillis and Steele's doubling: n log n work."""
    positions = tf.range(dims(x)[1])

    def step(reach: Any, x: tf.Tensor) -> tf.Tensor:
        earlier = tf.gather(x, tf.maximum(positions - reach, 0), axis=1)
        return tf.where(tf.reshape(positions >= reach, [1, -1, 1]), combine(earlier, x), x)

    return for_powers_of_two(dims(x)[1], step, x)


def scanned_in_pairs(combine: Callable[[tf.Tensor, tf.Tensor], tf.Tensor], x: tf.Tensor) -> tf.Tensor:
    """The same for a fixed shape [1, n, m], by Brent and Kung's pairs: 2 n work, in twice as many ops."""

    def scan(rows: tf.Tensor, count: int) -> tf.Tensor:
        if count == 1:
            return rows
        if count % 2:
            most = scan(rows[:-1], count - 1)
            return tf.concat([most, combine(most[-1:], rows[-1:])], 0)
        first, second = rows[0::2], rows[1::2]
        seconds = scan(combine(first, second), count // 2)
        firsts = tf.concat([first[:1], combine(seconds[:-1], first[1:])], 0) if count > 2 else first
        return tf.reshape(tf.concat([firsts, seconds], 1), [count, width])

    _, length, width = x.shape
    return tf.reshape(scan(tf.reshape(x, [length, width]), length), x.shape)


def insertion_points(rows: tf.Tensor, values: tf.Tensor, *, after_equals: bool) -> tf.Tensor:
    """For each row of `values`, where they would go in that row of the sorted `rows`: a binary search."""
    count, length = dims(rows)
    # One more column, so that even an empty row has something to gather.
    flat = tf.reshape(tf.pad(rows, [[0, 0], [0, 1]]), [-1])
    starts = tf.range(count)[:, None] * (length + 1)

    def step(_: Any, bounds: tf.Tensor) -> tf.Tensor:
        low, high = unstacked(bounds, 2)
        middle = (low + high) // 2
        there = tf.gather(flat, starts + middle)
        left, right = tf.stack([low, middle]), tf.stack([tf.minimum(middle + 1, high), high])
        return tf.where(values < there, left, right) if after_equals else tf.where(there < values, right, left)

    zeros = tf.zeros_like(values, tf.int32)
    return for_powers_of_two(length + 1, step, tf.stack([zeros, zeros + length]))[0]
