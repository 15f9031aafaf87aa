"""Coverage: TPU.

Judged by the TPU lowering of the `tensorflow-tpu` wheel, which needs no TPU. The numbers come from the same graph on
the CPU.
"""

from benchmarks import _coverage
from benchmarks._page import Unavailable
from tfrewrite.targets import tpu


def measure(pattern: str) -> str:
    if not tpu.has_lowering():
        raise Unavailable("the tensorflow-tpu wheel")
    return _coverage.tables("tpu", ("ops",), pattern)
