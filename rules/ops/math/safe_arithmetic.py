"""Products and quotients that are zero where one side is, whatever the other is; and floored quotients."""

import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Node
from tfrewrite_rules._xla import was_bool
from tfrewrite_rules.ops.math._opaque import at_run_time
from tfrewrite_rules.ops.math._real import number, on_range, with_gradient_of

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


def _masked_log(x: tf.Tensor) -> tf.Tensor:
    return tf.cast(x > 2, x.dtype) * tf.math.log(x)


@tfrewrite.rule("Mul", targets="xla", samples=on_range(_masked_log, (1, 3), targets="xla"))
def product_with_hidden_mask(x: tf.Tensor, y: tf.Tensor, *, node: Node) -> tf.Tensor:
    """Copies a cast bool in a way that XLA can't see through, so that it multiplies and doesn't select."""
    if not x.dtype.is_floating:
        raise tfrewrite.Decline(f"it covers real numbers, not {x.dtype.name}")
    hidden = lambda mask: tf.where(mask > 0, tf.nn.relu(mask), mask)
    return tf.multiply(*(hidden(new) if was_bool(old) else new for new, old in zip((x, y), node.inputs)))


@tfrewrite.rule("FloorDiv", targets="tflite", samples=on_range(lambda x: tf.round(x) / 2 // 0.1, (-9, 9)))
def floor_of_quotient(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    """Floors a float32 quotient. The divisor is computed, because a constant would become a factor of 1 / y."""
    if x.dtype != tf.float32:
        raise tfrewrite.Decline(f"it covers float32, not {x.dtype.name}")
    return tf.floor(x / at_run_time(y, x))
