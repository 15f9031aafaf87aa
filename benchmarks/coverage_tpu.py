"""Coverage: TPU.

Judged by the TPU lowering of the `tensorflow-tpu` wheel, which needs no TPU. The numbers come from the same graph on
the CPU.
"""

from benchmarks import _coverage, _isolation
from benchmarks._page import Unavailable
from tfrewrite.targets.tpu import target as tpu


def measure(pattern: str) -> str:
    if _isolation.result(tpu.has_lowering) is not True:
        raise Unavailable("the tensorflow-tpu wheel")
    return _coverage.tables("tpu", ("ops",), pattern)
