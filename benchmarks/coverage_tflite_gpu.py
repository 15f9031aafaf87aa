"""Coverage: TFLite's GPU delegate.

Judged by LiteRT's GPU delegate on a software Vulkan driver, in single precision. A case counts only if no op is left to
the CPU. One that takes over 90 seconds, as a long unrolled iteration can, counts as failing.
"""

from benchmarks import _coverage, _isolation, _runtimes
from benchmarks._page import Unavailable


def measure(pattern: str) -> str:
    if _isolation.result(_runtimes.has_gpu_delegate) is not True:
        raise Unavailable("a Vulkan driver, as .ci/install-vulkan installs")
    return _coverage.tables("tflite-gpu", ("ops",), pattern)
