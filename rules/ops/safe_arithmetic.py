"""Products and quotients that are zero where one side is, whatever the other is."""

import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Node
from tfrewrite_rules.ops._real import number, on_range, with_gradient_of

_FORMS = {
    "DivNoNan": (tf.math.divide_no_nan, lambda x, y: _zero_where(y, x / y)),
    "MulNoNan": (tf.math.multiply_no_nan, lambda x, y: _zero_where(y, x * y)),
    "Xdivy": (tf.math.xdivy, lambda x, y: _zero_where(x, x / y)),
    "Xlogy": (tf.math.xlogy, lambda x, y: _zero_where(x, x * tf.math.log(y))),
}


def _zero_where(side: tf.Tensor, result: tf.Tensor) -> tf.Tensor:
    return tf.where(tf.equal(side, 0), number(0, result), result)


def _by_row_sums(x: tf.Tensor) -> tf.Tensor:
    return tf.math.divide_no_nan(x[None], tf.reduce_sum(x))


@tfrewrite.rule(tuple(_FORMS), samples=on_range(_by_row_sums, (1, 2)))
def zero_guard_via_select(x: tf.Tensor, y: tf.Tensor, *, node: Node) -> tf.Tensor:
    """Selects the zeros."""
    if not x.dtype.is_floating:
        raise tfrewrite.Decline(f"it covers real numbers, not {x.dtype.name}")
    return with_gradient_of(*_FORMS[node.type], x, y)
