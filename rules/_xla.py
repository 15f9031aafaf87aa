"""What rules and translations must know of XLA."""

import tensorflow as tf

#: The compiler sees a cast bool through these.
KEEP_VALUES = frozenset("BroadcastTo Cast ExpandDims Identity Reshape Squeeze StridedSlice Transpose".split())


def traced_for_xla() -> bool:
    """For translations, which are given no target."""
    return tf.__internal__.get_enclosing_xla_context() is not None
