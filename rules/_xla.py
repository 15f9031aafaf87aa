"""For translations, which are given no target."""

import tensorflow as tf


def traced_for_xla() -> bool:
    return tf.__internal__.get_enclosing_xla_context() is not None
