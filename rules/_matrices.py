"""What the matrix algorithms share. They work on stacks, of shape [batch, rows, columns].

They multiply elementwise and sum, because a TPU rounds the operands of a matrix product to bfloat16.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Capabilities, Node, gradient_of
from tfrewrite_rules._shapes import dims

Tensors = Sequence[tf.Tensor]
# Unrolled, an iteration on such a matrix is about 6,000 ops. The converter takes minutes for twice as many.
_LARGEST_UNROLLED = 6


def stacked(x: tf.Tensor) -> tf.Tensor:
    """With one batch axis, and in single precision at least."""
    *batch, rows, columns = dims(x)
    count = int(np.prod(batch)) if all(isinstance(size, int) for size in batch) else -1
    stack = x if len(batch) == 1 else tf.reshape(x, [count, rows, columns])
    return tf.cast(stack, tf.float32) if x.dtype.size < 4 else stack


def unstacked(stack: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    """A result with the batch axes and the precision of the matrices `like`."""
    result = stack if like.shape.rank == 3 else tf.reshape(stack, dims(like)[:-2] + dims(stack)[1:])
    return tf.cast(result, like.dtype) if result.dtype.is_floating else result


def smaller(a: Any, b: Any) -> Any:
    return min(a, b) if isinstance(a, int) and isinstance(b, int) else tf.minimum(a, b)


def larger(a: Any, b: Any) -> Any:
    return max(a, b) if isinstance(a, int) and isinstance(b, int) else tf.maximum(a, b)


def offsets(rows: Any, columns: Any) -> tf.Tensor:
    """The diagonal that each position lies on: 0 for the main one, and positive above it."""
    return tf.range(columns) - tf.expand_dims(tf.range(rows), 1)


def identity(rows: Any, columns: Any, like: tf.Tensor) -> tf.Tensor:
    """One for each matrix of the stack `like`."""
    one = mask(tf.equal(offsets(rows, columns), 0), like.dtype)
    return tf.tile(tf.expand_dims(one, 0), [dims(like)[0], 1, 1])


def mask(condition: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    return tf.cast(tf.cast(condition, dtype.real_dtype), dtype)


def only(condition: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    """Zero elsewhere, even where `x` is not finite."""
    return tf.where(condition, x, tf.zeros([], x.dtype))


def nonzero(x: tf.Tensor) -> tf.Tensor:
    return x + mask(tf.equal(x, 0), x.dtype)


def line(stack: tf.Tensor, index: tf.Tensor, axis: int) -> tf.Tensor:
    """One row (axis 1) or column (axis 2) of each matrix, as a matrix."""
    return tf.gather(stack, tf.reshape(index, [1]), axis=axis)


def diagonal(stack: tf.Tensor) -> tf.Tensor:
    _, rows, columns = dims(stack)
    flat = tf.reshape(stack, [-1, rows * columns])
    return tf.gather(flat, tf.range(smaller(rows, columns)) * (columns + 1), axis=1)


def transposed(stack: tf.Tensor) -> tf.Tensor:
    return tf.transpose(stack, [0, 2, 1])


def adjoint_of(stack: tf.Tensor) -> tf.Tensor:
    return tf.math.conj(transposed(stack))


def squares(x: tf.Tensor) -> tf.Tensor:
    return tf.square(tf.math.real(x)) + tf.square(tf.math.imag(x)) if x.dtype.is_complex else x * x


def scaled(x: tf.Tensor, factor: tf.Tensor) -> tf.Tensor:
    """Times a real factor."""
    return x * tf.cast(factor, x.dtype)


def epsilon(x: tf.Tensor) -> float:
    return float(np.finfo(x.dtype.real_dtype.as_numpy_dtype).eps)


def largest(stack: tf.Tensor) -> tf.Tensor:
    return tf.reduce_max(tf.abs(stack), [1, 2], keepdims=True)


def normalized(stack: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """The matrices with 1 as their largest size, what they were divided by, and which are finite. Others are zero."""
    finite = tf.reduce_all(is_finite(stack), [1, 2])
    stack = only(tf.reshape(finite, [-1, 1, 1]), stack)
    scale = nonzero(largest(stack))
    return stack / tf.cast(scale, stack.dtype), scale, finite


def is_finite(x: tf.Tensor) -> tf.Tensor:
    return tf.abs(x) <= x.dtype.real_dtype.max


def has_no_nan(stack: tf.Tensor) -> tf.Tensor:
    return tf.reduce_all(tf.equal(stack, stack), [1, 2])


def nan_unless(fine: tf.Tensor, result: tf.Tensor) -> tf.Tensor:
    """Selects the NaN, which TFLite's arithmetic would turn into an infinity and then perhaps into zero."""
    return tf.where(tf.reshape(fine, [-1] + [1] * (result.shape.rank - 1)), result, tf.constant(np.nan, result.dtype))


