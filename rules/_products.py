"""Products of float32 matrices that keep their digits where the hardware rounds the operands to bfloat16."""

from typing import Any

import tensorflow as tf

from tfrewrite.extend import Capabilities


def exact_einsum(equation: str, a: Any, b: Any, target: Capabilities) -> tf.Tensor:
    """Each letter of the equation must be in two of its three terms."""
    if target.exact_products:
        return tf.einsum(equation, a, b)
    left, right, result = equation.replace("->", ",").split(",")

    @tf.custom_gradient
    def product(a: tf.Tensor, b: tf.Tensor) -> Any:
        def gradient(dy: tf.Tensor) -> list[tf.Tensor]:
            return [_in_pieces(f"{result},{right}->{left}", dy, b), _in_pieces(f"{left},{result}->{right}", a, dy)]

        return _in_pieces(equation, a, b), gradient

    return product(tf.convert_to_tensor(a), tf.convert_to_tensor(b))


def _in_pieces(equation: str, a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """Six products of pieces that bfloat16 holds exactly, smallest first. The other three are too small to count."""
    first, second = _pieces(a), _pieces(b)
    corrections = sum(tf.einsum(equation, first[i], second[j]) for i, j in ((2, 0), (1, 1), (0, 2), (1, 0), (0, 1)))
    leading = (tf.where(tf.math.is_finite(x), pieces[0], x) for x, pieces in ((a, first), (b, second)))
    return corrections + tf.einsum(equation, *leading)


def _pieces(x: tf.Tensor) -> list[tf.Tensor]:
    """Cut by their bits, since XLA drops a cast to bfloat16 and back."""
    rest, pieces = tf.where(tf.math.is_finite(x), x, 0.0), []
    for _ in range(3):
        pieces.append(tf.bitcast(tf.bitwise.bitwise_and(tf.bitcast(rest, tf.int32), -(1 << 16)), tf.float32))
        rest -= pieces[-1]
    return pieces
