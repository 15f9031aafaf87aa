"""Exponentials and logarithms that must keep their digits near zero and their range far from it."""

import tensorflow as tf

import tfrewrite
from tfrewrite_rules.ops.math._elementary import expm1, log1p, log1p_of_exp
from tfrewrite_rules.ops.math._real import nan_where, number, on_range, real_function, with_gradient_of


@tfrewrite.rule("Expm1", samples=on_range(tf.math.expm1, (-8, 8)))
@real_function(tf.math.expm1)
def expm1_via_tanh(x: tf.Tensor) -> tf.Tensor:
    """Multiplies tanh(x / 2) by exp(x) + 1, which cancels nothing near zero."""
    return expm1(x)


@tfrewrite.rule("Log1p", samples=on_range(tf.math.log1p, (-1, 3)))
@real_function(tf.math.log1p)
def log1p_via_series(x: tf.Tensor) -> tf.Tensor:
    """Uses a series near zero, and log(1 + x) elsewhere."""
    return nan_where(x < -1, log1p(x))


@tfrewrite.rule("Xlog1py", samples=on_range(tf.math.xlog1py, (-3, 3), (-1, 3)))
def xlog1py_via_log1p(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    """Multiplies x by log1p(y) where x is not zero."""
    return with_gradient_of(
        tf.math.xlog1py, lambda x, y: tf.where(tf.equal(x, 0), number(0, x), x * tf.math.log1p(y)), x, y
    )


@tfrewrite.rule("Softplus", samples=on_range(tf.nn.softplus, (-8, 8)))
@real_function(tf.nn.softplus)
def softplus_via_log1p(x: tf.Tensor) -> tf.Tensor:
    """Adds log1p(exp(-|x|)) to max(x, 0), so that nothing overflows."""
    return tf.maximum(x, 0) + log1p_of_exp(-tf.abs(x))
