"""Equivalence of the translations: TFLite.

The same, in the TFLite interpreter. It has no float64, so a float64 result shows the error of float32 in its own ULP.
"""

from benchmarks import _calls


def measure(pattern: str) -> str:
    return _calls.call_tables("tflite", pattern)
