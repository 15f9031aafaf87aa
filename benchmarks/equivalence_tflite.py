"""Equivalence of the rules: TFLite.

Measured as [for XLA](#equivalence-of-the-rules-xla-and-tpu), in the TFLite interpreter; and for `tflite-gpu`,
where a Vulkan driver is installed, in the GPU delegate.
"""

from benchmarks import _equivalence, _isolation, _runtimes


def measure(pattern: str) -> str:
    has_delegate = _isolation.result(_runtimes.has_gpu_delegate) is True
    return _equivalence.rule_tables(("tflite", "tflite-gpu") if has_delegate else ("tflite",), pattern)