def first_order(stack: tf.Tensor) -> tf.Tensor:
    """0, 1, 2, ... for the rows of each matrix."""
    count, rows, _ = dims(stack)
    return tf.tile(tf.expand_dims(tf.range(rows), 0), [count, 1])


def descending(keys: tf.Tensor) -> tf.Tensor:
    return tf.math.top_k(keys, dims(keys)[-1]).indices


def inverted(order: tf.Tensor) -> tf.Tensor:
    return descending(-tf.cast(order, tf.float32))


def pivoting(k: tf.Tensor, scores: tf.Tensor) -> tf.Tensor:
    """The order of rows that swaps row `k` with the first of those from `k` on that score highest."""
    rows = tf.range(dims(scores)[1])
    best = tf.argmax(tf.where(rows >= k, scores, tf.constant(-1, scores.dtype)), 1, tf.int32)
    best = tf.expand_dims(best, 1)
    return rows + (mask(tf.equal(rows, k), tf.int32) - mask(tf.equal(rows, best), tf.int32)) * (best - k)


def reordered(x: tf.Tensor, order: tf.Tensor, axis: int = 1) -> tf.Tensor:
    return tf.gather(x, order, axis=axis, batch_dims=1)


def iterate(go_on: Callable[..., tf.Tensor], step: Callable[..., Tensors], *state: Any) -> list[tf.Tensor]:
    """A loop whose state keeps its shape. Both functions take the number of the step, then the state."""
    start = [tf.convert_to_tensor(part) for part in state]

    def body(k: tf.Tensor, *current: tf.Tensor) -> list[tf.Tensor]:
        following = list(step(k, *current))
        for new, old in zip(following, start):
            new.set_shape(old.shape)
        return [k + 1, *following]

    return list(tf.while_loop(go_on, body, [tf.constant(0), *start])[1:])


def unrolls(target: Capabilities, size: Any) -> bool:
    """Whether the target writes out every step that an iteration may take. Declines a matrix too large for that."""
    if target.dynamic_shapes or not target.runs_files:
        return False
    if isinstance(size, int) and size > _LARGEST_UNROLLED:
        limit = f"{_LARGEST_UNROLLED}×{_LARGEST_UNROLLED}"
        raise tfrewrite.Decline(f"{target} has no loops, and past {limit} its unrolled iteration is too large")
    return True


def repeat(times: Any, step: Callable[..., Tensors], *state: Any) -> list[tf.Tensor]:
    return iterate(lambda k, *_: k < times, step, *state)


def with_gradient(
    inputs: Tensors, compute: Callable[..., Sequence[Any]], gradient: Callable[[Tensors, Any, Any], Sequence[Any]]
) -> list[Any]:
    """`compute(*inputs)`, differentiated by `gradient(inputs, outputs, upstream)` and not through its loops.

    Outputs that are None must come last.
    """

    @tf.custom_gradient
    def function(*tensors: tf.Tensor) -> Any:
        outputs = list(compute(*tensors))
        given = [output for output in outputs if output is not None]
        missing = [None] * (len(outputs) - len(given))
        return given, lambda *upstream: gradient(tensors, outputs, [*upstream, *missing])

    return list(function(*inputs))


def with_own_gradient(node: Node, inputs: Tensors, compute: Callable[..., Sequence[Any]]) -> list[Any]:
    """`compute(*inputs)`, differentiated by the formula of the op that it replaces."""
    return with_gradient(inputs, compute, lambda *tensors: gradient_of(node, *tensors))
