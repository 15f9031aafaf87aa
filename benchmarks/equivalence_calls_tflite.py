"""Equivalence of the translations: TFLite.

Measured as [for XLA](#equivalence-of-the-translations-xla), in the TFLite interpreter, which has no float64.
"""

from benchmarks import _calls


def measure(pattern: str) -> str:
    return _calls.call_tables("tflite", pattern)
