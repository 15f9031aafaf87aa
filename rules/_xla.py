"""What rules and translations must know of XLA."""

from typing import Any

import tensorflow as tf

# The compiler sees a cast bool through these.
_KEEP_VALUES = frozenset("BroadcastTo Cast ExpandDims Identity Reshape Squeeze StridedSlice Transpose".split())


def traced_for_xla() -> bool:
    """For translations, which are given no target."""
    return tf.__internal__.get_enclosing_xla_context() is not None


def was_bool(x: Any) -> bool:
    """Whether a tensor, or an input of a `Node`, is a cast bool to the compiler."""
    maker = x.op if tf.is_symbolic_tensor(x) else getattr(x, "node", None)
    return bool(x.dtype == tf.bool or (maker and maker.type in _KEEP_VALUES and was_bool(maker.inputs[0])))
