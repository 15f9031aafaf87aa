"""Speed in TFLite.

The time of the rewritten op in the TFLite interpreter, with its default CPU delegate, over that of TensorFlow's own
kernel. Each has one thread. The time of an empty call is taken off each. The aim is a geometric mean of at most 1.5×,
and no op above 10×.
"""

import tensorflow as tf

from benchmarks import _speed

_PASSES = "TFLite fuses nothing, so each op of the formula is one more pass over memory"
_CAUSES = {
    "tan|bessel_j1": f"the angle is reduced exactly, in 64-bit integers, which TFLite doesn't vectorise. {_PASSES}",
    "atan|asin|atanh|crop_and_resize": _PASSES,
    "bitwise_and": "it takes several integer ops, which TFLite doesn't vectorise",
    "cumprod|cumulative_logsumexp": "a scan takes log n passes, and care against overflow takes more",
    "scatter_max": "TFLite's segment maximum isn't vectorised, and a second pass finds the segments that are empty",
    "segment_max": "TFLite's segment maximum isn't vectorised, and two sums find empty or infinite segments",
    "rfft_prime_1009": "a prime length takes three transforms of twice the length",
    "(cholesky|determinant|inverse)_64x64": "each of the n steps of elimination is a pass of an interpreted loop",
    "(eigen|singular_)values_64x64": "Jacobi's method suits tensor ops, but does many times the work of the QR method",
    "tridiagonal_solve": "it does n log n work in log n steps, and then again to refine the result",
}


def measure(pattern: str) -> str:
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    return _speed.tables(("tflite",), pattern, _CAUSES)
