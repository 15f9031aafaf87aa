"""Speed in TFLite.

The time of the rewritten op in the TFLite interpreter, with its default CPU delegate, over that of TensorFlow's own
kernel. Each has one thread. The time of an empty call is taken off each. The aim is a geometric mean of at most 2×, and
no op above 10×.
"""

import tensorflow as tf

from benchmarks import _speed

_CAUSES: dict[str, str] = {}


def measure(pattern: str) -> str:
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    return _speed.tables(("tflite",), pattern, _CAUSES)
