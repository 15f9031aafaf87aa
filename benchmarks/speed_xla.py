"""Speed under XLA.

The time of the rewritten op, compiled by XLA for the CPU, over that of TensorFlow's own kernel without XLA. Both may
use every core. The time of an empty call is taken off each. An op that XLA runs and a TPU lacks is fixed for `tpu`,
and timed on the CPU too. The aim is a geometric mean of at most 1.5×, and no op above 10×.
"""

from benchmarks import _speed

_CAUSES = {
    "histogram": "XLA has no loop that counts: the bins are found in one pass, and summed by a general scatter",
    "nth_element": "XLA has no selection, so top-k sorts what the kernel finds in linear time",
    "segment_max": "it takes three general scatters, two of them for segments that are empty or hold only infinities",
    "tridiagonal_solve": "it does n log n work in log n steps, for an accelerator, and then again to refine the result",
}


def measure(pattern: str) -> str:
    return _speed.tables(("xla", "tpu"), pattern, _CAUSES)
