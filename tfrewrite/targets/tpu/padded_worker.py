"""Compiles a graph for another process, which XLA must not end. It is run as a script."""

from __future__ import annotations

import numpy as np
import tensorflow as tf

from tfrewrite import _tf


def answer(
    content: bytes, feeds: dict[str, np.ndarray], fetches: list[str], only_lower: bool
) -> list[np.ndarray] | str:
    """The outputs under XLA on the CPU; or none, once it is lowered for a TPU."""
    function = _tf.function_from_graph_def(tf.compat.v1.GraphDef.FromString(content), list(feeds), fetches)
    imported = tf.function(lambda inputs: function(*inputs), jit_compile=True, autograph=False)
    tensors = list(map(tf.constant, feeds.values()))
    try:
        if only_lower:
            imported.experimental_get_compiler_ir(tensors)(stage="hlo", platform_name="TPU")
            return []
        return [np.asarray(output) for output in imported(tensors)]
    except (tf.errors.OpError, ValueError) as error:
        return str(getattr(error, "message", error))
