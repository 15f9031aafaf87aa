"""Speed under XLA.

The time of the rewritten op, compiled by XLA for the CPU, over that of TensorFlow's own kernel without XLA. Both may
use every core. The time of an empty call is taken off each. An op that XLA runs and a TPU lacks is fixed for `tpu`,
and timed on the CPU too. The aim is a geometric mean of at most 1.5×, and no op above 10×.
"""

from benchmarks import _speed

_CAUSES: dict[str, str] = {}


def measure(pattern: str) -> str:
    return _speed.tables(("xla", "tpu"), pattern, _CAUSES)
